//! Vector clocks, which tell whether one rank's event has happened before another's.
//!
//! A rank counts only the events that are ever asked about, so most ranks appear in no clock.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// A clock has to fit a frame. Ranks beyond this count nothing, and their events are not judged.
const MOST_RANKS: u32 = 512;

static NOW: Mutex<Clock> = Mutex::new(Clock(BTreeMap::new()));

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Clock(BTreeMap<u32, u64>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Event {
    pub rank: u32,
    pub count: u64,
}

impl Clock {
    pub fn now() -> Clock {
        NOW.lock().clone()
    }

    pub fn tick() -> Event {
        let (rank, mut now) = (super::own_rank(), NOW.lock());
        let count = if rank < MOST_RANKS { now.0.entry(rank).or_default() } else { &mut 0 };
        *count += u64::from(rank < MOST_RANKS);
        Event { rank, count: *count }
    }

    /// All that was before this moment of another rank's is now before this rank's.
    pub fn has_passed(&self) {
        let mut now = NOW.lock();
        for (&rank, &count) in &self.0 {
            let known = now.0.entry(rank).or_default();
            *known = count.max(*known);
        }
    }

    pub fn is_after(&self, event: Event) -> bool {
        self.0.get(&event.rank).copied().unwrap_or(0) >= event.count
    }
}
