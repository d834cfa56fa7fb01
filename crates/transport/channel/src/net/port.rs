//! One port of the network, and its flow control.
//!
//! A sender may have a window of frames at each receiver that are not released there. The receiver
//! reports what it has released once that is a quarter of the window, or sooner beside a frame of its own.

use super::Network;
use super::arrivals::{Arrival, Buffer, LONGEST_BODY};
use super::connections::Connections;
use super::landing::{Gap, Label};
use super::relay::Departure;
use crate::endpoint::{Endpoint, PerEndpoint};
use crate::interface::{Body, Frame, HEAD, LINE, Landing, Port, Queue, Space, Transport};
use pmrt_job::JobBlock;
use std::collections::VecDeque;

/// What a frame costs beyond its body, so that a flood of empty ones is held back too.
const OVERHEAD: u64 = 256;
/// Credit rides on a frame from this part of the window on.
pub(super) const CREDIT_RIDES: u64 = 16;
const QUEUE: Queue = Queue(0);

pub(super) fn cost(body_len: usize) -> u64 {
    body_len as u64 + OVERHEAD
}

/// The cost of the frames that one sender may leave unreleased on one port.
pub(super) fn window(block: &JobBlock) -> u64 {
    ((32 << 20) / block.size() as u64).clamp(512 << 10, 1 << 20)
}

/// Running totals of the costs of frames.
#[derive(Default)]
struct Account {
    sent: u64,
    /// How much of that the peer had released when we last looked.
    credited: u64,
    consumed: u64,
    reported: u64,
}

/// Where a frame is built before it is written to its connection.
#[repr(C, align(64))]
struct Draft {
    head: [u8; LINE],
    body: [u8; LONGEST_BODY],
}

pub struct NetPort<C: 'static> {
    network: &'static Network<C>,
    port: Port,
    accounts: PerEndpoint<Account>,
    draft: Box<Draft>,
    taken: VecDeque<Arrival>,
    spares: Vec<Buffer>,
    /// Senders to which a report is due.
    owed: Vec<Endpoint>,
}

impl<C: Connections> NetPort<C> {
    pub fn open(network: &'static Network<C>, port: Port) -> Self {
        let mut draft = Box::<Draft>::new_uninit();
        // SAFETY: zeros are bytes. On the stack, a draft could overflow a small one.
        let draft = unsafe {
            draft.as_mut_ptr().write_bytes(0, 1);
            draft.assume_init()
        };
        let (accounts, taken, spares, owed) = Default::default();
        NetPort { network, port, accounts, draft, taken, spares, owed }
    }

    fn take(&mut self, listen: bool) {
        self.network.look(listen, |relay| {
            relay.arrivals.take(self.port, &mut self.taken, &mut self.spares);
        });
    }

    fn send(&mut self, to: Endpoint, head_len: usize, body: Body<'_>) {
        let Body { written, rest, can_wait } = body;
        let account = self.accounts.get_mut(to).expect("space was reserved");
        account.sent += cost(written + rest.len());
        if account.consumed - account.reported >= self.network.window / CREDIT_RIDES {
            account.reported = account.consumed;
        }
        let (head, start) = (&self.draft.head[..HEAD][..head_len], &self.draft.body[..written]);
        let body = if rest.is_empty() { [rest, start] } else { [start, rest] };
        let frame = Departure { port: self.port, head, body, can_wait, released: account.reported };
        self.network.with_relay(|relay, now| relay.send(to, frame, now));
    }
}

impl<C: Connections> Transport for NetPort<C> {
    fn longest_body(&self) -> usize {
        LONGEST_BODY
    }

