//! How a call of `nanos_rm.h` fails.

use std::io::{self, ErrorKind, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use libc::c_int;

pub fn invalid(cause: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, cause)
}

#[inline]
pub fn guarded(call: &str, body: impl FnOnce() -> io::Result<c_int>) -> c_int {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(value)) => value,
        Ok(Err(error)) => fail(call, error),
        Err(_) => fail(call, io::Error::other("a fault in pmrt")),
    }
}

#[cold]
fn fail(call: &str, error: io::Error) -> c_int {
    // One write, so that the lines of threads do not mix.
    let _ = io::stderr().write_all(format!("pmrt: {call}: {error}\n").as_bytes());
    let code = match error.kind() {
        ErrorKind::InvalidInput => libc::EINVAL,
        ErrorKind::NotConnected => libc::ENOTCONN,
        ErrorKind::TimedOut => libc::ETIMEDOUT,
        ErrorKind::OutOfMemory => libc::ENOMEM,
        _ => libc::EIO,
    };
    // SAFETY: the location is this thread's.
    unsafe { *libc::__errno_location() = code };
    -1
}
