//! Faults, and the fetching of pages from their homes.
//!
//! Faults that walk through memory are answered with ever longer runs of pages.

use super::diff::Diff;
use super::line::LINE;
use super::message::{Access, Caller, Note, Reply};
use super::pages::{Page, Twin};
use super::{Site, Store};
use std::ops::Range;

/// Walks that are followed at a time.
const WALKS: usize = 16;
const LONGEST_RUN: usize = 1 << 20;
/// How far a grant reaches over pages that need nothing done.
const LONGEST_GRANT: u32 = 4096;
/// A long answer is cut up, so that the fetcher copies while the home does.
const PIECE: usize = 56 << 10;
/// Lending more pages than this, the home protects them instead of making twins.
const MOST_TWINS: usize = 4;

#[derive(Clone, Copy, Default)]
struct Walk {
    access: Access,
    /// Where the last grant ended, and how many pages were wanted for it.
    end: u32,
    stride: u32,
}

struct Fault {
    caller: Caller,
    pages: Range<u32>,
    access: Access,
}

struct Loan {
    to: u16,
    pages: Range<u32>,
}

#[derive(Default)]
pub(super) struct Fetches {
    /// The latest first.
    walks: [Walk; WALKS],
    faults: Vec<Fault>,
    under_way: Vec<Range<u32>>,
    /// Pages that have come since we last arrived at a barrier.
    pub fetched: Vec<u32>,
    /// Pages of ours that have ceased to be exclusive in this round.
    pub shared: Vec<u32>,
    /// Fetches that wait until our processes have stopped writing without twins.
    loans: Vec<Loan>,
    lowerings: Vec<u64>,
}

impl Fetches {
    /// How many pages a fault at `page` should get.
    fn stride(&mut self, page: u32, access: Access, most: u32) -> u32 {
        let goes_on = |walk: &Walk| walk.access == access && page.wrapping_sub(walk.end) < 2;
        let place = self.walks.iter().position(goes_on);
        let stride = place.map_or(1, |place| (4 * self.walks[place].stride).min(most));
        self.walks[..=place.unwrap_or(WALKS - 1)].rotate_right(1);
        self.walks[0] = Walk { access, end: page + stride, stride };
        stride
    }

    fn cut_short(&mut self, fault: &Fault, end: u32) {
        let is_it = |walk: &&mut Walk| (walk.access, walk.end) == (fault.access, fault.pages.end);
        if let Some(walk) = self.walks.iter_mut().find(is_it) {
            walk.end = end;
        }
    }
}

impl<S: Store> Site<S> {
    pub(super) fn fault(&mut self, caller: Caller, page: u32, access: Access) {
        // If it has just been freed, the process finds that out when it faults again.
        let Some((_, allocation)) = self.pages.allocation(page) else { return self.done(caller) };
        let (end, most) = (allocation.end, self.longest_run());
        let pages = page..end.min(page + self.fetches.stride(page, access, most));
        self.pursue(Fault { caller, pages, access });
    }

    fn longest_run(&self) -> u32 {
        (LONGEST_RUN / self.store.page_size()).min(256) as u32
    }

    /// The first pages of `pages` that all pass `test`.
    fn run(&self, pages: Range<u32>, test: impl Fn(&Page) -> bool) -> Range<u32> {
        pages.start..pages.clone().find(|&page| !test(&self.pages[page])).unwrap_or(pages.end)
    }

    fn pursue(&mut self, fault: Fault) {
        let first = &self.pages[fault.pages.start];
        if self.pages.allocation(fault.pages.start).is_none() {
            return self.done(fault.caller);
        } else if first.present {
            return self.grant(&fault);
        } else if !first.fetching {
            let (home, access) = (first.home, fault.access);
            let is_due = |page: &Page| !page.present && !page.fetching && page.home == home;
            let pages = self.run(fault.pages.clone(), is_due);
            let reach = match self.pages.allocation(pages.start) {
                Some((_, allocation)) if access == Access::Write => {
                    self.run(
                        pages.start..allocation.end.min(pages.start + self.longest_run()),
                        is_due,
                    )
                    .end
                }
                _ => pages.end,
            };
            (pages.start..reach).for_each(|page| self.pages[page].fetching = true);
            self.fetches.under_way.push(pages.start..reach);
            self.tell(home, Note::Fetch { pages, access, reach });
        }
        self.fetches.faults.push(fault);
    }

    fn grant(&mut self, fault: &Fault) {
        let first = fault.pages.start;
        for number in self.run(fault.pages.clone(), |page| page.present) {
            let page = &mut self.pages[number];
            if std::mem::take(&mut page.probed) {
                (page.unused, page.reprieves) = (0, page.reprieves.saturating_add(1));
            }
            page.access = page.access.max(Access::Read);
            if fault.access == Access::Write && !page.exclusive {
                self.open(number);
            }
        }
        let access = self.pages[first].access;
        let reach = (first + LONGEST_GRANT).min(self.pages.table.len() as u32);
        let pages = self.run(first..reach, |page| page.access == access);
        self.fetches.cut_short(fault, pages.end);
        self.reply(fault.caller.process, Reply::Raise { pages, access });
        self.done(fault.caller);
    }

    pub(super) fn share(&mut self, number: u32) {
        self.pages[number].exclusive = false;
        self.fetches.shared.push(number);
    }

