//! More failures than were to be survived: what `verify` names, what `accept-loss` gives up, and what heals.

use bytes::Bytes;
use futures::future::try_join_all;
use onefold_block::{Address, Error::Damaged, OwnerId};
use onefold_collect::{Accepted, Finding, Inquiry};
use onefold_control::{Alteration, Change, Control};
use onefold_engine::Health;
use onefold_objects::{AccountId, Conditions, Error, KeyPair, Listing, Refusal, Result, Tags};

use super::inquiries::{children, lose, root, verify};
use super::machine::{Bay, Client, Machine, collect, healed, inquire, noise};
use crate::{Config, Node, Survive};

const MB: usize = 1_000_000;
/// They fill several leaves, and sort as their names do.
const KEYS: std::ops::Range<usize> = 1000..1900;
const KEYS_LOST: Error = Error::Refused(Refusal::KeysLost);

async fn try_accept(node: &Node, forget: bool) -> Result<Accepted, String> {
    match inquire(node, Inquiry::AcceptLoss { forget }).await? {
        Finding::Accepted(accepted) => Ok(accepted),
        other => panic!("{other:?}"),
    }
}

async fn accept(node: &Node) -> Accepted {
    try_accept(node, false).await.unwrap()
}

fn small(key: usize) -> Option<Bytes> {
    Some(noise(key as u64, 20))
}

/// Has the leaf of `key` written into a run that holds no other live node, and returns a block of that run.
async fn isolate_leaf(node: &Node, key: usize) -> Address {
    let client = Client::of(node).await.unwrap();
    client.set(key, small(key)).await.unwrap();
    let with_leaf = root(node).await;
    client.set(KEYS.end - 1, small(KEYS.end - 1)).await.unwrap();
    assert_ne!(root(node).await.run, with_leaf.run);
    with_leaf
}

async fn filled() -> (Machine, Node) {
    let mut machine = Machine::new(1, 3);
    let node = machine.start().await.unwrap();
    let client = Client::of(&node).await.unwrap();
    try_join_all(KEYS.map(|key| client.set(key, small(key)))).await.unwrap();
    root(&node).await;
    (machine, node)
}

async fn page(node: &Node, bucket: &str, after: &str) -> Result<(usize, Option<Bytes>)> {
    let objects = node.objects.as_ref().unwrap();
    let listing = Listing { after: after.to_owned().into(), limit: 1000, ..Listing::default() };
    let page = objects.list(&*objects.bucket(bucket).await?, listing).await?;
    Ok((page.items.len(), page.next))
}

