//! The keep-alive interval: short while any rank of the job sends to another host, and else long.
//!
//! A new map needs both ends of a failed link to give it up, so the interval is one for the whole fabric.
//! Each greeting says how long its sender keeps the short interval, and the receiver keeps it for nearly as long.

use pmrt_switch::{Nanos, WatchConfig};

use crate::node::MILLISECOND;

const FAST_PERIOD: Nanos = 1000 * MILLISECOND;
/// The last part of that.
const SLOWING: Nanos = 200 * MILLISECOND;
/// Taken off for a greeting's time on the way, or two switches would keep each other awake.
const TRANSIT: Nanos = 5 * MILLISECOND;
const SLOW_INTERVAL: Nanos = 250 * MILLISECOND;
const SLOW_SILENCE: Nanos = 850 * MILLISECOND;

#[derive(Clone, Copy)]
pub struct KeepAlive {
    fast_until: Nanos,
    /// What the watches were last set to.
    is_fast: bool,
}

impl KeepAlive {
    pub fn new() -> KeepAlive {
        KeepAlive { fast_until: FAST_PERIOD, is_fast: true }
    }

    pub fn speed_up(&mut self, now: Nanos) {
        self.fast_until = now + FAST_PERIOD;
    }

    /// In milliseconds.
    pub fn fast_for(&self, now: Nanos) -> u16 {
        (self.fast_until.saturating_sub(now) / MILLISECOND) as u16
    }

    /// Takes a neighbour's [`KeepAlive::fast_for`].
    pub fn follow(&mut self, now: Nanos, milliseconds: u16) {
        let span =
            (Nanos::from(milliseconds) * MILLISECOND).min(FAST_PERIOD).saturating_sub(TRANSIT);
        self.fast_until = self.fast_until.max(now + span);
    }

    pub fn is_slowing(&self, now: Nanos) -> bool {
        self.fast_until <= now + SLOWING
    }

    /// What the watches have to be set to, if that has changed.
    pub fn change(&mut self, now: Nanos) -> Option<WatchConfig> {
        let is_fast = now < self.fast_until;
        (std::mem::replace(&mut self.is_fast, is_fast) != is_fast).then(|| self.config())
    }

    pub fn config(&self) -> WatchConfig {
        match self.is_fast {
            true => WatchConfig::default(),
            false => WatchConfig {
                interval: SLOW_INTERVAL,
                silence: SLOW_SILENCE,
                ..WatchConfig::default()
            },
        }
    }
}
