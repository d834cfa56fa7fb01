//! Names for the ports of a switch and the virtual channels on them.

use std::ops::{BitAnd, BitOr, Sub};

use crate::SwitchId;

/// Port 0 leads to the switch's own host, the others to its neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port(u8);

impl Port {
    pub const HOST: Port = Port(0);

    /// The port of the link to a switch's `nth` neighbour, counted from 0.
    pub fn of_link(nth: usize) -> Port {
        assert!(nth < crate::MAX_LINKS, "a switch has no room for link {nth}");
        Port(nth as u8 + 1)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// The number of a virtual channel on its link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane(pub u8);

impl Lane {
    /// Routed up*/down*. The others are adaptive.
    pub const ESCAPE: Lane = Lane(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// A virtual channel, as one of its two switches names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Channel {
    pub port: Port,
    pub lane: Lane,
}

impl Channel {
    pub const HOST: Channel = Channel { port: Port::HOST, lane: Lane::ESCAPE };
}

/// A set of ports, which iterates in ascending order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ports(u64);

impl Ports {
    pub const NONE: Ports = Ports(0);

    #[inline]
    pub fn only(port: Port) -> Ports {
        Ports(1 << port.0)
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn contains(self, port: Port) -> bool {
        self.0 >> port.0 & 1 == 1
    }

    #[inline]
    pub fn set(&mut self, port: Port, member: bool) {
        self.0 = self.0 & !(1 << port.0) | u64::from(member) << port.0;
    }

    /// This set, or `fallback` if it is empty.
    #[inline]
    pub fn or_else(self, fallback: Ports) -> Ports {
        if self.is_empty() { fallback } else { self }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Port> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let port = (rest != 0).then(|| Port(rest.trailing_zeros() as u8))?;
            rest &= rest - 1;
            Some(port)
        })
    }

    /// The one that packets for `destination` keep to under [`crate::Config::steady`].
    pub fn steady(self, destination: SwitchId) -> Option<Port> {
        self.iter().nth(destination.index().checked_rem(self.0.count_ones() as usize)?)
    }

    #[inline]
    pub(crate) fn choose(self, random: &mut fastrand::Rng) -> Option<Port> {
        match self.0.count_ones() {
            0 | 1 => self.iter().next(),
            count => self.iter().nth(random.u32(..count) as usize),
        }
    }
}

impl BitAnd for Ports {
    type Output = Ports;
    #[inline]
    fn bitand(self, other: Ports) -> Ports {
        Ports(self.0 & other.0)
    }
}

impl BitOr for Ports {
    type Output = Ports;
    #[inline]
    fn bitor(self, other: Ports) -> Ports {
        Ports(self.0 | other.0)
    }
}

impl Sub for Ports {
    type Output = Ports;
    #[inline]
    fn sub(self, other: Ports) -> Ports {
        Ports(self.0 & !other.0)
    }
}
