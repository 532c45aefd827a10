//! ListObjects, V1 and V2.

use std::collections::BTreeSet;

use onefold_harness::{Request, Xml, etag_of};

use crate::fixture::{Bucket, delete_objects};

#[derive(Clone, Copy, Debug)]
enum Version {
    V1,
    V2,
}

use Version::{V1, V2};

async fn page(bucket: &Bucket, version: Version, query: &[(&str, &str)]) -> Xml {
    match version {
        V1 => bucket.list(query).await,
        V2 => bucket.list(&[&[("list-type", "2")], query].concat()).await,
    }
}

/// Keys and common prefixes together, in order.
fn entries(page: &Xml) -> Vec<String> {
    let lists = ["Contents/Key", "CommonPrefixes/Prefix"].map(|path| page.texts(path));
    let mut entries: Vec<_> = lists.concat().into_iter().map(String::from).collect();
    entries.sort();
    entries
}

/// The entries of every page, followed as a client does.
async fn pages(bucket: &Bucket, version: Version, query: &[(&str, &str)]) -> Vec<Vec<String>> {
    let mut pages = Vec::new();
    let mut current = page(bucket, version, query).await;
    loop {
        assert!(
            current.texts("Contents/Key").is_sorted() && current.texts("CommonPrefixes/Prefix").is_sorted()
        );
        let found = entries(&current);
        assert!(!pages.contains(&found), "a page came twice: {found:?}");
        pages.push(found);
        if current.text("IsTruncated") == "false" {
            return pages;
        }
        let last_key = current.texts("Contents/Key").pop();
        let next = match version {
            V1 => ("marker", current.try_text("NextMarker").or(last_key).unwrap()),
            V2 => ("continuation-token", current.text("NextContinuationToken")),
        };
        current = page(bucket, version, &[query, &[next]].concat()).await;
    }
}

#[tokio::test]
async fn an_entry_gives_the_size_etag_and_class() {
    let bucket = Bucket::with_keys(&["dir/key"]).await;
    for version in [V1, V2] {
        let page = page(&bucket, version, &[("prefix", "dir/")]).await;
        let fields = ["Name", "Prefix", "MaxKeys", "Contents/Size", "Contents/ETag", "Contents/StorageClass"];
        assert_eq!(
            fields.map(|path| page.text(path)),
            [&bucket.name, "dir/", "1000", "7", &etag_of(b"dir/key"), "STANDARD"]
        );
    }
}

#[tokio::test]
async fn v2_names_the_owner_only_when_asked() {
    let bucket = Bucket::with_old().await;
    let owners = async |version, query| page(&bucket, version, query).await.texts("Contents/Owner/ID").len();
    assert_eq!(owners(V1, &[]).await, 1);
    assert_eq!(owners(V2, &[]).await, 0);
    assert_eq!(owners(V2, &[("fetch-owner", "true")]).await, 1);
}

#[tokio::test]
async fn keys_come_in_the_order_of_their_utf8_bytes() {
    let keys = ["Z", "obj", "obj+", "obj/", "obj/a", "obj1", "z", "é", "\u{ff5e}", "\u{1f5c4}"];
    let bucket = Bucket::with_keys(&keys).await;
    for version in [V1, V2] {
        assert_eq!(page(&bucket, version, &[]).await.texts("Contents/Key"), keys);
    }
}

#[tokio::test]
async fn url_encoding_is_echoed_and_covers_every_key_in_the_answer() {
    let bucket = Bucket::with_keys(&["o+%é", "o+a+b", "o+z"]).await;
    let query = [("encoding-type", "url"), ("prefix", "o+"), ("delimiter", "+"), ("max-keys", "2")];
    for (version, after, echo) in [(V1, "marker", "Marker"), (V2, "start-after", "StartAfter")] {
        let page = page(&bucket, version, &[&query[..], &[(after, "o+")]].concat()).await;
        let fields = ["EncodingType", "Prefix", "Delimiter", echo, "Contents/Key", "CommonPrefixes/Prefix"];
        assert_eq!(
            fields.map(|path| page.text(path)),
            ["url", "o%2B", "%2B", "o%2B", "o%2B%25%C3%A9", "o%2Ba%2B"]
        );
    }
    assert_eq!(page(&bucket, V1, &query).await.text("NextMarker"), "o%2Ba%2B");
}

#[tokio::test]
async fn max_keys_zero_is_empty_and_not_truncated() {
    let bucket = Bucket::with_old().await;
    for version in [V1, V2] {
        assert_eq!(pages(&bucket, version, &[("max-keys", "0")]).await, [[""; 0]]);
    }
}

#[tokio::test]
async fn key_count_includes_common_prefixes() {
    let bucket = Bucket::with_keys(&["a", "b/1", "b/2", "c/1"]).await;
    assert_eq!(page(&bucket, V2, &[("delimiter", "/")]).await.text("KeyCount"), "3");
    assert_eq!(page(&bucket, V2, &[("prefix", "none")]).await.text("KeyCount"), "0");
}

