//! The system calls that socket2 does not wrap.

use crate::carrier::Notice;
use libc::{c_int, cmsghdr, msghdr};
use socket2::{SockAddr, Socket};
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::time::Duration;
use std::{mem, ptr};

/// Room for a few control messages.
type Control = [u64; 16];

pub(crate) fn set_option(
    socket: &Socket,
    level: c_int,
    name: c_int,
    value: c_int,
) -> io::Result<()> {
    let len = size_of::<c_int>() as libc::socklen_t;
    // SAFETY: the value is that long.
    let result = unsafe {
        libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const value).cast(), len)
    };
    checked(result as isize).map(drop)
}

pub(crate) fn option(socket: &Socket, level: c_int, name: c_int) -> io::Result<c_int> {
    let (mut value, mut len) = (0, size_of::<c_int>() as libc::socklen_t);
    // SAFETY: the value is that long.
    let result = unsafe {
        libc::getsockopt(socket.as_raw_fd(), level, name, (&raw mut value).cast(), &mut len)
    };
    checked(result as isize).map(|_| value)
}

/// The memory of the datagrams that wait for their link.
pub(crate) fn unsent(socket: &Socket) -> io::Result<usize> {
    let mut bytes: c_int = 0;
    // SAFETY: the call fills an `int`. For a socket the request goes by the name of `SIOCOUTQ`.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) } as isize)?;
    Ok(bytes as usize)
}

/// Has the kernel or the network card cut `bytes` into datagrams of `stride` bytes.
pub(crate) fn send_segmented(
    socket: &Socket,
    to: &SockAddr,
    bytes: &[u8],
    stride: usize,
) -> io::Result<usize> {
    let mut control = Control::default();
    let mut vector =
        libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    let mut message = message(&mut vector, &mut control);
    (message.msg_name, message.msg_namelen) = (to.as_ptr().cast_mut().cast(), to.len());
    // SAFETY: the control buffer is aligned and holds the one message; all pointers outlive the call.
    checked(unsafe {
        message.msg_controllen = libc::CMSG_SPACE(size_of::<u16>() as u32) as _;
        let header = &mut *libc::CMSG_FIRSTHDR(&message);
        (header.cmsg_level, header.cmsg_type) = (libc::SOL_UDP, libc::UDP_SEGMENT);
        header.cmsg_len = libc::CMSG_LEN(size_of::<u16>() as u32) as _;
        libc::CMSG_DATA(header).cast::<u16>().write(stride as u16);
        libc::sendmsg(socket.as_raw_fd(), &message, 0)
    })
}

// The next two are bare calls. The C library's are cancellation points, which cost two atomic instructions.

#[inline]
pub(crate) fn send_to(socket: &Socket, to: &SockAddr, datagram: &[u8]) -> io::Result<usize> {
    let (fd, start, len) = (socket.as_raw_fd(), datagram.as_ptr(), datagram.len());
    // SAFETY: each pointer has its length.
    checked(unsafe { libc::syscall(libc::SYS_sendto, fd, start, len, 0, to.as_ptr(), to.len()) }
        as isize)
}

/// Returns the length of a datagram, or of those that the kernel has joined.
#[inline]
pub(crate) fn receive(socket: &Socket, buffer: &mut [u8]) -> io::Result<usize> {
    let (fd, start, len) = (socket.as_raw_fd(), buffer.as_mut_ptr(), buffer.len());
    // SAFETY: the buffer is that long, and no address is asked for.
    checked(unsafe { libc::syscall(libc::SYS_recvfrom, fd, start, len, 0, 0usize, 0usize) } as isize)
}

/// The same, more slowly, with the length of each datagram.
pub(crate) fn receive_joined(socket: &Socket, buffer: &mut [u8]) -> io::Result<(usize, usize)> {
    let mut control = Control::default();
    let mut vector = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let mut message = message(&mut vector, &mut control);
    // SAFETY: the message points to the vector and the control buffer.
    let len = checked(unsafe { libc::recvmsg(socket.as_raw_fd(), &mut message, 0) })?;
    let is_stride =
        |header: &cmsghdr| (header.cmsg_level, header.cmsg_type) == (libc::SOL_UDP, libc::UDP_GRO);
    // SAFETY: the kernel has filled the message, and that kind holds an `int`.
    let stride = unsafe { find_control::<c_int>(&message, is_stride) };
    Ok((len, stride.map_or(len, |stride| stride as usize).max(1)))
}

