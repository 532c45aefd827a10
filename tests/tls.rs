//! TLS on the S3 and admin ports, and the renewal of its certificate.

use std::fs;
use std::time::{Duration, Instant};

use futures::future::join_all;
use onefold_harness::{
    Authority, Checksum, Client, Exit, Keys, MIB, Pair, Payload, Process, Request, Store, TLS12, TLS13, Wire,
    binaries, random_bytes, wait_for,
};

use crate::fixture::{Bucket, OLD, setup};

fn secure_store(args: &[&str]) -> (Store, Authority) {
    let authority = Authority::default();
    (setup().tls(&authority).args(args).start(), authority)
}

fn wait_for_log(store: &Store, words: &str) {
    wait_for(words, || store.log().contains(words).then_some(()));
}

#[tokio::test]
async fn objects_go_up_and_come_back_over_https() {
    let (mut store, _) = secure_store(&[]);
    assert!(store.process().stdout().contains("S3:    https://"));
    let bucket = Bucket::on(&store).await;
    let data = random_bytes(1, 9 * MIB + 1);
    let payload = Payload::UnsignedChunksWithTrailer(Checksum::Crc32);
    bucket.send(Request::put("key").payload(payload).body(data.clone())).await.ok();
    bucket.assert_holds("key", &data).await;

    let (mut wire, _) = bucket.begin(Request::put("empty").header("expect", "100-continue")).await;
    wire.response().await.has_status(100);
    wire.response().await.ok();

    let (mut wire, body) = bucket.begin(Request::put("key").body(random_bytes(2, MIB))).await;
    wire.send(&body[..MIB / 2]).await;
    wire.end_sending().await;
    wire.response().await.fails(400, "IncompleteBody");
    bucket.assert_holds("key", &data).await;

    let early = bucket.send_by_hand(Request::put("key").header("content-md5", "bad").body(data)).await;
    early.fails(400, "InvalidDigest");
}

#[tokio::test]
async fn plain_http_is_told_to_use_https_and_not_served() {
    let (store, _) = secure_store(&[]);
    for address in [store.s3(), store.admin()] {
        let answer = Client::new(address, Keys::root()).send(Request::put("/bucket")).await.has_status(400);
        assert!(answer.text().contains("https://"), "{answer:?}");
    }
    store.client().send(Request::head("/bucket")).await.has_status(404);
}

#[tokio::test]
async fn a_new_pair_is_served_without_a_restart_and_a_bad_one_is_not() {
    let (store, authority) = secure_store(&[]);
    let bucket = Bucket::on(&store).await;
    let (mut upload, body) = bucket.begin(Request::put("old").body(OLD)).await;
    let (old, new) = (authority.shown_at(store.s3(), &TLS13).await, authority.issue(2100));

    let half_a_chain = new.chain.clone() + &old[..old.len() / 2];
    for (bad, why) in [
        (Pair { chain: half_a_chain, key: new.key.clone() }, "not a whole chain"),
        (Pair { chain: new.chain.clone(), key: new.key[..100].into() }, "no whole, unencrypted private key"),
        (Pair { chain: old.clone(), key: new.key.clone() }, "not the key of the certificate"),
        (authority.issue(2001), "has expired"),
    ] {
        authority.install(&bad);
        wait_for_log(&store, why);
        assert_eq!(authority.shown_at(store.s3(), &TLS13).await, old);
    }

    authority.install(&new);
    wait_for_log(&store, "serving the new TLS certificate");
    for (address, version) in [(store.s3(), &TLS12), (store.s3(), &TLS13), (store.admin(), &TLS13)] {
        assert_eq!(authority.shown_at(address, version).await, new.chain);
    }
    upload.send(&body).await;
    upload.response().await.ok();
    assert!(!store.log().contains(new.key.lines().nth(1).unwrap()));
}

