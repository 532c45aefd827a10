//! The S3 protocol and its authorization.
