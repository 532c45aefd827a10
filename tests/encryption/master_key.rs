//! Rotating the master key, moving it off the disks, losing it and getting it back.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use onefold_harness::{Checksum, MIB, Process, Request, Store, random_bytes};
use tempfile::TempDir;

use super::disks::Needles;
use super::named_keys::refused;
use super::{ENCRYPTED, KEY, Sse};
use crate::fixture::{Bucket, OLD, setup};

/// A store with an object of each kind, and a folder off its disks.
struct Site {
    store: Store,
    bucket: Bucket,
    folder: TempDir,
}

fn master(number: u64) -> String {
    hex_simd::encode_to_string(random_bytes(number, 32), hex_simd::AsciiCase::Lower)
}

impl Site {
    /// With a file of master keys, if one is given.
    async fn new(key: Option<u64>) -> Self {
        let (folder, mut setup) = (tempfile::tempdir().unwrap(), setup());
        if let Some(key) = key {
            let file = folder.path().join("keys").display().to_string();
            fs::write(&file, master(key)).unwrap();
            setup = setup.args(&["--master-key-file", &file]);
        }
        let store = setup.start();
        let site = Self { bucket: Bucket::on(&store).await, store, folder };
        site.bucket.put("old", OLD).await;
        for sse in ENCRYPTED {
            sse.put(&site.bucket, &format!("{sse:?}"), random_bytes(0, MIB)).await;
        }
        site
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    fn give(&self, keys: &[u64]) {
        fs::write(self.path("keys"), keys.iter().map(|&key| master(key) + "\n").collect::<String>()).unwrap();
    }

    fn restart(&mut self) {
        self.store.restart();
        self.bucket.client = self.store.client();
    }

    fn keys(&self) -> serde_json::Value {
        self.store.status()["keys"].take()
    }

    async fn assert_whole(&self) {
        for sse in ENCRYPTED {
            sse.assert_holds(&self.bucket, &format!("{sse:?}"), random_bytes(0, MIB)).await;
        }
    }

    async fn assert_locked_out(&self) {
        let requests =
            [Request::get("SSE-S3"), Request::get("SSE-KMS"), Sse::S3.writing(Request::put("old"))];
        for request in requests.into_iter().chain([Request::get("")]) {
            self.bucket.send(request).await.fails(503, "MasterKeyUnavailable");
        }
        self.bucket.assert_old_stands().await;
        Sse::Customer(KEY).assert_holds(&self.bucket, "SSE-C", random_bytes(0, MIB)).await;
        assert!(self.store.nodectl(&["status"]).success().contains("MISSING"));
        assert!(self.store.log().contains("lacks the cluster's master key"));
    }
}

#[tokio::test]
async fn status_reminds_until_every_key_is_saved() {
    let site = Site::new(None).await;
    let reminds = || site.store.nodectl(&["status"]).success().contains("secrets export");
    refused(&site.store, &["secrets", "export", &site.path("no/such")], "cannot write");
    assert!(reminds());
    site.store.nodectl(&["secrets", "export", &site.path("first")]).success();
    assert!(!reminds());
    assert_eq!(fs::metadata(site.path("first")).unwrap().permissions().mode() & 0o777, 0o600);
    for change in [&["kms", "create", "new"][..], &["secrets", "rotate"]] {
        site.store.json(change);
        refused(&site.store, &["secrets", "export", &site.path("first")], "exists");
        assert!(reminds());
        site.store.json(&["secrets", "export"]);
        assert!(!reminds());
    }
}

#[tokio::test]
async fn a_rotation_rewrites_nothing_and_retires_the_old_key() {
    let mut site = Site::new(Some(1)).await;
    refused(&site.store, &["secrets", "rotate"], "the one in use");
    let before = site.store.count("stored_bytes");
    site.give(&[2, 1]);
    site.store.json(&["secrets", "rotate"]);
    site.give(&[2]);
    site.restart();
    site.assert_whole().await;
    Sse::S3.put(&site.bucket, "again", random_bytes(0, MIB)).await;
    assert!(site.store.count("stored_bytes") < before + MIB as u64 / 4);

    site.give(&[1]);
    site.restart();
    site.assert_locked_out().await;
    site.give(&[2]);
    site.assert_whole().await;
}

#[tokio::test]
async fn a_rotation_that_is_cut_short_loses_nothing() {
    let mut site = Site::new(Some(1)).await;
    for new in 2..8 {
        site.give(&Vec::from_iter((1..=new).rev()));
        let mut command = onefold_harness::binaries!().nodectl();
        let mut rotating =
            Process::spawn(command.args(["--admin", &site.store.admin().to_string(), "secrets", "rotate"]));
        // Each round dies at a later moment.
        tokio::time::sleep(std::time::Duration::from_millis(new * new)).await;
        site.restart();
        rotating.wait();
        site.assert_whole().await;
    }
}

#[tokio::test]
async fn off_the_disks_the_master_key_guards_new_objects_from_old_copies() {
    let mut site = Site::new(None).await;
    let (old, mut needles) = (site.store.json(&["secrets", "export"]), Needles::default());
    site.store.set_env("ONEFOLD_MASTER_KEY", Some(&master(1)));
    site.restart();
    assert!(site.keys()["master_key_on_disks"] == true && site.store.log().contains("still on the disks"));
    assert_eq!(site.store.json(&["secrets", "rotate"])["master_key_on_disks"], false);
    let before = site.store.count("stored_bytes");
    Sse::S3.put(&site.bucket, "new", random_bytes(0, MIB)).await;
    assert!(site.store.count("stored_bytes") > before + MIB as u64 / 2, "it shares the old data key");
    needles.add_hex("old", old["master_key"].as_str().unwrap());
    needles.add_hex("new", &master(1));
    assert_eq!(Vec::from_iter(needles.found_in(&site.store.disk(0))), ["old"]);
    site.assert_whole().await;

    site.store.json(&["secrets", "rotate", "--on-disks"]);
    site.store.set_env("ONEFOLD_MASTER_KEY", None);
    site.restart();
    site.assert_whole().await;
    Sse::S3.assert_holds(&site.bucket, "new", random_bytes(0, MIB)).await;
}

#[tokio::test]
async fn an_import_brings_back_a_lost_master_key_and_keeps_it_off_the_disks() {
    let mut site = Site::new(Some(1)).await;
    site.store.json(&["secrets", "export", &site.path("early")]);
    site.give(&[2, 1]);
    site.store.json(&["secrets", "rotate", "--new-data-key"]);
    site.store.json(&["secrets", "export", &site.path("late")]);
    fs::remove_file(site.path("keys")).unwrap();
    assert!(site.store.try_restart().unwrap_err().stderr.contains("--master-key-file"));

    site.give(&[3]);
    site.restart();
    site.assert_locked_out().await;
    refused(&site.store, &["secrets", "rotate"], "lacks the cluster's master key");
    refused(&site.store, &["secrets", "import", &site.path("early")], "the cluster needs");
    refused(&site.store, &["secrets", "import", &site.path("keys")], "is not as");
    refused(&setup().start(), &["secrets", "import", &site.path("late")], "is of cluster");
    site.store.json(&["secrets", "import", &site.path("late")]);
    site.assert_whole().await;

    site.store.json(&["secrets", "rotate"]);
    site.restart();
    site.assert_whole().await;
    let mut needles = Needles::default();
    (1..=3).for_each(|key| needles.add_hex("a master key", &master(key)));
    assert!(needles.found_in(&site.store.disk(0)).is_empty());
}

#[tokio::test]
async fn a_new_data_key_needs_a_new_master_key_and_open_uploads_keep_theirs() {
    let mut site = Site::new(Some(1)).await;
    let rotate = ["secrets", "rotate", "--new-data-key"];
    refused(&site.store, &rotate, "the one in use");
    let upload = Sse::S3.start_upload(&site.bucket, "open", Some(Checksum::Crc32)).await;
    site.give(&[2, 1]);
    site.store.json(&rotate);
    let part = Sse::S3.put_part(&upload, 1, &"part".into(), Checksum::Crc32).await;
    upload.complete(&part).await.ok();
    let before = site.store.count("stored_bytes");
    Sse::S3.put(&site.bucket, "new", random_bytes(0, MIB)).await;
    assert!(site.store.count("stored_bytes") > before + MIB as u64 / 2, "it shares the old data key");

    site.give(&[2]);
    site.restart();
    site.assert_whole().await;
    Sse::S3.assert_holds(&site.bucket, "open", "part").await;
    Sse::S3.assert_holds(&site.bucket, "new", random_bytes(0, MIB)).await;
}

#[tokio::test]
async fn an_export_from_before_a_rotation_replaces_a_lost_master_key() {
    let mut site = Site::new(Some(1)).await;
    site.store.json(&["secrets", "export", &site.path("early")]);
    site.give(&[2, 1]);
    site.store.json(&["secrets", "rotate"]);
    site.give(&[3]);
    site.restart();
    site.assert_locked_out().await;
    assert_eq!(site.store.json(&["secrets", "import", &site.path("early")])["master_key_on_disks"], false);
    site.restart();
    site.assert_whole().await;
}
