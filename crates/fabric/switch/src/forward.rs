//! Moves packets from input buffers to output ports, and discards those that cannot go on.
//!
//! The first packet of every buffer is either being sent or in `waiting`, where the oldest is served
//! first. A packet takes an escape channel only when no adaptive one has room, and then stays on
//! escape channels, so under one table every hop brings it nearer.

use std::collections::VecDeque;

use crate::link::Links;
use crate::{
    Action, Channel, Config, Detector, Discard, Frame, Lane, Mode, Nanos, Packet, Port, Ports,
    Routes, SwitchId,
};

#[derive(Clone, Debug)]
struct Buffer<T> {
    packets: VecDeque<Packet<T>>,
    /// The tail of a packet that has left `packets` still takes a place.
    sending: bool,
    /// The number of the last packet that the other end sent.
    sequence: u32,
}

/// Where the first packet of a buffer is to go.
#[derive(Clone, Copy, Debug)]
enum Way {
    Host,
    Routed {
        adaptive: Ports,
        escape: Ports,
    },
    /// Through any channel with room; if there is none, it is discarded for this reason.
    Astray(Discard),
    Nowhere(Discard),
}

#[derive(Clone, Copy, Debug)]
struct Head {
    input: Channel,
    since: Nanos,
    way: Way,
    /// `next_check` has taken it into account.
    watched: bool,
}

enum Move {
    Wait,
    Take(Channel),
    Discard(Discard),
}

#[derive(Clone, Debug)]
pub(crate) struct Forwarder<T> {
    me: SwitchId,
    config: Config,
    pub links: Links,
    pub routes: Routes,
    /// Switches whose link to this one is down, though the table may still use it.
    pub severed: Vec<SwitchId>,
    /// Forward nothing for now.
    pub stopped: bool,
    pub misrouting: bool,
    /// No packet can be presumed deadlocked before this.
    pub next_check: Option<Nanos>,
    buffers: Vec<Buffer<T>>,
    waiting: Vec<Head>,
    /// For each busy port, the buffer that it sends from.
    sources: Vec<Option<Channel>>,
    random: fastrand::Rng,
}

impl<T> Forwarder<T> {
    pub fn new(me: SwitchId, config: Config) -> Forwarder<T> {
        let mut forwarder = Forwarder {
            me,
            config,
            links: Links::new(&config),
            routes: Routes::default(),
            severed: Vec::new(),
            stopped: false,
            misrouting: false,
            next_check: None,
            buffers: Vec::new(),
            waiting: Vec::new(),
            sources: Vec::new(),
            random: fastrand::Rng::with_seed(me.0.into()),
        };
        forwarder.add_port();
        forwarder
    }

    pub fn add_port(&mut self) {
        self.links.add_port();
        self.sources.push(None);
        let empty = || Buffer { packets: VecDeque::new(), sending: false, sequence: 0 };
        self.buffers.resize_with(self.buffers.len() + self.config.lanes(), empty);
    }

    pub fn accept(&mut self, now: Nanos, input: Channel, packet: Packet<T>) {
        let buffer = self.buffer_mut(input);
        buffer.packets.push_back(packet);
        if buffer.packets.len() == 1 && !buffer.sending {
            self.promote(now, input);
        }
    }

    pub fn note_sequence(&mut self, input: Channel, sequence: u32) {
        self.buffer_mut(input).sequence = sequence;
    }

    /// The tail of a packet has left through `port`.
    pub fn sent(&mut self, now: Nanos, port: Port, actions: &mut Vec<Action<T>>) {
        let Some(input) = self.sources.get_mut(port.index()).and_then(Option::take) else { return };
        self.links.busy.set(port, false);
        self.buffer_mut(input).sending = false;
        self.give_credit(input, actions);
        self.promote(now, input);
    }

    pub fn give_credit(&self, input: Channel, actions: &mut Vec<Action<T>>) {
        if self.links.live.contains(input.port) {
            let (sequence, free) = (self.buffer(input).sequence, self.free(input));
            let frame = Frame::Credit { lane: input.lane, sequence, free };
            actions.push(Action::Send { port: input.port, frame });
        }
    }

