//! gRPC between nodes, under mutual TLS.
