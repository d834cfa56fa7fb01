//! Every reduction gives the bits of the fixed tree.

use super::network::run;
use super::words::{Problem, UNSET};
use super::{for_all_sizes, some_count};
use crate::exchange::{Exchange, Operands};
use crate::{allreduce, exscan, reduce, reduce_scatter, scan};

#[test]
fn allreduce_gives_all_ranks_the_same_bits() {
    for algorithm in allreduce::TABLE.algorithms() {
        for_all_sizes(|size, rng| {
            let (problem, in_place) = (Problem::new(size, some_count(rng), rng), rng.bool());
            let expected = problem.result(0..size);
            run(size, rng, async |link| {
                let mut exchange = Exchange::new(link);
                let (mine, apart) = problem.words(exchange.rank());
                let out = if in_place { &mine } else { &apart };
                let reduction = &problem.reduction;
                let operands = Operands { reduction, mine: &mine.buffer(), out: &out.buffer() };
                allreduce::run(&mut exchange, algorithm, operands).await;
                exchange.outcome().unwrap();
                assert_eq!(out.values(), expected, "{algorithm:?}");
                assert!(in_place || mine.values() == problem.operands[exchange.rank()]);
            });
        });
    }
}

#[test]
fn reduce_gives_any_root_the_same_bits() {
    for algorithm in reduce::TABLE.algorithms() {
        for_all_sizes(|size, rng| {
            let (problem, in_place) = (Problem::new(size, some_count(rng), rng), rng.bool());
            let root = rng.usize(..size);
            run(size, rng, async |link| {
                let mut exchange = Exchange::new(link);
                let rank = exchange.rank();
                let (mine, apart) = problem.words(rank);
                let out = (rank == root).then_some(if in_place { &mine } else { &apart });
                let (data, into) = (mine.buffer(), out.map(|out| out.buffer()));
                reduce::run(
                    &mut exchange,
                    algorithm,
                    &problem.reduction,
                    &data,
                    into.as_ref(),
                    root,
                )
                .await;
                exchange.outcome().unwrap();
                match out {
                    Some(out) => assert_eq!(out.values(), problem.result(0..size), "{algorithm:?}"),
                    None => assert_eq!(mine.values(), problem.operands[rank]),
                }
            });
        });
    }
}

#[test]
fn reduce_scatter_deals_out_the_same_bits() {
    for algorithm in reduce_scatter::TABLE.algorithms() {
        for_all_sizes(|size, rng| {
            let counts: Vec<_> = (0..size).map(|_| some_count(rng) / 2).collect();
            let (problem, in_place) = (Problem::new(size, counts.iter().sum(), rng), rng.bool());
            let expected = problem.result(0..size);
            run(size, rng, async |link| {
                let rank = crate::Link::rank(link);
                let (first, count) = (counts[..rank].iter().sum::<usize>(), counts[rank]);
                let (mine, apart) = problem.words(rank);
                let out = if in_place { &mine } else { &apart };
                let reduction = &problem.reduction;
                let operands = Operands { reduction, mine: &mine.buffer(), out: &out.first(count) };
                reduce_scatter::run(link, algorithm, operands, &counts).await.unwrap();
                assert_eq!(out.values()[..count], expected[first..][..count], "{algorithm:?}");
            });
        });
    }
}

#[test]
fn a_prefix_equals_the_reduction_of_its_ranks() {
    for_all_sizes(|size, rng| {
        let (problem, in_place) = (Problem::new(size, some_count(rng), rng), rng.bool());
        run(size, rng, async |link| {
            let rank = crate::Link::rank(link);
            let (mine, apart) = problem.words(rank);
            let out = if in_place { &mine } else { &apart };
            scan(link, &problem.reduction, &mine.buffer(), &out.buffer()).await.unwrap();
            assert_eq!(out.values(), problem.result(0..rank + 1));

            let (mine, apart) = problem.words(rank);
            let out = if in_place { &mine } else { &apart };
            exscan(link, &problem.reduction, &mine.buffer(), &out.buffer()).await.unwrap();
            match rank {
                0 => assert!(apart.values().iter().all(|&word| word == UNSET)),
                _ => assert_eq!(out.values(), problem.result(0..rank)),
            }
        });
    });
}
