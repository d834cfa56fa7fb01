//! Runs the collectives on simulated clusters, and prints what they cost as a Markdown table.
//!
//! The algorithms are the real ones. Their messages carry no data, only the length of the chain of
//! messages that led to them. Every rank has a CPU, and ranks fill one host after another.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use pmrt_collective::{self as collective, Blocks, Hosts, Link, Rooted};
use pmrt_datatype::{Buffer, Datatype, Kernel, Named, Operator, Reduction};

/// Hosts, and ranks on each.
const CLUSTERS: [(usize, usize); 8] =
    [(1, 8), (1, 256), (16, 8), (16, 256), (64, 64), (512, 8), (1024, 8), (1024, 256)];
const OPERATIONS: [&str; 8] =
    ["Barrier", "Bcast", "Reduce", "Allreduce", "Gather", "Scatter", "Allgather", "Alltoall"];
/// Beyond a job's limit only the first four are run: the others need memory for each pair of ranks.
const MOST_RANKS: usize = 4096;
const LINE: usize = 64;
/// A message up to this length lies in the cache line of its head.
const INLINE: usize = 40;

/// The messages from one rank to another.
#[derive(Default)]
struct Pair {
    /// The round in which each arrives.
    rounds: Vec<u32>,
    receives: usize,
}

struct Cluster {
    ranks_each: usize,
    hosts: Option<Hosts>,
    pairs: RefCell<HashMap<(usize, usize), Pair>>,
    ranks: Vec<Tally>,
    /// The ranks that have something new.
    ready: RefCell<VecDeque<usize>>,
    crossings: Cell<usize>,
}

#[derive(Default)]
struct Tally {
    round: Cell<u32>,
    lines: Cell<usize>,
    is_ready: Cell<bool>,
}

#[derive(Clone, Copy)]
struct Rank<'a>(&'a Cluster, usize);

/// A send is over at once. A receive names its sender, and which of that one's messages it takes.
struct Transfer<'a>(Rank<'a>, Option<(usize, usize)>);

impl Future for Transfer<'_> {
    type Output = Result<(), Infallible>;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        if let Transfer(Rank(cluster, rank), Some((from, nth))) = *self {
            let pairs = cluster.pairs.borrow();
            let Some(&round) = pairs[&(from, rank)].rounds.get(nth) else { return Poll::Pending };
            cluster.ranks[rank].round.update(|own| own.max(round));
        }
        Poll::Ready(Ok(()))
    }
}

impl<'a> Link for Rank<'a> {
    type Error = Infallible;
    type Transfer = Transfer<'a>;

    fn rank(&self) -> usize {
        self.1
    }

    fn size(&self) -> usize {
        self.0.ranks.len()
    }

    fn crowded(&self) -> bool {
        false
    }

    fn hosts(&self) -> Option<&Hosts> {
        self.0.hosts.as_ref()
    }

    fn send(&self, to: usize, data: &Buffer) -> Transfer<'a> {
        let Rank(cluster, from) = *self;
        let round = cluster.ranks[from].round.get() + 1;
        cluster.pairs.borrow_mut().entry((from, to)).or_default().rounds.push(round);
        if from / cluster.ranks_each == to / cluster.ranks_each {
            let lines = 1 + if data.len() > INLINE { data.len().div_ceil(LINE) } else { 0 };
            [from, to].iter().for_each(|&end| cluster.ranks[end].lines.update(|sum| sum + lines));
        } else {
            cluster.crossings.update(|sum| sum + 1);
        }
        if !cluster.ranks[to].is_ready.replace(true) {
            cluster.ready.borrow_mut().push_back(to);
        }
        Transfer(*self, None)
    }

    fn recv(&self, from: usize, _: &Buffer) -> Transfer<'a> {
        let mut pairs = self.0.pairs.borrow_mut();
        let receives = &mut pairs.entry((from, self.1)).or_default().receives;
        *receives += 1;
        Transfer(*self, Some((from, *receives - 1)))
    }

    fn recv_reducing(
        &self,
        from: usize,
        _: Kernel,
        _: &Buffer,
        out: &Buffer,
        _: bool,
    ) -> Transfer<'a> {
        self.recv(from, out)
    }
}

