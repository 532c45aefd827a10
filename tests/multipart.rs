//! Uploading in parts: completing, retrying and aborting.

use futures::future::join_all;
use onefold_harness::{MIB, Request, etag_of, multipart_etag_of, random_bytes};

use crate::fixture::{Bucket, MIN_PART, Upload, part_xml, setup};

#[tokio::test]
async fn parts_sent_at_once_with_gaps_in_their_numbers_join_in_order() {
    let bucket = Bucket::with_old().await;
    let upload = bucket.start_upload("old").await;
    let parts = [random_bytes(1, 8 * MIB), random_bytes(2, 8 * MIB), random_bytes(3, 1)];
    let sends =
        [2, 256, 10_000].into_iter().zip(&parts).map(|(number, part)| upload.put_part(number, part.clone()));
    let listed = join_all(sends).await.concat();
    bucket.assert_old_stands().await;

    let result = upload.complete(&listed).await.ok().xml();
    let etag = multipart_etag_of(&parts);
    assert_eq!(["Bucket", "Key", "ETag"].map(|name| result.text(name)), [&bucket.name, "old", &etag]);
    assert_eq!(bucket.assert_holds("old", parts.concat()).await.header("etag"), etag);
    assert_eq!(bucket.list(&[]).await.text("Contents/Size"), (16 * MIB + 1).to_string());
}

#[tokio::test]
async fn a_single_part_may_be_empty() {
    let bucket = Bucket::new().await;
    let result = bucket.put_in_parts("key", &["".into()]).await;
    assert_eq!(result.text("ETag"), multipart_etag_of(&[""]));
    bucket.assert_holds("key", "").await;
}

#[tokio::test]
async fn a_part_sent_again_replaces_the_first() {
    let bucket = Bucket::new().await;
    let upload = bucket.start_upload("key").await;
    let first = upload.put_part(1, "first").await;
    let second = upload.put_part(1, "the second").await;
    assert_eq!(upload.parts().await.texts("Part/ETag"), [etag_of(b"the second")]);
    upload.complete(&first).await.fails(400, "InvalidPart");
    upload.complete(&second).await.ok();
    bucket.assert_holds("key", "the second").await;
}

#[tokio::test]
async fn parts_that_the_completion_leaves_out_are_dropped() {
    let bucket = Bucket::new().await;
    let upload = bucket.start_upload("key").await;
    upload.put_part(1, "before").await;
    upload.put_part(3, "after").await;
    upload.complete(&upload.put_part(2, "chosen").await).await.ok();
    bucket.assert_holds("key", "chosen").await;
}

#[tokio::test]
async fn a_completion_may_name_etags_without_quotes() {
    let bucket = Bucket::new().await;
    let upload = bucket.start_upload("key").await;
    upload.complete(&upload.put_part(1, "data").await.replace('"', "")).await.ok();
    bucket.assert_holds("key", "data").await;
}

#[tokio::test]
async fn a_completion_sent_twice_succeeds_twice() {
    let bucket = Bucket::new().await;
    let upload = bucket.start_upload("key").await;
    let part = upload.put_part(1, "data").await;
    let mut answers = join_all([upload.complete(&part), upload.complete(&part)]).await;
    answers.push(upload.complete(&part).await);
    for answer in answers {
        assert_eq!(answer.ok().xml().text("ETag"), multipart_etag_of(&["data"]));
    }
    bucket.assert_holds("key", "data").await;
}

#[tokio::test]
async fn a_late_second_completion_does_not_undo_a_newer_write() {
    let bucket = Bucket::new().await;
    let upload = bucket.start_upload("key").await;
    let part = upload.put_part(1, "data").await;
    upload.complete(&part).await.ok();
    bucket.put("key", "newer").await;
    upload.complete(&part).await;
    bucket.assert_holds("key", "newer").await;
}

