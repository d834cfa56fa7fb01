//! One port, over all the transports that a process has.
//!
//! The rings of the process's own job are reached directly, so that they pay nothing for the rest.
//! The methods are those of [`Transport`].

mod connecting;

use crate::endpoint::{Endpoint, Endpoints, Medium, OWN_SHM, PerEndpoint};
use crate::interface::{Body, Frame, Landing, Port, Queue, Space, Transport};
use crate::net::joint::JointNetwork;
use crate::shm::pair::RingFile;
use crate::shm::{INBOX, ShmPort};
use std::io;
use std::sync::Arc;

/// Of so many polls, one starts with the next transport in turn, even if shared memory has frames.
const POLLS_A_TURN: u32 = 16;

/// A queue of one of the transports. It holds until the next poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A caller that matches on this gets the ring's code alone.
    Ring(usize),
    Queue(usize, Queue),
}

impl Source {
    fn of(medium: usize, queue: Queue) -> Source {
        match (medium, queue) {
            (OWN_SHM, Queue(place)) if queue != INBOX => Source::Ring(place),
            _ => Source::Queue(medium, queue),
        }
    }
}

pub struct Channel {
    endpoints: &'static Endpoints,
    own: ShmPort,
    /// One for each further medium of the table.
    others: Vec<Box<dyn Transport>>,
    polls: u32,
    /// The rings that come from other jobs.
    ring_file: Option<RingFile>,
    /// The networks to other jobs, whose ports are the last of `others`.
    joints: Vec<Arc<JointNetwork>>,
    /// The medium of each process of another job that is not near. It stays the first that led there.
    routes: PerEndpoint<usize>,
    port: Port,
}

/// Calls a method of the transport of a medium.
macro_rules! on {
    ($channel:ident[$medium:expr].$($call:tt)*) => {
        match $medium {
            OWN_SHM => $channel.own.$($call)*,
            medium => $channel.others[medium - 1].$($call)*,
        }
    };
}

impl Channel {
    /// A process opens each port once, and keeps it.
    pub fn open(endpoints: &'static Endpoints, port: Port) -> io::Result<Channel> {
        let Medium::Shm(domain) = endpoints.media()[OWN_SHM] else { unreachable!("it is first") };
        let own = ShmPort::open(domain, port)?;
        let open = |medium: &Medium| -> io::Result<Box<dyn Transport>> {
            Ok(match *medium {
                Medium::Shm(domain) => Box::new(ShmPort::open(domain, port)?),
                Medium::Net(network) => network.open_port(port),
            })
        };
        let others = endpoints.media()[1..].iter().map(open).collect::<io::Result<_>>()?;
        let (ring_file, joints, routes) = Default::default();
        Ok(Channel { endpoints, own, others, polls: 0, ring_file, joints, routes, port })
    }

    pub fn longest_body(&self, to: Endpoint) -> usize {
        let of_pair = self.own.outlets.longest_body_of_pair(to);
        of_pair.unwrap_or_else(|| on!(self[self.medium(to)].longest_body()))
    }

    #[inline(always)]
    pub fn reserve(&mut self, to: Endpoint, body_len: usize) -> Option<Space> {
        self.own
            .outlets
            .reserve_in_ring(to, body_len)
            .or_else(|| self.reserve_elsewhere(to, body_len))
    }

    #[inline(always)]
    pub fn publish(&mut self, to: Endpoint, head_len: usize, body_len: usize) {
        if !self.own.outlets.publish_in_ring(to, head_len, body_len) {
            self.publish_elsewhere(to, head_len, body_len);
        }
    }

