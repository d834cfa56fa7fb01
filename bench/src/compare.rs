//! Runs a row's contenders in turn and reduces their samples.

use std::time::{Duration, Instant};

use pmrt_c_tests::with_tree;

use crate::contender::{Contender, Miss};
use crate::rows::Row;
use crate::{Plan, machine};

/// A peer this many times slower than the fastest cannot decide a ratio...
const HOPELESS: f64 = 5.0;
/// ...and gets no further rounds if a run also takes this long.
const COSTLY: Duration = Duration::from_secs(2);

/// One contender's samples, by round.
pub struct Series {
    pub contender: Contender,
    samples: Vec<f64>,
    pub miss: Option<Miss>,
    last_run: Duration,
}

impl Series {
    pub fn median(&self) -> Option<f64> {
        // A run that was too slow is one slow sample; a run that failed spoils the series.
        let failed = matches!(self.miss, Some(Miss::Failed(_)));
        median(self.samples.iter().copied()).filter(|_| !failed)
    }
}

pub struct Results {
    /// pmrt first.
    pub series: Vec<Series>,
    /// In each round in which both gave one, the figures of pmrt and of the baseline.
    pub beside_baseline: Vec<(f64, f64)>,
    /// The bare cache-line hop during these rounds, in seconds.
    pub hop: Option<f64>,
}

impl Results {
    /// pmrt's median, if all of its runs gave a figure.
    pub fn ours(&self) -> Option<f64> {
        self.series[0].median().filter(|_| self.series[0].miss.is_none())
    }

    /// pmrt's median over the lowest of the peers', so that it agrees with the times beside it.
    pub fn ratio(&self) -> Option<f64> {
        Some(self.ours()? / self.fastest_peer()?)
    }

    fn fastest_peer(&self) -> Option<f64> {
        self.series[1..].iter().filter_map(Series::median).min_by(f64::total_cmp)
    }
}

pub fn in_turn(row: &Row, plan: &Plan) -> Results {
    let series =
        plan.contenders.iter().filter(|&&contender| row.admits(contender)).map(|&contender| {
            Series { contender, samples: Vec::new(), miss: None, last_run: Duration::ZERO }
        });
    let mut results = Results { series: series.collect(), beside_baseline: Vec::new(), hop: None };
    let mut hops = Vec::new();
    for round in 0..plan.rounds.min(row.most_rounds) {
        hops.extend(machine::cache_line_hop());
        let bar = results.fastest_peer().map_or(f64::INFINITY, |best| best * HOPELESS);
        let count = results.series.len();
        let baseline =
            || with_tree(plan.baseline.as_ref()?, || (row.measure)(Contender::Pmrt)).ok();
        let before = (round % 2 == 0).then(baseline);
        // Rotated, so that nobody always runs in the wake of the same other.
        for turn in 0..count {
            let series = &mut results.series[(turn + round) % count];
            let hopeless = series.contender != Contender::Pmrt
                && series.last_run > COSTLY
                && series.median().is_some_and(|median| median > bar);
            if series.miss.is_some() || hopeless {
                continue;
            }
            let began = Instant::now();
            match (row.measure)(series.contender) {
                Ok(sample) => series.samples.push(sample),
                Err(miss) => series.miss = Some(miss),
            }
            series.last_run = began.elapsed();
        }
        let ours = results.series[0].samples.get(round).copied();
        results.beside_baseline.extend(ours.zip(before.unwrap_or_else(baseline)));
    }
    results.hop = median(hops);
    results
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let upper = *values.get(values.len() / 2)?;
    Some((values[(values.len() - 1) / 2] + upper) / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(contender: Contender, samples: &[f64], miss: Option<Miss>) -> Series {
        Series { contender, samples: samples.to_vec(), miss, last_run: Duration::ZERO }
    }

    #[test]
    fn the_ratio_is_to_the_fastest_peer_that_did_not_fail() {
        let series = vec![
            series(Contender::Pmrt, &[1.0, 3.0, 1.0], None),
            series(Contender::Mpich4, &[0.1], Some(Miss::Failed(String::new()))),
            series(Contender::Mpich5, &[9.0, 9.0, 9.0], None),
            series(Contender::OpenMpi, &[2.0, 6.0, 4.0], None),
        ];
        assert_eq!(Results { series, beside_baseline: Vec::new(), hop: None }.ratio(), Some(0.25));
    }

    #[test]
    fn a_pmrt_run_that_timed_out_leaves_no_figure() {
        let series = vec![series(Contender::Pmrt, &[1.0], Some(Miss::TooSlow(1)))];
        assert_eq!(Results { series, beside_baseline: Vec::new(), hop: None }.ours(), None);
    }
}
