//! One rank's descriptor of a file: whole transfers, range locks, and the class of each failure.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use parking_lot::{Mutex, MutexGuard};
use pmrt_mpi::{Error, ErrorClass};

use crate::Mode;

pub(crate) struct Storage {
    file: File,
    /// Whether a write may read the bytes around its own and write them back.
    pub rewritable: bool,
    /// Range locks belong to the descriptor, so its threads take turns.
    lock_holder: Mutex<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    Shared,
    Exclusive,
}

/// A lock on a range of the file, released when dropped.
pub(crate) struct RangeLock<'a> {
    storage: &'a Storage,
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

/// The MPI error for a failed attempt to `action` the file.
pub(crate) fn failure(action: &str, path: &Path, cause: io::Error) -> Error {
    let class = match cause.raw_os_error().unwrap_or(0) {
        libc::ENOENT => ErrorClass::NoSuchFile,
        libc::EEXIST => ErrorClass::FileExists,
        libc::EACCES | libc::EPERM => ErrorClass::Access,
        libc::EROFS => ErrorClass::ReadOnly,
        libc::ENOSPC | libc::EFBIG => ErrorClass::NoSpace,
        libc::EDQUOT => ErrorClass::Quota,
        libc::EBUSY | libc::ETXTBSY => ErrorClass::FileInUse,
        libc::ENAMETOOLONG | libc::ENOTDIR | libc::EISDIR | libc::ELOOP => ErrorClass::BadFile,
        libc::ENOMEM => ErrorClass::NoMem,
        libc::EFAULT => ErrorClass::Buffer,
        _ => ErrorClass::Io,
    };
    Error::new(class, format_args!("cannot {action} {}: {cause}", path.display()))
}

/// Repeats a system call that a signal interrupts.
fn retry(mut call: impl FnMut() -> isize) -> io::Result<usize> {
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
            outcome => (outcome?, true),
        };
        let kind = file.metadata()?.file_type();
        if kind.is_dir() {
            return Err(io::Error::from_raw_os_error(libc::EISDIR));
        }
        let rewritable = readable && writable && kind.is_file() && has_cheap_locks(&file);
        Ok(Storage { file, rewritable, lock_holder: Mutex::new(()) })
    }

    pub fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    pub fn resize(&self, size: u64) -> io::Result<()> {
        self.file.set_len(size)
    }

    pub fn preallocate(&self, size: u64) -> io::Result<()> {
        if size == 0 {
            return Ok(());
        }
        loop {
            // SAFETY: the call takes no pointer.
            match unsafe { libc::posix_fallocate(self.file.as_raw_fd(), 0, size as libc::off_t) } {
                0 => return Ok(()),
                libc::EINTR => {}
                code => return Err(io::Error::from_raw_os_error(code)),
            }
        }
    }

    pub fn sync(&self) -> io::Result<()> {
        match self.file.sync_data() {
            // A device such as /dev/null has nothing to flush.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            outcome => outcome,
        }
    }

    /// Does what closing does: a network file system sends its cached writes and reports on them.
    pub fn flush(&self) -> io::Result<()> {
        let Ok(copy) = self.file.try_clone() else { return Ok(()) };
        // SAFETY: the copy is ours to close.
        match unsafe { libc::close(copy.into_raw_fd()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Fills `into` as far as the file reaches, and returns how far that was.
    pub fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<usize> {
        let mut done = 0;
        while done < into.len() {
            match self.file.read_at(&mut into[done..], offset + done as u64) {
                Ok(0) => break,
                Ok(len) => done += len,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(done)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    /// Writes `pieces`, none of them empty, one after the other.
    pub fn write_gathered(
        &self,
        mut offset: u64,
        mut pieces: &mut [IoSlice<'_>],
    ) -> io::Result<()> {
        while !pieces.is_empty() {
            let count = pieces.len().min(libc::UIO_MAXIOV as usize) as libc::c_int;
            // SAFETY: an `IoSlice` is an `iovec`, and the first `count` are valid.
            let written = retry(|| unsafe {
                libc::pwritev(
                    self.file.as_raw_fd(),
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
        let turn = self.lock_holder.lock();
        let kind = if sharing == Sharing::Shared { libc::F_RDLCK } else { libc::F_WRLCK };
        self.set_lock(kind, range.start, range.end - range.start)?;
        Ok(RangeLock { storage: self, _turn: turn })
    }

    fn set_lock(&self, kind: libc::c_int, start: u64, len: u64) -> io::Result<()> {
        let request = libc::flock {
            l_type: kind as libc::c_short,
            l_whence: libc::SEEK_SET as libc::c_short,
            l_start: start as libc::off_t,
            l_len: len as libc::off_t,
            l_pid: 0,
        };
        // SAFETY: the request outlives the call.
        retry(|| unsafe {
            libc::fcntl(self.file.as_raw_fd(), libc::F_OFD_SETLKW, &request) as isize
        })
        .map(drop)
    }
}

impl Drop for RangeLock<'_> {
    fn drop(&mut self) {
        // Releasing everything splits no lock, and so cannot fail.
        let _ = self.storage.set_lock(libc::F_UNLCK, 0, 0);
    }
}

/// Whether the file system is local, so that a lock is no trip over the network.
fn has_cheap_locks(file: &File) -> bool {
    const ZFS: libc::c_long = 0x2fc1_2fc1;
    let mut system = MaybeUninit::<libc::statfs>::uninit();
    // SAFETY: the call fills in `system` when it succeeds.
    let kind = unsafe {
        if libc::fstatfs(file.as_raw_fd(), system.as_mut_ptr()) != 0 {
            return false;
        }
        system.assume_init().f_type
    };
    matches!(
        kind,
        libc::EXT4_SUPER_MAGIC
            | libc::XFS_SUPER_MAGIC
            | libc::BTRFS_SUPER_MAGIC
            | libc::F2FS_SUPER_MAGIC
            | libc::TMPFS_MAGIC
            | libc::OVERLAYFS_SUPER_MAGIC
            | ZFS
    )
}
