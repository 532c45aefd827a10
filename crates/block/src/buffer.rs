//! Recycled buffers, aligned for direct I/O.
//!
//! A fresh allocation of this size costs page faults and zeroing, which together take as long as the read
//! that fills it. A recycled buffer holds old bytes: write all of it before handing it on.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;
use parking_lot::Mutex;

/// The alignment of memory, offsets and lengths that direct I/O asks for on any disk.
pub const ALIGN: usize = 4096;

static IDLE: Mutex<Idle> = Mutex::new(Idle { buffers: Vec::new(), bytes: 0, limit: 64 << 20 });

/// Oldest first.
struct Idle {
    buffers: Vec<Vec<u8>>,
    bytes: usize,
    limit: usize,
}

pub struct Buffer {
    memory: Vec<u8>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// `len` bytes of arbitrary content.
    pub fn new(len: usize) -> Self {
        // Four sizes to each doubling, so that a buffer wastes under a quarter and finds a next user.
        let step = (len.next_power_of_two() / 8).max(ALIGN);
        let size = len.next_multiple_of(step) + ALIGN;
        let recycled = {
            let mut idle = IDLE.lock();
            let found =
                idle.buffers.iter().rposition(|memory| (size..=size + size / 4).contains(&memory.len()));
            found.map(|at| idle.buffers.remove(at)).inspect(|memory| idle.bytes -= memory.len())
        };
        let memory = recycled.unwrap_or_else(|| vec![0; size]);
        let start = memory.as_ptr().addr().wrapping_neg() % ALIGN;
        Self { memory, start, len }
    }

    /// Sets the most that idle buffers may hold in this process.
    pub fn limit_idle(bytes: usize) {
        IDLE.lock().limit = bytes;
    }

    /// Any slice of the result keeps the whole buffer in use.
    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        const MOST_BUFFERS: usize = 1024;
        let mut idle = IDLE.lock();
        idle.bytes += self.memory.len();
        idle.buffers.push(std::mem::take(&mut self.memory));
        while idle.bytes > idle.limit || idle.buffers.len() > MOST_BUFFERS {
            idle.bytes -= idle.buffers.remove(0).len();
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.start..self.start + self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..self.start + self.len]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_are_aligned_and_as_long_as_asked() {
        for len in [0, 1, 4096, 4097, 100_000, 100_001, 5 << 20] {
            let bytes = Buffer::new(len).freeze();
            assert_eq!(bytes.len(), len);
            assert_eq!(bytes.as_ptr().addr() % ALIGN, 0);
        }
    }
}
