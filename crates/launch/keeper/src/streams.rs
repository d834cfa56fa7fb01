//! The pipes and pseudo-terminals behind a rank's standard streams, and its PMI socket. Every
//! descriptor here closes on exec.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::fcntl::{FcntlArg, OFlag, fcntl, open};
use nix::pty::{posix_openpt, ptsname_r, unlockpt};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socketpair};
use nix::sys::stat::Mode;
use nix::sys::termios::{OutputFlags, SetArg, tcgetattr, tcsetattr};
use nix::unistd::pipe2;

use super::{Input, Outlet, Streams};

pub struct RankEnds {
    /// By descriptor number. `None` leaves the keeper's in place.
    pub standard: [Option<OwnedFd>; 3],
    pub pmi: OwnedFd,
}

pub fn connect(input: Input, outlet: Outlet) -> nix::Result<(Streams, RankEnds)> {
    let (pmi, rank_pmi) =
        socketpair(AddressFamily::Unix, SockType::Stream, None, SockFlag::SOCK_CLOEXEC)?;
    // Scripts take the numbers below 10 for their own redirections.
    let raised = fcntl(rank_pmi, FcntlArg::F_DUPFD_CLOEXEC(10))?;
    // SAFETY: the descriptor is new.
    let rank_pmi = unsafe { OwnedFd::from_raw_fd(raised) };
    let (stdin, rank_stdin) = match input {
        Input::Inherited => (None, None),
        Input::Empty => {
            (None, Some(open("/dev/null", OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())?))
        }
        Input::Piped => pipe().map(|(reader, writer)| (Some(writer), Some(reader)))?,
    };
    let (stdout, rank_stdout) = match outlet {
        Outlet::Pipe | Outlet::OnePipe => pipe()?,
        // There are only so many pseudo-terminals, and a container may have none.
        Outlet::Terminal { .. } => terminal().or_else(|_| pipe())?,
    };
    let (stderr, rank_stderr) = match outlet {
        Outlet::Terminal { with_stderr: true } | Outlet::OnePipe => {
            (None, rank_stdout.try_clone().map_err(|_| nix::Error::last())?)
        }
        _ => pipe().map(|(reader, writer)| (Some(reader), writer))?,
    };
    for ours in stdin.iter().chain([&pmi, &stdout]).chain(&stderr) {
        fcntl(ours, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    }
    let standard = [rank_stdin, Some(rank_stdout), Some(rank_stderr)];
    Ok((Streams { pmi, stdin, stdout, stderr }, RankEnds { standard, pmi: rank_pmi }))
}

fn pipe() -> nix::Result<(OwnedFd, OwnedFd)> {
    pipe2(OFlag::O_CLOEXEC)
}

/// A pseudo-terminal as wide as the real one that passes bytes unchanged.
fn terminal() -> nix::Result<(OwnedFd, OwnedFd)> {
    let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let master = posix_openpt(flags)?;
    unlockpt(&master)?;
    let slave = open(ptsname_r(&master)?.as_str(), flags, Mode::empty())?;
    let mut modes = tcgetattr(&slave)?;
    modes.output_flags.remove(OutputFlags::OPOST);
    tcsetattr(&slave, SetArg::TCSANOW, &modes)?;
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: both requests take a pointer to a winsize.
    unsafe {
        libc::ioctl(io::stdout().as_raw_fd(), libc::TIOCGWINSZ, &mut size);
        libc::ioctl(slave.as_raw_fd(), libc::TIOCSWINSZ, &size);
    }
    Ok((master.into(), slave))
}
