//! A job's life as one table: state and event give the next state and what to do. It has no clock
//! and does no I/O.

use nix::sys::signal::Signal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// Every rank has exited in good order. Descendants may still hold their output.
    Finishing,
    /// The job has failed, and its processes have a moment to end by themselves.
    Failing,
    /// They have been signalled, and the grace period runs.
    Terminating,
    Killing,
    /// No process is left, and output is still on its way from other hosts.
    Draining,
    /// pmrun has said its last word, and the rest of the output is being written.
    Closing,
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    RanksExited,
    Failed,
    /// It is proved that every rank which lives is blocked for good.
    Deadlocked,
    /// pmrun has received this signal.
    Signalled(Signal),
    SecondInterrupt,
    DebuggerQuit,
    /// A monitor has met trouble that is the launcher's to deal with.
    Retired,
    /// The time that the state allows is over.
    Expired,
    /// The user has signalled pmrun, and a host or the reader of the output makes no progress.
    Stalled,
    ProcessesGone,
    OutputArrived,
    OutputWritten,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Each host lets its remaining processes go, once none of them holds a rank's output.
    Release,
    /// The job stops being scheduled, and its ranks flush their output.
    WindDown,
    /// Every process gets the signal.
    Terminate(Signal),
    /// The blocked ranks are killed. Their wrappers and descendants keep the rest of the grace.
    KillBlocked,
    Kill,
    /// The monitors leave, and the ranks run on.
    Dismiss,
    /// The other hosts are no longer waited for.
    AbandonHosts,
    /// The cause of a failure is printed, below all output.
    Conclude,
    AbandonOutput,
}

impl State {
    /// `None` if the event means nothing in this state.
    pub fn after(self, event: Event) -> Option<(State, Option<Action>)> {
        use {Action::*, Event::*, State::*};
        Some(match (self, event) {
            (Running, RanksExited) => (Finishing, Some(Release)),
            (Running | Finishing, Failed) => (Failing, Some(WindDown)),
            (Running | Finishing, Retired) => (Over, Some(Dismiss)),
            (Running, Deadlocked) | (Failing, Expired) => {
                (Terminating, Some(Terminate(Signal::SIGTERM)))
            }
            (Running | Finishing | Failing | Terminating, Signalled(signal)) => {
                (Terminating, Some(Terminate(signal)))
            }
            (Terminating, Deadlocked) => (Terminating, Some(KillBlocked)),
            (Terminating, Expired | SecondInterrupt) | (Running, DebuggerQuit) => {
                (Killing, Some(Kill))
            }
            (Killing, Stalled) => (Killing, Some(AbandonHosts)),
            (Running | Finishing | Failing | Terminating | Killing, ProcessesGone) => {
                (Draining, None)
            }
            (Draining, OutputArrived | Stalled | SecondInterrupt) => (Closing, Some(Conclude)),
            (Closing, OutputWritten) => (Over, None),
            (Closing, Stalled | SecondInterrupt) => (Over, Some(AbandonOutput)),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use {Event::*, State::*};

    const STATES: [State; 8] =
        [Running, Finishing, Failing, Terminating, Killing, Draining, Closing, Over];
    const EVENTS: [Event; 12] = [
        Retired,
        RanksExited,
        Failed,
        Deadlocked,
        Signalled(Signal::SIGINT),
        SecondInterrupt,
        DebuggerQuit,
        Expired,
        Stalled,
        ProcessesGone,
        OutputArrived,
        OutputWritten,
    ];

    fn transitions() -> impl Iterator<Item = (State, Event, State, Option<Action>)> {
        let pairs = STATES.into_iter().flat_map(|state| EVENTS.map(|event| (state, event)));
        pairs.filter_map(|(from, event)| from.after(event).map(|(to, act)| (from, event, to, act)))
    }

    #[test]
    fn a_job_never_goes_back_and_every_state_has_a_way_on() {
        assert!(transitions().all(|(from, _, to, _)| to as u8 >= from as u8));
        for state in STATES.into_iter().filter(|&state| state != Over) {
            assert!(
                transitions().any(|(from, _, to, _)| from == state && to != state),
                "{state:?}"
            );
        }
    }

    #[test]
    fn nothing_is_killed_before_it_was_signalled_except_by_a_debugger() {
        for (from, event, to, action) in transitions() {
            if matches!(action, Some(Action::Kill | Action::KillBlocked)) {
                assert!(from == Terminating || event == DebuggerQuit, "{from:?} {event:?}");
            }
            if to == Terminating && from != Terminating {
                assert!(matches!(action, Some(Action::Terminate(_))), "{from:?} {event:?}");
            }
        }
    }
}
