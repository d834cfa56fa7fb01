//! pmrun's descriptor 0. It is shared with the user's shell, so its flags are never changed, and all
//! that can block runs on a thread.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, recv};
use nix::sys::stat::fstat;
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::sys::uio::pread;
use nix::unistd::{Whence, getpgrp, lseek, pipe2, read, tcgetpgrp};

/// Nothing announces that a running job was brought to the foreground, so the relay looks this often.
const FOREGROUND_CHECK: Duration = Duration::from_millis(100);
/// The size of a pipe.
const CHUNK: usize = 64 << 10;
const FILE_CHUNK: usize = 512 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Pipe,
    Socket,
    Terminal,
    /// Such as `/dev/null`. It has no position to keep.
    Device,
}

pub enum Request {
    /// For the next bytes. They are not consumed, except those of a terminal or a device.
    Fetch,
    /// For the moment when the terminal has input for pmrun.
    AwaitKeys,
}

pub enum Reply {
    /// Empty if there was nothing after all.
    Data(Vec<u8>),
    Keys,
    End,
}

impl Kind {
    pub fn of_stdin() -> Kind {
        match fstat(io::stdin()).map(|status| status.st_mode & libc::S_IFMT) {
            Ok(libc::S_IFREG | libc::S_IFBLK) => Kind::File,
            Ok(libc::S_IFIFO) => Kind::Pipe,
            Ok(libc::S_IFSOCK) => Kind::Socket,
            _ if io::stdin().is_terminal() => Kind::Terminal,
            _ => Kind::Device,
        }
    }

    /// It may wait for any length of time.
    pub fn serve(self, request: Request) -> io::Result<Reply> {
        if let Request::AwaitKeys = request {
            while !is_readable(PollTimeout::NONE) || is_in_background() {
                std::thread::sleep(FOREGROUND_CHECK);
            }
            return Ok(Reply::Keys);
        }
        let mut bytes = vec![0; if self == Kind::File { FILE_CHUNK } else { CHUNK }];
        loop {
            match self.fetch(&mut bytes) {
                // nohup leaves a descriptor that cannot be read.
                Ok(0) | Err(Errno::EBADF) => return Ok(Reply::End),
                Ok(length) => bytes.truncate(length),
                Err(Errno::EAGAIN) if self == Kind::Terminal => bytes.clear(),
                Err(Errno::EIO) if self == Kind::Terminal => match is_in_background() {
                    true => bytes.clear(),
                    false => return Ok(Reply::End),
                },
                Err(Errno::EAGAIN | Errno::EINTR) => {
                    is_readable(PollTimeout::NONE);
                    continue;
                }
                Err(error) => return Err(error.into()),
            }
            return Ok(Reply::Data(bytes));
        }
    }

    /// Consumes bytes that were fetched, and never waits.
    pub fn consume(self, count: u64) {
        match self {
            Kind::File => _ = lseek(io::stdin(), count as i64, Whence::SeekCur),
            Kind::Pipe | Kind::Socket => {
                // Another process may have taken them meanwhile.
                let mut bytes = vec![0; count.min(unread(io::stdin().as_fd())) as usize];
                let _ = read(io::stdin(), &mut bytes);
            }
            Kind::Terminal | Kind::Device => {}
        }
    }

    fn fetch(self, bytes: &mut [u8]) -> nix::Result<usize> {
        let stdin = io::stdin();
        match self {
            Kind::File => pread(&stdin, bytes, lseek(&stdin, 0, Whence::SeekCur)?),
            Kind::Socket => recv(stdin.as_raw_fd(), bytes, MsgFlags::MSG_PEEK),
            Kind::Device => read(&stdin, bytes),
            Kind::Pipe => {
                let (reader, writer) = pipe2(OFlag::O_CLOEXEC)?;
                // SAFETY: the call takes no pointer.
                let copied = unsafe { libc::tee(0, writer.as_raw_fd(), bytes.len(), 0) };
                let length = Errno::result(copied)? as usize;
                File::from(reader).read_exact(&mut bytes[..length]).map_err(|_| Errno::EIO)?;
                Ok(length)
            }
            Kind::Terminal if !is_readable(PollTimeout::ZERO) => Err(Errno::EAGAIN),
            Kind::Terminal => {
                let mut length = read(&stdin, bytes)?;
                // A raw terminal has no lines, and gives a stream in pieces of 4 KiB.
                let is_raw = !tcgetattr(&stdin)?.local_flags.contains(LocalFlags::ICANON);
                while is_raw && (1..bytes.len()).contains(&length) && is_readable(1u8.into()) {
                    let Ok(more @ 1..) = read(&stdin, &mut bytes[length..]) else { break };
                    length += more;
                }
                Ok(length)
            }
        }
    }
}

/// How many bytes lie in a pipe or a socket.
pub fn unread(fd: BorrowedFd) -> u64 {
    let mut count: libc::c_int = 0;
    // SAFETY: the request takes a pointer to an int.
    unsafe { libc::ioctl(fd.as_raw_fd(), libc::FIONREAD, &mut count) };
    count as u64
}

fn is_readable(timeout: PollTimeout) -> bool {
    poll(&mut [PollFd::new(io::stdin().as_fd(), PollFlags::POLLIN)], timeout) == Ok(1)
}

fn is_in_background() -> bool {
    tcgetpgrp(io::stdin()).is_ok_and(|group| group != getpgrp())
}
