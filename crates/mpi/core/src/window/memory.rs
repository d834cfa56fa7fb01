//! The memory that windows expose: which addresses are open, and ways to reach them.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use super::operation::{Limits, Memory};
use crate::{Result, error};

/// The address ranges that one rank has opened to a window. They are disjoint.
///
/// Another process of the host keeps a copy up to date by reading the end of the *journal*, so an
/// access after a change costs what that change did.
#[derive(Default)]
pub(super) struct Attachments {
    /// Start and end, and how often that range is attached: more than once only if it is empty.
    ranges: BTreeMap<[usize; 2], usize>,
    /// Changes that lead from nothing to `ranges`.
    journal: Vec<Change>,
    /// Counts all that was ever put in the journal.
    version: u64,
}

/// Start, end, and how often that range is attached from now on.
type Change = [usize; 3];

/// Where a process keeps its journal, until its next change.
pub(super) struct Journal {
    pub address: u64,
    pub len: u64,
    pub version: u64,
}

impl Attachments {
    /// The memory of a window that is not dynamic.
    pub fn of(base: usize, size: usize) -> Attachments {
        let mut attachments = Attachments::default();
        attachments.apply([base, base + size, usize::from(size > 0)]);
        attachments
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn journal(&self) -> Journal {
        let (address, len) = (self.journal.as_ptr() as u64, self.journal.len() as u64);
        Journal { address, len, version: self.version }
    }

    /// Brings this copy up to date with the original in another process.
    pub fn catch_up(&mut self, process: AddressSpace, theirs: Journal) -> Result<()> {
        let missed = theirs.len.min(theirs.version - self.version) as usize;
        let mut changes = vec![Change::default(); missed];
        let end = theirs.address as usize + theirs.len as usize * size_of::<Change>();
        let tail = end - size_of_val(&changes[..])..end;
        let out = std::ptr::slice_from_raw_parts_mut(changes.as_mut_ptr().cast(), tail.len());
        // SAFETY: `out` is the vector, for which any bytes are valid.
        unsafe { process.copy(libc::process_vm_readv, std::slice::from_ref(&tail), out) }?;
        if missed as u64 == theirs.len {
            self.ranges.clear();
        }
        changes.into_iter().for_each(|change| self.apply(change));
        self.version = theirs.version;
        Ok(())
    }

    pub fn attach(&mut self, base: usize, size: usize) -> Result<()> {
        let is_clear = |&end: &usize| {
            let split = [base, base.saturating_add(1)];
            self.ranges.range(..split).next_back().is_none_or(|(before, _)| before[1] <= base)
                && self.ranges.range(split..).next().is_none_or(|(after, _)| end <= after[0])
        };
        let end = base.checked_add(size).filter(is_clear).ok_or_else(|| {
            error!(RmaAttach, "{size} bytes at {base:#x} overlap memory that is attached already")
        })?;
        self.record([base, end, self.ranges.get(&[base, end]).map_or(1, |count| count + 1)]);
        Ok(())
    }

    pub fn detach(&mut self, base: usize) -> Result<()> {
        let longest = self.ranges.range([base, 0]..=[base, usize::MAX]).next_back();
        let (&[_, end], &count) =
            longest.ok_or_else(|| error!(Arg, "no memory is attached at {base:#x}"))?;
        self.record([base, end, count - 1]);
        Ok(())
    }

    fn apply(&mut self, [start, end, count]: Change) {
        match count {
            0 => self.ranges.remove(&[start, end]),
            _ => self.ranges.insert([start, end], count),
        };
    }

    fn record(&mut self, change: Change) {
        self.apply(change);
        self.journal.push(change);
        self.version += 1;
        // Written anew, it is all news to every copy, which then starts over.
        if self.journal.len() > 2 * self.ranges.len() + 16 {
            let ranges = self.ranges.iter();
            self.journal = ranges.map(|(&[start, end], &count)| [start, end, count]).collect();
            self.version += self.journal.len() as u64;
        }
    }

    /// Checks that `run` lies in one range, or in several that touch.
    pub fn check(&self, run: &Range<usize>) -> Result<()> {
        let mut reached = run.start;
        while reached < run.end {
            let last = self.ranges.range(..=[reached, usize::MAX]).next_back();
            let end = last.map(|(range, _)| range[1]).filter(|&end| end > reached);
            reached = end.ok_or_else(|| not_attached(run))?;
        }
        Ok(())
    }
}

pub(super) fn not_attached(run: &Range<usize>) -> crate::Error {
    error!(RmaRange, "{} bytes at {:#x} are not attached at the target", run.len(), run.start)
}

/// This process's memory, as far as it is attached.
impl Memory for Attachments {
    fn read(&self, runs: &[Range<usize>], mut out: &mut [u8]) -> Result<()> {
        for run in runs {
            self.check(run)?;
            let (part, rest) = out.split_at_mut(run.len());
            // SAFETY: the program has opened the run to the window.
            unsafe { part.as_mut_ptr().copy_from(run.start as *const u8, part.len()) };
            out = rest;
        }
        Ok(())
    }

