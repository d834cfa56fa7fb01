//! What a switch says of itself. Hosts go by their numbers in the job.

use pmrt_switch::LinkState;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub host: usize,
    /// These three are of the map that it routes by.
    pub epoch: u64,
    pub root: usize,
    pub reachable: Vec<usize>,
    pub is_reconfiguring: bool,
    /// Whether its links are fixed.
    pub is_cabled: bool,
    pub links: Vec<LinkStatus>,
    /// One for each host that is reached through the fabric.
    pub detours: Vec<RouteStatus>,
    pub counters: Counters,
}

/// One end of a path that is watched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkStatus {
    pub to: usize,
    pub state: LinkState,
    /// Whether it may carry traffic between other hosts.
    pub forwards: bool,
    pub counters: LinkCounters,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RouteStatus {
    pub to: usize,
    /// The next host on the way.
    pub via: usize,
    pub hops: usize,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LinkCounters {
    pub failures: u64,
    /// What the switch has sent over it for the job.
    pub packets: u64,
    pub bytes: u64,
}

/// All but the first count the job's datagrams.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    pub reconfigurations: u64,
    /// From this host, for another.
    pub injected: u64,
    /// From another, for another.
    pub forwarded: u64,
    /// From another, for this one.
    pub delivered: u64,
    pub deadlocked: u64,
    pub lost_by_kind: Losses,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Losses {
    /// Addressed to a host that is not on the map.
    pub absent_destination: u64,
    /// Routed into a link that is down.
    pub dead_route: u64,
    /// Stranded between old and new tables.
    pub contradiction: u64,
    /// Refused, since too many were waiting to enter the fabric.
    pub overflow: u64,
}

impl std::iter::Sum for Counters {
    fn sum<I: Iterator<Item = Counters>>(all: I) -> Counters {
        all.fold(Counters::default(), |one, other| {
            let (a, b) = (one.lost_by_kind, other.lost_by_kind);
            Counters {
                reconfigurations: one.reconfigurations + other.reconfigurations,
                injected: one.injected + other.injected,
                forwarded: one.forwarded + other.forwarded,
                delivered: one.delivered + other.delivered,
                deadlocked: one.deadlocked + other.deadlocked,
                lost_by_kind: Losses {
                    absent_destination: a.absent_destination + b.absent_destination,
                    dead_route: a.dead_route + b.dead_route,
                    contradiction: a.contradiction + b.contradiction,
                    overflow: a.overflow + b.overflow,
                },
            }
        })
    }
}

impl Losses {
    pub fn total(&self) -> u64 {
        self.absent_destination + self.dead_route + self.contradiction + self.overflow
    }
}
