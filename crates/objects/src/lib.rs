//! Accounts, buckets, objects and uploads.
