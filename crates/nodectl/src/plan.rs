//! `nodectl plan`: placement on a cluster that is described in a file.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use onefold_derrick::{Description, MOST_SURVIVED, Movement, Report};
use serde::Serialize;

use crate::show::{count, fields, listing, size};

/// Room for the most disks that can be described, each on a node of its own.
const LONGEST_FILE: u64 = 4 << 20;

#[derive(Serialize)]
pub struct Plan {
    nodes: u64,
    raw_bytes: u64,
    /// Before parity, when the first disk is full.
    usable_bytes: u64,
    /// What is taken to be stored.
    used_bytes: u64,
    survive_asked: u32,
    survives: Survives,
    codes: Vec<Code>,
    disks: Vec<Disk>,
    moves: Option<Moves>,
}

#[derive(Serialize)]
struct Survives {
    nodes: u32,
    disks: u32,
    rack: bool,
}

#[derive(Serialize)]
struct Code {
    data: usize,
    parity: usize,
    groups: usize,
}

#[derive(Serialize)]
struct Disk {
    node: String,
    size_bytes: u64,
    /// When the first disk is full.
    held_bytes: u64,
}

#[derive(Serialize)]
struct Moves {
    bytes: u64,
    fragments: usize,
    recoded_groups: usize,
    earlier_usable_bytes: u64,
}

fn read(path: &Path) -> Result<Description> {
    let mut text = String::new();
    let len = std::fs::File::open(path)?.take(LONGEST_FILE + 1).read_to_string(&mut text)?;
    ensure!(len as u64 <= LONGEST_FILE, "it is too long to be the description of a cluster");
    let description: Description = toml::from_str(&text).map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
        anyhow!("line {line}: {}", error.message().trim().replace('\n', "; "))
    })?;
    ensure!(description.survive <= MOST_SURVIVED, "survive cannot be more than {MOST_SURVIVED}");
    Ok(description)
}

/// The report, and the failures that were asked for.
fn report(path: &Path, earlier: Option<&Report>) -> Result<(Report, u32)> {
    let reported = read(path).and_then(|described| Ok((described.report(earlier)?, described.survive)));
    reported.with_context(|| path.display().to_string())
}

impl Plan {
    pub fn of(file: &Path, from: Option<&Path>) -> Result<Self> {
        let earlier = from.map(|from| report(from, None)).transpose()?.map(|(earlier, _)| earlier);
        let (Report { raw, assessment, survives, disks, used, movement, .. }, survive_asked) =
            report(file, earlier.as_ref())?;
        let moves = |(Movement { fragments, recoded, bytes }, earlier): (_, Report)| Moves {
            bytes,
            fragments,
            recoded_groups: recoded,
            earlier_usable_bytes: earlier.assessment.capacity,
        };
        Ok(Self {
            nodes: disks.iter().map(|disk| &disk.node).collect::<BTreeSet<_>>().len() as u64,
            raw_bytes: raw,
            usable_bytes: assessment.capacity,
            used_bytes: used,
            survive_asked,
            survives: Survives {
                nodes: survives.nodes,
                disks: survives.disks,
                rack: assessment.survives_rack,
            },
            codes: (assessment.codes.into_iter())
                .map(|((data, parity), groups)| Code { data, parity, groups })
                .collect(),
            disks: (disks.into_iter())
                .map(|disk| Disk { node: disk.node, size_bytes: disk.size, held_bytes: disk.held })
                .collect(),
            moves: movement.zip(earlier).map(moves),
        })
    }

    pub fn show(&self) -> String {
        let (disks, nodes) = (count(self.disks.len() as u64, "disk"), count(self.nodes, "node"));
        let usable = format!(
            "{} after deduplication and compression ({} of raw)",
            size(self.usable_bytes),
            percent(self.usable_bytes, self.raw_bytes)
        );
        let code =
            |code: &Code| format!("{}+{} in {}", code.data, code.parity, count(code.groups as u64, "group"));
        let summary = fields([
            ("Raw", format!("{} on {disks} in {nodes}", size(self.raw_bytes))),
            ("Usable", usable),
            ("Survives", self.survival()),
            ("Codes", self.codes.iter().map(code).collect::<Vec<_>>().join(", ")),
        ]);
        let misfit = (self.used_bytes > self.usable_bytes)
            .then(|| format!("The {} that is stored does not fit.", size(self.used_bytes)));
        let parts =
            [Some(summary), Some(self.kinds()), self.moves.as_ref().map(|moves| self.moving(moves)), misfit];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    }

    fn survival(&self) -> String {
        let Survives { nodes, disks, rack } = self.survives;
        let losses = [
            rack.then(|| "1 rack".to_owned()),
            (nodes > 0).then(|| count(nodes, "node")),
            Some(if disks > 0 { count(disks, "disk") } else { "no disk".into() }),
        ];
        let losses = losses.into_iter().flatten().collect::<Vec<_>>().join(" or ");
        let is_short = disks < self.survive_asked || (self.nodes > 1 && nodes < self.survive_asked);
        let asked = if is_short { format!(" ({} asked)", self.survive_asked) } else { String::new() };
        format!("the loss of {losses}{asked}")
    }

    /// A row for each size of disk.
    fn kinds(&self) -> String {
        let mut kinds: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
        self.disks.iter().for_each(|disk| kinds.entry(disk.size_bytes).or_default().push(disk.held_bytes));
        let row = |(bytes, mut held): (u64, Vec<u64>)| {
            held.sort_unstable();
            let [least, most] = [held[0], held[held.len() - 1]].map(|held| percent(held, bytes));
            let filled = if least == most { most } else { format!("{least} to {most}") };
            vec![size(bytes), held.len().to_string(), filled]
        };
        listing(["DISK", "COUNT", "FILLED WHEN THE FIRST IS FULL"], kinds.into_iter().rev().map(row))
    }

    fn moving(&self, moves: &Moves) -> String {
        fields([
            ("Was usable", size(moves.earlier_usable_bytes)),
            ("Moves", format!("{} with {} stored", size(moves.bytes), size(self.used_bytes))),
            ("Recodes", count(moves.recoded_groups as u64, "group")),
        ])
    }
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole as f64)
}