/// One double from each rank, or for each pair. All ranks share the two buffers.
async fn perform(operation: &str, link: Rank<'_>, [from, to]: &[Buffer; 2]) {
    let (mine, out) = (from.elements(0, 1), to.elements(0, 1));
    let [outgoing, all] = [from, to].map(|all| Blocks::Even { all: all.clone(), count: 1 });
    let sum = Reduction::predefined(Operator::Sum, from.datatype()).expect("doubles add up");
    let part = match link.rank() {
        0 => Rooted::Root { all: all.clone(), own: None },
        _ => Rooted::Leaf { root: 0, own: mine.clone() },
    };
    let result = (link.rank() == 0).then_some(&out);
    let Ok(()) = match operation {
        "Barrier" => Box::pin(collective::barrier(&link)).await,
        "Bcast" => Box::pin(collective::broadcast(&link, &out, 0)).await,
        "Reduce" => Box::pin(collective::reduce(&link, &sum, &mine, result, 0)).await,
        "Allreduce" => Box::pin(collective::allreduce(&link, &sum, &mine, &out)).await,
        "Gather" => Box::pin(collective::gather(&link, &part)).await,
        "Scatter" => Box::pin(collective::scatter(&link, &part)).await,
        "Allgather" => Box::pin(collective::allgather(&link, None, &all)).await,
        _ => Box::pin(collective::alltoall(&link, Some(&outgoing), &all)).await,
    };
}

fn cost(operation: &str, (hosts, ranks_each): (usize, usize)) -> String {
    let size = hosts * ranks_each;
    let cluster = Cluster {
        ranks_each,
        hosts: Hosts::new(&Vec::from_iter((0..size).map(|rank| rank - rank % ranks_each))),
        pairs: RefCell::default(),
        ranks: (0..size).map(|_| Tally::default()).collect(),
        ready: RefCell::new((0..size).collect()),
        crossings: Cell::new(0),
    };
    let mut memory = [vec![0f64; size], vec![0f64; size]];
    // SAFETY: the vectors outlive the run, and nothing else uses them.
    let buffers = memory.each_mut().map(|doubles| unsafe {
        Buffer::new(doubles.as_mut_ptr().cast(), size, Datatype::named(Named::Double))
    });
    let start = |rank| Some(Box::pin(perform(operation, Rank(&cluster, rank), &buffers)));
    let mut running = Vec::from_iter((0..size).map(start));
    let mut context = Context::from_waker(Waker::noop());
    for rank in std::iter::from_fn(|| cluster.ready.borrow_mut().pop_front()) {
        cluster.ranks[rank].is_ready.set(false);
        running[rank].take_if(|future| future.as_mut().poll(&mut context).is_ready());
    }
    assert!(running.iter().all(Option::is_none), "{operation} never ends");
    let rounds = cluster.ranks.iter().map(|tally| tally.round.get()).max().unwrap_or(0);
    let lines = cluster.ranks.iter().map(|tally| tally.lines.get()).max().unwrap_or(0);
    format!("{rounds} / {} / {lines}", cluster.crossings.get())
}

fn main() {
    println!("| Hosts × ranks | {} |", OPERATIONS.join(" | "));
    println!("|---|{}", "---:|".repeat(OPERATIONS.len()));
    for cluster @ (hosts, ranks_each) in CLUSTERS {
        let cells = OPERATIONS.iter().enumerate().map(|(nth, operation)| {
            let is_run = nth < 4 || hosts * ranks_each <= MOST_RANKS;
            if is_run { cost(operation, cluster) } else { String::new() }
        });
        println!("| {hosts} × {ranks_each} | {} |", Vec::from_iter(cells).join(" | "));
    }
}
