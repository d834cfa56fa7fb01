//! Seeded property tests of the datatype engine against a model that lists every element.

mod layouts;
mod model;
mod reductions;

use fastrand::Rng;

/// Runs `property` once for each seed, and names the seed that fails.
fn for_seeds(seeds: u64, property: impl Fn(&mut Rng) + std::panic::RefUnwindSafe) {
    for seed in 0..seeds {
        let outcome = std::panic::catch_unwind(|| property(&mut Rng::with_seed(seed)));
        assert!(outcome.is_ok(), "the property fails for seed {seed}");
    }
}

fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}
