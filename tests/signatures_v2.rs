//! Signature Version 2, by header and presigned.

use std::time::Duration;

use onefold_harness::{Auth, Client, Keys, Payload, Request, content_md5, now};

use crate::fixture::{Bucket, OLD, delete_objects};

const HOUR: Duration = Duration::from_secs(3600);
const PRESIGNED: Auth = Auth::PresignedV2 { expires_in_seconds: 60 };
const SIGNED: [Auth; 2] = [Auth::HeaderV2, PRESIGNED];

fn overwrite(auth: Auth) -> Request {
    Request::put("old").body("new").auth(auth)
}

#[tokio::test]
async fn objects_are_put_read_listed_and_deleted() {
    let bucket = Bucket::new().await;
    let key = "a b+c/é?%";
    for auth in SIGNED {
        let put = Request::put(key).header("content-type", "a/b").header("content-md5", content_md5(b"data"));
        bucket.send(put.header("x-amz-meta-a", "é  x").body("data").auth(auth)).await.ok();
        let get = Request::get(key).query("response-content-disposition", "attachment; filename=\"a&b\"");
        let answer = bucket.send(get.auth(auth)).await.ok().has_body("data");
        assert_eq!((answer.header("x-amz-meta-a"), answer.header("content-type")), ("é  x", "a/b"));

        let list = Request::get("").query("prefix", "a b").query("max-keys", 1).query("list-type", 2);
        assert_eq!(bucket.send(list.auth(auth)).await.ok().xml().texts("Contents/Key"), [key]);
        bucket.client.send(Request::get("/").auth(auth)).await.ok();
        bucket.send(delete_objects(&[key], "").auth(auth)).await.ok();
        bucket.assert_lacks(key).await;
    }
}

#[tokio::test]
async fn a_signature_holds_in_either_style_of_address() {
    let bucket = Bucket::with_old().await;
    for (key, target) in [("old", "/old"), ("", "/")] {
        let request = Request::get(key).header("host", format!("{}.example.test", bucket.name));
        let mut signed = bucket.sign(request.auth(Auth::HeaderV2));
        signed.target = target.into();
        bucket.client.send_signed(signed).await.ok();
    }
}

#[tokio::test]
async fn a_presigner_may_move_signed_headers_into_the_query() {
    let bucket = Bucket::new().await;
    let mut signed =
        bucket.sign(overwrite(PRESIGNED).header("x-amz-meta-a", "b").header("content-type", "c"));
    signed.headers.retain(|(name, _)| name != "x-amz-meta-a" && name != "content-type");
    signed.target += "&x-amz-meta-a=b&content-type=c";
    bucket.client.send_signed(signed).await.ok();
    let answer = bucket.assert_holds("old", "new").await;
    assert_eq!((answer.header("x-amz-meta-a"), answer.header("content-type")), ("b", "c"));
}

