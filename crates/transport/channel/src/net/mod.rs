//! The transport over UDP, TCP or libfabric, and who drives its sockets.
//!
//! All ports share one connection to each peer. A thread that waits for a remote peer reads the
//! sockets itself. The *network thread* checks on it once a tick, and takes over when the
//! application computes, sleeps or waits only for its own host: it then acknowledges, sends again,
//! queues frames and rings the rank's bell, and costs nothing while nothing is on its way.

mod arrivals;
mod connections;
mod inflow;
pub mod joint;
mod landing;
pub mod ofi;
mod port;
mod record;
mod relay;

use crate::Fatal;
use crate::endpoint::Endpoint;
use crate::interface::Port;
pub use connections::{Connections, Offsets};
use parking_lot::Mutex;
use pmrt_base::settings;
use pmrt_job::addresses::AddressTable;
use pmrt_job::{Doorbell, JobBlock, RankCell};
use pmrt_net::{Alarm, Exchange};
pub use port::NetPort;
use relay::Relay;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

/// How long frames that wait for company can be held up by an application that computes.
const TICK: Duration = Duration::from_millis(1);
/// The same for answers. Each tick takes a rank's CPU for as long as two messages do.
const IDLE_TICK: Duration = Duration::from_millis(4);
/// The same while another thread takes in all that arrives, and leaves only the timers.
const SLOW_TICK: Duration = Duration::from_millis(8);

/// What the network thread is doing.
#[derive(Clone, Copy)]
enum Duty {
    /// It will look within a tick.
    Ticking,
    /// It will look when something arrives, or at this time.
    Watching(Option<Instant>),
    /// It is about to look.
    Called,
}

struct State<C> {
    relay: Relay<C>,
    duty: Duty,
}

/// What a thread can learn without the lock.
#[derive(Default)]
struct Flags {
    /// A bit for each port that has frames to take.
    waiting: AtomicU32,
    /// Frames may be waiting for company.
    holding: AtomicBool,
    /// Some have, since the network thread last checked.
    has_held: AtomicBool,
    /// It found that none had, and so takes its time.
    is_dozing: AtomicBool,
    /// Frames wait for a window to open, which only reading the sockets will show.
    backlogged: AtomicBool,
    /// Datagrams have come, which is progress even if they end no wait.
    stirred: AtomicBool,
    /// The application has read the sockets.
    listened: AtomicBool,
    /// The same, since the network thread last checked.
    attended: AtomicBool,
    /// The same, since it last yielded its CPU.
    was_polling: AtomicBool,
    /// It will read them as soon as it has a CPU again.
    is_yielding: AtomicBool,
    has_reader: AtomicBool,
}

pub struct Network<C = Exchange<'static>> {
    block: &'static JobBlock,
    cell: &'static RankCell,
    bell: &'static Doorbell,
    window: u64,
    state: Mutex<State<C>>,
    flags: &'static Flags,
    alarm: Alarm,
}

impl Network {
    /// Opens the sockets of rank `rank`. The caller has a thread run [`Network::serve`].
    pub fn open(
        block: &'static JobBlock,
        table: &'static AddressTable,
        rank: usize,
        fatal: Fatal,
    ) -> io::Result<&'static Network> {
        let exchange = Exchange::open(table, rank, &block.rank(rank).traffic)?;
        let exchange =
            if settings::ENCRYPTION.is_on() { exchange } else { exchange.in_the_clear() };
        let (transport, port) = (table.transport, table.ranks[rank].port);
        let encryption = settings::ENCRYPTION.raw();
        log::debug!(target: "transport", "listening on {transport} port {port}, encryption {encryption}");
        Network::over(exchange, block, rank, fatal)
    }
}

