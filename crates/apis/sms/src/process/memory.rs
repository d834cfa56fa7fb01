//! The calls on shared memory itself, and its faults.

use super::{Dsm, PROCESS, fail};
use crate::protocol::{Access, BYTES_A_PAGE, Store};
use crate::{Call, Result, failure};
use pmrt_runtime::Process;
use std::ops::Range;

impl Dsm {
    /// `item` is `None` if `count` is in bytes. The memory is zero.
    pub fn allocate(&self, count: usize, item: Option<usize>, manager: i32) -> Result<usize> {
        let (geometry, manager) = (self.geometry, self.manager(manager)?);
        let mut view = self.collective.lock();
        let bytes = count as u128 * item.unwrap_or(1) as u128;
        let limit = (geometry.span / geometry.page_size) as u32;
        let wanted = u32::try_from(bytes.div_ceil(geometry.page_size as u128).max(1)).ok();
        let pages = wanted.and_then(|wanted| self.heap.write().take(wanted, limit));
        let pages = pages.ok_or_else(|| {
            failure!(
                "no room for {bytes} bytes in the {} GiB of shared addresses",
                geometry.span >> 30
            )
        })?;
        // SAFETY: the call takes no pointer.
        let memory = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) } as usize * geometry.page_size;
        if self.member.is_some() && pages.end as usize * BYTES_A_PAGE > memory / 2 {
            return Err(failure!("this host has too little memory to keep track of {bytes} bytes"));
        }
        let mapped = match (&mut *view, self.member) {
            (Some(view), _) => {
                view.reach(pages.end).and_then(|()| view.set(pages.clone(), Access::Write))
            }
            (_, member) => member.map_or(Ok(()), |member| member.reach(pages.end)),
        };
        mapped.map_err(|cause| failure!("cannot map {bytes} bytes: {cause}"))?;
        self.meet(Call::Alloc { count, item, manager, first_page: pages.start })?;
        Ok(geometry.address_of(pages.start))
    }

    pub fn free(&self, address: usize) -> Result {
        let mut view = self.collective.lock();
        let pages = self
            .allocation(address)
            .filter(|pages| self.geometry.address_of(pages.start) == address);
        let pages = pages.ok_or_else(|| {
            failure!("{address:#x} is not from sms_alloc or sms_calloc, or has been freed")
        })?;
        self.meet(Call::Free { address, first_page: pages.start })?;
        self.heap.write().give_back(pages.start);
        if let Some(view) = &mut *view {
            // If the kernel has no mappings to spare, a use after this only goes unnoticed.
            let _ = view.set(pages.clone(), Access::None);
            if self.rank() == 0 {
                view.memory.discard(pages);
            }
        }
        Ok(())
    }

    pub fn change_page_manager(&self, address: usize, size: usize, manager: i32) -> Result {
        let (geometry, manager) = (self.geometry, self.manager(manager)?);
        let _turn = self.collective.lock();
        let fits = |pages: &Range<u32>| size <= geometry.address_of(pages.end) - address;
        if size > 0 && self.allocation(address).filter(fits).is_none() {
            return Err(failure!(
                "the {size} bytes at {address:#x} are not in one shared allocation"
            ));
        }
        self.meet(Call::PageManager { address, size, manager, fetched: None })?;
        let pages =
            geometry.page_at(address).zip(geometry.page_at((address + size).wrapping_sub(1)));
        let Some((first, last)) = pages.filter(|_| self.member.is_some() && size > 0) else {
            return Ok(());
        };
        if manager as usize == self.rank() {
            for page in first..=last {
                // SAFETY: the page is allocated, and the fault that this takes fetches it.
                unsafe { (geometry.address_of(page) as *const u8).read_volatile() };
            }
        }
        self.meet(Call::PageManager { address, size, manager, fetched: Some((first, last + 1)) })
    }

    fn allocation(&self, address: usize) -> Option<Range<u32>> {
        self.heap.read().holding(self.geometry.page_at(address)?)
    }

    pub(super) fn is_allocated(address: usize) -> bool {
        PROCESS.get().is_some_and(|process| process.allocation(address).is_some())
    }

    /// Returns whether the fault was one to serve.
    pub(super) fn serve_fault(address: usize, access: Option<Access>) -> bool {
        if Process::is_forked() || !Dsm::is_allocated(address) {
            return false;
        }
        let Ok(process) = Dsm::get() else {
            fail(&failure!("shared memory at {address:#x} is used after sms_shutdown"))
        };
        let served = process.member.zip(process.geometry.page_at(address));
        served.map(|(member, page)| member.fault(page, access)).is_some()
    }

    /// Where a page lies, in words.
    pub(super) fn place(&self, page: u32) -> String {
        let address = self.geometry.address_of(page);
        match self.allocation(address).map(|pages| self.geometry.address_of(pages.start)) {
            Some(start) => {
                format!("page {address:#x} (offset {} from {start:#x})", address - start)
            }
            None => format!("page {address:#x} (freed)"),
        }
    }
}
