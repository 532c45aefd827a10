//! The store's own metrics, read afresh for each scrape.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use onefold_node::Node;
use onefold_nodectl::api::{DiskState, Health, Repair, Status};
use onefold_objects::Objects;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

pub fn registry() -> Registry {
    Registry::with_prefix("onefold")
}

pub fn snapshot(node: &Node, status: &Status) -> Registry {
    let mut registry = registry();
    let (counters, stats) =
        (node.engine.counters(), node.objects.as_ref().map(Objects::stats).unwrap_or_default());
    let last_cycle = status.gc.last.as_ref().filter(|last| last.error.is_none());
    let (repair, left) = (status.repair.as_ref(), |repair: &Repair| {
        repair.progress.total.unwrap_or(0).saturating_sub(repair.progress.done)
    });
    let (scrubbing, last_scrub) = (status.scrub.running.as_ref(), status.scrub.last.as_ref());
    for (name, help, value) in [
        (
            "healthy",
            "Whether every disk is up and all data has its full protection",
            Some((status.health == Health::Healthy).into()),
        ),
        ("available", "Whether requests can be served", Some((status.health != Health::Unavailable).into())),
        ("repairing", "Whether repair is under way or waiting", Some(status.repairing.into())),
        ("repair_left_bytes", "Bytes of runs still to be repaired or moved", Some(repair.map_or(0, left))),
        (
            "repair_exposed_bytes",
            "Those of them that lack some protection",
            Some(repair.map_or(0, |repair| repair.exposed_bytes)),
        ),
        (
            "repair_held_up",
            "Whether the last attempt at repair left something undone",
            Some(repair.is_some_and(|repair| repair.held_up.is_some()).into()),
        ),
        ("survives_disks", "Disks that may fail without loss", Some(status.survives.disks.into())),
        ("survives_nodes", "Nodes that may fail without loss", Some(status.survives.nodes.into())),
        ("nodes", "Nodes in the cluster", Some(status.nodes.len() as u64)),
        ("nodes_up", "Nodes that are up", Some(status.nodes.iter().filter(|node| node.up).count() as u64)),
        ("buckets", "Buckets", status.buckets),
        ("objects", "Objects", status.objects),
        ("logical_bytes", "Bytes of objects and parts, as uploaded", status.logical_bytes),
        (
            "stored_bytes",
            "Bytes after deduplication and compression, before parity",
            Some(status.stored_bytes),
        ),
        ("raw_bytes", "Bytes on disk, with parity and logs", Some(status.raw_bytes)),
        ("full", "Whether new data is refused because a disk is full", Some(status.full.into())),
        ("gc_running", "Whether garbage is being collected", Some(status.gc.running.is_some().into())),
        (
            "gc_last_end_seconds",
            "When the last cycle ended, unless it stopped short",
            last_cycle.map(|last| last.ended),
        ),
        ("gc_live_blocks", "Blocks that the last cycle spared", last_cycle.map(|last| last.live_blocks)),
        ("scrub_running", "Whether a scrub is under way", Some(scrubbing.is_some().into())),
        ("scrub_read_bytes", "Bytes that the running scrub has read", scrubbing.map(|it| it.done)),
        ("scrub_total_bytes", "Bytes that it has to read in all", scrubbing.and_then(|it| it.total)),
        ("scrub_seconds_left", "At its pace so far", scrubbing.and_then(|it| it.seconds_left)),
        ("scrub_last_end_seconds", "When the last scrub ended", last_scrub.map(|last| last.ended)),
        (
            "scrub_damaged_objects",
            "Objects that it found beyond repair",
            last_scrub.map(|it| it.damaged_objects),
        ),
        (
            "scrub_missed_disks",
            "Disks that it could not read to the end",
            last_scrub.map(|it| it.missed_disks),
        ),
        ("ranges", "Key ranges that this node owns", Some(stats.ranges)),
        ("metadata_log_bytes", "Memory held by updates that are not merged yet", Some(stats.log_bytes)),
    ] {
        value.into_iter().for_each(|value: u64| registry.register(name, help, ConstGauge::new(value as i64)));
    }

    let load = |counter: &AtomicU64| counter.load(Relaxed);
    for (name, help, value) in [
        ("dedup_hits", "Blocks that were stored already", load(&counters.dedup_hits)),
        ("dedup_misses", "Blocks that were not found in the dedup index", load(&counters.dedup_misses)),
        ("runs_written", "Runs of new blocks written", load(&counters.runs_written)),
        ("runs_repaired", "Runs repaired, recoded or moved", load(&counters.runs_repaired)),
        ("decoded_reads", "Reads that had to use parity", load(&counters.decoded_reads)),
        (
            "damaged_reads",
            "Reads that failed because parity could not undo the damage",
            load(&counters.damaged_reads),
        ),
        ("gc_cycles", "Cycles of garbage collection that the cluster has completed", status.gc.completed),
        ("gc_failures", "Cycles that stopped short", status.gc.failed),
        ("gc_freed_bytes", "Bytes that the cluster has freed, before parity", status.gc.freed_bytes),
        ("scrubs", "Scrubs that the cluster has completed", status.scrub.completed),
        ("scrub_repaired_runs", "Runs that they repaired", status.scrub.repaired),
        ("forwarded_calls", "Metadata calls sent to the owners of other ranges", stats.forwarded),
        ("merges", "Merges of the metadata log into its tree", stats.merges),
        ("merge_failures", "Merges that failed and were tried again", stats.merge_failures),
    ] {
        registry.register(name, help, ConstCounter::new(value));
    }

    let [up, raw, free]: [Family<[(&str, String); 1], Gauge>; 3] = Default::default();
    for disk in &status.disks {
        let labels = [("disk", disk.id.clone())];
        up.get_or_create(&labels).set((disk.state != DiskState::Down).into());
        raw.get_or_create(&labels).set(disk.raw_bytes as i64);
        free.get_or_create(&labels).set(disk.free_bytes as i64);
    }
    registry.register("disk_up", "Whether the disk is in service", up);
    registry.register("disk_raw_bytes", "Bytes on the disk", raw);
    registry.register("disk_free_bytes", "Bytes that the disk can still take", free);
    registry
}
