//! The write path: gather a batch, cut it, fingerprint the chunks, look them up, compress and seal the new
//! ones, and put them in stream order. Batches overlap between cutting and putting.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use onefold_block::{Address, Block, BlockWriter, Buffer, Content, Domain, Error, Flow, Kind, Result};
use onefold_reduce::{Cipher, MIN_CHUNK, Plain, cut};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinHandle;

use crate::tree::{Builder, Child, Root};
use crate::{Contents, md5};

/// How far an upload works ahead.
struct Pace {
    batch: usize,
    batches_in_flight: usize,
    md5_backlog: usize,
}

const AHEAD: Pace = Pace { batch: 2 << 20, batches_in_flight: 2, md5_backlog: 8 << 20 };
const LEAN: Pace = Pace { batch: 256 << 10, batches_in_flight: 0, md5_backlog: 0 };
/// What an upload that works ahead holds: its batches, and the runs that are not yet written.
const AHEAD_BYTES: usize = 32 << 20;
/// Shorter uploads share runs.
const STREAM_FROM: u64 = 2 << 20;

pub struct Written {
    pub content: Content,
    pub len: u64,
    pub md5: [u8; 16],
}

pub struct ContentWriter {
    contents: Contents,
    expected: u64,
    len: u64,
    room: Option<OwnedSemaphorePermit>,
    /// The bytes after the last cut, with which the next batch begins.
    uncut: Bytes,
    batch: Option<Batch>,
    reducing: VecDeque<JoinHandle<Result<Vec<Chunk>>>>,
    /// Absent for a body too short to be worth a lane.
    md5: Option<md5::Stream>,
    tree: Builder,
}

struct Batch {
    buffer: Buffer,
    filled: usize,
}

enum Chunk {
    Known(Child),
    New(Block),
}

impl Contents {
    /// A writer for about `len` bytes. Dropping it abandons what it wrote.
    pub fn writer(&self, domain: &Domain, len: u64) -> ContentWriter {
        assert!(self.cipher.as_ref().is_none_or(|cipher| cipher.domain == *domain));
        let room = self.try_reserve(len, AHEAD_BYTES);
        let flow = if room.is_some() && len >= STREAM_FROM { Flow::Stream } else { Flow::Shared };
        ContentWriter {
            contents: self.clone(),
            expected: len,
            len: 0,
            room,
            uncut: Bytes::new(),
            batch: None,
            reducing: VecDeque::new(),
            md5: None,
            tree: Builder::new(self.block_writer(flow), domain.clone()),
        }
    }
}

impl ContentWriter {
    /// See [`BlockWriter::share_object`].
    pub fn share_object(&self, object: u128) {
        self.tree.blocks.share_object(object);
    }

    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let mut batch = match self.batch.take() {
                Some(batch) => batch,
                None => self.begin_batch().await?,
            };
            let (now, later) = rest.split_at(rest.len().min(batch.buffer.len() - batch.filled));
            batch.buffer[batch.filled..][..now.len()].copy_from_slice(now);
            batch.filled += now.len();
            self.len += now.len() as u64;
            rest = later;
            // A batch that may be the last waits, since its tail is cut only if the stream ends there.
            if batch.filled == batch.buffer.len() && (self.len != self.expected || !rest.is_empty()) {
                self.reduce(batch.buffer.freeze(), false);
            } else {
                self.batch = Some(batch);
            }
        }
        Ok(())
    }

    /// Commits the blocks.
    pub async fn finish(mut self, root: Root) -> Result<Written> {
        let last = match self.batch.take() {
            Some(batch) => batch.buffer.freeze().slice(..batch.filled),
            None => self.uncut.clone(),
        };
        let len = self.len;
        if self.md5.is_none() && last.len() <= MIN_CHUNK {
            let md5 = md5_many::md5(&last);
            if last.is_empty() {
                return Ok(Written { content: Content::Empty, len, md5 });
            }
            let plain = Plain::new(&self.tree.domain, Kind::Data, Vec::new(), Bytes::copy_from_slice(&last));
            let pack = |plain: Plain| match &self.contents.cipher {
                Some(cipher) => cipher.seal(vec![plain], self.contents.shared.env.random.bytes()).remove(0),
                None => plain.pack(),
            };
            return Ok(Written { content: self.tree.finish_with(plain, pack, root).await?, len, md5 });
        }
        self.reduce(last, true);
        self.put_until(0).await?;
        let content = self.tree.finish(root).await?;
        let md5 = self.md5.expect("reducing a batch opens the lane").finish().await;
        Ok(Written { content, len, md5 })
    }

    async fn begin_batch(&mut self) -> Result<Batch> {
        let to_come = self.expected.saturating_sub(self.len);
        if self.room.is_none() {
            self.room = self.contents.try_reserve(to_come, AHEAD_BYTES);
        }
        let pace = if self.room.is_some() { AHEAD } else { LEAN };
        self.put_until(pace.batches_in_flight).await?;
        if let Some(md5) = &self.md5 {
            md5.drain_to(pace.md5_backlog).await;
        }
        let fresh = if to_come == 0 { pace.batch } else { to_come.min(pace.batch as u64) as usize };
        let filled = self.uncut.len();
        let mut buffer = Buffer::new(filled + fresh);
        buffer[..filled].copy_from_slice(&self.uncut);
        Ok(Batch { buffer, filled })
    }

    fn reduce(&mut self, batch: Bytes, ends_stream: bool) {
        self.md5
            .get_or_insert_with(|| self.contents.shared.lanes.open())
            .push(batch.slice(self.uncut.len()..));
        self.uncut = batch;
        let lengths = match &self.contents.cipher {
            Some(cipher) => cipher.cut(&self.uncut, ends_stream),
            None => cut(&self.uncut, ends_stream),
        };
        let chunks = lengths.into_iter().map(|len| self.uncut.split_to(len)).collect();
        let (blocks, domain) = (self.tree.blocks.clone(), self.tree.domain.clone());
        self.reducing.push_back(tokio::spawn(reduce_chunks(self.contents.clone(), blocks, domain, chunks)));
    }

    /// Puts the oldest batches until `in_flight` are left, and any more that are done.
    async fn put_until(&mut self, in_flight: usize) -> Result<()> {
        while self.reducing.len() > in_flight || self.reducing.front().is_some_and(JoinHandle::is_finished) {
            let Some(task) = self.reducing.pop_front() else { break };
            let chunks = task.await.map_err(|_| Error::stopping())??;
            let mut new = Vec::new();
            let order: Vec<(Option<Address>, u64)> = chunks
                .into_iter()
                .map(|chunk| match chunk {
                    Chunk::Known(child) => (Some(child.address), child.len),
                    Chunk::New(block) => {
                        let len = block.plain_len.into();
                        new.push(block);
                        (None, len)
                    }
                })
                .collect();
            let mut named = self.tree.blocks.put(new).await?.into_iter();
            for (known, len) in order {
                let address = known.or_else(|| named.next()).expect("put names every block");
                self.tree.push(Child { address, len }).await?;
            }
        }
        Ok(())
    }
}

