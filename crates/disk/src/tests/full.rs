//! Disks that reach their cap, or whose file system another program fills.

use super::*;
use crate::reserve::RESERVE_BYTES;

const MIB: u64 = 1 << 20;

/// Writes a MiB at a time from position `first` until that fails, and tells how many went in.
async fn fill(disk: &LocalDisk, first: u64, purpose: Purpose) -> u64 {
    let (Fragment { head, payload }, mut count) = (fragment(0, filled(0, MIB as usize)), 0);
    loop {
        let head = FragmentHead { key: key(first + count), ..head };
        match disk.write(vec![Fragment { head, payload: payload.clone() }], purpose, 0).await {
            Ok(()) => count += 1,
            Err(error) => {
                assert_eq!(error, Error::Full);
                return count;
            }
        }
    }
}

#[tokio::test]
async fn clients_leave_a_part_of_the_cap_to_upkeep() {
    let (faulty, options) = (FaultyDisk::default(), Options::new("test".into(), Some(32 * MIB)));
    let (fs, index) = (faulty.mount(&Power::default()), Arc::new(faulty.index("")));
    let disk = LocalDisk::open(fs, index, LABEL, Pool::Tasks, options).unwrap();
    assert_eq!(fill(&disk, 0, Purpose::Client).await, 30);
    assert_eq!(fill(&disk, 30, Purpose::Upkeep).await, 2);
    disk.discard((0..9).map(key).collect(), None).await.unwrap();
    assert!(disk.is_full(), "7 MiB is less than a run");
    disk.discard(vec![key(9)], None).await.unwrap();
    assert!(!disk.is_full());
}

#[tokio::test]
async fn clients_leave_the_headroom_of_the_file_system_to_upkeep() {
    let faulty = FaultyDisk::default();
    let disk = start(&faulty, &Power::default());
    faulty.leave_free(72 * MIB);
    assert!(!disk.is_full());
    faulty.leave_free(66 * MIB + MIB / 2);
    assert!(disk.is_full());
    assert_eq!(fill(&disk, 0, Purpose::Client).await, 2);
    put(&disk, 2, filled(2, MIB as usize)).await;
}

#[tokio::test]
async fn a_disk_with_no_space_opens_and_works_its_way_out() {
    let faulty = FaultyDisk::default();
    faulty.refuse_punches();
    LABEL.write(&*faulty.mount(&Power::default())).unwrap();
    let disk = start(&faulty, &Power::default());
    faulty.set_full(true);
    disk.append(LOG, RecordNumber(0), vec![Payload::new("a record".into())]).await.unwrap();
    assert!(faulty.used() > RESERVE_BYTES - 64 * 1024, "only what was needed is released");
    assert_eq!(fill(&disk, 0, Purpose::Client).await, 0);
    assert_eq!(fill(&disk, 0, Purpose::Upkeep).await, 10);
    while disk.write(vec![fragment(10, filled(10, 60 << 10))], Purpose::Upkeep, 0).await.is_ok() {}

    faulty.set_full(true);
    let disk = start(&faulty, &Power::default());
    assert_eq!(disk.fence(LOG).await.unwrap().numbers, [RecordNumber(0)]);
    disk.write_control(vec![1; 5000]).await.unwrap();
    disk.discard((0..11).map(key).collect(), None).await.unwrap();
    assert!(compact_all(&disk).await.unwrap() > 10 * MIB);
    assert!(faulty.used() > RESERVE_BYTES - MIB, "the reserve has taken what was freed");

    faulty.set_full(false);
    assert!(disk.is_full());
    disk.probe().await.unwrap();
    assert!(!disk.is_full() && faulty.used() > RESERVE_BYTES);
}

#[tokio::test]
async fn logs_go_on_for_ever_in_the_reserve() {
    let faulty = FaultyDisk::default();
    let (fs, index) = (faulty.mount(&Power::default()), Arc::new(faulty.index("")));
    // Log segments that are longer than the reserve.
    let options = Options { segment_bytes: 512 * MIB, ..options() };
    let disk = LocalDisk::open(fs, index, LABEL, Pool::Tasks, options).unwrap();
    faulty.set_full(true);
    let record = Payload::new(filled(0, MIB as usize));
    for number in 0..20 {
        disk.append(LOG, RecordNumber(number), vec![record.clone()]).await.unwrap();
        disk.trim(LOG, RecordNumber(number + 1)).await.unwrap();
    }
}

#[tokio::test]
async fn a_control_write_that_finds_no_space_keeps_the_last_value() {
    let (faulty, power) = (FaultyDisk::default(), Power::default());
    faulty.set_full(true);
    let disk = start(&faulty, &power);
    faulty.leave_free(8192);
    disk.write_control(vec![1; 100]).await.unwrap();
    for _ in 0..2 {
        assert_eq!(disk.write_control(vec![2; 5000]).await, Err(Error::Full));
    }
    let disk = start(&faulty, &power);
    assert_eq!(disk.control(), Some(vec![1; 100]));
    disk.write_control(vec![3; 50]).await.unwrap();
    assert_eq!(start(&faulty, &power).control(), Some(vec![3; 50]));
}
