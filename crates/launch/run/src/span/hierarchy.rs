//! Who gives orders to whom. It has nothing to do with how hosts are cabled.
//!
//! pmrun's host and those with ranks form a tree. Hosts that only forward stand outside it, straight
//! below pmrun, so that nobody depends on one for anything but a way.

use pmrt_sched::tree::{HostId, Tree};

#[derive(Clone, Copy)]
pub struct Hierarchy {
    /// How many are in the tree. They come first.
    workers: usize,
    hosts: usize,
}

impl Hierarchy {
    pub fn new(hosts: usize, forwarders: usize) -> Hierarchy {
        Hierarchy { workers: hosts.saturating_sub(forwarders), hosts }
    }

    pub fn tree(self) -> Tree {
        Tree::new(self.workers)
    }

    pub fn hosts(self) -> impl Iterator<Item = HostId> {
        (0..self.hosts).map(HostId)
    }

    pub fn forwarders(self) -> impl Iterator<Item = HostId> {
        (self.workers..self.hosts).map(HostId)
    }

    pub fn only_forwards(self, host: HostId) -> bool {
        (self.workers..self.hosts).contains(&host.0)
    }

    pub fn parent(self, host: HostId) -> Option<HostId> {
        if self.only_forwards(host) { Some(HostId::HOME) } else { self.tree().parent(host) }
    }

    pub fn children(self, host: HostId) -> impl Iterator<Item = HostId> {
        self.tree().children(host).chain(self.forwarders().filter(move |_| host == HostId::HOME))
    }

    /// The neighbour of `from` that lies towards `to`. `None` if they are the same or `to` is no host.
    pub fn next_hop(self, from: HostId, to: HostId) -> Option<HostId> {
        if from == to || to.0 >= self.hosts {
            None
        } else if self.only_forwards(from) || self.only_forwards(to) {
            self.parent(from).or(Some(to))
        } else {
            self.tree().next_hop(from, to)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_reach_all_and_no_way_leads_through_a_host_that_only_forwards() {
        let hierarchy = Hierarchy::new(80, 10);
        for (from, to) in hierarchy.hosts().flat_map(|a| hierarchy.hosts().map(move |b| (a, b))) {
            let way = std::iter::successors(Some(from), |&at| hierarchy.next_hop(at, to));
            let way: Vec<_> = way.take(9).collect();
            assert_eq!(way.last(), Some(&to), "{way:?}");
            assert!(way.iter().all(|at| !hierarchy.only_forwards(*at) || [from, to].contains(at)));
        }
    }
}
