//! A thread in each rank that leaves a report behind if the run never reaches `MPI_Finalize`.
//!
//! MPI is of no use then, so scribes meet in a directory beside the report. Each saves its part
//! there from time to time, and rank 0's joins them, which is what survives a SIGKILL. The first
//! scribe to learn of an early end creates the file `ending`. The others see it and save their last
//! parts; it joins those and removes the directory, which tells them that they may die.

use std::ffi::c_int;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{io, mem, ptr};

use crate::report::{self, Draft};
use crate::session::Session;
use crate::signals;

/// How often a scribe looks for the file `ending`.
const GLANCE: Duration = Duration::from_millis(200);
/// The time between saves starts at this and doubles.
const FIRST_SAVE: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(16);
/// It is also at least this many times what the last save took.
const THRIFT: u32 = 400;
/// How long the last parts are awaited. Launchers follow SIGTERM with SIGKILL after about a second.
const LAST_PARTS: Duration = Duration::from_millis(600);
/// How long the end of a process is put off at most.
const GRACE: Duration = Duration::from_secs(5);
const NAP: Duration = Duration::from_millis(5);
const ENDING: &str = "ending";

/// Why a rank ends early.
#[derive(Clone, Copy)]
pub enum Cause {
    Exit,
    Abort(c_int),
    Signal(c_int),
}

impl Cause {
    /// As one word that is never 0, for a signal handler can only store it atomically.
    fn pack(self) -> u64 {
        let (kind, number) = match self {
            Cause::Exit => (1, 0),
            Cause::Abort(code) => (2, code),
            Cause::Signal(signal) => (3, signal),
        };
        kind << 32 | u64::from(number as u32)
    }

    fn unpack(word: u64) -> Option<Cause> {
        let causes = [Cause::Exit, Cause::Abort(word as c_int), Cause::Signal(word as c_int)];
        causes.into_iter().find(|cause| cause.pack() == word)
    }

    fn words(self, rank: usize) -> String {
        match self {
            Cause::Exit => format!("rank {rank} exited without MPI_Finalize"),
            Cause::Abort(code) => format!("rank {rank} called MPI_Abort with code {code}"),
            Cause::Signal(signal) => format!("rank {rank} got {}", signals::name(signal)),
        }
    }
}

pub struct Scribe {
    directory: PathBuf,
    thread: OnceLock<Thread>,
    cause: AtomicU64,
    /// The thread that was signalled has gone on, so the scribe ends the process.
    must_kill: AtomicBool,
    wants_save: AtomicBool,
    concluded: AtomicBool,
    /// Held while the scribe writes.
    dismissed: Mutex<bool>,
}

fn wait_until(limit: Duration, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() && start.elapsed() < limit {
        thread::sleep(NAP);
    }
}

impl Scribe {
    pub fn new(directory: PathBuf) -> Scribe {
        let (thread, cause, must_kill, wants_save, concluded, dismissed) = Default::default();
        Scribe { directory, thread, cause, must_kill, wants_save, concluded, dismissed }
    }

    /// Returns whether the thread could be started. It takes none of the program's signals.
    pub fn start(session: &'static Session) -> bool {
        // A failure shows when the report is written.
        let _ = fs::create_dir_all(&session.scribe.directory);
        let builder = thread::Builder::new().name("pmrt-profiler".into());
        // SAFETY: the sets are valid, and the mask is restored.
        let spawned = unsafe {
            let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            let spawned = builder.spawn(|| session.scribe.serve(session));
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
            spawned
        };
        spawned.is_ok_and(|handle| session.scribe.thread.set(handle.thread().clone()).is_ok())
    }

    fn wake(&self) {
        self.thread.get().inspect(|thread| thread.unpark());
    }

    pub fn save_now(&self) {
        self.wants_save.store(true, Release);
        self.wake();
    }

    /// Returns when the report is written, or late. Safe in a signal handler.
    pub fn conclude(&self, cause: Cause) {
        self.cause.store(cause.pack(), Release);
        self.wake();
        wait_until(GRACE, || self.concluded.load(Acquire) || self.thread.get().is_none());
    }

    /// Returns at once. Safe in a signal handler.
    pub fn conclude_and_die(&self, signal: c_int) {
        self.must_kill.store(true, Release);
        self.cause.store(Cause::Signal(signal).pack(), Release);
        self.wake();
    }

    /// All ranks are in `MPI_Finalize`. Once this returns the scribe writes nothing more.
    pub fn dismiss(&self) {
        *self.dismissed.lock().unwrap_or_else(PoisonError::into_inner) = true;
        let _ = fs::remove_dir_all(&self.directory);
    }

    fn serve(&self, session: &Session) {
        let (mut interval, mut due) = (FIRST_SAVE, Instant::now() + FIRST_SAVE);
        let mut has_answered = false;
        loop {
            thread::park_timeout(GLANCE);
            let dismissed = self.dismissed.lock().unwrap_or_else(PoisonError::into_inner);
            let start = Instant::now();
            if let Some(cause) = Cause::unpack(self.cause.swap(0, Acquire)) {
                if !*dismissed && !self.concluded.load(Acquire) {
                    self.end(session, cause);
                }
                self.concluded.store(true, Release);
                if let (Cause::Signal(signal), true) = (cause, self.must_kill.load(Acquire)) {
                    signals::die_of(signal);
                }
            } else if *dismissed || has_answered {
                continue;
            } else if self.directory.join(ENDING).exists() {
                has_answered = self.save(session, "last").is_ok();
            } else if self.wants_save.swap(false, Acquire) || start >= due {
                if self.save(session, "part").is_ok() && session.rank == 0 {
                    self.join(session, "it was killed or is still running".into()).save();
                }
                interval = LONGEST_INTERVAL.min(2 * interval);
                due = Instant::now() + interval.max(THRIFT * start.elapsed()).min(8 * interval);
            }
        }
    }

    fn file(&self, rank: usize, kind: &str) -> PathBuf {
        self.directory.join(format!("{rank}.{kind}"))
    }

    fn save(&self, session: &Session, kind: &str) -> io::Result<()> {
        report::replace(&self.file(session.rank, kind), &session.part())
    }

    /// The newest part of each rank that has one.
    fn join<'a>(&self, session: &'a Session, ending: String) -> Draft<'a> {
        let mut draft = Draft::new(&session.run, Some(ending));
        for rank in 0..session.run.world_size {
            let read = |kind| fs::read(self.file(rank, kind));
            draft.add(&read("last").or_else(|_| read("part")).unwrap_or_default());
        }
        draft
    }

    fn end(&self, session: &Session, cause: Cause) {
        let is_first = File::create_new(self.directory.join(ENDING)).is_ok();
        let saved = self.save(session, "last");
        if !is_first {
            // Without its directory the report has been written, or cannot be.
            if let (Err(error), false) = (saved, session.run.path(".json").exists()) {
                crate::warn(&format!("cannot write {}: {error}", self.directory.display()));
            }
            return wait_until(GRACE, || !self.directory.exists());
        }
        let mut missing = (0..session.run.world_size).peekable();
        wait_until(LAST_PARTS, || {
            while missing.next_if(|&rank| self.file(rank, "last").exists()).is_some() {}
            missing.peek().is_none()
        });
        self.join(session, cause.words(session.rank)).publish();
        // Renamed first, so that no late rank finds the directory without the file `ending`.
        let spent = self.directory.with_extension("spent");
        let _ = fs::rename(&self.directory, &spent).and_then(|()| fs::remove_dir_all(&spent));
    }
}
