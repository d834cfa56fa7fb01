//! Condition variables. Their sleepers travel with the token of their lock, so going to sleep and
//! releasing the lock are one step, and a signal under the lock finds them without a message.

use super::diff::Time;
use super::message::{Caller, Note, Sleeper};
use super::{Site, Store};

impl<S: Store> Site<S> {
    pub(super) fn sleep(&mut self, caller: Caller, condition: u32, lock: u32) {
        if self.locks.bindings.get(&condition).is_none_or(|&(_, bound)| bound != lock) {
            // A site that signals without ever taking the lock has to hear of it.
            self.clock = self.clock.next_at(self.me);
            let time = self.clock;
            self.locks.bindings.insert(condition, (time, lock));
            self.other_sites()
                .for_each(|site| self.tell(site, Note::Bind { condition, lock, time }));
        }
        self.lock(lock).sleepers.push(Sleeper { condition, caller });
        self.release(lock);
    }

    pub(super) fn bind(&mut self, condition: u32, lock: u32, time: Time) {
        let binding = self.locks.bindings.entry(condition).or_insert((time, lock));
        *binding = (time, lock).max(*binding);
    }

    pub(super) fn signal(&mut self, caller: Caller, condition: u32, all: bool) {
        match self.locks.bindings.get(&condition) {
            Some(&(_, lock)) => self.wake(caller, condition, lock, all),
            None => self.done(caller),
        }
    }

    /// The signaller waits until this is done, so that it wakes nobody who went to sleep after it.
    pub(super) fn wake(&mut self, caller: Caller, condition: u32, lock: u32, all: bool) {
        let trail = self.lock(lock).trail;
        if trail != self.me {
            return self.tell(trail, Note::Signal { caller, condition, lock, all });
        }
        let sleepers = self.lock(lock).sleepers.extract_if(.., |one| one.condition == condition);
        for Sleeper { caller, .. } in
            Vec::from_iter(sleepers.take(if all { usize::MAX } else { 1 }))
        {
            self.tell(self.site_of[caller.process as usize], Note::Wake { caller, lock });
        }
        self.done(caller);
    }
}
