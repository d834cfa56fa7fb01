//! The UDP carrier: one socket for all peers, with segmentation and joining left to the kernel where
//! a probe shows that it does them.

use crate::carrier::{Carrier, Notice, Verdict};
use crate::interfaces::LOOPBACK;
use crate::system;
use pmrt_datagram::{BatchBuffer, LARGEST_BATCH, packets};
use socket2::{Domain, SockAddr, Socket, Type};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

/// What is asked for each buffer. The kernel grants what `net.core.rmem_max` and `wmem_max` allow.
const BUFFER: usize = 4 << 20;
const LEAST_WINDOW: usize = 16 << 10;
/// Datagrams, or joined runs of them, that are received in a row.
const RUNS: usize = 4;

pub(crate) struct Udp {
    socket: Socket,
    is_ipv6: bool,
    segments: bool,
    /// The payload that the receive buffer holds.
    capacity: usize,
    inbox: BatchBuffer,
    notices: Vec<Notice>,
    vain_receives: u8,
}

impl Udp {
    /// `socket` is bound.
    pub fn new(socket: Socket) -> io::Result<Udp> {
        let is_ipv6 = socket.local_addr()?.is_ipv6();
        socket.set_recv_buffer_size(BUFFER)?;
        socket.set_send_buffer_size(BUFFER)?;
        let (segments, joins) = probe_offload().unwrap_or_default();
        let options = [
            (true, libc::SOL_IP, libc::IP_RECVERR, 1),
            (true, libc::SOL_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_DO),
            (is_ipv6, libc::SOL_IPV6, libc::IPV6_RECVERR, 1),
            (is_ipv6, libc::SOL_IPV6, libc::IPV6_MTU_DISCOVER, libc::IPV6_PMTUDISC_DO),
            (joins, libc::SOL_UDP, libc::UDP_GRO, 1),
        ];
        for (_, level, name, value) in options.into_iter().filter(|option| option.0) {
            // Sandboxes lack some of these, and the protocol needs none.
            let _ = system::set_option(&socket, level, name, value);
        }
        // Half of what the kernel reports is for its own bookkeeping.
        let capacity = socket.recv_buffer_size()? / 2;
        let inbox = BatchBuffer::default();
        Ok(Udp {
            socket,
            is_ipv6,
            segments,
            capacity,
            inbox,
            notices: Vec::new(),
            vain_receives: 0,
        })
    }

    /// The address in the socket's own family.
    fn spelt(&self, address: SocketAddr) -> SockAddr {
        SockAddr::from(match address.ip() {
            IpAddr::V4(ip) if self.is_ipv6 => (ip.to_ipv6_mapped(), address.port()).into(),
            _ => address,
        })
    }

    fn try_send(&mut self, to: &SockAddr, datagrams: &[u8], stride: usize) -> io::Result<()> {
        if self.segments && datagrams.len() > stride {
            let outcome = system::send_segmented(&self.socket, to, datagrams, stride);
            match outcome.as_ref().err().and_then(io::Error::raw_os_error) {
                // The network card cannot do its part.
                Some(libc::EIO) => self.segments = false,
                // Older kernels say this of a stride that is too long, which single datagrams will show.
                Some(libc::EINVAL) => {}
                _ => return outcome.map(drop),
            }
        }
        datagrams
            .chunks(stride)
            .try_for_each(|one| system::send_to(&self.socket, to, one).map(drop))
    }

    /// Hands some of what has arrived to `take`, for datagrams that do not tell their own lengths.
    pub fn receive_datagrams(&mut self, mut take: impl FnMut(&mut [u8])) {
        for _ in 0..RUNS {
            let outcome = system::receive_joined(&self.socket, &mut self.inbox);
            let Some((len, stride)) = self.unless_vain(outcome) else { break };
            self.inbox[..len].chunks_mut(stride).for_each(&mut take);
        }
    }

    #[inline]
    fn unless_vain<T>(&mut self, outcome: io::Result<T>) -> Option<T> {
        self.vain_receives = if outcome.is_ok() { 0 } else { self.vain_receives.wrapping_add(1) };
        // An error that was queued without being raised keeps the descriptor readable.
        if let Err(error) = &outcome
            && (error.raw_os_error() != Some(libc::EAGAIN) || self.vain_receives == 0)
        {
            self.collect_errors();
        }
        outcome.ok()
    }

