//! The one way to wait.
//!
//! A thread polls what it awaits. While nothing moves it spins as long as that can pay, yields to
//! ranks of its own job that need its CPU, and then sleeps on its rank's doorbell. Whoever changes
//! something that a rank may await rings or taps that rank's bell afterwards.

use crate::pace::{self, Patience, Step};
use crate::process::Process;
use crate::reporter::Reporter;
use crate::sleep;
use pmrt_job::wait_report::{Need, Wait};
use std::sync::atomic::Ordering;

/// What a poll achieved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The wait is over.
    Done,
    /// Something happened, so more is likely to.
    Moved,
    Stuck,
}

pub trait Awaited {
    /// Does what can be done without blocking. It looks at everything that can end the wait.
    fn poll(&mut self) -> Progress;

    /// Called before the CPU is given up: the moment for work that is better left to a peer.
    /// Returns whether it did any.
    fn before_rest(&mut self) -> bool {
        false
    }

    /// A thread counts as idle only in a wait that has a reporter. A poll of such a wait that is
    /// [`Progress::Stuck`] has done nothing that could end another.
    fn reporter(&mut self) -> Option<&mut dyn Reporter> {
        None
    }
}

impl<F: FnMut() -> Progress> Awaited for F {
    #[inline]
    fn poll(&mut self) -> Progress {
        self()
    }
}

/// A wait for just one thing.
impl Reporter for Need {
    fn describe(&mut self, wait: &mut Wait) -> bool {
        wait.needs.push(self.clone());
        false
    }

    fn expects_stillness(&self) -> bool {
        matches!(self, Need::ChannelMessage { .. })
    }
}

/// Polls between two looks at the clock and at the other ranks.
const BURST: u32 = 48;

impl Process {
    /// Returns when `awaited` is done.
    #[inline]
    pub fn wait(&self, awaited: &mut impl Awaited) {
        self.pass_gate();
        self.habits.forget_vain_polls();
        if self.burst(awaited) != Progress::Done {
            self.habits.waiters.fetch_add(1, Ordering::Relaxed);
            self.wait_on(awaited);
            self.habits.waiters.fetch_sub(1, Ordering::Relaxed);
        }
    }

    /// Looks for one thing in the tightest of loops, for about a cache miss or two. It is the start of a
    /// wait that is likely to be short, and the caller goes on to [`Process::wait`] if it finds nothing.
    #[inline(always)]
    pub fn watch<T>(&self, mut look: impl FnMut() -> Option<T>) -> Option<T> {
        if self.block().gate().is_held() {
            return None;
        }
        self.habits.forget_vain_polls();
        let looks = if self.habits.is_contended() { 1 } else { BURST };
        for _ in 0..looks {
            if let found @ Some(_) = look() {
                return found;
            }
            std::hint::spin_loop();
        }
        None
    }

    /// For a call that looks and returns, such as `MPI_Test`: it found nothing. A tight loop of such
    /// calls gives its CPU to ranks that need it, but never counts as idle. `before_rest` is as in
    /// [`Awaited`], and `has_news` says whether another look would find something.
    #[inline]
    pub fn polled_in_vain(
        &self,
        before_rest: impl FnOnce() -> bool,
        mut has_news: impl FnMut() -> bool,
    ) {
        if self.habits.count_vain_poll() {
            self.cell().wait_state.note_vain_polls(self.habits.vain_polls());
            self.pass_gate();
            match self.habits.pace_poller(self) {
                Step::Spin if !self.habits.is_poller_tired() => {}
                _ if before_rest() => self.polled_with_success(),
                Step::Spin => {}
                Step::Yield => self.habits.give_way(self, pace::now()),
                Step::Sleep => sleep::doze(self, &mut has_news),
            }
        }
    }

    /// For a thread that serves the rank while the application computes. It returns when `poll` is
    /// done, spins only briefly, since it has no CPU of its own, and does not make the rank idle.
    pub fn stand_in(&self, mut poll: impl FnMut() -> Progress) {
        loop {
            self.pass_gate();
            let progress = match self.burst(&mut poll) {
                Progress::Stuck => sleep::until_progress(self, &mut poll),
                progress => progress,
            };
            if progress == Progress::Done {
                return;
            }
        }
    }

    /// Ends a run of calls that found nothing.
    #[inline]
    pub fn polled_with_success(&self) {
        self.habits.forget_vain_polls();
    }

    /// Parks here while the scheduler holds the job.
    #[inline]
    pub fn pass_gate(&self) {
        if self.block().gate().is_held() {
            crate::park::park(self);
        }
    }

    #[inline]
    fn burst(&self, awaited: &mut impl Awaited) -> Progress {
        let mut outcome = Progress::Stuck;
        for _ in 0..if self.habits.is_contended() { 1 } else { BURST } {
            match awaited.poll() {
                Progress::Done => return Progress::Done,
                Progress::Moved => outcome = Progress::Moved,
                Progress::Stuck => std::hint::spin_loop(),
            }
        }
        outcome
    }

    #[inline(never)]
    fn wait_on(&self, awaited: &mut impl Awaited) {
        let mut patience = Patience::default();
        loop {
            self.pass_gate();
            let step = patience.next_step(self);
            let progress = match step {
                Step::Spin => self.burst(awaited),
                _ if awaited.before_rest() => match awaited.poll() {
                    Progress::Done => Progress::Done,
                    _ => Progress::Moved,
                },
                Step::Yield => {
                    self.habits.give_way(self, patience.now);
                    awaited.poll()
                }
                Step::Sleep => {
                    let progress = sleep::until_progress(self, awaited);
                    self.habits.rested();
                    progress
                }
            };
            match progress {
                Progress::Done => return,
                Progress::Moved => patience = Patience::default(),
                Progress::Stuck => {}
            }
        }
    }
}
