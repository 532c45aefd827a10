//! ACLs, who owns an object, and the public access block.

use super::*;

/// The owner, and then each grant's permission.
async fn acl_of(party: &Party, key: &str) -> Vec<String> {
    let xml = party.may(Request::get(key).query("acl", "")).await.xml();
    [xml.texts("Owner/DisplayName"), xml.texts("AccessControlList/Grant/Permission")]
        .concat()
        .into_iter()
        .map(String::from)
        .collect()
}

fn document(owner: &str, grantee: &str, permission: &str, times: usize) -> String {
    let grantee = format!(
        r#"<Grantee xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type="CanonicalUser"><ID>{grantee}</ID></Grantee>"#
    );
    let grants = format!("<Grant>{grantee}<Permission>{permission}</Permission></Grant>").repeat(times);
    format!(
        "<AccessControlPolicy><Owner><ID>{owner}</ID></Owner><AccessControlList>{grants}</AccessControlList></AccessControlPolicy>"
    )
}

#[tokio::test]
async fn each_permission_allows_its_own_operations_and_no_others() {
    let Scene { owner, other, anonymous, .. } = &Scene::new().await;
    assert_eq!(acl_of(owner, "").await, ["owner", "FULL_CONTROL"]);
    let requests = [
        ("", "READ", Request::get("")),
        ("", "WRITE", Request::put("new").body("new")),
        ("", "WRITE", Request::delete("new")),
        ("", "READ_ACP", Request::get("").query("acl", "")),
        ("", "WRITE_ACP", canned("", "private")),
        ("old", "READ", Request::get("old")),
        ("old", "READ_ACP", Request::get("old").query("acl", "")),
        ("old", "WRITE_ACP", canned("old", "private")),
        ("", "none", Request::delete("old").query("versionId", "null")),
        ("old", "none", tagging("old", "a", "b")),
    ];
    for key in ["", "old"] {
        for permission in ["READ", "WRITE", "READ_ACP", "WRITE_ACP", "FULL_CONTROL"] {
            for (on, needed, request) in &requests {
                owner.may(setting(key, "acl", document(&owner.id, &other.id, permission, 1))).await;
                anonymous.may_not(request.clone()).await;
                let allowed =
                    *on == key && *needed != "none" && [*needed, "FULL_CONTROL"].contains(&permission);
                let answer = other.send(request.clone()).await;
                assert_eq!(answer.status != 403, allowed, "{permission} on {key:?} for {needed} on {on:?}");
            }
        }
        owner.may(canned(key, "private")).await;
    }
}

#[tokio::test]
async fn an_acl_belongs_to_one_version_and_no_copy_or_overwrite_inherits_it() {
    let Scene { owner, other, anonymous, .. } = &Scene::new().await;
    owner.may(versioning("Enabled")).await;
    owner.may(canned("old", "public-read")).await;
    anonymous.may(Request::get("old")).await.has_body("old");
    anonymous
        .send(Request::get("old").query("response-content-type", "text/html"))
        .await
        .fails(400, "InvalidRequest");
    owner.may(Request::put("copy").copy_of("/shared/old")).await;
    anonymous.may_not(Request::get("copy")).await;

    owner.may(Request::put("old").header("x-amz-acl", "authenticated-read").body("new")).await;
    anonymous.may_not(Request::get("old")).await;
    other.may(Request::get("old")).await.has_body("new");
    anonymous.may(Request::get("old").query("versionId", "null")).await.has_body("old");
}

#[tokio::test]
async fn a_reader_never_gets_the_private_object_that_replaces_a_public_one() {
    let Scene { owner, anonymous, .. } = &Scene::new().await;
    let write = async {
        for acl in ["public-read", "private"].repeat(100) {
            owner.may(Request::put("key").header("x-amz-acl", acl).body(acl)).await;
        }
    };
    let read = async {
        loop {
            let answer = anonymous.send(Request::get("key")).await;
            assert!(answer.status == 403 || answer.body == "public-read", "{answer:?}");
        }
    };
    tokio::select! { () = write => {}, () = read => {} }
}

#[tokio::test]
async fn a_bad_acl_changes_nothing() {
    let Scene { owner, other, .. } = &Scene::new().await;
    let granting = |list: &str| Request::put("old").query("acl", "").header("x-amz-grant-read", list);
    let put = |document: String| setting("old", "acl", document);
    for (request, code) in [
        (canned("old", "public"), "InvalidArgument"),
        (granting("id=000000000099"), "InvalidArgument"),
        (granting("somebody"), "InvalidArgument"),
        (granting("emailAddress=a@example.test"), "UnresolvableGrantByEmailAddress"),
        (canned("old", "private").header("x-amz-grant-all", "id=000000000001"), "InvalidArgument"),
        (canned("old", "private").header("x-amz-grant-read", "id=000000000001"), "InvalidRequest"),
        (Request::put("old").query("acl", ""), "MissingSecurityHeader"),
        (put(document(&owner.id, &other.id, "EXECUTE", 1)), "MalformedACLError"),
        (put(document(&owner.id, &other.id, "READ", 101)), "MalformedACLError"),
        (put(document(&other.id, &other.id, "READ", 1)), "AccessDenied"),
        (put(document(&owner.id, &other.id, "READ", 1)).header("x-amz-acl", "private"), "UnexpectedContent"),
    ] {
        assert_eq!(owner.send(request).await.code().as_deref(), Some(code));
    }
    assert_eq!(acl_of(owner, "old").await, ["owner", "FULL_CONTROL"]);
    owner.may(granting(&format!("id=\"{}\", id={}", other.id, owner.id))).await;
    assert_eq!(acl_of(owner, "old").await, ["owner", "READ", "READ"]);
}

