//! Keys with a policy of their own.

use super::*;
use crate::fixture::delete_objects;

#[tokio::test]
async fn a_key_without_delete_never_replaces_the_only_copy() {
    let scene = Scene::new().await;
    let (owner, key) = (&scene.owner, scene.key("write-without-delete"));
    key.may(Request::put("new").body("new")).await;
    let upload = key.start_upload(Request::post("old")).await;
    key.may(part("old", &upload).body("part")).await;
    let replacements = [
        Request::put("old").body("x"),
        Request::put("old").copy_of("/shared/new"),
        completion("old", &upload),
    ];
    for request in replacements.clone() {
        key.may_not(request).await;
    }

    owner.may(versioning("Enabled")).await;
    key.may(Request::put("old").body("newer")).await;
    owner.may(versioning("Suspended")).await;
    for request in replacements {
        key.may_not(request).await;
    }
    key.may(Request::get("old").query("versionId", "null")).await.has_body("old");
}

#[tokio::test]
async fn a_key_without_delete_describes_what_it_writes_and_loosens_nothing() {
    let scene = Scene::new().await;
    let key = scene.key("write-without-delete");
    for request in [versioning("Enabled"), enable_lock()] {
        scene.owner.may(request).await;
    }
    let put = || Request::put("new").body("new");
    let described = locked(put()).header("x-amz-tagging", "a=b").header("x-amz-object-lock-legal-hold", "ON");
    key.may(described.header("x-amz-acl", "private")).await;
    key.may(retention("new", 2091)).await;
    key.may_not(retention("new", 2089)).await;
    key.may_not(bypassing(retention("new", 2089))).await;
    key.may_not(put().header("x-amz-acl", "public-read")).await;
    key.may_not(put().header("x-amz-grant-write-acp", format!("id={}", scene.other.id))).await;

    let create = || Request::put("/another").header("x-amz-bucket-object-lock-enabled", "true");
    key.send_as_is(create().header("x-amz-acl", "public-read-write")).await.fails(403, "AccessDenied");
    key.send_as_is(create()).await.ok();
}

#[tokio::test]
async fn a_document_confines_a_key_to_a_prefix() {
    let scene = Scene::new().await;
    let key = scene.key_with(json!([
        { "Effect": "Allow", "Action": "s3:*Object", "Resource": "arn:aws:s3:::shared/mine/*" },
        { "Effect": "Deny", "Action": "s3:DeleteObject", "Resource": "arn:aws:s3:::shared/mine/kept" },
        { "Effect": "Allow", "Action": "s3:ListBucket", "Resource": ITSELF,
          "Condition": { "StringLike": { "s3:prefix": "mine/*" } } },
    ]));
    for name in ["mine/kept", "mine/gone"] {
        key.may(Request::put(name).body("mine")).await;
    }
    key.may(Request::get("").query("prefix", "mine/")).await;
    key.send(Request::get("mine/absent")).await.fails(404, "NoSuchKey");
    for request in [
        Request::get(""),
        Request::get("old"),
        Request::get("absent"),
        Request::put("mine/copy").copy_of("/shared/old"),
    ] {
        key.may_not(request).await;
    }

    let named = "<Object><Key>mine/gone</Key><VersionId>null</VersionId></Object>";
    let outcome = key.may(delete_objects(&["old", "mine/gone", "mine/kept"], named)).await.xml();
    assert_eq!(outcome.texts("Deleted/Key"), ["mine/gone"]);
    assert_eq!(outcome.texts("Error/Key"), ["old", "mine/kept", "mine/gone"]);
    assert_eq!(outcome.texts("Error/Code"), ["AccessDenied"; 3]);
    assert_eq!(scene.owner.may(Request::get("")).await.xml().texts("Contents/Key"), ["mine/kept", "old"]);
}

#[tokio::test]
async fn no_key_is_made_with_a_policy_that_is_not_understood() {
    let scene = Scene::new().await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let statement = json!({ "Effect": "Allow", "Action": "s3:Shred", "Resource": "*" });
    std::fs::write(&file, json!({ "Statement": statement }).to_string()).unwrap();
    for (policy, why) in
        [(file.path().to_str().unwrap(), "\"s3:Shred\" is unknown"), ("readonly", "read-only")]
    {
        assert!(scene.refusal(&["key", "create", "owner", "--policy", policy]).contains(why));
    }
    assert_eq!(scene.store.json(&["account", "list"])["accounts"][1]["keys"], 1);
}