    /// Plans every waiting packet afresh, after a change of table, links or phase.
    pub fn replan(&mut self) {
        for position in 0..self.waiting.len() {
            let head = self.waiting[position];
            let way = self.plan(head.input).unwrap_or(head.way);
            self.waiting[position] = Head { way, watched: false, ..head };
        }
    }

    /// Discards all packets but those that the host has yet to inject.
    pub fn flush(&mut self, actions: &mut Vec<Action<T>>) {
        self.waiting.retain(|head| head.input == Channel::HOST);
        for input in self.inputs().filter(|input| input.port != Port::HOST) {
            let packets = std::mem::take(&mut self.buffer_mut(input).packets);
            if !packets.is_empty() {
                let discard = |packet| Action::Discarded { packet, reason: Discard::Flushed };
                actions.extend(packets.into_iter().map(discard));
                self.give_credit(input, actions);
            }
        }
    }

    /// Starts every packet that can go.
    pub fn advance(&mut self, now: Nanos, actions: &mut Vec<Action<T>>) {
        let mut position = 0;
        while let Some(&head) = self.waiting.get(position).filter(|_| !self.stopped) {
            match self.choose(&head) {
                Move::Wait => {
                    if !head.watched {
                        self.waiting[position].watched = true;
                        let due = self.due(now, &head);
                        self.next_check = self.next_check.into_iter().chain(due).min();
                    }
                    position += 1;
                }
                Move::Take(output) => {
                    self.waiting.remove(position);
                    self.start(now, &head, output, actions);
                }
                Move::Discard(reason) => {
                    self.waiting.remove(position);
                    if let Some(packet) = self.buffer_mut(head.input).packets.pop_front() {
                        actions.push(Action::Discarded { packet, reason });
                    }
                    self.give_credit(head.input, actions);
                    self.promote(now, head.input);
                }
            }
        }
    }

    /// The buffer of the oldest packet that is presumed deadlocked.
    pub fn suspect(&self, now: Nanos) -> Option<Channel> {
        let overdue = |head: &&Head| self.due(now, head).is_some_and(|due| due <= now);
        self.waiting.iter().find(overdue).map(|head| head.input)
    }

    /// Recovers from one presumed deadlock at most, since that may free the other suspects.
    pub fn recover(&mut self, now: Nanos, actions: &mut Vec<Action<T>>) {
        let (suspect, way) = (self.suspect(now), self.give_up(Discard::Deadlocked));
        if let Some(head) = self.waiting.iter_mut().find(|head| Some(head.input) == suspect) {
            head.way = way;
            self.advance(now, actions);
        }
        self.next_check = self.waiting.iter().filter_map(|head| self.due(now, head)).min();
    }

    /// The channels that the first packet of a buffer may take, if it has a route and is waiting.
    pub fn wanted(&self, input: Channel) -> Option<impl Iterator<Item = Channel> + use<T>> {
        match self.waiting.iter().find(|head| head.input == input)?.way {
            Way::Routed { adaptive, escape } => Some(self.links.channels(adaptive, escape)),
            _ => None,
        }
    }

    pub fn free(&self, input: Channel) -> u8 {
        let buffer = self.buffer(input);
        let taken = buffer.packets.len() + usize::from(buffer.sending);
        usize::from(self.config.buffer).saturating_sub(taken) as u8
    }

    pub fn packets(&self, input: Channel) -> &VecDeque<Packet<T>> {
        &self.buffer(input).packets
    }

    pub fn inputs(&self) -> impl Iterator<Item = Channel> + use<T> {
        let links = (0..self.sources.len() - 1).map(|nth| Ports::only(Port::of_link(nth)));
        let ports = links.fold(Ports::NONE, |all, port| all | port);
        self.links.channels(ports, ports | Ports::only(Port::HOST))
    }

    fn buffer(&self, input: Channel) -> &Buffer<T> {
        &self.buffers[input.port.index() * self.config.lanes() + input.lane.index()]
    }

    fn buffer_mut(&mut self, input: Channel) -> &mut Buffer<T> {
        &mut self.buffers[input.port.index() * self.config.lanes() + input.lane.index()]
    }

    fn promote(&mut self, now: Nanos, input: Channel) {
        if let Some(way) = self.plan(input) {
            self.waiting.push(Head { input, since: now, way, watched: false });
        }
    }

