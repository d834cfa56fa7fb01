//! What a debugger changes in the supervision of a job.

use std::time::Duration;

use nix::sys::signal::Signal;

use super::Head;
use super::lifecycle::Event;
use crate::failure::{Failure, Fault};
use crate::options::OnDeadlock;
use pmrt_debug::backend::{self, Word};
use pmrt_debug::coordinator::Occasion;
use pmrt_watch::{Finding, wording};

impl Head<'_> {
    /// Call it at each look, with the time since the last.
    pub(super) fn mind_debugger(&mut self, elapsed: Duration) {
        let status = backend::status();
        if status.is_held {
            self.time_limit = self.time_limit.and_then(|limit| limit.checked_add(elapsed));
        }
        if let Some((occasion, status)) = self.coordinator.verdict() {
            return self.end_with_debugger(occasion, status);
        }
        if let Some((rank, signal)) = status.crash
            && !status.is_in_session
            && self.coordinator.may_open()
        {
            let name = Signal::try_from(i32::from(signal)).map_or("a fatal signal", Signal::as_str);
            self.output.say(format_args!("rank {rank} has received {name}"));
            self.open_debugger(Occasion::Crash { rank, signal });
        }
        // Only a job that was started for the debugger has been given the terminal on purpose.
        let is_shared = self.options.debugging.at_start && !status.is_held;
        self.stdin.lend(self.coordinator.is_open() && !is_shared && self.coordinator.reads_input());
    }

    pub(super) fn meet_deadlock(&mut self, finding: Finding) {
        if backend::status().is_in_session {
            return backend::tell(Word::Deadlock(finding.to_string()));
        }
        match self.options.on_deadlock {
            // It is about to attach or to exit, and the deadlock will be found again after either.
            _ if self.coordinator.is_open() => {}
            _ if !self.unfinalized.is_empty() => {
                self.unfinalized.sort_unstable();
                let who = wording::ranks(&self.unfinalized);
                let text =
                    format!("{who} ended without MPI_Finalize, and the others wait for good");
                self.output.say(text);
                self.step(Event::Deadlocked);
            }
            OnDeadlock::Report => self.output.say(finding),
            OnDeadlock::Debug if self.coordinator.may_open() => {
                self.output.say(finding);
                self.open_debugger(Occasion::Deadlock);
            }
            OnDeadlock::Abort | OnDeadlock::Debug => {
                self.output.say(finding);
                self.ending.record(Failure::Deadlock);
                self.step(Event::Deadlocked);
            }
        }
    }

    pub(super) fn open_debugger(&mut self, occasion: Occasion) {
        self.stdin.lend(self.coordinator.reads_input());
        if let Err(error) = self.coordinator.open(occasion) {
            self.output.say(format_args!("{error:#}"));
            self.end_with_debugger(occasion, 1);
        }
    }

    /// The ranks are killed where they stand.
    fn end_with_debugger(&mut self, occasion: Occasion, status: u8) {
        self.ending.record(match occasion {
            Occasion::Start => Failure::Debugged(status),
            Occasion::Deadlock => Failure::Debugged(Failure::Deadlock.status()),
            Occasion::Crash { rank, signal } => Failure::Rank {
                rank,
                fault: Fault::Killed { signal: signal.into(), core_dumped: false },
            },
        });
        self.step(Event::DebuggerQuit);
    }
}
