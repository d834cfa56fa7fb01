//! Fills one slot: which of the jobs in line run side by side, and on which CPUs.
//!
//! No CPU is promised twice, the first in line always runs whole, and outside batch slots no job
//! is held while half of a CPU that it may use is free.

use std::cmp::Reverse;

use pmrt_sched_protocol::CpuSet;

use crate::{Demand, Load};

/// A job may lack this much and still count as whole: measurements are no more exact.
const SLACK: u32 = 25;
/// A smaller remainder of a CPU is not worth disturbing the job that has the rest.
const USEFUL: u32 = 50;

/// What a job may do for now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    /// Run without coordination, as a local job does, and an idle one so that it can wake.
    Free,
    /// Run as a gang: these CPUs are set aside for it.
    Whole(CpuSet),
    /// Run within these CPUs, which are too few for the gang but would otherwise be idle.
    Squeezed(CpuSet),
    /// Stay off the CPUs.
    Held,
}

/// A job's place in line.
pub(crate) struct Claim {
    pub demand: Demand,
    /// Tolerates no other job on any of its CPUs.
    pub exclusive: bool,
}

/// One grant for each claim. Earlier claims have precedence.
pub(crate) fn pack(line: &[Claim]) -> Vec<Grant> {
    let mut table = Table::new(line);
    let mut whole = vec![false; line.len()];
    let (mut open, mut closed) = (CpuSet::default(), CpuSet::default());
    for (job, claim) in line.iter().enumerate() {
        let cpus = claim.demand.cpus();
        if cpus.overlaps(&closed) || claim.exclusive && cpus.overlaps(&open) {
            continue;
        }
        whole[job] = table.place(job);
        match (whole[job], claim.exclusive) {
            (true, true) => closed = closed | cpus,
            (true, false) => open = open | cpus,
            (false, _) => {}
        }
    }
    let grant = |(job, claim): (usize, &Claim)| {
        if whole[job] {
            Grant::Whole(table.cpus_of(job))
        } else if claim.exclusive || claim.demand.cpus().overlaps(&closed) {
            Grant::Held
        } else {
            table.squeeze(job).map_or(Grant::Held, Grant::Squeezed)
        }
    };
    line.iter().enumerate().map(grant).collect()
}

/// Part of a CPU, promised to a job.
#[derive(Clone, Copy)]
struct Share {
    job: usize,
    cpu: usize,
    amount: u32,
}

/// A flow from jobs to CPUs. Placing a job may move earlier ones within their masks.
struct Table<'a> {
    line: &'a [Claim],
    free: Vec<u32>,
    shares: Vec<Share>,
}

impl Table<'_> {
    fn new(line: &[Claim]) -> Table<'_> {
        let all = line.iter().fold(CpuSet::default(), |all, claim| all | claim.demand.cpus());
        let count = all.iter().last().map_or(0, |cpu| cpu + 1);
        let free = (0..count).map(|cpu| if all.contains(cpu) { Load::CPU.0 } else { 0 }).collect();
        Table { line, free, shares: Vec::new() }
    }

    /// Gives `job` all that it wants, or nothing.
    fn place(&mut self, job: usize) -> bool {
        let wanted = self.line[job].demand.load().0;
        if self.free.iter().sum::<u32>() + SLACK < wanted {
            return false;
        }
        let before = (self.free.clone(), self.shares.clone());
        let mut lacking = wanted;
        while lacking > 0 {
            match self.augment(job, lacking, &mut vec![false; self.free.len()]) {
                0 => break,
                gained => lacking -= gained,
            }
        }
        if lacking > SLACK {
            (self.free, self.shares) = before;
        }
        lacking <= SLACK
    }

    /// Finds up to `wanted` more for `job` on one CPU, if need be by moving others along.
    fn augment(&mut self, job: usize, wanted: u32, visited: &mut [bool]) -> u32 {
        let mask = self.line[job].demand.cpus();
        let candidates: Vec<usize> = mask.iter().filter(|&cpu| !visited[cpu]).collect();
        candidates.iter().for_each(|&cpu| visited[cpu] = true);

        // An empty CPU for a whole thread; for a fraction, the fullest CPU that has room for it.
        let fit = |cpu: usize| (Reverse(self.free[cpu].min(wanted)), self.free[cpu]);
        let best = candidates.iter().copied().min_by_key(|&cpu| fit(cpu));
        if let Some(cpu) = best.filter(|&cpu| self.free[cpu] > 0) {
            let amount = self.free[cpu].min(wanted);
            self.free[cpu] -= amount;
            self.shares.push(Share { job, cpu, amount });
            return amount;
        }
        for index in 0..self.shares.len() {
            let share = self.shares[index];
            if share.job != job && share.amount > 0 && candidates.contains(&share.cpu) {
                let amount = self.augment(share.job, wanted.min(share.amount), visited);
                if amount > 0 {
                    self.shares[index].amount -= amount;
                    self.shares.push(Share { job, cpu: share.cpu, amount });
                    return amount;
                }
            }
        }
        0
    }

    /// Gives `job` the remainders within its mask, if there are any.
    fn squeeze(&mut self, job: usize) -> Option<CpuSet> {
        let mask = self.line[job].demand.cpus();
        let left: CpuSet = mask.iter().filter(|&cpu| self.free[cpu] >= USEFUL).collect();
        left.iter().for_each(|cpu| self.free[cpu] = 0);
        (!left.is_empty()).then_some(left)
    }

    fn cpus_of(&self, job: usize) -> CpuSet {
        let shares = self.shares.iter().filter(|share| share.job == job && share.amount > 0);
        shares.map(|share| share.cpu).collect()
    }
}
