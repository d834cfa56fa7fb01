//! Seeded property tests: every row of every table against a naive model, at 1 to 17 ranks.

mod between_groups;
mod board;
mod hosts;
mod movement;
mod network;
mod reductions;
mod shared;
mod varying;
mod words;

use fastrand::Rng;

/// Runs `case` a few times for each number of ranks. Beyond 64, wide trees have two levels.
fn for_all_sizes(mut case: impl FnMut(usize, &mut Rng)) {
    for size in (1..=17).chain([70]) {
        for seed in 0..if size > 17 { 1 } else { 6 } {
            println!("{size} ranks, seed {seed}");
            case(size, &mut Rng::with_seed(seed * 100 + size as u64));
        }
    }
}

/// A number of elements: none, fewer than ranks, or more than fits inline.
fn some_count(rng: &mut Rng) -> usize {
    let most = [1, 4, 80][rng.usize(..3)];
    rng.usize(..=most)
}
