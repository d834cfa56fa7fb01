//! Which nests matter, and which loop of a nest a person would call the main one.

use std::cmp::Reverse;

use super::cycles::Forest;
use super::{Level, Nest, Trips};
use crate::tally::Span;
use crate::{FEWEST_ITERATIONS, Findings};

const MOST_NESTS: usize = 4;
/// The first nest holds a fifth of the time or half of the calls, and a further one a twentieth.
const FIRST_NEST: u64 = 5;
const FURTHER_NEST: u64 = 20;
/// An inner loop is part of the nest if it holds this fraction of the outer one's time or calls.
const INNER: u64 = 4;
/// So many iterations make a loop more than a list of phases.
const MANY: u64 = 10;
/// The most neighbours that a cell of a grid has.
const MOST_PEERS: u64 = 26;

/// What the program's files tell about a loop.
#[derive(Clone, Copy, Default)]
pub struct Hint {
    /// It lies within a library that the user's code calls.
    pub is_in_library: bool,
    /// The source has one loop statement for it, and another for the loop around it.
    pub has_own_statement: bool,
}

/// The main loop of a nest: the outermost, unless that only divides the steps into batches.
pub fn lead(nest: &[Level], hint: impl Fn(usize) -> Hint) -> usize {
    let descends = |&inner: &usize| {
        let (outer, level, hint) = (&nest[inner - 1], &nest[inner], hint(inner));
        let is_long_and_regular =
            level.trips.is_some_and(|trips| trips.are_regular() && trips.most >= MANY);
        let is_batched = is_long_and_regular
            && !hint.is_in_library
            && !outer.is_by_period
            && (2 * level.ticks >= outer.ticks || 2 * level.calls >= outer.calls);
        is_batched && (outer.iterations < MANY || outer.is_one_sided && !hint.has_own_statement)
    };
    (1..nest.len()).take_while(descends).count()
}

impl Nest {
    /// The steady nests that do not overlap, the longest first, each from its outermost loop.
    /// `periods` are of the same calls, and `elapsed` is the length of the run.
    pub fn nests(&self, periods: &Findings, elapsed: u64) -> Vec<Vec<Level>> {
        let forest = Forest::of(self);
        let mut free = forest.steady(|_| true);
        let mut nests = Vec::new();
        while let Some(top) = forest.outermost(&free).filter(|_| nests.len() < MOST_NESTS) {
            let level = &forest.cycles[top].level;
            let matters = match nests.len() {
                0 => FIRST_NEST * level.ticks >= elapsed || 2 * level.calls >= self.now.call,
                _ => FURTHER_NEST * level.ticks >= elapsed,
            };
            if matters {
                nests.push(forest.nest_from(top, &free, periods));
            }
            free.retain(|&other| !forest.holds(top, other) && !forest.holds(other, top));
        }
        nests
    }

    /// The main loop of those that are running now.
    pub fn current(&self, periods: &Findings) -> Option<Level> {
        let forest = Forest::of(self);
        let running = forest.steady(|level| {
            let since = self.now.call - self.nodes[level.header as usize].entered.call;
            since <= 4 * level.calls / level.iterations
        });
        let mut nest = forest.nest_from(forest.outermost(&running)?, &running, periods);
        Some(nest.swap_remove(lead(&nest, |_| Hint::default())))
    }
}

impl Forest<'_> {
    /// The longest first.
    fn steady(&self, is_wanted: impl Fn(&Level) -> bool) -> Vec<usize> {
        let all = self.cycles.iter().enumerate();
        let wanted = all.filter(|(_, cycle)| cycle.is_steady && is_wanted(&cycle.level));
        let mut steady: Vec<_> = wanted.map(|(index, _)| index).collect();
        steady.sort_by_key(|&index| Reverse(self.cycles[index].level.ticks));
        steady
    }

    /// From a cycle outwards.
    fn around(&self, cycle: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(cycle), |&at| self.cycles[at].outer)
    }

    fn holds(&self, outer: usize, inner: usize) -> bool {
        self.around(inner).any(|at| at == outer)
    }

    /// Around the longest of `among`. One whose last iteration did all the work has too few calls.
    fn outermost(&self, among: &[usize]) -> Option<usize> {
        let calls = |cycle: usize| self.cycles[cycle].level.calls;
        let &longest = among.first()?;
        self.around(longest)
            .filter(|at| among.contains(at) && 2 * calls(*at) >= calls(longest))
            .last()
    }

    fn nest_from(&self, top: usize, among: &[usize], periods: &Findings) -> Vec<Level> {
        let inner = |&outer: &usize| {
            let whole = &self.cycles[outer].level;
            let is_part = |at: &usize| {
                let part = &self.cycles[*at].level;
                *at != outer
                    && self.holds(outer, *at)
                    && (INNER * part.ticks >= whole.ticks || INNER * part.calls >= whole.calls)
            };
            self.outermost(&among.iter().copied().filter(is_part).collect::<Vec<_>>())
        };
        let cycles = std::iter::successors(Some(top), inner);
        let mut nest: Vec<_> = cycles.map(|cycle| self.complete(cycle)).collect();
        if let [only] = &mut nest[..]
            && let Some(outer) = split_by_period(only, periods)
        {
            nest.insert(0, outer);
        }
        nest
    }
}

/// A loop over neighbours that is all of a time step has the same paths as one long loop.
fn split_by_period(inner: &mut Level, periods: &Findings) -> Option<Level> {
    let is_even = inner.runs == 1 && inner.calls.is_multiple_of(inner.iterations);
    let calls = Some(inner.calls / inner.iterations).filter(|&calls| is_even && calls > 0)?;
    let found = periods.loops.iter().find(|found| {
        let period = found.period as u64;
        period.is_multiple_of(calls)
            && (2..=MOST_PEERS).contains(&(period / calls))
            && (inner.calls / period).abs_diff(found.iterations) <= 1
            && found.iterations >= FEWEST_ITERATIONS as u64
    })?;
    let trips = found.period as u64 / calls;
    let (iterations, timeline): (_, Vec<Span>) = (inner.iterations / trips, found.timeline());
    let outer = Level { iterations, timeline, trips: None, is_by_period: true, ..inner.clone() };
    inner.runs = iterations;
    inner.trips = Some(Trips { fewest: trips, most: trips, divisor: trips, last: trips });
    Some(outer)
}
