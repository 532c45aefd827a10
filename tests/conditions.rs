//! Conditional reads and writes.

use futures::future::join_all;
use onefold_harness::{KIB, Request, Response, etag_of, random_bytes};

use crate::fixture::{Bucket, OLD};

const PAST: &str = "Sat, 01 Jan 2000 00:00:00 GMT";

fn lost(answer: Response) {
    answer.fails_with_one_of(&[(412, "PreconditionFailed"), (409, "ConditionalRequestConflict")]);
}

#[tokio::test]
async fn reads_and_copy_sources_follow_their_conditions() {
    let bucket = Bucket::with_old().await;
    let head = bucket.head("old").await;
    let (etag, modified, other) = (head.header("etag"), head.header("last-modified"), &*etag_of(b"other"));
    let cases: [(&[(&str, &str)], u16); 15] = [
        (&[("if-match", etag)], 200),
        (&[("if-match", etag.trim_matches('"'))], 200),
        (&[("if-match", "*")], 200),
        (&[("if-match", other)], 412),
        (&[("if-none-match", other)], 200),
        (&[("if-none-match", etag)], 304),
        (&[("if-none-match", "*")], 304),
        (&[("if-modified-since", PAST)], 200),
        (&[("if-modified-since", modified)], 304),
        (&[("if-unmodified-since", modified)], 200),
        (&[("if-unmodified-since", PAST)], 412),
        // An ETag outranks a date, and a failed match outranks "not modified".
        (&[("if-match", etag), ("if-unmodified-since", PAST)], 200),
        (&[("if-none-match", etag), ("if-modified-since", PAST)], 304),
        (&[("if-none-match", other), ("if-modified-since", modified)], 200),
        (&[("if-match", other), ("if-none-match", etag)], 412),
    ];
    for (conditions, status) in cases {
        let with = |request: Request, prefix: &str| {
            conditions
                .iter()
                .fold(request, |request, (name, value)| request.header(&format!("{prefix}{name}"), value))
        };
        for request in [Request::get("old"), Request::head("old")] {
            assert_eq!(bucket.send(with(request, "")).await.status, status, "{conditions:?}");
        }
        let copy =
            bucket.send(with(Request::put("copy").copy_of(&bucket.path("old")), "x-amz-copy-source-")).await;
        assert_eq!(copy.status, if status == 200 { 200 } else { 412 }, "a copy with {conditions:?}");
    }
}

#[tokio::test]
async fn not_modified_carries_the_etag() {
    let bucket = Bucket::with_old().await;
    let etag = etag_of(OLD.as_bytes());
    let answer = bucket.send(Request::get("old").header("if-none-match", &etag)).await.has_status(304);
    assert_eq!(answer.header("etag"), etag);
}

#[tokio::test]
async fn if_match_stops_a_ranged_download_when_the_object_changes() {
    let bucket = Bucket::with_old().await;
    let request =
        Request::get("old").header("range", "bytes=4-6").header("if-match", etag_of(OLD.as_bytes()));
    bucket.send(request.clone()).await.has_status(206).has_body(&OLD[4..7]);
    bucket.put("old", "the new object").await;
    bucket.send(request).await.fails(412, "PreconditionFailed");
}

#[tokio::test]
async fn if_match_on_a_missing_key_is_404() {
    let bucket = Bucket::new().await;
    for request in [Request::put("key").body("data"), Request::get("key")] {
        bucket.send(request.header("if-match", etag_of(b"any"))).await.fails(404, "NoSuchKey");
    }
    bucket.assert_lacks("key").await;
}

#[tokio::test]
async fn if_none_match_writes_only_where_no_object_is() {
    let bucket = Bucket::with_old().await;
    let request = Request::put("old").header("if-none-match", "*").body("new");
    bucket.send(request.clone()).await.fails(412, "PreconditionFailed");
    bucket.assert_old_stands().await;

    bucket.send(Request::delete("old")).await.has_status(204);
    bucket.send(request).await.ok();
    bucket.assert_holds("old", "new").await;
}

#[tokio::test]
async fn if_match_writes_only_over_that_etag() {
    let bucket = Bucket::with_old().await;
    let over = |data: &str| Request::put("old").header("if-match", etag_of(data.as_bytes())).body("new");
    bucket.send(over("other")).await.fails(412, "PreconditionFailed");
    bucket.assert_old_stands().await;
    bucket.send(over(OLD)).await.ok();
    bucket.assert_holds("old", "new").await;
}

#[tokio::test]
async fn copies_completions_and_deletes_follow_conditions_on_their_target() {
    let bucket = Bucket::with_old().await;
    bucket.put("source", "new").await;
    let upload = bucket.start_upload("old").await;
    let completion = upload.completion(&upload.put_part(1, "new").await);
    let copy = Request::put("old").copy_of(&bucket.path("source"));
    for request in [&copy, &completion] {
        bucket.send(request.clone().header("if-none-match", "*")).await.fails(412, "PreconditionFailed");
    }
    for request in [copy, completion, Request::delete("old")] {
        bucket.put("old", OLD).await;
        bucket
            .send(request.clone().header("if-match", etag_of(b"other")))
            .await
            .fails(412, "PreconditionFailed");
        bucket.assert_old_stands().await;
        let answer = bucket.send(request.header("if-match", etag_of(OLD.as_bytes()))).await;
        assert!(answer.is_success(), "{answer:?}");
    }
    bucket.assert_lacks("old").await;
}

#[tokio::test]
async fn a_condition_is_judged_when_the_upload_ends() {
    let bucket = Bucket::new().await;
    let request = Request::put("old").header("if-none-match", "*").header("expect", "100-continue");
    let (mut wire, body) = bucket.begin(request.body("late")).await;
    wire.response().await.has_status(100);
    bucket.put("old", OLD).await;
    wire.send(&body).await;
    lost(wire.response().await);
    bucket.assert_old_stands().await;
}

#[tokio::test]
async fn of_racing_creations_exactly_one_wins() {
    let bucket = Bucket::new().await;
    for (round, size) in [100, 200 * KIB].repeat(4).into_iter().enumerate() {
        let key = round.to_string();
        let bodies: Vec<_> = (0..12).map(|seed| random_bytes(seed, size)).collect();
        let create = Request::put(&key).header("if-none-match", "*");
        let answers =
            join_all(bodies.iter().map(|body| bucket.send(create.clone().body(body.clone())))).await;

        let (winners, losers): (Vec<_>, Vec<_>) =
            answers.into_iter().zip(&bodies).partition(|(a, _)| a.is_success());
        assert_eq!(winners.len(), 1);
        bucket.assert_holds(&key, winners[0].1).await;
        losers.into_iter().for_each(|(answer, _)| lost(answer));
    }
}

#[tokio::test]
async fn a_counter_raised_by_racing_if_match_writes_loses_no_step() {
    let bucket = Bucket::new().await;
    bucket.put("counter", "0").await;
    let raise = || async {
        loop {
            let seen = bucket.send(Request::get("counter")).await.ok();
            let next = (seen.text().parse::<u32>().unwrap() + 1).to_string();
            let answer =
                bucket.send(Request::put("counter").header("if-match", seen.header("etag")).body(next)).await;
            if answer.is_success() {
                return;
            }
            lost(answer);
        }
    };
    for _ in 0..5 {
        join_all((0..6).map(|_| raise())).await;
    }
    bucket.assert_holds("counter", "30").await;
}
