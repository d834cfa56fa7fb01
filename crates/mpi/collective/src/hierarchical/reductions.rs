//! Reductions that keep the bits of the fixed tree, wherever the ranks are.
//!
//! A *run* is a subtree of the fixed tree whose ranks share a host. Each run is reduced there, and
//! only the partial results travel: one for each run or, if they are short, a bundle for each host.

use pmrt_datatype::{Buffer, Reduction, Scratch};

use super::local::{self, spread};
use super::{FEW_HOSTS, Hosts, Row, block_in, share_row};
use crate::blocks::settle;
use crate::choice::KIB;
use crate::exchange::{Exchange, Operands};
use crate::shared::{self, Board};
use crate::workspace::Workspace;
use crate::{Blocks, Link};

/// The most partial results, and bytes of them, that one rank reduces.
const MOST_PARTIALS: usize = 256;
const LONGEST_PARTIALS: usize = 32 * KIB;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Partials {
    /// The runs' leaders reduce them as if they were all the ranks.
    AmongRuns,
    /// Each host sends those of its runs together.
    Bundled,
}

impl Partials {
    /// `None` if ranks that are next to each other are on different hosts, and the vector is long.
    pub fn choose(hosts: &Hosts, bytes: usize) -> Option<Partials> {
        let runs = hosts.host_of.len().div_ceil(hosts.run);
        let is_short = runs <= MOST_PARTIALS && runs * bytes <= LONGEST_PARTIALS;
        match runs > hosts.count() && is_short && hosts.count() <= FEW_HOSTS {
            true => Some(Partials::Bundled),
            false => (hosts.run > 1).then_some(Partials::AmongRuns),
        }
    }
}

/// One rank's view of the runs. A run is led by the root if that is in it, and by its first rank otherwise.
pub(super) struct Runs {
    width: usize,
    size: usize,
    root: usize,
    pub own: Vec<usize>,
}

impl Runs {
    pub fn new(link: &impl Link, hosts: &Hosts, root: usize) -> Runs {
        let (width, size) = (hosts.run, link.size());
        let first = link.rank() - link.rank() % width;
        Runs { width, size, root, own: (first..size.min(first + width)).collect() }
    }

    /// That of its own run, counted from the left.
    pub fn number(&self) -> usize {
        self.own[0] / self.width
    }

    fn leader_of(&self, rank: usize) -> usize {
        if rank / self.width == self.root / self.width {
            self.root
        } else {
            rank - rank % self.width
        }
    }

    pub fn leaders(&self) -> Vec<usize> {
        (0..self.size).step_by(self.width).map(|first| self.leader_of(first)).collect()
    }

    /// The board, if its members are just this run.
    pub fn board<'a, L: Link>(&self, link: &'a L, hosts: &Hosts) -> Option<&'a L::Board> {
        local::board(link, hosts).filter(|board| board.hierarchy().size() == self.own.len())
    }

    /// Leaves the run's partial result in `out`, which its leader passes.
    pub async fn reduce<L: Link>(
        &self,
        link: &L,
        hosts: &Hosts,
        (reduction, mine, out): (&Reduction, &Buffer, Option<&Buffer>),
    ) -> Result<(), L::Error> {
        let root = self.leader_of(link.rank()) % self.width;
        match self.board(link, hosts) {
            Some(board) if shared::reduce(board, reduction, mine, out, root).await? => Ok(()),
            _ => {
                let run = Exchange::among(link, &self.own);
                crate::reduce::among(run, reduction, mine, out, root).await
            }
        }
    }

    /// Leaves the partial results of all runs of this host in the `row` of the host's leader.
    pub async fn reduce_host<L: Link>(
        &self,
        link: &L,
        hosts: &Hosts,
        (reduction, mine): (&Reduction, &Buffer),
        row: Option<&Row>,
    ) -> Result<(), L::Error> {
        let (me, leader) = (link.rank(), hosts.leader_of(link.rank(), self.root));
        if let Some(board) = local::board(link, hosts)
            && let Some(kernel) = shared::kernel_for(board, reduction, mine.len())
        {
            let (bundle, root) =
                (row.map(|row| row.bundle(hosts.host_of[me])), board.hierarchy().member_of(leader));
            return shared::reduce_to_partials(board, kernel, mine, bundle.as_ref(), root).await;
        }
        let (mut room, mut exchange) = (Workspace::new(), Exchange::new(link));
        let partial = (self.leader_of(me) == me).then(|| room.like(mine));
        let outcome = self.reduce(link, hosts, (reduction, mine, partial.as_ref())).await;
        match &partial {
            Some(partial) if me == leader => {
                block_in(row, me).copy_from(partial);
                let leads = |&&rank: &&usize| rank != me && self.leader_of(rank) == rank;
                for &rank in hosts.beside(me).iter().filter(leads) {
                    exchange.recv(rank, &block_in(row, rank));
                }
            }
            Some(partial) => _ = exchange.send(leader, partial),
            None => {}
        }
        exchange.complete().await;
        outcome.and(exchange.outcome())
    }

    pub fn len_of(&self, len: usize) -> impl Fn(usize) -> Option<usize> {
        move |rank| (self.leader_of(rank) == rank).then_some(len)
    }
}

