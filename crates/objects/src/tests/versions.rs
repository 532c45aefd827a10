//! Versions against a model, what they cost, and how they fare among lost keys.

use std::collections::{BTreeMap, BTreeSet};

use onefold_control::Change;

use super::*;
use crate::checked::Checked;
use crate::ranges::Miss;
use crate::update::{self, Update};
use crate::version::{delete_marker, value};

impl Store {
    pub(super) async fn set_versioning(&self, versioning: Versioning) {
        self.objects.configure_bucket(&self.bucket, |it| it.set_versioning(versioning)).await.unwrap();
    }

    pub(super) async fn delete(&self, name: &str, version: Option<VersionId>) -> Result<Option<Summary>> {
        self.objects.delete(&self.bucket, key(name), Removal { version, ..Removal::default() }).await
    }

    async fn version(&self, name: &str, id: VersionId) -> Result<Summary> {
        Ok(self.objects.get_version(&self.bucket, key(name), Some(id)).await?.summary)
    }

    /// Every version, with whether it is the latest, read in pages.
    async fn pages(&self, limit: usize) -> Vec<(Bytes, Summary, bool)> {
        let (mut all, mut listing, mut after) = (Vec::new(), Listing { limit, ..Listing::default() }, None);
        loop {
            let page = self.objects.list_versions(&self.bucket, listing.clone(), after).await.unwrap();
            after = page.items.last().map(|(_, listed)| listed.marker());
            all.extend(page.items.into_iter().map(|(key, it)| (key, it.summary, it.is_latest)));
            let Some(next) = page.next else { return all };
            listing.after = next;
        }
    }

    /// The ids of a key's versions, newest first.
    pub(super) async fn ids(&self, name: &str) -> Vec<VersionId> {
        self.pages(1000).await.into_iter().filter(|it| it.0 == name).map(|it| it.1.id).collect()
    }

    /// Gives the key `count` versions that are older than any other with an id, faster than PUTs would.
    pub(super) async fn stack(&self, name: &str, count: u64) {
        let family = Space::objects(self.bucket.id).family(name.as_bytes());
        let now = self.objects.time().now().latest;
        for batch in Vec::from_iter(0..count).chunks(5000) {
            let mut transaction = self.held().map.lock(family.prefix()).await.unwrap();
            for &count in batch {
                let (marker, _) = delete_marker(stacked(count), AccountId::ROOT, now);
                let summary = Summary { delete_marker: false, ..marker };
                let entry = family.version(Rank { generation: 1, count });
                transaction.put(entry, value(&summary, &Details::default(), Default::default()));
            }
            transaction.commit().await.unwrap();
        }
    }
}

pub(super) fn stacked(count: u64) -> VersionId {
    VersionId::Ranked(Rank { generation: 1, count })
}

#[tokio::test(start_paused = true)]
async fn random_histories_match_the_model() {
    const NAMES: [&str; 6] = ["a", "a\0", "d/1", "d/2", "d/3", "e/1"];
    for seed in 0..6 {
        let (nodes, mut rng) = (Store::spread(&["d/2"]).await, fastrand::Rng::with_seed(seed));
        // Each key's versions, newest first.
        let mut model = BTreeMap::from(NAMES.map(|name| (name, Vec::<Summary>::new())));
        let (mut versioning, mut issued) = (Versioning::Off, vec![VersionId::Null]);
        for step in 0..120 {
            let (node, name) = (rng.choice(&nodes).unwrap(), rng.choice(NAMES).unwrap());
            let versions = model.get_mut(name).unwrap();
            let made = match rng.u8(..12) {
                0 => {
                    versioning = rng.choice([Versioning::Enabled, Versioning::Suspended]).unwrap();
                    node.set_versioning(versioning).await;
                    None
                }
                1 => node.objects.merge().await.map(|()| None).unwrap(),
                2..=4 => {
                    let own = rng.choice(versions.iter().map(|it| it.id));
                    let id = own.filter(|_| rng.u8(..4) > 0).unwrap_or(*rng.choice(&issued).unwrap());
                    node.delete(name, Some(id)).await.unwrap();
                    versions.retain(|it| it.id != id);
                    None
                }
                5..=7 if versioning == Versioning::Off => {
                    versions.clear();
                    node.delete(name, None).await.unwrap()
                }
                5..=7 => Some(node.delete(name, None).await.unwrap().filter(|it| it.delete_marker).unwrap()),
                _ => Some(node.put(name, &vec![0; step]).await),
            };
            if let Some(made) = made {
                assert_eq!(issued.contains(&made.id), versioning != Versioning::Enabled);
                issued.push(made.id);
                versions.retain(|it| it.id != made.id);
                versions.insert(0, made);
            }

            let node = rng.choice(&nodes).unwrap();
            match versions.first() {
                None => assert_eq!(refusal(node.get(name).await), Refusal::NoSuchKey),
                Some(it) if it.delete_marker => {
                    assert_eq!(refusal(node.get(name).await), Refusal::Deleted(it.id))
                }
                Some(it) => assert_eq!(node.get(name).await.unwrap().summary, *it),
            }
            for id in [VersionId::Null, *rng.choice(&issued).unwrap()] {
                let expected = match versions.iter().find(|it| it.id == id) {
                    None => Err(Refusal::NoSuchVersion.into()),
                    Some(it) if it.delete_marker => Err(Refusal::IsDeleteMarker(id, it.modified).into()),
                    Some(it) => Ok(*it),
                };
                assert_eq!(node.version(name, id).await, expected, "seed {seed}, step {step}");
            }
            if step % 4 == 0 {
                check_listings(node, &model, rng.usize(1..5)).await;
            }
        }
    }
}

