//! The map that a reconfiguration yields, and the routing table that a switch derives from it.
//!
//! A link leads *up* towards the end that is nearer the root in the spanning tree, or has the lower id
//! at equal depth. That orders all switches, so paths that never go up after going down cannot wait
//! for each other in a cycle; and the tree gives every pair such a path.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::{Epoch, Port, Ports, SwitchId};

/// What a switch tells the root about itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MapEntry {
    pub id: SwitchId,
    /// In the spanning tree.
    pub depth: u16,
    pub neighbours: Vec<SwitchId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Map {
    pub epoch: Epoch,
    /// In ascending order of id.
    pub members: Vec<MapEntry>,
}

impl Map {
    pub fn member(&self, id: SwitchId) -> Option<&MapEntry> {
        let found = self.members.binary_search_by_key(&id, |member| member.id);
        found.ok().map(|position| &self.members[position])
    }

    /// How many links lie between `from` and each switch that it reaches.
    pub fn distances(&self, from: SwitchId) -> BTreeMap<SwitchId, usize> {
        let (mut found, mut frontier) = (BTreeMap::from([(from, 0)]), VecDeque::from([from]));
        while let Some(here) = frontier.pop_front() {
            let onward = found[&here] + 1;
            for &next in self.member(here).iter().flat_map(|member| &member.neighbours) {
                found.entry(next).or_insert_with(|| {
                    frontier.push_back(next);
                    onward
                });
            }
        }
        found
    }
}

/// The ports that begin the shortest paths to one destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    /// Of all paths.
    pub minimal: Ports,
    /// Of the up*/down* paths.
    pub escape: Ports,
    /// Of the paths that only go down. There may be none.
    pub descending: Ports,
}

#[derive(Clone, Debug, Default)]
pub struct Routes {
    by_destination: Vec<Route>,
    upward: Ports,
}

/// Which way a path may go on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Freedom {
    Anywhere,
    UpThenDown,
    DownOnly,
}

impl Routes {
    /// The table of switch `me`, whose links lead to `neighbours` in the order of their ports.
    pub fn new(map: &Map, me: SwitchId, neighbours: &[SwitchId]) -> Routes {
        let size = map.members.iter().map(|member| member.id.index() + 1).max().unwrap_or(0);
        let mut members = vec![None; size];
        map.members.iter().for_each(|member| members[member.id.index()] = Some(member));
        let Some(me) = map.member(me) else { return Routes::default() };
        let search = Search { members, me, neighbours };

        let [minimal, escape, descending] =
            [Freedom::Anywhere, Freedom::UpThenDown, Freedom::DownOnly]
                .map(|freedom| search.first_hops(freedom));
        let route =
            |to| Route { minimal: minimal[to], escape: escape[to], descending: descending[to] };
        let above = search.beside(me).filter(|other| leads_up(me, other));
        Routes {
            by_destination: (0..size).map(route).collect(),
            upward: above.fold(Ports::NONE, |ports, other| ports | search.port_to(other)),
        }
    }

    /// `None` for the switch itself, and for one that is not on the map.
    #[inline]
    pub fn to(&self, destination: SwitchId) -> Option<Route> {
        let route = self.by_destination.get(destination.index());
        route.copied().filter(|route| !route.minimal.is_empty())
    }

    /// The ports whose links lead up. What arrives through one of them has gone down.
    #[inline]
    pub fn upward(&self) -> Ports {
        self.upward
    }
}

fn leads_up(from: &MapEntry, to: &MapEntry) -> bool {
    (to.depth, to.id) < (from.depth, from.id)
}

struct Search<'a> {
    members: Vec<Option<&'a MapEntry>>,
    me: &'a MapEntry,
    neighbours: &'a [SwitchId],
}

impl<'a> Search<'a> {
    fn beside(&self, member: &'a MapEntry) -> impl Iterator<Item = &'a MapEntry> {
        member.neighbours.iter().filter_map(|id| *self.members.get(id.index())?)
    }

    fn port_to(&self, neighbour: &MapEntry) -> Ports {
        let nth = self.neighbours.iter().position(|&id| id == neighbour.id);
        nth.map_or(Ports::NONE, |nth| Ports::only(Port::of_link(nth)))
    }

    /// Breadth first. A switch is visited twice at most: by paths that have gone down, and by the rest.
    fn first_hops(&self, freedom: Freedom) -> Vec<Ports> {
        let slot = |freedom| usize::from(freedom == Freedom::DownOnly);
        let mut best = vec![[(u32::MAX, Ports::NONE); 2]; self.members.len()];
        best[self.me.id.index()] = [(0, Ports::NONE); 2];
        let mut frontier = VecDeque::from([(self.me, freedom)]);
        while let Some((here, freedom)) = frontier.pop_front() {
            let (distance, ports) = best[here.id.index()][slot(freedom)];
            for next in self.beside(here) {
                let freedom = match (freedom, leads_up(here, next)) {
                    (Freedom::DownOnly, true) => continue,
                    (Freedom::UpThenDown, false) => Freedom::DownOnly,
                    _ => freedom,
                };
                let known = &mut best[next.id.index()][slot(freedom)];
                if known.0 == u32::MAX {
                    known.0 = distance + 1;
                    frontier.push_back((next, freedom));
                }
                if known.0 == distance + 1 {
                    known.1 = known.1 | if distance == 0 { self.port_to(next) } else { ports };
                }
            }
        }
        let shortest = |[a, b]: [(u32, Ports); 2]| match a.0.cmp(&b.0) {
            std::cmp::Ordering::Less => a.1,
            std::cmp::Ordering::Equal => a.1 | b.1,
            std::cmp::Ordering::Greater => b.1,
        };
        best.into_iter().map(shortest).collect()
    }
}
