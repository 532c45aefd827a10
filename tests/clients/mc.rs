//! mc, the MinIO client.

use onefold_harness::{Keys, Process};

use crate::site::{Site, over_http_and_https};

over_http_and_https!(a_tree_is_mirrored_up_and_down_and_removed);

/// Runs a command line whose arguments hold no spaces, with the store as the alias `store`.
#[track_caller]
fn mc(site: &Site, line: &str) -> String {
    let Keys { access, secret } = Keys::root();
    let mut command = site.command("mc");
    command
        .env("MC_HOST_store", site.endpoint().replace("://", &format!("://{access}:{secret}@")))
        .env("MC_UPDATE", "off")
        .env("SSL_CERT_FILE", site.ca());
    Process::run(command.args(line.split(' '))).success()
}

fn a_tree_is_mirrored_up_and_down_and_removed(site: Site) {
    site.write_tree();
    mc(&site, "mirror tree store/backups/first");
    site.assert_second_backup_is_shared("mc", || {
        mc(&site, "mirror tree store/backups/second");
    });
    assert!(mc(&site, "diff store/backups/first store/backups/second").contains("large"));
    mc(&site, "cp --recursive store/backups/second/ store/backups/copy");
    mc(&site, "mirror store/backups/copy back");
    site.assert_same_as_tree("back");

    mc(&site, "rb --force store/backups");
    assert_eq!(mc(&site, "ls store"), "");
}
