//! The protocol between sites: implicit-binding entry consistency, with several writers to a page.
//!
//! A [`Site`] takes messages and gives messages. It runs in the first process of those that share its
//! memory, and all of them are its clients, that one included.
//!
//! Two things hold throughout. A page that another site may have a copy of is written only while it
//! has a twin, so no such write escapes a diff. And a page's home has everything that was written
//! before the last barrier, so a fetch and the diffs of the locks taken since make a valid copy.

mod barrier;
mod conditions;
mod diff;
mod directory;
mod fetch;
mod line;
mod locks;
mod log;
mod message;
mod pages;
mod stamps;

pub use message::{Access, Caller, Message, Reply, Request};

use crate::statistics::Report;
use crate::{Counts, Result, failure};
use diff::Time;
use message::Note;
use std::collections::VecDeque;
use std::ops::Range;

/// What a site keeps for every allocated page, used or not.
pub const BYTES_A_PAGE: usize = size_of::<pages::Page>();

/// A site's memory, as the protocol reaches it: whatever the processes' protections are.
///
/// # Safety
/// `page` gives `page_size` bytes that can be read and written, for every page that is allocated.
pub unsafe trait Store {
    /// A power of two, from 64 bytes to 1 MiB.
    fn page_size(&self) -> usize;

    fn page(&self, page: u32) -> *mut u8;

    /// The end of the pages from `first` on that are known to be zero without a look at them.
    fn untouched_until(&self, first: u32) -> u32;

    /// Overwrites whole pages, from `first` on.
    fn fill(&self, first: u32, bytes: &[u8]);

    /// Makes the pages zero, and gives their memory back.
    fn discard(&self, pages: Range<u32>);
}

pub struct Site<S> {
    store: S,
    me: u16,
    /// For each process of the job, its site.
    site_of: Vec<u16>,
    /// For each site, its first process.
    leaders: Vec<u32>,
    members: Vec<u32>,
    /// Barriers that are over, and their rounds: a barrier has one or two.
    epoch: u64,
    round: u64,
    clock: Time,
    pages: pages::Pages,
    fetches: fetch::Fetches,
    locks: locks::Locks,
    meeting: barrier::Meeting,
    /// Notes from sites that are a round ahead: the sender, its round, and the note.
    early: Vec<(u16, u64, Note)>,
    outbox: VecDeque<(u32, Message)>,
    counts: Counts,
}

impl<S: Store> Site<S> {
    /// `leader_of` has, for each process, the first that it shares memory with; `leader` is ours.
    pub fn new(store: S, leader_of: &[u32], leader: u32) -> Site<S> {
        let processes = || (0..leader_of.len() as u32).zip(leader_of.iter().copied());
        let leaders: Vec<_> =
            processes().filter(|(own, first)| own == first).map(|p| p.0).collect();
        let site = |leader| leaders.binary_search(leader).expect("a leader leads itself") as u16;
        Site {
            store,
            me: site(&leader),
            site_of: leader_of.iter().map(site).collect(),
            members: processes().filter(|&(_, first)| first == leader).map(|p| p.0).collect(),
            leaders,
            epoch: 0,
            round: 0,
            clock: Time::default(),
            pages: Default::default(),
            fetches: Default::default(),
            locks: Default::default(),
            meeting: Default::default(),
            early: Vec::new(),
            outbox: VecDeque::new(),
            counts: Counts::default(),
        }
    }

    /// Takes a request or a note from process `from`.
    pub fn take(&mut self, from: u32, message: Message) -> Result {
        match message {
            Message::Request(request) => self.serve(request),
            Message::Note { round, note } => self.heed(self.site_of[from as usize], round, note),
            _ => Err(failure!("process {from} has sent something that no process sends")),
        }
    }

    /// The next message to send, with the process that it is for.
    pub fn next_message(&mut self) -> Option<(u32, Message)> {
        self.outbox.pop_front()
    }

    /// Only the counts of pages and diffs are the site's.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn report(&self, counts: Counts) -> Report {
        Report::new(counts, self.pages.traffic(), self.locks.uses())
    }

    fn serve(&mut self, request: Request) -> Result {
        match request {
            Request::Fault { caller, page, access } => self.fault(caller, page, access),
            Request::Lowered { serial } => self.lowered(serial),
            Request::Lock { caller, lock } => self.acquire(caller, lock),
            Request::Unlock { lock } => self.release(lock),
            Request::Wait { caller, condition, lock } => self.sleep(caller, condition, lock),
            Request::Signal { caller, condition, all } => self.signal(caller, condition, all),
            Request::Meet { caller, call } => return self.meet(caller, call),
        }
        Ok(())
    }

    fn heed(&mut self, from: u16, round: u64, note: Note) -> Result {
        if round > self.round {
            self.early.push((from, round, note));
            return Ok(());
        }
        match note {
            // Homes may have moved since, and the round's end has made the fetcher ask again.
            Note::Fetch { .. } | Note::Stamped(_) | Note::Pages { .. } if round < self.round => {}
            Note::Fetch { pages, access, reach } => self.lend(from, pages, access, reach),
            Note::Stamped(diff) => self.take_stamped(&diff),
            Note::Pages { pages, bytes, last } => self.install(pages, &bytes, last),
            Note::Ask { lock, asker } => self.asked(lock, asker),
            Note::Pass { lock, asker } => self.promise(lock, asker),
            Note::Token { lock, released, diff, sleepers } => {
                self.take_token(lock, released, &diff, sleepers)
            }
            Note::Bind { condition, lock, time } => self.bind(condition, lock, time),
            Note::Signal { caller, condition, lock, all } => {
                self.wake(caller, condition, lock, all)
            }
            Note::Wake { caller, lock } => self.acquire(caller, lock),
            Note::Arrive(arrival) => return self.admit(*arrival),
            Note::Preside(call) => return self.hear_rival(from, call),
            Note::Release(arrivals) => return self.depart(arrivals),
        }
        Ok(())
    }

    fn tell(&mut self, site: u16, note: Note) {
        let message = Message::Note { round: self.round, note };
        self.outbox.push_back((self.leaders[usize::from(site)], message));
    }

    fn reply(&mut self, process: u32, reply: Reply) {
        self.outbox.push_back((process, Message::Reply(reply)));
    }

    fn reply_to_all(&mut self, reply: &Reply) {
        let copies = self.members.iter().map(|&member| (member, Message::Reply(reply.clone())));
        self.outbox.extend(copies);
    }

    fn done(&mut self, caller: Caller) {
        self.reply(caller.process, Reply::Done { ticket: caller.ticket });
    }

    fn other_sites(&self) -> impl Iterator<Item = u16> + use<S> {
        let me = self.me;
        (0..self.leaders.len() as u16).filter(move |&site| site != me)
    }
}