    /// # Safety
    /// As for [`Transport::publish_body`].
    pub unsafe fn publish_body<'a>(
        &mut self,
        to: Endpoint,
        space: Space,
        head_len: usize,
        body: impl Into<Body<'a>>,
    ) {
        // SAFETY: the caller's promise.
        unsafe { on!(self[self.medium(to)].publish_body(to, space, head_len, body.into())) }
    }

    /// # Safety
    /// As for [`Transport::land`].
    pub unsafe fn land(
        &mut self,
        from: Endpoint,
        head: &[u8],
        place: *mut [u8],
    ) -> Option<Landing> {
        // SAFETY: the caller's promise.
        unsafe { on!(self[self.medium(from)].land(from, head, place)) }
    }

    pub fn in_flight(&mut self) -> usize {
        self.others.iter_mut().map(|other| other.in_flight()).sum()
    }

    /// `listen` is asked only if there is a transport beside the job's own shared memory.
    #[inline(always)]
    pub fn poll(&mut self, listen: impl FnOnce() -> bool) -> Option<Source> {
        if self.has_only_rings() {
            return self.poll_rings().map(Source::Ring);
        }
        self.poll_all(!self.others.is_empty() && listen())
    }

    /// Whether [`Channel::poll_rings`] is all that a poll would do.
    #[inline(always)]
    pub fn has_only_rings(&self) -> bool {
        !self.own.inlets.has_chores() && self.others.is_empty()
    }

    /// The place of a [`Source::Ring`] with a frame in it.
    #[inline(always)]
    pub fn poll_rings(&self) -> Option<usize> {
        self.own.inlets.poll_rings()
    }

    /// Whether a poll would find a frame.
    #[inline(always)]
    pub fn has_frame(&mut self, listen: impl FnOnce() -> bool) -> bool {
        if self.has_only_rings() {
            self.poll_rings().is_some()
        } else {
            self.poll(listen).is_some()
        }
    }

    /// So many polls come to each queue that has frames.
    #[inline]
    pub fn polls_a_round(&self) -> usize {
        self.own.inlets.active_queues() + self.others.len()
    }

    pub fn sources(&mut self) -> Vec<Source> {
        let media = 0..=self.others.len();
        let of = |medium| {
            on!(self[medium].queues()).into_iter().map(move |queue| Source::of(medium, queue))
        };
        media.flat_map(of).collect()
    }

    pub fn source_of(&mut self, sender: Endpoint) -> Option<Source> {
        let medium = self.medium(sender);
        on!(self[medium].queue_from(sender)).map(|queue| Source::of(medium, queue))
    }

    /// The ring in which the next frame from `sender` will show without a poll, if there is one.
    #[inline(always)]
    pub fn ring_from(&self, sender: Endpoint) -> Option<Source> {
        self.own.inlets.ring_from(sender).map(Source::Ring)
    }

    #[inline(always)]
    pub fn peek(&self, source: Source) -> Option<Frame> {
        match source {
            Source::Ring(place) => self.own.inlets.ring(place).peek(),
            Source::Queue(medium, queue) => on!(self[medium].peek(queue)),
        }
    }

    /// For a reader that has fallen behind: starts fetching a frame that is probably there.
    #[inline(always)]
    pub fn read_ahead(&self, source: Source) {
        if let Source::Ring(place) = source {
            self.own.inlets.ring(place).read_ahead();
        }
    }

    #[inline(always)]
    pub fn consume(&mut self, source: Source, body_len: usize) {
        match source {
            Source::Ring(place) => self.own.inlets.consume_from_ring(place, body_len),
            Source::Queue(medium, queue) => on!(self[medium].consume(queue, body_len)),
        }
    }

    #[inline(always)]
    pub fn release(&mut self, source: Source) {
        match source {
            Source::Ring(place) => self.own.inlets.release_ring(place),
            Source::Queue(medium, queue) => on!(self[medium].release(queue)),
        }
    }

    pub fn unread(&mut self) -> usize {
        self.own.unread() + self.others.iter_mut().map(|other| other.unread()).sum::<usize>()
    }

    /// # Safety
    /// As for [`Transport::inspect`].
    pub unsafe fn inspect(&mut self, mut see: impl FnMut(&Frame)) {
        for medium in 0..=self.others.len() {
            // SAFETY: the caller's promise.
            unsafe { on!(self[medium].inspect(&mut see)) };
        }
    }

    #[inline]
    fn medium(&self, endpoint: Endpoint) -> usize {
        self.routes.get(endpoint).map_or_else(|| self.endpoints.medium(endpoint), |&medium| medium)
    }

    #[inline(never)]
    fn reserve_elsewhere(&mut self, to: Endpoint, body_len: usize) -> Option<Space> {
        on!(self[self.medium(to)].reserve(to, body_len))
    }

    #[inline(never)]
    fn publish_elsewhere(&mut self, to: Endpoint, head_len: usize, body_len: usize) {
        on!(self[self.medium(to)].publish(to, head_len, body_len));
    }

    /// Shared memory usually goes first, since a frame there spares the others' system calls.
    #[inline(never)]
    fn poll_all(&mut self, listen: bool) -> Option<Source> {
        self.polls = self.polls.wrapping_add(1);
        let media = 1 + self.others.len();
        let first = match self.polls.is_multiple_of(POLLS_A_TURN) {
            true => (self.polls / POLLS_A_TURN) as usize % media,
            false => OWN_SHM,
        };
        (first..media).chain(0..first).find_map(|medium| {
            on!(self[medium].poll(listen)).map(|queue| Source::of(medium, queue))
        })
    }
}
