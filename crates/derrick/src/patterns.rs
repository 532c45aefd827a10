//! Replacing whole groups, on clusters so small that every possible group can be listed.
//!
//! On a few unequal disks the best groups are irregular, and no caps describe them.

use std::collections::BTreeMap;

use crate::COMPONENTS;
use crate::climber::{At, Floor, Level, Row, Site};

const MOST_DISKS: usize = 6;
/// Replacing two groups at once costs the square of the number of patterns, out of this.
const PAIR_LOOKS: usize = 20_000_000;
/// The level is raised in steps of one part in this many.
const RAISE: u128 = 500;

/// The load on each open disk.
type Loads = [i64; MOST_DISKS];

/// Rows that reach `bar` or more, made from `rows` by replacing some.
pub fn improve(site: &Site, floor: Floor, rows: &[Row], bar: Level) -> Option<Vec<Row>> {
    let open: Vec<At> = site.open().collect();
    if open.len() > MOST_DISKS || bar > site.ceiling(floor, rows.len()) {
        return None;
    }
    let of_open =
        |all: Vec<i64>| std::array::from_fn(|at| open.get(at).map_or(0, |&disk| all[disk as usize]));
    let weighed = |row: Row| -> (Loads, Row) { (of_open(site.loads(&[row])), row) };
    let is_safe = |row: &Row| Floor::of(site, row).least(floor) == floor;
    let all: BTreeMap<Loads, Row> =
        every_row(&open).into_iter().map(|row| site.trim(row)).filter(is_safe).map(weighed).collect();
    let mut patterns: Vec<(Loads, Row)> = Vec::new();
    for (loads, row) in all {
        if !patterns.iter().any(|(lighter, _)| lighter.iter().zip(loads).all(|(&a, b)| a <= b)) {
            patterns.push((loads, row));
        }
    }

    let mut groups: Vec<(Loads, Row)> = rows.iter().copied().map(weighed).collect();
    let (mut best, mut level, mut looks) = (None, bar, PAIR_LOOKS);
    loop {
        let room: Loads = of_open(site.room(level));
        let over = groups.iter().fold(room.map(|room| -room), |over, (loads, _)| add(over, loads, 1));
        if excess(&over) == 0 {
            let rows: Vec<Row> = groups.iter().map(|&(_, row)| row).collect();
            level = site.level(&site.loads(&rows)).plus(RAISE);
            best = Some(rows);
        } else if !(replace_one(&mut groups, &patterns, over)
            || replace_two(&mut groups, &patterns, over, &mut looks))
        {
            return best;
        }
    }
}

fn every_row(disks: &[At]) -> Vec<Row> {
    let mut rows = vec![Row::default()];
    for _ in 0..COMPONENTS {
        let longer = |row: Row| {
            let onward = disks.iter().filter(move |disk| row.last().is_none_or(|last| *disk >= last));
            onward.map(move |&disk| row.iter().copied().chain([disk]).collect())
        };
        rows = rows.into_iter().flat_map(longer).collect();
    }
    rows
}

fn add(sum: Loads, loads: &Loads, sign: i64) -> Loads {
    std::array::from_fn(|at| sum[at] + sign * loads[at])
}

fn excess(over: &Loads) -> i64 {
    over.iter().map(|&over| over.max(0)).sum()
}

/// Up to two groups with each set of loads.
fn samples(groups: &[(Loads, Row)]) -> Vec<usize> {
    let mut by_loads = BTreeMap::<Loads, Vec<usize>>::new();
    groups.iter().enumerate().for_each(|(at, (loads, _))| by_loads.entry(*loads).or_default().push(at));
    by_loads.into_values().flat_map(|alike| alike.into_iter().take(2)).collect()
}

/// The least excess that one more group can leave, and that group.
fn best_addition(patterns: &[(Loads, Row)], over: Loads) -> Option<(i64, usize)> {
    patterns.iter().enumerate().map(|(at, (loads, _))| (excess(&add(over, loads, 1)), at)).min()
}

fn replace_one(groups: &mut [(Loads, Row)], patterns: &[(Loads, Row)], over: Loads) -> bool {
    let choices = samples(groups)
        .into_iter()
        .filter_map(|at| Some((best_addition(patterns, add(over, &groups[at].0, -1))?, at)));
    let best = choices.min().filter(|&((left, _), _)| left < excess(&over));
    best.map(|((_, pattern), at)| groups[at] = patterns[pattern]).is_some()
}

fn replace_two(
    groups: &mut [(Loads, Row)],
    patterns: &[(Loads, Row)],
    over: Loads,
    looks: &mut usize,
) -> bool {
    let samples = samples(groups);
    for (&a, &b) in samples.iter().enumerate().flat_map(|(at, a)| samples[..at].iter().map(move |b| (a, b))) {
        let Some(left) = looks.checked_sub(patterns.len().pow(2)) else { break };
        *looks = left;
        let without = add(add(over, &groups[a].0, -1), &groups[b].0, -1);
        let with_first = patterns.iter().map(|(loads, _)| add(without, loads, 1)).enumerate();
        let hopeful = with_first.filter(|(_, with)| excess(with) < excess(&over));
        let best = hopeful
            .filter_map(|(first, with)| Some((best_addition(&patterns[..=first], with)?, first)))
            .min();
        if let Some(((_, second), first)) = best.filter(|&((left, _), _)| left < excess(&over)) {
            (groups[a], groups[b]) = (patterns[first], patterns[second]);
            return true;
        }
    }
    false
}
