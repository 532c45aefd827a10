//! Reading blocks: neighbours as one extent, straight from the data fragments, decoding around any that
//! is missing, slow or damaged. No byte is returned before it has matched its block's checksum, unless the
//! caller has a better check of its own.

use std::ops::Range;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;

use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use futures::future::{BoxFuture, Either, select_ok, try_join_all};
use futures::stream::FuturesUnordered;
use onefold_block::{Address, Block, Error, Kind, Result};
use onefold_derrick::Home;
use onefold_disk::{Check, PAGE};
use tokio::time::{Instant, timeout};

use crate::fleet::View;
use crate::layout::{PATIENCE, Spread};
use crate::manifest::Entry;
use crate::{Engine, coding};

/// A range of a run's body, in one piece for each fragment that it touches.
pub(crate) struct Extent {
    start: u32,
    pub pieces: Vec<Bytes>,
}

impl Extent {
    /// Copies only a range that spans two fragments.
    pub fn slice(&self, range: Range<u32>) -> Bytes {
        let (mut skip, len) = ((range.start - self.start) as usize, range.len());
        let mut joined = BytesMut::new();
        for piece in &self.pieces {
            if joined.is_empty() && skip + len <= piece.len() {
                return piece.slice(skip..skip + len);
            }
            let rest = piece.get(skip..).unwrap_or_default();
            if !rest.is_empty() {
                joined.reserve(len - joined.len());
            }
            joined.extend_from_slice(&rest[..rest.len().min(len - joined.len())]);
            skip = skip.saturating_sub(piece.len());
        }
        joined.freeze()
    }
}

/// Splits `range` at the multiples of `step`.
fn split(range: Range<u32>, step: u32) -> impl Iterator<Item = Range<u32>> {
    let steps = range.start / step..range.end.div_ceil(step);
    steps
        .map(move |at| range.start.max(at * step)..range.end.min((at + 1) * step))
        .filter(|part| !part.is_empty())
}

impl Spread {
    /// The data fragments that hold a range of the body, each with its own range.
    pub fn pieces(&self, range: Range<u32>) -> impl Iterator<Item = (u8, Range<u32>)> + use<> {
        let len = self.shape.fragment_len;
        split(range, len).map(move |part| {
            let index = part.start / len;
            (index as u8, part.start - index * len..part.end - index * len)
        })
    }
}

/// Which kinds of block are checked against their checksums.
type Checks = fn(Kind) -> bool;

impl Engine {
    pub(crate) async fn read_blocks(&self, addresses: &[Address]) -> Result<Vec<Block>> {
        self.read_checking(addresses, |_| true).await
    }

    pub(crate) async fn read_checking(&self, addresses: &[Address], checks: Checks) -> Result<Vec<Block>> {
        if addresses.is_sorted_by(|a, b| a.run == b.run && a.number < b.number) {
            return self.read_run(addresses, checks).await;
        }
        // A later backup weaves among the runs of earlier ones, and may repeat a block.
        let mut sorted = addresses.to_vec();
        sorted.sort_unstable();
        sorted.dedup();
        let reads = sorted.chunk_by(|a, b| a.run == b.run).map(|of_run| self.read_run(of_run, checks));
        let blocks: Vec<Block> = try_join_all(reads).await?.into_iter().flatten().collect();
        Ok(addresses.iter().map(|wanted| blocks[sorted.partition_point(|at| at < wanted)].clone()).collect())
    }

    /// The addresses are of one run, in order.
    async fn read_run(&self, addresses: &[Address], checks: Checks) -> Result<Vec<Block>> {
        match self.read_extents(addresses, checks).await {
            // The run may have moved since its layout was cached.
            Err(_) => Box::pin(self.read_afresh(addresses, checks)).await,
            blocks => blocks,
        }
    }

    async fn read_afresh(&self, addresses: &[Address], checks: Checks) -> Result<Vec<Block>> {
        self.forget_layout(addresses[0].run);
        let blocks = self.read_extents(addresses, checks).await;
        if let Err(Error::Damaged(_)) = blocks {
            self.0.counters.damaged_reads.fetch_add(1, Relaxed);
        }
        blocks
    }

    async fn read_extents(&self, addresses: &[Address], checks: Checks) -> Result<Vec<Block>> {
        let Some(first) = addresses.first() else { return Ok(Vec::new()) };
        let layout = self.layout(first.run).await?;
        let entries: Vec<&Entry> =
            addresses.iter().map(|at| layout.manifest.entry(at)).collect::<Result<_>>()?;
        // Reading through a gap costs less than another read, and at most triples what a block takes.
        let is_near = |a: &&Entry, b: &&Entry| (a.range.end..b.range.start).len() <= 2 * b.range.len();
        let reads = entries.chunk_by(is_near).map(|extent| self.read_extent(&layout.spread, extent, checks));
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
    }

    async fn read_extent(&self, spread: &Spread, entries: &[&Entry], checks: Checks) -> Result<Vec<Block>> {
        let range = entries[0].range.start..entries[entries.len() - 1].range.end;
        let view = self.view();
        let extent = self.read_body(&view, spread, range, Check::Caller).await?;
        let mut blocks = Vec::with_capacity(entries.len());
        for entry in entries {
            let mut stored = extent.slice(entry.range.clone());
            if checks(entry.kind) && !entry.matches(&stored) {
                let matches = |bytes: &[u8]| entry.matches(bytes);
                stored = Box::pin(self.read_suspect(&view, spread, entry.range.clone(), matches)).await?;
            }
            blocks.push(entry.block(stored)?);
        }
        Ok(blocks)
    }

