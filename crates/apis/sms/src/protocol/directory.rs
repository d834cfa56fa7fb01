//! Where each page has its home and its copies. Every site draws the same conclusions from the same
//! notices at the end of each round, so all know that without asking.
//!
//! A copy that is being updated is *probed* now and then: made inaccessible, so that a use shows. One
//! that stays unused is dropped, and if it was the home's, another holder becomes the home.

use super::message::{Access, Arrival, Reply, Runs};
use super::pages::{Allocation, Page};
use super::{Site, Store};
use crate::{Call, Result, failure};
use std::ops::Range;

/// Updates before a copy is probed, and again before it is dropped, by how often that was in vain.
const PATIENCE: [u8; 3] = [2, 8, 32];

/// The sites with a copy. Those from number 63 on share a bit, and may get diffs that they do not need.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Holders(u64);

impl Holders {
    const CROWD: u16 = 63;

    fn only(site: u16) -> Holders {
        Holders(1 << site.min(Holders::CROWD))
    }

    pub fn contains(self, site: u16) -> bool {
        self.0 & Holders::only(site).0 != 0
    }

    fn without(self, site: u16) -> Holders {
        if site < Holders::CROWD { Holders(self.0 & !Holders::only(site).0) } else { self }
    }

    fn first(self) -> Option<u16> {
        Some(self.0.trailing_zeros() as u16).filter(|&site| site < Holders::CROWD)
    }
}

impl<S: Store> Site<S> {
    pub(super) fn note_fetches(&mut self, arrival: &Arrival) {
        for page in arrival.notices.fetched.pages() {
            self.pages[page].holders.0 |= Holders::only(arrival.site).0;
        }
    }

    /// If any withheld diffs are needed after all, it returns the pages of ours.
    pub(super) fn revise_directory(&mut self, arrivals: &[Arrival]) -> Option<Runs> {
        arrivals.iter().for_each(|arrival| self.note_fetches(arrival));
        // Nobody has heard of what another thread fetched after we had arrived, so it was not updated.
        let mut lost = std::mem::take(&mut self.fetches.fetched);
        self.drop_offered(arrivals);
        let conflicts = self.settle_withheld(arrivals, &mut lost);
        self.invalidate(lost);
        self.watch_updated(arrivals);
        conflicts
    }

    fn settle_withheld(&mut self, arrivals: &[Arrival], lost: &mut Vec<u32>) -> Option<Runs> {
        if arrivals.iter().all(|arrival| arrival.notices.withheld.is_empty()) {
            return None;
        }
        let notices = arrivals.iter().map(|arrival| &arrival.notices);
        let mut written: Vec<_> =
            notices.flat_map(|one| one.pushed.pages().chain(one.withheld.pages())).collect();
        written.sort();
        let repeated = written.windows(2).filter(|pair| pair[0] == pair[1]);
        let contested: Vec<_> = repeated.map(|pair| pair[0]).collect();
        let mut due = None;
        for Arrival { site, notices, .. } in arrivals {
            for number in notices.withheld.pages() {
                if contested.binary_search(&number).is_ok() {
                    self.pages[number].contested = true;
                    due.get_or_insert_with(Vec::new).extend((*site == self.me).then_some(number));
                } else {
                    self.hand_over(number, *site, lost);
                }
            }
        }
        due.map(Runs::of)
    }

    /// Makes the copy of `site` the only one.
    fn hand_over(&mut self, number: u32, site: u16, lost: &mut Vec<u32>) {
        let page = &mut self.pages[number];
        (page.home, page.holders) = (site, Holders::only(site));
        if site == self.me { self.fetches.shared.push(number) } else { lost.push(number) }
    }

    fn drop_offered(&mut self, arrivals: &[Arrival]) {
        let mut dropped = Vec::new();
        // Homes come last, so that they hand their pages to sites that still use them.
        for by_home in [false, true] {
            for Arrival { site, notices, .. } in arrivals {
                for number in notices.offered.pages() {
                    let page = &mut self.pages[number];
                    let rest = page.holders.without(*site);
                    let home = if page.home == *site { rest.first() } else { Some(page.home) };
                    if let Some(home) = home.filter(|_| by_home || page.home != *site) {
                        (page.home, page.holders) = (home, rest);
                        dropped.extend((*site == self.me && page.present).then_some(number));
                        self.fetches.shared.extend((home == self.me).then_some(number));
                    }
                }
            }
        }
        dropped.sort_unstable();
        dropped.dedup();
        self.counts.pages_dropped += dropped.len() as u64;
        let is_spare = |page: &Page| {
            let is_recent = page.stamps.all().iter().any(|stamp| stamp.time.epoch > self.epoch);
            page.probed
                && page.twin.is_none()
                && !self.pages.is_lowering(page.closing)
                && !is_recent
        };
        let spare =
            Runs::of(dropped.iter().copied().filter(|&page| is_spare(&self.pages[page])).collect());
        self.invalidate(dropped);
        for run in spare.0 {
            self.store.discard(run.clone());
            for number in run {
                let (epoch, page) = (self.epoch, &mut self.pages[number]);
                page.stamps.forget_before(epoch + 1);
                page.blank = true;
            }
        }
    }

