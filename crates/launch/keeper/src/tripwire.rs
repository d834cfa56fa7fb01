//! Has the kernel kill a process or a group when we die, however we die.
//!
//! We hold both ends of a socket pair, and each is set to send SIGKILL when the other closes. A
//! parent-death signal would reach only our children, and not the programs behind wrappers.

use std::os::fd::{AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socketpair};
use nix::unistd::Pid;

/// From `<fcntl.h>`. The libc crate lacks it for glibc.
const F_SETSIG: libc::c_int = 10;

/// Dropping it kills nobody. The kernel remembers the target itself and not its number, so one that
/// has ended leaves no danger to another.
pub struct Tripwire([OwnedFd; 2]);

impl Tripwire {
    pub fn for_process(pid: Pid) -> nix::Result<Tripwire> {
        Tripwire::new(pid.as_raw())
    }

    pub fn for_group(leader: Pid) -> nix::Result<Tripwire> {
        Tripwire::new(-leader.as_raw())
    }

    fn new(owner: libc::pid_t) -> nix::Result<Tripwire> {
        let ends = socketpair(AddressFamily::Unix, SockType::Stream, None, SockFlag::SOCK_CLOEXEC)?;
        let tripwire = Tripwire(ends.into());
        for end in &tripwire.0 {
            // SAFETY: neither request takes a pointer.
            unsafe {
                Errno::result(libc::fcntl(end.as_raw_fd(), libc::F_SETOWN, owner))?;
                Errno::result(libc::fcntl(end.as_raw_fd(), F_SETSIG, libc::SIGKILL))?;
            }
            fcntl(end, FcntlArg::F_SETFL(OFlag::O_ASYNC))?;
        }
        Ok(tripwire)
    }
}

impl Drop for Tripwire {
    fn drop(&mut self) {
        for end in &self.0 {
            let _ = fcntl(end, FcntlArg::F_SETFL(OFlag::empty()));
        }
    }
}