#[tokio::test]
async fn pages_of_any_size_give_each_key_and_common_prefix_once() {
    let keys = [
        "a",
        "a/",
        "a//",
        "a/b",
        "a/b/c",
        "a/b/d",
        "a/c",
        "a0",
        "ab/ab/c",
        "b/1",
        "b/2",
        "b/\u{10ffff}z",
        "c/1",
        "d",
    ];
    let bucket = Bucket::with_keys(&keys).await;
    for (prefix, delimiter) in
        [("", ""), ("", "/"), ("a", "/"), ("a/", "/"), ("a/b", ""), ("", "b/"), ("b/", "/")]
    {
        let rolled_up = |key: &'static str| match key[prefix.len()..].find(delimiter) {
            Some(at) if !delimiter.is_empty() => &key[..prefix.len() + at + delimiter.len()],
            _ => key,
        };
        let wanted: BTreeSet<_> =
            keys.into_iter().filter(|key| key.starts_with(prefix)).map(rolled_up).collect();
        let wanted = Vec::from_iter(wanted);
        for (version, size) in
            [V1, V2].into_iter().flat_map(|version| [1, 2, 3, 100].map(|size| (version, size)))
        {
            let query = [("prefix", prefix), ("delimiter", delimiter), ("max-keys", &size.to_string())];
            assert_eq!(
                pages(&bucket, version, &query).await,
                Vec::from_iter(wanted.chunks(size)),
                "{version:?} {query:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_listing_starts_after_any_given_key() {
    let bucket = Bucket::with_keys(&["a", "wal/1", "wal/3", "wal/5", "z"]).await;
    for (version, after) in [(V1, "marker"), (V2, "start-after")] {
        let cases: [(_, &[&str]); 4] = [
            ("", &["wal/1", "wal/3", "wal/5"]),
            ("wal/1", &["wal/3", "wal/5"]),
            ("wal/4", &["wal/5"]),
            ("x", &[]),
        ];
        for (key, wanted) in cases {
            assert_eq!(entries(&page(&bucket, version, &[("prefix", "wal/"), (after, key)]).await), wanted);
        }
    }
}

#[tokio::test]
async fn a_continuation_token_outranks_start_after_and_outlives_its_key() {
    let bucket = Bucket::with_keys(&["a", "b", "c", "d"]).await;
    let first = page(&bucket, V2, &[("start-after", "a"), ("max-keys", "1")]).await;
    let token = first.text("NextContinuationToken");
    bucket.send(Request::delete("b")).await.has_status(204);
    bucket.put("a2", "behind the token").await;

    let second = page(&bucket, V2, &[("start-after", "a"), ("continuation-token", token)]).await;
    assert_eq!(entries(&second), ["c", "d"]);
    assert_eq!(second.text("ContinuationToken"), token);
}

#[tokio::test]
async fn a_prefix_whose_keys_are_all_deleted_or_unfinished_is_not_listed() {
    let bucket = Bucket::with_keys(&["gone/1", "gone/2", "kept/1", "kept/2"]).await;
    bucket.send(delete_objects(&["gone/1", "gone/2", "kept/1"], "")).await.ok();
    bucket.start_upload("unfinished/1").await.put_part(1, "part").await;
    for version in [V1, V2] {
        assert_eq!(pages(&bucket, version, &[("delimiter", "/"), ("max-keys", "1")]).await, [["kept/"]]);
    }
}

#[tokio::test]
async fn bad_listing_parameters_are_invalid_arguments() {
    let bucket = Bucket::with_old().await;
    for (name, value) in
        [("max-keys", "-1"), ("max-keys", "many"), ("encoding-type", "rot13"), ("continuation-token", "?!")]
    {
        bucket
            .send(Request::get("").query("list-type", 2).query(name, value))
            .await
            .fails(400, "InvalidArgument");
    }
}

#[tokio::test]
async fn a_page_and_a_batch_delete_each_hold_a_thousand_keys() {
    let keys: Vec<_> = (0..1001).map(|n| format!("{n:04}")).collect();
    let bucket = Bucket::with_keys(&keys).await;
    for version in [V1, V2] {
        assert_eq!(pages(&bucket, version, &[("max-keys", "5000")]).await, [&keys[..1000], &keys[1000..]]);
    }
    bucket.send(delete_objects(&keys, "")).await.fails(400, "MalformedXML");
    bucket.assert_holds("0000", "0000").await;

    let result = bucket.send(delete_objects(&keys[..1000], "")).await.ok().xml();
    assert_eq!(result.texts("Deleted").len(), 1000);
    assert_eq!(bucket.keys().await, ["1000"]);
}
