//! Accounts and buckets as several access nodes see them.

use futures::future::{join, join_all};
use tokio::time::sleep;

use super::*;
use crate::catalog::{Commit, Deletion, Edit};

#[tokio::test(start_paused = true)]
async fn of_nodes_that_offer_a_root_key_at_once_one_sets_it() {
    let world = World::new(0);
    let nodes: Vec<_> = (0..3).map(|node| world.start(NodeId(node), Balance::default())).collect();
    let offers = nodes.iter().zip(["a", "b", "c"]).map(|(node, name)| node.ensure_root_key(key_pair(name)));
    assert_eq!(join_all(offers).await.into_iter().filter(|set| *set == Ok(true)).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_revoked_key_is_refused_at_once_through_a_node_that_had_cached_it() {
    for frozen_owner in [false, true] {
        let mut nodes = Store::spread(&["g", "m"]).await;
        let account = nodes[1].objects.cached_account_with_key("root").unwrap();
        nodes[1].objects = nodes[1].objects.signed_with(account, "root");
        let data = nodes[1].data(b"long upload", Role::Object, None).await;
        // More changes than the journal holds.
        for name in ["1", "2", "3", "4", "5", "6"] {
            nodes[0].objects.create_bucket(AccountId::ROOT, name, "").await.unwrap();
        }
        let Store { objects, bucket, world } = &nodes[1];
        objects.put(bucket, key("z"), data, Default::default(), Conditions::default()).await.unwrap();
        assert_eq!(objects.buckets(AccountId::ROOT).await.unwrap().len(), 7);

        let freeze = async {
            if frozen_owner {
                world.freeze(NodeId(2)).await;
            }
        };
        join(freeze, nodes[0].objects.set_root_key(key_pair("new"))).await.1.unwrap();
        world.wake(NodeId(2));
        for name in ["z", "h", "a"] {
            assert_eq!(refusal(nodes[1].get(name).await), Refusal::KeyRevoked);
        }
        assert_eq!(refusal(objects.bucket("bucket").await), Refusal::KeyRevoked);
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_whose_maker_died_is_enforced_before_anyone_is_told_of_it() {
    let nodes = Store::spread(&["g", "m"]).await;
    let ranges = &nodes[0].objects.ranges;
    let writes = vec![(crate::layout::bucket("bucket"), None)];
    assert!(ranges.call(&Commit { after: ranges.catch_up().await.unwrap(), writes }).await.unwrap());
    assert_eq!(refusal(nodes[1].objects.bucket("bucket").await), Refusal::NoSuchBucket);
    assert_eq!(refusal(nodes[2].put_if("z", b"", Conditions::default()).await), Refusal::NoSuchBucket);
}

#[tokio::test(start_paused = true)]
async fn a_bucket_made_again_is_found_through_a_node_that_had_cached_the_old_one() {
    let nodes = Store::spread(&["m"]).await;
    nodes[0].objects.delete_bucket(&nodes[0].bucket).await.unwrap();
    nodes[0].objects.create_bucket(AccountId::ROOT, "bucket", "").await.unwrap();
    nodes[1].put("z", b"new").await;
    assert_eq!(nodes[0].get("z").await.unwrap().summary.size, 3);
}

#[tokio::test(start_paused = true)]
async fn of_a_delete_of_a_bucket_and_writers_on_other_nodes_either_it_wins_or_they_do() {
    let mut deletes_won = Vec::new();
    for delay in 0..40 {
        let nodes = Store::spread(&["g", "m"]).await;
        nodes[0].put_part("x", nodes[0].start_upload("x").await, 1, b"part").await.unwrap();
        nodes[0].world.weather.lock().longest_delay_ms = 5;
        let write = async |(node, name): (usize, &str)| {
            sleep(Duration::from_millis(3 * delay)).await;
            nodes[node].put_if(name, b"", Conditions::default()).await
        };
        let writes = join_all([(1, "z"), (2, "h"), (2, "a")].map(write));
        let (deleted, written) = join(nodes[0].objects.delete_bucket(&nodes[0].bucket), writes).await;
        assert!(written.iter().all(|write| write.is_ok() != deleted.is_ok()), "{deleted:?} {written:?}");
        assert_eq!(nodes[1].usage().await, if deleted.is_ok() { (0, 0) } else { (3, 4) });
        deletes_won.push(deleted.is_ok());
    }
    assert!(deletes_won.contains(&true) && deletes_won.contains(&false));
}

#[tokio::test(start_paused = true)]
async fn a_delete_that_stops_halfway_leaves_the_bucket_usable_or_gone() {
    let nodes = Store::spread(&["m"]).await;
    let Store { objects, bucket, .. } = &nodes[0];
    let reach = |stage| Edit::SetDeletion(bucket.id, Some(stage));
    objects.ranges.change_catalog(|_| Ok((vec![reach(Deletion::Closed(0))], ()))).await.unwrap();
    nodes[1].put_part("z", nodes[1].start_upload("z").await, 1, b"part").await.unwrap();

    let removal = || vec![Edit::RemoveBucket(bucket.clone()), reach(Deletion::Removed)];
    objects.ranges.change_catalog(|_| Ok((removal(), ()))).await.unwrap();
    sleep(Duration::from_secs(5)).await;
    assert_eq!(objects.usage().await.unwrap(), Usage::default());
}

#[tokio::test(start_paused = true)]
async fn requests_for_objects_do_not_need_the_owner_of_the_catalog() {
    let nodes = Store::spread(&["g", "m"]).await;
    let requests = async {
        nodes[1].put("z", b"").await;
        nodes[2].get("z").await.unwrap();
    };
    tokio::select! {
        biased;
        () = nodes[0].world.freeze(NodeId(0)) => panic!("the requests waited"),
        () = requests => {}
    }
}
