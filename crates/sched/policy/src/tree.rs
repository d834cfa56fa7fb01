//! The tree over a job's hosts, along which it is launched, orders spread and answers are gathered.
//!
//! No host has more than [`Tree::FAN_OUT`] children, so each of those takes a logarithmic number of
//! rounds, and no step has every host talk to every other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A host's number within one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HostId(pub usize);

impl HostId {
    /// The host of the job's `pmrun`, and the root of its tree.
    pub const HOME: HostId = HostId(0);
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tree {
    hosts: usize,
}

impl Tree {
    /// Up to this many hosts besides the first need not be able to log in to each other.
    pub const FAN_OUT: usize = 32;

    pub fn new(hosts: usize) -> Tree {
        Tree { hosts }
    }

    pub fn hosts(self) -> impl Iterator<Item = HostId> {
        (0..self.hosts).map(HostId)
    }

    pub fn parent(self, host: HostId) -> Option<HostId> {
        Some(HostId(host.0.checked_sub(1)? / Tree::FAN_OUT))
    }

    pub fn children(self, host: HostId) -> impl Iterator<Item = HostId> {
        let first = host.0 * Tree::FAN_OUT + 1;
        (first..self.hosts.min(first + Tree::FAN_OUT)).map(HostId)
    }

    /// Whether `host` is `top` or lies below it.
    pub fn is_within(self, host: HostId, top: HostId) -> bool {
        self.line_of(host).any(|above| above == top)
    }

    /// The neighbour of `from` that lies towards `to`. `None` if they are the same or `to` is no host.
    pub fn next_hop(self, from: HostId, to: HostId) -> Option<HostId> {
        if from == to || to.0 >= self.hosts {
            return None;
        }
        self.line_of(to).find(|&host| self.parent(host) == Some(from)).or(self.parent(from))
    }

    /// `host` and its ancestors.
    fn line_of(self, host: HostId) -> impl Iterator<Item = HostId> {
        std::iter::successors(Some(host), move |&host| self.parent(host))
    }
}

/// What hosts say, where one value can stand for many hosts.
pub trait Merge {
    fn merge(&mut self, other: Self);
}

/// One host's part in gathering: the latest word of the host itself and of each child's subtree.
pub struct Gathering<T> {
    parts: BTreeMap<HostId, Option<T>>,
    stand_ins: BTreeMap<HostId, T>,
    passed_on: Option<T>,
}

impl<T: Merge + Clone + PartialEq> Gathering<T> {
    pub fn new(tree: Tree, host: HostId) -> Gathering<T> {
        let parts = tree.children(host).chain([host]).map(|host| (host, None)).collect();
        Gathering { parts, stand_ins: BTreeMap::new(), passed_on: None }
    }

    pub fn hear(&mut self, from: HostId, part: T) {
        self.parts.entry(from).and_modify(|known| *known = Some(part));
    }

    /// Words that count in place of those of some children, until this is called again.
    pub fn stand_in(&mut self, parts: impl Iterator<Item = (HostId, T)>) {
        self.stand_ins = parts.collect();
    }

    /// The word of the whole subtree, once all have spoken, if it is not the one last returned.
    pub fn news(&mut self) -> Option<T> {
        let parts: Option<Vec<&T>> = self
            .parts
            .iter()
            .map(|(host, part)| self.stand_ins.get(host).or(part.as_ref()))
            .collect();
        let whole = parts?.into_iter().cloned().reduce(|mut whole, part| {
            whole.merge(part);
            whole
        })?;
        (self.passed_on.as_ref() != Some(&whole)).then(|| self.passed_on.insert(whole).clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_host_is_reached_from_every_other_in_few_hops() {
        let (tree, mut random) = (Tree::new(4096), fastrand::Rng::with_seed(3));
        for _ in 0..2000 {
            let [from, to] = [(); 2].map(|()| HostId(random.usize(..4096)));
            let way: Vec<_> =
                std::iter::successors(Some(from), |&at| tree.next_hop(at, to)).collect();
            assert!(way.len() <= 7 && way.last() == Some(&to), "{way:?}");
        }
        assert_eq!(tree.hosts().flat_map(|host| tree.children(host)).count(), 4095);
        assert_eq!(tree.next_hop(HostId::HOME, HostId(4096)), None);
    }
}
