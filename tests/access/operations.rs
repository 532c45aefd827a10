//! Every operation, tried by everybody. The table must have a row for each one that the store has.

use std::collections::BTreeSet;

use onefold_harness::{Form, Version};

use super::*;
use crate::fixture::delete_objects;

/// The presets that allow an operation.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Needs {
    Reading,
    Adding,
    Everything,
}
use Needs::{Adding, Everything, Reading};

/// An operation, its action, and a request that the owner would get done in a bucket from [`furnish`].
type Row = (&'static str, &'static str, Needs, Request);

#[rustfmt::skip]
fn rows(upload: &str) -> Vec<Row> {
    let get = |key, resource| Request::get(key).query(resource, "");
    let delete = |key, resource| Request::delete(key).query(resource, "");
    let source = "/source/public";
    let hold = "<LegalHold><Status>OFF</Status></LegalHold>";
    let rule = "<Rule><Filter/><Status>Enabled</Status><Expiration><Days>1</Days></Expiration></Rule>";
    let lifecycle = format!("<LifecycleConfiguration>{rule}</LifecycleConfiguration>");
    let rule = "<CORSRule><AllowedMethod>GET</AllowedMethod><AllowedOrigin>*</AllowedOrigin></CORSRule>";
    let cors = format!("<CORSConfiguration>{rule}</CORSConfiguration>");
    let rule = "<ApplyServerSideEncryptionByDefault><SSEAlgorithm>AES256</SSEAlgorithm></ApplyServerSideEncryptionByDefault>";
    let encryption = format!("<ServerSideEncryptionConfiguration><Rule>{rule}</Rule></ServerSideEncryptionConfiguration>");
    vec![
        ("HeadBucket", "ListBucket", Reading, Request::head("")),
        ("GetBucketLocation", "GetBucketLocation", Reading, get("", "location")),
        ("ListObjects", "ListBucket", Reading, Request::get("")),
        ("ListObjectsV2", "ListBucket", Reading, Request::get("").query("list-type", 2)),
        ("ListObjectVersions", "ListBucketVersions", Reading, get("", "versions")),
        ("ListMultipartUploads", "ListBucketMultipartUploads", Reading, get("", "uploads")),
        ("GetObject", "GetObject", Reading, Request::get("old")),
        ("HeadObject", "GetObject", Reading, Request::head("old")),
        ("GetObjectAttributes", "GetObject", Reading, get("old", "attributes").header("x-amz-object-attributes", "ETag")),
        ("GetObject", "GetObjectVersion", Reading, Request::get("old").query("versionId", "null")),
        ("PutObject", "PutObject", Adding, Request::put("new").body("new")),
        ("CopyObject", "PutObject", Adding, Request::put("new").copy_of(source)),
        ("CreateMultipartUpload", "PutObject", Adding, Request::post("new").query("uploads", "")),
        ("UploadPart", "PutObject", Adding, part("new", upload).body("part")),
        ("UploadPartCopy", "PutObject", Adding, part("new", upload).copy_of(source)),
        ("ListParts", "ListMultipartUploadParts", Reading, Request::get("new").query("uploadId", upload)),
        ("CompleteMultipartUpload", "PutObject", Adding, completion("new", upload)),
        ("AbortMultipartUpload", "AbortMultipartUpload", Adding, Request::delete("new").query("uploadId", upload)),
        ("DeleteObject", "DeleteObject", Everything, Request::delete("new")),
        ("DeleteObject", "DeleteObjectVersion", Everything, Request::delete("new").query("versionId", "null")),
        ("DeleteObjects", "DeleteObject", Everything, delete_objects(&["new"], "")),
        ("GetObjectAcl", "GetObjectAcl", Reading, get("old", "acl")),
        ("GetObjectAcl", "GetObjectVersionAcl", Reading, get("old", "acl").query("versionId", "null")),
        ("PutObjectAcl", "PutObjectAcl", Everything, canned("old", "private")),
        ("PutObjectAcl", "PutObjectVersionAcl", Everything, canned("old", "private").query("versionId", "null")),
        ("PutObjectTagging", "PutObjectTagging", Everything, tagging("old", "a", "b")),
        ("PutObjectTagging", "PutObjectVersionTagging", Everything, tagging("old", "a", "b").query("versionId", "null")),
        ("GetObjectTagging", "GetObjectTagging", Reading, get("old", "tagging")),
        ("GetObjectTagging", "GetObjectVersionTagging", Reading, get("old", "tagging").query("versionId", "null")),
        ("DeleteObjectTagging", "DeleteObjectTagging", Everything, delete("old", "tagging")),
        ("DeleteObjectTagging", "DeleteObjectVersionTagging", Everything, delete("old", "tagging").query("versionId", "null")),
        ("PutObjectRetention", "PutObjectRetention", Adding, retention("old", 2090)),
        ("GetObjectRetention", "GetObjectRetention", Reading, get("old", "retention")),
        ("PutObjectLegalHold", "PutObjectLegalHold", Everything, setting("old", "legal-hold", hold)),
        ("GetObjectLegalHold", "GetObjectLegalHold", Reading, get("old", "legal-hold")),
        ("PutObjectLockConfiguration", "PutBucketObjectLockConfiguration", Everything, enable_lock()),
        ("GetObjectLockConfiguration", "GetBucketObjectLockConfiguration", Reading, get("", "object-lock")),
        ("PutBucketVersioning", "PutBucketVersioning", Everything, versioning("Enabled")),
        ("GetBucketVersioning", "GetBucketVersioning", Reading, get("", "versioning")),
        ("PutBucketLifecycleConfiguration", "PutLifecycleConfiguration", Everything, setting("", "lifecycle", lifecycle)),
        ("GetBucketLifecycleConfiguration", "GetLifecycleConfiguration", Reading, get("", "lifecycle")),
        ("DeleteBucketLifecycle", "PutLifecycleConfiguration", Everything, delete("", "lifecycle")),
        ("PutBucketTagging", "PutBucketTagging", Everything, tagging("", "a", "b")),
        ("GetBucketTagging", "GetBucketTagging", Reading, get("", "tagging")),
        ("DeleteBucketTagging", "PutBucketTagging", Everything, delete("", "tagging")),
        ("PutBucketCors", "PutBucketCORS", Everything, setting("", "cors", cors)),
        ("GetBucketCors", "GetBucketCORS", Reading, get("", "cors")),
        ("DeleteBucketCors", "PutBucketCORS", Everything, delete("", "cors")),
        ("PutBucketEncryption", "PutEncryptionConfiguration", Everything, setting("", "encryption", encryption)),
        ("GetBucketEncryption", "GetEncryptionConfiguration", Reading, get("", "encryption")),
        ("DeleteBucketEncryption", "PutEncryptionConfiguration", Everything, delete("", "encryption")),
        ("PutBucketAcl", "PutBucketAcl", Everything, canned("", "private")),
        ("GetBucketAcl", "GetBucketAcl", Reading, get("", "acl")),
        ("PutBucketOwnershipControls", "PutBucketOwnershipControls", Everything, ownership("ObjectWriter")),
        ("GetBucketOwnershipControls", "GetBucketOwnershipControls", Reading, get("", "ownershipControls")),
        ("DeleteBucketOwnershipControls", "PutBucketOwnershipControls", Everything, delete("", "ownershipControls")),
        ("PutPublicAccessBlock", "PutBucketPublicAccessBlock", Everything, block("BlockPublicAcls")),
        ("GetPublicAccessBlock", "GetBucketPublicAccessBlock", Reading, get("", "publicAccessBlock")),
        ("DeletePublicAccessBlock", "PutBucketPublicAccessBlock", Everything, delete("", "publicAccessBlock")),
        ("GetBucketPolicyStatus", "GetBucketPolicyStatus", Reading, get("", "policyStatus")),
    ]
}

