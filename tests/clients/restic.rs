//! restic, which sends signed chunks, reads its packs by range, and encrypts all that it sends.

use onefold_harness::{MIB, Process, random_bytes};

use crate::site::{Site, over_http_and_https};

over_http_and_https!(backups_are_pruned_checked_and_restored_after_the_cluster_is_killed);

/// Runs a command line whose arguments hold no spaces.
#[track_caller]
fn restic(site: &Site, repository: &str, line: &str) {
    let mut command = site.command("restic");
    command
        .env("RESTIC_REPOSITORY", format!("s3:{}/backups/{repository}", site.endpoint()))
        .env("RESTIC_CACERT", site.ca())
        .env("RESTIC_PASSWORD", "test");
    let exit = Process::run(command.args(line.split(' ')));
    assert!(!exit.stderr.contains("retrying"), "{exit}");
    exit.success();
}

fn backups_are_pruned_checked_and_restored_after_the_cluster_is_killed(mut site: Site) {
    site.write_tree();
    for repository in ["first", "second"] {
        restic(&site, repository, "init");
    }
    restic(&site, "first", "backup tree");
    site.change_tree();
    assert!(site.new_share("restic, to another repository", || restic(&site, "second", "backup tree")) > 0.9);

    site.write("tree/large", &random_bytes(101, 6 * MIB));
    restic(&site, "first", "backup tree");
    restic(&site, "first", "forget --keep-last 1");
    restic(&site, "first", "prune --max-unused 0");

    site.restart();
    restic(&site, "first", "--no-cache check --read-data");
    restic(&site, "first", "--no-cache restore latest --target back");
    site.assert_same_as_tree("back/tree");
}
