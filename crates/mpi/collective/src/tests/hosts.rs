//! The hierarchical algorithms, on even, uneven, round-robin and random placements.

use std::cell::Cell;

use fastrand::Rng;

use super::movement::{divide, random_blocks};
use super::network::run_on;
use super::some_count;
use super::words::{Problem, UNSET, Words, random};
use crate::exchange::Operands;
use crate::hierarchical::movement::Allgather;
use crate::hierarchical::reductions::{self, Partials, ReduceScatter};
use crate::hierarchical::scans;
use crate::{Hosts, Link, Rooted};

/// Gives `case` the least rank of each rank's host, and the number of hosts.
pub fn for_all_placements(mut case: impl FnMut(&[usize], usize, &mut Rng)) {
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let (size, width) = (rng.usize(3..=20), rng.usize(2..=8));
        let host = |rank: usize| match seed % 4 {
            0 => rank / width,
            1 => rank % width,
            2 => rank / 2 % width,
            _ => rng.usize(..width),
        };
        let hosts = Vec::from_iter((0..size).map(host));
        let first = |host| hosts.iter().position(|other| other == host).unwrap();
        let placement = Vec::from_iter(hosts.iter().map(first));
        if Hosts::new(&placement).is_some() {
            println!("{placement:?}, seed {seed}");
            case(&placement, (0..size).filter(|&rank| placement[rank] == rank).count(), rng);
        }
    }
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_entered() {
    for_all_placements(|placement, hosts, rng| {
        let entered = Cell::new(0);
        let crossings = run_on(placement, rng, async |link| {
            entered.set(entered.get() + 1);
            crate::barrier(link).await.unwrap();
            assert_eq!(entered.get(), placement.len());
        });
        assert!(crossings <= hosts * hosts.next_power_of_two().ilog2() as usize);
    });
}

#[test]
fn a_broadcast_a_gather_and_a_scatter_reach_each_host_once() {
    for_all_placements(|placement, hosts, rng| {
        let (blocks, root) =
            (random_blocks(placement.len(), true, rng), rng.usize(..placement.len()));
        let in_place = rng.bool();
        let crossings = run_on(placement, rng, async |link| {
            let (rank, gaps) = (link.rank(), link.rank() % 2 == 1);
            let (whole, own) =
                (Words::unset(blocks.concat().len(), gaps), Words::new(&blocks[rank], gaps));
            let all = divide(&whole, &blocks, true);
            let part = |own: &Words| match rank == root {
                true => Rooted::Root { all: all.clone(), own: (!in_place).then(|| own.buffer()) },
                false => Rooted::Leaf { root, own: own.buffer() },
            };
            if in_place {
                all.block(rank).copy_from(&own.buffer());
            }
            crate::gather(link, &part(&own)).await.unwrap();
            let back = Words::unset(blocks[rank].len(), gaps);
            crate::scatter(link, &part(&back)).await.unwrap();
            assert!(rank == root && in_place || back.values() == blocks[rank]);
            crate::broadcast(link, &whole.buffer(), root).await.unwrap();
            assert_eq!(whole.values(), blocks.concat());
        });
        assert_eq!(crossings, 3 * (hosts - 1));
    });
}

#[test]
fn allgather_gives_everyone_every_block() {
    for algorithm in [Allgather::Bundled, Allgather::Forwarded] {
        for_all_placements(|placement, hosts, rng| {
            let blocks = random_blocks(placement.len(), false, rng);
            let crossings = run_on(placement, rng, async |link| {
                let (rank, gaps) = (link.rank(), link.rank() % 2 == 1);
                let (whole, own) =
                    (Words::unset(blocks.concat().len(), gaps), Words::new(&blocks[rank], !gaps));
                let all = divide(&whole, &blocks, false);
                algorithm
                    .run(link, link.hosts().unwrap(), Some(&own.buffer()), &all)
                    .await
                    .unwrap();
                assert_eq!(whole.values(), blocks.concat(), "{algorithm:?}");
            });
            let senders = if let Allgather::Bundled = algorithm { hosts } else { placement.len() };
            assert!(crossings <= senders * (hosts - 1));
        });
    }
}

