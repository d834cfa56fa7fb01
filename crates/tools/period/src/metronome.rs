//! Times iterations as they end, for a caller that acts on them.
//!
//! Once the loop is known, its beat tells where an iteration ends, wherever the loop begins. So
//! beats are only counted, and the loop is sought again as often as is cheap.

use crate::{Clocks, Detector, Findings, Loop, Nature, Nest, Sample, Span};

/// Searching may take one part in so many of the time: at first the least, and in the end the most.
const LEAST_THRIFT: u64 = 20;
const MOST_THRIFT: u64 = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Beat {
    /// The path enters this node of the nest.
    Header(u32),
    /// So many calls have been made.
    Period(usize),
}

#[derive(Default)]
pub struct Metronome {
    detector: Detector,
    pub nest: Nest,
    clocks: Clocks,
    beat: Option<Beat>,
    /// Since the span began: the clocks then, whole iterations, and further calls.
    opened: Option<Clocks>,
    iterations: u64,
    calls: usize,
    shortest: u64,
    searches: u64,
    next_search: u64,
}

impl Findings {
    /// The loop that took the most time, among those that were still running near the end.
    pub fn current(&self) -> Option<&Loop> {
        let latest = self.loops.iter().map(|found| found.recent().end).max()?;
        self.loops.iter().find(|found| {
            let recent = found.recent();
            (latest - recent.end) as f64 <= 2.0 * recent.ticks_per_iteration()
        })
    }
}

impl Metronome {
    /// Spans are to last at least this many ticks.
    pub fn set_shortest(&mut self, ticks: u64) {
        self.shortest = ticks;
    }

    /// Takes a call that came by the nest's path `leaf` and lasted from `start` to `end`. Returns the
    /// iterations that end with it, if there are enough for a span. `now` only times a search.
    #[inline]
    pub fn push(
        &mut self,
        sample: Sample,
        leaf: u32,
        [start, end]: [u64; 2],
        now: impl Fn() -> u64,
    ) -> Option<Span> {
        self.clocks.advance(start, end);
        if sample.nature == Nature::Poll {
            return None;
        }
        self.detector.push(sample, self.clocks);
        self.nest.push(leaf, self.clocks);
        self.calls += 1;
        let span = match self.beat {
            Some(Beat::Header(node)) if self.nest.has_just_entered(node) => self.count(),
            Some(Beat::Period(calls)) if self.calls == calls => self.count(),
            _ => None,
        };
        if end >= self.next_search { self.search(now).or(span) } else { span }
    }

    fn count(&mut self) -> Option<Span> {
        self.calls = 0;
        let Some(opened) = self.opened else {
            self.opened = Some(self.clocks);
            return None;
        };
        self.iterations += 1;
        (self.clocks.elapsed - opened.elapsed >= self.shortest).then(|| {
            self.opened = Some(self.clocks);
            let iterations = std::mem::take(&mut self.iterations);
            Span { iterations, ..Span::between(opened, self.clocks) }
        })
    }

    /// Returns the latest iterations of a loop with another beat than before.
    #[cold]
    fn search(&mut self, now: impl Fn() -> u64) -> Option<Span> {
        let began = now();
        let findings = self.detector.findings();
        let found = match self.nest.current(&findings).filter(|level| !level.is_by_period) {
            Some(level) => level.timeline.last().map(|&last| (Beat::Header(level.header), last)),
            None => findings.current().map(|found| (Beat::Period(found.period), found.recent())),
        };
        let ended = now();
        self.searches += 1;
        let thrift = (LEAST_THRIFT * self.searches).min(MOST_THRIFT);
        self.next_search = ended + ended.saturating_sub(began) * thrift;
        let (beat, latest) = found.unzip();
        if std::mem::replace(&mut self.beat, beat) == beat {
            return None;
        }
        // A period may start anywhere, and a header's first beat only opens a span.
        self.opened = matches!(beat, Some(Beat::Period(_))).then_some(self.clocks);
        (self.iterations, self.calls) = (0, 0);
        latest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For ten call sites in one function.
    fn metronome() -> Metronome {
        let mut metronome = Metronome::default();
        (0..10).for_each(|_| metronome.nest.add(0, false));
        metronome
    }

    /// Runs a loop whose calls each take 10 ticks and follow `work` ticks. Returns its spans.
    fn run(metronome: &mut Metronome, body: &[u16], iterations: usize, work: u64) -> Vec<Span> {
        let calls = body.iter().cycle().take(body.len() * iterations);
        let push = |&call: &u16| {
            let start = metronome.clocks.elapsed + work;
            let sample =
                Sample { call, nature: Nature::Plain, peer: 0, buffer: 0, site: call.into() };
            metronome.push(sample, call.into(), [start, start + 10], || start + 10)
        };
        calls.filter_map(push).collect()
    }

    #[test]
    fn spans_are_whole_iterations_of_the_loop_that_runs_now() {
        let mut metronome = metronome();
        assert!(run(&mut metronome, &[7, 8], 1, 500).is_empty());
        let spans = run(&mut metronome, &[1, 2, 3], 20, 30);
        assert!(spans.len() >= 17);
        assert!(
            spans.iter().all(|s| (s.ticks_per_iteration(), s.share_in_calls()) == (120.0, 0.25))
        );

        metronome.set_shortest(100);
        let last = *run(&mut metronome, &[4, 5], 30, 10).last().unwrap();
        assert_eq!((last.iterations, last.ticks, last.ticks_in_calls), (3, 120, 60));
    }

    #[test]
    fn a_step_whose_solver_varies_is_one_iteration() {
        let (mut metronome, mut random) = (metronome(), fastrand::Rng::with_seed(3));
        for step in 0..40 {
            let body = [vec![1], [2, 3].repeat(random.usize(5..30)), vec![4]].concat();
            let spans = run(&mut metronome, &body, 1, 30);
            assert!(step < 5 || spans.len() == 1 && spans[0].ticks >= 12 * 40, "{step}: {spans:?}");
        }
    }
}
