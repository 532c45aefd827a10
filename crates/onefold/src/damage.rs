//! The admin API's documents about damage: `verify`, `scrub` and `accept-loss`.

use anyhow::Result;
use onefold_collect::{Inquiry, Verification};
use onefold_control::{Pass, Scrub};
use onefold_node::Node;
use onefold_nodectl::api;
use onefold_objects::LostKeys;

pub fn verification(found: Verification) -> api::Verification {
    let Verification { objects, repaired, damaged_objects, damaged, damaged_metadata, problems, lost_ranges } =
        found;
    let range = |LostKeys { bucket, from, until }| api::LostRange { bucket, from, until };
    let lost_ranges = lost_ranges.into_iter().map(range).collect();
    api::Verification { objects, repaired, damaged_objects, damaged, damaged_metadata, problems, lost_ranges }
}

pub fn acceptance(query: &str) -> Option<Inquiry> {
    ["", api::FORGET].contains(&query).then_some(Inquiry::AcceptLoss { forget: query == api::FORGET })
}

pub fn scrubs(scrub: &Scrub) -> api::Scrubs {
    let running = |pass: &Pass| api::Progress {
        phase: if pass.cursors.is_empty() { "counting damaged objects" } else { "reading disks" }.into(),
        done: pass.read_bytes,
        total: Some(pass.total_bytes.max(pass.read_bytes)),
        seconds_left: pass.seconds_left().filter(|_| !pass.cursors.is_empty()),
    };
    let last = |pass: &Pass| api::Scrub {
        request: pass.answers,
        ended: pass.ended,
        seconds: pass.millis as f64 / 1000.0,
        read_bytes: pass.read_bytes,
        repaired: pass.repaired,
        waiting: pass.waiting,
        damaged_objects: pass.damaged_objects,
        missed_disks: pass.cursors.len() as u64,
        error: pass.error.clone(),
    };
    api::Scrubs {
        running: scrub.pass.as_ref().map(running),
        last: scrub.last.as_ref().map(last),
        completed: scrub.completed,
        repaired: scrub.repaired,
    }
}

pub async fn request_scrub(node: &Node) -> Result<api::Requested> {
    Ok(api::Requested { request: node.collector.request_scrub().await? })
}
