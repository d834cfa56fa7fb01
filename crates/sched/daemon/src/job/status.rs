//! A job's line in `pmrt ps`. It comes from a look taken on request, since a job alone is not watched.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::Instant;

use pmrt_job::block::RANK_VARIABLE;
use pmrt_sched::{Grant, Stage};
use pmrt_sched_protocol::{Condition, JobState, JobStatus, RankState, RankStatus};

use super::Job;
use crate::census::Census;
use crate::process::{self, Stat, State};

/// The thread of a process that says most about it.
fn telling_thread(pid: u32) -> Option<Stat> {
    let order = [State::Traced, State::Runnable, State::Stopped, State::Asleep];
    let threads: Vec<_> =
        process::threads(pid).into_iter().filter_map(|id| Stat::of_thread(pid, id)).collect();
    order.into_iter().find_map(|state| threads.iter().copied().find(|stat| stat.state == state))
}

impl Job {
    /// `watched` says whether the grant rests on measurements.
    pub fn status(
        &self,
        census: &Census,
        is_launcher: impl Fn(u32) -> bool,
        watched: bool,
        now: Instant,
    ) -> JobStatus {
        let is_childless = census.children(self.registration.root).is_empty();
        // Ranks that another launcher has started are known only by their own word.
        let claimed = self.gang.block.ranks().iter().filter(|_| is_childless);
        let members = census.descendants(self.registration.root, is_launcher).into_iter();
        let members = members.chain(claimed.filter_map(|cell| cell.pid()));
        let as_shown = |pid, stat: Stat| match stat.state {
            State::Traced if self.gang.traces(pid) => Stat { state: State::Stopped, ..stat },
            _ => stat,
        };
        let members: HashMap<u32, Stat> =
            members.filter_map(|pid| Some((pid, as_shown(pid, telling_thread(pid)?)))).collect();
        let any = |state| members.values().any(|stat| stat.state == state);
        let seems_held = || if watched { self.gang.is_checking() } else { any(State::Traced) };
        let state = match (self.stage, self.condition, self.grant) {
            (Stage::Suspended, ..) => JobState::Suspended,
            _ if self.gang.is_said_to_be_checking().unwrap_or_else(seems_held) => {
                JobState::Checking
            }
            (_, Condition::Deadlocked, _) => JobState::Deadlocked,
            (.., Grant::Held) => JobState::Ready,
            (.., Grant::Whole(_) | Grant::Squeezed(_)) if watched => JobState::Running,
            _ if any(State::Runnable) || is_childless && members.is_empty() => JobState::Running,
            _ => JobState::Idle,
        };
        JobStatus {
            id: self.id,
            command: self.registration.command.clone(),
            state,
            terms: self.registration.terms,
            cpus: if state == JobState::Running { self.cpus() } else { Default::default() },
            age_s: (now - self.began).as_millis() as f64 / 1000.0,
            strangers: None,
            detail: None,
            ranks: self.ranks(census, &members),
        }
    }

    fn ranks(&self, census: &Census, members: &HashMap<u32, Stat>) -> Vec<RankStatus> {
        // A program that never joins the runtime is known only by what it was started with.
        let mut started = census.children(self.registration.root).to_vec();
        started.sort_unstable_by(|a, b| b.cmp(a));
        let rank_of = |pid| process::variable(pid, RANK_VARIABLE)?.parse::<usize>().ok();
        let started: HashMap<_, _> =
            started.into_iter().filter_map(|pid| Some((rank_of(pid)?, pid))).collect();

        let block = &self.gang.block;
        let spanning = block.address_table().filter(|address_table| address_table.hosts.len() > 1);
        let statuses = block.ranks().iter().enumerate().map(|(rank, cell)| {
            let mut candidates = cell.pid().into_iter().chain(started.get(&rank).copied());
            let found = candidates.find_map(|pid| Some((pid, members.get(&pid).copied()?)));
            // A rank that is itself a pmrun is no member.
            let found =
                found.or_else(|| started.get(&rank).and_then(|&pid| Some((pid, Stat::of(pid)?))));
            let state = match found.map(|(_, stat)| stat.state) {
                _ if !block.is_local(rank) => RankState::Unknown,
                None | Some(State::Ended) => RankState::Absent,
                Some(State::Runnable) => RankState::Running,
                Some(State::Stopped) => RankState::Stopped,
                Some(State::Traced) => RankState::Traced,
                Some(State::Asleep) if cell.parked.load(Ordering::Relaxed) > 0 => RankState::Parked,
                Some(State::Asleep) if cell.door.bell.is_armed() => RankState::Waiting,
                Some(State::Asleep) => RankState::Sleeping,
            };
            RankStatus {
                rank,
                host: spanning.map(|address_table| {
                    address_table.hosts[address_table.ranks[rank].host].name.clone()
                }),
                pid: found.map(|(pid, _)| pid),
                state,
                cpu: found.map(|(_, s)| s.cpu),
                datagrams: self.gang.block.address_table().map(|_| cell.traffic.counts()),
            }
        });
        statuses.collect()
    }
}
