//! A site's pages: their twins, the recording of writes, and the taking away of access.
//!
//! A page that was written stays writable and keeps its twin, since comparing it again costs far less
//! than a fault. It is closed when it has not changed for a while.

use super::diff::{Change, Diff, Time};
use super::directory::Holders;
use super::line::{self, LINE, Line};
use super::message::{Access, Reply, Runs};
use super::stamps::{Stamp, Stamps};
use super::{Site, Store};
use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

/// Comparisons that may find nothing, over all open pages, before they are closed.
const VAIN_COMPARISONS: usize = 4096;

pub(super) enum Twin {
    Zero,
    Copy(Box<[u8]>),
}

#[derive(Default)]
pub(super) struct Page {
    /// These three are the same at all sites.
    pub home: u16,
    pub holders: Holders,
    /// Several sites have written it in one epoch.
    pub contested: bool,

    /// Whether our copy is valid. If not, the store has only the stamped bytes.
    pub present: bool,
    /// No other site has a copy, so writes need no twin.
    pub exclusive: bool,
    /// The store's page is known to be zero.
    pub blank: bool,
    pub fetching: bool,
    /// Another site has fetched it to read it.
    pub wanted: bool,
    /// The most that a process has been granted.
    pub access: Access,
    /// The page as last recorded. It stays until no process can write.
    pub twin: Option<Twin>,
    pub stamps: Stamps,
    /// Some stamps have outlived the last barrier: threads used locks while it was under way.
    pub has_old_stamps: bool,
    /// The lowering after which the twin goes, or 0.
    pub closing: u64,
    /// Comparisons in a row that found no change.
    pub idle: u8,
    /// Barriers that updated it since it was last known to be used.
    pub unused: u8,
    /// How often it was probed or dropped, and then used after all.
    pub reprieves: u8,
    pub probed: bool,
    /// Its changes are announced at the barrier under way, and have not been recorded.
    pub is_deferred: bool,
    pub traffic: u32,
    is_open: bool,
    is_stamped: bool,
}

pub(super) struct Allocation {
    pub end: u32,
    /// The bytes of an item.
    pub unit: usize,
}

/// Access that the site's processes have been told to give up.
struct Lowering {
    serial: u64,
    pages: Runs,
    unanswered: usize,
}

#[derive(Default)]
pub(super) struct Pages {
    pub table: Vec<Page>,
    pub allocations: BTreeMap<u32, Allocation>,
    /// All pages with a twin, and perhaps more.
    pub open: Vec<u32>,
    /// The same for stamps.
    pub stamped: Vec<u32>,
    lowerings: Vec<Lowering>,
    serial: u64,
    /// The page and time of the change that was applied last.
    applied: Option<(u32, Time)>,
    snapshot: Vec<u8>,
    masks: Vec<u64>,
}

impl Index<u32> for Pages {
    type Output = Page;

    fn index(&self, page: u32) -> &Page {
        &self.table[page as usize]
    }
}

impl IndexMut<u32> for Pages {
    fn index_mut(&mut self, page: u32) -> &mut Page {
        &mut self.table[page as usize]
    }
}

impl Page {
    /// Forgets all but the lists that name the page.
    pub fn reset(&mut self) {
        let Page { is_open, is_stamped, traffic, .. } = *self;
        *self = Page { is_open, is_stamped, traffic, ..Page::default() };
    }
}

impl Pages {
    /// The allocation that holds `page`, with its first page.
    pub fn allocation(&self, page: u32) -> Option<(u32, &Allocation)> {
        let (&first, allocation) = self.allocations.range(..=page).next_back()?;
        (page < allocation.end).then_some((first, allocation))
    }

    pub fn traffic(&self) -> impl Iterator<Item = (u32, u64)> {
        (0..).zip(self.table.iter().map(|page| page.traffic.into()))
    }

    pub fn is_lowering(&self, serial: u64) -> bool {
        self.lowerings.iter().any(|lowering| lowering.serial == serial)
    }

    pub fn forget_stamps_before(&mut self, epoch: u64) {
        self.stamped.retain(|&number| {
            let page = &mut self.table[number as usize];
            page.stamps.forget_before(epoch);
            page.is_stamped = !page.stamps.is_empty();
            page.has_old_stamps = page.is_stamped;
            page.is_stamped
        });
    }

