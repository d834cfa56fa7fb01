//! Under `--with-ft ulfm`: the failures after which a job goes on.

use pmrt_base::settings::FAULT_TOLERANCE;

use super::Head;
use super::lifecycle::State;
use crate::failure::{Failure, FailureReport, Fault};
use crate::message::Order;

impl Head<'_> {
    /// Ends the job, or else tells the survivors that they have lost `ranks`.
    pub(super) fn lose_ranks(&mut self, ranks: Vec<usize>, failure: Failure) {
        let is_wish = matches!(failure, Failure::Rank { fault: Fault::Aborted(_), .. });
        let has_failed = |rank: &usize| ranks.contains(rank) || self.block.rank(*rank).has_failed();
        let has_survivor = self.block.family().is_spawned()
            || !(0..self.block.size()).all(|rank| has_failed(&rank));
        let is_tolerant = FAULT_TOLERANCE.is_on() && !self.options.is_monitor;
        if !is_tolerant || self.state != State::Running || is_wish || !has_survivor {
            return self.fail(failure);
        }
        // A wrapper that outlives its program is told of twice.
        if ranks.is_empty() || ranks.iter().any(|&rank| !self.block.rank(rank).has_failed()) {
            let host = failure.rank().and_then(|rank| self.name(self.host_of(rank)));
            let (text, stacks) =
                (FailureReport::new(&failure, host).text, std::mem::take(&mut self.ending.stacks));
            self.output.say(format_args!("{text}; the job goes on{stacks}"));
        }
        ranks.iter().for_each(|&rank| self.block.rank(rank).mark_failed());
        self.verdicts.start_over();
        self.order(Order::Failed(ranks));
    }
}
