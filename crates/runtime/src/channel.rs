//! A rank's ends of all the rings of one port.
//!
//! Rings come into use on first contact: a sender signs its receiver's guest book, and a receiver
//! polls only those who have signed. Publishing a frame or making room wakes whoever sleeps for it.
//!
//! The network hides behind tests that shared memory makes anyway, so that it costs that nothing: the
//! bell of a remote receiver is always armed, a remote sender always waits for room, and the guest
//! book of a rank that has a network always looks newly signed.

mod backlog;

use crate::layout::{Layout, Port};
use crate::process::Process;
use crate::remote::Network;
use crate::ring::{Consumer, Frame, Position, Producer, Room};
use pmrt_job::Doorbell;
use pmrt_job::memory::Mapping;
use pmrt_job::sync::{AtomicU64, Ordering};
use std::io;

/// Looks in a row that may leave the sockets alone because frames are there already.
const DEAF_LOOKS: u8 = 32;

struct Outlet {
    producer: Producer,
    bell: &'static Doorbell,
    network: Option<&'static Network>,
}

impl Outlet {
    #[cold]
    fn announce(&self, port: Port, to: usize) {
        match self.network {
            None => self.bell.tap(),
            Some(network) => network.send(port, to),
        }
    }
}

/// Who hears of room in a ring.
enum Supplier {
    Near(&'static Doorbell),
    Remote { network: &'static Network, port: Port, layout: Layout, reported: Position },
}

/// The ring from one sender.
pub struct Inlet {
    consumer: Consumer,
    sender: usize,
    supplier: Supplier,
}

impl Inlet {
    #[inline]
    pub fn sender(&self) -> usize {
        self.sender
    }

    #[inline(always)]
    pub fn peek(&self) -> Option<Frame> {
        self.consumer.peek()
    }

    #[inline(always)]
    pub fn has_frame(&self) -> bool {
        self.consumer.has_frame()
    }

    /// For a reader that has fallen behind: starts fetching a frame that is probably there.
    #[inline(always)]
    pub fn read_ahead(&self) {
        self.consumer.read_ahead();
    }

    /// Steps past `frame`, which `peek` gave last. It stays readable until `release`.
    #[inline(always)]
    pub fn advance(&mut self, frame: &Frame) {
        self.consumer.advance(frame);
    }

    /// How many frames have arrived and are unread.
    pub fn unread(&self) -> usize {
        self.consumer.unread()
    }

    /// Gives the sender back the room of all frames that were stepped past.
    #[inline(always)]
    pub fn release(&mut self) {
        if self.consumer.release() {
            self.report_room();
        }
    }

    #[inline(never)]
    fn report_room(&mut self) {
        match &mut self.supplier {
            Supplier::Near(bell) => bell.tap(),
            Supplier::Remote { network, port, layout, reported } => {
                if layout.is_worth_reporting(*reported, self.consumer.position()) {
                    *reported = self.consumer.position();
                    network.give_room(*port, self.sender, *reported);
                }
            }
        }
    }
}

pub struct Channel {
    process: &'static Process,
    port: Port,
    layout: Layout,
    mapping: &'static Mapping,
    outlets: Box<[Option<Outlet>]>,
    inlets: Vec<Inlet>,
    /// For each sender, its place among the inlets.
    inlet_of: Box<[Option<u16>]>,
    guests: &'static AtomicU64,
    /// The count in the guest book that calls for no greeting.
    guests_seen: u64,
    guests_greeted: u64,
    deaf_looks: u8,
}

impl Channel {
    /// Maps a port for the life of the process. A port is opened once.
    pub fn open(process: &'static Process, port: Port) -> io::Result<Channel> {
        let (size, layout) = (process.size(), Layout::of(port, process.size()));
        let mapping = process.block().region(Layout::offset(port, size), layout.len())?;
        assert!(process.take_port(port), "{port:?} is open already");
        let mapping = &*Box::leak(Box::new(mapping));
        Ok(Channel {
            process,
            port,
            layout,
            mapping,
            outlets: (0..size).map(|_| None).collect(),
            inlets: Vec::new(),
            inlet_of: vec![None; size].into(),
            guests: &layout.guest_book(mapping, process.rank())[0],
            guests_seen: if process.network().is_some() { u64::MAX } else { 0 },
            guests_greeted: 0,
            deaf_looks: 0,
        })
    }

    #[inline]
    pub fn longest_body(&self) -> usize {
        self.layout.longest_body()
    }

    /// Room for a frame to rank `to`, or `None` until that rank has read some.
    #[inline(always)]
    pub fn reserve(&mut self, to: usize, body_len: usize) -> Option<Room> {
        if let Some(outlet) = &mut self.outlets[to]
            && let Some(room) = outlet.producer.reserve(body_len)
        {
            return Some(room);
        }
        self.seek_room(to, body_len)
    }

    /// Sends the frame for which `reserve` last gave room.
    #[inline(always)]
    pub fn publish(&mut self, to: usize, head_len: usize, body_len: usize) {
        let outlet = self.outlets[to].as_mut().expect("room was reserved");
        outlet.producer.publish(head_len, body_len);
        if outlet.bell.needs_tap() {
            outlet.announce(self.port, to);
        }
    }

    /// How many frames have been sent and are not known to be in their receivers' rings.
    pub fn on_their_way(&self) -> usize {
        self.process.network().map_or(0, |network| network.on_their_way(self.port))
    }

    /// The rings of all who have ever sent here. A ring keeps its place in the slice.
    #[inline(always)]
    pub fn inlets(&mut self) -> &mut [Inlet] {
        if self.guests.load(Ordering::Acquire) != self.guests_seen {
            self.greet();
        }
        &mut self.inlets
    }

    /// The place of `sender`'s ring among the inlets that were last asked for.
    #[inline]
    pub fn place_of(&self, sender: usize) -> Option<usize> {
        self.inlet_of[sender].map(usize::from)
    }

    #[inline]
    pub fn inlet(&mut self, place: usize) -> &mut Inlet {
        &mut self.inlets[place]
    }

    #[inline(always)]
    pub fn has_frame(&mut self) -> bool {
        self.inlets().iter().any(|inlet| inlet.consumer.has_frame())
    }

    /// How many frames have arrived and are unread.
    pub fn unread(&mut self) -> usize {
        self.inlets().iter().map(Inlet::unread).sum()
    }

    #[cold]
    fn seek_room(&mut self, to: usize, body_len: usize) -> Option<Room> {
        match self.outlets[to].as_ref().map(|outlet| outlet.network) {
            None => self.outlets[to] = Some(self.connect(to)),
            Some(Some(network)) => self.look(network, true),
            Some(None) => return None,
        }
        self.outlets[to].as_mut()?.producer.reserve(body_len)
    }

    fn connect(&self, to: usize) -> Outlet {
        if let network @ Some(remote) = self.process.network().filter(|_| !self.process.is_near(to))
        {
            return Outlet {
                producer: remote.connect(self.port, to),
                bell: remote.armed_bell(),
                network,
            };
        }
        let me = self.process.rank();
        let book = self.layout.guest_book(self.mapping, to);
        book[1 + me / 64].fetch_or(1 << (me % 64), Ordering::SeqCst);
        book[0].fetch_add(1, Ordering::SeqCst);
        // SAFETY: we are the sender, the port is open once, and the outlet was absent.
        let producer = Producer::new(unsafe { self.layout.ring(self.mapping, me, to) });
        Outlet { producer, bell: self.process.bell_of(to), network: None }
    }

    #[cold]
    fn greet(&mut self) {
        let guests = self.guests.load(Ordering::Acquire);
        if std::mem::replace(&mut self.guests_greeted, guests) != guests {
            self.read_guest_book();
        }
        let Some(network) = self.process.network() else { return self.guests_seen = guests };
        let deaf = self.deaf_looks < DEAF_LOOKS
            && self.inlets.iter().any(|inlet| inlet.consumer.has_frame());
        self.deaf_looks = if deaf { self.deaf_looks + 1 } else { 0 };
        self.look(network, !deaf);
    }

    fn look(&mut self, network: &'static Network, listen: bool) {
        let port = self.port;
        network.look(port, listen, |sender, ring| {
            let (layout, reported) =
                (Layout::mirrored(port, self.process.size()), Position::default());
            let supplier = Supplier::Remote { network, port, layout, reported };
            self.inlet_of[sender] = Some(self.inlets.len() as u16);
            self.inlets.push(Inlet { consumer: Consumer::new(ring), sender, supplier });
        });
    }

    fn read_guest_book(&mut self) {
        let me = self.process.rank();
        let book = self.layout.guest_book(self.mapping, me);
        for sender in 0..self.process.size() {
            let signed = book[1 + sender / 64].load(Ordering::Acquire) & 1 << (sender % 64) != 0;
            if signed && self.inlet_of[sender].is_none() {
                self.inlet_of[sender] = Some(self.inlets.len() as u16);
                // SAFETY: we are the receiver, the port is open once, and the inlet was absent.
                let consumer = Consumer::new(unsafe { self.layout.ring(self.mapping, sender, me) });
                let supplier = Supplier::Near(self.process.bell_of(sender));
                self.inlets.push(Inlet { consumer, sender, supplier });
            }
        }
    }
}
