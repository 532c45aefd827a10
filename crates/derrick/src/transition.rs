//! TrGuide: the way from one layout to another, in steps that are each safe to stop at.
//!
//! Every step brings some group nearer to the target and none further from it, so the steps come to an end.

use crate::climber::{Aim, Board, Code, Dim, Effort, Floor, Freedom, Level, Row, Rules, Site, Stage};
use crate::{Cluster, Home, Layout, split};

const STRICT: &[Dim] =
    &[Dim::Unsafe, Dim::Idle, Dim::Busy, Dim::Recoded, Dim::Overfull, Dim::Moves, Dim::LeadMoves];
const RECODING: &[Dim] = &[Dim::Unsafe, Dim::Idle, Dim::Busy, Dim::Overfull, Dim::Moves, Dim::LeadMoves];
const STAGES: &[Stage] = &[Stage::Reshape, Stage::Trade(1), Stage::Reorder, Stage::Trade(2), Stage::Trade(3)];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub layout: Layout,
    /// The rule that had to give, if no step keeps them all. Resilience never does.
    pub concession: Option<Concession>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concession {
    /// The step has less capacity than both the layout before it and the target.
    Capacity,
    /// One group goes to its target at once, because no code lies between the two.
    Stability,
}

impl Cluster {
    /// The layout to adopt once all data lies as `current` says. None when that is `target`.
    ///
    /// In each group at most three fragments go to a new disk, and at most one lead is new. Each group survives,
    /// and the cluster holds, no less than the lesser of what they do now and in the target.
    pub fn step(&self, current: &[Vec<Home>], target: &[Vec<Home>]) -> Option<Step> {
        if current == target {
            return None;
        }
        let site = Site::new(self);
        let current = split(current, target.len());
        let rows = |layout: &[Vec<Home>]| layout.iter().map(|group| site.row(group)).collect::<Vec<Row>>();
        let (mut origins, anchors) = (rows(&current), rows(target));
        // A group with no disk left has nothing to move.
        origins.resize(anchors.len(), Row::default());
        origins
            .iter_mut()
            .zip(&anchors)
            .filter(|(row, _)| row.is_empty())
            .for_each(|(row, anchor)| *row = *anchor);
        let aim = |(&origin, &anchor): (&Row, &Row)| {
            let [now, then] =
                [origin, anchor].map(|row| Code::of(&site, &row)).map(|code| (code.data, code.parity));
            let floor = Floor::of(&site, &origin).least(Floor::of(&site, &anchor));
            Aim { anchor, origin, floor, code: (now == then).then_some(now), barred: None }
        };
        let aims: Vec<Aim> = origins.iter().zip(&anchors).map(aim).collect();
        let level = site.level(&site.loads(&origins)).min(site.level(&site.loads(&anchors)));
        let climb = |order, level, effort| {
            let rules = Rules { order, freedom: Freedom::Homeward, level, nominal: None };
            let mut board = Board::new(&site, rules, &aims, &origins);
            board.climb(STAGES, effort).then(|| board.rows())
        };
        let (rows, concession) = if aims.iter().all(|aim| aim.is_met_by(&aim.origin) || aim.is_within_reach())
        {
            (anchors, None)
        } else if let Some(rows) = climb(STRICT, level, Effort::Bounded)
            .or_else(|| climb(STRICT, level, Effort::Exhaustive))
            .or_else(|| climb(RECODING, level, Effort::Exhaustive))
        {
            (rows, None)
        } else {
            concede(&aims, level, |level| climb(RECODING, level, Effort::Bounded))
        };
        let components = |(at, row): (usize, &Row)| match current.get(at) {
            _ if aims[at].is_met_by(row) => target[at].clone(),
            Some(group) if row[..] == origins[at][..] => group.clone(),
            _ => site.components(row),
        };
        Some(Step { layout: rows.iter().enumerate().map(components).collect(), concession })
    }
}

/// Gives up as little capacity as will let something move, and failing that, one group's stability.
fn concede(
    aims: &[Aim],
    level: Level,
    climb: impl Fn(Level) -> Option<Vec<Row>>,
) -> (Vec<Row>, Option<Concession>) {
    // At the lowest level every disk has room for everything. Only the first climb there may be in vain.
    if climb(Level(0)).is_some()
        && let Some(rows) = (0..=8).rev().find_map(|shift| climb(Level(level.0 - (level.0 >> shift))))
    {
        return (rows, Some(Concession::Capacity));
    }
    let jumper = aims.iter().position(|aim| !aim.is_met_by(&aim.origin));
    let row = |(at, aim): (usize, &Aim)| if Some(at) == jumper { aim.anchor } else { aim.origin };
    (aims.iter().enumerate().map(row).collect(), Some(Concession::Stability))
}

impl Aim {
    fn is_met_by(&self, row: &Row) -> bool {
        row.len() == self.anchor.len()
            && row.beyond(&self.anchor).is_empty()
            && row.leads().beyond(&self.anchor.leads()).is_empty()
    }

    fn is_within_reach(&self) -> bool {
        self.anchor.beyond(&self.origin).len() <= self.arrivals_left(&self.origin)
            && self.anchor.leads().beyond(&self.origin.leads()).len() <= 1
    }
}
