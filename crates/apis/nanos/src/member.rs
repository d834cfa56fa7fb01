//! This process as one that takes part in CPU allocation.
//!
//! It is *tied* to a daemon for as long as a connection lasts. A thread of ours sleeps on that
//! connection, so that when the daemon dies the process is unbound and its parked threads go on.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use pmrt_job::JobId;
use pmrt_job::block::{JOB_VARIABLE, RANK_VARIABLE};
use pmrt_job::memory::{Mapping, Segment};
use pmrt_job::sync::Futex;
use pmrt_runtime::thread::spawn_quiet;
use pmrt_sched_protocol::seat::Seat;
use pmrt_sched_protocol::{Enrolment, Kin, QueueRequest, Reply, Request, Role};

use crate::line::{Line, PATIENCE, post};
use crate::socket::{self, because};

/// How long a `pmrun` may take to join the daemon after it has started its ranks.
const LAUNCHER_PATIENCE: Duration = Duration::from_secs(1);

static OWN: AtomicPtr<Member> = AtomicPtr::new(std::ptr::null_mut());

pub struct Member {
    segment: Segment,
    mapping: Mapping,
    enrolling: Mutex<()>,
    next_attempt: Mutex<Option<Instant>>,
    /// It is hanging up, and leaves the rest to the daemon.
    is_leaving: AtomicBool,
    /// 1 while it is tied.
    tie: Futex,
    /// The connection, or -1. It is closed only with `socket_in_use` held.
    socket: AtomicI32,
    socket_in_use: Mutex<()>,
    /// Changes when parked threads should look whether they may go on.
    pub wakes: Futex,
}

/// The `pmrun` or deputy that started this process, and the descriptor of its job block.
pub fn launcher() -> Option<(JobId, i32)> {
    let locator = std::env::var(JOB_VARIABLE).ok()?;
    let mut parts = locator.split(':');
    Some((JobId(parts.next()?.parse().ok()?), parts.next()?.parse().ok()?))
}

