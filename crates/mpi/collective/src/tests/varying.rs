//! The `v` forms between hosts.

use std::future::poll_fn;
use std::task::Poll;

use fastrand::Rng;

use super::hosts::for_all_placements;
use super::movement::divide;
use super::network::{TestLink, WrongLength, run_on};
use super::words::{UNSET, Words, random};
use crate::{Link, Merging, Rooted};

/// What each rank has for each other.
type Matrix = Vec<Vec<Vec<u64>>>;

/// Two hosts of four ranks.
const PAIR: [usize; 8] = [0, 0, 0, 0, 4, 4, 4, 4];

/// In words, on both sides of the longest that is merged.
fn any_length(rng: &mut Rng) -> usize {
    [0, 1, 3, 40, 128, 129][rng.usize(..6)]
}

fn matrix(size: usize, rng: &mut Rng, length: impl Fn(usize, usize) -> usize) -> Matrix {
    let row = |from| (0..size).map(|to| random(length(from, to), rng)).collect();
    (0..size).map(row).collect()
}

async fn transpose(link: &TestLink, merging: &Merging, matrix: &Matrix, in_place: bool) {
    let (rank, gaps) = (link.rank(), link.rank() % 2 == 1);
    let column: Vec<_> = matrix.iter().map(|row| row[rank].clone()).collect();
    let row = Words::new(&matrix[rank].concat(), gaps);
    let apart = Words::unset(column.concat().len(), gaps);
    let result = if in_place { &row } else { &apart };
    let outgoing = (!in_place).then(|| divide(&row, &matrix[rank], false));
    let incoming = divide(result, &column, false);
    crate::alltoallv(link, Some(merging), outgoing.as_ref(), &incoming).await.unwrap();
    assert_eq!(result.values(), column.concat());
}

/// Gathers `blocks` and scatters them again.
async fn there_and_back(
    link: &TestLink,
    merging: &Merging,
    blocks: &[Vec<u64>],
    (root, in_place): (usize, bool),
) {
    let (rank, gaps) = (link.rank(), link.rank() % 2 == 1);
    let whole = Words::unset(blocks.concat().len(), gaps);
    let (all, own) = (divide(&whole, blocks, false), Words::new(&blocks[rank], gaps));
    let part = |own: &Words| match rank == root {
        true => Rooted::Root { all: all.clone(), own: (!in_place).then(|| own.buffer()) },
        false => Rooted::Leaf { root, own: own.buffer() },
    };
    if in_place {
        all.block(rank).copy_from(&own.buffer());
    }
    crate::gatherv(link, Some(merging), &part(&own)).await.unwrap();
    assert!(rank != root || whole.values() == blocks.concat());
    let back = Words::unset(blocks[rank].len(), gaps);
    crate::scatterv(link, Some(merging), &part(&back)).await.unwrap();
    assert!(rank == root && in_place || back.values() == blocks[rank]);
}

#[test]
fn scatterv_undoes_gatherv_whatever_the_calls_before_have_merged() {
    for_all_placements(|placement, _, rng| {
        let roots = [(); 2].map(|()| rng.usize(..placement.len()));
        let call = |_| {
            let blocks = Vec::from_iter(placement.iter().map(|_| random(any_length(rng), rng)));
            (blocks, (roots[rng.usize(..2)], rng.bool()))
        };
        let calls = Vec::from_iter((0..10).map(call));
        run_on(placement, rng, async |link| {
            let merging = Merging::default();
            for (blocks, root) in &calls {
                there_and_back(link, &merging, blocks, *root).await;
            }
        });
    });
}

#[test]
fn short_blocks_reach_each_host_together_and_long_ones_cost_one_try() {
    for_all_placements(|placement, hosts, rng| {
        let (size, root) = (placement.len(), rng.usize(..placement.len()));
        let mut crossings = |length: usize| {
            let blocks = Vec::from_iter((0..size).map(|_| random(length, rng)));
            run_on(placement, rng, async |link| {
                let merging = Merging::default();
                for _ in 0..3 {
                    there_and_back(link, &merging, &blocks, (root, false)).await;
                }
            })
        };
        assert_eq!(crossings(2), 3 * 2 * (hosts - 1));
        let far = placement.iter().filter(|&&first| first != placement[root]).count();
        assert!(crossings(129) <= 3 * 2 * far + 2 * (hosts - 1));
    });
}

