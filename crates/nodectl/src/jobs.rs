//! Waiting for long work, with its progress on the terminal. The work goes on if the wait is cut short.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use crate::api::{self, Collection, Cycle, Job, Progress, Scrub, Scrubs};
use crate::client::{CallError, Client};
use crate::show;

const FIRST_POLL: Duration = Duration::from_millis(5);
const LONGEST_POLL: Duration = Duration::from_millis(250);
/// How long the node may be out of reach, as during a restart.
const PATIENCE: Duration = Duration::from_secs(30);

/// One line of standard error, which is cleared at the end.
pub struct Bar;

impl Bar {
    pub fn show(&self, text: &str) {
        if std::io::stderr().is_terminal() {
            drop(write!(std::io::stderr(), "\r\x1b[K{text}"));
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.show("");
    }
}

/// Reads `path` until `ended` makes a result of it, and not the progress so far.
pub async fn follow<D: DeserializeOwned, T>(
    client: &Client,
    path: &str,
    ended: impl Fn(D) -> Result<T, Option<Progress>>,
) -> Result<T> {
    let (bar, began, mut answered) = (Bar, Instant::now(), Instant::now());
    loop {
        match client.get(path).await.map(&ended) {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(progress)) => {
                bar.show(&progress.as_ref().map_or("waiting for the leader".into(), show::bar));
                answered = Instant::now();
            }
            Err(CallError::Unreachable(_)) if answered.elapsed() < PATIENCE => {}
            Err(error) => return Err(error.into()),
        }
        sleep((began.elapsed() / 20).clamp(FIRST_POLL, LONGEST_POLL)).await;
    }
}

/// The first cycle that began after the request.
pub async fn cycle(client: &Client, request: u64) -> Result<Cycle> {
    let ended = |gc: Collection| gc.last.filter(|last| last.request >= request).ok_or(gc.running);
    match follow(client, api::GC, ended).await? {
        Cycle { error: Some(error), .. } => bail!("garbage collection stopped short: {error}"),
        cycle => Ok(cycle),
    }
}

/// The first pass that began after the request.
pub async fn scrub(client: &Client, request: u64) -> Result<Scrub> {
    let ended = |scrubs: Scrubs| scrubs.last.filter(|last| last.request >= request).ok_or(scrubs.running);
    follow(client, api::SCRUB, ended).await
}

/// It is no longer running.
pub async fn job(client: &Client, id: &str) -> Result<Job> {
    let ended = |job| if let Job::Running(progress) = job { Err(Some(progress)) } else { Ok(job) };
    follow(client, &format!("{}?{id}", api::JOB), ended).await
}
