//! Atomics and futexes, or their `loom` models when built with `--cfg loom`.

#[cfg(loom)]
pub use loom::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};
#[cfg(not(loom))]
pub use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};
use std::time::Duration;

/// A word that threads of any process can sleep on.
#[cfg_attr(not(loom), repr(transparent))]
#[derive(Default)]
pub struct Futex {
    word: AtomicU32,
    #[cfg(loom)]
    queue: (loom::sync::Mutex<()>, loom::sync::Condvar),
    #[cfg(loom)]
    taps: loom::sync::Mutex<()>,
}

impl std::ops::Deref for Futex {
    type Target = AtomicU32;

    fn deref(&self) -> &AtomicU32 {
        &self.word
    }
}

#[cfg(not(loom))]
impl Futex {
    /// Sleeps while the word holds `expected`; a signal ends the sleep too. Returns whether the
    /// limit passed.
    pub fn wait(&self, expected: u32, limit: Option<Duration>) -> bool {
        let limit = limit.map(|limit| libc::timespec {
            tv_sec: limit.as_secs() as _,
            tv_nsec: limit.subsec_nanos() as _,
        });
        let limit = limit.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        let word = self.word.as_ptr();
        // SAFETY: the word and the limit outlive the call, and the kernel only reads them.
        let failed =
            unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, expected, limit) };
        failed != 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::ETIMEDOUT)
    }

    pub fn wake_all(&self) {
        // SAFETY: the kernel uses the word's address only as a key.
        unsafe { libc::syscall(libc::SYS_futex, self.word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
    }
}

#[cfg(loom)]
impl Futex {
    /// Held during a tap. It orders nothing but the end of a nap, which stands for time: by then a tap
    /// has either not begun, and will see the armed bell, or its thread's stores have arrived.
    pub fn in_flight(&self) -> impl Sized {
        self.taps.lock().unwrap()
    }

    /// Without a limit, a wake-up that is lost shows as a deadlock.
    pub fn wait(&self, expected: u32, limit: Option<Duration>) -> bool {
        if limit.is_some() {
            drop(self.in_flight());
            return true;
        }
        let queue = self.queue.0.lock().unwrap();
        if self.word.load(Ordering::Relaxed) == expected {
            drop(self.queue.1.wait(queue));
        }
        false
    }

    pub fn wake_all(&self) {
        let _queue = self.queue.0.lock().unwrap();
        self.queue.1.notify_all();
    }
}
