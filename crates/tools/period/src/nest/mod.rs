//! Loops as the program has them, from the tree of call paths.
//!
//! Two calls in a row part at some frame: there the program has gone from one call site to another,
//! or to the same again. These steps are counted as the edges of a flow graph among siblings. A loop
//! is a cycle in it, whatever happens deeper down, so a time step is found although its solver
//! never takes the same number of iterations twice. [`cycles`] finds them, and [`choice`] the main one.

mod choice;
mod cycles;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use choice::{Hint, lead};

use crate::sample::Clocks;
use crate::tally::{Span, Timeline};

/// Further edges are not counted.
const MOST_EDGES: usize = 1 << 16;
const MOST_TURNS: usize = 1 << 16;
/// Trip counts that are all multiples of this much or more come from a fixed interval.
const ROUND_NUMBER: u64 = 5;

/// One loop of a nest.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Level {
    /// The sibling nodes that make up its body, and of those one that runs once in each iteration.
    pub body: Vec<u32>,
    pub header: u32,
    /// A body may be all of a function that is called in a loop. The outermost node that can be
    /// that call, if there is one.
    pub reach: Option<u32>,
    /// Nodes that run at most once for each run, each with its sibling on the header's path and its
    /// visits. If the two are the same line, the compiler has copied that for some iterations.
    pub peels: Vec<([u32; 2], u64)>,
    /// In all its runs together.
    pub iterations: u64,
    pub runs: u64,
    /// The iterations of each run, if they could be counted.
    pub trips: Option<Trips>,
    pub calls: u64,
    pub ticks: u64,
    pub ticks_in_calls: u64,
    pub start: u64,
    /// From one entry of the header to the next.
    pub timeline: Vec<Span>,
    /// Its own calls all come before its inner loop, or all after. So it may be no loop at all, but
    /// something that the inner one does now and then.
    pub is_one_sided: bool,
    /// Only peers or buffers tell it from its inner loop.
    pub is_by_period: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Trips {
    pub fewest: u64,
    pub most: u64,
    /// The greatest common divisor of all but the last, which the end of the run may have cut short.
    divisor: u64,
    last: u64,
}

impl Trips {
    #[inline]
    fn push(&mut self, trips: u64) {
        if trips != self.last || trips != self.divisor {
            self.push_another(trips);
        }
    }

    fn push_another(&mut self, trips: u64) {
        let mut rest = std::mem::replace(&mut self.last, trips);
        self.fewest = if rest == 0 { trips } else { self.fewest.min(trips) };
        self.most = self.most.max(trips);
        while rest != 0 {
            (self.divisor, rest) = (rest, self.divisor % rest);
        }
    }

    /// Whether the program sets them, rather than a test of convergence.
    pub fn are_regular(&self) -> bool {
        self.fewest == self.most || self.divisor >= ROUND_NUMBER
    }
}

/// The clocks after a call, and its number from 1.
#[derive(Clone, Copy, Default)]
struct Moment {
    clocks: Clocks,
    call: u64,
}

#[derive(Clone, Default)]
struct Node {
    parent: u32,
    is_opaque: bool,
    visits: u64,
    entered: Moment,
    /// The visits before the parent's latest.
    earlier_visits: u64,
    /// For each visit of the parent but the latest, the visits within it.
    trips: Trips,
    first_entered: u64,
    /// For a leaf, the one that came after it last time.
    turn: Turn,
    laps: Option<Box<Laps>>,
}

/// From one visit to the next, within a visit of the parent.
#[derive(Clone, Default)]
struct Laps {
    timeline: Timeline,
    calls: u64,
    /// The sum of the logarithms of each lap's calls, to base 2.
    log_calls: f64,
}

/// Where the path to a leaf parts from the one before.
#[derive(Clone, Copy, Default)]
struct Turn {
    leaf: u32,
    /// The outermost node that is entered.
    to: u32,
    edge: Option<u32>,
}

#[derive(Clone, Default)]
struct Edge {
    from: u32,
    to: u32,
    /// From entering the one node to entering the other, each time.
    span: Span,
    calls: u64,
    /// The visits of `from` when this edge was last taken, and from each time to the next.
    earlier_visits: u64,
    trips: Trips,
}

