//! Scrub: reading every fragment where it lies, to find rot before there is too much of it for parity.
//!
//! The leader keeps a cursor for each disk, and has the disk's own node read on from it, so no data crosses
//! the network unless a run needs mending. The cursors are committed now and then, and whoever leads next goes
//! on from them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use onefold_block::{DiskId, Error, Result, RunId, Serial};
use onefold_control::{Change, Pass, ScrubStep};
use onefold_disk::{Disk, FragmentKey};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use crate::crew::{RETRY, Role};
use crate::work::Work;
use crate::{Collector, Finding, Inquiry, Job, Task, unavailable};

const TICK: Duration = Duration::from_secs(1);
const REPORT_INTERVAL: Duration = Duration::from_secs(2);
/// A task starts nothing more after this long.
const STEP: Duration = Duration::from_millis(100);
const FRAGMENTS_AT_ONCE: usize = 256;
/// How often a disk may fail to answer at the end of a pass, before it is left to the next.
const LAST_TRIES: usize = 3;
const POLL: Duration = Duration::from_millis(100);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Scrubbed {
    bytes: u64,
    damaged: BTreeSet<RunId>,
    next: Option<RunId>,
}

struct Scrubbing {
    work: Work,
    /// The passes completed before it.
    after: u64,
    pass: Mutex<Pass>,
    /// So that a run which is damaged on several disks is mended once.
    mended: Mutex<BTreeSet<RunId>>,
}

impl Collector {
    /// Asks for a whole pass. It has ended once the state's last pass answers this number or a higher.
    pub async fn request_scrub(&self) -> Result<u64> {
        Ok(self.parts.control.change(Change::Scrub(ScrubStep::Want)).await?.scrub.wanted)
    }

    pub(crate) async fn scrub_forever(self: Arc<Self>) {
        let mut states = self.parts.control.watch();
        loop {
            drop(timeout(TICK, states.changed()).await);
            if self.parts.control.leads()
                && let Err(error) = self.scrub_if_due().await
            {
                tracing::debug!(%error, "scrub is held up");
                sleep(RETRY).await;
            }
        }
    }

    async fn scrub_if_due(self: &Arc<Self>) -> Result<()> {
        let (control, now) = (&self.parts.control, self.seconds());
        let mut state = control.state();
        let Some(since) = state.scrub.since else {
            return control.change(Change::Scrub(ScrubStep::SetTimer(now))).await.map(drop);
        };
        let after = state.scrub.completed;
        // A clock that was once far ahead must not put scrubs off for good.
        let is_time = Duration::from_secs(now.abs_diff(since)) >= self.pace.scrub_interval;
        if state.scrub.pass.is_none() && (is_time || state.scrub.is_wanted()) {
            let pass = Pass {
                cursors: state.disks.keys().map(|&disk| (disk, RunId::default())).collect(),
                total_bytes: self.parts.engine.report().await.usage.values().map(|it| it.raw_bytes).sum(),
                ..Pass::default()
            };
            state = control.change(Change::Scrub(ScrubStep::Begin { after, at: now, pass })).await?;
        }
        let Some(pass) = state.scrub.pass.clone() else { return Ok(()) };
        let work = Work::begin(self, Arc::default(), false).await;
        Scrubbing { work, after, pass: pass.into(), mended: Mutex::default() }.run().await
    }

    /// Reads this node's disk for a moment, from the run `from` on.
    pub(crate) async fn scrub_disk(&self, disk: DiskId, from: RunId) -> Result<Scrubbed> {
        let disk = self.local_disk(disk).ok_or_else(|| unavailable(format!("disk {disk} is not here")))?;
        let heads =
            disk.list(FragmentKey { run: from, ..FragmentKey::default() }, RunId::LAST, FRAGMENTS_AT_ONCE);
        let (heads, began, mut scrubbed) = (heads.await?, Instant::now(), Scrubbed::default());
        // A full page may end in the middle of a run.
        let cut = heads.get(FRAGMENTS_AT_ONCE - 1).map(|head| head.key.run);
        for (at, fragments) in heads.chunk_by(|a, b| a.key.run == b.key.run).enumerate() {
            let run = fragments[0].key.run;
            if at > 0 && (began.elapsed() > STEP || cut == Some(run)) {
                return Ok(Scrubbed { next: Some(run), ..scrubbed });
            }
            for head in fragments {
                match disk.check(head).await {
                    Err(error @ Error::Damaged(_)) => {
                        tracing::warn!(%run, %error, "scrub found damage");
                        scrubbed.damaged.insert(run);
                    }
                    checked => checked?,
                }
                scrubbed.bytes += u64::from(head.shape.fragment_len);
            }
        }
        let after =
            |run: RunId| RunId { serial: Serial { count: run.serial.count + 1, ..run.serial }, ..run };
        Ok(Scrubbed { next: cut.map(after), ..scrubbed })
    }

