//! Joins the office to real processes: it measures the jobs, and carries out what the office decides.
//!
//! While nobody competes for a CPU it has no deadline, so a job alone costs nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use log::Level::{Debug, Trace};
use nix::sys::signal::Signal;
use pmrt_job::JobId;
use pmrt_sched::{Action, Demand, Event, Grant, Office, Stage};
use pmrt_sched_protocol::{
    Call, Condition, Cue, DaemonStatus, JobStatus, List, Registration, SequentialShare, Stance,
    Timeline,
};

use super::census::Census;
use super::job::Job;
use super::process::{self, Stat, State};

/// How long ranks have to reach the gate by themselves, at most.
const GRACE: Duration = Duration::from_millis(1);
/// Between looks at a job whose other hosts wait for it to halt.
const HALTING: Duration = Duration::from_micros(100);
/// Between measurements: a quarter of the time for which no demand has changed, within these bounds.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
const LONGEST_INTERVAL: Duration = Duration::from_millis(50);
/// With many threads, measuring slows down so as to take one part in this many of the time...
const DUTY_CYCLE: u32 = 50;
/// ...but no further than this.
const SLOWEST: Duration = Duration::from_millis(200);

pub struct Scheduler {
    office: Office,
    jobs: BTreeMap<JobId, Job>,
    /// Jobs that the office takes for local ones, since their CPUs are only declared.
    exempt: BTreeSet<JobId>,
    census: Census,
    epoch: Instant,
    /// `None` while the jobs are not watched.
    next_measurement: Option<Instant>,
    last_cost: Duration,
    next_sweep: Option<Instant>,
    /// When the office last had news.
    steady_since: Instant,
    switches: u64,
    signals: u64,
}

