//! Object Lock, and the cluster time that it rests on.

use super::*;
use crate::timestamp::DAY;

impl Store {
    pub(super) async fn lock_bucket(&self, default: Option<DefaultRetention>) {
        self.set_versioning(Versioning::Enabled).await;
        self.objects.configure_bucket(&self.bucket, |bucket| bucket.enable_lock(default)).await.unwrap();
    }

    pub(super) async fn amend(&self, id: VersionId, amendment: Amendment) -> Result<Summary> {
        self.objects.amend(&self.bucket, key("key"), Some(id), amendment).await
    }

    async fn remove(&self, id: VersionId, governance: Governance) -> Result<Option<Summary>> {
        let removal = Removal { version: Some(id), governance, ..Removal::default() };
        self.objects.delete(&self.bucket, key("key"), removal).await
    }

    async fn is_retained(&self, id: VersionId) -> bool {
        self.remove(id, Governance::Bypass).await == Err(Refusal::Retained.into())
    }

    /// Stays down for `days`.
    async fn pause(self, days: u64) -> Self {
        self.objects.stop().await;
        let Self { world, objects, .. } = self;
        drop(objects);
        world.pass_days(days).await;
        Self::open(world, NodeId(0), Balance::default()).await
    }
}

const MONTH: Option<DefaultRetention> = Some(DefaultRetention::Days(LockMode::Compliance, 30));

#[tokio::test(start_paused = true)]
async fn every_change_to_a_retention_is_judged_by_mode_date_and_bypass() {
    use Governance::{Bypass, Obey};
    let store = Store::new().await;
    store.lock_bucket(None).await;
    let now = store.world.true_time();
    let modes = [LockMode::Governance, LockMode::Compliance];
    let retention = |mode, days| Some(Retention { mode, until: now.plus_days(days) });
    for (mode, governance) in modes.into_iter().flat_map(|mode| [(mode, Obey), (mode, Bypass)]) {
        let yields = (mode, governance) == (LockMode::Governance, Bypass);
        let others = modes.into_iter().flat_map(|mode| [1, 2, 3].map(|days| retention(mode, days)));
        for new in others.chain([None]) {
            let id = store.put("key", b"bytes").await.id;
            store.amend(id, Amendment::Retention(retention(mode, 2), Obey)).await.unwrap();
            let allowed = yields || new == retention(mode, 2) || new == retention(mode, 3);
            assert_eq!(store.amend(id, Amendment::Retention(new, governance)).await.is_ok(), allowed);
            let object = store.get("key").await.unwrap();
            assert_eq!(object.details.description.retention, if allowed { new } else { retention(mode, 2) });
            assert_eq!((object.summary.id, store.bytes(&object).await), (id, b"bytes".into()));
        }
        let id = store.put("key", b"").await.id;
        store.amend(id, Amendment::Retention(retention(mode, 2), Obey)).await.unwrap();
        assert_eq!(store.remove(id, governance).await.is_ok(), yields);
    }
}

