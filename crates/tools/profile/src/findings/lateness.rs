//! Who made the others wait, and what it was doing meanwhile.

use std::collections::BTreeMap;

use super::finding;
use crate::format::{Delay, Finding, Rank, Report};
use crate::paths::{Paths, ROOT};
use crate::words::{counted, seconds};

/// One rank is to blame for a place if it causes this share of the waiting there.
const MAINLY: f64 = 0.7;
/// A rank is slow if its lead in computing explains this share of what each other rank waits.
const EXPLAINS: f64 = 0.5;
/// Work is one rank's alone if the others spend less than this share of its time there.
const ALONE: f64 = 0.03;
const NAMED_RANKS: usize = 3;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Blame {
    Rank(usize),
    Line(String),
}

pub fn of(report: &Report, paths: &Paths) -> Vec<Finding> {
    let delays = paths.delays_by_line();
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    for delay in &delays {
        let line = delay.late_call.map(|call| paths.label(paths.charged(call)));
        lines.entry(line.unwrap_or_default()).or_default().push(delay);
    }
    let mut blamed = BTreeMap::<_, Vec<_>>::new();
    for (line, mut delays) in lines {
        let ((rank, time), all) = (culprits(&delays)[0], sum(&delays));
        // A rank that has waited is late in its turn, so a slow rank's delay spreads among neighbours.
        let is_origin = lead_over_all(report, rank) >= EXPLAINS * all / others(report);
        if time >= MAINLY * all && !is_origin {
            delays.retain(|delay| delay.rank == rank);
        }
        let blame =
            if is_origin || time >= MAINLY * all { Blame::Rank(rank) } else { Blame::Line(line) };
        blamed.entry(blame).or_default().extend(delays);
    }
    let describe = |(blame, delays): (Blame, Vec<&Delay>)| {
        let direct =
            delays.iter().filter(|it| !matches!(blame, Blame::Rank(rank) if rank != it.rank));
        let top = direct.max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
        match blame {
            Blame::Rank(_) => one_rank(report, paths, top, sum(&delays)),
            Blame::Line(_) => several_ranks(report, paths, top, &delays),
        }
    };
    blamed.into_iter().filter_map(describe).collect()
}

fn others(report: &Report) -> f64 {
    (report.ranks.len() - 1).max(1) as f64
}

/// By how much a rank computes longer than any other.
fn lead_over_all(report: &Report, rank: usize) -> f64 {
    let longest = |is_it: bool| {
        let ranks = report.ranks.iter().filter(|it| (it.rank == rank) == is_it);
        ranks.map(Rank::compute_seconds).fold(0.0, f64::max)
    };
    longest(true) - longest(false)
}

fn sum(delays: &[&Delay]) -> f64 {
    delays.iter().map(|delay| delay.seconds).sum()
}

/// Each with the waiting that it causes, the most first.
fn culprits(delays: &[&Delay]) -> Vec<(usize, f64)> {
    let mut ranks = BTreeMap::new();
    delays.iter().for_each(|delay| *ranks.entry(delay.rank).or_insert(0.0) += delay.seconds);
    let mut ranks = Vec::from_iter(ranks);
    ranks.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranks
}

/// Where a rank computes for longer than the others do.
struct Surplus {
    node: usize,
    seconds: f64,
    is_alone: bool,
}

/// `None` if no place explains a fair part of `waited`.
fn surplus(report: &Report, paths: &Paths, rank: &Rank, waited: f64) -> Option<Surplus> {
    let mut own = vec![0.0; paths.all().len()];
    for (&node, &time) in &rank.computing_seconds {
        paths.outwards(node).for_each(|at| own[at] += time);
    }
    let others = others(report);
    let theirs = |node: usize| (paths[node].computing_seconds - own[node]) / others;
    let lead = |node: usize| own[node] - theirs(node);
    let most = paths.all().map(lead).fold(0.0, f64::max);
    let large = paths.all().filter(|&node| node != ROOT && lead(node) >= 0.6 * most);
    let node = large.max_by_key(|&node| paths.outwards(node).count())?;
    let is_alone = theirs(node) < ALONE * own[node];
    (most >= 0.25 * waited).then_some(Surplus { node, seconds: own[node], is_alone })
}

fn is_send(paths: &Paths, call: Option<usize>) -> bool {
    let name = call.and_then(|call| paths[call].call.as_deref()).unwrap_or_default();
    name.to_ascii_lowercase().ends_with("send")
}

