use futures::FutureExt;
use tokio::task::yield_now;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_new_root_key_keeps_the_account_and_its_domain() {
    let store = Store::new().await;
    let before = store.objects.account_with_key("root").await.unwrap().unwrap();
    store.objects.set_root_key(key_pair("new")).await.unwrap();
    assert_eq!(store.objects.account_with_key("root").await.unwrap(), None);
    assert_eq!(
        refusal(store.objects.create_account("other", key_pair("new")).await),
        Refusal::AccessKeyTaken
    );

    let store = store.restart().await;
    assert_eq!(store.objects.root_key().await.unwrap(), Some(key_pair("new")));
    let after = store.objects.account_with_key("new").await.unwrap().unwrap();
    assert_eq!((after.id, &after.domain), (before.id, &before.domain));
}

#[tokio::test(start_paused = true)]
async fn a_bucket_name_has_one_owner_and_an_id_is_never_reused() {
    let store = Store::new().await;
    let other = store.objects.create_account("other", key_pair("other")).await.unwrap().id;
    assert_eq!(refusal(store.objects.create_bucket(other, "bucket", "").await), Refusal::BucketTaken);
    assert_eq!(
        refusal(store.objects.create_bucket(AccountId::ROOT, "bucket", "").await),
        Refusal::BucketExists
    );

    let first = store.objects.create_bucket(other, "again", "").await.unwrap();
    store.objects.delete_bucket(&first).await.unwrap();
    let store = store.restart().await;
    let second = store.objects.create_bucket(other, "again", "").await.unwrap();
    assert!(second.id > first.id);
    let not_theirs = Bucket { owner: AccountId::ROOT, ..Bucket::clone(&first) };
    assert_eq!(refusal(store.objects.delete_bucket(&not_theirs).await), Refusal::NotOwner);
    assert_eq!(store.objects.buckets(other).await.unwrap(), [second]);
}

#[tokio::test(start_paused = true)]
async fn a_change_whose_caller_gave_up_is_found_in_the_map() {
    let store = Store::new().await;
    assert!(store.objects.create_bucket(AccountId::ROOT, "late", "").now_or_never().is_none());
    store.held().map.drain().await;
    let seen = store.objects.bucket("late").await.unwrap();
    assert_eq!(store.restart().await.objects.bucket("late").await.unwrap(), seen);
}

#[tokio::test(start_paused = true)]
async fn deleting_a_bucket_drops_its_uploads_but_never_an_object() {
    let store = Store::new().await;
    let upload = store.start_upload("a").await;
    store.put_part("a", upload, 1, b"part").await.unwrap();
    store.put("b", b"object").await;
    assert_eq!(refusal(store.objects.delete_bucket(&store.bucket).await), Refusal::BucketNotEmpty);
    assert_eq!(store.usage().await, (1, 10));

    store.objects.delete(&store.bucket, key("b"), Removal::default()).await.unwrap();
    store.objects.delete_bucket(&store.bucket).await.unwrap();
    assert_eq!(Usage { carried_bytes: 0, ..store.objects.usage().await.unwrap() }, Usage::default());
    assert_eq!(refusal(store.put_part("a", upload, 2, b"part").await), Refusal::NoSuchBucket);
}

#[tokio::test(start_paused = true)]
async fn of_a_write_and_a_racing_delete_of_its_bucket_exactly_one_wins() {
    let mut writes_won = Vec::new();
    for head_start in -16..16 {
        let store = Store::new().await;
        let pause = async |turns: i32| {
            for _ in 0..turns {
                yield_now().await;
            }
        };
        let write = pause(-head_start).then(|()| store.put_if("key", b"data", Conditions::default()));
        let delete = pause(head_start).then(|()| store.objects.delete_bucket(&store.bucket));
        let (deleted, written) = tokio::join!(delete, write);
        assert_ne!(written.is_ok(), deleted.is_ok(), "{written:?} {deleted:?}");
        assert_eq!(store.usage().await.0, u64::from(written.is_ok()));
        writes_won.push(written.is_ok());
    }
    assert!(writes_won.contains(&true) && writes_won.contains(&false));
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_caller_gave_up_still_keeps_its_bucket() {
    let store = Store::new().await;
    assert!(store.put_if("key", b"", Conditions::default()).now_or_never().is_none());
    assert_eq!(refusal(store.objects.delete_bucket(&store.bucket).await), Refusal::BucketNotEmpty);
}
