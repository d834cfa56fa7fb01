//! When the next batch may leave, and how long it may be.
//!
//! A window is spread over its round trip (RFC 9002, section 7.7). As with Linux's TCP Small Queues,
//! only about a millisecond's worth may wait in the sending host's own queue, where TCP keeps no more.
//! After a loss it is at most a quarter of the window: TCP's bursts are lost whole in a queue that is
//! nearly full.

use crate::congestion::Cubic;
use crate::round_trip::RoundTrip;
use std::time::{Duration, Instant};

/// A batch lasts so long at the pace, and a sender that is so late may catch up.
const BURST: Duration = Duration::from_micros(500);
/// What TCP keeps in its host's queue lasts up to so long at its own rate.
const TCP_QUEUE: Duration = Duration::from_millis(5);
/// In datagrams.
const SHORTEST_BATCH: usize = 2;
const SHORTEST_QUEUE: usize = 8;
/// How soon a full queue is looked at again.
const RETRY: Duration = Duration::from_micros(100);

pub(crate) struct Pacer {
    /// The longest batch, and the most in this host's queue.
    batch: usize,
    queue: usize,
    /// Of one byte.
    seconds: f64,
    next: Option<Instant>,
    /// When this host's queue was seen to be full, if it still is.
    full_at: Option<Instant>,
    /// What was in flight when it last was.
    full_with: Option<usize>,
}

impl Pacer {
    pub fn new() -> Pacer {
        let (seconds, next, full_at, full_with) = Default::default();
        Pacer { batch: usize::MAX, queue: usize::MAX, seconds, next, full_at, full_with }
    }

    /// `size` is a datagram's.
    pub fn tune(&mut self, congestion: &Cubic, round_trip: &RoundTrip, size: usize) {
        let Some(least) = round_trip.least else { return };
        let per_byte =
            |trip: Duration, gain| trip.as_secs_f64() / congestion.window() as f64 / gain;
        let batch = |seconds| ((BURST.as_secs_f64() / seconds) as usize).max(SHORTEST_BATCH * size);
        let steady = per_byte(round_trip.smoothed, 1.25);
        // Until there is a sign of a queue, a slow answer is more likely a busy receiver's.
        let is_steady = congestion.has_lost() || self.full_with.is_some();
        self.seconds = if is_steady { steady } else { per_byte(least, 2.0) };
        self.batch = batch(self.seconds);
        // A window that the queue keeps from being used overstates the rate.
        let trips = TCP_QUEUE.div_duration_f64(round_trip.smoothed);
        let as_tcp = self.full_with.map_or(usize::MAX, |bytes| (bytes as f64 * trips) as usize);
        self.queue = batch(steady).saturating_mul(2).min(as_tcp).max(SHORTEST_QUEUE * size);
        if congestion.has_lost() {
            let quarter = (congestion.window() / 4).max(congestion.in_hosts_delay());
            self.queue = self.queue.min(quarter).max(size);
        }
        if self.full_with.is_some() {
            self.batch = self.batch.min(self.queue / 2);
        }
    }

    pub fn longest_batch(&self) -> usize {
        self.batch
    }

    /// `queued` tells how much of all connections' traffic waits in this host.
    pub fn weigh_queue(&mut self, now: Instant, in_flight: usize, queued: impl FnOnce() -> usize) {
        self.full_at = (in_flight >= self.queue && queued() >= self.queue).then_some(now);
        self.full_with = self.full_at.map(|_| in_flight).or(self.full_with);
    }

    pub fn allows(&self, now: Instant) -> bool {
        self.full_at.is_none() && self.next.is_none_or(|next| next <= now)
    }

    /// When to ask again.
    pub fn deadline(&self) -> Option<Instant> {
        self.next.max(self.full_at.map(|time| time + RETRY))
    }

    pub fn on_send(&mut self, now: Instant, bytes: usize) {
        let start = self.next.max(now.checked_sub(BURST)).unwrap_or(now);
        self.next = Some(start + Duration::from_nanos((self.seconds * 1e9 * bytes as f64) as u64));
    }
}
