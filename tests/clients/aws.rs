//! aws-cli, with its default checksums and part size.

use std::fs;

use onefold_harness::{MIB, Process, Wire, multipart_etag_of, random_bytes};

use crate::site::Site;

/// Runs a command line whose arguments hold no spaces.
#[track_caller]
fn aws(site: &Site, line: &str) -> String {
    let mut command = site.command("aws");
    // A retry would hide an error.
    command.env("AWS_MAX_ATTEMPTS", "1").args(["--endpoint-url", &site.endpoint(), "--output", "text"]);
    Process::run(command.args(line.split(' '))).success()
}

fn site_with_bucket() -> Site {
    let site = Site::new();
    aws(&site, "s3 mb s3://backups");
    site
}

#[test]
fn a_large_file_goes_up_in_parts_is_copied_in_the_store_and_comes_back() {
    let site = site_with_bucket();
    let data = random_bytes(1, 20 * MIB + 1);
    site.write("file", &data);
    aws(&site, "s3 cp file s3://backups/file --metadata host=db1");
    let head = aws(&site, "s3api head-object --bucket backups --key file --query [ETag,Metadata.host]");
    assert_eq!(head.trim(), multipart_etag_of(&Vec::from_iter(data.chunks(8 * MIB))) + "\tdb1");

    let stored = site.store.count("stored_bytes");
    aws(&site, "s3 cp s3://backups/file s3://backups/copy");
    assert!(site.store.count("stored_bytes") < stored + MIB as u64);

    aws(&site, "s3 cp s3://backups/copy back");
    assert!(fs::read(site.path("back")).unwrap() == data);
}

#[test]
fn a_tree_with_odd_names_is_synced_up_and_down_and_removed() {
    let site = site_with_bucket();
    site.write_tree();
    aws(&site, "s3 sync tree s3://backups/tree");
    // Nothing is left to send only if the pages list every name, in the order that the client expects.
    assert_eq!(aws(&site, "s3 sync tree s3://backups/tree --page-size 3 --size-only"), "");
    aws(&site, "s3 sync s3://backups/tree back");
    site.assert_same_as_tree("back");

    aws(&site, "s3 rm --recursive s3://backups/tree");
    aws(&site, "s3 rb s3://backups");
}

#[tokio::test]
async fn a_presigned_url_needs_no_credentials() {
    let site = site_with_bucket();
    // Version 1 of aws-cli presigns with SigV2 unless told otherwise.
    site.write(".aws/config", b"[default]\ns3 =\n  signature_version = s3v4\n");
    site.write("file", b"shared");
    aws(&site, "s3 cp file s3://backups/a+b/é");
    let url = aws(&site, "s3 presign s3://backups/a+b/é");
    let target = url.trim().strip_prefix(&site.endpoint()).unwrap();

    let mut wire = Wire::connect(site.store.s3()).await;
    wire.send(format!("GET {target} HTTP/1.1\r\nhost: {}\r\n\r\n", site.store.s3()).as_bytes()).await;
    wire.response().await.ok().has_body("shared");
}
