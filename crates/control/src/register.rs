//! One value kept on all the disks of a node, so that none of them is special.
//!
//! It is Paxos with the disks as acceptors and each start as a ballot. A start first has a majority
//! promise its ballot, so a value that an earlier start wrote to a few disks cannot come back later and
//! outrank what has been acknowledged since. While the node runs, the members change one at a time, so any
//! majority of the old ones meets any of the new.

use std::collections::BTreeSet;

use futures::future::join_all;
use onefold_block::record::Record;
use onefold_block::{DiskId, Error, Result};
use onefold_disk::LocalDisk;
use serde::{Deserialize, Serialize};

/// More starts than missing disks can have seen, so that they never outrank a register made without them.
const LEAP: u64 = 1 << 24;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Copy {
    /// The number of the cluster's state when the register was made. One made on blank disks has no ballots
    /// to leap from, and outranks an earlier one by this.
    origin: u64,
    promised: u64,
    /// The ballot of the start that wrote the value, and that start's count of writes.
    written: (u64, u64),
    members: BTreeSet<DiskId>,
    value: Option<Vec<u8>>,
    /// The operator allows a start from this value. The next write takes that back.
    has_word: bool,
}

impl Record for Copy {
    const NAME: &'static str = "a disk's control file";
    const VERSION: u8 = 1;
}

#[derive(Debug, thiserror::Error)]
pub enum RegisterError {
    /// The missing disks may hold a later value.
    #[error(
        "only {present} of this node's {members} disks are here, and it takes more than half; name the others \
         with --disk, or run `onefold recover` if they are gone for good"
    )]
    Minority { present: usize, members: usize },
    #[error("none of this node's disks can be used")]
    NoDisks,
    #[error(transparent)]
    Failed(Error),
}

/// The latest value on some disks, though the missing ones may hold a later.
pub(crate) struct Salvage {
    pub value: Vec<u8>,
    pub members: BTreeSet<DiskId>,
    pub present: usize,
    pub has_word: bool,
}

pub struct Register {
    disks: Vec<LocalDisk>,
    latest: Copy,
}

impl Register {
    /// It writes nothing.
    pub(crate) fn salvage(disks: &[LocalDisk]) -> Result<Option<Salvage>, RegisterError> {
        let copies = copies(disks)?;
        let Copy { value, members, has_word, .. } = newest(&copies);
        let present = witnesses(disks, &copies, &members);
        Ok(value.map(|value| Salvage { value, members, present, has_word }))
    }

    /// Marks the copies, and changes nothing else about them.
    pub async fn give_word(disks: &[LocalDisk]) -> Result<(), RegisterError> {
        for (disk, copy) in disks.iter().zip(copies(disks)?) {
            if let Some(copy) = copy {
                disk.write_control(Copy { has_word: true, ..copy }.encode())
                    .await
                    .map_err(RegisterError::Failed)?;
            }
        }
        Ok(())
    }

    /// Takes the register over. From the first write on its members are `disks`, and those earlier members
    /// that are `awaited`.
    pub async fn open(disks: Vec<LocalDisk>, awaited: &[DiskId]) -> Result<Self, RegisterError> {
        let copies = copies(&disks)?;
        let latest = latest(&disks, &copies)?;
        Self::take_over(disks, copies, Copy { has_word: false, ..latest }, awaited, 1).await
    }

    /// Makes a register of `disks` alone. It is never empty, which would pass for a node in no cluster.
    pub async fn reset(disks: Vec<LocalDisk>, value: Vec<u8>, origin: u64) -> Result<Self, RegisterError> {
        let copies = copies(&disks)?;
        let origin = origin.max(newest(&copies).origin);
        Self::take_over(disks, copies, Copy { origin, value: Some(value), ..Copy::default() }, &[], LEAP)
            .await
    }

    async fn take_over(
        disks: Vec<LocalDisk>,
        copies: Vec<Option<Copy>>,
        mut latest: Copy,
        awaited: &[DiskId],
        step: u64,
    ) -> Result<Self, RegisterError> {
        if disks.is_empty() {
            return Err(RegisterError::NoDisks);
        }
        let promised = step + copies.iter().flatten().map(|copy| copy.promised).max().unwrap_or(0);
        let promises = copies.into_iter().map(|copy| Copy { promised, ..copy.unwrap_or_default() }).collect();
        let before = latest.members.clone();
        latest.members.retain(|member| awaited.contains(member));
        latest.members.extend(disks.iter().map(|disk| disk.label().disk));
        (latest.promised, latest.written) = (promised, (promised, 0));

        let register = Self { disks, latest };
        let both = [&before, &register.latest.members];
        register.store(promises, &both).await.map_err(RegisterError::Failed)?;
        register.store(register.latest_for_all(), &both).await.map_err(RegisterError::Failed)?;
        Ok(register)
    }

