//! A job's processes, and the means to take them off their CPUs and put them back.
//!
//! Ranks park at the gate by themselves. Only a process that goes on computing is stopped. The
//! gate is held before any signal and opened after the last, and marked likewise around a
//! confinement, which is how `pmrun` knows what to undo if the daemon dies in between.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use pmrt_job::JobBlock;
use pmrt_job::gate::Oversight;
use pmrt_sched::{Demand, Load};
use pmrt_sched_protocol::{CpuSet, List};

use super::member::{GangProcess, Thread};
use crate::{priority, process};

/// Shorter windows drown in the granularity of the kernel's books.
const SHORTEST_WINDOW: Duration = Duration::from_millis(8);
/// How long a held job may take to get its datagrams acknowledged.
const DRAIN: Duration = Duration::from_millis(2);

pub struct Gang {
    pub block: JobBlock,
    /// The affinity that the job was started with.
    cpus: CpuSet,
    members: Vec<GangProcess>,
    confined_to: Option<CpuSet>,
    /// When it was last released or measured; `None` while it is held.
    free_since: Option<Instant>,
    /// Time in which it was free, between the last measurement and `free_since`.
    unmeasured: Duration,
    /// A first measurement has been made, from which the next can tell what is recent.
    has_baseline: bool,
    held_at: Instant,
    swept_at: Instant,
}

impl Gang {
    pub fn new(block: JobBlock, cpus: CpuSet, now: Instant) -> Gang {
        let (members, unmeasured) = (Vec::new(), Duration::ZERO);
        Gang {
            block,
            cpus,
            members,
            confined_to: None,
            free_since: Some(now),
            unmeasured,
            has_baseline: false,
            held_at: now,
            swept_at: now,
        }
    }

    /// The demand to assume until it is measured: every rank is busy.
    pub fn presumed_demand(&self) -> Demand {
        Demand::new(Load::of_cpus(self.block.local_ranks().len().min(self.block.cpus())), self.cpus)
    }

    pub fn no_demand(&self) -> Demand {
        Demand::new(Load(0), self.cpus)
    }

    /// Makes `pids` the members. One that leaves, to be part of a nested job, is set free.
    pub fn muster(&mut self, pids: &[u32]) {
        let mut former: HashMap<_, _> = self.members.drain(..).map(|m| (m.pid, m)).collect();
        for &pid in pids {
            let mut member = former.remove(&pid).unwrap_or_else(|| GangProcess::new(pid));
            member.find_new_threads();
            self.members.push(member);
        }
        former.values_mut().for_each(GangProcess::carry_on);
    }

    /// Drops all that was measured, which will be stale when it is next needed.
    pub fn disband(&mut self) {
        self.muster(&[]);
        self.has_baseline = false;
    }

    pub fn is_held(&self) -> bool {
        self.free_since.is_none()
    }

    /// Whether it is held and all its known threads stand at the gate.
    pub fn is_parked(&self) -> bool {
        self.is_held()
            && self.parked_threads()
                >= self.threads().count().max(self.block.local_ranks().len()).max(1)
    }

    pub fn is_confined(&self) -> bool {
        self.confined_to.is_some()
    }

    pub fn hold(&mut self, now: Instant) {
        self.block.gate().hold();
        self.held_at = now;
        self.unmeasured += self.free_since.take().map_or(Duration::ZERO, |since| now - since);
    }

    pub fn release(&mut self, now: Instant) {
        if self.is_held() {
            self.members.iter_mut().for_each(GangProcess::carry_on);
            self.block.gate().open();
            self.free_since = Some(now);
        }
    }

    pub fn look(&mut self) {
        if self.is_said_to_be_checking().is_some() {
            // A thread can have only one tracer.
            self.members.iter_mut().for_each(GangProcess::release_threads);
        }
        // Nothing stirs in a job that our own debugger has stopped.
        if self.block.gate().oversight() != Oversight::Checking {
            self.members.retain_mut(GangProcess::look);
        }
    }

    /// Whether the flush is over: nothing is on the wire and no rank computes, or the time for that has
    /// run out.
    pub fn has_halted(&self, now: Instant) -> bool {
        let is_quiet = |&rank: &usize| {
            let cell = self.block.rank(rank);
            cell.parked.load(Ordering::Relaxed) > 0 || cell.door.bell.is_armed()
        };
        let has_stopped =
            self.swept_at > self.held_at || self.block.local_ranks().iter().all(is_quiet);
        !self.is_held()
            || now >= self.held_at + DRAIN
            || has_stopped && self.draining_until(now).is_none()
    }

    /// Until when a held job is spared signals: a stopped rank neither acknowledges nor resends.
    pub fn draining_until(&self, now: Instant) -> Option<Instant> {
        let drained = |&rank: &usize| self.block.rank(rank).traffic.is_drained();
        let deadline = self.held_at + DRAIN;
        (now < deadline && !self.block.local_ranks().iter().all(drained)).then_some(deadline)
    }

