//! Messages over a non-blocking socket, for both of its ends. Neither end ever waits for the other.

use std::io::{ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, send};
use serde::Serialize;
use serde::de::DeserializeOwned;

use pmrt_nanos::frame::{BadFrame, Decoder, encode};
pub use pmrt_nanos::frame::{LONGEST_REPLY, LONGEST_REQUEST};

pub struct Connection {
    stream: UnixStream,
    decoder: Decoder,
    unsent: Vec<u8>,
}

pub enum Received<M> {
    Message(M),
    Nothing,
    Closed,
    Garbage(BadFrame),
}

impl Connection {
    /// `longest` bounds the messages that come in.
    pub fn new(stream: UnixStream, longest: usize) -> Connection {
        Connection { stream, decoder: Decoder::new(longest), unsent: Vec::new() }
    }

    pub fn receive<M: DeserializeOwned>(&mut self) -> Received<M> {
        let mut bytes = [0; 4096];
        loop {
            match self.decoder.take() {
                Ok(Some(message)) => return Received::Message(message),
                Ok(None) => {}
                Err(garbage) => return Received::Garbage(garbage),
            }
            match self.stream.read(&mut bytes) {
                Ok(length @ 1..) => self.decoder.feed(&bytes[..length]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Received::Nothing,
                Ok(0) | Err(_) => return Received::Closed,
            }
        }
    }

    /// What does not fit waits for `flush`. A broken connection shows in `receive`.
    pub fn send(&mut self, message: &impl Serialize) {
        self.unsent.extend(encode(message));
        self.flush();
    }

    /// Returns whether everything has gone out.
    pub fn flush(&mut self) -> bool {
        while !self.unsent.is_empty() {
            match send(self.stream.as_raw_fd(), &self.unsent, MsgFlags::MSG_NOSIGNAL) {
                Ok(length) => drop(self.unsent.drain(..length)),
                Err(Errno::EINTR) => {}
                Err(Errno::EAGAIN) => return false,
                Err(_) => self.unsent.clear(),
            }
        }
        true
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
