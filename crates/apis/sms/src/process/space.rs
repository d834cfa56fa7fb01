//! The shared address range, and the memory behind it.
//!
//! A site's memory is one sparse segment. Each process maps it at the address that the program sees,
//! under protections; the site's first process maps it once more without any, so that a page is whole
//! before any thread can see it. Nothing is reserved: the range lies far from all that the kernel places.

use crate::protocol::{Access, Store};
use pmrt_job::memory::Segment;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::{fs, io};

/// Start and length of the range, for address spaces of 47 bits and of 39. The second mapping follows it.
const PLACES: [(usize, usize); 2] = [(0x2000_0000_0000, 1 << 42), (0x10_0000_0000, 1 << 36)];
/// The segment is mapped in steps of this.
const STEP: usize = 2 << 20;

#[derive(Clone, Copy)]
pub struct Geometry {
    pub base: usize,
    pub span: usize,
    pub page_size: usize,
}

impl Geometry {
    pub fn find() -> io::Result<Geometry> {
        // SAFETY: the call takes no pointer.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let is_free = |address: usize| {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            // SAFETY: only the mapping that was just made is removed.
            map(address, page_size, libc::PROT_NONE, flags, -1, 0)
                .is_ok_and(|()| unsafe { libc::munmap(address as _, page_size) } == 0)
        };
        let place = PLACES.into_iter().find(|&(base, span)| is_free(base) && is_free(base + span));
        let (base, span) = place.ok_or_else(|| io::Error::other("no address range is free"))?;
        Ok(Geometry { base, span, page_size })
    }

    pub fn page_at(&self, address: usize) -> Option<u32> {
        let offset = address.checked_sub(self.base).filter(|&offset| offset < self.span)?;
        Some((offset / self.page_size) as u32)
    }

    pub fn address_of(&self, page: u32) -> usize {
        self.base + self.offset_of(page)
    }

    fn offset_of(&self, page: u32) -> usize {
        page as usize * self.page_size
    }
}

/// Maps at exactly `address`, and never over something else.
fn map(
    address: usize,
    len: usize,
    access: i32,
    flags: i32,
    fd: i32,
    offset: usize,
) -> io::Result<()> {
    let flags = flags | libc::MAP_FIXED_NOREPLACE | libc::MAP_NORESERVE;
    // SAFETY: no existing mapping is replaced, and one that an old kernel put elsewhere is ours to remove.
    unsafe {
        match libc::mmap(address as _, len, access, flags, fd, offset as _) {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start if start as usize == address => Ok(()),
            start => {
                libc::munmap(start, len);
                Err(io::ErrorKind::AddrInUse.into())
            }
        }
    }
}

/// A site's memory.
#[derive(Clone, Copy)]
pub struct Memory {
    pub geometry: Geometry,
    pub segment: &'static Segment,
}

impl Memory {
    fn fd(&self) -> i32 {
        self.segment.as_fd().as_raw_fd()
    }
}

// SAFETY: the view of a process that runs a site maps all allocated pages a second time.
unsafe impl Store for Memory {
    fn page_size(&self) -> usize {
        self.geometry.page_size
    }

    fn page(&self, page: u32) -> *mut u8 {
        (self.geometry.address_of(page) + self.geometry.span) as *mut u8
    }

    fn untouched_until(&self, first: u32) -> u32 {
        // SAFETY: the call takes no pointer, and nobody uses the descriptor's position.
        match unsafe {
            libc::lseek(self.fd(), self.geometry.offset_of(first) as _, libc::SEEK_DATA)
        } {
            -1 if io::Error::last_os_error().raw_os_error() == Some(libc::ENXIO) => u32::MAX,
            -1 => first,
            data => (data as usize / self.page_size()) as u32,
        }
    }

    /// Writing the file spares each new page a fault, and being cleared first.
    fn fill(&self, first: u32, bytes: &[u8]) {
        let offset = self.geometry.offset_of(first) as i64;
        // SAFETY: both ways copy `bytes` to pages that are allocated.
        unsafe {
            if libc::pwrite(self.fd(), bytes.as_ptr().cast(), bytes.len(), offset)
                != bytes.len() as isize
            {
                self.page(first).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            }
        }
    }

