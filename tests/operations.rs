//! What an operator meets: starting, stopping, the admin port, `nodectl`, and lost disks.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use onefold_harness::{
    Client, Keys, MIB, Process, Request, Response, Wire, binaries, random_bytes, wait_for,
};

use crate::fixture::{Bucket, setup};

fn serve(flags: &[&str]) -> Command {
    let mut command = binaries!().onefold();
    command.args(["serve", "--admin", "127.0.0.1:0"]).args(flags);
    if !flags.contains(&"--s3") {
        command.args(["--s3", "127.0.0.1:0"]);
    }
    command
}

#[track_caller]
fn assert_fails_with_one_line(command: &mut Command, expected: &str) {
    let exit = Process::run(command);
    assert!(
        !exit.status.success() && exit.stderr.lines().count() == 1 && exit.stderr.contains(expected),
        "{exit}"
    );
}

async fn get(admin: SocketAddr, path: &str) -> Response {
    let mut wire = Wire::connect(admin).await;
    wire.send(format!("GET {path} HTTP/1.1\r\nHost: admin\r\n\r\n").as_bytes()).await;
    wire.response().await
}

#[tokio::test]
async fn serve_alone_makes_a_store_and_shows_its_key_only_once() {
    let folder = tempfile::tempdir().unwrap();
    let start = || {
        let mut command = serve(&[]);
        let mut process = Process::spawn(
            command.current_dir(&folder).env_remove("ONEFOLD_ACCESS_KEY").env_remove("ONEFOLD_SECRET_KEY"),
        );
        process.wait_ready(|process| process.stdout().contains("Admin:").then_some(())).unwrap();
        process
    };
    let after = |text: &str, label: &str| {
        text.split_once(label).unwrap().1.split_whitespace().next().unwrap().to_owned()
    };
    let first = start().stdout();
    assert!(
        first.contains("aws s3 cp")
            && first.contains("nodectl")
            && folder.path().join("onefold-data").is_dir()
    );
    let keys =
        Keys { access: after(&first, "ONEFOLD_ACCESS_KEY="), secret: after(&first, "ONEFOLD_SECRET_KEY=") };

    let second = start();
    assert!(!(second.stdout() + &second.stderr()).contains(&keys.secret));
    let address = after(&second.stdout(), "S3:    http://").parse().unwrap();
    Client::new(address, keys).send(Request::put("/bucket")).await.ok();
    Client::new(address, Keys::root()).send(Request::get("/")).await.fails(403, "InvalidAccessKeyId");
}

#[tokio::test]
async fn a_replaced_root_key_does_not_come_back_with_a_restart() {
    let mut store = setup().start();
    store.kill();
    let keys = Keys { secret: "a-new-secret".into(), ..Keys::root() };
    let mut replacing = Process::spawn(store.command().env("ONEFOLD_SECRET_KEY", &keys.secret));
    replacing.wait_ready(|process| process.stdout().contains("Admin:").then_some(())).unwrap();
    replacing.kill();

    store.restart();
    store.client().send(Request::get("/")).await.fails(403, "SignatureDoesNotMatch");
    Client::new(store.s3(), keys).send(Request::get("/")).await.ok();
    assert!(store.log().contains("that root key was replaced"));
}

#[test]
fn a_start_that_cannot_work_gets_one_clear_line() {
    let (mut ours, mut theirs) = (setup().disks(2).start(), setup().start());
    let folder = tempfile::tempdir().unwrap();
    let path = |path: std::path::PathBuf| path.to_str().unwrap().to_owned();
    let (new, file) = (path(folder.path().join("new")), path(folder.path().join("file")));
    let (own, foreign) = (path(ours.disk(0)), path(theirs.disk(0)));

    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = busy.local_addr().unwrap().to_string();
    assert_fails_with_one_line(
        &mut serve(&["--disk", &new, "--s3", &port]),
        &format!("cannot listen on {port} (--s3)"),
    );
    assert!(!fs::exists(&new).unwrap());

    fs::write(&file, "").unwrap();
    assert_fails_with_one_line(
        &mut serve(&["--disk", &format!("{file}/disk")]),
        "disk: it cannot be written",
    );
    assert_fails_with_one_line(&mut serve(&["--disk", &file]), "file: ");
    assert_fails_with_one_line(&mut serve(&["--disk", &own]), "in use by another process");
    assert_fails_with_one_line(serve(&["--disk", &new]).env_remove("ONEFOLD_SECRET_KEY"), "set both");

    ours.kill();
    theirs.kill();
    assert_fails_with_one_line(
        ours.command().args(["--disk", &foreign]),
        &format!("{foreign}: it belongs to another cluster"),
    );
    assert_fails_with_one_line(&mut serve(&["--disk", &own]), "only 1 of this node's 2 disks");
    ours.restart();
}

