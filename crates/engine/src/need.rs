//! What a run lacks, given the fragments that the disks hold and the plan that the map gives it.

use onefold_block::{Error, Result, RunId};
use onefold_derrick::{Home, Plan, plan};

use crate::fleet::View;
use crate::layout::Spread;

pub(crate) struct Need<'a> {
    /// The highest generation that can be decoded.
    pub best: &'a Spread,
    pub plan: Plan,
    /// None if it takes a new generation.
    pub matching: Option<Matching>,
}

/// One home of the plan for each fragment. Which fragment has which does not matter.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Matching {
    pub kept: Vec<(u8, Home)>,
    pub gaps: Vec<(u8, Home)>,
}

impl Matching {
    /// None if the generation has another code.
    fn of(spread: &Spread, plan: &Plan) -> Option<Self> {
        if (usize::from(spread.shape.data), spread.shape.fragments()) != (plan.data, plan.homes.len()) {
            return None;
        }
        let mut holders = spread.holders.clone();
        // A fragment with one copy has no choice.
        let copies = |index| spread.holders.iter().filter(|(other, _)| *other == index).count();
        holders.sort_by_cached_key(|&(index, home)| (copies(index), index, home));
        let (mut indexes, mut homes): (Vec<u8>, Vec<Home>) = (0..).zip(plan.homes.iter().copied()).unzip();
        holders.retain(|(index, home)| {
            let free =
                indexes.iter().position(|free| free == index).zip(homes.iter().position(|free| free == home));
            free.map(|(index, home)| (indexes.remove(index), homes.remove(home))).is_some()
        });
        Some(Self { kept: holders, gaps: indexes.into_iter().zip(homes).collect() })
    }
}

impl Need<'_> {
    /// Whether the run is one whole generation, just where the map wants it.
    pub fn is_met(&self, generations: &[Spread]) -> bool {
        let is_exact =
            |matching: &Matching| matching.gaps.is_empty() && matching.kept.len() == self.best.holders.len();
        generations.len() == 1 && self.matching.as_ref().is_some_and(is_exact)
    }
}

impl View {
    /// None if no generation can be decoded: the run is lost, or its write is under way or was cut short.
    pub fn need<'a>(&self, generations: &'a [Spread]) -> Option<Need<'a>> {
        let best = generations.iter().find(|spread| spread.survives(self).is_some())?;
        let plan = plan(&self.state.components(best.run), self.state.map.asked(), best.shape.class)?;
        let matching = Matching::of(best, &plan).filter(|_| best.generation == generations[0].generation);
        Some(Need { best, plan, matching })
    }

    pub fn require_settled(&self, spread: &Spread) -> Result<()> {
        let generations = std::slice::from_ref(spread);
        match self.need(generations).is_some_and(|need| need.is_met(generations)) {
            true => Ok(()),
            false => Err(Error::Unavailable(format!("run {} waits for a disk", spread.run))),
        }
    }

    pub fn require_group(&self, run: RunId) -> Result<()> {
        match self.state.components(run).iter().all(|home| self.is_up(home)) {
            true => Ok(()),
            false => Err(Error::Unavailable("a disk of its group is down".into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use onefold_block::{DiskId, NodeId};
    use onefold_derrick::Class;

    use super::*;
    use crate::coding::{Body, encode};

    fn home(disk: u64) -> Home {
        Home { node: NodeId(disk), disk: DiskId(disk) }
    }

    #[test]
    fn only_fragments_that_are_missing_or_misplaced_are_written() {
        let plan = Plan { homes: [1, 2, 3, 4].map(home).into(), data: 2 };
        let (shape, _) = encode(&Body { class: Class::Data, pieces: vec!["run".into()] }, &plan).unwrap();
        let held = |pairs: &[(u8, u64)]| pairs.iter().map(|&(index, disk)| (index, home(disk))).collect();
        for (holders, gaps) in [
            (&[(3, 1), (2, 2), (1, 3), (0, 4)][..], &[][..]),
            (&[(0, 1), (1, 9), (3, 4)], &[(1, 2), (2, 3)]),
            (&[(0, 1), (1, 1), (2, 3), (3, 4)], &[(1, 2)]),
            (&[(0, 1), (0, 2), (1, 1), (2, 3), (3, 4)], &[]),
        ] {
            let spread = Spread {
                run: RunId::default(),
                generation: Default::default(),
                shape,
                holders: held(holders),
                is_partial: false,
            };
            let matching = Matching::of(&spread, &plan).unwrap();
            assert_eq!((matching.kept.len() + gaps.len(), matching.gaps), (4, held(gaps)));
            assert_eq!(Matching::of(&spread, &Plan { data: 3, ..plan.clone() }), None);
        }
    }
}
