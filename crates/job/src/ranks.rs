//! A set of ranks, kept and shown as ranges: `0-3,8`.

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankSet(Vec<(u32, u32)>);

impl RankSet {
    pub fn contains(&self, rank: u32) -> bool {
        self.0.iter().any(|&(first, last)| (first..=last).contains(&rank))
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().flat_map(|&(first, last)| first..=last)
    }

    /// `rank 3` or `ranks 1-255`.
    pub fn with_noun(&self) -> String {
        format!("{} {self}", if self.is_single() { "rank" } else { "ranks" })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_single(&self) -> bool {
        matches!(self.0[..], [(first, last)] if first == last)
    }

    /// How many ranges it takes.
    pub fn ranges(&self) -> usize {
        self.0.len()
    }
}

impl FromIterator<u32> for RankSet {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> RankSet {
        let mut ranks = Vec::from_iter(ranks);
        ranks.sort_unstable();
        let runs = ranks.chunk_by(|&one, &next| next - one <= 1);
        RankSet(runs.map(|run| (run[0], run[run.len() - 1])).collect())
    }
}

impl fmt::Display for RankSet {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (nth, &(first, last)) in self.0.iter().enumerate() {
            write!(out, "{}{first}", if nth == 0 { "" } else { "," })?;
            if last != first {
                write!(out, "-{last}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_fold_into_ranges() {
        let set = RankSet::from_iter([8, 2, 0, 1, 1, 3, 11, 10]);
        assert_eq!(set.to_string(), "0-3,8,10-11");
        assert!(set.contains(3) && !set.contains(4) && !set.is_single());
        assert!(RankSet::from_iter([5, 5]).is_single());
    }
}