    fn list_stamped(&mut self, number: u32) {
        if !std::mem::replace(&mut self[number].is_stamped, true) {
            self.stamped.push(number);
        }
    }
}

impl<S: Store> Site<S> {
    /// Appends the page as it is now. Processes may be writing it meanwhile.
    pub(super) fn copy_page(&self, number: u32, to: &mut Vec<u8>) {
        let size = self.store.page_size();
        to.reserve(size);
        // SAFETY: the store has the page, and the vector has the room.
        unsafe {
            to.as_mut_ptr().add(to.len()).copy_from_nonoverlapping(self.store.page(number), size);
            to.set_len(to.len() + size);
        }
    }

    /// Gives the page a twin, so that writes to it are recorded from now on.
    pub(super) fn open(&mut self, number: u32) {
        if self.pages[number].twin.is_none() {
            let twin = if self.pages[number].blank {
                Twin::Zero
            } else {
                let mut copy = Vec::with_capacity(self.store.page_size());
                self.copy_page(number, &mut copy);
                Twin::Copy(copy.into())
            };
            self.pages[number].twin = Some(twin);
        }
        let page = &mut self.pages[number];
        (page.access, page.blank, page.closing, page.idle) = (Access::Write, false, 0, 0);
        if !std::mem::replace(&mut page.is_open, true) {
            self.pages.open.push(number);
        }
    }

    /// Records all writes so far, binding them to the locks that are held.
    pub(super) fn record(&mut self) {
        self.record_but(|_| false);
    }

    pub(super) fn record_but(&mut self, is_skipped: impl Fn(&Page) -> bool) {
        self.clock = self.clock.next_at(self.me);
        if self.pages.open.is_empty() {
            return;
        }
        let (mut open, mut stale) = (std::mem::take(&mut self.pages.open), Vec::new());
        let patience = (VAIN_COMPARISONS / open.len()).clamp(2, 128) as u8;
        open.retain(|&number| {
            let changed = is_skipped(&self.pages[number]) || self.record_page(number);
            let page = &mut self.pages[number];
            page.is_open = page.twin.is_some();
            page.idle = if changed { 0 } else { page.idle.saturating_add(1) };
            if page.is_open && page.idle >= patience && page.access == Access::Write {
                stale.push(number);
            }
            page.is_open
        });
        self.pages.open = open;
        self.lower(stale, Access::Read);
    }

    /// Whether the page has a twin, and differs from it. A write that this misses is found next time.
    pub(super) fn has_changed(&self, number: u32) -> bool {
        let (size, memory) = (self.store.page_size(), self.store.page(number));
        // SAFETY: every comparison stays inside the page and its twin.
        unsafe {
            match &self.pages[number].twin {
                None => false,
                Some(Twin::Copy(twin)) => {
                    libc::memcmp(memory.cast(), twin.as_ptr().cast(), size) != 0
                }
                Some(Twin::Zero) => (0..size).step_by(LINE).any(|at| {
                    line::differences(&memory.add(at).cast::<Line>().read(), &[0; LINE]) != 0
                }),
            }
        }
    }

    /// Records at the clock's time what differs from the twin. Returns whether anything did.
    pub(super) fn record_page(&mut self, number: u32) -> bool {
        self.pages[number].is_deferred = false;
        if !self.has_changed(number) {
            return false;
        }
        let mut snapshot = std::mem::take(&mut self.pages.snapshot);
        snapshot.clear();
        self.copy_page(number, &mut snapshot);
        let (lines, mut masks) =
            (snapshot.as_chunks::<LINE>().0, std::mem::take(&mut self.pages.masks));
        masks.clear();
        match &self.pages[number].twin {
            Some(Twin::Copy(twin)) => masks.extend(
                lines.iter().zip(twin.as_chunks().0).map(|(new, old)| line::differences(new, old)),
            ),
            _ => masks.extend(lines.iter().map(|new| line::differences(new, &[0; LINE]))),
        }
        let changed = masks.iter().any(|&mask| mask != 0);
        if changed {
            self.stamp(number, lines, &mut masks);
            let old = self.pages[number].twin.replace(Twin::Copy(snapshot.into()));
            snapshot = if let Some(Twin::Copy(old)) = old { old.into() } else { Vec::new() };
        }
        (self.pages.snapshot, self.pages.masks) = (snapshot, masks);
        changed
    }

