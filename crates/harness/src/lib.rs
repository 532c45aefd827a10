//! Real store processes and a light S3 client, for tests and benchmarks.
