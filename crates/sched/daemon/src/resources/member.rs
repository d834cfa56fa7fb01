//! A process that has enrolled: its seat, and the binding of its threads.
//!
//! The seat's thread ids only choose among the threads that the kernel lists for the process.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use anyhow::{Context, Result};
use mio::Token;
use pmrt_job::memory::{Mapping, Segment};
use pmrt_sched_protocol::seat::{MOST_THREADS, Seat};
use pmrt_sched_protocol::{CpuSet, Enrolment, Role};

use crate::process;

const SERIAL_REPORTS: u32 = 16;

pub struct ManagedProcess {
    pub pid: u32,
    pub rank: Option<usize>,
    /// Its connections.
    pub roles: Vec<(Token, Role)>,
    /// Its affinity while it is not bound.
    pub home: CpuSet,
    mapping: Mapping,
    binding: Option<Binding>,
    /// The requests that the current cycle has seen.
    asked: u32,
    /// The last report that went into a round of balancing.
    pub spent_report: u32,
}

#[derive(PartialEq)]
struct Binding {
    all: CpuSet,
    pool: CpuSet,
    /// Threads with a CPU of their own.
    single: Vec<(u32, usize)>,
}

impl ManagedProcess {
    /// `inherited` replaces an affinity that the process did not choose.
    pub fn new(
        pid: u32,
        enrolment: &Enrolment,
        inherited: Option<CpuSet>,
    ) -> Result<ManagedProcess> {
        let mapping = Segment::open_in(pid, enrolment.seat).and_then(|seat| Seat::map(&seat, pid));
        let mapping = mapping.context("the daemon cannot read this process's shared memory")?;
        let seat: &Seat = mapping.get(0);
        // It may not yet have undone what an earlier daemon did.
        let earlier = (seat.grant.is_bound.load(SeqCst) != 0).then(|| seat.grant.home());
        let home = earlier.or(inherited).or_else(|| process::affinity(pid));
        let home = home.context("the process has ended")?;
        seat.grant.set_home(home);
        let (rank, spent_report) = (enrolment.rank, seat.report().serial);
        Ok(ManagedProcess {
            pid,
            rank,
            roles: Vec::new(),
            home,
            mapping,
            binding: None,
            asked: 0,
            spent_report,
        })
    }

    pub fn seat(&self) -> &Seat {
        self.mapping.get(0)
    }

    pub fn is(&self, role: Role) -> bool {
        self.roles.iter().any(|&(_, own)| own == role)
    }

    pub fn takes_part(&self) -> bool {
        self.is(Role::Program) || self.is(Role::Runtime)
    }

    pub fn is_bound(&self) -> bool {
        self.binding.is_some()
    }

    /// The most CPUs that it can use. `presumed` stands for a number that it has not stated.
    pub fn collect_request(&mut self, presumed: usize) -> usize {
        self.asked = self.seat().asked.load(Acquire);
        // One that has iterated for long and formed no team is unlikely to.
        let is_serial = !self.is(Role::Program) && self.seat().report().serial > SERIAL_REPORTS;
        let request = self.stated_request().unwrap_or(if is_serial { 1 } else { presumed });
        if self.takes_part() { request.min(MOST_THREADS) } else { presumed }
    }

    fn stated_request(&self) -> Option<usize> {
        let stated = [&self.seat().request, &self.seat().ceiling].map(|word| word.load(Relaxed));
        stated.into_iter().find(|&cpus| cpus > 0).map(|cpus| cpus as usize)
    }

    pub fn is_self_timed(&self) -> bool {
        self.seat().is_self_timed.load(Relaxed) != 0
    }

    /// How long it computed in an iteration, if it has a new report from a time with `cpus`. The
    /// detectors of two ranks may have found different loops, so the `common` one stands for theirs.
    pub fn computing_time(&self, cpus: usize, common: f64) -> Option<f64> {
        let (report, pace) = (self.seat().report(), self.seat().pace());
        let fits = report.cpus == cpus;
        let iteration = if self.is_self_timed() { pace.iteration_s? } else { common };
        let time = iteration * (1.0 - pace.mpi_percent? / 100.0);
        (report.serial != self.spent_report && fits).then_some(time)
    }

    pub fn grant(&self, cpus: usize, is_heeded: bool) {
        let grant = &self.seat().grant;
        // Its threads read this line all the time.
        for (word, value) in [(&grant.cpus, cpus as u32), (&grant.is_heeded, is_heeded.into())] {
            if word.load(Relaxed) != value {
                word.store(value, Release);
            }
        }
    }

    /// Ends the wait of the requests that this cycle has seen.
    pub fn answer(&self) {
        let answered = &self.seat().grant.answered;
        if answered.load(Relaxed) != self.asked {
            answered.store(self.asked, Release);
            answered.wake_all();
        }
    }

    /// Keeps its threads within `all`, and the thread with logical id N on the Nth of `own`. One that
    /// has borrowed a CPU of the job's `pool` stays there. With `has_births`, threads may have
    /// inherited some other affinity.
    pub fn bind(&mut self, all: CpuSet, own: &[usize], pool: CpuSet, has_births: bool) {
        // Until its runtime has counted the CPUs, it must see them all.
        if !self.is(Role::Program) && self.stated_request().is_none() {
            return self.unbind();
        }
        let slots = self.seat().known_threads().iter().map(|slot| slot.tid.load(Relaxed));
        let binding = Binding { all, pool, single: slots.zip(own.iter().copied()).collect() };
        let is_undone = self.seat().grant.is_bound.load(SeqCst) == 0;
        if has_births || is_undone || self.binding.as_ref() != Some(&binding) {
            self.seat().grant.is_bound.store(1, SeqCst);
            let lent = pool.iter().filter(|&cpu| !all.contains(cpu));
            let guests: Vec<u32> = lent.map(|cpu| self.seat().guests[cpu].load(Relaxed)).collect();
            for thread in process::threads(self.pid).into_iter().filter(|id| !guests.contains(id)) {
                let single = binding.single.iter().find(|&&(tid, _)| tid == thread);
                single.map_or(all, |&(_, cpu)| CpuSet::from_iter([cpu])).bind(thread);
            }
            self.binding = Some(binding);
        }
    }

    pub fn unbind(&mut self) {
        if self.binding.take().is_some() {
            process::threads(self.pid).into_iter().for_each(|thread| self.home.bind(thread));
            self.seat().grant.is_bound.store(0, SeqCst);
        }
    }
}

impl Drop for ManagedProcess {
    fn drop(&mut self) {
        self.unbind();
        self.grant(0, false);
    }
}
