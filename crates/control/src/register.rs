//! One value kept on all the disks of a node, so that none of them is special.
//!
//! It is Paxos with the disks as acceptors and each start as a ballot. A start first has a majority
//! promise its ballot, so a value that an earlier start wrote to a few disks cannot come back later and
//! outrank what has been acknowledged since.

use std::collections::BTreeSet;

use futures::future::join_all;
use onefold_block::record::Record;
use onefold_block::{DiskId, Error, Result};
use onefold_disk::LocalDisk;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Copy {
    promised: u64,
    /// The ballot of the start that wrote the value, and that start's count of writes.
    written: (u64, u64),
    members: BTreeSet<DiskId>,
    value: Option<Vec<u8>>,
}

impl Record for Copy {
    const NAME: &'static str = "a disk's control file";
    const VERSION: u8 = 1;
}

#[derive(Debug, thiserror::Error)]
pub enum RegisterError {
    /// The missing disks may hold a later value.
    #[error("only {present} of this node's {members} disks are here, and it takes more than half to start")]
    Minority { present: usize, members: usize },
    #[error("none of this node's disks can be used")]
    NoDisks,
    #[error(transparent)]
    Failed(Error),
}

pub struct Register {
    disks: Vec<LocalDisk>,
    latest: Copy,
}

impl Register {
    /// Finds the latest value. It writes nothing.
    pub fn read(disks: &[LocalDisk]) -> Result<Option<Vec<u8>>, RegisterError> {
        Ok(latest(disks, &copies(disks)?)?.value)
    }

    /// The latest value on these disks, though the missing ones may hold a later.
    pub fn salvage(disks: &[LocalDisk]) -> Result<Option<Vec<u8>>, RegisterError> {
        Ok(newest(&copies(disks)?).value)
    }

    /// Takes the register over. From the first write on its members are `disks`, and those earlier members
    /// that are `awaited`.
    pub async fn open(disks: Vec<LocalDisk>, awaited: &[DiskId]) -> Result<Self, RegisterError> {
        let copies = copies(&disks)?;
        let latest = latest(&disks, &copies)?;
        Self::take_over(disks, copies, latest, awaited).await
    }

    /// Makes a register of `disks` alone. It is never empty, which would pass for a node in no cluster.
    pub async fn reset(disks: Vec<LocalDisk>, value: Vec<u8>) -> Result<Self, RegisterError> {
        let copies = copies(&disks)?;
        Self::take_over(disks, copies, Copy { value: Some(value), ..Copy::default() }, &[]).await
    }

    async fn take_over(
        disks: Vec<LocalDisk>,
        copies: Vec<Option<Copy>>,
        mut latest: Copy,
        awaited: &[DiskId],
    ) -> Result<Self, RegisterError> {
        if disks.is_empty() {
            return Err(RegisterError::NoDisks);
        }
        let promised = 1 + copies.iter().flatten().map(|copy| copy.promised).max().unwrap_or(0);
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
        self.latest.written.1 += 1;
        self.latest.value = Some(value);
        self.store(self.latest_for_all(), &[&self.latest.members]).await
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
    copies.iter().flatten().max_by_key(|copy| copy.written).cloned().unwrap_or_default()
}

fn latest(disks: &[LocalDisk], copies: &[Option<Copy>]) -> Result<Copy, RegisterError> {
    let latest = newest(copies);
    let witnesses = disks.iter().zip(copies).filter(|(_, copy)| copy.is_some());
    let present = witnesses.filter(|(disk, _)| latest.members.contains(&disk.label().disk)).count();
    if latest.value.is_some() && 2 * present <= latest.members.len() {
        return Err(RegisterError::Minority { present, members: latest.members.len() });
    }
    Ok(latest)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use onefold_block::{ClusterId, NodeId};
    use onefold_disk::fs::{FaultyDisk, Power};
    use onefold_disk::{Label, Options};
    use onefold_env::Pool;

    use super::*;

    #[tokio::test]
    async fn there_is_no_register_without_a_disk() {
        assert!(matches!(Register::open(Vec::new(), &[]).await, Err(RegisterError::NoDisks)));
    }

    #[tokio::test]
    async fn an_acknowledged_value_outlives_crashes_and_any_changing_minority_of_absent_disks() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let faulty: Vec<FaultyDisk> = (0..5).map(|_| FaultyDisk::default()).collect();
            let (mut acknowledged, mut written) = (None, 0);
            for start in 0..12 {
                let power = Power::default();
                let absent = if acknowledged.is_none() { [9, 9] } else { [rng.u64(..6), rng.u64(..6)] };
                let open = |(id, disk): (u64, &FaultyDisk)| {
                    let label = Label { cluster: ClusterId(1), node: NodeId(1), disk: DiskId(id), salt: id };
                    let options = Options::new(id.to_string(), None);
                    LocalDisk::open(disk.mount(&power), Arc::new(disk.index("")), label, Pool::Tasks, options)
                        .unwrap()
                };
                let disks = (0..).zip(&faulty).filter(|(id, _)| !absent.contains(id)).map(open).collect();
                power.fail_after(rng.u64(..140));
                match Register::open(disks, &[0, 1, 2, 3, 4].map(DiskId)).await {
                    Ok(mut register) => {
                        let found = register.value().map(|value| value[0]);
                        assert!(found >= acknowledged, "seed {seed}, start {start}");
                        (acknowledged, written) = (found, written + 1);
                        while register.write(vec![written]).await.is_ok() {
                            (acknowledged, written) = (Some(written), written + 1);
                        }
                    }
                    Err(error) => assert!(!power.is_on(), "seed {seed}, start {start}: {error:?}"),
                }
                faulty.iter().for_each(|disk| disk.lose_unsynced(&mut rng));
            }
        }
    }
}
