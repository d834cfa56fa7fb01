//! The events to come, in order of time and then of scheduling.
//!
//! Nearly all events are due a fixed delay after they are scheduled, and so are in order already.
//! Each such delay has a plain queue, and only the rest pay for a heap.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

use pmrt_switch::Nanos;

struct Entry<E> {
    key: (Nanos, u64),
    event: E,
}

impl<E> Ord for Entry<E> {
    /// The earlier is the greater, which a heap yields first.
    fn cmp(&self, other: &Self) -> Ordering {
        other.key.cmp(&self.key)
    }
}

impl<E> PartialOrd for Entry<E> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<E> PartialEq for Entry<E> {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl<E> Eq for Entry<E> {}

pub struct Calendar<E> {
    now: Nanos,
    scheduled: u64,
    queues: Vec<(Nanos, VecDeque<Entry<E>>)>,
    others: BinaryHeap<Entry<E>>,
}

impl<E> Calendar<E> {
    pub fn new(common_delays: &[Nanos]) -> Calendar<E> {
        let queues = common_delays.iter().map(|&delay| (delay, VecDeque::new())).collect();
        Calendar { now: 0, scheduled: 0, queues, others: BinaryHeap::new() }
    }

    pub fn now(&self) -> Nanos {
        self.now
    }

    pub fn after(&mut self, delay: Nanos, event: E) {
        self.scheduled += 1;
        let entry = Entry { key: (self.now + delay, self.scheduled), event };
        match self.queues.iter_mut().find(|(common, _)| *common == delay) {
            Some((_, queue)) => queue.push_back(entry),
            None => self.others.push(entry),
        }
    }

    /// Moves the clock to the next event and returns it, unless that is later than `limit`.
    pub fn pop(&mut self, limit: Nanos) -> Option<E> {
        let mut first = self.others.peek().map_or((Nanos::MAX, u64::MAX), |entry| entry.key);
        let mut source = None;
        for (_, queue) in &mut self.queues {
            if let Some(entry) = queue.front().filter(|entry| entry.key < first) {
                first = entry.key;
                source = Some(queue);
            }
        }
        if first.0 > limit {
            return None;
        }
        let entry = source.map_or_else(|| self.others.pop(), VecDeque::pop_front)?;
        self.now = entry.key.0;
        Some(entry.event)
    }

    /// Moves the clock over a span without events.
    pub fn skip_to(&mut self, moment: Nanos) {
        self.now = moment;
    }
}
