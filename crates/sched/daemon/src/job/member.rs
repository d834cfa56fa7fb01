//! One process of a job: what its threads do, and whether the daemon has stopped it.

use std::fs::File;
use std::time::Duration;

use nix::sys::signal::Signal;
use pmrt_sched::{Activity, Load};

use super::exposure::Exposure;
use super::tracer::Tracer;
use crate::process::{self, Stat, State, Usage};

/// The kernel books a running thread's time once a tick, which usually lasts this long.
const TICK: Duration = Duration::from_millis(4);
/// A process that is runnable for less than one part in so many is left alone when its job is held.
/// It costs the others little.
const LIGHT: u32 = 4;

pub struct GangProcess {
    pub pid: u32,
    pub threads: Vec<Thread>,
    stopped: bool,
    /// They hold those threads that compute, in a process that cannot be stopped as a whole.
    tracers: Vec<Tracer>,
}

pub struct Thread {
    pub id: u32,
    /// Kept open, they never describe a later thread with the same id.
    stat: File,
    schedstat: Option<File>,
    seen: Sight,
    exposure: Exposure,
    /// It was stopped by a tracer at the last two looks, and has not run between them.
    pub checking: bool,
    /// The sights at which the current windows of `load` and of `is_busy` began.
    measured: Sight,
    swept: Option<Sight>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Sight {
    state: State,
    usage: Usage,
}

impl GangProcess {
    pub fn new(pid: u32) -> GangProcess {
        GangProcess { pid, threads: Vec::new(), stopped: false, tracers: Vec::new() }
    }

    pub fn find_new_threads(&mut self) {
        let mut ids = process::threads(self.pid);
        ids.retain(|&id| !self.threads.iter().any(|thread| thread.id == id));
        self.threads.extend(ids.into_iter().filter_map(|id| Thread::open(self.pid, id)));
    }

    /// Looks at each thread. Returns whether the process still exists.
    pub fn look(&mut self) -> bool {
        if !self.stopped {
            self.threads.retain_mut(|thread| thread.look().is_some());
            let mut held = self.tracers.iter().flat_map(|tracer| &tracer.threads);
            let lives = |id: &u32| {
                let found = self.threads.iter_mut().find(|thread| thread.id == *id);
                found.is_some_and(|thread| {
                    thread.checking = false;
                    thread.seen.state != State::Ended
                })
            };
            if !held.all(lives) {
                // Its parent cannot collect it while it is traced.
                self.release_threads();
            }
        }
        !self.threads.is_empty()
    }

    /// Whether it would be on a CPU if it could.
    pub fn wants_a_cpu(&self) -> bool {
        self.stopped || self.has_held_threads() || self.any_thread(State::Runnable)
    }

    /// Whether it has kept a CPU busy during the `window` since this was last asked, and still does.
    pub fn is_busy(&mut self, window: Duration) -> bool {
        let runnable = |thread: &mut Thread| {
            let before = thread.swept.replace(thread.seen);
            before.map_or(Duration::ZERO, |before| thread.activity(before, window).runnable)
        };
        let runnable: Duration = self.threads.iter_mut().map(runnable).sum();
        self.any_thread(State::Runnable) && runnable * LIGHT >= window
    }

