//! A registered job, as the daemon knows it.
//!
//! Its ranks can write all of its block. So the daemon takes no process id from there to signal,
//! and no bound: what it reads there can only change how that same job is shown or scheduled.

mod exposure;
mod gang;
mod member;
mod status;
mod tracer;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use pmrt_job::gate::Spin;
use pmrt_job::memory::Segment;
use pmrt_job::{JobBlock, JobId};
use pmrt_sched::{Demand, Grant, Stage};
use pmrt_sched_protocol::{Call, Condition, CpuSet, Cue, List, Registration, Stance, Turn};

use super::census::Census;
use super::process::Stat;
use gang::Gang;
pub use tracer::TRACER_NAME;

/// Changes of grant that are kept for `pmrt top`.
const HISTORY: usize = 4096;

pub struct Job {
    pub id: JobId,
    pub registration: Registration,
    pub gang: Gang,
    pub condition: Condition,
    /// If it spans hosts: its last cue, and the last answer to that.
    pub cue: Option<Cue>,
    pub stance: Option<Stance>,
    /// What the office was last told, and what it last answered.
    pub stage: Stage,
    pub demand: Demand,
    grant: Grant,
    /// The edition of the census from which the gang was mustered.
    edition: Option<u64>,
    began: Instant,
    history: VecDeque<(Instant, Turn)>,
}

impl Job {
    /// Checks that the registration describes a job of process `id`.
    pub fn admit(id: JobId, registration: Registration, now: Instant) -> Result<Job> {
        let Registration { root, block, cpus, .. } = registration;
        ensure!(!cpus.is_empty(), "its CPUs are unknown");
        ensure!(
            Stat::of(root).is_some_and(|root| root.parent == id.0),
            "its processes are not its own"
        );
        let block = Segment::open_in(id.0, block).and_then(JobBlock::attach);
        let block = block.context("its control block cannot be read")?;
        ensure!(block.maker() == id.0, "its control block is another job's");
        let gang = Gang::new(block, cpus, now);
        Ok(Job {
            id,
            registration,
            condition: Condition::Active,
            cue: None,
            stance: None,
            stage: Stage::Computing,
            demand: gang.presumed_demand(),
            gang,
            grant: Grant::Free,
            edition: None,
            began: now,
            history: VecDeque::from([(now, Turn::Free)]),
        })
    }

    pub fn list(&self) -> List {
        self.registration.terms.list
    }

    /// Whether a look at its processes could change anything.
    pub fn needs_watching(&self) -> bool {
        match self.stage {
            _ if self.list() == List::Local => false,
            Stage::Suspended => false,
            Stage::Checking => true,
            Stage::Computing => !self.gang.is_parked(),
        }
    }

    pub fn is_halting(&self) -> bool {
        self.cue.is_some_and(|cue| cue.call == Call::Halt)
            && self.stance.is_some_and(|s| !s.is_ready)
    }

    /// Brings the gang up to date. The processes of a nested job are that job's and not this one's.
    pub fn muster(&mut self, census: &Census, is_launcher: impl Fn(u32) -> bool) {
        if self.edition.replace(census.edition()) != Some(census.edition()) {
            self.gang.muster(&census.descendants(self.registration.root, is_launcher));
        }
    }

    /// Makes the next `muster` count, though no process was born.
    pub fn doubt_members(&mut self) {
        self.edition = None;
    }

    /// Carries out a grant. To be confined or freed of that, the gang must be freshly mustered.
    pub fn obey(&mut self, grant: Grant, now: Instant) {
        self.grant = grant;
        let (turn, confinement) = match grant {
            Grant::Whole(_) => (Turn::Whole, None),
            Grant::Squeezed(cpus) => (Turn::Squeezed, Some(cpus)),
            Grant::Held => (Turn::Held, None),
            Grant::Free => (Turn::Free, None),
        };
        self.choose_spin();
        if grant == Grant::Held {
            self.gang.hold(now);
        } else {
            self.gang.confine(confinement);
            self.gang.release(now);
        }
        if self.history.back().is_some_and(|&(_, last)| last != turn) {
            log::debug!(target: "sched", "job {} is granted {grant:?}", self.id);
            self.history.drain(..self.history.len().saturating_sub(HISTORY - 1));
            self.history.push_back((now, turn));
        }
    }

    pub fn choose_spin(&self) {
        let alone = self.list() == List::Batch && self.grant != Grant::Free;
        self.gang.block.gate().set_spin(if alone { Spin::Always } else { Spin::Adaptive });
    }

    /// What it was allowed to do at the ends of the last `steps` spans of `step`.
    pub fn slots(&self, steps: u16, step: Duration, now: Instant) -> Vec<Option<Turn>> {
        let turn = |back: u16| {
            let moment = now.checked_sub(step * back.into())?;
            let changes = self.history.partition_point(|&(at, _)| at <= moment);
            Some(self.history[changes.checked_sub(1)?].1)
        };
        (0..steps).rev().map(turn).collect()
    }

    fn cpus(&self) -> CpuSet {
        match self.grant {
            Grant::Whole(cpus) | Grant::Squeezed(cpus) => cpus,
            Grant::Free | Grant::Held => CpuSet::default(),
        }
    }
}
