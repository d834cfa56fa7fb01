//! What `pmrt ps --detail` and monitors see of a job. Threads are looked at only on request.

use std::sync::atomic::Ordering::Relaxed;

use pmrt_base::process::OWN_THREADS;
use pmrt_sched_protocol::{
    Detail, JobState, JobStatus, List, Model, ProcessDetail, RankState, RankStatus, Terms,
    ThreadDetail, ThreadState,
};

use super::job::{ManagedJob, Place};
use super::member::ManagedProcess;
use crate::process::{self, Stat, State};

impl ManagedJob {
    /// `None` for a job of pmrun's, which the scheduler describes.
    pub fn status(&self) -> Option<JobStatus> {
        let first = self.members.keys().next().filter(|_| !self.is_launched())?;
        let pid = if self.members.contains_key(&self.id.0) { self.id.0 } else { *first };
        let words = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let words = String::from_utf8_lossy(&words);
        let command = pmrt_nanos::shown_command(&Vec::from_iter(
            words.split_terminator('\0').map(Into::into),
        ));

        let rank = |(index, place): (usize, &Place)| {
            let threads = place.member.map_or(Vec::new(), |pid| threads(pid, None, &[]));
            let any = |state| threads.iter().any(|thread| thread.state == state);
            let state = match () {
                _ if any(ThreadState::Running) => RankState::Running,
                _ if any(ThreadState::Stopped) => RankState::Stopped,
                _ => RankState::Sleeping,
            };
            let cpu = threads.first().map(|thread| thread.cpu);
            RankStatus::new(place.rank.unwrap_or(index), place.member, state, cpu)
        };
        let ranks: Vec<RankStatus> = self.places.iter().enumerate().map(rank).collect();
        let is_running = ranks.iter().any(|rank| rank.state == RankState::Running);
        let state = if is_running { JobState::Running } else { JobState::Idle };
        let terms = Terms { list: List::Local, ..Terms::default() };
        Some(JobStatus {
            ranks,
            ..JobStatus::new(self.id, command, state, terms, self.began.elapsed())
        })
    }

    pub fn annotate(&mut self, status: &mut JobStatus, in_detail: bool) {
        if self.takes_part() {
            status.cpus = self.cpus();
        }
        status.detail = in_detail.then(|| self.detail(status));
    }

    fn detail(&mut self, status: &JobStatus) -> Detail {
        let mut processes: Vec<_> =
            self.places.iter().filter_map(|p| self.process(p, status)).collect();
        let named = processes.iter().position(|process| Some(process.pid) == self.master);
        let master = processes.get_mut(named.unwrap_or(0)).map(|process| {
            process.master = true;
            process.pid
        });
        // One of the runtime's own passes for the program's until it has named itself.
        self.second_thread.take_if(|&mut (pid, tid)| is_runtimes(pid, tid) == Some(true));
        self.second_thread =
            self.second_thread.or_else(|| processes.iter().find_map(second_thread));
        Detail {
            masters: master.into_iter().collect(),
            model: Model::of(
                status.ranks.len().max(processes.len()) > 1,
                self.second_thread.is_some(),
            ),
            policy: self.policy(),
            requested: self.places.iter().map(|place| place.requested).sum(),
            allocated: self.cpus().len(),
            usage: Default::default(),
            processes,
        }
    }

    fn process(&self, place: &Place, status: &JobStatus) -> Option<ProcessDetail> {
        let rank =
            place.rank.and_then(|rank| status.ranks.get(rank)).filter(|_| self.is_launched());
        let pid = place.member.or_else(|| rank?.pid)?;
        let member = self.members.get(&pid);
        let cpus = if self.takes_part() { &place.cpus[..] } else { &[] };
        Some(ProcessDetail {
            pid,
            rank: place.rank,
            host: rank.and_then(|rank| rank.host.clone()),
            master: false,
            requested: place.requested,
            allocated: place.allocated,
            cpus: cpus.iter().copied().collect(),
            pace: member.map(|member| member.seat().pace()).unwrap_or_default(),
            threads: threads(pid, member, cpus),
        })
    }
}

pub fn of_queued(status: &JobStatus) -> Detail {
    let (masters, policy, allocated, usage, processes) = Default::default();
    let (model, requested) = (Model::of(status.ranks.len() > 1, false), status.ranks.len());
    Detail { masters, model, policy, requested, allocated, usage, processes }
}

/// `None` if the thread has ended.
fn is_runtimes(pid: u32, tid: u32) -> Option<bool> {
    let name = std::fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    Some(tid != pid && name.starts_with(OWN_THREADS.as_bytes()))
}

fn second_thread(ProcessDetail { pid, threads, .. }: &ProcessDetail) -> Option<(u32, u32)> {
    let other = threads.iter().find(|thread| thread.tid != *pid);
    other.filter(|_| threads.len() > 1).map(|thread| (*pid, thread.tid))
}

/// The application's threads, those with logical ids first.
fn threads(pid: u32, member: Option<&ManagedProcess>, cpus: &[usize]) -> Vec<ThreadDetail> {
    let slots = member.map_or(&[][..], |member| member.seat().known_threads());
    let thread = |tid: u32| {
        let is_ours = is_runtimes(pid, tid)?;
        let stat = Stat::of_thread(pid, tid).filter(|_| !is_ours)?;
        let vpid = slots.iter().position(|slot| slot.tid.load(Relaxed) == tid);
        let state = match stat.state {
            _ if vpid.is_some_and(|vpid| slots[vpid].is_released.load(Relaxed) != 0) => {
                ThreadState::Released
            }
            State::Runnable => ThreadState::Running,
            State::Stopped | State::Traced => ThreadState::Stopped,
            State::Asleep => ThreadState::Sleeping,
            State::Ended => return None,
        };
        let cpu = vpid.and_then(|vpid| cpus.get(vpid).copied()).unwrap_or(stat.cpu);
        Some(ThreadDetail { tid, vpid, state, cpu })
    };
    let mut threads: Vec<_> = process::threads(pid).into_iter().filter_map(thread).collect();
    threads.sort_by_key(|thread| (thread.vpid.is_none(), thread.vpid));
    threads
}
