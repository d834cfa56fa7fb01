//! Requests and replies over a blocking socket. Nothing here raises SIGPIPE.

use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use pmrt_sched_protocol::{Reply, Request};

use crate::frame::{Decoder, LONGEST_REPLY, encode};

/// How long the daemon may take over an answer.
pub const PATIENCE: Duration = Duration::from_secs(10);

pub struct Line {
    pub stream: UnixStream,
    decoder: Decoder,
}

impl Line {
    pub fn new(stream: UnixStream) -> Line {
        Line { stream, decoder: Decoder::new(LONGEST_REPLY) }
    }

    /// A refusal is an error, and a hang-up is one of kind `ConnectionReset`.
    pub fn ask(&mut self, request: &Request, limit: Option<Duration>) -> io::Result<Reply> {
        post(self.stream.as_raw_fd(), request);
        loop {
            match self.decoder.take().map_err(io::Error::other)? {
                Some(Reply::Refused(cause) | Reply::Dismissed(cause)) => {
                    return Err(io::Error::new(ErrorKind::InvalidInput, cause));
                }
                Some(reply) => return Ok(reply),
                None => {}
            }
            let mut bytes = [0; 4096];
            let length = self.read(&mut bytes, limit)?;
            self.decoder.feed(&bytes[..length]);
        }
    }

    /// At least one byte.
    pub fn read(&mut self, bytes: &mut [u8], limit: Option<Duration>) -> io::Result<usize> {
        self.stream.set_read_timeout(limit)?;
        loop {
            return match self.stream.read(bytes) {
                Ok(length @ 1..) => Ok(length),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    let seconds = limit.unwrap_or_default().as_secs();
                    Err(io::Error::new(ErrorKind::TimedOut, format!("no answer in {seconds} s")))
                }
                _ => Err(io::Error::new(ErrorKind::ConnectionReset, "the daemon has hung up")),
            };
        }
    }
}

/// Sends a short request without waiting. The kernel takes such a message whole or not at all.
pub fn post(socket: RawFd, request: &Request) {
    let bytes = encode(request);
    // SAFETY: the call reads `bytes`.
    unsafe {
        libc::send(
            socket,
            bytes.as_ptr().cast(),
            bytes.len(),
            libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL,
        )
    };
}