    /// `None` if the buffer is empty.
    fn plan(&self, input: Channel) -> Option<Way> {
        let destination = self.buffer(input).packets.front()?.destination;
        if destination == self.me {
            return Some(Way::Host);
        }
        let Some(route) = self.routes.to(destination) else {
            return Some(Way::Nowhere(Discard::UnknownDestination));
        };
        let escaped = input.lane == Lane::ESCAPE && input.port != Port::HOST;
        let descended = escaped && self.routes.upward().contains(input.port);
        let escape = if descended { route.descending } else { route.escape };
        if escape.is_empty() {
            return Some(self.give_up(Discard::ForbiddenTurn));
        }
        let may_adapt = !escaped && self.config.adaptive_channels > 0;
        let adaptive = if may_adapt { route.minimal & self.links.live } else { Ports::NONE };
        let escape = escape & self.links.live;
        Some(if !(adaptive | escape).is_empty() {
            Way::Routed { adaptive, escape }
        } else if self.severed.contains(&destination) {
            // Most likely the destination itself is gone, and the packet would circle its place.
            Way::Nowhere(Discard::DeadEnd)
        } else {
            self.give_up(Discard::DeadEnd)
        })
    }

    fn give_up(&self, reason: Discard) -> Way {
        if self.misrouting { Way::Astray(reason) } else { Way::Nowhere(reason) }
    }

    fn choose(&mut self, head: &Head) -> Move {
        let Links { adaptive_room, escape_room, busy, .. } = self.links;
        let (adaptive, escape) = match head.way {
            Way::Host if busy.contains(Port::HOST) => return Move::Wait,
            Way::Host => return Move::Take(Channel::HOST),
            Way::Nowhere(reason) => return Move::Discard(reason),
            Way::Routed { adaptive, escape } => (adaptive & adaptive_room, escape & escape_room),
            Way::Astray(reason) => {
                let free = adaptive_room | escape_room;
                if free.is_empty() {
                    return Move::Discard(reason);
                }
                // Back where it came from only if there is no other way.
                let onward = (free - Ports::only(head.input.port)).or_else(free);
                (onward & adaptive_room, onward & escape_room)
            }
        };
        let open = adaptive.or_else(escape) - busy;
        let port = match self.config.steady && matches!(head.way, Way::Routed { .. }) {
            true => {
                self.packets(head.input).front().and_then(|first| open.steady(first.destination))
            }
            false => open.choose(&mut self.random),
        };
        match port {
            None => Move::Wait,
            Some(port) if adaptive.is_empty() => Move::Take(Channel { port, lane: Lane::ESCAPE }),
            Some(port) => Move::Take(Channel { port, lane: self.links.roomiest_adaptive(port) }),
        }
    }

    fn start(&mut self, now: Nanos, head: &Head, output: Channel, actions: &mut Vec<Action<T>>) {
        let buffer = self.buffer_mut(head.input);
        let Some(mut packet) = buffer.packets.pop_front() else { return };
        buffer.sending = true;
        let Channel { port, lane } = output;
        self.links.busy.set(port, true);
        self.sources[port.index()] = Some(head.input);
        if port == Port::HOST {
            return actions.push(Action::Deliver(packet));
        }
        packet.misrouted |= matches!(head.way, Way::Astray(_));
        let sequence = self.links.spend(now, output);
        actions.push(Action::Send { port, frame: Frame::Data { lane, sequence, packet } });
    }

    /// The soonest that a packet can be presumed deadlocked. Never, if it holds no buffer of the
    /// network or needs none, or if reconfiguration is static: then a long wait is no sign of deadlock.
    fn due(&self, now: Nanos, head: &Head) -> Option<Nanos> {
        let Way::Routed { adaptive, escape } = head.way else { return None };
        if head.input == Channel::HOST || self.stopped || self.config.mode == Mode::Static {
            return None;
        }
        let links = &self.links;
        let room = adaptive & links.adaptive_room | escape & links.escape_room;
        let since = match self.config.detector {
            Detector::Timeout => head.since,
            Detector::InactiveChannels if !room.is_empty() => now,
            Detector::InactiveChannels => {
                links.channels(adaptive, escape).map(|channel| links.last_active(channel)).max()?
            }
        };
        Some(since.saturating_add(self.config.threshold))
    }
}
