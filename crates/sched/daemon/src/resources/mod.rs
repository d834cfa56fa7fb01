//! The resource manager: it gives each job and process its CPUs, in cycles.
//!
//! A cycle reads the seats, asks `pmrt_sched::allocation`, writes the seats and binds threads. It
//! waits for nobody. While no job takes part there are no cycles, and jobs are only noted.

mod detail;
mod hardware;
mod job;
mod member;

use std::time::{Duration, Instant};

use anyhow::Result;
use mio::Token;
use pmrt_job::JobId;
use pmrt_sched::allocation::{Allotment, Claim, Holder, between_jobs, place};
use pmrt_sched_protocol::{CpuCount, CpuSet, Enrolment, JobStatus, Kin, Reply};

use super::process;
use super::scheduler::Scheduler;
use hardware::Hardware;
pub use hardware::{load, memory};
use job::ManagedJob;

/// Between cycles that no request, report, arrival or departure has called for.
const CYCLE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Manager {
    declared: Option<CpuCount>,
    /// Found when it is first needed.
    hardware: Option<Hardware>,
    /// Every job that is under way, in order of arrival.
    jobs: Vec<ManagedJob>,
    next_cycle: Option<Instant>,
    /// The last decisions, which stand while their grounds do.
    claims: Vec<Claim>,
    allotments: Vec<Allotment>,
    newest_thread: Option<u32>,
}

impl Manager {
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn jobs(&self) -> impl Iterator<Item = JobId> {
        self.jobs.iter().map(|managed| managed.id)
    }

    /// The job's processes that have enrolled.
    pub fn members(&self, job: JobId) -> impl Iterator<Item = u32> {
        self.jobs.iter().filter(move |managed| managed.id == job).flat_map(ManagedJob::pids)
    }

    pub fn declared(&self) -> Option<u32> {
        self.declared.map(CpuCount::get)
    }

    pub fn declare(&mut self, cpus: CpuCount) {
        (self.declared, self.hardware) = (Some(cpus), None);
        self.claims.clear();
        self.jobs.iter_mut().for_each(ManagedJob::unplace);
        self.hasten();
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.next_cycle
    }

    /// Makes a cycle due.
    pub fn hasten(&mut self) {
        self.next_cycle = self.jobs.iter().any(ManagedJob::takes_part).then(Instant::now);
    }

    /// Runs a cycle if one is due. Call it after every event.
    pub fn advance(&mut self, scheduler: &mut Scheduler) {
        if self.next_cycle.is_some_and(|due| due <= Instant::now()) {
            self.cycle(scheduler);
        }
    }

    /// Notes a job that the scheduler has admitted.
    pub fn arrive(&mut self, id: JobId, scheduler: &Scheduler) {
        self.depart(id);
        self.jobs.extend(scheduler.get(id).map(ManagedJob::launched));
        self.hasten();
    }

    /// Returns the connections of its members, who must learn that nobody looks after them.
    pub fn depart(&mut self, id: JobId) -> Vec<Token> {
        let gone: Vec<ManagedJob> = self.jobs.extract_if(.., |managed| managed.id == id).collect();
        self.hasten();
        let members = gone.iter().flat_map(|managed| managed.members.values());
        members.flat_map(|member| member.roles.iter().map(|&(token, _)| token)).collect()
    }

    pub fn enrol(
        &mut self,
        token: Token,
        pid: u32,
        enrolment: Enrolment,
        scheduler: &mut Scheduler,
    ) -> Result<Reply> {
        let own = self.jobs.iter().position(|managed| managed.pids().any(|member| member == pid));
        let named = self.jobs.iter().position(|managed| managed.is_named(enrolment.kin));
        let index = match (own.or(named), enrolment.kin) {
            (Some(index), _) => index,
            (None, Kin::Launcher(_)) => return Ok(Reply::NoSuchLauncher),
            (None, kin) => {
                self.jobs.push(ManagedJob::founded(kin, pid));
                self.jobs.len() - 1
            }
        };
        let managed = &mut self.jobs[index];
        let outcome = managed.enrol(token, pid, enrolment, scheduler.get(managed.id));
        self.jobs.retain(ManagedJob::is_alive);
        self.cycle(scheduler);
        outcome.map(|()| Reply::Enrolled)
    }

