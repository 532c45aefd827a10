use std::collections::BTreeMap;
use std::time::Duration;

use super::*;
use crate::{Choice, Chooser, ReadLoad, Speeds, split};

const RUN: u64 = 8 << 20;

fn load(runs: [u64; 3]) -> ReadLoad {
    let mut load = ReadLoad::default();
    (0..).zip(runs).for_each(|(node, runs)| load.add(NodeId(node), runs * RUN));
    load
}

#[test]
fn the_papers_two_files_go_from_a_gap_of_five_ninths_to_two() {
    let homes: Vec<Home> = cluster(1, &[[1]; 3]).disks.iter().map(|disk| disk.home).collect();
    let mirrors: Vec<Vec<Home>> = (0..3).map(|node| vec![homes[node], homes[(node + 1) % 3]]).collect();
    let mut chooser = Chooser::new(&mirrors, 1, 0);
    let ninths = |chooser: &Chooser, files: &[ReadLoad]| {
        (files.iter().map(|file| chooser.gap(file)).sum::<u32>() + 5) / 111_111
    };
    assert_eq!(ninths(&chooser, &[load([2, 2, 3]), load([3, 2, 1])]), 5);

    let mut files = [load([2, 0, 1]), load([1, 1, 0])];
    // The files that hold each of the chunks A to F.
    for readers in [&[0, 1][..], &[0], &[0, 1], &[0], &[1], &[1]] {
        let choice = chooser.choose(&readers.iter().map(|&file| &files[file]).collect::<Vec<_>>(), RUN);
        chooser.record(choice.group, RUN);
        readers.iter().for_each(|&file| files[file].spread(&choice.data, RUN));
    }
    assert_eq!(ninths(&chooser, &files), 2);
}

/// The mean gap of 600 versions of objects that keep half their runs, and how far apart the groups' run
/// counts end.
fn versions(speeds: &BTreeMap<NodeId, u64>, is_chosen: bool) -> (u32, usize) {
    let cluster = cluster(2, &[[4]; 16]);
    let layout = cluster.balance(128, &[]);
    let (mut chooser, mut random) = (Chooser::new(&layout, 2, 0), Rng::with_seed(3));
    chooser.set_speeds(speeds);
    let (mut objects, mut runs, mut gaps) = (vec![Vec::<Plan>::new(); 60], vec![0; 128], 0);
    for version in 0..600 {
        let (object, mut load) = (&mut objects[version % 60], ReadLoad::default());
        object.retain(|_| random.bool());
        object.iter().for_each(|plan| load.spread(&plan.homes[..plan.data], RUN));
        while object.len() < 10 {
            let in_turn = Choice { group: runs.iter().sum::<usize>() % 128, data: Vec::new() };
            let choice = if is_chosen { chooser.choose(&[&load], RUN) } else { in_turn };
            let mut plan = data_plan(&cluster, &layout[choice.group]);
            choice.arrange(&mut plan);
            assert_eq!(beyond(&layout[choice.group], &plan.homes), []);
            chooser.record(choice.group, RUN);
            load.spread(&plan.homes[..plan.data], RUN);
            object.push(plan);
            runs[choice.group] += 1;
        }
        gaps += chooser.gap(&load) / 600;
    }
    (gaps, spread(&runs))
}

#[test]
fn objects_read_more_evenly_than_by_round_robin_while_groups_stay_equally_full() {
    for slowest in [120, 60] {
        let speeds = (0..16).map(|node| (NodeId(node), slowest + (120 - slowest) * node / 15)).collect();
        let ((in_turn, _), (chosen, apart)) = (versions(&speeds, false), versions(&speeds, true));
        assert!(chosen < in_turn / 2, "{chosen} against {in_turn}");
        assert!(apart <= 3);
    }
}

#[test]
fn a_slow_node_gets_parity_even_when_it_is_in_every_group() {
    let layout = cluster(2, &[[4]; 6]).balance(64, &[]);
    let (mut chooser, mut load) = (Chooser::new(&layout, 2, 0), ReadLoad::default());
    chooser.set_speeds(&BTreeMap::from([(NodeId(0), 25), (NodeId(1), 100), (NodeId(2), 100)]));
    for _ in 0..210 {
        let choice = chooser.choose(&[&load], RUN);
        chooser.record(choice.group, RUN);
        load.spread(&choice.data, RUN);
    }
    assert_eq!([0, 1, 5].map(|node| load.on(NodeId(node)) / RUN), [10, 40, 40]);
}

#[test]
fn short_runs_fill_the_groups_that_long_ones_left_behind_even_after_a_split() {
    let layout = cluster(2, &[[4]; 16]).balance(64, &[]);
    let mut chooser = Chooser::new(&layout, 2, 0);
    (0..64).for_each(|group| chooser.record(group, RUN));
    chooser.correct(7, RUN, 0);
    let mut chooser = Chooser::new(&split(&layout, 128), 2, 99).after(&chooser);
    for _ in 0..10 {
        let group = chooser.choose(&[&load([9, 0, 0])], RUN / 16).group;
        assert_eq!(group / 2, 7);
        chooser.record(group, RUN / 16);
    }
}

#[test]
fn noise_and_stalls_leave_equal_nodes_equal_and_do_not_hide_a_slow_one() {
    let (mut speeds, mut random) = (Speeds::default(), Rng::with_seed(1));
    for round in 0..600 {
        for node in 0..16 {
            let micros = if random.u8(..20) == 0 { 2_000_000 } else { random.u64(5_000..15_000) };
            let slowness = if node == 0 && round < 400 { 2 } else { 1 };
            speeds.note(NodeId(node), 1 << 20, Duration::from_micros(slowness * micros));
            speeds.note(NodeId(node), 4096, Duration::from_millis(node));
        }
        let judged: Vec<u64> = speeds.judge().into_values().collect();
        assert!(judged.iter().skip(1).all(|&speed| speed == judged[1]), "{round}: {judged:?}");
        match round {
            100..400 => assert!((40..60).contains(&(100 * judged[0] / judged[1])), "{round}: {judged:?}"),
            550.. => assert_eq!(judged[0], judged[1]),
            _ => {}
        }
    }
}
