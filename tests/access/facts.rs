//! A condition sees what a request will do, however the request spells it.

use super::policies::when;
use super::*;
use crate::fixture::delete_objects;

#[tokio::test]
async fn a_write_once_policy_is_met_only_by_a_star() {
    let Scene { owner, .. } = &Scene::new().await;
    owner.may(put_policy(when(deny(&["s3:PutObject"]), "Null", "s3:if-none-match", "true"))).await;
    let put = |key, tag: &str| Request::put(key).header("if-none-match", tag).body("new");
    for tag in ["x", "*, x", &"0".repeat(32)] {
        owner.may_not(put("old", tag)).await;
    }
    owner.send(put("old", "*")).await.fails(412, "PreconditionFailed");
    owner.may(put("new", "*")).await;
    owner.may(Request::get("old")).await.has_body("old");
}

#[tokio::test]
async fn a_copy_is_judged_by_the_tags_that_it_will_have() {
    let Scene { owner, .. } = &Scene::new().await;
    owner.may(tagging("old", "class", "secret")).await;
    let copy = || Request::put("new").copy_of("/shared/old");
    let claiming = |class| copy().header("x-amz-tagging", format!("class={class}"));
    let only = |class| {
        put_policy(when(deny(&["s3:PutObject"]), "StringNotEquals", "s3:RequestObjectTag/class", class))
    };
    owner.may(only("open")).await;
    owner.may_not(claiming("open")).await;
    owner.send(Request::get("new")).await.fails(404, "NoSuchKey");
    owner.may(claiming("open").header("x-amz-tagging-directive", "REPLACE")).await;

    owner.may(only("secret")).await;
    owner.may(copy()).await;
    owner.may_not(copy().header("x-amz-tagging-directive", "REPLACE")).await;
}

#[tokio::test]
async fn no_spelling_of_a_source_or_version_dodges_a_denial() {
    let Scene { owner, .. } = &Scene::new().await;
    owner
        .may(put_policy(when(deny(&["s3:PutObject"]), "StringEquals", "s3:x-amz-copy-source", "shared/old")))
        .await;
    owner.may_not(Request::put("new").header("x-amz-copy-source", "shared/old?versionId=null")).await;

    owner.may(versioning("Enabled")).await;
    let id = loop {
        let id = owner.may(Request::put("old")).await.header("x-amz-version-id").to_owned();
        if id != id.to_uppercase() {
            break id;
        }
    };
    owner.may(put_policy(when(deny(&["s3:GetObjectVersion"]), "StringEquals", "s3:VersionId", &id))).await;
    owner.may_not(Request::get("old").query("versionId", id.to_uppercase())).await;
}

#[tokio::test]
async fn a_long_value_is_refused_only_where_a_policy_looks_at_it() {
    let Scene { owner, .. } = &Scene::new().await;
    owner.may(put_policy(when(deny(&["s3:GetObject"]), "StringLike", "aws:Referer", "*b*"))).await;
    let long = "a".repeat(4097);
    owner.may_not(Request::get("old").header("referer", &long)).await;
    owner.may(Request::get("old").header("referer", &long[1..]).header("user-agent", &long)).await;
    owner.may(Request::put("new").header("referer", &long)).await;
}

#[tokio::test]
async fn keys_that_are_judged_in_turns_keep_their_outcomes() {
    let Scene { owner, .. } = &Scene::new().await;
    let patterns = json!(vec![format!("{OBJECTS}kept*"); 100]);
    owner.may(put_policy(with(deny(&["s3:DeleteObject"]), "Resource", patterns))).await;
    let keys = Vec::from_iter((0..70).map(|n| format!("{n}{}", if n % 3 == 0 { "kept" } else { "" })));
    let keys = Vec::from_iter(keys.iter().map(String::as_str));
    let outcome = owner.may(delete_objects(&keys, "")).await.xml();
    let (kept, gone): (Vec<&str>, Vec<&str>) = keys.iter().partition(|key| key.ends_with("kept"));
    assert_eq!(outcome.texts("Error/Key"), kept);
    assert_eq!(outcome.texts("Deleted/Key"), gone);
}