    pub fn value(&self) -> Option<&[u8]> {
        self.latest.value.as_deref()
    }

    /// Returns once every disk in service has synced the value, and they are a majority. After an error,
    /// the next start may find either value.
    pub async fn write(&mut self, value: Vec<u8>) -> Result<()> {
        self.latest.value = Some(value);
        self.rewrite(&BTreeSet::new()).await
    }

    /// It needs a majority of the members, and of these `others`.
    async fn rewrite(&mut self, others: &BTreeSet<DiskId>) -> Result<()> {
        self.latest.written.1 += 1;
        self.store(self.latest_for_all(), &[&self.latest.members, others]).await
    }

    pub fn members(&self) -> &BTreeSet<DiskId> {
        &self.latest.members
    }

    /// Goes as far towards the `wanted` members as it can, and lets go of every disk but the members among
    /// `disks`.
    pub async fn change_members(
        &mut self,
        disks: Vec<LocalDisk>,
        wanted: &BTreeSet<DiskId>,
    ) -> Result<(), RegisterError> {
        let mut changed = Ok(());
        loop {
            let members = &self.latest.members;
            let is_up =
                |id: &DiskId| disks.iter().any(|disk| disk.label().disk == *id && disk.failure().is_none());
            // New ones first and failed ones next, so that the majority is never thinner than it must be.
            let next =
                wanted.difference(members).next().or(members.difference(wanted).min_by_key(|id| is_up(id)));
            let next = next.copied().filter(|_| changed.is_ok());
            let takes_part =
                |disk: &&LocalDisk| members.iter().chain(&next).any(|&id| id == disk.label().disk);
            self.disks = disks.iter().filter(takes_part).cloned().collect();
            let Some(next) = next else { return changed };

            let after = members ^ &BTreeSet::from([next]);
            let check = |members: &BTreeSet<DiskId>| {
                check_majority(members.iter().filter(|id| is_up(id)).count(), members)
            };
            changed = match check(members).and(check(&after)) {
                Ok(()) => self.switch_to(after).await.map_err(RegisterError::Failed),
                minority => minority,
            };
        }
    }

    async fn switch_to(&mut self, members: BTreeSet<DiskId>) -> Result<()> {
        // A member counts at a start only if it has a copy.
        self.rewrite(&members).await?;
        let before = std::mem::replace(&mut self.latest.members, members);
        let switched = self.rewrite(&before).await;
        if switched.is_err() {
            self.latest.members = before;
            drop(self.rewrite(&BTreeSet::new()).await);
        }
        switched
    }

    fn latest_for_all(&self) -> Vec<Copy> {
        vec![self.latest.clone(); self.disks.len()]
    }

    async fn store(&self, copies: Vec<Copy>, quorums: &[&BTreeSet<DiskId>]) -> Result<()> {
        let writes = self.disks.iter().zip(copies).map(|(disk, copy)| disk.write_control(copy.encode()));
        let results = join_all(writes).await;
        let has_majority = |members: &&BTreeSet<DiskId>| {
            let synced = self.disks.iter().zip(&results).filter(|(_, result)| result.is_ok());
            members.is_empty()
                || 2 * synced.filter(|(disk, _)| members.contains(&disk.label().disk)).count() > members.len()
        };
        if quorums.iter().all(has_majority) {
            return Ok(());
        }
        let cause = results.into_iter().find_map(Result::err);
        Err(cause.unwrap_or_else(|| Error::Unavailable("half of this node's disks are missing".into())))
    }
}

fn copies(disks: &[LocalDisk]) -> Result<Vec<Option<Copy>>, RegisterError> {
    let copy = |disk: &LocalDisk| disk.control().map(|bytes| Copy::decode(&bytes)).transpose();
    disks.iter().map(copy).collect::<Result<_>>().map_err(RegisterError::Failed)
}

fn newest(copies: &[Option<Copy>]) -> Copy {
    copies
        .iter()
        .flatten()
        .max_by_key(|copy| (copy.origin, copy.written, copy.has_word))
        .cloned()
        .unwrap_or_default()
}

fn witnesses(disks: &[LocalDisk], copies: &[Option<Copy>], members: &BTreeSet<DiskId>) -> usize {
    let holders = disks.iter().zip(copies).filter(|(_, copy)| copy.is_some());
    holders.filter(|(disk, _)| members.contains(&disk.label().disk)).count()
}

fn check_majority(present: usize, members: &BTreeSet<DiskId>) -> Result<(), RegisterError> {
    let members = members.len();
    if 2 * present > members { Ok(()) } else { Err(RegisterError::Minority { present, members }) }
}

fn latest(disks: &[LocalDisk], copies: &[Option<Copy>]) -> Result<Copy, RegisterError> {
    let latest = newest(copies);
    if latest.value.is_some() {
        check_majority(witnesses(disks, copies, &latest.members), &latest.members)?;
    }
    Ok(latest)
}
