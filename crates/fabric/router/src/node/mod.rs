//! One host's switch, its watches, and the hosts to which its ranks must take a detour.
//!
//! A detour is taken only where the direct path does not work and the map has another way. So a switch
//! that is mistaken, starved or dead leaves a job no worse off than it would be without one.

mod frames;

use std::collections::BTreeMap;

use pmrt_job::traffic::HostSet;
use pmrt_switch::{
    Event, LinkState, LinkWatch, Nanos, Phase, Port, Switch, SwitchId, WatchAction, WatchConfig,
};

use crate::cabling::Cabling;
use crate::keep_alive::KeepAlive;
use crate::message::{Greeting, Message};
use crate::peer::Peer;
use crate::status::{Counters, LinkStatus, RouteStatus, Status};
use frames::{CONFIG, Routed};

pub const MILLISECOND: Nanos = 1_000_000;
pub const LANES: usize = 4;
/// Datagrams that a virtual channel holds.
pub const BUFFER: u8 = 64;
/// While hosts are missing from the map, so many of them are tried directly at this interval.
const SEARCH: (usize, Nanos) = (8, 500 * MILLISECOND);

/// What the node's driver has to do.
pub enum Output {
    /// Without a `path`, to all addresses of that host.
    Send { to: SwitchId, path: Option<u8>, message: Message, payload: Vec<u8> },
    /// To the rank or post on this host that its header names.
    Deliver(Vec<u8>),
}

pub struct Node {
    me: SwitchId,
    hosts: usize,
    switch: Switch<Routed>,
    /// In the order of their ports.
    links: Vec<SwitchId>,
    peers: BTreeMap<SwitchId, Peer>,
    /// The hosts to which there is no direct path. `None` in an open network.
    beyond: Option<HostSet>,
    detours: HostSet,
    keep_alive: KeepAlive,
    /// Whether a new map has come since the detours were last handed out.
    has_new_map: bool,
    /// When to look for hosts that are missing, and the last that was looked for.
    search: (Option<Nanos>, usize),
    counters: Counters,
    is_over: bool,
    pub outputs: Vec<Output>,
}

impl Node {
    pub fn new(host: usize, hosts: usize, cabling: &Cabling) -> Node {
        let (me, neighbours) = (SwitchId(host as u16), cabling.neighbours(host, hosts));
        let mut beyond = HostSet::default();
        for other in (0..hosts).filter(|&other| other != host) {
            beyond.set(other, !neighbours.contains(&SwitchId(other as u16)));
        }
        let beyond = matches!(cabling, Cabling::Fixed(_)).then_some(beyond);
        let keep_alive = KeepAlive::new();
        let mut node = Node {
            me,
            hosts,
            switch: Switch::new(me, CONFIG),
            links: Vec::new(),
            peers: neighbours.iter().map(|&id| (id, Peer::new(0, &keep_alive))).collect(),
            beyond,
            detours: beyond.unwrap_or_default(),
            keep_alive,
            has_new_map: false,
            search: (None, host),
            counters: Counters::default(),
            is_over: false,
            outputs: Vec::new(),
        };
        neighbours.into_iter().for_each(|id| node.link(id));
        node
    }

    pub fn links(&self) -> &[SwitchId] {
        &self.links
    }

    pub fn detours(&self) -> &HostSet {
        &self.detours
    }

    /// The hosts on the map, this one included.
    pub fn reachable(&self) -> Vec<usize> {
        self.switch.map().members.iter().map(|member| member.id.index()).collect()
    }

    /// Whether some host has said that the job has ended.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    /// When [`Node::tick`] is due.
    pub fn deadline(&self) -> Option<Nanos> {
        self.peers.values().map(|peer| peer.watch.deadline()).chain(self.switch.deadline()).min()
    }

    /// Whether [`Node::note_talk`] is soon going to be urgent, since ticks will be rare.
    pub fn is_slowing(&self, now: Nanos) -> bool {
        self.keep_alive.is_slowing(now)
    }

    /// A rank has sent something to `host`.
    pub fn note_talk(&mut self, now: Nanos, host: usize) {
        self.keep_alive.speed_up(now);
        self.adjust_interval(now);
        self.want(now, host);
    }

