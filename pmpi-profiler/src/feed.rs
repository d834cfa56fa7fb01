//! Feeds the resource manager with each rank's iteration time and share in MPI.
//!
//! Under `pmrun --balance dpb` a [`Metronome`] does that as iterations end, profile or no profile.
//! Otherwise a thread looks at the profile now and then, which adds nothing to a call.

use std::ffi::c_int;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use pmrt_nanos::Member;
use pmrt_period::{Metronome, Sample, Span};
use pmrt_sched_protocol::{Balance, Kin, Pace, Role};

use crate::entry::Frame;
use crate::function::{Function, Peer};
use crate::record::{Clock, Paths};
use crate::session::{self, Session};

/// The time between looks at the profile starts at this and doubles.
const FIRST_LOOK: Duration = Duration::from_millis(50);
const LONGEST_INTERVAL: Duration = Duration::from_millis(800);
/// It is also at least this many times what the last look took.
const THRIFT: u32 = 1000;
/// A report covers at least this many seconds. While the allocation stands, they grow by half each time.
const SHORTEST_REPORT: f64 = 0.001;
const LONGEST_REPORT: f64 = 0.1;

static LIVE: OnceLock<Live> = OnceLock::new();

struct Live {
    clock: Clock,
    state: Mutex<State>,
}

struct State {
    metronome: Metronome,
    paths: Paths,
    /// The allocation at the last report, and the seconds that the next is to cover.
    cpus: usize,
    seconds: f64,
}

/// After `MPI_Init`. Collective if there is a profile.
#[inline(never)]
pub fn begin() {
    if Balance::inherited() == Some(Balance::Dpb) {
        let Ok(member) = Member::get_or_make() else { return };
        member.keep_enrolled(Role::Runtime, None, None);
        let (metronome, paths) = Default::default();
        let state = State { metronome, paths, cpus: 0, seconds: 0.0 };
        LIVE.get_or_init(|| Live { clock: Clock::new(), state: Mutex::new(state) });
    } else if let Some(session) = session::current() {
        let password = session.mpi.agree(RandomState::new().hash_one(std::process::id())) as u32;
        if let Ok(member) = Member::get_or_make() {
            let _ =
                pmrt_nanos::spawn_quiet("pmrt-feed", move || observe(session, member, password));
        }
    }
}

/// Makes a thread's outermost call.
#[inline]
pub fn around(
    index: usize,
    function: &Function,
    frame: &Frame,
    call: impl Fn(&Frame) -> c_int,
) -> c_int {
    let Some(live) = LIVE.get() else { return call(frame) };
    let start = live.clock.now();
    let code = call(frame);
    let _ = std::panic::catch_unwind(|| live.note(index, function, frame, start));
    code
}

impl Live {
    #[inline(never)]
    fn note(&self, index: usize, function: &Function, frame: &Frame, start: u64) {
        let end = self.clock.now();
        let Ok(mut state) = self.state.try_lock() else { return };
        let Some(member) = Member::get() else { return };
        let state = &mut *state;
        let peer = match function.peer {
            Peer::None => 0,
            Peer::To(place) | Peer::From(place) | Peer::Root(place) => frame.int(place),
        };
        let traced = state.paths.trace(index, frame, &mut state.metronome.nest);
        let (call, nature, site) = (index as u16, function.nature, traced.site);
        let sample = Sample { call, nature, peer, buffer: 0, site };
        let cpus = member.seat().cpus();
        if cpus != state.cpus {
            // What has been measured since the last report is of no use.
            (state.cpus, state.seconds) = (cpus, 0.0);
            state.metronome.set_shortest(0);
        }
        if let Some(span) =
            state.metronome.push(sample, traced.known, [start, end], || self.clock.now())
        {
            member.keep_enrolled(Role::Runtime, None, None);
            let tick = self.clock.seconds_per_tick();
            report(member, span, tick);
            state.seconds = (1.5 * state.seconds).clamp(SHORTEST_REPORT, LONGEST_REPORT);
            let shortest = (state.seconds / tick) as u64;
            state.metronome.set_shortest(shortest);
        }
    }
}

fn observe(session: &Session, member: &'static Member, password: u32) {
    let (mut interval, mut cost) = (FIRST_LOOK, Duration::ZERO);
    let mut earlier = None;
    loop {
        std::thread::sleep(interval.max(cost * THRIFT));
        interval = (2 * interval).min(LONGEST_INTERVAL);
        if session::current().is_none() {
            return member.leave();
        }
        let kin = pmrt_nanos::launcher().is_none().then_some(Kin::Password(password));
        member.keep_enrolled(Role::Observer, kin, Some(session.rank));
        if member.is_tied() {
            let began = Instant::now();
            if let Some(span) = recent_iterations(session, &mut earlier) {
                report(member, span, session.clock.seconds_per_tick());
            }
            // Time in which this thread had no CPU must not silence it for long.
            cost = began.elapsed().min(2 * cost + Duration::from_micros(100));
        }
    }
}

/// Of the loop that runs now. `earlier` is the loop of the last look, with all its iterations by then.
fn recent_iterations(session: &Session, earlier: &mut Option<(u32, Span)>) -> Option<Span> {
    let (detector, nest) = session.loops();
    let periods = detector.finish();
    let Some(level) = nest.current(&periods) else { return Some(periods.current()?.recent()) };
    let whole = Span::sum(&level.timeline);
    match earlier.replace((level.header, whole)) {
        Some((header, before)) if header == level.header => Some(whole.since(before)),
        _ => level.timeline.last().copied(),
    }
}

fn report(member: &Member, span: Span, tick: f64) {
    if span.iterations > 0 && member.seat().is_self_timed.load(Relaxed) == 0 {
        let iteration_s = Some(span.ticks_per_iteration() * tick);
        member
            .seat()
            .set_pace(Pace { iteration_s, mpi_percent: Some(100.0 * span.share_in_calls()) });
        member.close_report();
    }
}
