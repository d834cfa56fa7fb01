//! The stages from a job's first failure or last exit to pmrun's own.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::{Stage, Supervisor};
use crate::run::failure::Failure;
use crate::run::span::Head;

/// How long the job's processes may go on by themselves once it is over. Rank 1 often aborts on the bad argument
/// that rank 0 is about to explain.
const GRACE: Duration = Duration::from_millis(250);
/// How long they have after a signal.
const NOTICE: Duration = Duration::from_millis(400);

impl Supervisor<'_> {
    /// The signal is passed on. A second Ctrl-C kills at once.
    pub(super) fn interrupt(&mut self, signal: Signal) {
        self.failure.get_or_insert(Failure::Interrupted(signal));
        self.interrupted = true;
        self.on_span(Head::hurry);
        match self.stage {
            Stage::Running | Stage::Lingering(_) => self.give_notice(signal),
            Stage::Signalled(_) if signal == Signal::SIGINT => self.kill(),
            Stage::Draining(_) => self.stage = Stage::Over,
            Stage::Signalled(_) | Stage::Killed | Stage::Over => {}
        }
    }

    pub(super) fn fail(&mut self, failure: Failure) {
        self.failure.get_or_insert(failure);
        self.wind_down();
    }

    pub(super) fn wind_down(&mut self) {
        if self.stage == Stage::Running {
            self.liaison.wind_down();
            self.daemon.leave();
            self.on_span(Head::wind_down);
            // Ranks that are asleep in the runtime answer it by flushing their output.
            self.block.bulletin().open_inquiry();
            self.block.rouse_all();
            self.stage = Stage::Lingering(Instant::now() + GRACE);
        }
    }

    pub(super) fn give_notice(&mut self, signal: Signal) {
        self.liaison.wind_down();
        self.daemon.leave();
        self.on_span(Head::wind_down);
        self.signal_ranks(signal);
        // A stopped process would not see it.
        self.signal_ranks(Signal::SIGCONT);
        self.stage = Stage::Signalled(Instant::now() + NOTICE);
    }

    pub(super) fn kill(&mut self) {
        self.host.kill();
        self.on_span(Head::kill);
        self.stage = Stage::Killed;
    }

    pub(super) fn drain(&mut self) {
        self.daemon.leave();
        self.host.collect();
        if let Some(mut span) = self.span.take() {
            self.failure = self.failure.take().map(|failure| span.locate(failure));
            span.dismiss();
        }
        // Ranks that could not be held, or end at once, make no success of a prompt that has failed.
        if let Some(status @ 1..) = self.liaison.close() {
            self.failure.get_or_insert(Failure::Debugged(status));
        }
        if let Some(failure) = &self.failure {
            self.output.say(failure);
        }
        self.output.finish();
        self.stage = Stage::Draining(self.interrupted.then(|| Instant::now() + NOTICE));
    }
}