    /// A connection of process `pid` has closed.
    pub fn withdraw(&mut self, token: Token, pid: u32) {
        self.jobs.iter_mut().for_each(|managed| managed.withdraw(token, pid));
        self.jobs.retain(ManagedJob::is_alive);
        // A job that has ceased to take part must be given back to the scheduler.
        self.next_cycle = self.next_cycle.map(|_| Instant::now());
    }

    pub fn cycle(&mut self, scheduler: &mut Scheduler) {
        let hardware = self.hardware.get_or_insert_with(|| Hardware::find(self.declared));
        let claimants = self.jobs.iter_mut().filter_map(|managed| {
            let claim = managed.collect(scheduler.get(managed.id), hardware)?;
            Some((managed, claim))
        });
        let (mut jobs, claims): (Vec<_>, Vec<_>) = claimants.unzip();
        let is_changed = claims != self.claims;
        if is_changed {
            self.allotments = between_jobs(&hardware.machine, &claims);
            self.claims = claims;
            for (managed, Allotment { cpus, layer, .. }) in jobs.iter().zip(&self.allotments) {
                log::debug!(target: "sched", "job {} is allocated {cpus} CPUs in layer {layer}", managed.id);
            }
        }
        for (managed, allotment) in jobs.iter_mut().zip(&self.allotments) {
            managed.divide(allotment.cpus);
        }
        let layers = self.allotments.iter().map(|allotment| allotment.layer + 1).max().unwrap_or(0);
        if is_changed || jobs.iter().any(|managed| !managed.is_placed()) {
            for layer in 0..layers {
                let all = jobs.iter_mut().zip(&self.allotments).filter(|(_, a)| a.layer == layer);
                let mut sharers: Vec<_> = all.map(|(managed, _)| managed).collect();
                let mut holders: Vec<Holder> = sharers.iter().flat_map(|p| p.holders()).collect();
                place(&hardware.machine, &mut holders);
                let mut placed = holders.into_iter().map(|holder| holder.cpus);
                sharers.iter_mut().for_each(|managed| managed.settle(&mut placed));
            }
        }

        // Where jobs overlap, a bound thread could be stuck behind another while a CPU is idle.
        let may_bind = layers == 1 && hardware.is_real;
        let newest = may_bind.then(process::newest).flatten();
        let has_births = std::mem::replace(&mut self.newest_thread, newest) != newest;
        for managed in jobs {
            managed.publish(may_bind, has_births);
            scheduler.set_exempt(
                managed.id,
                layers == 1 && hardware.is_imagined && managed.takes_part(),
            );
        }
        let is_wanted = self.jobs.iter().any(ManagedJob::takes_part);
        self.next_cycle = is_wanted.then(|| Instant::now() + CYCLE);
    }

    /// After a cycle: how many CPUs there are, and how many of them are allocated.
    pub fn cpus(&self) -> (usize, usize) {
        let all = self.hardware.as_ref().map_or(0, |hardware| hardware.machine.cpus().len());
        (all, self.jobs.iter().map(ManagedJob::cpus).fold(CpuSet::default(), |a, b| a | b).len())
    }

    /// The jobs that no pmrun has started.
    pub fn unlaunched(&self) -> impl Iterator<Item = JobStatus> {
        self.jobs.iter().filter_map(ManagedJob::status)
    }

    /// After a cycle: adds to a job's status what is known here.
    pub fn annotate(&mut self, status: &mut JobStatus, in_detail: bool) {
        match self.jobs.iter_mut().find(|managed| managed.id == status.id) {
            Some(managed) => managed.annotate(status, in_detail),
            None => status.detail = in_detail.then(|| detail::of_queued(status)),
        }
    }
}
