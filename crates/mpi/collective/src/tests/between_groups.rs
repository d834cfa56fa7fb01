//! Collectives of an intercommunicator, with the ranks cut into two groups anywhere.

use std::cell::Cell;
use std::ops::Range;

use fastrand::Rng;

use super::network::{TestLink, run};
use super::words::{Problem, Words};
use super::{for_all_sizes, some_count};
use crate::inter::Bridge;
use crate::{Blocks, Link, Rooted};

struct Side {
    bridge: Bridge<TestLink>,
    process: usize,
    ours: Range<usize>,
    theirs: Range<usize>,
}

fn run_bridged(size: usize, cut: usize, rng: &mut Rng, program: impl AsyncFn(Side)) {
    run(size, rng, async |link| {
        let process = link.rank();
        let (ours, theirs) = if process < cut { (0..cut, cut..size) } else { (cut..size, 0..cut) };
        let bridge = Bridge { local: link.among(ours.clone()), remote: link.among(theirs.clone()) };
        program(Side { bridge, process, ours, theirs }).await;
    });
}

#[test]
fn each_group_gets_the_reduction_of_the_other() {
    for_all_sizes(|size, rng| {
        let (size, cut) = (size + 1, rng.usize(1..=size));
        let count = some_count(rng);
        let (problem, root) = (Problem::new(size, count, rng), rng.usize(..cut));
        run_bridged(size, cut, rng, async |Side { bridge, process, ours, theirs }| {
            let (reduction, expected) = (&problem.reduction, problem.result(theirs));
            let (mine, out) = problem.words(process);
            bridge.allreduce(reduction, &mine.buffer(), &out.buffer()).await.unwrap();
            assert_eq!(out.values(), expected);

            let (_, out) = problem.words(process);
            let edge = |rank: usize| count * rank / ours.len();
            let counts: Vec<_> = (0..ours.len()).map(|rank| edge(rank + 1) - edge(rank)).collect();
            let share = edge(process - ours.start)..edge(process - ours.start + 1);
            let into = out.first(share.len());
            bridge.reduce_scatter(reduction, &mine.buffer(), &into, &counts).await.unwrap();
            assert_eq!(out.values()[..share.len()], expected[share]);

            let (_, out) = problem.words(process);
            if process == root {
                bridge.reduce(reduction, &out.buffer(), None).await.unwrap();
                assert_eq!(out.values(), expected);
                bridge.broadcast(&mine.buffer(), None).await.unwrap();
            } else if process >= cut {
                bridge.reduce(reduction, &mine.buffer(), Some(root)).await.unwrap();
                bridge.broadcast(&out.buffer(), Some(root)).await.unwrap();
                assert_eq!(out.values(), problem.operands[root]);
            }
        });
    });
}

#[test]
fn blocks_cross_to_the_other_group() {
    for_all_sizes(|size, rng| {
        let (size, cut) = (size + 1, rng.usize(1..=size));
        let (root, entered) = (rng.usize(..cut), Cell::new(0));
        run_bridged(size, cut, rng, async |Side { bridge, process, theirs, .. }| {
            entered.set(entered.get() + 1);
            bridge.barrier().await.unwrap();
            assert_eq!(entered.get(), size);

            let label = |from: usize, to: usize| (from * 100 + to) as u64;
            let row: Vec<_> = theirs.clone().map(|to| label(process, to)).collect();
            let column: Vec<_> = theirs.map(|from| label(from, process)).collect();
            let (outgoing, incoming) = (Words::new(&row, true), Words::unset(row.len(), false));
            let blocks = |words: &Words| Blocks::Even { all: words.buffer(), count: 1 };
            bridge.alltoall(&blocks(&outgoing), &blocks(&incoming)).await.unwrap();
            assert_eq!(incoming.values(), column);

            if process == root {
                let part = |all| Rooted::Root { all: blocks(all), own: None };
                bridge.scatter(&part(&outgoing)).await.unwrap();
                bridge.gather(&part(&incoming)).await.unwrap();
                assert_eq!(incoming.values(), row);
            } else if process >= cut {
                let own = Words::unset(1, false);
                let part = Rooted::Leaf { root, own: own.buffer() };
                bridge.scatter(&part).await.unwrap();
                assert_eq!(own.values(), [label(root, process)]);
                bridge.gather(&part).await.unwrap();
            }
        });
    });
}
