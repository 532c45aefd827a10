//! A stretch of run ids, and listing the runs in it a page at a time. The listing is no snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use futures::future::try_join_all;
use onefold_block::{NodeId, Result, RunId};
use onefold_control::State;
use onefold_derrick::{Home, LEADS, group_of, position_in};
use onefold_disk::{FragmentHead, FragmentKey};
use serde::{Deserialize, Serialize};

use crate::fleet::View;
use crate::layout::Spread;

/// Fragments asked of each disk at once.
const PAGE: usize = 1024;
/// Each page is asked of all the disks of a stretch.
const STRETCH_DISKS: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    from: RunId,
    /// The last position that belongs to it.
    last: u64,
}

impl Span {
    fn of(groups: Range<usize>, count: usize) -> Self {
        let from = RunId { position: position_in(groups.start, count, 0), ..RunId::default() };
        Self { from, last: position_in(groups.end - 1, count, u64::MAX) }
    }

    /// Divides all runs into stretches of groups that lie on few disks, `each` or more for every node of
    /// the `crew`. A stretch goes to the least busy of the nodes that lead its first group.
    pub fn deal(state: &State, crew: &[NodeId], each: usize) -> BTreeMap<NodeId, Vec<Self>> {
        let (count, mut first) = (state.map.groups(), 0);
        let longest = count.div_ceil((each * crew.len()).max(1));
        let mut dealt: BTreeMap<NodeId, Vec<Self>> = crew.iter().map(|&node| (node, Vec::new())).collect();
        while first < count {
            let mut disks = BTreeSet::new();
            let fits = |&group: &usize| {
                disks.extend(state.holders(position_in(group, count, 0)));
                disks.len() <= STRETCH_DISKS
            };
            let end = first + (first..count).take(longest).take_while(fits).count().max(1);
            let components = state.components_at(position_in(first, count, 0));
            let leads =
                components.iter().take(LEADS).map(|home| home.node).filter(|node| crew.contains(node));
            let load = |node: &NodeId| dealt[node].len();
            let node = leads.min_by_key(load).or_else(|| crew.iter().copied().min_by_key(load));
            node.into_iter()
                .for_each(|node| dealt.entry(node).or_default().push(Self::of(first..end, count)));
            first = end;
        }
        dealt
    }

    /// Every disk that may hold a fragment of one of its runs.
    pub(crate) fn holders(self, state: &State) -> BTreeSet<Home> {
        let count = state.map.groups();
        let groups = group_of(self.from.position, count)..=group_of(self.last, count);
        groups.flat_map(|group| state.holders(position_in(group, count, 0))).collect()
    }

    /// Its share of all positions, in millionths.
    pub fn share(self) -> u64 {
        (self.last - self.from.position) / (u64::MAX / 1_000_000)
    }

    pub(crate) fn starting_at(self, from: RunId) -> Self {
        Self { from, ..self }
    }
}

impl View {
    /// The span's first runs, each with its generations on the disks in service, and the rest of the span.
    pub async fn runs(&self, span: Span) -> Result<(Vec<Vec<Spread>>, Option<Span>)> {
        self.list_runs(span.holders(&self.state).into_iter().filter(|home| self.is_up(home)).collect(), span)
            .await
    }

    /// The same from `homes`. It fails if one of them is down.
    pub async fn list_runs(&self, homes: Vec<Home>, span: Span) -> Result<(Vec<Vec<Spread>>, Option<Span>)> {
        let from = FragmentKey { run: span.from, ..FragmentKey::default() };
        let last = RunId { position: span.last, ..RunId::LAST };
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
