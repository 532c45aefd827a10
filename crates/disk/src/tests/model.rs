//! Random calls against a model, cut short by kills and power cuts, on disks that fill and lose their index.

use futures::future::{join, join_all};

use super::*;

/// For each thing written, the states it may be in: one if the call was answered, else either.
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

/// A call that found no space has changed nothing.
fn record(model: &mut Model, key: u64, state: Option<Bytes>, result: &Result<(), Error>) {
    let states = model.entry(key).or_insert(vec![None]);
    states.retain(|_| result.is_err());
    states.extend((*result != Err(Error::Full)).then_some(state));
}

/// Writes two fragments or discards some, after letting a compaction get some way ahead.
async fn change(disk: &LocalDisk, rng: &mut Rng, model: &mut Model) {
    for _ in 0..rng.u8(..12) {
        tokio::task::yield_now().await;
    }
    let position = rng.u64(..30);
    if rng.u8(..5) < 2 {
        let positions = position..position + rng.u64(1..6);
        let discarded = disk.discard(positions.clone().map(key).collect(), None).await;
        return positions.for_each(|position| record(model, position, None, &discarded));
    }
    let purpose = [Purpose::Client, Purpose::Upkeep][rng.usize(..2)];
    let batch = [(position, noise(rng)), (position + 1, noise(rng))];
    let write = |(at, bytes): &(u64, Bytes)| disk.write(vec![fragment(*at, bytes.clone())], purpose, 0);
    for (result, (at, bytes)) in join_all(batch.iter().map(write)).await.into_iter().zip(batch) {
        record(model, at, Some(bytes), &result);
    }
}

/// Leaves the disk with no free space and about `left` of its reserve.
fn squeeze(faulty: &FaultyDisk, left: u64) {
    if let Ok(reserve) = faulty.mount(&Power::default()).open("reserve", fs::Access::Buffered) {
        reserve.truncate(left).unwrap();
    }
    faulty.set_full(true);
}

/// False if the disk ever disagrees with the model.
async fn matches_model(seed: u64, faulty: FaultyDisk) -> bool {
    let mut rng = Rng::with_seed(seed);
    let (mut fragments, mut records, mut log) = (Model::new(), Model::new(), LOG);
    if rng.u8(..4) == 0 {
        faulty.refuse_punches();
    }
    for _ in 0..6 {
        let power = Power::default();
        let disk = start(&faulty, &power);
        if log.generation > 1 && disk.confirm(LogId { generation: log.generation - 1, ..log }).await.is_ok() {
            return false;
        }
        let (held, mut logged) = (fragments_of(&disk).await, BTreeMap::new());
        faulty.set_full(false);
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

        power.fail_after(rng.u64(..150));
        for _ in (0..60).take_while(|_| power.is_on()) {
            assert!(disk.is_up(), "seed {seed}");
            match rng.u8(..20) {
                0 => squeeze(&faulty, rng.u64(..340) * 4096),
                1 => faulty.set_full(false),
                2..6 => drop(join(compact_all(&disk), change(&disk, &mut rng, &mut fragments)).await),
                6..10 => {
                    let (number, bytes) = (RecordNumber(records.len() as u64), noise(&mut rng));
                    let appended = disk.append(log, number, vec![Payload::new(bytes.clone())]).await;
                    record(&mut records, number.0, Some(bytes), &appended);
                }
                _ => change(&disk, &mut rng, &mut fragments).await,
            }
        }
        power.fail_after(0);
        match rng.u8(..4) {
            0 => {}
            1 => faulty.lose_indexes(),
            _ => faulty.lose_unsynced(&mut rng),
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