#[tokio::test]
async fn after_kill_and_two_wiped_disks_everything_reads_back_and_is_repaired() {
    let mut store = setup().disks(6).start();
    let mut bucket = Bucket::on(&store).await;
    let objects: Vec<_> =
        (0..).zip([0, 1000, 100_000, 9 * MIB]).map(|(seed, len)| random_bytes(seed, len)).collect();
    for body in &objects {
        bucket.put(&body.len().to_string(), body.clone()).await;
    }
    for pair in [[0, 3], [1, 5], [2, 4]] {
        store.kill();
        pair.into_iter().for_each(|disk| store.wipe_disk(disk));
        store.restart();
        bucket.client = store.client();
        for body in &objects {
            bucket.assert_holds(&body.len().to_string(), body).await;
        }
        assert_eq!(
            store.nodectl(&["wait", "--timeout", "1m"]).success(),
            "healthy; survives the loss of 2 disks\n"
        );
    }
    assert_eq!((store.count("objects"), store.count("logical_bytes")), (4, 101_000 + 9 * MIB as u64));
}

#[tokio::test]
async fn a_disk_wiped_while_in_use_is_reported_and_service_goes_on() {
    let store = setup().disks(6).start();
    let bucket = Bucket::on(&store).await;
    bucket.put("before", random_bytes(1, MIB)).await;
    fs::rename(store.disk(2), store.disk(7)).unwrap();
    let status =
        wait_for("the loss to show", || Some(store.status()).filter(|status| status["health"] == "degraded"));
    assert_eq!(status["survives"]["disks"], 1);
    let problem = status["disks"][2]["problem"].as_str().unwrap();
    assert!(!problem.is_empty() && store.nodectl(&["status"]).success().contains(problem));

    bucket.put("after", random_bytes(2, MIB)).await;
    bucket.assert_holds("before", random_bytes(1, MIB)).await;
    let waited = store.nodectl(&["wait", "--timeout", "200ms"]);
    assert!(!waited.status.success() && waited.stderr.contains("1 disk down"), "{waited}");
}

#[tokio::test]
async fn a_capped_store_refuses_new_data_and_keeps_serving() {
    let store = setup().disks(3).disk_size("4MiB").start();
    let bucket = Bucket::on(&store).await;
    bucket.put("fits", random_bytes(1, 5 * MIB)).await;
    bucket.send(Request::put("too-much").body(random_bytes(2, 9 * MIB))).await.has_status(507);
    bucket.assert_holds("fits", random_bytes(1, 5 * MIB)).await;
    bucket.send(Request::delete("fits")).await.has_status(204);
}

#[tokio::test]
async fn sigterm_lets_an_upload_under_way_finish() {
    let mut store = setup().start();
    let (mut bucket, data) = (Bucket::on(&store).await, random_bytes(1, MIB));
    let (mut wire, body) =
        bucket.begin(Request::put("key").header("expect", "100-continue").body(data.clone())).await;
    wire.response_head().await.has_status(100);
    store.process().ask_to_stop();
    wait_for("the port to close", || std::net::TcpStream::connect(store.s3()).err());
    wire.send(&body).await;
    wire.response().await.ok();
    assert!(store.process().wait().status.success());

    store.restart();
    bucket.client = store.client();
    bucket.assert_holds("key", data).await;
}

#[tokio::test]
async fn the_admin_port_serves_health_and_metrics_but_status_only_to_the_root_key() {
    let store = setup().start();
    Bucket::on(&store).await.put("key", vec![7; 1000]).await;
    get(store.admin(), "/health/live").await.ok();
    get(store.admin(), "/health/ready").await.ok();
    get(store.admin(), "/api/v1/status").await.has_status(401);

    let metrics = get(store.admin(), "/metrics").await.ok().text().into_owned();
    assert!(metrics.contains("\nonefold_logical_bytes 1000\n") && metrics.contains("PutObject"), "{metrics}");
    assert!(metrics.lines().all(|line| line.starts_with('#') || line.starts_with("onefold_")), "{metrics}");

    let status = store.nodectl(&["status"]).success();
    assert!(
        status.contains("survives the loss of no disk") && status.contains("1000 B in 1 object"),
        "{status}"
    );
    let nodectl = |admin: SocketAddr| {
        let mut command = binaries!().nodectl();
        command.args(["--admin", &admin.to_string(), "status"]);
        command
    };
    assert_fails_with_one_line(
        nodectl(store.admin()).env("ONEFOLD_SECRET_KEY", "wrong"),
        "not this cluster's root key",
    );
    assert_fails_with_one_line(&mut nodectl(store.s3()), "is not the admin port");
}