    pub(super) fn lend(&mut self, to: u16, mut pages: Range<u32>, access: Access, reach: u32) {
        if reach > pages.end {
            pages.end = self.store.untouched_until(pages.start).clamp(pages.end, reach);
        }
        let exclusive: Vec<_> = pages.clone().filter(|&page| self.pages[page].exclusive).collect();
        exclusive.iter().for_each(|&page| self.share(page));
        if exclusive.len() > MOST_TWINS {
            let serial = self.lower(exclusive, Access::Read);
            self.fetches.lowerings.push(serial);
        } else {
            exclusive.into_iter().for_each(|page| self.open(page));
        }
        pages.clone().for_each(|page| self.pages[page].wanted |= access == Access::Read);
        self.fetches.loans.push(Loan { to, pages });
        self.send_loans();
    }

    /// Sends pages as they were last recorded: a later write might be undone before any diff shows it.
    pub(super) fn send_loans(&mut self) {
        self.fetches.lowerings.retain(|&serial| self.pages.is_lowering(serial));
        if !self.fetches.lowerings.is_empty() {
            return;
        }
        let (size, loans) = (self.store.page_size(), std::mem::take(&mut self.fetches.loans));
        let step = (PIECE / size).max(1);
        for Loan { to, pages } in loans {
            // The fetcher may have such stamps too, for writes that that barrier has overtaken.
            let diff =
                self.stamped(pages.clone().filter(|&page| self.pages[page].has_old_stamps), None);
            if diff.size() > 0 {
                self.tell(to, Note::Stamped(diff));
            }
            let has_no_twin = pages.clone().all(|page| self.pages[page].twin.is_none());
            if has_no_twin && self.store.untouched_until(pages.start) >= pages.end {
                pages.clone().for_each(|page| self.pages[page].blank = true);
                self.tell(to, Note::Pages { pages, bytes: Vec::new(), last: true });
                continue;
            }
            for first in pages.clone().step_by(step) {
                let piece = first..pages.end.min(first + step as u32);
                let mut bytes = Vec::with_capacity(piece.len() * size);
                for number in piece.clone() {
                    match &self.pages[number].twin {
                        Some(Twin::Copy(twin)) => bytes.extend_from_slice(twin),
                        Some(Twin::Zero) => bytes.resize(bytes.len() + size, 0),
                        None => self.copy_page(number, &mut bytes),
                    }
                }
                if bytes.as_chunks::<LINE>().0.iter().all(|line| *line == [0; LINE]) {
                    bytes.clear();
                }
                self.tell(to, Note::Pages { last: piece.end == pages.end, pages: piece, bytes });
            }
        }
    }

    pub(super) fn take_stamped(&mut self, diff: &Diff) {
        self.record();
        diff.changes().for_each(|change| self.apply(&change));
    }

    pub(super) fn install(&mut self, pages: Range<u32>, bytes: &[u8], last: bool) {
        let size = self.store.page_size();
        let is_plain = |page: &Page| page.twin.is_none() && page.stamps.is_empty();
        if !bytes.is_empty() && self.run(pages.clone(), is_plain) == pages {
            assert_eq!(bytes.len(), pages.len() * size);
            self.store.fill(pages.start, bytes);
            pages.clone().for_each(|page| self.pages[page].blank = false);
        } else {
            for (place, number) in pages.clone().enumerate() {
                self.merge(number, bytes.get(place * size..(place + 1) * size));
            }
        }
        for number in pages.clone() {
            let page = &mut self.pages[number];
            (page.present, page.fetching, page.unused) = (true, false, 0);
            page.traffic = page.traffic.saturating_add(1);
        }
        self.counts.pages_fetched += pages.len() as u64;
        self.fetches.fetched.extend(pages.clone());
        if last {
            let is_over = |fetch: &mut Range<u32>| fetch.contains(&pages.start);
            for fetch in self.fetches.under_way.extract_if(.., is_over) {
                (pages.end..fetch.end).for_each(|page| self.pages[page].fetching = false);
            }
            self.pursue_all();
        }
    }

    /// Takes the home's page, or zeros, for all bytes that have not been written since the barrier.
    fn merge(&mut self, number: u32, bytes: Option<&[u8]>) {
        if bytes.is_none() && self.pages[number].blank {
            return;
        }
        self.clock = self.clock.next_at(self.me);
        self.record_page(number);
        let mut stamped = vec![0; self.store.page_size() / LINE];
        for stamp in self.pages[number].stamps.all() {
            stamped[usize::from(stamp.line)] |= stamp.mask;
        }
        for (line, mask) in stamped.into_iter().enumerate() {
            let theirs = bytes.map_or(&[0; LINE], |bytes| &bytes.as_chunks().0[line]);
            self.overwrite(number, line, theirs, !mask);
        }
    }

    /// At the end of a round, after which homes may be elsewhere.
    pub(super) fn fetch_afresh(&mut self) {
        for page in std::mem::take(&mut self.fetches.under_way).into_iter().flatten() {
            self.pages[page].fetching = false;
        }
        self.fetches.loans.clear();
        self.pursue_all();
    }

    fn pursue_all(&mut self) {
        std::mem::take(&mut self.fetches.faults).into_iter().for_each(|fault| self.pursue(fault));
    }
}
