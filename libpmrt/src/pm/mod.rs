//! The calls of `pm.h`, which is generated from this file and `codes.rs`: their comments are the
//! header's.
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod codes;
mod state;

use codes::*;
use libc::{c_int, c_void};
use pmrt_pm::MTU;
use pmrt_pm::Wakeup;
use pmrt_pm::syscall::Direction;
use state::{Outcome, guarded};
pub use state::{pm_channel, pm_context};

/// What a channel holds.
#[repr(C)]
pub struct pm_channel_status {
    /// Messages that were sent and are not yet in their receiver's buffer.
    pub send_pending: usize,
    /// Messages that have arrived and that `pm_receive` has not yet handed out.
    pub receive_pending: usize,
    /// Zero; kept for later fields.
    pub reserved: [usize; 6],
}

/// Joins the job. It may be called again, and beside `MPI_Init`; each call needs a `pm_finalize`.
#[unsafe(no_mangle)]
pub extern "C" fn pm_init() -> c_int {
    guarded(state::init)
}

/// Undoes one `pm_init`; the last closes all channels. Messages that were sent are still delivered.
#[unsafe(no_mangle)]
pub extern "C" fn pm_finalize() -> c_int {
    guarded(state::finalize)
}

/// This process's rank, from 0; or an error.
#[unsafe(no_mangle)]
pub extern "C" fn pm_rank() -> c_int {
    state::process().map_or_else(|Code(code)| code, |process| process.rank() as c_int)
}

/// The number of ranks in the job; or an error.
#[unsafe(no_mangle)]
pub extern "C" fn pm_size() -> c_int {
    state::process().map_or_else(|Code(code)| code, |process| process.size() as c_int)
}

/// Ends the whole job with exit status `status`.
#[unsafe(no_mangle)]
pub extern "C" fn pm_abort(status: c_int) {
    state::complain(format_args!("pm_abort was called with status {status}"));
    pmrt_runtime::Process::abort(status)
}

/// Opens channel `number`, below `PM_CHANNELS`. Other ranks may send on it before that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pm_open_channel(number: c_int, channel: *mut *mut pm_channel) -> c_int {
    guarded(|| {
        // SAFETY: the caller gives a pointer that is null or writable.
        let channel = unsafe { place(channel) }?;
        *channel = state::open(number)?;
        Ok(())
    })
}

/// Closes a channel. A message that was being built is dropped; unread ones wait for the next open.
#[unsafe(no_mangle)]
pub extern "C" fn pm_close_channel(channel: *mut pm_channel) -> c_int {
    guarded(|| state::close(channel))
}

/// The longest message on the channel, in bytes; 0 if that is not open.
#[unsafe(no_mangle)]
pub extern "C" fn pm_mtu(channel: *const pm_channel) -> usize {
    state::opened(channel).map_or(0, |_| MTU)
}

/// Gives the buffer in which to build a message of `len` bytes for rank `dest`, aligned as by
/// `malloc`. `PM_AGAIN` means that there is no room until that rank has read more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pm_get_send_buf(
    channel: *mut pm_channel,
    dest: c_int,
    len: usize,
    buf: *mut *mut c_void,
) -> c_int {
    guarded(|| {
        // SAFETY: the caller gives a pointer that is null or writable.
        let (opened, buf) = (state::opened(channel)?, unsafe { place(buf) }?);
        *buf = opened.begin_send(dest as usize, len)?.cast();
        Ok(())
    })
}

/// Sends the message that was built in the buffer from `pm_get_send_buf`.
#[unsafe(no_mangle)]
pub extern "C" fn pm_send(channel: *mut pm_channel) -> c_int {
    guarded(|| Ok(state::opened(channel)?.send()?))
}

/// Hands out the next message, in place and aligned as by `malloc`, or returns `PM_AGAIN`. `len` and
/// `source` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pm_receive(
    channel: *mut pm_channel,
    buf: *mut *mut c_void,
    len: *mut usize,
    source: *mut c_int,
) -> c_int {
    guarded(|| {
        let opened = state::opened(channel)?;
        // SAFETY: the caller gives pointers that are null or writable.
        let (buf, len, source) = unsafe { (place(buf)?, len.as_mut(), source.as_mut()) };
        let message = opened.begin_receive()?;
        *buf = message.data.cast();
        len.into_iter().for_each(|len| *len = message.len);
        source.into_iter().for_each(|source| *source = message.source as c_int);
        Ok(())
    })
}

/// Gives back the buffer from `pm_receive`.
#[unsafe(no_mangle)]
pub extern "C" fn pm_put_receive_buf(channel: *mut pm_channel) -> c_int {
    guarded(|| Ok(state::opened(channel)?.end_receive()?))
}

