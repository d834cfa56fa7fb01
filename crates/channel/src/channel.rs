//! A rank's ends of all the rings of one port.
//!
//! Rings come into use on first contact: a sender signs its receiver's guest book, and a receiver
//! polls only those who have signed. Publishing a frame or making room wakes whoever sleeps for it.

use crate::layout::{Layout, Port};
use crate::node::Node;
use crate::ring::{Consumer, Frame, Producer, Room};
use pmrt_control::Doorbell;
use pmrt_control::memory::Mapping;
use pmrt_control::sync::{AtomicU64, Ordering};
use std::io;

struct Outlet {
    producer: Producer,
    bell: &'static Doorbell,
}

/// The ring from one sender.
pub struct Inlet {
    consumer: Consumer,
    sender: usize,
    bell: &'static Doorbell,
}

impl Inlet {
    #[inline]
    pub fn sender(&self) -> usize {
        self.sender
    }

    #[inline]
    pub fn peek(&self) -> Option<Frame> {
        self.consumer.peek()
    }

    /// Steps past `frame`, which `peek` gave last. It stays readable until `release`.
    #[inline]
    pub fn advance(&mut self, frame: &Frame) {
        self.consumer.advance(frame);
    }

    /// How many frames have arrived and are unread.
    pub fn unread(&self) -> usize {
        self.consumer.unread()
    }

    /// Gives the sender back the room of all frames that were stepped past.
    #[inline]
    pub fn release(&self) {
        if self.consumer.release() {
            self.bell.tap();
        }
    }
}

pub struct Channel {
    node: &'static Node,
    layout: Layout,
    mapping: &'static Mapping,
    outlets: Box<[Option<Outlet>]>,
    inlets: Vec<Inlet>,
    /// For each sender, its place among the inlets.
    inlet_of: Box<[Option<u16>]>,
    guests: &'static AtomicU64,
    guests_seen: u64,
}

impl Channel {
    /// Maps a port for the life of the process. A port is opened once.
    pub fn open(node: &'static Node, port: Port) -> io::Result<Channel> {
        let (size, layout) = (node.size(), Layout::of(port, node.size()));
        let mapping = node.block().region(Layout::offset(port, size), layout.len())?;
        assert!(node.take_port(port), "{port:?} is open already");
        let mapping = &*Box::leak(Box::new(mapping));
        Ok(Channel {
            node,
            layout,
            mapping,
            outlets: (0..size).map(|_| None).collect(),
            inlets: Vec::new(),
            inlet_of: vec![None; size].into(),
            guests: &layout.guest_book(mapping, node.rank())[0],
            guests_seen: 0,
        })
    }

    #[inline]
    pub fn longest_body(&self) -> usize {
        self.layout.longest_body()
    }

    /// Room for a frame to rank `to`, or `None` until that rank has read some.
    #[inline]
    pub fn reserve(&mut self, to: usize, body_len: usize) -> Option<Room> {
        match &mut self.outlets[to] {
            Some(outlet) => outlet.producer.reserve(body_len),
            None => self.connect(to).producer.reserve(body_len),
        }
    }

    /// Sends the frame for which `reserve` last gave room.
    #[inline]
    pub fn publish(&mut self, to: usize, head_len: usize, body_len: usize) {
        let outlet = self.outlets[to].as_mut().expect("room was reserved");
        outlet.producer.publish(head_len, body_len);
        outlet.bell.tap();
    }

    /// The rings of all who have ever sent here. A ring keeps its place in the slice.
    #[inline]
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

    #[inline]
    pub fn has_frame(&mut self) -> bool {
        self.inlets().iter().any(|inlet| inlet.consumer.has_frame())
    }

    /// How many frames have arrived and are unread.
    pub fn unread(&mut self) -> usize {
        self.inlets().iter().map(Inlet::unread).sum()
    }

    #[cold]
    fn connect(&mut self, to: usize) -> &mut Outlet {
        let me = self.node.rank();
        let book = self.layout.guest_book(self.mapping, to);
        book[1 + me / 64].fetch_or(1 << (me % 64), Ordering::SeqCst);
        book[0].fetch_add(1, Ordering::SeqCst);
        // SAFETY: we are the sender, the port is open once, and the outlet was absent.
        let producer = Producer::new(unsafe { self.layout.ring(self.mapping, me, to) });
        self.outlets[to].insert(Outlet { producer, bell: self.node.bell_of(to) })
    }

    #[cold]
    fn greet(&mut self) {
        let me = self.node.rank();
        let book = self.layout.guest_book(self.mapping, me);
        self.guests_seen = book[0].load(Ordering::Acquire);
        for sender in 0..self.node.size() {
            let signed = book[1 + sender / 64].load(Ordering::Acquire) & 1 << (sender % 64) != 0;
            if signed && self.inlet_of[sender].is_none() {
                self.inlet_of[sender] = Some(self.inlets.len() as u16);
                // SAFETY: we are the receiver, the port is open once, and the inlet was absent.
                let consumer = Consumer::new(unsafe { self.layout.ring(self.mapping, sender, me) });
                self.inlets.push(Inlet { consumer, sender, bell: self.node.bell_of(sender) });
            }
        }
    }
}
