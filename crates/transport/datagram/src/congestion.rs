//! How much may be on its way, and how long an answer should take.
//!
//! The window doubles each round trip until the first loss and grows by a small share after that. Each
//! lost byte is taken off it, which a link that drops at random can bear. A loss behind a standing
//! queue means congestion, and cuts the window by a third, once a round trip.

use std::time::Duration;

pub(crate) const FIRST_WINDOW: usize = 64 << 10;
const LEAST_WINDOW: usize = 16 << 10;
/// After the first loss the window grows by one byte for so many that arrive.
const GROWTH: usize = 32;
/// Delay up to this may be a busy receiver's, and no queue's.
const JITTER: Duration = Duration::from_micros(500);

pub(crate) struct RoundTrip {
    pub smoothed: Duration,
    variation: Duration,
    least: Option<Duration>,
}

impl RoundTrip {
    pub fn new() -> RoundTrip {
        RoundTrip { smoothed: Duration::from_micros(200), variation: Duration::ZERO, least: None }
    }

    /// A sample may include time for which either end was stopped, so none counts for much more than
    /// those before it. A path that has really become slower is learnt over several.
    pub fn sample(&mut self, time: Duration) {
        let time = time.min(2 * self.smoothed + JITTER);
        if self.least.is_none() {
            (self.smoothed, self.variation) = (time, time / 2);
        }
        self.least = Some(self.least.map_or(time, |least| least.min(time)));
        self.variation = (3 * self.variation + self.smoothed.abs_diff(time)) / 4;
        self.smoothed = (7 * self.smoothed + time) / 8;
    }

    pub fn is_measured(&self) -> bool {
        self.least.is_some()
    }

    /// By when an answer that is sent at once is overdue.
    pub fn overdue(&self) -> Duration {
        self.smoothed + 4 * self.variation
    }

    fn shows_a_queue(&self) -> bool {
        self.least.is_some_and(|least| self.smoothed > 2 * least + JITTER)
    }
}

pub(crate) struct Congestion {
    window: usize,
    has_lost: bool,
    /// Losses of datagrams below this number belong to the last cut.
    cut_at: u64,
}

impl Congestion {
    pub fn new() -> Congestion {
        Congestion { window: FIRST_WINDOW, has_lost: false, cut_at: 0 }
    }

    pub fn window(&self) -> usize {
        self.window
    }

    /// `ceiling` is the receiver's window, beyond which growth would prove nothing.
    pub fn on_arrival(&mut self, bytes: usize, ceiling: usize) {
        let growth = if self.has_lost { bytes.div_ceil(GROWTH) } else { bytes };
        self.window = (self.window + growth).min(ceiling.max(LEAST_WINDOW));
    }

    /// Datagram `number` was lost; `next` is the first number that has not been used.
    pub fn on_loss(&mut self, bytes: usize, number: u64, next: u64, round_trip: &RoundTrip) {
        self.has_lost = true;
        self.window = self.window.saturating_sub(bytes);
        if number >= self.cut_at && round_trip.shows_a_queue() {
            self.cut_at = next;
            self.window -= self.window / 3;
        }
        self.window = self.window.max(LEAST_WINDOW);
    }
}
