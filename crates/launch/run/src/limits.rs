//! The limits of the system that a launcher runs into, and their names.

use std::io;

use anyhow::Result;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, Signal, signal};

/// Lets this process open as many files as it may, and returns the limit as it was, which ranks get.
/// Call it before any thread starts.
pub fn raise() -> Result<libc::rlimit> {
    extern "C" fn carry_on(_: libc::c_int) {}
    // SAFETY: the handler does nothing. A file beyond `ulimit -f` now gives an error instead of
    // killing us, and exec gives ranks the default back.
    unsafe {
        if signal(Signal::SIGXFSZ, SigHandler::Handler(carry_on))? == SigHandler::SigIgn {
            signal(Signal::SIGXFSZ, SigHandler::SigIgn)?;
        }
    }
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    Ok(libc::rlimit { rlim_cur: soft, rlim_max: hard })
}

/// The error with its causes. One that means that a limit was reached names that limit.
pub fn describe(error: &anyhow::Error) -> String {
    let words = error.chain().map(|cause| {
        let errno = cause.downcast_ref::<Errno>().map(|&errno| errno as i32);
        match errno.or_else(|| cause.downcast_ref::<io::Error>()?.raw_os_error()) {
            Some(libc::EFBIG) => "the limit on the size of a file (ulimit -f) is reached".into(),
            Some(errno) => {
                pmrt_base::limits::named(io::Error::from_raw_os_error(errno)).to_string()
            }
            None => cause.to_string(),
        }
    });
    words.collect::<Vec<_>>().join(": ")
}