impl Scheduler {
    pub fn new() -> Scheduler {
        Scheduler {
            office: Office::default(),
            jobs: BTreeMap::new(),
            exempt: BTreeSet::new(),
            census: Census::default(),
            epoch: Instant::now(),
            next_measurement: None,
            last_cost: Duration::ZERO,
            next_sweep: None,
            steady_since: Instant::now(),
            switches: 0,
            signals: 0,
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let halting = self.jobs.values().any(Job::is_halting).then(|| Instant::now() + HALTING);
        [self.slot_end(), self.measurement_due(), self.next_sweep, halting]
            .into_iter()
            .flatten()
            .min()
    }

    /// Does all that is due. Call it after every event.
    pub fn advance(&mut self) {
        let now = Instant::now();
        let due = |moment: Option<Instant>| moment.is_some_and(|moment| moment <= now);
        if due(self.measurement_due()) {
            let cost = self.watch(now, |_| true);
            // One slow round only means that the daemon was preempted.
            let cost = cost.min(std::mem::replace(&mut self.last_cost, cost));
            self.next_measurement = Some(now + (cost * DUTY_CYCLE).clamp(self.pace(now), SLOWEST));
        } else if due(self.next_sweep) {
            self.watch(now, |job| job.gang.is_held());
        }
        self.next_sweep.take_if(|moment| *moment <= now);
        self.decide();
        if self.office.is_shared() {
            self.next_measurement.get_or_insert(now + SHORTEST_INTERVAL);
        } else if self.next_measurement.take().is_some() {
            self.stop_watching();
        }
    }

    pub fn admit(&mut self, id: JobId, registration: Registration) -> Result<()> {
        ensure!(!self.jobs.contains_key(&id), "it has joined already");
        let job = Job::admit(id, registration, Instant::now())?;
        self.tell(Event::Register(id, job.registration.terms, job.demand));
        // If it is nested in another job, that one has just lost some members.
        self.jobs.values_mut().for_each(Job::doubt_members);
        self.jobs.insert(id, job);
        Ok(())
    }

    /// Leaves the job as if it had never been scheduled.
    pub fn dismiss(&mut self, id: JobId) {
        if self.jobs.contains_key(&id) {
            self.carry_out(Action { job: id, grant: Grant::Free }, Instant::now());
            self.jobs.remove(&id);
            self.exempt.remove(&id);
            self.tell(Event::CheckOut(id));
        }
    }

    pub fn damaged_jobs(&self) -> Vec<JobId> {
        self.jobs.values().filter(|job| !job.gang.block.is_intact()).map(|job| job.id).collect()
    }

    pub fn report(&mut self, id: JobId, condition: Condition) -> Result<()> {
        let job = self.job(id)?;
        job.condition = condition;
        // Measurements would find this out too, a little later.
        if condition != Condition::Active {
            let demand = job.gang.no_demand();
            self.measured(id, demand);
        }
        Ok(())
    }

    pub fn cue(&mut self, id: JobId, cue: Cue) -> Result<()> {
        self.job(id)?.cue = Some(cue);
        self.tell(Event::Cued(id, cue));
        Ok(())
    }

    /// The stances that have changed, of jobs that span hosts. Call it after `advance`.
    pub fn new_stances(&mut self) -> Vec<(JobId, Stance)> {
        let now = Instant::now();
        let news = self.jobs.values_mut().filter_map(|job| {
            let mut stance = self.office.stance(job.id)?;
            stance.is_ready &= job.cue?.call != Call::Halt || job.gang.has_halted(now);
            (job.stance.replace(stance) != Some(stance)).then_some((job.id, stance))
        });
        news.collect()
    }

    /// Stops every process of the job, and of the jobs nested in it.
    pub fn suspend(&mut self, id: JobId) -> Result<()> {
        const ROUNDS: usize = 8;
        for id in self.family(id)? {
            self.enter(id, Stage::Suspended);
            self.decide();
            // A process may fork just before it is stopped.
            for _ in 0..ROUNDS {
                if self.muster_now(id)?.gang.freeze() == 0 {
                    break;
                }
            }
        }
        Ok(())
    }

    pub fn resume(&mut self, id: JobId) -> Result<()> {
        for id in self.family(id)? {
            if self.job(id)?.stage == Stage::Suspended {
                // A job that now waits for a slot keeps none of its sleepers stopped.
                let (now, job) = (Instant::now(), self.job(id)?);
                job.gang.release(now);
                job.gang.hold(now);
                self.enter(id, Stage::Computing);
            }
            // Ctrl-Z has stopped its pmrun as well.
            if Stat::of(id.0).is_some_and(|launcher| launcher.state == State::Stopped) {
                process::signal(id.0, Signal::SIGCONT);
            }
        }
        Ok(())
    }

    pub fn move_to(&mut self, id: JobId, list: List) -> Result<()> {
        let job = self.muster_now(id)?;
        job.registration.terms.list = list;
        job.gang.set_priority(list);
        job.choose_spin();
        if !self.exempt.contains(&id) {
            self.tell(Event::Moved(id, list));
        }
        Ok(())
    }

    pub fn set_exempt(&mut self, id: JobId, is_exempt: bool) {
        let Some(list) = self.jobs.get(&id).map(Job::list) else { return };
        if if is_exempt { self.exempt.insert(id) } else { self.exempt.remove(&id) } {
            self.tell(Event::Moved(id, if is_exempt { List::Local } else { list }));
        }
    }

    pub fn get(&self, id: JobId) -> Option<&Job> {
        self.jobs.get(&id)
    }

    /// The job's root and its descendants as they were last listed, without nested jobs.
    pub fn processes(&self, id: JobId) -> Option<Vec<u32>> {
        let root = self.jobs.get(&id)?.registration.root;
        let mut all = self.census.descendants(root, |pid| self.jobs.contains_key(&JobId(pid)));
        all.push(root);
        Some(all)
    }

    pub fn keep_for_sequential(&mut self, share: SequentialShare) {
        self.tell(Event::KeepForSequential(share));
    }

    pub fn statuses(&mut self) -> Vec<JobStatus> {
        self.census.update();
        self.jobs.values().map(|job| self.status_of(job)).collect()
    }

    pub fn timelines(&mut self, steps: u16, step: Duration) -> Vec<Timeline> {
        let (statuses, now) = (self.statuses(), Instant::now());
        let slots = self.jobs.values().map(|job| job.slots(steps, step, now));
        statuses.into_iter().zip(slots).map(|(job, slots)| Timeline { job, slots }).collect()
    }

    /// The job's status, and the descriptor under which its pmrun holds the block.
    pub fn locate(&mut self, id: JobId) -> Result<(JobStatus, i32)> {
        let block = self.job(id)?.registration.block;
        self.census.update();
        Ok((self.status_of(&self.jobs[&id]), block))
    }

    pub fn status(&self) -> DaemonStatus {
        DaemonStatus {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            uptime_s: self.epoch.elapsed().as_millis() as f64 / 1000.0,
            jobs: self.jobs.len(),
            sequential_share: self.office.sequential_share(),
            switches: self.switches,
            signals: self.signals,
            cpus: None,
            max_jobs: None,
        }
    }

    fn slot_end(&self) -> Option<Instant> {
        self.office.deadline().map(|end| self.epoch + end)
    }

    /// Waking costs as much as measuring, so a switch takes along a measurement that is near it.
    fn measurement_due(&self) -> Option<Instant> {
        let planned = self.next_measurement?;
        // Measurements can fall in step with the slots, and then always find the same job held.
        let is_missed = |job: &Job| !job.gang.is_held() && job.gang.unmeasured() >= SLOWEST;
        if self.jobs.values().any(is_missed) {
            return Some(self.slot_end().map_or(planned, |end| end.min(planned)));
        }
        let leeway = self.pace(planned) / 3;
        let is_near = |end: &Instant| planned.max(*end) - planned.min(*end) <= leeway;
        Some(self.slot_end().filter(is_near).unwrap_or(planned))
    }

    fn pace(&self, now: Instant) -> Duration {
        (now.saturating_duration_since(self.steady_since) / 4)
            .clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)
    }

