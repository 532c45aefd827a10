//! restic, which sends signed chunks and reads its packs by range.

use onefold_harness::{MIB, Process, random_bytes};

use crate::site::Site;

/// Runs a command line whose arguments hold no spaces.
#[track_caller]
fn restic(site: &Site, line: &str) {
    let mut command = site.command("restic");
    command
        .env("RESTIC_REPOSITORY", format!("s3:{}/backups", site.endpoint()))
        .env("RESTIC_PASSWORD", "test");
    let exit = Process::run(command.args(line.split(' ')));
    assert!(!exit.stderr.contains("retrying"), "{exit}");
    exit.success();
}

#[test]
fn backups_are_pruned_checked_and_restored_after_the_store_is_killed() {
    let mut site = Site::new();
    site.write_tree();
    restic(&site, "init");
    restic(&site, "backup tree");
    site.write("tree/large", &random_bytes(100, 6 * MIB));
    restic(&site, "backup tree");
    restic(&site, "forget --keep-last 1 --prune");

    site.store.restart();
    restic(&site, "--no-cache check --read-data");
    restic(&site, "--no-cache restore latest --target back");
    site.assert_same_as_tree("back/tree");
}
