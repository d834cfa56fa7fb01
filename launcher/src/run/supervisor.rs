//! pmrun's main loop: it follows the ranks, answers signals, and takes the job through its ending.
//!
//! The first failure decides the exit status. It is printed last, below whatever the ranks had to say.

use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use nix::errno::Errno;
use nix::sys::signal::Signal;
use pmrt_control::JobBlock;

use super::failure::Failure;
use super::host::{Event, Host, Obstacle, Streams};
use super::input::Stdin;
use super::options::{OnDeadlock, Options};
use super::output::{Output, Report, Stream};
use super::plan::Plan;
use super::roster::Roster;
use super::signals::{self, Signals};
use crate::daemon::{Client, Order};
use crate::watch::{Detector, Finding};

const HOST: Token = Token(0);
const SIGNALS: Token = Token(1);
const OUTPUT: Token = Token(2);
const DAEMON: Token = Token(3);

/// How often pmrun looks into the job block for what no event tells it.
const LOOK_INTERVAL: Duration = Duration::from_millis(40);
/// How long the job's processes may go on by themselves once it is over. Rank 1 often aborts on the bad argument
/// that rank 0 is about to explain.
const GRACE: Duration = Duration::from_millis(250);
/// How long they have after a signal.
const NOTICE: Duration = Duration::from_millis(400);

/// The stages of a job, in order. One with a time passes to the next when that time comes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Running,
    Lingering(Instant),
    Signalled(Instant),
    Killed,
    /// No process is left, and the last output is being written. After a signal that too has a limit.
    Draining(Option<Instant>),
    Over,
}

