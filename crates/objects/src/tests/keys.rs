//! What real processes cannot be made to show: keys that are lost, and a cache that is behind.

use super::*;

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

    let KeyAnswer::Backup(backup) = before.order(KeyOrder::Export).await else { panic!("no export") };
    after.order(KeyOrder::Import(backup)).await;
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
    assert_eq!(refusal(plain), Refusal::Key(KeyFault::NowEncrypted));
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
