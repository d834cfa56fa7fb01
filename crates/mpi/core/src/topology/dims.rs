//! `MPI_Dims_create`: the factors of a number that lie closest together.

use crate::{Result, error};

/// Fills the zeros of `dims` with descending factors, so that all multiply to `nodes`.
pub fn dims_create(nodes: i32, dims: &mut [i32]) -> Result<()> {
    if nodes < 1 {
        return Err(error!(Arg, "nnodes = {nodes} is not positive"));
    }
    let mut rest = nodes;
    for (index, &given) in dims.iter().enumerate().filter(|&(_, &given)| given != 0) {
        if given < 0 || rest % given != 0 {
            return Err(error!(Dims, "dims[{index}] = {given} does not fit a grid of {nodes}"));
        }
        rest /= given;
    }
    let free: Vec<_> = dims.iter_mut().filter(|length| **length == 0).collect();
    if free.is_empty() && rest != 1 {
        return Err(error!(Dims, "the given dims do not multiply to nnodes = {nodes}"));
    }
    let factors = closest_factors(rest as u32, free.len());
    for (index, length) in free.into_iter().enumerate() {
        *length = factors.get(index).map_or(1, |&factor| factor as i32);
    }
    Ok(())
}

/// At most `count` descending factors above 1, with the least distance from first to last once
/// they are padded with ones. As in MPICH, ties go to the larger last factor, then the one before.
fn closest_factors(product: u32, count: usize) -> Vec<u32> {
    let low = (1..=product.isqrt()).filter(|&divisor| product.is_multiple_of(divisor));
    let mut divisors: Vec<u32> = low.flat_map(|divisor| [divisor, product / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut search = Search { chosen: Vec::new(), best: Vec::new(), best_spread: u32::MAX };
    search.extend(&divisors[1..], product, count);
    search.best
}

struct Search {
    chosen: Vec<u32>,
    best: Vec<u32>,
    best_spread: u32,
}

impl Search {
    /// Tries the ways to split `rest` into `slots` more factors from `candidates`, which ascend.
    fn extend(&mut self, candidates: &[u32], rest: u32, slots: usize) {
        let power = |base: u32| u64::from(base).saturating_pow(slots.min(64) as u32);
        if let (Some(&largest), Some(&last)) = (self.chosen.first(), self.chosen.last()) {
            // To beat the best, every factor must be at least this.
            let least = largest.saturating_sub(self.best_spread);
            if last < least || power(least) > rest.into() {
                return;
            }
            if rest == 1 {
                return self.consider(largest - if slots == 0 { last } else { 1 });
            }
        }
        for (index, &factor) in candidates.iter().enumerate() {
            if rest.is_multiple_of(factor) && power(factor) >= rest.into() {
                self.chosen.push(factor);
                self.extend(&candidates[..=index], rest / factor, slots - 1);
                self.chosen.pop();
            }
        }
    }

    fn consider(&mut self, spread: u32) {
        let (chosen, best) = (&self.chosen, &self.best);
        // The shorter list has a one where the longer has its last factor.
        let tie =
            chosen.len().cmp(&best.len()).then_with(|| chosen.iter().rev().cmp(best.iter().rev()));
        if self.best_spread.cmp(&spread).then(tie).is_gt() {
            self.best_spread = spread;
            self.best.clone_from(&self.chosen);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled<const N: usize>(nodes: i32, mut dims: [i32; N]) -> Option<[i32; N]> {
        dims_create(nodes, &mut dims).ok().map(|()| dims)
    }

    #[test]
    fn given_lengths_stay_and_must_divide() {
        assert_eq!(filled(6, [0, 3, 0]), Some([2, 3, 1]));
        assert_eq!(filled(1, []), Some([]));
        assert_eq!(filled(5040, [0; 3]), Some([21, 16, 15]));
        assert_eq!(filled(98_784, [0; 5]), Some([14, 14, 9, 8, 7]));
        assert_eq!(filled(7, [0, 3, 0]), None);
        assert_eq!(filled(12, [2, 3]), None);
        assert_eq!(filled(4, [-2, 0]), None);
    }

    #[test]
    fn no_three_factors_lie_closer() {
        for nodes in 1..400 {
            let [a, b, c] = filled(nodes, [0; 3]).unwrap();
            assert!(a * b * c == nodes && a >= b && b >= c);
            let pairs = (1..=nodes).flat_map(|x| (1..=x).map(move |y| (x, y)));
            let exact = pairs.filter(|(x, y)| nodes % (x * y) == 0 && nodes / (x * y) <= *y);
            assert_eq!(exact.map(|(x, y)| x - nodes / (x * y)).min(), Some(a - c), "{nodes}");
        }
    }

    #[test]
    fn extreme_numbers_are_factored() {
        assert_eq!(filled(i32::MAX, [0; 2]), Some([i32::MAX, 1]));
        assert_eq!(filled(2_095_133_040, [0; 9]).unwrap().iter().product::<i32>(), 2_095_133_040);
        assert_eq!(filled(1 << 30, [0; 40]).unwrap()[29..31], [2, 1]);
    }
}
