//! The figures of one loop, in space that does not grow with its iterations.

use serde::{Deserialize, Serialize};

use crate::sample::{Clocks, Shape, mix};

/// The most spans in a timeline. Even, since they merge in pairs.
const TIMELINE: usize = 128;
/// The iterations that count as recent.
const RECENT: usize = 16;

/// Some iterations, summed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Span {
    pub iterations: u64,
    pub ticks: u64,
    pub ticks_in_calls: u64,
    /// When the last of them ended.
    pub end: u64,
}

impl Span {
    /// One iteration.
    #[inline]
    pub(crate) fn between(before: Clocks, after: Clocks) -> Span {
        Span {
            iterations: 1,
            ticks: after.elapsed.saturating_sub(before.elapsed),
            ticks_in_calls: after.in_calls.saturating_sub(before.in_calls),
            end: after.elapsed,
        }
    }

    #[inline]
    pub(crate) fn then(self, later: Span) -> Span {
        Span {
            iterations: self.iterations + later.iterations,
            ticks: self.ticks + later.ticks,
            ticks_in_calls: self.ticks_in_calls + later.ticks_in_calls,
            end: self.end.max(later.end),
        }
    }

    pub fn sum(spans: &[Span]) -> Span {
        spans.iter().copied().fold(Span::default(), Span::then)
    }

    /// Without its first iterations, which were `earlier`.
    pub fn since(self, earlier: Span) -> Span {
        Span {
            iterations: self.iterations.saturating_sub(earlier.iterations),
            ticks: self.ticks.saturating_sub(earlier.ticks),
            ticks_in_calls: self.ticks_in_calls.saturating_sub(earlier.ticks_in_calls),
            end: self.end,
        }
    }

    pub fn ticks_per_iteration(&self) -> f64 {
        self.ticks as f64 / self.iterations.max(1) as f64
    }

    /// From 0 to 1.
    pub fn share_in_calls(&self) -> f64 {
        (self.ticks_in_calls as f64 / self.ticks.max(1) as f64).min(1.0)
    }
}

/// Iterations in order, in spans that grow longer as the run does.
#[derive(Clone, Debug, Default)]
pub(crate) struct Timeline {
    open: Span,
    /// A span has two to this power of iterations.
    doublings: u32,
    closed: Vec<Span>,
}

impl Timeline {
    #[inline]
    pub fn push(&mut self, iteration: Span) {
        self.open = self.open.then(iteration);
        if self.open.iterations >> self.doublings != 0 {
            self.close();
        }
    }

    #[cold]
    fn close(&mut self) {
        self.closed.push(std::mem::take(&mut self.open));
        if self.closed.len() == TIMELINE {
            self.closed = self.closed.chunks(2).map(Span::sum).collect();
            self.doublings += 1;
        }
    }

    pub fn spans(&self) -> Vec<Span> {
        let open = Some(self.open).filter(|open| open.iterations > 0);
        self.closed.iter().copied().chain(open).collect()
    }

    pub fn whole(&self) -> Span {
        Span::sum(&self.closed).then(self.open)
    }
}

/// A sequence of calls that repeats. One that comes back after another phase is the same loop.
#[derive(Clone, Debug)]
pub struct Loop {
    /// Calls in one iteration.
    pub period: usize,
    pub iterations: u64,
    /// The site of an iteration's first call.
    pub site: u32,
    /// When its first call ended.
    pub start: u64,
    pub(crate) identity: u64,
    timeline: Timeline,
    recent: [Span; RECENT],
}

/// Tells loops apart, whichever of its calls a body starts with.
pub(crate) fn identity(body: &[Shape]) -> u64 {
    let pairs = body.iter().zip(body.iter().cycle().skip(1));
    let sum = pairs.map(|(&a, &b)| mix(mix(a.into(), 1), b.into())).fold(0, u32::wrapping_add);
    (body.len() as u64) << 32 | u64::from(sum)
}

impl Loop {
    pub(crate) fn new(body: &[Shape], site: u32, start: u64) -> Loop {
        Loop {
            period: body.len(),
            iterations: 0,
            site,
            start,
            identity: identity(body),
            timeline: Timeline::default(),
            recent: [Span::default(); RECENT],
        }
    }

    /// Counts an iteration. The first after other work has no time, for nothing marks its start.
    pub(crate) fn count(&mut self, timed: Option<Span>) {
        self.iterations += 1;
        let Some(iteration) = timed else { return };
        self.recent[self.iterations as usize % RECENT] = iteration;
        self.timeline.push(iteration);
    }

    /// The timed iterations in order, in at most 128 spans.
    pub fn timeline(&self) -> Vec<Span> {
        self.timeline.spans()
    }

    /// All timed iterations.
    pub fn whole(&self) -> Span {
        self.timeline.whole()
    }

    /// The last 16 iterations.
    pub fn recent(&self) -> Span {
        Span::sum(&self.recent)
    }
}
