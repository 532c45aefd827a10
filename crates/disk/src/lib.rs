//! One disk: its fragments, logs and index.
