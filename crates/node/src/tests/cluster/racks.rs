//! Nine nodes in three racks, of which any one may fail although only two nodes were to be survived.

use std::time::Duration;

use onefold_control::Alteration;
use onefold_derrick::Racks;

use super::growth::{alter, archive, check_archive};
use super::world::{RACKS, Shape, World};
use crate::Node;

fn survives_rack(world: &mut World) -> bool {
    world
        .on(world.access()[0], "report", async |node: &Node| node.engine.report().await.survives_rack)
        .unwrap()
}

#[test]
fn a_spread_cluster_serves_without_any_one_rack() {
    let mut world = World::new(0, Shape { storage: 3 * RACKS, disks_each: 1, access: 2 }, None);
    world.shorten_grace();
    world.settle().unwrap();
    archive(&mut world, 0..20).unwrap();
    assert!(!survives_rack(&mut world));
    alter(&mut world, Alteration::Set { survive: 2, racks: Racks::Spread }).unwrap();
    for rack in 0..RACKS {
        world.settle().unwrap();
        world.run_for(Duration::from_secs(2)).unwrap();
        assert!(survives_rack(&mut world), "before rack {rack} fails");
        world.storage().into_iter().skip(rack).step_by(RACKS).for_each(|host| world.cut_power(host));
        archive(&mut world, 20 + 5 * rack..25 + 5 * rack).unwrap();
        check_archive(&mut world, 25 + 5 * rack).unwrap();
        assert!(!survives_rack(&mut world));
        world.mend();
    }
}
