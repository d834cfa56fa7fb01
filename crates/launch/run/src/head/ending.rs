//! Takes a job through its [`lifecycle`](super::lifecycle): it keeps the time, and carries out what
//! the table says.
//!
//! The first failure decides the exit status. It is printed last, below whatever the ranks had to say.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use pmrt_job::Phase;
use pmrt_sched::tree::HostId;

use super::Head;
use super::lifecycle::{Action, Event, State};
use crate::failure::{Failure, FailureReport};
use crate::message::Order;
use pmrt_watch::stacks::Snapshot;
use pmrt_watch::wording;

/// How long the job's processes may go on by themselves after a failure. Rank 1 often aborts on the
/// bad argument that rank 0 is about to explain.
const LAST_WORDS: Duration = Duration::from_millis(250);
/// How long a user who has signalled pmrun waits for a host or a reader that makes no progress.
const STALL: Duration = Duration::from_secs(2);
/// After this long, pmrun says what it is waiting for.
const QUIET_GRACE: Duration = Duration::from_secs(3);
const QUIET_FINISH: Duration = Duration::from_secs(10);
/// One signal may come twice: timeout(1) signals its child and then its group, and a wrapper passes
/// on the Ctrl-C that the terminal has sent to both.
const ECHO: Duration = Duration::from_millis(20);
const WRAPPER_ECHO: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Ending {
    failure: Option<Failure>,
    pub stacks: Snapshot,
    /// The last signal to pmrun, whether it came from the terminal, and when.
    interruption: Option<(Signal, bool, Instant)>,
    /// How each rank has ended.
    pub statuses: BTreeMap<usize, ExitStatus>,
    /// When the state's time is over.
    timer: Option<Instant>,
    /// When to say what pmrun waits for.
    reminder: Option<Instant>,
    /// How much output had been written when the timer was set.
    written: u64,
    /// Another pmrun says why the job ends.
    is_quiet: bool,
}

impl Ending {
    pub fn record(&mut self, failure: Failure) {
        self.failure.get_or_insert(failure);
    }

    pub fn status(&self) -> u8 {
        self.failure.as_ref().map_or(0, Failure::status)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.timer.into_iter().chain(self.reminder).min()
    }
}