#[tokio::test]
async fn a_bad_completion_changes_nothing_and_can_be_put_right() {
    let bucket = Bucket::with_old().await;
    let upload = bucket.start_upload("old").await;
    let large = random_bytes(4, MIN_PART);
    let one = upload.put_part(1, large.clone()).await;
    let two = upload.put_part(2, large.slice(1..)).await;
    let three = upload.put_part(3, "end").await;
    for (parts, code) in [
        (format!("{three}{one}"), "InvalidPartOrder"),
        (format!("{one}{one}"), "InvalidPartOrder"),
        (format!("{one}{two}{three}"), "EntityTooSmall"),
        (part_xml(1, b"other", ""), "InvalidPart"),
        (part_xml(4, b"end", ""), "InvalidPart"),
        (String::new(), "MalformedXML"),
        (format!("{one}<Part>"), "MalformedXML"),
    ] {
        upload.complete(&parts).await.fails(400, code);
        bucket.assert_old_stands().await;
    }
    upload.complete(&format!("{one}{three}")).await.ok();
    bucket.assert_holds("old", [&large[..], b"end"].concat()).await;
}

async fn assert_unknown(upload: &Upload<'_>) {
    for request in
        [upload.part(1).body("data"), upload.listing(), upload.completion(&part_xml(1, b"data", ""))]
    {
        upload.bucket.send(request).await.fails(404, "NoSuchUpload");
    }
}

#[tokio::test]
async fn an_aborted_upload_is_gone_and_leaves_the_object() {
    let bucket = Bucket::with_old().await;
    let upload = bucket.start_upload("old").await;
    upload.put_part(1, "data").await;
    upload.abort().await.has_status(204);
    assert_unknown(&upload).await;
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn an_upload_id_is_good_only_for_its_own_bucket_and_key() {
    let (bucket, other) = (Bucket::new().await, Bucket::new().await);
    let upload = bucket.start_upload("key").await;
    upload.put_part(1, "data").await;
    for (bucket, key, id) in
        [(&bucket, "key", "made-up"), (&bucket, "other", &upload.id), (&other, "key", &upload.id)]
    {
        let wrong = Upload { bucket, key: key.into(), id: id.into() };
        assert_unknown(&wrong).await;
        wrong.abort().await.fails(404, "NoSuchUpload");
    }
    assert_eq!(upload.parts().await.texts("Part/PartNumber"), ["1"]);
}

#[tokio::test]
async fn a_part_that_ends_after_the_abort_is_refused() {
    let bucket = Bucket::new().await;
    let upload = bucket.start_upload("key").await;
    let (mut wire, body) = bucket.begin(upload.part(1).header("expect", "100-continue").body("data")).await;
    wire.response().await.has_status(100);
    upload.abort().await.has_status(204);
    wire.send(&body).await;
    wire.response().await.fails(404, "NoSuchUpload");
}

#[tokio::test]
async fn a_completed_upload_takes_no_more_parts_and_aborting_it_keeps_the_object() {
    let bucket = Bucket::new().await;
    let upload = bucket.start_upload("key").await;
    upload.complete(&upload.put_part(1, "data").await).await.ok();
    bucket.send(upload.part(1).body("late")).await.fails(404, "NoSuchUpload");
    upload.abort().await;
    bucket.assert_holds("key", "data").await;
}

#[tokio::test]
async fn uploads_of_one_key_outlive_each_other_and_writes_to_it() {
    let bucket = Bucket::new().await;
    let (first, second) = (bucket.start_upload("key").await, bucket.start_upload("key").await);
    let parts = (first.put_part(1, "first").await, second.put_part(1, "second").await);
    bucket.put("key", "whole").await;
    bucket.send(Request::delete("key")).await.has_status(204);

    first.complete(&parts.0).await.ok();
    bucket.assert_holds("key", "first").await;
    second.complete(&parts.1).await.ok();
    bucket.assert_holds("key", "second").await;
}

#[tokio::test]
async fn an_upload_goes_on_after_the_store_is_killed() {
    let mut store = setup().start();
    let mut bucket = Bucket::on(&store).await;
    let data = random_bytes(5, MIN_PART);
    let upload = bucket.start_upload("key").await;
    let first = upload.put_part(1, data.clone()).await;
    let Upload { key, id, .. } = upload;

    store.restart();
    bucket.client = store.client();
    let upload = Upload { bucket: &bucket, key, id };
    upload.complete(&(first + &upload.put_part(2, "end").await)).await.ok();
    bucket.assert_holds("key", [&data[..], b"end"].concat()).await;
}
