//! The processes behind the ranks of this host.
//!
//! A rank has a *leader*, which the keeper has started, and perhaps a *member*, which has joined the
//! job. Behind a wrapper they differ.

use std::collections::BTreeMap;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid};
use pmrt_job::{Api, JobBlock, Phase};

use pmrt_keeper::Tripwire;
use pmrt_system::process;

pub struct Roster<'a> {
    block: &'a JobBlock,
    ranks: BTreeMap<usize, Rank>,
}

struct Rank {
    leader: Option<Pid>,
    has_exited: bool,
    member: RankState,
    /// What the head was last told.
    phase: Phase,
}

enum RankState {
    /// None has joined, or it is the leader.
    Unseen,
    /// Behind a wrapper. One outside the leader's process group has a tripwire of its own.
    Wrapped {
        pid: Pid,
        _tripwire: Option<Tripwire>,
    },
    Gone,
    /// It was gone at the last look, and the wrapper has had its time to exit with a status.
    Missed,
    /// Its process id is unknown: it speaks PMI, or has a pid namespace of its own.
    Hidden,
}

impl Rank {
    fn is_member_gone(&self) -> bool {
        match self.member {
            RankState::Wrapped { pid, .. } => kill(pid, None) == Err(Errno::ESRCH),
            RankState::Gone | RankState::Missed => true,
            RankState::Unseen | RankState::Hidden => self.has_exited,
        }
    }
}

impl<'a> Roster<'a> {
    pub fn new(block: &'a JobBlock) -> Roster<'a> {
        let awaited = || Rank {
            leader: None,
            has_exited: false,
            member: RankState::Unseen,
            phase: Phase::Launched,
        };
        Roster { block, ranks: block.local_ranks().iter().map(|&rank| (rank, awaited())).collect() }
    }

    pub fn started(&mut self, rank: usize, pid: Pid) {
        self.ranks.entry(rank).and_modify(|rank| rank.leader = Some(pid));
    }

    pub fn exited(&mut self, rank: usize) {
        self.ranks.entry(rank).and_modify(|rank| rank.has_exited = true);
    }

    pub fn speaks_pmi(&mut self, rank: usize) {
        self.ranks.entry(rank).and_modify(|rank| rank.member = RankState::Hidden);
    }

    /// Whether the rank has left the job and its process is gone, so that nothing more can come from it.
    pub fn has_departed(&self, rank: usize) -> bool {
        self.block.rank(rank).phase() == Phase::Left
            && self.ranks.get(&rank).is_some_and(Rank::is_member_gone)
    }

    /// Those of the ranks that are still there.
    pub fn leaders(&self) -> Vec<(usize, u32)> {
        let live = self.ranks.iter().filter(|(_, rank)| !rank.is_member_gone());
        live.filter_map(|(&number, rank)| Some((number, rank.leader?.as_raw() as u32))).collect()
    }

    /// A wrapper may exit before its program has written its last file.
    pub fn have_members_gone(&self) -> bool {
        self.ranks.values().all(Rank::is_member_gone)
    }

    /// Finds the members that have joined behind a wrapper, and sees to it that they die with us.
    pub fn guard_wrapped_ranks(&mut self) {
        for (&number, rank) in &mut self.ranks {
            let claimed = self.block.rank(number).pid().and_then(|pid| i32::try_from(pid).ok());
            let (RankState::Unseen, Some(leader), Some(pid)) =
                (&rank.member, rank.leader, claimed.map(Pid::from_raw))
            else {
                continue;
            };
            if pid == leader {
                continue;
            }
            // The number is the rank's own word, and counts only for a process of the job.
            rank.member = if getpgid(Some(pid)) == Ok(leader) {
                RankState::Wrapped { pid, _tripwire: None }
            } else if process::descends_from(pid.as_raw() as u32, std::process::id()) {
                RankState::Wrapped { pid, _tripwire: Tripwire::for_process(pid).ok() }
            } else if self.block.rank(number).phase() != Phase::Left
                && process::has_foreign_pids(leader.as_raw() as u32)
            {
                RankState::Hidden
            } else {
                RankState::Gone
            };
        }
    }

    /// A rank whose member has died behind a wrapper that lives on.
    pub fn find_vanished(&mut self) -> Option<(usize, Api)> {
        let mut vanished = None;
        for (&number, rank) in self.ranks.iter_mut().filter(|(_, rank)| !rank.has_exited) {
            let is_gone = rank.is_member_gone();
            match (self.block.rank(number).phase(), &rank.member) {
                (Phase::Joined(api), RankState::Missed) => {
                    vanished = vanished.or(Some((number, api)))
                }
                (Phase::Joined(_), _) if is_gone => rank.member = RankState::Missed,
                _ => {}
            }
        }
        vanished
    }

    /// In a job that is being ended: marks the dead ranks as having left, and returns those that are new.
    pub fn write_off_the_dead(&mut self) -> Vec<usize> {
        let is_new = |&(&number, rank): &(&usize, &Rank)| {
            self.block.rank(number).phase() != Phase::Left && rank.is_member_gone()
        };
        let dead: Vec<usize> = self.ranks.iter().filter(is_new).map(|(&rank, _)| rank).collect();
        dead.iter().for_each(|&rank| self.block.rank(rank).write_off());
        dead
    }

    pub fn changed_phases(&mut self) -> Vec<(usize, Phase)> {
        let change = |(&number, rank): (&usize, &mut Rank)| {
            let phase = self.block.rank(number).phase();
            (std::mem::replace(&mut rank.phase, phase) != phase).then_some((number, phase))
        };
        self.ranks.iter_mut().filter_map(change).collect()
    }

    /// Spares the wrappers, except where it cannot tell which process is the member.
    pub fn kill_members(&self) {
        for rank in self.ranks.values().filter(|rank| !rank.is_member_gone()) {
            let _ = match (&rank.member, rank.leader) {
                (&RankState::Wrapped { pid, .. }, _) | (RankState::Unseen, Some(pid)) => {
                    kill(pid, Signal::SIGKILL)
                }
                (RankState::Hidden, Some(leader)) => killpg(leader, Signal::SIGKILL),
                _ => Ok(()),
            };
        }
    }
}
