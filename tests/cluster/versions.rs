//! Versions and locks through a takeover.

use onefold_harness::Role;

use super::*;
use crate::fixture::{VERSION_ID, setting};

#[tokio::test]
async fn versions_keep_their_order_and_their_locks_when_either_owner_dies() {
    let (_turn, mut cluster) = start(&[(Role::Storage, 1), (Role::Access, 2)]).await;
    let default = "<DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention>";
    let lock = format!("<ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule>{default}</Rule>");
    let versioning = setting("", "versioning", "VersioningConfiguration", "<Status>Enabled</Status>");
    cluster[1].client().send(versioning.in_bucket(BUCKET)).await.ok();
    let lock = setting("", "object-lock", "ObjectLockConfiguration", &lock);
    cluster[2].client().send(lock.in_bucket(BUCKET)).await.ok();

    let mut ids = Vec::new();
    for (victim, survivor) in [(1, 2), (2, 1)] {
        ids.insert(0, cluster[victim].client().send(put("key", "")).await.ok().header(VERSION_ID).to_owned());
        cluster[victim].process().kill();
        assert_serves(&cluster, &[survivor], Instant::now(), "a kill").await;
        let client = cluster[survivor].client();
        ids.insert(0, client.send(put("key", "")).await.ok().header(VERSION_ID).to_owned());
        let listed = client.send(get("").query("versions", "").query("prefix", "key")).await.ok().xml();
        assert_eq!(listed.texts("Version/VersionId"), ids);
        for id in &ids {
            client
                .send(Request::delete("key").query("versionId", id).in_bucket(BUCKET))
                .await
                .fails(403, "AccessDenied");
        }
        cluster[victim].respawn();
        cluster[victim].wait_ready();
    }
}
