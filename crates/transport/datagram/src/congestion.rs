//! How much may be on its way: CUBIC (RFC 9438), counted in bytes.
//!
//! The window grows only while at least half of it is used. There is one departure, after TCP
//! Westwood+: while few bytes are lost, a cut stops at what the path delivers in the time that the two
//! hosts themselves take to answer. No queue is drained by going below that, and a link of many
//! Gbit/s that drops at random would stand idle.

use std::time::{Duration, Instant};

/// Far above the Internet's, since a pair of ranks may exchange only a few messages.
const FIRST_WINDOW: usize = 64 << 10;
/// In datagrams.
const LEAST_WINDOW: f64 = 2.0;
/// The RFC's constants: the window's share that a loss leaves, and the curve's steepness.
const BETA: f64 = 0.7;
const C: f64 = 0.4;
/// The growth each round trip, in datagrams, that gives Reno's share.
const ALPHA: f64 = 3.0 * (1.0 - BETA) / (1.0 + BETA);
const HOSTS_DELAY: Duration = Duration::from_micros(100);
/// One byte in so many may be lost for no queue's fault.
const TOLERATED: usize = 50;

/// The time since a loss.
struct Epoch {
    /// The window at which the curve levels off, and how many seconds that takes.
    plateau: f64,
    climb: f64,
    /// Seconds for which the window has been in use.
    age: f64,
    /// The window that Reno would have.
    reno: f64,
}

/// What acknowledgements have reported of late.
#[derive(Default)]
struct Delivery {
    /// Both are halved now and then.
    arrived: usize,
    lost: usize,
    /// When the current measurement began, and what has arrived since.
    lap: Option<(Instant, usize)>,
    /// Bytes a second, in the last two.
    rates: [f64; 2],
}

impl Delivery {
    const MEMORY: usize = 32 << 20;
    const LAP: Duration = Duration::from_micros(500);

    fn note(&mut self, bytes: usize, now: Instant) {
        self.arrived += bytes;
        if self.arrived > Self::MEMORY {
            (self.arrived, self.lost) = (self.arrived / 2, self.lost / 2);
        }
        let (start, sum) = self.lap.get_or_insert((now, 0));
        *sum += bytes;
        if now - *start >= Self::LAP {
            self.rates = [*sum as f64 / (now - *start).as_secs_f64(), self.rates[0]];
            self.lap = Some((now, 0));
        }
    }

    fn in_hosts_delay(&self) -> f64 {
        self.rates[0].max(self.rates[1]) * HOSTS_DELAY.as_secs_f64()
    }

    fn floor(&self) -> f64 {
        if self.lost * TOLERATED < self.arrived { self.in_hosts_delay() } else { 0.0 }
    }
}

/// What one acknowledgement has shown to have arrived.
pub(crate) struct Arrived {
    pub bytes: usize,
    /// The number of the first of those datagrams, and of the last.
    pub numbers: [u64; 2],
}

pub(crate) struct Cubic {
    window: f64,
    /// `None` in slow start.
    epoch: Option<Epoch>,
    /// Datagrams below this number were sent before the last cut.
    recovery: u64,
    /// Those below this number were sent before the window was last half full.
    used: u64,
    last_growth: Option<Instant>,
    delivery: Delivery,
}

impl Cubic {
    pub fn new() -> Cubic {
        let (epoch, recovery, used, last_growth, delivery) = Default::default();
        Cubic { window: FIRST_WINDOW as f64, epoch, recovery, used, last_growth, delivery }
    }

    #[inline]
    pub fn window(&self) -> usize {
        self.window as usize
    }

    /// What the path delivers while the hosts turn round.
    pub fn in_hosts_delay(&self) -> usize {
        self.delivery.in_hosts_delay() as usize
    }

    pub fn has_lost(&self) -> bool {
        self.epoch.is_some()
    }

    /// `next` is the first number that has not been used.
    pub fn on_send(&mut self, in_flight: usize, next: u64) {
        if 2 * in_flight >= self.window() {
            self.used = next;
        }
    }

    /// `size` is a datagram's.
    pub fn on_arrival(&mut self, arrived: Arrived, size: usize, now: Instant, trip: Duration) {
        self.delivery.note(arrived.bytes, now);
        let last_growth = self.last_growth.take();
        if arrived.numbers[1] < self.recovery || arrived.numbers[0] >= self.used {
            return;
        }
        self.last_growth = Some(now);
        let (bytes, size) = (arrived.bytes as f64, size as f64);
        let Some(Epoch { plateau, climb, age, reno }) = &mut self.epoch else {
            return self.window += bytes;
        };
        *age += last_growth.map_or(0.0, |last| (now - last).min(trip).as_secs_f64());
        let curve = |time: f64| *plateau + C * size * (time - *climb).powi(3);
        let share = (bytes / self.window).min(1.0);
        *reno += if *reno < *plateau { ALPHA } else { 1.0 } * size * share;
        let target = curve(*age + trip.as_secs_f64()).clamp(self.window, 1.5 * self.window);
        self.window = reno.max(self.window + (target - self.window) * share);
    }

    /// Datagram `number` was lost with so many `bytes`.
    pub fn on_loss(&mut self, bytes: usize, number: u64, next: u64, size: usize) {
        self.delivery.lost += bytes;
        if number < self.recovery {
            return;
        }
        let (before, size) = (self.window, size as f64);
        self.window = (BETA * before).max(self.delivery.floor().min(before));
        self.window = self.window.max(LEAST_WINDOW * size);
        // Fast convergence: a flow that is losing ground makes room.
        let is_yielding = self.epoch.as_ref().is_some_and(|last| before < last.plateau);
        let plateau = if is_yielding { before * (1.0 + BETA) / 2.0 } else { before };
        let climb = ((plateau - self.window) / (C * size)).cbrt();
        self.epoch = Some(Epoch { plateau, climb, age: 0.0, reno: self.window });
        self.recovery = next;
    }
}
