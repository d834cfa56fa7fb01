//! One rank's descriptor of a file: whole transfers, and the locks that its file system needs.
//!
//! An NFS client serves reads from its cache, and rounds a write up to a cached page, stale bytes
//! and all, unless a range of the file is locked. Taking a lock drops the cache, and releasing it
//! sends what was written. So on NFS every access holds a lock, as it does in ROMIO.

use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use parking_lot::{MappedRwLockReadGuard, Mutex, MutexGuard, RwLock, RwLockReadGuard};

use crate::Mode;
use crate::lock::{self, Sharing};

pub(crate) struct Storage {
    /// `None` once it is closed.
    file: RwLock<Option<File>>,
    pub system: FileSystem,
    pub locking: Locking,
    pub readable: bool,
    writable: bool,
    /// Range locks belong to the descriptor, so its threads take turns.
    lock_holder: Mutex<()>,
}

/// What this rank finds the file to be on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileSystem {
    /// One whose mappings and writes share this host's page cache.
    Local,
    Nfs,
    /// One that keeps its clients coherent by itself, such as Lustre.
    Other,
    /// It is no regular file.
    Device,
}

/// Whether accesses outside atomic mode hold locks. All ranks of a file have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Locking {
    Never,
    /// No two ranks write, so a server without a lock service is no reason to fail.
    IfPossible,
    Always,
}

/// A lock on a range of the file, released when dropped.
pub(crate) struct RangeLock<'a> {
    file: MappedRwLockReadGuard<'a, File>,
    _turn: MutexGuard<'a, ()>,
}

/// `name` without a prefix that picks one of ROMIO's drivers for an ordinary file system.
pub(crate) fn path_of(name: &OsStr) -> &Path {
    const DRIVERS: [&str; 7] = ["ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:", "beegfs:"];
    let name = name.as_bytes();
    let has = |prefix: &&str| {
        name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
    };
    Path::new(OsStr::from_bytes(&name[DRIVERS.into_iter().find(has).map_or(0, str::len)..]))
}

