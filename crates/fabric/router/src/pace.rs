//! How often switches greet: briskly while any rank of the job sends to another host, else rarely.
//!
//! A new map needs both ends of a failed link to give it up, so the pace is one for the whole fabric.
//! Each greeting says how long its sender stays brisk, and the receiver stays so for nearly as long.

use pmrt_switch::{Nanos, WatchConfig};

use crate::node::MILLISECOND;

const BRISK: Nanos = 1000 * MILLISECOND;
/// The last part of that.
const DROWSY: Nanos = 200 * MILLISECOND;
/// Taken off for a greeting's time on the way, or two switches would keep each other awake.
const TRANSIT: Nanos = 5 * MILLISECOND;
const DOZING_INTERVAL: Nanos = 250 * MILLISECOND;
const DOZING_SILENCE: Nanos = 850 * MILLISECOND;

#[derive(Clone, Copy)]
pub struct Pace {
    brisk_until: Nanos,
    /// What the watches were last set to.
    is_brisk: bool,
}

impl Pace {
    pub fn new() -> Pace {
        Pace { brisk_until: BRISK, is_brisk: true }
    }

    pub fn stir(&mut self, now: Nanos) {
        self.brisk_until = now + BRISK;
    }

    /// In milliseconds.
    pub fn brisk_for(&self, now: Nanos) -> u16 {
        (self.brisk_until.saturating_sub(now) / MILLISECOND) as u16
    }

    /// Takes a neighbour's [`Pace::brisk_for`].
    pub fn follow(&mut self, now: Nanos, milliseconds: u16) {
        let span = (Nanos::from(milliseconds) * MILLISECOND).min(BRISK).saturating_sub(TRANSIT);
        self.brisk_until = self.brisk_until.max(now + span);
    }

    pub fn is_drowsy(&self, now: Nanos) -> bool {
        self.brisk_until <= now + DROWSY
    }

    /// What the watches have to be set to, if that has changed.
    pub fn change(&mut self, now: Nanos) -> Option<WatchConfig> {
        let is_brisk = now < self.brisk_until;
        (std::mem::replace(&mut self.is_brisk, is_brisk) != is_brisk).then(|| self.config())
    }

    pub fn config(&self) -> WatchConfig {
        match self.is_brisk {
            true => WatchConfig::default(),
            false => WatchConfig {
                interval: DOZING_INTERVAL,
                silence: DOZING_SILENCE,
                ..WatchConfig::default()
            },
        }
    }
}
