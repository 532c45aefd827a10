//! Documents as text for people.

use std::time::{Duration, SystemTime};

use bytesize::ByteSize;

use crate::api::{Collection, Cycle, Disk, DiskState, Health, Node, Progress, Repair, Role, Status, Usage};

pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string()
}

pub fn count(number: impl Into<u64>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// Columns two spaces apart. Control characters in names are shown, not obeyed.
fn table(rows: &[Vec<String>]) -> String {
    let printable = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    let rows: Vec<Vec<String>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| cell.chars().map(printable).collect()).collect())
        .collect();
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(column, cell)| format!("{cell:<0$}  ", widths[column]));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// One line on whether the data is safe.
pub fn safety(status: &Status) -> String {
    let health = match status.health {
        Health::Healthy => "healthy",
        Health::Degraded => "degraded",
        Health::Unavailable => "unavailable",
    };
    let survives = match (status.survives.nodes, status.survives.disks) {
        (0, 0) => "survives the loss of no disk".to_owned(),
        (0, disks) => format!("survives the loss of {}", count(disks, "disk")),
        (nodes, disks) => {
            format!("survives the loss of {} or {}", count(nodes, "node"), count(disks, "disk"))
        }
    };
    let survives = survives + if status.survives.rack { ", or of a rack" } else { "" };
    let down = status.disks.iter().filter(|disk| disk.state == DiskState::Down).count() as u64;
    let nodes_down = status.nodes.iter().filter(|node| !node.up).count() as u64;
    let notes = [
        Some(health.to_owned()),
        (status.health != Health::Unavailable).then_some(survives),
        (!status.has_majority).then(|| "no majority of the voters is in reach".to_owned()),
        (nodes_down > 0).then(|| format!("{} down", count(nodes_down, "node"))),
        (down > 0).then(|| format!("{} down", count(down, "disk"))),
        match &status.repair {
            Some(running) => Some(repair(running)),
            None if status.disks.iter().any(is_awaited) && status.repairing => {
                Some("repair waits for a disk".into())
            }
            None => status.repairing.then(|| "repairing".into()),
        },
        status.full.then(|| "full, so new data is refused".to_owned()),
        status.disputed_time.as_ref().map(|time| {
            format!(
                "the clocks say {} but the store has counted to {}: see --confirm-date",
                time.clocks, time.counted
            )
        }),
        status.voters_changing.then(|| "changing voters".to_owned()),
        status
            .lost_data
            .then(|| "some data was lost with too many disks at once: see `nodectl verify`".to_owned()),
    ];
    notes.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn is_awaited(disk: &Disk) -> bool {
    disk.state == DiskState::Down && !disk.stood_in_for
}

fn repair(repair: &Repair) -> String {
    let held_up = repair.held_up.as_ref().map(|why| format!(", held up ({why})"));
    progress(&repair.progress) + &held_up.unwrap_or_default()
}

fn saving(logical: u64, stored: u64) -> String {
    if logical <= stored || stored == 0 {
        return String::new();
    }
    let ratio = logical as f64 / stored as f64;
    format!(" ({ratio:.2} to 1, {:.0}% saved)", 100.0 - 100.0 / ratio)
}

fn disk_row(disk: &Disk) -> Vec<String> {
    let (state, used, free) = match disk.state {
        DiskState::Up if disk.full => ("full", size(disk.raw_bytes), size(disk.free_bytes)),
        DiskState::Up => ("up", size(disk.raw_bytes), size(disk.free_bytes)),
        DiskState::Refilling => ("refilling", size(disk.raw_bytes), size(disk.free_bytes)),
        DiskState::Down => ("down", "-".into(), "-".into()),
    };
    let notes = [
        disk.problem.clone(),
        disk.stood_in_for.then(|| "its data is rebuilt elsewhere".into()),
        disk.leaving.as_ref().map(|need| format!("leaving: {need}")),
    ];
    vec![
        disk.node.clone(),
        disk.path.clone(),
        state.into(),
        used,
        free,
        notes.into_iter().flatten().collect::<Vec<_>>().join("; "),
    ]
}

fn node_row(node: &Node) -> Vec<String> {
    let role = match node.role {
        Role::Storage => "storage",
        Role::Access => "access",
        Role::Both => "storage, access",
    };
    let control = match (node.leader, node.voter) {
        (true, _) => "leader",
        (false, true) => "voter",
        (false, false) => "-",
    };
    let state = if node.up { "up" } else { "down" };
    let [address, rack] = [&node.address, &node.rack].map(|text| text.as_deref().unwrap_or("-"));
    [&node.name, role, state, control, address, rack].map(String::from).to_vec()
}

pub fn listing<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = Vec<String>>) -> String {
    table(&std::iter::once(heading.map(String::from).to_vec()).chain(rows).collect::<Vec<_>>())
}

