//! Shared memory: sealed memfds and their mappings.
//!
//! A segment has no name, so nothing is left behind, and it can only grow, so no process can make
//! another's access fault.

use pmrt_base::limits;
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;

/// Offsets into a segment are multiples of this, which every supported page size divides.
pub const GRANULE: usize = 64 << 10;

/// A type that may live in shared memory.
///
/// # Safety
/// Every bit pattern is a value, it holds no pointer, and all mutation is through atomics or cells.
pub unsafe trait Shared {}

pub struct Segment(File);

impl Segment {
    /// An empty segment, closed on `exec`. The name only labels it in `/proc`.
    pub fn create(name: &CStr) -> io::Result<Segment> {
        let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
        // SAFETY: the name is a C string.
        let fd =
            checked(unsafe { libc::memfd_create(name.as_ptr(), flags) }).map_err(limits::named)?;
        // SAFETY: the descriptor is new and ours.
        let segment = Segment(unsafe { File::from_raw_fd(fd) });
        // SAFETY: the call takes no pointer.
        checked(unsafe {
            libc::fcntl(fd, libc::F_ADD_SEALS, libc::F_SEAL_SHRINK | libc::F_SEAL_SEAL)
        })?;
        Ok(segment)
    }

    /// Takes a descriptor that came from another process, if it is sealed against shrinking.
    pub fn adopt(fd: OwnedFd) -> io::Result<Segment> {
        // SAFETY: the call takes no pointer.
        let seals = unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_GET_SEALS) };
        if seals < 0 || seals & libc::F_SEAL_SHRINK == 0 {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "not sealed shared memory"));
        }
        Ok(Segment(fd.into()))
    }

    /// Opens the segment that process `pid` of the same user holds as descriptor `fd`.
    pub fn open_in(pid: u32, fd: RawFd) -> io::Result<Segment> {
        let file = File::options()
            .read(true)
            .write(true)
            .open(format!("/proc/{pid}/fd/{fd}"))
            .map_err(limits::named)?;
        Segment::adopt(file.into())
    }

    pub fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    /// Makes the segment at least `size` long. Pages cost nothing until they are touched.
    pub fn grow(&self, size: u64) -> io::Result<()> {
        if self.size()? >= size {
            return Ok(());
        }
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call fills `limit`.
        checked(unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) })?;
        if size > limit.rlim_cur {
            // The kernel would answer with SIGXFSZ.
            let cause =
                format!("{size} bytes of shared memory are over the file size limit (ulimit -f)");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
        }
        match self.0.set_len(size) {
            // The seal refuses when another process has just made it longer still.
            Err(error) if self.size()? < size => Err(error),
            _ => Ok(()),
        }
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.grow(offset + bytes.len() as u64)?;
        self.0.write_all_at(bytes, offset)
    }

    /// A copy, which no other process can change.
    pub fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.0.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    /// Gives the pages of a range back to the system. It reads as zeros afterwards.
    pub fn clear(&self, offset: u64, len: usize) -> io::Result<()> {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: the call takes no pointer.
        checked(unsafe { libc::fallocate(self.0.as_raw_fd(), mode, offset as _, len as _) })
            .map(drop)
    }

    /// Maps `len` bytes that are zero at first, and are left out of core dumps.
    pub fn region(&self, offset: u64, len: usize) -> io::Result<Mapping> {
        self.grow(offset + len as u64)?;
        self.map(offset, len).inspect(Mapping::omit_from_dumps)
    }

    /// Maps `len` bytes from `offset`, a multiple of [`GRANULE`]. They must exist.
    pub fn map(&self, offset: u64, len: usize) -> io::Result<Mapping> {
        if offset.checked_add(len as u64).is_none_or(|end| self.size().is_ok_and(|size| end > size))
        {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "shared memory is too short"));
        }
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_NORESERVE);
        // SAFETY: the kernel picks an unused address.
        let start = unsafe {
            libc::mmap(std::ptr::null_mut(), len, access, flags, self.0.as_raw_fd(), offset as _)
        };
        match NonNull::new(start.cast()) {
            Some(base) if start != libc::MAP_FAILED => Ok(Mapping { base, len }),
            _ => Err(limits::named(io::Error::last_os_error())),
        }
    }
}

impl AsFd for Segment {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub struct Mapping {
    base: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping is only an address range; what lies in it is `Shared`.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn base(&self) -> *mut u8 {
        self.base.as_ptr()
    }

    /// Keeps the mapping out of core dumps, which would fill in every hole of a sparse one.
    pub fn omit_from_dumps(&self) {
        // SAFETY: the range is ours, and the advice changes no contents.
        unsafe { libc::madvise(self.base().cast(), self.len, libc::MADV_DONTDUMP) };
    }

    #[inline]
    pub fn get<T: Shared>(&self, offset: usize) -> &T {
        &self.slice(offset, 1)[0]
    }

    #[inline]
    pub fn slice<T: Shared>(&self, offset: usize, count: usize) -> &[T] {
        assert!(
            offset.is_multiple_of(align_of::<T>()) && offset + count * size_of::<T>() <= self.len
        );
        // SAFETY: the range is mapped and aligned, and any contents are valid for a `Shared` type.
        unsafe { std::slice::from_raw_parts(self.base().add(offset).cast(), count) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and every reference into it borrowed from `self`.
        unsafe { libc::munmap(self.base().cast(), self.len) };
    }
}

// SAFETY: plain atomics.
unsafe impl Shared for crate::sync::AtomicU32 {}
// SAFETY: plain atomics.
unsafe impl Shared for crate::sync::AtomicU64 {}

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
