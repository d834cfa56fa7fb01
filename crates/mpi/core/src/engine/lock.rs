//! The process's one engine, behind a lock that costs no atomic instruction until a second thread comes.
//!
//! The lock is held for one step at a time: never while a thread waits, and never across a user's
//! callback.

use super::Engine;
use pmrt_base::lock::{self, BiasedMutex};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering, fence};

static ENGINE: BiasedMutex<MaybeUninit<Engine>> = BiasedMutex::new(MaybeUninit::uninit());
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
/// Whether the program may be inside MPI on several threads at once.
static IS_CONCURRENT: AtomicBool = AtomicBool::new(false);

type Held = lock::Guard<'static, MaybeUninit<Engine>>;

pub(crate) struct Guard(ManuallyDrop<Held>);

/// Locks the engine.
#[inline(always)]
pub(crate) fn engine() -> Guard {
    Guard(ManuallyDrop::new(ENGINE.lock_checking(check_use)))
}

fn check_use() {
    assert!(IS_INSTALLED.load(Ordering::Acquire), "MPI is not initialized");
    if !IS_CONCURRENT.load(Ordering::Relaxed) && ENGINE.is_locked() {
        // The holder may be the thread that has just set it.
        fence(Ordering::SeqCst);
        assert!(
            IS_CONCURRENT.load(Ordering::Relaxed),
            "two threads are inside MPI at once, which needs MPI_Init_thread with MPI_THREAD_MULTIPLE"
        );
    }
}

pub(crate) fn install(engine: Engine) {
    let mut held = ENGINE.lock();
    assert!(!IS_INSTALLED.load(Ordering::Relaxed));
    held.write(engine);
    IS_INSTALLED.store(true, Ordering::Release);
}

/// The engine, whoever holds the lock.
///
/// # Safety
/// That holder, and every other thread, never runs again.
pub(crate) unsafe fn seize() -> Option<&'static mut Engine> {
    // SAFETY: the caller's promise.
    IS_INSTALLED.load(Ordering::Acquire).then(|| unsafe { (*ENGINE.data_ptr()).assume_init_mut() })
}

impl Engine {
    pub fn admits_threads() -> bool {
        IS_CONCURRENT.load(Ordering::Relaxed)
    }

    /// From now on any thread may enter at any time. Another may be inside during this call.
    pub fn admit_threads() {
        IS_CONCURRENT.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        ENGINE.share();
    }
}

impl Guard {
    pub fn share(self) {
        drop(self);
        Engine::admit_threads();
    }
}

/// Another thread may be asleep for what this one has done. It took the lock after arming the bell,
/// so a tap cannot miss it.
#[inline(never)]
fn unlock_shared(mut held: Held) {
    // SAFETY: a guard exists only after `install`.
    let engine = unsafe { held.assume_init_mut() };
    let (stirred, process) = (std::mem::take(&mut engine.requests.stirred), engine.process);
    if stirred && process.cell().wait_state.pulse().resting > 0 {
        // Under the lock, so that no answer to an inquiry can miss what was done here.
        process.cell().wait_state.stir();
    }
    drop(held);
    if stirred {
        process.cell().door.bell.tap();
    }
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let held = unsafe { ManuallyDrop::take(&mut self.0) };
        if !held.is_biased() {
            unlock_shared(held);
        }
    }
}

impl Deref for Guard {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        // SAFETY: a guard exists only after `install`, and only one at a time.
        unsafe { (*ENGINE.data_ptr()).assume_init_ref() }
    }
}

impl DerefMut for Guard {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Engine {
        // SAFETY: as for `deref`.
        unsafe { (*ENGINE.data_ptr()).assume_init_mut() }
    }
}
