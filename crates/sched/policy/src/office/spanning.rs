//! The office's part for jobs that span hosts. Their [conductors](crate::Conductor) say when they run;
//! the office says when they could, and when they should make way.

use std::collections::BTreeMap;

use pmrt_job::JobId;
use pmrt_sched_protocol::{Call, List, Stance};

use super::{Entry, Office, Stage};
use crate::Grant;
use crate::packing::pack;

impl Entry {
    fn call(&self) -> Option<Call> {
        self.cue.filter(|_| self.terms.list != List::Local).map(|cue| cue.call)
    }

    /// Its conductor keeps it from running.
    pub(super) fn is_called_off(&self) -> bool {
        self.call().is_some_and(|call| call != Call::Run)
    }

    pub(super) fn is_aside(&self) -> bool {
        self.call() == Some(Call::Aside)
    }

    /// One machine may stand for several hosts of a job. Such parts must run together or never would.
    fn is_part_of(&self, other: &Entry) -> bool {
        self.cue.zip(other.cue).is_some_and(|(own, other)| own.ticket.job == other.ticket.job)
    }
}

impl Office {
    /// Where a job that was cued stands, after [`Office::decide`]. It takes a halt for complete.
    pub fn stance(&self, job: JobId) -> Option<Stance> {
        let entry = self.jobs.get(&job)?;
        let mut stance = Stance::indifferent(entry.cue?.round);
        stance.is_away = entry.stage == Stage::Suspended
            || entry.call().is_some() && entry.stage == Stage::Checking;
        match entry.call() {
            Some(Call::Halt) => stance.latest = self.latest_ticket,
            _ if !entry.wants_slots() => {}
            Some(Call::Run) => {
                stance.is_displaced = !matches!(entry.grant, Grant::Whole(_));
                stance.is_contended = self.strangers(entry).any(|rival| match rival.call() {
                    None => !matches!(rival.grant, Grant::Whole(_)),
                    Some(Call::Queue) => !self.has_room_for(rival),
                    Some(_) => false,
                });
            }
            Some(Call::Queue) => stance.is_ready = self.has_room_for(entry),
            Some(Call::Aside) | None => {}
        }
        Some(stance)
    }

    /// Jobs that run on their conductors' word come first, in the order that all hosts agree on.
    pub(super) fn put_cued_first(&mut self) {
        self.slot.line.sort_by_key(|job| {
            let ticket = self.jobs[job].cue.map(|cue| cue.ticket);
            (ticket.is_none(), ticket)
        });
    }

    pub(super) fn keep_parts_together(&self, grants: &mut BTreeMap<JobId, Grant>) {
        let cued = |job: &JobId| Some(&self.jobs[job]).filter(|entry| entry.cue.is_some());
        let is_whole = |(_, grant): &(&JobId, &Grant)| matches!(grant, Grant::Whole(_));
        let whole: Vec<_> =
            grants.iter().filter(is_whole).filter_map(|(job, _)| cued(job)).collect();
        for (job, grant) in grants.iter_mut().filter(|(_, grant)| !matches!(grant, Grant::Whole(_)))
        {
            if whole.iter().any(|part| part.is_part_of(&self.jobs[job])) {
                *grant = Grant::Whole(self.jobs[job].demand.cpus());
            }
        }
    }

    /// The other jobs that want any of its CPUs.
    fn strangers<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Entry> {
        self.jobs.values().filter(move |other| {
            other.wants_slots()
                && !other.is_part_of(entry)
                && other.demand.cpus().overlaps(&entry.demand.cpus())
        })
    }

    /// Whether a queued job fits beside all that have precedence. Nothing slips past a job that waits,
    /// since a wide one would then wait for ever.
    fn has_room_for(&self, entry: &Entry) -> bool {
        let queued =
            self.jobs.values().filter(|e| e.wants_slots() && e.call() == Some(Call::Queue));
        // A local job can always get ahead of the hindmost, whatever the other hosts do.
        let due = queued.map(|queued| queued.pass).min().unwrap_or(entry.pass);
        let ticket = |entry: &Entry| entry.cue.map(|cue| cue.ticket);
        let has_precedence = |rival: &&Entry| match rival.call() {
            None => rival.pass < due,
            Some(Call::Queue) => ticket(rival) < ticket(entry),
            Some(_) => true,
        };
        let line = self.strangers(entry).filter(has_precedence).chain([entry]);
        let grants = pack(&line.map(Entry::claim).collect::<Vec<_>>());
        !self.slot.dummy && grants.iter().all(|grant| matches!(grant, Grant::Whole(_)))
    }
}
