//! Every operation on objects, under every kind of key.

use onefold_harness::{Checksum, KIB, MIB, Request, etag_of, multipart_etag_of, random_bytes};

use super::{ENCRYPTED, KEY, OTHER_KEY, Sse, listed};
use crate::fixture::{Bucket, MIN_PART, setup};

const CRC: Checksum = Checksum::Crc64Nvme;

#[tokio::test]
async fn objects_and_ranges_read_back_with_their_etags_and_checksums() {
    let bucket = Bucket::new().await;
    let text = "a line that compresses\n".repeat(20_000).into();
    let bodies = [0, 1, 32 * KIB, 100 * KIB, 3 * MIB].map(|len| random_bytes(1, len));
    for (sse, body) in ENCRYPTED.iter().flat_map(|&sse| bodies.iter().chain([&text]).map(move |it| (sse, it)))
    {
        let request = Request::put("key").body(body.clone()).header(&CRC.header(), CRC.of(body));
        let put = sse.told(bucket.send(sse.writing(request)).await);
        let etag = put.header("etag");
        assert_eq!(etag == etag_of(body), sse == Sse::S3, "only SSE-S3 gives the MD5");
        let head = Request::head("key").header("x-amz-checksum-mode", "ENABLED").header("if-match", etag);
        let head = sse.told(bucket.send(sse.opening(head)).await);
        for response in [&put, &head, &sse.assert_holds(&bucket, "key", body).await] {
            assert_eq!((response.header("etag"), response.header(&CRC.header())), (etag, &*CRC.of(body)));
        }
        assert_eq!(bucket.list(&[]).await.text("Contents/ETag"), etag);
        assert_eq!(bucket.list(&[("versions", "")]).await.text("Version/ETag"), etag);
        bucket.send(sse.opening(Request::get("key").header("if-none-match", etag))).await.has_status(304);

        let (first, last) = (body.len() / 3, body.len() / 2);
        if !body.is_empty() {
            let range = Request::get("key").header("range", format!("bytes={first}-{last}"));
            sse.told(bucket.send(sse.opening(range)).await).has_status(206).has_body(&body[first..=last]);
        }
    }
}

#[tokio::test]
async fn conditional_writes_compare_the_etag_that_clients_see() {
    let bucket = Bucket::new().await;
    for sse in ENCRYPTED {
        let old = sse.put(&bucket, "key", "old").await;
        let (old, put) = (old.header("etag"), sse.writing(Request::put("key").body("new")));
        for (name, tag) in [("if-match", &*etag_of(b"other")), ("if-none-match", old), ("if-none-match", "*")]
        {
            bucket.send(put.clone().header(name, tag)).await.fails(412, "PreconditionFailed");
        }
        let new = bucket.send(put.header("if-match", old)).await.ok();
        bucket.send(Request::delete("key").header("if-match", old)).await.fails(412, "PreconditionFailed");
        sse.assert_holds(&bucket, "key", "new").await;
        bucket.send(Request::delete("key").header("if-match", new.header("etag"))).await.has_status(204);
    }
}

#[tokio::test]
async fn an_upload_in_parts_keeps_the_etags_and_checksums_of_its_parts() {
    let (bucket, sha) = (Bucket::new().await, Checksum::Sha256);
    let parts = [random_bytes(1, MIN_PART), random_bytes(2, 100)];
    for (sse, checksum) in ENCRYPTED.into_iter().zip([sha, CRC, sha]) {
        let upload = sse.start_upload(&bucket, "key", Some(checksum)).await;
        let chosen = sse.put_part(&upload, 1, &parts[0], checksum).await
            + &sse.put_part(&upload, 2, &parts[1], checksum).await;
        let page = bucket.send(sse.opening(upload.listing())).await.ok().xml();
        assert_eq!(
            page.texts(&format!("Part/{}", checksum.element())),
            parts.each_ref().map(|it| checksum.of(it))
        );
        assert!(page.texts("Part/ETag").iter().all(|etag| chosen.contains(etag)));

        let whole = if checksum == CRC { CRC.of(&parts.concat()) } else { sha.composite_of(&parts) };
        for _again in 0..2 {
            let done = sse.told(bucket.send(sse.opening(upload.completion(&chosen))).await).xml();
            assert_eq!(done.text(&checksum.element()), whole);
            assert_eq!(done.text("ETag") == multipart_etag_of(&parts), sse == Sse::S3);
            let read = sse.assert_holds(&bucket, "key", parts.concat()).await;
            assert_eq!((read.header("etag"), read.header(&checksum.header())), (done.text("ETag"), &*whole));
        }
        let part = Request::get("key").query("partNumber", 2).header("x-amz-checksum-mode", "ENABLED");
        let part = bucket.send(sse.opening(part)).await.has_body(&parts[1]);
        assert_eq!(part.header(&checksum.header()), checksum.of(&parts[1]));
    }
}