pub(crate) async fn allreduce<L: Link>(
    link: &L,
    hosts: &Hosts,
    partials: Partials,
    operands: Operands<'_>,
) -> Result<(), L::Error> {
    let (Operands { reduction, mine, out }, me) = (operands, link.rank());
    let (runs, host_leader) = (Runs::new(link, hosts, 0), hosts.beside(me)[0]);
    let mut outcome;
    match partials {
        Partials::AmongRuns => {
            let partial = (runs.leader_of(me) == me).then_some(out);
            outcome = runs.reduce(link, hosts, (reduction, mine, partial)).await;
            if partial.is_some() {
                let leaders = runs.leaders();
                let operands = Operands { reduction, mine: out, out };
                outcome = outcome
                    .and(crate::allreduce::among(Exchange::among(link, &leaders), operands).await);
            }
            if runs.board(link, hosts).is_none() {
                let run = Exchange::among(link, &runs.own);
                return outcome.and(crate::broadcast::among(run, out, 0).await);
            }
        }
        Partials::Bundled => {
            let row = (me == host_leader).then(|| Row::new(hosts, runs.len_of(out.len())));
            outcome = runs.reduce_host(link, hosts, (reduction, mine), row.as_ref()).await;
            if let Some(row) = &row {
                outcome = outcome.and(share_row(link, hosts, row).await);
                row.fold(&runs.leaders(), reduction, out);
            }
        }
    }
    outcome.and(spread(link, hosts, out, host_leader).await)
}

pub(crate) async fn reduce<L: Link>(
    link: &L,
    hosts: &Hosts,
    partials: Partials,
    (reduction, mine, out): (&Reduction, &Buffer, Option<&Buffer>),
    root: usize,
) -> Result<(), L::Error> {
    let (runs, mut room) = (Runs::new(link, hosts, root), Workspace::new());
    if let Partials::Bundled = partials {
        let mut exchange = Exchange::new(link);
        let row = Row::towards(&mut exchange, hosts, root, runs.len_of(mine.len()));
        let outcome = runs.reduce_host(link, hosts, (reduction, mine), row.as_ref()).await;
        if let Some(row) = &row {
            row.pass_on(&mut exchange, hosts, root).await;
            out.inspect(|out| row.fold(&runs.leaders(), reduction, out));
        }
        return outcome.and(exchange.outcome());
    }
    let partial = match out {
        Some(out) => out.clone(),
        None if runs.leader_of(link.rank()) != link.rank() => {
            return runs.reduce(link, hosts, (reduction, mine, None)).await;
        }
        None if runs.own.len() > 1 => room.like(mine),
        None => mine.clone(),
    };
    let outcome = runs.reduce(link, hosts, (reduction, mine, Some(&partial))).await;
    let leaders = runs.leaders();
    let among = Exchange::among(link, &leaders);
    outcome.and(crate::reduce::among(among, reduction, &partial, out, root / runs.width).await)
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ReduceScatter {
    /// Every rank gets the whole result, and keeps its block.
    Whole,
    /// The ranks of a run share out the blocks, and send each block's owner one partial result.
    ByRuns,
}

impl ReduceScatter {
    pub fn choose(hosts: &Hosts, bytes: usize, is_lopsided: bool) -> Option<ReduceScatter> {
        match bytes <= LONGEST_PARTIALS {
            true => Some(ReduceScatter::Whole),
            false => (hosts.run > 1 && !is_lopsided).then_some(ReduceScatter::ByRuns),
        }
    }

    pub async fn run<L: Link>(
        self,
        link: &L,
        hosts: &Hosts,
        operands: Operands<'_>,
        counts: &[usize],
    ) -> Result<(), L::Error> {
        let Operands { reduction, mine, out } = operands;
        if let ReduceScatter::ByRuns = self {
            return reduce_scatter_by_runs(link, hosts, operands, counts).await;
        }
        let mut room = Workspace::new();
        let whole = room.like(mine);
        let outcome = crate::allreduce(link, reduction, mine, &whole).await;
        settle(out, &Blocks::consecutive(&whole, counts.iter().copied()).block(link.rank()));
        outcome
    }
}

async fn reduce_scatter_by_runs<L: Link>(
    link: &L,
    hosts: &Hosts,
    Operands { reduction, mine, out }: Operands<'_>,
    counts: &[usize],
) -> Result<(), L::Error> {
    let (runs, me, size) = (Runs::new(link, hosts, 0), link.rank(), link.size());
    let (blocks, first) = (Blocks::consecutive(mine, counts.iter().copied()), runs.own[0]);
    // Who reduces the block of `owner` in the run that starts at `first`.
    let reducer =
        |first: usize, owner: usize| first + owner % runs.width % runs.width.min(size - first);
    let mut partials = Vec::new();
    let (mut sends, mut folds) = (Exchange::new(link), Exchange::new(link));
    for owner in (0..size).filter(|&owner| reducer(first, owner) != me) {
        sends.send(reducer(first, owner), &blocks.block(owner));
    }
    for owner in (0..size).filter(|&owner| reducer(first, owner) == me) {
        let (block, partial) = (blocks.block(owner), Scratch::new(counts[owner], mine.datatype()));
        // SAFETY: `partials` keeps the scratch until all transfers are complete.
        let reduced = unsafe { partial.buffer() };
        let operands = Operands { reduction, mine: &block, out: &reduced };
        folds.fold(runs.own.iter().copied(), operands).await;
        partials.push((owner, reduced, partial));
    }
    // In place, `out` overlaps the blocks.
    sends.complete().await;
    for (owner, reduced, _) in partials.iter().filter(|partial| partial.0 != me) {
        sends.send(*owner, reduced);
    }
    let own =
        partials.iter().find(|partial| partial.0 == me).expect("a rank reduces its own block");
    let reducers = (0..size).step_by(runs.width).map(|first| reducer(first, me));
    folds.fold(reducers, Operands { reduction, mine: &own.1, out }).await;
    sends.complete().await;
    sends.outcome().and(folds.outcome())
}