    /// A datagram has come from `host` by a detour, so the answers had better take one too.
    pub fn note_detour_from(&mut self, now: Nanos, host: usize) {
        if let Some(peer) = self.peer(now, host) {
            peer.want(now);
            peer.end_trial();
        }
    }

    pub fn tick(&mut self, now: Nanos) {
        self.peers.retain(|_, peer| !peer.has_lapsed(now));
        self.adjust_interval(now);
        self.search(now);
        let due = self.peers.iter().filter(|(_, peer)| peer.watch.deadline() <= now);
        for id in Vec::from_iter(due.map(|(&id, _)| id)) {
            self.watch(now, id, |watch, actions| watch.poll(now, actions));
        }
        if self.switch.deadline().is_some_and(|due| due <= now) {
            self.tell(now, Event::Timer);
        }
    }

    /// Call it after each batch of events. Returns whether ranks have to be told of the detours again.
    pub fn review(&mut self, now: Nanos) -> bool {
        self.adjust_interval(now);
        // Damping must not keep the network in pieces.
        while let Some(id) = self.peers.iter().find_map(|(&id, peer)| {
            (peer.watch.state() == LinkState::Damped && !self.is_on_map(id)).then_some(id)
        }) {
            self.watch(now, id, |watch, actions| watch.pardon(now, actions));
        }
        let mut detours = self.beyond.unwrap_or_default();
        for (&id, _) in self.peers.iter().filter(|(_, peer)| !peer.works(now)) {
            detours.set(id.index(), self.is_on_map(id));
        }
        let before = std::mem::replace(&mut self.detours, detours);
        let has_changed = before != detours;
        for host in (0..self.hosts)
            .filter(|&host| has_changed && before.contains(host) != detours.contains(host))
        {
            let way =
                if detours.contains(host) { "takes a detour" } else { "takes the direct path" };
            log::debug!(target: "fabric", "traffic from host {} to host {host} {way}", self.me.index());
        }
        std::mem::take(&mut self.has_new_map) && detours != HostSet::default() || has_changed
    }

    /// Takes the direct path to `host` out of use, or back.
    pub fn drain(&mut self, now: Nanos, host: usize, is_drained: bool) {
        if let Some(peer) = self.peer(now, host) {
            peer.want(now);
            if is_drained {
                peer.end_trial();
            }
            self.watch(now, SwitchId(host as u16), |watch, actions| {
                watch.set_drained(now, is_drained, actions);
            });
        }
    }

    /// Tells all hosts that the job has ended. Each passes that on before it leaves, so that the word
    /// gets to those that depend on it.
    pub fn end(&mut self) {
        if !std::mem::replace(&mut self.is_over, true) {
            // Nobody will be there to say it again.
            for &to in self.links.iter().cycle().take(2 * self.links.len()) {
                let (path, message) = (Some(self.peers[&to].path), Message::Over);
                self.outputs.push(Output::Send { to, path, message, payload: Vec::new() });
            }
        }
    }

    pub fn status(&self) -> Status {
        let (map, distances) = (self.switch.map(), self.switch.map().distances(self.me));
        let link = |(to, peer): (&SwitchId, &Peer)| LinkStatus {
            to: to.index(),
            state: peer.watch.state(),
            forwards: peer.port.is_some(),
            counters: peer.counters,
        };
        let detour = |to: usize| {
            let id = SwitchId(to as u16);
            let port = self.switch.routes().to(id)?.minimal.steady(id)?;
            Some(RouteStatus { to, via: self.beside(port).index(), hops: *distances.get(&id)? })
        };
        Status {
            host: self.me.index(),
            epoch: map.epoch.number,
            root: map.epoch.root.index(),
            reachable: self.reachable(),
            is_reconfiguring: self.switch.phase() != Phase::Settled,
            is_cabled: self.beyond.is_some(),
            links: self.peers.iter().map(link).collect(),
            detours: self.detours.iter().filter_map(detour).collect(),
            counters: self.counters,
        }
    }

    fn is_on_map(&self, id: SwitchId) -> bool {
        self.switch.map().member(id).is_some()
    }

    fn beside(&self, port: Port) -> SwitchId {
        self.links[port.index() - 1]
    }

