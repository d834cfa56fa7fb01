//! A mutex that costs nothing in a process with one thread.
//!
//! Unlocking is an atomic instruction, which would stall until a message just written has reached
//! the other core. The C library knows whether a second thread has ever been started.

use parking_lot::RawMutex;
use parking_lot::lock_api::RawMutex as _;
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU8, Ordering};

pub(crate) struct Lock<T> {
    single_threaded: &'static AtomicU8,
    mutex: RawMutex,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached under the mutex, or by the only thread that there is.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub fn new(value: T) -> Lock<T> {
        static UNKNOWN: AtomicU8 = AtomicU8::new(0);
        // SAFETY: the name is a C string. Since glibc 2.32 it names a byte that lives for good.
        let flag = unsafe {
            libc::dlsym(libc::RTLD_DEFAULT, c"__libc_single_threaded".as_ptr())
                .cast::<AtomicU8>()
                .as_ref()
        };
        Lock {
            single_threaded: flag.unwrap_or(&UNKNOWN),
            mutex: RawMutex::INIT,
            value: UnsafeCell::new(value),
        }
    }

    /// `action` neither starts a thread nor takes this lock again.
    #[inline(always)]
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        let _held =
            (self.single_threaded.load(Ordering::Relaxed) == 0).then(|| Held::new(&self.mutex));
        // SAFETY: we hold the mutex or are alone, and `action` does not come back here.
        action(unsafe { &mut *self.value.get() })
    }
}

struct Held<'a>(&'a RawMutex);

impl Held<'_> {
    fn new(mutex: &RawMutex) -> Held<'_> {
        mutex.lock();
        Held(mutex)
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        // SAFETY: `new` locked it.
        unsafe { self.0.unlock() };
    }
}