async fn reduce_chunks(
    Contents { shared, cipher, .. }: Contents,
    blocks: Arc<dyn BlockWriter>,
    domain: Domain,
    chunks: Vec<Bytes>,
) -> Result<Vec<Chunk>> {
    let (cpu, total) = (&shared.env.cpu, chunks.iter().map(Bytes::len).sum());
    let plains = cpu.run_sized(total, move || Plain::of_chunks(&domain, chunks)).await;

    let known = blocks.find(&plains.iter().map(|plain| plain.fingerprint).collect::<Vec<_>>()).await?;

    let new = plains.iter().zip(&known).filter(|(_, known)| known.is_none());
    if let Some(cipher) = cipher {
        let (to_seal, nonce) = (new.map(|(plain, _)| plain.bytes.len()).sum(), shared.env.random.bytes());
        return Ok(cpu.run_sized(to_seal, move || seal_new(plains, known, &cipher, nonce)).await);
    }
    let to_compress = new.filter(|(plain, _)| plain.may_shrink()).map(|(plain, _)| plain.bytes.len()).sum();
    Ok(cpu.run_sized(to_compress, move || pack_new(plains, known, total)).await)
}

fn seal_new(plains: Vec<Plain>, known: Vec<Option<Address>>, cipher: &Cipher, nonce: [u8; 12]) -> Vec<Chunk> {
    let child = |(plain, known): (&Plain, &Option<Address>)| {
        known.map(|address| Chunk::Known(Child { address, len: plain.bytes.len() as u64 }))
    };
    let chunks: Vec<Option<Chunk>> = plains.iter().zip(&known).map(child).collect();
    let new = std::iter::zip(plains, known).filter_map(|(plain, known)| known.is_none().then_some(plain));
    let mut sealed = cipher.seal(new.collect(), nonce).into_iter().map(Chunk::New);
    chunks.into_iter().filter_map(|known| known.or_else(|| sealed.next())).collect()
}

fn pack_new(plains: Vec<Plain>, known: Vec<Option<Address>>, total: usize) -> Vec<Chunk> {
    let mut chunks: Vec<Chunk> = std::iter::zip(plains, known)
        .map(|(plain, known)| match known {
            Some(address) => Chunk::Known(Child { address, len: plain.bytes.len() as u64 }),
            None => Chunk::New(plain.pack()),
        })
        .collect();
    // A block that did not shrink is a slice of the batch, and would keep all of it until its run is sealed.
    let mut slices: Vec<&mut Bytes> = chunks
        .iter_mut()
        .filter_map(|chunk| match chunk {
            Chunk::New(block) if block.body.len() == block.plain_len as usize => Some(&mut block.body),
            _ => None,
        })
        .collect();
    if slices.iter().map(|body| body.len()).sum::<usize>() < total / 2 {
        slices.iter_mut().for_each(|body| **body = Bytes::copy_from_slice(body));
    }
    chunks
}
