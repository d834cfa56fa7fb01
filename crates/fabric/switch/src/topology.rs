//! The cabling: named switches and the links between them.
//!
//! A topology is connected and within the limits, and has no loop or double link.

use serde::{Deserialize, Serialize};

use crate::Port;

pub const MAX_SWITCHES: usize = 1024;
/// Of one switch.
pub const MAX_LINKS: usize = 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SwitchId(pub u16);

impl SwitchId {
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topology {
    names: Vec<String>,
    /// Each list ascends, and that is the order of the switch's ports.
    neighbours: Vec<Vec<SwitchId>>,
}

impl Topology {
    pub(crate) fn new(names: Vec<String>, mut neighbours: Vec<Vec<SwitchId>>) -> Topology {
        neighbours.iter_mut().for_each(|list| list.sort_unstable());
        Topology { names, neighbours }
    }

    /// An irregular network of switches named 0, 1, 2 and so on, with up to `links` links each: a random
    /// tree, and then random links for as long as two switches with free ports are not yet joined.
    ///
    /// # Panics
    /// If either number is below 2 or above its limit.
    pub fn random(switches: usize, links: usize, seed: u64) -> Topology {
        assert!((2..=MAX_SWITCHES).contains(&switches) && (2..=MAX_LINKS).contains(&links));
        let mut random = fastrand::Rng::with_seed(seed);
        let mut order: Vec<SwitchId> = (0..switches as u16).map(SwitchId).collect();
        random.shuffle(&mut order);
        let mut neighbours = vec![Vec::new(); switches];
        let mut join = |a: SwitchId, b: SwitchId| {
            let free = |end: SwitchId| neighbours[end.index()].len() < links;
            let possible = free(a) && free(b) && !neighbours[a.index()].contains(&b);
            if possible {
                neighbours[a.index()].push(b);
                neighbours[b.index()].push(a);
            }
            possible
        };
        let mut pairs = Vec::new();
        for (placed, &switch) in order.iter().enumerate().skip(1) {
            // The switch placed last always has a free port, so this ends.
            while !join(switch, order[random.u32(..placed as u32) as usize]) {}
            pairs.extend(order[..placed].iter().map(|&other| (switch, other)));
        }
        random.shuffle(&mut pairs);
        for (a, b) in pairs {
            join(a, b);
        }
        Topology::new((0..switches).map(|number| number.to_string()).collect(), neighbours)
    }

    pub fn size(&self) -> usize {
        self.names.len()
    }

    pub fn switches(&self) -> impl Iterator<Item = SwitchId> + use<> {
        (0..self.size() as u16).map(SwitchId)
    }

    pub fn name(&self, switch: SwitchId) -> &str {
        &self.names[switch.index()]
    }

    pub fn find(&self, name: &str) -> Option<SwitchId> {
        self.switches().find(|&switch| self.name(switch) == name)
    }

    pub fn neighbours(&self, switch: SwitchId) -> &[SwitchId] {
        &self.neighbours[switch.index()]
    }

    /// The port of `from` that leads to `to`.
    pub fn port(&self, from: SwitchId, to: SwitchId) -> Option<Port> {
        self.neighbours(from).binary_search(&to).ok().map(Port::of_link)
    }

    /// Each link once, the lower end first.
    pub fn links(&self) -> impl Iterator<Item = (SwitchId, SwitchId)> {
        let pairs = self.switches().flat_map(|a| self.neighbours(a).iter().map(move |&b| (a, b)));
        pairs.filter(|(a, b)| a < b)
    }

    /// For each switch, the lowest one that it reaches over the links that are `usable`.
    pub fn sides(&self, usable: impl Fn(SwitchId, SwitchId) -> bool) -> Vec<SwitchId> {
        let mut sides: Vec<SwitchId> = self.switches().collect();
        for first in self.switches() {
            let mut frontier = vec![first];
            while let Some(switch) = frontier.pop() {
                for &next in self.neighbours(switch) {
                    if sides[next.index()] > first && usable(switch, next) {
                        sides[next.index()] = first;
                        frontier.push(next);
                    }
                }
            }
        }
        sides
    }
}
