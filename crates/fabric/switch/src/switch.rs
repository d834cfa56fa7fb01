//! The switch as its driver sees it: events in, actions out.
//!
//! Every packet handed in comes out exactly once: sent on, delivered or discarded.

use std::sync::Arc;

use crate::forward::Forwarder;
use crate::reconfigure::{Reconfiguration, Step};
use crate::{
    Channel, Config, Control, Epoch, Lane, MAX_LINKS, Map, Mode, Nanos, Phase, Port, Routes,
    SwitchId,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet<T> {
    pub destination: SwitchId,
    /// Some switch has sent it off its route.
    pub misrouted: bool,
    pub payload: T,
}

impl<T> Packet<T> {
    pub fn new(destination: SwitchId, payload: T) -> Packet<T> {
        Packet { destination, misrouted: false, payload }
    }
}

/// What neighbours say to each other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame<T> {
    Data {
        lane: Lane,
        sequence: u32,
        packet: Packet<T>,
    },
    /// The sender's buffer had `free` places when the last packet that it had seen was `sequence`.
    Credit {
        lane: Lane,
        sequence: u32,
        free: u8,
    },
    /// Asks for a credit. The sender's last packet was `sequence`.
    Probe {
        lane: Lane,
        sequence: u32,
    },
    Control(Control),
}

