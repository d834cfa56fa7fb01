//! pmrun's main loop: it follows the ranks, answers signals, and takes the job through its ending.
//!
//! The first failure decides the exit status. It is printed last, below whatever the ranks had to say.

mod debugging;
mod ending;

use std::os::fd::{AsFd, AsRawFd};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use nix::sys::signal::Signal;
use pmrt_job::JobBlock;
use pmrt_sched_protocol::Steering;

use super::failure::Failure;
use super::host::{Event, Host, Streams};
use super::input::Stdin;
use super::options::Options;
use super::output::{Output, Report, Stream};
use super::plan::Plan;
use super::roster::Roster;
use super::signals::{self, Signals};
use super::span::{Head, News};
use super::{Crew, pmi};
use crate::daemon::Client;
use crate::debug::liaison::{Liaison, Occasion};
use crate::watch::ranks::LocalRanks;
use crate::watch::{Detector, Finding};

const HOST: Token = Token(0);
const SIGNALS: Token = Token(1);
const OUTPUT: Token = Token(2);
const DAEMON: Token = Token(3);
const SPAN: Token = Token(4);
const PMI: Token = Token(5);

/// How often pmrun looks into the job block for what no event tells it.
const LOOK_INTERVAL: Duration = Duration::from_millis(40);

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
    is_host_gone: bool,
    pmi: Option<pmi::Service<'a>>,
    /// The job's other hosts, if it has any.
    span: Option<Head<'a>>,
    daemon: Client<'a>,
    signals: Signals,
    stdin: Stdin,
    output: Output,
    roster: Roster,
    ranks: LocalRanks<'a>,
    detector: Detector,
    liaison: Liaison,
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
        Crew { host, mut pmi }: Crew<'a>,
        signals: Signals,
        (mut stdin, liaison): (Stdin, Liaison),
        mut span: Option<Head<'a>>,
    ) -> Result<Self> {
        let poll = Poll::new().context("cannot make an event queue")?;
        for (source, token) in [(host.as_fd(), HOST), (signals.as_fd(), SIGNALS)] {
            poll.registry().register(
                &mut SourceFd(&source.as_raw_fd()),
                token,
                Interest::READABLE,
            )?;
        }
        if let Some(span) = &mut span {
            poll.registry().register(
                &mut SourceFd(&span.descriptor()),
                SPAN,
                Interest::READABLE,
            )?;
            let is_far_reader =
                |&rank: &usize| options.stdin.includes(rank) && !block.is_local(rank);
            for rank in (0..block.size()).filter(is_far_reader) {
                stdin
                    .connect(span.stdin_of(rank)?, block.size())
                    .context("cannot start a thread")?;
            }
        }
        pmi.iter_mut().try_for_each(|pmi| pmi.listen(poll.registry(), PMI))?;
        let waker = Waker::new(poll.registry(), OUTPUT)?;
        let output =
            Output::start(options, block.size(), waker).context("cannot start a thread")?;
        let command = options.command_line();
        let daemon =
            Client::join(block, host.root(), &command, options.terms, poll.registry(), DAEMON);
        let now = Instant::now();
        Ok(Supervisor {
            options,
            plan,
            block,
            poll,
            host,
            is_host_gone: false,
            pmi,
            span,
            daemon,
            signals,
            stdin,
            output,
            roster: Roster::new(block.size()),
            ranks: LocalRanks::new(block),
            detector: Detector::default(),
            liaison,
            stage: Stage::Running,
            failure: None,
            interrupted: false,
            time_limit: plan.timeout.and_then(|limit| now.checked_add(limit)),
            next_look: now + LOOK_INTERVAL,
        })
    }

    /// Returns the exit status.
    pub fn run(mut self) -> Result<u8> {
        if self.options.debugging.at_start {
            self.open_debugger(Occasion::Start);
        }
        let mut events = Events::with_capacity(8);
        while self.stage != Stage::Over {
            let due =
                self.span.as_mut().map(Head::before_waiting).into_iter().chain(self.deadline());
            let wait = due.min().map(|due| due.saturating_duration_since(Instant::now()));
            match self.poll.poll(&mut events, wait) {
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => continue,
                other => other.context("cannot wait for events")?,
            }
            for event in &events {
                match event.token() {
                    HOST => self.hear_host()?,
                    SIGNALS => self.take_signals(),
                    DAEMON => self.hear_daemon(),
                    PMI => self.serve_pmi(),
                    OUTPUT => self.hear_output(),
                    _ => {}
                }
            }
            self.hear_span()?;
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
        let last_look = std::mem::replace(&mut self.next_look, now + LOOK_INTERVAL) - LOOK_INTERVAL;
        self.daemon.look(now);
        self.mind_debugger(now - last_look);
        if self.stage != Stage::Running {
            return;
        }
        if let Some((rank, fault)) = self.roster.roll_call(self.block) {
            self.fail(Failure::Rank { rank, fault });
        } else if self.time_limit.is_some_and(|limit| limit <= now) {
            self.fail(Failure::TimedOut(self.plan.timeout.unwrap_or_default()));
        } else {
            if let Some(span) = &mut self.span {
                span.look(|rank| self.roster.has_finished(rank, self.block));
            }
            self.watch(now);
        }
    }

    fn watch(&mut self, now: Instant) {
        // A deadlock that the debugger has shown is one again after `continue` or `detach`.
        if self.liaison.has_resumed() {
            self.detector = Detector::default();
        }
        let finding = match &mut self.span {
            Some(span) => self.detector.look(span.ranks(), now),
            None => {
                self.ranks.observe(|rank| self.roster.has_finished(rank, self.block));
                self.detector.look(&mut self.ranks, now)
            }
        };
        match finding {
            Some(finding @ Finding::Deadlock(_)) => self.meet_deadlock(finding),
            Some(finding) => self.output.say(finding),
            None => {}
        }
        if self.stage != Stage::Running {
            return;
        }
        match &mut self.span {
            Some(span) => span.report(self.detector.condition()),
            None => self.daemon.report(self.detector.condition()),
        }
    }

    fn hear_host(&mut self) -> Result<()> {
        while !self.is_host_gone
            && let Some(event) = self.host.next_event()?
        {
            match event {
                Event::Started { rank, pid, streams } => {
                    self.roster.started(rank, pid);
                    self.connect(rank, streams)?;
                }
                Event::NotStarted { rank, obstacle } => {
                    self.fail(self.plan.explain(self.options, rank, obstacle))
                }
                Event::Exited { rank, status } => {
                    // Its last request may be an abort.
                    self.serve_pmi();
                    self.on_span(|span| span.local_rank_ended(rank));
                    self.rank_ended(rank, status);
                }
                Event::Gone => {
                    self.is_host_gone = true;
                    if !self.host.has_finished_its_work() {
                        self.roster.kill_groups();
                        self.fail(Failure::KeeperDied);
                    }
                }
            }
        }
        Ok(())
    }

    /// Takes the news of the other hosts, and notices when no host has a process left.
    fn hear_span(&mut self) -> Result<()> {
        let news = self
            .span
            .as_mut()
            .map(|span| span.advance(&self.output, &mut self.daemon))
            .transpose()?;
        for news in news.into_iter().flatten() {
            match news {
                News::Exited { rank, status } => self.rank_ended(rank, status),
                News::Failed(failure) => self.fail(failure),
                News::Killed => self.interrupt(Signal::SIGTERM),
                News::Stillness if self.stage == Stage::Running => self.watch(Instant::now()),
                News::Stillness => {}
                News::BarrierPassed(entries) => {
                    if let Some(pmi) = &mut self.pmi {
                        pmi.pass_barrier(entries);
                    }
                }
            }
        }
        let is_draining = matches!(self.stage, Stage::Draining(_) | Stage::Over);
        let is_finished = |span: &Head| span.is_finished() && !self.liaison.is_listening();
        if !is_draining && self.is_host_gone && self.span.as_ref().is_none_or(is_finished) {
            self.drain();
        }
        Ok(())
    }

    fn serve_pmi(&mut self) {
        let Some(pmi) = &mut self.pmi else { return };
        match (pmi.serve(), &mut self.span) {
            (Some(entries), Some(span)) => span.enter_barrier(entries),
            (Some(entries), None) => pmi.pass_barrier(entries),
            (None, _) => {}
        }
    }

    fn on_span(&mut self, act: impl FnOnce(&mut Head<'a>)) {
        if let Some(span) = &mut self.span {
            act(span);
        }
    }

    fn rank_ended(&mut self, rank: usize, status: ExitStatus) {
        let fault = self.roster.ended(rank, status, self.block);
        if let Some(fault) = fault {
            self.failure.get_or_insert(Failure::Rank { rank, fault });
        }
        if self.roster.all_ended() || fault.is_some_and(|fault| fault.ends_the_job()) {
            self.wind_down();
        }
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

    fn hear_output(&mut self) {
        while let Some(report) = self.output.next_report() {
            match report {
                Report::WriteFailed => self.fail(Failure::OutputLost),
                Report::Finished => self.stage = Stage::Over,
            }
        }
    }

    fn hear_daemon(&mut self) {
        for steering in self.daemon.service(self.poll.registry()) {
            match steering {
                Steering::Kill => self.interrupt(Signal::SIGTERM),
                steering => self.on_span(|span| span.steer(steering)),
            }
        }
    }

    fn take_signals(&mut self) {
        while let Some((signal, is_from_terminal)) = self.signals.next_with_origin() {
            match signal {
                // Ctrl-C is the prompt's, which interrupts the job with it.
                Signal::SIGINT if self.liaison.is_open() && is_from_terminal => {}
                Signal::SIGINT if self.liaison.is_open() => self.liaison.signal(signal),
                Signal::SIGTSTP => self.suspend(),
                signals::SUMMONS if self.stage == Stage::Running => self.watch(Instant::now()),
                signals::SUMMONS => {}
                _ if signals::ENDING.contains(&signal) => self.interrupt(signal),
                _ => self.signal_ranks(signal),
            }
        }
    }

    fn signal_ranks(&mut self, signal: Signal) {
        self.host.signal(signal);
        self.on_span(|span| span.signal(signal));
    }

    fn suspend(&mut self) {
        self.on_span(Head::pause);
        self.daemon.while_suspended(|| {
            self.host.signal(Signal::SIGSTOP);
            let _ = signals::stop_self();
            self.host.signal(Signal::SIGCONT);
        });
        self.on_span(Head::carry_on);
    }
}
