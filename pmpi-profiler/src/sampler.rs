//! Samples what the thread that called `MPI_Init` does between its calls.
//!
//! While it runs, a timer of its CPU time sends it SIGPROF, whose handler takes a snapshot. That timer
//! never wakes it, so the profiler's own thread looks whether it sleeps, and unwinds both kinds.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use pmrt_stacks::own::{CallTree, Snapshot, Tracer, Watched};

use crate::session::{self, Session};
use crate::signals;

/// The CPU time between signals and the time between looks: at first, and after [`SHORT_RUN`].
const AT_FIRST: [Duration; 2] = [Duration::from_millis(4), Duration::from_millis(8)];
const LATER: [Duration; 2] = [Duration::from_millis(13), Duration::from_millis(41)];
const SHORT_RUN: Duration = Duration::from_secs(1);
const SLOTS: usize = 8;

/// For each node, the seconds of the samples that ended there.
pub struct Samples {
    pub tree: CallTree,
    pub seconds: Vec<f64>,
}

pub struct Sampler {
    thread: Watched,
    /// A `timer_t`, until it is deleted.
    timer: Mutex<Option<usize>>,
    period_nanos: AtomicU64,
    /// Each with the nanoseconds that it stands for, and 0 if it is free.
    slots: [Mutex<(Snapshot, u64)>; SLOTS],
    tally: Mutex<Tally>,
}

struct Tally {
    tracer: Tracer,
    seconds: Vec<f64>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_ours(handler: usize) -> bool {
    handler == handle as *const () as usize
}

impl Sampler {
    /// `None` if the program, or another profiler, has a use for the signal.
    pub fn of_this_thread() -> Option<Sampler> {
        let thread = Watched::this_thread()?;
        (signals::action(libc::SIGPROF).sa_sigaction == libc::SIG_DFL).then_some(())?;
        let mut timer = ptr::null_mut();
        // SAFETY: all zeros is a valid event, and the call writes only the timer.
        let status = unsafe {
            let mut event: libc::sigevent = mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGPROF);
            event.sigev_notify_thread_id = libc::syscall(libc::SYS_gettid) as c_int;
            libc::timer_create(libc::CLOCK_THREAD_CPUTIME_ID, &mut event, &mut timer)
        };
        let (period_nanos, slots) = Default::default();
        let tally = Mutex::new(Tally { tracer: Tracer::new(|_| false), seconds: Vec::new() });
        let timer = Mutex::new(Some(timer.expose_provenance()));
        (status == 0).then_some(Sampler { thread, timer, period_nanos, slots, tally })
    }

    pub fn start(&'static self) {
        if pmrt_nanos::spawn_quiet("pmrt-sampler", || self.serve()).is_ok() {
            let mut action = signals::action(libc::SIGPROF);
            action.sa_sigaction = handle as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            signals::install(libc::SIGPROF, &action);
            self.set_period(AT_FIRST[0]);
        }
    }

    fn set_period(&self, period: Duration) {
        self.period_nanos.store(period.as_nanos() as u64, Relaxed);
        let time = libc::timespec { tv_sec: 0, tv_nsec: period.subsec_nanos().into() };
        let setting = libc::itimerspec { it_interval: time, it_value: time };
        if let Some(timer) = *locked(&self.timer) {
            // SAFETY: the timer exists.
            unsafe { libc::timer_settime(timer as libc::timer_t, 0, &setting, ptr::null_mut()) };
        }
    }

    pub fn stop(&self) {
        if let Some(timer) = locked(&self.timer).take() {
            // SAFETY: the timer exists, and is forgotten.
            unsafe { libc::timer_delete(timer as libc::timer_t) };
        }
    }

    fn serve(&self) {
        let (began, mut pace, mut asleep) = (Instant::now(), AT_FIRST, Snapshot::default());
        loop {
            let before = Instant::now();
            std::thread::sleep(pace[1]);
            let Some(session) = session::current() else { return };
            let interval = before.elapsed().min(4 * pace[1]);
            if session.is_computing() && self.thread.asleep(&mut asleep) && session.is_computing() {
                locked(&self.tally).add(&self.thread, &asleep, interval.as_secs_f64());
            }
            drop(self.drain());
            // The program may have come to want the signal.
            if !is_ours(signals::action(libc::SIGPROF).sa_sigaction) {
                self.stop();
            }
            if pace == AT_FIRST && began.elapsed() >= SHORT_RUN {
                pace = LATER;
                self.set_period(pace[0]);
            }
        }
    }

    fn drain(&self) -> MutexGuard<'_, Tally> {
        let mut tally = locked(&self.tally);
        for mut slot in self.slots.iter().filter_map(|slot| slot.try_lock().ok()) {
            let nanos = mem::take(&mut slot.1);
            if nanos > 0 {
                tally.add(&self.thread, &slot.0, nanos as f64 * 1e-9);
            }
        }
        tally
    }

    pub fn samples(&self) -> Samples {
        let tally = self.drain();
        Samples { tree: tally.tracer.tree().clone(), seconds: tally.seconds.clone() }
    }

    /// Safe in a signal handler: it neither waits nor allocates.
    fn take(&self, periods: u64, context: &libc::ucontext_t) {
        let mut slots = self.slots.iter().filter_map(|slot| slot.try_lock().ok());
        if let Some(mut slot) = slots.find(|slot| slot.1 == 0) {
            self.thread.interrupted(context, &mut slot.0);
            slot.1 = periods * self.period_nanos.load(Relaxed);
        }
    }
}

impl Tally {
    fn add(&mut self, thread: &Watched, snapshot: &Snapshot, seconds: f64) {
        let node = self.tracer.path_of(thread, snapshot);
        self.seconds.resize(self.tracer.tree().nodes().len(), 0.0);
        self.seconds[node as usize] += seconds;
    }
}

/// How the kernel's `siginfo_t` starts for a timer.
#[repr(C)]
struct Expiry {
    signal_errno_code: [c_int; 4],
    timer: c_int,
    overrun: c_int,
}

extern "C" fn handle(_signal: c_int, info: &Expiry, context: *mut c_void) {
    let is_wanted =
        |session: &&Session| session.is_computing() && info.signal_errno_code[2] == libc::SI_TIMER;
    let Some(sampler) = session::current().filter(is_wanted).and_then(|it| it.sampler.as_ref())
    else {
        return;
    };
    // SAFETY: the kernel passes the interrupted context, and `errno` is this thread's.
    unsafe {
        let errno = *libc::__errno_location();
        sampler.take(1 + info.overrun.max(0) as u64, &*context.cast());
        *libc::__errno_location() = errno;
    }
}
