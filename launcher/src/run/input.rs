//! Standard input. A file or a pipe is simply handed to the rank that reads it; the rest is relayed.
//!
//! A terminal must be, because ranks are not in its foreground process group. The relay never changes the flags
//! of descriptor 0, which it shares with the user's shell.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{getpgrp, read, tcgetpgrp};

use super::host::Input;
use super::options::Readers;

/// Nothing announces that a running job was brought to the foreground, so the relay looks this often.
const FOREGROUND_CHECK: Duration = Duration::from_millis(100);

/// Puts the flags of standard input back when dropped, whatever a rank did to them.
pub struct Stdin {
    readers: Readers,
    flags: OFlag,
    relayed: bool,
    pipes: Vec<OwnedFd>,
    is_lent: Arc<AtomicBool>,
}

impl Stdin {
    pub fn new(readers: Readers) -> Stdin {
        let flags = status_flags();
        let relayed = readers == Readers::All
            || io::stdin().is_terminal()
            || flags.contains(OFlag::O_NONBLOCK);
        Stdin { readers, flags, relayed, pipes: Vec::new(), is_lent: Arc::default() }
    }

    /// While it is lent to the debugger's prompt, the relay leaves it alone.
    pub fn lend(&self, is_lent: bool) {
        self.is_lent.store(is_lent, Ordering::Relaxed);
    }

    pub fn of_rank(&self, rank: usize) -> Input {
        match (self.readers.includes(rank), self.relayed) {
            (false, _) => Input::Empty,
            (true, false) => Input::Inherited,
            (true, true) => Input::Piped,
        }
    }

    /// Takes a reader's non-blocking pipe. With the last one the relay starts, on a thread that ends with pmrun.
    pub fn connect(&mut self, pipe: OwnedFd, ranks: usize) -> io::Result<()> {
        self.pipes.push(pipe);
        if self.readers != Readers::All || self.pipes.len() == ranks {
            let readers =
                self.pipes.drain(..).map(|pipe| Reader { pipe: pipe.into(), taken: 0 }).collect();
            let relay = Relay { readers, backlog: VecDeque::new(), is_lent: self.is_lent.clone() };
            std::thread::Builder::new().name("input".into()).spawn(|| relay.run())?;
        }
        Ok(())
    }
}

impl Drop for Stdin {
    fn drop(&mut self) {
        if !self.relayed && status_flags() != self.flags {
            let _ = fcntl(io::stdin(), FcntlArg::F_SETFL(self.flags));
        }
    }
}

fn status_flags() -> OFlag {
    OFlag::from_bits_retain(fcntl(io::stdin(), FcntlArg::F_GETFL).unwrap_or(0))
}

struct Reader {
    pipe: File,
    /// How much of the backlog it has been given.
    taken: usize,
}

/// Input is read at the pace of the fastest reader, so that a rank that never reads holds nobody up.
struct Relay {
    readers: Vec<Reader>,
    backlog: VecDeque<u8>,
    is_lent: Arc<AtomicBool>,
}

impl Relay {
    fn run(mut self) {
        // A read from the background now fails, where it would have stopped pmrun.
        let _ = SigSet::from(Signal::SIGTTIN).thread_block();
        let mut open = true;
        while !self.readers.is_empty() {
            if self.wait(open) {
                open = self.fill();
            }
            let backlog = &self.backlog;
            self.readers.retain_mut(|reader| {
                reader.feed(backlog) && (open || reader.taken < backlog.len())
            });
            let done = self.readers.iter().map(|reader| reader.taken).min().unwrap_or(0);
            self.backlog.drain(..done);
            self.readers.iter_mut().for_each(|reader| reader.taken -= done);
        }
    }

    /// Waits until a reader has room or, which it reports, input is there and wanted.
    fn wait(&self, open: bool) -> bool {
        let stdin = io::stdin();
        let behind = self.readers.iter().filter(|reader| reader.taken < self.backlog.len());
        let mut watched: Vec<_> =
            behind.map(|reader| PollFd::new(reader.pipe.as_fd(), PollFlags::POLLOUT)).collect();
        let wanted = open && watched.len() < self.readers.len();
        if wanted {
            watched.push(PollFd::new(stdin.as_fd(), PollFlags::POLLIN));
        }
        poll(&mut watched, PollTimeout::NONE).is_ok()
            && wanted
            && watched.last().and_then(PollFd::any) == Some(true)
    }

    /// Reads once. False at the end of input.
    fn fill(&mut self) -> bool {
        if self.is_lent.load(Ordering::Relaxed) {
            std::thread::sleep(FOREGROUND_CHECK);
            return true;
        }
        let mut chunk = [0; 1 << 16];
        match read(io::stdin(), &mut chunk) {
            Ok(0) => return false,
            Ok(length) => self.backlog.extend(&chunk[..length]),
            Err(Errno::EAGAIN | Errno::EINTR) => {}
            Err(Errno::EIO) if tcgetpgrp(io::stdin()).is_ok_and(|group| group != getpgrp()) => {
                std::thread::sleep(FOREGROUND_CHECK);
            }
            Err(_) => return false,
        }
        true
    }
}

impl Reader {
    /// Writes once. False if the rank has closed its end.
    fn feed(&mut self, backlog: &VecDeque<u8>) -> bool {
        let (front, back) = backlog.as_slices();
        let next = if self.taken < front.len() {
            &front[self.taken..]
        } else {
            &back[self.taken - front.len()..]
        };
        match self.pipe.write(next) {
            Ok(length) => self.taken += length,
            Err(error) => {
                return matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted);
            }
        }
        true
    }
}