    fn write(&self, runs: &[Range<usize>], mut data: &[u8]) -> Result<()> {
        for run in runs {
            self.check(run)?;
            let (part, rest) = data.split_at(run.len());
            // SAFETY: the program has opened the run to the window.
            unsafe { part.as_ptr().copy_to(run.start as *mut u8, part.len()) };
            data = rest;
        }
        Ok(())
    }

    fn place(&self, run: &Range<usize>) -> Option<*mut u8> {
        self.check(run).is_ok().then_some(run.start as *mut u8)
    }
}

/// Another process's memory, which the kernel copies to and from.
#[derive(Clone, Copy)]
pub(super) struct AddressSpace(pub u32);

type SystemCall = unsafe extern "C" fn(
    libc::pid_t,
    *const libc::iovec,
    libc::c_ulong,
    *const libc::iovec,
    libc::c_ulong,
    libc::c_ulong,
) -> isize;

impl AddressSpace {
    pub const LIMITS: Limits = Limits { bytes: 256 << 10, runs: libc::UIO_MAXIOV as usize };

    /// # Safety
    /// `here` must be valid for what `call` does with it.
    unsafe fn copy(self, call: SystemCall, runs: &[Range<usize>], here: *mut [u8]) -> Result<()> {
        let vector =
            |run: &Range<usize>| libc::iovec { iov_base: run.start as _, iov_len: run.len() };
        let there: Vec<_> = runs.iter().map(vector).collect();
        let local = libc::iovec { iov_base: here.cast(), iov_len: here.len() };
        // SAFETY: the caller's promise; the kernel checks the other side.
        let copied = unsafe { call(self.0 as _, &local, 1, there.as_ptr(), there.len() as _, 0) };
        let cause = match usize::try_from(copied) {
            Ok(copied) if copied == here.len() => return Ok(()),
            Ok(_) => io::Error::from_raw_os_error(libc::EFAULT),
            Err(_) => io::Error::last_os_error(),
        };
        Err(error!(Other, "cannot reach the window in process {}: {cause}", self.0))
    }
}

impl Memory for AddressSpace {
    fn read(&self, runs: &[Range<usize>], out: &mut [u8]) -> Result<()> {
        // SAFETY: the call writes to `out`.
        unsafe { self.copy(libc::process_vm_readv, runs, out) }
    }

    fn write(&self, runs: &[Range<usize>], data: &[u8]) -> Result<()> {
        // SAFETY: the call only reads `data`.
        unsafe { self.copy(libc::process_vm_writev, runs, std::ptr::from_ref(data).cast_mut()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attachments_agree_with_a_map_of_bytes() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut attachments, mut owner) = (Attachments::default(), [None; 80]);
        let mut copy = Attachments::default();
        for _ in 0..5000 {
            let (base, size) = (rng.usize(..64), rng.usize(1..16));
            let run = base..base + size;
            let open = owner[run.clone()].iter().filter(|byte| byte.is_some()).count();
            assert_eq!(attachments.check(&run).is_ok(), open == size);
            if rng.u8(..8) == 0 {
                copy.catch_up(AddressSpace(std::process::id()), attachments.journal()).unwrap();
                assert_eq!(copy.ranges, attachments.ranges);
            }
            if rng.bool() {
                assert_eq!(attachments.attach(base, size).is_ok(), open == 0);
                if open == 0 {
                    owner[run].fill(Some(base));
                }
            } else {
                assert_eq!(attachments.detach(base).is_ok(), owner[base] == Some(base));
                owner.iter_mut().for_each(|byte| _ = byte.take_if(|first| *first == base));
            }
        }
    }
}
