//! The calls of `sms.h`, which is generated from this file: its comments are the header's.
#![allow(non_camel_case_types, non_upper_case_globals, clippy::missing_safety_doc)]

use libc::{c_char, c_int, c_void};
use pmrt_sms::process::{Dsm, fail};
use pmrt_sms::{Failure, Result};
use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Locks are numbered from 0 to one less than this. They need no initialization.
pub const SMS_LOCKS: c_int = 65536;
/// The same for condition variables.
pub const SMS_CONDITIONS: c_int = 65536;

const _: () = assert!(SMS_LOCKS as usize == pmrt_sms::IDS && SMS_CONDITIONS == SMS_LOCKS);

/// What sharing has cost this process so far. All is zero in a job that shares real memory.
#[repr(C)]
pub struct sms_stats {
    pub faults: usize,
    /// Pages and diffs count at the first of the processes that share real memory.
    pub pages_fetched: usize,
    pub pages_dropped: usize,
    pub diffs: usize,
    pub messages_sent: usize,
    pub bytes_sent: usize,
    pub messages_received: usize,
    pub bytes_received: usize,
    /// Zero; kept for later fields.
    pub reserved: [usize; 8],
}

/// The number of processes, from `sms_startup` on.
#[unsafe(no_mangle)]
pub static mut sms_nproc: c_int = 0;

/// This process's number, from 0. It is its rank in `MPI_COMM_WORLD`.
#[unsafe(no_mangle)]
pub static mut sms_proc_id: c_int = 0;

/// The boundary of every call: a failure ends the job.
#[inline(always)]
fn guarded<T>(call: &str, body: impl FnOnce() -> Result<T>) -> T {
    let cause = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(value)) => return value,
        Ok(Err(Failure(cause))) => cause,
        Err(_) => "an internal error".into(),
    };
    fail(&Failure(format!("{call}: {cause}")))
}

/// A process that waits in SMS may be holding up another's MPI call.
fn advance_mpi() -> bool {
    crate::calls::world::is_open_to_this_thread() && pmrt_mpi::progress::step()
}

/// Collective. Joins the job, once, before or after `MPI_Init`. The arguments are not used.
#[unsafe(no_mangle)]
pub extern "C" fn sms_startup(argc: c_int, argv: *mut *mut c_char) {
    let _ = (argc, argv);
    let process = guarded("sms_startup", || Dsm::start(advance_mpi));
    // SAFETY: only one call gets here, and the program reads them after it.
    unsafe { (sms_nproc, sms_proc_id) = (process.size() as c_int, process.rank() as c_int) };
}

unsafe extern "C" {
    /// Collective. Leaves the job; shared memory must not be used afterwards.
    #[allow(dead_code, reason = "it is here for the header")]
    pub fn sms_shutdown();
}

/// A program that ends its `void main` with this call exits with whatever the call left in the
/// result register, so it leaves 0 there.
///
/// cbindgen:ignore
#[unsafe(export_name = "sms_shutdown")]
extern "C" fn shut_down() -> c_int {
    guarded("sms_shutdown", || Dsm::get()?.shut_down());
    0
}

/// Prints the message, and ends the whole job with status 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sms_error(message: *const c_char) {
    // SAFETY: the caller gives a C string or null.
    let text = (!message.is_null()).then(|| unsafe { CStr::from_ptr(message) }.to_string_lossy());
    fail(&Failure(format!("sms_error: {}", text.unwrap_or_default().trim_end())))
}

/// Collective. Gives `size` zeroed bytes, page-aligned and at the same address in all processes.
/// Process `manager` has the pages at first. Writes are tracked by the byte.
#[unsafe(no_mangle)]
pub extern "C" fn sms_alloc(size: usize, manager: c_int) -> *mut c_void {
    guarded("sms_alloc", || Dsm::get()?.allocate(size, None, manager)) as *mut c_void
}

/// Collective. Like `sms_alloc`, for `count` items. Writes are tracked by the item, so only one
/// process at a time may write to an item.
#[unsafe(no_mangle)]
pub extern "C" fn sms_calloc(count: usize, item_size: usize, manager: c_int) -> *mut c_void {
    guarded("sms_calloc", || Dsm::get()?.allocate(count, Some(item_size), manager)) as *mut c_void
}

/// Collective. Frees what `sms_alloc` or `sms_calloc` gave. It does nothing for null.
#[unsafe(no_mangle)]
pub extern "C" fn sms_free(address: *mut c_void) {
    guarded("sms_free", || {
        let process = Dsm::get()?;
        if address.is_null() { Ok(()) } else { process.free(address as usize) }
    })
}

/// Collective. Moves every page that the range touches to process `manager`.
#[unsafe(no_mangle)]
pub extern "C" fn sms_change_page_manager(address: *mut c_void, size: usize, manager: c_int) {
    guarded("sms_change_page_manager", || {
        Dsm::get()?.change_page_manager(address as usize, size, manager)
    })
}

/// Collective. Makes process `manager` the lock's manager, in place of process `lock % sms_nproc`.
#[unsafe(no_mangle)]
pub extern "C" fn sms_change_lock_manager(lock: c_int, manager: c_int) {
    guarded("sms_change_lock_manager", || Dsm::get()?.change_lock_manager(lock, manager))
}

/// Collective. Waits for all processes, and brings all that they have written before it.
#[unsafe(no_mangle)]
pub extern "C" fn sms_barrier(manager: c_int) {
    guarded("sms_barrier", || Dsm::get()?.barrier(manager))
}

/// Takes the lock, and brings all that has been written under it. Locks are not recursive.
#[unsafe(no_mangle)]
pub extern "C" fn sms_lock(lock: c_int) {
    guarded("sms_lock", || Dsm::get()?.lock(lock))
}

/// Releases a lock that this process holds.
#[unsafe(no_mangle)]
pub extern "C" fn sms_unlock(lock: c_int) {
    guarded("sms_unlock", || Dsm::get()?.unlock(lock))
}

/// Releases the lock, sleeps until the condition is signalled, and takes the lock again.
#[unsafe(no_mangle)]
pub extern "C" fn sms_cond_wait(cond: c_int, lock: c_int) {
    guarded("sms_cond_wait", || Dsm::get()?.wait(cond, lock))
}

/// Wakes the thread that has waited longest on the condition, if any. The lock need not be held.
#[unsafe(no_mangle)]
pub extern "C" fn sms_cond_signal(cond: c_int) {
    guarded("sms_cond_signal", || Dsm::get()?.signal(cond, false))
}

/// Wakes all threads that wait on the condition.
#[unsafe(no_mangle)]
pub extern "C" fn sms_cond_broadcast(cond: c_int) {
    guarded("sms_cond_broadcast", || Dsm::get()?.signal(cond, true))
}

/// Fills in this process's counts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sms_get_stats(stats: *mut sms_stats) {
    guarded("sms_get_stats", || {
        let counts = Dsm::get()?.counts();
        // SAFETY: the caller gives a pointer that is null or writable.
        *unsafe { stats.as_mut() }.ok_or_else(|| Failure("stats is null".into()))? = sms_stats {
            faults: counts.faults as usize,
            pages_fetched: counts.pages_fetched as usize,
            pages_dropped: counts.pages_dropped as usize,
            diffs: counts.diffs as usize,
            messages_sent: counts.messages_sent as usize,
            bytes_sent: counts.bytes_sent as usize,
            messages_received: counts.messages_received as usize,
            bytes_received: counts.bytes_received as usize,
            reserved: [0; 8],
        };
        Ok(())
    })
}
