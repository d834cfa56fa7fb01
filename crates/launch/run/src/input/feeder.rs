//! A host's side of relayed input: it fills one rank's pipe, and tells how much the rank has read.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::time::Instant;

use nix::fcntl::{FcntlArg, fcntl};
use nix::unistd::Pid;

use super::demand::Probe;
use super::stdin::unread;
use super::{Feed, Progress};

pub struct Feeder {
    pipe: File,
    unwritten: VecDeque<u8>,
    written: u64,
    /// What the source was last told.
    reported: Option<u64>,
    probe: Probe,
    is_closed: bool,
}

impl Feeder {
    /// `pipe` is non-blocking, and leads to the rank that `leader` has started. Call `advance` when
    /// it becomes writable.
    pub fn new(pipe: OwnedFd, leader: Pid) -> io::Result<Feeder> {
        // A pipe of one page becomes writable exactly when it has been emptied.
        let _ = fcntl(&pipe, FcntlArg::F_SETPIPE_SZ(1));
        let pipe = File::from(pipe);
        let probe = Probe::new(pipe.metadata()?.ino(), leader.as_raw() as u32);
        let unwritten = VecDeque::new();
        Ok(Feeder { pipe, unwritten, written: 0, reported: None, probe, is_closed: false })
    }

    pub fn take(&mut self, feed: Feed) {
        self.probe.stop();
        match feed {
            Feed::Data(bytes) => self.unwritten.extend(bytes),
            Feed::Offer => self.probe.start(),
            Feed::End => self.is_closed = true,
        }
    }

    /// When `advance` is due at the latest.
    pub fn deadline(&self) -> Option<Instant> {
        self.probe.deadline()
    }

    /// Once it is, the feeder is to be dropped.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// `is_over` says that no reader is left.
    pub fn advance(&mut self, is_over: bool) -> Option<Progress> {
        self.is_closed |= is_over;
        while !self.unwritten.is_empty() && !self.is_closed {
            match self.pipe.write(self.unwritten.as_slices().0) {
                Ok(length) => self.written += self.unwritten.drain(..length).len() as u64,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                Err(_) => self.is_closed = true,
            }
        }
        let read = || self.written.saturating_sub(unread(self.pipe.as_fd()));
        if self.is_closed {
            Some(Progress::Closed(read()))
        } else if self.reported != Some(self.written) && read() == self.written {
            Some(Progress::Read(*self.reported.insert(self.written)))
        } else {
            self.probe.finds_demand().then_some(Progress::Wanted)
        }
    }
}
