//! DistrBal: temporary homes for the fragments of failed disks. Nothing on a healthy disk moves.

use std::collections::BTreeSet;

use onefold_block::DiskId;

use crate::climber::{Aim, At, Board, Code, Dim, Effort, Floor, Freedom, Level, Row, Rules, Site, Stage};
use crate::{Cluster, Home, Layout};

const ORDER: &[Dim] =
    &[Dim::Unsafe, Dim::Recoded, Dim::DiskCrowding, Dim::NodeCrowding, Dim::Unevenness, Dim::Racks];

impl Cluster {
    /// `layout` with stand-ins for the `failed` disks, or `layout` itself if there are none. Stand-ins that
    /// an `earlier` answer gave stay where they are for as long as they are needed.
    pub fn stand_in(&self, layout: &[Vec<Home>], earlier: &[Vec<Home>], failed: &BTreeSet<DiskId>) -> Layout {
        let mut site = Site::new(self);
        let is_up: Vec<bool> = site.disks.iter().map(|spot| !failed.contains(&spot.home.disk)).collect();
        site.disks.iter_mut().zip(&is_up).for_each(|(spot, &is_up)| spot.open &= is_up);
        let healthy = |row: &Row| row.iter().copied().filter(|&disk| is_up[disk as usize]).collect::<Row>();
        let usual: Vec<Row> = layout.iter().map(|group| site.row(group)).collect();
        let aim = |(at, origin): (usize, &Row)| {
            let kept = healthy(origin);
            let earlier =
                earlier.get(at).filter(|_| earlier.len() == layout.len() && kept.len() < origin.len());
            let stand_ins = earlier.map_or(Row::default(), |group| healthy(&site.row(group)).beyond(&kept));
            let anchor = kept.iter().chain(stand_ins.iter()).copied().take(origin.len()).collect();
            let code = Code::of(&site, origin);
            Aim {
                anchor,
                origin: *origin,
                floor: Floor::of(&site, origin),
                code: Some((code.data, code.parity)),
                ..Aim::default()
            }
        };
        let aims: Vec<Aim> = usual.iter().enumerate().map(aim).collect();

        let rules = Rules { order: ORDER, freedom: Freedom::Displaced, level: Level(0), is_nominal: false };
        let mut board = Board::new(&site, rules, &aims, &seed(&site, &aims));
        board.climb(&[Stage::Level, Stage::Trade(1), Stage::Push], Effort::Bounded);

        let components = |((row, aim), group): ((&Row, &Aim), &Vec<Home>)| {
            if row.is_empty() || group.iter().all(|home| !failed.contains(&home.disk)) {
                return group.clone();
            }
            site.components(&without_useless(&site, *row, &aim.anchor).aligned(&aim.origin))
        };
        board.rows().iter().zip(&aims).zip(layout).map(components).collect()
    }
}

/// Each missing fragment goes to the emptiest of the disks where it crowds its group least.
fn seed(site: &Site, aims: &[Aim]) -> Vec<Row> {
    let mut rows: Vec<Row> = aims.iter().map(|aim| aim.anchor).collect();
    let mut held = vec![0; site.disks.len()];
    rows.iter().flat_map(|row| row.iter()).for_each(|&disk| held[disk as usize] += 1);
    for (row, aim) in rows.iter_mut().zip(aims) {
        for _ in row.len()..aim.origin.len() {
            let rank = |&disk: &At| {
                let company = site.company(row, disk);
                let fullness = (2 * held[disk as usize] + 1) * site.spot(disk).scarcity;
                let endangers_rack =
                    aim.floor.rack && aim.code.is_some_and(|(_, parity)| company.rack >= parity);
                (endangers_rack, company.disk, company.node, fullness, site.crowding(company))
            };
            let Some(disk) = site.open().min_by_key(rank) else { break };
            held[disk as usize] += 1;
            row.push(disk);
        }
    }
    rows
}

/// A stand-in that adds neither data nor resilience could only push a healthy fragment out of the code.
fn without_useless(site: &Site, mut row: Row, healthy: &Row) -> Row {
    for &disk in row.beyond(healthy).iter().rev() {
        let mut without = row;
        without.remove(disk);
        let floor = Floor::of(site, &row);
        let has_idle = site.trim(row).len() < row.len();
        let keeps_data = Code::of(site, &without).data >= Code::of(site, &row).data;
        if has_idle && keeps_data && Floor::of(site, &without).least(floor) == floor {
            row = without;
        }
    }
    row
}
