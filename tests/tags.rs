//! The tags of objects and buckets.

use onefold_harness::{Request, Xml};

use crate::fixture::{Bucket, VERSION_ID, setting};

const HEADER: &str = "x-amz-tagging";

fn tagging(key: &str, tags: &[(&str, &str)]) -> Request {
    let tag = |(key, value): &(&str, &str)| {
        format!("<Tag>{}{}</Tag>", Xml::element("Key", key), Xml::element("Value", value))
    };
    setting(
        key,
        "tagging",
        "Tagging",
        &format!("<TagSet>{}</TagSet>", tags.iter().map(tag).collect::<String>()),
    )
}

async fn tags(bucket: &Bucket, get: Request) -> Vec<String> {
    let xml = bucket.send(get.query("tagging", "")).await.ok().xml();
    let pairs = xml.texts("TagSet/Tag/Key").into_iter().zip(xml.texts("TagSet/Tag/Value"));
    pairs.map(|(key, value)| format!("{key}={value}")).collect()
}

#[tokio::test]
async fn every_write_takes_tags_and_a_copy_follows_its_directive() {
    let bucket = Bucket::new().await;
    bucket.send(Request::put("put").header(HEADER, "b=%3C%26%C3%A9+%2B&a")).await.ok();
    assert_eq!(bucket.head("put").await.header("x-amz-tagging-count"), "2");
    let upload = bucket.start_upload_with("parts", &[(HEADER, "c=3")]).await;
    upload.complete(&upload.put_part(1, "part").await).await.ok();
    let copy = |key| Request::put(key).copy_of(&bucket.path("put")).header(HEADER, "c=3");
    bucket.send(copy("kept").header("x-amz-metadata-directive", "REPLACE")).await.ok();
    bucket.send(copy("replaced").header("x-amz-tagging-directive", "REPLACE")).await.ok();
    let given = ["a=", "b=<&é +"];
    for (key, expected) in
        [("put", &given[..]), ("kept", &given), ("parts", &["c=3"]), ("replaced", &["c=3"])]
    {
        assert_eq!(tags(&bucket, Request::get(key)).await, expected, "{key}");
    }
    bucket.put("put", "").await;
    assert_eq!(bucket.head("put").await.try_header("x-amz-tagging-count"), None);
}

#[tokio::test]
async fn each_version_has_its_own_tags_which_change_in_place() {
    let bucket = Bucket::versioned().await;
    let (old, new) = (bucket.put_version("key", "old").await, bucket.put_version("key", "new").await);
    bucket.send(tagging("key", &[("age", "old")]).query("versionId", &old)).await.ok();
    assert_eq!(bucket.send(tagging("key", &[("age", "new")])).await.ok().header(VERSION_ID), new);
    assert_eq!(tags(&bucket, Request::get("key")).await, ["age=new"]);
    bucket.send(Request::delete("key").query("tagging", "")).await.has_status(204);
    assert!(tags(&bucket, Request::get("key")).await.is_empty());
    assert_eq!(tags(&bucket, Request::get("key").query("versionId", &old)).await, ["age=old"]);
    assert_eq!(bucket.version_ids().await, [new, old]);
    bucket.assert_holds("key", "new").await;
    bucket.send(tagging("missing", &[])).await.fails(404, "NoSuchKey");
}

#[tokio::test]
async fn tags_beyond_the_limits_are_refused_and_the_old_ones_stand() {
    let bucket = Bucket::with_old().await;
    let names: Vec<_> = (10..=60).map(|number| number.to_string()).collect();
    let many: Vec<_> = names.iter().map(|name| (name.as_str(), "")).collect();
    let (long_key, long_value) = ("é".repeat(129), "é".repeat(257));
    for (key, most) in [("old", 10), ("", 50)] {
        assert!(bucket.send(tagging(key, &[(&long_key[2..], &long_value[2..])])).await.is_success());
        assert!(bucket.send(tagging(key, &many[..most])).await.is_success());
        let twice = [("a", "1"), ("a", "2")];
        for bad in
            [&many[..=most], &twice, &[(&long_key, "")], &[("a", &long_value)], &[("", "")], &[("aws:a", "")]]
        {
            bucket.send(tagging(key, bad)).await.fails(400, "InvalidTag");
        }
        assert_eq!(tags(&bucket, Request::get(key)).await.len(), most);
    }
    bucket.send(Request::put("old").header(HEADER, "a=1&a=2")).await.fails(400, "InvalidTag");
    bucket.send(Request::delete("").query("tagging", "")).await.has_status(204);
    bucket.send(Request::get("").query("tagging", "")).await.fails(404, "NoSuchTagSet");
    bucket.assert_old_stands().await;
}
