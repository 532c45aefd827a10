//! boto3, through the script beside this file.

use onefold_harness::Process;

use crate::site::{Site, over_http_and_https};

over_http_and_https!(a_tree_goes_up_and_down_and_presigned_requests_work);

#[track_caller]
fn script(site: &Site, arguments: &[&str]) {
    let mut command = site.command("python3");
    command.env("AWS_ENDPOINT_URL", site.endpoint()).env("AWS_CA_BUNDLE", site.ca());
    command.env("AWS_MAX_ATTEMPTS", "1").args(["-c", include_str!("with_boto3.py")]);
    Process::run(command.args(arguments)).success();
}

fn a_tree_goes_up_and_down_and_presigned_requests_work(site: Site) {
    site.write_tree();
    script(&site, &["backup", "tree", "first"]);
    site.assert_second_backup_is_shared("boto3", || script(&site, &["backup", "tree", "second"]));
    script(&site, &["restore", "second", "back"]);
    site.assert_same_as_tree("back");
    script(&site, &["presign"]);
}
