//! Locks. Each has one token, which stays where it was last used and travels with the lock's log.
//!
//! The manager knows only who asked last, and passes each request on to that site. So the sites that
//! want a lock form a queue, and one that has the token takes the lock without a message.

use super::diff::{Change, Diff, Time};
use super::log::Log;
use super::message::{Asker, Caller, Note, Sleeper};
use super::{Site, Store};
use crate::statistics::LockUse;
use crate::{Result, failure};
use std::collections::{BTreeMap, VecDeque};

#[derive(Default)]
pub(super) struct Lock {
    manager: u16,
    /// At the manager: the site that asked last.
    tail: u16,
    /// Where the token is, or was last known to go.
    pub trail: u16,
    is_held: bool,
    has_asked: bool,
    /// Our own threads that want it.
    queue: VecDeque<Caller>,
    /// The site that gets the token next, and how many of the queue come before it.
    next: Option<Asker>,
    turns: usize,
    released: Time,
    log: Log,
    /// Threads of any site that wait on a condition with this lock, if we have the token.
    pub sleepers: Vec<Sleeper>,
    uses: LockUse,
}

#[derive(Default)]
pub(super) struct Locks {
    all: Vec<Option<Box<Lock>>>,
    held: Vec<u32>,
    /// Those whose logs are not empty.
    logged: Vec<u32>,
    /// For each condition that has been waited on, since when and with which lock.
    pub bindings: BTreeMap<u32, (Time, u32)>,
}

impl Locks {
    pub fn any_held(&self) -> bool {
        !self.held.is_empty()
    }

    /// Binds a write to every lock that is held.
    pub fn log(&mut self, change: &Change) {
        for place in 0..self.held.len() {
            self.log_under(self.held[place], change);
        }
    }

    fn log_under(&mut self, id: u32, change: &Change) {
        let log = &mut self.all[id as usize].as_mut().expect("it has been asked for").log;
        if log.is_empty() {
            self.logged.push(id);
        }
        log.push(change);
    }

    pub fn forget_before(&mut self, epoch: u64) {
        self.logged.retain(|&id| {
            let log = &mut self.all[id as usize].as_mut().expect("it has a log").log;
            log.forget_before(epoch);
            !log.is_empty()
        });
    }

    pub fn uses(&self) -> impl Iterator<Item = (u32, LockUse)> {
        (0..).zip(&self.all).filter_map(|(id, lock)| Some((id, lock.as_ref()?.uses)))
    }
}

impl<S: Store> Site<S> {
    /// Managers go round robin over the processes, and a token starts at its manager.
    pub(super) fn lock(&mut self, id: u32) -> &mut Lock {
        let (all, id) = (&mut self.locks.all, id as usize);
        if all.len() <= id {
            all.resize_with(id + 1, || None);
        }
        all[id].get_or_insert_with(|| {
            let manager = self.site_of[id % self.site_of.len()];
            Box::new(Lock { manager, tail: manager, trail: manager, ..Lock::default() })
        })
    }

    pub(super) fn acquire(&mut self, caller: Caller, id: u32) {
        let (me, lock) = (self.me, self.lock(id));
        lock.uses.acquisitions += 1;
        lock.uses.waits += u64::from(lock.is_held || lock.trail != me);
        lock.queue.push_back(caller);
        self.advance(id);
    }

    pub(super) fn release(&mut self, id: u32) {
        self.record();
        self.locks.held.retain(|&held| held != id);
        let (now, lock) = (self.clock, self.lock(id));
        (lock.is_held, lock.released) = (false, now);
        self.advance(id);
    }

    pub(super) fn asked(&mut self, id: u32, asker: Asker) {
        match std::mem::replace(&mut self.lock(id).tail, asker.site) {
            before if before == self.me => self.promise(id, asker),
            before => self.tell(before, Note::Pass { lock: id, asker }),
        }
    }

    pub(super) fn promise(&mut self, id: u32, asker: Asker) {
        let lock = self.lock(id);
        (lock.next, lock.turns) = (Some(asker), lock.queue.len());
        self.advance(id);
    }

    pub(super) fn take_token(
        &mut self,
        id: u32,
        released: Time,
        diff: &Diff,
        sleepers: Vec<Sleeper>,
    ) {
        self.record();
        self.clock = self.clock.max(released);
        // A barrier that ended while the token was on its way has brought the older changes.
        for change in diff.changes() {
            if change.time.epoch >= self.epoch {
                self.apply(&change);
                self.locks.log_under(id, &change);
            }
        }
        sleepers.iter().for_each(|sleeper| self.bind(sleeper.condition, id, released));
        let (me, lock) = (self.me, self.lock(id));
        (lock.trail, lock.has_asked, lock.turns) = (me, false, lock.queue.len());
        (lock.released, lock.sleepers) = (released, sleepers);
        self.advance_recorded(id, true);
    }

    fn advance(&mut self, id: u32) {
        self.advance_recorded(id, false);
    }

    /// Gives the lock to whoever is next, and asks for the token if somebody here lacks it.
    fn advance_recorded(&mut self, id: u32, is_recorded: bool) {
        let (me, lock) = (self.me, self.lock(id));
        if lock.trail == me && !lock.is_held {
            if let Some(next) = lock.next.take_if(|_| lock.turns == 0) {
                let (diff, sleepers) =
                    (lock.log.since(next.seen), std::mem::take(&mut lock.sleepers));
                let token = Note::Token { lock: id, released: lock.released, diff, sleepers };
                lock.trail = next.site;
                self.tell(next.site, token);
            } else if let Some(caller) = lock.queue.pop_front() {
                (lock.is_held, lock.turns) = (true, lock.turns.saturating_sub(1));
                if !is_recorded {
                    self.record();
                }
                self.locks.held.push(id);
                return self.done(caller);
            }
        }
        let lock = self.lock(id);
        if lock.trail != me
            && !lock.queue.is_empty()
            && !std::mem::replace(&mut lock.has_asked, true)
        {
            let (manager, asker) = (lock.manager, Asker { site: me, seen: lock.log.latest() });
            self.tell(manager, Note::Ask { lock: id, asker });
        }
    }

    /// Whether the token is here, of a lock that nobody may be asking for.
    pub(super) fn has_token_at_rest(&mut self, id: u32) -> Result<bool> {
        let (me, lock) = (self.me, self.lock(id));
        if lock.has_asked || lock.next.is_some() {
            return Err(failure!("sms_change_lock_manager: another thread waits for lock {id}"));
        }
        Ok(lock.trail == me)
    }

    /// The token is at `holder`. It is `None` if the lock has never been used.
    pub(super) fn move_lock(&mut self, id: u32, manager: u16, holder: Option<u16>) {
        let (lock, token) = (self.lock(id), holder.unwrap_or(manager));
        (lock.manager, lock.tail, lock.trail) = (manager, token, token);
    }

    pub(super) fn has_used(&mut self, id: u32) -> bool {
        self.lock(id).uses.acquisitions > 0
    }
}
