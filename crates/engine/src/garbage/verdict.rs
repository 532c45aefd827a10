//! A verdict's marks as ordinary blocks: pages, and a root that has each page's least key.
//!
//! They are named after the verdict's horizon and nothing refers to them, so they last until the next cycle.

use std::sync::Arc;

use bytes::Bytes;
use onefold_block::record::Record;
use onefold_block::{Address, Block, BlockStore, CodecId, Domain, Kind, Result, RunId};
use onefold_control::Verdict;
use onefold_env::{Cache, weighted_cache};
use quick_cache::Weighter;
use serde::{Deserialize, Serialize};

use super::Marks;
use super::marks::{Key, key};
use crate::Engine;

const PAGE_BYTES: usize = 32 << 10;

/// The root has only `starts`, and the others only `marks`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Page {
    starts: Vec<Key>,
    marks: Marks,
    #[serde(skip)]
    children: Vec<Address>,
}

impl Record for Page {
    const NAME: &'static str = "a page of a verdict";
    const VERSION: u8 = 1;
}

impl Page {
    fn block(self) -> Block {
        let (body, kind, domain) = (Bytes::from(self.encode()), Kind::Node, Domain::SYSTEM);
        let fingerprint = domain.fingerprint(kind, &self.children, &body);
        let (children, codec, plain_len) = (self.children, CodecId(0), body.len() as u32);
        Block { domain: domain.id, kind, fingerprint, children, codec, plain_len, body }
    }
}

#[derive(Clone)]
struct PageBytes;

impl Weighter<Address, Arc<Page>> for PageBytes {
    fn weight(&self, _: &Address, page: &Arc<Page>) -> u64 {
        (256 + page.marks.memory() + page.starts.len() * size_of::<(Key, Address)>()) as u64
    }
}

pub(crate) struct Pages(Cache<Address, Arc<Page>, PageBytes>);

impl Pages {
    pub fn new(bytes: usize) -> Self {
        Self(weighted_cache(bytes / PAGE_BYTES, bytes, PageBytes))
    }
}

/// What a verdict spares of one run.
pub(crate) enum Spared {
    All,
    Marked(RunId, Arc<Page>),
}

impl Spared {
    pub fn block(&self, number: u32) -> bool {
        match self {
            Self::All => true,
            Self::Marked(run, page) => page.marks.contains(*run, number),
        }
    }

    pub fn nothing(&self) -> bool {
        matches!(self, Self::Marked(run, page) if !page.marks.has_any_of(*run))
    }
}

impl Engine {
    /// Stores the marks, and returns their root.
    pub async fn publish(&self, marks: &Marks) -> Result<Address> {
        let (writer, mut root) = (self.upkeep_writer(), Page::default());
        for (start, marks) in marks.pages(PAGE_BYTES) {
            root.starts.push(start);
            root.children.extend(writer.put(vec![Page { marks, ..Page::default() }.block()]).await?);
        }
        let address = writer.put(vec![root.block()]).await?[0];
        writer.commit().await.map(|()| address)
    }

    pub(crate) async fn spared(&self, verdict: Option<Verdict>, run: RunId) -> Result<Spared> {
        let Some(verdict) = verdict.filter(|verdict| run.epoch() < verdict.horizon) else {
            return Ok(Spared::All);
        };
        let root = self.page(verdict.root).await?;
        match root.starts.partition_point(|start| *start <= key(run)).checked_sub(1) {
            Some(at) => Ok(Spared::Marked(run, self.page(root.children[at]).await?)),
            None => Ok(Spared::Marked(run, root)),
        }
    }

    /// Whether the verdict in force is known to spare none of the run. Its loss is then no damage.
    pub(crate) async fn is_condemned(&self, run: RunId) -> bool {
        let verdict = self.0.control.state().collection.verdict;
        self.spared(verdict, run).await.is_ok_and(|spared| spared.nothing())
    }

    async fn page(&self, address: Address) -> Result<Arc<Page>> {
        if let Some(page) = self.0.pages.0.get(&address) {
            return Ok(page);
        }
        let block = Box::pin(self.read_blocks(&[address])).await?.remove(0);
        let page = Arc::new(Page { children: block.children, ..Page::decode(&block.body)? });
        self.0.pages.0.insert(address, page.clone());
        Ok(page)
    }
}