pub fn nodes(nodes: &[Node]) -> String {
    listing(["NODE", "ROLE", "STATE", "CONTROL", "ADDRESS", "RACK"], nodes.iter().map(node_row))
}

pub fn disks(disks: &[Disk]) -> String {
    listing(["NODE", "DISK", "STATE", "USED", "FREE"], disks.iter().map(disk_row))
}

pub fn fields<const N: usize>(fields: [(&str, String); N]) -> String {
    table(&fields.map(|(name, value)| vec![name.into(), value]))
}

fn percent(progress: &Progress) -> Option<u64> {
    (100 * progress.done).checked_div(progress.total?).map(|percent| percent.min(100))
}

pub fn progress(progress: &Progress) -> String {
    let so_far = (progress.done > 0).then(|| format!("{} so far", progress.done));
    // Seconds are noise once minutes are left.
    let rounded = |left: u64| Duration::from_secs(if left < 120 { left } else { left / 60 * 60 });
    let left =
        progress.seconds_left.map(|left| format!("{} left", humantime::format_duration(rounded(left))));
    let parts = [
        Some(progress.phase.clone()),
        percent(progress).map(|percent| format!("{percent}%")).or(so_far),
        left,
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub fn bar(state: &Progress) -> String {
    let filled = percent(state).map(|percent| format!("[{:<25}] ", "#".repeat(percent as usize / 4)));
    filled.unwrap_or_default() + &progress(state)
}

pub fn cycle(cycle: &Cycle) -> String {
    let missed = if cycle.missed_disks { "; more waits for a disk that was down or full" } else { "" };
    format!("Freed {} before parity in {:.1} s{missed}", size(cycle.freed_bytes), cycle.seconds)
}

fn collection(gc: &Collection) -> String {
    let at =
        |last: &Cycle| humantime::format_rfc3339(SystemTime::UNIX_EPOCH + Duration::from_secs(last.ended));
    match (&gc.running, &gc.last) {
        (Some(running), _) => format!("being collected: {}", progress(running)),
        (None, Some(last @ Cycle { error: Some(error), .. })) => {
            format!("collection stopped short at {}: {error}", at(last))
        }
        (None, Some(last)) => format!("{} freed at {}", size(last.freed_bytes), at(last)),
        (None, None) => "not collected yet".into(),
    }
}

pub fn usage(usage: &Usage) -> String {
    fields([
        ("Holds", format!("{} in {}", size(usage.logical_bytes), count(usage.objects, "object"))),
        ("Freeable", format!("{} that nothing else shares, before parity", size(usage.freeable_bytes))),
    ])
}

pub fn status(status: &Status) -> String {
    let held = match (status.objects, status.buckets, status.logical_bytes) {
        (Some(objects), Some(buckets), Some(bytes)) => {
            format!("{} in {} and {}", size(bytes), count(objects, "object"), count(buckets, "bucket"))
        }
        _ if status.nodes.iter().all(|node| node.role == Role::Storage || !node.up) => {
            "unknown while no access node is up".into()
        }
        _ => "unknown while the metadata cannot be read".into(),
    };
    let saving = saving(status.logical_bytes.unwrap_or(0), status.stored_bytes);
    let summary = [
        ("Health", safety(status)),
        ("Holds", held),
        ("Stored", format!("{} after deduplication and compression{saving}", size(status.stored_bytes))),
        ("On disk", format!("{} with parity and logs", size(status.raw_bytes))),
        ("Garbage", collection(&status.gc)),
        ("Scrub", status.scrub.show()),
        ("Secrets", status.keys.as_ref().map_or("unknown".into(), |keys| keys.show())),
    ];
    let parts = [
        Some(fields(summary)),
        status.nodes.iter().any(|node| node.address.is_some()).then(|| nodes(&status.nodes)),
        Some(disks(&status.disks)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}