    fn local_disk(&self, id: DiskId) -> Option<onefold_disk::LocalDisk> {
        self.disks.lock().iter().find(|disk| disk.label().disk == id).cloned()
    }
}

impl Scrubbing {
    async fn run(&self) -> Result<()> {
        let (collector, began, before) = (&self.work.collector, Instant::now(), self.pass.lock().millis);
        let control = &collector.parts.control;
        let so_far =
            || Pass { millis: before + began.elapsed().as_millis() as u64, ..self.pass.lock().clone() };
        let report_while_leading = async {
            while control.leads() {
                sleep(REPORT_INTERVAL).await;
                let report = Change::Scrub(ScrubStep::Report { after: self.after, pass: so_far() });
                if control.change(report).await == Err(Error::Deposed) {
                    break;
                }
            }
        };
        let counted = tokio::select! {
            biased;
            counted = async { self.read_disks().await; self.count_damaged_objects().await } => counted,
            () = report_while_leading => return Err(Error::Deposed),
        };
        // Only a survey notices a fragment that is missing altogether.
        control.change(Change::WantSurvey).await?;

        let (damaged_objects, error) = counted;
        let pass = Pass { ended: collector.seconds(), damaged_objects, error, ..so_far() };
        tracing::info!(
            pass.read_bytes,
            pass.repaired,
            pass.damaged_objects,
            pass.millis,
            "scrubbed the disks"
        );
        control.change(Change::Scrub(ScrubStep::End { after: self.after, pass })).await.map(drop)
    }

    /// A disk that does not answer is tried again for as long as others are being read.
    async fn read_disks(&self) {
        let disks: Vec<DiskId> = self.pass.lock().cursors.keys().copied().collect();
        let answering = &Mutex::new(BTreeSet::from_iter(disks.clone()));
        let read = |disk: DiskId| async move {
            let mut tries = 0;
            while tries < LAST_TRIES {
                match self.step(disk).await {
                    Ok(false) => break,
                    Ok(true) => _ = answering.lock().insert(disk),
                    Err(error) => {
                        tracing::debug!(%disk, %error, "a disk is not being scrubbed");
                        answering.lock().remove(&disk);
                        tries += usize::from(answering.lock().is_empty());
                        sleep(RETRY).await;
                    }
                }
            }
            answering.lock().remove(&disk);
        };
        join_all(disks.into_iter().map(read)).await;
    }

    /// Whether the disk has more to read.
    async fn step(&self, disk: DiskId) -> Result<bool> {
        let (collector, from) = (&self.work.collector, self.pass.lock().cursors[&disk]);
        let found: Scrubbed = match collector.parts.control.state().home(disk) {
            Some(home) => self.work.paced(collector.ask(home.node, &Task::Scrub(disk, from))).await?,
            None => Scrubbed::default(),
        };
        for run in found.damaged {
            if self.mended.lock().insert(run) {
                let (turn, task) = (run.serial.count as usize, Task::Mend(run));
                let mended = self.work.paced(collector.ask_any(Role::Storage, turn, &task)).await;
                let pass = &mut *self.pass.lock();
                *match mended {
                    Ok(Some(true)) => &mut pass.repaired,
                    Ok(Some(false)) => &mut pass.lost,
                    Ok(None) | Err(_) => &mut pass.waiting,
                } += 1;
            }
        }
        let mut pass = self.pass.lock();
        pass.read_bytes += found.bytes;
        pass.cursors.remove(&disk);
        pass.cursors.extend(found.next.map(|next| (disk, next)));
        Ok(found.next.is_some())
    }

    /// It takes `verify` to tell which objects a run belongs to, so that runs only if some run is lost.
    async fn count_damaged_objects(&self) -> (u64, Option<String>) {
        let state = self.work.collector.parts.control.state();
        let is_suspected = state.scrub.suspects_loss || state.upkeep.lost_data || state.upkeep.overrun;
        if self.pass.lock().lost == 0 && !is_suspected {
            return (0, None);
        }
        match self.verify().await {
            Ok(Finding::Verified(found)) => (found.damaged_objects, found.problems.into_iter().next()),
            other => (0, other.err()),
        }
    }

    async fn verify(&self) -> Result<Finding, String> {
        let collector = &self.work.collector;
        let ticket = collector.inquire(Inquiry::Verify).await.map_err(|error| error.to_string())?;
        loop {
            match collector.job(ticket).await.map_err(|error| error.to_string())? {
                Some(Job { outcome: Some(outcome), .. }) => return outcome,
                Some(_) => sleep(POLL).await,
                None => return Err("the access node has restarted".into()),
            }
        }
    }
}

impl Collector {
    /// Since 1970.
    pub(crate) fn seconds(&self) -> u64 {
        self.parts.env.clock.now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
    }
}
