//! What an inquiry can learn from a board.

use super::Board;
use std::sync::atomic::Ordering;

impl Board {
    /// Whether this rank has stamped a round that some member has neither joined nor passed.
    pub(crate) fn is_meeting(&self) -> bool {
        let round = self.round.load(Ordering::Relaxed).wrapping_sub(1);
        // The low half of a stamp names the call, and is never 0.
        let stamp = |rank| self.sheet(rank, round).stamp.load(Ordering::Acquire);
        let mine = stamp(self.rank) as u32;
        let has_joined = |rank: usize| stamp(rank) == self.lease.members[rank].mark(mine);
        !self.have_said_farewell(self.lease.panel.farewells.load(Ordering::Relaxed))
            || has_joined(self.rank) && mine != 0 && !(0..self.lease.members.len()).all(has_joined)
    }
}