/// Those that no bucket policy opens to others, with paths in full. Later rows undo earlier ones.
#[rustfmt::skip]
fn own_rows() -> Vec<Row> {
    let policy = |request: Request| request.query("policy", "").in_bucket(BUCKET);
    vec![
        ("ListBuckets", "ListAllMyBuckets", Reading, Request::get("/")),
        ("PutBucketPolicy", "PutBucketPolicy", Everything, put_policy(allow("*", &["s3:*"])).in_bucket(BUCKET)),
        ("GetBucketPolicy", "GetBucketPolicy", Reading, policy(Request::get(""))),
        ("CreateBucket", "CreateBucket", Adding, Request::put("/empty")),
        ("DeleteBucket", "DeleteBucket", Everything, Request::delete("/empty")),
        ("DeleteBucketPolicy", "DeleteBucketPolicy", Everything, policy(Request::delete(""))),
    ]
}

/// The null version of `old` in a bucket with Object Lock, and a source that anybody may copy.
async fn furnish() -> Scene {
    let scene = Scene::new().await;
    scene.owner.may(versioning("Enabled")).await;
    scene.owner.may(enable_lock()).await;
    for request in [
        Request::put("/source"),
        Request::put("/source/public").header("x-amz-acl", "public-read").body("part"),
    ] {
        scene.owner.send_as_is(request).await.ok();
    }
    scene
}

/// A row's request, with a new upload that `party` has begun.
async fn prepared(scene: &Scene, party: &Party, row: usize) -> Request {
    scene.owner.may(put_policy(allow("*", &["s3:PutObject"]))).await;
    let upload = party.start_upload(Request::post("new")).await;
    party.may(part("new", &upload).body("part")).await;
    scene.owner.may(Request::delete("").query("policy", "")).await;
    rows(&upload).swap_remove(row).3.in_bucket(BUCKET)
}

async fn expect(allowed: bool, party: &Party, request: &Request, what: &str) {
    let response = party.send_as_is(request.clone()).await;
    // DeleteObjects may refuse key by key, and the answer to a HEAD has no code.
    let denied = response.text().contains("<Code>AccessDenied</Code>")
        || (response.status, response.body.len()) == (403, 0);
    assert!(if allowed { response.is_success() && !denied } else { denied }, "{what}: {response:?}");
}

