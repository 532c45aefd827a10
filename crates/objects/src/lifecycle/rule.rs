//! A bucket's rules, and the moments at which they fall due. As on AWS, days end at the next midnight UTC.

use serde::{Deserialize, Serialize};

use crate::{Summary, TagSet, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lifecycle(pub Vec<Rule>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub id: String,
    pub enabled: bool,
    pub filter: Filter,
    pub expiration: Option<Expiration>,
    pub noncurrent: Option<Noncurrent>,
    /// The days after which an unfinished upload is aborted.
    pub abort_after: Option<u32>,
}

/// All that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filter {
    pub form: FilterForm,
    pub prefix: Option<String>,
    pub tags: TagSet,
    pub larger_than: Option<u64>,
    pub smaller_than: Option<u64>,
}

/// How the client spelt a filter. Tools compare what they read back with what they wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum FilterForm {
    /// A prefix in the rule itself.
    Bare,
    #[default]
    Single,
    And,
}

/// Of current versions, and of delete markers that hide nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expiration {
    Days(u32),
    Date(Timestamp),
    /// Whether such markers go at once. No object does.
    Markers(bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Noncurrent {
    /// From the creation of the next version.
    pub days: u32,
    /// This many of the newest noncurrent versions stay, however old.
    pub keep: Option<u32>,
}

impl Filter {
    pub(super) fn prefix(&self) -> &[u8] {
        self.prefix.as_deref().unwrap_or_default().as_bytes()
    }

    fn admits(&self, size: u64, tags: &TagSet) -> bool {
        self.larger_than.is_none_or(|bound| size > bound)
            && self.smaller_than.is_none_or(|bound| size < bound)
            && self.tags.iter().all(|tag| tags.contains(tag))
    }
}

impl Lifecycle {
    /// When a current version goes, and by which rule. For a delete marker, that is if it hides nothing.
    pub fn expiry(&self, key: &[u8], version: &Summary, tags: &TagSet) -> Option<(Timestamp, &Rule)> {
        self.first_due(key, |rule| {
            match rule.expiration.filter(|_| rule.filter.admits(version.size, tags))? {
                Expiration::Days(days) => Some(version.modified.plus_days(days).next_midnight()),
                Expiration::Date(date) => Some(date),
                Expiration::Markers(go) => (go && version.delete_marker).then(Timestamp::default),
            }
        })
    }

    /// When an upload is aborted, and by which rule.
    pub fn abortion(&self, key: &[u8], created: Timestamp) -> Option<(Timestamp, &Rule)> {
        self.first_due(key, |rule| Some(created.plus_days(rule.abort_after?).next_midnight()))
    }

    /// When a version goes that has been noncurrent `since` then, and has `newer` noncurrent ones before it.
    pub(super) fn noncurrent_expiry(
        &self,
        key: &[u8],
        (size, tags): (u64, &TagSet),
        since: Timestamp,
        newer: u32,
    ) -> Option<Timestamp> {
        let due = |rule: &Rule| {
            let Noncurrent { days, keep } = rule.noncurrent.filter(|_| rule.filter.admits(size, tags))?;
            (newer >= keep.unwrap_or(0)).then(|| since.plus_days(days).next_midnight())
        };
        self.first_due(key, due).map(|(time, _)| time)
    }

    pub(super) fn enabled(&self) -> impl Iterator<Item = &Rule> {
        self.0.iter().filter(|rule| rule.enabled)
    }

    pub(super) fn covering(&self, key: &[u8]) -> impl Iterator<Item = &Rule> {
        self.enabled().filter(move |rule| key.starts_with(rule.filter.prefix()))
    }

    fn first_due(&self, key: &[u8], due: impl Fn(&Rule) -> Option<Timestamp>) -> Option<(Timestamp, &Rule)> {
        let covers = |rule: &&Rule| key.starts_with(rule.filter.prefix());
        self.enabled()
            .filter(covers)
            .filter_map(|rule| Some((due(rule)?, rule)))
            .min_by_key(|(time, _)| *time)
    }
}
