//! Accounts and keys through `nodectl`.

use std::time::{Duration, Instant};

use onefold_harness::{MIB, Process, binaries, random_bytes};

use super::*;

fn column(listed: &Value, list: &str, field: &str) -> Vec<Value> {
    listed[list].as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[tokio::test]
async fn an_account_is_removed_only_without_buckets_and_its_id_is_never_given_again() {
    let mut scene = Scene::new().await;
    scene.store.restart();
    let listed = scene.store.json(&["account", "list"]);
    assert_eq!(column(&listed, "accounts", "name"), ["root", "owner", "other"]);
    assert_eq!(column(&listed, "accounts", "logical_bytes"), [0, 3, 0]);
    assert_eq!(scene.store.json(&["bucket", "list"])["buckets"][0]["account"], "owner");

    for (args, why) in [
        (["account", "remove", "owner"], "still has buckets"),
        (["account", "remove", "root"], "root account"),
        (["account", "remove", "nobody"], "no such account"),
        (["account", "create", "owner"], "exists"),
        (["account", "create", "000000000009"], "not all digits"),
        (["account", "create", "a\nb"], "letters"),
        (["key", "revoke", "NOSUCHKEY"], "no such key"),
        (["key", "revoke", &Keys::root().access], "root key"),
        (["key", "rotate", &Keys::root().access], "root key"),
    ] {
        assert!(scene.refusal(&args).contains(why), "{args:?}");
    }

    let other = scene.issue(&["key", "create", "other"]);
    scene.store.json(&["account", "remove", &other.id]);
    other.send_as_is(Request::get("/")).await.fails(403, "InvalidAccessKeyId");
    assert!(scene.issue(&["account", "create", "other"]).id > other.id);
}

#[tokio::test]
async fn a_rotated_key_works_until_its_overlap_ends_and_hands_on_its_policy() {
    let scene = Scene::new().await;
    let first = scene.key("read-only");
    let second = scene.issue(&["key", "rotate", &first.keys.access]);
    first.may(Request::get("old")).await;
    second.may(Request::get("old")).await;
    second.may_not(Request::delete("old")).await;
    let listed = scene.store.json(&["key", "list", "owner"]);
    assert_eq!(column(&listed, "keys", "policy"), [json!(null), json!("read-only"), json!("read-only")]);
    let (old, new) = (&listed["keys"][1], &listed["keys"][2]);
    assert_eq!(old["expires"].as_u64().unwrap() - new["created"].as_u64().unwrap(), 24 * 60 * 60);

    let began = Instant::now();
    let third = scene.issue(&["key", "rotate", &second.keys.access, "--overlap", "300ms"]);
    while second.send(Request::get("old")).await.is_success() {
        assert!(began.elapsed() < onefold_harness::PATIENCE);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert!(began.elapsed() >= Duration::from_millis(299));
    scene.store.json(&["key", "revoke", &first.keys.access]);
    for ended in [first, second] {
        ended.send(Request::get("old")).await.fails(403, "InvalidAccessKeyId");
    }
    third.may(Request::get("old")).await;
    assert_eq!(scene.store.json(&["account", "list"])["accounts"][1]["keys"], 2);
}

#[tokio::test]
async fn a_secret_is_shown_once_and_only_the_root_key_administers() {
    let scene = Scene::new().await;
    let of_root = scene.issue(&["key", "create", "root"]);
    let mut shown = scene.store.log();
    for list in ["key", "account"] {
        shown += &(scene.store.nodectl(&[list, "list"]).success()
            + &scene.store.json(&[list, "list"]).to_string());
    }
    for Party { keys, .. } in [&scene.owner, &of_root] {
        assert!(shown.contains(&keys.access) && !shown.contains(&keys.secret));
        let mut nodectl = binaries!().nodectl();
        nodectl.args(["--admin", &scene.store.admin().to_string(), "account", "create", "mine"]);
        nodectl.env("ONEFOLD_ACCESS_KEY", &keys.access).env("ONEFOLD_SECRET_KEY", &keys.secret);
        assert!(Process::run(&mut nodectl).stderr.contains("not this cluster's root key"));
    }
    scene.store.client().send(Request::get("old").in_bucket(BUCKET)).await.fails(403, "AccessDenied");
}

#[tokio::test]
async fn nobody_deduplicates_against_what_another_has_stored() {
    let Scene { store, owner, other, anonymous } = Scene::new().await;
    owner.may(canned("", "public-read-write")).await;
    other.send_as_is(Request::put("/theirs")).await.ok();
    let data = random_bytes(1, MIB);
    for (party, path, is_new) in [
        (&owner, "/shared/a", true),
        (&owner, "/shared/b", false),
        (&other, "/theirs/a", true),
        (&other, "/shared/c", true),
        (&other, "/shared/d", false),
        (&anonymous, "/shared/e", true),
        (&anonymous, "/shared/f", true),
    ] {
        let before = store.count("stored_bytes");
        party.send_as_is(Request::put(path).body(data.clone())).await.ok();
        assert_eq!(store.count("stored_bytes") > before + MIB as u64 / 2, is_new, "{path}");
    }
    other.may(Request::get("d")).await.has_body(&data);
    owner.may(Request::get("f")).await.has_body(&data);
}