/// Waits until a message is there. It returns `PM_SYSCALL_DONE` while the channel holds the result of a
/// system call, and `PM_TERMINATED`, on every rank, when all of them wait here and no message exists.
/// The channel can be used again after either.
#[unsafe(no_mangle)]
pub extern "C" fn pm_wait(channel: *mut pm_channel) -> c_int {
    guarded(|| match state::opened(channel)?.wait()? {
        Wakeup::Message => Ok(()),
        Wakeup::Terminated => Err(Code(PM_TERMINATED)),
        Wakeup::SyscallDone => Err(Code(PM_SYSCALL_DONE)),
    })
}

/// Waits until there is room for a message of `len` bytes to rank `dest`. It returns `PM_AGAIN` if a
/// message arrives first, so that two ranks that flood each other can read and go on.
#[unsafe(no_mangle)]
pub extern "C" fn pm_wait_send_buf(channel: *mut pm_channel, dest: c_int, len: usize) -> c_int {
    guarded(|| Ok(state::opened(channel)?.wait_for_room(dest as usize, len)?))
}

/// `PM_SUCCESS` if all that this rank has sent is in its receivers' buffers, `PM_AGAIN` if not yet.
#[unsafe(no_mangle)]
pub extern "C" fn pm_send_stable(channel: *mut pm_channel) -> c_int {
    guarded(
        || {
            if state::opened(channel)?.pending().send == 0 { Ok(()) } else { Err(Code(PM_AGAIN)) }
        },
    )
}

/// Counts the messages that the channel holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pm_get_channel_status(
    channel: *mut pm_channel,
    status: *mut pm_channel_status,
) -> c_int {
    guarded(|| {
        // SAFETY: the caller gives a pointer that is null or writable.
        let (pending, status) = (state::opened(channel)?.pending(), unsafe { place(status) }?);
        *status = pm_channel_status {
            send_pending: pending.send,
            receive_pending: pending.receive,
            reserved: [0; 6],
        };
        Ok(())
    })
}

/// Moves unread and unsent messages out into a new context. The channel is then empty and usable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pm_save_channel(
    channel: *mut pm_channel,
    context: *mut *mut pm_context,
) -> c_int {
    guarded(|| {
        // SAFETY: the caller gives a pointer that is null or writable.
        let (opened, context) = (state::opened(channel)?, unsafe { place(context) }?);
        *context = state::keep(opened.save()?);
        Ok(())
    })
}

/// Puts a context's messages back in order, ahead of newer ones, and frees the context.
#[unsafe(no_mangle)]
pub extern "C" fn pm_restore_channel(channel: *mut pm_channel, context: *mut pm_context) -> c_int {
    guarded(|| {
        let opened = state::opened(channel)?;
        state::give_up(context, |saved| Ok(opened.restore(saved)?))
    })
}

/// Frees a context and drops its messages.
#[unsafe(no_mangle)]
pub extern "C" fn pm_free_context(context: *mut pm_context) -> c_int {
    guarded(|| state::give_up(context, |_| Ok(())))
}

/// Has the runtime `read` up to `len` bytes from `fd` into `buf`, and returns at once. A channel holds
/// one system call at a time, and `buf` is the runtime's until `pm_syscall_result` succeeds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pm_syscall_read(
    channel: *mut pm_channel,
    fd: c_int,
    buf: *mut c_void,
    len: usize,
) -> c_int {
    // SAFETY: the caller lends the buffer until the result is collected.
    guarded(|| unsafe { submit(channel, Direction::Read, fd, buf, len) })
}

/// The same for `write`, which goes on until all `len` bytes are written or an error stops it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pm_syscall_write(
    channel: *mut pm_channel,
    fd: c_int,
    buf: *const c_void,
    len: usize,
) -> c_int {
    // SAFETY: the caller lends the buffer until the result is collected, and it is only read.
    guarded(|| unsafe { submit(channel, Direction::Write, fd, buf.cast_mut(), len) })
}

/// Collects the channel's system call, or returns `PM_AGAIN` if that has not returned. `result` gets
/// the number of bytes, or the negated `errno`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pm_syscall_result(channel: *mut pm_channel, result: *mut isize) -> c_int {
    guarded(|| {
        // SAFETY: the caller gives a pointer that is null or writable.
        let (opened, result) = (state::opened(channel)?, unsafe { place(result) }?);
        *result = match opened.syscall.collect()? {
            Ok(bytes) => bytes as isize,
            Err(error) => -error.raw_os_error().unwrap_or(libc::EIO) as isize,
        };
        Ok(())
    })
}

/// # Safety
/// As for [`pmrt_pm::syscall::SyscallCell::submit`], unless `buf` is null.
unsafe fn submit(
    channel: *mut pm_channel,
    direction: Direction,
    fd: c_int,
    buf: *mut c_void,
    len: usize,
) -> Outcome<()> {
    let opened = state::opened(channel)?;
    if buf.is_null() && len > 0 {
        return Err(Code(PM_ERR_NULL));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { opened.syscall.submit(direction, fd, buf.cast(), len) }?)
}

/// # Safety
/// `pointer` is null or writable.
unsafe fn place<'a, T>(pointer: *mut T) -> Outcome<&'a mut T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_mut() }.ok_or(Code(PM_ERR_NULL))
}
