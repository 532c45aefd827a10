//! Creating, listing and deleting buckets.

use futures::future::join_all;
use onefold_harness::{KIB, Request, random_bytes};

use crate::fixture::{Bucket, delete_objects};

async fn is_listed(bucket: &Bucket) -> bool {
    let listing = bucket.client.send(Request::get("/")).await.ok().xml();
    listing.texts("Buckets/Bucket/Name").contains(&bucket.name.as_str())
}

#[tokio::test]
async fn a_bucket_exists_from_its_creation_to_its_deletion() {
    let bucket = Bucket::new().await;
    bucket.head("").await;
    assert!(is_listed(&bucket).await);

    bucket.send(Request::delete("")).await.has_status(204);
    bucket.send(Request::head("")).await.has_status(404);
    assert!(!is_listed(&bucket).await);
}

#[tokio::test]
async fn buckets_are_listed_in_order_by_prefix_and_in_pages() {
    let bucket = Bucket::new().await;
    let prefix = format!("{}-", bucket.name);
    let [a, b, c] = ["a", "b", "c"].map(|end| format!("{prefix}{end}"));
    for name in [&c, &a, &b] {
        bucket.client.send(Request::put("").in_bucket(name)).await.ok();
    }
    let request = Request::get("/").query("prefix", &prefix).query("max-buckets", 2);
    let first = bucket.client.send(request.clone()).await.ok().xml();
    assert_eq!(first.texts("Buckets/Bucket/Name"), [&a, &b]);
    humantime::parse_rfc3339(first.text("Buckets/Bucket/CreationDate")).unwrap();

    let request = request.query("continuation-token", first.text("ContinuationToken"));
    let second = bucket.client.send(request).await.ok().xml();
    assert_eq!(second.texts("Buckets/Bucket/Name"), [&c]);
    assert_eq!(second.try_text("ContinuationToken"), None);
}

#[tokio::test]
async fn creating_a_bucket_again_keeps_its_objects() {
    let bucket = Bucket::with_old().await;
    let again = bucket.send(Request::put("")).await;
    // AWS answers 200 in us-east-1, and this error elsewhere.
    if again.status != 200 {
        again.fails(409, "BucketAlreadyOwnedByYou");
    }
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn a_bucket_name_that_breaks_the_rules_is_refused() {
    let bucket = Bucket::new().await;
    for name in
        ["ab", "UpperCase", "under_score", "-dash", "dash-", "two..dots", "192.0.2.1", &"x".repeat(64)]
    {
        bucket.client.send(Request::put("").in_bucket(name)).await.fails(400, "InvalidBucketName");
    }
}

#[tokio::test]
async fn a_bucket_has_a_location_and_may_be_created_with_one() {
    let bucket = Bucket::new().await;
    assert_eq!(bucket.list(&[("location", "")]).await.name, "LocationConstraint");

    let located = format!("/{}-located", bucket.name);
    let document = "<CreateBucketConfiguration><LocationConstraint>eu-west-3</LocationConstraint></CreateBucketConfiguration>";
    let client = bucket.client.in_region("eu-west-3");
    client.send(Request::put(&located).body(document)).await.ok();
    client.send(Request::head(&located)).await.ok();
}

#[tokio::test]
async fn a_bucket_is_deleted_only_when_empty() {
    let bucket = Bucket::with_old().await;
    bucket.send(Request::delete("")).await.fails(409, "BucketNotEmpty");
    bucket.assert_old_stands().await;
    bucket.put("old", "still writable").await;

    bucket.send(Request::delete("old")).await.has_status(204);
    bucket.send(Request::delete("")).await.has_status(204);
}

#[tokio::test]
async fn every_call_on_a_missing_bucket_is_no_such_bucket() {
    let bucket = Bucket::new().await;
    bucket.send(Request::delete("")).await.has_status(204);
    for request in [
        Request::delete(""),
        Request::get(""),
        Request::get("").query("list-type", 2),
        Request::get("").query("location", ""),
        Request::get("").query("uploads", ""),
        Request::get("key"),
        Request::put("key").body("data"),
        Request::delete("key"),
        Request::post("key").query("uploads", ""),
        delete_objects(&["key"], ""),
    ] {
        bucket.send(request).await.fails(404, "NoSuchBucket");
    }
}

#[tokio::test]
async fn buckets_keep_their_keys_apart() {
    let (first, second) = (Bucket::with_old().await, Bucket::new().await);
    second.assert_lacks("old").await;
    second.put("old", "another").await;
    second.put("more", "").await;
    first.assert_old_stands().await;
    assert_eq!(first.keys().await, ["old"]);
}

#[tokio::test]
async fn a_bucket_made_again_has_no_uploads_of_the_old_one() {
    let bucket = Bucket::new().await;
    let upload = bucket.start_upload("key").await;
    let part = upload.put_part(1, "part").await;
    bucket.send(Request::delete("")).await.has_status(204);
    bucket.send(Request::put("")).await.ok();

    assert!(bucket.list(&[("uploads", "")]).await.texts("Upload").is_empty());
    upload.complete(&part).await.fails(404, "NoSuchUpload");
}

#[tokio::test]
async fn a_put_that_ends_after_its_bucket_was_deleted_stores_nothing() {
    let bucket = Bucket::new().await;
    let request = Request::put("late").header("expect", "100-continue").body(random_bytes(1, 300 * KIB));
    let (mut wire, body) = bucket.begin(request).await;
    wire.response().await.has_status(100);
    bucket.send(Request::delete("")).await.has_status(204);

    wire.send(&body).await;
    wire.response().await.fails(404, "NoSuchBucket");
    bucket.send(Request::put("")).await.ok();
    bucket.assert_lacks("late").await;
}

#[tokio::test]
async fn deleting_a_bucket_never_loses_a_racing_put() {
    let _keeps_the_store = Bucket::new().await;
    for round in 0..40 {
        let bucket = Bucket::new().await;
        let keys = ["a", "b", "c"];
        let mut requests = Vec::from(keys.map(|key| Request::put(key).body(key)));
        let position = round % (keys.len() + 1);
        requests.insert(position, Request::delete(""));
        let mut puts = join_all(requests.into_iter().map(|request| bucket.send(request))).await;
        let deletion = puts.remove(position);

        if deletion.status == 204 {
            for put in puts {
                put.fails(404, "NoSuchBucket");
            }
            continue;
        }
        deletion.fails(409, "BucketNotEmpty");
        // A deletion that fails must not make a PUT believe that the bucket is gone.
        for (key, put) in keys.iter().zip(puts) {
            put.ok();
            bucket.assert_holds(key, key).await;
        }
    }
}