#[test]
fn calls_of_alltoallv_that_overlap_each_transpose() {
    for_all_placements(|placement, _, rng| {
        let size = placement.len();
        let call = |_| {
            let in_place = rng.bool();
            let lengths = [(); 5].map(|()| any_length(rng));
            let length = |from: usize, to: usize| match in_place {
                true => lengths[(from * to + from + to) % 5],
                false => lengths[(from + 2 * to) % 5],
            };
            (matrix(size, rng, length), in_place)
        };
        let calls = Vec::from_iter((0..3).map(call));
        run_on(placement, rng, async |link| {
            let (merging, links) = (Merging::default(), [1, 2, 3].map(|tag| link.tagged(tag)));
            let start = |nth: usize| {
                Box::pin(transpose(&links[nth], &merging, &calls[nth].0, calls[nth].1))
            };
            let mut running = Vec::from_iter((0..calls.len()).map(start));
            poll_fn(|context| {
                // A call that ends its turn wakes the next, which comes later in the list.
                running.retain_mut(|call| call.as_mut().poll(context).is_pending());
                if running.is_empty() { Poll::Ready(()) } else { Poll::Pending }
            })
            .await;
        });
    });
}

#[test]
fn two_hosts_merge_while_it_pays_and_try_again_later() {
    let rng = &mut Rng::with_seed(1);
    let [short, long] = [2, 129].map(|length| matrix(8, rng, |_, _| length));
    let ring = matrix(8, rng, |from, to| usize::from(to == (from + 1) % 8));
    let mut crossings = |series: &[(usize, &Matrix)]| {
        run_on(&PAIR, rng, async |link| {
            let merging = Merging::default();
            for matrix in series.iter().flat_map(|&(calls, it)| std::iter::repeat_n(it, calls)) {
                transpose(link, &merging, matrix, false).await;
            }
        })
    };
    let (merged, direct) = (2, 2 * 16);
    assert_eq!(crossings(&[(10, &short)]), 10 * merged);
    assert_eq!(crossings(&[(10, &long)]), merged + 10 * direct);
    assert_eq!(crossings(&[(10, &ring)]), merged + 9 * 2);
    assert_eq!(crossings(&[(1, &long), (73, &short)]), merged + 64 * direct + 10 * merged);
}

#[test]
fn a_block_of_another_length_than_its_room_troubles_only_its_receiver() {
    for (seed, (sent, room)) in [(2, 1), (1, 2), (2, 2000), (2000, 2)].into_iter().enumerate() {
        run_on(&PAIR, &mut Rng::with_seed(seed as u64), async |link| {
            let (rank, merging) = (link.rank(), Merging::default());
            let lengths = |is_odd: &dyn Fn(usize) -> bool, odd: usize| {
                Vec::from_iter((0..8).map(|peer| vec![7; if is_odd(peer) { odd } else { 1 }]))
            };
            let row = lengths(&|to| (rank, to) == (5, 2), sent);
            let column = lengths(&|from| (from, rank) == (5, 2), room);
            let source = Words::new(&row.concat(), false);
            let result = Words::unset(column.concat().len(), true);
            let blocks = [divide(&source, &row, false), divide(&result, &column, false)];
            let outcome =
                crate::alltoallv(link, Some(&merging), Some(&blocks[0]), &blocks[1]).await;
            assert_eq!(outcome, if rank == 2 { Err(WrongLength) } else { Ok(()) });
            let unset = result.values().into_iter().filter(|&word| word == UNSET).count();
            assert!(unset <= if rank == 2 { room } else { 0 });

            let word = Words::new(&row[2], false);
            let part = match rank {
                2 => Rooted::Root { all: blocks[1].clone(), own: None },
                _ => Rooted::Leaf { root: 2, own: word.buffer() },
            };
            assert_eq!(crate::gatherv(link, Some(&merging), &part).await, outcome);
            let word = Words::new(&column[5], false);
            let part = match rank {
                5 => Rooted::Root { all: blocks[0].clone(), own: None },
                _ => Rooted::Leaf { root: 5, own: word.buffer() },
            };
            assert_eq!(crate::scatterv(link, Some(&merging), &part).await, outcome);
        });
    }
}
