//! EDP and CEDP on the live map: the group of each new run, and which of its disks get the data.
//!
//! The group is part of a run's name, so it is chosen for a run of the usual length. The disks are chosen
//! when the run is sealed. Each process keeps what it writes equal among the groups, and so is the sum.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use onefold_block::{Address, NodeId};
use onefold_derrick::{Choice, Chooser, ReadLoad, Speeds, group_of, position_in};
use onefold_env::{Cache, cache};
use parking_lot::Mutex;

use crate::Engine;
use crate::lane::RUN_BYTES;

/// The common load starts afresh this often, so that no node has a long past to make up for.
const COMMON_RUNS: u32 = 1024;
/// The objects with several writers that are remembered.
const SHARED_LOADS: usize = 1024;

/// What reading an object takes from each node so far.
pub(crate) type Load = Arc<Mutex<ReadLoad>>;

pub(crate) struct Placer {
    placing: Mutex<Placing>,
    speeds: Mutex<Speeds>,
    loads: Cache<u128, Load>,
}

impl Default for Placer {
    fn default() -> Self {
        Self { placing: Mutex::default(), speeds: Mutex::default(), loads: cache(SHARED_LOADS) }
    }
}

#[derive(Default)]
struct Placing {
    /// That of the map which the chooser is for.
    version: Option<u64>,
    chooser: Chooser,
    /// It stands in for the load of an object that has none yet, or of many that share a run. So short
    /// objects are even together.
    common: ReadLoad,
    common_runs: u32,
    /// A running mean of the runs that one object had to itself.
    usual_bytes: Option<u64>,
}

/// Where an open run is, and the bytes that its group has been charged in advance.
#[derive(Clone, Copy)]
pub(crate) struct Booking {
    pub position: u64,
    bytes: u64,
}

impl Engine {
    pub(crate) fn load_of(&self, object: u128) -> Load {
        let Ok(load) =
            self.0.placer.loads.get_or_insert_with(&object, || Ok::<_, Infallible>(Load::default()));
        load
    }

    /// `load` is that of the object, if the run is for just one.
    pub(crate) fn book(&self, load: Option<&Load>) -> Booking {
        let load = load.map(|load| load.lock());
        self.with_placing(|Placing { chooser, common, usual_bytes, .. }| {
            let (group, bytes) = match load.as_deref() {
                Some(load) => {
                    let bytes = usual_bytes.unwrap_or(RUN_BYTES as u64);
                    (chooser.choose(&[if load.is_empty() { common } else { load }], bytes).group, bytes)
                }
                None => (chooser.emptiest(), 0),
            };
            chooser.record(group, bytes);
            Booking { position: position_in(group, chooser.groups(), self.0.env.random.u64()), bytes }
        })
    }

    /// Counts a sealed run of `bytes` for its group, and into `load`.
    pub(crate) fn place(&self, booking: Booking, load: Option<&Load>, bytes: u64) -> Choice {
        let load = load.map(|load| load.lock());
        self.with_placing(|Placing { chooser, common, common_runs, usual_bytes, .. }| {
            let group = group_of(booking.position, chooser.groups());
            chooser.correct(group, booking.bytes, bytes);
            let own = load.as_deref().filter(|load| !load.is_empty());
            let choice = chooser.choose_in(group, &[own.unwrap_or(common)], bytes);
            if own.is_none() {
                common.spread(&choice.data, bytes);
                *common_runs += 1;
                if common_runs.is_multiple_of(COMMON_RUNS) {
                    (*common, *common_runs) = Default::default();
                }
            }
            if let Some(mut load) = load {
                load.spread(&choice.data, bytes);
                *usual_bytes = Some((3 * usual_bytes.unwrap_or(bytes) + bytes) / 4);
            }
            choice
        })
    }

    /// Adds stored blocks to `load`. Confirming them as duplicates has just cached their layouts.
    pub(crate) fn count_duplicates(&self, addresses: &[Option<Address>], load: &mut ReadLoad) {
        for address in addresses.iter().flatten().filter(|address| !address.run.is_tree()) {
            let Some(layout) = self.0.layouts.0.peek(&address.run) else { continue };
            let Ok(entry) = layout.manifest.entry(address) else { continue };
            for (index, piece) in layout.spread.pieces(entry.range.clone()) {
                let holder = layout.spread.holders.iter().find(|(held, _)| *held == index);
                holder.into_iter().for_each(|(_, home)| load.add(home.node, piece.len() as u64));
            }
        }
    }

    pub(crate) fn note_read(&self, node: NodeId, bytes: usize, took: Duration) {
        self.0.placer.speeds.lock().note(node, bytes as u64, took);
    }

    /// Brings the chooser up to date with the map and the speeds first.
    fn with_placing<T>(&self, act: impl FnOnce(&mut Placing) -> T) -> T {
        let placing = &mut *self.0.placer.placing.lock();
        let state = self.0.control.state();
        let is_remapped = placing.version.replace(state.map.version) != Some(state.map.version);
        if is_remapped {
            let first = self.0.env.random.u64() as usize;
            let chooser = Chooser::new(&state.layout(), state.map.asked(), first);
            (placing.chooser, placing.common) = (chooser.after(&placing.chooser), ReadLoad::default());
        }
        let mut speeds = self.0.placer.speeds.lock();
        if is_remapped || speeds.has_news() {
            speeds.retain(|node| state.nodes.contains_key(node));
            placing.chooser.set_speeds(&speeds.judge());
        }
        drop(speeds);
        act(placing)
    }
}
