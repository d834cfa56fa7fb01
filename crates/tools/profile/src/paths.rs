//! The tree of call paths, and the line of the user's to which each node's time is charged.

use std::collections::BTreeMap;
use std::ops::Index;

use crate::format::{Delay, PathNode, Report};
use crate::words::{function, place, printable};

pub const ROOT: usize = 0;

pub struct Paths<'a> {
    report: &'a Report,
    children: Vec<Vec<usize>>,
}

/// The calls of one function that are charged to one line, with one of their nodes.
pub struct Line {
    pub node: usize,
    pub count: u64,
    pub seconds: f64,
}

impl Index<usize> for Paths<'_> {
    type Output = PathNode;

    fn index(&self, node: usize) -> &PathNode {
        &self.report.paths[node]
    }
}

impl<'a> Paths<'a> {
    pub fn of(report: &'a Report) -> Paths<'a> {
        let mut children = vec![Vec::new(); report.paths.len()];
        for (index, node) in report.paths.iter().enumerate() {
            node.parent.into_iter().for_each(|parent| children[parent].push(index));
        }
        Paths { report, children }
    }

    pub fn all(&self) -> std::ops::Range<usize> {
        0..self.children.len()
    }

    pub fn children(&self, node: usize) -> &[usize] {
        &self.children[node]
    }

    /// From a node to the root.
    pub fn outwards(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&at| self[at].parent)
    }

    /// The innermost frame of the user's; or else the innermost that has a name, or any.
    pub fn charged(&self, node: usize) -> usize {
        let frames = || self.outwards(node).filter(|&at| self[at].call.is_none());
        let named = || frames().find(|&at| self[at].place.function.is_some());
        frames().find(|&at| self[at].own).or_else(named).or(frames().next()).unwrap_or(node)
    }

    pub fn label(&self, node: usize) -> String {
        self[node].call.as_deref().map_or_else(|| place(&self[node].place), printable)
    }

    /// `solve.py:31, inside solve, down to MatMult`, or `Pair::compute (libmd.so), called by run`.
    pub fn describe(&self, node: usize) -> String {
        let charged = self.charged(node);
        let name = |at: usize| self[at].place.function.as_deref().map(function);
        let below = self.outwards(node).take_while(|&at| at != charged).filter_map(name);
        // Such as `__init__`, which says nothing without its class.
        let below = below.filter(|name| !name.ends_with("__"));
        let more = match &below.collect::<Vec<_>>()[..] {
            [] if self[charged].own => None,
            [] => {
                self.outwards(charged).skip(1).find_map(name).map(|by| format!(", called by {by}"))
            }
            [only] => Some(format!(", inside {only}")),
            [innermost, .., outermost] => {
                Some(format!(", inside {outermost}, down to {innermost}"))
            }
        };
        self.label(charged) + &printable(&more.unwrap_or_default())
    }

    /// `MPI_Wait at heat.c:41`. Calls that took too little time to have a node go by their caller's.
    pub fn call(&self, node: Option<usize>) -> String {
        let Some(node) = node else { return "MPI_Finalize".into() };
        let name = self[node].call.as_deref().map_or("an MPI call".into(), printable);
        format!("{name} at {}", self.label(self.charged(node)))
    }

    /// The most time first.
    pub fn calls_by_line(&self) -> Vec<Line> {
        let mut lines = BTreeMap::new();
        for node in self.all().filter(|&node| self[node].call.is_some()) {
            let empty = Line { node, count: 0, seconds: 0.0 };
            let line = lines.entry(self.call(Some(node))).or_insert(empty);
            line.count += self[node].count;
            line.seconds += self[node].mpi_seconds;
        }
        let mut lines = Vec::from_iter(lines.into_values());
        lines.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        lines
    }

    /// The delays, with those joined that read the same. The most time first.
    pub fn delays_by_line(&self) -> Vec<Delay> {
        let mut joined = BTreeMap::new();
        for delay in &self.report.delays {
            let key = (delay.rank, self.call(delay.late_call), self.call(delay.waiting_call));
            joined.entry(key).or_insert(Delay { seconds: 0.0, ..*delay }).seconds += delay.seconds;
        }
        let mut delays = Vec::from_iter(joined.into_values());
        delays.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        delays
    }

    /// Where a walk from the root ends that goes to the heaviest child while that has `least`.
    pub fn deepest_with(&self, least: f64, weight: impl Fn(usize) -> f64) -> usize {
        let heaviest = |&node: &usize| {
            let children = self.children(node).iter().copied();
            children
                .max_by(|&a, &b| weight(a).total_cmp(&weight(b)))
                .filter(|&at| weight(at) >= least)
        };
        std::iter::successors(Some(ROOT), heaviest).last().unwrap_or(ROOT)
    }
}
