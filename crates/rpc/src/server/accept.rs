//! Takes connections, and lets through those that prove the cluster secret.
//!
//! Strangers cannot exhaust the port. A handshake has a few seconds, and when too many are under way the
//! oldest makes room, so a node, which needs milliseconds, always gets its turn.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use onefold_env::waking_time;
use tokio::sync::oneshot;

use super::{Served, calls};
use crate::{Listener, Stream, tls};

const HANDSHAKE: Duration = Duration::from_secs(5);
const MOST_HANDSHAKES: usize = 128;

pub(super) async fn accept_all(mut listener: Box<dyn Listener>, served: Arc<Served>) {
    // Dropping one ends its handshake.
    let mut handshakes: VecDeque<oneshot::Sender<()>> = VecDeque::new();
    loop {
        let (stream, from) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                served.refusals.note("", "its connection could not be accepted", &error);
                tokio::time::sleep(Duration::from_millis(20)).await;
                continue;
            }
        };
        handshakes.retain(|handshake| !handshake.is_closed());
        if handshakes.len() == MOST_HANDSHAKES {
            handshakes.pop_front();
        }
        let (place, displaced) = oneshot::channel();
        handshakes.push_back(place);
        let (served, stop) = (served.clone(), served.stop.clone());
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            if let Some(stream) = shake_hands(&served, stream, &from, displaced).await {
                calls::answer_all(served, stream, from.into()).await;
            }
        }));
        // A flood must not displace handshakes that have not had their first turn.
        tokio::task::yield_now().await;
    }
}

async fn shake_hands(
    served: &Served,
    stream: Box<dyn Stream>,
    from: &str,
    displaced: oneshot::Receiver<()>,
) -> Option<Box<dyn Stream>> {
    const SLOW: &str = "it did not prove the cluster secret in time";
    tokio::select! {
        biased;
        secured = served.transport.secure_incoming(stream) => match secured {
            Ok(stream) => return Some(stream),
            Err(error) => match tls::objection(&error) {
                Some(why) => served.refusals.note(from, why, &error),
                None => tracing::debug!(from, %error, "a caller left during the handshake"),
            },
        },
        _ = displaced => served.refusals.note(from, SLOW, &"too many handshakes are under way"),
        () = waking_time(HANDSHAKE) => served.refusals.note(from, SLOW, &"the handshake timed out"),
    }
    None
}
