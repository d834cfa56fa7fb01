//! `MPI_Gather` and `MPI_Scatter`, which mirror each other, and their `v` forms.

use pmrt_datatype::Buffer;

use crate::choice::{KIB, Shape, Table};
use crate::exchange::Exchange;
use crate::hierarchical::{boxed, movement, varying};
use crate::tree::{Radix, Tree};
use crate::workspace::Packed;
use crate::{Blocks, Link, Merging};

/// One rank's part in a gather or a scatter.
#[derive(Clone)]
pub enum Rooted {
    /// Without `own`, the root's block stays where it is.
    Root {
        all: Blocks,
        own: Option<Buffer>,
    },
    Leaf {
        root: usize,
        own: Buffer,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Algorithm {
    /// Blocks travel packed, a subtree to a message.
    Tree,
    /// A message for each block. The `v` forms have no tree, since only the root knows the sizes.
    Direct,
}

/// By the size of one block.
pub(crate) const TABLE: Table<Algorithm> = Table {
    rows: &[(Algorithm::Tree, |shape| !shape.crowded && shape.ranks > 16 && shape.bytes <= KIB)],
    otherwise: Algorithm::Direct,
};

impl Rooted {
    /// For rank `me`, whose part this is.
    #[inline]
    pub fn root_and_own(&self, me: usize) -> (usize, Option<&Buffer>) {
        match self {
            Rooted::Root { own, .. } => (me, own.as_ref()),
            Rooted::Leaf { root, own } => (*root, Some(own)),
        }
    }

    /// The packed size of a block, if all have one size.
    #[inline]
    pub fn block_bytes(&self) -> usize {
        match self {
            Rooted::Root { all, .. } => all.bytes(1),
            Rooted::Leaf { own, .. } => own.len(),
        }
    }

    #[inline(always)]
    pub fn block_at_root(&self, rank: usize) -> Buffer {
        match self {
            Rooted::Root { all, .. } => all.block(rank),
            Rooted::Leaf { .. } => unreachable!("only the root has blocks"),
        }
    }

    fn tree(&self, exchange: &Exchange<'_, impl Link>) -> Tree {
        let root = match self {
            Rooted::Root { .. } => exchange.rank(),
            Rooted::Leaf { root, .. } => *root,
        };
        Tree::new(exchange, root, Radix::NARROW)
    }
}

fn choose(link: &impl Link, part: &Rooted) -> Algorithm {
    TABLE.choose(Shape::of(&Exchange::new(link), part.block_bytes()))
}

/// All blocks have one size.
pub async fn gather<L: Link>(link: &L, part: &Rooted) -> Result<(), L::Error> {
    match link.hosts().filter(|hosts| movement::bundles_rooted(hosts, part.block_bytes())) {
        Some(hosts) => boxed(move || movement::gather(link, hosts, part)).await,
        None => gather_by(link, choose(link, part), part).await,
    }
}

/// Without `merging`, each block is a message of its own.
pub async fn gatherv<L: Link>(
    link: &L,
    merging: Option<&Merging>,
    part: &Rooted,
) -> Result<(), L::Error> {
    match varying::setting(link, merging) {
        Some(setting) => boxed(move || varying::gatherv(link, setting, part)).await,
        None => gather_by(link, Algorithm::Direct, part).await,
    }
}

/// All blocks have one size.
pub async fn scatter<L: Link>(link: &L, part: &Rooted) -> Result<(), L::Error> {
    match link.hosts().filter(|hosts| movement::bundles_rooted(hosts, part.block_bytes())) {
        Some(hosts) => boxed(move || movement::scatter(link, hosts, part)).await,
        None => scatter_by(link, choose(link, part), part).await,
    }
}

/// Without `merging`, each block is a message of its own.
pub async fn scatterv<L: Link>(
    link: &L,
    merging: Option<&Merging>,
    part: &Rooted,
) -> Result<(), L::Error> {
    match varying::setting(link, merging) {
        Some(setting) => boxed(move || varying::scatterv(link, setting, part)).await,
        None => scatter_by(link, Algorithm::Direct, part).await,
    }
}

pub(crate) async fn gather_by<L: Link>(
    link: &L,
    algorithm: Algorithm,
    part: &Rooted,
) -> Result<(), L::Error> {
    let mut exchange = Exchange::new(link);
    match (algorithm, part) {
        (Algorithm::Tree, _) => gather_up_tree(&mut exchange, part).await,
        (Algorithm::Direct, Rooted::Leaf { root, own }) => {
            exchange.send(*root, own).complete().await
        }
        (Algorithm::Direct, Rooted::Root { all, .. }) => {
            for rank in others(link) {
                exchange.recv(rank, &all.block(rank));
            }
        }
    }
    if let Rooted::Root { all, own: Some(own) } = part {
        all.block(link.rank()).copy_from(own);
    }
    exchange.complete().await;
    exchange.outcome()
}

pub(crate) async fn scatter_by<L: Link>(
    link: &L,
    algorithm: Algorithm,
    part: &Rooted,
) -> Result<(), L::Error> {
    let mut exchange = Exchange::new(link);
    match (algorithm, part) {
        (Algorithm::Tree, _) => scatter_down_tree(&mut exchange, part).await,
        (Algorithm::Direct, Rooted::Leaf { root, own }) => exchange.complete_with(*root, own).await,
        (Algorithm::Direct, Rooted::Root { all, .. }) => {
            for rank in others(link) {
                exchange.send(rank, &all.block(rank));
            }
        }
    }
    if let Rooted::Root { all, own: Some(own) } = part {
        own.copy_from(&all.block(link.rank()));
    }
    exchange.complete().await;
    exchange.outcome()
}

pub(crate) fn others(link: &impl Link) -> impl Iterator<Item = usize> {
    (0..link.rank()).chain(link.rank() + 1..link.size())
}

/// The packed blocks of a rank's subtree.
struct Bundle {
    packed: Packed,
    first: usize,
    block_bytes: usize,
}

impl Bundle {
    fn new(tree: &Tree, block_bytes: usize) -> Bundle {
        let ranks = tree.subtree();
        Bundle { packed: Packed::new(ranks.len() * block_bytes), first: ranks.start, block_bytes }
    }

    fn of(&self, ranks: std::ops::Range<usize>) -> Buffer {
        self.packed.blocks(ranks.start - self.first..ranks.end - self.first, self.block_bytes)
    }

    fn block(&self, rank: usize) -> Buffer {
        self.of(rank..rank + 1)
    }
}

async fn gather_up_tree<L: Link>(exchange: &mut Exchange<'_, L>, part: &Rooted) {
    let tree = part.tree(exchange);
    let bundle = Bundle::new(&tree, part.block_bytes());
    for child in tree.children() {
        exchange.recv(child.start, &bundle.of(child));
    }
    exchange.complete().await;
    match part {
        Rooted::Root { all, .. } => {
            others(exchange.link).for_each(|rank| all.block(rank).copy_from(&bundle.block(rank)));
        }
        Rooted::Leaf { own, .. } => bundle.block(exchange.rank()).copy_from(own),
    }
    if let Some(parent) = tree.parent() {
        exchange.send(parent, &bundle.packed.whole()).complete().await;
    }
}

async fn scatter_down_tree<L: Link>(exchange: &mut Exchange<'_, L>, part: &Rooted) {
    let tree = part.tree(exchange);
    let bundle = Bundle::new(&tree, part.block_bytes());
    if let Some(parent) = tree.parent() {
        exchange.complete_with(parent, &bundle.packed.whole()).await;
    }
    match part {
        Rooted::Root { all, .. } => {
            others(exchange.link).for_each(|rank| bundle.block(rank).copy_from(&all.block(rank)));
        }
        Rooted::Leaf { own, .. } => own.copy_from(&bundle.block(exchange.rank())),
    }
    for child in tree.children() {
        exchange.send(child.start, &bundle.of(child));
    }
    exchange.complete().await;
}
