//! Who gets in: SigV4 by header and presigned, and nobody else.

use std::time::Duration;

use onefold_harness::{Auth, Client, Keys, Payload, Request, now, sha256_hex};

use crate::fixture::{Bucket, OLD, delete_objects, setup};

const HOUR: Duration = Duration::from_secs(3600);
const WEEK_IN_SECONDS: u64 = 7 * 24 * 3600;
const SIGNED: [Auth; 2] = [Auth::Header, Auth::Presigned { expires_in_seconds: 60 }];

fn overwrite() -> Request {
    Request::put("old").body("new")
}

#[tokio::test]
async fn anonymous_requests_are_denied() {
    let bucket = Bucket::with_old().await;
    for request in [
        Request::get(""),
        Request::delete(""),
        Request::get("old"),
        Request::get("missing"),
        Request::delete("old"),
        Request::post("old").query("uploads", ""),
        delete_objects(&["old"], ""),
        overwrite(),
    ] {
        bucket.send(request.auth(Auth::Anonymous)).await.fails(403, "AccessDenied");
    }
    for request in [Request::get("/"), Request::put("/anonymous")] {
        bucket.client.send(request.auth(Auth::Anonymous)).await.fails(403, "AccessDenied");
    }
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn a_wrong_secret_or_an_unknown_key_is_refused() {
    let bucket = Bucket::with_old().await;
    for (keys, code) in [
        (Keys { secret: "wrong".into(), ..Keys::root() }, "SignatureDoesNotMatch"),
        (Keys { access: "UNKNOWNACCESSKEY".into(), ..Keys::root() }, "InvalidAccessKeyId"),
    ] {
        let client = Client::new(bucket.client.address(), keys);
        for auth in SIGNED {
            client.send(overwrite().auth(auth).in_bucket(&bucket.name)).await.fails(403, code);
        }
    }
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn a_signature_is_good_for_one_method_key_and_query() {
    let bucket = Bucket::with_old().await;
    for auth in SIGNED {
        let signed = bucket.sign(Request::get("old").query("response-content-type", "one").auth(auth));
        let mut changed = [signed.clone(), signed.clone(), signed];
        changed[0].method = "DELETE".parse().unwrap();
        changed[1].target = changed[1].target.replace("/old", "/other");
        changed[2].target = changed[2].target.replace("=one", "=two");
        for signed in changed {
            bucket.client.send_signed(signed).await.fails(403, "SignatureDoesNotMatch");
        }
    }
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn a_clock_may_be_minutes_off_but_not_an_hour() {
    let bucket = Bucket::with_old().await;
    for time in [now() - HOUR, now() + HOUR] {
        bucket.send(overwrite().signed_at(time)).await.fails(403, "RequestTimeTooSkewed");
    }
    for time in [now() - HOUR / 6, now() + HOUR / 6] {
        bucket.send(Request::get("old").signed_at(time)).await.ok().has_body(OLD);
    }
}

#[tokio::test]
async fn the_time_may_be_in_the_date_header() {
    let bucket = Bucket::with_old().await;
    let request = overwrite().auth(Auth::HeaderWithDate).payload(Payload::SignedChunks);
    bucket.send(request.clone().signed_at(now() - HOUR)).await.fails(403, "RequestTimeTooSkewed");
    bucket.send(request.clone().header("date", "today")).await.fails(403, "AccessDenied");
    bucket.send(request).await.ok();
    bucket.assert_holds("old", "new").await;
}

#[tokio::test]
async fn presigned_urls_put_get_and_delete() {
    let bucket = Bucket::new().await;
    let key = "a b+c/é";
    bucket.send(Request::put(key).header("x-amz-meta-a", "signed").body("data").presigned(60)).await.ok();
    let answer = bucket.send(Request::get(key).presigned(60)).await.ok().has_body("data");
    assert_eq!(answer.header("x-amz-meta-a"), "signed");
    bucket.send(Request::get(key).presigned(60).unsigned_header("range", "bytes=1-2")).await.has_body("at");
    bucket.send(Request::delete(key).presigned(60)).await.has_status(204);
    bucket.assert_lacks(key).await;
}

#[tokio::test]
async fn a_presigned_url_works_only_during_its_time() {
    let bucket = Bucket::with_old().await;
    bucket.send(overwrite().signed_at(now() - HOUR).presigned(3500)).await.fails(403, "AccessDenied");
    bucket.send(overwrite().signed_at(now() + HOUR).presigned(3500)).await.has_status(403);
    bucket.send(Request::get("old").signed_at(now() - HOUR).presigned(3700)).await.ok().has_body(OLD);
}

#[tokio::test]
async fn a_presigned_url_lasts_at_most_seven_days() {
    let bucket = Bucket::with_old().await;
    bucket
        .send(overwrite().presigned(WEEK_IN_SECONDS + 1))
        .await
        .fails(400, "AuthorizationQueryParametersError");
    bucket.send(Request::get("old").presigned(WEEK_IN_SECONDS)).await.ok().has_body(OLD);
}

#[tokio::test]
async fn an_amz_header_outside_the_signature_is_refused() {
    let bucket = Bucket::with_old().await;
    bucket.put("private", "not for the holder of the URL").await;
    for auth in SIGNED {
        for (name, value) in [("x-amz-copy-source", &*bucket.path("private")), ("x-amz-meta-added", "later")]
        {
            bucket
                .send(Request::put("old").auth(auth).unsigned_header(name, value))
                .await
                .fails(403, "AccessDenied");
            bucket.assert_old_stands().await;
        }
    }
}

#[tokio::test]
async fn a_malformed_authorization_header_is_the_clients_error() {
    let bucket = Bucket::with_old().await;
    for value in
        ["Bearer token", "AWS4-HMAC-SHA256", "AWS4-HMAC-SHA256 Credential=, SignedHeaders=, Signature="]
    {
        let answer = bucket.send(overwrite().auth(Auth::Anonymous).header("authorization", value)).await;
        assert!(matches!(answer.status, 400 | 403) && answer.code().is_some(), "{answer:?}");
    }
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn the_fullest_log_holds_no_secret_signature_or_content() {
    let mut store = setup().env("ONEFOLD_LOG", "trace").start();
    let bucket = Bucket::on(&store).await;
    let mut secrets = vec![Keys::root().secret, "confidential".into()];
    for (request, status) in [
        (Request::put("key").payload(Payload::SignedChunks).body("confidential"), 200),
        (Request::get("key").presigned(60), 200),
        (Request::get("missing").presigned(60), 404),
        (Request::get("key").presigned(60).unsigned_header("x-amz-meta-added", "later"), 403),
        (Request::get("key").header("x-amz-server-side-encryption-customer-key", "confidential"), 400),
    ] {
        let signed = bucket.sign(request);
        secrets.push(signed.signature.clone());
        bucket.client.send_signed(signed).await.has_status(status);
    }
    // Nor the signature that a refused request should have had.
    let mut signed = bucket.sign(Request::get("key").presigned(3600));
    signed.target = signed.target.replace(&signed.signature, &"0".repeat(64));
    secrets.push(signed.signature.clone());
    let refusal = bucket.client.send_signed(signed).await.has_status(403);

    store.terminate();
    assert!(!store.log().is_empty());
    let output = store.log() + &store.process().stdout() + &refusal.text();
    for secret in secrets {
        assert!(!output.contains(&secret), "{secret} is in:\n{output}");
    }
}

#[tokio::test]
async fn a_hash_in_a_presigned_query_is_checked() {
    let bucket = Bucket::with_old().await;
    let put =
        |body| Request::put("old").query("X-Amz-Content-Sha256", sha256_hex(b"new")).body(body).presigned(60);
    bucket.send(put("other")).await.fails(400, "XAmzContentSHA256Mismatch");
    let waived = put("other").unsigned_header("x-amz-content-sha256", "UNSIGNED-PAYLOAD");
    bucket.send(waived).await.fails(400, "InvalidArgument");
    bucket.assert_old_stands().await;
    bucket.send(put("new")).await.ok();
}
