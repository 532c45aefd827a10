//! pgBackRest with a real PostgreSQL. Debian's version of it speaks only https.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::process::Command;

use onefold_harness::{Keys, Process, wait_for};

use crate::site::{Scheme, Site};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

const ROWS: &str =
    "create table t as select n, repeat(md5(n::text), 4) as a from generate_series(1, 100000) n";
const DIGEST: &str = "select count(*), md5(string_agg(n || a, ',' order by n)) from t";

fn command(site: &Site, program: &str) -> Command {
    let mut command = site.command(program);
    if rustix::process::geteuid().is_root() {
        chown(site.path(""), Some(NOBODY), Some(NOBODY)).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    command.env("PGBACKREST_CONFIG", site.path("pgbackrest.conf")).env("PGBACKREST_STANZA", "db");
    command.env("PGDATA", site.path("data")).env("PGHOST", site.path("")).env("PGUSER", "postgres");
    command
}

/// Runs a command line whose arguments hold no spaces.
#[track_caller]
fn run(site: &Site, line: &str) -> String {
    let (program, arguments) = line.split_once(' ').unwrap();
    Process::run(command(site, program).args(arguments.split(' '))).success()
}

#[track_caller]
fn sql(site: &Site, statement: &str) -> String {
    Process::run(command(site, "psql").args(["-XAtc", statement])).success()
}

/// It listens only on a socket in the home folder.
fn start_postgres(site: &Site) -> Process {
    let mut postgres = command(site, "postgres");
    postgres.arg("-k").arg(site.path("")).args(["--listen_addresses=", "--fsync=off", "--archive_mode=on"]);
    let mut postgres = Process::spawn(postgres.arg("--archive_command=pgbackrest archive-push %p"));
    let is_ready =
        |postgres: &Process| postgres.stderr().contains("ready to accept connections").then_some(());
    postgres.wait_ready(is_ready).unwrap();
    postgres
}

fn configure(site: &Site) {
    let (Keys { access, secret }, port, home) = (Keys::root(), site.address().port(), site.path(""));
    let home = home.display();
    let settings = format!(
        "[global]\nrepo1-type=s3\nrepo1-path=/pg\nrepo1-s3-bucket=backups\nrepo1-s3-region=us-east-1\n\
         repo1-s3-endpoint=localhost\nrepo1-storage-port={port}\nrepo1-s3-uri-style=path\n\
         repo1-s3-key={access}\nrepo1-s3-key-secret={secret}\nrepo1-storage-ca-file={}\n\
         repo1-retention-full=2\nrepo1-bundle=y\ncompress-type=none\nstart-fast=y\n\
         lock-path={home}lock\nspool-path={home}spool\nlog-level-file=off\n\
         [db]\npg1-path={home}data\npg1-socket-path={home}\npg1-user=postgres\n",
        site.ca().display()
    );
    site.write("pgbackrest.conf", settings.as_bytes());
}

#[test]
fn a_database_is_restored_from_a_backup_and_the_log_after_it_over_https() {
    let site = Site::new(Scheme::Https);
    configure(&site);
    run(&site, "initdb --username=postgres --auth=trust --no-sync --wal-segsize=1");
    let mut postgres = start_postgres(&site);
    run(&site, "pgbackrest stanza-create");
    sql(&site, ROWS);
    sql(&site, "vacuum freeze");
    run(&site, "pgbackrest backup --type=full");

    sql(&site, "update t set a = 'changed' where n <= 100");
    let second = || drop(run(&site, "pgbackrest backup --type=full"));
    assert!(site.new_share("pgBackRest", second) < 0.1);

    sql(&site, "insert into t values (0, 'only in the archived log')");
    let digest = sql(&site, DIGEST);
    assert!(digest.starts_with("100001|"), "{digest}");
    run(&site, "pgbackrest check");
    run(&site, "pgbackrest expire --repo1-retention-full=1");
    postgres.terminate();

    fs::remove_dir_all(site.path("data")).unwrap();
    run(&site, "pgbackrest restore");
    let mut postgres = start_postgres(&site);
    wait_for("the end of recovery", || (sql(&site, "select pg_is_in_recovery()") == "f\n").then_some(()));
    assert_eq!(sql(&site, DIGEST), digest);
    postgres.terminate();
}