#[tokio::test]
async fn ownership_controls_decide_whose_an_object_is() {
    let Scene { owner, other, anonymous, .. } = &Scene::new().await;
    owner.may(put_policy(allow("*", &["s3:PutObject", "s3:GetObject"]))).await;
    let yielded = |key| Request::put(key).header("x-amz-acl", "bucket-owner-full-control");
    other.may(Request::put("a")).await;
    other.may(yielded("b")).await;
    owner.may_not(Request::get("a")).await;
    anonymous.may_not(Request::get("a")).await;
    assert_eq!(acl_of(owner, "b").await, ["other", "FULL_CONTROL", "FULL_CONTROL"]);

    owner.may(ownership("BucketOwnerPreferred")).await;
    other.may(yielded("c")).await;
    assert_eq!(acl_of(owner, "c").await, ["owner", "FULL_CONTROL"]);
    let owners =
        async || owner.may(Request::get("")).await.xml().texts("Contents/Owner/DisplayName").join(" ");
    assert_eq!(owners().await, "other other owner owner");

    owner.may(canned("", "public-read")).await;
    owner.send(ownership("BucketOwnerEnforced")).await.fails(400, "InvalidBucketAclWithObjectOwnership");
    owner.may(canned("", "private")).await;
    owner.may(ownership("BucketOwnerEnforced")).await;
    anonymous.may(Request::get("a")).await;
    other.may_not(Request::get("a").query("acl", "")).await;
    other.may(yielded("d")).await;
    for request in [
        canned("", "private"),
        canned("a", "public-read"),
        Request::put("e").header("x-amz-acl", "public-read"),
    ] {
        owner.send(request).await.fails(400, "AccessControlListNotSupported");
    }
    assert_eq!(owners().await, "owner owner owner owner owner");
    owner.may(Request::delete("").query("ownershipControls", "")).await;
    assert_eq!(owners().await, "other other owner owner owner");
}

#[tokio::test]
async fn each_part_of_the_public_access_block_does_its_own_job() {
    let Scene { owner, other, anonymous, .. } = &Scene::new().await;
    let is_public =
        async || owner.may(Request::get("").query("policyStatus", "")).await.xml().text("IsPublic") == "true";
    let public_policy =
        || put_policy(json!([allow("*", &["s3:ListBucket"]), allow(&other.id, &["s3:GetBucketAcl"])]));
    assert!(!is_public().await);
    owner.may(canned("old", "public-read")).await;

    owner.may(block("BlockPublicAcls")).await;
    for request in [
        canned("", "public-read"),
        canned("old", "authenticated-read"),
        Request::put("new").header("x-amz-acl", "public-read"),
    ] {
        owner.may_not(request).await;
    }
    anonymous.may(Request::get("old")).await;
    owner.may(block("IgnorePublicAcls")).await;
    anonymous.may_not(Request::get("old")).await;

    owner.may(public_policy()).await;
    assert!(is_public().await);
    owner.may(block("BlockPublicPolicy")).await;
    owner.may_not(public_policy()).await;
    anonymous.may(Request::get("")).await;
    owner.may(block("RestrictPublicBuckets")).await;
    anonymous.may_not(Request::get("")).await;
    other.may_not(Request::get("").query("acl", "")).await;
    owner.may(put_policy(allow(&other.id, &["s3:GetBucketAcl"]))).await;
    other.may(Request::get("").query("acl", "")).await;
}

#[tokio::test]
async fn a_bucket_is_made_with_its_acl_and_making_it_again_changes_nothing() {
    let Scene { owner, anonymous, .. } = &Scene::new().await;
    let public = || Request::put("/public").header("x-amz-acl", "public-read");
    let enforced = public().header("x-amz-object-ownership", "BucketOwnerEnforced");
    owner.send_as_is(enforced).await.fails(400, "InvalidBucketAclWithObjectOwnership");
    owner.send_as_is(public()).await.ok();
    owner.send_as_is(public()).await.ok();
    owner.send_as_is(Request::put("/public")).await.fails(409, "BucketAlreadyOwnedByYou");
    anonymous.send_as_is(Request::get("/public")).await.ok();
    owner
        .send(Request::put("").header("x-amz-acl", "public-read"))
        .await
        .fails(409, "BucketAlreadyOwnedByYou");
    anonymous.may_not(Request::get("")).await;
}
