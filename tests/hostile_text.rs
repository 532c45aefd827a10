//! Text that looks like markup, a path, a header or a log line stays text.

use onefold_harness::Request;

use crate::fixture::{Bucket, delete_objects, setup, with_document};

#[tokio::test]
async fn markup_in_a_key_stays_text_in_every_document() {
    let bucket = Bucket::new().await;
    for key in
        ["</Key><Key>forged", "<script>alert(1)</script>", "]]>&amp;&#60;'\"", "tab\tline\nreturn\rend"]
    {
        bucket.assert_lacks(key).await;
        let upload = bucket.start_upload(key).await;
        let part = upload.put_part(1, "data").await;
        assert_eq!(upload.parts().await.texts("Key"), [key]);
        assert_eq!(bucket.list(&[("uploads", "")]).await.texts("Upload/Key"), [key]);
        assert_eq!(upload.complete(&part).await.ok().xml().texts("Key"), [key]);

        let listing = bucket.list(&[("prefix", key)]).await;
        assert_eq!([listing.texts("Prefix"), listing.texts("Contents/Key")], [[key], [key]]);
        assert_eq!(bucket.send(delete_objects(&[key], "")).await.ok().xml().texts("Deleted/Key"), [key]);
        bucket.assert_lacks(key).await;
    }
}

#[tokio::test]
async fn control_characters_in_keys_are_kept_and_sort_as_bytes() {
    let keys = ["a", "a\0", "a\0\0b", "a\0\u{1}", "a\u{1}", "a\u{1b}b", "a\u{7f}"];
    let bucket = Bucket::with_keys(&keys).await;
    for key in keys {
        bucket.assert_holds(key, key).await;
    }
    let listing = bucket.list(&[("list-type", "2"), ("encoding-type", "url")]).await;
    assert_eq!(listing.texts("Contents/Key"), ["a", "a%00", "a%00%00b", "a%00%01", "a%01", "a%1Bb", "a%7F"]);
}

#[tokio::test]
async fn dots_in_a_key_are_no_path() {
    let other = Bucket::with_old().await;
    let keys = [".", "..", &format!("../{}/old", other.name), "./b", "a/../b", "b"];
    let bucket = Bucket::with_keys(&keys).await;
    for key in keys {
        bucket.assert_holds(key, key).await;
    }
    assert_eq!(bucket.keys().await, keys);
    other.assert_old_stands().await;
}

#[tokio::test]
async fn a_key_that_is_not_utf8_is_refused() {
    let bucket = Bucket::new().await;
    let mut signed = bucket.sign(Request::put("key"));
    signed.target += "%FF";
    bucket.client.send_signed(signed).await.fails(400, "InvalidURI");
}

#[tokio::test]
async fn markup_in_metadata_comes_back_as_given() {
    let bucket = Bucket::new().await;
    let text = "<b>&amp;</b> %0d%0a \\r\\n ${x} '; --";
    bucket.send(Request::put("key").header("x-amz-meta-text", text)).await.ok();
    assert_eq!(bucket.head("key").await.header("x-amz-meta-text"), text);
}

#[tokio::test]
async fn a_line_break_in_metadata_or_a_parameter_adds_no_header() {
    let bucket = Bucket::with_old().await;
    // S3 decodes RFC 2047 words in metadata.
    let put =
        bucket.send(Request::put("old").header("x-amz-meta-text", "=?UTF-8?Q?a=0D=0Ax-forged:_1?=")).await;
    let with_parameter = Request::get("old").query("response-content-disposition", "a\r\nx-forged: 1");
    for answer in [put, bucket.head("old").await, bucket.send(with_parameter).await] {
        assert!(answer.status < 500 && answer.try_header("x-forged").is_none(), "{answer:?}");
    }
}

#[tokio::test]
async fn entities_that_a_document_defines_are_not_expanded() {
    let bucket = Bucket::with_old().await;
    let document = r#"<!DOCTYPE Delete [<!ENTITY k "old">]><Delete><Object><Key>&k;</Key></Object></Delete>"#;
    bucket
        .send(with_document(Request::post("").query("delete", ""), document))
        .await
        .fails(400, "MalformedXML");
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn a_key_cannot_forge_a_log_line() {
    let mut store = setup().env("ONEFOLD_LOG", "trace").start();
    let bucket = Bucket::on(&store).await;
    let key = "key\nFORGED \u{1b}[2J";
    bucket.assert_lacks(key).await;
    bucket.put(key, "data").await;
    store.terminate();
    let log = store.log();
    assert!(!log.contains("\nFORGED") && !log.contains("\u{1b}[2J"), "{log}");
}