#[test]
fn a_node_does_not_start_with_half_a_pair_or_a_wrong_one() {
    let (authority, folder) = (Authority::default(), tempfile::tempdir().unwrap());
    let [chain, key] = authority.server_files().map(|file| file.display().to_string());
    let other = authority.file().display().to_string();
    for (flags, why) in [
        (&["--tls-cert", &chain][..], "both --tls-cert and --tls-key"),
        (&["--tls-cert", "missing.pem", "--tls-key", &key], "missing.pem: No such file"),
        (&["--tls-cert", &other, "--tls-key", &key], "not the key of the certificate"),
    ] {
        let mut command = binaries!().onefold();
        command.current_dir(&folder).args(["serve", "--s3", "127.0.0.1:0", "--admin", "127.0.0.1:0"]);
        let exit = Process::run(command.args(flags));
        assert!(!exit.status.success() && exit.stderr.contains(why), "{exit}");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

fn nodectl_wait(admin: &str, ca: Option<&std::path::Path>) -> Exit {
    let mut command = binaries!().nodectl();
    Process::run(command.args(["--admin", admin, "wait"]).envs(ca.map(|file| ("ONEFOLD_CA", file))))
}

#[test]
fn nodectl_trusts_only_the_authority_that_it_is_given() {
    let ((store, authority), stranger) = (secure_store(&[]), Authority::default());
    let (bare, url) = (store.admin().to_string(), format!("https://localhost:{}/", store.admin().port()));
    nodectl_wait(&url, Some(&authority.file())).success();
    nodectl_wait(&bare, Some(&authority.file())).success();
    for (exit, why) in [
        (nodectl_wait(&url, None), "--ca"),
        (nodectl_wait(&url, Some(&stranger.file())), "--ca"),
        (nodectl_wait(&bare, None), "https://"),
    ] {
        assert!(!exit.status.success() && exit.stderr.contains(why), "{exit}");
    }
}

#[test]
fn nodectl_can_be_given_a_self_signed_certificate() {
    let (files, stranger) = (Authority::default(), Authority::default());
    files.install(&Pair::self_signed());
    stranger.install(&Pair::self_signed());
    let store = setup().tls(&files).start();
    let url = format!("https://{}", store.admin());
    nodectl_wait(&url, Some(&files.server_files()[0])).success();
    assert!(!nodectl_wait(&url, Some(&stranger.server_files()[0])).status.success());
}

/// The start of a record that promises a ClientHello of 512 bytes.
async fn stalled_handshake(store: &Store) -> Wire {
    let mut wire = Wire::connect(store.s3()).await;
    wire.send(&[0x16, 3, 1, 2, 0, 1]).await;
    wire
}

#[tokio::test]
async fn a_slow_handshake_times_out_as_a_slow_head_does() {
    let (store, _) = secure_store(&["--client-timeout", "1s"]);
    let started = Instant::now();
    let (silent, stalled) = (Wire::connect(store.s3()).await, stalled_handshake(&store).await);
    tokio::join!(silent.closed(), stalled.closed());
    assert!((Duration::from_millis(500)..Duration::from_secs(15)).contains(&started.elapsed()));
}

#[tokio::test]
async fn stalled_handshakes_take_slots_and_give_them_up() {
    let (mut store, _) = secure_store(&["--client-timeout", "1h", "--max-connections", "4"]);
    let idlest = stalled_handshake(&store).await;
    let _others = join_all((0..3).map(|_| stalled_handshake(&store))).await;
    store.client().send(Request::get("/")).await.ok();
    idlest.closed().await;

    assert!(store.terminate().success());
    assert!(!store.log().contains("outlasted shutdown"));
}

#[tokio::test]
async fn a_reader_that_stops_reading_loses_its_slot_under_tls_too() {
    let (store, _) = secure_store(&["--client-timeout", "1h", "--max-connections", "1"]);
    let bucket = Bucket::on(&store).await;
    // More than the sockets' buffers hold.
    let size = 48 * MIB;
    bucket.put("large", random_bytes(3, MIB).repeat(size / MIB)).await;
    let (mut reader, _) = bucket.begin(Request::get("large")).await;
    reader.response_head().await.ok();
    store.client().send(Request::get("/")).await.ok();
    assert!(reader.closed().await < size, "the reader was not cut off");
}