async fn check_listings(node: &Store, model: &BTreeMap<&str, Vec<Summary>>, limit: usize) {
    let all = model.iter().flat_map(|(name, all)| (0..).zip(all).map(|(at, it)| (key(name), *it, at == 0)));
    let all: Vec<_> = all.collect();
    assert_eq!(node.pages(limit).await, all);
    let objects = all.iter().filter(|it| !it.1.delete_marker);
    assert_eq!(
        node.usage().await,
        (objects.clone().count() as u64, objects.clone().map(|it| it.1.size).sum())
    );

    let rolled_up = objects.filter(|it| it.2).map(|it| it.0.slice(..it.0.len().min(2)));
    let listing = Listing { delimiter: key("/"), limit: 100, ..Listing::default() };
    let page = node.objects.list(&node.bucket, listing).await.unwrap();
    let listed: BTreeSet<_> = page.items.into_iter().map(|(key, _)| key).chain(page.prefixes).collect();
    assert_eq!(listed, rolled_up.collect());
}

#[tokio::test(start_paused = true)]
async fn a_listing_resumes_after_a_null_version_that_was_deleted_meanwhile() {
    let store = Store::new().await;
    store.set_versioning(Versioning::Enabled).await;
    let oldest = store.put("key", b"").await;
    store.set_versioning(Versioning::Suspended).await;
    store.put("key", b"").await;
    let list = |after: &str, version| {
        store.objects.list_versions(
            &store.bucket,
            Listing { after: key(after), limit: 1, ..Listing::default() },
            version,
        )
    };
    let null = list("", None).await.unwrap().items.remove(0).1;
    assert_eq!(list("key", Some(VersionId::Null)).await.unwrap().items[0].1.summary, oldest);
    store.delete("key", Some(null.summary.id)).await.unwrap();
    assert_eq!(list("key", Some(null.marker())).await.unwrap().items[0].1.summary, oldest);
}

#[tokio::test(start_paused = true)]
async fn no_id_comes_twice_under_an_heir_with_a_slower_clock() {
    let nodes = Store::cluster(0, 2, Balance::default()).await;
    let (world, heir) = (&nodes[0].world, &nodes[1]);
    world.shift_clock(NodeId(1), -365);
    heir.set_versioning(Versioning::Enabled).await;
    let (kept, deleted) = (heir.put("key", b"1").await, heir.put("key", b"2").await);
    heir.delete("key", Some(deleted.id)).await.unwrap();
    world.freeze(NodeId(0)).await;
    assert_eq!(heir.get("key").await.unwrap().summary, kept);

    let later = [heir.put("key", b"3").await.id, heir.put("key", b"4").await.id];
    assert_eq!(world.owners(), [NodeId(1)]);
    assert_eq!(heir.ids("key").await, [later[1], later[0], kept.id]);
    assert!(!later.contains(&deleted.id));
}

