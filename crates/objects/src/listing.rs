//! Prefixes, delimiters, markers and limits: what turns a walk over keys into a page.
//!
//! A page holds keys and common prefixes that sort after the marker. The keys under a common prefix are
//! passed over by one seek.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::layout::{Family, Space, end_of};

/// An empty field asks for nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub prefix: Bytes,
    pub delimiter: Bytes,
    pub after: Bytes,
    /// Of items and common prefixes together.
    pub limit: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Page<T> {
    pub items: Vec<(Bytes, T)>,
    pub prefixes: Vec<Bytes>,
    /// If there is more, the last key or common prefix of this page: the next page's `after`.
    pub next: Option<Bytes>,
}

impl<T> Default for Page<T> {
    fn default() -> Self {
        Self { items: Vec::new(), prefixes: Vec::new(), next: None }
    }
}

impl<T> Page<T> {
    /// Notes that there is more. A page that was to hold nothing leads nowhere.
    pub(crate) fn truncated(self) -> Self {
        Self { next: self.items.last().map(|(key, _)| key).max(self.prefixes.last()).cloned(), ..self }
    }
}

pub(crate) enum Step {
    Next,
    Seek(Bytes),
    /// The page has no room for the key.
    Done,
}

pub(crate) struct Pager<T> {
    space: Space,
    listing: Listing,
    pub page: Page<T>,
}

impl<T> Pager<T> {
    pub fn new(space: Space, listing: Listing) -> Self {
        Self { space, listing, page: Page::default() }
    }

    /// The entries to walk, which may be none. `within` may give a place at which to resume the marker's key.
    pub fn span(&self, within: impl FnOnce(Family) -> Option<Bytes>) -> Range<Bytes> {
        let Listing { prefix, after, .. } = &self.listing;
        let mut start = Bytes::from(self.space.prefix(prefix));
        let end = end_of(&start);
        if !after.is_empty() {
            let family = || self.space.family(after);
            start = start.max(match self.common_prefix(after) {
                Some(common) => end_of(&self.space.prefix(&common)),
                None => within(family()).unwrap_or_else(|| end_of(family().prefix())),
            });
        }
        start..end
    }

    /// Takes the next key of the walk, and says where to go on.
    pub fn offer(&mut self, key: Bytes, item: T) -> Step {
        if self.room() == 0 {
            return Step::Done;
        }
        match self.common_prefix(&key) {
            Some(common) => {
                let end = end_of(&self.space.prefix(&common));
                self.page.prefixes.push(common);
                Step::Seek(end)
            }
            None => {
                self.page.items.push((key, item));
                Step::Next
            }
        }
    }

    pub fn room(&self) -> usize {
        self.listing.limit - self.page.items.len() - self.page.prefixes.len()
    }

    fn common_prefix(&self, key: &Bytes) -> Option<Bytes> {
        let Listing { prefix, delimiter, .. } = &self.listing;
        let first = delimiter.first()?;
        let mut candidates = key.strip_prefix(&prefix[..])?.windows(delimiter.len());
        let at = candidates.position(|candidate| candidate[0] == *first && candidate == delimiter)?;
        Some(key.slice(..prefix.len() + at + delimiter.len()))
    }
}
