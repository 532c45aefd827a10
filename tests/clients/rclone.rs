//! rclone, which compares MD5s and keeps times in metadata.

use std::fs::File;
use std::time::{Duration, UNIX_EPOCH};

use onefold_harness::{Exit, Keys, Process};

use crate::site::{Site, TREE};

/// Runs a command line whose arguments hold no spaces, with the store as the remote `store:`.
fn rclone(site: &Site, line: &str) -> Exit {
    let keys = Keys::root();
    let mut command = site.command("rclone");
    command
        .env("RCLONE_CONFIG_STORE_TYPE", "s3")
        .env("RCLONE_CONFIG_STORE_PROVIDER", "Other")
        .env("RCLONE_CONFIG_STORE_ENDPOINT", site.endpoint())
        .env("RCLONE_CONFIG_STORE_ACCESS_KEY_ID", keys.access)
        .env("RCLONE_CONFIG_STORE_SECRET_ACCESS_KEY", keys.secret)
        .args(["--retries=1", "--low-level-retries=1", "--s3-upload-cutoff=8M", "--s3-list-chunk=3"]);
    Process::run(command.args(line.split(' ')))
}

fn site_with_tree() -> Site {
    let site = Site::new();
    site.write_tree();
    rclone(&site, "copy tree store:backups/tree").success();
    site
}

#[test]
fn a_tree_is_copied_checked_by_md5_and_copied_back() {
    let site = site_with_tree();
    let check = rclone(&site, "check tree store:backups/tree");
    assert!(check.stderr.contains(&format!("{} matching files", TREE.len())), "{check}");
    assert!(!check.stderr.contains("could not be checked"), "{check}");
    check.success();
    rclone(&site, "copy store:backups/tree back").success();
    site.assert_same_as_tree("back");

    site.write("tree/obj1", b"abc");
    let check = rclone(&site, "check tree store:backups/tree");
    assert!(check.stderr.contains("obj1: md5 differ"), "{check}");
}

#[test]
fn a_sync_carries_over_new_times_and_deletions() {
    let site = site_with_tree();
    let time = UNIX_EPOCH + Duration::from_secs(1_000_000_000);
    File::open(site.path("tree/obj1")).unwrap().set_modified(time).unwrap();
    std::fs::remove_file(site.path("tree/obj+")).unwrap();
    rclone(&site, "sync tree store:backups/tree").success();

    rclone(&site, "copy store:backups/tree back").success();
    site.assert_same_as_tree("back");
    assert_eq!(site.path("back/obj1").metadata().unwrap().modified().unwrap(), time);
}