pub struct Supervisor<'a> {
    options: &'a Options,
    plan: &'a Plan,
    block: &'a JobBlock,
    poll: Poll,
    host: Host,
    daemon: Client<'a>,
    signals: Signals,
    stdin: Stdin,
    output: Output,
    roster: Roster,
    detector: Detector,
    stage: Stage,
    failure: Option<Failure>,
    interrupted: bool,
    time_limit: Option<Instant>,
    next_look: Instant,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        options: &'a Options,
        plan: &'a Plan,
        block: &'a JobBlock,
        host: Host,
        signals: Signals,
        stdin: Stdin,
    ) -> Result<Self> {
        let poll = Poll::new().context("cannot make an event queue")?;
        for (source, token) in [(host.as_fd(), HOST), (signals.as_fd(), SIGNALS)] {
            poll.registry().register(
                &mut SourceFd(&source.as_raw_fd()),
                token,
                Interest::READABLE,
            )?;
        }
        let waker = Waker::new(poll.registry(), OUTPUT)?;
        let output = Output::start(options.label, waker).context("cannot start a thread")?;
        let commands: Vec<_> =
            options.programs.iter().map(|program| &program.command[..]).collect();
        let command = commands.join(&std::ffi::OsString::from(":"));
        let daemon =
            Client::join(block, host.root(), &command, options.terms, poll.registry(), DAEMON);
        let now = Instant::now();
        Ok(Supervisor {
            options,
            plan,
            block,
            poll,
            host,
            daemon,
            signals,
            stdin,
            output,
            roster: Roster::new(block.size()),
            detector: Detector::default(),
            stage: Stage::Running,
            failure: None,
            interrupted: false,
            time_limit: plan.timeout.and_then(|limit| now.checked_add(limit)),
            next_look: now + LOOK_INTERVAL,
        })
    }

    /// Returns the exit status.
    pub fn run(mut self) -> Result<u8> {
        let mut events = Events::with_capacity(8);
        while self.stage != Stage::Over {
            let wait =
                self.deadline().map(|deadline| deadline.saturating_duration_since(Instant::now()));
            match self.poll.poll(&mut events, wait) {
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => continue,
                other => other.context("cannot wait for events")?,
            }
            for event in &events {
                match event.token() {
                    HOST => self.hear_host()?,
                    SIGNALS => self.take_signals(),
                    DAEMON => self.hear_daemon(),
                    _ => self.hear_output(),
                }
            }
            let now = Instant::now();
            if self.deadline().is_some_and(|deadline| deadline <= now) {
                self.meet_deadline(now);
            }
        }
        Ok(self.failure.as_ref().map_or(0, Failure::status))
    }

    fn deadline(&self) -> Option<Instant> {
        match self.stage {
            Stage::Running => Some(self.next_look),
            Stage::Lingering(until) | Stage::Signalled(until) => Some(until),
            Stage::Draining(until) => until,
            Stage::Killed | Stage::Over => None,
        }
    }

    fn meet_deadline(&mut self, now: Instant) {
        match self.stage {
            Stage::Running => self.look(now),
            Stage::Lingering(_) => self.give_notice(Signal::SIGTERM),
            Stage::Signalled(_) => self.kill(),
            Stage::Draining(_) => self.stage = Stage::Over,
            Stage::Killed | Stage::Over => {}
        }
    }

    fn look(&mut self, now: Instant) {
        self.next_look = now + LOOK_INTERVAL;
        self.daemon.look(now);
        if let Some((rank, fault)) = self.roster.roll_call(self.block) {
            self.fail(Failure::Rank { rank, fault });
        } else if self.time_limit.is_some_and(|limit| limit <= now) {
            self.fail(Failure::TimedOut(self.plan.timeout.unwrap_or_default()));
        } else {
            self.watch(now);
        }
    }

    fn watch(&mut self, now: Instant) {
        match self.detector.look(self.block, |rank| self.roster.has_finished(rank, self.block), now)
        {
            Some(finding @ Finding::Deadlock(_))
                if self.options.on_deadlock == OnDeadlock::Abort =>
            {
                self.output.say(finding);
                self.failure.get_or_insert(Failure::Deadlock);
                return self.give_notice(Signal::SIGTERM);
            }
            Some(finding) => self.output.say(finding),
            None => {}
        }
        self.daemon.report(self.detector.condition());
    }

    fn hear_host(&mut self) -> Result<()> {
        while !matches!(self.stage, Stage::Draining(_) | Stage::Over)
            && let Some(event) = self.host.next_event()?
        {
            match event {
                Event::Started { rank, pid, streams } => {
                    self.roster.started(rank, pid);
                    self.connect(rank, streams)?;
                }
                Event::NotStarted { rank, obstacle } => self.fail(self.explain(rank, obstacle)),
                Event::Exited { rank, status } => {
                    let fault = self.roster.ended(rank, status, self.block);
                    if let Some(fault) = fault {
                        self.failure.get_or_insert(Failure::Rank { rank, fault });
                    }
                    if self.roster.all_ended() || fault.is_some_and(|fault| fault.ends_the_job()) {
                        self.wind_down();
                    }
                }
                Event::Gone => self.drain(),
            }
        }
        Ok(())
    }

    fn connect(&mut self, rank: usize, Streams { stdin, stdout, stderr }: Streams) -> Result<()> {
        self.output.carry(rank, Stream::Stdout, stdout);
        if let Some(stderr) = stderr {
            self.output.carry(rank, Stream::Stderr, stderr);
        }
        if let Some(stdin) = stdin {
            self.stdin.connect(stdin, self.block.size()).context("cannot start a thread")?;
        }
        Ok(())
    }

    fn explain(&self, rank: usize, obstacle: Obstacle) -> Failure {
        let program =
            self.options.programs[self.plan.ranks[rank].program].command[0].clone().into();
        match obstacle {
            // The file itself was there a moment ago.
            Obstacle::Executing(Errno::ENOENT) => Failure::NotExecutable {
                program,
                why: "its interpreter or loader is missing".into(),
            },
            Obstacle::Executing(errno) => {
                Failure::NotExecutable { program, why: errno.desc().into() }
            }
            Obstacle::Preparing(Errno::EAGAIN) => anyhow!(
                "cannot start rank {rank}: too many processes (ulimit -u, or the cgroup's pids.max)"
            )
            .into(),
            Obstacle::Preparing(errno) => {
                anyhow!("cannot start rank {rank}: {}", errno.desc()).into()
            }
        }
    }

    fn hear_output(&mut self) {
        while let Some(report) = self.output.next_report() {
            match report {
                Report::WriteFailed => self.fail(Failure::OutputLost),
                Report::Finished => self.stage = Stage::Over,
            }
        }
    }

    fn hear_daemon(&mut self) {
        if self.daemon.service(self.poll.registry()) == Some(Order::Kill) {
            self.interrupt(Signal::SIGTERM);
        }
    }

    fn take_signals(&mut self) {
        while let Some(signal) = self.signals.next() {
            match signal {
                Signal::SIGTSTP => self.suspend(),
                signals::SUMMONS if self.stage == Stage::Running => self.watch(Instant::now()),
                signals::SUMMONS => {}
                _ if signals::ENDING.contains(&signal) => self.interrupt(signal),
                _ => self.host.signal(signal),
            }
        }
    }

    fn suspend(&mut self) {
        self.daemon.while_suspended(|| {
            self.host.signal(Signal::SIGSTOP);
            let _ = signals::stop_self();
            self.host.signal(Signal::SIGCONT);
        });
    }

    /// The signal is passed on. A second Ctrl-C kills at once.
    fn interrupt(&mut self, signal: Signal) {
        self.failure.get_or_insert(Failure::Interrupted(signal));
        self.interrupted = true;
        match self.stage {
            Stage::Running | Stage::Lingering(_) => self.give_notice(signal),
            Stage::Signalled(_) if signal == Signal::SIGINT => self.kill(),
            Stage::Draining(_) => self.stage = Stage::Over,
            Stage::Signalled(_) | Stage::Killed | Stage::Over => {}
        }
    }

    fn fail(&mut self, failure: Failure) {
        self.failure.get_or_insert(failure);
        self.wind_down();
    }

    fn wind_down(&mut self) {
        if self.stage == Stage::Running {
            self.daemon.leave();
            // Ranks that are asleep in the runtime answer it by flushing their output.
            self.block.bulletin().open_inquiry();
            self.block.rouse_all();
            self.stage = Stage::Lingering(Instant::now() + GRACE);
        }
    }

    fn give_notice(&mut self, signal: Signal) {
        self.daemon.leave();
        self.host.signal(signal);
        // A stopped process would not see it.
        self.host.signal(Signal::SIGCONT);
        self.stage = Stage::Signalled(Instant::now() + NOTICE);
    }

    fn kill(&mut self) {
        self.host.kill();
        self.stage = Stage::Killed;
    }

    fn drain(&mut self) {
        self.daemon.leave();
        if !self.host.collect() {
            self.roster.kill_groups();
            self.failure.get_or_insert_with(|| {
                anyhow!("the process that keeps the ranks (pmrt-keeper) died").into()
            });
        }
        if let Some(failure) = &self.failure {
            self.output.say(failure);
        }
        self.output.finish();
        self.stage = Stage::Draining(self.interrupted.then(|| Instant::now() + NOTICE));
    }
}
