//! Lost key ranges as the operator sees them: by bucket and key.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::BucketId;
use crate::layout::{Place, Space};

/// Keys of one bucket whose entries were lost. Those that have been written since can be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LostKeys {
    pub bucket: String,
    /// Empty for the bucket's start.
    pub from: String,
    /// The first key after them, unless they reach the bucket's end.
    pub until: Option<String>,
}

impl LostKeys {
    /// The parts of a span of the map that lie in these buckets.
    pub(crate) fn of(span: Range<Bytes>, buckets: &BTreeMap<BucketId, String>) -> impl Iterator<Item = Self> {
        buckets.iter().filter_map(move |(&id, name)| {
            let space = Space::objects(id).span();
            let key = |bound: &Bytes| {
                let place = Place::new(bound.clone()).ok().filter(|_| space.contains(bound))?;
                Some(String::from_utf8_lossy(&place.key()).into_owned())
            };
            (span.start < space.end && space.start < span.end).then(|| Self {
                bucket: name.clone(),
                from: key(&span.start).unwrap_or_default(),
                until: key(&span.end),
            })
        })
    }
}
