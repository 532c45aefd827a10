use std::io;
use std::sync::mpsc;

use tokio::sync::{mpsc as queue, oneshot};

use super::*;
use crate::{Listener, Network, Stream};

/// A node on a thread of its own, which can be frozen.
struct Apart {
    peer: Peer,
    runtime: tokio::runtime::Handle,
    _stop: oneshot::Sender<()>,
}

impl Apart {
    async fn start() -> Self {
        let ((started, apart), (stop, stopped)) = (oneshot::channel(), oneshot::channel());
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async {
                let node = Node::start().await;
                started
                    .send(Self { peer: node.peer.clone(), runtime: runtime.handle().clone(), _stop: stop })
                    .ok();
                stopped.await.ok();
            });
        });
        apart.await.unwrap()
    }

    /// It wakes when the result is dropped.
    async fn freeze(&self) -> mpsc::Sender<()> {
        let ((wake, woken), (freezing, frozen)) = (mpsc::channel(), oneshot::channel());
        self.runtime.spawn(async move { (freezing.send(()), woken.recv()) });
        frozen.await.unwrap();
        wake
    }
}

#[tokio::test]
async fn a_dead_peer_fails_calls_at_once_and_is_back_soon_after_it_returns() {
    let (node, client) = (Node::start().await, member(transport()));
    let (peer, echo) = (node.peer.clone(), node.echo.clone());
    let kill = async {
        until(async || !echo.hanging.is_closed()).await;
        drop(node);
    };
    let (in_flight, ()) = tokio::join!(say(&client, &peer, Topic::Metadata, "hang"), kill);
    assert!(matches!(in_flight, Err(CallError::NoAnswer(_))), "{in_flight:?}");
    until(async || !client.disk(&peer, DISK).is_up()).await;
    assert!(matches!(say(&client, &peer, Topic::Metadata, "hi").await, Err(CallError::NotDelivered(_))));

    let _node = Node::start_at(transport(), &peer.address).await;
    assert!(until(async || client.disk(&peer, DISK).is_up()).await < Duration::from_secs(2));
    say(&client, &peer, Topic::Metadata, "hi").await.unwrap();
}

#[tokio::test]
async fn a_frozen_peer_is_suspect_within_seconds_and_until_it_wakes() {
    let (node, client) = (Apart::start().await, member(transport()));
    say(&client, &node.peer, Topic::Metadata, "hi").await.unwrap();
    let (frozen, since) = (node.freeze().await, Instant::now());
    assert!(matches!(say(&client, &node.peer, Topic::Metadata, "hi").await, Err(CallError::NoAnswer(_))));
    assert!((2..5).contains(&since.elapsed().as_secs()), "{:?}", since.elapsed());
    assert!(!client.is_up(&node.peer));
    assert!(matches!(say(&client, &node.peer, Topic::Metadata, "hi").await, Err(CallError::NotDelivered(_))));

    drop(frozen);
    assert!(until(async || client.is_up(&node.peer)).await < Duration::from_secs(2));
    say(&client, &node.peer, Topic::Metadata, "hi").await.unwrap();
}

#[tokio::test]
async fn a_caller_that_was_frozen_itself_suspects_nobody() {
    let (node, client) = (Apart::start().await, member(transport()));
    say(&client, &node.peer, Topic::Metadata, "hi").await.unwrap();
    std::thread::sleep(Duration::from_secs(4));
    for _ in 0..20 {
        say(&client, &node.peer, Topic::Metadata, "hi").await.unwrap();
    }
}

/// A network in memory with one listener, for tests whose clock is paused.
struct Pipes {
    incoming: queue::UnboundedSender<Box<dyn Stream>>,
    listener: Mutex<Option<PipeListener>>,
    connections: Mutex<usize>,
}

struct PipeListener(queue::UnboundedReceiver<Box<dyn Stream>>);

#[async_trait]
impl Network for Pipes {
    async fn listen(&self, _: &str) -> io::Result<Box<dyn Listener>> {
        Ok(Box::new(self.listener.lock().take().unwrap()))
    }

    async fn connect(&self, _: &str) -> io::Result<Box<dyn Stream>> {
        let (near, far) = tokio::io::duplex(1000);
        *self.connections.lock() += 1;
        self.incoming.send(Box::new(far)).map_err(|_| io::ErrorKind::ConnectionRefused)?;
        Ok(Box::new(near))
    }
}

#[async_trait]
impl Listener for PipeListener {
    fn address(&self) -> io::Result<String> {
        Ok("pipe".into())
    }

    async fn accept(&mut self) -> io::Result<(Box<dyn Stream>, String)> {
        Ok((self.0.recv().await.unwrap(), "pipe".into()))
    }
}

async fn piped() -> (Arc<Pipes>, Node, Client) {
    let (incoming, listener) = queue::unbounded_channel();
    let pipes =
        Arc::new(Pipes { incoming, listener: Some(PipeListener(listener)).into(), connections: 0.into() });
    let transport = Transport::insecure(pipes.clone());
    let (node, client) = (Node::start_at(transport.clone(), "").await, member(transport));
    (pipes, node, client)
}

#[tokio::test(start_paused = true)]
async fn slow_calls_keep_their_connections_and_unused_ones_are_closed() {
    let (pipes, node, client) = piped().await;
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let unconnected = tasks();

    let long = Bytes::from(vec![7; 1 << 20]);
    for topic in [Topic::Raft, Topic::Control, Topic::Metadata, Topic::Status] {
        assert!(client.call(&node.peer, topic, long.clone(), PATIENCE).await == Ok(long.clone()));
    }
    let answer = client.call(&node.peer, Topic::Metadata, "hang".into(), Duration::from_secs(100)).await;
    assert_eq!(answer, Err(CallError::NoAnswer("pipe: no answer within 100s".into())));
    until(async || tasks() == unconnected).await;
    assert_eq!(*pipes.connections.lock(), 2);
    say(&client, &node.peer, Topic::Metadata, "hi").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_worn_connection_is_renewed_without_failing_a_call() {
    let (pipes, node, client) = piped().await;
    let chatter = async {
        while *pipes.connections.lock() < 2 {
            say(&client, &node.peer, Topic::Metadata, "hi").await.unwrap();
            sleep(Duration::from_millis(1)).await;
        }
    };
    let (slow, ()) =
        tokio::join!(client.call(&node.peer, Topic::Metadata, "hang".into(), PATIENCE / 2), chatter);
    assert_eq!(slow, Err(CallError::NoAnswer("pipe: no answer within 15s".into())));
    say(&client, &node.peer, Topic::Metadata, "hi").await.unwrap();
}
