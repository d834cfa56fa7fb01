//! Who waits for whom.

use pmrt_job::wait_report::{Communicator, Message, Need, Wait};
use pmrt_sched::verdict::Standing;

use super::wording;

pub struct Graph {
    /// For each rank, the ranks that it waits for by name. A wildcard names nobody.
    pub awaited: Vec<Vec<usize>>,
}

impl Graph {
    pub fn of(standings: &[Standing]) -> Graph {
        let awaited_by = |standing: &Standing| {
            let needs = standing
                .waits()
                .iter()
                .flat_map(|wait| wait.needs.iter().map(move |need| (wait, need)));
            let mut ranks: Vec<_> =
                needs.flat_map(|(wait, need)| awaited_for(wait, need, standings)).collect();
            ranks.retain(|&rank| rank < standings.len());
            ranks.sort_unstable();
            ranks.dedup();
            ranks
        };
        Graph { awaited: standings.iter().map(awaited_by).collect() }
    }

    /// Ranks that each wait for the next, and the last for the first.
    pub fn cycle(&self) -> Option<Vec<usize>> {
        // Ranks from which no cycle can be reached, found by a depth-first search without recursion.
        let mut cleared = vec![false; self.awaited.len()];
        let mut place_on_path = vec![None; self.awaited.len()];
        for start in 0..self.awaited.len() {
            let mut path = vec![start];
            while let Some(&rank) = path.last() {
                place_on_path[rank] = Some(path.len() - 1);
                match self.awaited[rank].iter().find(|&&next| !cleared[next]) {
                    Some(&next) => match place_on_path[next] {
                        Some(place) => return Some(path.split_off(place)),
                        None => path.push(next),
                    },
                    None => {
                        cleared[rank] = true;
                        path.pop();
                    }
                }
            }
        }
        None
    }
}

pub fn awaited_for(wait: &Wait, need: &Need, standings: &[Standing]) -> Vec<usize> {
    let one = |rank: Option<u32>| rank.map(|rank| rank as usize).into_iter().collect();
    match need {
        Need::Receive { from, .. } => one(from.and_then(|party| party.in_job)),
        Need::Send(Message { party, .. }) => one(party.in_job),
        Need::ChannelRoom { to, .. } => one(Some(*to)),
        Need::WindowEpoch { peer } => one(Some(*peer)),
        Need::ChannelMessage { .. } | Need::WindowLock { .. } | Need::SmsCondition { .. } => {
            Vec::new()
        }
        Need::SmsLock { lock } => {
            let holds =
                |rank: &usize| standings[*rank].waits().iter().any(|its| its.locks.contains(lock));
            (0..standings.len()).filter(holds).collect()
        }
        Need::SmsBarrier { .. } => {
            (0..standings.len()).filter(|&rank| !is_in_sms_barrier(&standings[rank])).collect()
        }
        Need::Partitioned { sends: true, missing, .. } if !missing.is_empty() => Vec::new(),
        Need::Partitioned { message, .. } => one(message.party.in_job),
        Need::Collective { comm } | Need::Started { comm, .. } => {
            let has_come =
                |rank: usize| standings[rank].waits().iter().any(|other| is_in(other, wait, comm));
            (0..standings.len())
                .filter(|&rank| comm.members.contains(rank as u32) && !has_come(rank))
                .collect()
        }
    }
}

pub fn is_in_sms_barrier(standing: &Standing) -> bool {
    let mut needs = standing.waits().iter().flat_map(|wait| &wait.needs);
    needs.any(|need| matches!(need, Need::SmsBarrier { .. }))
}

/// Whether `other` is in the same collective operation on `comm` as `wait`, as far as names tell.
fn is_in(other: &Wait, wait: &Wait, comm: &Communicator) -> bool {
    wording::collective(other, comm) == wording::collective(wait, comm)
        && collectives(other)
            .any(|theirs| theirs.members == comm.members && theirs.identity == comm.identity)
}

pub fn collectives(wait: &Wait) -> impl Iterator<Item = &Communicator> {
    wait.needs.iter().filter_map(|need| match need {
        Need::Collective { comm } | Need::Started { comm, .. } => Some(comm),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_is_found_exactly_when_there_is_one() {
        let mut cycles = 0;
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let size = random.usize(1..8);
            let edges = |_| (0..size).filter(|_| random.usize(..size * 2) == 0).collect();
            let graph = Graph { awaited: (0..size).map(edges).collect() };
            // Without a cycle, no walk is as long as there are ranks.
            let step = |ends: Vec<usize>, _| {
                ends.into_iter().flat_map(|rank| graph.awaited[rank].clone()).collect()
            };
            let endless = !(0..size).fold((0..size).collect(), step).is_empty();
            let cycle = graph.cycle().unwrap_or_default();
            assert_eq!(!cycle.is_empty(), endless, "seed {seed}");
            let next = cycle.iter().cycle().skip(1);
            assert!(cycle.iter().zip(next).all(|(&rank, next)| graph.awaited[rank].contains(next)));
            cycles += usize::from(endless);
        }
        assert!((200..1800).contains(&cycles), "{cycles}");
    }
}
