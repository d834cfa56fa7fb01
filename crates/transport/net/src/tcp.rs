//! The TCP carrier: the same sealed datagrams, each behind its length, on streams opened at first use.
//!
//! A stream is nobody's until a fresh, genuine datagram has come on it, and ends with the first that
//! is not genuine. One that breaks is opened again, and the protocol above sends again what was lost.

use crate::carrier::{Carrier, Notice, Verdict};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use pmrt_datagram::LARGEST_BATCH;
use socket2::{Domain, Socket, Type};
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, IoSlice, Read};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

const LISTENER: Token = Token(0);
const PREFIX: usize = size_of::<u16>();
/// The kernel has flow control of its own; this only bounds what waits here for it.
const WINDOW: usize = 1 << 20;
/// Streams of unknown origin that are kept beyond one for each rank.
const SPARE_STREAMS: usize = 64;

const SILENT: Duration = Duration::from_secs(1);

struct Stream {
    socket: Socket,
    opened: Instant,
    /// The rank and address that we dialled, if we did.
    dialled: Option<(usize, SocketAddr)>,
    /// Where we last meant to send on it.
    address: Option<SocketAddr>,
    proven: bool,
    /// The start of a datagram, with its prefix.
    input: Vec<u8>,
    output: VecDeque<u8>,
}

pub(crate) struct Tcp {
    rank: usize,
    listener: Socket,
    poll: Poll,
    events: Events,
    /// Tokens ascend, so the oldest comes first.
    streams: BTreeMap<Token, Stream>,
    last_token: Token,
    /// For each rank, the proven stream on which it is sent to.
    routes: Vec<Option<Token>>,
    inbox: Box<[u8]>,
    notices: Vec<Notice>,
}

impl Tcp {
    /// `listener` is bound.
    pub fn new(listener: Socket, rank: usize, ranks: usize) -> io::Result<Tcp> {
        listener.listen(libc::SOMAXCONN)?;
        let poll = Poll::new()?;
        let source = &mut SourceFd(&listener.as_raw_fd());
        poll.registry().register(source, LISTENER, Interest::READABLE)?;
        Ok(Tcp {
            rank,
            listener,
            poll,
            events: Events::with_capacity(64),
            streams: BTreeMap::new(),
            last_token: LISTENER,
            routes: vec![None; ranks],
            inbox: vec![0; 4 * LARGEST_BATCH].into(),
            notices: Vec::new(),
        })
    }

    fn route(&mut self, peer: usize, address: SocketAddr) -> io::Result<Token> {
        let dialled = Some((peer, address));
        let on_its_way = || self.streams.iter().find(|(_, stream)| stream.dialled == dialled);
        if let Some(token) = self.routes[peer].or_else(|| on_its_way().map(|found| *found.0)) {
            return Ok(token);
        }
        let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        match socket.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => self.adopt(socket, dialled),
        }
    }

    fn adopt(&mut self, socket: Socket, dialled: Option<(usize, SocketAddr)>) -> io::Result<Token> {
        socket.set_tcp_nodelay(true)?;
        // A rank ends only when its data has arrived. Ending with a reset frees the port at once.
        socket.set_linger(Some(Duration::ZERO))?;
        self.last_token.0 += 1;
        let (source, both) =
            (&mut SourceFd(&socket.as_raw_fd()), Interest::READABLE | Interest::WRITABLE);
        self.poll.registry().register(source, self.last_token, both)?;
        let (address, proven, input, output) = Default::default();
        let stream =
            Stream { socket, opened: Instant::now(), dialled, address, proven, input, output };
        self.streams.insert(self.last_token, stream);
        Ok(self.last_token)
    }

    fn accept(&mut self) {
        loop {
            let socket = match self.listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC) {
                Ok((socket, _)) => socket,
                // The kernel says so even when nobody is waiting.
                Err(_) if !self.is_called() => return,
                Err(error) if exhaustion(&error).is_none() => return,

                Err(_) if self.drop_silent_stream() => continue,
                Err(error) => return self.notices.extend(exhaustion(&error)),
            };

            let mut unknown = self.streams.iter().filter(|(_, stream)| stream.is_unknown());
            if let Some((&oldest, _)) = unknown.next()
                && unknown.count() >= self.routes.len() + SPARE_STREAMS
            {
                self.streams.remove(&oldest);
            }
            // Whoever dialled will dial again.
            let _ = self.adopt(socket, None);
        }
    }

    fn is_called(&self) -> bool {
        let mut listener =
            libc::pollfd { fd: self.listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the call is given the one entry that there is.
        unsafe { libc::poll(&mut listener, 1, 0) == 1 }
    }

    /// Closes a stream on which nothing genuine has come for far longer than a rank takes to send
    /// it. Returns whether there was one.
    fn drop_silent_stream(&mut self) -> bool {
        let is_silent = |stream: &Stream| stream.is_unknown() && stream.opened.elapsed() > SILENT;
        let silent = self.streams.iter().find(|(_, stream)| is_silent(stream));
        silent.map(|found| *found.0).is_some_and(|token| self.streams.remove(&token).is_some())
    }

    /// Writes and reads all that a stream allows.
    fn serve(
        &mut self,
        token: Token,
        judge: &mut dyn FnMut(&mut [u8]) -> Verdict,
    ) -> io::Result<()> {
        let Some(stream) = self.streams.get_mut(&token) else { return Ok(()) };
        stream.flush()?;
        loop {
            let kept = stream.input.len();
            let len = match (&stream.socket).read(&mut self.inbox[kept..]) {
                Ok(0) => return Err(io::ErrorKind::ConnectionReset.into()),
                Ok(len) => kept + len,
                Err(error) => return unless_blocked(error),
            };
            self.inbox[..kept].copy_from_slice(&stream.input);
            let rest = split(&mut self.inbox[..len], |datagram| match judge(datagram) {
                Verdict::From(peer) => {
                    // When both have dialled, both settle on the lower rank's stream.
                    if self.routes[peer].is_none() || stream.dialled.is_some() == (self.rank < peer)
                    {
                        self.routes[peer] = Some(token);
                    }
                    stream.proven = true;
                    true
                }
                Verdict::Repeat => true,
                Verdict::Fragment | Verdict::Stranger => false,
            });
            stream.input.clear();
            stream.input.extend_from_slice(rest.ok_or(io::ErrorKind::InvalidData)?);
            if len < self.inbox.len() {
                return Ok(());
            }
        }
    }

    fn close(&mut self, token: Token, cause: &io::Error) {
        use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset};
        let address = self.streams.remove(&token).and_then(|stream| stream.address);
        if matches!(cause.kind(), BrokenPipe | ConnectionRefused | ConnectionReset) {
            self.notices.extend(address.map(Notice::Refused));
        }
        self.routes
            .iter_mut()
            .filter(|route| **route == Some(token))
            .for_each(|route| *route = None);
    }
}

