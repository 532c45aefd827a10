use stateright::{Checker, Model};

use crate::access::Call::{Commit, Find, Get, Put};
use crate::blocks::{DATA, FRESH, NONE, POINTER};
use crate::safeguard::Safeguard;
use crate::world::{SAFE, Scenario, World};

/// Whether the first node has sent an update that its owner will take.
fn is_committing(world: &World) -> bool {
    world.nodes[0].update.is_some_and(|update| update.claim >= world.ranges[update.range].closing)
}

/// A writer finds a block that nothing reaches, over two cycles and a pause that is tried again.
const DEDUP: Scenario = Scenario {
    stored: NONE,
    operations: &[&[Find(DATA), Commit(0)]],
    collectors: 1,
    last_epoch: 5,
    has_disk: false,
    without: None,
    witnesses: &[
        ("a hit on a condemned block is pardoned", |_, world| {
            world.finals[0].is_some() && is_committing(world)
        }),
        ("a writer that was frozen for two cycles loses its block", |scenario, world| {
            let is_held = world.nodes[0].hold.is_some_and(|hold| hold.flat.meets(DATA));
            world.finals[1].is_some() && is_held && world.swept(scenario).meets(DATA)
        }),
    ],
};

/// An object is copied to another range while it is deleted.
const COPY: Scenario = Scenario {
    stored: POINTER,
    operations: &[&[Get(0), Commit(1)]],
    last_epoch: 4,
    witnesses: &[("a copy outlives its source and a cycle", |_, world| {
        world.finals[0].is_some() && world.reachable() == NONE && is_committing(world)
    })],
    ..DEDUP
};

/// Completing an upload of one part builds the pointer block that the part already has.
const COMPLETION: Scenario =
    Scenario { operations: &[&[Get(0), Find(POINTER), Commit(1)]], last_epoch: 3, ..COPY };

const UPLOAD: Scenario = Scenario {
    operations: &[&[Put, Commit(0)]],
    witnesses: &[("an upload survives two cycles", |_, world| {
        world.fresh == Some(0) && world.finals[1].is_some() && is_committing(world)
    })],
    ..DEDUP
};

/// One node finds the block of another's upload, which may never commit.
const TWO_WRITERS: Scenario = Scenario {
    operations: &[&[Find(FRESH), Commit(0)], &[Put]],
    last_epoch: 3,
    witnesses: &[("a block outlives its upload", |_, world| {
        world.finals[0].is_some()
            && world.fresh == Some(0)
            && world.nodes[1].hold.is_none()
            && is_committing(world)
    })],
    ..DEDUP
};

const RIVALS: Scenario = Scenario { collectors: 2, last_epoch: 4, ..DEDUP };

const RIVALS_AND_UPLOAD: Scenario = Scenario { collectors: 2, last_epoch: 4, ..UPLOAD };

const SWEEP: Scenario = Scenario {
    last_epoch: 4,
    has_disk: true,
    witnesses: &[
        ("a disk sweeps by the verdict before the last", |_, world| {
            world.finals[1].is_some() && world.disk.order == world.finals[0]
        }),
        ("a compaction is cut short", |_, world| world.disk.was_interrupted()),
        ("garbage goes and the rest stays", |_, world| {
            world.disk.lost() == DATA | POINTER && world.reachable() == FRESH
        }),
    ],
    ..UPLOAD
};

/// Visits every state.
fn assert_safe(scenario: Scenario) {
    let checker = scenario.checker().spawn_bfs().join();
    println!("{} states", checker.unique_state_count());
    checker.assert_properties();
}

fn assert_needed(safeguard: Safeguard, scenario: Scenario) {
    let checker =
        Scenario { without: Some(safeguard), witnesses: &[], ..scenario }.checker().spawn_bfs().join();
    println!("{:?}", checker.assert_any_discovery(SAFE).into_actions());
}

macro_rules! safe {
    ($($name:ident: $scenario:ident,)*) => {$(
        #[test]
        fn $name() {
            assert_safe($scenario);
        }
    )*};
}

safe! {
    a_dedup_hit_on_a_block_being_condemned_is_safe: DEDUP,
    a_copy_that_races_a_delete_is_safe: COPY,
    a_completion_that_finds_its_own_tree_is_safe: COMPLETION,
    a_long_upload_is_safe: UPLOAD,
    a_hit_on_an_abandoned_upload_is_safe: TWO_WRITERS,
    rival_collectors_are_safe_for_a_hit: RIVALS,
    rival_collectors_are_safe_for_an_upload: RIVALS_AND_UPLOAD,
    a_late_or_interrupted_sweep_is_safe: SWEEP,
}

mod a_block_is_lost_unless {
    use super::*;

    macro_rules! needed {
        ($($name:ident: $safeguard:ident in $scenario:ident,)*) => {$(
            #[test]
            fn $name() {
                assert_needed(Safeguard::$safeguard, $scenario);
            }
        )*};
    }

    needed! {
        hits_obey_the_verdict: HitsObeyVerdict in DEDUP,
        hits_recheck_the_verdict: HitsRecheckVerdict in DEDUP,
        naming_a_block_holds_it: NamingHolds in UPLOAD,
        lanes_seal_when_the_epoch_rises: LanesSeal in UPLOAD,
        gets_notice_a_census: GetsNoticeCensus in COPY,
        reported_only_rises: ReportedOnlyRises in COPY,
        missed_holds_are_void: MissedHoldsAreVoid in UPLOAD,
        void_holds_stay_void: VoidHoldsStayVoid in UPLOAD,
        owners_refuse_old_claims: OwnersRefuseOldClaims in COPY,
        the_census_follows_closing: CensusFollowsClosing in COPY,
        the_census_awaits_the_verdict: CensusAwaitsVerdict in DEDUP,
        closed_roots_are_marked: ClosedRootsAreMarked in DEDUP,
        holds_are_marked: HoldsAreMarked in UPLOAD,
        flat_marks_come_last: FlatMarksComeLast in COMPLETION,
        changes_compare_the_epoch: ChangesCompareEpoch in RIVALS,
        a_count_needs_its_pause: CountNeedsPause in RIVALS,
        sweeps_await_the_final_verdict: SweepsAwaitFinalVerdict in SWEEP,
        sweeps_keep_their_horizon: SweepsKeepTheirHorizon in SWEEP,
        compaction_syncs_first: CompactionSyncsFirst in SWEEP,
    }
}
