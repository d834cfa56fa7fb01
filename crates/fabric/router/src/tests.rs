//! Nodes on a virtual clock, over paths that are cut and that lose messages.

use std::collections::BTreeSet;

use pmrt_switch::{LinkState, Nanos, SwitchId, Topology};

use crate::cabling::Cabling;
use crate::message::{LONGEST, Message};
use crate::node::{MILLISECOND, Node, Output};

struct Cluster {
    nodes: Vec<Node>,
    now: Nanos,
    random: fastrand::Rng,
    loss: f64,
    /// Whether a rank of the first host keeps sending to the second.
    is_busy: bool,
    messages: usize,
    /// Directions that carry nothing.
    cuts: BTreeSet<(usize, usize)>,
    /// What arrives in the next millisecond.
    in_flight: Vec<(usize, usize, Vec<u8>)>,
    delivered: Vec<(usize, Vec<u8>)>,
}

impl Cluster {
    fn new(hosts: usize, cabling: impl Fn(usize) -> Cabling) -> Cluster {
        let nodes = (0..hosts).map(|host| Node::new(host, hosts, &cabling(host))).collect();
        let (cuts, in_flight, delivered) = Default::default();
        let random = fastrand::Rng::with_seed(1);
        let mut cluster = Cluster {
            nodes,
            now: 0,
            random,
            loss: 0.0,
            is_busy: true,
            messages: 0,
            cuts,
            in_flight,
            delivered,
        };
        cluster.run(120);
        cluster
    }

    fn cabled(topology: &Topology) -> Cluster {
        let of = |host| topology.neighbours(SwitchId(host as u16)).iter().map(|id| id.index());
        Cluster::new(topology.size(), |host| Cabling::Fixed(of(host).collect()))
    }

    fn run(&mut self, milliseconds: usize) {
        for _ in 0..milliseconds {
            self.now += MILLISECOND;
            self.messages += self.in_flight.len();
            if self.is_busy {
                self.nodes[0].note_talk(self.now, 1);
            }
            for (from, to, body) in std::mem::take(&mut self.in_flight) {
                if let Some((message, payload)) = Message::read(&body) {
                    self.nodes[to].receive(self.now, SwitchId(from as u16), 0, message, payload);
                }
            }
            (0..self.nodes.len()).for_each(|host| self.serve(host));
        }
    }

    fn serve(&mut self, from: usize) {
        let node = &mut self.nodes[from];
        if node.deadline().is_some_and(|due| due <= self.now) {
            node.tick(self.now);
        }
        node.review(self.now);
        for output in node.outputs.drain(..) {
            match output {
                Output::Deliver(datagram) => self.delivered.push((from, datagram)),
                Output::Send { to, message, payload, .. } => {
                    if !self.cuts.contains(&(from, to.index())) && self.random.f64() >= self.loss {
                        let body = [message.write(&mut [0; LONGEST]), &payload].concat();
                        self.in_flight.push((from, to.index(), body));
                    }
                }
            }
        }
    }

    fn cut(&mut self, one: usize, other: usize) {
        self.cuts.extend([(one, other), (other, one)]);
    }

    /// Whether a rank's datagram would arrive, by the way that its route table shows.
    fn reaches(&mut self, from: usize, to: usize) -> bool {
        if !self.nodes[from].detours().contains(to) {
            return !self.cuts.contains(&(from, to));
        }
        self.nodes[from].inject(self.now, to, b"x");
        self.run(self.nodes.len() + 1);
        self.delivered.drain(..).any(|(at, _)| at == to)
    }

    fn state(&self, from: usize, to: usize) -> Option<LinkState> {
        self.nodes[from].status().links.iter().find(|link| link.to == to).map(|link| link.state)
    }
}

#[test]
fn within_200_ms_of_any_cut_all_that_are_still_joined_reach_each_other() {
    for seed in 0..12 {
        let topology = Topology::random(3 + seed as usize % 5, 3, seed);
        let (mut cluster, mut random) =
            (Cluster::cabled(&topology), fastrand::Rng::with_seed(seed));
        for _ in 0..10 {
            cluster.cuts.clear();
            cluster.run(50);
            for _ in 0..2 {
                let (a, b) = random.choice(Vec::from_iter(topology.links())).unwrap();
                let (a, b) = (a.index(), b.index());
                cluster.cuts.extend([(a, b), (b, a)].into_iter().filter(|_| random.u8(..3) > 0));
            }
            cluster.run(200);
            let is_cut = |a: SwitchId, b: SwitchId| cluster.cuts.contains(&(a.index(), b.index()));
            let sides = topology.sides(|a, b| !is_cut(a, b) && !is_cut(b, a));
            for (from, to) in (0..sides.len()).flat_map(|a| (0..sides.len()).map(move |b| (a, b))) {
                let is_joined = sides[from] == sides[to];
                assert_eq!(cluster.nodes[from].reachable().contains(&to), is_joined, "seed {seed}");
                assert!(!is_joined || cluster.reaches(from, to), "seed {seed}: {from} to {to}");
            }
        }
    }
}