    fn collect_errors(&mut self) {
        while let Ok(notice) = system::take_error(&self.socket) {
            self.notices.extend(notice);
        }
    }
}

impl Carrier for Udp {
    fn send(&mut self, _: usize, address: SocketAddr, datagrams: &[u8], stride: usize) -> bool {
        let to = self.spelt(address);
        // The first error may be one that an earlier datagram has left on the socket.
        for _ in 0..2 {
            let Err(error) = self.try_send(&to, datagrams, stride) else { break };
            match error.raw_os_error() {
                Some(libc::EAGAIN) => return false,
                // The link's queue has dropped it.
                Some(libc::ENOBUFS) => break,
                Some(libc::EMSGSIZE) => self.notices.push(Notice::TooLarge(address)),
                _ => {}
            }
            self.collect_errors();
        }
        true
    }

    fn queued(&self) -> usize {
        system::unsent(&self.socket).unwrap_or(0)
    }

    fn nudge(&mut self, address: SocketAddr) {
        // As in `send`, the first error may be an earlier datagram's.
        for _ in 0..2 {
            if self.socket.send_to(&[], &self.spelt(address)).is_ok() {
                break;
            }
            self.collect_errors();
        }
    }

    fn receive(&mut self, judge: &mut dyn FnMut(&mut [u8]) -> Verdict) {
        for _ in 0..RUNS {
            let outcome = system::receive(&self.socket, &mut self.inbox);
            let Some(len) = self.unless_vain(outcome) else { break };
            packets(&mut self.inbox[..len]).for_each(|packet| _ = judge(packet));
            // A short run most often ends a message, which a look for more would delay.
            if len < LARGEST_BATCH * 3 / 4 {
                break;
            }
        }
    }

    fn take_notice(&mut self) -> Option<Notice> {
        self.notices.pop()
    }

    fn datagram_size(&self, address: SocketAddr) -> usize {
        const ETHERNET: usize = 1500;
        let (level, name, headers) = match address {
            SocketAddr::V4(_) => (libc::SOL_IP, libc::IP_MTU, 28),
            SocketAddr::V6(_) => (libc::SOL_IPV6, libc::IPV6_MTU, 48),
        };
        // Connecting sends nothing; it looks up the route.
        let mtu = Socket::new(Domain::for_address(address), Type::DGRAM, None).and_then(|socket| {
            socket.connect(&address.into())?;
            system::option(&socket, level, name)
        });
        mtu.map_or(ETHERNET, |mtu| mtu as usize).saturating_sub(headers).min(LARGEST_BATCH)
    }

    fn window(&self, peers: usize) -> usize {
        (self.capacity / peers.max(1)).max(LEAST_WINDOW)
    }
}

impl AsRawFd for Udp {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}

/// Whether the kernel cuts a batch into datagrams, and whether it says so when it joins some. It is
/// tried on loopback, since a sandbox may accept either option and ignore it.
fn probe_offload() -> io::Result<(bool, bool)> {
    const STRIDE: usize = 8;
    let socket = Socket::new(Domain::IPV4, Type::DGRAM.nonblocking(), None)?;
    socket.bind(&SocketAddr::new(LOOPBACK, 0).into())?;
    let (address, mut buffer) = (socket.local_addr()?, [0; 8 * STRIDE]);
    socket.connect(&address)?;
    let mut arrives_in_strides = || {
        system::send_segmented(&socket, &address, &[0; 2 * STRIDE], STRIDE)?;
        system::await_input([socket.as_raw_fd()], Some(Duration::from_millis(20)));
        let runs = std::iter::from_fn(|| system::receive_joined(&socket, &mut buffer).ok());
        let (lens, strides): (Vec<_>, Vec<_>) = runs.unzip();
        let are_all_here = lens.iter().sum::<usize>() == 2 * STRIDE;
        io::Result::Ok(are_all_here && strides.iter().all(|&stride| stride == STRIDE))
    };
    let segments = arrives_in_strides()?;
    let joins = system::set_option(&socket, libc::SOL_UDP, libc::UDP_GRO, 1).is_ok();
    Ok((segments, joins && arrives_in_strides()?))
}
