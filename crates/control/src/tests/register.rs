//! The register, with power cuts and missing disks.

use std::collections::BTreeSet;

use onefold_block::{ClusterId, DiskId, NodeId};
use onefold_disk::fs::{FaultyDisk, Power};
use onefold_disk::{Label, LocalDisk};

use super::world::open_disk;
use crate::{Register, RegisterError};

fn open(disk: &FaultyDisk, power: &Power, id: u64) -> LocalDisk {
    open_disk(disk, power, Label { cluster: ClusterId(1), node: NodeId(1), disk: DiskId(id), salt: id })
}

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
            let disks = (0..)
                .zip(&faulty)
                .filter(|(id, _)| !absent.contains(id))
                .map(|(id, disk)| open(disk, &power, id))
                .collect();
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

#[tokio::test]
async fn however_a_change_of_members_is_cut_short_no_set_of_disks_gives_a_stale_value() {
    for seed in 0..150 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (faulty, power) = ([(); 5].map(|()| FaultyDisk::default()), Power::default());
        let some = |set: u8, power: &Power| -> Vec<LocalDisk> {
            (0..)
                .zip(&faulty)
                .filter(|(id, _)| set >> id & 1 == 1)
                .map(|(id, disk)| open(disk, power, id))
                .collect()
        };
        let all = some(0b11111, &power);
        let mut register = Register::reset(all[..rng.usize(1..5)].to_vec(), vec![0], 0).await.unwrap();
        power.fail_after(rng.u64(..900));
        let mut acknowledged = 0;
        while register.write(vec![acknowledged + 1]).await.is_ok() {
            acknowledged += 1;
            let set = rng.u8(1..32);
            let wanted: BTreeSet<_> = (0..5).filter(|id| set >> id & 1 == 1).map(DiskId).collect();
            let changed = register.change_members(all.clone(), &wanted).await;
            assert!(!power.is_on() || (changed.is_ok() && *register.members() == wanted), "seed {seed}");
        }
        faulty.iter().for_each(|disk| disk.lose_unsynced(&mut rng));

        let all = some(0b11111, &Power::default());
        for set in 1..32 {
            let disks: Vec<_> =
                all.iter().filter(|disk| set >> disk.label().disk.0 & 1 == 1).cloned().collect();
            let whole =
                Register::salvage(&disks).unwrap().filter(|found| 2 * found.present > found.members.len());
            assert!(
                whole.map_or(set < 31, |found| found.value[0] >= acknowledged),
                "seed {seed}, disks {set:b}"
            );
        }
    }
}

#[tokio::test]
async fn a_register_made_on_a_blank_disk_outranks_an_old_disk_that_comes_back() {
    let (power, disks) = (Power::default(), [FaultyDisk::default(), FaultyDisk::default()]);
    let opened =
        |ids: &[usize]| ids.iter().map(|&id| open(&disks[id], &power, id as u64)).collect::<Vec<_>>();
    Register::reset(opened(&[0]), vec![1], 10).await.unwrap();
    Register::open(opened(&[0]), &[]).await.unwrap();
    Register::reset(opened(&[1]), vec![2], 20).await.unwrap();
    assert_eq!(Register::open(opened(&[0, 1]), &[]).await.unwrap().value(), Some(&[2][..]));
}
