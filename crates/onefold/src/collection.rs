//! The admin API's documents about garbage collection, jobs and buckets.

use anyhow::Result;
use onefold_collect::{Accepted, Finding, Inquiry, Ticket, Usage};
use onefold_control::{Collection, Outcome, Phase, Progress};
use onefold_node::Node;
use onefold_nodectl::api;
use onefold_objects::BucketUsage;

use crate::damage::verification;

fn progress(Progress { phase, done, total }: Progress) -> api::Progress {
    let phase = match phase {
        Phase::Marking => "marking blocks",
        Phase::Discarding => "discarding runs",
        Phase::CompactingRuns => "compacting runs",
        Phase::CompactingDisks => "compacting disks",
        Phase::CheckingRuns => "checking runs",
        Phase::WalkingObjects => "walking objects",
        Phase::SalvagingMetadata => "salvaging metadata",
    };
    api::Progress { phase: phase.into(), done, total, seconds_left: None }
}

pub fn describe(collection: &Collection) -> api::Collection {
    let cycle = |last: &Outcome| api::Cycle {
        request: last.answers,
        ended: last.ended,
        seconds: last.millis as f64 / 1000.0,
        live_blocks: last.live_blocks,
        freed_bytes: last.freed_bytes,
        missed_disks: last.missed,
        error: last.error.clone(),
    };
    api::Collection {
        epoch: collection.epoch.0,
        running: collection.cycle.map(|cycle| progress(cycle.progress)),
        last: collection.last.as_ref().map(cycle),
        completed: collection.completed,
        failed: collection.failed,
        freed_bytes: collection.freed_bytes,
    }
}

pub async fn request(node: &Node) -> Result<api::Requested> {
    Ok(api::Requested { request: node.collector.request().await? })
}

pub async fn buckets(node: &Node) -> Result<api::Buckets> {
    let bucket = |BucketUsage { name, account, quota, objects, logical_bytes }| api::Bucket {
        name,
        account,
        quota_bytes: quota,
        objects,
        logical_bytes,
    };
    Ok(api::Buckets { buckets: node.collector.buckets().await?.into_iter().map(bucket).collect() })
}

/// From `BUCKET[/PREFIX]` in hexadecimal.
pub fn usage_inquiry(query: &str) -> Option<Inquiry> {
    let path = hex_simd::decode_to_vec(query).ok()?;
    let mut parts = path.splitn(2, |&byte| byte == b'/');
    let bucket = String::from_utf8(parts.next()?.to_vec()).ok()?;
    Some(Inquiry::Usage { bucket, prefix: parts.next().unwrap_or_default().to_vec() })
}

pub async fn begin(node: &Node, inquiry: Inquiry) -> Result<api::Begun> {
    Ok(api::Begun { job: node.collector.inquire(inquiry).await?.to_string() })
}

pub async fn job(node: &Node, ticket: Ticket) -> Result<api::Job> {
    let Some(job) = node.collector.job(ticket).await? else {
        return Ok(api::Job::Failed("there is no such job; a node forgets its jobs when it restarts".into()));
    };
    Ok(match job.outcome {
        None => api::Job::Running(progress(job.progress)),
        Some(Err(why)) => api::Job::Failed(why),
        Some(Ok(Finding::Usage(Usage { objects, logical_bytes, freeable_bytes }))) => {
            api::Job::Usage(api::Usage { objects, logical_bytes, freeable_bytes })
        }
        Some(Ok(Finding::Verified(found))) => api::Job::Verified(verification(found)),
        Some(Ok(Finding::Accepted(Accepted { given_up, found }))) => {
            api::Job::Accepted(api::Accepted { given_up, found: verification(found) })
        }
    })
}
