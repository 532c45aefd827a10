//! CentrBal: the layout that a healthy cluster should have, as near as can be to the one it has.

use crate::climber::{Aim, Board, Caps, Dim, Effort, Freedom, Level, Row, Rules, Site, Stage};
use crate::seed::{secure, seed};
use crate::{Cluster, Home, Layout, blend, patterns, shape, split};

const ORDER: &[Dim] = &[
    Dim::Unsafe,
    Dim::Overfull,
    Dim::Unevenness,
    Dim::DiskCrowding,
    Dim::NodeCrowding,
    Dim::Racks,
    Dim::Moves,
];
/// Roles can change without moving data, so they are settled last and never cost a move.
const ROLES: &[Dim] =
    &[Dim::Unsafe, Dim::Overfull, Dim::LeadCrowding, Dim::Reads, Dim::NodeLeads, Dim::DiskLeads, Dim::Firsts];
const LEVELLING: &[Stage] = &[Stage::Level, Stage::Push];
const TRADING: &[Stage] = &[Stage::Trade(2), Stage::Trade(1), Stage::Trade(3)];
/// Capacity beyond a shape's is sought in steps of one part in this many.
const RAISE: u128 = 200;
/// Leaving the best single shape recodes groups, so it must gain one part in this many.
const LEAST_GAIN: u128 = 100;

impl Cluster {
    /// A layout of `groups` groups, or as many as `before` has if those are more: groups never merge. They
    /// are empty if no disk stays.
    pub fn balance(&self, groups: usize, before: &[Vec<Home>]) -> Layout {
        let site = Site::new(self);
        let mut anchors: Vec<Row> = split(before, groups).iter().map(|group| site.row(group)).collect();
        anchors.resize(anchors.len().max(groups), Row::default());
        let mut widths: Vec<usize> = anchors.iter().map(|row| row.len()).collect();
        widths.sort_unstable();
        let usual = widths.get(widths.len() / 2);
        let Some((shape, others)) = usual.and_then(|&usual| shape::choose(&site, anchors.len(), usual))
        else {
            return vec![Vec::new(); anchors.len()];
        };
        let aim =
            |(&anchor, barred)| Aim { anchor, origin: anchor, floor: shape.floor, barred, ..Aim::default() };
        let aims: Vec<Aim> = anchors.iter().zip(shape.absences.deal(&anchors)).map(aim).collect();
        let mut climb = Climb { site: &site, caps: vec![shape.caps.clone()], aims };

        let start =
            if climb.will_do(&anchors, shape.level) { anchors.clone() } else { climb.start(shape.level) };
        let (mut rows, level) = climb.raise(start, shape.level);
        let bar = level.plus(LEAST_GAIN);
        if let Some(blend) = blend::best(&site, anchors.len(), &shape, &others, bar) {
            let mut blended = climb.clone();
            blended.caps.push(blend.second.caps.clone());
            blend.takers(&anchors).into_iter().for_each(|group| blended.aims[group].caps = 1);
            let (blended_rows, level) = blended.raise(blended.start(blend.level), level);
            if level >= bar {
                (climb, rows) = (blended, blended_rows);
            }
        }
        if let Some(better) =
            patterns::improve(&site, shape.floor, &rows, climb.level(&rows).plus(LEAST_GAIN))
        {
            rows = climb.raise(better, shape.level).0;
        }
        let mut rows = climb.finish(&rows);
        secure(&site, shape.floor, &mut rows);
        rows.iter().map(|row| site.components(row)).collect()
    }
}

#[derive(Clone)]
struct Climb<'a> {
    site: &'a Site,
    caps: Vec<Caps>,
    aims: Vec<Aim>,
}

impl Climb<'_> {
    fn rules(&self, level: Level) -> Rules<'_> {
        Rules { order: ORDER, freedom: Freedom::Within(&self.caps), level, is_nominal: false }
    }

    fn board(&self, rows: &[Row], level: Level) -> Board<'_> {
        Board::new(self.site, self.rules(level), &self.aims, rows)
    }

    fn level(&self, rows: &[Row]) -> Level {
        self.site.level(&self.site.loads(rows))
    }

    fn will_do(&self, rows: &[Row], level: Level) -> bool {
        let is_in_place = |row: &Row| !row.is_empty() && row.iter().all(|&disk| self.site.spot(disk).open);
        rows.iter().all(is_in_place)
            && self.level(rows) >= level
            && self.board(rows, level).is_free_of(Dim::Unsafe)
    }

    /// Rows within the caps, brought to `level`.
    fn start(&self, level: Level) -> Vec<Row> {
        let rows = seed(self.site, &self.caps, &self.aims, level);
        let mut board =
            Board::new(self.site, Rules { is_nominal: true, ..self.rules(level) }, &self.aims, &rows);
        board.climb(LEVELLING, Effort::Bounded);
        if !board.is_free_of(Dim::Overfull) && self.caps.len() == 1 {
            board.climb(LEVELLING, Effort::Exhaustive);
        }
        board.rows()
    }

    /// Groups that came out less crowded than their caps have a better code, which may leave room above the
    /// level that was `counted` on.
    fn raise(&self, mut rows: Vec<Row>, counted: Level) -> (Vec<Row>, Level) {
        let levelled = |rows: &[Row], level: Level| {
            let mut board = self.board(rows, level);
            board.climb(LEVELLING, Effort::Bounded);
            (board.rows(), board.level())
        };
        loop {
            let (even, level) = levelled(&rows, self.level(&rows));
            match (level != counted).then(|| levelled(&even, level.plus(RAISE))) {
                Some((higher, reached)) if reached > level => rows = higher,
                _ => return (even, level),
            }
        }
    }

    fn finish(&self, rows: &[Row]) -> Vec<Row> {
        let rules = self.rules(self.level(rows));
        let mut board = Board::new(self.site, rules, &self.aims, rows);
        board.climb(TRADING, Effort::Bounded);
        let settled = |(&row, aim): (&Row, &Aim)| self.site.trim(self.site.trim(row)).aligned(&aim.anchor);
        let rows: Vec<Row> = board.rows().iter().zip(&self.aims).map(settled).collect();
        let mut board = Board::new(self.site, Rules { order: ROLES, ..rules }, &self.aims, &rows);
        board.climb(&[Stage::Reorder], Effort::Bounded);
        board.rows()
    }
}
