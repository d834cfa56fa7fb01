//! A mutex that is biased to the first thread that takes it.
//!
//! An atomic instruction would stall until a message just written has reached the other core, so the
//! owner only marks itself as inside, and then checks that the bias still holds. Any other thread
//! withdraws the bias, has the kernel fence all threads, and waits until the mark is gone. Of two
//! that do so at once, at least one sees the other. `tests/lock_model.rs` checks that with `loom`.

#[cfg_attr(loom, path = "model.rs")]
mod system;

use crate::checkers::tsan;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
pub(crate) use system::this_thread;
use system::{AtomicU8, AtomicUsize, Mutex};

const NOBODY: usize = 0;
/// Added to the owner's id while it holds the lock.
const INSIDE: usize = 1;

const VALID: u8 = 0;
/// For the length of a visit.
const SUSPENDED: u8 = 1;
const REVOKED: u8 = 2;

pub struct BiasedMutex<T> {
    raw: Raw,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, of which there is one at a time.
unsafe impl<T: Send> Sync for BiasedMutex<T> {}

struct Raw {
    /// Once a thread has claimed it, only that one writes it.
    owner: AtomicUsize,
    /// Written under the mutex.
    bias: AtomicU8,
    mutex: Mutex,
}

pub struct Guard<'a, T> {
    lock: &'a BiasedMutex<T>,
    is_biased: bool,
    /// It is dropped by the thread that made it.
    _local: PhantomData<*mut T>,
}

macro_rules! constructor {
    ($($qualifier:tt)?) => {
        pub $($qualifier)? fn new(value: T) -> BiasedMutex<T> {
            let (owner, bias) = (AtomicUsize::new(NOBODY), AtomicU8::new(VALID));
            BiasedMutex { raw: Raw { owner, bias, mutex: Mutex::new() }, value: UnsafeCell::new(value) }
        }
    };
}

impl<T> BiasedMutex<T> {
    #[cfg(not(loom))]
    constructor!(const);
    #[cfg(loom)]
    constructor!();

    /// The second thread that calls this makes it an ordinary mutex, for good.
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        self.lock_checking(|| ())
    }

    /// As [`BiasedMutex::lock`], but calls `check` first unless the owner's way is open.
    #[inline(always)]
    pub fn lock_checking(&self, check: impl FnOnce()) -> Guard<'_, T> {
        self.guard(self.raw.enter_as_owner() || self.raw.lock_slowly(check))
    }

    #[inline(always)]
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        action(&mut self.lock())
    }

    /// For a thread that comes seldom: it pays a system call, and the bias stays where it is.
    pub fn visit(&self) -> Guard<'_, T> {
        self.raw.lock_mutex(SUSPENDED);
        self.guard(false)
    }

    /// Makes it an ordinary mutex now, which costs the owner less than it would cost another thread.
    pub fn share(&self) {
        self.raw.lock_mutex(REVOKED);
        self.raw.unlock_mutex();
    }

    /// Safe in a signal handler.
    pub fn is_locked(&self) -> bool {
        self.raw.owner.load(Acquire) & INSIDE != 0 || self.raw.mutex.is_locked()
    }

    pub fn data_ptr(&self) -> *mut T {
        self.value.get()
    }

    #[inline(always)]
    fn guard(&self, is_biased: bool) -> Guard<'_, T> {
        Guard { lock: self, is_biased, _local: PhantomData }
    }
}

impl Raw {
    #[inline(always)]
    fn enter_as_owner(&self) -> bool {
        let me = this_thread();
        if self.owner.load(Relaxed) == me {
            self.owner.store(me + INSIDE, Relaxed);
            system::light_fence();
            if self.bias.load(Acquire) == VALID {
                return true;
            }
            self.owner.store(me, Release);
        }
        false
    }

    /// Returns whether the caller is now inside as the owner, rather than under the mutex.
    #[inline(never)]
    fn lock_slowly(&self, check: impl FnOnce()) -> bool {
        check();
        let me = this_thread();
        let may_own = || {
            self.bias.load(Relaxed) != REVOKED
                && [NOBODY, me].contains(&self.owner.load(Relaxed))
                && system::has_heavy_fence()
                // It would not see the order of the owner's turns.
                && !tsan::is_active()
        };
        if may_own() {
            self.mutex.lock();
            let owns = may_own();
            if owns {
                self.owner.store(me + INSIDE, Relaxed);
            }
            // SAFETY: it was locked just above.
            unsafe { self.mutex.unlock() };
            if owns {
                return true;
            }
        }
        self.lock_mutex(REVOKED);
        false
    }

    /// Takes the mutex, and keeps the owner out by setting the bias to `withdrawn`.
    fn lock_mutex(&self, withdrawn: u8) {
        let me = this_thread();
        assert!(self.owner.load(Relaxed) != me + INSIDE, "a thread takes a lock that it holds");
        self.mutex.lock();
        if self.bias.load(Relaxed) != REVOKED {
            self.exclude_owner(me, withdrawn);
        }
        tsan::acquire(self);
    }

    #[cold]
    fn exclude_owner(&self, me: usize, withdrawn: u8) {
        if [NOBODY, me].contains(&self.owner.load(Relaxed)) {
            return self.bias.store(withdrawn, Relaxed);
        }
        system::prepare_heavy_fence();
        self.bias.store(withdrawn, Relaxed);
        system::heavy_fence();
        while self.owner.load(Acquire) & INSIDE != 0 {
            system::pause();
        }
    }

    #[inline(never)]
    fn unlock_mutex(&self) {
        tsan::release(self);
        if self.bias.load(Relaxed) == SUSPENDED {
            self.bias.store(VALID, Release);
        }
        // SAFETY: each caller has come through `lock_mutex`.
        unsafe { self.mutex.unlock() };
    }
}

impl<T> Guard<'_, T> {
    /// If so, no other thread has locked it so far, except on a visit.
    #[inline(always)]
    pub fn is_biased(&self) -> bool {
        self.is_biased
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.is_biased {
            true => self.lock.raw.owner.store(this_thread(), Release),
            false => self.lock.raw.unlock_mutex(),
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard.
        unsafe { &mut *self.lock.value.get() }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn no_increment_is_lost_while_the_bias_is_withdrawn() {
        for round in 0..40 {
            let counter = BiasedMutex::new(0);
            assert!(counter.lock().is_biased());
            let visits = round % 2 == 0;
            let add = |mut guard: Guard<u32>| *guard = std::hint::black_box(*guard) + 1;
            let mut own = 0;
            std::thread::scope(|scope| {
                let other = scope.spawn(|| {
                    (0..10).for_each(|_| add(if visits { counter.visit() } else { counter.lock() }))
                });
                while !other.is_finished() {
                    add(counter.lock());
                    own += 1;
                }
            });
            let guard = counter.lock();
            assert_eq!((*guard, guard.is_biased()), (own + 10, visits));
        }
    }

    #[test]
    #[should_panic = "a lock that it holds"]
    fn the_owner_cannot_enter_twice() {
        let lock = BiasedMutex::new(());
        let _guards = (lock.lock(), lock.lock());
    }
}
