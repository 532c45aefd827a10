//! Each race between a cycle of garbage collection and a client, brought about on purpose.

use std::time::Duration;

use bytes::Bytes;
use onefold_collect::Task;
use onefold_control::{Control, Outcome};
use onefold_objects::{Conditions, Error, Result, Role};

use super::meddling::Stall;
use super::world::{Flaw, Pending, Shape, World, client_of};
use crate::Node;
use crate::tests::machine::{Client, collect, noise};

const LEN: usize = 600_000;
/// The two access nodes.
const A: usize = 3;
const B: usize = 4;

fn body() -> Bytes {
    noise(0, LEN)
}

fn is_unavailable<T>(result: &Result<T>) -> bool {
    matches!(result, Err(Error::Store(onefold_block::Error::Unavailable(_))))
}

impl World {
    /// Key 0 holds the body.
    fn with_object(flaw: Option<Flaw>) -> Self {
        let mut world = Self::new(0, Shape { storage: 3, disks_each: 1, access: 2 }, flaw);
        world.settle().unwrap();
        world.set(0, Some(body()));
        world
    }

    fn client<T: 'static>(&mut self, host: usize, job: impl AsyncFnOnce(Client) -> T + 'static) -> T {
        self.on(host, "serve a client", async |node: &Node| job(client_of(node).await).await).unwrap()
    }

    fn set(&mut self, key: usize, value: Option<Bytes>) {
        self.client(A, async move |client| client.set(key, value).await).unwrap();
    }

    fn holds(&mut self, key: usize, bytes: Bytes) -> bool {
        self.client(A, async move |client| client.get(key).await) == Ok(Some(bytes))
    }

    fn collect(&mut self) -> Outcome {
        let outcome = self.on(A, "collect", collect).unwrap();
        assert_eq!(outcome.error, None);
        outcome
    }

    fn collect_up_to(&mut self, stall: Stall) -> Pending<Outcome> {
        let cycle = self.begin(A, collect);
        self.run_up_to(stall);
        cycle
    }

    fn run_up_to(&mut self, stall: Stall) {
        *self.stall().lock() = Some(stall);
        self.until(A, "the stall", |world| world.stall().lock().filter(|stall| stall.is_reached)).unwrap();
    }

    fn let_finish(&mut self, cycle: Pending<Outcome>) {
        self.stall().lock().take();
        assert_eq!(self.finish(A, "end the cycle", cycle).unwrap().error, None);
        let epoch = self.hosts[A].node().unwrap().control.state().collection.epoch;
        assert_eq!(epoch.0, 2, "the stall made the cycle start over");
    }

    /// Runs one cycle, and `job` on A while that is stalled. The job may have to wait for it to go on.
    fn during(&mut self, stall: Stall, job: impl AsyncFnOnce(Client) -> Result<()> + 'static) {
        let cycle = self.collect_up_to(stall);
        self.run_for(Duration::from_millis(200)).unwrap();
        let job = self.begin(A, async |node: &Node| job(client_of(node).await).await);
        self.run_for(Duration::from_millis(1000)).unwrap();
        self.let_finish(cycle);
        self.finish(A, "end the job", job).unwrap().unwrap();
    }
}

fn stall(matches: fn(usize, &Task) -> bool) -> Stall {
    Stall { matches, skip: 0, after: false, is_reached: false }
}

fn after_last_guess() -> Stall {
    Stall { skip: 1, after: true, ..stall(|_, task| matches!(task, Task::Roots(_))) }
}

/// A has been counted, and the cycle waits for B.
fn after_census() -> Stall {
    stall(|host, task| host == B && matches!(task, Task::Census(_)))
}

fn hit_before_the_cycle_survives(flaw: Option<Flaw>) -> bool {
    let mut world = World::with_object(flaw);
    let data = world.client(A, async |client| client.data(body(), Role::Object).await).unwrap();
    world.set(0, None);
    world.collect();
    world.client(A, async |client| client.put(1, data, Conditions::default()).await).unwrap();
    world.holds(1, body())
}

#[test]
fn a_dedup_hit_taken_before_its_block_is_condemned_keeps_it() {
    assert!(hit_before_the_cycle_survives(None));
    assert!(!hit_before_the_cycle_survives(Some(Flaw::HiddenHolds)));
}

#[test]
fn a_dedup_hit_that_is_committed_behind_the_marking_keeps_its_block() {
    let mut world = World::with_object(None);
    world.set(0, None);
    world.during(after_last_guess(), async |client| client.set(1, Some(body())).await);
    assert!(world.holds(1, body()));
}

