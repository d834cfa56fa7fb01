//! Call paths that share their outer frames.
//!
//! A large program has more paths than can be kept, nearly all of them deep in its libraries. So each
//! depth has a quota of its own, and outer frames still find room when inner ones no longer do.

use pmrt_job::stack::PythonFrame;
use rustc_hash::FxHashMap;

/// The nodes at each of so many depths, at all further ones together, and at the ends of cut paths.
const AT_A_DEPTH: usize = 3 << 10;
const DEPTHS: usize = 32;
const FURTHER_DOWN: usize = 16 << 10;
const AT_CUTS: usize = 64 << 10;
const MOST_SITES: usize = 8 << 10;
const MOST_LINES: usize = 64 << 10;

/// A node comes after its parent.
pub type NodeId = u32;
pub const ROOT: NodeId = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    /// An address within an instruction.
    Native(usize),
    /// For [`CallTree::line`].
    Python(u32),
    /// Frames for which there was no room.
    Elided,
    /// What the tracer's user has put at the end of a path. It has few values.
    Mark(u32),
}

/// A mark, and the frame that made the call if that is known.
pub type Site = (u32, Option<Step>);

#[derive(Clone)]
pub struct CallTree {
    nodes: Vec<(NodeId, Step)>,
    sites: Vec<Site>,
    lines: Vec<PythonFrame>,
}

impl CallTree {
    /// The parent and the step of each node. The root is its own parent, and its step means nothing.
    pub fn nodes(&self) -> &[(NodeId, Step)] {
        &self.nodes
    }

    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    pub fn line(&self, index: u32) -> &PythonFrame {
        &self.lines[index as usize]
    }

    /// The nodes from this one outwards, without the root.
    pub fn path(&self, node: NodeId) -> impl Iterator<Item = (NodeId, Step)> {
        let outwards = std::iter::successors(Some(node), |&at| Some(self.nodes[at as usize].0));
        outwards.take_while(|&at| at != ROOT).map(|at| (at, self.nodes[at as usize].1))
    }
}

pub(super) struct Builder {
    pub tree: CallTree,
    children: FxHashMap<(NodeId, Step), NodeId>,
    sites: FxHashMap<Site, u32>,
    lines: FxHashMap<PythonFrame, u32>,
    /// What is left of the quotas.
    room: [usize; DEPTHS + 1],
    room_at_cuts: usize,
}

impl Default for Builder {
    fn default() -> Builder {
        let (children, sites, lines) = Default::default();
        let tree = CallTree { nodes: vec![(ROOT, Step::Native(0))], sites: vec![], lines: vec![] };
        let room = std::array::from_fn(|at| if at < DEPTHS { AT_A_DEPTH } else { FURTHER_DOWN });
        Builder { tree, children, sites, lines, room, room_at_cuts: AT_CUTS }
    }
}

impl Builder {
    /// The node of a path, which is given from its innermost step. A mark is never cut off.
    pub fn insert(&mut self, steps: &[Step]) -> NodeId {
        let mut node = ROOT;
        for (depth, &step) in steps.iter().rev().enumerate() {
            if let Some(&known) = self.children.get(&(node, step)) {
                node = known;
                continue;
            }
            let room = &mut self.room[depth.min(DEPTHS)];
            let Some(left) = room.checked_sub(1) else { return self.cut(node, steps[0]) };
            *room = left;
            node = self.child(node, step);
        }
        node
    }

    fn cut(&mut self, known: NodeId, last: Step) -> NodeId {
        let before = self.tree.nodes.len();
        let mut node = self.child(if self.room_at_cuts > 0 { known } else { ROOT }, Step::Elided);
        if let Step::Mark(_) = last {
            node = self.child(node, last);
        }
        self.room_at_cuts = self.room_at_cuts.saturating_sub(self.tree.nodes.len() - before);
        node
    }

    fn child(&mut self, parent: NodeId, step: Step) -> NodeId {
        *self.children.entry((parent, step)).or_insert_with(|| {
            self.tree.nodes.push((parent, step));
            self.tree.nodes.len() as NodeId - 1
        })
    }

    pub fn site(&mut self, (mark, frame): Site) -> u32 {
        let fits = self.sites.len() < MOST_SITES || self.sites.contains_key(&(mark, frame));
        *self.sites.entry((mark, frame.filter(|_| fits))).or_insert_with_key(|&site| {
            self.tree.sites.push(site);
            self.tree.sites.len() as u32 - 1
        })
    }

    pub fn line(&mut self, frame: PythonFrame) -> Option<Step> {
        if !self.lines.contains_key(&frame) && self.lines.len() < MOST_LINES {
            self.lines.insert(frame.clone(), self.tree.lines.len() as u32);
            self.tree.lines.push(frame.clone());
        }
        self.lines.get(&frame).copied().map(Step::Python)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_new_paths_leave_room_for_outer_frames() {
        let mut builder = Builder::default();
        let mut path = |steps: &[Step]| {
            let node = builder.insert(steps);
            (
                builder.tree.path(node).map(|(_, step)| step).collect::<Vec<_>>(),
                builder.tree.nodes.len(),
            )
        };
        let (mark, main) = (Step::Mark(7), Step::Native(0));
        for serial in 0..100_000 {
            let (found, size) = path(&[mark, Step::Native(serial), Step::Native(1), main]);
            assert!(found[0] == mark && size <= 2 * AT_A_DEPTH + 5);
        }
        let late = Step::Native(2);
        assert_eq!(path(&[mark, Step::Native(3), late, main]).0, [mark, Step::Elided, late, main]);
    }
}
