//! CopyObject and UploadPartCopy.

use onefold_harness::{Auth, Checksum, KIB, MIB, Request, etag_of, multipart_etag_of, random_bytes};

use crate::fixture::{Bucket, MIN_PART, OLD, part_xml};

#[tokio::test]
async fn a_copy_in_another_bucket_outlives_its_source() {
    let (from, to) = (Bucket::new().await, Bucket::new().await);
    for size in [0, 100, 2 * MIB] {
        let data = random_bytes(1, size);
        from.put("source", data.clone()).await;
        let result = to.send(Request::put("copy").copy_of(&from.path("source"))).await.ok().xml();
        assert_eq!(result.text("ETag"), etag_of(&data));
        humantime::parse_rfc3339(result.text("LastModified")).unwrap();

        from.send(Request::delete("source")).await.has_status(204);
        assert_eq!(to.assert_holds("copy", &data).await.header("etag"), etag_of(&data));
    }
}

#[tokio::test]
async fn a_source_is_named_escaped_and_with_or_without_a_leading_slash() {
    let keys = ["a b", "a+b", "a%2Bb", "a?versionId=1", "漢/字"];
    let bucket = Bucket::with_keys(&keys).await;
    for key in keys {
        let path = bucket.path(key);
        for source in [&path, &path[1..]] {
            bucket.send(Request::put("copy").copy_of(source)).await.ok();
            bucket.assert_holds("copy", key).await;
        }
    }
}

#[tokio::test]
async fn a_copy_takes_new_metadata_only_when_told_to_replace_it() {
    let bucket = Bucket::new().await;
    let source = Request::put("source").header("x-amz-meta-old", "1").header("content-type", "text/old");
    bucket.send(source.body("data")).await.ok();
    let copy = Request::put("copy").copy_of(&bucket.path("source"));
    let copy = copy.header("x-amz-meta-new", "2").header("content-type", "text/new");
    for (directive, wanted) in
        [("COPY", [Some("1"), None, Some("text/old")]), ("REPLACE", [None, Some("2"), Some("text/new")])]
    {
        bucket.send(copy.clone().header("x-amz-metadata-directive", directive)).await.ok();
        let answer = bucket.assert_holds("copy", "data").await;
        assert_eq!(
            ["x-amz-meta-old", "x-amz-meta-new", "content-type"].map(|name| answer.try_header(name)),
            wanted
        );
    }
    bucket.send(copy.header("x-amz-metadata-directive", "MERGE")).await.fails(400, "InvalidArgument");
}

#[tokio::test]
async fn a_copy_onto_itself_must_replace_the_metadata() {
    let bucket = Bucket::with_old().await;
    let request = Request::put("old").copy_of(&bucket.path("old")).header("x-amz-meta-mtime", "7");
    bucket.send(request.clone()).await.fails(400, "InvalidRequest");
    bucket.send(request.header("x-amz-metadata-directive", "REPLACE")).await.ok();
    assert_eq!(bucket.assert_holds("old", OLD).await.header("x-amz-meta-mtime"), "7");
}

