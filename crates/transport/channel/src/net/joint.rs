//! The network between the jobs of one meeting, for their processes that share no memory.
//!
//! It is a job's network in all but its members: it has a table and a key of its own, and numbers them
//! by their places there. No launcher tells of their deaths, so a silent one is asked for a sign of life.

use super::record::Record;
use super::{NetPort, Network};
use crate::Fatal;
use crate::connected::Connected;
use crate::endpoint::{Endpoint, PerEndpoint, State};
use crate::interface::{Body, Frame, Port, Queue, Space, Transport};
use pmrt_base::settings;
use pmrt_job::addresses::AddressTable;
use pmrt_job::{Doorbell, JobBlock, Phase};
use pmrt_net::Exchange;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// A closed port may be that of a wrong address, which is soon given up for the right one.
const REFUSAL: Duration = Duration::from_millis(500);

pub struct JointNetwork {
    network: Network,
    /// Holds the table and the counters, for this process alone. It outlives the network.
    block: Box<JobBlock>,
    /// By their places, those that this process reaches through it.
    members: Vec<Option<Arc<Connected>>>,
    is_closed: AtomicBool,
}

impl JointNetwork {
    /// Takes the port that was reserved for `place`. The caller has a thread run [`JointNetwork::serve`].
    pub fn open(
        table: &AddressTable,
        place: usize,
        members: Vec<Option<Arc<Connected>>>,
        bell: &'static Doorbell,
        fatal: Fatal,
    ) -> io::Result<Arc<JointNetwork>> {
        let block = Box::new(JobBlock::create_wired(table, table.ranks[place].host, 1)?);
        // SAFETY: only the network gets the reference, and is dropped before the box.
        let lent: &'static JobBlock = unsafe { &*std::ptr::from_ref(&*block) };
        let table = lent.address_table().expect("the block is wired");
        let exchange = Exchange::open(table, place, &lent.rank(place).traffic)?;
        let exchange =
            if settings::ENCRYPTION.is_on() { exchange } else { exchange.in_the_clear() };
        let network = Network::new(exchange, lent, place, bell, fatal)?;
        Ok(Arc::new(JointNetwork { network, block, members, is_closed: AtomicBool::new(false) }))
    }

    /// Returns when the network has been closed.
    pub fn serve(&self) {
        self.network.serve_until(&self.is_closed);
    }

    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
        self.network.alarm.ring();
    }

    pub fn members(&self) -> impl Iterator<Item = &Arc<Connected>> {
        self.members.iter().flatten()
    }

    /// Sends something to each member that this process has a communicator with, so that a closed
    /// port or a silence shows.
    pub fn ask_for_life(&self) {
        self.tell(Record::Terminations(0), Connected::is_tied);
    }

    pub fn say_goodbye(&self) {
        self.tell(Record::Goodbye, |_| true);
    }

    /// Whether all that was sent has arrived, or never can. The process's bell rings when it has.
    pub fn is_drained(&self) -> bool {
        self.network.is_drained()
    }

    /// The opposite, as of the last look at the sockets.
    pub fn has_traffic(&self) -> bool {
        !self.network.cell.traffic.is_drained()
    }

    /// Notes which members have left or died, and returns whether that was news. One that is silent
    /// for its `patience` has died.
    pub fn survey(&self, patience: impl Fn(&Connected) -> Duration) -> bool {
        let (relay, mut has_news) = (&self.network.state.lock().relay, false);
        for (place, member) in self.places() {
            let silence = relay.exchange.existing(place).map_or(Duration::ZERO, |it| it.silence());
            let limit = if relay.exchange.is_refused(place) { REFUSAL } else { patience(member) };
            let (cell, has_left) = (self.block.rank(place), relay.has_left(place));
            if cell.phase() != Phase::Left && (member.has_ended() || has_left || silence > limit) {
                if !member.has_ended() {
                    member.end_far_away(has_left);
                }
                cell.set_phase(Phase::Left);
                has_news = true;
            }
        }
        has_news
    }

    fn places(&self) -> impl Iterator<Item = (usize, &Connected)> {
        let members = self.members.iter().enumerate();
        members.filter_map(|(place, member)| Some((place, member.as_deref()?)))
    }

    fn tell(&self, record: Record<'_>, is_meant: impl Fn(&Connected) -> bool) {
        let meant = self.places().filter(|(_, it)| it.state() == State::Alive && is_meant(it));
        self.network.with_relay(|relay, now| {
            meant.for_each(|(place, _)| relay.post(place, record, now));
        });
    }
}

/// A port of such a network, in this process's endpoints. Dropping it closes the network.
pub(crate) struct JointPort {
    port: NetPort<Exchange<'static>>,
    network: Arc<JointNetwork>,
    places: PerEndpoint<Endpoint>,
}

impl JointPort {
    pub fn open(network: Arc<JointNetwork>, port: Port) -> JointPort {
        let mut places = PerEndpoint::default();
        for (place, member) in network.places() {
            places.insert(member.endpoint, Endpoint::from_index(place));
        }
        // SAFETY: only the port gets the reference, and is dropped before the network.
        let lent = unsafe { &*std::ptr::from_ref(&network.network) };
        JointPort { port: NetPort::open(lent, port), network, places }
    }

    fn place(&self, endpoint: Endpoint) -> Endpoint {
        *self.places.get(endpoint).expect("only members are reached through a network")
    }
}

impl Drop for JointPort {
    fn drop(&mut self) {
        self.network.close();
    }
}

fn renumbered(network: &JointNetwork, frame: Frame) -> Frame {
    let sender = network.members[frame.from.index()].as_ref();
    Frame { from: sender.expect("only members send through a network").endpoint, ..frame }
}

impl Transport for JointPort {
    fn longest_body(&self) -> usize {
        self.port.longest_body()
    }

    fn reserve(&mut self, to: Endpoint, body_len: usize) -> Option<Space> {
        self.port.reserve(self.place(to), body_len)
    }

    fn publish(&mut self, to: Endpoint, head_len: usize, body_len: usize) {
        self.port.publish(self.place(to), head_len, body_len);
    }

    unsafe fn publish_body(&mut self, to: Endpoint, space: Space, head_len: usize, body: Body<'_>) {
        // SAFETY: the caller's promise.
        unsafe { self.port.publish_body(self.place(to), space, head_len, body) }
    }

    fn in_flight(&mut self) -> usize {
        self.port.in_flight()
    }

    fn poll(&mut self, listen: bool) -> Option<Queue> {
        self.port.poll(listen)
    }

    fn queues(&mut self) -> Vec<Queue> {
        self.port.queues()
    }

    fn queue_from(&mut self, sender: Endpoint) -> Option<Queue> {
        self.port.queue_from(self.place(sender))
    }

    fn peek(&self, queue: Queue) -> Option<Frame> {
        self.port.peek(queue).map(|frame| renumbered(&self.network, frame))
    }

    fn consume(&mut self, queue: Queue, body_len: usize) {
        self.port.consume(queue, body_len);
    }

    fn release(&mut self, queue: Queue) {
        self.port.release(queue);
    }

    fn unread(&mut self) -> usize {
        self.port.unread()
    }

    unsafe fn inspect(&mut self, see: &mut dyn FnMut(&Frame)) {
        // SAFETY: the caller's promise.
        unsafe { self.port.inspect(&mut |frame| see(&renumbered(&self.network, *frame))) }
    }
}
