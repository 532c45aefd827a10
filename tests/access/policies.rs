//! Bucket policies, and what their conditions see of a request.

use super::*;
use crate::fixture::delete_objects;

pub fn when(statement: Value, operator: &str, key: &str, value: &str) -> Value {
    with(statement, "Condition", json!({ operator: { key: value } }))
}

#[tokio::test]
async fn a_policy_comes_back_as_given_and_a_bad_one_leaves_it_in_place() {
    let Scene { owner, other, .. } = &Scene::new().await;
    let get = || Request::get("").query("policy", "");
    owner.send(get()).await.fails(404, "NoSuchBucketPolicy");
    let text = format!(" {:#}\n", json!({ "Id": "<é>", "Statement": allow(&other.id, &["s3:GetObject"]) }));
    owner.may(setting("", "policy", &text)).await;

    let everything = || allow("*", &["s3:*"]);
    for request in [
        setting("", "policy", "{"),
        put_policy(when(everything(), "StringEquals", "aws:SourceVpc", "vpc")),
        put_policy(when(everything(), "StringSounds", "s3:prefix", "a")),
        put_policy(allow("000000000099", &["s3:*"])),
        put_policy(with(everything(), "Resource", json!("arn:aws:s3:::another/*"))),
        put_policy(with(everything(), "Sid", json!("x".repeat(20 << 10)))),
    ] {
        owner.send(request).await.fails(400, "MalformedPolicy");
    }
    owner.may(get()).await.has_body(&text);
    other.may(Request::get("old")).await;

    owner.may(put_policy(deny(&["s3:*"]))).await;
    owner.may_not(Request::get("old")).await;
    owner.may(Request::delete("").query("policy", "")).await;
    owner.may(Request::get("old")).await;
}

#[tokio::test]
async fn conditions_see_what_the_request_has() {
    let Scene { owner, other, .. } = &Scene::new().await;
    let (get, list, put) = (|| Request::get("old"), || Request::get(""), || Request::put("new").body("new"));
    let copy = |source| Request::put("new").header("x-amz-copy-source", source);
    let arn = format!("arn:aws:iam::{}:root", other.id);
    for (operator, key, value, passing, failing) in [
        ("IpAddress", "aws:SourceIp", "127.0.0.0/8", Some(get()), None),
        ("IpAddress", "aws:SourceIp", "10.0.0.0/8", None, Some(get().header("x-forwarded-for", "10.0.0.1"))),
        ("Bool", "aws:SecureTransport", "true", None, Some(get())),
        ("DateGreaterThan", "aws:CurrentTime", "2020-01-01", Some(get()), None),
        ("DateLessThan", "aws:CurrentTime", "2020-01-01", None, Some(get())),
        ("ArnEquals", "aws:PrincipalArn", &arn, Some(get()), None),
        ("StringEquals", "s3:ResourceAccount", &other.id, None, Some(get())),
        ("StringLike", "aws:Referer", "*.test/*", Some(get().header("referer", "a.test/b")), Some(get())),
        ("StringLike", "aws:UserAgent", "restic*", Some(get().header("user-agent", "restic/1")), Some(get())),
        ("StringEquals", "s3:signatureversion", "AWS4-HMAC-SHA256", Some(get()), None),
        ("StringEquals", "s3:VersionId", "null", Some(get().query("versionId", "null")), Some(get())),
        ("NumericLessThan", "s3:max-keys", "10", Some(list().query("max-keys", 9)), Some(list())),
        ("StringEquals", "s3:x-amz-acl", "private", Some(put().header("x-amz-acl", "private")), Some(put())),
        ("Null", "s3:x-amz-storage-class", "false", None, Some(put().header("x-amz-storage-class", ""))),
        (
            "StringEquals",
            "s3:RequestObjectTag/a",
            "b c",
            Some(put().header("x-amz-tagging", "a=b%20c")),
            Some(put()),
        ),
        (
            "StringEquals",
            "s3:RequestObjectTag/a",
            "b",
            Some(tagging("old", "a", "b")),
            Some(tagging("old", "a", "c")),
        ),
        ("StringNotEquals", "s3:x-amz-copy-source", "shared/old", Some(put()), Some(copy("/shared/%6fld"))),
    ] {
        owner.may(put_policy(when(allow("*", &["s3:*"]), operator, key, value))).await;
        for (request, status) in [(passing, 200), (failing, 403)] {
            let Some(request) = request else { continue };
            assert_eq!(other.send(request).await.status, status, "{operator} {key} {value}");
        }
    }
}

#[tokio::test]
async fn a_versions_own_tags_decide_reading_copying_and_amending_it() {
    let Scene { owner, other, .. } = &Scene::new().await;
    let open = when(
        allow("*", &["s3:Get*", "s3:PutObjectTagging"]),
        "StringEquals",
        "s3:ExistingObjectTag/open",
        "yes",
    );
    owner.may(put_policy(open)).await;
    other.send_as_is(Request::put("/theirs")).await.ok();
    let copy = || Request::put("/theirs/copy").copy_of("/shared/old");
    other.may_not(Request::get("old")).await;
    other.may_not(tagging("old", "open", "yes")).await;
    other.send_as_is(copy()).await.fails(403, "AccessDenied");

    owner.may(tagging("old", "open", "yes")).await;
    other.may(Request::get("old")).await.has_body("old");
    other.send_as_is(copy()).await.ok();
    other.may(tagging("old", "open", "no")).await;
    other.may_not(Request::get("old")).await;
    other.may_not(tagging("old", "open", "yes")).await;
}

