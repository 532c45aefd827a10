//! The one writer of a kind of segment. Whatever queued up during a sync becomes the next frame.
//!
//! It never appends to a segment from before a restart or a failed write, so a torn frame stays last.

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
use crate::fs::File;
use crate::segments::Segments;

const FRAME_BYTES: usize = 16 << 20;
/// Below the kernel's limit on the parts of one write.
const FRAME_REQUESTS: usize = 256;
/// A disk that has fallen this far behind refuses more.
const QUEUE_BYTES: usize = 256 << 20;

/// Keeps track of what a kind of segment holds. The writer calls it one step at a time.
pub(crate) trait Book: Send + Sync + 'static {
    type Entry: Serialize + DeserializeOwned + Send;

    fn segments(&self) -> &Segments;
    /// Entries that every segment begins with.
    fn opening(&self) -> Vec<Self::Entry>;
    /// A frame of `segment` is synced.
    fn synced(&self, segment: u64, entries: Vec<(Self::Entry, Extent)>);
    /// Nothing more will be written to `segment`.
    fn closed(&self, segment: u64);
}

pub(crate) struct Appender<B: Book> {
    pub book: B,
    io: Pool,
    segment_bytes: u64,
    queue: Mutex<Queue<B::Entry>>,
    tail: Mutex<Tail>,
}

struct Queue<E> {
    requests: VecDeque<Request<E>>,
    bytes: usize,
    draining: bool,
}

struct Request<E> {
    items: Vec<(E, Payload)>,
    bytes: usize,
    done: oneshot::Sender<Result<()>>,
}

struct Tail {
    /// Absent until the next frame needs it.
    file: Option<Arc<dyn File>>,
    at: Place,
}

impl<B: Book> Appender<B> {
    pub fn new(book: B, io: Pool, first_segment: u64, segment_bytes: u64) -> Arc<Self> {
        let queue = Mutex::new(Queue { requests: VecDeque::new(), bytes: 0, draining: false });
        let tail = Mutex::new(Tail { file: None, at: Place { segment: first_segment, offset: 0 } });
        Arc::new(Self { book, io, segment_bytes, queue, tail })
    }

    /// Queues the items now, behind all queued before. The future tells when they are synced.
    pub fn append(
        self: &Arc<Self>,
        items: Vec<(B::Entry, Payload)>,
    ) -> impl Future<Output = Result<()>> + use<B> {
        let (done, result) = oneshot::channel();
        let bytes = items.iter().map(|(_, payload)| payload.bytes.len()).sum();
        let mut queue = self.queue.lock();
        if queue.bytes < QUEUE_BYTES {
            queue.bytes += bytes;
            queue.requests.push_back(Request { items, bytes, done });
            if !std::mem::replace(&mut queue.draining, true) {
                let appender = self.clone();
                self.io.spawn(move || appender.drain());
            }
        }
        async { result.await.unwrap_or_else(|_| Err(Error::Unavailable("a disk has fallen behind".into()))) }
    }

    fn drain(&self) {
        let service = &self.book.segments().service;
        while let Some(requests) = self.next_frame() {
            let (items, waiters): (Vec<_>, Vec<_>) =
                requests.into_iter().map(|request| (request.items, request.done)).unzip();
            let mut tail = self.tail.lock();
            let result = service.check().and_then(|()| {
                self.write(&mut tail, items.into_iter().flatten().collect())
                    .map_err(|error| service.fail(error))
            });
            waiters.into_iter().for_each(|done| drop(done.send(result.clone())));
            // A segment without a frame is simply created again. A failed disk's is left to the next start.
            let file = tail.file.take();
            if result.is_ok() && tail.at.offset < self.segment_bytes {
                tail.file = file;
            } else if tail.at.offset > 0 && service.check().is_ok() {
                self.book.closed(tail.at.segment);
                tail.at = Place { segment: tail.at.segment + 1, offset: 0 };
            }
        }
    }

    fn next_frame(&self) -> Option<Vec<Request<B::Entry>>> {
        let mut queue = self.queue.lock();
        let (mut requests, mut bytes) = (Vec::new(), 0);
        while bytes < FRAME_BYTES
            && requests.len() < FRAME_REQUESTS
            && let Some(request) = queue.requests.pop_front()
        {
            bytes += request.bytes;
            requests.push(request);
        }
        queue.bytes -= bytes;
        queue.draining = !requests.is_empty();
        queue.draining.then_some(requests)
    }

    fn write(&self, tail: &mut Tail, mut items: Vec<(B::Entry, Payload)>) -> io::Result<()> {
        let segments = self.book.segments();
        let file = match &tail.file {
            Some(file) => file,
            None => {
                items.splice(..0, self.book.opening().into_iter().map(|entry| (entry, Payload::default())));
                tail.file.insert(segments.create(tail.at.segment)?)
            }
        };
        let (frame, parts) = frame::build(segments.salt, tail.at, items);
        file.write_at(&parts.iter().map(|part| &part[..]).collect::<Vec<_>>(), tail.at.offset)?;
        file.sync()?;
        tail.at.offset += frame.len;
        self.book.synced(tail.at.segment, frame.entries);
        Ok(())
    }
}
