//! Gathers the `status` document.

use std::sync::Arc;

use onefold_control::{Control, Repair, State};
use onefold_engine::Health;
use onefold_node::Node;
use onefold_nodectl::api::{self, DiskState, Role};
use onefold_objects::Space;

pub async fn gather(node: &Node) -> api::Status {
    // A merge moves bytes from a log to runs. Read in this order, they are never missed.
    let counted = node.totals().await;
    let report = node.engine.report().await;
    let totals = counted.clone().and_then(Result::ok);
    let keys = if totals.is_some() { crate::keys::report(node).await } else { None };
    let (state, has_majority) = (node.control.state(), node.control.has_majority());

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
                problem: usage.is_none().then(|| node.disk_problem(&state, *id)).flatten(),
                added: info.added.is_some(),
                stood_in_for: usage.is_none() && state.map.vacated.contains(id),
                leaving: info
                    .leaving
                    .then(|| state.need_for(*id).unwrap_or("it waits for its node's other disks").into()),
                full: state.full.contains(id),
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
            _ if !has_majority || matches!(counted, Some(Err(_))) => api::Health::Unavailable,
            Health::Healthy => api::Health::Healthy,
            Health::Degraded => api::Health::Degraded,
            Health::Unavailable => api::Health::Unavailable,
        },
        survives: api::Survives {
            nodes: report.survives.nodes,
            disks: report.survives.disks,
            rack: report.survives_rack,
        },
        survive_asked: state.survive,
        racks: state.racks,
        protected: report.is_protected,
        repairing: report.repairing,
        repair: repair(&state.upkeep.repair),
        has_majority,
        voters_changing: !state.voters_are_settled(),
        lost_data: state.upkeep.lost_data || !state.lost_logs().is_empty(),
        disputed_time: (node.objects.as_ref().map(|objects| objects.time()))
            .filter(|time| time.is_disputed())
            .map(|time| api::DisputedTime {
                clocks: time.clocks.to_string(),
                counted: time.counted.to_string(),
            }),
        buckets: totals.map(|totals| totals.buckets),
        objects: totals.map(|totals| totals.objects),
        logical_bytes: totals.map(|totals| totals.logical_bytes),
        stored_bytes: report.stored_bytes + totals.map_or(0, |totals| totals.carried_bytes),
        raw_bytes: disks.iter().map(|disk| disk.raw_bytes).sum(),
        full: !state.full.is_empty(),
        gc: crate::collection::describe(&state.collection),
        scrub: crate::damage::scrubs(&state.scrub),
        keys,
        nodes: nodes(node, &state),
        disks,
    }
}

/// Counted as `stored_bytes` is. What is available ends where the first disk fills.
pub async fn space(node: Arc<Node>) -> Space {
    let (report, state) = (node.engine.report().await, node.control.state());
    let mut cluster = state.cluster();
    for disk in &mut cluster.disks {
        disk.size = report.usage.get(&disk.home.disk).map_or(disk.size, |usage| usage.free_bytes);
    }
    let available = if state.full.is_empty() { cluster.assess(&state.layout()).capacity } else { 0 };
    Space { capacity: report.stored_bytes + available, used: report.stored_bytes, available }
}

fn repair(repair: &Repair) -> Option<api::Repair> {
    let Repair { done_bytes, total_bytes, exposed_bytes, seconds_left, held_up } = repair.clone();
    let held_up = held_up.map(|why| why.to_string());
    let phase = if exposed_bytes > 0 { "rebuilding runs" } else { "moving runs" }.into();
    let progress = api::Progress { phase, done: done_bytes, total: Some(total_bytes), seconds_left };
    (*repair != Repair::default()).then_some(api::Repair { progress, exposed_bytes, held_up })
}

fn nodes(node: &Node, state: &State) -> Vec<api::Node> {
    let (storage, leader) = (state.storage_nodes(), node.control.leader());
    let mut nodes: Vec<api::Node> = (state.nodes.iter())
        .map(|(&id, info)| api::Node {
            name: info.name.clone(),
            rack: Some(info.rack.clone()).filter(|rack| !rack.is_empty()),
            role: match (storage.contains(&id), info.access) {
                (true, true) => Role::Both,
                (true, false) => Role::Storage,
                (false, _) => Role::Access,
            },
            address: Some(info.address.clone()).filter(|address| !address.is_empty()),
            up: info.up,
            voter: state.votes(id),
            leader: leader == Some(id),
        })
        .collect();
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    nodes
}
