//! The table of requests.
//!
//! A [`Request`] names an entry and its generation, so one that was freed is recognized. The table
//! holds the state that all kinds of request share; who carries an operation out is in its [`Work`].

use super::send::SendDescriptor;
use super::sink::Sink;
use super::wire::Serial;
use crate::envelope::{Envelope, Status};
use crate::request::Nature;
use crate::task::Task;
use crate::{Error, Result, error};
use std::num::NonZeroU32;
use std::task::Waker;

const INDEX_BITS: u32 = 24;
const GENERATIONS: u32 = 127;

/// An operation under way, or a persistent one. Its number fits in 31 bits and is never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request(NonZeroU32);

impl Request {
    #[inline]
    pub fn to_bits(self) -> u32 {
        self.0.get()
    }

    /// Whether the request exists is checked when it is used.
    #[inline]
    pub fn from_bits(bits: u32) -> Option<Request> {
        NonZeroU32::new(bits).map(Request)
    }

    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        (self.0.get() % (1 << INDEX_BITS)) as usize
    }

    #[inline(always)]
    fn successor(self) -> Request {
        let next = self.0.saturating_add(1 << INDEX_BITS);
        if next.get() >> INDEX_BITS > GENERATIONS {
            Request::new(self.index(), 1)
        } else {
            Request(next)
        }
    }

    #[inline(always)]
    fn new(index: usize, generation: u32) -> Request {
        Request(
            NonZeroU32::new(generation << INDEX_BITS | index as u32)
                .expect("generations start at 1"),
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Vacant,
    /// Persistent, and not started.
    Inactive,
    Active,
    Complete,
}

/// Where an active request stands.
pub(crate) enum Work {
    /// It is complete, or somebody outside the engine will complete it.
    None,
    /// A send that waits for room, with its number in the outbox's queue.
    Queued(SendDescriptor, usize),
    /// A send that waits for its receiver.
    Sending(Serial),
    /// A receive that waits for a message.
    Posted(Envelope, Sink),
    /// A future, absent while a thread polls it; and whether it was woken meanwhile.
    Task(Option<Task>, bool),
}

pub(crate) struct Entry {
    pub id: Request,
    pub state: State,
    /// Nobody will ask for the outcome.
    pub detached: bool,
    /// Another host has to do something for it to complete.
    is_remote: bool,
    pub owner: u64,
    pub status: Status,
    pub error: Option<Error>,
    pub watcher: Option<Waker>,
    pub work: Work,
    /// Absent from the ordinary request, which is used once.
    pub nature: Option<Nature>,
}

impl Entry {
    pub fn is_persistent(&self) -> bool {
        !matches!(self.nature, None | Some(Nature::Generalized { .. }))
    }
}

#[derive(Default)]
pub(crate) struct Requests {
    pub(super) entries: Vec<Entry>,
    vacant: Vec<u32>,
    /// How many are remote.
    remote: usize,
    /// Whether a request has completed since the engine was locked.
    pub stirred: bool,
}

impl Requests {
    /// Makes an active request.
    #[inline(always)]
    pub fn open(&mut self, owner: u64) -> Result<Request> {
        let index = match self.vacant.pop() {
            Some(index) => index as usize,
            None => self.grow()?,
        };
        let entry = &mut self.entries[index];
        (entry.state, entry.detached, entry.owner) = (State::Active, false, owner);
        Ok(entry.id)
    }

    /// Makes a request that is complete already.
    #[inline(always)]
    pub fn open_complete(&mut self, owner: u64, status: Status) -> Result<Request> {
        self.open(owner).inspect(|&request| self.complete_fresh(request, status))
    }

    /// [`Requests::complete`] for a request that has had no work and that nobody knows yet.
    #[inline(always)]
    pub fn complete_fresh(&mut self, request: Request, status: Status) {
        let entry = self.entry(request);
        (entry.state, entry.status) = (State::Complete, status);
    }

    /// The entry of a request that came from the user.
    #[inline(always)]
    pub fn find(&mut self, request: Request) -> Result<&mut Entry> {
        self.get(request).ok_or_else(|| {
            error!(Request, "the request does not exist, or was completed or freed before")
        })
    }

    #[inline(always)]
    pub fn get(&mut self, request: Request) -> Option<&mut Entry> {
        let entry = self.entries.get_mut(request.index())?;
        (entry.id == request && entry.state != State::Vacant && !entry.detached).then_some(entry)
    }

    /// The entry of a request that is known to be open, detached or not.
    #[inline(always)]
    pub fn entry(&mut self, request: Request) -> &mut Entry {
        &mut self.entries[request.index()]
    }

    #[inline(always)]
    pub fn is_active(&self, request: Request) -> bool {
        self.entries
            .get(request.index())
            .is_some_and(|entry| entry.id == request && entry.state == State::Active)
    }

    /// Notes that an active request waits for another host.
    #[inline]
    pub fn mark_remote(&mut self, request: Request) {
        self.remote += usize::from(!std::mem::replace(&mut self.entry(request).is_remote, true));
    }

    /// Whether a wait for `goal`, or for anything, may end by what comes over the network.
    #[inline]
    pub fn awaits_network(&self, goal: Option<Request>) -> bool {
        match goal.map(|goal| &self.entries[goal.index()]) {
            None | Some(Entry { work: Work::Task(..), .. }) => self.remote > 0,
            Some(entry) => entry.is_remote,
        }
    }

    /// Ends an active request. Its work has been taken or needs no drop under the lock.
    #[inline(always)]
    pub fn complete(&mut self, request: Request, status: Status, error: Option<Error>) {
        self.stirred = true;
        let entry = &mut self.entries[request.index()];
        (entry.state, entry.status) = (State::Complete, status);
        if entry.is_remote {
            entry.is_remote = false;
            self.remote -= 1;
        }
        if error.is_some() {
            entry.error = error;
        }
        if !matches!(entry.work, Work::None) {
            entry.work = Work::None;
        }
        if let Some(watcher) = entry.watcher.take() {
            watcher.wake();
        }
        if entry.detached {
            entry.error = None;
            self.close(request);
        }
    }

    /// Frees an entry whose work, error, watcher and nature have been taken.
    #[inline(always)]
    pub fn close(&mut self, request: Request) {
        let entry = self.entry(request);
        (entry.id, entry.state) = (request.successor(), State::Vacant);
        self.vacant.push(request.index() as u32);
    }

    #[cold]
    fn grow(&mut self) -> Result<usize> {
        let index = self.entries.len();
        if index == 1 << INDEX_BITS || self.entries.try_reserve(1).is_err() {
            return Err(error!(
                NoMem,
                "there is no room for more than the {index} requests that are open"
            ));
        }
        self.entries.push(Entry {
            id: Request::new(index, 1),
            state: State::Vacant,
            detached: false,
            is_remote: false,
            owner: 0,
            status: Status::EMPTY,
            error: None,
            watcher: None,
            work: Work::None,
            nature: None,
        });
        Ok(index)
    }
}
