//! The algorithms in shared memory, at 2 to 300 ranks on made-up machines.

use std::cell::Cell;

use fastrand::Rng;

use super::movement::{divide, random_blocks};
use super::network::run;
use super::words::{Problem, Words, random};
use crate::Link;
use crate::shared::{self, Hierarchy, Locality};

/// Gives `case` a number of ranks, and of elements: from none to several posts' worth.
fn for_all_shapes(mut case: impl FnMut(usize, usize, &mut Rng)) {
    for size in (2..=13).chain([17, 24, 33, 64, 70, 300]) {
        for seed in 0..if size > 33 { 2 } else { 8 } {
            let rng = &mut Rng::with_seed(seed * 1000 + size as u64);
            let most = [1, 4, 40, 8000 / size.max(12)][rng.usize(..4)].min(8000 / size);
            let count = rng.usize(..=most);
            println!("{size} ranks, {count} elements, seed {seed}");
            case(size, count, rng);
        }
    }
}

#[test]
fn groups_follow_the_machine_and_keep_subtrees_whole() {
    let of = |size: usize, cache: fn(usize) -> usize| {
        let locality = |member| Locality([8, 2, 1].map(|width| (cache(member) / width) as u16));
        let tree = Hierarchy::new(Vec::from_iter(0..size), (size, usize::MAX), locality, false);
        (tree.levels(), tree.most_partials)
    };
    assert_eq!(of(8, |member| member), (1, 1));
    assert_eq!(of(32, |_| 0), (1, 1));
    assert_eq!(of(256, |_| 0), (2, 1));
    assert_eq!(of(128, |member| member / 8), (4, 1));
    assert_eq!(of(12, |member| member / 6), (2, 2));
    assert_eq!(of(32, |member| member % 2 * 8), (2, 16));
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_entered() {
    for_all_shapes(|size, _, rng| {
        let entered = Cell::new(0);
        run(size, rng, async |link| {
            entered.set(entered.get() + 1);
            shared::barrier(link.board().unwrap()).await.unwrap();
            assert_eq!(entered.get(), size);
        });
    });
}

#[test]
fn blocks_are_gathered_scattered_and_broadcast() {
    for_all_shapes(|size, count, rng| {
        let (is_even, root, in_place) = (rng.bool(), rng.usize(..size), rng.bool());
        let blocks = match is_even {
            true => (0..size).map(|_| random(count, rng)).collect(),
            false => random_blocks(size, false, rng),
        };
        let expected = blocks.concat();
        run(size, rng, async |link| {
            let (rank, gaps, board) = (link.rank(), link.rank() % 2 == 1, link.board().unwrap());
            let (whole, own) =
                (Words::unset(expected.len(), gaps), Words::new(&blocks[rank], !gaps));
            let (all, back) =
                (divide(&whole, &blocks, is_even), Words::unset(blocks[rank].len(), gaps));
            let stays = in_place && rank == root;
            if stays {
                all.block(rank).copy_from(&own.buffer());
            }
            let [from, to] = [&own, &back].map(|words| (!stays).then(|| words.buffer()));
            let (even, block) = (is_even.then_some(8 * count), |member| all.block(member));
            shared::gather((link, board), (root, even), from.as_ref(), block).await.unwrap();
            shared::scatter((link, board), root, to.as_ref(), block).await.unwrap();
            assert!(stays || back.values() == blocks[rank]);
            assert!(shared::broadcast(board, &whole.buffer(), root).await.unwrap());
            assert_eq!(whole.values(), expected);
        });
        run(size, rng, async |link| {
            let (rank, gaps) = (link.rank(), link.rank() % 2 == 1);
            let (whole, own) =
                (Words::unset(expected.len(), gaps), Words::new(&blocks[rank], rank % 3 == 0));
            let (all, own) = (divide(&whole, &blocks, is_even), own.buffer());
            if in_place {
                all.block(rank).copy_from(&own);
            }
            let own = (!in_place).then_some(&own);
            match shared::allgather(link.board().unwrap(), own, &all).await.unwrap() {
                true => assert_eq!(whole.values(), expected),
                false => assert!(size > 64),
            }
        });
    });
}

#[test]
fn alltoall_transposes() {
    for_all_shapes(|size, count, rng| {
        let (is_even, in_place) = (size > 64 || rng.bool(), rng.bool());
        let count = if size > 64 { count.min(1) } else { count };
        // In place, two ranks have as much for each other. Some have far more than the rest.
        let weights = Vec::from_iter((0..size).map(|_| rng.usize(..=count) / rng.usize(1..4)));
        let len =
            |from: usize, to: usize| if is_even { count } else { weights[from].min(weights[to]) };
        let row = |from| (0..size).map(|to| random(len(from, to), rng)).collect();
        let matrix: Vec<Vec<_>> = (0..size).map(row).collect();
        run(size, rng, async |link| {
            let (rank, gaps) = (link.rank(), link.rank() % 2 == 1);
            let column: Vec<_> = matrix.iter().map(|row| row[rank].clone()).collect();
            let row = Words::new(&matrix[rank].concat(), gaps);
            let apart = Words::unset(column.concat().len(), !gaps);
            let result = if in_place { &row } else { &apart };
            let outgoing = (!in_place).then(|| divide(&row, &column, is_even));
            let (both, incoming) =
                ((link, link.board().unwrap()), divide(result, &column, is_even));
            match shared::alltoall(both, outgoing.as_ref(), &incoming).await.unwrap() {
                true => assert_eq!(result.values(), column.concat()),
                false => assert!(is_even && count > 0),
            }
        });
    });
}

#[test]
fn reductions_keep_their_bits() {
    for_all_shapes(|size, count, rng| {
        let count = count * if size <= 6 { 8 } else { 1 };
        let (problem, in_place, root) =
            (Problem::sum(size, count, rng), rng.bool(), rng.usize(..size));
        let (expected, reduction) = (problem.result(0..size), &problem.reduction);
        let mut counts = vec![0; size];
        (0..count).for_each(|_| counts[rng.usize(..size)] += 1);
        for operation in 0..5 {
            run(size, rng, async |link| {
                let (rank, board) = (link.rank(), link.board().unwrap());
                let (own, apart) = problem.words(rank);
                let result = if in_place { &own } else { &apart };
                let (mine, out) = (&own.buffer(), &result.buffer());
                let (is_done, wanted) = match operation {
                    0 => (shared::allreduce(board, reduction, mine, out).await, expected.clone()),
                    1 => {
                        let out = (rank == root).then_some(out);
                        let wanted = out.map(|_| expected.clone()).unwrap_or_default();
                        (shared::reduce(board, reduction, mine, out, root).await, wanted)
                    }
                    2 => {
                        let (first, out) =
                            (counts[..rank].iter().sum(), result.first(counts[rank]));
                        let wanted = expected[first..][..counts[rank]].to_vec();
                        (
                            shared::reduce_scatter(board, reduction, mine, &out, &counts).await,
                            wanted,
                        )
                    }
                    _ => {
                        let ranks = rank + 4 - operation;
                        let is_done =
                            shared::scan(board, reduction, (mine, out), ranks > rank).await;
                        let has_result = ranks > 0 && is_done == Ok(true);
                        (is_done, if has_result { problem.result(0..ranks) } else { Vec::new() })
                    }
                };
                match is_done.unwrap() {
                    true => assert_eq!(result.values()[..wanted.len()], wanted, "{operation}"),
                    false => assert!(size > 64 || operation > 2 && (size > 8 || count > 128)),
                }
            });
        }
    });
}
