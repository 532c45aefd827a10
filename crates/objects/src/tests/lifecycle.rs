//! Lifecycle rules, as days pass.

use super::versions::stacked;
use super::*;
use crate::checked::Checked;
use crate::lifecycle::{Expire, Target};
use crate::ranges::Miss;

impl Store {
    pub(super) async fn set_rules(&self, rules: Vec<Rule>) -> Arc<Bucket> {
        let set = |bucket: &mut Bucket| {
            bucket.lifecycle = Lifecycle(rules.clone());
            Ok(())
        };
        self.objects.configure_bucket(&self.bucket, set).await.unwrap()
    }

    async fn keys(&self) -> Vec<Bytes> {
        let page = self.objects.list(&self.bucket, Listing { limit: 1000, ..Listing::default() }).await;
        page.unwrap().items.into_iter().map(|(key, _)| key).collect()
    }
}

fn after_days(prefix: &str, days: u32) -> Rule {
    Rule { expiration: Some(Expiration::Days(days)), ..rule(prefix) }
}

fn noncurrent(days: u32, keep: Option<u32>) -> Rule {
    Rule { noncurrent: Some(Noncurrent { days, keep }), ..rule("") }
}

#[tokio::test(start_paused = true)]
async fn each_filter_picks_its_objects_on_every_owner_and_days_end_at_midnight() {
    let nodes = Store::spread(&["p/2", "t/"]).await;
    let (store, tag) = (&nodes[0], |name: &str| (name.to_owned(), "1".to_owned()));
    let names = ["date", "off", "p", "p/1", "p/2", "s/1", "s/22", "s/333", "t/a", "t/ab", "t/b"];
    for name in names {
        store.put(name, name.as_bytes()).await;
        let tags = Amendment::Tags(["a", "b"].into_iter().filter(|it| name.contains(it)).map(tag).collect());
        store.objects.amend(&store.bucket, key(name), None, tags).await.unwrap();
    }
    let filtered = |filter| Rule { filter, ..after_days("", 2) };
    let date = store.world.true_time().plus_days(3).next_midnight();
    let rules = vec![
        after_days("p/", 1),
        after_days("p/1", 9),
        Rule { enabled: false, ..after_days("off", 1) },
        filtered(Filter { larger_than: Some(3), smaller_than: Some(5), ..rule("s/").filter }),
        filtered(Filter { tags: vec![tag("a"), tag("b")], ..Filter::default() }),
        Rule { expiration: Some(Expiration::Date(date)), ..rule("date") },
    ];
    store.set_rules(rules).await;
    let mut left = names.to_vec();
    for gone in [&[][..], &["p/1", "p/2"], &["s/22", "t/ab"], &["date"], &[]] {
        store.world.pass_days(1).await;
        left.retain(|name| !gone.contains(name));
        assert_eq!(store.keys().await, left);
    }
    assert_eq!(store.usage().await.0, left.len() as u64);
}

#[tokio::test(start_paused = true)]
async fn a_version_is_hidden_then_removed_and_then_its_marker_is() {
    for versioning in [Versioning::Enabled, Versioning::Suspended] {
        let store = Store::new().await;
        store.set_versioning(Versioning::Enabled).await;
        let id = store.put("key", b"").await.id;
        store.set_versioning(versioning).await;
        store.set_rules(vec![after_days("", 5), noncurrent(1, None)]).await;
        let mut seen = Vec::new();
        for _ in 0..12 {
            store.world.pass_days(1).await;
            let ids = store.ids("key").await;
            seen.push((ids.len(), ids.contains(&id)));
        }
        assert_eq!(seen, [&[(1, true); 5][..], &[(2, true); 2], &[(1, false); 4], &[(0, false)]].concat());
        store.objects.delete_bucket(&store.bucket).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_marker_that_hides_nothing_has_expired() {
    let store = Store::new().await;
    store.set_versioning(Versioning::Enabled).await;
    for name in ["hidden", "present"] {
        store.put(name, b"").await;
    }
    for name in ["hidden", "lone"] {
        store.delete(name, None).await.unwrap();
    }
    store.set_rules(vec![Rule { expiration: Some(Expiration::Markers(true)), ..rule("") }]).await;
    store.world.pass_days(0).await;
    for (name, count) in [("hidden", 2), ("lone", 0), ("present", 1)] {
        assert_eq!(store.ids(name).await.len(), count, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn noncurrent_versions_go_in_batches_but_for_the_newest_the_young_and_the_locked() {
    let store = Store::new().await;
    store.lock_bucket(None).await;
    store.stack("key", 2500).await;
    let until = store.world.true_time().plus_days(20);
    let retention = Some(Retention { mode: LockMode::Governance, until });
    store.amend(stacked(1400), Amendment::Retention(retention, Governance::Obey)).await.unwrap();
    store.amend(stacked(7), Amendment::LegalHold(true)).await.unwrap();
    store.world.pass_days(10).await;
    // More than a batch of versions that are too young stand before those that are due.
    let mut young = Vec::new();
    for _ in 0..1100 {
        young.insert(0, store.put("key", b"").await.id);
    }
    store.set_rules(vec![noncurrent(5, Some(3))]).await;
    store.world.pass_days(0).await;
    assert_eq!(store.ids("key").await, [&young[..], &[2499, 1400, 7].map(stacked)].concat());
    store.world.pass_days(11).await;
    assert_eq!(store.ids("key").await, [&young[..4], &[stacked(7)]].concat());
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_upload_goes_with_its_parts() {
    let store = Store::new().await;
    store.set_rules(vec![Rule { abort_after: Some(2), ..rule("a") }]).await;
    for name in ["a", "b"] {
        store.put(name, b"1").await;
        store.put_part(name, store.start_upload(name).await, 1, b"0123456789").await.unwrap();
    }
    store.world.pass_days(2).await;
    let young = store.start_upload("a").await;
    assert_eq!(store.usage().await, (2, 22));
    store.world.pass_days(1).await;
    let listing = Listing { limit: 10, ..Listing::default() };
    let uploads = store.objects.list_uploads(&store.bucket, listing, None).await.unwrap().items;
    assert_eq!((uploads.len(), uploads[0].1.id, store.usage().await), (2, young, (2, 12)));
}

#[tokio::test(start_paused = true)]
async fn a_deletion_under_way_loses_to_an_overwrite_and_to_the_removal_of_its_rule() {
    let store = Store::new().await;
    for name in ["due", "overwritten", "spared"] {
        store.put(name, b"old").await;
    }
    store.world.pass_days(3).await;
    let bucket = store.set_rules(vec![after_days("", 1)]).await;
    let version = store.objects.ranges.catch_up().await.unwrap();
    let expire = async |name| {
        let request =
            Expire { key: key(name), rules: bucket.lifecycle.clone(), target: Target::Versions(None) };
        store.objects.ranges.call(&Checked::of_store(version, &bucket, request)).await
    };
    store.put("overwritten", b"new").await;
    assert!(expire("due").await.is_ok() && expire("overwritten").await.is_ok());
    store.set_rules(Vec::new()).await;
    assert!(matches!(expire("spared").await, Err(Miss::Stale(_))));
    store.world.pass_days(3).await;
    assert_eq!(store.keys().await, ["overwritten", "spared"]);
}