    fn status_of(&self, job: &Job) -> JobStatus {
        let watched = self.next_measurement.is_some() && job.list() != List::Local;
        job.status(&self.census, |pid| self.jobs.contains_key(&JobId(pid)), watched, Instant::now())
    }

    fn job(&mut self, id: JobId) -> Result<&mut Job> {
        self.jobs.get_mut(&id).with_context(|| format!("there is no job {id}"))
    }

    /// The job and those nested in it.
    fn family(&mut self, id: JobId) -> Result<Vec<JobId>> {
        let root = self.job(id)?.registration.root;
        self.census.update();
        let nested = self.census.descendants(root, |_| false).into_iter().map(JobId);
        Ok([id].into_iter().chain(nested.filter(|id| self.jobs.contains_key(id))).collect())
    }

    /// Of the jobs that take their own turns. A spawned one is a part of its parent's gang.
    fn launchers(&self) -> BTreeSet<u32> {
        let is_own = |job: &&Job| !job.gang.block.family().is_spawned();
        self.jobs.values().filter(is_own).map(|job| job.id.0).collect()
    }

    fn muster_now(&mut self, id: JobId) -> Result<&mut Job> {
        self.census.update();
        let launchers = self.launchers();
        let job = self.jobs.get_mut(&id).with_context(|| format!("there is no job {id}"))?;
        job.muster(&self.census, |pid| launchers.contains(&pid));
        Ok(job)
    }

    fn tell(&mut self, event: Event) {
        let is_frequent = matches!(event, Event::Measured(..) | Event::Cued(..));
        log::log!(target: "sched", if is_frequent { Trace } else { Debug }, "{event:?}");
        self.steady_since = Instant::now();
        self.office.handle(event, self.steady_since - self.epoch);
    }

