//! What a rank was doing at evenly spaced instants, which are the same for all ranks.
//!
//! No timer is needed: the first call that ends after an instant looks back. When the list is full,
//! every other instant is dropped. Side by side, the ranks' lists show who waited for whom.

use serde::{Deserialize, Serialize};

use super::{Clock, monotonic};
use crate::mpi::partners::Partners;

/// In nanoseconds. It is no round number, so that it does not beat with a timer of the program's.
const FIRST_STEP: u64 = 50_021;
/// How many instants a job's ranks keep together, and the bounds for each.
const IN_A_JOB: usize = 1 << 20;
const FEWEST: usize = 256;
const MOST: usize = 4096;
/// A rank that calls again within this many seconds cannot be said to be late.
const PROMPT: f64 = 5e-6;

/// Times are nanoseconds since the ranks' common origin, and calls are nodes of the tree of paths.
#[derive(Clone, Deserialize, Serialize)]
pub enum Glimpse<P = Partners> {
    Paused,
    BetweenCalls,
    /// The next call is `None` if the run or its measured part ends first.
    Computing {
        next: Option<u32>,
        arrival: u64,
    },
    Calling {
        call: Option<u32>,
        end: u64,
        partners: P,
        bytes: Option<u64>,
    },
}

impl<P: Default> Glimpse<P> {
    /// In a call that does not return while the run is measured.
    pub fn in_last_call() -> Glimpse<P> {
        Glimpse::Calling { call: None, end: u64::MAX, partners: P::default(), bytes: None }
    }
}

#[derive(Clone)]
pub struct Glimpses {
    /// The first is of the origin, and the others follow at steps of so many nanoseconds.
    pub all: Vec<Glimpse>,
    pub step: u64,
    most: usize,
    clock: Clock,
    origin: u64,
    /// The next instant, in ticks.
    due: u64,
}

impl Glimpses {
    /// `origin` is on the monotonic clock.
    pub fn new(clock: Clock, origin: u64, ranks: usize) -> Glimpses {
        let most = (IN_A_JOB / ranks.next_power_of_two()).clamp(FEWEST, MOST);
        Glimpses { all: Vec::new(), step: FIRST_STEP, most, clock, origin, due: 0 }
    }

    #[inline]
    pub fn is_due(&self, ticks: u64) -> bool {
        ticks >= self.due
    }

    pub fn is_prompt(&self, gap_ticks: u64) -> bool {
        (gap_ticks as f64) * self.clock.seconds_per_tick() < PROMPT
    }

    /// Gives the instants up to `ticks` one glimpse, which is made from that time in nanoseconds.
    pub fn look_back(&mut self, ticks: u64, glimpse: impl FnOnce(u64) -> Glimpse) {
        let tick = self.clock.seconds_per_tick() * 1e9;
        let (now, now_ticks) = (monotonic().saturating_sub(self.origin), self.clock.now());
        let time = now.saturating_sub((now_ticks.saturating_sub(ticks) as f64 * tick) as u64);
        let glimpse = glimpse(time);
        while self.next() <= time {
            self.all.push(glimpse.clone());
            if self.all.len() == self.most {
                self.all = std::mem::take(&mut self.all).into_iter().step_by(2).collect();
                self.step *= 2;
            }
        }
        self.due = now_ticks + (self.next().saturating_sub(now) as f64 / tick) as u64;
    }

    fn next(&self) -> u64 {
        self.all.len() as u64 * self.step
    }
}