#[tokio::test]
async fn a_copy_of_nothing_leaves_its_target() {
    let bucket = Bucket::with_old().await;
    let upload = bucket.start_upload("old").await;
    for request in [Request::put("old"), upload.part(1)] {
        bucket.send(request.clone().copy_of(&bucket.path("missing"))).await.fails(404, "NoSuchKey");
        bucket.send(request.clone().copy_of("/no-such-bucket/key")).await.fails(404, "NoSuchBucket");
        bucket.send(request.copy_of("only-a-bucket")).await.fails(400, "InvalidArgument");
    }
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn a_caller_who_may_not_read_the_source_cannot_copy_it() {
    let bucket = Bucket::with_old().await;
    let upload = bucket.start_upload("copy").await;
    for request in [Request::put("copy"), upload.part(1)] {
        bucket
            .send(request.copy_of(&bucket.path("old")).auth(Auth::Anonymous))
            .await
            .fails(403, "AccessDenied");
    }
    bucket.assert_lacks("copy").await;
    assert!(upload.parts().await.texts("Part").is_empty());
}

#[tokio::test]
async fn a_copy_keeps_its_checksum_or_computes_the_one_asked_for() {
    let bucket = Bucket::new().await;
    let data = random_bytes(2, 300 * KIB);
    let (crc, sha) = (Checksum::Crc32c, Checksum::Sha256);
    bucket.send(Request::put("source").header(&crc.header(), crc.of(&data)).body(data.clone())).await.ok();
    let copy = Request::put("copy").copy_of(&bucket.path("source"));
    for (request, checksum) in
        [(copy.clone(), crc), (copy.header("x-amz-checksum-algorithm", sha.name()), sha)]
    {
        assert_eq!(bucket.send(request).await.ok().xml().text(&checksum.element()), checksum.of(&data));
        assert_eq!(bucket.checksums("copy").await.header(&checksum.header()), checksum.of(&data));
    }
}

#[tokio::test]
async fn a_multipart_object_can_be_copied() {
    let bucket = Bucket::new().await;
    let parts = [random_bytes(3, MIN_PART), random_bytes(4, 9)];
    bucket.put_in_parts("source", &parts).await;
    let result = bucket.send(Request::put("copy").copy_of(&bucket.path("source"))).await.ok().xml();
    let answer = bucket.assert_holds("copy", parts.concat()).await;
    assert_eq!(answer.header("etag"), result.text("ETag"));
    // Clients take an ETag without a part count for the MD5.
    assert!([etag_of(&parts.concat()), multipart_etag_of(&parts)].contains(&result.text("ETag").into()));
}

#[tokio::test]
async fn parts_are_copied_from_ranges_and_whole_objects() {
    let bucket = Bucket::with_old().await;
    let data = random_bytes(5, 6 * MIB);
    bucket.put("source", data.clone()).await;
    let upload = bucket.start_upload("joined").await;
    let range = 12_345..12_345 + MIN_PART;
    let ranged =
        upload.part(1).header("x-amz-copy-source-range", format!("bytes={}-{}", range.start, range.end - 1));
    let parts = [&data[range], &data, OLD.as_bytes()];
    let copies = [(ranged, "source"), (upload.part(2), "source"), (upload.part(3), "old")];

    let mut listed = String::new();
    for (index, (request, source)) in copies.into_iter().enumerate() {
        let result = bucket.send(request.copy_of(&bucket.path(source))).await.ok().xml();
        assert_eq!(result.text("ETag"), etag_of(parts[index]));
        listed += &part_xml(index + 1, parts[index], "");
    }
    bucket.put("source", "replaced meanwhile").await;
    assert_eq!(upload.complete(&listed).await.ok().xml().text("ETag"), multipart_etag_of(&parts));
    bucket.assert_holds("joined", parts.concat()).await;
}

#[tokio::test]
async fn a_part_copy_with_a_bad_range_or_a_failed_condition_adds_no_part() {
    let bucket = Bucket::with_old().await;
    let upload = bucket.start_upload("key").await;
    let copy = upload.part(1).copy_of(&bucket.path("old"));
    for range in [&format!("bytes=0-{}", OLD.len()), "bytes=5-2", "bytes=3-", "bytes=-3", "0-3"] {
        let answer = bucket.send(copy.clone().header("x-amz-copy-source-range", range)).await;
        answer.fails_with_one_of(&[(400, "InvalidArgument"), (400, "InvalidRequest"), (416, "InvalidRange")]);
    }
    bucket
        .send(copy.header("x-amz-copy-source-if-match", etag_of(b"other")))
        .await
        .fails(412, "PreconditionFailed");
    assert!(upload.parts().await.texts("Part").is_empty());
}
