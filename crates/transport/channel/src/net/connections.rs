//! What the relay needs beneath it: a reliable stream of bytes to and from each peer.

use pmrt_net::{Exchange, Reader, Trouble};
use std::os::fd::AsRawFd;
use std::time::Instant;

/// Offsets in the stream to one peer.
#[derive(Clone, Copy, Default)]
pub struct Offsets {
    pub written: u64,
    /// The peer has acknowledged all before this.
    pub arrived: u64,
}

/// The methods are those of [`Exchange`] and of its connections.
pub trait Connections: AsRawFd + Send + 'static {
    /// Whether any thread may sleep on the descriptor, without calling [`Connections::before_sleep`].
    const HAS_PLAIN_DESCRIPTOR: bool = true;

    fn write(&mut self, peer: usize, bytes: &[u8]);
    fn offsets(&self, peer: usize) -> Offsets;
    fn unsent(&self, peer: usize) -> usize;
    fn hurry(&mut self, peer: usize, now: Instant);
    fn flush(&mut self, peer: usize, now: Instant);
    fn flush_all(&mut self, now: Instant);
    fn receive(&mut self, now: Instant, deliver: impl FnMut(usize, &[u8])) -> bool;
    fn busy(&self) -> &[usize];
    fn is_settled(&self, peer: usize, has_left: impl FnOnce() -> bool) -> bool;
    fn take_trouble(&mut self, has_left: impl Fn(usize) -> bool) -> Option<Trouble>;
    fn deadline(&self, now: Instant) -> Option<Instant>;

    /// A flush follows it.
    fn write_through(&mut self, peer: usize, bytes: &[u8], _now: Instant) {
        self.write(peer, bytes);
    }

    fn receive_into(&mut self, now: Instant, reader: &mut impl Reader) -> bool {
        self.receive(now, |peer, bytes| reader.take(peer, bytes))
    }

    /// For the network thread, which is about to sleep on the descriptor: when it must wake anyway.
    fn before_sleep(&mut self, now: Instant) -> Option<Instant> {
        self.deadline(now)
    }

    fn ofi(&mut self) -> Option<&mut pmrt_ofi::Ofi> {
        None
    }
}

impl Connections for Exchange<'static> {
    fn write(&mut self, peer: usize, bytes: &[u8]) {
        self.connection(peer).write(bytes);
    }

    fn offsets(&self, peer: usize) -> Offsets {
        self.existing(peer).map_or_else(Offsets::default, |connection| Offsets {
            written: connection.written(),
            arrived: connection.arrived(),
        })
    }

    fn unsent(&self, peer: usize) -> usize {
        self.existing(peer).map_or(0, |connection| connection.unsent())
    }

    fn hurry(&mut self, peer: usize, now: Instant) {
        self.connection(peer).hurry(now);
    }

    fn flush(&mut self, peer: usize, now: Instant) {
        Exchange::flush(self, peer, now);
    }

    fn flush_all(&mut self, now: Instant) {
        Exchange::flush_all(self, now);
    }

    fn receive(&mut self, now: Instant, deliver: impl FnMut(usize, &[u8])) -> bool {
        Exchange::receive(self, now, deliver)
    }

    fn write_through(&mut self, peer: usize, bytes: &[u8], now: Instant) {
        Exchange::write_through(self, peer, bytes, now);
    }

    fn receive_into(&mut self, now: Instant, reader: &mut impl Reader) -> bool {
        Exchange::receive_into(self, now, reader)
    }

    fn busy(&self) -> &[usize] {
        Exchange::busy(self)
    }

    fn is_settled(&self, peer: usize, has_left: impl FnOnce() -> bool) -> bool {
        Exchange::is_settled(self, peer, has_left)
    }

    fn take_trouble(&mut self, has_left: impl Fn(usize) -> bool) -> Option<Trouble> {
        Exchange::take_trouble(self, has_left)
    }

    fn deadline(&self, now: Instant) -> Option<Instant> {
        Exchange::deadline(self, now)
    }
}
