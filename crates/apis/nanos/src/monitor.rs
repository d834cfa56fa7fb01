//! Looking at a host's resource manager.
//!
//! No daemon listens on the network. Another host is entered with ssh, where `pmrt daemon relay`
//! answers for the daemon of the user who has logged in.

use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use pmrt_base::settings::{HOST_TIMEOUT, INSTANCE};
use pmrt_sched_protocol::{HostStatus, JobStatus, Reply, Request};

use crate::line::{Line, PATIENCE};
use crate::socket;

/// The relay's first words. Whatever a login script prints before them is skipped.
pub const GREETING: &str = "pmrt relays\n";
const LONGEST_PREAMBLE: usize = 64 << 10;

pub enum Monitor {
    /// It connects for each question, and so outlasts any daemon.
    Local,
    Remote(Remote),
}

pub struct Remote {
    line: Line,
    ssh: Child,
}

impl Monitor {
    /// `host` is `[USER@]HOST`, or `None` for this one.
    pub fn connect(host: Option<&str>) -> io::Result<Monitor> {
        let mut monitor = match host {
            None => Monitor::Local,
            Some(host) => Monitor::Remote(Remote::enter(host)?),
        };
        monitor.host()?;
        Ok(monitor)
    }

    pub fn host(&mut self) -> io::Result<HostStatus> {
        let Reply::Host(host) = self.ask(&Request::Host)? else { return Err(beside_the_point()) };
        Ok(host)
    }

    /// Each has its detail.
    pub fn jobs(&mut self) -> io::Result<Vec<JobStatus>> {
        let Reply::Jobs(jobs) = self.ask(&Request::Details)? else {
            return Err(beside_the_point());
        };
        Ok(jobs)
    }

    fn ask(&mut self, request: &Request) -> io::Result<Reply> {
        let locally = || Line::new(socket::connect(true)?).ask(request, Some(PATIENCE));
        match self {
            Monitor::Local => locally().or_else(|error| match error.kind() {
                ErrorKind::ConnectionReset => locally(),
                _ => Err(error),
            }),
            Monitor::Remote(remote) => {
                let reply = remote.line.ask(request, Some(HOST_TIMEOUT.duration()));
                reply.map_err(|error| remote.explain(error))
            }
        }
    }
}

impl Remote {
    fn enter(host: &str) -> io::Result<Remote> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._@:%".contains(c);
        if host.starts_with('-') || !host.chars().all(is_plain) {
            return Err(io::Error::new(ErrorKind::InvalidInput, "that is not a host's name"));
        }
        let pmrt = socket::installed_pmrt()?.to_string_lossy().into_owned();
        let instance = format!("{}={}", INSTANCE.name, INSTANCE.text());
        let words = ["env", &instance, &pmrt, "daemon", "relay"].map(shlex::try_quote);
        let words: Vec<_> =
            words.into_iter().collect::<Result<_, _>>().map_err(io::Error::other)?;

        let (ours, theirs) = UnixStream::pair()?;
        let mut ssh = Command::new("ssh");
        ssh.args(["-x", "-T", "-oBatchMode=yes", host]).args(words.iter().map(|word| &**word));
        ssh.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        let child = socket::spawn(ssh.stderr(std::process::Stdio::piped()).process_group(0))?;
        // It holds the other end, which must close with ssh.
        drop(ssh);
        let mut remote = Remote { line: Line::new(ours), ssh: child };
        remote.await_greeting().map_err(|error| remote.explain(error))?;
        Ok(remote)
    }

    /// Nothing follows the greeting until we have asked.
    fn await_greeting(&mut self) -> io::Result<()> {
        let (mut heard, mut bytes) = (Vec::new(), [0; 256]);
        while !heard.ends_with(GREETING.as_bytes()) {
            if heard.len() > LONGEST_PREAMBLE {
                return Err(io::Error::other("it prints without end"));
            }
            let length = self.line.read(&mut bytes, Some(HOST_TIMEOUT.duration()))?;
            heard.extend_from_slice(&bytes[..length]);
        }
        Ok(())
    }

    /// Unless `error` is a refusal it ends the session, since a late reply would answer the wrong
    /// question. What ssh has said goes before it.
    fn explain(&mut self, error: io::Error) -> io::Error {
        if error.kind() == ErrorKind::InvalidInput {
            return error;
        }
        let stderr = self.ssh.stderr.take();
        self.end();
        let mut said = Vec::new();
        if let Some(stderr) = stderr {
            // SAFETY: the call takes no pointer. A descendant of ssh may keep the pipe open.
            unsafe {
                libc::fcntl(
                    std::os::fd::AsRawFd::as_raw_fd(&stderr),
                    libc::F_SETFL,
                    libc::O_NONBLOCK,
                )
            };
            let _ = stderr.take(LONGEST_PREAMBLE as u64).read_to_end(&mut said);
        }
        match String::from_utf8_lossy(&said).trim().lines().last() {
            Some(last_words) => io::Error::new(error.kind(), last_words.to_owned()),
            None if error.kind() == ErrorKind::ConnectionReset => {
                io::Error::new(error.kind(), "the ssh session has ended")
            }
            None => error,
        }
    }

    fn end(&mut self) {
        const LAST_WORDS_MS: usize = 200;
        let _ = self.line.stream.shutdown(std::net::Shutdown::Both);
        for _ in 0..LAST_WORDS_MS {
            if !matches!(self.ssh.try_wait(), Ok(None)) {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        let _ = self.ssh.kill().and_then(|()| self.ssh.wait());
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.end();
    }
}

fn beside_the_point() -> io::Error {
    io::Error::other("the daemon has answered another question")
}
