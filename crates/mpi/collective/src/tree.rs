//! A spanning tree whose subtrees are aligned runs of ranks.
//!
//! At each level, up to `radix` neighbouring runs join into one. A run is led by the root if the
//! root is in it, and by its first rank otherwise. The radix is a power of two, so the runs are
//! nodes of the fixed reduction tree wherever the root is.

use std::ops::Range;

use crate::Link;
use crate::exchange::Exchange;

/// How many runs join at each level, as a power of two.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Radix(u32);

impl Radix {
    pub const BINARY: Radix = Radix(1);
    pub const NARROW: Radix = Radix(2);
    /// For crowded jobs, where a level costs far more than a message.
    pub const WIDE: Radix = Radix(6);
}

#[derive(Clone, Copy)]
pub(crate) struct Tree {
    size: usize,
    rank: usize,
    root: usize,
    radix: Radix,
    /// The number of levels at which this rank leads.
    height: u32,
}

/// The runs that join under this rank at one level.
#[derive(Clone)]
pub(crate) struct Level {
    joined: Range<usize>,
    width: usize,
    leader: usize,
}

impl Tree {
    #[inline]
    pub fn new(exchange: &Exchange<'_, impl Link>, root: usize, radix: Radix) -> Tree {
        let mut tree =
            Tree { size: exchange.size(), rank: exchange.rank(), root, radix, height: 0 };
        while tree.width(tree.height) < tree.size && tree.leader(tree.height + 1) == tree.rank {
            tree.height += 1;
        }
        tree
    }

    pub fn parent(&self) -> Option<usize> {
        (self.rank != self.root).then(|| self.leader(self.height + 1))
    }

    /// This rank and all below it.
    pub fn subtree(&self) -> Range<usize> {
        self.run(self.height)
    }

    /// The levels at which this rank has children, from the leaves up.
    pub fn levels(self) -> impl DoubleEndedIterator<Item = Level> {
        (0..self.height)
            .map(move |at| Level {
                joined: self.run(at + 1),
                width: self.width(at),
                leader: self.rank,
            })
            .filter(|level| level.joined.len() > level.width)
    }

    /// The subtrees of the children, largest first. Each child is the first rank of its subtree.
    pub fn children(self) -> impl Iterator<Item = Range<usize>> {
        self.levels().rev().flat_map(Level::runs).filter(move |run| !run.contains(&self.rank))
    }

    fn width(&self, level: u32) -> usize {
        1 << (level * self.radix.0)
    }

    fn run(&self, level: u32) -> Range<usize> {
        let first = self.rank & !(self.width(level) - 1);
        first..self.size.min(first + self.width(level))
    }

    fn leader(&self, level: u32) -> usize {
        let run = self.run(level);
        if run.contains(&self.root) { self.root } else { run.start }
    }
}

impl Level {
    /// The leaders of the joining runs, ascending. This rank is one of them.
    pub fn leaders(self) -> impl ExactSizeIterator<Item = usize> {
        let leader = self.leader;
        self.runs().map(move |run| if run.contains(&leader) { leader } else { run.start })
    }

    fn runs(self) -> impl ExactSizeIterator<Item = Range<usize>> {
        let Level { joined: Range { start, end }, width, .. } = self;
        (start..end).step_by(width).map(move |first| first..end.min(first + width))
    }
}
