//! The read path: descend the tree to a range, and fetch its chunks in windows, ahead of the client.

use std::ops::Range;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use onefold_block::{Address, Block, Content, Error, Kind, Result};
use onefold_reduce::{MAX_CHUNK, is_sealed, unpack};
use tokio_util::task::AbortOnDropHandle;

use crate::Contents;
use crate::tree::children;

const WINDOW: u64 = 2 << 20;
const WINDOWS_AHEAD: usize = 3;
const LEAN_WINDOW: u64 = 256 << 10;

/// The bytes wanted from one subtree.
#[derive(Clone)]
struct Span {
    address: Address,
    /// The subtree's length, which the root's parent does not give.
    len: Option<u64>,
    wanted: Range<u64>,
}

impl Span {
    /// A longer subtree cannot be a chunk. A shorter one may still be a pointer block.
    fn may_be_chunk(&self) -> bool {
        self.len.unwrap_or(self.wanted.end) <= MAX_CHUNK as u64
    }
}

impl Contents {
    /// The bytes of `range`, which must lie within the content. The stream ends at its first error.
    pub fn read(&self, content: Content, range: Range<u64>) -> BoxStream<'static, Result<Bytes>> {
        let spans = match content {
            _ if range.is_empty() => return stream::empty().boxed(),
            Content::Empty => Err(too_short()),
            Content::Stored(address) => Ok(vec![Span { address, len: None, wanted: range }]),
            Content::Carried(block) if block.kind == Kind::Data => {
                return stream::iter([self.read_carried(&block, &range)]).boxed();
            }
            Content::Carried(block) => descend(&block, &range),
        };
        match spans {
            Ok(spans) => self.read_spans(spans),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    fn read_carried(&self, chunk: &Block, wanted: &Range<u64>) -> Result<Bytes> {
        let Some(cipher) = &self.cipher else { return wanted_bytes(chunk, None, wanted) };
        let mut chunks = [chunk.clone()];
        cipher.open(&mut chunks)?;
        wanted_bytes(&chunks[0], None, wanted)
    }

    fn read_spans(&self, mut spans: Vec<Span>) -> BoxStream<'static, Result<Bytes>> {
        let total = spans.iter().map(|span| span.wanted.end - span.wanted.start).sum();
        // One more is being decrypted.
        let ahead = WINDOWS_AHEAD + usize::from(self.cipher.is_some());
        let room = self.try_reserve(total, WINDOW as usize * (ahead + 1));
        let (window, ahead) = if room.is_some() { (WINDOW, ahead) } else { (LEAN_WINDOW, 1) };
        spans.reverse();
        let fetcher = self.clone();
        stream::try_unfold((self.clone(), spans, room), move |(contents, mut stack, room)| async move {
            let spans = contents.next_window(&mut stack, window).await?;
            Ok((!spans.is_empty()).then_some((spans, (contents, stack, room))))
        })
        .map_ok(move |spans| {
            let fetching = fetcher.clone().fetch(spans);
            // A task goes on while the client is being written to, and checks its blocks on another core.
            if total > window { spawn(fetching).right_future() } else { fetching.left_future() }
        })
        .try_buffered(ahead)
        .map_ok(|pieces| stream::iter(pieces.into_iter().map(Ok)))
        .try_flatten()
        .scan(false, |failed, piece| {
            std::future::ready((!std::mem::replace(failed, piece.is_err())).then_some(piece))
        })
        .boxed()
    }

    /// Takes about `window` bytes of chunks off the stack, opening pointer blocks on the way.
    async fn next_window(&self, stack: &mut Vec<Span>, window: u64) -> Result<Vec<Span>> {
        let (mut spans, mut bytes) = (Vec::new(), 0);
        while bytes < window
            && let Some(span) = stack.pop()
        {
            if span.may_be_chunk() {
                bytes += span.wanted.end - span.wanted.start;
                spans.push(span);
            } else {
                let pointer = self.shared.blocks.read(&[span.address]).await?;
                stack.extend(descend(&pointer[0], &span.wanted)?.into_iter().rev());
            }
        }
        Ok(spans)
    }

    async fn fetch(self, spans: Vec<Span>) -> Result<Vec<Bytes>> {
        let (blocks, addresses) =
            (&self.shared.blocks, spans.iter().map(|span| span.address).collect::<Vec<_>>());
        // A seal is a better check than a checksum, but only a checked read mends what is damaged.
        let unchecked = match self.cipher {
            Some(_) => self.open(blocks.read_unchecked(&addresses).await?, spans.clone()).await.ok(),
            None => None,
        };
        let opened = match unchecked {
            Some(opened) => opened,
            None => self.open(blocks.read(&addresses).await?, spans).await?,
        };

        let mut pieces = Vec::new();
        for item in opened {
            match item {
                Opened::Bytes(bytes) => pieces.push(bytes),
                Opened::Spans(spans) => pieces.extend(self.read_spans(spans).try_collect::<Vec<_>>().await?),
            }
        }
        Ok(pieces)
    }

    async fn open(&self, mut blocks: Vec<Block>, spans: Vec<Span>) -> Result<Vec<Opened>> {
        let (work, cipher) = (blocks.iter().map(work_to_read).sum(), self.cipher.clone());
        let open = |(block, span): (Block, Span)| match block.kind {
            Kind::Data => wanted_bytes(&block, span.len, &span.wanted).map(Opened::Bytes),
            Kind::Pointer | Kind::Node => descend(&block, &span.wanted).map(Opened::Spans),
        };
        let opened = self.shared.env.cpu.run_sized(work, move || {
            cipher.map_or(Ok(()), |cipher| cipher.open(&mut blocks))?;
            std::iter::zip(blocks, spans).map(open).collect()
        });
        opened.await
    }
}

/// In bytes to unpack. Opening a byte takes about a quarter as long.
fn work_to_read(block: &Block) -> usize {
    match block.plain_len as usize {
        len if block.body.len() < len => len,
        len if is_sealed(block) => len / 4,
        _ => 0,
    }
}

fn spawn<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    AbortOnDropHandle::new(tokio::spawn(work)).map(|ended| ended.unwrap_or_else(|_| Err(Error::stopping())))
}

enum Opened {
    Bytes(Bytes),
    Spans(Vec<Span>),
}

fn descend(pointer: &Block, wanted: &Range<u64>) -> Result<Vec<Span>> {
    let (mut spans, mut start) = (Vec::new(), 0);
    for child in children(pointer)? {
        let end = start + child.len;
        if start < wanted.end && wanted.start < end {
            let wanted = wanted.start.saturating_sub(start)..wanted.end.min(end) - start;
            spans.push(Span { address: child.address, len: Some(child.len), wanted });
        }
        start = end;
    }
    if wanted.end <= start { Ok(spans) } else { Err(too_short()) }
}

fn wanted_bytes(chunk: &Block, len: Option<u64>, wanted: &Range<u64>) -> Result<Bytes> {
    let actual = u64::from(chunk.plain_len);
    if wanted.end > actual || len.is_some_and(|len| len != actual) {
        return Err(too_short());
    }
    Ok(unpack(chunk)?.slice(wanted.start as usize..wanted.end as usize))
}

fn too_short() -> Error {
    Error::Damaged("an object's blocks do not add up to its length".into())
}
