//! Quotas on accounts and buckets.

use futures::future::join_all;

use super::*;

fn put(key: &str, len: usize) -> Request {
    Request::put(key).body(vec![7; len])
}

#[tokio::test]
async fn an_account_fills_its_quota_to_the_byte_and_a_delete_frees_room_at_once() {
    let Scene { store, owner, other, .. } = Scene::new().await;
    store.json(&["account", "set", "owner", "--quota", "1003"]);
    owner.may(canned("", "public-read-write")).await;
    owner.send_as_is(Request::put("/second")).await.ok();
    owner.send_as_is(put("/second/a", 600)).await.ok();
    let upload = owner.start_upload(Request::post("parts")).await;
    owner.may(part("parts", &upload).body("part")).await;
    owner.may(put("b", 396)).await;
    for request in [put("c", 1), Request::put("c").copy_of("/shared/old"), part("parts", &upload).body("x")] {
        owner.send(request).await.fails(403, "QuotaExceeded");
    }
    other.send(put("c", 1)).await.fails(403, "QuotaExceeded");
    owner.may(completion("parts", &upload)).await;

    owner.may(Request::delete("b")).await;
    owner.may(put("c", 396)).await;
    assert_eq!(store.json(&["account", "list"])["accounts"][1]["logical_bytes"], 1003);
    store.json(&["account", "set", "owner", "--quota", "none"]);
    owner.may(put("d", 1)).await;
}

#[tokio::test]
async fn racing_writers_through_one_node_do_not_overrun_a_buckets_quota() {
    let Scene { store, owner, .. } = Scene::new().await;
    store.json(&["bucket", "set", BUCKET, "--quota", "10kB"]);
    let answers = join_all((0..40).map(|n| owner.send(put(&n.to_string(), 1000)))).await;
    let refused: Vec<_> = answers.iter().filter_map(Response::code).collect();
    assert!(
        (31..40).contains(&refused.len()) && refused.iter().all(|code| code == "QuotaExceeded"),
        "{refused:?}"
    );
    assert_eq!(store.json(&["bucket", "list"])["buckets"][0]["quota_bytes"], 10_000);
    owner.send_as_is(Request::put("/second")).await.ok();
    owner.send_as_is(put("/second/a", 20_000)).await.ok();
}
