//! Whole nodes and clusters on disks that lose power, break and rot.

mod cluster;
mod collection;
mod crashes;
mod disks;
mod faults;
mod inquiries;
mod losses;
mod machine;
mod repair;
mod scrubs;

/// The seeds named as in `SEEDS=100..200`, or else the first `usual`.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    let Ok(seeds) = std::env::var("SEEDS") else { return 0..usual };
    let (first, end) = seeds.split_once("..").expect("SEEDS is a range");
    first.parse().unwrap()..end.parse().unwrap()
}