#[test]
fn alltoall_sends_one_message_between_two_hosts() {
    for_all_placements(|placement, hosts, rng| {
        let (size, count, in_place) = (placement.len(), 1 + some_count(rng), rng.bool());
        let row = |_| (0..size).map(|_| random(count, rng)).collect();
        let matrix: Vec<Vec<_>> = (0..size).map(row).collect();
        let crossings = run_on(placement, rng, async |link| {
            let (rank, gaps) = (link.rank(), link.rank() % 2 == 1);
            let column: Vec<_> = matrix.iter().map(|row| row[rank].clone()).collect();
            let (row, apart) =
                (Words::new(&matrix[rank].concat(), gaps), Words::unset(size * count, gaps));
            let result = if in_place { &row } else { &apart };
            let outgoing = (!in_place).then(|| divide(&row, &column, true));
            crate::alltoall(link, outgoing.as_ref(), &divide(result, &column, true)).await.unwrap();
            assert_eq!(result.values(), column.concat());
        });
        assert_eq!(crossings, hosts * (hosts - 1));
    });
}

#[test]
fn reductions_keep_their_bits() {
    for partials in [Partials::AmongRuns, Partials::Bundled] {
        for_all_placements(|placement, _, rng| {
            let size = placement.len();
            let (problem, in_place, root) =
                (Problem::new(size, some_count(rng), rng), rng.bool(), rng.usize(..size));
            let (expected, reduction) = (problem.result(0..size), &problem.reduction);
            run_on(placement, rng, async |link| {
                let (rank, hosts) = (link.rank(), link.hosts().unwrap());
                let (mine, apart) = problem.words(rank);
                let out = if in_place { &mine } else { &apart };
                let operands = Operands { reduction, mine: &mine.buffer(), out: &out.buffer() };
                reductions::allreduce(link, hosts, partials, operands).await.unwrap();
                assert_eq!(out.values(), expected, "{partials:?}");

                let (mine, apart) = problem.words(rank);
                let out = if in_place { &mine } else { &apart };
                let into = (rank == root).then(|| out.buffer());
                let operands = (reduction, &mine.buffer(), into.as_ref());
                reductions::reduce(link, hosts, partials, operands, root).await.unwrap();
                match rank == root {
                    true => assert_eq!(out.values(), expected, "{partials:?}"),
                    false => assert_eq!(mine.values(), problem.operands[rank]),
                }
            });
        });
    }
}

#[test]
fn a_prefix_keeps_its_bits_and_only_the_totals_of_runs_travel() {
    for partials in [Partials::AmongRuns, Partials::Bundled] {
        for_all_placements(|placement, hosts, rng| {
            let problem = Problem::new(placement.len(), some_count(rng), rng);
            let (in_place, is_inclusive, reduction) = (rng.bool(), rng.bool(), &problem.reduction);
            let crossings = run_on(placement, rng, async |link| {
                let (mine, apart) = problem.words(link.rank());
                let out = if in_place { &mine } else { &apart };
                let operands = Operands { reduction, mine: &mine.buffer(), out: &out.buffer() };
                let hosts = link.hosts().unwrap();
                scans::scan(link, hosts, partials, operands, is_inclusive).await.unwrap();
                match link.rank() + usize::from(is_inclusive) {
                    0 => assert!(apart.values().iter().all(|&word| word == UNSET)),
                    end => assert_eq!(out.values(), problem.result(0..end), "{partials:?}"),
                }
            });
            let runs = placement.len().div_ceil(Hosts::new(placement).unwrap().run());
            let most = match partials {
                Partials::AmongRuns => runs * runs.next_power_of_two().ilog2() as usize,
                Partials::Bundled => hosts * (hosts - 1),
            };
            assert!(crossings <= most, "{partials:?}");
        });
    }
}

#[test]
fn reduce_scatter_deals_out_the_same_bits() {
    for algorithm in [ReduceScatter::Whole, ReduceScatter::ByRuns] {
        for_all_placements(|placement, _, rng| {
            let counts: Vec<_> = placement.iter().map(|_| some_count(rng) / 2).collect();
            let (problem, in_place) =
                (Problem::new(counts.len(), counts.iter().sum(), rng), rng.bool());
            let (expected, reduction) = (problem.result(0..counts.len()), &problem.reduction);
            run_on(placement, rng, async |link| {
                let (first, count) =
                    (counts[..link.rank()].iter().sum::<usize>(), counts[link.rank()]);
                let (mine, apart) = problem.words(link.rank());
                let out = if in_place { &mine } else { &apart };
                let operands = Operands { reduction, mine: &mine.buffer(), out: &out.first(count) };
                algorithm.run(link, link.hosts().unwrap(), operands, &counts).await.unwrap();
                assert_eq!(out.values()[..count], expected[first..][..count], "{algorithm:?}");
            });
        });
    }
}
