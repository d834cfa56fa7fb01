//! The socket between pmrun and its keeper: events one way, with descriptors attached, and signals the other.
//!
//! Both ends are the same process image, so the packets need neither a version nor a byte order.

use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::errno::Errno;
use nix::sys::signal::Signal;
use nix::sys::socket::{
    AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, Shutdown, SockFlag, SockType,
    recv, recvmsg, send, sendmsg, shutdown, socketpair,
};
use nix::unistd::Pid;

use super::{Event, Obstacle, Streams};

// The first word of a packet. The rank and one value follow.
const STARTED: i32 = 0;
const STARTED_WITH_STDIN: i32 = 1;
const NOT_PREPARED: i32 = 2;
const NOT_EXECUTED: i32 = 3;
const EXITED: i32 = 4;

pub struct Link(OwnedFd);

/// What the keeper hears.
pub enum Order {
    Signal(Signal),
    /// pmrun wants the job killed, or is dead itself.
    HungUp,
}

impl Link {
    pub fn pair() -> nix::Result<(Link, Link)> {
        let (one, other) =
            socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?;
        Ok((Link(one), Link(other)))
    }

    pub fn send_event(&self, event: &Event) -> nix::Result<()> {
        let mut descriptors = Vec::new();
        let (kind, rank, value) = match event {
            Event::Started { rank, pid, streams: Streams { stdin, stdout, stderr } } => {
                descriptors
                    .extend(stdin.iter().chain([stdout]).chain(stderr).map(AsRawFd::as_raw_fd));
                (if stdin.is_some() { STARTED_WITH_STDIN } else { STARTED }, rank, pid.as_raw())
            }
            Event::NotStarted { rank, obstacle: Obstacle::Preparing(errno) } => {
                (NOT_PREPARED, rank, *errno as i32)
            }
            Event::NotStarted { rank, obstacle: Obstacle::Executing(errno) } => {
                (NOT_EXECUTED, rank, *errno as i32)
            }
            Event::Exited { rank, status } => (EXITED, rank, status.into_raw()),
            Event::Gone => return shutdown(self.0.as_raw_fd(), Shutdown::Write),
        };
        let words = [kind, *rank as i32, value].map(i32::to_ne_bytes);
        let (packet, rights) =
            ([IoSlice::new(words.as_flattened())], [ControlMessage::ScmRights(&descriptors)]);
        sendmsg::<()>(self.0.as_raw_fd(), &packet, &rights, MsgFlags::MSG_NOSIGNAL, None).map(drop)
    }

    pub fn receive_event(&self) -> nix::Result<Option<Event>> {
        let mut words = [[0; 4]; 3];
        let mut packet = [IoSliceMut::new(words.as_flattened_mut())];
        let mut control = nix::cmsg_space!([RawFd; 3]);
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_CMSG_CLOEXEC;
        let message =
            match recvmsg::<()>(self.0.as_raw_fd(), &mut packet, Some(&mut control), flags) {
                Ok(message) if message.bytes == 0 => return Ok(Some(Event::Gone)),
                Ok(message) => message,
                Err(Errno::EAGAIN) => return Ok(None),
                // The keeper left a signal unread. This is said once, ahead of the events that it sent.
                Err(Errno::ECONNRESET) => return self.receive_event(),
                Err(error) => return Err(error),
            };
        let mut descriptors = match message.cmsgs().map_err(|_| Errno::EMFILE)?.next() {
            Some(ControlMessageOwned::ScmRights(descriptors)) => descriptors.into_iter(),
            _ => Vec::new().into_iter(),
        };
        // SAFETY: the kernel has just made these descriptors for us, and each is taken once.
        let mut take = || descriptors.next().map(|raw| unsafe { OwnedFd::from_raw_fd(raw) });
        let [kind, rank, value] = words.map(i32::from_ne_bytes);
        let rank = rank as usize;
        Ok(Some(match kind {
            STARTED | STARTED_WITH_STDIN => {
                let stdin = if kind == STARTED_WITH_STDIN { take() } else { None };
                let streams =
                    Streams { stdin, stdout: take().ok_or(Errno::EMFILE)?, stderr: take() };
                Event::Started { rank, pid: Pid::from_raw(value), streams }
            }
            NOT_PREPARED => {
                Event::NotStarted { rank, obstacle: Obstacle::Preparing(Errno::from_raw(value)) }
            }
            NOT_EXECUTED => {
                Event::NotStarted { rank, obstacle: Obstacle::Executing(Errno::from_raw(value)) }
            }
            _ => Event::Exited { rank, status: ExitStatus::from_raw(value) },
        }))
    }

    /// A keeper that is gone needs no signal, so failure is no error.
    pub fn send_signal(&self, signal: Signal) {
        let _ = send(
            self.0.as_raw_fd(),
            &[signal as u8],
            MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT,
        );
    }

    pub fn hang_up(&self) {
        let _ = shutdown(self.0.as_raw_fd(), Shutdown::Write);
    }

    /// Never waits.
    pub fn receive_order(&self) -> Option<Order> {
        let mut number = [0];
        match recv(self.0.as_raw_fd(), &mut number, MsgFlags::MSG_DONTWAIT) {
            Ok(1) => Signal::try_from(i32::from(number[0])).ok().map(Order::Signal),
            Err(Errno::EAGAIN | Errno::EINTR) => None,
            _ => Some(Order::HungUp),
        }
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
