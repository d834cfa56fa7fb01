//! Registered memory, under each of the `mr_mode` bits of fi_mr(3).

use crate::endpoint::Endpoint;
use crate::sys::{self, Opaque};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, ptr};

/// The kinds of access by which memory changes.
const CHANGES: u64 = sys::RECV | sys::READ | sys::REMOTE_WRITE;

pub(crate) struct Region {
    endpoint: &'static Endpoint,
    mr: *mut sys::Mr,
    pub range: Range<usize>,
    pub access: u64,
}

impl Region {
    /// # Safety
    /// Peers that are given a key may do with `range` what `access` allows, until this is dropped.
    pub unsafe fn register(
        endpoint: &'static Endpoint,
        range: Range<usize>,
        access: u64,
    ) -> io::Result<Region> {
        let (domain, check) =
            (endpoint.domain, |call, status| endpoint.library.check(call, status));
        let (start, mut mr) = (ptr::with_exposed_provenance_mut(range.start), ptr::null_mut());
        if endpoint.demands(sys::MR_ALLOCATED | sys::MR_MMU_NOTIFY) {
            populate(&range, access & CHANGES != 0);
        }
        // SAFETY: the objects are open, and the caller answers for the memory.
        unsafe {
            let (key, none) = (unused_key(endpoint), ptr::null_mut());
            let status =
                ((*domain).mr.reg)(domain, start, range.len(), access, 0, key, 0, &mut mr, none);
            check("fi_mr_reg", status)?;
            let region = Region { endpoint, mr, range, access };
            if endpoint.demands(sys::MR_ENDPOINT) {
                check("fi_mr_bind", sys::bind(mr, endpoint.ep, 0))?;
                check("fi_mr_enable", sys::control(mr, sys::ENABLE, none))?;
            }
            if endpoint.demands(sys::MR_MMU_NOTIFY) {
                let whole = sys::Span { start, count: region.range.len() };
                let mut refresh =
                    sys::Refresh { flags: 0, iov: &whole, iov_count: 1, rest: [0; 16] };
                check("fi_mr_refresh", sys::control(mr, sys::REFRESH, &raw mut refresh))?;
            }
            Ok(region)
        }
    }

    pub fn descriptor(&self) -> Opaque {
        // SAFETY: it is open.
        unsafe { (*self.mr).desc }
    }

    /// What a peer needs to reach the memory from `start` on: the address by which it names that byte,
    /// and then the key or, if keys are raw, the base address and the raw key.
    pub fn key(&self, start: usize) -> io::Result<Vec<u8>> {
        let origin = if self.endpoint.demands(sys::MR_VIRT_ADDR) { 0 } else { self.range.start };
        let address = ((start - origin) as u64).to_le_bytes();
        if !self.endpoint.demands(sys::MR_RAW) {
            // SAFETY: it is open.
            return Ok([address, unsafe { (*self.mr).key }.to_le_bytes()].concat());
        }
        let (mut base, mut size) = (0, self.endpoint.limits.key_size);
        let mut raw = vec![0; size];
        let mut request =
            sys::GetRawKey { flags: 0, base: &mut base, raw: raw.as_mut_ptr(), size: &mut size };
        // SAFETY: there is room for a key of the domain's size.
        let status = unsafe { sys::control(self.mr, sys::GET_RAW_MR, &raw mut request) };
        self.endpoint.library.check("fi_mr_raw_attr", status)?;
        raw.truncate(size);
        Ok([&address[..], &base.to_le_bytes(), &raw].concat())
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: it is open, and every operation that uses it holds it.
        unsafe { sys::close(self.mr) };
    }
}

/// A peer's region, as this endpoint names it.
pub(crate) struct Remote {
    endpoint: &'static Endpoint,
    pub address: u64,
    pub key: u64,
}

impl Remote {
    /// `bytes` are from the peer's [`Region::key`].
    pub fn map(endpoint: &'static Endpoint, bytes: &[u8]) -> io::Result<Remote> {
        let short = || io::Error::other("a peer has sent a key that is too short");
        let (address, rest) = bytes.split_first_chunk().ok_or_else(short)?;
        let (second, raw) = rest.split_first_chunk().ok_or_else(short)?;
        let mut key = u64::from_le_bytes(*second);
        if endpoint.demands(sys::MR_RAW) {
            let (base, size, raw) = (key, raw.len(), raw.as_ptr());
            let mut request = sys::MapRawKey { flags: 0, base, raw, size, key: &mut key };
            // SAFETY: the raw key has that size.
            let status =
                unsafe { sys::control(endpoint.domain, sys::MAP_RAW_MR, &raw mut request) };
            endpoint.library.check("fi_mr_map_raw", status)?;
        }
        Ok(Remote { endpoint, address: u64::from_le_bytes(*address), key })
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        if self.endpoint.demands(sys::MR_RAW) {
            // SAFETY: the key was mapped.
            unsafe { sys::control(self.endpoint.domain, sys::UNMAP_KEY, &raw mut self.key) };
        }
    }
}

/// A provider that lets us choose refuses a key that is in use, and the caller then does without.
fn unused_key(endpoint: &Endpoint) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let bits = 8 * endpoint.limits.key_size.clamp(1, 8);
    NEXT.fetch_add(1, Ordering::Relaxed) & u64::MAX >> (64 - bits)
}

/// The whole pages that hold `range`.
pub(crate) fn pages(range: &Range<usize>) -> Range<usize> {
    // SAFETY: the call takes no pointer.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    range.start / page * page..range.end.next_multiple_of(page)
}

/// Has the kernel put pages behind `range`. Where it cannot, pinning them does the same.
fn populate(range: &Range<usize>, for_writing: bool) {
    let (pages, start) = (pages(range), ptr::without_provenance_mut);
    let advice = if for_writing { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ };
    // SAFETY: no byte changes.
    unsafe { libc::madvise(start(pages.start), pages.len(), advice) };
}
