//! The erasure-coded, deduplicating block store.
