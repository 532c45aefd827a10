use futures::future::join_all;
use onefold_block::{Generation, OwnerId, RecordNumber, RunId, Serial};
use onefold_derrick::Class;
use onefold_disk::{Check, Fragment, FragmentHead, FragmentKey, LogId, LogTail, Payload, Purpose, Shape};
use tokio::time::timeout;

use super::*;

const LOG: LogId = LogId { owner: OwnerId(5), generation: 6 };
const SERIAL: Serial = Serial { incarnation: 7, count: 8 };
const LAST: RunId = RunId { position: u64::MAX, serial: SERIAL };

fn pattern(len: usize) -> Bytes {
    let mut bytes = (0..251).collect::<Vec<u8>>().repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes.into()
}

fn fragment(position: u64, len: usize) -> Fragment {
    let generation = Generation { round: 9, serial: Serial { incarnation: 10, count: 11 } };
    let key = FragmentKey { run: RunId { position, serial: SERIAL }, generation, index: 3 };
    let (fragment_len, body_len, manifest_len, manifest_checksum) = (len as u32, len as u32 * 4, 12, 13);
    let shape = Shape {
        class: Class::Tree,
        data: 4,
        parity: 2,
        fragment_len,
        body_len,
        manifest_len,
        manifest_checksum,
        digests: std::array::from_fn(|at| 14 + at as u32),
    };
    Fragment { head: FragmentHead { key, shape }, payload: Payload::new(pattern(len)) }
}

fn address(number: u32) -> Address {
    let mut fingerprint = Fingerprint([1; 32]);
    fingerprint.0[..4].copy_from_slice(&number.to_be_bytes());
    Address { run: LAST, number, fingerprint }
}

#[tokio::test]
async fn fragments_of_every_size_come_back_as_they_were_written() {
    let (node, client) = (Node::start().await, member(transport()));
    let disk = client.disk(&node.peer, DISK);
    let sizes = [1, 4096, 70_000, 1 << 20, 17 << 20];
    let fragments: Vec<_> = (0..).zip(sizes).map(|(position, len)| fragment(position, len)).collect();
    disk.write(fragments.clone(), Purpose::Client, 0).await.unwrap();

    let heads: Vec<_> = fragments.iter().map(|fragment| fragment.head).collect();
    assert_eq!(disk.list(FragmentKey::default(), LAST, 100).await.unwrap(), heads);
    assert_eq!(disk.list(heads[1].key, LAST, 2).await.unwrap(), heads[1..3]);
    for Fragment { head, payload } in &fragments {
        let len = head.shape.fragment_len;
        assert!(disk.read(head.key, 0..len, Check::Disk).await.unwrap().unwrap() == payload.bytes);
        assert!(disk.read(head.key, 1..len, Check::Caller).await.unwrap().unwrap() == payload.bytes[1..]);
    }
    assert_eq!(disk.usage().await.unwrap().raw_bytes, sizes.iter().sum::<usize>() as u64);
    disk.discard(vec![heads[0].key], None).await.unwrap();
    assert_eq!(disk.read(heads[0].key, 0..1, Check::Disk).await, Ok(None));
}

#[tokio::test]
async fn a_log_is_appended_fenced_read_and_trimmed() {
    let (node, client) = (Node::start().await, member(transport()));
    let disk = client.disk(&node.peer, DISK);
    let records = [pattern(10), pattern(0), pattern(100_000)];
    disk.append(LOG, RecordNumber(4), Vec::new()).await.unwrap();
    disk.append(LOG, RecordNumber(4), records.clone().map(Payload::new).into()).await.unwrap();
    disk.confirm(LOG).await.unwrap();

    let numbers = [4, 5, 6].map(RecordNumber);
    assert_eq!(disk.fence(LOG).await, Ok(LogTail { numbers: numbers.into(), doubtful: false }));
    assert_eq!(disk.confirm(LOG).await, Err(Error::Deposed));
    assert_eq!(disk.append(LOG, RecordNumber(7), Vec::new()).await, Err(Error::Deposed));
    for (number, record) in numbers.into_iter().zip(records) {
        assert_eq!(disk.read_record(LOG, number).await, Ok(record));
    }
    disk.trim(LOG, RecordNumber(5)).await.unwrap();
    let gone = Error::Unavailable("disk test lacks log record 4".into());
    assert_eq!(disk.read_record(LOG, RecordNumber(4)).await, Err(gone));
}

