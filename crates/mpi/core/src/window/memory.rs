//! The memory that windows expose: which addresses are open, and ways to reach them.

use std::io;
use std::ops::Range;

use super::operation::{Limits, Memory};
use crate::{Result, error};

/// The address ranges that one rank has opened to a window: disjoint, and in ascending order.
#[derive(Clone, Default)]
pub(super) struct Attachments(pub Vec<[usize; 2]>);

impl Attachments {
    /// A copy of the `len` ranges that another process has at `address`.
    pub fn read_from(process: AddressSpace, address: usize, len: usize) -> Result<Attachments> {
        let mut ranges = vec![[0; 2]; len];
        let bytes = size_of_val(&ranges[..]);
        let out = std::ptr::slice_from_raw_parts_mut(ranges.as_mut_ptr().cast(), bytes);
        // SAFETY: `out` is the vector, for which any bytes are valid.
        unsafe {
            process.copy(
                libc::process_vm_readv,
                std::slice::from_ref(&(address..address + bytes)),
                out,
            )
        }?;
        Ok(Attachments(ranges))
    }

    pub fn attach(&mut self, base: usize, size: usize) -> Result<()> {
        let end = base.checked_add(size);
        let at = self.0.partition_point(|&[start, end]| (start, end) < (base, base + 1));
        let clear = |&end: &usize| {
            self.0[..at].last().is_none_or(|before| before[1] <= base)
                && self.0.get(at).is_none_or(|after| end <= after[0])
        };
        let end = end.filter(clear).ok_or_else(|| {
            error!(RmaAttach, "{size} bytes at {base:#x} overlap memory that is attached already")
        })?;
        self.0.insert(at, [base, end]);
        Ok(())
    }

    pub fn detach(&mut self, base: usize) -> Result<()> {
        let at = self.0.iter().rposition(|range| range[0] == base);
        self.0.remove(at.ok_or_else(|| error!(Arg, "no memory is attached at {base:#x}"))?);
        Ok(())
    }

    /// Checks that `run` lies in one range, or in several that touch.
    pub fn check(&self, run: &Range<usize>) -> Result<()> {
        let mut reached = run.start;
        for &[start, end] in &self.0[self.0.partition_point(|range| range[1] <= run.start)..] {
            if start > reached || reached >= run.end {
                break;
            }
            reached = end;
        }
        if reached < run.end { Err(not_attached(run)) } else { Ok(()) }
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
        for _ in 0..5000 {
            let (base, size) = (rng.usize(..64), rng.usize(1..16));
            let run = base..base + size;
            let open = owner[run.clone()].iter().filter(|byte| byte.is_some()).count();
            assert_eq!(attachments.check(&run).is_ok(), open == size);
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
