//! What follows from the ranks' figures for the job as a whole.

use std::collections::BTreeMap;

use crate::format::{Loop, NestedLoop, Rank, Report, Totals};

/// Above this load balance no rank is named as the one that the others wait for.
const EVEN: f64 = 0.95;
/// Nor if its lead is a smaller share of the run than this.
const NOTICEABLE: f64 = 0.02;

/// The job's sequence of calls that repeats exactly.
pub struct MainLoop<'a> {
    /// That of a rank with the median number of iterations.
    pub typical: &'a Loop,
    /// How many ranks have a loop, and their mean share in MPI.
    pub ranks: usize,
    pub mpi_fraction: f64,
}

/// The job's main loop in its nest, as a rank with the median number of iterations has them.
pub struct MainNest<'a> {
    pub rank: &'a Rank,
    pub outer: Option<&'a NestedLoop>,
    pub main: &'a NestedLoop,
    pub inner: Option<&'a NestedLoop>,
    /// How many ranks have a nest, and their mean share in MPI.
    pub ranks: usize,
    pub mpi_fraction: f64,
}

impl Rank {
    pub fn compute_seconds(&self) -> f64 {
        (self.seconds - self.mpi_seconds).max(0.0)
    }
}

impl Report {
    /// Derives the run's length, POP's efficiencies, the rank waited for and the findings.
    pub fn assess(&mut self) {
        let ratio = |part: f64, whole: f64| if whole > 0.0 { (part / whole).min(1.0) } else { 1.0 };
        let busiest = self.ranks.iter().map(|rank| (rank.compute_seconds(), rank.rank));
        let (most, busiest) = busiest.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
        let mean = self.mean(Rank::compute_seconds);
        self.seconds = self.ranks.iter().map(|rank| rank.seconds).fold(0.0, f64::max);
        self.load_balance = ratio(mean, most);
        self.communication_efficiency = ratio(most, self.seconds);
        self.parallel_efficiency = self.load_balance * self.communication_efficiency;
        let is_uneven = self.load_balance < EVEN && most - mean > NOTICEABLE * self.seconds;
        self.waited_for_rank = is_uneven.then_some(busiest);
        self.findings = crate::findings::of(self);
    }

    pub(crate) fn mean(&self, figure: fn(&Rank) -> f64) -> f64 {
        self.ranks.iter().map(figure).sum::<f64>() / self.ranks.len().max(1) as f64
    }

    /// The share of all ranks' time that this many seconds are.
    pub(crate) fn share(&self, seconds: f64) -> f64 {
        let all: f64 = self.ranks.iter().map(|rank| rank.seconds).sum();
        if all > 0.0 { seconds / all } else { 0.0 }
    }

    pub(crate) fn mpi_share(&self) -> f64 {
        self.share(self.ranks.iter().map(|rank| rank.mpi_seconds).sum())
    }

    pub(crate) fn main_loop(&self) -> Option<MainLoop<'_>> {
        let mut loops: Vec<_> = self.ranks.iter().filter_map(|rank| rank.loops.first()).collect();
        loops.sort_by_key(|found| (found.iterations, found.period_calls));
        let shares: f64 = loops.iter().map(|found| found.mpi_fraction).sum();
        Some(MainLoop {
            typical: loops.get(loops.len() / 2)?,
            ranks: loops.len(),
            mpi_fraction: shares / loops.len() as f64,
        })
    }

    pub(crate) fn main_nest<'a>(&'a self) -> Option<MainNest<'a>> {
        let with_main = |rank: &'a Rank| {
            let nest = rank.nests.first()?;
            Some((rank, nest, nest.iter().position(|found| found.main)?))
        };
        let mut all: Vec<_> = self.ranks.iter().filter_map(with_main).collect();
        all.sort_by_key(|&(_, nest, main)| nest[main].iterations);
        let &(rank, nest, at) = all.get(all.len() / 2)?;
        let shares: f64 = all.iter().map(|&(_, nest, main)| nest[main].mpi_fraction).sum();
        let (outer, main, inner) = (nest[..at].last(), &nest[at], nest.get(at + 1));
        Some(MainNest {
            rank,
            outer,
            main,
            inner,
            ranks: all.len(),
            mpi_fraction: shares / all.len() as f64,
        })
    }

    /// Each function's totals over all ranks.
    pub(crate) fn calls(&self) -> BTreeMap<&str, Totals> {
        let mut calls = BTreeMap::<_, Totals>::new();
        for (name, &totals) in self.ranks.iter().flat_map(|rank| &rank.calls) {
            *calls.entry(name.as_str()).or_default() += totals;
        }
        calls
    }
}