/// Takes one entry from the socket's queue of errors, and says what it means if it means anything.
pub(crate) fn take_error(socket: &Socket) -> io::Result<Option<Notice>> {
    let mut control = Control::default();
    let mut vector = libc::iovec { iov_base: ptr::null_mut(), iov_len: 0 };
    let mut message = message(&mut vector, &mut control);
    let is_error = |header: &cmsghdr| {
        let kind = (header.cmsg_level, header.cmsg_type);
        kind == (libc::SOL_IP, libc::IP_RECVERR) || kind == (libc::SOL_IPV6, libc::IPV6_RECVERR)
    };
    // SAFETY: the call fills the address and its length, and those kinds hold that structure.
    let (error, address) = unsafe {
        SockAddr::try_init(|address, len| {
            (message.msg_name, message.msg_namelen) = (address.cast(), *len);
            checked(libc::recvmsg(socket.as_raw_fd(), &mut message, libc::MSG_ERRQUEUE))?;
            *len = message.msg_namelen;
            Ok(find_control::<libc::sock_extended_err>(&message, is_error))
        })?
    };
    let Some((error, address)) = error.zip(address.as_socket()) else { return Ok(None) };
    let address = SocketAddr::new(address.ip().to_canonical(), address.port());
    Ok(match error.ee_errno as c_int {
        libc::ECONNREFUSED => Some(Notice::Refused(address)),
        libc::EMSGSIZE => Some(Notice::TooLarge(address)),
        _ => None,
    })
}

/// What one thread sleeps on, together with a descriptor, and another wakes it by.
pub struct Alarm(File);

impl Alarm {
    pub fn new() -> io::Result<Alarm> {
        // SAFETY: the call takes no pointer.
        let fd =
            checked(unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) } as isize)?;
        // SAFETY: the descriptor is new and ours.
        Ok(Alarm(unsafe { File::from_raw_fd(fd as RawFd) }))
    }

    pub fn ring(&self) {
        // It fails only when it has been rung already.
        let _ = (&self.0).write(&1u64.to_ne_bytes());
    }

    /// Sleeps until a ring, until `watched` is readable or until the limit. Returns whether it rang.
    pub fn sleep(&self, watched: Option<RawFd>, limit: Option<Duration>) -> bool {
        await_input([self.0.as_raw_fd(), watched.unwrap_or(-1)], limit)[0]
            && (&self.0).read(&mut [0; 8]).is_ok()
    }
}

/// Says which descriptors have input or an error. Negative ones are passed over.
pub(crate) fn await_input<const N: usize>(fds: [RawFd; N], limit: Option<Duration>) -> [bool; N] {
    let mut fds = fds.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
    let limit = limit.map(|limit| libc::timespec {
        tv_sec: limit.as_secs() as _,
        tv_nsec: limit.subsec_nanos().into(),
    });
    let limit = limit.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: there are `N` entries, and the limit is null or valid.
    unsafe { libc::ppoll(fds.as_mut_ptr(), N as _, limit, ptr::null()) };
    fds.map(|fd| fd.revents != 0)
}

fn message(vector: *mut libc::iovec, control: *mut Control) -> msghdr {
    // SAFETY: all zeros are a message without parts.
    let mut message: msghdr = unsafe { mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (vector, 1);
    (message.msg_control, message.msg_controllen) = (control.cast(), size_of::<Control>() as _);
    message
}

/// # Safety
/// The kernel has filled `message`, and a control message that is `wanted` holds a `T`.
unsafe fn find_control<T>(message: &msghdr, wanted: impl Fn(&cmsghdr) -> bool) -> Option<T> {
    // SAFETY: the caller's promise.
    unsafe {
        let mut header = libc::CMSG_FIRSTHDR(message);
        while !wanted(header.as_ref()?) {
            header = libc::CMSG_NXTHDR(message, header);
        }
        Some(libc::CMSG_DATA(header).cast::<T>().read_unaligned())
    }
}

fn checked(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}
