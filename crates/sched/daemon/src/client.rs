//! A job's tie to the daemon, driven by the loop of its `pmrun`.
//!
//! It never waits for the daemon: the job runs from the start, until the daemon holds it. When the
//! daemon is lost, the client undoes whatever was done to the job and joins a new one.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use anyhow::Result;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use pmrt_job::gate::Spin;
use pmrt_job::{JobBlock, JobId};
use pmrt_sched_protocol::{
    Condition, Cue, List, Registration, Reply, Request, Stance, Steering, Terms,
};

use super::address::{self, Starter};
use super::census::Census;
use super::connection::{Connection, LONGEST_REQUEST, Received};
use super::process::{self, Stat, State};

/// Daemons in a row that may vanish without a word. One does if it leaves just as we come.
const ATTEMPTS: u32 = 8;
/// After a hold of this length, the client makes sure that the daemon still runs.
const LONG_HOLD: Duration = Duration::from_secs(1);

pub struct Client<'a> {
    block: &'a JobBlock,
    token: Token,
    registration: Registration,
    condition: Condition,
    /// Of a job that spans hosts: its last cue, and the daemon's last answer.
    cue: Option<Cue>,
    stance: Option<Stance>,
    /// `None` while the job runs unscheduled.
    daemon: Option<Connection>,
    starter: Option<Starter>,
    attempts: u32,
    /// The daemon's process, once it has answered.
    daemon_pid: Option<u32>,
    /// When the job was last known to be free, or in the hands of a daemon that runs.
    reassured: Instant,
}

impl<'a> Client<'a> {
    /// Registers the descendants of `root` as a job. Call `service` on events for `token`.
    pub fn join(
        block: &'a JobBlock,
        root: Pid,
        command: &[OsString],
        terms: Terms,
        registry: &Registry,
        token: Token,
    ) -> Client<'a> {
        let registration = Registration {
            command: pmrt_nanos::shown_command(command),
            root: root.as_raw() as u32,
            block: block.fd().as_raw_fd(),
            cpus: process::affinity(0).unwrap_or_default(),
            terms,
        };
        let condition = Condition::Active;
        let mut client = Client {
            block,
            token,
            registration,
            condition,
            cue: None,
            stance: None,
            daemon: None,
            starter: None,
            attempts: 0,
            daemon_pid: None,
            reassured: Instant::now(),
        };
        client.connect(registry);
        client
    }

    /// Returns what commands have done to the job. A kill is left to the caller.
    pub fn service(&mut self, registry: &Registry) -> Vec<Steering> {
        let mut steerings = Vec::new();
        while let Some(daemon) = &mut self.daemon {
            daemon.flush();
            let heard = daemon.receive();
            if matches!(heard, Received::Nothing) {
                break;
            }
            if let Some(starter) = self.starter.take() {
                starter.collect();
            }
            match heard {
                Received::Message(Reply::Kill) => steerings.push(Steering::Kill),
                Received::Message(Reply::Steered(steering)) => steerings.push(steering),
                Received::Message(Reply::Stance(stance)) => self.stance = Some(stance),
                Received::Message(Reply::Moved(list)) => self.registration.terms.list = list,
                Received::Message(Reply::Dismissed(cause)) => self.give_up(cause),
                Received::Message(Reply::Status(status)) => {
                    (self.daemon_pid, self.attempts) = (Some(status.pid), 0);
                }
                Received::Message(_) | Received::Nothing => {}
                Received::Garbage(cause) => self.give_up(cause),
                Received::Closed if self.attempts >= ATTEMPTS => {
                    self.give_up("the daemon keeps dying")
                }
                Received::Closed => {
                    self.disconnect();
                    self.connect(registry);
                }
            }
        }
        steerings
    }

    /// Passes on the conductor's cue, if it is a new one.
    pub fn cue(&mut self, cue: Cue) {
        if self.cue.replace(cue) != Some(cue) {
            self.send(&Request::Cue(cue));
        }
    }

    /// Where the job stands on this host. Nobody has to wait for a host that does not schedule it.
    pub fn stance(&self) -> Option<Stance> {
        if self.daemon.is_some() { self.stance } else { Some(Stance::indifferent(self.cue?.round)) }
    }

    /// Call it now and then: no event tells of a daemon that is stopped while it holds the job.
    pub fn look(&mut self, now: Instant) {
        if !self.block.gate().is_held() {
            self.reassured = now;
        } else if now.saturating_duration_since(self.reassured) >= LONG_HOLD {
            self.reassured = now;
            if self.daemon_pid.is_some_and(is_stopped) {
                self.give_up("the daemon is stopped");
            }
        }
    }

    /// Passes on pmrun's verdict on the job, if it is a new one.
    pub fn report(&mut self, condition: Condition) {
        if std::mem::replace(&mut self.condition, condition) != condition {
            self.send(&Request::Report(condition));
        }
    }

    /// Does here what a command has done to the job on another of its hosts.
    pub fn steer(&mut self, steering: Steering) {
        self.send(&Request::Steer(JobId(std::process::id()), steering));
    }

    /// Ends scheduling, so that the job's processes are free to end.
    pub fn leave(&mut self) {
        if self.daemon.is_some() {
            self.disconnect();
        }
    }

    fn send(&mut self, request: &Request) {
        if let Some(daemon) = &mut self.daemon {
            daemon.send(request);
        }
    }

    fn connect(&mut self, registry: &Registry) {
        self.attempts += 1;
        if let Err(cause) = self.try_to_connect(registry) {
            self.give_up(format!("{cause:#}"));
        }
    }

    fn try_to_connect(&mut self, registry: &Registry) -> Result<()> {
        let (stream, starter) = address::connect_or_start()?;
        let mut daemon = Connection::new(stream, LONGEST_REQUEST);
        daemon.send(&Request::Join(self.registration.clone()));
        if self.condition != Condition::Active {
            daemon.send(&Request::Report(self.condition));
        }
        self.cue.into_iter().for_each(|cue| daemon.send(&Request::Cue(cue)));
        let interest = Interest::READABLE | Interest::WRITABLE;
        registry.register(&mut SourceFd(&daemon.as_fd().as_raw_fd()), self.token, interest)?;
        (self.daemon, self.starter) = (Some(daemon), starter);
        Ok(())
    }

    fn give_up(&mut self, cause: impl std::fmt::Display) {
        self.disconnect();
        if self.registration.terms.list == List::Batch {
            self.block.gate().set_spin(Spin::Always);
        }
        let _ = writeln!(io::stderr(), "pmrun: warning: {cause}; the job runs unscheduled");
    }

    /// The daemon marks the gate before it stops or confines a process, and clears the mark after
    /// it has undone that. So wherever it died, the gate tells what may be left to undo.
    fn disconnect(&mut self) {
        (self.daemon, self.daemon_pid) = (None, None);
        let gate = self.block.gate();
        let (held, confined) = (gate.is_held(), gate.is_confined());
        if held || confined {
            for pid in Census::taken().descendants(self.registration.root, |_| false) {
                if confined {
                    let restore = |thread| process::set_affinity(thread, self.registration.cpus);
                    process::threads(pid).into_iter().for_each(restore);
                }
                if held && (is_stopped(pid) || !process::has_tracer(pid)) {
                    process::signal(pid, Signal::SIGCONT);
                }
            }
            gate.set_confined(false);
        }
        gate.open();
    }
}

fn is_stopped(pid: u32) -> bool {
    Stat::of(pid).is_some_and(|stat| stat.state == State::Stopped)
}
