//! Waiting and polling with the engine running: every blocking MPI call ends up here.

use crate::engine::requests::Request;
use crate::engine::{Engine, Goal, engine};
use crate::envelope::Envelope;
use crate::inquiry::Subject;
use crate::{runtime, task};
use pmrt_runtime::reporter::Reporter;
use pmrt_runtime::{Awaited, Progress};
use pmrt_transport::Endpoint;

/// A wait that is over when `look` gives something. `look` runs with the engine locked.
struct InEngine<F, T> {
    goal: Goal,
    subject: Subject,
    look: F,
    found: Option<T>,
}

impl<F: FnMut(&mut Engine) -> Option<T>, T> Awaited for InEngine<F, T> {
    #[inline(always)]
    fn poll(&mut self) -> Progress {
        let mut engine = engine();
        let moved = engine.progress(self.goal);
        self.found = (self.look)(&mut engine);
        drop(engine);
        if self.found.is_some() { Progress::Done } else { moved_if(task::run_woken() | moved) }
    }

    fn before_rest(&mut self) -> bool {
        engine().pull()
    }

    fn reporter(&mut self) -> Option<&mut dyn Reporter> {
        Some(&mut self.subject)
    }
}

/// A wait that is over when `look` gives something. `look` runs with the engine unlocked.
struct Beside<F, M, T> {
    subject: Subject,
    look: F,
    /// Whether the last look has changed something that the engine knows nothing of.
    has_moved: M,
    found: Option<T>,
}

impl<F: FnMut() -> Option<T>, M: Fn() -> bool, T> Awaited for Beside<F, M, T> {
    #[inline(always)]
    fn poll(&mut self) -> Progress {
        let moved = step();
        self.found = (self.look)();
        if self.found.is_some() { Progress::Done } else { moved_if(moved | (self.has_moved)()) }
    }

    fn before_rest(&mut self) -> bool {
        engine().pull()
    }

    fn reporter(&mut self) -> Option<&mut dyn Reporter> {
        Some(&mut self.subject)
    }
}

#[inline(always)]
pub(crate) fn moved_if(moved: bool) -> Progress {
    if moved { Progress::Moved } else { Progress::Stuck }
}

/// Waits for something in the engine. If that is one request, it is the `goal`.
#[inline(always)]
pub(crate) fn wait_in_engine<T>(
    goal: Option<Request>,
    look: impl FnMut(&mut Engine) -> Option<T>,
) -> T {
    wait_on(
        goal.map_or(Goal::Receives, Goal::Request),
        goal.map_or(Subject::Requests, Subject::Request),
        look,
    )
}

/// Waits for `look` to find a message that `pattern` accepts.
pub(crate) fn wait_for_match<T>(
    pattern: Envelope,
    look: impl FnMut(&mut Engine) -> Option<T>,
) -> T {
    wait_on(Goal::Receives, Subject::Probe(pattern), look)
}

#[inline(always)]
fn wait_on<T>(goal: Goal, subject: Subject, look: impl FnMut(&mut Engine) -> Option<T>) -> T {
    let mut awaited = InEngine { goal, subject, look, found: None };
    runtime::process().wait(&mut awaited);
    awaited.found.expect("the wait is over")
}

/// Looks for something in the engine once, for a call that must not block.
#[inline]
pub(crate) fn look_in_engine<T>(mut look: impl FnMut(&mut Engine) -> Option<T>) -> Option<T> {
    let process = runtime::process();
    let mut moved = false;
    let at_once = look(&mut engine());
    let found = at_once.or_else(|| {
        moved = step();
        look(&mut engine())
    });
    if moved || found.is_some() {
        process.polled_with_success();
    } else {
        polled_in_vain();
    }
    found
}

/// Keeps messages and non-blocking operations moving until `look` gives something.
///
/// What `look` sees may change through the engine, through a handler of active messages, or in shared
/// memory. Whoever changes shared memory, another thread of this process too, then calls [`wake`].
#[inline]
pub fn wait_for<T>(look: impl FnMut() -> Option<T>) -> T {
    work_until(look, || false)
}

/// [`wait_for`], for a `look` that works in shared memory. `has_moved` says whether it has since last asked.
#[inline(always)]
pub(crate) fn work_until<T>(
    mut look: impl FnMut() -> Option<T>,
    has_moved: impl Fn() -> bool,
) -> T {
    let process = runtime::process();
    if let Some(found) = look() {
        process.pass_gate();
        return found;
    }
    let mut awaited = Beside { subject: Subject::Other, look, has_moved, found: None };
    process.wait(&mut awaited);
    awaited.found.expect("the wait is over")
}

#[inline]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    wait_for(|| holds().then_some(()));
}

/// Makes `peer` look again at what it waits for.
#[inline]
pub fn wake(peer: Endpoint) {
    runtime::process().wake(peer);
}

/// Does what can be done without blocking. Returns whether anything happened.
#[inline]
pub fn step() -> bool {
    let moved = engine().progress(Goal::Everything);
    task::run_woken() | moved
}

/// For a call that only looks, after a [`step`]: it found nothing, so a loop of them may give way.
#[inline]
pub fn polled_in_vain() {
    runtime::process().polled_in_vain(|| engine().pull(), || engine().has_frame());
}
