//! Replacing one generation of a log with the next.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt, stream};
use onefold_block::{DiskId, Error, OwnerId, RecordNumber, Result};
use onefold_control::{Change, Claim, LogState, Loss, State};
use onefold_disk::{LogId, Payload};
use tokio::time::timeout;

use super::quorum::{Quorum, no_majority};
use crate::Engine;
use crate::fleet::View;
use crate::layout::SILENCE;

const READS_AT_ONCE: usize = 32;
const COPY_BYTES: usize = 4 << 20;

impl Engine {
    /// The new generation, the checkpoint, and the records after it.
    pub(super) async fn take_over(
        &self,
        owner: OwnerId,
        claim: Claim,
    ) -> Result<(Quorum, LogState, Vec<Bytes>)> {
        let state = self.0.control.change(Change::ClaimLog { owner, claim }).await?;
        let claimed = state.logs[&owner].clone();
        let view = View { state, ..self.view() };
        let old =
            Quorum { log: LogId { owner, generation: claimed.generation }, disks: claimed.disks.clone() };
        let is_accepted = view.state.lost_logs().get(&owner).copied();
        let records = match close(&view, &old, claimed.first, is_accepted == Some(true)).await {
            Err(lost @ Error::Damaged(_)) if is_accepted.is_none() => {
                self.0
                    .control
                    .change(Change::Loss(Loss::Log { owner, generation: old.log.generation }))
                    .await?;
                return Err(lost);
            }
            records => records?,
        };

        let new = Quorum::choose(&view, LogId { owner, generation: claimed.claimed });
        let (mut first, mut batch, mut bytes) = (claimed.first, Vec::new(), 0);
        for (at, record) in records.iter().enumerate() {
            if bytes >= COPY_BYTES {
                new.append(&view, first, std::mem::take(&mut batch)).await?;
                (first, bytes) = (claimed.first.plus(at), 0);
            }
            bytes += record.len();
            batch.push(Payload::new(record.clone()));
        }
        new.append(&view, first, batch).await?;
        self.0
            .control
            .change(Change::SwitchLog { owner, generation: new.log.generation, disks: new.disks.clone() })
            .await?;
        self.trim(&view.state.disks.keys().copied().collect::<Vec<_>>(), new.log, claimed.first);
        Ok((new, claimed, records))
    }

    /// Drops what disks still hold of retired logs. A later log with the same id has higher generations.
    pub(super) fn trim_retired(&self, state: &State) {
        let disks: Vec<DiskId> = state.disks.keys().copied().collect();
        for &owner in &state.ranges.retired {
            self.trim(&disks, LogId { owner, generation: state.number }, RecordNumber(0));
        }
    }

    /// Nothing waits for it: a disk that misses a trim is trimmed at the next.
    pub(super) fn trim(&self, disks: &[DiskId], log: LogId, next: RecordNumber) {
        for disk in disks.iter().filter_map(|&disk| self.0.fleet.disk(disk)) {
            self.spawn(async move { drop(disk.trim(log, next).await) });
        }
    }
}

/// Fences the generation and reads its records from `first` on.
///
/// A committed record is on a majority, so any fenced majority has it. A record is sent only after the
/// one before has committed, so a gap in what they hold between them can only be damage.
///
/// It fails with `Damaged` only if no disk that may come back could help. With `salvage` it then gives the
/// records that are left.
async fn close(view: &View, old: &Quorum, first: RecordNumber, salvage: bool) -> Result<Vec<Bytes>> {
    let fence = |disk: DiskId| async move { Ok((disk, view.disk(disk)?.fence(old.log).await?)) };
    let members = old.disks.iter().copied().filter(|&disk| !view.state.is_gone(disk));
    let mut calls: FuturesUnordered<_> = members.map(fence).collect();
    let mut holders: BTreeMap<RecordNumber, Vec<DiskId>> = BTreeMap::new();
    let (mut certain, mut silent) = (0, None);
    // Every disk in service is heard. Rot in one's last frame looks like a tear, and may hide a record.
    while !calls.is_empty() {
        let answer: Result<Option<Result<_>>, _> = timeout(SILENCE, calls.next()).await;
        match answer {
            Ok(Some(Ok((disk, tail)))) => {
                certain += usize::from(!tail.doubtful);
                let numbers = tail.numbers.into_iter().filter(|&number| number >= first);
                numbers.for_each(|number| holders.entry(number).or_default().push(disk));
            }
            Ok(Some(Err(error))) => silent = Some(error),
            Err(_) if certain >= old.majority() => {
                silent = Some(no_majority());
                break;
            }
            _ => {}
        }
    }
    let lose = |what: String| match &silent {
        Some(error) => Err(error.clone()),
        None if salvage => Ok(()),
        None => Err(Error::Damaged(format!("log {} has lost {what}", old.log.owner))),
    };
    if certain < old.majority() && !old.disks.is_empty() {
        lose("its end, or the majority of its disks".into())?;
    }

    let count = holders.keys().next_back().map_or(0, |last| last.0 + 1 - first.0) as usize;
    let (holders, lose) = (&holders, &lose);
    let read = |number: RecordNumber| async move {
        let mut passing = Ok(());
        for &disk in holders.get(&number).into_iter().flatten() {
            match async { view.disk(disk)?.read_record(old.log, number).await }.await {
                Ok(record) => return Ok(Some(record)),
                Err(Error::Damaged(_)) => {}
                Err(error) => passing = Err(error),
            }
        }
        passing.and_then(|()| lose(format!("record {}", number.0))).map(|()| None)
    };
    let records = stream::iter(0..count).map(|at| read(first.plus(at))).buffered(READS_AT_ONCE);
    Ok(records.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}
