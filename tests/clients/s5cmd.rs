//! s5cmd, which sends everything at once.

use onefold_harness::Process;

use crate::site::{Site, over_http_and_https};

over_http_and_https!(a_tree_is_synced_up_and_down_and_removed);

/// Runs a command line whose arguments hold no spaces.
#[track_caller]
fn s5cmd(site: &Site, line: &str) -> String {
    let mut command = site.command("s5cmd");
    command.env("AWS_CA_BUNDLE", site.ca()).env("AWS_REGION", "us-east-1");
    command.args(["--endpoint-url", &site.endpoint(), "--retry-count", "0"]);
    Process::run(command.args(line.split(' '))).success()
}

fn a_tree_is_synced_up_and_down_and_removed(site: Site) {
    site.write_tree();
    s5cmd(&site, "cp --part-size 5 tree/ s3://backups/first/");
    site.assert_second_backup_is_shared("s5cmd", || {
        s5cmd(&site, "sync tree/ s3://backups/second/");
    });
    assert_eq!(s5cmd(&site, "sync --size-only tree/ s3://backups/second/"), "");
    s5cmd(&site, "cp --part-size 5 s3://backups/second/* back/");
    site.assert_same_as_tree("back");

    s5cmd(&site, "rm s3://backups/*");
    s5cmd(&site, "rb s3://backups");
}