#[test]
fn a_flood_keeps_its_order_and_loss_leaks_no_credit() {
    let ring = pmrt_switch::file::parse("a b\nb c\nc d\nd a").unwrap();
    let mut cluster = Cluster::cabled(&ring);
    let flood = |cluster: &mut Cluster, each_millisecond: u16| {
        for number in 0..2000u16 {
            cluster.nodes[0].inject(cluster.now, 2, &number.to_be_bytes());
            cluster.run(usize::from(number % each_millisecond == 0));
        }
        cluster.run(500);
        std::mem::take(&mut cluster.delivered)
    };
    cluster.loss = 0.1;
    assert!((1000..2000).contains(&flood(&mut cluster, 2000).len()));
    cluster.loss = 0.0;
    cluster.run(1000);
    assert_eq!(flood(&mut cluster, 2000).len(), 2000);
    let steady = flood(&mut cluster, 30);
    assert!(steady.len() == 2000 && steady.is_sorted());
}

#[test]
fn a_flapping_link_is_damped_until_it_is_the_only_way() {
    let mut cluster = Cluster::new(3, |_| Cabling::Open);
    for _ in 0..20 {
        cluster.cut(0, 1);
        cluster.run(300);
        cluster.cuts.clear();
        cluster.run(500);
    }
    assert_eq!(cluster.nodes[0].status().links[0].counters.failures, 3);
    assert_eq!(cluster.state(0, 1), Some(LinkState::Damped));
    assert!(cluster.nodes[0].detours().contains(1));
    cluster.cut(1, 2);
    cluster.run(170);
    assert_eq!(cluster.state(0, 1), Some(LinkState::Up));
    assert!(cluster.reaches(2, 1));
}

#[test]
fn an_open_network_watches_few_hosts_and_those_that_are_talked_to() {
    for hosts in 2..=1024 {
        let of = |host: usize| Cabling::Open.neighbours(host, hosts);
        assert!(of(1).len() <= 6 && of(1).iter().all(|id| of(id.index()).contains(&SwitchId(1))));
    }
    let mut cluster = Cluster::new(20, |_| Cabling::Open);
    assert_eq!(cluster.state(0, 5), None);
    cluster.cut(0, 5);
    cluster.nodes[0].note_talk(cluster.now, 5);
    cluster.run(150);
    assert!(cluster.reaches(0, 5));
    cluster.cuts.clear();
    cluster.run(100);
    assert!(!cluster.nodes[0].detours().contains(5));
    cluster.run(7000);
    assert_eq!((cluster.state(0, 5), cluster.state(5, 0)), (None, None));
}

#[test]
fn a_host_that_has_lost_all_its_links_finds_another_path() {
    let mut cluster = Cluster::new(12, |_| Cabling::Open);
    (1..12).filter(|&other| other != 5).for_each(|other| cluster.cut(0, other));
    assert_eq!(cluster.state(0, 5), None);
    cluster.run(2000);
    assert_eq!(cluster.nodes[0].reachable().len(), 12);
    assert!(cluster.reaches(0, 1));
}

#[test]
fn an_idle_fabric_slows_down_and_is_no_slower_to_find_a_cut_once_a_rank_talks() {
    let mut cluster = Cluster::new(5, |_| Cabling::Open);
    for nth in 0..30 {
        cluster.is_busy = false;
        cluster.run(900 + 10 * nth);
        cluster.is_busy = true;
        cluster.run(1);
    }
    assert!(
        cluster
            .nodes
            .iter()
            .flat_map(|node| node.status().links)
            .all(|link| link.counters.failures == 0)
    );
    cluster.is_busy = false;
    cluster.run(2000);
    cluster.messages = 0;
    cluster.run(1000);
    assert_eq!(cluster.messages, 5 * 4 * 4);
    cluster.cut(0, 1);
    cluster.is_busy = true;
    cluster.run(170);
    assert!(cluster.nodes[1].detours().contains(0) && cluster.reaches(0, 1));
}

#[test]
fn the_end_of_the_job_reaches_all() {
    let mut cluster = Cluster::cabled(&Topology::random(9, 2, 1));
    cluster.nodes[0].end();
    cluster.run(10);
    assert!(cluster.nodes.iter().all(Node::is_over));
}

#[test]
fn damaged_notes_crash_nobody() {
    let (mut cluster, mut damaged) = (Cluster::cabled(&Topology::random(5, 3, 2)), 0);
    for _ in 0..4000 {
        let Cluster { nodes, now, random, in_flight, .. } = &mut cluster;
        nodes[random.usize(..5)].inject(*now, random.usize(..7), b"abc");
        for (_, _, body) in in_flight.iter_mut() {
            if random.u8(..4) == 0 {
                let at = random.usize(..body.len());
                body[at] = random.u8(..) >> random.u8(..8);
                damaged += 1;
            }
        }
        cluster.run(1);
    }
    assert!(damaged > 1000, "{damaged}");
}