    fn reserve(&mut self, to: Endpoint, body_len: usize) -> Option<Space> {
        assert!(body_len <= LONGEST_BODY);
        let account = self.accounts.get_or_insert_with(to, Account::default);
        let needed = (account.sent + cost(body_len)).saturating_sub(self.network.window);
        for listen in [false, true] {
            if account.credited < needed {
                account.credited = self.network.look(listen, |relay| relay.credit(self.port, to));
            }
        }
        let Draft { head, body } = &mut *self.draft;
        (account.credited >= needed)
            .then_some(Space { head: head.as_mut_ptr(), body: body.as_mut_ptr() })
    }

    fn publish(&mut self, to: Endpoint, head_len: usize, body_len: usize) {
        self.send(to, head_len, Body { written: body_len, rest: &[], can_wait: false });
    }

    unsafe fn publish_body(&mut self, to: Endpoint, _: Space, head_len: usize, body: Body<'_>) {
        if self.network.has_reader() {
            // The body may lie in a page of SMS, whose fault needs the network's lock.
            let written = body.written + body.rest.len();
            self.draft.body[body.written..written].copy_from_slice(body.rest);
            return self.send(to, head_len, Body { written, rest: &[], ..body });
        }
        self.send(to, head_len, body);
    }

    unsafe fn land(&mut self, from: Endpoint, head: &[u8], place: *mut [u8]) -> Option<Landing> {
        // As in `publish_body`, the place may lie in a page of SMS.
        let (network, label) = (self.network, Label::new(self.port, head));
        (!network.has_reader()).then(|| {
            // SAFETY: the caller's promise holds until the gap is withdrawn.
            let gap = unsafe { Gap::new(place.cast(), place.len()) };
            network.state.lock().relay.inflow(from).landings.insert(label, gap);
            Landing::new(move || network.state.lock().relay.inflow(from).withdraw(&label))
        })
    }

    fn in_flight(&mut self) -> usize {
        self.network.in_flight(self.port)
    }

    fn poll(&mut self, listen: bool) -> Option<Queue> {
        if self.taken.is_empty() {
            let has_frames = self.network.has_frames(self.port);
            let listen = listen || self.network.is_backlogged();
            if listen || has_frames || self.network.is_holding() {
                self.take(listen && !has_frames);
            }
        }
        (!self.taken.is_empty()).then_some(QUEUE)
    }

    fn queues(&mut self) -> Vec<Queue> {
        self.take(true);
        self.taken.front().map(|_| QUEUE).into_iter().collect()
    }

    fn queue_from(&mut self, sender: Endpoint) -> Option<Queue> {
        self.take(true);
        self.taken.iter().any(|arrival| arrival.from == sender).then_some(QUEUE)
    }

    fn peek(&self, _: Queue) -> Option<Frame> {
        self.taken.front().map(Arrival::frame)
    }

    fn consume(&mut self, _: Queue, _: usize) {
        let Some(arrival) = self.taken.pop_front() else { return };
        let account = self.accounts.get_or_insert_with(arrival.from, Account::default);
        account.consumed += arrival.cost;
        if account.consumed - account.reported >= self.network.window / 4 {
            account.reported = account.consumed;
            self.owed.push(arrival.from);
        }
        self.spares.extend(arrival.into_spare());
    }

    fn release(&mut self, _: Queue) {
        while let Some(sender) = self.owed.pop() {
            let released = self.accounts.get(sender).map_or(0, |account| account.reported);
            self.network
                .with_relay(|relay, now| relay.give_credit(self.port, sender, released, now));
        }
    }

    fn unread(&mut self) -> usize {
        self.taken.len()
            + self.network.look(true, |relay| relay.arrivals.queues[self.port.index()].len())
    }

    unsafe fn inspect(&mut self, see: &mut dyn FnMut(&Frame)) {
        // SAFETY: the caller's promise. A thread that is gone may have left the lock held.
        let relay = unsafe { &(*self.network.state.data_ptr()).relay };
        let waiting = &relay.arrivals.queues[self.port.index()];
        self.taken.iter().chain(waiting).for_each(|arrival| see(&arrival.frame()));
    }
}
