use futures::future::join_all;

use super::*;

#[tokio::test(start_paused = true)]
async fn objects_survive_a_restart_and_are_counted() {
    let store = Store::new().await;
    let bodies = [Vec::new(), noise(1, 100), noise(2, 1 << 20)];
    for body in &bodies {
        store.put(&body.len().to_string(), b"overwritten").await;
        store.put(&body.len().to_string(), body).await;
    }
    let store = store.restart().await;
    for body in &bodies {
        assert_eq!(store.bytes(&store.get(&body.len().to_string()).await.unwrap()).await, *body);
    }
    assert_eq!(store.get("0").await.unwrap().summary.etag.to_string(), "d41d8cd98f00b204e9800998ecf8427e");
    assert_eq!(store.usage().await, (3, 100 + (1 << 20)));
}

#[tokio::test(start_paused = true)]
async fn of_racing_conditional_writes_one_wins() {
    let store = Store::new().await;
    let race = async |conditions: Conditions, round: u8| {
        let bodies: Vec<_> = (0..8).map(|racer| [round, racer]).collect();
        let outcomes =
            join_all(bodies.iter().map(|body| store.put_if("key", body, conditions.clone()))).await;
        let (mut won, lost): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(Result::is_ok);
        assert!(lost.into_iter().all(|outcome| refusal(outcome) == Refusal::PreconditionFailed));
        assert_eq!(won.len(), 1);
        won.remove(0).unwrap()
    };
    let if_match = |etag| Conditions { if_match: Some(Tags::OneOf(vec![etag])), ..Conditions::default() };
    assert_eq!(refusal(store.put_if("key", b"", if_match(ETag::default())).await), Refusal::NoSuchKey);
    let first = race(Conditions { if_none_match: Some(Tags::Any), ..Conditions::default() }, 1).await;
    let second = race(if_match(first.etag), 2).await;
    assert_eq!(store.get("key").await.unwrap().summary, second);

    let delete = |etag| store.objects.delete(&store.bucket, key("key"), if_match(etag).into());
    assert_eq!(refusal(delete(first.etag).await), Refusal::PreconditionFailed);
    delete(second.etag).await.unwrap();
    assert_eq!(refusal(store.get("key").await), Refusal::NoSuchKey);
}

#[tokio::test(start_paused = true)]
async fn a_thousand_deletes_share_a_few_log_records() {
    let store = Store::new().await;
    let written = || store.world.logs.lock()[&OwnerId(0)].1.len();
    let before = written();
    let keys = (0..1000).map(|n| (store.objects.clone(), key(&n.to_string()), Removal::default())).collect();
    assert!(Objects::delete_all(&store.bucket, keys).await.iter().all(Result::is_ok));
    let records = written() - before;
    assert!(records <= 4, "{records} records");
}

#[tokio::test(start_paused = true)]
async fn a_copy_shares_blocks_within_an_account_and_none_across_accounts() {
    let store = Store::new().await;
    let body = noise(3, 1 << 20);
    store.put("source", &body).await;
    let other = store.objects.create_account("other", key_pair("other")).await.unwrap();
    let theirs = store.objects.create_bucket(other.id, "theirs", "").await.unwrap();

    for (bucket, growth) in [(&store.bucket, 0..1), (&theirs, body.len()..2 * body.len())] {
        let (source, before) = (store.get("source").await.unwrap(), store.world.blocks.stored_bytes());
        let (etag, crc) = (source.summary.etag, Some(Algorithm::Crc32));
        let copy = store.objects.copy(
            source,
            bucket,
            key("copy"),
            Description::default(),
            crc,
            Conditions::default(),
        );
        let copy = copy.await.unwrap();
        assert!(growth.contains(&(store.world.blocks.stored_bytes() - before)));
        assert_eq!(copy.etag, etag);
        assert_eq!(
            copy.checksum.unwrap().digest,
            Digest::Crc32(crc_fast::crc32_iso_hdlc(&body).to_be_bytes())
        );
        assert_eq!(store.bytes(&store.objects.get(bucket, key("copy")).await.unwrap()).await, body);
    }
}
