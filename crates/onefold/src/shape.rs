//! The admin API's side of removals and settings.

use anyhow::{Context, Result};
use onefold_control::{Alteration, Control};
use onefold_node::Node;
use onefold_nodectl::api;

/// The inner error says why the alteration is refused.
pub async fn alter(node: &Node, asked: api::Alteration) -> Result<Result<api::Status>> {
    let state = node.control.current().await?;
    let alteration = match asked {
        api::Alteration::Set { survive, racks } => {
            Alteration::Set { survive: survive.unwrap_or(state.survive), racks: racks.unwrap_or(state.racks) }
        }
        api::Alteration::Remove { disks, force } => {
            let find = |id: &String| {
                let disk = state.disks.keys().copied().find(|disk| disk.to_string() == *id);
                disk.with_context(|| format!("there is no disk {id:?}"))
            };
            match disks.iter().map(find).collect() {
                Ok(disks) => Alteration::Remove { disks, force },
                Err(error) => return Ok(Err(error)),
            }
        }
    };
    Ok(match node.collector.alter(alteration).await? {
        Ok(()) => Ok(crate::status::gather(node).await),
        Err(objection) => Err(objection.into()),
    })
}