#[test]
fn a_condemned_block_gives_no_dedup_hit() {
    let mut world = World::with_object(None);
    world.set(0, None);
    world.during(after_census(), async |client| client.set(1, Some(body())).await);
    assert!(world.holds(1, body()));
}

#[test]
fn a_block_put_after_the_census_joins_no_run_that_is_being_judged() {
    let mut world = World::with_object(None);
    let whole = noise(1, 2 * LEN);
    let (first, rest) = (whole.slice(..LEN), whole.slice(LEN..));
    let mut writer = world.client(A, async |client| client.writer(100 * LEN).await).unwrap();
    let writer = world.client(A, async |_| writer.write(first).await.map(|()| writer));
    world.during(after_census(), async |client| {
        let mut writer = writer?;
        writer.write(rest).await?;
        client.put(1, writer.finish(Role::Object).await?, Conditions::default()).await
    });
    assert!(world.holds(1, whole));
}

#[test]
fn a_copy_of_a_deleted_object_cannot_slip_between_the_closing_and_the_census() {
    let mut world = World::with_object(None);
    let source = world.client(A, async |client| client.look_up(0).await).unwrap().unwrap();
    world.set(0, None);
    let before_census = stall(|host, task| host == A && matches!(task, Task::Census(_)));
    world.during(before_census, async |client| client.copy(source, 1).await);
    assert!(world.holds(1, body()));
}

#[test]
fn a_copy_keeps_an_unmarked_object_that_is_deleted_just_before_the_ranges_close() {
    let mut world = World::with_object(None);
    world.set(0, None);
    let cycle = world.collect_up_to(after_last_guess());
    world.set(0, Some(body()));
    world.stall().lock().take();
    world.run_for(Duration::from_millis(10)).unwrap();
    world.run_up_to(stall(|_, task| matches!(task, Task::Roots(_))));
    let source = world.client(A, async |client| client.look_up(0).await).unwrap().unwrap();
    world.set(0, None);
    world.let_finish(cycle);
    world.client(A, async |client| client.copy(source, 1).await).unwrap();
    assert!(world.holds(1, body()));
}

#[test]
fn a_node_that_is_frozen_across_two_cycles_commits_and_returns_nothing_that_it_held() {
    let mut world = World::with_object(None);
    let (client, [early, late], source) = world.client(B, async |client| {
        let data = [client.data(body(), Role::Object).await, client.data(body(), Role::Object).await];
        let source = client.look_up(0).await.unwrap().unwrap();
        (client, data.map(Result::unwrap), source)
    });
    world.set(0, None);
    world.delay(B, &[0, 1, 2, A]);
    world.run_for(Duration::from_secs(5)).unwrap();
    assert!(world.collect().freed_bytes + world.collect().freed_bytes >= LEN as u64);

    // The first update leaves before the node has heard of the cycles, and the second after.
    let first = world.begin(B, async |_: &Node| (client.put(1, early, Conditions::default()).await, client));
    world.run_for(Duration::from_millis(50)).unwrap();
    world.mend();
    assert!(is_unavailable(&world.finish(B, "put", first).unwrap().0));
    world.settle().unwrap();
    world.client(B, async |client| {
        assert!(is_unavailable(&client.put(1, late, Conditions::default()).await));
        assert!(is_unavailable(&client.read(source.clone()).await));
        assert!(is_unavailable(&client.copy(source, 1).await));
        assert_eq!(client.get(1).await, Ok(None));
        client.set(1, Some(body())).await.unwrap();
    });
    assert!(world.holds(1, body()));
}

#[test]
fn a_disk_that_missed_a_cycle_brings_nothing_back_and_is_swept_in_the_next() {
    let mut world = World::with_object(None);
    world.set(0, None);
    let leader = world.leader().unwrap().unwrap();
    world.cut_power(leader);
    world.run_for(Duration::from_secs(8)).unwrap();
    let first = world.collect();
    assert!(first.missed && first.freed_bytes < LEN as u64);

    world.mend();
    world.settle().unwrap();
    world.set(1, Some(body()));
    let second = world.collect();
    assert!(!second.missed && first.freed_bytes + second.freed_bytes >= LEN as u64);
    assert!(world.holds(1, body()));
}

#[test]
fn writes_go_on_and_the_cycle_is_run_again_when_the_leader_dies_during_the_pause() {
    let mut world = World::with_object(None);
    world.set(0, None);
    let cycle = world.collect_up_to(after_census());
    let leader = world.leader().unwrap().unwrap();
    world.cut_power(leader);
    world.stall().lock().take();
    world.set(1, Some(noise(1, LEN)));
    let outcome = world.finish(A, "end the cycle", cycle).unwrap();
    assert!(outcome.error.is_none() && outcome.freed_bytes > LEN as u64 / 2, "{outcome:?}");
}
