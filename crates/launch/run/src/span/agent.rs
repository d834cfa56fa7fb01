//! A launch agent: ssh, `srun` or the user's command, with pmrt at its far end. Its standard streams
//! are the launch channel.
//!
//! The user's words, the environment and the job's key go through the channel, where no shell and no
//! `ps` sees them.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::PollFlags;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, setsid};

/// How much of an agent's standard error is kept for the error message.
const KEPT_OF_STDERR: usize = 4096;
const LONGEST_LINE: usize = 64 << 20;

/// A running agent. Nothing here waits for it. Dropping it closes the channel and ends the agent.
pub struct Agent {
    child: Child,
    unsent: Vec<u8>,
    heard: Vec<u8>,
    stderr_text: Vec<u8>,
    is_released: bool,
}

impl Agent {
    pub fn start(mut command: Command) -> Result<Agent> {
        let words: Vec<_> = command.get_args().collect();
        log::debug!(target: "launch", "running {:?} with {words:?}", command.get_program());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Away from the terminal, the agent outlives Ctrl-C, and fails where it would have asked for a
        // password. One that is still connecting would not notice our death by itself.
        let detach = || Ok(setsid().and_then(|_| set_pdeathsig(Signal::SIGTERM))?);
        // SAFETY: the closure only makes system calls.
        unsafe { command.pre_exec(detach) };
        let program = Path::new(command.get_program()).display().to_string();
        let child = command.spawn().with_context(|| format!("cannot run '{program}'"))?;
        let (unsent, heard, stderr_text) = Default::default();
        let agent = Agent { child, unsent, heard, stderr_text, is_released: false };
        for pipe in agent.outputs().chain(agent.child.stdin.as_ref().map(AsFd::as_fd)) {
            fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        Ok(agent)
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.unsent.extend_from_slice(bytes);
        self.exchange();
    }

    /// Writes and reads what can be.
    pub fn exchange(&mut self) {
        while let Some(stdin) = self.child.stdin.as_mut().filter(|_| !self.unsent.is_empty()) {
            match stdin.write(&self.unsent) {
                Ok(length) => drop(self.unsent.drain(..length)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(_) => self.unsent.clear(),
            }
        }
        take_in(&mut self.child.stdout, &mut self.heard, LONGEST_LINE);
        take_in(&mut self.child.stderr, &mut self.stderr_text, KEPT_OF_STDERR);
    }

    pub fn has_sent_all(&self) -> bool {
        self.unsent.is_empty()
    }

    pub fn next_line(&mut self) -> Option<Vec<u8>> {
        let end = self.heard.iter().position(|&byte| byte == b'\n')?;
        Some(self.heard.drain(..=end).collect())
    }

    /// Whether the other end of the channel is gone.
    pub fn has_hung_up(&self) -> bool {
        self.child.stdout.is_none()
    }

    /// What it has written to its standard error since this was last asked.
    pub fn take_stderr(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.stderr_text)
    }

    /// Why it has hung up: its last words and its status, once it has both.
    pub fn exit_reason(&mut self) -> Option<String> {
        let status = self.child.try_wait().ok()??;
        self.exchange();
        let words = String::from_utf8_lossy(&self.take_stderr()).into_owned();
        let lines: Vec<_> = words.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let status = match status.code() {
            Some(127) => "status 127; pmrt must be installed under the same path there".into(),
            Some(code) => format!("status {code}"),
            None => status.to_string(),
        };
        Some(match lines.join("; ") {
            words if words.is_empty() => format!("the launch agent ended with {status}"),
            words => format!("{words} ({status})"),
        })
    }

    /// Tells the other end that this one has nothing more to say, as our death would.
    pub fn hang_up(&mut self) {
        self.child.stdin = None;
    }

    /// Closes the channel, and leaves the agent and its host to go on without us.
    pub fn release(mut self) {
        self.is_released = true;
    }

    pub fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    pub fn outputs(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let (stdout, stderr) = (self.child.stdout.as_ref(), self.child.stderr.as_ref());
        stdout.map(AsFd::as_fd).into_iter().chain(stderr.map(AsFd::as_fd))
    }

    /// What to wait for before the next `exchange`.
    pub fn awaited(&self) -> impl Iterator<Item = (BorrowedFd<'_>, PollFlags)> {
        let stdin = self.child.stdin.as_ref().filter(|_| !self.unsent.is_empty());
        let room = stdin.map(|stdin| (stdin.as_fd(), PollFlags::POLLOUT));
        self.outputs().map(|pipe| (pipe, PollFlags::POLLIN)).chain(room)
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.hang_up();
        if !self.is_released && !self.has_exited() {
            // With its group, for an agent that is a script around ssh. Unlike SIGKILL, this lets srun
            // end its step.
            let _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGTERM);
        }
    }
}

/// Reads what there is, and keeps the last `most` bytes. The pipe is closed at its end.
fn take_in(pipe: &mut Option<impl Read>, kept: &mut Vec<u8>, most: usize) {
    let Some(open) = pipe else { return };
    let result = open.take(LONGEST_LINE as u64).read_to_end(kept);
    kept.drain(..kept.len().saturating_sub(most));
    if !result.as_ref().is_err_and(|error: &io::Error| error.kind() == ErrorKind::WouldBlock) {
        *pipe = None;
    }
}
