//! `nodectl plan`, which has neither a cluster nor keys.

use onefold_harness::{Exit, Process, binaries};
use serde_json::{Value, json};

/// The first description is the file, and a second is what it comes from.
fn plan(flags: &[&str], descriptions: &[&str]) -> Exit {
    let (folder, mut command) = (tempfile::tempdir().unwrap(), binaries!().nodectl());
    command.current_dir(&folder).env_remove("ONEFOLD_ACCESS_KEY").env_remove("ONEFOLD_SECRET_KEY");
    for (name, text) in ["new.toml", "old.toml"].into_iter().zip(descriptions) {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    Process::run(command.args(["plan", "new.toml"]).args(flags))
}

fn equal_nodes(count: usize) -> String {
    format!("survive = 2\nused = '12 GB'\n[[node]]\nname = 'a'\ncount = {count}\ndisks = ['6 GB']\n")
}

#[test]
fn a_plan_gives_capacity_resilience_and_what_would_move() {
    let grown = plan(&["--json", "--from", "old.toml"], &[&equal_nodes(16), &equal_nodes(15)]);
    let grown: Value = serde_json::from_str(&grown.success()).unwrap();
    assert_eq!((&grown["raw_bytes"], &grown["usable_bytes"]), (&json!(96e9 as u64), &json!(80e9 as u64)));
    assert_eq!(grown["survives"], json!({ "nodes": 2, "disks": 2, "rack": false }));
    assert_eq!(grown["moves"]["bytes"], 900_000_000);

    let rack = |name| format!("[[node]]\nname = '{name}'\nrack = '{name}'\ncount = 2\ndisks = ['1 TiB']\n");
    let racks =
        format!("survive = 2\nracks = 'spread'\nused = '5 TiB'\n{}", ["a", "b", "c"].map(rack).concat());
    let text = plan(&[], &[&racks]).success();
    for expected in ["4.0 TiB", "1 rack or 2 nodes or 2 disks", "4+2 in 64 groups", "100.0%", "does not fit"]
    {
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn a_bad_description_gets_one_clear_line() {
    let good = equal_nodes(3);
    for (descriptions, expected) in [
        (&[&good[..]][..], "old.toml: No such file"),
        (&[&good.replace("= 2", "= 7"), &good], "new.toml: survive cannot be more than 6"),
        (&[&good, &good.replace("count", "cuont")], "old.toml: line 5: unknown field `cuont`"),
        (&[&good.replace("6 GB", "big"), &good], "new.toml: line 6: "),
        (&[&good.replace("'6 GB'", ""), &good], "new.toml: no disks are described"),
        (&["", &good], "new.toml: line 1: missing field"),
    ] {
        let exit = plan(&["--from", "old.toml"], descriptions);
        let is_clear = exit.stderr.lines().count() == 1 && exit.stderr.contains(expected);
        assert!(!exit.status.success() && is_clear, "{exit}");
    }
}