impl Member {
    /// This process's, if it has been made. A forked child starts without one.
    #[inline]
    pub fn get() -> Option<&'static Member> {
        // SAFETY: a member is never freed.
        unsafe { OWN.load(Acquire).as_ref() }
    }

    pub fn get_or_make() -> io::Result<&'static Member> {
        static FORKS: Once = Once::new();
        if let Some(member) = Member::get() {
            return Ok(member);
        }
        // SAFETY: the handler only uses atomics and system calls.
        FORKS.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(disown)) });
        let (segment, mapping) = find_seat().map_or_else(make_seat, Ok)?;
        let (enrolling, next_attempt, is_leaving, tie, socket_in_use, wakes) = Default::default();
        let socket = AtomicI32::new(-1);
        let made = Member {
            segment,
            mapping,
            enrolling,
            next_attempt,
            is_leaving,
            tie,
            socket,
            socket_in_use,
            wakes,
        };
        let made = Box::into_raw(Box::new(made));
        if OWN.compare_exchange(std::ptr::null_mut(), made, AcqRel, Acquire).is_err() {
            // SAFETY: another thread was first, so nobody has seen this one.
            drop(unsafe { Box::from_raw(made) });
        }
        Member::get_or_make()
    }

    #[inline]
    pub fn seat(&self) -> &Seat {
        self.mapping.get(0)
    }

    #[inline]
    pub fn is_tied(&self) -> bool {
        self.tie.load(Acquire) == 1
    }

    /// Ties the process to the daemon, unless it is tied. Its job is that of its `pmrun`, or else
    /// `kin`. Only a program starts a daemon, and waits for its turn in the queue.
    pub fn enrol(
        &'static self,
        role: Role,
        kin: Option<Kin>,
        rank: Option<usize>,
    ) -> io::Result<()> {
        let _enrolling = lock(&self.enrolling);
        if self.is_tied() {
            return Ok(());
        }
        let rank = rank.or_else(|| std::env::var(RANK_VARIABLE).ok()?.parse().ok());
        let seat = self.segment.as_fd().as_raw_fd();
        let master = match kin {
            Some(Kin::Master(JobId(master))) => Some(master),
            _ => None,
        };
        let mut outcome = Err(io::Error::other("this process was not started by pmrun"));
        for kin in launcher().map(|(job, _)| Kin::Launcher(job)).into_iter().chain(kin) {
            outcome = introduce(Enrolment { kin, role, rank, master, seat });
            if !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                break;
            }
        }
        let line = outcome?;
        self.socket.store(line.stream.as_raw_fd(), SeqCst);
        self.is_leaving.store(false, SeqCst);
        self.tie.store(1, Release);
        spawn_quiet("pmrt-rm", move || self.watch(line)).map(drop).inspect_err(|_| {
            self.socket.store(-1, SeqCst);
            self.tie.store(0, Release);
        })
    }

    /// For a caller that can go on without a daemon: enrols if it is untied, now and then.
    #[inline]
    pub fn keep_enrolled(&'static self, role: Role, kin: Option<Kin>, rank: Option<usize>) {
        const PAUSE: Duration = Duration::from_millis(50);
        const THRIFT: u32 = 50;
        if self.is_tied() {
            return;
        }
        let (mut next_attempt, began) = (lock(&self.next_attempt), Instant::now());
        if next_attempt.is_none_or(|due| due <= began) && self.enrol(role, kin, rank).is_err() {
            *next_attempt = Some(began + PAUSE + began.elapsed() * THRIFT);
        }
    }

    /// Unties the process. Its CPUs have been given back when this returns.
    pub fn leave(&self) {
        self.is_leaving.store(self.is_tied(), SeqCst);
        // A daemon that is stopped does not hang up in its turn.
        for how in [libc::SHUT_WR, libc::SHUT_RDWR] {
            // SAFETY: the call takes no pointer.
            self.with_socket(|socket| _ = unsafe { libc::shutdown(socket, how) });
            while self.is_tied() && !self.tie.wait(1, Some(LAUNCHER_PATIENCE)) {}
        }
    }

    /// Has the daemon look at the seat now, instead of in its next cycle.
    pub fn nudge(&self) {
        self.with_socket(|socket| post(socket, &Request::Nudge));
    }

    /// Returns after a cycle that has seen all that the seat holds, or when the daemon is lost.
    pub fn await_cycle(&self, limit: Duration) -> io::Result<()> {
        let (seat, began) = (self.seat(), Instant::now());
        let asked = seat.asked.fetch_add(1, SeqCst).wrapping_add(1);
        self.nudge();
        loop {
            let answered = seat.grant.answered.load(Acquire);
            if answered.wrapping_sub(asked) as i32 >= 0 || !self.is_tied() {
                return Ok(());
            }
            // Time in which this process was stopped is no fault of the daemon's.
            let was_late = began.elapsed() > limit;
            if seat.grant.answered.wait(answered, Some(limit / 10)) && was_late {
                return Err(io::Error::new(ErrorKind::TimedOut, "the daemon does not answer"));
            }
        }
    }

    /// Completes a measurement whose figures are in the seat.
    pub fn close_report(&self) {
        self.seat().close_report();
        if self.seat().grant.is_heeded.load(Relaxed) != 0 {
            self.nudge();
        }
    }

    pub fn wake_threads(&self) {
        self.wakes.fetch_add(1, SeqCst);
        self.wakes.wake_all();
    }

    fn with_socket(&self, act: impl FnOnce(i32)) {
        let _in_use = lock(&self.socket_in_use);
        Some(self.socket.load(SeqCst)).filter(|&socket| socket >= 0).map(act);
    }

    fn watch(&self, mut line: Line) {
        while line.read(&mut [0; 64], None).is_ok() {}
        let grant = &self.seat().grant;
        if !self.is_leaving.load(SeqCst) {
            grant.cpus.store(0, SeqCst);
            if grant.is_bound.load(SeqCst) != 0 {
                let home = grant.home();
                own_entries("task").for_each(|thread| home.bind(thread));
                grant.is_bound.store(0, SeqCst);
            }
        }
        let in_use = lock(&self.socket_in_use);
        self.socket.store(-1, SeqCst);
        drop((line, in_use));
        self.tie.store(0, SeqCst);
        self.tie.wake_all();
        grant.answered.wake_all();
        self.wake_threads();
    }
}

