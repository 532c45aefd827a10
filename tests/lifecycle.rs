//! Lifecycle rules. A real process cannot be made to age, so the tests of `objects` have those that count days.

use std::time::Duration;

use onefold_harness::{PATIENCE, Request};

use crate::fixture::{Bucket, setting};

const ON: &str = "<Status>Enabled</Status>";
const DAY: &str = "<Expiration><Days>1</Days></Expiration>";
const TAG: &str = "<Tag><Key>a</Key><Value>b</Value></Tag>";
const ABORT: &str = "<AbortIncompleteMultipartUpload><DaysAfterInitiation>1</DaysAfterInitiation></AbortIncompleteMultipartUpload>";
const MARKERS: &str = "<Expiration><ExpiredObjectDeleteMarker>true</ExpiredObjectDeleteMarker></Expiration>";

fn spelt(rules: &[String]) -> String {
    rules.iter().map(|rule| format!("<Rule>{rule}</Rule>")).collect()
}

fn configuration(rules: &[String]) -> Request {
    setting("", "lifecycle", "LifecycleConfiguration", &spelt(rules))
}

fn at(date: &str) -> String {
    format!("<Expiration><Date>{date}:00:00.000Z</Date></Expiration>")
}

fn keeping(count: u32) -> String {
    let content = format!(
        "<NoncurrentDays>2</NoncurrentDays><NewerNoncurrentVersions>{count}</NewerNoncurrentVersions>"
    );
    format!("<NoncurrentVersionExpiration>{content}</NoncurrentVersionExpiration>")
}

fn sizes(above: i64, below: i64) -> String {
    format!(
        "<ObjectSizeGreaterThan>{above}</ObjectSizeGreaterThan><ObjectSizeLessThan>{below}</ObjectSizeLessThan>"
    )
}

#[tokio::test]
async fn rules_come_back_as_they_were_spelt() {
    let bucket = Bucket::new().await;
    let rules = [
        format!("<ID>&lt;bare&gt;</ID><Prefix></Prefix><Status>Disabled</Status>{DAY}"),
        format!("<ID>all</ID><Filter></Filter>{ON}{MARKERS}{}{ABORT}", keeping(100)),
        format!("<ID>tag</ID><Filter>{TAG}</Filter>{ON}{}", at("2200-01-01T00")),
        format!(
            "<ID>and</ID><Filter><And><Prefix>&amp;</Prefix>{TAG}{}</And></Filter>{ON}{DAY}",
            sizes(1, 9)
        ),
    ];
    bucket.send(configuration(&rules)).await.ok();
    let stored = bucket.send(Request::get("").query("lifecycle", "")).await.ok();
    assert!(stored.text().contains(&spelt(&rules)), "{}", stored.text());
    bucket.send(Request::delete("").query("lifecycle", "")).await.has_status(204);
    bucket.send(Request::get("").query("lifecycle", "")).await.fails(404, "NoSuchLifecycleConfiguration");
}

#[tokio::test]
async fn a_rule_that_aws_would_refuse_is_refused_and_the_old_ones_stand() {
    let bucket = Bucket::new().await;
    let good = format!("<ID>good</ID><Filter/>{ON}{DAY}");
    bucket.send(configuration(std::slice::from_ref(&good))).await.ok();
    let transition = "<Transition><Days>30</Days><StorageClass>GLACIER</StorageClass></Transition>";
    for (rule, code) in [
        (format!("{ON}{DAY}"), "MalformedXML"),
        (format!("<Prefix>a</Prefix><Filter/>{ON}{DAY}"), "MalformedXML"),
        (format!("<Filter><Prefix>a</Prefix>{TAG}</Filter>{ON}{DAY}"), "MalformedXML"),
        (format!("<Filter><Suffix>a</Suffix></Filter>{ON}{DAY}"), "MalformedXML"),
        (format!("<Filter/>{ON}<Expiration/>"), "MalformedXML"),
        (format!("<Filter/>{ON}"), "InvalidRequest"),
        (format!("<Filter>{TAG}</Filter>{ON}{ABORT}"), "InvalidRequest"),
        (format!("<Filter>{TAG}</Filter>{ON}{MARKERS}"), "InvalidRequest"),
        (format!("<Prefix/>{ON}{}", keeping(1)), "InvalidRequest"),
        (format!("<Filter/>{ON}{}", keeping(101)), "InvalidArgument"),
        (format!("<Filter/>{ON}{}", DAY.replace('1', "0")), "InvalidArgument"),
        (format!("<Filter/>{ON}{}", at("2200-01-01T01")), "InvalidArgument"),
        (format!("<Filter><And>{}</And></Filter>{ON}{DAY}", sizes(9, 9)), "InvalidArgument"),
        (good.clone(), "InvalidArgument"),
        (format!("<Filter/>{ON}{DAY}{transition}"), "InvalidStorageClass"),
    ] {
        assert_eq!(
            bucket.send(configuration(&[good.clone(), rule.clone()])).await.code().unwrap_or_default(),
            code,
            "{rule}"
        );
    }
    let long = format!("<Prefix>{}</Prefix>{ON}{DAY}", "p".repeat(1024));
    bucket.send(configuration(&vec![long; 129])).await.fails(400, "InvalidRequest");
    assert_eq!(bucket.list(&[("lifecycle", "")]).await.texts("Rule/ID"), ["good"]);
}

#[tokio::test]
async fn answers_tell_when_an_object_or_an_upload_will_go() {
    let bucket = Bucket::new().await;
    let rules = [
        format!("<ID>late</ID><Prefix>a</Prefix>{ON}{}{ABORT}", at("2300-01-01T00")),
        format!("<ID>\"é</ID><Filter>{TAG}</Filter>{ON}{}", at("2200-01-01T00")),
    ];
    bucket.send(configuration(&rules)).await.ok();
    let put = bucket.send(Request::put("a").header("x-amz-tagging", "a=b")).await.ok();
    let copy = bucket.send(Request::put("copy").copy_of(&bucket.path("a"))).await.ok();
    let upload = bucket.start_upload_with("a", &[("x-amz-tagging", "a=b")]).await;
    for answer in
        [bucket.send(Request::post("a").query("uploads", "")).await, bucket.send(upload.listing()).await]
    {
        assert!(answer.header("x-amz-abort-date").ends_with(" 00:00:00 GMT"));
        assert_eq!(answer.header("x-amz-abort-rule-id"), "late");
    }
    let completed = upload.complete(&upload.put_part(1, "part").await).await.ok();
    for answer in [put, copy, completed, bucket.head("a").await] {
        let expected = r#"expiry-date="Wed, 01 Jan 2200 00:00:00 GMT", rule-id="%22%C3%A9""#;
        assert_eq!(answer.header("x-amz-expiration"), expected);
    }
    assert_eq!(bucket.put("b", "").await.try_header("x-amz-expiration"), None);
}

#[tokio::test]
async fn a_date_that_has_passed_expires_what_its_rule_covers() {
    let bucket = Bucket::with_keys(&["kept", "logs/1", "logs/2"]).await;
    bucket.send(configuration(&[format!("<Prefix>logs/</Prefix>{ON}{}", at("2001-01-01T00"))])).await.ok();
    let expired = async {
        while bucket.keys().await != ["kept"] {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(PATIENCE, expired).await.unwrap();
}
