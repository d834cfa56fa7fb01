//! What PM's calls return. Errors are negative.

use libc::{c_char, c_int};
use pmrt_pm::mailbox::Refusal;
use pmrt_pm::syscall;

/// Channels are numbered from 0 to one less than this.
pub const PM_CHANNELS: c_int = 8;
const _: () = assert!(PM_CHANNELS == pmrt_pm::CHANNELS as c_int);

pub const PM_SUCCESS: c_int = 0;
/// No room, no message, or not yet stable: try again later.
pub const PM_AGAIN: c_int = 1;
/// From `pm_wait`: every rank was waiting, and no message existed.
pub const PM_TERMINATED: c_int = 2;
/// From `pm_wait`: the channel's system call has returned.
pub const PM_SYSCALL_DONE: c_int = 3;
pub const PM_ERR_NOT_INITIALIZED: c_int = -1;
pub const PM_ERR_NULL: c_int = -2;
pub const PM_ERR_CHANNEL_NUMBER: c_int = -3;
pub const PM_ERR_ALREADY_OPEN: c_int = -4;
pub const PM_ERR_NOT_OPEN: c_int = -5;
pub const PM_ERR_RANK: c_int = -6;
pub const PM_ERR_TOO_LONG: c_int = -7;
pub const PM_ERR_BUFFER_HELD: c_int = -8;
pub const PM_ERR_NO_BUFFER: c_int = -9;
pub const PM_ERR_CONTEXT: c_int = -10;
pub const PM_ERR_SYSTEM: c_int = -11;
pub const PM_ERR_INTERNAL: c_int = -12;
pub const PM_ERR_SYSCALL_HELD: c_int = -13;
pub const PM_ERR_NO_SYSCALL: c_int = -14;

/// Explains what a call returned. The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn pm_strerror(code: c_int) -> *const c_char {
    let text = match code {
        PM_SUCCESS => c"success",
        PM_AGAIN => c"no room, no message or not yet stable; try again",
        PM_TERMINATED => c"every rank was waiting and no message existed",
        PM_SYSCALL_DONE => c"the system call has returned; call pm_syscall_result",
        PM_ERR_NOT_INITIALIZED => {
            c"this process has not called pm_init, or has called pm_finalize since"
        }
        PM_ERR_NULL => c"a pointer that is needed is null",
        PM_ERR_CHANNEL_NUMBER => c"the channel number is negative or not below PM_CHANNELS",
        PM_ERR_ALREADY_OPEN => c"the channel is open already",
        PM_ERR_NOT_OPEN => c"the channel is closed, or did not come from pm_open_channel",
        PM_ERR_RANK => c"the destination is not a rank of the job",
        PM_ERR_TOO_LONG => c"the message is longer than pm_mtu",
        PM_ERR_BUFFER_HELD => {
            c"a buffer of the channel is still out; call pm_send or pm_put_receive_buf first"
        }
        PM_ERR_NO_BUFFER => c"no buffer is out; call pm_get_send_buf or pm_receive first",
        PM_ERR_CONTEXT => {
            c"the context did not come from pm_save_channel, or was restored or freed before"
        }
        PM_ERR_SYSTEM => {
            c"the job or its memory cannot be reached; the cause was printed on standard error"
        }
        PM_ERR_INTERNAL => c"a fault in pmrt; it was printed on standard error",
        PM_ERR_SYSCALL_HELD => {
            c"the channel holds a system call already; call pm_syscall_result first"
        }
        PM_ERR_NO_SYSCALL => c"the channel holds no system call",
        _ => c"not a code that PM returns",
    };
    text.as_ptr()
}

/// Anything but `PM_SUCCESS`.
pub(super) struct Code(pub c_int);

impl From<Refusal> for Code {
    #[inline]
    fn from(refusal: Refusal) -> Code {
        Code(match refusal {
            Refusal::Again => PM_AGAIN,
            Refusal::NoSuchRank => PM_ERR_RANK,
            Refusal::TooLong => PM_ERR_TOO_LONG,
            Refusal::BufferHeld => PM_ERR_BUFFER_HELD,
            Refusal::NoBuffer => PM_ERR_NO_BUFFER,
        })
    }
}

impl From<syscall::Refusal> for Code {
    fn from(refusal: syscall::Refusal) -> Code {
        Code(match refusal {
            syscall::Refusal::Occupied => PM_ERR_SYSCALL_HELD,
            syscall::Refusal::Empty => PM_ERR_NO_SYSCALL,
            syscall::Refusal::Unfinished => PM_AGAIN,
            syscall::Refusal::NoThread(cause) => {
                return super::state::system_failure("cannot start a thread", cause);
            }
        })
    }
}
