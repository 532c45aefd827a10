//! TrGuide: the way from one layout to another, in steps that are each safe to stop at.
//!
//! Every step brings some group nearer to the target and none further from it, so the steps come to an end.

use crate::climber::{Aim, Board, Code, Dim, Effort, Floor, Freedom, Level, Row, Rules, Site, Stage};
use crate::{Cluster, Home, Layout, split};

const STRICT: &[Dim] =
    &[Dim::Unsafe, Dim::Idle, Dim::Busy, Dim::Recoded, Dim::Overfull, Dim::Moves, Dim::LeadMoves];
const RECODING: &[Dim] = &[Dim::Unsafe, Dim::Idle, Dim::Busy, Dim::Overfull, Dim::Moves, Dim::LeadMoves];
const STAGES: &[Stage] = &[Stage::Reshape, Stage::Trade(1), Stage::Reorder, Stage::Trade(2), Stage::Trade(3)];

/// Groups that must be rushed go in this many batches, where capacity allows.
const RUSHES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub layout: Layout,
    /// How many groups go to their target at once, beyond the limits on moving fragments and leads, because
    /// every smaller step would lose capacity or has no code. Nearly always none.
    pub rushed: usize,
}

impl Cluster {
    /// The layout to adopt once all data lies as `current` says. None when that is `target`.
    ///
    /// In each group at most three fragments go to a new disk, and at most one lead is new. Each group
    /// survives, and the cluster holds, no less than the lesser of what they do now and in the target.
    pub fn step(&self, current: &[Vec<Home>], target: &[Vec<Home>]) -> Option<Step> {
        if current == target {
            return None;
        }
        let site = Site::new(self);
        let current = split(current, target.len());
        // Without parity no component is spare.
        let row = |group: &Vec<Home>| match site.row(group) {
            row if site.asked == 0 => row.iter().copied().cycle().collect(),
            row => row,
        };
        let rows = |layout: &[Vec<Home>]| layout.iter().map(row).collect::<Vec<Row>>();
        let (mut origins, anchors) = (rows(&current), rows(target));
        // A group with no disk left has nothing to move.
        origins.resize(anchors.len(), Row::default());
        origins
            .iter_mut()
            .zip(&anchors)
            .filter(|(row, _)| row.is_empty())
            .for_each(|(row, anchor)| *row = *anchor);
        let used = |row: &Row| Code::of(&site, row).fragments_unreduced(row).collect::<Row>();
        let aim = |(&origin, &anchor): (&Row, &Row)| {
            let [now, then] =
                [origin, anchor].map(|row| Code::of(&site, &row)).map(|code| (code.data, code.parity));
            let floor = Floor::of(&site, &origin).least(Floor::of(&site, &anchor));
            Aim { anchor, origin: used(&origin), floor, code: (now == then).then_some(now), ..Aim::default() }
        };
        let aims: Vec<Aim> = origins.iter().zip(&anchors).map(aim).collect();
        let level = site.level(&site.loads(&origins)).min(site.level(&site.loads(&anchors)));
        let climb = |order, level, effort| {
            let rules = Rules { order, freedom: Freedom::Homeward, level, is_nominal: false };
            let mut board = Board::new(&site, rules, &aims, &origins);
            board.climb(STAGES, effort).then(|| board.rows())
        };
        let holds = |rows: &Vec<Row>| site.level(&site.loads(rows)) >= level;
        let rows = if aims.iter().all(|aim| aim.overreach(&used(&aim.anchor)) == 0) {
            anchors
        } else {
            climb(STRICT, level, Effort::Bounded)
                .or_else(|| climb(STRICT, level, Effort::Exhaustive))
                .or_else(|| climb(RECODING, level, Effort::Exhaustive))
                // When many groups move at once, what they add to a disk may cancel out.
                .or_else(|| climb(RECODING, Level(0), Effort::Bounded).filter(holds))
                .or_else(|| {
                    (1..RUSHES)
                        .map(|parts| rush(&origins, &aims, (aims.len() * parts).div_ceil(RUSHES)))
                        .find(holds)
                })
                .unwrap_or(anchors)
        };
        let rushed = rows.iter().zip(&aims).filter(|(row, aim)| aim.overreach(&used(row)) > 0).count();
        let components = |(at, row): (usize, &Row)| match current.get(at) {
            _ if aims[at].is_met_by(row) => target[at].clone(),
            Some(group) if row[..] == origins[at][..] => group.clone(),
            _ => site.components(row),
        };
        Some(Step { layout: rows.iter().enumerate().map(components).collect(), rushed })
    }
}

/// The first `count` of the groups that are not at their target go there.
fn rush(origins: &[Row], aims: &[Aim], count: usize) -> Vec<Row> {
    let mut rows = origins.to_vec();
    let astray = rows.iter_mut().zip(aims).filter(|(row, aim)| !aim.is_met_by(row));
    astray.take(count).for_each(|(row, aim)| *row = aim.anchor);
    rows
}

impl Aim {
    fn is_met_by(&self, row: &Row) -> bool {
        row.len() == self.anchor.len()
            && row.beyond(&self.anchor).is_empty()
            && row.leads().beyond(&self.anchor.leads()).is_empty()
    }
}
