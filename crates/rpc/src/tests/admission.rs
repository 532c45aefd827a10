use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tracing::subscriber::DefaultGuard;

use super::*;
use crate::{PROTOCOL, SecretError};

/// What this thread logs.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    fn capture() -> (Self, DefaultGuard) {
        // With a lone subscriber, `tracing` lets the first thread to reach a line decide for all whether it logs.
        static SECOND: LazyLock<tracing::Dispatch> =
            LazyLock::new(|| tracing_subscriber::fmt().with_writer(io::sink).finish().into());
        LazyLock::force(&SECOND);
        let log = Self::default();
        let writer = log.clone();
        (
            log,
            tracing::subscriber::set_default(
                tracing_subscriber::fmt().with_writer(move || writer.clone()).finish(),
            ),
        )
    }

    fn count(&self, text: &str) -> usize {
        String::from_utf8_lossy(&self.0.lock()).matches(text).count()
    }

    async fn shows(&self, text: &str) {
        until(async || self.count(text) > 0).await;
    }
}

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::Write::write(&mut *self.0.lock(), bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[track_caller]
fn assert_refused(answer: Result<Bytes, CallError>, text: &str) {
    assert!(matches!(&answer, Err(CallError::Refused(why)) if why.contains(text)), "{answer:?}");
}

#[tokio::test]
async fn a_caller_that_has_not_heard_of_a_recovery_reaches_control_alone() {
    let (node, client) = (Node::start().await, member(transport()));
    node.server.enter(7);
    for (era, is_served) in [(0, false), (6, false), (7, true)] {
        client.enter(era);
        say(&client, &node.peer, Topic::Control, "hi").await.unwrap();
        assert_eq!(say(&client, &node.peer, Topic::Raft, "hi").await.is_ok(), is_served);
        assert_eq!(client.disk(&node.peer, DISK).usage().await.is_ok(), is_served);
    }
}

#[tokio::test]
async fn a_starting_node_answers_control_alone_until_it_knows_who_it_is() {
    let server = Server::listen(transport(), "127.0.0.1:0").await.unwrap();
    let anyone = Peer { address: server.address().into(), node: None };
    let named = Peer { node: Some(NODE), ..anyone.clone() };
    let (joiner, member) = (Client::new(transport()), member(transport()));
    let undelivered = async |client, peer, topic| {
        matches!(say(client, peer, topic, "hi").await, Err(CallError::NotDelivered(_)))
    };
    assert!(undelivered(&joiner, &anyone, Topic::Control).await);

    server.handle(Topic::Control, Arc::new(Echo::default()));
    server.handle(Topic::Raft, Arc::new(Echo::default()));
    say(&joiner, &anyone, Topic::Control, "hi").await.unwrap();
    assert!(undelivered(&member, &anyone, Topic::Raft).await);
    assert!(undelivered(&member, &named, Topic::Control).await);

    server.identify(CLUSTER, NODE);
    until(async || say(&member, &named, Topic::Raft, "hi").await.is_ok()).await;
    say(&joiner, &anyone, Topic::Control, "hi").await.unwrap();
    assert!(undelivered(&joiner, &anyone, Topic::Raft).await);
    assert!(undelivered(&member, &named, Topic::Metadata).await);
    assert!(matches!(
        member.shard(&named).look_up(vec![Fingerprint([0; 32])]).await,
        Err(Error::Unavailable(_))
    ));
}

#[tokio::test]
async fn other_clusters_and_calls_for_other_nodes_are_refused() {
    let ((log, _guard), node) = (Log::capture(), Node::start().await);
    let foreigner = Client::new(transport());
    foreigner.identify(ClusterId(99));
    assert_refused(say(&foreigner, &node.peer, Topic::Control, "hi").await, "another cluster");
    log.shows("it belongs to another cluster").await;

    let (client, departed) = (member(transport()), Peer { node: Some(NodeId(99)), ..node.peer.clone() });
    assert_refused(say(&client, &departed, Topic::Metadata, "hi").await, "not node 0000000000000063");
    assert!(!client.disk(&departed, DISK).is_up());
    assert_eq!(node.server.calls(), 0);
}

#[tokio::test]
async fn only_adjacent_protocol_versions_work_together() {
    let own = PROTOCOL + 2;
    let node = Node::start_at(transport().with_protocol(own), "127.0.0.1:0").await;
    for protocol in own - 2..=own + 2 {
        let answer = say(&member(transport().with_protocol(protocol)), &node.peer, Topic::Raft, "hi").await;
        match protocol.abs_diff(own) {
            2 => assert_refused(answer, &format!("{own} does not work with the caller's version {protocol}")),
            _ => assert_eq!(answer, Ok("hi".into())),
        }
    }
}

#[tokio::test]
async fn a_wrong_secret_gets_nothing_and_both_ends_say_why() {
    assert!(matches!(Transport::secure(Arc::new(Tcp), "fifteen letters"), Err(SecretError::TooShort)));
    let wrong = Transport::secure(Arc::new(Tcp), "not the secret of the tests").unwrap();
    let ((log, _guard), node) = (Log::capture(), Node::start().await);
    assert_refused(
        say(&member(wrong.clone()), &node.peer, Topic::Control, "hi").await,
        "another cluster secret",
    );
    log.shows("refused a caller: it has another cluster secret").await;

    // A caller that trusts the server must still prove itself, with the right certificate.
    let wrong = wrong.tls.unwrap().client;
    let wrong_certificate = wrong.client_auth_cert_resolver.clone();
    let no_certificate = rustls::ClientConfig::builder_with_provider(wrong.crypto_provider().clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(rustls::RootCertStore::empty())
        .with_no_client_auth()
        .client_auth_cert_resolver;
    for certificate in [wrong_certificate, no_certificate] {
        let mut trusting = transport();
        Arc::make_mut(&mut trusting.tls.as_mut().unwrap().client).client_auth_cert_resolver = certificate;
        assert!(say(&member(trusting), &node.peer, Topic::Control, "hi").await.is_err());
    }
    log.shows("BadSignature").await;
    log.shows("it showed no certificate").await;
    assert_eq!(node.server.calls(), 0);
}

#[tokio::test]
async fn callers_without_tls_get_nothing_and_one_line_in_the_log() {
    let ((log, _guard), node) = (Log::capture(), Node::start().await);
    assert!(
        say(&member(Transport::insecure(Arc::new(Tcp))), &node.peer, Topic::Control, "hi").await.is_err()
    );
    for _ in 0..20 {
        let (mut stream, mut answer) = (TcpStream::connect(&node.peer.address).await.unwrap(), Vec::new());
        stream.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
        stream.read_to_end(&mut answer).await.ok();
        assert!(answer.len() <= 7, "more than a TLS alert: {answer:?}");
    }
    assert_eq!((log.count("it does not speak TLS"), node.server.calls()), (1, 0));
}

#[tokio::test]
async fn silent_strangers_are_dropped_and_keep_no_node_out() {
    let node = Node::start().await;
    let mut strangers = Vec::new();
    for _ in 0..300 {
        strangers.push(TcpStream::connect(&node.peer.address).await.unwrap());
    }
    say(&member(transport()), &node.peer, Topic::Control, "hi").await.unwrap();
    for stranger in &mut strangers {
        assert_eq!(stranger.read(&mut [0]).await.unwrap(), 0);
    }
}
