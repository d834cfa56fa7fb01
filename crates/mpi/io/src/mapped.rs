//! Writes many short runs through a mapping of the file.
//!
//! That takes a few system calls, as sieving does, but leaves the bytes between the runs alone. It
//! is for local file systems, where all writers share one page cache. The kernel does the copying,
//! so a full disk or a truncated file is an error and not a SIGBUS.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::{process, ptr};

/// Stores `bytes` in `runs`, which lie within `span` and within the file. `false` if that failed,
/// perhaps half way: plain writes will then do it, or tell why not.
pub(crate) fn store(
    file: &File,
    span: &Range<u64>,
    runs: impl Iterator<Item = (u64, usize)>,
    mut bytes: &[u8],
) -> bool {
    let Some(mapping) = Mapping::new(file, span) else { return false };
    let mut places = runs.map(|(offset, len)| mapping.place(offset, len));
    let (mut batch, own) = (Vec::new(), process::id() as libc::pid_t);
    while !bytes.is_empty() {
        batch.clear();
        batch.extend(places.by_ref().take(libc::UIO_MAXIOV as usize));
        let part;
        (part, bytes) = bytes.split_at(batch.iter().map(|place| place.iov_len).sum());
        let from = libc::iovec { iov_base: part.as_ptr().cast_mut().cast(), iov_len: part.len() };
        // SAFETY: the call reads `part`, and writes places in the mapping.
        let copied =
            unsafe { libc::process_vm_readv(own, batch.as_ptr(), batch.len() as _, &from, 1, 0) };
        if part.is_empty() || copied != part.len() as isize {
            return false;
        }
    }
    true
}

struct Mapping {
    address: *mut libc::c_void,
    offsets: Range<u64>,
}

impl Mapping {
    /// A multiple of every page size.
    const ALIGNMENT: u64 = 64 << 10;

    fn new(file: &File, span: &Range<u64>) -> Option<Mapping> {
        let start = span.start - span.start % Mapping::ALIGNMENT;
        let (len, fd) = ((span.end - start) as usize, file.as_raw_fd());
        // SAFETY: the kernel picks an unused address.
        let address = unsafe {
            libc::mmap(ptr::null_mut(), len, libc::PROT_WRITE, libc::MAP_SHARED, fd, start as _)
        };
        (address != libc::MAP_FAILED).then(|| Mapping { address, offsets: start..span.end })
    }

    fn place(&self, offset: u64, len: usize) -> libc::iovec {
        let Range { start, end } = self.offsets;
        assert!(start <= offset && offset + len as u64 <= end, "a run leaves its mapping");
        let iov_base = self.address.wrapping_byte_add((offset - start) as usize);
        libc::iovec { iov_base, iov_len: len }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing refers to it any more.
        unsafe { libc::munmap(self.address, (self.offsets.end - self.offsets.start) as usize) };
    }
}
