//! The registration office: the jobs of one host, their lists and stages, and whose turn it is.
//!
//! Each job has a *pass*, the progress it was granted divided by its weight. A slot lines the jobs
//! up by pass, which is round robin among equal weights and fair share among unequal ones. The line
//! stays fixed for the slot, and is packed anew whenever a demand changes.

mod spanning;

use std::collections::BTreeMap;
use std::time::Duration;

use pmrt_job::JobId;
use pmrt_sched_protocol::{Cue, List, Quantum, SequentialShare, Terms};

use crate::packing::{Claim, pack};
use crate::{Demand, Grant, Load};

/// A job that runs in others' gaps gets at most this many of its slots ahead of them, so it does
/// not have to repay, later, time that nobody else could use.
const LEAD_IN_SLOTS: u32 = 2;

/// Whether a job is to get slots at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Computing,
    /// A debugger holds one of its ranks.
    Checking,
    /// Its user holds it.
    Suspended,
}

/// Something that the office must know. Events about unknown jobs are ignored.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// A job arrives, with a guess at its demand. It is [`Grant::Free`] until told otherwise.
    Register(JobId, Terms, Demand),
    CheckOut(JobId),
    Measured(JobId, Demand),
    Entered(JobId, Stage),
    Moved(JobId, List),
    /// The job spans hosts, and its conductor has spoken.
    Cued(JobId, Cue),
    KeepForSequential(SequentialShare),
}

/// A job's grant has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Action {
    pub job: JobId,
    pub grant: Grant,
}

struct Entry {
    terms: Terms,
    demand: Demand,
    stage: Stage,
    grant: Grant,
    pass: Duration,
    /// When it arrived or last ran whole; settles ties.
    served: Duration,
    cue: Option<Cue>,
}

impl Entry {
    fn is_coordinated(&self) -> bool {
        self.terms.list != List::Local && self.stage != Stage::Suspended
    }

    fn wants_slots(&self) -> bool {
        let is_there = self.stage == Stage::Computing && !self.is_aside();
        self.is_coordinated() && is_there && !self.demand.is_idle()
    }

    fn is_in_line(&self) -> bool {
        self.wants_slots() && !self.is_called_off()
    }

    fn claim(&self) -> Claim {
        Claim { demand: self.demand, exclusive: self.terms.list == List::Batch }
    }

    /// What one whole slot adds to the pass.
    fn stride(&self) -> Duration {
        // A conductor makes turns longer with the weight, where the office gives more of them.
        self.terms.quantum.duration() / if self.cue.is_some() { 1 } else { self.terms.weight.get() }
    }

    /// The handicap of the job that has just run keeps a late timer from giving it a second turn.
    fn place(&self) -> (Duration, Duration) {
        let running = matches!(self.grant, Grant::Whole(_));
        (self.pass + if running { self.stride() / 2 } else { Duration::ZERO }, self.served)
    }
}

#[derive(Default)]
struct Slot {
    began: Duration,
    /// Its leader's quantum; zero until it has a leader.
    length: Duration,
    /// Belongs to sequential work.
    dummy: bool,
    line: Vec<JobId>,
}

/// Times are measured from any fixed instant, and never decrease.
#[derive(Default)]
pub struct Office {
    jobs: BTreeMap<JobId, Entry>,
    slot: Slot,
    share: SequentialShare,
    /// Time that sequential work has earned and not yet had.
    owed: Duration,
    charged_until: Duration,
    /// Something happened since the last decision.
    stale: bool,
    /// A job woke, and is not to wait for the end of the slot.
    cut_short: bool,
    latest_ticket: u64,
}

impl Office {
    pub fn handle(&mut self, event: Event, now: Duration) {
        self.charge(now);
        self.stale = true;
        match event {
            Event::Register(job, terms, demand) => {
                // Joining at the back, a stream of short jobs cannot starve a long one.
                let pass = self.rivals(job, demand).map(|rival| rival.pass).max();
                let (stage, grant) = (Stage::Computing, Grant::Free);
                let (pass, served) = (pass.unwrap_or_default(), now);
                self.jobs
                    .insert(job, Entry { terms, demand, stage, grant, pass, served, cue: None });
            }
            Event::CheckOut(job) => drop(self.jobs.remove(&job)),
            Event::Measured(job, demand) => self.amend(job, |entry| entry.demand = demand),
            Event::Entered(job, stage) => self.amend(job, |entry| entry.stage = stage),
            Event::Moved(job, list) => self.amend(job, |entry| entry.terms.list = list),
            Event::Cued(job, cue) => {
                self.latest_ticket = self.latest_ticket.max(cue.ticket.number);
                self.amend(job, |entry| entry.cue = Some(cue));
            }
            Event::KeepForSequential(share) => {
                (self.share, self.owed, self.cut_short) = (share, Duration::ZERO, true);
            }
        }
    }

