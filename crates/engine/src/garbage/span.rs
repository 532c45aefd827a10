//! A stretch of run ids, and listing the runs in it a page at a time. The listing is no snapshot.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use onefold_block::{Result, RunId, Serial};
use onefold_derrick::Home;
use onefold_disk::{FragmentHead, FragmentKey};
use serde::{Deserialize, Serialize};

use crate::fleet::View;
use crate::layout::Spread;

/// Fragments asked of each disk at once.
const PAGE: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    from: RunId,
    /// The last position that belongs to it.
    last: u64,
}

impl Span {
    pub(crate) const ALL: Self =
        Self { from: RunId { position: 0, serial: Serial { incarnation: 0, count: 0 } }, last: u64::MAX };

    /// Equal spans that cover every run.
    pub fn divide(parts: usize) -> impl Iterator<Item = Self> {
        let edge = move |part: usize| ((part as u128) << 64) / parts as u128;
        (0..parts).map(move |part| Self {
            from: RunId { position: edge(part) as u64, ..RunId::default() },
            last: (edge(part + 1) - 1) as u64,
        })
    }

    /// Its share of all positions, in thousandths.
    pub fn permille(self) -> u64 {
        (self.last - self.from.position) / (u64::MAX / 1000)
    }

    pub(crate) fn starting_at(self, from: RunId) -> Self {
        Self { from, ..self }
    }
}

impl View {
    /// The span's first runs, each with the generations that `homes` hold of it, and the rest of the span.
    pub async fn list_runs(&self, homes: Vec<Home>, span: Span) -> Result<(Vec<Vec<Spread>>, Option<Span>)> {
        let from = FragmentKey { run: span.from, ..FragmentKey::default() };
        let last = RunId { position: span.last, serial: Serial { incarnation: u32::MAX, count: u64::MAX } };
        let list =
            |home: Home| async move { Ok((home, self.disk(home.disk)?.list(from, last, PAGE).await?)) };
        let pages: Result<Vec<(Home, Vec<FragmentHead>)>> = try_join_all(homes.into_iter().map(list)).await;
        let pages = pages?;
        // A full page may end in the middle of a run.
        let next = pages.iter().filter_map(|(_, heads)| heads.get(PAGE - 1)).map(|head| head.key.run).min();
        let mut runs = BTreeMap::<RunId, Vec<_>>::new();
        for (home, heads) in pages {
            for head in heads.into_iter().filter(|head| next.is_none_or(|next| head.key.run < next)) {
                runs.entry(head.key.run).or_default().push((home, head));
            }
        }
        Ok((runs.into_values().map(Spread::of).collect(), next.map(|next| span.starting_at(next))))
    }
}
