//! What compaction gives back, what it leaves alone, and what races with it.

use futures::future::join;

use super::*;
use crate::reserve::RESERVE_BYTES;

const LEN: usize = 60 << 10;

/// Four fragments to a segment.
async fn disk_with(faulty: &FaultyDisk, fragments: u64) -> LocalDisk {
    let disk = start(faulty, &Power::default());
    for position in 0..fragments {
        put(&disk, position, filled(position, LEN)).await;
    }
    disk
}

fn contents(positions: impl IntoIterator<Item = u64>) -> BTreeMap<u64, Bytes> {
    positions.into_iter().map(|position| (position, filled(position, LEN))).collect()
}

#[tokio::test]
async fn an_emptied_disk_keeps_little_but_its_reserve_and_reuses_no_segment_number() {
    for can_punch in [true, false] {
        let faulty = FaultyDisk::default();
        if !can_punch {
            faulty.refuse_punches();
        }
        let disk = disk_with(&faulty, 42).await;
        disk.append(LOG, RecordNumber(0), vec![Payload::new(filled(0, LEN))]).await.unwrap();
        disk.trim(LOG, RecordNumber(1)).await.unwrap();
        disk.discard((0..42).map(key).collect(), None).await.unwrap();
        let (before, newest) = (faulty.used(), faulty.files(".runs").pop().unwrap());
        let freed = compact_all(&disk).await.unwrap();
        assert_eq!(faulty.used() - RESERVE_BYTES, 2 * 4096, "a frame of each kind");
        assert!((before - faulty.used()).abs_diff(freed) <= LEN as u64);
        assert!(faulty.files(".runs")[0].0 > newest.0);
        assert_eq!(disk.usage().await.unwrap().raw_bytes, 0);
        assert_eq!(disk.compaction_plan().await.unwrap(), []);
    }
}

#[tokio::test]
async fn the_plan_weighs_allocated_bytes_against_the_cost_of_copying() {
    // The segments lose one, three and all four of their fragments, and none.
    let dead = [0, 4, 5, 6, 8, 9, 10, 11];
    for (can_punch, expected) in [(true, &[2, 1][..]), (false, &[2, 1, 0])] {
        let faulty = FaultyDisk::default();
        if !can_punch {
            faulty.refuse_punches();
        }
        let disk = disk_with(&faulty, 17).await;
        disk.discard(dead.map(key).into(), None).await.unwrap();
        assert!(disk.compaction_plan().await.unwrap().iter().map(|segment| &segment.0).eq(expected));
        compact_all(&disk).await.unwrap();
        assert!(fragments_of(&disk).await == contents((0..17).filter(|at| !dead.contains(at))));
        assert_eq!(disk.compaction_plan().await.unwrap(), []);
    }
}

#[tokio::test]
async fn a_discard_outlives_its_own_segment_and_spares_a_later_copy() {
    let faulty = FaultyDisk::default();
    let disk = disk_with(&faulty, 4).await;
    disk.discard(vec![key(0), key(1)], None).await.unwrap();
    for position in [4, 5, 6, 7, 1] {
        put(&disk, position, filled(position, LEN)).await;
    }
    disk.compact(SegmentId(1)).await.unwrap();
    assert!(faulty.files("01.runs").is_empty());
    faulty.lose_indexes();
    assert!(fragments_of(&start(&faulty, &Power::default())).await == contents(1..8));
}

#[tokio::test]
async fn a_move_never_undoes_a_discard_or_a_write_that_races_with_it() {
    for head_start in 0..16 {
        let faulty = FaultyDisk::default();
        let disk = disk_with(&faulty, 5).await;
        let rival = async {
            for _ in 0..head_start {
                tokio::task::yield_now().await;
            }
            join(disk.discard(vec![key(0)], None), put(&disk, 1, "new".into())).await.0.unwrap();
        };
        join(disk.compact(SegmentId(0)), rival).await.0.unwrap();
        let mut expected = contents(2..5);
        expected.insert(1, "new".into());
        assert!(fragments_of(&disk).await == expected, "{head_start}");
        faulty.lose_indexes();
        assert!(fragments_of(&start(&faulty, &Power::default())).await == expected, "{head_start}");
    }
}

#[tokio::test]
async fn a_damaged_fragment_stays_damaged_and_holds_its_segment_until_it_is_discarded() {
    let faulty = FaultyDisk::default();
    let disk = disk_with(&faulty, 5).await;
    let name = &faulty.files(".runs")[0].0;
    faulty.flip_bit(name, 10_000);
    // The table of the second frame, whose fragment only the index knows now.
    faulty.flip_bit(name, (64 << 10) + 13);
    disk.compact(SegmentId(0)).await.unwrap();
    assert!(matches!(disk.read(key(0), 0..LEN as u32, Check::Disk).await, Err(Error::Damaged(_))));
    disk.discard(vec![key(0)], None).await.unwrap();
    disk.compact(SegmentId(0)).await.unwrap();
    assert!(faulty.files(name).is_empty());
    assert!(fragments_of(&disk).await == contents(1..5));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_read_that_loses_its_bytes_to_a_discard_or_a_move_looks_again() {
    // The first of these is read from the page cache, on the caller's thread.
    let reads = [(1..100, Check::Caller), (0..LEN, Check::Caller), (0..LEN, Check::Disk)];
    for ((range, check), is_moved) in reads.into_iter().flat_map(|read| [(read.clone(), true), (read, false)])
    {
        let faulty = FaultyDisk::default();
        disk_with(&faulty, 5).await;
        let (fs, io) = (faulty.mount(&Power::default()), Pool::Blocking(tokio::runtime::Handle::current()));
        let disk = LocalDisk::open(fs, Arc::new(faulty.index("")), LABEL, io, options()).unwrap();
        let (reader, asked) = (disk.clone(), range.start as u32..range.end as u32);
        disk.read(key(0), asked.clone(), check).await.unwrap();

        let stall = faulty.stall_next_read();
        let read = tokio::spawn(async move { reader.read(key(0), asked, check).await });
        stall.wait();
        if is_moved {
            disk.compact(SegmentId(0)).await.unwrap();
        } else {
            disk.discard(vec![key(0)], None).await.unwrap();
        }
        stall.wait();
        assert!(read.await.unwrap() == Ok(is_moved.then(|| filled(0, LEN).slice(range))));
    }
}

#[tokio::test]
async fn thousands_of_discards_take_a_few_writes() {
    let (faulty, power) = (FaultyDisk::default(), Power::default());
    let disk = start(&faulty, &power);
    let fragments = (0..5000).map(|position| fragment(position, filled(position, 100)));
    disk.write(fragments.collect(), Purpose::Client, 0).await.unwrap();
    let before = faulty.used();
    power.fail_after(12);
    disk.discard((0..5000).map(key).collect(), None).await.unwrap();
    assert!(disk.usage().await.unwrap().raw_bytes == 0 && faulty.used() < before);
}

#[tokio::test]
async fn log_segments_from_before_a_restart_go_without_another_append() {
    let (faulty, power) = (FaultyDisk::default(), Power::default());
    let disk = start(&faulty, &power);
    disk.append(LOG, RecordNumber(0), vec![Payload::new(filled(0, LEN))]).await.unwrap();
    disk.close().await.unwrap();
    let disk = start(&faulty, &power);
    disk.trim(LOG, RecordNumber(1)).await.unwrap();
    compact_all(&disk).await.unwrap();
    assert_eq!(faulty.used() - RESERVE_BYTES, 4096);
}
