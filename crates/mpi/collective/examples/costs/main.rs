//! Runs the blocking collectives on simulated clusters, and prints what they cost as Markdown tables.
//!
//! The algorithms are the real ones. Every rank has a CPU, and ranks fill one host after another.

mod cluster;

use std::task::{Context, Waker};

use cluster::{Binding, Cluster, Rank};
use pmrt_collective::{self as collective, Blocks, Link, Rooted, shared};
use pmrt_datatype::{Buffer, Datatype, Named, Operator, Reduction};

/// Hosts, and ranks on each.
const CLUSTERS: [(usize, usize); 10] = [
    (1, 8),
    (1, 32),
    (1, 128),
    (1, 256),
    (16, 8),
    (16, 256),
    (64, 64),
    (512, 8),
    (1024, 8),
    (1024, 256),
];
const OPERATIONS: [&str; 8] =
    ["Barrier", "Bcast", "Reduce", "Allreduce", "Gather", "Scatter", "Allgather", "Alltoall"];
/// Beyond a job's limit only the first four are run: the others need memory for each pair of ranks.
const MOST_RANKS: usize = 4096;

/// One double from each rank, or for each pair. All ranks share the two buffers.
async fn perform(operation: &str, link: Rank<'_>, [from, to]: &[Buffer; 2]) {
    let (mine, out) = (from.elements(0, 1), to.elements(0, 1));
    let [outgoing, all] = [from, to].map(|all| Blocks::Even { all: all.clone(), count: 1 });
    let sum = Reduction::predefined(Operator::Sum, from.datatype()).expect("doubles add up");
    let result = (link.rank() == 0).then_some(&out);
    if let (None, Some(board)) = (link.hosts(), link.board()) {
        let (both, own, block) = ((&link, board), Some(&mine), |rank| all.block(rank));
        let on_board = async {
            match operation {
                "Barrier" => shared::barrier(board).await.map(|()| true),
                "Bcast" => shared::broadcast(board, &out, 0).await,
                "Reduce" => shared::reduce(board, &sum, &mine, result, 0).await,
                "Allreduce" => shared::allreduce(board, &sum, &mine, &out).await,
                "Gather" => shared::gather(both, (0, Some(8)), own, block).await.map(|()| true),
                "Scatter" => shared::scatter(both, 0, own, block).await.map(|()| true),
                "Allgather" => shared::allgather(board, None, &all).await,
                _ => shared::alltoall(both, Some(&outgoing), &all).await,
            }
        };
        return assert_eq!(Box::pin(on_board).await, Ok(true), "{operation} is left to messages");
    }
    let part = match link.rank() {
        0 => Rooted::Root { all: all.clone(), own: None },
        _ => Rooted::Leaf { root: 0, own: mine.clone() },
    };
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

/// Returns the rounds, and the lines of the busiest rank.
fn simulate(operation: &str, cluster: &Cluster) -> (u32, usize) {
    let size = cluster.ranks.len();
    let mut memory = [vec![0f64; size], vec![0f64; size]];
    // SAFETY: the vectors outlive the run, and nothing else uses them.
    let buffers = memory.each_mut().map(|doubles| unsafe {
        Buffer::new(doubles.as_mut_ptr().cast(), size, Datatype::named(Named::Double))
    });
    let start = |rank| Some(Box::pin(perform(operation, Rank(cluster, rank), &buffers)));
    let mut running = Vec::from_iter((0..size).map(start));
    let mut context = Context::from_waker(Waker::noop());
    while let Some(rank) = cluster.next_ready() {
        running[rank].take_if(|future| future.as_mut().poll(&mut context).is_ready());
    }
    assert!(running.iter().all(Option::is_none), "{operation} never ends");
    let rounds = cluster.ranks.iter().map(|tally| tally.round.get()).max().unwrap_or(0);
    (rounds, cluster.ranks.iter().map(|tally| tally.lines.get()).max().unwrap_or(0))
}

fn print_head(title: &str) {
    println!("| {title} | {} |", OPERATIONS.join(" | "));
    println!("|---|{}", "---:|".repeat(OPERATIONS.len()));
}

fn main() {
    print_head("Hosts × ranks");
    for shape @ (hosts, ranks_each) in CLUSTERS {
        let cells = OPERATIONS.iter().enumerate().map(|(nth, operation)| {
            if nth >= 4 && hosts * ranks_each > MOST_RANKS {
                return String::new();
            }
            let cluster = Cluster::new(shape, Binding::ByCore, true);
            let (rounds, lines) = simulate(operation, &cluster);
            format!("{rounds} / {} / {lines}", cluster.messages_between_hosts.get())
        });
        println!("| {hosts} × {ranks_each} | {} |", Vec::from_iter(cells).join(" | "));
    }
    println!();
    print_head("256 ranks");
    for (binding, mapping) in [(Binding::ByCore, "By core"), (Binding::BySocket, "By socket")] {
        for (has_boards, way) in [(true, "shared memory"), (false, "messages")] {
            let cells = OPERATIONS.map(|operation| {
                let cluster = Cluster::new((1, 256), binding, has_boards);
                let (rounds, _) = simulate(operation, &cluster);
                format!("{rounds} / {}", cluster.lines_between_caches.get())
            });
            println!("| {mapping}, {way} | {} |", cells.join(" | "));
        }
    }
}
