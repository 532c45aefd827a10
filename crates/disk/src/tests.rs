mod compaction;
mod full;
mod index;
mod model;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use onefold_block::{Buffer, ClusterId, DiskId, Error, NodeId, OwnerId, RecordNumber, RunId};
use onefold_derrick::Class;
use onefold_env::Pool;

use crate::fs::{FaultyDisk, Power};
use crate::*;

const LABEL: Label = Label { cluster: ClusterId(1), node: NodeId(2), disk: DiskId(3), salt: 4 };
const LOG: LogId = LogId { owner: OwnerId(1), generation: 1 };
const LAST_RUN: RunId =
    RunId { position: u64::MAX, serial: onefold_block::Serial { incarnation: 0, count: 0 } };

fn options() -> Options {
    Options { segment_bytes: 256 << 10, ..Options::new("test".into(), None) }
}

fn start(disk: &FaultyDisk, power: &Power) -> LocalDisk {
    LocalDisk::open(disk.mount(power), Arc::new(disk.index("")), LABEL, Pool::Tasks, options()).unwrap()
}

fn noise(rng: &mut Rng) -> Bytes {
    let mut buffer = Buffer::new([rng.usize(1..3000), 4096 * rng.usize(1..20)][rng.usize(..2)]);
    rng.fill(&mut buffer);
    buffer.freeze()
}

fn key(position: u64) -> FragmentKey {
    FragmentKey { run: RunId { position, ..RunId::default() }, ..FragmentKey::default() }
}

fn fragment(position: u64, bytes: Bytes) -> Fragment {
    let len = bytes.len() as u32;
    let (class, manifest_len, manifest_checksum) = (Class::Data, 0, 0);
    let shape = Shape {
        class,
        data: 1,
        parity: 0,
        fragment_len: len,
        body_len: len,
        manifest_len,
        manifest_checksum,
        digests: [0; _],
    };
    Fragment { head: FragmentHead { key: key(position), shape }, payload: Payload::new(bytes) }
}

/// Every fragment of the disk, listed a few at a time.
async fn fragments_of(disk: &LocalDisk) -> BTreeMap<u64, Bytes> {
    let (mut all, mut from) = (BTreeMap::new(), key(0));
    loop {
        let page = disk.list(from, LAST_RUN, 3).await.unwrap();
        for head in &page {
            let bytes = disk.read(head.key, 0..head.shape.fragment_len, Check::Disk).await.ok().flatten();
            all.insert(head.key.run.position, bytes.unwrap_or_default());
            from = FragmentKey { index: 1, ..head.key };
        }
        if page.len() < 3 {
            return all;
        }
    }
}

async fn put(disk: &LocalDisk, position: u64, bytes: Bytes) {
    disk.write(vec![fragment(position, bytes)], Purpose::Upkeep, 0).await.unwrap();
}

/// Aligned, and different for each position.
fn filled(position: u64, len: usize) -> Bytes {
    let mut buffer = Buffer::new(len);
    Rng::with_seed(position).fill(&mut buffer);
    buffer.freeze()
}

/// Carries out the disk's plan, and tells how many bytes it said it gave back.
async fn compact_all(disk: &LocalDisk) -> Result<u64, Error> {
    let mut freed = 0;
    for segment in disk.compaction_plan().await? {
        freed += disk.compact(segment).await?;
    }
    Ok(freed)
}

#[tokio::test]
async fn damage_in_the_middle_is_not_taken_for_a_torn_tail() {
    let (faulty, power) = (FaultyDisk::default(), Power::default());
    let disk = start(&faulty, &power);
    for number in 0..3 {
        disk.append(LOG, RecordNumber(number), vec![Payload::new("a record".into())]).await.unwrap();
    }
    disk.close().await.unwrap();
    let name = &faulty.files(".log")[0].0;

    faulty.flip_bit(name, 4096 + 13);
    let tail = start(&faulty, &power).fence(LOG).await.unwrap();
    assert_eq!(tail, LogTail { numbers: vec![RecordNumber(0), RecordNumber(2)], doubtful: false });

    faulty.flip_bit(name, 2 * 4096 + 13);
    let tail = start(&faulty, &power).fence(LOG).await.unwrap();
    assert_eq!(tail, LogTail { numbers: vec![RecordNumber(0)], doubtful: true });
}

