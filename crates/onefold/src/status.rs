//! Gathers the `status` document.

use std::time::Duration;

use onefold_engine::Health;
use onefold_node::Node;
use onefold_nodectl::api::{self, DiskState};

const PATIENCE: Duration = Duration::from_secs(5);

pub async fn gather(node: &Node) -> api::Status {
    // A merge moves bytes from the log to runs. Read in this order, they are never missed.
    let carried_bytes = node.map.stats().carried_bytes;
    let (report, usage) =
        tokio::join!(node.engine.report(), tokio::time::timeout(PATIENCE, node.objects.usage()));
    let usage = usage.ok().and_then(Result::ok);
    let state = node.control.state();

    let mut disks: Vec<api::Disk> = (state.disks.iter())
        .map(|(id, info)| {
            let usage = report.usage.get(id);
            api::Disk {
                id: id.to_string(),
                node: state.nodes.get(&info.node).map(|node| node.name.clone()).unwrap_or_default(),
                path: info.path.clone(),
                state: match usage {
                    None => DiskState::Down,
                    Some(_) if info.refilling => DiskState::Refilling,
                    Some(_) => DiskState::Up,
                },
                problem: usage.is_none().then(|| node.disk_problem(*id, &info.path)).flatten(),
                size_bytes: info.size,
                raw_bytes: usage.map_or(0, |usage| usage.raw_bytes),
                free_bytes: usage.map_or(0, |usage| usage.free_bytes),
            }
        })
        .collect();
    disks.sort_by(|a, b| (&a.node, &a.path).cmp(&(&b.node, &b.path)));

    api::Status {
        cluster: state.cluster.to_string(),
        health: match report.health {
            _ if usage.is_none() => api::Health::Unavailable,
            Health::Healthy => api::Health::Healthy,
            Health::Degraded => api::Health::Degraded,
            Health::Unavailable => api::Health::Unavailable,
        },
        survives: api::Survives { nodes: report.survives.nodes, disks: report.survives.disks },
        survive_asked: state.survive,
        repairing: report.repairing,
        lost_data: state.upkeep.lost_data,
        buckets: usage.as_ref().map(|usage| usage.buckets),
        objects: usage.as_ref().map(|usage| usage.objects),
        logical_bytes: usage.as_ref().map(|usage| usage.logical_bytes),
        stored_bytes: report.stored_bytes + carried_bytes,
        raw_bytes: disks.iter().map(|disk| disk.raw_bytes).sum(),
        nodes: state.nodes.values().map(|node| api::Node { name: node.name.clone(), up: true }).collect(),
        disks,
    }
}
