//! How many peers are sending much, and so have to share the receive buffer.

use std::time::{Duration, Instant};

/// A peer counts as a sender for one or two of these after its last long datagram.
const CENSUS: Duration = Duration::from_millis(10);

pub(crate) struct Census {
    number: u64,
    ends: Instant,
    last: usize,
    current: usize,
}

impl Census {
    pub fn new() -> Census {
        Census { number: 0, ends: Instant::now(), last: 0, current: 0 }
    }

    #[inline]
    pub fn count(&mut self, counted: &mut u64, now: Instant) {
        if now >= self.ends {
            *self = Census {
                number: self.number + 1,
                ends: now + CENSUS,
                last: self.current,
                current: 0,
            };
        }
        self.current += usize::from(std::mem::replace(counted, self.number) != self.number);
    }

    pub fn result(&self) -> usize {
        self.last.max(self.current)
    }
}
