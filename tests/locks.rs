//! Object Lock.

use std::time::Duration;

use onefold_harness::{Request, now, wait_for};

use crate::fixture::{Bucket, VERSION_ID, setting, setup, with_document};

const MODE: &str = "x-amz-object-lock-mode";
const UNTIL: &str = "x-amz-object-lock-retain-until-date";
const HOLD: &str = "x-amz-object-lock-legal-hold";
const BYPASS: &str = "x-amz-bypass-governance-retention";

fn configuration(default: &str) -> Request {
    let rule = format!("<Rule><DefaultRetention>{default}</DefaultRetention></Rule>");
    let content = format!(
        "<ObjectLockEnabled>Enabled</ObjectLockEnabled>{}",
        if default.is_empty() { "" } else { &rule }
    );
    setting("", "object-lock", "ObjectLockConfiguration", &content)
}

fn locked(request: Request, mode: &str, year: u32) -> Request {
    request.header(MODE, mode).header(UNTIL, format!("{year}-01-01T00:00:00Z"))
}

fn retention(mode: &str, year: u32) -> Request {
    let content = format!("<Mode>{mode}</Mode><RetainUntilDate>{year}-01-01T00:00:00Z</RetainUntilDate>");
    setting("key", "retention", "Retention", &content)
}

fn hold(status: &str) -> Request {
    setting("key", "legal-hold", "LegalHold", &format!("<Status>{status}</Status>"))
}

fn delete(id: &str) -> Request {
    Request::delete("key").query("versionId", id)
}

async fn lockable() -> Bucket {
    let bucket = Bucket::versioned().await;
    bucket.send(configuration("")).await.ok();
    bucket
}

#[tokio::test]
async fn nothing_removes_a_version_under_compliance() {
    let mut store = setup().start();
    let mut bucket = Bucket::on(&store).await;
    bucket.send(Request::delete("")).await.has_status(204);
    bucket.send(Request::put("").header("x-amz-bucket-object-lock-enabled", "true")).await.ok();
    let body = onefold_harness::random_bytes(1, 1 << 20);
    let made = bucket.send(locked(Request::put("key").body(body.clone()), "COMPLIANCE", 2200)).await.ok();
    let id = made.header(VERSION_ID);
    bucket.send(retention("COMPLIANCE", 2201)).await.ok();

    let cleared = setting("key", "retention", "Retention", "");
    for request in [delete(id), retention("COMPLIANCE", 2200), retention("GOVERNANCE", 2300), cleared] {
        bucket.send(request.header(BYPASS, "true")).await.fails(403, "AccessDenied");
    }
    let batch = format!("<Delete><Object><Key>key</Key><VersionId>{id}</VersionId></Object></Delete>");
    let batch = with_document(Request::post("").query("delete", "").header(BYPASS, "true"), batch);
    assert_eq!(bucket.send(batch).await.ok().xml().text("Error/Code"), "AccessDenied");
    let suspend = setting("", "versioning", "VersioningConfiguration", "<Status>Suspended</Status>");
    bucket.send(suspend).await.fails(409, "InvalidBucketState");
    bucket.put("key", "a new version").await;
    bucket.send(Request::delete("key")).await.has_status(204);
    bucket.send(Request::delete("")).await.fails(409, "BucketNotEmpty");
    store.json(&["gc"]);
    store.restart();
    bucket.client = store.client();

    bucket.send(delete(id)).await.fails(403, "AccessDenied");
    let read = bucket.send(Request::get("key").query("versionId", id)).await.ok().has_body(body);
    assert_eq!([read.header(MODE), read.header(UNTIL)], ["COMPLIANCE", "2201-01-01T00:00:00.000Z"]);
}

#[tokio::test]
async fn governance_yields_to_a_bypass_and_a_legal_hold_does_not() {
    let bucket = lockable().await;
    let made = bucket.send(locked(Request::put("key"), "GOVERNANCE", 2200).header(HOLD, "ON")).await.ok();
    let id = made.header(VERSION_ID);
    bucket.send(retention("GOVERNANCE", 2100)).await.fails(403, "AccessDenied");
    bucket.send(retention("GOVERNANCE", 2100).header(BYPASS, "true")).await.ok();
    let stored = bucket.send(Request::get("key").query("retention", "")).await.ok().xml();
    assert_eq!(stored.text("RetainUntilDate"), "2100-01-01T00:00:00.000Z");
    bucket.send(delete(id).header(BYPASS, "true")).await.fails(403, "AccessDenied");
    bucket.send(hold("OFF")).await.ok();
    assert_eq!(
        bucket.send(Request::get("key").query("legal-hold", "")).await.ok().xml().text("Status"),
        "OFF"
    );
    bucket.send(delete(id).header(BYPASS, "false")).await.fails(403, "AccessDenied");
    bucket.send(delete(id).header(BYPASS, "true")).await.has_status(204);
}

