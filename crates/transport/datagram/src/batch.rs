//! Datagrams that one system call sends or receives.

use crate::wire::EXPOSED;
use std::ops::{Deref, DerefMut};

/// The most that UDP takes in one call, and so the largest datagram or batch of them.
pub const LARGEST_BATCH: usize = 65_507;
/// The most datagrams that the kernel segments at once.
pub const LONGEST_BATCH: usize = 64;
const LINE: usize = 64;

/// Datagrams for one path, back to back. All have `stride` bytes, but the last may have fewer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batch {
    pub path: usize,
    pub len: usize,
    pub stride: usize,
}

/// Room for a batch. On Ethernet its payloads start on cache lines, which spares the cipher split accesses.
pub struct BatchBuffer {
    bytes: Box<[u8]>,
    start: usize,
}

impl Default for BatchBuffer {
    fn default() -> BatchBuffer {
        let bytes: Box<[u8]> = vec![0; LARGEST_BATCH + LINE].into();
        BatchBuffer { start: bytes[EXPOSED..].as_ptr().addr().wrapping_neg() % LINE, bytes }
    }
}

impl Deref for BatchBuffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..][..LARGEST_BATCH]
    }
}

impl DerefMut for BatchBuffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..][..LARGEST_BATCH]
    }
}
