//! Uploads from HTML forms.

use std::time::Duration;

use onefold_harness::Version::{V2, V4};
use onefold_harness::{
    Authority, Checksum, Form, KIB, Keys, MIB, Request, Response, content_md5, etag_of, now, random_bytes,
};
use serde_json::json;

use crate::fixture::{Bucket, setup, with_document};

fn form(bucket: &Bucket) -> Form {
    Form::default().condition(json!({ "bucket": bucket.name }))
}

fn overwrite(bucket: &Bucket) -> Form {
    form(bucket).field("key", "old")
}

fn signed(form: Form) -> Form {
    form.signed(&Keys::root(), V4)
}

async fn post(bucket: &Bucket, form: Form) -> Response {
    bucket.send(form.post("name", "new")).await
}

#[tokio::test]
async fn a_file_is_stored_with_the_headers_that_its_fields_give() {
    let bucket = Bucket::new().await;
    for (version, size) in [(V2, 0), (V4, 5 * MIB + 1)] {
        let data = random_bytes(1, size);
        let form = form(&bucket)
            .bare_field("Key", "in/${filename}")
            .condition(json!(["starts-with", "$key", "in/é"]))
            .condition(json!(["content-length-range", size, size]))
            .field("Content-Type", "image/png")
            .field("x-amz-meta-by", "ann é")
            .field("x-amz-checksum-sha256", &Checksum::Sha256.of(&data))
            .bare_field("x-ignore-me", "x");
        let request = form.signed(&Keys::root(), version).post(r"C:\photos\é +.png", &data);
        let answer = bucket.send(request).await.has_status(204);
        assert_eq!(answer.header("etag"), etag_of(&data));
        let location = format!("http://{}{}", bucket.client.address(), bucket.path("in/%C3%A9%20%2B.png"));
        assert_eq!(answer.header("location"), location);

        let object = bucket.assert_holds("in/é +.png", &data).await;
        assert_eq!((object.header("content-type"), object.header("x-amz-meta-by")), ("image/png", "ann é"));
        assert_eq!(object.try_header("cache-control"), None);
        assert_eq!(
            bucket.checksums("in/é +.png").await.header("x-amz-checksum-sha256"),
            Checksum::Sha256.of(&data)
        );
    }
}

#[tokio::test]
async fn a_form_chooses_its_answer() {
    let bucket = Bucket::new().await;
    let with = |name, value| post(&bucket, signed(form(&bucket).field("key", "<a&b>").field(name, value)));
    with("success_action_status", "200").await.ok().has_body("");
    with("success_action_status", "404").await.has_status(204);
    let created = with("success_action_status", "201").await.has_status(201).xml();
    assert_eq!((created.text("Key"), created.text("ETag")), ("<a&b>", &*etag_of(b"new")));

    let answer = with("success_action_redirect", "https://example.test/done?a=b#top").await.has_status(303);
    let query =
        format!("bucket={}&key=%3Ca%26b%3E&etag={}", bucket.name, etag_of(b"new").replace('"', "%22"));
    assert_eq!(answer.header("location"), format!("https://example.test/done?a=b&{query}#top"));
    let page = Request::get("<a&b>").query("bucket", &bucket.name).query("key", "k").query("etag", "e");
    bucket.send(page).await.ok().has_body("new");
    for unusable in ["javascript:alert(1)", "https://example.test/#\r\nset-cookie: a"] {
        with("success_action_redirect", unusable).await.has_status(204);
    }
}

