use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use futures::future::join_all;
use onefold_block::{Buffer, ClusterId, DiskId, Error, NodeId, OwnerId, RecordNumber, RunId};
use onefold_derrick::Class;
use onefold_env::Pool;

use crate::fs::{FaultyDisk, Folder, Power};
use crate::index::LsmIndex;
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

/// For each thing written, the states it may be in: one if the call was acknowledged, else either.
type Model = BTreeMap<u64, Vec<Option<Bytes>>>;

fn settle(model: &mut Model, actual: &BTreeMap<u64, Bytes>) -> bool {
    let mut agrees = actual.keys().all(|key| model.contains_key(key));
    for (key, states) in model {
        let state = actual.get(key).cloned();
        agrees &= states.contains(&state);
        *states = vec![state];
    }
    agrees
}

fn record(model: &mut Model, key: u64, state: Option<Bytes>, acknowledged: bool) {
    let states = model.entry(key).or_insert(vec![None]);
    states.retain(|_| !acknowledged);
    states.push(state);
}

/// Random calls, cut short by kills and power cuts. False if the disk ever disagrees with the model.
async fn matches_model(seed: u64, faulty: FaultyDisk) -> bool {
    let mut rng = Rng::with_seed(seed);
    let (mut fragments, mut records, mut log) = (Model::new(), Model::new(), LOG);
    for _ in 0..6 {
        let power = Power::default();
        let disk = start(&faulty, &power);
        if log.generation > 1 && disk.confirm(LogId { generation: log.generation - 1, ..log }).await.is_ok() {
            return false;
        }
        let (held, mut logged) = (fragments_of(&disk).await, BTreeMap::new());
        for number in disk.fence(log).await.unwrap().numbers {
            logged.insert(number.0, disk.read_record(log, number).await.unwrap());
        }
        if !settle(&mut fragments, &held) || !settle(&mut records, &logged) {
            return false;
        }
        let raw: usize = held.values().map(Bytes::len).sum();
        assert_eq!(disk.usage().await.unwrap().stored_bytes, raw as u64, "seed {seed}");
        log.generation += 1;
        records.clear();
        disk.trim(log, RecordNumber(0)).await.unwrap();

        power.fail_after(rng.u64(..80));
        while power.is_on() {
            let (position, bytes) = (rng.u64(..40), noise(&mut rng));
            match rng.u8(..5) {
                0 => record(&mut fragments, position, None, disk.discard(vec![key(position)]).await.is_ok()),
                1 | 2 => {
                    let number = RecordNumber(records.len() as u64);
                    let appended = disk.append(log, number, vec![Payload::new(bytes.clone())]).await;
                    record(&mut records, number.0, Some(bytes), appended.is_ok());
                }
                _ => {
                    let batch = [(position, bytes), (position + 1, noise(&mut rng))];
                    let write = |(at, bytes): &(u64, Bytes)| {
                        disk.write(vec![fragment(*at, bytes.clone())], Purpose::Client)
                    };
                    for (result, (at, bytes)) in
                        join_all(batch.iter().map(write)).await.into_iter().zip(batch)
                    {
                        record(&mut fragments, at, Some(bytes), result.is_ok());
                    }
                }
            }
        }
        if rng.u8(..4) > 0 {
            faulty.lose_unsynced(&mut rng);
        }
    }
    true
}

#[tokio::test]
async fn a_disk_keeps_all_it_acknowledged_and_invents_nothing_across_crashes() {
    for seed in 0..150 {
        assert!(matches_model(seed, FaultyDisk::default()).await, "seed {seed}");
    }
}

#[tokio::test]
async fn the_model_notices_a_missing_sync() {
    let faulty = FaultyDisk::default();
    faulty.ignore_syncs();
    assert!(!matches_model(1, faulty).await);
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
    let write = |position| disk.write(vec![fragment(position, "bytes".into())], Purpose::Client);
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

fn files_under(folder: &Path) -> Vec<std::path::PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[tokio::test]
async fn a_real_index_that_is_stale_cut_short_or_missing_is_rebuilt() {
    let folder = tempfile::tempdir().unwrap();
    let (index, aside) = (folder.path().join("index"), folder.path().join("aside"));
    let (mut rng, mut written) = (Rng::with_seed(1), BTreeMap::new());
    let cut_short = |keep: fn(u64) -> u64| {
        for path in files_under(&index) {
            let used = std::fs::read(&path).unwrap().iter().rposition(|&byte| byte != 0).unwrap_or(0);
            std::fs::File::options().write(true).open(path).unwrap().set_len(keep(used as u64)).unwrap();
        }
    };
    let faults: [&dyn Fn(); 6] = [
        &|| (),
        &|| std::fs::rename(&index, &aside).unwrap(),
        &|| std::fs::remove_dir_all(&index).and_then(|()| std::fs::rename(&aside, &index)).unwrap(),
        &|| cut_short(|used| if used > 2000 { used / 2 } else { used + 100 }),
        &|| cut_short(|used| used / 2),
        &|| (),
    ];
    for fault in faults {
        let (fs, lsm) = (Folder::open(folder.path()).unwrap(), LsmIndex::open(&index, 1 << 20).unwrap());
        let disk = LocalDisk::open(Arc::new(fs), Arc::new(lsm), LABEL, Pool::Tasks, options()).unwrap();
        assert!(fragments_of(&disk).await == written);
        for _ in 0..60 {
            let (position, bytes) = (written.len() as u64, noise(&mut rng));
            disk.write(vec![fragment(position, bytes.clone())], Purpose::Client).await.unwrap();
            written.insert(position, bytes);
        }
        drop(disk);
        fault();
    }
}