    fn discard(&self, pages: Range<u32>) {
        let (start, len) = (self.geometry.offset_of(pages.start), pages.len() * self.page_size());
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: the call takes no pointer.
        let outcome = unsafe { libc::fallocate(self.fd(), mode, start as _, len as _) };
        assert!(outcome == 0 || len == 0, "cannot free pages: {}", io::Error::last_os_error());
    }
}

/// What this process can access.
///
/// Each run of like pages is a mapping to the kernel, which allows only so many. When they become too
/// many, all access is taken away, and faults bring back what is still in use.
pub struct View {
    pub memory: Memory,
    is_mapped_twice: bool,
    mapped: usize,
    /// For each mapped page, and for the one after them.
    access: Vec<Access>,
    /// Neighbouring pages that differ, and how many such there may be.
    edges: usize,
    most_edges: usize,
}

impl View {
    pub fn new(memory: Memory, is_mapped_twice: bool) -> View {
        let limit = fs::read_to_string("/proc/sys/vm/max_map_count").ok();
        let most_edges = limit.and_then(|text| text.trim().parse().ok()).unwrap_or(65530) / 2;
        View { memory, is_mapped_twice, mapped: 0, access: Vec::new(), edges: 0, most_edges }
    }

    /// Maps all pages below `end`, with no access.
    pub fn reach(&mut self, end: u32) -> io::Result<()> {
        let (geometry, fd, old) = (self.memory.geometry, self.memory.fd(), self.mapped);
        let new = geometry.offset_of(end).next_multiple_of(STEP);
        if new <= old {
            return Ok(());
        }
        self.memory.segment.grow(new as u64)?;
        map(geometry.base + old, new - old, libc::PROT_NONE, libc::MAP_SHARED, fd, old)?;
        if self.is_mapped_twice {
            let start = geometry.base + geometry.span + old;
            map(start, new - old, protection(Access::Write), libc::MAP_SHARED, fd, old)?;
            // SAFETY: the range is ours, and the advice changes no contents.
            unsafe { libc::madvise(start as _, new - old, libc::MADV_DONTDUMP) };
        }
        self.mapped = new;
        self.access.resize(new / geometry.page_size + 1, Access::None);
        Ok(())
    }

    pub fn access(&self, page: u32) -> Access {
        self.access.get(page as usize).copied().unwrap_or_default()
    }

    /// For a process that takes faults.
    pub fn raise(&mut self, pages: Range<u32>, access: Access) -> io::Result<()> {
        if self.edges > self.most_edges || self.set(pages.clone(), access).is_err() {
            self.close()?;
            self.set(pages, access)?;
        }
        Ok(())
    }

    /// The same. Pages with less access keep that.
    pub fn lower(&mut self, pages: Range<u32>, access: Access) -> io::Result<()> {
        let mut rest = pages;
        while let Some(first) = rest.find(|&page| self.access(page) > access) {
            let end = rest.clone().find(|&page| self.access(page) <= access).unwrap_or(rest.end);
            if self.edges > self.most_edges || self.set(first..end, access).is_err() {
                return self.close();
            }
            rest.start = end;
        }
        Ok(())
    }

    pub fn close(&mut self) -> io::Result<()> {
        self.set(0..self.access.len().saturating_sub(1) as u32, Access::None)
    }

    pub fn set(&mut self, pages: Range<u32>, access: Access) -> io::Result<()> {
        let (geometry, first, end) =
            (self.memory.geometry, pages.start as usize, pages.end as usize);
        let (start, len) = (geometry.address_of(pages.start), pages.len() * geometry.page_size);
        // SAFETY: the pages are ours, and the fault handler knows of the change.
        if len > 0 && unsafe { libc::mprotect(start as _, len, protection(access)) } != 0 {
            return Err(io::Error::last_os_error());
        }
        let around = first.saturating_sub(1)..self.access.len().min(end + 1);
        let edges =
            |all: &[Access]| all[around.clone()].windows(2).filter(|two| two[0] != two[1]).count();
        self.edges -= edges(&self.access);
        self.access[first..end].fill(access);
        self.edges += edges(&self.access);
        Ok(())
    }
}

fn protection(access: Access) -> i32 {
    match access {
        Access::None => libc::PROT_NONE,
        Access::Read => libc::PROT_READ,
        Access::Write => libc::PROT_READ | libc::PROT_WRITE,
    }
}
