//! Ports that are set aside for ranks before those start.
//!
//! A reservation is a socket that is bound and takes no traffic. It was bound exclusively and only
//! then marked as shared, so no other reservation can take its port, yet its rank can bind there.
//! The rank inherits nothing, and so works behind a wrapper that closes descriptors.

use crate::interfaces::{LOOPBACK, sole};
use pmrt_job::addresses::Transport;
use socket2::{Domain, Socket, Type};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::{fmt, io};

/// The value of `--ports`: `A-B`, or a single port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortRange {
    pub first: u16,
    pub last: u16,
}

impl FromStr for PortRange {
    type Err = String;

    fn from_str(text: &str) -> Result<PortRange, String> {
        let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first @ 1..), Ok(last)) if first <= last => Ok(PortRange { first, last }),
            _ => Err(format!("{text:?} is not a range of ports, such as 50000-50100")),
        }
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{}", self.first, self.last)
    }
}

/// Holds ports until it is dropped, which must not be before their ranks have joined the job.
pub struct Reservation {
    held: Vec<(u16, Socket)>,
}

impl Reservation {
    /// Reserves `count` ports, from `range` or wherever the kernel likes.
    pub fn new(
        transport: Transport,
        range: Option<PortRange>,
        count: usize,
    ) -> io::Result<Reservation> {
        let Some(range) = range else {
            let held = (0..count).map(|_| hold(transport, 0)).collect::<io::Result<_>>()?;
            return Ok(Reservation { held });
        };
        let is_taken = |error: &io::Error| error.kind() == io::ErrorKind::AddrInUse;
        let attempts = (range.first..=range.last).map(|port| hold(transport, port));
        let free = attempts.filter(|attempt| !attempt.as_ref().is_err_and(is_taken));
        let held: Vec<_> = free.take(count).collect::<io::Result<_>>()?;
        if held.len() < count {
            let free = held.len();
            let cause =
                format!("{count} {transport} ports are needed, and {range} has {free} free");
            return Err(io::Error::new(io::ErrorKind::AddrInUse, cause));
        }
        Ok(Reservation { held })
    }

    pub fn ports(&self) -> impl ExactSizeIterator<Item = u16> {
        self.held.iter().map(|held| held.0)
    }
}

fn hold(transport: Transport, port: u16) -> io::Result<(u16, Socket)> {
    let (socket, everywhere) = open(transport, None)?;
    socket.bind(&SocketAddr::new(everywhere, port).into())?;
    let port = socket.local_addr()?.as_socket().map_or(port, |bound| bound.port());
    if transport == Transport::Udp {
        // A socket that is connected to itself is given nobody else's datagrams.
        socket.connect(&SocketAddr::new(LOOPBACK, port).into()).map_err(|cause| {
            io::Error::new(cause.kind(), format!("the loopback interface is down: {cause}"))
        })?;
    }
    socket.set_reuse_port(true)?;
    Ok((port, socket))
}

/// A socket on a port that is reserved on this host, which has these `addresses`.
pub(crate) fn take(transport: Transport, addresses: &[IpAddr], port: u16) -> io::Result<Socket> {
    let (socket, address) = open(transport, sole(addresses))?;
    socket.set_reuse_port(true)?;
    socket.bind(&SocketAddr::new(address, port).into())?;
    Ok(socket)
}

/// A socket for `address`, or for all addresses of both families, and what to bind it to.
fn open(transport: Transport, address: Option<IpAddr>) -> io::Result<(Socket, IpAddr)> {
    let kind = match transport {
        Transport::Udp => Type::DGRAM,
        Transport::Tcp => Type::STREAM,
    };
    let open = |address: IpAddr| {
        let domain = Domain::for_address(SocketAddr::new(address, 0));
        let socket =
            Socket::new(domain, kind.nonblocking(), None).map_err(pmrt_base::limits::named)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        Ok((socket, address))
    };
    match address {
        Some(address) => open(address),
        None => open(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| open(Ipv4Addr::UNSPECIFIED.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_port_is_not_reserved_again() {
        for transport in [Transport::Udp, Transport::Tcp] {
            let held = Reservation::new(transport, None, 1).unwrap();
            let range = held.ports().next().unwrap().to_string().parse().ok();
            let error = Reservation::new(transport, range, 1).err().unwrap();
            assert!(error.to_string().contains("has 0 free"), "{error}");
        }
    }

    #[test]
    fn ranges_are_read_or_refused() {
        assert_eq!("7 - 9".parse(), Ok(PortRange { first: 7, last: 9 }));
        for bad in ["", "-", "9-7", "0-5", "1-65536", "a-b", "1-2-3"] {
            assert!(bad.parse::<PortRange>().is_err(), "{bad}");
        }
    }
}
