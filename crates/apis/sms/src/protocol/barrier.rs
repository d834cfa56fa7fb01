//! Barriers. Each site sends the manager its notices and diffs, and gets back the others' notices and
//! the diffs of the pages that it holds. Two sites simply exchange theirs.
//!
//! A site withholds long diffs that nobody is known to want. If it was the page's only writer it
//! becomes the home, and no data moves. Otherwise a second round brings them after all.

use super::diff::{Change, Time};
use super::line::LINE;
use super::message::{Access, Arrival, Caller, Note, Notices, Runs};
use super::{Site, Store};
use crate::{Call, Result};

/// A site that has changed no more than this many pages' worth of lines withholds nothing.
const FEW_PAGES: usize = 8;

#[derive(Default)]
pub(super) struct Meeting {
    /// The call of our first process to come, and all that have.
    call: Option<Call>,
    callers: Vec<Caller>,
    own: Option<Arrival>,
    others: Vec<Arrival>,
    /// Sites that take themselves for the manager, with their calls.
    rivals: Vec<(u16, Call)>,
    /// Pages whose diffs are made only if they are needed, and the time that they then get.
    deferred: Vec<u32>,
    recorded: Time,
    /// Pages that have gone unused for long.
    pub offers: Vec<u32>,
}

impl<S: Store> Site<S> {
    pub(super) fn meet(&mut self, caller: Caller, call: Call) -> Result {
        let first = self.meeting.callers.first().unwrap_or(&caller).process;
        Call::compare((first, self.meeting.call.get_or_insert(call)), (caller.process, &call))?;
        self.meeting.callers.push(caller);
        if self.meeting.callers.len() < self.members.len() {
            return Ok(());
        }
        let mut notices = Notices::default();
        if call != Call::Shutdown {
            self.defer_long_diffs();
            self.record_but(|page| page.is_deferred);
            self.meeting.recorded = self.clock;
            notices = self.sort_writes();
        }
        if let Call::LockManager { lock, is_at_rest: true, .. } = call {
            notices.has_token = self.has_token_at_rest(lock)? && self.has_used(lock);
        }
        let mut offers = std::mem::take(&mut self.meeting.offers);
        offers.retain(|&page| self.pages[page].probed && self.pages[page].present);
        notices.offered = Runs::of(offers);
        // What other threads write from now on is for the next barrier.
        self.clock = self.clock.max(Time::start_of(self.epoch + 1));
        self.arrive(call, notices)
    }

    fn defer_long_diffs(&mut self) {
        if self.pages.open.len() <= 2 * FEW_PAGES || self.locks.any_held() {
            return;
        }
        let is_unwanted = |&number: &u32| {
            let page = &self.pages[number];
            page.access == Access::Write
                && !page.wanted
                && !page.contested
                && self.has_changed(number)
        };
        let unwanted: Vec<_> = self.pages.open.iter().copied().filter(is_unwanted).collect();
        if unwanted.len() > 2 * FEW_PAGES {
            unwanted.iter().for_each(|&page| self.pages[page].is_deferred = true);
            self.meeting.deferred = unwanted;
        }
    }

    /// Makes the diffs that were deferred, of those of `pages` that still have a twin.
    fn record_deferred(&mut self, pages: impl Iterator<Item = u32>) {
        let now = std::mem::replace(&mut self.clock, self.meeting.recorded);
        for page in pages {
            if self.pages[page].is_deferred {
                self.record_page(page);
            }
        }
        self.clock = now;
    }

    fn sort_writes(&self) -> Notices {
        let own = |&page: &u32| self.pages[page].stamps.of(self.me);
        let few = FEW_PAGES * self.store.page_size() / LINE;
        let is_little = self.meeting.deferred.is_empty()
            && self.pages.stamped.iter().flat_map(own).nth(few).is_none();
        let written = self.pages.stamped.iter().filter(|page| own(page).next().is_some());
        let (pushed, mut withheld): (_, Vec<_>) = written.partition(|&&number| {
            let page = &self.pages[number];
            is_little || page.wanted || page.contested || !page.present
        });
        withheld.extend(&self.meeting.deferred);
        Notices { pushed: Runs::of(pushed), withheld: Runs::of(withheld), ..Notices::default() }
    }

