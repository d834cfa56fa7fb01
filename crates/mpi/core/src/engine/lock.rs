//! The process's one engine, behind a lock that is a plain flag until a second thread may come.
//!
//! The lock is held for one step at a time: never while a thread waits, and never across a user's
//! callback.

use super::Engine;
use parking_lot::RawMutex;
use parking_lot::lock_api::RawMutex as _;
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU8, Ordering};

const ABSENT: u8 = 0;
const FREE: u8 = 1;
const HELD: u8 = 2;
/// Threads take turns through the mutex.
const SHARED: u8 = 3;

struct Lock {
    mode: AtomicU8,
    mutex: RawMutex,
    engine: UnsafeCell<MaybeUninit<Engine>>,
}

// SAFETY: in shared mode the mutex guards the engine. Otherwise the program has promised, by the
// thread level that it asked for, that its calls never overlap.
unsafe impl Sync for Lock {}

static LOCK: Lock = Lock {
    mode: AtomicU8::new(ABSENT),
    mutex: RawMutex::INIT,
    engine: UnsafeCell::new(MaybeUninit::uninit()),
};

pub(crate) struct Guard {
    shared: bool,
}

/// Locks the engine.
#[inline(always)]
pub(crate) fn engine() -> Guard {
    if LOCK.mode.load(Ordering::Acquire) == FREE {
        LOCK.mode.store(HELD, Ordering::Relaxed);
        Guard { shared: false }
    } else {
        lock_shared()
    }
}

#[inline(never)]
fn lock_shared() -> Guard {
    match LOCK.mode.load(Ordering::Acquire) {
        SHARED => LOCK.mutex.lock(),
        ABSENT => panic!("MPI is not initialized"),
        _ => panic!(
            "two threads are inside MPI at once, which needs MPI_Init_thread with MPI_THREAD_MULTIPLE"
        ),
    }
    Guard { shared: true }
}

pub(crate) fn install(engine: Engine) {
    assert_eq!(LOCK.mode.swap(HELD, Ordering::Acquire), ABSENT);
    // SAFETY: nobody has had a guard yet, and nobody gets one while the mode is HELD.
    unsafe { (*LOCK.engine.get()).write(engine) };
    LOCK.mode.store(FREE, Ordering::Release);
}

/// The engine, whoever holds the lock.
///
/// # Safety
/// That holder, and every other thread, never runs again.
pub(crate) unsafe fn seize() -> Option<&'static mut Engine> {
    let is_installed = LOCK.mode.load(Ordering::Acquire) != ABSENT;
    // SAFETY: the caller's promise.
    is_installed.then(|| unsafe { (*LOCK.engine.get()).assume_init_mut() })
}

impl Guard {
    /// From now on any thread may enter at any time.
    pub fn share(&mut self) {
        if !self.shared {
            LOCK.mutex.lock();
            self.shared = true;
            pmrt_runtime::reporter::expect_threads();
            LOCK.mode.store(SHARED, Ordering::Release);
        }
    }

    /// Another thread may be asleep for what this one has done. It took the lock after arming the
    /// bell, so a tap cannot miss it.
    #[inline(never)]
    fn unlock_shared(&mut self) {
        let (stirred, process) = (std::mem::take(&mut self.requests.stirred), self.process);
        if stirred && process.cell().wait_state.pulse().resting > 0 {
            // Under the lock, so that no answer to an inquiry can miss what was done here.
            process.cell().wait_state.stir();
        }
        // SAFETY: a shared guard holds the mutex.
        unsafe { LOCK.mutex.unlock() };
        if stirred {
            process.bell_of(process.rank()).tap();
        }
    }
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        if self.shared { self.unlock_shared() } else { LOCK.mode.store(FREE, Ordering::Release) }
    }
}

impl Deref for Guard {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        // SAFETY: a guard exists only after `install`, and only one at a time.
        unsafe { (*LOCK.engine.get()).assume_init_ref() }
    }
}

impl DerefMut for Guard {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Engine {
        // SAFETY: as for `deref`.
        unsafe { (*LOCK.engine.get()).assume_init_mut() }
    }
}
