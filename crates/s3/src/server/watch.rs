//! How long a client has kept its connection waiting.
//!
//! Time counts against the client only while the server waits for it. Bytes of a body or a response pay
//! that debt off at a fixed rate, so a trickle times out as silence does. Bytes of a head pay nothing. The
//! debt grows no faster than time passes, so one timer for the rest of the allowance is enough to catch it.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// What one byte pays off: a client must average about 1 KiB/s.
const PER_BYTE: Duration = Duration::from_millis(1);

/// The least debt for which a connection is cut to make room, between requests and within one.
const IDLE: Duration = Duration::from_millis(50);
const STALLED: Duration = Duration::from_millis(500);

/// What the server can be waiting for. Several can hold at once.
#[derive(Clone, Copy)]
pub enum Wait {
    Head = 1,
    Body = 2,
    Write = 4,
}

pub struct Watch {
    pub timeout: Duration,
    state: Mutex<State>,
}

struct State {
    waits: u8,
    /// The debt as of `since`.
    debt: Duration,
    since: Instant,
    body_unread: bool,
    continue_owed: bool,
    retired: bool,
}

impl State {
    fn waits_for(&self, wait: Wait) -> bool {
        self.waits & wait as u8 != 0
    }

    fn debt(&self, now: Instant) -> Duration {
        if self.waits == 0 { self.debt } else { self.debt + (now - self.since) }
    }

    fn set_waits(&mut self, waits: u8) {
        if waits != self.waits {
            let now = Instant::now();
            (self.debt, self.since, self.waits) = (self.debt(now), now, waits);
        }
    }
}

impl Watch {
    pub fn new(timeout: Duration) -> Self {
        let state = State {
            waits: Wait::Head as u8,
            debt: Duration::ZERO,
            since: Instant::now(),
            body_unread: false,
            continue_owed: false,
            retired: false,
        };
        Self { timeout, state: Mutex::new(state) }
    }

    pub fn begin_request(&self, has_body: bool, expects_continue: bool) {
        let mut state = self.state.lock();
        state.waits &= !(Wait::Head as u8);
        (state.debt, state.since, state.body_unread) = (Duration::ZERO, Instant::now(), has_body);
        // While an earlier response is still going out, the line would land in the middle of it.
        state.continue_owed = expects_continue && !has_body && !state.waits_for(Wait::Write);
    }

    pub fn begin(&self, wait: Wait) {
        let mut state = self.state.lock();
        let waits = state.waits | wait as u8;
        state.set_waits(waits);
    }

    /// Ends a wait in which the client moved `bytes`.
    pub fn end(&self, wait: Wait, bytes: usize) {
        let mut state = self.state.lock();
        let waits = state.waits & !(wait as u8);
        state.set_waits(waits);
        state.debt = state.debt.saturating_sub(PER_BYTE * u32::try_from(bytes).unwrap_or(u32::MAX));
    }

    /// How much longer the client may keep the server waiting.
    pub fn allowance(&self) -> Duration {
        self.timeout.saturating_sub(self.state.lock().debt(Instant::now()))
    }

    pub fn waits_for(&self, wait: Wait) -> bool {
        self.state.lock().waits_for(wait)
    }

    /// The debt, if the connection waits for its client and has done so long enough to be cut.
    pub fn stalled_for(&self, now: Instant) -> Option<Duration> {
        let state = self.state.lock();
        let least = if state.waits == Wait::Head as u8 { IDLE } else { STALLED };
        Some(state.debt(now)).filter(|&debt| state.waits != 0 && debt >= least)
    }

    /// Makes the next response the last. False if that was so already.
    pub fn retire(&self) -> bool {
        !std::mem::replace(&mut self.state.lock().retired, true)
    }

    pub fn body_is_read(&self) {
        self.state.lock().body_unread = false;
    }

    pub fn body_unread(&self) -> bool {
        self.state.lock().body_unread
    }

    pub fn must_close(&self) -> bool {
        let state = self.state.lock();
        state.retired || state.body_unread
    }

    pub fn take_continue(&self) -> bool {
        std::mem::take(&mut self.state.lock().continue_owed)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    async fn allowance_after_a_minute_at(bytes_a_second: usize) -> Duration {
        let watch = Watch::new(30 * SECOND);
        watch.begin_request(true, false);
        for _ in 0..60 {
            watch.begin(Wait::Body);
            advance(SECOND).await;
            watch.end(Wait::Body, bytes_a_second);
        }
        watch.allowance()
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_link_keeps_its_allowance_and_a_trickle_loses_it() {
        assert_eq!(allowance_after_a_minute_at(1024).await, 30 * SECOND);
        assert_eq!(allowance_after_a_minute_at(100).await, Duration::ZERO);
    }

    #[tokio::test(start_paused = true)]
    async fn the_servers_own_slowness_costs_the_client_nothing() {
        let watch = Watch::new(30 * SECOND);
        advance(10 * SECOND).await;
        assert_eq!(watch.stalled_for(Instant::now()), Some(10 * SECOND));
        watch.begin_request(true, false);
        advance(100 * SECOND).await;
        assert_eq!((watch.allowance(), watch.stalled_for(Instant::now())), (30 * SECOND, None));
    }
}
