//! The direct path to one other host, which is watched, and may also be a link of the switch.

use pmrt_job::addresses::MAX_ADDRESSES;
use pmrt_switch::{Hello, LinkState, LinkWatch, Nanos, Port};

use crate::keep_alive::KeepAlive;
use crate::message::{Fragmenter, Greeting, Reassembler};
use crate::node::{BUFFER, LANES, MILLISECOND};
use crate::status::LinkCounters;

/// How long a path that was not watched before is presumed to work.
const TRIAL: Nanos = 100 * MILLISECOND;
/// How long a watch goes on after it was last of use.
const LAPSE: Nanos = 5000 * MILLISECOND;
/// And after the other end last said that it was.
const COURTESY: Nanos = 1000 * MILLISECOND;
/// Room that a neighbour does not know of is announced once it is this much, or when it asks.
const CREDIT_STEP: u32 = BUFFER as u32 / 4;

pub struct Peer {
    pub watch: LinkWatch,
    /// Present if it is a link at this end.
    pub port: Option<Port>,
    /// Whether it is one at the other.
    pub is_link_there: bool,
    /// Whether the switch has been told that the link is up.
    pub is_joined: bool,
    pub fragmenter: Fragmenter,
    pub reassembler: Reassembler,
    pub counters: LinkCounters,
    /// Which of its addresses it has last heard us on, and whether it still did when it last spoke.
    pub path: u8,
    is_heard: bool,
    /// Until when we count as hearing it on each of its paths.
    heard_until: [Nanos; MAX_ADDRESSES],
    trial_until: Nanos,
    wanted_until: Nanos,
    asked_until: Nanos,
    /// For each lane, the last packet for which it was told of room.
    granted: [u32; LANES],
}

impl Peer {
    pub fn new(now: Nanos, keep_alive: &KeepAlive) -> Peer {
        Peer {
            watch: LinkWatch::new(keep_alive.config(), now),
            port: None,
            is_link_there: false,
            is_joined: false,
            fragmenter: Fragmenter::default(),
            reassembler: Reassembler::default(),
            counters: LinkCounters::default(),
            path: 0,
            is_heard: false,
            heard_until: [0; MAX_ADDRESSES],
            trial_until: now + TRIAL,
            wanted_until: 0,
            asked_until: 0,
            granted: [BUFFER.into(); LANES],
        }
    }

    pub fn want(&mut self, now: Nanos) {
        self.wanted_until = now + LAPSE;
    }

    pub fn has_lapsed(&self, now: Nanos) -> bool {
        !self.is_wanted(now) && self.asked_until <= now
    }

    /// From now on only the watch says whether the path works.
    pub fn end_trial(&mut self) {
        self.trial_until = 0;
    }

    pub fn works(&self, now: Nanos) -> bool {
        self.watch.is_up() || now < self.trial_until
    }

    /// The address to greet. `None` if that is in doubt, and all are to be tried.
    pub fn sure_path(&self, now: Nanos) -> Option<u8> {
        (self.is_heard && self.heard_until.iter().any(|&until| now < until)).then_some(self.path)
    }

    pub fn greeting(&self, now: Nanos, hello: Hello, keep_alive: &KeepAlive) -> Greeting {
        let heard_on = self.heard_until.iter().position(|&until| now < until);
        Greeting {
            hello,
            heard_on: heard_on.map(|path| path as u8),
            is_wanted: self.is_wanted(now),
            is_link: self.port.is_some(),
            fast_for: keep_alive.fast_for(now),
        }
    }

    /// Takes all but the hello, which is for the watch.
    pub fn hear(&mut self, now: Nanos, path: u8, greeting: &Greeting, keep_alive: &KeepAlive) {
        if let Some(until) = self.heard_until.get_mut(usize::from(path)) {
            // Shorter than the silence that fails a link, so that a second network can step in before.
            *until = now + keep_alive.config().interval * 3 / 2;
        }
        self.path = greeting.heard_on.unwrap_or(self.path);
        self.is_heard = greeting.heard_on.is_some();
        self.is_link_there |= greeting.is_link;
        if greeting.is_wanted {
            self.asked_until = now + COURTESY;
        }
    }

    /// Whether a credit is worth a datagram. If so, it counts as sent.
    pub fn grants(&mut self, lane: u8, sequence: u32, free: u8, is_asked: bool) -> bool {
        let (known, limit) =
            (&mut self.granted[usize::from(lane)], sequence.wrapping_add(free.into()));
        let is_due = is_asked || limit.wrapping_sub(*known) >= CREDIT_STEP;
        if is_due {
            *known = limit;
        }
        is_due
    }

    fn is_wanted(&self, now: Nanos) -> bool {
        self.port.is_some() || self.watch.state() == LinkState::Drained || now < self.wanted_until
    }
}
