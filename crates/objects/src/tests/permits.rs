//! Permits, instructions and quotas as several access nodes see them.

use std::sync::atomic::{AtomicBool, Ordering};

use onefold_policy::{Holder, Policy, Truth};
use tokio::time::sleep;

use super::*;

/// Allows a version that has no tags. On first seeing one, it has another node tag it.
struct Untagged {
    meddler: Objects,
    has_meddled: AtomicBool,
}

impl Permit for Untagged {
    fn judge(&self, bucket: &Bucket, evidence: Evidence<'_>) -> Result<Truth, Refusal> {
        let Found::Version(_, tags) = evidence.found else { return Ok(Truth::Maybe) };
        if !self.has_meddled.swap(true, Ordering::Relaxed) {
            let tagged = Amendment::Tags(vec![("a".into(), "b".into())]);
            // One poll queues the update at its owner, which is that node, ahead of the permit's own.
            assert!(
                futures::FutureExt::now_or_never(self.meddler.amend(bucket, key("k"), None, tagged))
                    .is_none()
            );
        }
        Ok(tags.is_empty().into())
    }
}

#[tokio::test(start_paused = true)]
async fn an_amendment_is_not_made_to_a_version_that_changed_after_it_was_judged() {
    let store = Store::new().await;
    store.put("k", b"").await;
    let permit = Untagged { meddler: store.objects.clone(), has_meddled: false.into() };
    let objects = store.objects.clone().permitted(Arc::new(permit));
    let amended = objects.amend(&store.bucket, key("k"), None, Amendment::Tags(Vec::new())).await;
    assert_eq!(refusal(amended), Refusal::AccessDenied);
    assert_eq!(store.get("k").await.unwrap().details.description.tags.len(), 1);
    // What is left open never lets a write through.
    let deleted = objects.delete(&store.bucket, key("k"), Removal::default()).await;
    assert_eq!(refusal(deleted), Refusal::AccessDenied);
}

#[tokio::test(start_paused = true)]
async fn an_instruction_that_is_sent_again_issues_no_second_key() {
    let store = Store::new().await;
    let overlap = Duration::from_secs(60);
    for (instruction, keys) in [
        (Instruction::CreateAccount { name: "a".into(), key: key_pair("1"), quota: None }, 1),
        (Instruction::CreateKey { account: "a".into(), key: key_pair("2"), limit: None }, 2),
        (Instruction::RotateKey { access_key: "2".into(), successor: key_pair("3"), overlap }, 3),
    ] {
        for _ in 0..2 {
            assert_eq!(store.objects.carry_out(&instruction).await.unwrap()[0].keys.len(), keys);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_root_key_leaves_the_root_accounts_other_keys() {
    let store = Store::new().await;
    let another = Instruction::CreateKey { account: "root".into(), key: key_pair("other"), limit: None };
    store.objects.carry_out(&another).await.unwrap();
    store.objects.set_root_key(key_pair("new")).await.unwrap();
    assert_eq!(store.objects.root_key().await.unwrap(), Some(key_pair("new")));
    assert!(store.objects.account_with_key("other").await.unwrap().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_catalog_too_long_for_one_answer_reaches_other_nodes_whole() {
    let nodes = Store::spread(&["m"]).await;
    let text =
        format!(r#"{{"Statement":{{"Effect":"Deny","Action":"*","Resource":"*"}}}}{}"#, " ".repeat(1000));
    let limit = Some(Limit::Document(Policy::parse(&text, Holder::Key).unwrap()));
    for (n, names) in [["a", "b", "c"], ["d", "e", "f"]].into_iter().enumerate() {
        for name in names {
            let create =
                Instruction::CreateKey { account: "root".into(), key: key_pair(name), limit: limit.clone() };
            nodes[0].objects.carry_out(&create).await.unwrap();
        }
        let account = nodes[1].objects.account_with_key("root").await.unwrap().unwrap();
        assert_eq!(account.keys.len(), 4 + 3 * n);
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_learns_what_others_wrote_under_a_quota_within_the_stated_lag() {
    for writes_meanwhile in [true, false] {
        let nodes = Store::spread(&["m"]).await;
        let quota = Instruction::SetAccountQuota { account: "root".into(), quota: Some(100) };
        nodes[0].objects.carry_out(&quota).await.unwrap();
        nodes[1].objects.ranges.catch_up().await.unwrap();
        nodes[1].put("z", b"1").await;
        nodes[0].put("a", &[0; 99]).await;
        if writes_meanwhile {
            sleep(Duration::from_secs(1)).await;
            let forwarded = nodes[1].objects.stats().forwarded;
            nodes[1].objects.require_quota(&nodes[1].bucket, 1).await.unwrap();
            assert_eq!(nodes[1].objects.stats().forwarded, forwarded, "a write that fits waits for nobody");
            sleep(Duration::from_millis(500)).await;
        } else {
            sleep(Duration::from_secs(5)).await;
        }
        assert_eq!(
            refusal(nodes[1].objects.require_quota(&nodes[1].bucket, 1).await),
            Refusal::QuotaExceeded
        );
    }
}
