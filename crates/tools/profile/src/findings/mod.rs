//! What costs a run the most, in plain words.

mod lateness;
mod transfers;

use crate::format::{Finding, Report};
use crate::paths::{Paths, ROOT};

const MOST_FINDINGS: usize = 3;
/// A smaller share of the run is not worth a finding.
const NOTABLE: f64 = 0.02;
/// Computing is what the program is for, so it ranks as a loss of this part of its time would.
const WEIGHT_OF_COMPUTING: f64 = 0.1;
const COMPUTING: &str = "computing";
/// The hot spot is the innermost place that has this share of all computing, or else the next.
const HOT: [f64; 2] = [0.4, 0.15];

pub fn of(report: &Report) -> Vec<Finding> {
    if report.paths.is_empty() {
        return Vec::new();
    }
    let paths = Paths::of(report);
    let mut findings = lateness::of(report, &paths);
    findings.extend(transfers::of(report, &paths));
    findings.extend(hot_spot(report, &paths));
    findings.retain(|finding| finding.share >= NOTABLE);
    let weight = |finding: &Finding| match finding.kind.as_str() {
        COMPUTING => finding.share * WEIGHT_OF_COMPUTING,
        _ => finding.share,
    };
    findings.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    findings.truncate(MOST_FINDINGS);
    findings
}

/// `seconds` are those of all ranks together.
fn finding(
    report: &Report,
    kind: &str,
    path: Option<usize>,
    seconds: f64,
    text: String,
) -> Finding {
    let seconds = seconds / report.ranks.len().max(1) as f64;
    let share = if report.seconds > 0.0 { (seconds / report.seconds).min(1.0) } else { 0.0 };
    Finding { kind: kind.into(), rank: None, path, seconds, share, text }
}

fn hot_spot(report: &Report, paths: &Paths) -> Option<Finding> {
    let computing = |node: usize| paths[node].computing_seconds;
    // What only the program's outermost frames add up to says nothing.
    let is_telling = |&node: &usize| paths[node].own || computing(node) < 0.9 * computing(ROOT);
    let spots = HOT.map(|share| (share, paths.deepest_with(share * computing(ROOT), computing)));
    let (share, node) = spots.into_iter().find(|(_, node)| is_telling(node)).unwrap_or(spots[1]);
    // A function's time may be spread over its lines.
    let function = |at: usize| paths[at].place.function.as_ref();
    let lines = || paths.children(node).iter().copied();
    let whole = |at: usize| {
        lines().filter(|&line| function(line) == function(at)).map(computing).sum::<f64>()
    };
    let spread =
        lines().filter(|&at| function(at).is_some() && whole(at) >= share * computing(ROOT));
    let (node, time, words) = match spread.max_by(|&a, &b| computing(a).total_cmp(&computing(b))) {
        Some(line) => (line, whole(line), "in one function, whose busiest line is"),
        None => (node, computing(node), "at"),
    };
    (node != ROOT).then(|| {
        let text =
            format!("The largest part of the computing is {words} {}.", paths.describe(node));
        finding(report, COMPUTING, Some(node), time, text)
    })
}