#[derive(Clone, Default)]
pub struct Nest {
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    edge_numbers: FxHashMap<(u32, u32), u32>,
    turns: FxHashMap<(u32, u32), Turn>,
    /// Of the latest call.
    leaf: u32,
    now: Moment,
}

impl Nest {
    /// Adds the next node. The first is the root, and each comes after its parent. Calls that end at an
    /// opaque one may have come from anywhere within it, so no loop is sought there.
    pub fn add(&mut self, parent: u32, is_opaque: bool) {
        self.nodes.push(Node { parent, is_opaque, ..Node::default() });
    }

    /// Takes the next call, whose path ends at `leaf`. The clocks never run backwards.
    #[inline]
    pub fn push(&mut self, leaf: u32, clocks: Clocks) {
        let now = Moment { clocks, call: self.now.call + 1 };
        let mut turn = self.nodes[self.leaf as usize].turn;
        if turn.leaf != leaf {
            turn = self.turn(leaf);
        }
        let is_still_within = self.leaf == leaf && self.nodes[leaf as usize].is_opaque;
        (self.leaf, self.now) = (leaf, now);
        if is_still_within {
            return;
        }
        if let Some(edge) = turn.edge {
            let edge = &mut self.edges[edge as usize];
            edge.take(&self.nodes[edge.from as usize], now);
        }
        let mut at = leaf;
        while at != turn.to {
            let node = &mut self.nodes[at as usize];
            node.enter_anew(now);
            at = node.parent;
        }
        let parent_entered = self.nodes[self.nodes[at as usize].parent as usize].entered.call;
        let node = &mut self.nodes[at as usize];
        if node.visits > 0 && node.entered.call >= parent_entered {
            node.enter_again(now);
        } else {
            node.enter_anew(now);
        }
    }

    pub(crate) fn has_just_entered(&self, node: u32) -> bool {
        self.nodes[node as usize].entered.call == self.now.call
    }

    fn turn(&mut self, leaf: u32) -> Turn {
        let turn = match self.turns.get(&(self.leaf, leaf)) {
            Some(&known) => known,
            None => self.new_turn(leaf),
        };
        self.nodes[self.leaf as usize].turn = turn;
        turn
    }

    #[cold]
    #[inline(never)]
    fn new_turn(&mut self, leaf: u32) -> Turn {
        let (mut from, mut to) = (self.leaf, leaf);
        let parent = |node: u32| self.nodes[node as usize].parent;
        // The later parent cannot be an ancestor of the earlier.
        while parent(from) != parent(to) {
            if parent(from) > parent(to) { from = parent(from) } else { to = parent(to) }
        }
        let is_new = !self.edge_numbers.contains_key(&(from, to));
        if is_new && from != 0 && self.edges.len() < MOST_EDGES {
            self.edge_numbers.insert((from, to), self.edges.len() as u32);
            self.edges.push(Edge { from, to, ..Edge::default() });
        }
        let turn = Turn { leaf, to, edge: self.edge_numbers.get(&(from, to)).copied() };
        if self.turns.len() == MOST_TURNS {
            self.turns.clear();
        }
        self.turns.insert((self.leaf, leaf), turn);
        turn
    }
}

impl Edge {
    #[inline]
    fn take(&mut self, from: &Node, now: Moment) {
        self.span = self.span.then(Span::between(from.entered.clocks, now.clocks));
        self.calls += now.call - from.entered.call;
        self.trips.push(from.visits - std::mem::replace(&mut self.earlier_visits, from.visits));
    }
}

impl Node {
    /// For the first time in this visit of the parent.
    #[inline]
    fn enter_anew(&mut self, now: Moment) {
        match self.visits {
            0 => self.first_entered = now.clocks.elapsed,
            visits => self.trips.push(visits - self.earlier_visits),
        }
        (self.earlier_visits, self.entered) = (self.visits, now);
        self.visits += 1;
    }

    #[inline]
    fn enter_again(&mut self, now: Moment) {
        let (laps, calls) = (self.laps.get_or_insert_default(), now.call - self.entered.call);
        laps.timeline.push(Span::between(self.entered.clocks, now.clocks));
        laps.calls += calls;
        // A float's bits are its logarithm, scaled and offset, to within a tenth.
        laps.log_calls += f64::from((calls as i64 as f32).to_bits()) / f64::from(1 << 23) - 127.0;
        self.entered = now;
        self.visits += 1;
    }
}