    /// After a look at a held job: stops the processes that go on computing. Returns how many.
    pub fn sweep(&mut self, now: Instant) -> usize {
        let window = now - std::mem::replace(&mut self.swept_at, now);
        let may_trace = self.is_said_to_be_checking().is_none();
        let stopped = |member: &mut GangProcess| {
            usize::from(member.is_busy(window) && member.preempt(may_trace))
        };
        match self.is_said_to_be_checking() {
            Some(true) => 0,
            _ => self.members.iter_mut().map(stopped).sum(),
        }
    }

    /// Stops sleeping processes too, as a suspension must. Returns how many were still going.
    pub fn freeze(&mut self) -> usize {
        self.look();
        self.members.iter_mut().map(|member| usize::from(member.stop())).sum()
    }

    /// What `pmrt debug` says, if it is attached. It stops some ranks while others have to go on.
    pub fn is_said_to_be_checking(&self) -> Option<bool> {
        match self.block.gate().oversight() {
            Oversight::None => None,
            oversight => Some(oversight == Oversight::Checking),
        }
    }

    /// Whether the daemon itself is the tracer of threads of process `pid`.
    pub fn traces(&self, pid: u32) -> bool {
        self.members.iter().any(|member| member.pid == pid && member.has_held_threads())
    }

    /// After a look: whether a debugger holds one of its threads.
    pub fn is_checking(&self) -> bool {
        self.threads().any(|thread| thread.checking)
    }

    /// After a look: whether that debugger is outside the job. One inside it, as under
    /// `pmrun xterm -e gdb`, would never let go if the job were held until it did.
    pub fn is_checked_from_outside(&self) -> bool {
        if let Some(is_checking) = self.is_said_to_be_checking() {
            return is_checking;
        }
        let tracers = self.threads().filter(|t| t.checking).filter_map(|t| process::tracer(t.id));
        let mut inside = tracers.map(|tracer| self.threads().any(|thread| thread.id == tracer));
        inside.next() == Some(false) && !inside.any(|inside| inside)
    }

    /// For how long it has run in earlier slots since it was last measured.
    pub fn unmeasured(&self) -> Duration {
        self.unmeasured
    }

    /// After a look: its demand, if enough is known to tell.
    pub fn measure(&mut self, now: Instant) -> Option<Demand> {
        let Some(since) = self.free_since else {
            let waits =
                self.parked_threads() > 0 || self.members.iter().any(GangProcess::wants_a_cpu);
            return (!waits).then(|| self.no_demand());
        };
        let window = self.unmeasured + (now - since);
        if window < SHORTEST_WINDOW && self.has_baseline {
            return None;
        }
        (self.free_since, self.unmeasured) = (Some(now), Duration::ZERO);
        let (mut loads, mut cpus) = (Vec::new(), CpuSet::default());
        for thread in self.members.iter_mut().flat_map(|member| &mut member.threads) {
            let load = thread.load(window);
            if load > Load(0) && cpus != self.cpus {
                let own = self.confined_to.is_none().then(|| process::affinity(thread.id));
                cpus = cpus | own.flatten().unwrap_or(self.cpus);
            }
            loads.push(load);
        }
        let load = loads.into_iter().sum::<Load>().min(Load::of_cpus(self.block.cpus()));
        let demand = Demand::new(load, if cpus.is_empty() { self.cpus } else { cpus });
        std::mem::replace(&mut self.has_baseline, true).then_some(demand)
    }

    /// Keeps the job off the CPUs of other gangs, or with `None` stops doing so. A job in which
    /// anybody chose an affinity of their own is left as it is.
    pub fn confine(&mut self, cpus: Option<CpuSet>) {
        let (from, to) = (self.confined_to.unwrap_or(self.cpus), cpus.unwrap_or(self.cpus));
        if from == to {
            return;
        }
        let as_expected = |thread: &&Thread| process::affinity(thread.id).is_none_or(|a| a == from);
        let movable: Vec<u32> = self.threads().filter(as_expected).map(|t| t.id).collect();
        if !self.is_confined() && movable.len() < self.threads().count() {
            return;
        }
        self.block.gate().set_confined(true);
        movable.into_iter().for_each(|thread| process::set_affinity(thread, to));
        self.confined_to = (to != self.cpus).then_some(to);
        self.block.gate().set_confined(self.is_confined());
    }

    pub fn set_priority(&self, list: List) {
        for member in &self.members {
            member
                .threads
                .iter()
                .for_each(|thread| priority::move_thread(member.pid, thread.id, list));
        }
    }

    fn parked_threads(&self) -> usize {
        let parked = |&rank: &usize| self.block.rank(rank).parked.load(Ordering::Relaxed) as usize;
        self.block.local_ranks().iter().map(parked).sum()
    }

    fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.members.iter().flat_map(|member| &member.threads)
    }
}