#[tokio::test]
async fn only_those_who_may_list_learn_that_a_key_is_absent() {
    let Scene { owner, other, .. } = &Scene::new().await;
    owner.may(versioning("Enabled")).await;
    let marker = owner.may(Request::delete("old")).await.header("x-amz-version-id").to_owned();
    let reads = [Request::get("absent"), Request::get("old"), Request::get("old").query("versionId", marker)];
    for (actions, statuses) in
        [(&["s3:Get*"][..], [403; 3]), (&["s3:Get*", "s3:ListBucket"], [404, 404, 405])]
    {
        owner.may(put_policy(allow(&other.id, actions))).await;
        for (request, status) in reads.iter().zip(statuses) {
            let response = other.send(request.clone()).await.has_status(status);
            assert!(status != 403 || response.try_header("x-amz-delete-marker").is_none());
        }
    }
}

#[tokio::test]
async fn headers_that_ask_for_more_need_more() {
    let Scene { owner, other, .. } = &Scene::new().await;
    for request in [versioning("Enabled"), enable_lock(), tagging("old", "a", "b")] {
        owner.may(request).await;
    }
    let put = || Request::put("new").body("new");
    let named = "<Object><Key>new</Key><VersionId>null</VersionId></Object>";
    for (request, actions) in [
        (put().header("x-amz-tagging", "a=b"), &["s3:PutObject", "s3:PutObjectTagging"][..]),
        (put().header("x-amz-acl", "public-read"), &["s3:PutObject", "s3:PutObjectAcl"]),
        (locked(put()), &["s3:PutObject", "s3:PutObjectRetention"]),
        (put().header("x-amz-object-lock-legal-hold", "ON"), &["s3:PutObject", "s3:PutObjectLegalHold"]),
        (put().header("if-match", "*"), &["s3:PutObject", "s3:GetObject"]),
        (
            Request::put("new").copy_of("/shared/old"),
            &["s3:PutObject", "s3:GetObject", "s3:PutObjectTagging", "s3:GetObjectTagging"],
        ),
        (
            Request::put("new").copy_of("/shared/old"),
            &["s3:PutObject", "s3:GetObject", "s3:GetObjectTagging", "s3:PutObjectTagging"],
        ),
        (bypassing(retention("old", 2090)), &["s3:PutObjectRetention", "s3:BypassGovernanceRetention"]),
        (bypassing(Request::delete("new")), &["s3:DeleteObject", "s3:BypassGovernanceRetention"]),
        (
            bypassing(delete_objects(&[""; 0], named)),
            &["s3:DeleteObjectVersion", "s3:BypassGovernanceRetention"],
        ),
    ] {
        owner.may(put_policy(allow(&other.id, &actions[..actions.len() - 1]))).await;
        assert!(other.send(request.clone()).await.text().contains("AccessDenied"), "{actions:?}");
        owner.may(put_policy(allow(&other.id, actions))).await;
        assert!(!other.may(request).await.text().contains("AccessDenied"), "{actions:?}");
    }

    for (actions, shown) in [("s3:GetObject", false), ("s3:Get*", true)] {
        owner.may(put_policy(allow(&other.id, &[actions]))).await;
        let answer = other.may(Request::get("old")).await;
        for header in ["x-amz-tagging-count", "x-amz-object-lock-mode"] {
            assert_eq!(answer.try_header(header).is_some(), shown, "{header}");
        }
    }

    let too_long = when(
        deny(&["s3:PutObjectRetention"]),
        "DateGreaterThan",
        "s3:object-lock-retain-until-date",
        "2095-01-01",
    );
    owner.may(put_policy(too_long)).await;
    owner.may_not(retention("old", 2096)).await;
    owner.may(retention("old", 2094)).await;
}

#[tokio::test]
async fn an_upload_is_judged_as_it_was_described_and_only_its_initiator_or_the_owner_goes_on_with_it() {
    let Scene { owner, other, anonymous, .. } = &Scene::new().await;
    let undescribed = when(deny(&["s3:PutObject"]), "Null", "s3:x-amz-acl", "true");
    owner.may(put_policy(json!([allow("*", &["s3:PutObject"]), undescribed]))).await;
    other.may_not(Request::post("new").query("uploads", "")).await;
    let upload =
        other.start_upload(Request::post("new").header("x-amz-acl", "bucket-owner-full-control")).await;
    other.may(part("new", &upload).body("part")).await;
    anonymous.may_not(part("new", &upload).body("evil")).await;
    anonymous.may_not(completion("new", &upload)).await;
    other.may(completion("new", &upload)).await;
    owner.may(Request::get("new")).await.has_body("part");
}

#[tokio::test]
async fn a_bucket_of_an_unexpected_owner_is_refused() {
    let Scene { owner, other, .. } = &Scene::new().await;
    let copy = Request::put("new").copy_of("/shared/old");
    for (request, header) in
        [(Request::get("old"), "x-amz-expected-bucket-owner"), (copy, "x-amz-source-expected-bucket-owner")]
    {
        owner.may_not(request.clone().header(header, &other.id)).await;
        owner.may(request.header(header, &owner.id)).await;
    }
}

#[tokio::test]
async fn an_upload_under_way_is_stopped_by_a_policy_that_comes_before_its_end() {
    let Scene { owner, .. } = &Scene::new().await;
    let request = Request::put("old").header("expect", "100-continue").body("new").in_bucket(BUCKET);
    let (mut wire, body) = owner.client.begin(request).await;
    wire.response().await.has_status(100);
    owner.may(put_policy(deny(&["s3:PutObject"]))).await;
    wire.send(&body).await;
    wire.response().await.fails(403, "AccessDenied");
    owner.may(Request::get("old")).await.has_body("old");
}
