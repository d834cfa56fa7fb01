//! A mutex that its owner takes without an atomic instruction.
//!
//! Such an instruction would wait for the message just sent to reach the other core. The owner only
//! raises a flag; the rare visitor has the kernel fence every thread, and so pays for both.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};
use std::sync::{Mutex, PoisonError, TryLockError};
use std::time::Duration;

const NAP: Duration = Duration::from_micros(100);

pub struct Biased<T> {
    /// Without it, every use is a visit under the mutex alone.
    has_owner: bool,
    owner_is_inside: AtomicBool,
    is_visited: AtomicBool,
    mutex: Mutex<()>,
    value: UnsafeCell<T>,
}

// SAFETY: `visit` and `own` give the value to one thread at a time.
unsafe impl<T: Send> Sync for Biased<T> {}

/// Holds a flag up, and lowers it after a panic too.
struct Raised<'a>(&'a AtomicBool);

impl Raised<'_> {
    #[inline]
    fn new(flag: &AtomicBool) -> Raised<'_> {
        flag.store(true, Relaxed);
        compiler_fence(SeqCst);
        Raised(flag)
    }
}

impl Drop for Raised<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.store(false, Release);
    }
}

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

impl<T> Biased<T> {
    /// # Safety
    /// With `one_owner`, no two threads are ever in [`Biased::own`] at once.
    pub unsafe fn new(value: T, one_owner: bool) -> Biased<T> {
        Biased {
            has_owner: one_owner && membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED),
            owner_is_inside: AtomicBool::new(false),
            is_visited: AtomicBool::new(false),
            mutex: Mutex::new(()),
            value: UnsafeCell::new(value),
        }
    }

    /// `action` does not take this lock again.
    #[inline]
    pub fn own<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        let inside = self.has_owner.then(|| Raised::new(&self.owner_is_inside));
        let inside = inside.filter(|_| !self.is_visited.load(Acquire));
        let _held =
            inside.is_none().then(|| self.mutex.lock().unwrap_or_else(PoisonError::into_inner));
        // SAFETY: we hold the mutex, or a visitor will see our flag before it enters.
        action(unsafe { &mut *self.value.get() })
    }

    pub fn visit<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        let _held = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        let _visiting = Raised::new(&self.is_visited);
        while self.has_owner
            && (!membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)
                || self.owner_is_inside.load(Acquire))
        {
            std::thread::sleep(NAP);
        }
        // SAFETY: the owner is outside, and now sees our flag and waits for the mutex.
        action(unsafe { &mut *self.value.get() })
    }

    /// Safe in a signal handler.
    pub fn is_taken(&self) -> bool {
        self.owner_is_inside.load(Relaxed)
            || matches!(self.mutex.try_lock(), Err(TryLockError::WouldBlock))
    }
}