fn one_rank(report: &Report, paths: &Paths, top: &Delay, time: f64) -> Option<Finding> {
    let rank = report.ranks.iter().find(|rank| rank.rank == top.rank)?;
    let others = others(report);
    let (waited, own) = (time / others, rank.compute_seconds());
    let theirs = (report.ranks.iter().map(Rank::compute_seconds).sum::<f64>() - own) / others;
    let surplus = surplus(report, paths, rank, waited);
    let at = surplus.as_ref().map(|surplus| paths.describe(surplus.node));
    let alone = surplus.as_ref().filter(|surplus| surplus.is_alone);
    let is_slow = own - theirs >= EXPLAINS * waited;
    let busy = |words: &str| at.as_ref().map(|at| format!(" {words} {at}.")).unwrap_or_default();
    let (late, waiting) = (paths.call(top.late_call), paths.call(top.waiting_call));
    let (kind, why) = if is_send(paths, top.late_call) && (alone.is_some() || !is_slow) {
        ("late_sender", format!(", a late sender: they need its {late}.{}", busy("It is busy at")))
    } else if alone.is_some_and(|alone| waited >= EXPLAINS * alone.seconds) {
        ("serial_phase", format!(" in a serial phase.{}", busy("Only it works at")))
    } else if is_slow {
        let (own, theirs, extra) = (seconds(own), seconds(theirs), busy("Its extra time is at"));
        ("slow_rank", format!(": it computes for {own}, and they for {theirs} on average.{extra}"))
    } else {
        ("uneven_work", format!(", which is late for {late}.{}", busy("It is busy at")))
    };
    let text = format!("The others wait for rank {}{why} They wait in {waiting}.", rank.rank);
    let path = surplus.map(|surplus| surplus.node).or(top.late_call);
    Some(Finding { rank: Some(rank.rank), ..finding(report, kind, path, time, text) })
}

fn several_ranks(
    report: &Report,
    paths: &Paths,
    top: &Delay,
    delays: &[&Delay],
) -> Option<Finding> {
    let (culprits, time) = (culprits(delays), sum(delays));
    let mut explained = 0.0;
    let is_needed = |(_, caused): &&(usize, f64)| {
        explained += caused;
        explained - caused < 0.9 * time
    };
    let ranks: Vec<_> = culprits.iter().take_while(is_needed).map(|(rank, _)| rank).collect();
    let named: Vec<_> = ranks.iter().take(NAMED_RANKS).map(ToString::to_string).collect();
    let who = match (named.split_last()?, ranks.len() - named.len()) {
        _ if 4 * ranks.len() > 3 * report.ranks.len() => "the ranks take turns to be".into(),
        ((last, rest), 0) => format!("ranks {} and {last} are", rest.join(", ")),
        (_, more) => {
            format!("ranks {} and {} are", named.join(", "), counted(more as u64, "other"))
        }
    };
    let (late, waiting) = (paths.call(top.late_call), paths.call(top.waiting_call));
    let waiting = if waiting == late { "there".into() } else { format!("in {waiting}") };
    let rank = report.ranks.iter().find(|rank| rank.rank == culprits[0].0)?;
    let busy =
        surplus(report, paths, rank, culprits[0].1 / report.ranks.len() as f64).map(|surplus| {
            format!(" Rank {} is longer at {}.", rank.rank, paths.describe(surplus.node))
        });
    let busy = busy.unwrap_or_default();
    let text = format!("Uneven work: {who} late for {late}, and the others wait {waiting}.{busy}");
    Some(finding(report, "uneven_work", top.late_call, time, text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::PathNode;

    /// The first finding, if ranks that compute for so long each delay the others by so much.
    fn first(ranks: [(f64, f64); 4]) -> (String, Option<usize>) {
        let mut report = Report { paths: vec![PathNode::default()], ..Report::default() };
        for (rank, (computing, seconds)) in ranks.into_iter().enumerate() {
            report.ranks.push(Rank {
                rank,
                seconds: 1.0,
                mpi_seconds: 1.0 - computing,
                ..Rank::default()
            });
            report.delays.push(Delay { rank, seconds, ..Delay::default() });
        }
        report.assess();
        (report.findings[0].kind.clone(), report.findings[0].rank)
    }

    #[test]
    fn a_delay_that_spreads_is_charged_to_its_origin() {
        assert_eq!(
            first([(0.5, 0.3), (1.0, 0.6), (0.5, 0.3), (0.5, 0.3)]),
            ("slow_rank".into(), Some(1))
        );
        assert_eq!(
            first([(0.5, 0.3), (0.6, 0.6), (0.6, 0.5), (0.5, 0.3)]),
            ("uneven_work".into(), None)
        );
    }
}
