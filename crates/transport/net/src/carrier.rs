//! What moves datagrams for an exchange. A carrier never blocks, and may lose whatever it is given.

use std::net::SocketAddr;
use std::os::fd::AsRawFd;

/// What the exchange has made of a packet or a fragment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// It was new, and truly from this rank.
    From(usize),
    Fragment,
    Repeat,
    Stranger,
}

/// What a carrier has been told. Anybody could have made up what the network says of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    /// The host is there, but nobody listens on the port.
    Refused(SocketAddr),
    TooLarge(SocketAddr),
    /// This process has met one of its limits, with this `errno`.
    Exhausted(i32),
}

/// Its descriptor is readable whenever `receive` has something to do.
pub(crate) trait Carrier: AsRawFd + Send {
    /// Sends datagrams of `stride` bytes to rank `peer`. Returns `false` if it has no room just now.
    fn send(&mut self, peer: usize, address: SocketAddr, datagrams: &[u8], stride: usize) -> bool;

    /// How many bytes were sent and have not yet left this host, if the kernel does not bound that.
    fn queued(&self) -> usize {
        0
    }

    /// Sends an empty datagram, which wakes whoever listens and tells them nothing. Only UDP does.
    fn nudge(&mut self, _: SocketAddr) {}

    /// Hands some of what has arrived to `judge`.
    fn receive(&mut self, judge: &mut dyn FnMut(&mut [u8]) -> Verdict);

    fn take_notice(&mut self) -> Option<Notice>;

    /// The largest datagram for `address`, as far as this host knows.
    fn datagram_size(&self, address: SocketAddr) -> usize;

    /// How many bytes may come at once from each of so many peers.
    fn window(&self, peers: usize) -> usize;
}