#[tokio::test]
async fn the_default_binds_every_new_version_that_has_no_retention_of_its_own() {
    let bucket = lockable().await;
    bucket.put("before", "").await;
    bucket.send(configuration("<Mode>COMPLIANCE</Mode><Days>2</Days>")).await.ok();
    assert_eq!(bucket.list(&[("object-lock", "")]).await.text("Rule/DefaultRetention/Days"), "2");
    bucket.send(locked(Request::put("own"), "GOVERNANCE", 2200).header(HOLD, "ON")).await.ok();
    bucket.put("put", "").await;
    bucket.send(Request::put("copy").copy_of(&bucket.path("own"))).await.ok();
    bucket.put_in_parts("parts", &["part".into()]).await;
    for key in ["put", "copy", "parts"] {
        let head = bucket.head(key).await;
        let left = humantime::parse_rfc3339(head.header(UNTIL)).unwrap().duration_since(now()).unwrap();
        assert_eq!(
            (head.header(MODE), head.try_header(HOLD), (left.as_secs() + 1800) / 3600),
            ("COMPLIANCE", None, 48)
        );
    }
    assert_eq!(bucket.head("own").await.header(MODE), "GOVERNANCE");
    bucket
        .send(Request::get("before").query("retention", ""))
        .await
        .fails(404, "NoSuchObjectLockConfiguration");
}

#[tokio::test]
async fn a_retention_ends_at_its_date() {
    let bucket = lockable().await;
    let until = now() + Duration::from_secs(3);
    let put =
        Request::put("key").header(MODE, "COMPLIANCE").header(UNTIL, humantime::format_rfc3339_millis(until));
    let made = bucket.send(put).await.ok();
    while bucket.send(delete(made.header(VERSION_ID))).await.status == 403 {
        assert!(now() < until + Duration::from_secs(10));
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert!(now() + Duration::from_millis(1) >= until && bucket.version_ids().await.is_empty());
}

#[tokio::test]
async fn a_lock_that_would_not_hold_is_refused() {
    let bucket = Bucket::with_keys(&["key"]).await;
    bucket.send(configuration("")).await.fails(409, "InvalidBucketState");
    bucket
        .send(Request::get("").query("object-lock", ""))
        .await
        .fails(404, "ObjectLockConfigurationNotFoundError");
    let writes = [
        Request::put("new"),
        Request::post("new").query("uploads", ""),
        Request::put("new").copy_of(&bucket.path("key")),
    ];
    let asks =
        writes.iter().flat_map(|it| [locked(it.clone(), "COMPLIANCE", 2200), it.clone().header(HOLD, "ON")]);
    for request in asks.chain([retention("COMPLIANCE", 2200), hold("ON")]) {
        bucket.send(request).await.fails(400, "InvalidRequest");
    }

    bucket.set_versioning("Enabled").await;
    bucket.send(configuration("")).await.ok();
    for write in writes {
        let (past, unknown) =
            (locked(write.clone(), "COMPLIANCE", 2001), locked(write.clone(), "STRICT", 2200));
        for request in [past, unknown, write.clone().header(MODE, "COMPLIANCE"), write.header(HOLD, "yes")] {
            bucket.send(request).await.fails(400, "InvalidArgument");
        }
    }
    bucket.send(retention("COMPLIANCE", 2001)).await.fails(400, "InvalidArgument");
    for (period, code) in [("<Years>101</Years>", "InvalidRetentionPeriod"), ("", "MalformedXML")] {
        bucket.send(configuration(&format!("<Mode>GOVERNANCE</Mode>{period}"))).await.fails(400, code);
    }
    assert_eq!(bucket.keys().await, ["key"]);
}

#[test]
fn only_todays_date_confirms_the_clock() {
    let today = humantime::format_rfc3339(now()).to_string();
    for (date, answer) in [(&today[..10], "goes by the clocks"), ("2001-01-01", "the clocks say another day")]
    {
        let store = setup().args(&["--confirm-date", date]).start();
        wait_for(answer, || store.log().contains(answer).then_some(()));
    }
}
