//! A rank's profile from `MPI_Init` to its end.

use std::ffi::c_int;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::SystemTime;

use pmrt_base::lock::BiasedMutex;
use pmrt_base::settings::{PROFILE, PROFILE_SAMPLES, PROFILE_TRACE};
use pmrt_job::family::PARENT_PORT_VARIABLE;

use crate::entry::Frame;
use crate::function::FUNCTIONS;
use crate::intercept::shielded;
use crate::mpi::{Library, Mpi};
use crate::record::{Call, Clock, Glimpses, Recorder};
use crate::report::{Draft, Part, Run, trace};
use crate::sampler::Sampler;
use crate::scribe::{Cause, Scribe};
use crate::signals;

static SESSION: OnceLock<Session> = OnceLock::new();

pub struct Session {
    pub mpi: Mpi,
    pub clock: Clock,
    pub unfinished: Unfinished,
    pub rank: usize,
    pub run: Run,
    pub scribe: Scribe,
    pub sampler: Option<Sampler>,
    recorder: BiasedMutex<Recorder>,
    process: u32,
    /// The scheduler's statistics of the thread that called `MPI_Init`, and its wait for a CPU by then.
    run_queue: (PathBuf, f64),
    is_paused: AtomicBool,
    /// After `MPI_Finalize`, and in the child of a fork.
    over: AtomicBool,
}

/// The latest call, while it has not returned.
#[derive(Default)]
pub struct Unfinished {
    function: AtomicUsize,
    /// 0 for none.
    start: AtomicU64,
}

impl Unfinished {
    #[inline]
    pub fn begin(&self, function: usize, start: u64) {
        self.function.store(function, Relaxed);
        self.start.store(start, Relaxed);
    }
}

#[inline]
pub fn current() -> Option<&'static Session> {
    SESSION.get().filter(|session| !session.over.load(Relaxed))
}

/// Sets up a paused profile, if one is asked for. Collective.
// Inlined, its large frame would have to be probed in every call.
#[inline(never)]
pub fn begin() {
    let Some(mut prefix) = std::env::var_os(PROFILE.name).filter(|prefix| !prefix.is_empty())
    else {
        return;
    };
    let Some(mpi) = Library::get().and_then(Mpi::of) else {
        return crate::warn("this MPI has none of the ABIs of MPICH, Open MPI and the standard");
    };
    let (rank, world_size) = (mpi.rank(mpi.abi.world), mpi.size(mpi.abi.world));
    let (clock, traced, mpi_library) = (Clock::new(), PROFILE_TRACE.is_on(), mpi.version());
    let most_events = if traced { trace::events_per_rank(world_size) } else { 0 };
    let concurrent = mpi.admits_concurrent_calls();
    let glimpses = Glimpses::new(clock, mpi.agree_on_origin(), world_size);
    let recorder = BiasedMutex::new(Recorder::new(world_size, most_events, concurrent, glimpses));
    let sampler = PROFILE_SAMPLES.is_on().then(Sampler::of_this_thread).flatten();
    let process = std::process::id();
    let shared = mpi.agree(RandomState::new().hash_one(process) << 32 | u64::from(process));
    let (job, first_process) = ((shared >> 32) as u32, shared as u32);
    let statistics =
        Path::new("/proc").join(std::fs::read_link("/proc/thread-self").unwrap_or_default());
    let statistics = statistics.join("schedstat");
    if prefix.as_encoded_bytes().ends_with(b"/") {
        prefix.push("pmrt-profile");
    }
    if std::env::var_os(PARENT_PORT_VARIABLE).is_some() {
        prefix.push(format!(".spawned-{first_process}"));
    } else if mpi.was_spawned() {
        prefix.push(format!("-spawned-{job:08x}"));
    }
    let run = Run {
        prefix: std::path::absolute(&prefix).unwrap_or_else(|_| PathBuf::from(prefix)),
        traced,
        world_size,
        mpi_library,
        started_unix_seconds: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
    };
    let session = SESSION.get_or_init(|| Session {
        mpi,
        clock,
        unfinished: Unfinished::default(),
        rank,
        scribe: Scribe::new(run.path(&format!(".parts-{job:08x}"))),
        run,
        recorder,
        sampler,
        process,
        run_queue: (statistics.clone(), seconds_in_run_queue(&statistics)),
        is_paused: AtomicBool::new(true),
        over: AtomicBool::new(false),
    });
    if Scribe::start(session) {
        signals::watch();
    }
    session.sampler.iter().for_each(Sampler::start);
    // SAFETY: both functions stay loaded, since the library is never unloaded.
    unsafe {
        libc::atexit(exit_early);
        libc::pthread_atfork(None, None, Some(leave_child_alone));
    }
}

