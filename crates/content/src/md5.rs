//! MD5 of many uploads at once, in SIMD lanes.
//!
//! One MD5 stream cannot be split, but a round of 8 to 32 lanes costs what 2.5 single streams do. So bytes
//! wait in their stream's backlog until every stream has some, or until a stream can wait no longer.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use md5_many::{Md5Many, Md5State};
use onefold_env::Pool;
use parking_lot::Mutex;
use tokio::sync::Notify;

const MD5_BLOCK: usize = 64;
/// Fewer streams than this are faster one by one.
const FEWEST_LANES: usize = 3;
const MOST_LANES: usize = 32;
/// What a round takes from each stream. Short rounds let a stream that has just become ready join soon.
const ROUND: usize = 256 << 10;

pub(crate) struct Lanes {
    cpu: Pool,
    kernel: Md5Many,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    lanes: BTreeMap<u64, Lane>,
    opened: u64,
    /// Jobs in the pool, started or not.
    jobs: usize,
}

struct Lane {
    /// Absent while a job has it.
    hash: Option<Md5State>,
    backlog: VecDeque<Bytes>,
    /// The backlog and what a job has taken from it.
    unhashed: usize,
    /// The stream is waiting for `unhashed` to fall to this.
    waits_for: Option<usize>,
    progress: Arc<Notify>,
}

impl Lane {
    fn is_ready(&self) -> bool {
        self.hash.is_some() && !self.backlog.is_empty()
    }

    fn is_blocked(&self) -> bool {
        self.waits_for.is_some_and(|level| self.unhashed > level)
    }

    fn take(&mut self, most: usize) -> Option<(Md5State, Bytes)> {
        let front = self.backlog.front_mut()?;
        let hash = self.hash.take()?;
        let piece = front.slice(..front.len().min(most));
        front.advance(piece.len());
        if front.is_empty() {
            self.backlog.pop_front();
        }
        Some((hash, piece))
    }
}

impl Lanes {
    pub fn new(cpu: Pool) -> Arc<Self> {
        Arc::new(Self { cpu, kernel: Md5Many::new(), state: Mutex::default() })
    }

    pub fn open(self: &Arc<Self>) -> Stream {
        let mut state = self.state.lock();
        state.opened += 1;
        let (id, progress) = (state.opened, Arc::new(Notify::new()));
        let hash = Some(Md5State::new());
        let lane =
            Lane { hash, backlog: VecDeque::new(), unhashed: 0, waits_for: None, progress: progress.clone() };
        state.lanes.insert(id, lane);
        Stream { lanes: self.clone(), id, progress }
    }

    /// With cores to spare, each stream is fastest on a core of its own.
    fn hashes_singly(&self, state: &State) -> bool {
        state.lanes.len() < FEWEST_LANES.max(self.cpu.width() / 2 + 1)
    }

    /// Whether there is work for one more job, beside the `others` in the pool.
    fn wants_job(&self, state: &State, others: usize) -> bool {
        let ready = || state.lanes.values().filter(|lane| lane.is_ready());
        if self.hashes_singly(state) {
            return others < state.lanes.len() && ready().next().is_some();
        }
        let count = ready().count();
        let due = count == state.lanes.len() || ready().any(Lane::is_blocked);
        (others == 0 && due) || (count >= MOST_LANES && others < self.cpu.width())
    }

    fn dispatch(self: &Arc<Self>, state: &mut State) {
        if self.wants_job(state, state.jobs) {
            state.jobs += 1;
            let lanes = self.clone();
            self.cpu.spawn(move || lanes.round());
        }
    }

    /// Streams are chosen as the job starts, so those that became ready while it was queued come along.
    fn round(self: Arc<Self>) {
        let (ids, (mut hashes, pieces)): (Vec<u64>, (Vec<Md5State>, Vec<Bytes>)) = {
            let mut state = self.state.lock();
            // Each round may wake another thread on another core, which a stream alone pays for by itself.
            let (most, bytes) =
                if self.hashes_singly(&state) { (1, usize::MAX) } else { (MOST_LANES, ROUND) };
            let mut lanes: Vec<_> = state.lanes.iter_mut().collect();
            lanes.sort_by_key(|(_, lane)| !lane.is_blocked());
            lanes.into_iter().filter_map(|(id, lane)| Some((*id, lane.take(bytes)?))).take(most).unzip()
        };
        update(self.kernel, &mut hashes, pieces.iter().map(|piece| &piece[..]).collect());

        let mut state = self.state.lock();
        for ((id, hash), piece) in ids.iter().zip(hashes).zip(&pieces) {
            let Some(lane) = state.lanes.get_mut(id) else { continue };
            lane.hash = Some(hash);
            lane.unhashed -= piece.len();
            if lane.waits_for.take_if(|level| lane.unhashed <= *level).is_some() {
                lane.progress.notify_one();
            }
        }
        state.jobs -= 1;
        self.dispatch(&mut state);
    }
}