#[derive(Clone, Debug)]
pub enum Event<T> {
    /// From the host. It is always queued; see [`Switch::backlog`].
    Inject(Packet<T>),
    /// For cut-through, a driver reports a packet as soon as its header is in.
    Received {
        port: Port,
        frame: Frame<T>,
    },
    /// The packet last sent or delivered through this port is out, or lost with the link. The port
    /// takes no other until then.
    Sent(Port),
    LinkUp(Port),
    LinkDown(Port),
    /// [`Switch::deadline`] has come.
    Timer,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action<T> {
    Send {
        port: Port,
        frame: Frame<T>,
    },
    /// To the host, through [`Port::HOST`].
    Deliver(Packet<T>),
    Discarded {
        packet: Packet<T>,
        reason: Discard,
    },
    /// The switch has begun or joined a reconfiguration.
    Reconfiguring(Epoch),
    /// It routes by this epoch's map from now on.
    Installed(Epoch),
    Partitioned(Box<Partition>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discard {
    /// The destination is not on this switch's map.
    UnknownDestination,
    /// Every route leads into a link that is down.
    DeadEnd,
    /// By this switch's table the packet has gone down, and would have to go up.
    ForbiddenTurn,
    /// Presumed so.
    Deadlocked,
    /// By a static reconfiguration.
    Flushed,
}

/// A new map lacks switches that the last one had. From here, dead ones look the same as ones cut off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    pub reachable: Vec<SwitchId>,
    pub unreachable: Vec<SwitchId>,
}

/// `T` is what packets carry.
#[derive(Clone, Debug)]
pub struct Switch<T> {
    id: SwitchId,
    config: Config,
    reconfiguration: Reconfiguration,
    map: Arc<Map>,
    forwarder: Forwarder<T>,
    next_resend: Option<Nanos>,
}

impl<T> Switch<T> {
    pub fn new(id: SwitchId, config: Config) -> Switch<T> {
        let (reconfiguration, map) = Reconfiguration::new(id);
        let forwarder = Forwarder::new(id, config);
        Switch { id, config, reconfiguration, map, forwarder, next_resend: None }
    }

    /// The port for the link to `neighbour`; a new one is down. `None` if all ports are taken.
    pub fn connect(&mut self, neighbour: SwitchId) -> Option<Port> {
        let known = self.reconfiguration.neighbours();
        let nth = known.iter().position(|&other| other == neighbour).unwrap_or(known.len());
        if nth == MAX_LINKS {
            return None;
        }
        if nth == known.len() {
            self.reconfiguration.add_neighbour(neighbour);
            self.forwarder.add_port();
        }
        Some(Port::of_link(nth))
    }

    /// Appends what is to be done to `actions`. `now` must not go back.
    pub fn handle(&mut self, now: Nanos, event: Event<T>, actions: &mut Vec<Action<T>>) {
        match event {
            Event::Inject(packet) => self.forwarder.accept(now, Channel::HOST, packet),
            Event::Received { port, frame } => self.receive(now, port, frame, actions),
            Event::Sent(port) => self.forwarder.sent(now, port, actions),
            Event::LinkUp(port) => self.set_link(now, port, true, actions),
            Event::LinkDown(port) => self.set_link(now, port, false, actions),
            Event::Timer => {
                self.forwarder.recover(now, actions);
                if self.next_resend.take_if(|due| *due <= now).is_some() {
                    self.resend(actions);
                }
            }
        }
        self.forwarder.advance(now, actions);
        if let (Some(interval), None) = (self.config.resend, self.next_resend)
            && (self.phase() != Phase::Settled || self.forwarder.links.owed().next().is_some())
        {
            self.next_resend = Some(now.saturating_add(interval));
        }
    }

    /// When the switch next needs [`Event::Timer`], which may be at once. An idle one needs none.
    pub fn deadline(&self) -> Option<Nanos> {
        self.forwarder.next_check.into_iter().chain(self.next_resend).min()
    }

    pub fn phase(&self) -> Phase {
        self.reconfiguration.phase()
    }

    /// The map that the switch routes by: the old one, while it reconfigures.
    pub fn map(&self) -> &Map {
        &self.map
    }

    pub fn routes(&self) -> &Routes {
        &self.forwarder.routes
    }

    /// Packets from the host that wait to enter the network. It is for the driver to bound them.
    pub fn backlog(&self) -> usize {
        self.forwarder.packets(Channel::HOST).len()
    }

    /// Packets in the buffers of the links.
    pub fn in_transit(&self) -> impl Iterator<Item = &Packet<T>> {
        let inputs = self.forwarder.inputs().filter(|input| input.port != Port::HOST);
        inputs.flat_map(|input| self.forwarder.packets(input))
    }

    /// The buffer whose first packet a timer at `now` would presume deadlocked.
    pub fn suspect(&self, now: Nanos) -> Option<Channel> {
        self.forwarder.suspect(now)
    }

    /// The channels that the first packet of a buffer waits for, if it waits for any.
    pub fn wanted(&self, input: Channel) -> Option<impl Iterator<Item = Channel> + use<T>> {
        self.forwarder.wanted(input)
    }

    pub fn is_full(&self, input: Channel) -> bool {
        self.forwarder.free(input) == 0
    }

    fn receive(&mut self, now: Nanos, port: Port, frame: Frame<T>, actions: &mut Vec<Action<T>>) {
        let live = self.forwarder.links.live.contains(port);
        let lanes = self.config.lanes();
        let usable = |lane: Lane| live && lane.index() < lanes;
        match frame {
            Frame::Data { lane, sequence, packet } if usable(lane) => {
                let input = Channel { port, lane };
                self.forwarder.note_sequence(input, sequence);
                // A neighbour that has answered has stopped, so what it sends later is newly routed.
                let stale = self.reconfiguration.unanswered().contains(port);
                if stale && self.config.mode == Mode::Static {
                    actions.push(Action::Discarded { packet, reason: Discard::Flushed });
                    self.forwarder.give_credit(input, actions);
                } else {
                    self.forwarder.accept(now, input, packet);
                }
            }
            Frame::Data { packet, .. } => {
                actions.push(Action::Discarded { packet, reason: Discard::DeadEnd });
            }
            Frame::Credit { lane, sequence, free } if usable(lane) => {
                self.forwarder.links.grant(now, Channel { port, lane }, sequence, free);
            }
            Frame::Probe { lane, sequence } if usable(lane) => {
                self.forwarder.note_sequence(Channel { port, lane }, sequence);
                self.forwarder.give_credit(Channel { port, lane }, actions);
            }
            Frame::Control(control) if live => {
                let mut steps = Vec::new();
                self.reconfiguration.receive(port, control, &mut steps);
                self.take(steps, actions);
            }
            Frame::Credit { .. } | Frame::Probe { .. } | Frame::Control(_) => {}
        }
    }

    fn set_link(&mut self, now: Nanos, port: Port, up: bool, actions: &mut Vec<Action<T>>) {
        let neighbours = self.reconfiguration.neighbours();
        let Some(&neighbour) = neighbours.get(port.index().wrapping_sub(1)) else { return };
        if self.forwarder.links.live.contains(port) == up {
            return;
        }
        self.forwarder.links.set_live(now, port, up);
        match up {
            true => self.forwarder.severed.retain(|&other| other != neighbour),
            false => self.forwarder.severed.push(neighbour),
        }
        let mut steps = Vec::new();
        self.reconfiguration.links_changed(self.forwarder.links.live, &mut steps);
        self.take(steps, actions);
    }

    fn resend(&mut self, actions: &mut Vec<Action<T>>) {
        let mut steps = Vec::new();
        self.reconfiguration.resend(&mut steps);
        self.take(steps, actions);
        for (Channel { port, lane }, sequence) in self.forwarder.links.owed() {
            actions.push(Action::Send { port, frame: Frame::Probe { lane, sequence } });
        }
    }

    fn take(&mut self, steps: Vec<Step>, actions: &mut Vec<Action<T>>) {
        for step in steps {
            match step {
                Step::Send(port, control) => {
                    actions.push(Action::Send { port, frame: Frame::Control(control) });
                }
                Step::Joined(epoch) => self.begin(epoch, actions),
                Step::Install(map) => self.install(map, actions),
            }
        }
    }

    fn begin(&mut self, epoch: Epoch, actions: &mut Vec<Action<T>>) {
        actions.push(Action::Reconfiguring(epoch));
        if self.config.mode == Mode::Static {
            self.forwarder.flush(actions);
        }
        // A newcomer has no old table to go by, and so holds what it gets.
        self.forwarder.stopped = self.config.mode == Mode::Static || self.map.members.len() == 1;
        self.forwarder.misrouting = self.config.misroute;
        self.forwarder.replan();
    }

    fn install(&mut self, map: Arc<Map>, actions: &mut Vec<Action<T>>) {
        actions.push(Action::Installed(map.epoch));
        let before = self.map.members.iter().map(|member| member.id);
        let unreachable: Vec<_> = before.filter(|&id| map.member(id).is_none()).collect();
        if !unreachable.is_empty() {
            let reachable = map.members.iter().map(|member| member.id).collect();
            actions.push(Action::Partitioned(Box::new(Partition { reachable, unreachable })));
        }
        self.forwarder.routes = Routes::new(&map, self.id, self.reconfiguration.neighbours());
        self.map = map;
        (self.forwarder.stopped, self.forwarder.misrouting) = (false, false);
        self.forwarder.replan();
    }
}
