//! Single-copy access to another rank's memory, through `process_vm_readv` and `process_vm_writev`.
//!
//! Sandboxes forbid these calls and some memory cannot be pinned, so every caller has another way.

use crate::process::Process;
use pmrt_base::checkers::valgrind;
use pmrt_base::settings;
use pmrt_job::sync::Ordering;
use pmrt_transport::Endpoint;
use std::io;
use std::sync::atomic::AtomicBool;

static IS_WITHDRAWN: AtomicBool = AtomicBool::new(false);

/// Lets the job's other ranks reach this one's memory. Valgrind would not know what they write.
pub(crate) fn permit(process: &Process) {
    if settings::SINGLE_COPY.is_on()
        && !valgrind::is_active()
        && !IS_WITHDRAWN.load(Ordering::Relaxed)
    {
        // Under Yama only a named process and its descendants may; without Yama this fails harmlessly.
        // SAFETY: the call takes no pointer.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(process.block().maker())) };
        process.cell().token_address.store(process.block().token().1 as u64, Ordering::Release);
    }
}

/// For a rank with memory that is valid only after a fault, which the kernel's copies do not take.
pub fn withdraw(process: &Process) {
    IS_WITHDRAWN.store(true, Ordering::Relaxed);
    process.cell().token_address.store(0, Ordering::Release);
}

/// A rank whose memory the kernel has let us read.
#[derive(Clone, Copy, Debug)]
pub struct Neighbour(libc::pid_t);

impl Neighbour {
    /// Tries a process that has joined. Finding the job's token in its memory also proves that
    /// its process id means the same here, which it need not in another PID namespace.
    pub fn reach(process: &Process, peer: Endpoint) -> Option<Neighbour> {
        let (address, pid, expected) = process.endpoints().with_cell(peer, |block, cell| {
            (cell.token_address.load(Ordering::Acquire) as usize, cell.pid(), block.token().0)
        })?;
        if address == 0
            || !process.endpoints().is_near(peer)
            || process.cell().token_address.load(Ordering::Relaxed) == 0
        {
            return None;
        }
        let neighbour = Neighbour(pid? as libc::pid_t);
        let mut token = 0u64;
        // SAFETY: the target is a local of that length.
        unsafe { neighbour.read(address, (&raw mut token).cast(), size_of::<u64>()) }.ok()?;
        (token == expected).then_some(neighbour)
    }

    pub fn pid(self) -> libc::pid_t {
        self.0
    }

    /// Copies `len` bytes from the neighbour's `address`. After an error a part may have been copied.
    ///
    /// # Safety
    /// `len` bytes can be written at `to`.
    pub unsafe fn read(self, address: usize, to: *mut u8, len: usize) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(libc::process_vm_readv, to, address, len) }
    }

    /// Copies `len` bytes to the neighbour's `address`. After an error a part may have been copied.
    ///
    /// # Safety
    /// The neighbour has offered that range for writing.
    pub unsafe fn write(self, from: *const u8, address: usize, len: usize) -> io::Result<()> {
        // SAFETY: the caller's promise; the kernel checks our side.
        unsafe { self.transfer(libc::process_vm_writev, from.cast_mut(), address, len) }
    }

    unsafe fn transfer(
        self,
        call: Transfer,
        local: *mut u8,
        remote: usize,
        len: usize,
    ) -> io::Result<()> {
        let mut done = 0;
        // One call moves at most 2 GiB.
        while done < len {
            let here =
                libc::iovec { iov_base: local.wrapping_add(done).cast(), iov_len: len - done };
            let there = libc::iovec {
                iov_base: std::ptr::without_provenance_mut(remote + done),
                iov_len: len - done,
            };
            // SAFETY: the caller's promise.
            match unsafe { call(self.0, &here, 1, &there, 1, 0) } {
                moved @ 1.. => done += moved as usize,
                _ => return Err(io::Error::last_os_error()),
            }
        }
        Ok(())
    }
}

type Vectors = *const libc::iovec;
type Transfer = unsafe extern "C" fn(
    libc::pid_t,
    Vectors,
    libc::c_ulong,
    Vectors,
    libc::c_ulong,
    libc::c_ulong,
) -> isize;
