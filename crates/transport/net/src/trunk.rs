//! The socket of a host's switch. Like a link, it loses what it has no room for.
//!
//! Datagrams of one size for one address are gathered, and leave in one system call.

use crate::carrier::Carrier;
use crate::udp::Udp;
use pmrt_datagram::{LARGEST_BATCH, LONGEST_BATCH};
use pmrt_job::addresses::Transport;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, RawFd};

/// Datagrams of `stride` bytes, back to back. A shorter one ends it.
#[derive(Default)]
struct Run {
    address: Option<SocketAddr>,
    bytes: Vec<u8>,
    stride: usize,
}

pub struct Trunk {
    udp: Udp,
    /// Those without an address are spare.
    runs: Vec<Run>,
}

impl Trunk {
    /// Takes a port that is reserved on this host, which has these `addresses`.
    pub fn open(addresses: &[IpAddr], port: u16) -> io::Result<Trunk> {
        let udp = Udp::new(crate::ports::take(Transport::Udp, addresses, port)?)?;
        Ok(Trunk { udp, runs: Vec::new() })
    }

    /// Has `write` append a datagram of `len` bytes, which leaves by the next [`Trunk::flush`].
    pub fn queue(&mut self, address: SocketAddr, len: usize, write: impl FnOnce(&mut Vec<u8>)) {
        let find = |wanted| self.runs.iter().position(|run| run.address == wanted);
        let nth = find(Some(address)).or_else(|| find(None)).unwrap_or(self.runs.len());
        self.runs.resize_with(self.runs.len().max(nth + 1), Run::default);
        let run = &mut self.runs[nth];
        let (held, stride) = (run.bytes.len(), run.stride.max(1));
        if len > stride
            || held % stride != 0
            || held + len > LARGEST_BATCH.min(LONGEST_BATCH * stride)
        {
            run.send(&mut self.udp);
        }
        if run.address.replace(address).is_none() {
            run.stride = len;
        }
        write(&mut run.bytes);
    }

    pub fn flush(&mut self) {
        self.runs.iter_mut().for_each(|run| run.send(&mut self.udp));
    }

    /// Sends an empty datagram, which wakes whoever listens and tells them nothing.
    pub fn nudge(&mut self, address: SocketAddr) {
        self.udp.nudge(address);
    }

    /// Hands some of what has arrived to `take`, and returns whether there was any.
    pub fn receive(&mut self, mut take: impl FnMut(&mut [u8])) -> bool {
        let mut any = false;
        self.udp.receive_datagrams(|datagram| {
            take(datagram);
            any = true;
        });
        // Anybody could have made these up. Only silence tells that a link is down.
        while self.udp.take_notice().is_some() {}
        any
    }

    /// The largest datagram for `address`, as far as this host knows.
    pub fn datagram_size(&self, address: SocketAddr) -> usize {
        self.udp.datagram_size(address)
    }
}

/// It is readable when [`Trunk::receive`] has something to do.
impl AsRawFd for Trunk {
    fn as_raw_fd(&self) -> RawFd {
        self.udp.as_raw_fd()
    }
}

impl Run {
    fn send(&mut self, udp: &mut Udp) {
        if let Some(address) = self.address.take() {
            udp.send(0, address, &self.bytes, self.stride.max(1));
            self.bytes.clear();
        }
    }
}
