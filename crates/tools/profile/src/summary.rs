//! The few lines that a run leaves on its standard error. The finding comes first.

use crate::format::{Rank, Report};
use crate::words::{columns, counted, percent, place, printable, seconds};

const TOP_SITES: usize = 3;

pub fn summary(report: &Report) -> String {
    let mut text = format!("pmrt profile: {}\n", finding(report));
    for line in [balance(report)].into_iter().chain(ending(report)) {
        text += &format!("  {line}\n");
    }
    text += &format!(
        "  {} for {}: parallel efficiency {} = load balance {} x communication {}.\n",
        counted(report.world_size as u64, "rank"),
        seconds(report.seconds),
        percent(report.parallel_efficiency),
        percent(report.load_balance),
        percent(report.communication_efficiency),
    );
    let sites = report.call_sites.iter().take(TOP_SITES).map(|site| {
        vec![
            format!("  {}", printable(&site.call)),
            place(&site.place),
            counted(site.totals.count, "call"),
            format!("{} of the time", percent(report.share(site.totals.seconds))),
        ]
    });
    text + &columns(&sites.collect::<Vec<_>>(), 2)
}

/// The loop, its time and its share in MPI.
pub fn finding(report: &Report) -> String {
    let Some(found) = report.main_loop() else {
        return format!("No loop found; {} of the time is in MPI.", percent(report.mpi_share()));
    };
    let some = (found.ranks < report.ranks.len())
        .then(|| format!(" on {} of {} ranks", found.ranks, report.ranks.len()));
    format!(
        "A loop of {} at {} ran {}{}: {} each, {} in MPI.",
        counted(found.typical.period_calls as u64, "call"),
        place(&found.typical.place),
        counted(found.typical.iterations, "iteration"),
        some.unwrap_or_default(),
        seconds(found.typical.iteration_seconds),
        percent(found.mpi_fraction),
    )
}

/// Which rank the others wait for.
pub fn balance(report: &Report) -> String {
    let Some(late) = report.ranks.iter().find(|rank| Some(rank.rank) == report.waited_for_rank)
    else {
        return "No rank holds the others up.".into();
    };
    let all: f64 = report.ranks.iter().map(Rank::compute_seconds).sum();
    let others = (all - late.compute_seconds()) / (report.ranks.len() - 1).max(1) as f64;
    format!(
        "The others wait for rank {}: it computes for {}, and they for {} on average.",
        late.rank,
        seconds(late.compute_seconds()),
        seconds(others),
    )
}

/// Why the report is incomplete, if it is.
pub fn ending(report: &Report) -> Option<String> {
    let mut text = format!("The run is incomplete: {}.", printable(report.ending.as_ref()?));
    let missing = report.world_size.saturating_sub(report.ranks.len());
    if missing > 0 {
        text += &format!(" {} left no figures.", counted(missing as u64, "rank"));
    }
    Some(text)
}