#[tokio::test]
async fn the_table_has_every_operation_and_each_row_is_the_one_that_it_says() {
    let scene = Scene::new().await;
    let in_bucket =
        rows(&"0".repeat(32)).into_iter().map(|(name, .., request)| (name, request.in_bucket(BUCKET)));
    let all: Vec<_> =
        in_bucket.chain(own_rows().into_iter().map(|(name, .., request)| (name, request))).collect();
    assert_eq!(
        BTreeSet::from_iter(all.iter().map(|row| row.0)),
        BTreeSet::from_iter(onefold_s3::operations())
    );

    scene.owner.send_as_is(Request::put("/empty")).await.ok();
    for (name, request) in &all {
        expect(false, &scene.anonymous, request, name).await;
    }
    let metrics = Client::new(scene.store.admin(), Keys::root()).send(Request::get("/metrics")).await.ok();
    for (name, _) in &all {
        let times = all.iter().filter(|row| row.0 == *name).count();
        let line = format!("onefold_s3_requests_total{{operation=\"{name}\",status=\"403\"}} {times}\n");
        assert!(metrics.text().contains(&line), "{line}");
    }
}

#[tokio::test]
async fn others_need_a_policy_that_allows_exactly_the_operations_action() {
    let scene = furnish().await;
    for (row, (name, action, ..)) in rows("").into_iter().enumerate() {
        let action = format!("s3:{action}");
        let mut all_else = with(allow("*", &[]), "NotAction", json!(action));
        all_else.as_object_mut().unwrap().remove("Action");
        for (who, party) in [("another account", &scene.other), ("anonymous", &scene.anonymous)] {
            let request = prepared(&scene, party, row).await;
            expect(false, party, &request, &format!("{name} by {who}")).await;
            scene.owner.may(put_policy(all_else.clone())).await;
            expect(false, party, &request, &format!("{name} by {who} without {action}")).await;
            scene.owner.may(put_policy(json!([allow("*", &["s3:*"]), deny(&[&action])]))).await;
            expect(false, &scene.owner, &request, &format!("{name} by the owner, denied {action}")).await;
            scene.owner.may(put_policy(allow("*", &[&action]))).await;
            expect(true, party, &request, &format!("{name} by {who} with {action}")).await;
        }
    }
}

#[tokio::test]
async fn a_limited_key_does_only_what_its_policy_allows_whatever_the_bucket_does() {
    let scene = furnish().await;
    let nothing = scene.key_with(json!({ "Effect": "Allow", "Action": "s3:RestoreObject", "Resource": "*" }));
    let presets = [(scene.key("read-only"), Reading), (scene.key("write-without-delete"), Adding)];
    for (row, (name, _, needs, _)) in rows("").into_iter().enumerate() {
        for (party, has) in presets.iter().map(|(key, has)| (key, *has)).chain([(&scene.owner, Everything)]) {
            let request = prepared(&scene, &scene.owner, row).await;
            scene.owner.may(put_policy(allow(&scene.owner.id, &["s3:*"]))).await;
            expect(false, &nothing, &request, name).await;
            expect(has >= needs, party, &request, name).await;
        }
    }
}

#[tokio::test]
async fn buckets_and_their_policies_are_for_their_owners() {
    let scene = Scene::new().await;
    let presets = [(scene.key("read-only"), Reading), (scene.key("write-without-delete"), Adding)];
    for (name, action, needs, request) in own_rows() {
        let action = format!("s3:{action}");
        let key =
            |element: &str| scene.key_with(json!({ "Effect": "Allow", element: action, "Resource": "*" }));
        expect(false, &scene.anonymous, &request, name).await;
        expect(false, &key("NotAction"), &request, name).await;
        for (party, has) in &presets {
            expect(*has >= needs, party, &request, name).await;
        }
        match name {
            "ListBuckets" => assert!(
                scene.other.send_as_is(request.clone()).await.ok().xml().texts("Buckets/Bucket").is_empty()
            ),
            "CreateBucket" => {
                drop(scene.other.send_as_is(request.clone()).await.fails(409, "BucketAlreadyExists"))
            }
            _ => expect(false, &scene.other, &request, name).await,
        }
        expect(true, &key("Action"), &request, name).await;
    }
}

#[tokio::test]
async fn a_form_is_judged_as_the_put_that_it_stands_for() {
    let scene = Scene::new().await;
    let reader = scene.key("read-only");
    let form = || Form::default().field("key", "new").condition(json!({ "bucket": BUCKET }));
    let post = |form: Form| form.post("file", "new");
    let signed = |party: &Party| post(form().signed(&party.keys, Version::V4));
    for request in [post(form()), signed(&scene.other), signed(&reader)] {
        scene.anonymous.may_not(request).await;
    }
    scene.anonymous.may(signed(&scene.owner)).await;
    let by_form = json!({ "StringEquals": { "s3:authType": "POST" } });
    scene.owner.may(put_policy(with(allow("*", &["s3:PutObject"]), "Condition", by_form))).await;
    scene.anonymous.may(signed(&scene.other)).await;
    scene.other.may_not(Request::put("new").body("new")).await;
}
