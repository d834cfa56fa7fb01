//! The server's answers that draw on the resource manager and the queue as well as the scheduler.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use mio::Token;
use nix::sys::signal::Signal;
use pmrt_job::JobId;
use pmrt_sched_protocol::{
    CpuCount, DaemonStatus, HostStatus, JobLimit, JobStatus, QueueRequest, Reply, Steering,
    Timeline, Turn,
};

use super::Server;
use crate::process::{self, Stat};
use crate::{address, resources, usage};

impl Server {
    pub(super) fn declare(&mut self, cpus: Option<CpuCount>, max_jobs: Option<JobLimit>) {
        cpus.into_iter().for_each(|cpus| self.manager.declare(cpus));
        max_jobs.into_iter().for_each(|limit| self.queue.set_limit(limit));
        let must_be_asked = self.manager.declared().or(self.queue.limit()).is_some();
        self.flag = must_be_asked.then(|| self.flag.take().or_else(address::raise_flag)).flatten();
    }

    pub(super) fn enqueue(&mut self, token: Token, request: QueueRequest) -> Result<()> {
        let job = request.job;
        let exists = self.manager.jobs().any(|known| known == job) || Stat::of(job.0).is_some();
        ensure!(exists, "there is no process {job} to be the job's master");
        log::debug!(target: "sched", "job {job} asks to start");
        self.queue.add(token, request);
        Ok(())
    }

    pub(super) fn admit_from_queue(&mut self) {
        for token in self.queue.admit(self.manager.jobs()) {
            if let Some(peer) = self.peers.get(&token) {
                log::debug!(target: "sched", "process {} may start its job", peer.pid);
            }
            self.send(token, &Reply::Done);
        }
    }

    /// For a job that is queued, or that no pmrun has started.
    pub(super) fn steer_without_launcher(&mut self, job: JobId, steering: Steering) -> Result<()> {
        let is_queued = self.queue.waiting().contains(&job);
        let waiters = self.queue.holders(job).filter_map(|token| Some(self.peers.get(&token)?.pid));
        let pids: Vec<u32> = waiters.chain(self.manager.members(job)).collect();
        match steering {
            _ if pids.is_empty() => bail!("there is no job {job}"),
            Steering::Kill => {
                pids.into_iter().for_each(|pid| process::signal(pid, Signal::SIGTERM))
            }
            _ if is_queued => bail!("job {job} is queued, and can only be killed"),
            _ => bail!("job {job} was not started by pmrun, and can only be killed"),
        }
        Ok(())
    }

    pub(super) fn status(&self) -> DaemonStatus {
        let (cpus, max_jobs) = (self.manager.declared(), self.queue.limit());
        DaemonStatus {
            jobs: self.manager.jobs().count(),
            cpus,
            max_jobs,
            ..self.scheduler.status()
        }
    }

    pub(super) fn host(&mut self) -> HostStatus {
        self.catch_up();
        let (cpus, allocated_cpus) = self.manager.cpus();
        let (memory_bytes, free_memory_bytes) = resources::memory();
        HostStatus {
            name: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned(),
            daemon: self.status(),
            cpus,
            allocated_cpus,
            memory_bytes,
            free_memory_bytes,
            load: resources::load(),
            queued_jobs: self.queue.waiting().len(),
        }
    }

    pub(super) fn statuses(&mut self, in_detail: bool) -> Vec<JobStatus> {
        self.catch_up();
        let mut statuses = self.scheduler.statuses();
        statuses.extend(self.manager.unlaunched().chain(self.queue.statuses()));
        statuses.iter_mut().for_each(|status| self.annotate(status, in_detail));
        statuses
    }

    pub(super) fn timelines(&mut self, steps: u16, step: Duration) -> Vec<Timeline> {
        self.catch_up();
        let steady = |turn| {
            move |job: JobStatus| {
                let was_there = |back| (step * u32::from(back)).as_secs_f64() <= job.age_s;
                let slots = (0..steps).rev().map(|back| was_there(back).then_some(turn)).collect();
                Timeline { job, slots }
            }
        };
        let mut timelines = self.scheduler.timelines(steps, step);
        timelines.extend(self.manager.unlaunched().map(steady(Turn::Free)));
        timelines.extend(self.queue.statuses().map(steady(Turn::Held)));
        timelines.iter_mut().for_each(|timeline| self.annotate(&mut timeline.job, true));
        timelines
    }

    pub(super) fn locate(&mut self, job: JobId) -> Result<Reply> {
        ensure!(!self.queue.waiting().contains(&job), "job {job} is queued, and has not started");
        let is_foreign =
            self.scheduler.get(job).is_none() && self.manager.members(job).next().is_some();
        ensure!(!is_foreign, "job {job} was not started by pmrun");
        let (mut status, block) = self.scheduler.locate(job)?;
        // This is how the job's other hosts are asked for their parts.
        if status.spans_hosts() {
            self.catch_up();
            self.annotate(&mut status, true);
        }
        Ok(Reply::Located(status, block))
    }

    fn annotate(&mut self, status: &mut JobStatus, in_detail: bool) {
        self.manager.annotate(status, in_detail);
        if let Some(detail) = &mut status.detail {
            let enrolled = || detail.processes.iter().map(|process| process.pid).collect();
            detail.usage = usage::of(&self.scheduler.processes(status.id).unwrap_or_else(enrolled));
        }
    }

    fn catch_up(&mut self) {
        self.admit_from_queue();
        self.manager.cycle(&mut self.scheduler);
        self.scheduler.advance();
    }
}
