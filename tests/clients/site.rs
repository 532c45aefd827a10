//! A cluster, and a home folder in which clients know of no other.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use onefold_harness::{
    Authority, Client, Cluster, KIB, Keys, MIB, Node, Request, Response, Role, Signed, binaries,
    random_bytes, sha256_hex,
};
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
}

/// Makes two tests of each named function, which takes a [`Site`].
macro_rules! over_http_and_https {
    ($($test:ident),+) => {$(
        mod $test {
            use crate::site::{Scheme, Site};

            #[test]
            fn http() {
                super::$test(Site::new(Scheme::Http));
            }

            #[test]
            fn https() {
                super::$test(Site::new(Scheme::Https));
            }
        }
    )+};
}
pub(crate) use over_http_and_https;

/// Three storage nodes, and an access node that has the bucket `backups`.
pub struct Site {
    cluster: Cluster,
    pub scheme: Scheme,
    home: TempDir,
}

const STORAGE_NODES: usize = 3;

impl Site {
    pub fn new(scheme: Scheme) -> Self {
        let mut cluster =
            Cluster::start(binaries!(), &std::env::temp_dir(), &[(Role::Storage, STORAGE_NODES)]);
        let authority = Authority::default();
        match scheme {
            Scheme::Http => cluster.add(Role::Access, &[]),
            Scheme::Https => cluster.add_with_tls(Role::Access, &authority),
        }
        cluster.settle();
        let site = Self { cluster, scheme, home: TempDir::new().unwrap() };
        fs::copy(authority.file(), site.ca()).unwrap();
        site.send(site.client().sign(Request::put("/backups"))).ok();
        site
    }

    pub fn client(&self) -> Client {
        self.cluster[STORAGE_NODES].client()
    }

    pub fn send(&self, request: Signed) -> Response {
        tokio::runtime::Runtime::new().unwrap().block_on(self.client().send_signed(request))
    }

    pub fn address(&self) -> SocketAddr {
        self.client().address()
    }

    pub fn endpoint(&self) -> String {
        format!("{}://{}", if self.scheme == Scheme::Https { "https" } else { "http" }, self.address())
    }

    /// The authority that a client must trust for https.
    pub fn ca(&self) -> PathBuf {
        self.path("ca.pem")
    }

    /// `kill -9` of every node, and a new start.
    pub fn restart(&mut self) {
        self.cluster.nodes.iter_mut().for_each(|node| node.process().kill());
        self.cluster.nodes.iter_mut().for_each(Node::respawn);
        self.cluster.settle();
    }

    /// The share of what `backup` uploads that takes new space. `--nocapture` shows the figures.
    pub fn new_share(&self, what: &str, backup: impl FnOnce()) -> f64 {
        let counts = || {
            let status = self.cluster[STORAGE_NODES].operator().status();
            ["logical_bytes", "stored_bytes"].map(|field| status[field].as_f64().unwrap() / MIB as f64)
        };
        let before = counts();
        backup();
        let after = counts();
        let [uploaded, stored] = [0, 1].map(|at| after[at] - before[at]);
        println!("{what}: {uploaded:.1} MiB uploaded, {stored:.2} MiB stored");
        assert!(uploaded > 1.0, "{what} uploaded next to nothing");
        stored / uploaded
    }

    /// Changes the tree a little, and checks that another whole backup of it takes little space.
    #[track_caller]
    pub fn assert_second_backup_is_shared(&self, client: &str, backup: impl FnOnce()) {
        self.change_tree();
        assert!(self.new_share(client, backup) < 0.1);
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

    /// Inserts bytes near the start of the large file, which shifts all the rest.
    pub fn change_tree(&self) {
        let mut large = fs::read(self.path("tree/large")).unwrap();
        large.splice(MIB..MIB, random_bytes(100, 1000));
        self.write("tree/large", &large);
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
