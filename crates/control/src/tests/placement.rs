//! The map's course, and what is claimed and retired on the way.

use std::collections::{BTreeMap, BTreeSet};

use onefold_block::{DiskId, Error, NodeId};
use onefold_derrick::{Class, Racks, Refusal, Survives, plan};

use crate::{Alteration, Change, DiskInfo, Enrolment, NodeInfo, Objection, Repair, Residue, State, Survey};

const SIZE: u64 = 1 << 30;

fn ids(disks: &[u64]) -> BTreeSet<DiskId> {
    disks.iter().copied().map(DiskId).collect()
}

pub fn surveyed(state: &State, absent: &[u64], undecodable: u64) -> Change {
    let (term, version, wanted) = (state.upkeep.term, state.map.version, state.upkeep.wanted);
    let residue = Residue { undecodable, indexed: true, ..Residue::default() };
    Change::Surveyed(Survey { term, version, wanted, absent: ids(absent) }, residue)
}

/// Enrols one node with these disks, each at the path of its last two digits.
fn enrol(state: &mut State, disks: impl IntoIterator<Item = u64>) {
    let node = NodeId(1);
    let info = |id: u64| DiskInfo {
        node,
        path: (id % 100).to_string(),
        size: SIZE,
        mount: "/".into(),
        refilling: false,
        problem: None,
        leaving: false,
        added: None,
    };
    let disks = disks.into_iter().map(|id| (DiskId(id), info(id))).collect();
    let (name, address, rack) = Default::default();
    let info = NodeInfo { name, address, rack, access: false, up: true, shard: None };
    state.apply(Change::Enrol(Enrolment { node, info, disks, survive: Some(2) })).unwrap();
}

/// Plans and surveys until nothing is left to do. Returns the number of plans.
fn settle(state: &mut State, failed: &[u64]) -> usize {
    let mut plans = 0;
    for (disk, info) in &mut state.disks {
        info.problem = failed.contains(&disk.0).then(String::new);
    }
    while state.needs_plan(&ids(failed)) || state.upkeep.wanted > state.upkeep.done {
        state.apply(state.replan(&ids(failed))).unwrap();
        state.apply(surveyed(state, failed, 0)).unwrap();
        plans += 1;
        assert!(plans < 20, "the plans do not end");
    }
    plans
}

fn machine(disks: u64) -> State {
    let mut state = State::default();
    enrol(&mut state, 0..disks);
    settle(&mut state, &[]);
    state
}

fn room(state: &State, down: &[u64], each: u64) -> BTreeMap<DiskId, u64> {
    state.disks.keys().filter(|disk| !down.contains(&disk.0)).map(|&disk| (disk, each)).collect()
}

fn remove(state: &State, disks: &[u64], used: u64, down: &[u64], force: bool) -> Result<Change, Objection> {
    state.vet(Alteration::Remove { disks: ids(disks), force }, used, &room(state, down, SIZE))
}

#[test]
fn protection_is_claimed_only_after_a_survey_of_the_current_map() {
    let mut state = machine(1);
    enrol(&mut state, 0..6);
    let stale = surveyed(&state, &[], 0);
    state.apply(state.replan(&ids(&[]))).unwrap();
    state.apply(stale).unwrap();
    assert_eq!((state.upkeep.survives.disks, state.map.is_surveyed), (0, false));
    state.apply(surveyed(&state, &[], 0)).unwrap();
    assert_eq!(state.upkeep.survives.disks, 2);

    enrol(&mut state, [0, 1, 2, 3, 4, 105]);
    assert_eq!((state.upkeep.survives.disks, state.disks.len(), state.is_replanning()), (1, 6, false));
    enrol(&mut state, [100, 101, 2, 3, 4, 105]);
    state.apply(surveyed(&state, &[], 1)).unwrap();
    assert!(state.upkeep.lost_data);
}

#[test]
fn a_doubled_cluster_is_reached_in_steps_and_reads_look_where_runs_were() {
    let mut state = machine(14);
    enrol(&mut state, 0..28);
    let before = state.clone();
    state.apply(state.replan(&ids(&[]))).unwrap();
    assert!(!state.needs_plan(&ids(&[])), "the next step waits for a survey");
    for position in state.map.positions() {
        let (was, is) = (before.holders(position), state.holders(position));
        assert!(is.is_superset(&was) && is.len() <= was.len() + 3);
    }
    assert!(settle(&mut state, &[]) > 1);
    assert!(state.map.positions().all(|position| state.holders(position).len() == 12));
    assert!(state.disks.keys().all(|&disk| state.map.uses(disk)));
}

#[test]
fn stand_ins_restore_the_claim_and_go_when_the_disk_is_back() {
    let mut state = machine(14);
    let usual = state.layout();
    settle(&mut state, &[3]);
    assert_eq!((&state.map.vacated, state.upkeep.survives.disks), (&ids(&[3]), 2));
    settle(&mut state, &[3, 4, 5]);
    assert_eq!((&state.map.vacated, state.upkeep.lost_data), (&ids(&[3, 4, 5]), false));
    settle(&mut state, &[]);
    assert_eq!((state.layout(), state.map.vacated), (usual, ids(&[])));
}

