//! duplicity, which writes volumes in tar's format, compressed and encrypted unless told otherwise.

use onefold_harness::Process;

use crate::site::{Site, over_http_and_https};

over_http_and_https!(full_and_incremental_backups_are_verified_and_restored);

/// Runs a command line whose arguments hold no spaces.
#[track_caller]
fn duplicity(site: &Site, line: &str) {
    let mut command = site.command("duplicity");
    command.env("AWS_CA_BUNDLE", site.ca()).env("AWS_MAX_ATTEMPTS", "1").args(line.split(' '));
    command.args(["--s3-endpoint-url", &site.endpoint(), "--num-retries", "1"]);
    Process::run(command.args(["--no-encryption", "--no-compression"])).success();
}

fn full_and_incremental_backups_are_verified_and_restored(site: Site) {
    site.write_tree();
    duplicity(&site, "full tree s3:///backups/first");
    let full = |prefix: &str| duplicity(&site, &format!("full tree s3:///backups/{prefix}"));
    assert!(site.new_share("duplicity, unchanged", || full("second")) < 0.1);
    // It puts a header after every 64 KiB of a file, so no block is the same once the file's bytes have shifted.
    site.change_tree();
    site.new_share("duplicity", || full("third"));

    duplicity(&site, "incremental tree s3:///backups/first");
    duplicity(&site, "verify --compare-data s3:///backups/first tree");
    duplicity(&site, "restore --archive-dir no-cache s3:///backups/first back");
    site.assert_same_as_tree("back");
}
