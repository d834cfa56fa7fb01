//! The figures of one loop, in space that does not grow with its iterations.

use crate::sample::{Shape, mix};

/// The most spans in a timeline. Even, since they merge in pairs.
const TIMELINE: usize = 128;
/// The iterations that count as recent.
const RECENT: usize = 16;

/// Some iterations, summed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub iterations: u64,
    pub ticks: u64,
    pub ticks_in_calls: u64,
    /// When the last of them ended.
    pub end: u64,
}

impl Span {
    fn then(self, later: Span) -> Span {
        Span {
            iterations: self.iterations + later.iterations,
            ticks: self.ticks + later.ticks,
            ticks_in_calls: self.ticks_in_calls + later.ticks_in_calls,
            end: self.end.max(later.end),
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
    timeline: Vec<Span>,
    iterations_per_span: u64,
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
            timeline: Vec::new(),
            iterations_per_span: 1,
            recent: [Span::default(); RECENT],
        }
    }

    /// Counts an iteration. The first after other work has no time, for nothing marks its start.
    pub(crate) fn count(&mut self, timed: Option<Span>) {
        self.iterations += 1;
        let Some(iteration) = timed else { return };
        self.recent[self.iterations as usize % RECENT] = iteration;
        let room = self.iterations_per_span;
        if let Some(last) = self.timeline.last_mut().filter(|last| last.iterations < room) {
            *last = last.then(iteration);
            return;
        }
        if self.timeline.len() == TIMELINE {
            self.timeline = self.timeline.chunks(2).map(sum).collect();
            self.iterations_per_span *= 2;
        }
        self.timeline.push(iteration);
    }

    /// The timed iterations in order, in at most 128 spans.
    pub fn timeline(&self) -> &[Span] {
        &self.timeline
    }

    /// All timed iterations.
    pub fn whole(&self) -> Span {
        sum(&self.timeline)
    }

    /// The last 16 iterations.
    pub fn recent(&self) -> Span {
        sum(&self.recent)
    }
}

fn sum(spans: &[Span]) -> Span {
    spans.iter().copied().fold(Span::default(), Span::then)
}
