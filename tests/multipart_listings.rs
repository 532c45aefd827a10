//! ListParts and ListMultipartUploads.

use onefold_harness::{Xml, etag_of};

use crate::fixture::Bucket;

async fn uploads(bucket: &Bucket, query: &[(&str, &str)]) -> Xml {
    bucket.list(&[&[("uploads", "")], query].concat()).await
}

#[tokio::test]
async fn parts_are_listed_in_pages_under_their_real_numbers() {
    let bucket = Bucket::new().await;
    let upload = bucket.start_upload("key").await;
    for number in [300, 2, 10_000, 10] {
        upload.put_part(number, number.to_string()).await;
    }
    let request = upload.listing().query("max-parts", 2);
    let first = bucket.send(request.clone()).await.ok().xml();
    assert_eq!(first.texts("Part/PartNumber"), ["2", "10"]);
    assert_eq!(first.texts("Part/Size"), ["1", "2"]);
    assert_eq!(first.texts("Part/ETag"), [etag_of(b"2"), etag_of(b"10")]);
    assert_eq!([first.text("IsTruncated"), first.text("NextPartNumberMarker")], ["true", "10"]);

    let second = bucket.send(request.query("part-number-marker", 10)).await.ok().xml();
    assert_eq!(second.texts("Part/PartNumber"), ["300", "10000"]);
    assert_eq!(second.text("IsTruncated"), "false");
}

#[tokio::test]
async fn the_list_of_uploads_is_exact_at_once() {
    let bucket = Bucket::with_old().await;
    let (aborted, completed) = (bucket.start_upload("a").await, bucket.start_upload("old").await);
    let part = completed.put_part(1, "data").await;
    let both = uploads(&bucket, &[]).await;
    assert_eq!(both.texts("Upload/UploadId"), [&aborted.id, &completed.id]);
    humantime::parse_rfc3339(both.text("Upload/Initiated")).unwrap();

    aborted.abort().await.has_status(204);
    assert_eq!(uploads(&bucket, &[]).await.texts("Upload/Key"), ["old"]);
    completed.complete(&part).await.ok();
    assert!(uploads(&bucket, &[]).await.texts("Upload").is_empty());
}

#[tokio::test]
async fn uploads_are_paged_by_key_and_then_by_age() {
    let bucket = Bucket::new().await;
    let mut started = Vec::new();
    for key in ["b", "c", "b", "a", "b", "b"] {
        started.push((key, bucket.start_upload(key).await.id));
    }
    started.sort_by_key(|(key, _)| *key);

    let mut page = uploads(&bucket, &[("max-uploads", "2")]).await;
    for (index, wanted) in started.chunks(2).enumerate() {
        if index > 0 {
            assert_eq!(page.text("IsTruncated"), "true");
            let (key, id) = (page.text("NextKeyMarker"), page.text("NextUploadIdMarker"));
            page = uploads(&bucket, &[("max-uploads", "2"), ("key-marker", key), ("upload-id-marker", id)])
                .await;
        }
        assert_eq!(page.texts("Upload/UploadId"), [&wanted[0].1, &wanted[1].1]);
    }
    assert_eq!(page.text("IsTruncated"), "false");
    assert_eq!(uploads(&bucket, &[("key-marker", "b")]).await.texts("Upload/Key"), ["c"]);
}

#[tokio::test]
async fn uploads_are_listed_by_prefix_and_delimiter() {
    let bucket = Bucket::with_keys(&["dir/finished/key"]).await;
    for key in ["dir/a+b", "dir/sub/1", "dir/sub/2", "other"] {
        bucket.start_upload(key).await;
    }
    let page = uploads(&bucket, &[("prefix", "dir/"), ("delimiter", "/")]).await;
    assert_eq!(page.texts("Upload/Key"), ["dir/a+b"]);
    assert_eq!(page.texts("CommonPrefixes/Prefix"), ["dir/sub/"]);

    let page = uploads(&bucket, &[("prefix", "dir/a"), ("encoding-type", "url")]).await;
    assert_eq!(page.text("EncodingType"), "url");
    assert!(page.text("Upload/Key").ends_with("a%2Bb"), "{page:?}");
}
