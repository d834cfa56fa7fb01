//! The system-call cell: a blocking read or write that a thread of the runtime makes for the program.
//!
//! A cell holds one call, from its submission until its result is collected. While the call is under
//! way it is a [`PendingIo`], so a job whose ranks all wait is idle and not terminated.

use once_cell::sync::OnceCell;
use parking_lot::{Condvar, Mutex, MutexGuard};
use pmrt_runtime::Process;
use pmrt_runtime::reporter::PendingIo;
use pmrt_runtime::thread::spawn_quiet;
use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

struct Call {
    direction: Direction,
    fd: RawFd,
    buffer: *mut u8,
    len: usize,
}

// SAFETY: whoever submits a call gives up its buffer until the result is there.
unsafe impl Send for Call {}

/// Why a cell did not do as asked.
#[derive(Debug)]
pub enum Refusal {
    /// It holds a call, finished or not.
    Occupied,
    Empty,
    Unfinished,
    NoThread(io::Error),
}

enum State {
    Empty,
    Submitted(Call, PendingIo),
    Running,
    Done(io::Result<usize>),
}

struct Shared {
    state: Mutex<State>,
    submitted: Condvar,
    /// Whether the state is `Done`, for pollers.
    done: AtomicBool,
}

pub struct SyscallCell {
    process: &'static Process,
    /// Made with the thread, at the first call.
    shared: OnceCell<Arc<Shared>>,
}

impl SyscallCell {
    pub fn new(process: &'static Process) -> SyscallCell {
        SyscallCell { process, shared: OnceCell::new() }
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.shared.get().is_some_and(|shared| shared.done.load(Ordering::Acquire))
    }

    /// Starts one `read` or `write`.
    ///
    /// # Safety
    /// `len` bytes at `buffer` stay valid and untouched until [`SyscallCell::collect`] succeeds.
    pub unsafe fn submit(
        &self,
        direction: Direction,
        fd: RawFd,
        buffer: *mut u8,
        len: usize,
    ) -> Result<(), Refusal> {
        let shared = self.shared.get_or_try_init(Shared::start).map_err(Refusal::NoThread)?;
        let mut state = shared.state.lock();
        if !matches!(*state, State::Empty) {
            return Err(Refusal::Occupied);
        }
        *state =
            State::Submitted(Call { direction, fd, buffer, len }, PendingIo::begin(self.process));
        shared.submitted.notify_one();
        Ok(())
    }

    /// Empties the cell, and gives what the call returned.
    pub fn collect(&self) -> Result<io::Result<usize>, Refusal> {
        let shared = self.shared.get().ok_or(Refusal::Empty)?;
        let mut state = shared.state.lock();
        match std::mem::replace(&mut *state, State::Empty) {
            State::Empty => Err(Refusal::Empty),
            State::Done(result) => {
                shared.done.store(false, Ordering::Relaxed);
                Ok(result)
            }
            unfinished => {
                *state = unfinished;
                Err(Refusal::Unfinished)
            }
        }
    }
}

impl Shared {
    fn start() -> io::Result<Arc<Shared>> {
        let (submitted, done) = Default::default();
        let shared = Arc::new(Shared { state: Mutex::new(State::Empty), submitted, done });
        let served = shared.clone();
        spawn_quiet("pmrt-syscall", move || served.serve())?;
        Ok(shared)
    }

    fn serve(&self) {
        let mut state = self.state.lock();
        loop {
            self.submitted.wait_while(&mut state, |state| !matches!(state, State::Submitted(..)));
            if let State::Submitted(call, pending_io) =
                std::mem::replace(&mut *state, State::Running)
            {
                let result = MutexGuard::unlocked(&mut state, || call.make());
                *state = State::Done(result);
                self.done.store(true, Ordering::Release);
                drop(pending_io);
            }
        }
    }
}

impl Call {
    /// A stop by the scheduler can interrupt a call or cut a write short, and neither must show.
    fn make(&self) -> io::Result<usize> {
        let mut done = 0;
        loop {
            let (rest, len) = (self.buffer.wrapping_add(done).cast(), self.len - done);
            // SAFETY: the submitter's promise covers the whole buffer.
            let count = unsafe {
                match self.direction {
                    Direction::Read => libc::read(self.fd, rest, len),
                    Direction::Write => libc::write(self.fd, rest, len),
                }
            };
            match usize::try_from(count).map_err(|_| io::Error::last_os_error()) {
                Ok(count) if self.direction == Direction::Write && (1..len).contains(&count) => {
                    done += count
                }
                Ok(count) => return Ok(done + count),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if done == 0 => return Err(error),
                Err(_) => return Ok(done),
            }
        }
    }
}