#[tokio::test]
async fn a_failed_write_ends_service_but_lack_of_space_does_not() {
    let faulty = FaultyDisk::default();
    let disk = start(&faulty, &Power::default());
    let write = |position| disk.write(vec![fragment(position, "bytes".into())], Purpose::Client, 0);
    write(1).await.unwrap();
    faulty.set_full(true);
    assert_eq!(write(2).await, Err(Error::Full));
    faulty.set_full(false);
    write(3).await.unwrap();
    assert!(fragments_of(&disk).await.keys().eq(&[1, 3]));

    faulty.set_broken(true);
    assert!(matches!(write(4).await, Err(Error::Unavailable(_))));
    faulty.set_broken(false);
    assert!(write(5).await.is_err() && !disk.is_up());
}

#[tokio::test]
async fn trimmed_log_segments_are_removed_and_their_fences_stay() {
    let (faulty, power) = (FaultyDisk::default(), Power::default());
    let (disk, next) = (start(&faulty, &power), LogId { generation: 2, ..LOG });
    disk.fence(LOG).await.unwrap();
    for number in 0..21 {
        disk.append(next, RecordNumber(number), vec![Payload::new("a record".into())]).await.unwrap();
    }
    assert!(faulty.files(".log").len() > 4);
    disk.trim(next, RecordNumber(20)).await.unwrap();
    assert_eq!(faulty.files(".log").len(), 1);
    let disk = start(&faulty, &power);
    assert_eq!(disk.append(LOG, RecordNumber(0), vec![]).await, Err(Error::Deposed));
    assert_eq!(disk.read_record(next, RecordNumber(20)).await.unwrap(), "a record");
}

#[tokio::test]
async fn rot_in_one_control_file_does_not_bring_back_an_earlier_value() {
    for name in ["control.0", "control.1"] {
        let (faulty, power) = (FaultyDisk::default(), Power::default());
        let disk = start(&faulty, &power);
        for value in [1, 2] {
            disk.write_control(vec![value]).await.unwrap();
        }
        faulty.flip_bit(name, 12);
        assert_eq!(start(&faulty, &power).control(), Some(vec![2]));
    }
}

#[tokio::test]
async fn a_raised_floor_shows_all_that_was_let_in_and_refuses_older_orders_for_good() {
    let (faulty, power) = (FaultyDisk::default(), Power::default());
    let disk = start(&faulty, &power);
    let write = |disk: &LocalDisk, position, map| {
        let disk = disk.clone();
        async move { disk.write(vec![fragment(position, "bytes".into())], Purpose::Client, map).await }
    };
    let abandoned = futures::FutureExt::now_or_never(write(&disk, 1, 4));
    disk.raise(crate::Floor { map: 5, survey: 8 }).await.unwrap();
    assert!(abandoned.is_none() && fragments_of(&disk).await.keys().eq(&[1]));

    power.fail_after(0);
    faulty.lose_unsynced(&mut Rng::with_seed(0));
    let disk = start(&faulty, &Power::default());
    assert_eq!(write(&disk, 2, 4).await, Err(Error::Deposed));
    assert_eq!(disk.discard(vec![key(1)], Some(7)).await, Err(Error::Deposed));
    assert_eq!(disk.raise(crate::Floor { map: 5, survey: 7 }).await, Err(Error::Deposed));
    write(&disk, 3, 5).await.unwrap();
    assert!(fragments_of(&disk).await.keys().eq(&[1, 3]));
    disk.discard(vec![key(1)], Some(8)).await.unwrap();
    assert!(fragments_of(&disk).await.keys().eq(&[3]));
}
