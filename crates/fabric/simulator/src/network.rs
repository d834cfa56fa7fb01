//! The switches, their links and their hosts, moved on from event to event.
//!
//! Switching is virtual cut-through: a packet's header reaches the next switch, and may leave it,
//! long before the tail has left this one. Both ends of a link see it change at the same moment.

use fastrand::Rng;
use pmrt_switch::{
    Action, Discard, Event, Frame, Nanos, Packet, Phase, Port, Switch, SwitchId, Topology,
};

use crate::calendar::Calendar;
use crate::oracle::{self, Verdict};
use crate::trial::{CREDIT_TIME, HOP_TIME, PACKET_TIME};
use crate::{Change, Counts, Model, Outcome, traffic};

/// All that a simulated packet carries.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    source: SwitchId,
    injected: Nanos,
    measured: bool,
}

#[derive(Clone, Copy)]
pub struct Wire {
    pub far_switch: SwitchId,
    pub far_port: Port,
    cut: bool,
}

pub struct SimulatedSwitch {
    pub switch: Switch<Stamp>,
    wires: Vec<Wire>,
    on: bool,
    /// The earliest timer in the calendar.
    alarm: Nanos,
    processor_free: Nanos,
    /// The host's own, so that it offers the same traffic whatever the switches do.
    random: Rng,
}

impl SimulatedSwitch {
    pub fn wire(&self, port: Port) -> Wire {
        self.wires[port.index() - 1]
    }
}

enum Due {
    Frame(Port, Frame<Stamp>),
    Sent(Port),
    Timer,
    NextPacket,
}

pub struct Network<'a> {
    topology: &'a Topology,
    model: Model,
    nodes: Vec<SimulatedSwitch>,
    /// Switches with the same entry reach each other.
    sides: Vec<SwitchId>,
    calendar: Calendar<(SwitchId, Due)>,
    actions: Vec<Action<Stamp>>,
    controls_under_way: usize,
    sending: bool,
    measuring_since: Option<Nanos>,
    outcome: Outcome,
}

