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
        for added in ["x-amz-acl=public-read", "acl", "retention", "legal-hold", "versionId=null"] {
            let mut signed = bucket.sign(overwrite(auth).query("x-id", "PutObject"));
            signed.target += &format!("&{added}");
            changed.push(signed);
        }
        for signed in changed {
            bucket.client.send_signed(signed).await.fails(403, "SignatureDoesNotMatch");
        }
    }
    bucket.assert_old_stands().await;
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