/// A connection on which the daemon has accepted the enrolment. `NotFound` is for its launcher.
fn introduce(enrolment: Enrolment) -> io::Result<Line> {
    let (began, is_program) = (Instant::now(), enrolment.role == Role::Program);
    let attempt = || {
        let mut line = Line::new(socket::connect(is_program)?);
        if let Kin::Master(job) = enrolment.kin {
            let command = crate::shown_command(&Vec::from_iter(std::env::args_os()));
            // The wait in the queue has no limit, so the daemon must first show that it answers.
            line.ask(&Request::Status, Some(PATIENCE))?;
            line.ask(&Request::Queue(QueueRequest { job, command, ranks: 1 }), None)?;
        }
        let limit = if is_program { PATIENCE } else { LAUNCHER_PATIENCE };
        match line.ask(&Request::Enrol(enrolment), Some(limit))? {
            Reply::Enrolled => Ok(line),
            _ => Err(io::Error::new(ErrorKind::NotFound, "its pmrun has not joined the daemon")),
        }
    };
    let (mut pause, mut hang_ups) = (Duration::from_micros(200), 0);
    loop {
        let outcome = attempt();
        match outcome.as_ref().map_err(io::Error::kind) {
            // That daemon was just leaving.
            Err(ErrorKind::ConnectionReset) if hang_ups < 3 => hang_ups += 1,
            Err(ErrorKind::NotFound) if began.elapsed() < LAUNCHER_PATIENCE => {
                std::thread::sleep(pause);
                pause = (2 * pause).min(LAUNCHER_PATIENCE / 50);
            }
            _ => return outcome,
        }
    }
}

/// The seat that another library of this process has made.
fn find_seat() -> Option<(Segment, Mapping)> {
    let label = format!("/memfd:{} ", Seat::NAME.to_str().ok()?);
    let is_seat = |descriptor: &u32| {
        let target = std::fs::read_link(format!("/proc/self/fd/{descriptor}"));
        target.is_ok_and(|target| target.to_string_lossy().starts_with(&label))
    };
    own_entries("fd").filter(is_seat).find_map(|descriptor| {
        let segment = Segment::open_in(std::process::id(), descriptor as i32).ok()?;
        let mapping = Seat::map(&segment, std::process::id()).ok()?;
        Some((segment, mapping))
    })
}

fn make_seat() -> io::Result<(Segment, Mapping)> {
    let segment = Seat::create().map_err(|error| because("cannot make shared memory", error))?;
    Seat::map(&segment, std::process::id()).map(|mapping| (segment, mapping))
}

fn own_entries(directory: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = std::fs::read_dir(format!("/proc/self/{directory}")).into_iter().flatten();
    entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// In the child of a fork, whose copy of the connection would keep its parent's CPUs taken.
extern "C" fn disown() {
    // SAFETY: a member is never freed, and the thread that owns the socket is not in this process.
    unsafe {
        if let Some(member) = OWN.swap(std::ptr::null_mut(), AcqRel).as_ref() {
            Some(member.socket.load(SeqCst)).filter(|&fd| fd >= 0).map(|fd| libc::close(fd));
            let grant = &member.seat().grant;
            if grant.is_bound.load(SeqCst) != 0 {
                grant.home().bind(0);
            }
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