impl<'a> Network<'a> {
    /// Turns on the switches that are `present`, which then begin to find each other.
    pub fn new(
        topology: &'a Topology,
        model: Model,
        seed: u64,
        present: impl Fn(SwitchId) -> bool,
    ) -> Network<'a> {
        let mut random = Rng::with_seed(seed);
        let node = |id| {
            let mut switch = Switch::new(id, model.switch);
            let wires = topology.neighbours(id).iter().filter_map(|&far_switch| {
                switch.connect(far_switch)?;
                Some(Wire { far_switch, far_port: topology.port(far_switch, id)?, cut: false })
            });
            let (wires, random) = (wires.collect(), random.fork());
            SimulatedSwitch {
                switch,
                wires,
                on: present(id),
                alarm: Nanos::MAX,
                processor_free: 0,
                random,
            }
        };
        let mut network = Network {
            topology,
            model,
            nodes: topology.switches().map(node).collect(),
            sides: Vec::new(),
            calendar: Calendar::new(&[CREDIT_TIME, HOP_TIME, PACKET_TIME]),
            actions: Vec::new(),
            controls_under_way: 0,
            sending: false,
            measuring_since: None,
            outcome: Outcome::default(),
        };
        network.signal(topology.links());
        network
    }

    pub fn start_traffic(&mut self) {
        self.sending = true;
        self.topology.switches().for_each(|host| self.await_packet(host));
    }

    pub fn begin_measuring(&mut self) {
        self.measuring_since = Some(self.calendar.now());
    }

    pub fn run_for(&mut self, span: Nanos) {
        let end = self.calendar.now() + span;
        while self.step(end) {}
        self.calendar.skip_to(end);
    }

    /// Runs until the last control message has been handled.
    pub fn settle(&mut self) {
        while self.controls_under_way > 0 && self.step(Nanos::MAX) {}
    }

    pub fn apply(&mut self, change: Change) {
        let topology = self.topology;
        let links_of = |switch| topology.neighbours(switch).iter().map(move |&far| (switch, far));
        match change {
            Change::Remove(switch) if self.nodes[switch.index()].on => {
                self.nodes[switch.index()].on = false;
                self.signal(links_of(switch));
                let dead = &self.nodes[switch.index()].switch;
                let unsent = dead.backlog() as u64;
                for packet in dead.in_transit().cloned().collect::<Vec<_>>() {
                    self.discard(&packet, Discard::DeadEnd);
                }
                self.count(|counts| counts.unsent += unsent);
                self.nodes[switch.index()].switch = Switch::new(switch, self.model.switch);
            }
            Change::Remove(_) => {}
            Change::Add(switch) => {
                self.nodes[switch.index()].on = true;
                self.signal(links_of(switch));
            }
            Change::Cut(a, b) => {
                for (near, far) in [(a, b), (b, a)] {
                    let wires = self.nodes[near.index()].wires.iter_mut();
                    wires.filter(|wire| wire.far_switch == far).for_each(|wire| wire.cut = true);
                }
                self.signal([(a, b)].into_iter());
            }
        }
    }

    /// Ends the measurement and the traffic, and lets the network run empty.
    pub fn finish(mut self) -> Outcome {
        let now = self.calendar.now();
        self.outcome.duration = now - self.measuring_since.take().unwrap_or(now);
        self.sending = false;
        while self.step(Nanos::MAX) {}

        let on: Vec<_> = self.topology.switches().filter(|id| self.nodes[id.index()].on).collect();
        self.outcome.host_time = self.outcome.duration * on.len() as u64;
        self.outcome.partitions = on.iter().any(|&id| !self.reaches(on[0], id)).into();
        self.outcome.misinformed = on.iter().filter(|&&id| !self.knows_truth(id)).count() as u64;
        self.outcome
    }

    fn knows_truth(&self, id: SwitchId) -> bool {
        let switch = &self.nodes[id.index()].switch;
        let side = self.topology.switches().filter(|&other| self.reaches(id, other));
        let root = &self.nodes[switch.map().epoch.root.index()].switch;
        switch.phase() == Phase::Settled
            && switch.map().epoch == root.map().epoch
            && switch.map().members.iter().map(|member| member.id).eq(side)
            && switch.map().members.iter().all(|member| {
                let cabled = self.topology.neighbours(member.id).iter();
                cabled.filter(|&&far| self.works(member.id, far)).eq(&member.neighbours)
            })
    }

    fn reaches(&self, from: SwitchId, to: SwitchId) -> bool {
        self.sides[from.index()] == self.sides[to.index()]
    }

    fn works(&self, near: SwitchId, far: SwitchId) -> bool {
        self.topology.port(near, far).is_some_and(|port| self.carries(near, port))
    }

    fn carries(&self, switch: SwitchId, port: Port) -> bool {
        let node = &self.nodes[switch.index()];
        let wire = node.wire(port);
        node.on && !wire.cut && self.nodes[wire.far_switch.index()].on
    }

    /// Tells both ends of these links whether they work.
    fn signal(&mut self, links: impl Iterator<Item = (SwitchId, SwitchId)>) {
        self.sides = self.topology.sides(|near, far| self.works(near, far));
        for (near, far) in links.flat_map(|(a, b)| [(a, b), (b, a)]) {
            match self.topology.port(near, far) {
                Some(port) if self.carries(near, port) => self.tell(near, Event::LinkUp(port)),
                Some(port) => self.tell(near, Event::LinkDown(port)),
                None => {}
            }
        }
    }

    fn step(&mut self, limit: Nanos) -> bool {
        let Some((at, due)) = self.calendar.pop(limit) else { return false };
        match due {
            Due::Frame(port, frame) => {
                self.controls_under_way -= usize::from(matches!(frame, Frame::Control(_)));
                match frame {
                    _ if self.carries(at, port) => self.tell(at, Event::Received { port, frame }),
                    Frame::Data { packet, .. } => self.discard(&packet, Discard::DeadEnd),
                    _ => {}
                }
            }
            Due::Sent(port) => self.tell(at, Event::Sent(port)),
            Due::Timer => self.ring(at),
            Due::NextPacket if self.sending => self.inject(at),
            Due::NextPacket => {}
        }
        true
    }

    fn await_packet(&mut self, host: SwitchId) {
        let pause = traffic::pause(self.model.load, &mut self.nodes[host.index()].random);
        self.calendar.after(pause, (host, Due::NextPacket));
    }

    fn inject(&mut self, source: SwitchId) {
        self.await_packet(source);
        let SimulatedSwitch { switch, random, on: true, .. } = &mut self.nodes[source.index()]
        else {
            return;
        };
        let size = self.topology.size();
        if let Some(to) = self.model.pattern.destination(source, size, switch.map(), random) {
            let (injected, measured) = (self.calendar.now(), self.measuring_since.is_some());
            self.count(|counts| counts.injected += 1);
            self.tell(source, Event::Inject(Packet::new(to, Stamp { source, injected, measured })));
        }
    }

    fn ring(&mut self, at: SwitchId) {
        let (now, node) = (self.calendar.now(), &mut self.nodes[at.index()]);
        if node.alarm != now {
            return;
        }
        node.alarm = Nanos::MAX;
        if let Some(input) = node.switch.suspect(now) {
            let verdict = oracle::judge(&self.nodes, at, input);
            self.count(|Counts { alarms, .. }| match verdict {
                Verdict::OnCycle => alarms.true_cycles += 1,
                Verdict::BehindCycle => alarms.behind_cycles += 1,
                Verdict::Congested => alarms.false_alarms += 1,
            });
        }
        self.tell(at, Event::Timer);
    }

    fn tell(&mut self, at: SwitchId, event: Event<Stamp>) {
        let (now, node) = (self.calendar.now(), &mut self.nodes[at.index()]);
        if !node.on {
            return;
        }
        node.switch.handle(now, event, &mut self.actions);
        if let Some(due) = node.switch.deadline().filter(|&due| due < node.alarm) {
            node.alarm = due.max(now);
            self.calendar.after(node.alarm - now, (at, Due::Timer));
        }
        if !self.actions.is_empty() {
            let mut actions = std::mem::take(&mut self.actions);
            actions.drain(..).for_each(|action| self.carry_out(at, action));
            self.actions = actions;
        }
    }

    fn carry_out(&mut self, at: SwitchId, action: Action<Stamp>) {
        match action {
            Action::Send { port, frame } => {
                let wire = self.nodes[at.index()].wire(port);
                let delay = match frame {
                    Frame::Data { .. } => {
                        self.calendar.after(PACKET_TIME, (at, Due::Sent(port)));
                        HOP_TIME
                    }
                    Frame::Credit { .. } | Frame::Probe { .. } => CREDIT_TIME,
                    Frame::Control(_) => self.queue_control(wire.far_switch),
                };
                self.calendar.after(delay, (wire.far_switch, Due::Frame(wire.far_port, frame)));
            }
            Action::Deliver(packet) => self.deliver(at, &packet),
            Action::Discarded { packet, reason } => self.discard(&packet, reason),
            Action::Reconfiguring(_) | Action::Installed(_) | Action::Partitioned(_) => {}
        }
    }

    /// How long until `switch` has handled a control message that is sent to it now.
    fn queue_control(&mut self, switch: SwitchId) -> Nanos {
        self.controls_under_way += 1;
        let (now, free) = (self.calendar.now(), &mut self.nodes[switch.index()].processor_free);
        *free = (now + HOP_TIME).max(*free) + self.model.control_delay;
        *free - now
    }

    fn deliver(&mut self, at: SwitchId, packet: &Packet<Stamp>) {
        self.calendar.after(PACKET_TIME, (at, Due::Sent(Port::HOST)));
        self.count(|counts| {
            counts.delivered += 1;
            counts.rescued += u64::from(packet.misrouted);
        });
        if packet.payload.measured {
            let latency = self.calendar.now() + PACKET_TIME - packet.payload.injected;
            self.outcome.timed += 1;
            self.outcome.total_latency += u128::from(latency);
            self.outcome.longest_latency = self.outcome.longest_latency.max(latency);
        }
    }

    /// A switch cannot tell a dead neighbour from a dead link, so the kind of a loss is decided here.
    fn discard(&mut self, packet: &Packet<Stamp>, reason: Discard) {
        let (source, destination) = (packet.payload.source, packet.destination);
        let cut_off = self.nodes[source.index()].on && !self.reaches(source, destination);
        let absent = cut_off || !self.nodes[destination.index()].on;
        self.count(|counts| {
            let kinds = &mut counts.lost_by_kind;
            *match reason {
                Discard::Deadlocked => return counts.deadlocked += 1,
                _ if absent => &mut kinds.absent_destination,
                Discard::DeadEnd => &mut kinds.dead_route,
                Discard::UnknownDestination | Discard::ForbiddenTurn => &mut kinds.contradiction,
                Discard::Flushed => &mut kinds.flushed,
            } += 1;
            counts.lost += 1;
        });
    }

    fn count(&mut self, add: impl Fn(&mut Counts)) {
        add(&mut self.outcome.whole_run);
        if self.measuring_since.is_some() {
            add(&mut self.outcome.measured);
        }
    }
}
