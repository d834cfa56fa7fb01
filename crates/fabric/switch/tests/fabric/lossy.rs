//! Switches and link watches driven as daemons would drive them: over datagrams that are lost,
//! repeated and reordered, with no carrier to tell that a link has failed.

use std::collections::{BTreeMap, BTreeSet};

use pmrt_switch::{
    Action, Config, Event, Frame, Hello, LinkWatch, Nanos, Packet, Partition, Phase, Port, Switch,
    SwitchId, Topology, WatchAction, WatchConfig, file,
};

const MILLISECOND: Nanos = 1_000_000;
const SECOND: Nanos = 1000 * MILLISECOND;

#[derive(Clone)]
enum Datagram {
    Hello(Hello),
    Frame(Frame<u32>),
}

struct Daemon {
    switch: Switch<u32>,
    watches: Vec<LinkWatch>,
}

struct Cluster {
    topology: Topology,
    daemons: Vec<Daemon>,
    now: Nanos,
    random: fastrand::Rng,
    loss: f64,
    /// Directions that carry nothing.
    cuts: BTreeSet<(SwitchId, SwitchId)>,
    in_flight: BTreeMap<Nanos, Vec<(SwitchId, SwitchId, Datagram)>>,
    delivered: Vec<u32>,
    partitions: Vec<Partition>,
    links_lost: usize,
}

impl Daemon {
    fn start(topology: &Topology, id: SwitchId, incarnation: u64) -> Daemon {
        let config =
            Config { resend: Some(10 * MILLISECOND), threshold: SECOND, ..Config::default() };
        let mut switch = Switch::new(id, config);
        let ports = topology.neighbours(id).iter().map(|&far| switch.connect(far));
        let watches = ports.map(|_| LinkWatch::new(WatchConfig::default(), incarnation)).collect();
        Daemon { switch, watches }
    }
}

impl Cluster {
    fn new(topology: Topology, seed: u64) -> Cluster {
        let mut cluster = Cluster {
            daemons: topology.switches().map(|id| Daemon::start(&topology, id, 0)).collect(),
            topology,
            now: 0,
            random: fastrand::Rng::with_seed(seed),
            loss: 0.0,
            cuts: BTreeSet::new(),
            in_flight: BTreeMap::new(),
            delivered: Vec::new(),
            partitions: Vec::new(),
            links_lost: 0,
        };
        cluster.run(200 * MILLISECOND);
        cluster
    }

    fn of(links: &str) -> Cluster {
        Cluster::new(file::parse(links).unwrap(), 0)
    }

    fn run(&mut self, span: Nanos) {
        for _ in 0..span / MILLISECOND {
            self.now += MILLISECOND;
            let now = self.now;
            for (from, to, datagram) in self.in_flight.remove(&now).unwrap_or_default() {
                let port = self.topology.port(to, from).unwrap();
                match datagram {
                    Datagram::Frame(frame) => self.tell(to, Event::Received { port, frame }),
                    Datagram::Hello(hello) => {
                        self.watch(to, port, |watch, actions| watch.receive(now, hello, actions));
                    }
                }
            }
            for id in self.topology.switches() {
                for nth in 0..self.daemons[id.index()].watches.len() {
                    if self.daemons[id.index()].watches[nth].deadline() <= now {
                        self.watch(id, Port::of_link(nth), |watch, actions| {
                            watch.poll(now, actions)
                        });
                    }
                }
                if self.daemons[id.index()].switch.deadline().is_some_and(|due| due <= now) {
                    self.tell(id, Event::Timer);
                }
            }
        }
    }

    fn watch(
        &mut self,
        at: SwitchId,
        port: Port,
        call: impl Fn(&mut LinkWatch, &mut Vec<WatchAction>),
    ) {
        let mut actions = Vec::new();
        call(&mut self.daemons[at.index()].watches[port.index() - 1], &mut actions);
        for action in actions {
            self.links_lost += usize::from(action == WatchAction::Down);
            match action {
                WatchAction::Send(hello) => self.send(at, port, Datagram::Hello(hello)),
                WatchAction::Up => self.tell(at, Event::LinkUp(port)),
                WatchAction::Down => self.tell(at, Event::LinkDown(port)),
            }
        }
    }

    fn tell(&mut self, at: SwitchId, event: Event<u32>) {
        let (mut actions, mut sent) = (Vec::new(), Vec::new());
        self.daemons[at.index()].switch.handle(self.now, event, &mut actions);
        for action in actions {
            match action {
                Action::Send { port, frame } => {
                    sent.extend(matches!(frame, Frame::Data { .. }).then_some(port));
                    self.send(at, port, Datagram::Frame(frame));
                }
                Action::Deliver(packet) => {
                    self.delivered.push(packet.payload);
                    sent.push(Port::HOST);
                }
                Action::Partitioned(partition) => self.partitions.push(*partition),
                _ => {}
            }
        }
        sent.into_iter().for_each(|port| self.tell(at, Event::Sent(port)));
    }

    fn send(&mut self, from: SwitchId, port: Port, datagram: Datagram) {
        let to = self.topology.neighbours(from)[port.index() - 1];
        for _ in 0..1 + u8::from(self.random.f64() < self.loss) {
            if !self.cuts.contains(&(from, to)) && self.random.f64() >= self.loss {
                let due = self.now + self.random.u64(1..5) * MILLISECOND;
                self.in_flight.entry(due).or_default().push((from, to, datagram.clone()));
            }
        }
    }

    fn inject(&mut self, from: SwitchId, to: SwitchId, payload: u32) {
        self.tell(from, Event::Inject(Packet::new(to, payload)));
    }

