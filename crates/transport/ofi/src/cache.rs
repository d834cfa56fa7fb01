//! Registrations of the program's memory that are kept for the next transfer.
//!
//! A registration pins pages, not addresses, so it is kept only while the kernel would tell us of
//! their end. Where it would not, and where registering pins nothing, each transfer registers anew.

use crate::endpoint::Endpoint;
use crate::region::{Region, pages};
use crate::sys;
use crate::unmappings::Unmappings;
use pmrt_base::checkers::valgrind;
use pmrt_base::settings;
use std::cell::LazyCell;
use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

const MOST_ENTRIES: usize = 256;

pub(crate) struct Cache {
    endpoint: &'static Endpoint,
    most_bytes: usize,
    /// The one that was used last is last.
    entries: VecDeque<Rc<Region>>,
    unmappings: LazyCell<Option<Arc<Unmappings>>>,
}

impl Cache {
    pub fn new(endpoint: &'static Endpoint) -> Cache {
        let pins = endpoint.demands(sys::MR_ALLOCATED | sys::MR_LOCAL) && !valgrind::is_active();
        let start = || {
            let note = |cause: &io::Error| {
                log::debug!(target: "transport", "registrations are not kept: userfaultfd: {cause}");
            };
            Unmappings::start().inspect_err(note).ok()
        };
        Cache {
            endpoint,
            most_bytes: if pins { settings::OFI_CACHE.bytes() } else { 0 },
            entries: VecDeque::new(),
            unmappings: LazyCell::new(start),
        }
    }

    /// # Safety
    /// As for [`Region::register`].
    pub unsafe fn get(&mut self, range: Range<usize>, access: u64) -> io::Result<Rc<Region>> {
        let unmappings =
            (range.len() <= self.most_bytes).then(|| self.unmappings.clone()).flatten();
        if let Some(region) = unmappings.as_ref().and_then(|it| self.find(it, &range, access)) {
            return Ok(region);
        }
        // SAFETY: the caller's promise.
        let register = |endpoint| unsafe { Region::register(endpoint, range.clone(), access) };
        let region = Rc::new(register(self.endpoint).or_else(|_| {
            // The limit on pinned memory may be lower than ours.
            self.shrink_to(0, 0);
            register(self.endpoint)
        })?);
        if let Some(unmappings) = unmappings {
            self.shrink_to(MOST_ENTRIES - 1, self.most_bytes - range.len());
            if unmappings.watch(&pages(&range)).is_ok() {
                self.entries.push_back(region.clone());
            }
        }
        Ok(region)
    }

    fn find(
        &mut self,
        unmappings: &Unmappings,
        range: &Range<usize>,
        access: u64,
    ) -> Option<Rc<Region>> {
        let is_up_to_date = unmappings.is_up_to_date(&pages(&(range.start..range.start + 1)));
        let losses = unmappings.take_losses();
        while let Some(lost) = self.entries.iter().position(|entry| losses.touch(&entry.range)) {
            self.evict(lost);
        }
        let serves = |entry: &Rc<Region>| {
            entry.access == access
                && entry.range.start <= range.start
                && range.end <= entry.range.end
        };
        let place = self.entries.iter().rposition(serves)?;
        if !is_up_to_date {
            self.evict(place);
            return None;
        }
        let region = self.entries.remove(place)?;
        self.entries.push_back(region.clone());
        Some(region)
    }

    fn shrink_to(&mut self, count: usize, bytes: usize) {
        let held = |cache: &Cache| cache.entries.iter().map(|it| it.range.len()).sum::<usize>();
        while self.entries.len() > count || held(self) > bytes {
            self.evict(0);
        }
    }

    /// A transfer that uses the registration keeps it until it ends.
    fn evict(&mut self, place: usize) {
        let Some(region) = self.entries.remove(place) else { return };
        let own = pages(&region.range);
        let shares =
            |other: &Rc<Region>| other.range.start < own.end && own.start < other.range.end;
        if let Some(unmappings) = &*self.unmappings
            && !self.entries.iter().any(shares)
        {
            unmappings.forget(&own);
        }
    }
}
