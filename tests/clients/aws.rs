//! aws-cli 2, with its default checksums and part size.

use std::fs;

use onefold_harness::{Auth, MIB, Process, Request, multipart_etag_of};

use crate::site::{Site, over_http_and_https};

over_http_and_https!(a_tree_with_odd_names_is_synced_copied_shared_and_removed);

/// Runs a command line whose arguments hold no spaces.
#[track_caller]
fn aws(site: &Site, line: &str) -> String {
    let mut command = site.command("aws");
    command.env("AWS_CA_BUNDLE", site.ca()).env("AWS_CLI_SESSION_ID_DISABLED", "true");
    // A retry would hide an error.
    command.env("AWS_MAX_ATTEMPTS", "1").args(["--endpoint-url", &site.endpoint(), "--output", "text"]);
    Process::run(command.args(line.split(' '))).success()
}

fn a_tree_with_odd_names_is_synced_copied_shared_and_removed(site: Site) {
    site.write_tree();
    aws(&site, "s3 sync tree s3://backups/first");
    site.assert_second_backup_is_shared("aws-cli", || {
        aws(&site, "s3 sync tree s3://backups/second --metadata host=db1");
    });
    // Nothing is left to send only if the pages list every name, in the order that the client expects.
    assert_eq!(aws(&site, "s3 sync tree s3://backups/second --page-size 3 --size-only"), "");
    let head =
        aws(&site, "s3api head-object --bucket backups --key second/large --query [ETag,Metadata.host]");
    let large = fs::read(site.path("tree/large")).unwrap();
    assert_eq!(head.trim(), multipart_etag_of(&Vec::from_iter(large.chunks(8 * MIB))) + "\tdb1");

    aws(&site, "s3 cp --no-progress --recursive s3://backups/second s3://backups/copy");
    aws(&site, "s3 sync s3://backups/copy back");
    site.assert_same_as_tree("back");

    let url = aws(&site, "s3 presign s3://backups/first/obj+");
    let mut request = site.client().sign(Request::get("/").auth(Auth::Anonymous));
    request.target = url.trim().strip_prefix(&site.endpoint()).unwrap().into();
    site.send(request).ok().has_body(fs::read(site.path("tree/obj+")).unwrap());

    aws(&site, "s3 rb --force s3://backups");
}
