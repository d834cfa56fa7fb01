//! The window of calls, and how it is emptied into the figures of loops.

use std::cmp::Reverse;

use crate::carve::{self, Stretch};
use crate::sample::{Clocks, Detail, Nature, Sample, Shape};
use crate::tally::{self, Loop, Span};
use crate::{FEWEST_ITERATIONS, LONGEST_PERIOD};

const WINDOW: usize = 8 * LONGEST_PERIOD;
/// The newest calls stay in the window, since they may be the start of a loop not yet visible.
const UNDECIDED: usize = FEWEST_ITERATIONS * LONGEST_PERIOD;
/// Beyond this many loops, a new one displaces the one that took the least time.
const MOST_LOOPS: usize = 16;
/// A stream has a period if its loops hold one in this many of its calls or of its ticks.
const LEAST_COVERAGE: u64 = 4;

#[derive(Clone, Default)]
pub struct Detector {
    shapes: Vec<Shape>,
    details: Vec<Detail>,
    clocks: Vec<Clocks>,
    /// Calls that have left the window, and the clocks after the last of them.
    retired: u64,
    retired_clocks: Clocks,
    loops: Vec<Loop>,
    current: Option<Current>,
}

/// The loop that had the last counted iteration.
#[derive(Clone)]
struct Current {
    index: usize,
    body: Vec<Shape>,
    /// The place in the stream where that iteration ended.
    end: u64,
}

pub struct Findings {
    /// The one that took the most time comes first. Empty for a stream without a period.
    pub loops: Vec<Loop>,
}

impl Findings {
    /// The loop whose iterations are the program's.
    pub fn main(&self) -> Option<&Loop> {
        self.loops.first()
    }
}

impl Detector {
    /// Takes the next call. The clocks never run backwards.
    #[inline]
    pub fn push(&mut self, sample: Sample, clocks: Clocks) {
        if sample.nature == Nature::Poll {
            return;
        }
        if self.shapes.len() == WINDOW {
            self.make_room();
        }
        self.shapes.push(sample.shape());
        self.details.push(sample.detail());
        self.clocks.push(clocks);
    }

    /// The loops of all calls so far. It searches a copy of the window: about a millisecond.
    pub fn findings(&self) -> Findings {
        self.clone().finish()
    }

    /// Like [`Detector::findings`], without the copy.
    pub fn finish(mut self) -> Findings {
        self.continue_current();
        self.search(self.shapes.len());
        let mut loops = self.loops;
        let calls: u64 = loops.iter().map(|found| found.iterations * found.period as u64).sum();
        let ticks: u64 = loops.iter().map(|found| found.whole().ticks).sum();
        if calls * LEAST_COVERAGE < self.retired
            && ticks < self.retired_clocks.elapsed / LEAST_COVERAGE
        {
            loops.clear();
        }
        loops.sort_by_key(|found| Reverse(found.whole().ticks));
        Findings { loops }
    }

    #[cold]
    fn make_room(&mut self) {
        self.continue_current();
        if self.shapes.len() > WINDOW / 2 {
            self.search(self.shapes.len() - UNDECIDED);
        }
    }

    /// Retires the exact repeats of the current loop with which the window starts.
    fn continue_current(&mut self) {
        let Some(mut current) = self.current.take() else { return };
        if current.end == self.retired {
            let period = current.body.len();
            let iterations = self.shapes.chunks(period);
            let calls = period * iterations.take_while(|&calls| *calls == *current.body).count();
            for start in (0..calls).step_by(period) {
                let iteration = self.span(start, start + period);
                self.loops[current.index].count(Some(iteration));
            }
            self.retire(calls);
            current.end = self.retired;
        }
        self.current = Some(current);
    }

    /// Counts the iterations that start before `horizon`, and retires at least the calls before it.
    fn search(&mut self, horizon: usize) {
        let stream = self.retired + self.shapes.len() as u64;
        let mut decided = horizon;
        for stretch in carve::stretches(&self.shapes, &self.details, stream) {
            if stretch.start < horizon {
                decided = decided.max(self.count(&stretch, horizon));
            }
        }
        self.retire(decided);
    }

    /// Returns where the last counted iteration ends.
    fn count(&mut self, stretch: &Stretch, horizon: usize) -> usize {
        let index = self.loop_of(stretch);
        let mut start = stretch.start;
        // The first iteration can be timed only from the end of another of the same loop.
        let mut timed = self.current.as_ref().is_some_and(|current| {
            let gap = self.retired + start as u64 - current.end;
            current.index == index && gap == 0 && self.loops[index].iterations > 0
        });
        for &end in &stretch.ends {
            if start >= horizon {
                break;
            }
            let iteration = timed.then(|| self.span(start, end));
            self.loops[index].count(iteration);
            (start, timed) = (end, true);
        }
        let body = self.shapes[stretch.body.clone()].to_vec();
        self.current = Some(Current { index, body, end: self.retired + start as u64 });
        start
    }

    fn loop_of(&mut self, stretch: &Stretch) -> usize {
        let body = &self.shapes[stretch.body.clone()];
        let identity = tally::identity(body);
        if let Some(known) = self.loops.iter().position(|known| known.identity == identity) {
            return known;
        }
        if self.loops.len() == MOST_LOOPS {
            self.loops.sort_by_key(|known| Reverse(known.whole().ticks));
            self.loops.pop();
        }
        let site = self.details[stretch.body.start].site;
        self.loops.push(Loop::new(body, site, self.clocks[stretch.start].elapsed));
        self.loops.len() - 1
    }

    /// From the end of the call before `start` to the end of the call before `end`.
    fn span(&self, start: usize, end: usize) -> Span {
        let before = start.checked_sub(1).map_or(self.retired_clocks, |last| self.clocks[last]);
        Span::between(before, self.clocks[end - 1])
    }

    fn retire(&mut self, calls: usize) {
        let Some(last) = calls.checked_sub(1) else { return };
        self.retired += calls as u64;
        self.retired_clocks = self.clocks[last];
        self.shapes.drain(..calls);
        self.details.drain(..calls);
        self.clocks.drain(..calls);
    }
}
