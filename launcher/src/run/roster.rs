//! Which ranks are alive, and the faults that no exit status announces.

use std::process::ExitStatus;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use pmrt_job::{JobBlock, Phase};

use super::failure::Fault;

pub struct Roster {
    members: Vec<Member>,
    ended: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Member {
    Awaited,
    Running(Pid),
    /// It runs in a namespace of its own, where its process id means nothing to us.
    Veiled(Pid),
    /// The MPI process behind a wrapper is gone. The wrapper has until the next roll call to exit with a status.
    Missed,
    Ended,
}

impl Roster {
    pub fn new(size: usize) -> Roster {
        Roster { members: vec![Member::Awaited; size], ended: 0 }
    }

    pub fn started(&mut self, rank: usize, pid: Pid) {
        self.members[rank] = Member::Running(pid);
    }

    pub fn ended(&mut self, rank: usize, status: ExitStatus, block: &JobBlock) -> Option<Fault> {
        self.members[rank] = Member::Ended;
        self.ended += 1;
        Fault::of(status, block.rank(rank).phase())
    }

    pub fn all_ended(&self) -> bool {
        self.ended == self.members.len()
    }

    /// Whether the rank has finalized and its process is gone, so that nothing more can come from it.
    pub fn has_finished(&self, rank: usize, block: &JobBlock) -> bool {
        let cell = block.rank(rank);
        cell.phase() == Phase::Left
            && match self.members[rank] {
                Member::Ended => true,
                Member::Veiled(_) => false,
                _ => cell.pid().is_some_and(is_gone),
            }
    }

    /// The keeper's work, as far as it can be done without the keeper.
    pub fn kill_groups(&self) {
        for member in &self.members {
            if let Member::Running(leader) | Member::Veiled(leader) = *member {
                let _ = killpg(leader, Signal::SIGKILL);
            }
        }
    }

    /// Finds a rank that the others would wait for in vain.
    pub fn roll_call(&mut self, block: &JobBlock) -> Option<(usize, Fault)> {
        let joined = block.ranks().iter().find_map(|cell| match cell.phase() {
            Phase::Joined(api) => Some(api),
            _ => None,
        });
        self.members.iter_mut().zip(block.ranks()).enumerate().find_map(|(rank, (member, cell))| {
            let fault = match (*member, cell.phase()) {
                (_, Phase::Aborted(code)) => Fault::Aborted(code),
                (Member::Ended, Phase::Launched) => Fault::NeverJoined(joined?),
                (Member::Missed, Phase::Joined(api)) => Fault::Vanished(api),
                (Member::Running(launched), Phase::Joined(_)) => {
                    if cell
                        .pid()
                        .is_some_and(|joined| joined as i32 != launched.as_raw() && is_gone(joined))
                    {
                        let is_veiled = crate::process::has_foreign_pids(launched.as_raw() as u32);
                        *member = if is_veiled { Member::Veiled(launched) } else { Member::Missed };
                    }
                    return None;
                }
                _ => return None,
            };
            Some((rank, fault))
        })
    }
}

fn is_gone(pid: u32) -> bool {
    kill(Pid::from_raw(pid as i32), None) == Err(Errno::ESRCH)
}
