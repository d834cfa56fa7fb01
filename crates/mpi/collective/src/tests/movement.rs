//! Collectives that only move data. Odd ranks use a datatype with gaps, and even ranks do not.

use std::cell::Cell;

use fastrand::Rng;

use super::network::{WrongLength, run};
use super::words::{Words, random};
use super::{for_all_sizes, some_count};
use crate::exchange::Exchange;
use crate::{Blocks, Edge, Link, Neighbours, Rooted, neighbour_exchange};
use crate::{allgather, alltoall, barrier, broadcast, gather};

/// One block for each rank, all of one size if `even`.
pub fn random_blocks(size: usize, even: bool, rng: &mut Rng) -> Vec<Vec<u64>> {
    let count = some_count(rng);
    (0..size).map(|_| random(if even { count } else { some_count(rng) }, rng)).collect()
}

pub fn divide(words: &Words, like: &[Vec<u64>], even: bool) -> Blocks {
    match even {
        true => Blocks::Even { all: words.buffer(), count: like[0].len() },
        false => Blocks::consecutive(&words.buffer(), like.iter().map(Vec::len)),
    }
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_entered() {
    for algorithm in barrier::TABLE.algorithms() {
        for_all_sizes(|size, rng| {
            let entered = Cell::new(0);
            run(size, rng, async |link| {
                // A chain of messages makes the ranks enter one by one, rank 0 first.
                let (rank, token) = (link.rank(), pmrt_datatype::Buffer::empty());
                if rank > 0 {
                    link.recv(rank - 1, &token).await.unwrap();
                }
                if rank + 1 < size {
                    link.send(rank + 1, &token).await.unwrap();
                }
                entered.set(entered.get() + 1);
                barrier::run(&mut Exchange::new(link), algorithm).await;
                assert_eq!(entered.get(), size, "{algorithm:?}");
            });
        });
    }
}

#[test]
fn broadcast_reaches_everyone() {
    for algorithm in broadcast::TABLE.algorithms() {
        for_all_sizes(|size, rng| {
            let (data, root) = (random(some_count(rng), rng), rng.usize(..size));
            run(size, rng, async |link| {
                let gaps = link.rank() % 2 == 1;
                let words = match link.rank() == root {
                    true => Words::new(&data, gaps),
                    false => Words::unset(data.len(), gaps),
                };
                broadcast::run(&mut Exchange::new(link), algorithm, &words.buffer(), root).await;
                assert_eq!(words.values(), data, "{algorithm:?}");
            });
        });
    }
}

#[test]
fn a_failed_rank_still_lets_the_others_finish() {
    for_all_sizes(|size, rng| {
        run(size, rng, async |link| {
            let short = link.rank() == 4;
            let words = Words::unset(if short { 1 } else { 2 }, false);
            let outcome = broadcast(link, &words.buffer(), 0).await;
            assert!(!short || outcome == Err(WrongLength));
        });
    });
}

#[test]
fn scatter_undoes_gather() {
    for algorithm in gather::TABLE.algorithms() {
        for_all_sizes(|size, rng| {
            let even = matches!(algorithm, gather::Algorithm::Tree) || rng.bool();
            let (blocks, root) = (random_blocks(size, even, rng), rng.usize(..size));
            let in_place = rng.bool();
            run(size, rng, async |link| {
                let (rank, gaps) = (link.rank(), link.rank() % 2 == 1);
                let whole = Words::unset(blocks.concat().len(), gaps);
                let all = divide(&whole, &blocks, even);
                let part = |own: &Words| match rank == root {
                    true => {
                        Rooted::Root { all: all.clone(), own: (!in_place).then(|| own.buffer()) }
                    }
                    false => Rooted::Leaf { root, own: own.buffer() },
                };
                let own = Words::new(&blocks[rank], gaps);
                if in_place {
                    all.block(rank).copy_from(&own.buffer());
                }
                gather::gather_by(link, algorithm, &part(&own)).await.unwrap();
                assert!(rank != root || whole.values() == blocks.concat(), "{algorithm:?}");

                let back = Words::unset(blocks[rank].len(), gaps);
                gather::scatter_by(link, algorithm, &part(&back)).await.unwrap();
                assert!(rank == root && in_place || back.values() == blocks[rank], "{algorithm:?}");
            });
        });
    }
}

#[test]
fn allgather_gives_everyone_every_block() {
    for algorithm in allgather::TABLE.algorithms() {
        for_all_sizes(|size, rng| {
            let (even, in_place) = (rng.bool(), rng.bool());
            let blocks = random_blocks(size, even, rng);
            run(size, rng, async |link| {
                let (rank, gaps) = (link.rank(), link.rank() % 2 == 1);
                let whole = Words::unset(blocks.concat().len(), gaps);
                let (all, own) = (divide(&whole, &blocks, even), Words::new(&blocks[rank], !gaps));
                if in_place {
                    all.block(rank).copy_from(&own.buffer());
                }
                let mut exchange = Exchange::new(link);
                let data = (!in_place).then(|| own.buffer());
                allgather::run(&mut exchange, algorithm, data.as_ref(), &all).await;
                exchange.outcome().unwrap();
                assert_eq!(whole.values(), blocks.concat(), "{algorithm:?}");
            });
        });
    }
}

#[test]
fn alltoall_transposes() {
    for algorithm in alltoall::TABLE.algorithms() {
        for_all_sizes(|size, rng| {
            let even = matches!(algorithm, alltoall::Algorithm::Relayed) || rng.bool();
            let (count, in_place) = (some_count(rng), rng.bool());
            let length = |from: usize, to: usize| match (even, in_place) {
                (true, _) => count,
                (false, true) => (from * to + count) % 4,
                (false, false) => (from + 2 * to + count) % 5,
            };
            let row = |from| (0..size).map(|to| random(length(from, to), rng)).collect();
            let matrix: Vec<Vec<_>> = (0..size).map(row).collect();
            run(size, rng, async |link| {
                let (rank, gaps) = (link.rank(), link.rank() % 2 == 1);
                let column: Vec<_> = matrix.iter().map(|row| row[rank].clone()).collect();
                let row = Words::new(&matrix[rank].concat(), gaps);
                let apart = Words::unset(column.concat().len(), gaps);
                let result = if in_place { &row } else { &apart };
                let outgoing = (!in_place).then(|| divide(&row, &matrix[rank], even));
                let incoming = divide(result, &column, even);
                let mut exchange = Exchange::new(link);
                alltoall::run(&mut exchange, algorithm, outgoing.as_ref(), &incoming).await;
                exchange.outcome().unwrap();
                assert_eq!(result.values(), column.concat(), "{algorithm:?}");
            });
        });
    }
}

#[test]
fn neighbours_on_a_ring_get_the_block_that_faces_them() {
    for_all_sizes(|size, rng| {
        run(size, rng, async |link| {
            let rank = link.rank();
            let below = Edge { rank: (rank + size - 1) % size, block: 0 };
            let above = Edge { rank: (rank + 1) % size, block: 1 };
            let ring = Neighbours { sources: vec![above, below], destinations: vec![below, above] };
            let outgoing = Words::new(&[2 * rank as u64, 2 * rank as u64 + 1], false);
            let incoming = Words::unset(2, true);
            let [from, into] =
                [&outgoing, &incoming].map(|words| Blocks::Even { all: words.buffer(), count: 1 });
            neighbour_exchange(link, &ring, &from, &into).await.unwrap();
            assert_eq!(incoming.values(), [2 * below.rank as u64 + 1, 2 * above.rank as u64]);
        });
    });
}
