//! Getting a call to the owner of its key, through splits, moves and takeovers.
//!
//! A call for a range of this node is a function call. One that is not repeatable goes out again only if
//! it is certain that nothing happened.

use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use onefold_block::{CallError, Error, NodeId, Topic};
use tokio::time::{Instant, sleep};

use super::wire::{self, Addressee, Message};
use super::{Call, Miss, Ranges, is_candidate, peer};

/// How long a request waits for its range to be served: long enough for an owner to be found dead and replaced.
pub const PATIENCE: Duration = Duration::from_secs(8);
/// When a repeatable call is first sent again.
const FIRST_DEADLINE: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub fn unavailable(why: impl Into<String>) -> Error {
    Error::Unavailable(why.into())
}

impl Ranges {
    pub async fn call<C: Call + Message>(&self, call: &C) -> Result<C::Answer, Miss> {
        let place = call.place();
        if let Some(held) = self.holdings.covering(&place) {
            match held.serve(call, &place, None).await {
                Err(Miss::NotNow(_)) => {}
                outcome => return outcome,
            }
        }
        // Boxed so that it does not swell the future of every local call.
        Box::pin(self.persist(call, &place)).await
    }

    async fn persist<C: Call + Message>(&self, call: &C, place: &Bytes) -> Result<C::Answer, Miss> {
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let deadline = match C::REPEATABLE {
                true if began.elapsed() < FIRST_DEADLINE => FIRST_DEADLINE,
                true => PATIENCE.saturating_sub(began.elapsed()).max(FIRST_DEADLINE),
                false => PATIENCE,
            };
            let outcome = match self.holdings.covering(place) {
                Some(held) => held.serve(call, place, None).await,
                None => self.forward(call, place, deadline).await,
            };
            match outcome {
                Err(Miss::NotNow(_)) if began.elapsed() < PATIENCE && (self.is_available)() => {}
                outcome => return outcome,
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    async fn forward<C: Call + Message>(
        &self,
        call: &C,
        place: &[u8],
        deadline: Duration,
    ) -> Result<C::Answer, Miss> {
        let state = self.control.state();
        let range = state.ranges.holding(place).filter(|range| range.owner != self.node);
        let range = range.ok_or_else(|| self.holdings.why_not_held())?;
        let owner = peer(&state, range.owner).ok_or_else(|| unavailable("the key's owner is down"))?;
        let generation = state.logs.get(&range.log).map_or(0, |log| log.generation);
        let message = wire::request(call, Addressee { tenure: range.tenure, generation });
        self.forwarded.fetch_add(1, Ordering::Relaxed);
        let answer = tokio::select! {
            biased;
            answer = self.messenger.call(&owner, Topic::Metadata, message, deadline) => answer,
            () = self.until_down(range.owner) => Err(CallError::NoAnswer("it is down".into())),
        };
        let failure = |why| unavailable(format!("the key's owner at {}: {why}", owner.address));
        match answer {
            Ok(answer) => wire::answer(&answer).map_err(|error| Miss::Failed(error.into()))?,
            Err(CallError::NoAnswer(why)) if !C::REPEATABLE => Err(Miss::Failed(failure(why).into())),
            Err(error) => Err(Miss::NotNow(failure(error.to_string()))),
        }
    }

    async fn until_down(&self, node: NodeId) {
        let mut states = self.control.watch();
        drop(states.wait_for(|state| !is_candidate(state, node)).await);
    }

    /// Sends a message that is for a node, not for a range.
    pub(super) async fn tell<T: serde::Serialize + serde::de::DeserializeOwned>(
        &self,
        node: NodeId,
        message: &impl Message,
        deadline: Duration,
    ) -> crate::Result<T> {
        let peer = peer(&self.control.state(), node).ok_or_else(|| unavailable("the node is down"))?;
        let message = wire::request(message, Addressee::default());
        let answer = self.messenger.call(&peer, Topic::Metadata, message, deadline).await;
        Ok(wire::answer(&answer.map_err(|error| unavailable(error.to_string()))?)??)
    }
}
