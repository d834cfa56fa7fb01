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

impl Traffic {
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
