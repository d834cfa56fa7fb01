//! Ordered sets of processes, and the standard's algebra on them.
//!
//! A group is immutable and never holds a process twice. Evenly spaced endpoints, which is
//! what most groups are, take constant memory however they were made.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use pmrt_runtime::Process;
use pmrt_transport::Endpoint;
use pmrt_transport::connected::Connected;

use crate::{Result, error};

#[derive(Clone, Debug)]
pub struct Group(Members);

#[derive(Clone, Debug)]
enum Members {
    Strided { first: Endpoint, stride: usize, size: usize },
    Listed(Arc<List>),
    Empty,
}

#[derive(Debug)]
struct List {
    peers: Vec<Endpoint>,
    /// Built by the first reverse look-up.
    ranks: OnceLock<HashMap<Endpoint, usize>>,
    /// The members from other jobs, whose endpoints stay theirs while they are held here.
    connected: Vec<Arc<Connected>>,
}

/// How alike two groups or two communicators are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Identical,
    /// Different communicators whose groups are identical.
    Congruent,
    /// The same members in another order.
    Similar,
    Unequal,
}

/// The `(first, last, stride)` of `MPI_Group_range_incl`.
pub type Triplet = [i32; 3];

impl Group {
    pub const EMPTY: Group = Group(Members::Empty);

    /// So many consecutive endpoints, as the ranks of a job are.
    pub fn range(first: Endpoint, size: usize) -> Group {
        match size {
            0 => Group::EMPTY,
            _ => Group(Members::Strided { first, stride: 1, size }),
        }
    }

    /// The group of `peers`, which must be distinct, in their order.
    pub fn of(peers: impl IntoIterator<Item = Endpoint>) -> Group {
        let peers: Vec<Endpoint> = peers.into_iter().collect();
        let Some(&first) = peers.first() else { return Group::EMPTY };
        let stride = peers.get(1).map_or(1, |second| second.index().saturating_sub(first.index()));
        let evenly_spaced = |pair: &[Endpoint]| pair[0].index() + stride == pair[1].index();
        let endpoints = Process::get().map(Process::endpoints).filter(|it| it.has_connected());
        let connected = endpoints.map(|it| peers.iter().filter_map(|&peer| it.connected(peer)));
        let connected = Vec::from_iter(connected.into_iter().flatten());
        if connected.is_empty() && stride > 0 && peers.windows(2).all(evenly_spaced) {
            return Group(Members::Strided { first, stride, size: peers.len() });
        }
        Group(Members::Listed(Arc::new(List { peers, ranks: OnceLock::new(), connected })))
    }

    #[inline]
    pub fn size(&self) -> usize {
        match &self.0 {
            Members::Strided { size, .. } => *size,
            Members::Listed(list) => list.peers.len(),
            Members::Empty => 0,
        }
    }