impl Carrier for Tcp {
    fn send(&mut self, peer: usize, address: SocketAddr, datagrams: &[u8], stride: usize) -> bool {
        match self.route(peer, address) {
            Ok(token) => {
                let stream = self.streams.get_mut(&token).expect("routes lead to open streams");
                stream.address = Some(address);
                if let Err(error) = datagrams.chunks(stride).try_for_each(|one| stream.send(one)) {
                    self.close(token, &error);
                }
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                self.notices.push(Notice::Refused(address));
            }
            Err(error) if exhaustion(&error).is_none() || self.drop_silent_stream() => {}
            Err(error) => self.notices.extend(exhaustion(&error)),
        }
        true
    }

    fn receive(&mut self, judge: &mut dyn FnMut(&mut [u8]) -> Verdict) {
        if self.poll.poll(&mut self.events, Some(Duration::ZERO)).is_err() {
            return;
        }
        for token in Vec::from_iter(self.events.iter().map(|event| event.token())) {
            if token == LISTENER {
                self.accept();
            } else if let Err(error) = self.serve(token, judge) {
                self.close(token, &error);
            }
        }
    }

    fn take_notice(&mut self) -> Option<Notice> {
        self.notices.pop()
    }

    fn datagram_size(&self, _: SocketAddr) -> usize {
        LARGEST_BATCH
    }

    fn window(&self, _: usize) -> usize {
        WINDOW
    }
}

impl AsRawFd for Tcp {
    fn as_raw_fd(&self) -> RawFd {
        self.poll.as_raw_fd()
    }
}

impl Stream {
    fn is_unknown(&self) -> bool {
        !self.proven && self.dialled.is_none()
    }

    fn send(&mut self, datagram: &[u8]) -> io::Result<()> {
        let prefix = (datagram.len() as u16).to_le_bytes();
        let written = match self.output.len() {
            0 => write(&self.socket, &prefix, datagram)?,
            // Only probes for a peer that does not read can pile up so far.
            waiting if waiting > 2 * WINDOW => return Ok(()),
            _ => 0,
        };
        self.output.extend(&prefix[written.min(PREFIX)..]);
        self.output.extend(&datagram[written.saturating_sub(PREFIX)..]);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.output.is_empty() {
            let (first, second) = self.output.as_slices();
            self.output.drain(..write(&self.socket, first, second)?);
        }
        Ok(())
    }
}

/// Returns how much was taken, which may be nothing.
fn write(socket: &Socket, first: &[u8], second: &[u8]) -> io::Result<usize> {
    let parts = [IoSlice::new(first), IoSlice::new(second)];
    let outcome = socket.send_vectored_with_flags(&parts, libc::MSG_NOSIGNAL);
    outcome.or_else(|error| unless_blocked(error).map(|()| 0))
}

fn exhaustion(error: &io::Error) -> Option<Notice> {
    let is_limit = |errno: &i32| [libc::EMFILE, libc::ENFILE, libc::ENOMEM].contains(errno);
    error.raw_os_error().filter(is_limit).map(Notice::Exhausted)
}

fn unless_blocked(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::WouldBlock { Ok(()) } else { Err(error) }
}

/// Gives `take` the whole datagrams in `bytes`, and returns the rest unless it refuses one.
fn split(mut bytes: &mut [u8], mut take: impl FnMut(&mut [u8]) -> bool) -> Option<&[u8]> {
    while let Some(end) =
        bytes.first_chunk().map(|len| PREFIX + usize::from(u16::from_le_bytes(*len)))
        && end <= bytes.len()
    {
        let (framed, rest) = bytes.split_at_mut(end);
        take(&mut framed[PREFIX..]).then_some(())?;
        bytes = rest;
    }
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_split_into_datagrams_and_a_rest() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..20_000 {
            let bytes: Vec<u8> =
                (0..random.usize(..60)).map(|_| random.u8(..9) * random.u8(..2)).collect();
            let (mut input, mut again) = (bytes.clone(), Vec::<u8>::new());
            let rest = split(&mut input, |datagram| {
                again.extend((datagram.len() as u16).to_le_bytes().iter().chain(&*datagram));
                true
            });
            again.extend(rest.unwrap());
            assert_eq!(again, bytes);
        }
    }
}
