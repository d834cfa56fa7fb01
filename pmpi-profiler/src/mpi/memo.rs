//! Remembers what the MPI answered about a handle, until the program frees any handle.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Handle;
use crate::record::spread;

const SLOT_BITS: u32 = 8;

/// An entry holds only in the era in which it was made. An unused one is of era 0.
static ERA: AtomicU64 = AtomicU64::new(1);

pub fn forget_handles() {
    ERA.fetch_add(1, Relaxed);
}

#[derive(Clone, Copy, Default)]
struct Entry {
    key: (u64, Handle, i32),
    answer: i64,
}

pub struct Memo(Box<[Entry; 1 << SLOT_BITS]>);

impl Default for Memo {
    fn default() -> Memo {
        Memo(Box::new([Entry::default(); 1 << SLOT_BITS]))
    }
}

impl Memo {
    #[inline]
    pub fn get(&mut self, handle: Handle, detail: i32, ask: impl FnOnce() -> i64) -> i64 {
        let key = (ERA.load(Relaxed), handle, detail);
        let entry = &mut self.0[spread(handle.wrapping_add(detail as usize), SLOT_BITS)];
        if entry.key != key {
            *entry = Entry { key, answer: ask() };
        }
        entry.answer
    }
}
