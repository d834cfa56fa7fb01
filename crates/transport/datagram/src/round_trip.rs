//! How long an answer should take: the estimator of RFC 9002, section 5.

use std::time::Duration;

/// Delay up to this may be a busy receiver's, and no queue's.
const JITTER: Duration = Duration::from_micros(500);

pub(crate) struct RoundTrip {
    pub smoothed: Duration,
    variation: Duration,
    pub least: Option<Duration>,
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
}