    fn arrive(&mut self, call: Call, mut notices: Notices) -> Result {
        notices.fetched = Runs::of(std::mem::take(&mut self.fetches.fetched));
        let (site, diff) = (self.me, self.stamped(notices.pushed.pages(), Some(self.me)));
        let mut own = Arrival { site, call, notices, diff };
        let manager = if self.leaders.len() == 2 { 1 - site } else { self.manager_of(&call) };
        if manager != site {
            let (notices, diff) = (own.notices.clone(), std::mem::take(&mut own.diff));
            self.tell(manager, Note::Arrive(Box::new(Arrival { site, call, notices, diff })));
        } else if site != 0 {
            self.tell(0, Note::Preside(call));
        }
        self.meeting.own = Some(own);
        self.convene()
    }

    fn manager_of(&self, call: &Call) -> u16 {
        self.site_of[call.manager() as usize]
    }

    pub(super) fn admit(&mut self, arrival: Arrival) -> Result {
        self.meeting.others.push(arrival);
        self.convene()
    }

    pub(super) fn hear_rival(&mut self, site: u16, call: Call) -> Result {
        self.meeting.rivals.push((site, call));
        self.convene()
    }

    /// Checks all calls that we know of against ours, and ends the round if all sites have come here.
    fn convene(&mut self) -> Result {
        let Meeting { own: Some(own), others, rivals, .. } = &mut self.meeting else {
            return Ok(());
        };
        let process = |site: u16| self.leaders[usize::from(site)];
        for (site, call) in
            others.iter().map(|other| (other.site, other.call)).chain(rivals.drain(..))
        {
            Call::compare((process(own.site), &own.call), (process(site), &call))?;
        }
        if others.len() + 1 < self.leaders.len() {
            return Ok(());
        }
        let others = std::mem::take(others);
        if self.leaders.len() > 2 {
            self.release_all(&others);
        }
        self.depart(others)
    }

    fn release_all(&mut self, others: &[Arrival]) {
        let own = self.meeting.own.take().expect("we have arrived");
        let all = || others.iter().chain([&own]).filter(|one| one.notices != Notices::default());
        all().for_each(|arrival| self.note_fetches(arrival));
        for to in self.other_sites() {
            let is_held = |change: &Change| self.pages[change.page].holders.contains(to);
            let excerpt = |Arrival { site, call, notices, diff }: &Arrival| {
                let diff = diff.changes().filter(is_held).collect();
                Arrival { site: *site, call: *call, notices: notices.clone(), diff }
            };
            let release = all().filter(|arrival| arrival.site != to).map(excerpt).collect();
            self.tell(to, Note::Release(release));
        }
        self.meeting.own = Some(own);
    }

    /// Ends a round, given the arrivals of all other sites that had anything to say.
    pub(super) fn depart(&mut self, mut arrivals: Vec<Arrival>) -> Result {
        let own = self.meeting.own.take().expect("nobody is released before it has arrived");
        let call = own.call;
        if !self.meeting.deferred.is_empty() {
            let notices = arrivals.iter().map(|arrival| &arrival.notices);
            self.record_deferred(
                notices.flat_map(|one| one.pushed.pages().chain(one.withheld.pages())),
            );
        }
        for change in arrivals.iter().flat_map(|arrival| arrival.diff.changes()) {
            if self.pages[change.page].present {
                self.apply(&change);
            }
        }
        arrivals.push(own);
        arrivals.sort_unstable_by_key(|arrival| arrival.site);
        let conflicts = self.revise_directory(&arrivals);
        self.round += 1;
        if conflicts.is_none() {
            self.epoch += 1;
            self.pages.forget_stamps_before(self.epoch);
            self.locks.forget_before(self.epoch);
            self.carry_out(&call, &arrivals)?;
            self.regain_exclusive_pages();
            let deferred = std::mem::take(&mut self.meeting.deferred);
            self.record_deferred(deferred.into_iter());
            self.pages.forget_stamps_before(self.epoch);
            self.meeting.call = None;
            std::mem::take(&mut self.meeting.callers).into_iter().for_each(|one| self.done(one));
        }
        self.fetch_afresh();
        if let Some(pushed) = conflicts {
            let has_token = arrivals.iter().any(|one| one.site == self.me && one.notices.has_token);
            self.arrive(call, Notices { pushed, has_token, ..Notices::default() })?;
        }
        let early = std::mem::take(&mut self.early);
        early.into_iter().try_for_each(|(from, round, note)| self.heed(from, round, note))
    }
}
