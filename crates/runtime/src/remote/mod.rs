//! Channels to ranks with which this one shares no memory, and who drives them.
//!
//! A thread that looks for messages drives the sockets itself. A quiet thread glances at it once a
//! tick, and takes the watch when the application computes or sleeps: it then acknowledges, sends
//! again, fills the rings and rings the rank's bell, and costs nothing while nothing is on its way.

mod lanes;
mod newcomers;
mod record;
mod relay;

use crate::layout::Port;
use crate::ring::{Position, Producer, Ring};
use parking_lot::Mutex;
use pmrt_job::addresses::AddressTable;
use pmrt_job::{Doorbell, JobBlock, RankCell};
use pmrt_net::{Alarm, Exchange};
use relay::Relay;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How long frames that wait for company, and answers, can be held up by an application that computes.
const TICK: Duration = Duration::from_millis(1);

/// The same beside a lookout, which takes in all that arrives and leaves only the timers.
const SLOW_TICK: Duration = Duration::from_millis(8);

/// What the quiet thread is doing.
#[derive(Clone, Copy)]
enum Post {
    /// It will look within a tick.
    Ticking,
    /// It will look when something arrives, or at this time.
    Watching(Option<Instant>),
    /// It is about to look.
    Called,
}

struct State {
    relay: Relay,
    post: Post,
}

pub(crate) struct Network {
    block: &'static JobBlock,
    cell: &'static RankCell,
    armed_bell: Doorbell,
    state: Mutex<State>,
    alarm: Alarm,
    /// Set when datagrams have come, which is progress even if they end no wait.
    stirred: AtomicBool,
}

impl Network {
    pub fn start(
        block: &'static JobBlock,
        address_table: &'static AddressTable,
        rank: usize,
    ) -> io::Result<&'static Network> {
        let cell = block.rank(rank);
        let relay = Relay::new(block, rank, Exchange::open(address_table, rank, &cell.traffic)?);
        let network = &*Box::leak(Box::new(Network {
            block,
            cell,
            armed_bell: Doorbell::default(),
            state: Mutex::new(State { relay, post: Post::Called }),
            alarm: Alarm::new()?,
            stirred: AtomicBool::new(false),
        }));
        network.armed_bell.arm();
        crate::thread::spawn_quiet("pmrt-network", || network.keep_watch())?;
        Ok(network)
    }

    /// A bell that stays armed, to stand for a remote rank's.
    pub fn armed_bell(&self) -> &Doorbell {
        &self.armed_bell
    }

    /// The ring to `to`, which is asked for once.
    pub fn connect(&self, port: Port, to: usize) -> Producer {
        self.state.lock().relay.connect(port, to)
    }

    /// Sends the frame that was just published in the ring to `to`.
    pub fn send(&self, port: Port, to: usize) {
        self.with_relay(|relay, now| relay.send(port, to, now));
    }

    pub fn give_room(&self, port: Port, sender: usize, released: Position) {
        self.with_relay(|relay, now| relay.give_room(port, sender, released, now));
    }

    /// A look for messages. Unless it is to `listen` it only sends. `adopt` gets each new ring of `port`,
    /// with its sender.
    pub fn look(&self, port: Port, listen: bool, mut adopt: impl FnMut(usize, Ring)) {
        self.with_relay(|relay, now| {
            self.turn(relay, now, listen);
            let newcomers = relay.newcomers.extract_if(.., |newcomer| newcomer.0 == port);
            newcomers.for_each(|(_, sender, ring)| adopt(sender, ring));
        });
    }

    /// How many frames of `port` are not known to have arrived. The rank's bell rings when that falls.
    pub fn on_their_way(&self, port: Port) -> usize {
        self.with_relay(|relay, now| {
            relay.hurry(now);
            self.turn(relay, now, true);
            relay.await_arrival();
            relay.on_their_way(port)
        })
    }

    /// Whether all that was sent has arrived, or never can. The rank's bell rings when it has.
    pub fn is_drained(&self) -> bool {
        self.with_relay(|relay, now| {
            self.turn(relay, now, true);
            relay.await_arrival();
        });
        self.cell.traffic.is_drained()
    }

    /// It is readable when a look would find something.
    pub fn as_raw_fd(&self) -> std::os::fd::RawFd {
        self.state.lock().relay.as_raw_fd()
    }

    pub fn say_goodbye(&self) {
        self.with_relay(Relay::say_goodbye);
    }

    pub fn has_left(&self, peer: usize) -> bool {
        self.state.lock().relay.has_left(peer)
    }

    /// For a thread that is about to park: lets the network drain as fast as it can.
    pub fn drain(&self) {
        self.with_relay(|relay, now| {
            relay.hurry(now);
            relay.turn(now, true);
        });
    }

    /// Whether datagrams have come since this was last asked.
    pub fn was_stirred(&self) -> bool {
        self.stirred.load(Ordering::Relaxed) && self.stirred.swap(false, Ordering::Relaxed)
    }

    fn turn(&self, relay: &mut Relay, now: Instant, listen: bool) {
        relay.looks = relay.looks.wrapping_add(1);
        if relay.turn(now, listen) {
            self.stirred.store(true, Ordering::Relaxed);
        }
    }

    /// Afterwards it calls the quiet thread, if that would otherwise look too late.
    fn with_relay<T>(&self, action: impl FnOnce(&mut Relay, Instant) -> T) -> T {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let outcome = action(&mut state.relay, now);
        let too_late = match state.post {
            Post::Ticking => self.is_unattended(),
            Post::Watching(until) => state
                .relay
                .deadline(now)
                .is_some_and(|due| until.is_none_or(|until| due + TICK < until)),
            Post::Called => false,
        };
        if too_late {
            state.post = Post::Called;
            drop(state);
            self.alarm.ring();
        }
        outcome
    }

    /// Whether the application's threads are going to sleep or to park.
    fn is_unattended(&self) -> bool {
        self.cell.door.bell.is_armed() || self.block.gate().is_held()
    }

    fn keep_watch(&self) {
        let mut looks = 0;
        loop {
            let (mut state, now) = (self.state.lock(), Instant::now());
            let attended =
                std::mem::replace(&mut looks, state.relay.looks) != looks && !self.is_unattended();
            if self.block.gate().is_held() {
                state.relay.hurry(now);
            }
            state.relay.turn(now, true);
            let (post, watched, limit) = if attended {
                let tick = if crate::service::has_lookout() { SLOW_TICK } else { TICK };
                (Post::Ticking, None, Some(tick))
            } else {
                let until = state.relay.deadline(now);
                (
                    Post::Watching(until),
                    Some(state.relay.as_raw_fd()),
                    until.map(|until| until - now),
                )
            };
            state.post = post;
            drop(state);
            self.alarm.sleep(watched, limit);
        }
    }
}
