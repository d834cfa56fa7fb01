//! Times iterations as they end, for a caller that acts on them.
//!
//! Once the period is known, any so many calls in a row are a whole iteration, wherever the loop
//! begins. So calls are only counted, and the detector is asked again as often as is cheap.

use crate::{Clocks, Detector, Findings, Loop, Nature, Sample, Span};

/// Searching may take one part in so many of the time: at first the least, and in the end the most.
const LEAST_THRIFT: u64 = 20;
const MOST_THRIFT: u64 = 500;

#[derive(Default)]
pub struct Metronome {
    detector: Detector,
    clocks: Clocks,
    /// 0 while there is none.
    period: usize,
    /// Since the span began: the clocks then, whole iterations, and further calls.
    opened: Clocks,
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

    /// Takes a call that lasted from `start` to `end`. Returns the iterations that end with it, if
    /// there are enough for a span. `now` is asked only to time a search.
    #[inline]
    pub fn push(
        &mut self,
        sample: Sample,
        start: u64,
        end: u64,
        now: impl Fn() -> u64,
    ) -> Option<Span> {
        self.clocks.in_calls += end.saturating_sub(start.max(self.clocks.elapsed));
        self.clocks.elapsed = self.clocks.elapsed.max(end);
        if sample.nature == Nature::Poll {
            return None;
        }
        self.detector.push(sample, self.clocks);
        self.calls += 1;
        if self.calls == self.period {
            (self.iterations, self.calls) = (self.iterations + 1, 0);
        }
        let is_over = self.calls == 0 && self.clocks.elapsed - self.opened.elapsed >= self.shortest;
        let span = is_over.then(|| self.close());
        if end >= self.next_search { self.search(now).or(span) } else { span }
    }

    fn close(&mut self) -> Span {
        let (opened, Clocks { elapsed, in_calls }) = (self.opened, self.clocks);
        let iterations = std::mem::take(&mut self.iterations);
        (self.opened, self.calls) = (self.clocks, 0);
        let (ticks, ticks_in_calls) = (elapsed - opened.elapsed, in_calls - opened.in_calls);
        Span { iterations, ticks, ticks_in_calls, end: elapsed }
    }

    /// Returns the latest iterations of a loop with another period than before.
    #[cold]
    fn search(&mut self, now: impl Fn() -> u64) -> Option<Span> {
        let began = now();
        let findings = self.detector.findings();
        let ended = now();
        self.searches += 1;
        let thrift = (LEAST_THRIFT * self.searches).min(MOST_THRIFT);
        self.next_search = ended + ended.saturating_sub(began) * thrift;
        let found = findings.current();
        let period = found.map_or(0, |found| found.period);
        if std::mem::replace(&mut self.period, period) == period {
            return None;
        }
        self.close();
        found.map(Loop::recent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a loop whose calls each take 10 ticks and follow `work` ticks. Returns its spans.
    fn run(metronome: &mut Metronome, body: &[u16], iterations: usize, work: u64) -> Vec<Span> {
        let calls = body.iter().cycle().take(body.len() * iterations);
        let push = |&call: &u16| {
            let start = metronome.clocks.elapsed + work;
            let sample =
                Sample { call, nature: Nature::Plain, peer: 0, buffer: 0, site: call.into() };
            metronome.push(sample, start, start + 10, || start + 10)
        };
        calls.filter_map(push).collect()
    }

    #[test]
    fn spans_are_whole_iterations_of_the_loop_that_runs_now() {
        let mut metronome = Metronome::default();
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
}