impl<C: Connections> Network<C> {
    fn over(
        connections: C,
        block: &'static JobBlock,
        rank: usize,
        fatal: Fatal,
    ) -> io::Result<&'static Self> {
        let bell = &block.rank(rank).door.bell;
        Ok(Box::leak(Box::new(Network::new(connections, block, rank, bell, fatal)?)))
    }

    fn new(
        connections: C,
        block: &'static JobBlock,
        rank: usize,
        bell: &'static Doorbell,
        fatal: Fatal,
    ) -> io::Result<Self> {
        let (cell, flags) = (block.rank(rank), &*Box::leak(Box::<Flags>::default()));
        let relay = Relay::new(block, rank, bell, connections, flags, fatal);
        Ok(Network {
            block,
            cell,
            bell,
            window: port::window(block),
            state: Mutex::new(State { relay, duty: Duty::Called }),
            flags,
            alarm: Alarm::new()?,
        })
    }

    /// The network thread.
    pub fn serve(&self) -> ! {
        self.serve_until(&AtomicBool::new(false));
        unreachable!("nothing closes a job's network")
    }

    /// Whoever sets the flag then rings the alarm.
    fn serve_until(&self, is_closed: &AtomicBool) {
        while !is_closed.load(Ordering::Acquire) {
            // Once the process exits, libfabric is used only for an exit handler that waits in MPI.
            let rest = pmrt_ofi::unless_exiting(|| self.stand_in())
                .or_else(|| self.is_unattended().then(|| self.stand_in()));
            let (watched, mut limit) = rest.unwrap_or((None, Some(TICK)));
            // The lock is left alone while the application does all that there is to do.
            while !self.alarm.sleep(watched, limit)
                && watched.is_none()
                && !self.is_holding()
                && !self.is_backlogged()
                && self.is_attended()
            {
                limit = Some(self.tick());
            }
        }
    }

    /// How long the network thread leaves the sockets to an application that reads them.
    fn tick(&self) -> Duration {
        let is_busy = take(&self.flags.has_held) || self.is_backlogged();
        let has_reader = C::HAS_PLAIN_DESCRIPTOR && self.has_reader();
        self.flags.is_dozing.store(!is_busy && !has_reader, Ordering::Relaxed);
        match (has_reader, is_busy) {
            (true, _) => SLOW_TICK,
            (false, true) => TICK,
            (false, false) => IDLE_TICK,
        }
    }

    /// One turn of the network thread. Returns what it is to sleep on, and for how long at most.
    fn stand_in(&self) -> (Option<RawFd>, Option<Duration>) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let attended = self.is_attended();
        if self.block.gate().is_held() {
            state.relay.hurry(now);
        }
        state.relay.turn(now, true);
        let (duty, watched, limit) = if attended {
            (Duty::Ticking, None, Some(self.tick()))
        } else {
            let until = state.relay.before_sleep(now);
            let limit = until.map(|until| until - now);
            (Duty::Watching(until), Some(state.relay.as_raw_fd()), limit)
        };
        state.duty = duty;
        (watched, limit)
    }

    /// Has `listener` called for each frame of `port`, by whichever thread brings that in.
    pub fn on_frame(&self, port: Port, listener: fn()) {
        self.state.lock().relay.arrivals.listeners[port.index()] = Some(listener);
    }

    /// Says whether some thread polls a port whenever [`Network::as_raw_fd`] is readable.
    pub fn set_has_reader(&self, has_reader: bool) {
        self.flags.has_reader.store(has_reader, Ordering::Relaxed);
    }

    pub(crate) fn has_reader(&self) -> bool {
        self.flags.has_reader.load(Ordering::Relaxed)
    }

    /// It is readable when a poll that listens would find something.
    pub fn as_raw_fd(&self) -> RawFd {
        self.state.lock().relay.as_raw_fd()
    }

    /// Whether all that was sent has arrived, or never can. The rank's bell rings when it has.
    pub fn is_drained(&self) -> bool {
        self.look(true, Relay::await_arrival);
        self.cell.traffic.is_drained()
    }

    /// For a thread that is about to park: lets the network drain as fast as it can.
    pub fn drain(&self) {
        self.with_relay(|relay, now| {
            relay.hurry(now);
            relay.turn(now, true);
        });
    }

    pub fn say_goodbye(&self) {
        self.with_relay(Relay::say_goodbye);
    }

    pub fn has_left(&self, peer: Endpoint) -> bool {
        self.state.lock().relay.has_left(peer.index())
    }

    /// Whether datagrams have come since this was last asked.
    pub fn was_stirred(&self) -> bool {
        take(&self.flags.stirred)
    }

    /// Whether the application has read the sockets since this was last asked.
    pub fn was_listened_to(&self) -> bool {
        take(&self.flags.listened)
    }

    pub fn yield_now(&self) {
        self.flags.is_yielding.store(take(&self.flags.was_polling), Ordering::Relaxed);
        std::thread::yield_now();
        self.flags.is_yielding.store(false, Ordering::Relaxed);
    }

    #[inline]
    fn has_frames(&self, port: Port) -> bool {
        self.flags.waiting.load(Ordering::Acquire) & 1 << port.index() != 0
    }

    #[inline]
    fn is_holding(&self) -> bool {
        self.flags.holding.load(Ordering::Relaxed)
    }

    #[inline]
    fn is_backlogged(&self) -> bool {
        self.flags.backlogged.load(Ordering::Relaxed)
    }

    /// How many frames of `port` are not known to have arrived. The rank's bell rings when that falls.
    fn in_flight(&self, port: Port) -> usize {
        self.with_relay(Relay::hurry);
        self.look(true, |relay| {
            relay.await_arrival();
            relay.in_flight(port)
        })
    }

    /// Sends what is due, reads the sockets if it is to `listen`, and then runs `action`.
    fn look<T>(&self, listen: bool, action: impl FnOnce(&mut Relay<C>) -> T) -> T {
        self.with_relay(|relay, now| {
            relay.turns = relay.turns.wrapping_add(1);
            if listen {
                self.flags.attended.store(true, Ordering::Relaxed);
                self.flags.listened.store(true, Ordering::Relaxed);
                self.flags.was_polling.store(true, Ordering::Relaxed);
            }
            if relay.turn(now, listen) {
                self.flags.stirred.store(true, Ordering::Relaxed);
            }
            action(relay)
        })
    }

    /// Afterwards it calls the network thread, if that would otherwise look too late.
    fn with_relay<T>(&self, action: impl FnOnce(&mut Relay<C>, Instant) -> T) -> T {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let outcome = action(&mut state.relay, now);
        let too_late = match state.duty {
            Duty::Ticking => {
                self.is_unattended()
                    || (self.flags.has_held.load(Ordering::Relaxed) && take(&self.flags.is_dozing))
            }
            Duty::Watching(until) => state
                .relay
                .deadline(now)
                .is_some_and(|due| until.is_none_or(|until| due + TICK < until)),
            Duty::Called => false,
        };
        if too_late {
            state.duty = Duty::Called;
            drop(state);
            self.alarm.ring();
        }
        outcome
    }

    /// Whether the application has read the sockets since this was last asked, and will go on.
    fn is_attended(&self) -> bool {
        (take(&self.flags.attended) || self.flags.is_yielding.load(Ordering::Relaxed))
            && !self.is_unattended()
    }

    /// Whether the application's threads are going to sleep or to park.
    fn is_unattended(&self) -> bool {
        self.bell.is_armed() || self.block.gate().is_held()
    }
}

fn take(flag: &AtomicBool) -> bool {
    flag.load(Ordering::Relaxed) && flag.swap(false, Ordering::Relaxed)
}
