//! What real processes cannot be made to show: keys that are lost, and a cache that is behind.

use onefold_control::Losses;

use super::*;
use crate::catalog::{Edit, State, plain};

fn named() -> KeyChoice {
    KeyChoice::Named(KeyName { name: "name".into(), context: None, bucket_key: false })
}

impl Store {
    async fn put_under(&self, choice: KeyChoice, name: &str) -> Result<Summary> {
        let encryption = self.objects.encryption(&self.bucket, choice).await?;
        let mut writer = self.objects.writer_under(Some(encryption), &self.bucket, 4, None).await?;
        writer.write("body".into()).await?;
        let data = writer.finish(Role::Object).await?;
        self.objects.put(&self.bucket, key(name), data, Description::default(), Conditions::default()).await
    }

    async fn order(&self, order: KeyOrder) -> KeyAnswer {
        self.objects.order_keys(order).await.unwrap().unwrap()
    }

    async fn export(&self) -> Backup {
        let KeyAnswer::Backup(backup) = self.order(KeyOrder::Export).await else { panic!("no export") };
        backup
    }

    async fn refused_import(&self, backup: Backup) -> String {
        self.objects.order_keys(KeyOrder::Import(backup)).await.unwrap().err().unwrap()
    }

    async fn begin_data_key(&self) {
        self.order(KeyOrder::Rotate(Rotation { new_data_key: true, on_disks: false })).await;
    }

    fn give(&self, master: u8) {
        self.objects.give_master_keys(Arc::new(move || vec![Secret([master; 32])]));
    }
}

