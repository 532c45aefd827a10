//! Changes of access, made through one node and tried at once through another.

use onefold_harness::{Request, Role};

use super::start;
use crate::access::{Party, allow, canned, deny, put_policy};

#[tokio::test]
async fn a_change_of_policy_acl_or_key_holds_on_every_access_node_once_it_returns() {
    let (_turn, cluster) = start(&[(Role::Storage, 1), (Role::Access, 2)]).await;
    let operator = cluster[0].operator();
    let [owner, other] = ["owner", "other"].map(|name| {
        let issued = operator.json(&["account", "create", name]);
        [1, 2].map(|node| Party::new(cluster[node].s3().unwrap(), &issued))
    });
    owner[0].may(Request::put("")).await;
    let put = || Request::put("key").body("data");
    for (here, there) in [(0, 1), (1, 0)].repeat(3) {
        owner[there].may(put()).await;
        owner[here].may(put_policy(deny(&["s3:PutObject"]))).await;
        owner[there].may_not(put()).await;
        owner[here].may(put_policy(allow(&other[0].id, &["s3:GetObject"]))).await;
        other[there].may(Request::get("key")).await;
        owner[here].may(Request::delete("").query("policy", "")).await;
        other[there].may_not(Request::get("key")).await;
        owner[here].may(canned("", "public-read")).await;
        other[there].may(Request::get("")).await;
        owner[here].may(canned("", "private")).await;
        other[there].may_not(Request::get("")).await;
    }

    operator.json(&["account", "set", "owner", "--quota", "8"]);
    owner[0].may(Request::put("second").body("data")).await;
    // A read brings the node's cache up to date, which it would otherwise be within two seconds.
    owner[1].may(Request::get("second")).await;
    owner[1].send(Request::put("third").body("data")).await.fails(403, "QuotaExceeded");

    operator.json(&["key", "rotate", &owner[0].keys.access, "--overlap", "0s"]);
    for party in &owner {
        party.send(Request::get("key")).await.fails(403, "InvalidAccessKeyId");
    }
}