#[tokio::test]
async fn a_form_is_held_to_its_policy() {
    let bucket = Bucket::with_old().await;
    let form = || overwrite(&bucket);
    let only_images = form().condition(json!(["starts-with", "$Content-Type", "image/"]));
    for form in [
        signed(form().expiring(now() - Duration::from_secs(1))),
        signed(form()).bare_field("key", "other"),
        signed(form()).bare_field("x-amz-meta-added", "later"),
        signed(form().condition(json!(["eq", "$x-amz-meta-missing", "a"]))),
        signed(only_images).bare_field("content-type", "image/png, text/html"),
        signed(Form::default().field("key", "old")),
        signed(Form::default().field("key", "old").field("bucket", "other")),
        form(),
    ] {
        post(&bucket, form).await.fails(403, "AccessDenied");
    }
    for (condition, code) in [
        (json!(["content-length-range", 0, 2]), "EntityTooLarge"),
        (json!(["content-length-range", "4", "9"]), "EntityTooSmall"),
        (json!(["content-length-range", -1, 9]), "InvalidPolicyDocument"),
        (json!(["ends-with", "$key", "d"]), "InvalidPolicyDocument"),
        (json!({}), "InvalidPolicyDocument"),
    ] {
        post(&bucket, signed(form().condition(condition))).await.fails(400, code);
    }
    assert_eq!(bucket.keys().await, ["old"]);
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn a_wrong_or_partial_signature_is_refused() {
    let bucket = Bucket::with_old().await;
    for version in [V2, V4] {
        for (keys, code) in [
            (Keys { secret: "wrong".into(), ..Keys::root() }, "SignatureDoesNotMatch"),
            (Keys { access: "UNKNOWNACCESSKEY".into(), ..Keys::root() }, "InvalidAccessKeyId"),
        ] {
            post(&bucket, overwrite(&bucket).signed(&keys, version)).await.fails(403, code);
        }
    }
    post(&bucket, overwrite(&bucket).bare_field("policy", "e30=")).await.fails(400, "InvalidArgument");
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn a_bad_form_is_refused_and_the_old_object_stands() {
    let bucket = Bucket::with_old().await;
    bucket.put("private", "not for the holder of the form").await;
    let with = |name: &str, value: &str| signed(overwrite(&bucket).field(name, value)).post("name", "new");
    for (request, status, code) in [
        (signed(form(&bucket)).post("name", "new"), 400, "InvalidArgument"),
        (signed(form(&bucket).field("key", &"k".repeat(1025))).post("name", "new"), 400, "KeyTooLongError"),
        (with("x-amz-copy-source", &bucket.path("private")), 400, "InvalidArgument"),
        (with("x-amz-meta-a", "b\r\nc: d"), 400, "InvalidArgument"),
        (with("x-amz-meta-a", "b").header("x-amz-meta-outside", "the policy"), 400, "InvalidArgument"),
        (with("x-amz-checksum-crc32", &Checksum::Crc32.of(b"other")), 400, "BadDigest"),
        (with("x-amz-storage-class", "GLACIER"), 501, "NotImplemented"),
        (with("if-none-match", "*"), 412, "PreconditionFailed"),
        (with("x-ignore-padding", &"p".repeat(20 * KIB)), 400, "MaxPostPreDataLengthExceededError"),
        (with("x-amz-meta-a", "b").body("no boundary"), 400, "MalformedPOSTRequest"),
    ] {
        bucket.send_by_hand(request).await.fails(status, code);
    }
    let (mut wire, body) = bucket.begin(signed(overwrite(&bucket)).post("name", random_bytes(1, MIB))).await;
    wire.send(&body[..body.len() - 10]).await;
    wire.end_sending().await;
    wire.response().await.fails(400, "IncompleteBody");
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn a_form_is_judged_before_its_file_is_read() {
    let bucket = Bucket::new().await;
    let small = overwrite(&bucket).condition(json!(["content-length-range", 0, MIB]));
    for (form, size, status, code) in [
        (overwrite(&bucket), 1 << 30, 403, "AccessDenied"),
        (signed(small), 1 << 30, 400, "EntityTooLarge"),
        (signed(overwrite(&bucket)), 6_u64 << 30, 400, "EntityTooLarge"),
    ] {
        let request = form.post("name", random_bytes(1, 4 * KIB)).header("content-length", size);
        let (mut wire, body) = bucket.begin(request).await;
        wire.send(&body[..4 * KIB]).await;
        wire.response().await.fails(status, code);
    }
}

#[tokio::test]
async fn an_anonymous_form_needs_a_policy_that_lets_anyone_put() {
    let bucket = Bucket::new().await;
    let statement = json!({
        "Effect": "Allow", "Principal": "*", "Action": ["s3:PutObject", "s3:PutObjectTagging"],
        "Resource": format!("arn:aws:s3:::{}/inbox/*", bucket.name),
    });
    let policy = json!({ "Version": "2012-10-17", "Statement": [statement] }).to_string();
    bucket.send(Request::delete("").query("publicAccessBlock", "")).await.has_status(204);
    assert!(bucket.send(with_document(Request::put("").query("policy", ""), policy)).await.is_success());

    let tags = "<Tagging><TagSet><Tag><Key>a b</Key><Value>c=d+é</Value></Tag></TagSet></Tagging>";
    let form = |key| Form::default().bare_field("key", key).bare_field("tagging", tags);
    post(&bucket, form("outside")).await.fails(403, "AccessDenied");
    post(&bucket, form("inbox/a")).await.has_status(204);
    let stored = bucket.send(Request::get("inbox/a").query("tagging", "")).await.ok().xml();
    assert_eq!((stored.text("TagSet/Tag/Key"), stored.text("TagSet/Tag/Value")), ("a b", "c=d+é"));
}

#[tokio::test]
async fn a_form_may_bring_its_own_key() {
    let store = setup().tls(&Authority::default()).start();
    let bucket = Bucket::on(&store).await;
    let key = [
        ("x-amz-server-side-encryption-customer-algorithm", "AES256"),
        ("x-amz-server-side-encryption-customer-key", "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="),
        ("x-amz-server-side-encryption-customer-key-md5", &content_md5(&[0; 32])),
    ];
    let form = key.iter().fold(overwrite(&bucket), |form, (name, value)| form.field(name, value));
    let data = random_bytes(1, 300 * KIB);
    let answer = bucket.send(signed(form).post("name", &data)).await.has_status(204);
    assert!(answer.header("location").starts_with("https://"));

    bucket.send(Request::get("old")).await.has_status(400);
    let get = key.iter().fold(Request::get("old"), |get, (name, value)| get.header(name, value));
    bucket.send(get).await.ok().has_body(data);
}
