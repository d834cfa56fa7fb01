//! The few lines that a run leaves on its standard error. The finding comes first.

use crate::format::{Finding, NestedLoop, Report};
use crate::paths::Paths;
use crate::words::{columns, counted, function, number, percent, place, printable, seconds};

const TOP_SITES: usize = 3;
/// An inner loop is mentioned if it has so many iterations for each of the main one.
const LONG_INNER_LOOP: u64 = 4;
/// Ranks that had no CPU for this share of the run are warned of.
const CROWDED: f64 = 0.1;

pub fn summary(report: &Report) -> String {
    let mut text = format!("pmrt profile: {}\n", headline(report));
    for (at, finding) in report.findings.iter().enumerate() {
        text += &format!("  {}. {} {}\n", at + 1, printable(&finding.text), cost(finding));
    }
    for line in crowding(report).into_iter().chain(ending(report)) {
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
    let paths = Paths::of(report);
    let sites = paths.calls_by_line().into_iter().take(TOP_SITES).map(|line| {
        vec![
            format!("  {}", paths.label(line.node)),
            paths.label(paths.charged(line.node)),
            counted(line.count, "call"),
            format!("{} of the time", percent(report.share(line.seconds))),
        ]
    });
    text + &columns(&sites.collect::<Vec<_>>(), 2)
}

pub fn cost(finding: &Finding) -> String {
    format!("That is {}, or {} of the run.", seconds(finding.seconds), percent(finding.share))
}

/// The main loop, its time and its share in MPI.
pub fn headline(report: &Report) -> String {
    let sentence = |calls: String, at: String, count: String, ranks, time, mpi| {
        let some = (ranks < report.ranks.len())
            .then(|| format!(" on {ranks} of {} ranks", report.ranks.len()));
        let (some, time, mpi) = (some.unwrap_or_default(), seconds(time), percent(mpi));
        format!("A loop of {calls} at {at} ran {count}{some}: {time} each, {mpi} in MPI.")
    };
    if let Some(found) = report.main_nest() {
        let main = found.main;
        let calls = main.calls_per_iteration.round();
        let about = if calls == main.calls_per_iteration { "" } else { "about " };
        let calls = about.to_owned() + &counted(calls as u64, "call");
        let count =
            counted(main.iterations, "iteration") + &batches(main, found.outer).unwrap_or_default();
        let inner = found.inner.filter(|it| it.iterations >= LONG_INNER_LOOP * main.iterations);
        let inner = inner.map(|inner| {
            let trips = match inner.trips.filter(|_| inner.runs == main.iterations) {
                Some(trips) => range(trips),
                None => format!("about {}", number(inner.iterations / main.iterations.max(1))),
            };
            let at = inner.inside.as_deref().map_or_else(|| place(&inner.place), function);
            format!(" Each has {trips} iterations at {}.", printable(&at))
        });
        let time = main.iteration_seconds;
        sentence(calls, loop_place(main), count, found.ranks, time, found.mpi_fraction)
            + &inner.unwrap_or_default()
    } else if let Some(found) = report.main_loop() {
        let main = found.typical;
        let calls = counted(main.period_calls as u64, "call");
        let (count, time) = (counted(main.iterations, "iteration"), main.iteration_seconds);
        sentence(calls, place(&main.place), count, found.ranks, time, found.mpi_fraction)
    } else {
        format!("No steady loop; {} of the time is in MPI.", percent(report.mpi_share()))
    }
}

pub fn loop_place(found: &NestedLoop) -> String {
    let inside = found.inside.as_deref().map(|name| format!(", inside {}", function(name)));
    place(&found.place) + &printable(&inside.unwrap_or_default())
}

pub fn range([fewest, most]: [u64; 2]) -> String {
    if fewest == most { number(most) } else { format!("{} to {}", number(fewest), number(most)) }
}

fn batches(found: &NestedLoop, outer: Option<&NestedLoop>) -> Option<String> {
    let outer = outer.filter(|outer| outer.runs > 1 && outer.iterations == found.runs);
    let runs = match outer.and_then(|outer| Some((outer.runs, outer.trips?))) {
        Some((runs, trips)) => format!("{} times {}", number(runs), range(trips)),
        None => number(found.runs),
    };
    (found.runs > 1).then(|| match found.trips {
        Some(trips) => format!(" ({runs} times {})", range(trips)),
        None => format!(" in {} runs", number(found.runs)),
    })
}

/// That the ranks lacked CPUs, if they did.
pub fn crowding(report: &Report) -> Option<String> {
    let share = report.share(report.ranks.iter().map(|rank| rank.descheduled_seconds).sum());
    (share >= CROWDED).then(|| {
        format!(
            "The ranks had no CPU for {} of the run, which stretches every time here: \
             they share cores, with each other or with other work.",
            percent(share.min(1.0))
        )
    })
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