#[tokio::test]
async fn nothing_can_be_added_that_changes_what_is_asked() {
    let bucket = Bucket::with_old().await;
    for auth in SIGNED {
        let mut changed = vec![bucket.sign(overwrite(auth).unsigned_header("x-amz-copy-source", "a/b"))];
        for added in ["acl", "retention", "legal-hold", "versionId=null"] {
            let mut signed = bucket.sign(overwrite(auth).query("x-id", "PutObject"));
            signed.target += &format!("&{added}");
            changed.push(signed);
        }
        for signed in changed {
            bucket.client.send_signed(signed).await.fails(403, "SignatureDoesNotMatch");
        }
    }
    let mut signed = bucket.sign(overwrite(PRESIGNED));
    signed.target += "&x-amz-acl=public-read";
    bucket.client.send_signed(signed).await.fails(403, "SignatureDoesNotMatch");
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn a_parameter_cannot_vouch_for_a_header_that_says_otherwise() {
    let bucket = Bucket::with_old().await;
    let fresh =
        bucket.sign(overwrite(Auth::HeaderV2)).headers.into_iter().find(|it| it.0 == "date").unwrap().1;
    let stale = "Tue, 27 Mar 2007 19:36:42 GMT";
    let mut replayed = bucket.sign(overwrite(Auth::HeaderV2).header("x-amz-date", stale));
    replayed.headers.iter_mut().find(|it| it.0 == "x-amz-date").unwrap().1 = fresh;
    replayed.target += &format!("?x-amz-date={}", stale.replace(' ', "%20"));
    bucket.client.send_signed(replayed).await.fails(400, "InvalidArgument");

    let with_header = |value: &str| {
        let mut signed = bucket.sign(overwrite(PRESIGNED).header("x-amz-meta-a", "b"));
        signed.headers.iter_mut().find(|it| it.0 == "x-amz-meta-a").unwrap().1 = value.into();
        signed.target += "&x-amz-meta-a=b";
        bucket.client.send_signed(signed)
    };
    with_header("c").await.fails(400, "InvalidArgument");
    bucket.assert_old_stands().await;
    with_header("b").await.ok();
}

#[tokio::test]
async fn padding_that_is_not_signed_does_not_count() {
    let bucket = Bucket::with_old().await;
    bucket.send(Request::put("old ").body("another")).await.ok();
    let source = bucket.path("old");
    let mut signed = bucket.sign(Request::put("copy").header("x-amz-copy-source", &source).auth(PRESIGNED));
    signed.headers.retain(|(name, _)| name != "x-amz-copy-source");
    signed.target += &format!("&x-amz-copy-source={source}%20");
    bucket.client.send_signed(signed).await.ok();
    bucket.assert_holds("copy", OLD).await;
}

#[tokio::test]
async fn a_value_cannot_swallow_the_next_parameter() {
    let bucket = Bucket::with_old().await;
    for auth in SIGNED {
        let get = Request::get("old").query("response-content-type", "a").query("versionId", "null");
        let mut signed = bucket.sign(get.auth(auth));
        bucket.client.send_signed(signed.clone()).await.ok();
        signed.target = signed.target.replace("&versionId=", "%26versionId%3D");
        bucket.client.send_signed(signed).await.fails(400, "InvalidArgument");
    }
}

#[tokio::test]
async fn a_wrong_key_or_time_is_refused() {
    let bucket = Bucket::with_old().await;
    for (keys, code) in [
        (Keys { secret: "wrong".into(), ..Keys::root() }, "SignatureDoesNotMatch"),
        (Keys { access: "UNKNOWNACCESSKEY".into(), ..Keys::root() }, "InvalidAccessKeyId"),
    ] {
        let client = Client::new(bucket.client.address(), keys);
        for auth in SIGNED {
            client.send(overwrite(auth).in_bucket(&bucket.name)).await.fails(403, code);
        }
    }
    let by_header = || overwrite(Auth::HeaderV2);
    for (request, code) in [
        (by_header().signed_at(now() - HOUR), "RequestTimeTooSkewed"),
        (by_header().signed_at(now() + HOUR), "RequestTimeTooSkewed"),
        (by_header().header("x-amz-date", "Tue, 27 Mar 2007 19:36:42 +0000"), "RequestTimeTooSkewed"),
        (by_header().header("date", "today"), "AccessDenied"),
        (overwrite(PRESIGNED).signed_at(now() - HOUR), "AccessDenied"),
    ] {
        bucket.send(request).await.fails(403, code);
    }
    bucket
        .send(Request::get("old").auth(Auth::HeaderV2).signed_at(now() - HOUR / 6))
        .await
        .ok()
        .has_body(OLD);
}

#[tokio::test]
async fn signed_chunks_need_version_4() {
    let bucket = Bucket::with_old().await;
    let request = overwrite(Auth::HeaderV2).payload(Payload::SignedChunks);
    let request = request.header("x-amz-content-sha256", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD");
    bucket.send(request).await.fails(400, "InvalidRequest");
    bucket.assert_old_stands().await;
}
