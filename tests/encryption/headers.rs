//! A bucket's default, and requests whose headers do not fit.

use onefold_harness::{Request, content_md5};

use super::{KEY, KEY_ID, KEY_MD5, METHOD, OTHER_KEY, Sse, base64, by_default, listed};
use crate::fixture::Bucket;

const CONTEXT: &str = "x-amz-server-side-encryption-context";
const BUCKET_KEY: &str = "x-amz-server-side-encryption-bucket-key-enabled";

#[tokio::test]
async fn a_buckets_default_covers_whatever_asks_for_nothing() {
    let (bucket, setting) = (Bucket::with_old().await, Request::get("").query("encryption", ""));
    for (algorithm, key, sse) in [
        ("AES256", None, Sse::S3),
        ("aws:kms", Some("by-default"), Sse::Kms("by-default")),
        ("aws:kms", None, Sse::Kms("alias/aws/s3")),
    ] {
        bucket.send(by_default(algorithm, key)).await.ok();
        let rule = bucket.send(setting.clone()).await.ok().xml();
        let field = |name: &str| rule.try_text(&format!("Rule/ApplyServerSideEncryptionByDefault/{name}"));
        assert_eq!((field("SSEAlgorithm"), field("KMSMasterKeyID")), (Some(algorithm), key));

        sse.told(bucket.put("put", "put").await);
        sse.assert_holds(&bucket, "put", "put").await;
        sse.told(bucket.send(Request::put("copy").copy_of(&bucket.path("old"))).await);
        let upload = bucket.start_upload("parts").await;
        let part = sse.told(bucket.send(upload.part(1).body("part")).await);
        sse.told(upload.complete(&listed(1, part.header("etag"), "")).await);
        Sse::Customer(KEY).put(&bucket, "own", "own").await;
        Sse::Plain.told(bucket.head("old").await);
    }
    bucket.send(by_default("AES256", Some("key"))).await.fails(400, "InvalidArgument");
    bucket.send(by_default("rot13", None)).await.fails(400, "InvalidArgument");
    bucket.send(Request::delete("").query("encryption", "")).await.has_status(204);
    bucket.send(setting).await.fails(404, "ServerSideEncryptionConfigurationNotFoundError");
    Sse::Plain.put(&bucket, "plain", "plain").await;
    Sse::Kms("alias/aws/s3").assert_holds(&bucket, "parts", "part").await;
}

#[tokio::test]
async fn a_write_with_headers_that_do_not_fit_stores_nothing() {
    let (bucket, put) = (Bucket::with_old().await, || Request::put("old").body("new"));
    let customer = |algorithm: &str, key: &[u8], md5_of: &[u8]| {
        let request = put().header("x-amz-server-side-encryption-customer-algorithm", algorithm);
        request
            .header("x-amz-server-side-encryption-customer-key", base64(key))
            .header(KEY_MD5, content_md5(md5_of))
    };
    let named = || Sse::Kms("key").writing(put());
    for (request, status, code) in [
        (put().header(METHOD, "aes:kms"), 400, "InvalidArgument"),
        (put().header(METHOD, "aws:kms:dsse"), 501, "NotImplemented"),
        (put().header(KEY_ID, "key"), 400, "InvalidArgument"),
        (Sse::S3.writing(put()).header(KEY_ID, "key"), 400, "InvalidArgument"),
        (Sse::S3.writing(customer("AES256", KEY, KEY)), 400, "InvalidArgument"),
        (named().header(CONTEXT, base64(b"[]")), 400, "InvalidArgument"),
        (named().header(BUCKET_KEY, "perhaps"), 400, "InvalidArgument"),
        (Sse::Kms("two words").writing(put()), 400, "KMS.NotFoundException"),
        (put().header(KEY_MD5, content_md5(KEY)), 400, "InvalidArgument"),
        (customer("AES256", KEY, OTHER_KEY), 400, "InvalidArgument"),
        (customer("AES256", &KEY[1..], &KEY[1..]), 400, "InvalidArgument"),
        (customer("AES128", KEY, KEY), 400, "InvalidEncryptionAlgorithmError"),
    ] {
        assert!(!bucket.send(request).await.fails(status, code).text().contains(&base64(KEY)));
    }
    bucket.assert_old_stands().await;

    let upload = Sse::Kms("key").start_upload(&bucket, "parts", None).await;
    bucket.send(Sse::Kms("other").writing(upload.part(1))).await.fails(400, "InvalidArgument");
    bucket.send(Sse::Kms("key").writing(upload.part(1))).await.ok();
}

#[tokio::test]
async fn a_read_must_give_a_clients_key_just_if_the_object_has_it() {
    let (bucket, own) = (Bucket::with_old().await, Sse::Customer(KEY));
    own.put(&bucket, "own", "own").await;
    Sse::S3.put(&bucket, "managed", "managed").await;
    for (key, sse, code) in [
        ("own", Sse::Plain, "InvalidRequest"),
        ("own", Sse::Customer(OTHER_KEY), "InvalidArgument"),
        ("managed", own, "InvalidRequest"),
        ("old", own, "InvalidRequest"),
    ] {
        bucket.send(sse.opening(Request::get(key))).await.fails(400, code);
        bucket.send(sse.opening(Request::head(key))).await.has_status(400);
        let attributes = Request::get(key).query("attributes", "").header("x-amz-object-attributes", "ETag");
        bucket.send(sse.opening(attributes)).await.fails(400, code);
        bucket.send(sse.as_source(Request::put("copy").copy_of(&bucket.path(key)))).await.fails(400, code);
    }
    bucket.send(Sse::S3.writing(Request::get("managed"))).await.fails(400, "InvalidArgument");
    bucket.send(Request::get("own").query("tagging", "")).await.ok();
}

#[tokio::test]
async fn a_context_and_a_bucket_key_are_kept() {
    let (bucket, sse, context) = (Bucket::new().await, Sse::Kms("key"), base64(br#"{"job":"nightly"}"#));
    let put = Request::put("key").body("body").header(CONTEXT, &context).header(BUCKET_KEY, "true");
    assert_eq!(bucket.send(sse.writing(put)).await.ok().header(CONTEXT), context);
    assert_eq!(sse.assert_holds(&bucket, "key", "body").await.header(BUCKET_KEY), "true");
}
