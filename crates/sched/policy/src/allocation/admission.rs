//! The multiprogramming level: which jobs may start.

use std::collections::BTreeSet;

use pmrt_job::JobId;
use pmrt_sched_protocol::JobLimit;

#[derive(Default)]
pub struct Admission {
    pub limit: JobLimit,
    /// In order of arrival.
    waiting: Vec<JobId>,
    admitted: BTreeSet<JobId>,
}

impl Admission {
    pub fn arrive(&mut self, job: JobId) {
        if !self.admitted.contains(&job) && !self.waiting.contains(&job) {
            self.waiting.push(job);
        }
    }

    pub fn leave(&mut self, job: JobId) {
        self.admitted.remove(&job);
        self.waiting.retain(|&waiting| waiting != job);
    }

    /// Lets jobs in, the oldest first. Those `under_way` count whether or not they ever queued.
    pub fn admit(&mut self, under_way: impl Iterator<Item = JobId>) {
        let mut running: BTreeSet<JobId> = under_way.chain(self.admitted.iter().copied()).collect();
        let limit = self.limit.get() as usize;
        self.waiting.retain(|&job| {
            let enters = limit == 0 || running.len() < limit || running.contains(&job);
            if enters {
                running.insert(job);
                self.admitted.insert(job);
            }
            !enters
        });
    }

    pub fn waiting(&self) -> &[JobId] {
        &self.waiting
    }
}
