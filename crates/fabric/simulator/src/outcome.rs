//! What a trial measured. Outcomes add up, and the ratios of a sum are those of the trials pooled.

use std::iter::Sum;
use std::ops::AddAssign;

use pmrt_switch::Nanos;
use serde::Serialize;

use crate::trial::PACKET_TIME;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Losses {
    /// Addressed to a switch that is gone or cut off.
    pub absent_destination: u64,
    /// For a switch that can be reached, but routed into a dead switch or link.
    pub dead_route: u64,
    /// Stranded between tables that contradict each other.
    pub contradiction: u64,
    /// Emptied from a buffer by a static reconfiguration.
    pub flushed: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Handed by hosts to their switches.
    pub injected: u64,
    pub delivered: u64,
    /// The sum of `lost_by_kind`.
    pub lost: u64,
    /// Discarded because a detector presumed so.
    pub deadlocked: u64,
    /// Still with their host when its switch was removed.
    pub unsent: u64,
    /// Delivered after being misrouted.
    pub rescued: u64,
    pub lost_by_kind: Losses,
    pub alarms: Alarms,
}

/// The times that a detector fired, by what was really the case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Alarms {
    /// The packet was part of a deadlock's cycle, which its removal broke.
    pub true_cycles: u64,
    /// It was stuck for good, but only behind such a cycle.
    pub behind_cycles: u64,
    /// It could have moved on.
    pub false_alarms: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// What happened from the first change until the last switch had its new table.
    pub measured: Counts,
    /// What happened from the first packet until the network had run empty.
    pub whole_run: Counts,
    pub duration: Nanos,
    /// The duration, times the number of hosts at its end.
    pub host_time: Nanos,
    /// Of the packets injected in the measured span and delivered at any time: how many, and their
    /// total and longest time from the host's queue to the arrival of the tail.
    pub timed: u64,
    pub total_latency: u128,
    pub longest_latency: Nanos,
    /// Trials that ended with the network in pieces.
    pub partitions: u64,
    /// Switches that ended with a map other than the truth about their piece.
    pub misinformed: u64,
}

impl Counts {
    /// `count` as a share of the packets delivered, if any were.
    pub fn per_delivered(&self, count: u64) -> Option<f64> {
        (self.delivered > 0).then(|| count as f64 / self.delivered as f64)
    }
}

impl Outcome {
    /// The share of a link's bandwidth that each host received.
    pub fn accepted(&self) -> Option<f64> {
        let carried = (self.measured.delivered * PACKET_TIME) as f64;
        (self.host_time > 0).then(|| carried / self.host_time as f64)
    }

    pub fn mean_latency(&self) -> Option<f64> {
        (self.timed > 0).then(|| self.total_latency as f64 / self.timed as f64)
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.injected += other.injected;
        self.delivered += other.delivered;
        self.lost += other.lost;
        self.deadlocked += other.deadlocked;
        self.unsent += other.unsent;
        self.rescued += other.rescued;
        self.lost_by_kind.absent_destination += other.lost_by_kind.absent_destination;
        self.lost_by_kind.dead_route += other.lost_by_kind.dead_route;
        self.lost_by_kind.contradiction += other.lost_by_kind.contradiction;
        self.lost_by_kind.flushed += other.lost_by_kind.flushed;
        self.alarms.true_cycles += other.alarms.true_cycles;
        self.alarms.behind_cycles += other.alarms.behind_cycles;
        self.alarms.false_alarms += other.alarms.false_alarms;
    }
}

impl<'a> Sum<&'a Outcome> for Outcome {
    fn sum<I: Iterator<Item = &'a Outcome>>(outcomes: I) -> Outcome {
        let mut sum = Outcome::default();
        for outcome in outcomes {
            sum.measured += outcome.measured;
            sum.whole_run += outcome.whole_run;
            sum.duration += outcome.duration;
            sum.host_time += outcome.host_time;
            sum.timed += outcome.timed;
            sum.total_latency += outcome.total_latency;
            sum.longest_latency = sum.longest_latency.max(outcome.longest_latency);
            sum.partitions += outcome.partitions;
            sum.misinformed += outcome.misinformed;
        }
        sum
    }
}
