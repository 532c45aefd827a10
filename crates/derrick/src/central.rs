//! CentrBal: the layout that a healthy cluster should have, as near as can be to the one it has.

use std::cmp::Reverse;

use crate::climber::{Aim, At, Board, Dim, Effort, Freedom, Level, Row, Rules, Site, Stage};
use crate::shape::{self, Shape};
use crate::{Cluster, Disk, Home, Layout, Racks, split};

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
const ROLES: &[Dim] = &[Dim::LeadCrowding, Dim::Reads, Dim::NodeLeads, Dim::DiskLeads, Dim::Firsts];
const LEVELLING: &[Stage] = &[Stage::Level, Stage::Push];
const TRADING: &[Stage] = &[Stage::Trade(2), Stage::Trade(1), Stage::Trade(3)];
/// Capacity beyond the shape's is sought in steps of one part in this many.
const RAISE: u128 = 200;

/// `Cluster::balance` for disks, given with their sizes, that are all in one rack and all stay.
pub fn place(groups: usize, disks: &[(Home, u64)], asked: u32, before: &[Vec<Home>]) -> Layout {
    let disks = disks.iter().map(|&(home, size)| Disk::new(home, size)).collect();
    Cluster { disks, asked, racks: Racks::Together }.balance(groups, before)
}

impl Cluster {
    /// A layout of `groups` groups, or as many as `before` has if those are more: groups never merge. They are
    /// empty if no disk stays.
    pub fn balance(&self, groups: usize, before: &[Vec<Home>]) -> Layout {
        let site = Site::new(self);
        let mut anchors: Vec<Row> = split(before, groups).iter().map(|group| site.row(group)).collect();
        anchors.resize(anchors.len().max(groups), Row::default());
        let mut widths: Vec<usize> = anchors.iter().map(|row| row.len()).collect();
        widths.sort_unstable();
        let usual = widths.get(widths.len() / 2);
        let Some(shape) = usual.and_then(|&usual| shape::choose(&site, anchors.len(), usual)) else {
            return vec![Vec::new(); anchors.len()];
        };
        let aims = aims(&site, &shape, &anchors);
        let rules =
            Rules { order: ORDER, freedom: Freedom::Within(&shape.caps), level: shape.level, nominal: None };
        let board = |rules, rows: &[Row]| Board::new(&site, rules, &aims, rows);

        let is_in_place = |row: &Row| !row.is_empty() && row.iter().all(|&disk| site.spot(disk).open);
        let as_it_is = board(rules, &anchors);
        let mut best = if anchors.iter().all(is_in_place)
            && as_it_is.is_free_of(Dim::Unsafe)
            && as_it_is.is_free_of(Dim::Overfull)
        {
            as_it_is
        } else {
            let mut nominal =
                board(Rules { nominal: Some(shape.data), ..rules }, &seed(&site, &shape, &aims));
            nominal.climb(LEVELLING, Effort::Bounded);
            if !nominal.is_free_of(Dim::Overfull) {
                nominal.climb(LEVELLING, Effort::Exhaustive);
            }
            board(rules, &nominal.rows())
        };
        // Groups that came out less crowded than their caps have a better code, which may leave room to use.
        loop {
            best = board(Rules { level: best.level(), ..rules }, &best.rows());
            best.climb(LEVELLING, Effort::Bounded);
            let level = best.level();
            if level <= shape.level {
                break;
            }
            let mut higher =
                board(Rules { level: Level(level.0 + level.0 / RAISE + 1), ..rules }, &best.rows());
            higher.climb(LEVELLING, Effort::Bounded);
            if higher.level() <= level {
                break;
            }
            best = higher;
        }
        let mut best = board(Rules { level: best.level(), ..rules }, &best.rows());
        best.climb(TRADING, Effort::Bounded);

        let settled = |(&row, aim): (&Row, &Aim)| site.trim(site.trim(row)).aligned(&aim.anchor);
        let rows: Vec<Row> = best.rows().iter().zip(&aims).map(settled).collect();
        let mut roles = board(Rules { order: ROLES, ..rules }, &rows);
        roles.climb(&[Stage::Reorder], Effort::Bounded);
        roles.rows().iter().map(|row| site.components(row)).collect()
    }
}