#[tokio::test(start_paused = true)]
async fn a_lost_leaf_becomes_a_lost_key_range_that_takes_writes_and_never_passes_for_empty() {
    let (mut machine, node) = filled().await;
    lose(&node, isolate_leaf(&node, 1400).await).await;
    drop(node);
    let node = machine.restart().await;
    let client = Client::of(&node).await.unwrap();
    // This cannot be merged, and so stops collection.
    client.set(1400, small(0)).await.unwrap();
    assert!(collect(&node).await.error.is_some());

    let before = verify(&node).await;
    let [range] = &before.lost_ranges[..] else { panic!("{before:?}") };
    let lost: std::ops::Range<usize> =
        range.from.parse().unwrap()..range.until.as_ref().unwrap().parse().unwrap();
    assert!(before.damaged_metadata && lost.contains(&1400), "{before:?}");
    assert_eq!(before.objects as usize, KEYS.len() - lost.len());

    let Accepted { given_up, found } = accept(&node).await;
    assert!(given_up[0].ends_with(&format!(": {}", lost.len())), "{given_up:?}");
    assert_eq!((found.damaged_metadata, &found.lost_ranges), (false, &before.lost_ranges));
    assert_eq!(collect(&node).await.error, None);
    for key in KEYS.filter(|&key| key != 1400) {
        assert_eq!(client.get(key).await, if lost.contains(&key) { Err(KEYS_LOST) } else { Ok(small(key)) });
    }
    assert_eq!((client.get(1400).await, client.get(2000).await), (Ok(small(0)), Ok(None)));
    let if_absent = Conditions { if_none_match: Some(Tags::Any), ..Conditions::default() };
    assert_eq!(client.set_if(1401, small(1), if_absent).await, Err(KEYS_LOST));
    client.set(1401, small(1)).await.unwrap();
    client.set(1402, None).await.unwrap();

    drop((client, node));
    let node = machine.restart().await;
    let client = Client::of(&node).await.unwrap();
    assert_eq!((client.get(1401).await, client.get(1402).await), (Ok(small(1)), Ok(None)));
    let last_before = (lost.start - 1).to_string();
    assert_eq!(
        page(&node, "bucket", "").await,
        Ok((lost.start - KEYS.start, Some(last_before.clone().into())))
    );
    assert_eq!(page(&node, "bucket", &last_before).await, Err(KEYS_LOST));
    assert_eq!(page(&node, "bucket", &lost.end.to_string()).await, Ok((KEYS.end - lost.end - 1, None)));

    try_accept(&node, true).await.unwrap();
    assert_eq!(page(&node, "bucket", "").await, Ok((KEYS.len() - lost.len() + 2, None)));
    assert_eq!((client.get(1403).await, verify(&node).await.lost_ranges), (Ok(None), Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn a_lost_leaf_that_is_still_in_memory_is_stored_again() {
    let (mut machine, node) = filled().await;
    lose(&node, isolate_leaf(&node, 1400).await).await;
    let Accepted { given_up, found } = accept(&node).await;
    assert!(given_up[0].contains("from memory") && found.lost_ranges.is_empty(), "{given_up:?}");
    drop(node);
    assert_eq!(page(&machine.restart().await, "bucket", "").await, Ok((KEYS.len(), None)));
}

#[tokio::test(start_paused = true)]
async fn objects_outlive_the_records_of_their_bucket_and_no_new_bucket_inherits_them() {
    let (mut machine, node) = filled().await;
    lose(&node, isolate_leaf(&node, KEYS.start).await).await;
    drop(node);
    let node = machine.restart().await;
    assert!(matches!(Client::of(&node).await, Err(Error::Store(Damaged(_)))));
    let before = verify(&node).await;
    assert!(before.problems.iter().any(|problem| problem.contains("accounts and buckets")), "{before:?}");

    let Accepted { given_up, found } = accept(&node).await;
    assert!(given_up.iter().any(|what| what.ends_with("lost-2")), "{given_up:?}");
    let first_left = found.lost_ranges[0].until.clone().unwrap();
    assert_eq!(page(&node, "lost-2", &first_left).await, Ok((before.objects as usize - 1, None)));
    let client = Client::of(&node).await.unwrap();
    assert_eq!((client.list().await.unwrap().len(), client.get(KEYS.end - 1).await), (0, Ok(None)));
}

#[tokio::test(start_paused = true)]
async fn when_the_whole_tree_is_lost_a_running_node_restores_accounts_and_buckets() {
    let (mut machine, node) = filled().await;
    let objects = node.objects.clone().unwrap();
    let key = KeyPair { access_key: "b".into(), secret_key: "t".into() };
    let other = objects.create_account("other", key).await.unwrap();
    let theirs = objects.create_bucket(other.id, "theirs", "").await.unwrap();
    drop((objects, node));
    let node = machine.restart().await;
    Client::of(&node).await.unwrap();
    // A root that no disk and no cache has.
    let root = Some(Address { number: 500, ..root(&node).await });
    let state = node.control.state();
    let (owner, log) = (OwnerId(0), &state.logs[&OwnerId(0)]);
    let swap = Change::Checkpoint { owner, generation: log.claimed, root, next: log.first };
    node.control.change(swap).await.unwrap();

    let found = accept(&node).await.found;
    let ranges: Vec<_> = found.lost_ranges.iter().map(|it| (&*it.bucket, &*it.from, &it.until)).collect();
    assert_eq!(ranges, [("bucket", "", &None), ("theirs", "", &None)]);
    drop(node);
    let node = machine.restart().await;
    let objects = node.objects.as_ref().unwrap();
    assert_eq!(objects.account_with_key("b").await, Ok(Some(other)));
    assert_eq!(page(&node, "theirs", "").await, Err(KEYS_LOST));
    objects.delete_bucket(&theirs).await.unwrap();
    objects.create_bucket(AccountId::ROOT, "theirs", "").await.unwrap();
    assert_eq!(page(&node, "theirs", "").await, Ok((0, None)));
}

#[tokio::test(start_paused = true)]
async fn collection_passes_over_only_the_lost_pointer_blocks_that_were_accepted() {
    let node = Machine::new(1, 3).start().await.unwrap();
    let client = Client::of(&node).await.unwrap();
    for key in 0..3 {
        client.set(key, Some(noise(key as u64, MB))).await.unwrap();
        root(&node).await;
    }
    let pointers = children(&node, root(&node).await).await;
    lose(&node, pointers[0]).await;
    assert_eq!(accept(&node).await.found.damaged, ["bucket/0"]);
    for _ in 0..3 {
        assert_eq!(collect(&node).await.error, None);
    }
    assert!(node.control.state().collection.freed_bytes >= MB as u64);

    lose(&node, pointers[1]).await;
    assert!(collect(&node).await.error.unwrap().contains("accept-loss"));
    client.set(1, Some(noise(1, MB))).await.unwrap();
    assert_eq!(collect(&node).await.error, None);
    client.set(0, Some(noise(0, MB))).await.unwrap();
    for key in 0..3 {
        assert!(client.get(key).await.unwrap() == Some(noise(key as u64, MB)));
    }
}

async fn start_surviving_one(machine: &mut Machine) -> Node {
    let (config, env) = machine.config();
    Node::start(Config { survive: Survive::WhenChanged(1), ..config }, env).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_log_is_reopened_from_its_last_disk_but_not_while_the_others_may_come_back() {
    let mut machine = Machine::new(1, 7);
    let node = start_surviving_one(&mut machine).await;
    let client = Client::of(&node).await.unwrap();
    client.set(0, Some(noise(0, 3 * MB))).await.unwrap();
    root(&node).await;
    healed(&node).await;
    client.set(1, small(1)).await.unwrap();
    let state = node.control.state();
    let bay = |disk| state.disks[disk].path.split('/').nth(2).unwrap().parse::<usize>().unwrap();
    let disks = &state.logs[&OwnerId(0)].disks[1..];
    let doomed: Vec<usize> = disks.iter().map(bay).collect();
    assert_eq!(doomed.len(), 2);
    drop((client, node));

    machine.kill();
    doomed.iter().for_each(|&bay| machine.bays[bay] = Bay { mounted: false, ..Bay::default() });
    let node = start_surviving_one(&mut machine).await;
    assert!(try_accept(&node, true).await.unwrap_err().contains("may come back"));
    assert_eq!(node.control.state().losses, Default::default());

    let removal = Alteration::Remove { disks: disks.iter().copied().collect(), force: true };
    node.collector.alter(removal).await.unwrap().unwrap();
    let before = verify(&node).await;
    assert!(before.damaged_metadata && before.damaged == ["bucket/0"], "{before:?}");
    assert_eq!(node.engine.report().await.health, Health::Unavailable);

    assert!(accept(&node).await.given_up.iter().any(|what| what.contains("reopened")));
    healed(&node).await;
    let client = Client::of(&node).await.unwrap();
    assert_eq!((client.get(1).await, collect(&node).await.error), (Ok(small(1)), None));
    client.set(0, Some(noise(0, 3 * MB))).await.unwrap();
    assert_eq!(verify(&node).await.damaged_objects, 0);
}

#[tokio::test(start_paused = true)]
async fn on_a_store_without_damage_it_changes_nothing() {
    let (_machine, node) = filled().await;
    healed(&node).await;
    collect(&node).await;
    let before = node.control.state();
    assert_eq!(try_accept(&node, true).await.unwrap().given_up, Vec::<String>::new());
    assert_eq!(node.control.state(), before);
}

#[tokio::test(start_paused = true)]
async fn uploading_again_heals_though_a_rebuilt_index_leads_to_the_rotten_run() {
    let mut machine = Machine::new(1, 1);
    let node = machine.start().await.unwrap();
    let client = Client::of(&node).await.unwrap();
    for key in 0..2 {
        client.set(key, Some(noise(0, MB))).await.unwrap();
    }
    let (name, _) = machine.bays[0].disk.files(".runs").remove(0);
    machine.bays[0].disk.flip_bit(&name, MB / 2);
    assert!(client.get(0).await.is_err());
    healed(&node).await;
    drop((client, node));

    machine.kill();
    machine.bays[0].disk.lose_indexes();
    let node = machine.start().await.unwrap();
    healed(&node).await;
    Client::of(&node).await.unwrap().set(0, Some(noise(0, MB))).await.unwrap();
    assert_eq!(verify(&node).await.damaged, ["bucket/1"]);
}
