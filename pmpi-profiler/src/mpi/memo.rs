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

#[derive(Default)]
struct Entry<T> {
    key: (u64, Handle, i32),
    answer: T,
}

pub struct Memo<T>(Box<[Entry<T>; 1 << SLOT_BITS]>);

impl<T: Default> Default for Memo<T> {
    fn default() -> Memo<T> {
        Memo(Box::new(std::array::from_fn(|_| Entry::default())))
    }
}

impl<T: Clone> Memo<T> {
    #[inline]
    pub fn get(&mut self, handle: Handle, detail: i32, ask: impl FnOnce() -> T) -> T {
        let key = (ERA.load(Relaxed), handle, detail);
        let entry = &mut self.0[spread(handle.wrapping_add(detail as usize), SLOT_BITS)];
        if entry.key != key {
            *entry = Entry { key, answer: ask() };
        }
        entry.answer.clone()
    }
}