    /// Reads again what failed its checksum, with each disk checking its own pages to tell which is wrong.
    pub(crate) async fn read_suspect(
        &self,
        view: &View,
        spread: &Spread,
        range: Range<u32>,
        matches: impl Fn(&[u8]) -> bool,
    ) -> Result<Bytes> {
        let bytes = self.read_body(view, spread, range.clone(), Check::Disk).await?.slice(range);
        if matches(&bytes) {
            return Ok(bytes);
        }
        let error = Error::Damaged(format!("a block of run {} does not match its checksum", spread.run));
        self.note_damage(spread, &error);
        Err(error)
    }

    pub(crate) async fn read_body(
        &self,
        view: &View,
        spread: &Spread,
        range: Range<u32>,
        check: Check,
    ) -> Result<Extent> {
        let read = |(index, piece)| self.read_piece(view, spread, index, piece, check);
        Ok(Extent { start: range.start, pieces: try_join_all(spread.pieces(range).map(read)).await? })
    }

    pub(crate) async fn read_piece(
        &self,
        view: &View,
        spread: &Spread,
        index: u8,
        range: Range<u32>,
        check: Check,
    ) -> Result<Bytes> {
        let decode = || self.decoding(view, spread, index, range.clone());
        let Some(home) = spread.holder(index, view) else { return decode().await };
        let mut direct = pin!(self.read_fragment(view, spread, (index, home), range.clone(), check));
        let asked = Instant::now();
        let bytes = match timeout(PATIENCE, &mut direct).await {
            Ok(Ok(bytes)) => bytes,
            Ok(Err(error)) if spread.shape.parity == 0 => return Err(error),
            Ok(Err(_)) => return decode().await,
            Err(_) => select_ok([Either::Left(direct), Either::Right(decode())]).await?.0,
        };
        // A node that lost the race counts too, or the slowest would never be measured.
        self.note_read(home.node, bytes.len(), asked.elapsed());
        Ok(bytes)
    }

    /// Boxed, to keep the rare path out of every read's future.
    fn decoding<'a>(
        &'a self,
        view: &'a View,
        spread: &'a Spread,
        wanted: u8,
        range: Range<u32>,
    ) -> BoxFuture<'a, Result<Bytes>> {
        Box::pin(self.decode_piece(view, spread, wanted, range))
    }

    async fn decode_piece(
        &self,
        view: &View,
        spread: &Spread,
        wanted: u8,
        range: Range<u32>,
    ) -> Result<Bytes> {
        self.0.counters.decoded_reads.fetch_add(1, Relaxed);
        let others = match self.read_others(view, spread, wanted, range.clone(), Check::Disk).await {
            // Several fragments may be damaged in different places, and each page still be decodable.
            Err(_)
                if split(range.clone(), PAGE as u32).count() > 1
                    && self.0.damaged.lock().contains(&spread.run) =>
            {
                let mut joined = BytesMut::with_capacity(range.len());
                for page in split(range, PAGE as u32) {
                    joined
                        .extend_from_slice(&self.read_piece(view, spread, wanted, page, Check::Disk).await?);
                }
                return Ok(joined.freeze());
            }
            others => others?,
        };
        let shape = spread.shape;
        self.0
            .env
            .cpu
            .run_sized(range.len() * others.len(), move || coding::decode(&shape, wanted, &others))
            .await
    }

    /// The range of just enough other fragments, asking one more whenever one fails or lags.
    pub(crate) async fn read_others(
        &self,
        view: &View,
        spread: &Spread,
        wanted: u8,
        range: Range<u32>,
        check: Check,
    ) -> Result<Vec<(u8, Bytes)>> {
        let needed = usize::from(spread.shape.data);
        let indexes = (0..spread.shape.fragments() as u8).filter(|&index| index != wanted);
        let mut spares =
            indexes.filter_map(|index| Some((index, spread.holder(index, view)?))).map(|holder| {
                let read = self.read_fragment(view, spread, holder, range.clone(), check);
                async move { read.await.map(|bytes| (holder.0, bytes)) }
            });
        let mut reading: FuturesUnordered<_> = spares.by_ref().take(needed).collect();
        let mut passing = spread.is_partial || spread.holders.iter().any(|(_, home)| !view.is_up(home));
        let mut others = Vec::with_capacity(needed);
        while others.len() < needed {
            match timeout(PATIENCE, reading.next()).await {
                Ok(Some(Ok(other))) => others.push(other),
                Ok(None) => {
                    let why = format!("too few sound fragments of run {} can be read", spread.run);
                    return Err(if passing { Error::Unavailable(why) } else { Error::Damaged(why) });
                }
                Ok(Some(Err(error))) => {
                    passing |= !matches!(error, Error::Damaged(_));
                    reading.extend(spares.next());
                }
                Err(_) => reading.extend(spares.next()),
            }
        }
        Ok(others)
    }

    async fn read_fragment(
        &self,
        view: &View,
        spread: &Spread,
        (index, home): (u8, Home),
        range: Range<u32>,
        check: Check,
    ) -> Result<Bytes> {
        let len = range.len();
        match view.disk(home.disk)?.read(spread.key(index), range, check).await {
            Ok(Some(bytes)) if bytes.len() == len => Ok(bytes),
            Ok(_) => {
                self.forget_layout(spread.run);
                Err(Error::Unavailable(format!("run {} has moved", spread.run)))
            }
            Err(error) => {
                self.note_damage(spread, &error);
                Err(error)
            }
        }
    }

    fn note_damage(&self, spread: &Spread, error: &Error) {
        const MOST_NOTED: usize = 100_000;
        let mut damaged = self.0.damaged.lock();
        if matches!(error, Error::Damaged(_)) && damaged.len() < MOST_NOTED && damaged.insert(spread.run) {
            tracing::warn!(run = %spread.run, %error, "a read met damage");
        }
    }
}