    fn enter(&mut self, id: JobId, stage: Stage) {
        if let Some(job) = self.jobs.get_mut(&id).filter(|job| job.stage != stage) {
            job.stage = stage;
            self.tell(Event::Entered(id, stage));
        }
    }

    fn measured(&mut self, id: JobId, demand: Demand) {
        if let Some(job) = self.jobs.get_mut(&id).filter(|job| demand.differs_from(job.demand)) {
            job.demand = demand;
            self.tell(Event::Measured(id, demand));
        }
    }

    /// Looks at the `chosen` jobs: stops what computes though it is held, and measures the rest.
    /// Returns how long that took, apart from the census, which paces itself.
    fn watch(&mut self, now: Instant, chosen: impl Fn(&Job) -> bool) -> Duration {
        let chosen = |job: &Job| chosen(job) && job.needs_watching();
        if !self.jobs.values().any(chosen) {
            return Duration::ZERO;
        }
        self.census.update_at_leisure();
        let began = Instant::now();
        let launchers = self.launchers();
        let mut findings = Vec::new();
        for job in self.jobs.values_mut().filter(|job| chosen(job)) {
            job.muster(&self.census, |pid| launchers.contains(&pid));
            job.gang.look();
            if job.gang.is_held() {
                match job.gang.draining_until(now) {
                    Some(deadline) => self.next_sweep = Some(deadline),
                    None => self.signals += job.gang.sweep(now) as u64,
                }
            }
            let checking = job.gang.is_checked_from_outside();
            let stage = if checking { Stage::Checking } else { Stage::Computing };
            let started = !self.census.children(job.registration.root).is_empty();
            let has_ended =
                || Stat::of(job.registration.root).is_some_and(|s| s.state == State::Ended);
            let demand = match job.cue {
                // It goes on elsewhere.
                Some(_) if !started && has_ended() => Some(job.gang.no_demand()),
                // Ranks here may sleep only because those elsewhere are held.
                Some(cue) if cue.call != Call::Run => None,
                _ => started.then(|| job.gang.measure(now)).flatten(),
            };
            findings.push((job.id, stage, demand));
        }
        for (id, stage, demand) in findings {
            self.enter(id, stage);
            demand.into_iter().for_each(|demand| self.measured(id, demand));
        }
        began.elapsed()
    }

    /// What was last seen of the remaining jobs will be out of date when the next one arrives.
    fn stop_watching(&mut self) {
        let mut demands = Vec::new();
        for job in self.jobs.values_mut().filter(|job| job.stage != Stage::Suspended) {
            job.gang.disband();
            job.doubt_members();
            demands.push((job.id, job.gang.presumed_demand()));
        }
        for (id, demand) in demands {
            self.enter(id, Stage::Computing);
            self.measured(id, demand);
        }
        self.decide();
    }

    /// A switch. Messages stay in each job's own buffers, so there is nothing to copy.
    /// The next gang is woken while the last is still on its way to the gate, so no CPU halts.
    fn decide(&mut self) {
        let now = Instant::now();
        let mut actions = self.office.decide(now - self.epoch);
        actions.sort_by_key(|action| action.grant != Grant::Held);
        for action in actions {
            self.carry_out(action, now);
        }
    }

    fn carry_out(&mut self, Action { job: id, grant }: Action, now: Instant) {
        log::debug!(target: "sched", "switch: job {id} is now {grant:?}");
        let confined = self.jobs.get(&id).is_some_and(|job| job.gang.is_confined());
        // Threads and children inherit a confinement, so none may be missed.
        let reconfine = matches!(grant, Grant::Squeezed(_)) || confined && grant != Grant::Held;
        let Ok(job) = (if reconfine { self.muster_now(id) } else { self.job(id) }) else { return };
        job.obey(grant, now);
        if grant == Grant::Held {
            let sweep = now + GRACE.min(job.registration.terms.quantum.duration() / 2);
            self.next_sweep = Some(self.next_sweep.map_or(sweep, |other| other.min(sweep)));
            self.switches += 1;
        }
    }
}
