//! Range locks that never wait for, and never disturb, a POSIX lock of the program's own.
//!
//! Ours belong to the open file description, so releasing one leaves the process's locks alone.
//! They conflict with those, though. Bytes that the process has locked itself are therefore left
//! out: the program's lock keeps other writers off them already.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::time::Duration;
use std::{io, process, thread};

use libc::{F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW, F_RDLCK, F_UNLCK, F_WRLCK, c_int};

use crate::storage::retry;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    Shared,
    Exclusive,
}

/// Waits for a lock on a range that is not empty. After a failure a part of it may be held.
pub(crate) fn acquire(file: &File, range: Range<u64>, sharing: Sharing) -> io::Result<()> {
    let kind = if sharing == Sharing::Shared { F_RDLCK } else { F_WRLCK };
    while let Some((holder, contested)) = try_acquire(file, range.clone(), kind)? {
        // Nothing is held during a wait, so two ranks cannot wait for each other.
        release(file);
        if holder == F_WRLCK {
            control(file, F_OFD_SETLKW, kind, &contested)?;
        } else {
            // The program may be among the readers, and a wait in the kernel would then not end.
            thread::sleep(Duration::from_micros(200));
        }
    }
    Ok(())
}

/// Releases everything, which splits no lock and so cannot fail.
pub(crate) fn release(file: &File) {
    let _ = control(file, F_OFD_SETLK, F_UNLCK, &(0..0));
}

/// Returns the kind of a stranger's lock that is in the way, and the part of `range` under it.
fn try_acquire(
    file: &File,
    range: Range<u64>,
    kind: c_int,
) -> io::Result<Option<(c_int, Range<u64>)>> {
    let mut wanted = vec![range];
    while let Some(range) = wanted.pop() {
        match control(file, F_OFD_SETLK, kind, &range) {
            Ok(_) => continue,
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {}
            Err(error) => return Err(error),
        }
        let held = control(file, F_OFD_GETLK, kind, &range)?;
        let (holder, start) = (c_int::from(held.l_type), held.l_start as u64);
        let end = if held.l_len == 0 { u64::MAX } else { start + held.l_len as u64 };
        let contested = start.max(range.start)..end.min(range.end);
        if holder == F_UNLCK || contested.is_empty() {
            return Ok(Some((F_UNLCK, range)));
        }
        if held.l_pid as u32 != process::id() {
            return Ok(Some((holder, contested)));
        }
        let around = [range.start..contested.start, contested.end..range.end];
        wanted.extend(around.into_iter().filter(|part| !part.is_empty()));
    }
    Ok(None)
}

/// An empty range stands for the rest of the file.
fn control(
    file: &File,
    command: c_int,
    kind: c_int,
    range: &Range<u64>,
) -> io::Result<libc::flock> {
    let mut lock = libc::flock {
        l_type: kind as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: range.start as libc::off_t,
        l_len: (range.end - range.start) as libc::off_t,
        l_pid: 0,
    };
    // SAFETY: `lock` outlives the call.
    retry(|| unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) as isize })?;
    Ok(lock)
}
