//! The transport between processes of one host.
//!
//! A busy pair has a [`ring`], on which a short frame costs one cache miss. Among many members, each
//! writes a bounded number of rings and reaches the rest through their [`inbox`]es, and a reader
//! stops polling rings that have fallen silent. So memory grows with the members and not with their
//! pairs, and a poll costs only as much as the senders that are active.

pub mod inbox;
mod inlets;
mod layout;
mod outlets;
pub(crate) mod pair;
pub mod ring;

use crate::Fatal;
use crate::endpoint::Endpoint;
use crate::interface::{Frame, Port, Queue, Space, Transport};
use inbox::Inbox;
pub(crate) use inlets::INBOX;
use inlets::Inlets;
use layout::Layout;
use outlets::Outlets;
use pmrt_job::Doorbell;
use pmrt_job::memory::{GRANULE, Mapping};
use ring::Ring;
use std::io;
use std::sync::atomic::{AtomicU32, Ordering};

/// Maps so many bytes, zero at first, from an offset that is a multiple of the granule.
pub type Memory = Box<dyn Fn(u64, usize) -> io::Result<Mapping> + Send + Sync>;

/// Some processes of one host, and memory that they all can map.
pub struct Domain {
    /// In an order on which all agree.
    members: Vec<(Endpoint, &'static Doorbell)>,
    /// Each endpoint with its place among the members, sorted.
    places: Vec<(Endpoint, usize)>,
    me: usize,
    memory: Memory,
    fatal: Fatal,
    open_ports: AtomicU32,
}

impl Domain {
    pub fn new(
        members: Vec<(Endpoint, &'static Doorbell)>,
        me: Endpoint,
        memory: Memory,
        fatal: Fatal,
    ) -> &'static Domain {
        let mut places = Vec::from_iter(members.iter().map(|member| member.0).zip(0..));
        places.sort_unstable();
        let me = members.iter().position(|member| member.0 == me).expect("we are a member");
        let open_ports = AtomicU32::new(0);
        Box::leak(Box::new(Domain { members, places, me, memory, fatal, open_ports }))
    }

    /// How much of the memory a domain of so many members may use.
    pub fn memory_len(members: usize) -> u64 {
        Layout::offset(None, members)
    }

    fn place_of(&self, endpoint: Endpoint) -> usize {
        let found = self.places.binary_search_by_key(&endpoint, |place| place.0);
        self.places[found.expect("only members are reached through a domain")].1
    }
}

/// What both directions of a port know of its memory.
#[derive(Clone, Copy)]
struct PortMemory {
    domain: &'static Domain,
    layout: Layout,
    offset: u64,
    common: &'static Mapping,
}

impl PortMemory {
    fn inbox(&self, member: usize) -> Inbox {
        self.layout.inbox(self.common, member)
    }

    /// # Safety
    /// The mapping, if it has its own, outlives the ring, of which this process is the one producer or the one consumer.
    unsafe fn map_ring(&self, sender: usize, number: usize) -> io::Result<(Option<Mapping>, Ring)> {
        let offset = self.layout.ring_offset(sender, number);
        let map = || (self.domain.memory)(self.offset + offset, self.layout.ring_len());
        let own = (!self.layout.is_mapped_whole()).then(map).transpose()?;
        let (mapping, start) = own.as_ref().map_or((self.common, offset as usize), |own| (own, 0));
        // SAFETY: the caller's promise.
        let ring = unsafe { self.layout.ring(mapping, start) };
        Ok((own, ring))
    }

    fn cannot_map(&self, cause: io::Error) -> ! {
        (self.domain.fatal)(&format_args!("cannot map shared memory for messages: {cause}"))
    }

    /// Frees claims in a member's inbox, and wakes those who wait for room there.
    fn free(&self, inbox: Inbox, bits: u64) {
        let members = &self.domain.members;
        inbox.free(bits, |waiter| members.get(waiter).iter().for_each(|member| member.1.ring()));
    }
}

pub struct ShmPort {
    longest_body: usize,
    /// A channel goes to the rings in these two directly.
    pub(crate) outlets: Outlets,
    pub(crate) inlets: Inlets,
}

impl ShmPort {
    pub fn open(domain: &'static Domain, port: Port) -> io::Result<ShmPort> {
        let members = domain.members.len();
        let (layout, offset) = (Layout::of(port, members), Layout::offset(Some(port), members));
        if !layout.is_mapped_whole() {
            // Rings are mapped when no error can be returned, so the memory's own limits are met here.
            (domain.memory)(offset + layout.len() - GRANULE as u64, GRANULE)?;
        }
        let common = Box::leak(Box::new((domain.memory)(offset, layout.common_len())?));
        let bit = 1 << port.index();
        let was_open = domain.open_ports.fetch_or(bit, Ordering::Relaxed) & bit != 0;
        assert!(!was_open, "{port:?} is open already");
        let memory = PortMemory { domain, layout, offset, common };
        let (outlets, inlets) = (Outlets::new(memory), Inlets::new(memory));
        Ok(ShmPort { longest_body: layout.longest_body(), outlets, inlets })
    }
}

impl Transport for ShmPort {
    fn longest_body(&self) -> usize {
        self.longest_body
    }

    fn reserve(&mut self, to: Endpoint, body_len: usize) -> Option<Space> {
        self.outlets.reserve(to, body_len)
    }

    fn publish(&mut self, to: Endpoint, head_len: usize, body_len: usize) {
        if !self.outlets.publish_in_ring(to, head_len, body_len) {
            self.outlets.publish_in_inbox(head_len);
        }
    }

    /// A frame is in its receiver's buffer the moment that it is published.
    fn in_flight(&mut self) -> usize {
        0
    }

    fn poll(&mut self, _: bool) -> Option<Queue> {
        self.inlets.poll()
    }

    fn queues(&mut self) -> Vec<Queue> {
        self.inlets.queues()
    }

    fn queue_from(&mut self, sender: Endpoint) -> Option<Queue> {
        self.inlets.queue_from(sender)
    }

    fn peek(&self, queue: Queue) -> Option<Frame> {
        self.inlets.peek(queue)
    }

    fn consume(&mut self, queue: Queue, body_len: usize) {
        self.inlets.consume(queue, body_len);
    }

    fn release(&mut self, queue: Queue) {
        self.inlets.release(queue);
    }

    fn unread(&mut self) -> usize {
        let mut count = 0;
        self.inlets.show_unread(&mut |_| count += 1);
        count
    }

    unsafe fn inspect(&mut self, see: &mut dyn FnMut(&Frame)) {
        self.inlets.show_unread(see);
    }
}