/// Adds each input to its hash.
///
/// The library is fast only on a full set of equal, block-aligned inputs, so this pads with idle lanes.
pub fn update(kernel: Md5Many, hashes: &mut [Md5State], mut inputs: Vec<&[u8]>) {
    loop {
        let active: Vec<usize> = (0..inputs.len()).filter(|&lane| inputs[lane].len() >= MD5_BLOCK).collect();
        let shortest = active.iter().map(|&lane| inputs[lane].len()).min();
        let Some(shortest) = shortest.filter(|_| active.len() >= FEWEST_LANES) else { break };
        let len = shortest - shortest % MD5_BLOCK;
        let width = active.len().next_power_of_two().max(kernel.lanes());
        let padded = || active.iter().copied().cycle().take(width);
        let mut states: Vec<Md5State> = padded().map(|lane| hashes[lane]).collect();
        kernel.update_many(&mut states, &padded().map(|lane| &inputs[lane][..len]).collect::<Vec<_>>());
        for (&lane, state) in active.iter().zip(states) {
            hashes[lane] = state;
            inputs[lane] = &inputs[lane][len..];
        }
    }
    hashes.iter_mut().zip(inputs).for_each(|(hash, rest)| hash.update(rest));
}

/// One upload's MD5.
pub(crate) struct Stream {
    lanes: Arc<Lanes>,
    id: u64,
    progress: Arc<Notify>,
}

impl Stream {
    /// Pieces hash fastest when all but the last are multiples of 64 bytes.
    pub fn push(&self, piece: Bytes) {
        self.change(|lane| {
            lane.unhashed += piece.len();
            lane.backlog.extend(Some(piece).filter(|piece| !piece.is_empty()));
        });
    }

    /// Waits until at most `level` bytes are unhashed.
    pub async fn drain_to(&self, level: usize) {
        let wait = |lane: &mut Lane| {
            lane.waits_for = (lane.unhashed > level).then_some(level);
            lane.is_blocked()
        };
        while self.change(wait) {
            self.progress.notified().await;
        }
    }

    pub async fn finish(self) -> [u8; 16] {
        self.drain_to(0).await;
        self.change(|lane| lane.hash.expect("no job holds a drained stream").finalize())
    }

    fn change<T>(&self, change: impl FnOnce(&mut Lane) -> T) -> T {
        let mut state = self.lanes.state.lock();
        let result = change(state.lanes.get_mut(&self.id).expect("a lane lives as long as its stream"));
        self.lanes.dispatch(&mut state);
        result
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let mut state = self.lanes.state.lock();
        state.lanes.remove(&self.id);
        self.lanes.dispatch(&mut state);
    }
}

#[cfg(test)]
mod tests {
    use ::md5::{Digest, Md5};

    use super::*;

    #[tokio::test]
    async fn any_mix_of_streams_hashes_as_the_reference_does() {
        for (seed, streams) in (0..).zip([1, 2, 3, 5, 8, 9, 17, 40]) {
            let lanes = Lanes::new(if seed % 2 == 0 { Pool::Tasks } else { Pool::Cores });
            // A stream that never sends must hold nobody up.
            let _silent = (seed % 3 == 0).then(|| lanes.open());
            let check = |number: u64| {
                let (stream, mut rng) = (lanes.open(), fastrand::Rng::with_seed(seed * 100 + number));
                async move {
                    let mut reference = Md5::new();
                    for _ in 0..rng.usize(..6) {
                        let mut piece =
                            vec![0; if rng.bool() { 64 * rng.usize(..5000) } else { rng.usize(..9000) }];
                        rng.fill(&mut piece);
                        reference.update(&piece);
                        stream.push(piece.into());
                        stream.drain_to(rng.usize(..500_000)).await;
                    }
                    assert_eq!(stream.finish().await, <[u8; 16]>::from(reference.finalize()), "seed {seed}");
                }
            };
            futures::future::join_all((0..streams).map(check)).await;
        }
    }
}
