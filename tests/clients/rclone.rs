//! rclone, which compares MD5s and keeps times in metadata.

use std::fs::File;
use std::time::{Duration, UNIX_EPOCH};

use onefold_harness::{Exit, Keys, Process};

use crate::site::{Site, TREE, over_http_and_https};

over_http_and_https!(a_tree_is_checked_by_md5_synced_and_copied_back);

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
        .env("RCLONE_CA_CERT", site.ca())
        .args(["--retries=1", "--low-level-retries=1", "--s3-upload-cutoff=8M", "--s3-list-chunk=3"]);
    Process::run(command.args(line.split(' ')))
}

fn a_tree_is_checked_by_md5_synced_and_copied_back(site: Site) {
    site.write_tree();
    rclone(&site, "copy tree store:backups/first").success();
    site.assert_second_backup_is_shared("rclone", || {
        rclone(&site, "copy tree store:backups/second").success();
    });
    let check = rclone(&site, "check tree store:backups/second");
    assert!(check.stderr.contains(&format!("{} matching files", TREE.len())), "{check}");
    assert!(!check.stderr.contains("could not be checked"), "{check}");
    check.success();

    let time = UNIX_EPOCH + Duration::from_secs(1_000_000_000);
    File::open(site.path("tree/obj1")).unwrap().set_modified(time).unwrap();
    std::fs::remove_file(site.path("tree/obj+")).unwrap();
    rclone(&site, "sync tree store:backups/second").success();
    rclone(&site, "copy store:backups/second back").success();
    site.assert_same_as_tree("back");
    assert_eq!(site.path("back/obj1").metadata().unwrap().modified().unwrap(), time);

    site.write("tree/obj1", b"abc");
    let check = rclone(&site, "check tree store:backups/second");
    assert!(check.stderr.contains("obj1: md5 differ"), "{check}");
}
