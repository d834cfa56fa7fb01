//! The word on which a rank's threads sleep.
//!
//! A sleeper arms the bell, looks once more for what it awaits, and sleeps on the ticket that arming
//! gave it. A waker first makes its news visible and then rings. Ringing an armed bell starts a new
//! epoch, which voids every ticket, so no wake-up falls between the last look and the sleep. Ringing
//! a bell that nobody armed makes no system call.

use crate::sync::{AtomicU32, Futex, Ordering, fence};
use std::time::Duration;

const ARMED: u32 = 1;
/// Longer than a scheduler tick, so that setting the timer does not reprogram the hardware.
pub const NAP: Duration = Duration::from_millis(10);

#[repr(transparent)]
#[derive(Default)]
pub struct Doorbell(Futex);

/// The epoch in which a bell was armed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(u32);

impl Ticket {
    pub fn epoch(self) -> u32 {
        self.0
    }
}

impl Doorbell {
    /// Whether the bell is still armed in this epoch of a [`Ticket`].
    pub fn is_in(&self, epoch: u32) -> bool {
        self.is_current(Ticket(epoch))
    }

    pub fn arm(&self) -> Ticket {
        let ticket = Ticket(self.0.fetch_or(ARMED, Ordering::SeqCst) | ARMED);
        fence(Ordering::SeqCst);
        ticket
    }

    pub fn is_armed(&self) -> bool {
        self.0.load(Ordering::Relaxed) & ARMED != 0
    }

    /// Whether nobody has rung since `ticket` was given.
    pub fn is_current(&self, ticket: Ticket) -> bool {
        self.0.load(Ordering::Acquire) == ticket.0
    }

    /// Sleeps until a ring, a signal or the limit. Returns whether it was the limit.
    pub fn sleep(&self, ticket: Ticket, limit: Option<Duration>) -> bool {
        self.0.wait(ticket.0, limit)
    }

    /// Ends `ticket`'s epoch and wakes nobody. Only for a thread that knows that no other sleeps
    /// here. Returns whether it was this call that ended it.
    pub fn disarm(&self, ticket: Ticket) -> bool {
        let next = ticket.0.wrapping_add(1);
        self.0.compare_exchange(ticket.0, next, Ordering::AcqRel, Ordering::Relaxed).is_ok()
    }

    /// Wakes every sleeper. All that the caller wrote before is seen by whoever arms later.
    pub fn ring(&self) {
        fence(Ordering::SeqCst);
        self.tap();
    }

    /// Rings without waiting for the caller's stores to reach the other cores, which would cost a
    /// cache miss a message. A tap can miss a thread that is arming at that very moment, which a
    /// [`Sleeper`] makes up for.
    #[inline(always)]
    pub fn tap(&self) {
        #[cfg(loom)]
        let _stores = self.0.in_flight();
        std::sync::atomic::compiler_fence(Ordering::SeqCst);
        let word = self.0.load(Ordering::Relaxed);
        if word & ARMED != 0 {
            self.wake(Ticket(word));
        }
    }

    /// The first half of a tap, for a caller that has more to do for an armed bell.
    #[inline]
    pub fn needs_tap(&self) -> bool {
        std::sync::atomic::compiler_fence(Ordering::SeqCst);
        self.0.load(Ordering::Relaxed) & ARMED != 0
    }

    #[cold]
    fn wake(&self, ticket: Ticket) {
        if self.disarm(ticket) {
            self.0.wake_all();
        }
    }

    /// Wakes sleepers even if the bell is not armed: its last ringer may have been stopped between
    /// ending the epoch and telling the kernel.
    pub fn rouse(&self) {
        self.ring();
        self.0.wake_all();
    }
}

/// A thread's share in an armed bell that may be tapped. The last to go disarms the bell, to spare
/// wakers a call. `tests/wakeup_model.rs` checks it with `loom`.
pub struct Sleeper<'a> {
    bell: &'a Doorbell,
    sleepers: &'a AtomicU32,
    ticket: Ticket,
    has_napped: bool,
}

impl<'a> Sleeper<'a> {
    /// All threads that sleep on `bell` count themselves in the same `sleepers`.
    pub fn arm(bell: &'a Doorbell, sleepers: &'a AtomicU32) -> Sleeper<'a> {
        sleepers.fetch_add(1, Ordering::SeqCst);
        Sleeper { bell, sleepers, ticket: bell.arm(), has_napped: false }
    }

    pub fn ticket(&self) -> Ticket {
        self.ticket
    }

    pub fn is_current(&self) -> bool {
        self.bell.is_current(self.ticket)
    }

    pub fn has_napped(&self) -> bool {
        self.has_napped
    }

    /// The caller looks for its news before each call. The first sleep is a nap, after which the
    /// stores of a tapper that missed this thread have long arrived. Later ones have no limit.
    pub fn sleep(&mut self) {
        self.has_napped |= self.bell.sleep(self.ticket, (!self.has_napped).then_some(NAP));
    }

    pub fn sleep_at_most(&self, limit: Duration) {
        self.bell.sleep(self.ticket, Some(limit));
    }
}

impl Drop for Sleeper<'_> {
    fn drop(&mut self) {
        if self.sleepers.fetch_sub(1, Ordering::SeqCst) == 1 && self.bell.disarm(self.ticket) {
            fence(Ordering::SeqCst);
            if self.sleepers.load(Ordering::SeqCst) != 0 {
                // A newcomer may have gone to sleep in the epoch that we just ended.
                self.bell.rouse();
            }
        }
    }
}
