//! One rank's window lock, for origins that ask by message. It is granted in order of arrival.

use std::collections::VecDeque;

use super::Lock;

pub(super) struct LockQueue<Asker> {
    waiting: VecDeque<(Asker, Lock)>,
    holders: usize,
    held: Lock,
}

impl<Asker> LockQueue<Asker> {
    pub fn new() -> Self {
        LockQueue { waiting: VecDeque::new(), holders: 0, held: Lock::Shared }
    }

    pub fn ask(&mut self, asker: Asker, lock: Lock) {
        self.waiting.push_back((asker, lock));
    }

    pub fn release(&mut self) {
        self.holders = self.holders.saturating_sub(1);
    }

    /// Gives the lock to the next in line, if that one can have it now.
    pub fn grant(&mut self) -> Option<Asker> {
        let &(_, wanted) = self.waiting.front()?;
        if self.holders > 0 && (wanted, self.held) != (Lock::Shared, Lock::Shared) {
            return None;
        }
        (self.holders, self.held) = (self.holders + 1, wanted);
        self.waiting.pop_front().map(|(asker, _)| asker)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readers_share_but_do_not_pass_a_writer() {
        let mut queue = LockQueue::new();
        for (asker, lock) in
            [Lock::Shared, Lock::Shared, Lock::Exclusive, Lock::Shared].into_iter().enumerate()
        {
            queue.ask(asker, lock);
        }
        let mut turns = Vec::new();
        for _ in 0..4 {
            turns.push(std::iter::from_fn(|| queue.grant()).collect::<Vec<_>>());
            queue.release();
        }
        assert_eq!(turns, [vec![0, 1], vec![], vec![2], vec![3]]);
    }
}
