//! The loop nesting forest of the flow graphs: a strongly connected set of siblings is a loop, and
//! what stays connected without its header is inside it.
//!
//! The true header of a loop makes no call, so a node stands in for it: the busiest, unless every run
//! begins or ends with a much rarer one, which then belongs to an outer loop in the same function.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Edge, Level, Nest, Trips};
use crate::FEWEST_ITERATIONS;
use crate::tally::Span;

/// In a steady loop, the geometric mean of the calls per iteration is at least this share of their
/// mean. An interpreter's loop over commands, of which a few do all the work, is far below.
const STEADY: f64 = 0.25;
/// An inner loop is entered at one place in this share of its runs. Calls in random order are not.
const ONE_ENTRY: f64 = 0.6;
/// Loops in one function are sought to this depth.
const DEEPEST: usize = 8;

pub struct Cycle {
    /// Without its timeline, reach and peels.
    pub level: Level,
    /// An earlier one.
    pub outer: Option<usize>,
    pub is_steady: bool,
}

pub struct Forest<'a> {
    nest: &'a Nest,
    pub cycles: Vec<Cycle>,
    /// For each node, the innermost cycle that it or an ancestor is part of.
    innermost: Vec<Option<usize>>,
}

/// What is known of a node within a cycle.
#[derive(Default)]
struct Member {
    visits: u64,
    /// By edges within the cycle.
    arrivals: u64,
    departures: Span,
    calls: u64,
}