#[tokio::test(start_paused = true)]
async fn a_key_with_100_000_versions_costs_a_few_reads() {
    let mut store = Store::new().await;
    store.put("key", b"null").await;
    store.put("later", b"").await;
    store.set_versioning(Versioning::Enabled).await;
    store.stack("key", 100_000).await;
    let listing = |after: &str| Listing { after: key(after), limit: 10, ..Listing::default() };
    for step in 0..10 {
        store = store.restart().await;
        let (objects, bucket, before) = (&store.objects, &store.bucket, store.world.blocks.blocks_read());
        match step {
            0 => assert_eq!(store.get("key").await.unwrap().summary.id, stacked(99_999)),
            1 => assert_eq!(store.version("key", VersionId::Null).await.unwrap().size, 4),
            2 => assert!(store.version("key", stacked(500)).await.is_ok()),
            3 => assert_eq!(objects.list(bucket, listing("")).await.unwrap().items.len(), 2),
            4 => {
                let page = objects.list_versions(bucket, listing("key"), Some(stacked(500))).await.unwrap();
                assert_eq!((page.items[0].1.summary.id, page.items[0].1.is_latest), (stacked(499), false));
            }
            5 => assert!(store.delete("key", Some(stacked(500))).await.unwrap().is_some()),
            6 => {
                store.put("key", b"").await;
                assert_eq!(store.world.blocks.blocks_read(), before, "a PUT reads nothing");
            }
            7 => {
                store.set_versioning(Versioning::Suspended).await;
                store.put("key", b"").await;
            }
            _ => assert_eq!(store.delete("key", Some(VersionId::Null)).await.unwrap().is_some(), step == 8),
        }
        let (read, all) = (store.world.blocks.blocks_read() - before, store.world.blocks.block_count());
        assert!(read <= 5 && all > 50, "step {step} read {read} of {all} blocks");
    }
    assert_eq!(store.usage().await, (100_001, 0));
}

#[tokio::test(start_paused = true)]
async fn a_batch_removes_the_versions_of_one_key_in_one_record() {
    let store = Store::new().await;
    store.set_versioning(Versioning::Enabled).await;
    store.stack("key", 300).await;
    store.objects.merge().await.unwrap();
    let records = || store.world.logs.lock().values().map(|(_, records)| records.len()).sum::<usize>();
    let removal = |count| Removal { version: Some(stacked(count)), ..Removal::default() };
    let counts = (1..300).chain([7, 999]);
    let (batch, before) =
        (counts.clone().map(|count| (store.objects.clone(), key("key"), removal(count))), records());
    let outcomes = Objects::delete_all(&store.bucket, batch.collect()).await;
    let removed = outcomes.into_iter().map(|outcome| outcome.unwrap().map(|summary| summary.id));
    assert!(removed.eq(counts.map(|count| (count < 300).then(|| stacked(count)))));
    assert_eq!((records() - before, store.ids("key").await), (1, vec![stacked(0)]));
    assert_eq!(store.usage().await, (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_bucket_with_only_a_delete_marker_is_not_empty() {
    let store = Store::new().await;
    store.set_versioning(Versioning::Suspended).await;
    store.delete("key", None).await.unwrap();
    assert_eq!(refusal(store.objects.delete_bucket(&store.bucket).await), Refusal::BucketNotEmpty);
    store.delete("key", Some(VersionId::Null)).await.unwrap();
    store.objects.delete_bucket(&store.bucket).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_old_version_never_passes_for_a_newer_one_that_was_lost() {
    let store = Store::new().await;
    store.set_versioning(Versioning::Enabled).await;
    let (old, lost) = (store.put("key", b"old").await, store.put("key", b"new").await);
    store.objects.merge().await.unwrap();
    // The newest version goes as it would with its leaf.
    store.delete("key", Some(lost.id)).await.unwrap();
    let (family, VersionId::Ranked(rank)) = (Space::objects(store.bucket.id).family(b"key"), old.id) else {
        unreachable!()
    };
    let (control, new) = (&store.objects.ranges.control, store.held().map.settle().await.unwrap());
    let (tenure, gaps) = (store.held().tenure, vec![family.prefix().to_vec()..family.version(rank).to_vec()]);
    let tree =
        onefold_control::Acceptance::Tree { tenure, epoch: Default::default(), old: new.unwrap(), new, gaps };
    control.change(Change::Loss(onefold_control::Loss::Accept(Default::default(), tree))).await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;

    assert_eq!(refusal(store.get("key").await), Refusal::KeysLost);
    assert_eq!(refusal(store.version("key", lost.id).await), Refusal::KeysLost);
    assert_eq!(store.version("key", old.id).await, Ok(old));
    let written = store.put("key", b"again").await;
    assert_eq!(store.get("key").await.unwrap().summary, written);
    assert!(store.objects.inventory().await.unwrap().has_versions(store.bucket.id).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn while_versioning_is_being_enabled_no_unversioned_write_follows_a_versioned_one() {
    let store = Store::new().await;
    let version = store.objects.ranges.catch_up().await.unwrap();
    let delete = async |version, bucket: &Bucket| {
        let update = Update { key: key("key"), change: update::Change::Delete(Removal::default()) };
        store.objects.ranges.call(&Checked::of_store(version, bucket, update)).await
    };
    let enabled = Bucket { versioning: Versioning::Enabled, ..Bucket::clone(&store.bucket) };
    delete(version + 1, &enabled).await.unwrap();
    assert!(matches!(delete(version, &store.bucket).await, Err(Miss::Stale(_))));
}
