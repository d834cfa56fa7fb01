//! What changed between two runs.

use std::collections::{BTreeMap, BTreeSet};

use crate::format::{Report, Totals};
use crate::summary::ending;
use crate::words::{self, columns, counted, number, percent, printable, seconds};

const TOP_CHANGES: usize = 8;
/// A smaller change of time is not called one.
const NOISE: f64 = 0.02;

#[derive(Clone, Copy)]
enum Unit {
    Count,
    Bytes,
    Seconds,
    Share,
}

type Figure = fn(&Report) -> Option<f64>;

const LOOP_FIGURES: [(&str, Unit); 3] = [
    ("iteration time", Unit::Seconds),
    ("iterations", Unit::Count),
    ("calls per iteration", Unit::Count),
];
const FIGURES: &[(&str, Unit, Figure)] = &[
    ("ranks", Unit::Count, |run| Some(run.world_size as f64)),
    ("run time", Unit::Seconds, |run| Some(run.seconds)),
    ("share in MPI", Unit::Share, |run| Some(run.mpi_share())),
    ("share waiting", Unit::Share, |run| Some(run.share(run.paths.first()?.waiting_seconds))),
    ("load balance", Unit::Share, |run| Some(run.load_balance)),
    ("communication efficiency", Unit::Share, |run| Some(run.communication_efficiency)),
    ("parallel efficiency", Unit::Share, |run| Some(run.parallel_efficiency)),
    ("messages", Unit::Count, |run| Some(run.traffic.iter().map(|to| to.messages as f64).sum())),
    ("bytes sent", Unit::Bytes, |run| Some(run.traffic.iter().map(|to| to.bytes as f64).sum())),
];

/// Compares two named reports, from the first to the second.
pub fn compare(names: [&str; 2], runs: [&Report; 2]) -> String {
    let [a, b] = names.map(printable);
    let mut text = verdict(&a, &b, runs) + "\n";
    for (name, run) in [&a, &b].into_iter().zip(runs) {
        text.extend(ending(run).map(|ending| format!("{name}: {ending}\n")));
    }
    let mut rows = vec![vec![String::new(), a, b, "change".into()]];
    rows.extend(FIGURES.iter().map(|&(title, unit, figure)| row(title, unit, runs.map(figure))));
    for (at, (title, unit)) in LOOP_FIGURES.into_iter().enumerate() {
        rows.insert(3 + at, row(title, unit, loops(runs).map(|figures| Some(figures?[at]))));
    }
    let waited = runs.map(|run| run.waited_for_rank.map_or("-".into(), |rank| rank.to_string()));
    rows.push([&["rank waited for".to_owned()], &waited[..]].concat());
    text += &format!("\n{}", columns(&rows, 1));
    let calls = runs.map(|run| run.calls().into_iter().map(|(name, all)| (printable(name), all)));
    text += &changes("Calls", calls.map(Iterator::collect), runs);
    text + &changes("Call sites", runs.map(sites), runs)
}

/// The [`LOOP_FIGURES`] of the main loops. Unless both runs have a nest, exact periods are compared.
fn loops(runs: [&Report; 2]) -> [Option<[f64; 3]>; 2] {
    let nests = runs.map(|run| {
        let main = run.main_nest()?.main;
        Some([main.iteration_seconds, main.iterations as f64, main.calls_per_iteration.round()])
    });
    let periods = runs.map(|run| {
        let main = run.main_loop()?.typical;
        Some([main.iteration_seconds, main.iterations as f64, main.period_calls as f64])
    });
    if nests.iter().all(Option::is_some) { nests } else { periods }
}

fn verdict(a: &str, b: &str, runs: [&Report; 2]) -> String {
    let (what, before, after) = match loops(runs) {
        [Some([before, ..]), Some([after, ..])] => ("An iteration", before, after),
        _ => ("The run", runs[0].seconds, runs[1].seconds),
    };
    let how = match after / before {
        ratio if !ratio.is_normal() => String::new(),
        ratio if ratio > 1.0 + NOISE => format!(": {ratio:.2} times slower"),
        ratio if ratio < 1.0 - NOISE => format!(": {:.2} times faster", 1.0 / ratio),
        _ => ": about the same".into(),
    };
    format!("{what} takes {} in {a} and {} in {b}{how}.", seconds(before), seconds(after))
}

fn row(title: &str, unit: Unit, figures: [Option<f64>; 2]) -> Vec<String> {
    let shown = |figure: f64| match unit {
        Unit::Count => number(figure as u64),
        Unit::Bytes => words::bytes(figure as u64),
        Unit::Seconds => seconds(figure),
        Unit::Share => percent(figure),
    };
    let change = match (figures, unit) {
        ([a, b], _) if a == b => String::new(),
        ([Some(a), Some(b)], Unit::Share) => format!("{:+.1} points", 100.0 * (b - a)),
        ([Some(a), Some(b)], _) if a > 0.0 => format!("{:+.1}%", 100.0 * (b / a - 1.0)),
        ([_, Some(_)], _) => "new".into(),
        _ => "gone".into(),
    };
    let [a, b] = figures.map(|figure| figure.map_or("-".into(), shown));
    vec![title.into(), a, b, change]
}

fn sites(run: &Report) -> BTreeMap<String, Totals> {
    let mut sites = BTreeMap::<_, Totals>::new();
    for site in &run.call_sites {
        let name = format!("{} at {}", printable(&site.call), words::place(&site.place));
        *sites.entry(name).or_default() += site.totals;
    }
    sites
}

/// The entries whose time per rank changed most.
fn changes(title: &str, entries: [BTreeMap<String, Totals>; 2], runs: [&Report; 2]) -> String {
    let times = |name: &str| {
        let ranks = |side: usize| runs[side].ranks.len().max(1) as f64;
        [0, 1].map(|side| Some(entries[side].get(name)?.seconds / ranks(side)))
    };
    let change = |name: &str| {
        let [a, b] = times(name).map(Option::unwrap_or_default);
        (b - a).abs()
    };
    let mut names = Vec::from_iter(BTreeSet::from_iter(entries.iter().flat_map(BTreeMap::keys)));
    names.sort_by(|a, b| change(b).total_cmp(&change(a)));
    let rows = names.iter().take(TOP_CHANGES).map(|name| {
        let [a, b] = entries.each_ref().map(|side| side.get(*name).map_or(0, |all| all.count));
        let mut row = row(name, Unit::Seconds, times(name));
        row.push(
            if a == b { String::new() } else { format!("{} -> ", number(a)) } + &counted(b, "call"),
        );
        row
    });
    format!("\n{title}, by change in time per rank:\n{}", columns(&rows.collect::<Vec<_>>(), 1))
}