    /// The members that belong to other jobs.
    pub fn connected(&self) -> &[Arc<Connected>] {
        if let Members::Listed(list) = &self.0 { &list.connected } else { &[] }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.0, Members::Empty)
    }

    /// The member at `rank`, which must be below [`Group::size`].
    #[inline]
    pub fn peer(&self, rank: usize) -> Endpoint {
        debug_assert!(rank < self.size());
        match &self.0 {
            Members::Strided { first, stride, .. } => {
                Endpoint::from_index(first.index() + rank * stride)
            }
            Members::Listed(list) => list.peers[rank],
            Members::Empty => unreachable!("the empty group has no rank {rank}"),
        }
    }

    pub fn rank_of(&self, peer: Endpoint) -> Option<usize> {
        match &self.0 {
            Members::Strided { first, stride, size } => {
                let distance = peer.index().checked_sub(first.index())?;
                (distance % stride == 0 && distance / stride < *size).then_some(distance / stride)
            }
            Members::Listed(list) => {
                let ranks =
                    list.ranks.get_or_init(|| list.peers.iter().copied().zip(0..).collect());
                ranks.get(&peer).copied()
            }
            Members::Empty => None,
        }
    }

    pub fn contains(&self, peer: Endpoint) -> bool {
        self.rank_of(peer).is_some()
    }

    pub fn peers(&self) -> impl ExactSizeIterator<Item = Endpoint> + '_ {
        (0..self.size()).map(|rank| self.peer(rank))
    }

    pub fn is_subset_of(&self, other: &Group) -> bool {
        self.peers().all(|peer| other.contains(peer))
    }

    pub fn compare(&self, other: &Group) -> Likeness {
        if self.size() != other.size() {
            Likeness::Unequal
        } else if self.peers().eq(other.peers()) {
            Likeness::Identical
        } else if self.is_subset_of(other) {
            Likeness::Similar
        } else {
            Likeness::Unequal
        }
    }

    /// The rank in `other` of this group's member `rank`, if it is there.
    pub fn translate(&self, rank: i32, other: &Group) -> Result<Option<usize>> {
        Ok(other.rank_of(self.peer(self.checked(rank.into())?)))
    }

    pub fn union(&self, other: &Group) -> Group {
        Group::of(self.peers().chain(other.peers().filter(|&peer| !self.contains(peer))))
    }

    pub fn intersection(&self, other: &Group) -> Group {
        Group::of(self.peers().filter(|&peer| other.contains(peer)))
    }

    pub fn difference(&self, other: &Group) -> Group {
        Group::of(self.peers().filter(|&peer| !other.contains(peer)))
    }

    pub fn include(&self, ranks: &[i32]) -> Result<Group> {
        self.select(ranks.iter().map(|&rank| rank.into()))
    }

    pub fn exclude(&self, ranks: &[i32]) -> Result<Group> {
        Ok(self.difference(&self.include(ranks)?))
    }

    pub fn include_ranges(&self, ranges: &[Triplet]) -> Result<Group> {
        for &[first, last, stride] in ranges {
            if stride == 0 || (i64::from(last) - i64::from(first)) * i64::from(stride) < 0 {
                return Err(error!(
                    Arg,
                    "a stride of {stride} does not lead from {first} to {last}"
                ));
            }
        }
        self.select(ranges.iter().flat_map(|range| {
            let [first, last, stride] = range.map(i64::from);
            (0..=(last - first) / stride).map(move |step| first + step * stride)
        }))
    }

    pub fn exclude_ranges(&self, ranges: &[Triplet]) -> Result<Group> {
        Ok(self.difference(&self.include_ranges(ranges)?))
    }

    fn select(&self, ranks: impl Iterator<Item = i64>) -> Result<Group> {
        let mut taken = vec![false; self.size()];
        let peers = ranks.map(|rank| {
            let rank = self.checked(rank)?;
            if std::mem::replace(&mut taken[rank], true) {
                return Err(error!(Rank, "rank {rank} is listed twice"));
            }
            Ok(self.peer(rank))
        });
        Ok(Group::of(peers.collect::<Result<Vec<_>>>()?))
    }

    fn checked(&self, rank: i64) -> Result<usize> {
        let size = self.size();
        usize::try_from(rank)
            .ok()
            .filter(|&rank| rank < size)
            .ok_or_else(|| error!(Rank, "rank {rank} is outside a group of {size}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorClass;

    fn world() -> Group {
        Group::range(Endpoint::from_index(0), 10)
    }

    fn ranks(group: &Group) -> Vec<usize> {
        group.peers().map(Endpoint::index).collect()
    }

    #[test]
    fn set_operations_keep_the_order_of_the_first_group() {
        let left = world().include(&[7, 2, 5]).unwrap();
        let right = world().include(&[5, 9, 7]).unwrap();
        assert_eq!(ranks(&left.union(&right)), [7, 2, 5, 9]);
        assert_eq!(ranks(&left.intersection(&right)), [7, 5]);
        assert_eq!(ranks(&left.difference(&right)), [2]);
        assert!(left.difference(&left).is_empty());
    }

    #[test]
    fn evenly_spaced_members_are_not_listed() {
        let odd = world().exclude_ranges(&[[0, 9, 2]]).unwrap();
        assert!(matches!(odd.0, Members::Strided { stride: 2, size: 5, .. }));
        let translated: Vec<_> =
            (0..4).map(|rank| world().translate(rank, &odd).unwrap()).collect();
        assert_eq!(translated, [None, Some(0), None, Some(1)]);
        assert_eq!(odd.rank_of(Endpoint::from_index(11)), None);
    }

    #[test]
    fn comparison_tells_order_from_membership() {
        let reversed = world().include_ranges(&[[9, 0, -1]]).unwrap();
        assert_eq!(world().compare(&reversed), Likeness::Similar);
        assert_eq!(world().compare(&world().exclude(&[]).unwrap()), Likeness::Identical);
        assert_eq!(world().compare(&Group::range(Endpoint::from_index(10), 10)), Likeness::Unequal);
    }

    #[test]
    fn bad_ranks_and_strides_are_refused() {
        let class = |result: Result<Group>| result.unwrap_err().class();
        assert_eq!(class(world().include(&[10])), ErrorClass::Rank);
        assert_eq!(class(world().exclude(&[3, 3])), ErrorClass::Rank);
        assert_eq!(class(world().include_ranges(&[[0, i32::MAX, 1]])), ErrorClass::Rank);
        assert_eq!(class(world().include_ranges(&[[0, 4, 0]])), ErrorClass::Arg);
        assert_eq!(class(world().include_ranges(&[[4, 0, 1]])), ErrorClass::Arg);
    }
}