    /// Each switch has the true map of its side, the same as the root's, and reaches all that are on it.
    fn assert_healthy(&mut self, context: &str) {
        let works = |a, b| !self.cuts.contains(&(a, b)) && !self.cuts.contains(&(b, a));
        let sides = self.topology.sides(works);
        let mut pairs = Vec::new();
        for (id, Daemon { switch, .. }) in self.topology.switches().zip(&self.daemons) {
            let (map, all) = (switch.map(), self.topology.switches());
            assert_eq!(switch.phase(), Phase::Settled, "{context}");
            assert_eq!(map, self.daemons[map.epoch.root.index()].switch.map(), "{context}");
            let side = all.filter(|other| sides[other.index()] == sides[id.index()]);
            assert!(side.eq(map.members.iter().map(|member| member.id)), "{context}: {map:?}");
            let live = self.topology.neighbours(id).iter().filter(|&&far| works(id, far));
            assert!(live.eq(&map.member(id).unwrap().neighbours), "{context}: {map:?}");
            pairs.extend(map.members.iter().map(|member| (id, member.id)));
        }
        self.delivered.clear();
        (0..).zip(&pairs).for_each(|(nth, &(from, to))| self.inject(from, to, nth));
        self.run(500 * MILLISECOND);
        self.delivered.sort_unstable();
        assert!(self.delivered.iter().copied().eq(0..pairs.len() as u32), "{context}");
    }
}

#[test]
fn after_overlapping_faults_all_agree_and_no_credit_has_leaked() {
    for seed in 0..60 {
        let size = 3 + seed as u16 % 8;
        let mut cluster = Cluster::new(Topology::random(size.into(), 3, seed), seed);
        let mut random = fastrand::Rng::with_seed(seed);
        cluster.loss = 0.15;
        for incarnation in 1..10 {
            let a = SwitchId(random.u16(..size));
            let b = *random.choice(cluster.topology.neighbours(a)).unwrap();
            let root = cluster.daemons[a.index()].switch.map().epoch.root;
            match random.u8(..4) {
                0 => {
                    cluster.daemons[root.index()] =
                        Daemon::start(&cluster.topology, root, incarnation)
                }
                1 => cluster.cuts.clear(),
                _ => cluster.cuts.extend([(a, b)]),
            }
            for _ in 0..random.u8(..60) {
                cluster.inject(
                    SwitchId(random.u16(..size)),
                    SwitchId(random.u16(..size)),
                    u32::MAX,
                );
                cluster.run(2 * MILLISECOND);
            }
        }
        cluster.loss = 0.0;
        cluster.run(8 * SECOND);
        cluster.assert_healthy(&format!("seed {seed}"));
        cluster.run(2 * SECOND);
        let idle = cluster.daemons.iter().all(|daemon| daemon.switch.deadline().is_none());
        assert!(idle, "seed {seed}: a switch still waits for credit");
    }
}

#[test]
fn a_link_cut_one_way_is_bypassed_and_used_again_once_healed() {
    let (a, b) = (SwitchId(0), SwitchId(1));
    let mut cluster = Cluster::of("a b\nb c\nc a");
    let first_hop = |cluster: &Cluster| cluster.daemons[0].switch.routes().to(b).unwrap().minimal;
    let direct = first_hop(&cluster);
    cluster.cuts.insert((a, b));
    cluster.run(200 * MILLISECOND);
    assert_ne!(first_hop(&cluster), direct);
    cluster.assert_healthy("cut");
    cluster.cuts.clear();
    cluster.run(SECOND);
    assert_eq!(first_hop(&cluster), direct);
    assert_eq!(cluster.partitions, []);
}

#[test]
fn a_partition_is_reported_on_both_sides() {
    let mut cluster = Cluster::of("a b\nb c");
    cluster.cuts.insert((SwitchId(1), SwitchId(2)));
    cluster.run(SECOND);
    let (left, right) = (vec![SwitchId(0), SwitchId(1)], vec![SwitchId(2)]);
    let from_left = Partition { reachable: left.clone(), unreachable: right.clone() };
    let from_right = Partition { reachable: right, unreachable: left };
    cluster.partitions.sort_by_key(|partition| partition.reachable.len());
    assert_eq!(cluster.partitions, [from_right, from_left.clone(), from_left]);
}

#[test]
fn a_flapping_link_is_damped_and_in_time_forgiven() {
    let mut cluster = Cluster::of("a b\nb c\nc a");
    let flap = |cluster: &mut Cluster| {
        cluster.cuts.insert((SwitchId(0), SwitchId(1)));
        cluster.run(300 * MILLISECOND);
        cluster.cuts.clear();
        cluster.run(600 * MILLISECOND);
    };
    (0..30).for_each(|_| flap(&mut cluster));
    // Probations of 200 and 400 ms pass, and that of 800 ms does not. Both ends count.
    assert_eq!(cluster.links_lost, 2 * 3);
    cluster.run(40 * SECOND);
    flap(&mut cluster);
    cluster.assert_healthy("forgiven");
}

#[test]
fn a_drained_link_is_down_at_both_ends_and_comes_back_at_once() {
    let mut cluster = Cluster::of("a b\nb c\nc a");
    for drained in [true, false] {
        let now = cluster.now;
        cluster.watch(SwitchId(0), Port::of_link(0), |watch, actions| {
            watch.set_drained(now, drained, actions);
        });
        cluster.run(20 * MILLISECOND);
        assert!(cluster.daemons[..2].iter().all(|daemon| daemon.watches[0].is_up() != drained));
    }
}