    /// Takes it off the CPUs as far as it would not notice. Returns whether anything was stopped.
    pub fn preempt(&mut self, may_trace: bool) -> bool {
        // A stop reaches threads born since the last muster too.
        self.find_new_threads();
        let (mut computing, mut is_exposed) = (Vec::new(), self.has_held_threads());
        for Thread { id, seen, exposure, schedstat, .. } in &mut self.threads {
            let is_newborn = schedstat.is_some() && seen.usage == Usage::default();
            match seen.state {
                State::Runnable if !is_newborn && exposure.allows_stop_in_run(seen.usage) => {
                    computing.push(*id)
                }
                State::Asleep if exposure.allows_stop_in_sleep() => {}
                State::Runnable | State::Asleep => {
                    is_exposed = is_exposed || !exposure.is_the_runtimes()
                }
                State::Stopped | State::Traced | State::Ended => {}
            }
        }
        if !is_exposed {
            return self.stop();
        }
        let tracer = (may_trace && !self.stopped && !computing.is_empty())
            .then(|| Tracer::stop(computing))
            .flatten();
        let Some(tracer) = tracer else {
            log::trace!(target: "sched", "process {} would notice a stop, and goes on", self.pid);
            return false;
        };
        log::debug!(target: "sched", "stopping threads {:?} of process {}", tracer.threads, self.pid);
        let held = self.threads.iter_mut().filter(|thread| tracer.threads.contains(&thread.id));
        held.for_each(|thread| thread.exposure.note_stop());
        self.tracers.push(tracer);
        true
    }

    pub fn has_held_threads(&self) -> bool {
        !self.tracers.is_empty()
    }

    pub fn release_threads(&mut self) {
        self.tracers.clear();
    }

    /// Returns whether it sent a signal. A process that somebody else stops or traces is theirs.
    pub fn stop(&mut self) -> bool {
        let is_ours = self.has_held_threads();
        let leave = self.stopped
            || self.any_thread(State::Stopped)
            || !is_ours && process::has_tracer(self.pid);
        if !leave {
            log::debug!(target: "sched", "stopping process {}", self.pid);
            self.threads.iter_mut().for_each(|thread| thread.exposure.note_stop());
            process::signal(self.pid, Signal::SIGSTOP);
            self.stopped = true;
            self.release_threads();
        }
        !leave
    }

    pub fn carry_on(&mut self) {
        self.release_threads();
        if std::mem::take(&mut self.stopped) {
            process::signal(self.pid, Signal::SIGCONT);
        }
    }

    fn any_thread(&self, state: State) -> bool {
        self.threads.iter().any(|thread| thread.seen.state == state)
    }
}

impl Thread {
    fn open(pid: u32, id: u32) -> Option<Thread> {
        let stat = process::thread_file(pid, id, "stat")?;
        let schedstat = process::thread_file(pid, id, "schedstat");
        let seen = Sight { state: State::Runnable, usage: Usage::default() };
        let exposure = Exposure::new(pid, id);
        Some(Thread {
            id,
            stat,
            schedstat,
            seen,
            exposure,
            checking: false,
            measured: seen,
            swept: None,
        })
    }

    fn look(&mut self) -> Option<()> {
        let usage = self.schedstat.as_ref().map_or(Some(Usage::default()), Usage::read)?;
        let has_run = usage != self.seen.usage;
        let sleeps_on = self.seen.state == State::Asleep && !has_run && usage.dispatches > 0;
        let state = if sleeps_on { State::Asleep } else { Stat::read(&self.stat)?.state };
        if state == State::Asleep && !sleeps_on {
            self.exposure.note_sleep();
        }
        self.checking = state == State::Traced && self.seen.state == State::Traced && !has_run;
        self.seen = Sight { state, usage };
        Some(())
    }

    /// Its load during the `window` since this was last asked, or else since it was born.
    pub fn load(&mut self, window: Duration) -> Load {
        let before = std::mem::replace(&mut self.measured, self.seen);
        self.activity(before, window).load()
    }

    fn activity(&self, before: Sight, window: Duration) -> Activity {
        let dispatches = self.seen.usage.dispatches.saturating_sub(before.usage.dispatches);
        let booked = self.seen.usage.runnable.saturating_sub(before.usage.runnable);
        let runnable = match (before.state, self.seen.state) {
            // It has not left its CPU or its queue. Without schedstat, this is all that we know.
            (State::Runnable, State::Runnable) if dispatches == 0 => window,
            (_, State::Runnable) => booked + booked.min(TICK),
            _ => booked,
        };
        Activity { window, runnable, dispatches }
    }
}
