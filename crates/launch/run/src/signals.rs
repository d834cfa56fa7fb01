//! The signals that pmrun takes as events instead of dying of them.

use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, raise, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

/// They are passed on to the ranks and end the job.
pub const ENDING: [Signal; 6] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGQUIT,
    Signal::SIGHUP,
    Signal::SIGALRM,
    Signal::SIGXCPU,
];
/// They are passed on to the ranks, which may use them to write a checkpoint.
const FORWARDED: [Signal; 2] = [Signal::SIGUSR1, Signal::SIGUSR2];
/// A rank asks pmrun to look at the job block.
pub const SUMMONS: Signal = Signal::SIGURG;
const _: () = assert!(SUMMONS as i32 == pmrt_job::wait_state::SUMMONS);

pub struct Signals {
    queue: SignalFd,
    /// The mask that pmrun was started with, which its ranks get.
    pub original_mask: SigSet,
}

impl Signals {
    /// Call it before any thread starts, since threads inherit the mask.
    pub fn catch() -> nix::Result<Signals> {
        let mut caught: SigSet =
            ENDING.into_iter().chain(FORWARDED).chain([Signal::SIGTSTP, SUMMONS]).collect();
        if is_ignored(Signal::SIGHUP) {
            // Started by nohup.
            caught.remove(Signal::SIGHUP);
        }
        let original_mask = caught.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // A script's background command starts with the first two ignored, and its ranks would not
        // hear what we pass on. If SIGCHLD were left ignored, exit statuses would be discarded.
        for inherited in [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGCHLD] {
            // SAFETY: no handler is installed.
            unsafe { signal(inherited, SigHandler::SigDfl) }?;
        }
        Ok(Signals {
            queue: SignalFd::with_flags(&caught, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?,
            original_mask,
        })
    }

    /// With whether the terminal has sent it, and so to our whole process group.
    pub fn next(&self) -> Option<(Signal, bool)> {
        let info = self.queue.read_signal().ok()??;
        Some((Signal::try_from(info.ssi_signo as i32).ok()?, info.ssi_code == libc::SI_KERNEL))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

/// Stops pmrun as Ctrl-Z would have, and returns once it is continued.
pub fn stop_self() -> nix::Result<()> {
    let stop = SigSet::from(Signal::SIGTSTP);
    raise(Signal::SIGTSTP)?;
    stop.thread_unblock()?;
    stop.thread_block()
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: a sigaction of zeroes is valid, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
