//! Properties of the routing tables, on random graphs with random spanning trees.

use std::collections::{BTreeMap, BTreeSet};

use pmrt_switch::{Epoch, Map, MapEntry, Port, Ports, Routes, SwitchId, Topology};

struct Routed {
    topology: Topology,
    tables: Vec<Routes>,
}

type Link = (SwitchId, SwitchId);

impl Routed {
    fn random(seed: u64) -> Routed {
        let mut random = fastrand::Rng::with_seed(seed);
        let topology = Topology::random(random.usize(2..28), random.usize(2..7), seed);
        let root = SwitchId(random.u16(..topology.size() as u16));
        // Propagation order is arbitrary, so the tree need not be the shallowest.
        let mut depths = BTreeMap::new();
        let mut invitations = vec![(root, 0)];
        while !invitations.is_empty() {
            let (id, depth) = invitations.swap_remove(random.usize(..invitations.len()));
            if *depths.entry(id).or_insert(depth) == depth && depths.len() < topology.size() {
                let new = topology.neighbours(id).iter().filter(|next| !depths.contains_key(next));
                invitations.extend(new.map(|&next| (next, depth + 1)));
            }
        }
        let member =
            |(id, depth)| MapEntry { id, depth, neighbours: topology.neighbours(id).into() };
        let members = depths.into_iter().map(member).collect();
        let map = Map { epoch: Epoch { number: 1, root }, members };
        let tables = topology.switches().map(|id| Routes::new(&map, id, topology.neighbours(id)));
        Routed { tables: tables.collect(), topology }
    }

    fn links(&self, from: SwitchId, ports: Ports) -> Vec<Link> {
        let far = |port: Port| self.topology.neighbours(from)[port.index() - 1];
        ports.iter().map(|port| (from, far(port))).collect()
    }

    /// Every pair of escape channels that a packet for `to` can hold one after the other.
    fn escape_dependencies(&self, to: SwitchId) -> BTreeSet<(Link, Link)> {
        let route = |at: SwitchId| self.tables[at.index()].to(to).expect("a route");
        let mut held = Vec::new();
        for from in self.topology.switches().filter(|&from| from != to) {
            assert!(!route(from).escape.is_empty(), "{from:?} has no escape to {to:?}");
            held.extend(self.links(from, route(from).escape));
        }
        let mut dependencies = BTreeSet::new();
        while let Some((from, at)) = held.pop() {
            if at == to {
                continue;
            }
            let port = self.topology.port(at, from).unwrap();
            let descended = self.tables[at.index()].upward().contains(port);
            let onward = if descended { route(at).descending } else { route(at).escape };
            assert!(!onward.is_empty(), "a packet for {to:?} is stranded at {at:?}");
            let onward = self.links(at, onward).into_iter();
            held.extend(onward.filter(|&next| dependencies.insert(((from, at), next))));
        }
        dependencies
    }
}

/// No escape path is stranded and none can loop, so each ends at its destination.
#[test]
fn escape_channels_reach_every_pair_and_never_wait_in_a_cycle() {
    for seed in 0..100 {
        let routed = Routed::random(seed);
        let all = routed.topology.switches().flat_map(|to| routed.escape_dependencies(to));
        let mut dependencies: BTreeSet<_> = all.collect();
        while !dependencies.is_empty() {
            let waiting: BTreeSet<Link> = dependencies.iter().map(|&(held, _)| held).collect();
            let before = dependencies.len();
            dependencies.retain(|(_, wanted)| waiting.contains(wanted));
            assert!(dependencies.len() < before, "seed {seed}: a cycle in {dependencies:?}");
        }
    }
}

#[test]
fn adaptive_routes_are_exactly_the_shortest_paths() {
    for seed in 0..60 {
        let routed = Routed::random(seed);
        let topology = &routed.topology;
        for to in topology.switches() {
            let mut distance = vec![topology.size(); topology.size()];
            distance[to.index()] = 0;
            for (a, b) in topology.switches().flat_map(|_| topology.links()) {
                distance[a.index()] = distance[a.index()].min(distance[b.index()] + 1);
                distance[b.index()] = distance[b.index()].min(distance[a.index()] + 1);
            }
            for from in topology.switches().filter(|&from| from != to) {
                let nearer = |next: &&SwitchId| distance[next.index()] < distance[from.index()];
                let expected = topology.neighbours(from).iter().filter(nearer);
                let expected: Vec<_> = expected.map(|&next| (from, next)).collect();
                let minimal = routed.tables[from.index()].to(to).unwrap().minimal;
                assert_eq!(routed.links(from, minimal), expected, "seed {seed}");
            }
        }
    }
}