#[test]
fn disks_that_are_down_beyond_the_limit_are_needed_until_the_operator_gives_them_up() {
    let (mut state, down) = (machine(14), [3, 4, 5]);
    state.apply(remove(&state, &down, 0, &[], false).unwrap()).unwrap();
    settle(&mut state, &down);
    assert!(state.retired.is_empty(), "they may only be rebooting");
    assert_eq!((&state.map.vacated, state.upkeep.lost_data), (&ids(&[]), false));
    assert_eq!(remove(&state, &down, 0, &down, false), Err(Objection::Loss));
    state.apply(remove(&state, &down, 0, &down, true).unwrap()).unwrap();
    settle(&mut state, &down);
    assert_eq!((&state.retired, state.upkeep.lost_data), (&ids(&down), true));
}

#[test]
fn a_removal_is_refused_if_it_would_not_fit_or_survive_less_and_else_ends_in_retirement() {
    let mut state = machine(6);
    let refusal = |disks: &[u64], used| remove(&state, disks, used, &[], false).unwrap_err();
    assert!(matches!(refusal(&[0], 7 * SIZE / 2), Objection::Placement(Refusal::Space { .. })));
    let crowded =
        state.vet(Alteration::Remove { disks: ids(&[0]), force: true }, SIZE, &room(&state, &[], SIZE / 4));
    assert_eq!(crowded, Err(Refusal::Space { used: SIZE, capacity: 3 * SIZE / 4 }.into()));
    let (now, after) = (Survives { nodes: 0, disks: 2 }, Survives { nodes: 0, disks: 1 });
    assert_eq!(refusal(&[0, 1], 0), Refusal::Resilience { now, after }.into());
    assert_eq!(refusal(&[0, 1, 2, 3, 4, 5], 0), Refusal::NothingLeft.into());
    let set = |survive| {
        state.vet(Alteration::Set { survive, racks: Racks::Together }, 7 * SIZE / 2, &room(&state, &[], SIZE))
    };
    assert!(set(1).is_ok() && matches!(set(3), Err(Objection::Placement(Refusal::Space { .. }))));
    assert_eq!(set(7), Err(Objection::TooMany));

    let [first, rival] = [0, 1].map(|disk| remove(&state, &[disk], SIZE, &[], false).unwrap());
    state.apply(first).unwrap();
    assert!(state.apply(rival).is_err(), "each was vetted without the other");
    state.apply(state.replan(&ids(&[]))).unwrap();
    assert!(state.retired.is_empty());
    settle(&mut state, &[]);
    enrol(&mut state, 0..6);
    assert_eq!((state.disks.len(), &state.retired, state.upkeep.survives), (5, &ids(&[0]), now));
}

#[test]
fn disks_that_die_within_the_limit_are_vacated_however_little_the_rest_survive() {
    for (disks, dead, removes) in [(3, &[0][..], true), (5, &[0, 1], true), (5, &[0, 1], false)] {
        let mut state = machine(disks);
        let left = plan(&state.homes()[dead.len()..], 2, Class::Data).unwrap();
        state
            .weak_cohort(&left, ids(dead))
            .into_iter()
            .for_each(|weak| state.apply(Change::Weaken(weak)).unwrap());
        if removes {
            state.apply(remove(&state, dead, 0, dead, false).unwrap()).unwrap();
        }
        settle(&mut state, dead);
        let gone = if removes { &state.retired } else { &state.map.vacated };
        assert_eq!((gone, state.upkeep.lost_data), (&ids(dead), false), "{disks} disks");
    }
}

#[test]
fn a_replacement_counts_once_if_it_dies_too_and_counts_even_if_its_predecessor_was_vacated() {
    let mut state = machine(3);
    enrol(&mut state, [0, 1, 102]);
    settle(&mut state, &[102]);
    assert_eq!((&state.map.vacated, state.upkeep.lost_data), (&ids(&[102]), false));

    let mut state = machine(14);
    settle(&mut state, &[13]);
    enrol(&mut state, (0..13).chain([113]));
    state.apply(state.replan(&ids(&[]))).unwrap();
    assert_eq!(state.upkeep.survives.disks, 2);
    enrol(&mut state, (0..13).chain([213]));
    assert_eq!(state.upkeep.survives.disks, 1);
}

#[test]
fn a_survey_that_runs_out_of_room_does_not_keep_a_new_disk_waiting() {
    let mut state = machine(14);
    state.apply(state.replan(&ids(&[0]))).unwrap();
    enrol(&mut state, 0..15);
    state.apply(state.replan(&ids(&[0]))).unwrap();
    assert!(!state.needs_plan(&ids(&[0])));
    let repair = Repair { held_up: Some(Error::Full), ..Repair::default() };
    state.apply(Change::Surveying { term: state.upkeep.term, repair }).unwrap();
    assert!(state.needs_plan(&ids(&[0])));
    state.apply(state.replan(&ids(&[0]))).unwrap();
    assert!(state.map.uses(DiskId(14)));
}

#[test]
fn after_a_recovery_a_disk_that_the_state_lacked_may_hold_any_run() {
    let is_searched = |mut state: State| {
        settle(&mut state, &[]);
        enrol(&mut state, 0..15);
        state.map.positions().all(|at| state.holders(at).iter().any(|home| home.disk == DiskId(14)))
    };
    let recovered = State { number: 1 << 40, ..machine(14) };
    assert!(recovered.era() > 0 && is_searched(recovered) && !is_searched(machine(14)));
}
