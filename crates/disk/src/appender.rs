//! The one writer of a kind of segment. Whatever queued up during a sync becomes the next frame.
//!
//! It never appends to a segment from before a restart, and cuts off a frame that found no space, so a torn
//! frame stays last.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use onefold_block::{Error, Result};
use onefold_env::Pool;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use crate::Payload;
use crate::frame::{self, Extent, Place};
use crate::fs::{File, is_lack_of_space};
use crate::reserve::{Claim, Reserve};
use crate::segments::Segments;

const FRAME_BYTES: usize = 16 << 20;
/// Below the kernel's limit on the parts of one write.
const FRAME_REQUESTS: usize = 256;
/// What an item counts for beside its payload, which bounds the table of a frame.
const ITEM_BYTES: usize = 512;
/// A disk that has fallen this far behind refuses more.
const QUEUE_BYTES: usize = 256 << 20;

/// Keeps track of what a kind of segment holds. The writer calls it one step at a time.
pub(crate) trait Book: Send + Sync + 'static {
    /// What a caller asks for.
    type Order: Send;
    /// What a frame records.
    type Entry: Serialize + DeserializeOwned + Send;

    fn segments(&self) -> &Segments;
    /// The entries of the frame at `at`. Nothing else is written between this and [`Self::synced`].
    fn prepare(
        &self,
        at: Place,
        orders: Vec<(Self::Order, Payload)>,
    ) -> io::Result<Vec<(Self::Entry, Payload)>>;
    /// A frame of `segment` is synced.
    fn synced(&self, segment: u64, entries: Vec<(Self::Entry, Extent)>) -> io::Result<()>;
    /// Nothing more will be written to the segments so far.
    fn closed(&self) {}
}

pub(crate) struct Appender<B: Book> {
    pub book: B,
    io: Pool,
    reserve: Arc<Reserve>,
    segment_bytes: u64,
    queue: Mutex<Queue<B::Order>>,
    tail: Mutex<Tail>,
}

struct Queue<E> {
    requests: VecDeque<Request<E>>,
    /// Of the requests that wait, and of those being written.
    bytes: usize,
    draining: bool,
}

struct Request<E> {
    items: Vec<(E, Payload)>,
    bytes: usize,
    claim: Claim,
    done: oneshot::Sender<Result<()>>,
}

struct Tail {
    /// Absent until the next frame needs it.
    file: Option<Arc<dyn File>>,
    at: Place,
}

impl<B: Book> Appender<B> {
    pub fn new(
        book: B,
        io: Pool,
        reserve: Arc<Reserve>,
        first_segment: u64,
        segment_bytes: u64,
    ) -> Arc<Self> {
        let queue = Mutex::new(Queue { requests: VecDeque::new(), bytes: 0, draining: false });
        let tail = Mutex::new(Tail { file: None, at: Place { segment: first_segment, offset: 0 } });
        Arc::new(Self { book, io, reserve, segment_bytes, queue, tail })
    }

    /// Queues the items now, behind all queued before. The future tells when they are synced.
    pub fn append(
        self: &Arc<Self>,
        items: Vec<(B::Order, Payload)>,
        claim: Claim,
    ) -> impl Future<Output = Result<()>> + use<B> {
        let (done, result) = oneshot::channel();
        let bytes = items.iter().map(|(_, payload)| payload.bytes.len() + ITEM_BYTES).sum();
        let mut queue = self.queue.lock();
        if queue.bytes < QUEUE_BYTES {
            queue.bytes += bytes;
            queue.requests.push_back(Request { items, bytes, claim, done });
            if !std::mem::replace(&mut queue.draining, true) {
                let appender = self.clone();
                self.io.spawn(move || appender.drain());
            }
        }
        async { result.await.unwrap_or_else(|_| Err(Error::Unavailable("a disk has fallen behind".into()))) }
    }

    /// Bytes that are on their way to the disk.
    pub fn pending(&self) -> u64 {
        self.queue.lock().bytes as u64
    }

    /// Closes the open segment and begins the next, so that the highest number stays in use.
    pub async fn roll(self: &Arc<Self>) -> Result<()> {
        let appender = self.clone();
        self.io.run(move || appender.close(&mut appender.tail.lock())).await;
        self.append(Vec::new(), Claim::All).await
    }

    /// A failed disk's segment is left to the next start.
    fn close(&self, tail: &mut Tail) {
        if tail.at.offset > 0 && self.book.segments().service.check().is_ok() {
            self.book.closed();
            *tail = Tail { file: None, at: Place { segment: tail.at.segment + 1, offset: 0 } };
        }
    }

    fn drain(&self) {
        let service = &self.book.segments().service;
        while let Some(requests) = self.next_frame() {
            let (claim, bytes) =
                (requests[0].claim, requests.iter().map(|request| request.bytes).sum::<usize>());
            let (items, waiters): (Vec<_>, Vec<_>) =
                requests.into_iter().map(|request| (request.items, request.done)).unzip();
            let mut tail = self.tail.lock();
            let result = service.check().and_then(|()| {
                self.write(&mut tail, items.into_iter().flatten().collect(), claim)
                    .map_err(|error| service.fail(error))
            });
            self.queue.lock().bytes -= bytes;
            waiters.into_iter().for_each(|done| drop(done.send(result.clone())));
            if tail.at.offset >= self.segment_bytes {
                self.close(&mut tail);
            }
        }
    }

    /// The requests of a frame have one claim, so that a client's never rides into the reserve.
    fn next_frame(&self) -> Option<Vec<Request<B::Order>>> {
        let mut queue = self.queue.lock();
        let (mut requests, mut bytes) = (Vec::new(), 0);
        let claim = queue.requests.front().map(|request| request.claim);
        while bytes < FRAME_BYTES
            && requests.len() < FRAME_REQUESTS
            && let Some(request) = queue.requests.pop_front_if(|request| Some(request.claim) == claim)
        {
            bytes += request.bytes;
            requests.push(request);
        }
        queue.draining = !requests.is_empty();
        queue.draining.then_some(requests)
    }

    fn write(&self, tail: &mut Tail, orders: Vec<(B::Order, Payload)>, claim: Claim) -> io::Result<()> {
        let items = self.book.prepare(tail.at, orders)?;
        let (frame, parts) = frame::build(self.book.segments().salt, tail.at, items);
        let parts: Vec<_> = parts.iter().map(|part| &part[..]).collect();
        self.reserve.spend(claim, frame.len, || self.write_whole(tail, &parts))?;
        tail.at.offset += frame.len;
        // The book no longer matches the segment, so even a passing error must end the disk's service.
        self.book.synced(tail.at.segment, frame.entries).map_err(|error| io::Error::other(error.to_string()))
    }

    /// What was written of a frame that did not fit would keep its space, and a later scan would find it.
    fn write_whole(&self, tail: &mut Tail, parts: &[&[u8]]) -> io::Result<()> {
        let file = match &tail.file {
            Some(file) => file,
            None => tail.file.insert(self.book.segments().create(tail.at.segment)?),
        };
        let written = file.write_at(parts, tail.at.offset).and_then(|()| file.sync());
        if written.as_ref().is_err_and(is_lack_of_space) {
            file.truncate(tail.at.offset)?;
            file.sync()?;
        }
        written
    }
}
