//! Caches that evict the same entries in every process and on any machine, so that a seed replays.
//!
//! The hasher has no secret, so a key must not be something that a client can choose.

use std::hash::{BuildHasherDefault, DefaultHasher, Hash};

use quick_cache::sync::DefaultLifecycle;
use quick_cache::{OptionsBuilder, UnitWeighter, Weighter};

pub type Cache<K, V, W = UnitWeighter> = quick_cache::sync::Cache<K, V, W, BuildHasherDefault<DefaultHasher>>;

pub fn cache<K: Eq + Hash, V: Clone>(entries: usize) -> Cache<K, V> {
    weighted_cache(entries, entries, UnitWeighter)
}

/// It holds up to `weight`, which should be about `entries` of them.
pub fn weighted_cache<K: Eq + Hash, V: Clone, W: Weighter<K, V> + Clone>(
    entries: usize,
    weight: usize,
    weighter: W,
) -> Cache<K, V, W> {
    let options = OptionsBuilder::new()
        .shards(8)
        .estimated_items_capacity(entries.max(1))
        .weight_capacity(weight as u64)
        .build()
        .expect("the capacities are set");
    Cache::with_options(options, weighter, BuildHasherDefault::default(), DefaultLifecycle::default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_caches_evict_the_same_entries() {
        let kept = || {
            let cache = cache(512);
            (0..5000).for_each(|key| cache.insert(key, ()));
            (0..5000).filter(|key| cache.contains_key(key)).collect::<Vec<u32>>()
        };
        assert!((400..=512).contains(&kept().len()));
        assert_eq!(kept(), kept());
    }
}