    /// The grants that change now. Call it after events, and at the [`deadline`](Self::deadline).
    pub fn decide(&mut self, now: Duration) -> Vec<Action> {
        if !self.stale && self.deadline().is_none_or(|deadline| now < deadline) {
            return Vec::new();
        }
        self.charge(now);
        let leader = self.slot.line.first().and_then(|job| self.jobs.get(job));
        let abandoned = !self.slot.dummy && !leader.is_some_and(Entry::is_in_line);
        if self.cut_short || abandoned || now >= self.slot.began + self.slot.length {
            self.begin_slot(now);
        }
        (self.stale, self.cut_short) = (false, false);

        let (packed, shared) = (self.fill_slot(), self.is_shared());
        let mut actions = Vec::new();
        for (&job, entry) in &mut self.jobs {
            let grant = match (entry.stage, entry.terms.list) {
                (Stage::Suspended, _) => Grant::Held,
                (_, List::Local) => Grant::Free,
                _ if entry.is_called_off() && (shared || !entry.is_aside()) => Grant::Held,
                _ if !shared => Grant::Whole(entry.demand.cpus()),
                (Stage::Checking, _) => Grant::Held,
                _ if entry.demand.is_idle() => Grant::Free,
                _ => packed.get(&job).copied().unwrap_or(Grant::Held),
            };
            if std::mem::replace(&mut entry.grant, grant) != grant {
                actions.push(Action { job, grant });
            }
        }
        actions
    }

    /// When the slot ends, if anything can come of that.
    pub fn deadline(&self) -> Option<Duration> {
        let mut wanting = self.jobs.values().filter(|entry| entry.wants_slots());
        let waits = |entry: &Entry| self.share.get() > 0 || !matches!(entry.grant, Grant::Whole(_));
        let has_slot = self.slot.dummy || self.jobs.values().any(Entry::is_in_line);
        (has_slot && wanting.any(waits)).then(|| self.slot.began + self.slot.length)
    }

    /// Whether anybody could compete for a CPU. If not, demands and debuggers need no watching.
    pub fn is_shared(&self) -> bool {
        let jobs = self.jobs.values().filter(|entry| entry.is_coordinated()).take(2).count();
        jobs + usize::from(self.share.get() > 0) > 1
    }

    pub fn in_dummy_slot(&self) -> bool {
        self.slot.dummy && self.deadline().is_some()
    }

    pub fn sequential_share(&self) -> SequentialShare {
        self.share
    }

    /// The other jobs that want any of the CPUs of `demand`.
    fn rivals(&self, job: JobId, demand: Demand) -> impl Iterator<Item = &Entry> {
        let others = self.jobs.iter().filter(move |(other, _)| **other != job).map(|(_, e)| e);
        others.filter(move |e| e.wants_slots() && e.demand.cpus().overlaps(&demand.cpus()))
    }

    fn amend(&mut self, job: JobId, change: impl FnOnce(&mut Entry)) {
        let Some(mut entry) = self.jobs.remove(&job) else { return };
        let wanted = entry.wants_slots();
        change(&mut entry);
        if entry.wants_slots() && !wanted {
            // It comes back at the front of the line, but has saved nothing up by sleeping.
            if let Some(least) = self.rivals(job, entry.demand).map(|rival| rival.pass).min() {
                entry.pass = entry.pass.clamp(least, least + entry.stride() * LEAD_IN_SLOTS);
                self.cut_short |= !self.slot.dummy;
            }
        }
        self.jobs.insert(job, entry);
    }

    /// Books the time since the last call to those who had it.
    fn charge(&mut self, now: Duration) {
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.charged_until, now));
        if elapsed.is_zero() {
            return;
        }
        let mut charges = Vec::new();
        for (&job, entry) in self.jobs.iter().filter(|(_, entry)| entry.wants_slots()) {
            let wanted = entry.demand.load();
            let got = match entry.grant {
                Grant::Whole(_) => wanted,
                Grant::Squeezed(cpus) => Load::of_cpus(cpus.len()).min(wanted),
                Grant::Free | Grant::Held => continue,
            };
            let pass = entry.pass + elapsed * got.0 / (wanted.0 * entry.terms.weight.get());
            let least = self.rivals(job, entry.demand).map(|rival| rival.pass).min();
            let limit = least.map_or(entry.pass, |least| least + entry.stride() * LEAD_IN_SLOTS);
            charges.push((job, pass.min(limit)));
        }
        if self.slot.dummy {
            self.owed = self.owed.saturating_sub(elapsed);
        } else if !charges.is_empty() {
            self.owed += elapsed * self.share.get() / (100 - self.share.get());
        }
        for (job, pass) in charges {
            self.jobs.entry(job).and_modify(|entry| {
                entry.pass = pass;
                if matches!(entry.grant, Grant::Whole(_)) {
                    entry.served = now;
                }
            });
        }
    }

    fn begin_slot(&mut self, now: Duration) {
        // A dummy slot lasts a default quantum at least, so a small share costs few switches.
        let dummy = self.owed >= Quantum::default().duration();
        let length = if dummy { self.owed } else { Duration::ZERO };
        self.slot = Slot { began: now, length, dummy, line: Vec::new() };
    }

    /// Brings the line up to date and packs it. Jobs that are left out are held.
    fn fill_slot(&mut self) -> BTreeMap<JobId, Grant> {
        let Office { jobs, slot, .. } = self;
        if slot.dummy {
            return BTreeMap::new();
        }
        slot.line.retain(|job| jobs.get(job).is_some_and(Entry::is_in_line));
        let mut joining: Vec<_> =
            jobs.iter().filter(|(job, e)| e.is_in_line() && !slot.line.contains(job)).collect();
        joining.sort_by_key(|(_, entry)| entry.place());
        slot.line.extend(joining.into_iter().map(|(job, _)| job));
        if let Some(leader) = slot.line.first().filter(|_| slot.length.is_zero()) {
            slot.length = jobs[leader].terms.quantum.duration();
        }
        self.put_cued_first();

        let claims: Vec<_> = self.slot.line.iter().map(|job| self.jobs[job].claim()).collect();
        let mut grants = self.slot.line.iter().copied().zip(pack(&claims)).collect();
        self.keep_parts_together(&mut grants);
        grants
    }
}
