//! The sealed stream between the leaders of two groups that meet at a port. Every call blocks.
//!
//! The port's secret goes into the keys, so a first message that opens proves that its sender knows
//! the name. The secret itself never travels.

use super::port::local_address;
use super::port_name::PortName;
use pmrt_base::framing;
use pmrt_handshake::{KeyPair, Session};
use pmrt_net::interfaces;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

const CONNECT_TIME: Duration = Duration::from_secs(5);
const HANDSHAKE_TIME: Duration = Duration::from_secs(30);
const LONGEST_GREETING: usize = 256;
const LONGEST_MESSAGE: usize = 64 << 20;
/// Changes with anything that groups exchange.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/1");

/// A connected socket of any family. Writing to a closed one raises no SIGPIPE.
pub struct Stream(UnixStream);

impl Stream {
    pub fn new(socket: impl Into<OwnedFd>) -> Stream {
        Stream(socket.into().into())
    }
}

impl Read for &Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&self.0).read(buffer)
    }
}

impl Write for &Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (socket, start) = (self.0.as_raw_fd(), bytes.as_ptr().cast());
        // SAFETY: the call reads the slice.
        let sent = unsafe { libc::send(socket, start, bytes.len(), libc::MSG_NOSIGNAL) };
        usize::try_from(sent).map_err(|_| io::Error::last_os_error())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Line {
    stream: Stream,
    session: Session,
    has_called: bool,
}

impl Line {
    /// Returns when the port's owner has accepted, or after `patience`.
    pub fn call(name: &PortName, patience: Option<Duration>) -> io::Result<Line> {
        let mut line = Line::reach(name)?;
        line.stream.0.set_read_timeout(patience)?;
        line.receive(LONGEST_GREETING).map_err(|cause| match cause.kind() {
            ErrorKind::WouldBlock => io::Error::other("nobody has accepted within the timeout"),
            _ => io::Error::other("the port was closed"),
        })?;
        line.stream.0.set_read_timeout(None)?;
        line.send(Vec::new()).map(|()| line)
    }

    /// Accepts a caller. It fails if that has given up meanwhile.
    pub fn accept(mut self) -> io::Result<Line> {
        self.send(Vec::new())?;
        self.receive(LONGEST_GREETING).map(|_| self)
    }

    /// Gives the other side `ours`, and returns theirs.
    pub fn swap(&mut self, ours: Vec<u8>) -> io::Result<Vec<u8>> {
        if self.has_called {
            self.send(ours)?;
            return self.receive(LONGEST_MESSAGE);
        }
        let theirs = self.receive(LONGEST_MESSAGE)?;
        self.send(ours).map(|()| theirs)
    }

    pub(super) fn greet(stream: Stream, secret: &[u8; 16], has_called: bool) -> io::Result<Line> {
        stream.0.set_read_timeout(Some(HANDSHAKE_TIME))?;
        let keys = KeyPair::generate()?;
        (&stream).write_all(&framing::encode(&[], keys.public()))?;
        let theirs = framing::read(&mut &stream, LONGEST_GREETING)?;
        let session = keys.agree(&theirs, &format!("port {secret:?}"))?;
        let mut line = Line { stream, session, has_called };
        line.send(VERSION.into())?;
        let version = line.receive(LONGEST_GREETING);
        if version.map_err(|_| io::Error::other("it is not that port"))? != VERSION.as_bytes() {
            return Err(io::Error::other("its owner runs another version of pmrt"));
        }
        line.stream.0.set_read_timeout(None).map(|()| line)
    }

    fn reach(name: &PortName) -> io::Result<Line> {
        if name.machine == super::machine() {
            let stream = UnixStream::connect_addr(&local_address(name)?);
            let stream = stream.map_err(|cause| match cause.kind() {
                ErrorKind::ConnectionRefused => io::Error::other("the port is not open"),
                _ => pmrt_base::limits::named(cause),
            })?;
            return Line::greet(Stream::new(stream), &name.secret, true);
        }
        let mut failures = Vec::new();
        let ours = interfaces::addresses(None).unwrap_or_default();
        for address in interfaces::best_first(&ours, &name.addresses) {
            let address = SocketAddr::new(address, name.tcp_port);
            let line = TcpStream::connect_timeout(&address, CONNECT_TIME).and_then(|stream| {
                stream.set_nodelay(true)?;
                Line::greet(Stream::new(stream), &name.secret, true)
            });
            match line {
                Ok(line) => return Ok(line),
                Err(cause) => failures.push(format!("{address}: {cause}")),
            }
        }
        Err(io::Error::other(match failures.is_empty() {
            true => "the port is open only to its own host".into(),
            false => failures.join("; "),
        }))
    }

    fn send(&mut self, message: Vec<u8>) -> io::Result<()> {
        (&self.stream).write_all(&framing::encode(&[], &self.session.seal(message)))
    }

    fn receive(&mut self, longest: usize) -> io::Result<Vec<u8>> {
        self.session.open(framing::read(&mut &self.stream, longest)?)
    }
}