    fn invalidate(&mut self, numbers: Vec<u32>) {
        for &number in &numbers {
            if self.pages[number].exclusive {
                self.open(number);
            }
            let page = &mut self.pages[number];
            (page.present, page.exclusive, page.wanted) = (false, false, false);
        }
        self.lower(numbers, Access::None);
    }

    fn watch_updated(&mut self, arrivals: &[Arrival]) {
        let mut probes = Vec::new();
        let others = arrivals.iter().filter(|arrival| arrival.site != self.me);
        let updated = Runs::of(others.flat_map(|arrival| arrival.notices.pushed.pages()).collect());
        for number in updated.pages() {
            let page = &mut self.pages[number];
            if !page.present || page.stamps.of(self.me).next().is_some() {
                continue;
            }
            page.unused += 1;
            if page.unused >= PATIENCE[usize::from(page.reprieves).min(PATIENCE.len() - 1)] {
                page.unused = 0;
                match std::mem::replace(&mut page.probed, true) {
                    false => probes.push(number),
                    true => self.meeting.offers.push(number),
                }
            }
        }
        self.lower(probes, Access::None);
    }

    /// At the end of a barrier: our pages that nobody else holds need no twins.
    pub(super) fn regain_exclusive_pages(&mut self) {
        let alone = Some(Holders::only(self.me)).filter(|_| self.me < Holders::CROWD);
        for number in std::mem::take(&mut self.fetches.shared) {
            let page = &mut self.pages[number];
            if page.present && Some(page.holders) == alone && page.stamps.is_empty() {
                (page.exclusive, page.access, page.twin) = (true, Access::Write, None);
                (page.wanted, page.probed, page.blank, page.closing) = (false, false, false, 0);
            }
        }
    }

    /// What a collective call does beyond being a barrier.
    pub(super) fn carry_out(&mut self, call: &Call, arrivals: &[Arrival]) -> Result {
        match *call {
            Call::Alloc { count, item, manager, first_page } => {
                let size = self.store.page_size();
                let pages = (count * item.unwrap_or(1)).div_ceil(size).max(1) as u32;
                // A lone structure, or a row longer than a page, is no item that one writer owns.
                let unit = item.filter(|&item| item <= size && (count > 1 || item <= 8));
                let home = self.site_of[manager as usize];
                self.allocate(first_page..first_page + pages, unit.unwrap_or(1), home)?;
            }
            Call::Free { first_page, .. } => {
                let end = self.pages.allocations.remove(&first_page).map_or(0, |gone| gone.end);
                self.lower((first_page..end).collect(), Access::None);
                (first_page..end).for_each(|page| self.pages[page].reset());
                self.store.discard(first_page..end);
            }
            Call::PageManager { manager, fetched: Some((first, end)), .. } => {
                let (site, mut lost) = (self.site_of[manager as usize], Vec::new());
                for number in first..end {
                    if self.pages[number].holders.contains(site) {
                        self.hand_over(number, site, &mut lost);
                    }
                }
                self.invalidate(lost);
            }
            Call::LockManager { lock, manager, is_at_rest: true } => {
                let holder = arrivals.iter().find(|arrival| arrival.notices.has_token);
                self.move_lock(lock, self.site_of[manager as usize], holder.map(|one| one.site));
            }
            _ => {}
        }
        Ok(())
    }

    fn allocate(&mut self, pages: Range<u32>, unit: usize, home: u16) -> Result {
        let table = &mut self.pages.table;
        let more = (pages.end as usize).saturating_sub(table.len());
        table.try_reserve(more).map_err(|_| failure!("no memory to keep track of {more} pages"))?;
        table.resize_with(table.len() + more, Page::default);
        self.pages.allocations.insert(pages.start, Allocation { end: pages.end, unit });
        let is_ours = home == self.me;
        for number in pages.clone() {
            let page = &mut self.pages[number];
            (page.home, page.holders) = (home, Holders::only(home));
            (page.present, page.exclusive, page.blank) = (is_ours, is_ours, !is_ours);
            page.access = if is_ours { Access::Write } else { Access::None };
        }
        if is_ours {
            self.reply_to_all(&Reply::Raise { pages, access: Access::Write });
        }
        Ok(())
    }
}