fn seconds_in_run_queue(statistics: &Path) -> f64 {
    let line = std::fs::read_to_string(statistics).unwrap_or_default();
    line.split(' ').nth(1).and_then(|word| word.parse().ok()).unwrap_or(0.0) * 1e-9
}

extern "C" fn exit_early() {
    // The child of a vfork shares this memory, and runs no fork handler.
    if let Some(session) = current().filter(|session| session.process == std::process::id()) {
        session.scribe.conclude(Cause::Exit);
    }
}

/// Takes the place of libc's, since this is how an MPI ends a process after a fatal error.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    exit_early();
    loop {
        // SAFETY: no precondition.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}

extern "C" fn leave_child_alone() {
    if let Some(session) = SESSION.get() {
        session.over.store(true, Relaxed);
    }
}

impl Session {
    pub fn forget_request(&self, frame: &Frame) {
        self.recorder.with(|recorder| recorder.forget_request(&self.mpi, frame));
    }

    /// Safe in a signal handler.
    pub fn is_recording_now(&self) -> bool {
        self.recorder.is_locked()
    }

    /// Whether the time that passes now counts as computing. Safe in a signal handler.
    pub fn is_computing(&self) -> bool {
        self.unfinished.start.load(Relaxed) == 0 && !self.is_paused.load(Relaxed)
    }

    #[inline]
    pub fn record(&self, call: &Call) {
        self.recorder.with(|recorder| {
            recorder.record(&self.mpi, call);
            self.unfinished.start.store(0, Relaxed);
        });
    }

    pub fn loops(&self) -> (pmrt_period::Detector, pmrt_period::Nest) {
        let recorder = self.recorder.visit();
        (recorder.figures().detector.clone(), recorder.figures().nest.clone())
    }

    /// The figures so far, encoded.
    pub fn part(&self) -> Vec<u8> {
        let ((figures, tree, tallies), unfinished) = {
            let recorder = self.recorder.visit();
            let since = Some(self.unfinished.start.load(Relaxed)).filter(|&start| start != 0);
            let unfinished =
                since.map(|_| FUNCTIONS[self.unfinished.function.load(Relaxed)].title());
            (recorder.snapshot(self.clock.now(), since), unfinished)
        };
        let descheduled = seconds_in_run_queue(&self.run_queue.0) - self.run_queue.1;
        let (samples, tick) =
            (self.sampler.as_ref().map(Sampler::samples), self.clock.seconds_per_tick());
        let mut part = Part::new(self.rank, figures, (&tree, &tallies), samples, tick);
        part.figures.rank.unfinished_call = unfinished.map(String::from);
        part.figures.rank.descheduled_seconds = descheduled.max(0.0);
        part.encode()
    }

    /// `MPI_Pcontrol`, with the levels that the standard suggests.
    #[inline(never)]
    pub fn control(&self, level: c_int) {
        if let 0 | 1 = level {
            self.is_paused.store(level == 0, Relaxed);
        }
        match level {
            0 => self.recorder.visit().pause(self.clock.now()),
            1 => self.recorder.visit().resume(self.clock.now()),
            2 => self.scribe.save_now(),
            _ => {}
        }
    }

    pub fn abort(&self, code: c_int) {
        self.scribe.conclude(Cause::Abort(code));
    }

    /// Writes the report of a whole run. Collective.
    #[inline(never)]
    pub fn finalize(&self) {
        self.control(0);
        self.sampler.iter().for_each(Sampler::stop);
        // The scribe stays on duty while others are awaited, for they may never come.
        // A fault in one rank's share must not keep it from the meeting, at which all others wait.
        let mut part = Vec::new();
        shielded(|| part = self.part());
        let add = |draft: &mut Draft, part: &[u8]| shielded(|| draft.add(part));
        self.mpi.collect(&part, Draft::new(&self.run, None), add, |draft| {
            self.scribe.dismiss();
            shielded(|| draft.publish());
        });
        self.scribe.dismiss();
        self.over.store(true, Relaxed);
    }
}
