//! What a rank's network transport shows of itself in the rank's cell.

use crate::sync::{AtomicU32, AtomicU64, Ordering};

#[repr(C, align(128))]
#[derive(Default)]
pub struct Traffic {
    in_flight: AtomicU32,
    /// Datagrams that were malformed, forged, or for another job or rank.
    pub strangers: AtomicU64,
    /// Genuine datagrams that had come before.
    pub repeats: AtomicU64,
    /// Datagrams that the rank had to send again.
    pub lost: AtomicU64,
}

/// The counters of a [`Traffic`] at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "daemon", derive(serde::Serialize, serde::Deserialize))]
pub struct Counts {
    pub strangers: u64,
    pub repeats: u64,
    pub lost: u64,
}

impl Traffic {
    pub fn counts(&self) -> Counts {
        let read = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
        Counts {
            strangers: read(&self.strangers),
            repeats: read(&self.repeats),
            lost: read(&self.lost),
        }
    }

    /// Whether all that the rank has sent is acknowledged. Until then it is not idle.
    ///
    /// A receiver rings its own bell before it acknowledges, so a message is never out of sight.
    pub fn is_drained(&self) -> bool {
        self.in_flight.load(Ordering::Acquire) == 0
    }

    pub fn set_drained(&self, drained: bool) {
        self.in_flight.store((!drained).into(), Ordering::Release);
    }
}
