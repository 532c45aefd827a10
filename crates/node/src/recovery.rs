//! The operator's word that voters or disks are gone for good.
//!
//! It is only a mark on the disks. The next start acts on it, because only then can the other survivors be
//! asked what they know.

use std::sync::Arc;

use onefold_control::{JoinError, Register};
use onefold_env::Env;

use crate::found::Found;
use crate::{Drive, Memory, StartError};

/// What a stopped node's disks hold.
pub struct Remains {
    pub cluster: String,
    pub name: String,
    /// The number of the newest state.
    pub state: u64,
    /// The paths of the node's known disks.
    pub found: Vec<String>,
    pub missing: Vec<String>,
    /// The other storage nodes' names, and whether each votes.
    pub others: Vec<(String, bool)>,
    /// False if the node can start and lead as it is. Then no mark was made.
    pub is_needed: bool,
}

pub async fn recover(drives: Vec<Arc<dyn Drive>>, env: &Env) -> Result<Remains, StartError> {
    let found = Found::look(drives, env, Memory(Memory::LEAST)).await?;
    for (_, error) in &found.failed {
        tracing::warn!(%error, "doing without this disk");
    }
    let (Some(recalled), Some(first)) = (&found.recalled, found.labelled.first()) else {
        return Err(StartError::NothingToRecover);
    };
    let (state, node) = (recalled.state(), first.disk.label().node);
    recalled.check_not_removed(&state)?;
    let is_needed = !recalled.is_whole() || !recalled.is_only_voter();
    if is_needed {
        Register::give_word(&found.disks()).await.map_err(JoinError::from)?;
    }

    let paths = |is_found: bool| {
        let own = state.disks.iter().filter(|(_, info)| info.node == node);
        let chosen =
            own.filter(|(disk, _)| found.labelled.iter().any(|opened| opened.id() == **disk) == is_found);
        let mut paths: Vec<String> = chosen.map(|(_, info)| info.path.clone()).collect();
        paths.sort();
        paths
    };
    let name = |node| state.nodes.get(&node).map(|info| info.name.clone()).unwrap_or_default();
    let others = state.storage_nodes().into_iter().filter(|&other| other != node);
    let mut others: Vec<_> = others.map(|other| (name(other), state.votes(other))).collect();
    others.sort();
    Ok(Remains {
        cluster: state.cluster.to_string(),
        name: name(node),
        state: state.number,
        found: paths(true),
        missing: paths(false),
        others,
        is_needed,
    })
}