#[tokio::test]
async fn a_damaged_full_or_broken_disk_says_so_across_the_network() {
    let (node, client) = (Node::start().await, member(transport()));
    let (disk, first) = (client.disk(&node.peer, DISK), fragment(1, 100_000));
    disk.write(vec![first.clone()], Purpose::Client, 0).await.unwrap();
    node.drive.flip_bit(&node.drive.files(".runs")[0].0, 50_000);
    assert!(matches!(disk.read(first.head.key, 0..100_000, Check::Disk).await, Err(Error::Damaged(_))));

    node.drive.set_full(true);
    assert_eq!(disk.write(vec![fragment(2, 100)], Purpose::Client, 0).await, Err(Error::Full));
    disk.write(vec![fragment(2, 100)], Purpose::Upkeep, 0).await.unwrap();
    node.drive.set_full(false);
    assert!(disk.is_up() && !client.disk(&node.peer, DiskId(99)).is_up());

    node.drive.set_broken(true);
    assert!(matches!(
        disk.write(vec![fragment(3, 100)], Purpose::Client, 0).await,
        Err(Error::Unavailable(_))
    ));
    until(async || !disk.is_up()).await;
    assert!(client.is_up(&node.peer));
}

#[tokio::test]
async fn a_write_whose_caller_gives_up_is_whole_or_absent() {
    let (node, client) = (Node::start().await, member(transport()));
    let disk = client.disk(&node.peer, DISK);
    for position in 0..40 {
        let write = disk.write(vec![fragment(position, 3 << 20)], Purpose::Client, 0);
        timeout(Duration::from_micros(position * position * 20), write).await.ok();
    }
    disk.write(vec![fragment(40, 3 << 20)], Purpose::Client, 0).await.unwrap();
    for head in disk.list(FragmentKey::default(), LAST, 100).await.unwrap() {
        assert!(disk.read(head.key, 0..3 << 20, Check::Disk).await.unwrap().unwrap() == pattern(3 << 20));
    }
}

#[tokio::test]
async fn concurrent_requests_to_a_shard_share_calls_and_get_their_own_answers() {
    let (node, client) = (Node::start().await, member(transport()));
    let shard = client.shard(&node.peer);
    let inserts = join_all((0..500).map(|number| shard.insert(vec![address(number * 2)]))).await;
    assert!(inserts.iter().all(Result::is_ok));
    let look_ups = (0..1000).map(|number| shard.look_up(vec![address(number).fingerprint]));
    for (number, found) in (0..).zip(join_all(look_ups).await) {
        assert_eq!(found, Ok(vec![(number % 2 == 0).then(|| address(number))]));
    }
    assert!(client.calls() < 30 && node.server.calls() == client.calls(), "{} calls", client.calls());

    shard.remove(vec![address(2).fingerprint]).await.unwrap();
    let found = shard.look_up((0..20_000).map(|number| address(number).fingerprint).collect()).await.unwrap();
    assert_eq!((found.len(), found.iter().flatten().count(), found[2]), (20_000, 499, None));
}

#[tokio::test]
async fn messages_are_answered_refused_or_given_up_on() {
    let (node, client) = (Node::start().await, member(transport()));
    for topic in [Topic::Raft, Topic::Control, Topic::Metadata, Topic::Status] {
        for message in [pattern(0), pattern(5), pattern(50_000)] {
            assert_eq!(client.call(&node.peer, topic, message.clone(), PATIENCE).await, Ok(message));
        }
    }
    let long = pattern(17 << 20);
    assert!(client.call(&node.peer, Topic::Raft, long.clone(), PATIENCE).await == Ok(long));
    assert!(matches!(say(&client, &node.peer, Topic::Raft, "nonsense").await, Err(CallError::Refused(_))));

    let hang = || client.call(&node.peer, Topic::Metadata, "hang".into(), Duration::from_millis(500));
    let answers = join_all((0..2000).map(|_| hang())).await;
    assert!(answers.iter().all(|answer| matches!(answer, Err(CallError::NoAnswer(_)))));
    say(&client, &node.peer, Topic::Metadata, "still there").await.unwrap();
    until(async || node.echo.hanging.is_closed()).await;
}
