//! What a host does on the head's orders. It decides nothing itself while it is in touch with pmrun.

use std::time::Instant;

use nix::sys::signal::Signal;
use pmrt_job::{Phase, RankCell};
use pmrt_sched_protocol::Steering;

use super::Supervisor;
use crate::failure::Failure;
use crate::message::{Notice, Order};
use pmrt_debug::backend::{self, Word};

/// The orders that take time to carry out, and how far the host has come.
#[derive(Default)]
pub struct Duties {
    /// The remaining processes go free when no rank's output is held any more.
    must_release: bool,
    /// The job is being ended, so a rank that dies counts as departed.
    pub is_winding_down: bool,
    /// A signal that this host has passed on already, ahead of the head's order.
    pub anticipated: Option<Signal>,
    /// What the head was last told of the jobs that ranks have spawned.
    pub spawn_failure: Option<pmrt_job::family::SpawnFailure>,
    pub is_orphaned: bool,
    /// The end of the grace, on a host that is out of touch with pmrun.
    abandoned_until: Option<Instant>,
    /// The keeper is gone.
    pub is_vacated: bool,
    is_drained: bool,
    pub is_dismissed: bool,
}

impl Supervisor<'_> {
    pub(super) fn obey(&mut self, order: Order) {
        match order {
            Order::Signal(number) => {
                Signal::try_from(number).into_iter().for_each(|it| self.host.signal_ranks(it));
            }
            Order::Release => {
                self.roster.guard_wrapped_ranks();
                self.duties.must_release = true;
            }
            Order::WindDown => self.wind_down(),
            Order::Terminate(number) => match Signal::try_from(number) {
                Ok(signal) if self.duties.anticipated.take() != Some(signal) => {
                    self.terminate(signal);
                }
                _ => self.notify(Notice::Signalled),
            },
            Order::TakeStacks => {
                let stacks = self.recorder.snapshot(self.block, self.roster.leaders());
                self.notify(Notice::Stacks(stacks));
            }
            Order::Locate(number, mistake) => {
                if let (mistake, true) = self.locator.locate(self.block, mistake) {
                    self.notify(Notice::Located(number, mistake));
                }
            }
            Order::KillBlocked => self.roster.kill_members(),
            Order::Kill if self.options.is_monitor => self.host.signal_all(Signal::SIGKILL),
            Order::Kill => self.kill(),
            Order::Abandon if self.options.is_monitor => self.order(Order::Dismiss),
            Order::Abandon if self.duties.abandoned_until.is_none() => {
                log::info!(target: "launch", "out of touch with pmrun: ending this host's ranks");
                self.duties.abandoned_until = Instant::now().checked_add(self.options.grace);
                if !self.duties.is_winding_down {
                    self.wind_down();
                    self.terminate(Signal::SIGTERM);
                }
            }
            Order::Dismiss => {
                self.duties.is_dismissed = true;
                self.kill();
            }
            Order::Departed(ranks) => {
                let is_far = |&rank: &usize| rank < self.block.size() && !self.block.is_local(rank);
                for rank in ranks.into_iter().filter(is_far) {
                    self.block.rank(rank).set_phase(Phase::Left);
                }
            }
            Order::Failed(ranks) => {
                let cells = ranks.into_iter().filter_map(|rank| self.block.ranks().get(rank));
                cells.for_each(RankCell::mark_failed);
                self.block.announcements().announce_failure();
                self.block.rouse_all();
            }
            Order::Pause(true) => {
                self.daemon.steer(Steering::Suspend);
                self.host.signal_all(Signal::SIGSTOP);
            }
            Order::Pause(false) => {
                self.host.signal_all(Signal::SIGCONT);
                self.daemon.steer(Steering::Resume);
            }
            Order::Condition(condition) => self.daemon.report(condition),
            Order::BarrierPassed(entries) => self.pmi.pass_barrier(entries),
            // The others concern only a job that spans hosts, whose aggregator has taken them.
            _ => {}
        }
    }

    /// A deputy has received a signal that ends a job, as when its host shuts down.
    pub(super) fn interrupt_deputy(&mut self, signal: Signal) {
        if self.plan.local.is_empty() {
            self.obey(Order::Dismiss);
        } else if !self.duties.is_winding_down {
            self.report(Failure::Interrupted(signal));
            self.wind_down();
            self.host.signal_all(signal);
            self.duties.anticipated = Some(signal);
        }
    }

    /// Call it at every wake-up.
    pub(super) fn carry_out_duties(&mut self) {
        if self.duties.must_release
            && self.is_output_closed()
            && self.roster.have_members_gone()
            && !crate::parent::has_children(self.block)
        {
            self.duties.must_release = false;
            // First, so that nothing stays stopped or confined.
            self.daemon.leave();
            self.host.release();
        }
        if self.duties.is_vacated
            && self.head.is_none()
            && self.is_output_closed()
            && !std::mem::replace(&mut self.duties.is_drained, true)
        {
            self.notify(Notice::Drained);
        }
        if let Some(until) = self.duties.abandoned_until.filter(|_| !self.duties.is_dismissed) {
            let is_alone = self.span.iter().all(|(overlay, _)| !overlay.has_neighbours());
            if self.duties.is_vacated && is_alone || until <= Instant::now() {
                self.order(Order::Dismiss);
            }
        }
    }

    fn is_output_closed(&self) -> bool {
        match &self.head {
            Some(head) => head.output.are_sources_closed(),
            None => self.span.iter().all(|(overlay, _)| overlay.streams().has_sent_all()),
        }
    }

    fn wind_down(&mut self) {
        self.duties.must_release = false;
        if !std::mem::replace(&mut self.duties.is_winding_down, true) {
            self.block.family().mark_ending();
            self.daemon.leave();
            // Ranks that are asleep in the runtime answer it by flushing their output.
            self.block.announcements().open_inquiry();
            self.block.rouse_all();
        }
    }

    fn terminate(&mut self, signal: Signal) {
        log::debug!(target: "launch", "sending {signal} to every process of the job on this host");
        self.host.terminate(signal);
    }

    fn kill(&mut self) {
        self.daemon.leave();
        backend::tell(Word::Killing);
        self.host.kill();
    }
}
