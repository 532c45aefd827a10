//! Garbage collection yields to clients, and only to them.

use std::time::Duration;

use onefold_collect::Pace;

use super::world::{Shape, World, client_of};
use crate::Node;
use crate::tests::machine::{collect, noise};

#[test]
fn a_cycle_rests_between_its_steps_only_while_clients_are_active() {
    let mut world = World::new(0, Shape { storage: 3, disks_each: 1, access: 1 }, None);
    world.set_rest(Pace::default().rest);
    world.settle().unwrap();
    let host = world.access()[0];
    let put = async |node: &Node| client_of(node).await.set(0, Some(noise(0, 100))).await;
    world.on(host, "put", put).unwrap().unwrap();
    let idle = world.on(host, "collect", collect).unwrap();

    world.begin(host, async |node: &Node| {
        let client = client_of(node).await;
        while client.get(0).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    });
    let busy = world.on(host, "collect", collect).unwrap();
    assert!(busy.error.is_none() && busy.millis > 2 * idle.millis, "{idle:?}, {busy:?}");
}