#[tokio::test(start_paused = true)]
async fn an_import_restores_lost_keys_beside_those_made_since() {
    let before = Store::new().await;
    // A catalog that knows nothing of the first's keys, and has made others of the same names.
    let after = Store::open(World::new(1), NodeId(0), Balance::default()).await;
    let mut objects = Vec::new();
    for store in [&before, &after] {
        for choice in [KeyChoice::Managed, named()] {
            store.put_under(choice, "key").await.unwrap();
            objects.push(store.get("key").await.unwrap());
        }
    }
    for object in &mut objects[..2] {
        assert_eq!(refusal(after.objects.open(object, None).await), Refusal::Key(KeyFault::Lost));
    }

    after.order(KeyOrder::Import(before.export().await)).await;
    let after = after.restart().await;
    for object in &mut objects {
        after.objects.open(object, None).await.unwrap();
        assert_eq!(after.bytes(object).await, b"body");
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_has_not_heard_of_a_change_stores_nothing_against_it() {
    let nodes = Store::cluster(0, 2, Balance::default()).await;
    nodes[1].put_under(named(), "key").await.unwrap();
    nodes[0].order(KeyOrder::Disable("root".into(), "name".into())).await;
    assert_eq!(refusal(nodes[1].put_under(named(), "key").await), Refusal::Key(KeyFault::Disabled));

    let encrypt = |bucket: &mut Bucket| {
        bucket.encryption = Some(DefaultEncryption { method: Method::Managed, bucket_key: false });
        Ok(())
    };
    nodes[0].objects.configure_bucket(&nodes[0].bucket, encrypt).await.unwrap();
    let plain = nodes[1].put_if("key", b"plain", Conditions::default()).await;
    assert_eq!(refusal(plain), Refusal::Key(KeyFault::Outdated));
}

#[tokio::test(start_paused = true)]
async fn other_accounts_share_no_blocks_with_a_buckets_owner_and_make_none_of_its_keys() {
    let store = Store::new().await;
    let guest = store.objects.create_account("guest", key_pair("guest")).await.unwrap();
    let guest = store.objects.signed_with(guest, "guest");
    assert_eq!(refusal(guest.encryption(&store.bucket, named()).await), Refusal::Key(KeyFault::Unknown));
    for choice in [KeyChoice::Managed, named(), KeyChoice::Customer(Secret([1; 32]))] {
        let domain =
            async |writer: &Objects| writer.encryption(&store.bucket, choice.clone()).await.unwrap().domain;
        assert_eq!(domain(&store.objects).await, domain(&store.objects).await);
        assert_ne!(domain(&store.objects).await, domain(&guest).await);
    }
}

#[tokio::test(start_paused = true)]
async fn an_import_puts_no_key_from_off_the_disks_under_one_that_is_on_them() {
    let before = Store::new().await;
    let after = Store::open(World::new(1), NodeId(0), Balance::default()).await;
    before.give(1);
    for store in [&before, &after] {
        store.put_under(KeyChoice::Managed, "key").await.unwrap();
    }
    assert!(after.refused_import(before.export().await).await.contains("secrets rotate"));
    assert_eq!(after.export().await.data_keys.len(), 1);

    after.give(2);
    after.order(KeyOrder::Rotate(Rotation::default())).await;
    after.order(KeyOrder::Import(before.export().await)).await;
    after.objects.open(&mut before.get("key").await.unwrap(), None).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_import_brings_no_retired_key_back_into_use() {
    let store = Store::new().await;
    let early = store.export().await;
    let ring = store.objects.ranges.catalog.read(|state| state.keys.ring.clone()).unwrap();
    store.begin_data_key().await;
    let (late, again) = (store.export().await, store.export().await);
    let undo = |_: &State| Ok((vec![Edit::PutKeyring(ring.clone())], ()));
    store.objects.ranges.change_catalog(undo).await.unwrap();
    assert!(store.refused_import(late).await.contains("--new-data-key"));
    store.begin_data_key().await;
    store.order(KeyOrder::Import(again)).await;
    assert_eq!(store.export().await.data_keys.len(), 3);

    let ringless = Store::open(World::new(1), NodeId(0), Balance::default()).await;
    ringless.give(1);
    let retired = early.data_keys[0].clone();
    ringless.order(KeyOrder::Import(early)).await;
    let now = ringless.export().await;
    assert!(!now.on_disks && now.master == Secret([1; 32]));
    assert!(now.data_keys.len() == 2 && now.data_keys[0] == retired);
}

#[tokio::test(start_paused = true)]
async fn an_import_replaces_no_master_key_that_another_node_has() {
    let nodes = Store::cluster(0, 2, Balance::default()).await;
    let early = nodes[0].export().await;
    nodes[0].give(1);
    nodes[1].give(2);
    let (master, random) = (Secret([2; 32]), &nodes[0].objects.env.random);
    let ring = crate::keys::Keyring::new(None, &master, false, &early.data_keys, random);
    nodes[0].objects.ranges.change_catalog(|_| Ok((vec![ring.clone().put()], ()))).await.unwrap();
    assert!(nodes[0].refused_import(early).await.contains("copy it from there"));
}

#[tokio::test(start_paused = true)]
async fn keys_from_the_lost_tail_of_a_log_are_written_back_from_memory() {
    let store = Store::new().await;
    store.put_under(KeyChoice::Managed, "early").await.unwrap();
    let ranges = &store.objects.ranges;
    let ring = ranges.catalog.read(|state| state.keys.ring.clone()).unwrap();
    store.begin_data_key().await;
    store.put_under(named(), "late").await.unwrap();

    let held = store.held();
    let mut undo = held.map.lock(layout::CATALOG).await.unwrap();
    undo.put(Bytes::from_static(layout::KEYRING), plain(&*ring));
    undo.delete(layout::named_key(AccountId::ROOT, "name"));
    undo.commit().await.unwrap();
    let mut losses = Losses::default();
    losses.accepted = 1;
    ranges.restore_catalog(&held.map, &losses).await.unwrap();

    let store = store.restart().await;
    for name in ["early", "late"] {
        store.objects.open(&mut store.get(name).await.unwrap(), None).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_new_is_stored_under_a_retired_data_key() {
    let store = Store::new().await;
    let Store { objects, bucket, .. } = &store;
    for choice in [KeyChoice::Managed, named()] {
        let encryption = Some(objects.encryption(bucket, choice.clone()).await.unwrap());
        let mut writer = objects.writer_under(encryption.clone(), bucket, 4, None).await.unwrap();
        writer.write("body".into()).await.unwrap();
        let data = writer.finish(Role::Object).await.unwrap();
        store.begin_data_key().await;

        let put = objects.put(bucket, key("key"), data, Description::default(), Conditions::default()).await;
        let description = Description { encryption, ..Description::default() };
        let upload = objects.create_upload(bucket, key("key"), description, None).await;
        assert_eq!(refusal(put), Refusal::Key(KeyFault::Outdated));
        assert_eq!(refusal(upload), Refusal::Key(KeyFault::Outdated));
        store.put_under(choice, "key").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_bucket_keeps_object_lock_if_a_version_is_locked_and_so_guards_its_key() {
    for default in [None, Some(DefaultRetention::Days(LockMode::Compliance, 30))] {
        let store = Store::new().await;
        store.lock_bucket(default).await;
        store.put_under(named(), "key").await.unwrap();
        let lose = |_: &State| Ok((vec![Edit::RemoveBucket(store.bucket.clone())], ()));
        store.objects.ranges.change_catalog(lose).await.unwrap();
        store.objects.adopt_orphans(&mut Vec::new()).await.unwrap();

        let bucket = store.objects.bucket("lost-2").await.unwrap();
        assert_eq!((bucket.versioning, bucket.object_lock), (Versioning::Enabled, default.is_some()));
        store.order(KeyOrder::Disable("root".into(), "name".into())).await;
        let destroyed = store.objects.order_keys(KeyOrder::Destroy("root".into(), "name".into())).await;
        assert_eq!(destroyed.unwrap().is_ok(), default.is_none());
    }
}