#[tokio::test]
async fn completing_needs_a_clients_key_only_for_checksums() {
    let (bucket, sse, data) = (Bucket::new().await, Sse::Customer(KEY), random_bytes(1, 100));
    let summed = sse.start_upload(&bucket, "summed", Some(CRC)).await;
    let part = sse.put_part(&summed, 1, &data, CRC).await;
    summed.complete(&part).await.fails(400, "InvalidRequest");
    bucket.send(summed.listing()).await.fails(400, "InvalidRequest");

    let upload = sse.start_upload(&bucket, "key", None).await;
    bucket.send(upload.part(1).body("plain")).await.fails(400, "InvalidRequest");
    let wrong = Sse::Customer(OTHER_KEY);
    bucket.send(wrong.opening(upload.part(1).body("other"))).await.fails(400, "InvalidArgument");
    let with_checksum = sse.put_part(&upload, 1, &data, CRC).await;
    upload.complete(&with_checksum).await.fails(400, "InvalidRequest");
    let page = upload.parts().await;
    assert_eq!(page.try_text("Part/ChecksumCRC64NVME"), None);
    let part = listed(1, page.text("Part/ETag"), "");
    bucket.send(wrong.opening(upload.completion(&part))).await.fails(400, "InvalidArgument");
    upload.complete(&part).await.ok();
    upload.complete(&part).await.ok();
    sse.assert_holds(&bucket, "key", data).await;
}

#[tokio::test]
async fn objects_and_parts_are_copied_between_any_two_kinds() {
    let (bucket, data) = (Bucket::new().await, random_bytes(1, 200 * KIB));
    let kinds = [&ENCRYPTED[..], &[Sse::Plain, Sse::Kms("other"), Sse::Customer(OTHER_KEY)]].concat();
    for &from in &kinds[..4] {
        let put = Request::put("source").body(data.clone()).header(&CRC.header(), CRC.of(&data));
        bucket.send(from.writing(put)).await.ok();
        for &to in &kinds {
            let copy = from.as_source(Request::put("copy").copy_of(&bucket.path("source")));
            let copied = to.told(bucket.send(to.writing(copy)).await).xml();
            let read = to.assert_holds(&bucket, "copy", &data).await;
            assert_eq!([copied.text(&CRC.element()), read.header(&CRC.header())], [&CRC.of(&data); 2]);
            assert_eq!(read.header("etag"), copied.text("ETag"));
            assert_eq!(read.header("etag") == etag_of(&data), matches!(to, Sse::Plain | Sse::S3));

            let upload = to.start_upload(&bucket, "parts", None).await;
            let part = upload
                .part(1)
                .copy_of(&bucket.path("source"))
                .header("x-amz-copy-source-range", "bytes=5-99999");
            let part = to.told(bucket.send(to.opening(from.as_source(part))).await).xml();
            upload.complete(&listed(1, part.text("ETag"), "")).await.ok();
            to.assert_holds(&bucket, "parts", &data[5..100_000]).await;
        }
    }
    let in_place = Request::put("source").copy_of(&bucket.path("source"));
    bucket.send(Sse::S3.writing(in_place)).await.ok();
    Sse::S3.assert_holds(&bucket, "source", &data).await;
}

#[tokio::test]
async fn bytes_are_shared_under_one_key_only_and_upkeep_needs_none() {
    let mut store = setup().disks(3).start();
    let (mut bucket, data) = (Bucket::on(&store).await, random_bytes(1, 2 * MIB));
    let kinds = [&ENCRYPTED[..], &[Sse::Plain, Sse::Kms("other"), Sse::Customer(OTHER_KEY)]].concat();
    for (number, sse) in kinds.iter().enumerate() {
        for (copy, added) in [("first", 2 * MIB..2 * MIB + 100 * KIB), ("second", 0..100 * KIB)] {
            let before = store.count("stored_bytes");
            sse.put(&bucket, &format!("{copy}-{number}"), data.clone()).await;
            let grown = store.count("stored_bytes").saturating_sub(before) as usize;
            assert!(added.contains(&grown), "the {copy} under {sse:?} took {grown} bytes");
        }
        bucket.send(Request::delete(format!("first-{number}"))).await.has_status(204);
    }
    bucket.send(Request::delete("second-5")).await.has_status(204);

    store.terminate();
    store.wipe_disk(0);
    store.restart();
    store.nodectl(&["wait"]).success();
    assert!(store.json(&["gc"])["freed_bytes"].as_u64().unwrap() >= MIB as u64);
    assert_eq!(store.json(&["verify"])["damaged_objects"], 0);
    bucket.client = store.client();
    for (number, sse) in kinds[..5].iter().enumerate() {
        sse.assert_holds(&bucket, &format!("second-{number}"), &data).await;
    }
}
