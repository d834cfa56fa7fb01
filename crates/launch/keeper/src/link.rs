//! The socket between pmrun and its keeper: events one way, with descriptors attached, and orders the other.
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
const SIGNALLED: i32 = 5;
const ADOPTED: i32 = 6;

pub struct Link(OwnedFd);

/// What the keeper hears.
pub enum Order {
    SignalRanks(Signal),
    SignalAll(Signal),
    Terminate(Signal),
    Release,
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
            Event::Started { rank, pid, streams: Streams { pmi, stdin, stdout, stderr } } => {
                let all = [pmi, stdout].into_iter().chain(stdin).chain(stderr);
                descriptors.extend(all.map(AsRawFd::as_raw_fd));
                (if stdin.is_some() { STARTED_WITH_STDIN } else { STARTED }, rank, pid.as_raw())
            }
            Event::NotStarted { rank, obstacle: Obstacle::Preparing(errno) } => {
                (NOT_PREPARED, rank, *errno as i32)
            }
            Event::NotStarted { rank, obstacle: Obstacle::Executing(errno) } => {
                (NOT_EXECUTED, rank, *errno as i32)
            }
            Event::Adopted { rank, pid } => (ADOPTED, rank, pid.as_raw()),
            Event::Exited { rank, status } => (EXITED, rank, status.into_raw()),
            Event::Signalled => (SIGNALLED, &0, 0),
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
        let mut control = nix::cmsg_space!([RawFd; 4]);
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_CMSG_CLOEXEC;
        let message =
            match recvmsg::<()>(self.0.as_raw_fd(), &mut packet, Some(&mut control), flags) {
                Ok(message) if message.bytes == 0 => return Ok(Some(Event::Gone)),
                Ok(message) => message,
                Err(Errno::EAGAIN) => return Ok(None),
                // The keeper left an order unread. This is said once, ahead of the events that it sent.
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
                let (pmi, stdout) = take().zip(take()).ok_or(Errno::EMFILE)?;
                let stdin = if kind == STARTED_WITH_STDIN { take() } else { None };
                let streams = Streams { pmi, stdin, stdout, stderr: take() };
                Event::Started { rank, pid: Pid::from_raw(value), streams }
            }
            NOT_PREPARED => {
                Event::NotStarted { rank, obstacle: Obstacle::Preparing(Errno::from_raw(value)) }
            }
            NOT_EXECUTED => {
                Event::NotStarted { rank, obstacle: Obstacle::Executing(Errno::from_raw(value)) }
            }
            ADOPTED => Event::Adopted { rank, pid: Pid::from_raw(value) },
            SIGNALLED => Event::Signalled,
            _ => Event::Exited { rank, status: ExitStatus::from_raw(value) },
        }))
    }

    /// A keeper that is gone needs no order, so failure is no error.
    pub fn send_order(&self, order: Order) {
        let packet = match order {
            Order::SignalRanks(signal) => [b'r', signal as u8],
            Order::SignalAll(signal) => [b'a', signal as u8],
            Order::Terminate(signal) => [b't', signal as u8],
            Order::Release => [b'x', 0],
            Order::HungUp => return self.hang_up(),
        };
        let _ = send(self.0.as_raw_fd(), &packet, MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT);
    }

    pub fn hang_up(&self) {
        let _ = shutdown(self.0.as_raw_fd(), Shutdown::Write);
    }

    /// Never waits.
    pub fn receive_order(&self) -> Option<Order> {
        let mut packet = [0; 2];
        let received = recv(self.0.as_raw_fd(), &mut packet, MsgFlags::MSG_DONTWAIT);
        let signal = Signal::try_from(i32::from(packet[1])).ok();
        match received.map(|length| (length, packet[0])) {
            Ok((2, b'r')) => signal.map(Order::SignalRanks),
            Ok((2, b'a')) => signal.map(Order::SignalAll),
            Ok((2, b't')) => signal.map(Order::Terminate),
            Ok((2, _)) => Some(Order::Release),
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