#[tokio::test(start_paused = true)]
async fn a_legal_hold_outlasts_the_retention_and_any_bypass() {
    let store = Store::new().await;
    store.put("key", b"from before versioning").await;
    store.lock_bucket(MONTH).await;
    let id = store.put("key", b"").await.id;
    for id in [id, VersionId::Null] {
        store.amend(id, Amendment::LegalHold(true)).await.unwrap();
    }
    store.world.pass_days(31).await;
    for id in [id, VersionId::Null] {
        assert_eq!(refusal(store.remove(id, Governance::Bypass).await), Refusal::OnHold);
        assert_eq!(refusal(store.objects.delete_bucket(&store.bucket).await), Refusal::BucketNotEmpty);
        store.amend(id, Amendment::LegalHold(false)).await.unwrap();
        store.remove(id, Governance::Obey).await.unwrap().unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_leaps_a_year_ahead_ends_no_lock_and_fires_no_rule() {
    for size in 1..=3 {
        let nodes = Store::cluster(0, size, Balance::default()).await;
        let (store, world) = (&nodes[0], &nodes[0].world);
        store.put("plain", b"").await;
        store.lock_bucket(MONTH).await;
        store.set_rules(vec![Rule { expiration: Some(Expiration::Days(30)), ..rule("plain") }]).await;
        let id = store.put("key", b"").await.id;
        // This node owns every key, and keeps the cluster's time.
        world.shift_clock(NodeId(0), 365);
        for days in [0, 29] {
            world.pass_days(days).await;
            assert!(store.is_retained(id).await && store.get("plain").await.is_ok(), "{size} nodes");
        }
        let misdated = store.put("new", b"").await.modified.0.abs_diff(world.true_time().0) > 1000;
        assert_eq!((misdated, store.objects.time().is_disputed()), (size == 1, size == 1));
        world.pass_days(2).await;
        assert!(!store.is_retained(id).await && store.get("plain").await.is_err(), "{size} nodes");
    }
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_is_a_year_behind_shortens_no_retention_and_ages_no_object() {
    for size in 1..=3 {
        let nodes = Store::cluster(0, size, Balance::default()).await;
        let (store, world) = (&nodes[0], &nodes[0].world);
        store.lock_bucket(MONTH).await;
        world.shift_clock(NodeId(0), -365);
        world.pass_days(1).await;
        let made = store.put("key", b"").await;
        assert!(made.modified.0.abs_diff(world.true_time().0) < 1000, "{size} nodes");
        world.shift_clock(NodeId(0), 365);
        world.pass_days(29).await;
        assert!(store.is_retained(made.id).await);
        world.pass_days(1).await;
        assert!(!store.is_retained(made.id).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_onto_a_wrong_clock_changes_nothing() {
    for shift in [365, -365] {
        let store = Store::new().await;
        store.lock_bucket(MONTH).await;
        store.world.pass_days(100).await;
        let id = store.put("key", b"").await.id;
        store.world.shift_clock(NodeId(0), shift);
        let store = store.pause(0).await;
        assert!(store.is_retained(id).await);
        assert!(store.put("key", b"").await.modified.0 + 120_000 > store.world.true_time().0);
    }
}

#[tokio::test(start_paused = true)]
async fn short_downtime_is_made_up_for_and_long_downtime_waits_for_the_operator() {
    let store = Store::new().await;
    store.lock_bucket(MONTH).await;
    store.world.pass_days(0).await;
    let lag =
        |store: &Store| (store.world.true_time().0 + DAY / 2 - store.objects.time().now().earliest.0) / DAY;
    let store = store.pause(2).await;
    for expected in [2, 1, 0, 0] {
        assert_eq!(lag(&store), expected);
        store.world.pass_days(10).await;
    }

    let id = store.put("key", b"").await.id;
    let store = store.pause(60).await;
    store.world.pass_days(10).await;
    let today = Timestamp(store.world.true_time().0 / DAY * DAY);
    assert!(store.put("new", b"").await.modified >= today);
    assert_eq!(store.objects.confirm_date(Timestamp(today.0 - 3 * DAY)).await, Ok(false));
    assert!(lag(&store) == 60 && store.is_retained(id).await);
    assert_eq!(store.objects.confirm_date(today).await, Ok(true));
    let store = store.pause(0).await;
    assert!(lag(&store) == 0 && !store.is_retained(id).await);
}

#[test]
fn years_are_those_of_the_calendar() {
    let leap_day = Timestamp(1_835_395_200_000 + 5);
    assert_eq!(leap_day.to_string(), "2028-02-29");
    let later = [1, 4].map(|years| leap_day.plus_years(years));
    assert_eq!(
        later.map(|time| (time.to_string(), time.0 % DAY)),
        [("2029-03-01".into(), 5), ("2032-02-29".into(), 5)]
    );
}