    /// The watch on the path to `host`, which is begun if need be. `None` if there is no such path.
    fn peer(&mut self, now: Nanos, host: usize) -> Option<&mut Peer> {
        let is_beyond = self.beyond.is_some_and(|beyond| beyond.contains(host));
        (host < self.hosts && host != self.me.index() && !is_beyond).then(|| {
            self.peers
                .entry(SwitchId(host as u16))
                .or_insert_with(|| Peer::new(now, &self.keep_alive))
        })
    }

    /// Has the direct path to a host watched for a while.
    fn want(&mut self, now: Nanos, host: usize) {
        self.peer(now, host).into_iter().for_each(|peer| peer.want(now));
    }

    fn adjust_interval(&mut self, now: Nanos) {
        if let Some(WatchConfig { interval, silence, .. }) = self.keep_alive.change(now) {
            self.peers.values_mut().for_each(|peer| peer.watch.set_pace(now, interval, silence));
        }
    }

    /// Makes a watched path a link, if a port is left.
    fn link(&mut self, id: SwitchId) {
        if let Some(peer) = self.peers.get_mut(&id).filter(|peer| peer.port.is_none()) {
            peer.port = self.switch.connect(id);
            self.links.extend(peer.port.map(|_| id));
        }
    }

    /// The links of an open network are few of its paths, so hosts that they miss may yet be in reach.
    fn search(&mut self, now: Nanos) {
        let (count, interval) = SEARCH;
        if self.beyond.is_some() || self.switch.map().members.len() >= self.hosts {
            return self.search.0 = None;
        }
        if now < *self.search.0.get_or_insert(now + interval) {
            return;
        }
        self.search.0 = Some(now + interval);
        let is_bridge = |&(&id, peer): &(&SwitchId, &Peer)| {
            peer.watch.is_up() && peer.port.is_none() && !self.is_on_map(id)
        };
        if let Some((&id, _)) = self.peers.iter().find(is_bridge) {
            self.link(id);
        }
        let onward = (1..=self.hosts).map(|step| (self.search.1 + step) % self.hosts);
        let missing = onward.filter(|&host| !self.is_on_map(SwitchId(host as u16)));
        for host in Vec::from_iter(missing.take(count)) {
            self.want(now, host);
            self.search.1 = host;
        }
    }

    fn greeted(&mut self, now: Nanos, from: SwitchId, path: u8, greeting: Greeting) {
        self.keep_alive.follow(now, greeting.fast_for);
        self.adjust_interval(now);
        let keep_alive = self.keep_alive;
        if (greeting.is_wanted || self.peers.contains_key(&from))
            && let Some(peer) = self.peer(now, from.index())
        {
            peer.hear(now, path, &greeting, &keep_alive);
            if greeting.is_link {
                self.link(from);
            }
            self.watch(now, from, |watch, actions| watch.receive(now, greeting.hello, actions));
        }
    }

    fn watch(
        &mut self,
        now: Nanos,
        to: SwitchId,
        call: impl FnOnce(&mut LinkWatch, &mut Vec<WatchAction>),
    ) {
        let Some(peer) = self.peers.get_mut(&to) else { return };
        let (mut actions, mut changes) = (Vec::new(), Vec::new());
        let before = peer.watch.state();
        call(&mut peer.watch, &mut actions);
        if peer.watch.state() != before {
            let (from, to, state) = (self.me.index(), to.index(), peer.watch.state());
            log::debug!(target: "fabric", "the link from host {from} to host {to} is {state:?}");
        }
        for action in actions {
            match action {
                WatchAction::Send(hello) => {
                    let message = Message::Greeting(peer.greeting(now, hello, &self.keep_alive));
                    self.outputs.push(Output::Send {
                        to,
                        path: peer.sure_path(now),
                        message,
                        payload: Vec::new(),
                    });
                }
                WatchAction::Up => peer.end_trial(),
                WatchAction::Down => {
                    // The other end may have yet to notice, and the new map waits for that.
                    self.keep_alive.speed_up(now);
                    peer.counters.failures += u64::from(peer.watch.state() != LinkState::Drained);
                    peer.is_joined = false;
                    changes.extend(peer.port.map(Event::LinkDown));
                }
            }
        }
        if peer.watch.is_up() && peer.is_link_there && peer.port.is_some() && !peer.is_joined {
            peer.is_joined = true;
            changes.extend(peer.port.map(Event::LinkUp));
        }
        changes.into_iter().for_each(|change| self.tell(now, change));
    }
}