fn aims(site: &Site, shape: &Shape, anchors: &[Row]) -> Vec<Aim> {
    let aim = |&anchor| Aim { anchor, origin: anchor, floor: shape.floor, code: None, barred: None };
    let mut aims: Vec<Aim> = anchors.iter().map(aim).collect();
    let mut absences = shape.absences.clone();
    // First go the groups that are off such a node already.
    for may_move in [false, true] {
        for aim in aims.iter_mut().filter(|aim| aim.barred.is_none()) {
            let is_off = |node: usize| aim.anchor.iter().all(|&disk| site.spot(disk).node != node as At);
            let nodes = (0..site.nodes).filter(|&node| absences[node] > 0 && (may_move || is_off(node)));
            if let Some(node) = nodes.max_by_key(|&node| absences[node]) {
                absences[node] -= 1;
                aim.barred = Some(node as At);
            }
        }
    }
    aims
}

/// Rows of the shape's width and within its caps: what may stay of each anchor, and then the emptiest disks.
fn seed(site: &Site, shape: &Shape, aims: &[Aim]) -> Vec<Row> {
    let admits = |aim: &Aim, row: &Row, disk: At| {
        let (spot, company) = (site.spot(disk), site.company(row, disk));
        // The last places are kept for the nodes and disks that the floor still needs.
        let leaves_room = |company: usize, floor: usize, id: &dyn Fn(At) -> At| {
            let distinct =
                || (0..row.len()).filter(|&at| row[..at].iter().all(|&d| id(d) != id(row[at]))).count();
            company == 0 || distinct() + shape.width - row.len() > 2 * floor
        };
        spot.open
            && aim.barred != Some(spot.node)
            && shape.caps.admit(site, disk, company)
            && leaves_room(company.node, shape.floor.nodes, &|disk| site.spot(disk).node)
            && leaves_room(company.disk, shape.floor.disks, &|disk| disk)
    };
    let mut held = vec![0; site.disks.len()];
    aims.iter().flat_map(|aim| aim.anchor.iter()).for_each(|&disk| held[disk as usize] += 1);
    let fullness = |held: &[i64], disk: At| (2 * held[disk as usize] + 1) * site.spot(disk).scarcity;

    let mut rows = vec![Row::default(); aims.len()];
    for (row, aim) in rows.iter_mut().zip(aims) {
        let mut anchor = aim.anchor;
        anchor.sort_by_key(|&disk| fullness(&held, disk));
        for &disk in anchor.iter() {
            if row.len() < shape.width && admits(aim, row, disk) {
                row.push(disk);
            } else {
                held[disk as usize] -= 1;
            }
        }
    }
    let room: Vec<i64> =
        site.room(shape.level).iter().map(|room| room * shape.data as i64 / crate::climber::UNIT).collect();
    let mut disks: Vec<At> = site.open().collect();
    for (group, (row, aim)) in
        rows.iter_mut().zip(aims).enumerate().filter(|(_, (row, _))| row.len() < shape.width)
    {
        // Ties fall differently for each group, so that a disk shares its groups with many others.
        let is_full = |held: &[i64], disk: At| held[disk as usize] >= room[disk as usize];
        disks.sort_by_cached_key(|&disk| (is_full(&held, disk), fullness(&held, disk), scatter(group, disk)));
        while row.len() < shape.width {
            let admitted = disks.iter().copied().filter(|&disk| admits(aim, row, disk));
            let rank = |&disk: &At| {
                let company = site.company(row, disk);
                let in_rack = if site.policy == Racks::Together { company.rack } else { 0 };
                (is_full(&held, disk), company.disk, Reverse(in_rack))
            };
            let looked_at =
                if site.racks == 1 && disks.len() > 2 * shape.width { shape.width } else { usize::MAX };
            let disk = admitted.take(looked_at).min_by_key(rank).unwrap_or(disks[0]);
            held[disk as usize] += 1;
            row.push(disk);
        }
    }
    rows.iter().zip(aims).map(|(row, aim)| row.aligned(&aim.anchor)).collect()
}

fn scatter(group: usize, disk: At) -> u64 {
    let mixed = ((group as u64) << 32 | u64::from(disk)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
