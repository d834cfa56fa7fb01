//! `system.rs` in `loom`'s terms.

pub use loom::sync::atomic::{AtomicU8, AtomicUsize};
use loom::sync::{Condvar, atomic::fence};
pub use loom::thread::yield_now as pause;
use std::sync::atomic::Ordering;

pub struct Mutex(loom::sync::Mutex<bool>, Condvar);

impl Mutex {
    pub fn new() -> Mutex {
        Mutex(loom::sync::Mutex::new(false), Condvar::new())
    }

    pub fn lock(&self) {
        let mut is_locked = self.0.lock().unwrap();
        while *is_locked {
            is_locked = self.1.wait(is_locked).unwrap();
        }
        *is_locked = true;
    }

    pub unsafe fn unlock(&self) {
        *self.0.lock().unwrap() = false;
        self.1.notify_all();
    }

    pub fn is_locked(&self) -> bool {
        *self.0.lock().unwrap()
    }
}

pub fn this_thread() -> usize {
    static NEXT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(2);
    loom::thread_local!(static ID: usize = NEXT.fetch_add(2, Ordering::Relaxed));
    ID.with(|id| *id)
}

/// What `membarrier` promises of the pair.
pub fn light_fence() {
    fence(Ordering::SeqCst);
}

pub use light_fence as heavy_fence;

pub fn has_heavy_fence() -> bool {
    true
}

pub fn prepare_heavy_fence() {}