impl<'a> Forest<'a> {
    pub fn of(nest: &'a Nest) -> Forest<'a> {
        let mut graphs = BTreeMap::<_, Vec<_>>::new();
        let recurs = |node: u32| nest.nodes[node as usize].visits > 1;
        for edge in nest.edges.iter().filter(|edge| recurs(edge.from) || recurs(edge.to)) {
            graphs.entry(nest.nodes[edge.to as usize].parent as usize).or_default().push(edge);
        }
        let mut forest =
            Forest { nest, cycles: Vec::new(), innermost: vec![None; nest.nodes.len()] };
        for (index, node) in nest.nodes.iter().enumerate() {
            let outer = forest.innermost[index].or(forest.innermost[node.parent as usize]);
            forest.innermost[index] = outer;
            if let Some(edges) = graphs.get(&index) {
                forest.search(edges, edges, outer, 0);
            }
        }
        forest
    }

    /// Adds the cycles among `edges`, which are some of `all` that their graph has. Returns the
    /// calls of those that have no one entry.
    fn search(
        &mut self,
        all: &[&Edge],
        edges: &[&Edge],
        outer: Option<usize>,
        depth: usize,
    ) -> u64 {
        let mut tangled_calls = 0;
        for edges in strongly_connected(edges) {
            let members = self.members(&edges);
            let (level, has_one_entry) = self.level(all, &members);
            if depth > 0 && !has_one_entry {
                tangled_calls += level.calls;
            }
            let (index, header, calls) = (self.cycles.len(), level.header, level.calls);
            level.body.iter().for_each(|&node| self.innermost[node as usize] = Some(index));
            let is_steady = (depth == 0 || has_one_entry) && self.is_steady(&level);
            self.cycles.push(Cycle { level, outer, is_steady });
            let rest = edges.into_iter().filter(|edge| edge.from != header && edge.to != header);
            if depth < DEEPEST
                && 4 * self.search(all, &Vec::from_iter(rest), Some(index), depth + 1) > calls
            {
                self.cycles[index..].iter_mut().for_each(|cycle| cycle.is_steady = false);
            }
        }
        tangled_calls
    }

    fn members(&self, edges: &[&Edge]) -> BTreeMap<u32, Member> {
        let mut members = BTreeMap::<_, Member>::new();
        for edge in edges {
            members.entry(edge.to).or_default().arrivals += edge.span.iterations;
            let from = members.entry(edge.from).or_default();
            from.visits = self.nest.nodes[edge.from as usize].visits;
            from.departures = from.departures.then(edge.span);
            from.calls += edge.calls;
        }
        members
    }

    fn level(&self, all: &[&Edge], members: &BTreeMap<u32, Member>) -> (Level, bool) {
        let entries = |member: &Member| member.visits - member.arrivals;
        let exits = |member: &Member| member.visits - member.departures.iterations;
        let most = |count: &dyn Fn(&Member) -> u64| {
            let best = members.iter().max_by_key(|(node, member)| (count(member), Reverse(**node)));
            best.map(|(&node, member)| (node, member)).expect("a cycle has a member")
        };
        let (first, last, busiest) = (most(&entries), most(&exits), most(&|member| member.visits));
        let is_rare = |member: &Member| 2 * member.visits <= busiest.1.visits;
        let is_framed = first.0 != last.0 && first.1.visits == last.1.visits;
        let (header, iterations) = match () {
            () if is_framed || is_rare(first.1) => (first.0, first.1.visits),
            () if is_rare(last.1) => (last.0, last.1.visits),
            () => (busiest.0, busiest.1.visits),
        };
        let runs: u64 = members.values().map(entries).sum();
        // A visit after which the loop was left is taken to be as long as the others.
        let total = |part: fn(&Member) -> u64| {
            let scale =
                |member: &Member| member.visits as f64 / member.departures.iterations as f64;
            members.values().map(|member| part(member) as f64 * scale(member)).sum::<f64>().round()
        };
        let starts = members.keys().map(|&node| self.nest.nodes[node as usize].first_entered);
        let level = Level {
            body: members.keys().copied().collect(),
            header,
            iterations,
            runs,
            trips: self.trips(all, members, header, runs),
            calls: total(|member| member.calls) as u64,
            ticks: total(|member| member.departures.ticks) as u64,
            ticks_in_calls: total(|member| member.departures.ticks_in_calls) as u64,
            start: starts.min().unwrap_or(0),
            is_one_sided: is_rare(first.1) != is_rare(last.1),
            ..Level::default()
        };
        (level, entries(first.1) as f64 >= ONE_ENTRY * runs as f64)
    }

    fn trips(
        &self,
        all: &[&Edge],
        members: &BTreeMap<u32, Member>,
        header: u32,
        runs: u64,
    ) -> Option<Trips> {
        let node = &self.nest.nodes[header as usize];
        // Either each visit of the parent has one run...
        if runs <= self.nest.nodes[node.parent as usize].visits {
            let mut trips = node.trips;
            trips.push(node.visits - node.earlier_visits);
            return Some(trips);
        }
        // ...or one edge ends them all, but for a last that ends with the function.
        let exits = all.iter().filter(|edge| is_exit(edge, members));
        let exit = exits.max_by_key(|edge| edge.span.iterations)?;
        let (mut trips, visits) = (exit.trips, members[&exit.from].visits);
        let is_last_open = visits > exit.earlier_visits;
        if is_last_open {
            trips.push(visits - exit.earlier_visits);
        }
        // A loop that is left in the middle runs its first half once more.
        let more = node.visits.checked_sub(visits)? / runs;
        let trips = Trips { fewest: trips.fewest + more, most: trips.most + more, ..trips };
        (exit.span.iterations + u64::from(is_last_open) == runs).then_some(trips)
    }

    fn is_steady(&self, level: &Level) -> bool {
        let Some(laps) = &self.nest.nodes[level.header as usize].laps else { return false };
        let count = laps.timeline.whole().iterations as f64;
        level.iterations >= (FEWEST_ITERATIONS as u64).max(2 * level.runs)
            && (laps.log_calls / count).exp2() >= STEADY * laps.calls as f64 / count
    }

    /// A cycle with all that is known of it.
    pub fn complete(&self, index: usize) -> Level {
        let level = &self.cycles[index].level;
        let laps = self.nest.nodes[level.header as usize].laps.as_ref();
        let timeline = laps.map_or_else(Vec::new, |laps| laps.timeline.spans());
        Level { timeline, reach: self.reach(level), peels: self.peels(level), ..level.clone() }
    }

    fn peels(&self, level: &Level) -> Vec<([u32; 2], u64)> {
        let nodes = &self.nest.nodes;
        let parent = |&node: &u32| Some(nodes[node as usize].parent).filter(|&parent| parent != 0);
        let path = std::iter::successors(Some(level.header), parent);
        let by_parent = BTreeMap::from_iter(path.map(|node| (nodes[node as usize].parent, node)));
        let rare = (0..).zip(nodes).filter(|(_, node)| (1..=level.runs).contains(&node.visits));
        let pairs =
            rare.filter_map(|(at, it)| Some(([at, *by_parent.get(&it.parent)?], it.visits)));
        pairs.filter(|([copy, twin], _)| copy != twin).collect()
    }

    /// A function that makes other calls in every run of the loop holds that loop itself.
    fn reach(&self, level: &Level) -> Option<u32> {
        let nodes = &self.nest.nodes;
        let has_regular_sibling = |own: &[u32]| {
            let parent = nodes[own[0] as usize].parent;
            let is_other = |at: usize| nodes[at].parent == parent && !own.contains(&(at as u32));
            let mut later = parent as usize + 1..nodes.len();
            level.runs > 1 && later.any(|at| is_other(at) && nodes[at].visits >= level.runs)
        };
        let mut reach = nodes[level.header as usize].parent;
        if reach == 0 || has_regular_sibling(&level.body) {
            return None;
        }
        while nodes[reach as usize].parent != 0 && !has_regular_sibling(&[reach]) {
            reach = nodes[reach as usize].parent;
        }
        Some(reach)
    }
}

fn is_exit(edge: &Edge, members: &BTreeMap<u32, Member>) -> bool {
    members.contains_key(&edge.from) && !members.contains_key(&edge.to)
}

/// The edges within each strongly connected component that has any, by Kosaraju's two passes.
fn strongly_connected<'a>(edges: &[&'a Edge]) -> Vec<Vec<&'a Edge>> {
    let (mut forward, mut backward) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for edge in edges {
        forward.entry(edge.from).or_default().push(edge.to);
        backward.entry(edge.to).or_default().push(edge.from);
    }
    let (mut finished, mut seen) = (Vec::new(), BTreeSet::new());
    for edge in edges {
        let mut path = Vec::from_iter(seen.insert(edge.from).then_some(edge.from));
        while let Some(node) = path.last() {
            match forward.get_mut(node).and_then(Vec::pop) {
                Some(next) => path.extend(seen.insert(next).then_some(next)),
                None => finished.extend(path.pop()),
            }
        }
    }
    let mut leaders = BTreeMap::new();
    for &leader in finished.iter().rev() {
        let mut pending = vec![leader];
        while let Some(node) = pending.pop() {
            leaders.entry(node).or_insert_with(|| {
                pending.extend(backward.remove(&node).unwrap_or_default());
                leader
            });
        }
    }
    let mut components = BTreeMap::<_, Vec<_>>::new();
    for &edge in edges.iter().filter(|edge| leaders[&edge.from] == leaders[&edge.to]) {
        components.entry(leaders[&edge.from]).or_default().push(edge);
    }
    components.into_values().collect()
}