/// Repeats a system call that a signal interrupts.
pub(crate) fn retry(mut call: impl FnMut() -> isize) -> io::Result<usize> {
    loop {
        match usize::try_from(call()).map_err(|_| io::Error::last_os_error()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

impl Storage {
    /// Only the `first` rank to open a file creates it.
    pub fn open(
        path: &Path,
        mode: Mode,
        permissions: Option<u32>,
        first: bool,
    ) -> io::Result<Storage> {
        let (writable, create) = (!mode.has(Mode::RDONLY), first && mode.has(Mode::CREATE));
        let open = |readable| {
            let mut options = OpenOptions::new();
            options.read(readable).write(writable).mode(permissions.unwrap_or(0o666));
            options.create(create).create_new(create && mode.has(Mode::EXCL)).open(path)
        };
        let (file, readable) = match open(true) {
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied && mode.has(Mode::WRONLY) =>
            {
                (open(false)?, false)
            }
            // An NFS client remembers that a name was absent until it opens the directory.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !first => {
                let _ = fs::read_dir(Path::new(".").join(path.parent().unwrap_or(path)));
                (open(true)?, true)
            }
            outcome => (outcome?, true),
        };
        let system = FileSystem::of(&file)?;
        let (file, locking, lock_holder) = (Some(file).into(), Locking::Never, Mutex::new(()));
        Ok(Storage { file, system, locking, readable, writable, lock_holder })
    }

    pub fn file(&self) -> io::Result<MappedRwLockReadGuard<'_, File>> {
        RwLockReadGuard::try_map(self.file.read_recursive(), Option::as_ref)
            .map_err(|_| io::Error::from_raw_os_error(libc::EBADF))
    }

    pub fn size(&self) -> io::Result<u64> {
        /// Any lock drops the cached size, and this one is in no transfer's way.
        const UNUSED: Range<u64> = i64::MAX as u64 - 1..i64::MAX as u64;
        let _lock = self.lock_if_needed(UNUSED, Sharing::Shared)?;
        Ok(self.file()?.metadata()?.len())
    }

    pub fn resize(&self, size: u64) -> io::Result<()> {
        self.file()?.set_len(size)
    }

    pub fn preallocate(&self, size: u64) -> io::Result<()> {
        if size == 0 {
            return Ok(());
        }
        // Where the file system cannot allocate, the C library reads and writes each block.
        let (_lock, file) = (self.lock_if_needed(0..size, Sharing::Exclusive)?, self.file()?);
        loop {
            // SAFETY: the call takes no pointer.
            match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, size as libc::off_t) } {
                0 => return Ok(()),
                libc::EINTR => {}
                code => return Err(io::Error::from_raw_os_error(code)),
            }
        }
    }

    pub fn sync(&self) -> io::Result<()> {
        if !self.writable {
            return Ok(());
        }
        match self.file()?.sync_data() {
            // A device such as /dev/null has nothing to flush.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            outcome => outcome,
        }
    }

    /// Closes the descriptor, and reports a write that failed after its call had returned.
    pub fn close(&self) -> io::Result<()> {
        let written = match self.system {
            FileSystem::Local if self.writable => self.check_writeback(),
            FileSystem::Local | FileSystem::Device => Ok(()),
            FileSystem::Nfs | FileSystem::Other => self.sync(),
        };
        let Some(file) = self.file.write().take() else { return written };
        // SAFETY: the descriptor is ours to close.
        let closed = unsafe { libc::close(file.into_raw_fd()) };
        let cause = io::Error::last_os_error();
        let is_closed = closed == 0 || cause.kind() == io::ErrorKind::Interrupted;
        written.and(if is_closed { Ok(()) } else { Err(cause) })
    }

    /// Learns how the writes to the device have gone so far, and starts no more.
    fn check_writeback(&self) -> io::Result<()> {
        let (file, wait) = (self.file()?, libc::SYNC_FILE_RANGE_WAIT_BEFORE);
        // SAFETY: the call takes no pointer.
        match retry(|| unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, wait) as isize }) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EPERM)) => {
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    /// Fills `into` as far as the file reaches, and returns how far that was.
    pub fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<usize> {
        let mut done = 0;
        while done < into.len() {
            match self.file()?.read_at(&mut into[done..], offset + done as u64) {
                Ok(0) => break,
                Ok(len) => done += len,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(done)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file()?.write_all_at(bytes, offset)
    }

    /// Writes `pieces`, none of them empty, one after the other.
    pub fn write_gathered(
        &self,
        mut offset: u64,
        mut pieces: &mut [IoSlice<'_>],
    ) -> io::Result<()> {
        let file = self.file()?;
        while !pieces.is_empty() {
            let count = pieces.len().min(libc::UIO_MAXIOV as usize) as libc::c_int;
            // SAFETY: an `IoSlice` is an `iovec`, and the first `count` are valid.
            let written = retry(|| unsafe {
                libc::pwritev(
                    file.as_raw_fd(),
                    pieces.as_ptr().cast(),
                    count,
                    offset as libc::off_t,
                )
            })?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            offset += written as u64;
            IoSlice::advance_slices(&mut pieces, written);
        }
        Ok(())
    }

    /// Waits for a lock on a range that is not empty.
    pub fn lock(&self, range: Range<u64>, sharing: Sharing) -> io::Result<RangeLock<'_>> {
        let held = RangeLock { _turn: self.lock_holder.lock(), file: self.file()? };
        let sharing = if self.readable { sharing } else { Sharing::Exclusive };
        lock::acquire(&held.file, range, sharing)?;
        Ok(held)
    }

    /// The lock that the file system needs around an access, if it needs one.
    pub fn lock_if_needed(
        &self,
        range: Range<u64>,
        sharing: Sharing,
    ) -> io::Result<Option<RangeLock<'_>>> {
        match self.locking {
            Locking::Never => Ok(None),
            Locking::Always => self.lock(range, sharing).map(Some),
            Locking::IfPossible => match self.lock(range, sharing) {
                Err(error) if error.raw_os_error() == Some(libc::ENOLCK) => Ok(None),
                outcome => outcome.map(Some),
            },
        }
    }
}

impl Drop for RangeLock<'_> {
    fn drop(&mut self) {
        lock::release(&self.file);
    }
}

impl FileSystem {
    fn of(file: &File) -> io::Result<FileSystem> {
        let kind = file.metadata()?.file_type();
        if kind.is_dir() {
            return Err(io::Error::from_raw_os_error(libc::EISDIR));
        }
        if !kind.is_file() {
            return Ok(FileSystem::Device);
        }
        let mut system = MaybeUninit::<libc::statfs>::zeroed();
        // SAFETY: the call fills in `system`, for which zeros are valid too.
        let magic = unsafe {
            let _ = retry(|| libc::fstatfs(file.as_raw_fd(), system.as_mut_ptr()) as isize);
            system.assume_init().f_type
        };
        Ok(match magic {
            libc::NFS_SUPER_MAGIC => FileSystem::Nfs,
            libc::EXT4_SUPER_MAGIC
            | libc::XFS_SUPER_MAGIC
            | libc::BTRFS_SUPER_MAGIC
            | libc::F2FS_SUPER_MAGIC
            | libc::TMPFS_MAGIC
            | libc::OVERLAYFS_SUPER_MAGIC => FileSystem::Local,
            _ => FileSystem::Other,
        })
    }
}