    fn stamp(&mut self, number: u32, lines: &[Line], masks: &mut [u64]) {
        if let Some((first, &Allocation { unit: unit @ 2.., .. })) = self.pages.allocation(number) {
            line::widen(masks, unit, (number - first) as usize * self.store.page_size() % unit);
        }
        self.pages.list_stamped(number);
        self.counts.diffs += 1;
        let (page, time) = (&mut self.pages[number], self.clock);
        page.unused = 0;
        for (line, (&mask, bytes)) in masks.iter().zip(lines).enumerate() {
            if mask != 0 {
                page.stamps.claim(line as u16, mask, time);
                if self.locks.any_held() {
                    let line = line as u16;
                    self.locks.log(&Change { page: number, time, line, mask, bytes: *bytes });
                }
            }
        }
    }

    /// The recorded writes to these pages, by one site or by any.
    pub(super) fn stamped(&self, pages: impl Iterator<Item = u32>, by: Option<u16>) -> Diff {
        let mut diff = Diff::default();
        for page in pages {
            let recorded = match &self.pages[page].twin {
                Some(Twin::Copy(twin)) => twin.as_ptr(),
                _ => self.store.page(page),
            };
            for &Stamp { time, mask, line } in self.pages[page].stamps.all() {
                if by.is_none_or(|site| site == time.site()) {
                    // SAFETY: a stamp's line lies inside its page.
                    let bytes = unsafe { *recorded.add(usize::from(line) * LINE).cast() };
                    diff.push(&Change { page, time, line, mask, bytes });
                }
            }
        }
        diff
    }

    /// Merges a write of another site's. Ours that came before it have been recorded.
    #[inline]
    pub(super) fn apply(&mut self, change: &Change) {
        if self.pages.applied.replace((change.page, change.time))
            != Some((change.page, change.time))
        {
            let page = &mut self.pages[change.page];
            page.traffic = page.traffic.saturating_add(1);
            self.clock = self.clock.max(change.time);
        }
        if self.pages[change.page].exclusive {
            self.share(change.page);
            self.open(change.page);
        }
        self.pages.list_stamped(change.page);
        let won = self.pages[change.page].stamps.claim(change.line, change.mask, change.time);
        self.overwrite(change.page, change.line.into(), &change.bytes, won);
    }

    /// Changes bytes in a page and in its twin alike, so that they do not pass for ours.
    #[inline]
    pub(super) fn overwrite(&mut self, number: u32, line: usize, bytes: &Line, mask: u64) {
        let (size, page) = (self.store.page_size(), &mut self.pages[number]);
        assert!(line < size / LINE);
        page.blank = false;
        if let Some(Twin::Zero) = page.twin {
            page.twin = Some(Twin::Copy(vec![0; size].into()));
        }
        // SAFETY: the line lies inside the page, and inside its twin.
        unsafe {
            line::store(self.store.page(number).add(line * LINE), bytes, mask);
            if let Some(Twin::Copy(twin)) = &mut page.twin {
                line::store(twin.as_mut_ptr().add(line * LINE), bytes, mask);
            }
        }
    }

    /// Takes access beyond `access` from all the site's processes. Returns the lowering's serial.
    pub(super) fn lower(&mut self, mut numbers: Vec<u32>, access: Access) -> u64 {
        numbers.retain(|&number| self.pages[number].access > access);
        if numbers.is_empty() {
            return 0;
        }
        self.pages.serial += 1;
        let serial = self.pages.serial;
        for &number in &numbers {
            let page = &mut self.pages[number];
            (page.access, page.closing) = (access, serial);
        }
        let (pages, unanswered) = (Runs::of(numbers), self.members.len());
        self.reply_to_all(&Reply::Lower { pages: pages.clone(), access, serial });
        self.pages.lowerings.push(Lowering { serial, pages, unanswered });
        serial
    }

    pub(super) fn lowered(&mut self, serial: u64) {
        let is_complete = |lowering: &mut Lowering| {
            lowering.unanswered -= usize::from(lowering.serial == serial);
            lowering.unanswered == 0
        };
        let Some(lowering) = self.pages.lowerings.extract_if(.., is_complete).next() else {
            return;
        };
        self.clock = self.clock.next_at(self.me);
        for number in lowering.pages.pages() {
            if self.pages[number].closing == serial {
                self.record_page(number);
                self.pages[number].twin = None;
            }
        }
        self.send_loans();
    }
}
