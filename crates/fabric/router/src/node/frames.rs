//! Between the wire and the switch's frames: datagrams, credits and control messages pass through here.

use std::collections::VecDeque;

use pmrt_switch::{
    Action, Config, Detector, Discard, Event, Frame, Lane, Mode, Nanos, Packet, Port, SwitchId,
};

use super::{BUFFER, LANES, MILLISECOND, Node, Output};
use crate::message::Message;
use crate::peer::Peer;
use crate::status::Counters;

pub(super) const CONFIG: Config = Config {
    adaptive_channels: LANES as u8 - 1,
    buffer: BUFFER,
    mode: Mode::Dynamic,
    detector: Detector::InactiveChannels,
    // Longer than a dead link takes to be given up, so that its losses are counted as what they are.
    threshold: 250 * MILLISECOND,
    misroute: true,
    steady: true,
    resend: Some(10 * MILLISECOND),
};
/// Datagrams of this host that may wait to enter the fabric.
const BACKLOG: usize = 4096;

pub(super) struct Routed {
    hops: u16,
    datagram: Vec<u8>,
}

impl Node {
    /// Takes a datagram of this host's for `host`.
    pub fn inject(&mut self, now: Nanos, host: usize, datagram: &[u8]) {
        self.want(now, host);
        self.counters.injected += 1;
        if self.switch.backlog() >= BACKLOG {
            return self.counters.lost_by_kind.overflow += 1;
        }
        let carried = Routed { hops: 0, datagram: datagram.into() };
        self.tell(now, Event::Inject(Packet::new(SwitchId(host as u16), carried)));
    }

    /// Takes a genuine message, which has come on the sender's `path`.
    pub fn receive(
        &mut self,
        now: Nanos,
        from: SwitchId,
        path: u8,
        message: Message,
        payload: &[u8],
    ) {
        match message {
            Message::Greeting(greeting) => return self.greeted(now, from, path, greeting),
            Message::Over => return self.end(),
            _ => {}
        }
        let Some(Peer { port: Some(port), reassembler, .. }) = self.peers.get_mut(&from) else {
            return;
        };
        let frame = match message {
            Message::Data { lane, sequence, destination, hops } => {
                let carried = Routed { hops: hops.saturating_add(1), datagram: payload.into() };
                // Tables that disagree can send a packet round in a circle. This ends it.
                let is_astray = usize::from(hops) > 2 * self.hosts;
                let destination = if is_astray { SwitchId(u16::MAX) } else { destination };
                Frame::Data {
                    lane: Lane(lane),
                    sequence,
                    packet: Packet::new(destination, carried),
                }
            }
            Message::Credit { lane, sequence, free } => {
                Frame::Credit { lane: Lane(lane), sequence, free }
            }
            Message::Probe { lane, sequence } => Frame::Probe { lane: Lane(lane), sequence },
            Message::Fragment(piece) => match reassembler.join(piece, payload) {
                Some(control) => Frame::Control(control),
                None => return,
            },
            Message::Greeting(_) | Message::Over => return,
        };
        let port = *port;
        self.tell(now, Event::Received { port, frame });
    }

    pub(super) fn tell(&mut self, now: Nanos, event: Event<Routed>) {
        let is_asked = matches!(event, Event::Received { frame: Frame::Probe { .. }, .. });
        let (mut actions, mut sent) = (Vec::new(), VecDeque::new());
        let mut next = Some(event);
        while let Some(event) = next {
            self.switch.handle(now, event, &mut actions);
            for action in actions.drain(..) {
                sent.extend(self.act(action, is_asked));
            }
            // A socket takes a datagram whole, so a port is free again at once.
            next = sent.pop_front().map(Event::Sent);
        }
    }

    /// Returns the port through which a packet has left, if one has.
    fn act(&mut self, action: Action<Routed>, is_asked: bool) -> Option<Port> {
        match action {
            Action::Send { port, frame } => {
                let is_packet = matches!(frame, Frame::Data { .. });
                self.send(self.beside(port), frame, is_asked);
                return is_packet.then_some(port);
            }
            Action::Deliver(packet) => {
                self.counters.delivered += 1;
                self.outputs.push(Output::Deliver(packet.payload.datagram));
                return Some(Port::HOST);
            }
            Action::Discarded { packet, reason } => {
                let Counters { lost_by_kind: lost, deadlocked, .. } = &mut self.counters;
                *match reason {
                    Discard::UnknownDestination if packet.destination.index() < self.hosts => {
                        &mut lost.absent_destination
                    }
                    Discard::UnknownDestination | Discard::ForbiddenTurn | Discard::Flushed => {
                        &mut lost.contradiction
                    }
                    Discard::DeadEnd => &mut lost.dead_route,
                    Discard::Deadlocked => deadlocked,
                } += 1;
            }
            Action::Installed(_) => {
                self.counters.reconfigurations += 1;
                self.has_new_map = true;
                let epoch = self.switch.map().epoch;
                let (number, root) = (epoch.number, epoch.root.index());
                log::debug!(target: "fabric", "epoch {number}: root {root}, hosts {:?}", self.reachable());
            }
            Action::Reconfiguring(_) | Action::Partitioned(_) => {}
        }
        None
    }

    fn send(&mut self, to: SwitchId, frame: Frame<Routed>, is_asked: bool) {
        let peer = self.peers.get_mut(&to).expect("a link's watch never lapses");
        let path = Some(peer.path);
        let mut send =
            |message, payload| self.outputs.push(Output::Send { to, path, message, payload });
        match frame {
            Frame::Data { lane, sequence, packet: Packet { destination, payload, .. } } => {
                let Routed { hops, datagram } = payload;
                self.counters.forwarded += u64::from(hops > 0);
                peer.counters.packets += 1;
                peer.counters.bytes += datagram.len() as u64;
                send(Message::Data { lane: lane.0, sequence, destination, hops }, datagram);
            }
            Frame::Credit { lane: Lane(lane), sequence, free } => {
                if peer.grants(lane, sequence, free, is_asked) {
                    send(Message::Credit { lane, sequence, free }, Vec::new());
                }
            }
            Frame::Probe { lane, sequence } => {
                send(Message::Probe { lane: lane.0, sequence }, Vec::new())
            }
            Frame::Control(control) => {
                peer.fragmenter
                    .cut(&control)
                    .for_each(|(message, bytes)| send(message, bytes.into()));
            }
        }
    }
}