impl Head<'_> {
    pub fn fail(&mut self, failure: Failure) {
        if self.options.is_monitor && matches!(self.state, State::Running | State::Finishing) {
            log::info!(target: "launch", "the monitor leaves the job to its launcher: {failure}");
            return self.step(Event::Retired);
        }
        self.ending.record(failure);
        self.step(Event::Failed);
    }

    pub fn status_so_far(&self) -> u8 {
        self.ending.status()
    }

    pub fn keep_quiet(&mut self) {
        self.ending.is_quiet = true;
    }

    /// pmrun has received a signal that ends a job.
    pub fn interrupt(&mut self, signal: Signal, is_from_terminal: bool) {
        // Ctrl-C is the prompt's, which interrupts the job with it.
        if signal == Signal::SIGINT && self.state == State::Running && self.coordinator.is_open() {
            if !is_from_terminal {
                self.coordinator.signal(signal);
            }
            return;
        }
        let is_echo = |(last, was_from_terminal, at): (Signal, bool, Instant)| {
            last == signal
                && (at.elapsed() < ECHO && !self.has_signalled_all()
                    || at.elapsed() < WRAPPER_ECHO && was_from_terminal != is_from_terminal)
        };
        if self.ending.interruption.is_some_and(is_echo) {
            return;
        }
        let earlier = self.ending.interruption.replace((signal, is_from_terminal, Instant::now()));
        self.ending.record(Failure::Interrupted(signal));
        self.step(match earlier.is_some() && signal == Signal::SIGINT {
            true => Event::SecondInterrupt,
            false => Event::Signalled(signal),
        });
    }

    /// The job was stopped for this long, which uses up none of its grace.
    pub fn excuse(&mut self, stopped: Duration) {
        for moment in [&mut self.ending.timer, &mut self.ending.reminder] {
            *moment = moment.and_then(|moment| moment.checked_add(stopped));
        }
    }

    pub(super) fn has_signalled_all(&self) -> bool {
        self.occupied.values().all(|&undelivered| undelivered == 0)
    }

    pub(super) fn step(&mut self, event: Event) {
        let Some((next, action)) = self.state.after(event) else { return };
        log::debug!(target: "launch", "{:?} + {event:?} -> {next:?}, {action:?}", self.state);
        if std::mem::replace(&mut self.state, next) != next {
            self.set_timers();
        }
        match action {
            Some(Action::Release) => {
                self.coordinator.wind_down();
                self.order(Order::Release);
            }
            Some(Action::WindDown) => self.wind_down(),
            Some(Action::Terminate(signal)) => {
                self.wind_down();
                let has_crashed = !self.ending.stacks.is_empty();
                let has_timed_out = matches!(self.ending.failure, Some(Failure::TimedOut(_)));
                if event == Event::Expired && (has_crashed || has_timed_out) {
                    self.order(Order::TakeStacks);
                }
                self.verdicts.start_over();
                self.occupied.values_mut().for_each(|undelivered| *undelivered += 1);
                self.order(Order::Terminate(signal as i32));
            }
            Some(Action::KillBlocked) => self.kill_blocked(),
            Some(Action::Kill) => self.kill(event),
            Some(Action::Dismiss) => self.order(Order::Dismiss),
            Some(Action::AbandonHosts) => {
                self.awaited.clear();
                self.occupied.retain(|&host, _| host == HostId::HOME);
            }
            Some(Action::Conclude) => self.conclude(event),
            Some(Action::AbandonOutput) => self.output.abandon(),
            None => {}
        }
    }

    pub(super) fn mind_time(&mut self) {
        let now = Instant::now();
        if self.ending.reminder.take_if(|moment| *moment <= now).is_some() {
            self.remind();
        }
        if self.ending.timer.take_if(|moment| *moment <= now).is_none() {
            return;
        }
        if matches!(self.state, State::Failing | State::Terminating) {
            return self.step(Event::Expired);
        }
        let is_stalled = self.ending.written == self.output.written();
        self.set_timers();
        if is_stalled && self.ending.interruption.is_some() {
            self.step(Event::Stalled);
        }
    }

    fn set_timers(&mut self) {
        let (timer, reminder) = match self.state {
            State::Running | State::Over => (None, None),
            State::Finishing => (None, Some(QUIET_FINISH)),
            State::Failing => (Some(LAST_WORDS), None),
            State::Terminating => (
                Some(self.options.grace),
                (self.options.grace > QUIET_GRACE).then_some(QUIET_GRACE),
            ),
            State::Killing | State::Draining | State::Closing => (Some(STALL), None),
        };
        let from_now = |time| Instant::now().checked_add(time);
        self.ending.timer = timer.and_then(from_now);
        self.ending.reminder = reminder.and_then(from_now);
        self.ending.written = self.output.written();
    }

    fn remind(&self) {
        match self.state {
            _ if self.ending.is_quiet => {}
            State::Finishing => self.output.say(
                "all ranks have exited; waiting for the processes that still hold their output",
            ),
            _ => self.output.say(format_args!(
                "waiting up to {} s (--grace) for {} to end; a second Ctrl-C cuts that short",
                self.options.grace.as_secs_f64(),
                self.survivors(),
            )),
        }
    }

    fn wind_down(&mut self) {
        self.coordinator.wind_down();
        self.output.outlive_readers();
        self.order(Order::WindDown);
    }

    fn kill_blocked(&mut self) {
        let is_alive = |&rank: &usize| self.block.rank(rank).phase() != Phase::Left;
        let blocked: Vec<_> = (0..self.block.size()).filter(is_alive).collect();
        let who = wording::ranks(&blocked);
        self.output.say(format_args!("killed {who} (SIGKILL): blocked in MPI for good"));
        self.order(Order::KillBlocked);
    }

    fn kill(&mut self, cause: Event) {
        let (who, grace) = (self.survivors(), self.options.grace.as_secs_f64());
        match cause {
            _ if self.ending.is_quiet => {}
            Event::Expired => self.output.say(format_args!(
                "killed {who} (SIGKILL): still running after the grace of {grace} s (--grace)"
            )),
            Event::SecondInterrupt => {
                self.output.say(format_args!("killed {who} (SIGKILL) at the second Ctrl-C"));
            }
            _ => {}
        }
        self.order(Order::Kill);
    }

    fn survivors(&self) -> String {
        match self.running.is_empty() {
            true => "the ranks' remaining processes".into(),
            false => wording::ranks(&Vec::from_iter(self.running.iter().copied())),
        }
    }

    fn conclude(&mut self, cause: Event) {
        // Ranks that could not be held, or end at once, make no success of a prompt that has failed.
        if let Some(status @ 1..) = self.coordinator.close() {
            self.ending.record(Failure::Debugged(status));
        }
        if cause != Event::OutputArrived {
            self.output.say("the rest of the other hosts' output was not waited for");
        }
        self.mistakes.conclude().into_iter().for_each(|text| self.output.say(text));
        if self.options.prints_exit_codes {
            let code = |rank| match self.ending.statuses.get(&rank).map(|s| (s.code(), s.signal()))
            {
                Some((Some(code), _)) => code.to_string(),
                Some((_, Some(signal))) => format!("signal {signal}"),
                _ => "unknown".into(),
            };
            let codes: Vec<_> = (0..self.block.size()).map(code).collect();
            self.output.say(format_args!("exit codes by rank: {}", codes.join(", ")));
        }
        if let Some(failure) = self.ending.failure.as_ref().filter(|_| !self.ending.is_quiet) {
            if !self.ending.stacks.is_empty() {
                self.output.say(format_args!("where the ranks were:{}", self.ending.stacks));
            }
            let host = failure.rank().and_then(|rank| self.name(self.host_of(rank)));
            let text = FailureReport::new(failure, host).text;
            self.output.say(match self.options.spawned_after {
                Some(_) => format!("in spawned job {}: {text}", self.block.job()),
                None => text,
            });
        }
        self.output.finish();
    }
}
