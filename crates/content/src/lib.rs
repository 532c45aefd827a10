//! Byte streams to trees of blocks and back.
