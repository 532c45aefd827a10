//! A store, and a home folder in which clients know of no other.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use onefold_harness::{KIB, Keys, MIB, Setup, Store, binaries, random_bytes, sha256_hex};
use tempfile::TempDir;

/// The files of [`Site::write_tree`], in the order of their keys.
pub const TREE: [(&str, usize); 10] = [
    ("100% a+b=c&d.txt", 100),
    ("deep/er/still/file", 300 * KIB),
    ("empty", 0),
    ("large", 18 * MIB + 1),
    ("obj+", 1),
    ("obj/inner", 2),
    ("obj1", 3),
    ("q?#'<>;,", 4 * KIB),
    ("{braces} [and] (more)", 70 * KIB),
    ("漢字/é 🗄", 9),
];

pub struct Site {
    pub store: Store,
    home: TempDir,
}

impl Site {
    pub fn new() -> Self {
        Self { store: Setup::new(binaries!()).disks(6).start(), home: TempDir::new().unwrap() }
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.store.s3())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// A client that runs in the home folder, with none of the developer's settings, proxies or credentials.
    pub fn command(&self, program: &str) -> Command {
        let keys = Keys::root();
        let mut command = Command::new(program);
        command
            .current_dir(self.home.path())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.home.path())
            .env("LANG", "C.UTF-8")
            .env("AWS_ACCESS_KEY_ID", keys.access)
            .env("AWS_SECRET_ACCESS_KEY", keys.secret)
            .env("AWS_DEFAULT_REGION", "us-east-1")
            .env("AWS_EC2_METADATA_DISABLED", "true");
        command
    }

    pub fn write(&self, name: &str, data: &[u8]) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, data).unwrap();
    }

    /// Fills the folder `tree`.
    pub fn write_tree(&self) {
        for (seed, (name, size)) in (0..).zip(TREE) {
            self.write(&format!("tree/{name}"), &random_bytes(seed, size));
        }
    }

    #[track_caller]
    pub fn assert_same_as_tree(&self, folder: &str) {
        let [got, wanted] = [folder, "tree"].map(|name| digests(&self.path(name), Path::new("")));
        assert_eq!(got, wanted);
    }
}

/// Every file below `root/within`, named from `root`.
fn digests(root: &Path, within: &Path) -> BTreeMap<PathBuf, String> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(root.join(within)).unwrap() {
        let name = within.join(entry.unwrap().file_name());
        if root.join(&name).is_dir() {
            found.extend(digests(root, &name));
        } else {
            found.insert(name.clone(), sha256_hex(&fs::read(root.join(name)).unwrap()));
        }
    }
    found
}
