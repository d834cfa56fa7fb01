//! The global state of a job, from two collections of its ranks' answers.
//!
//! The second inquiry must have been opened after every answer to the first was read;
//! [`pmrt_job::wait_state`] says why that is proof. Whatever falls short of proof is `Running`.

use pmrt_job::wait_report::{Need, Wait, WaitReport};
use serde::{Deserialize, Serialize};

/// One rank in one collection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Standing {
    /// It gave no answer: it computes, polls, sleeps outside the runtime, is stopped or has not joined.
    Busy,
    /// It had finalized and exited before the inquiry was opened.
    Ended,
    Waiting(WaitReport),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Running,
    /// All wait, and something outside the runtime will wake one.
    Idle,
    /// All wait, some only because flow control holds back a short send.
    Congested,
    /// All are in `pm_wait`, and no message exists.
    Terminated,
    /// All wait, but a thread that the runtime cannot see into may yet act.
    Suspect,
    Deadlocked,
}

impl Standing {
    pub fn report(&self) -> Option<&WaitReport> {
        match self {
            Standing::Waiting(report) => Some(report),
            Standing::Busy | Standing::Ended => None,
        }
    }

    pub fn waits(&self) -> &[Wait] {
        self.report().map_or(&[], |report| &report.waits)
    }

    /// Whether a thread that may call the runtime has run between the two answers.
    fn has_stirred_by(&self, later: &Standing) -> bool {
        self.report().zip(later.report()).is_some_and(|(first, second)| {
            (first.threads_may_call || second.threads_may_call)
                && first.other_threads != second.other_threads
        })
    }

    fn is_continued_by(&self, later: &Standing) -> bool {
        match (self, later) {
            (Standing::Ended, Standing::Ended) => true,
            (Standing::Waiting(first), Standing::Waiting(second)) => {
                first.inquiry < second.inquiry && first.spell == second.spell
            }
            _ => false,
        }
    }
}

/// `unread` says whether a message lies on any PM channel.
pub fn judge(first: &[Standing], second: &[Standing], unread: bool) -> Verdict {
    let still = first.len() == second.len()
        && first.iter().zip(second).all(|(one, next)| one.is_continued_by(next));
    let reports = || first.iter().chain(second).filter_map(Standing::report);
    let waits = || second.iter().flat_map(Standing::waits);
    let in_pm_wait = |wait: &Wait| matches!(wait.needs[..], [Need::ChannelMessage { .. }]);
    if !still || waits().next().is_none() {
        Verdict::Running
    } else if reports().any(|report| report.pending_io > 0) {
        Verdict::Idle
    } else if waits().any(|wait| wait.lacks_credit) {
        Verdict::Congested
    } else if reports().any(|report| !report.connected.is_empty()) {
        Verdict::Idle
    } else if reports().any(|report| report.uncertain)
        || first.iter().zip(second).any(|(one, next)| one.has_stirred_by(next))
    {
        Verdict::Suspect
    } else if !unread && !second.contains(&Standing::Ended) && waits().all(in_pm_wait) {
        Verdict::Terminated
    } else {
        Verdict::Deadlocked
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pmrt_job::wait_report::OtherThreads;

    const ROOM: Need = Need::ChannelRoom { channel: 0, to: 0 };
    const PM_WAIT: Need = Need::ChannelMessage { channel: 0 };

    fn waiting(inquiry: u64, need: Need, change: impl Fn(&mut WaitReport)) -> Standing {
        let waits = vec![Wait { needs: vec![need], ..Wait::default() }];
        let mut report = WaitReport { inquiry, reporters: 1, waits, ..WaitReport::default() };
        change(&mut report);
        Standing::Waiting(report)
    }

    /// Two ranks with `need`, the second of which is changed in the collections that `when` picks.
    fn verdict(need: Need, when: [bool; 2], change: fn(&mut WaitReport)) -> Verdict {
        let collection = |inquiry: u64| {
            let change = if when[inquiry as usize] { change } else { |_: &mut WaitReport| () };
            [waiting(inquiry, need.clone(), |_| ()), waiting(inquiry, need.clone(), change)]
        };
        judge(&collection(0), &collection(1), false)
    }

    #[test]
    fn two_like_collections_are_proof() {
        assert_eq!(verdict(ROOM, [false; 2], |_| ()), Verdict::Deadlocked);
        assert_eq!(verdict(PM_WAIT, [false; 2], |_| ()), Verdict::Terminated);
    }

    #[test]
    fn a_doubt_in_either_collection_prevents_it() {
        for need in [ROOM, PM_WAIT] {
            for when in [[true, false], [false, true]] {
                assert_eq!(verdict(need.clone(), when, |one| one.spell = 9), Verdict::Running);
                assert_eq!(verdict(need.clone(), when, |one| one.pending_io = 1), Verdict::Idle);
                assert_eq!(
                    verdict(need.clone(), when, |one| one.uncertain = true),
                    Verdict::Suspect
                );
            }
            assert_eq!(verdict(need.clone(), [true; 2], |one| one.inquiry = 0), Verdict::Running);
            assert_eq!(
                verdict(need, [true; 2], |one| one.waits[0].lacks_credit = true),
                Verdict::Congested
            );
        }
    }

    #[test]
    fn blocked_threads_are_no_doubt_unless_one_has_run() {
        let blocked = |one: &mut WaitReport| {
            (one.threads_may_call, one.other_threads) = (true, OtherThreads::Blocked(7));
        };
        let woken = |one: &mut WaitReport| {
            (one.threads_may_call, one.other_threads) = (true, OtherThreads::Blocked(one.inquiry));
        };
        assert_eq!(verdict(ROOM, [true; 2], blocked), Verdict::Deadlocked);
        assert_eq!(verdict(ROOM, [true, false], blocked), Verdict::Suspect);
        assert_eq!(verdict(ROOM, [true; 2], woken), Verdict::Suspect);
    }

    #[test]
    fn ranks_that_do_not_answer() {
        let beside = |first, second, unread| {
            judge(
                &[waiting(0, PM_WAIT, |_| ()), first],
                &[waiting(1, PM_WAIT, |_| ()), second],
                unread,
            )
        };
        let pm_wait = |inquiry| waiting(inquiry, PM_WAIT, |_| ());
        assert_eq!(beside(Standing::Busy, Standing::Busy, false), Verdict::Running);
        assert_eq!(beside(pm_wait(0), Standing::Ended, false), Verdict::Running);
        assert_eq!(beside(Standing::Ended, Standing::Ended, false), Verdict::Deadlocked);
        assert_eq!(beside(pm_wait(0), pm_wait(1), true), Verdict::Deadlocked);
        assert_eq!(judge(&[Standing::Ended], &[Standing::Ended], false), Verdict::Running);
    }
}
