//! s3cmd, which checks ETags, lists in version 1, and can sign in version 2.

use onefold_harness::{Keys, Process};

use crate::site::{Scheme, Site, over_http_and_https};

over_http_and_https!(a_tree_is_synced_up_and_down_with_either_signature);

/// Runs a command line whose arguments hold no spaces.
#[track_caller]
fn s3cmd(site: &Site, line: &str) -> String {
    let exit = Process::run(site.command("s3cmd").args(line.split(' ')));
    // It only warns of a wrong MD5 or a retry.
    assert!(!exit.stderr.contains("MD5") && !exit.stderr.contains("Retrying"), "{exit}");
    exit.success()
}

fn a_tree_is_synced_up_and_down_with_either_signature(site: Site) {
    let (Keys { access, secret }, host, ca) = (Keys::root(), site.address(), site.ca());
    let settings = format!(
        "[default]\naccess_key = {access}\nsecret_key = {secret}\nhost_base = {host}\nhost_bucket = {host}\n\
         use_https = {}\nca_certs_file = {}\n",
        site.scheme == Scheme::Https,
        ca.display()
    );
    site.write(".s3cfg", settings.as_bytes());
    site.write_tree();
    s3cmd(&site, "sync tree/ s3://backups/first/");
    site.assert_second_backup_is_shared("s3cmd", || {
        s3cmd(&site, "--signature-v2 sync tree/ s3://backups/second/");
    });
    assert_eq!(s3cmd(&site, "sync tree/ s3://backups/second/"), "");
    for (flags, folder) in [("sync", "back"), ("--signature-v2 sync", "back2")] {
        s3cmd(&site, &format!("{flags} s3://backups/second/ {folder}/"));
        site.assert_same_as_tree(folder);
    }
    s3cmd(&site, "--signature-v2 rb --recursive --force s3://backups");
}
