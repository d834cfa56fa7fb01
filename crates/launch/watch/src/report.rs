//! The text that explains a job's waits: each rank's call, then the cycle, then hints.

use std::fmt;

use pmrt_job::wait_state::CHANNELS;
use pmrt_sched::verdict::Standing;
use pmrt_stacks::summary::Summaries;

use super::graph::Graph;
use super::hints::Hints;
use super::wording::{self, Peers, Wording, fold, printable};

/// So many ranks with the same distances to their peers are shown as one.
const FEWEST_IN_A_PATTERN: usize = 9;
/// The lines for the ranks, which leave room on one screen for the cycle and the hints.
const MOST_LINES: usize = 32;
const LONGEST_CYCLE: usize = 8;

/// Like ranks, and the lines that describe each of them.
pub type Entry = (Vec<usize>, Vec<String>);

pub struct Report {
    pub entries: Vec<Entry>,
    pub graph: Graph,
    /// Empty if there is none.
    pub cycle: Vec<usize>,
    pub hints: Vec<String>,
}

impl Report {
    /// Busy ranks get no entry.
    pub fn new(standings: &[Standing], unread: [u64; CHANNELS]) -> Report {
        let (graph, wording) = (Graph::of(standings), Wording::of(standings));
        let entries = entries(standings, &wording, &mut Summaries::default());
        let cycle = graph.cycle().unwrap_or_default();
        let hints = Hints { standings, graph: &graph, wording: &wording }.all(&cycle, &unread);
        Report { entries, graph, cycle, hints }
    }
}

pub fn entries(standings: &[Standing], wording: &Wording, summaries: &mut Summaries) -> Vec<Entry> {
    let mut describe = |rank: usize, peers: Peers| {
        if standings[rank] == Standing::Ended {
            return vec!["finalized and exited".to_owned()];
        }
        let waits = standings[rank].waits().iter();
        waits
            .flat_map(|wait| {
                let places =
                    summaries.of(&wait.stack).lines.into_iter().map(|line| printable(&line));
                wording.wait(wait, peers).into_iter().chain(places)
            })
            .collect()
    };
    let size = standings.len();
    let described = (0..size).filter(|&rank| standings[rank] != Standing::Busy);
    let (lone, mut entries): (Vec<Entry>, Vec<Entry>) =
        fold(described.map(|rank| (rank, describe(rank, Peers::ByRank))))
            .into_iter()
            .partition(|(ranks, _)| ranks.len() == 1);

    let lone_ranks = lone.iter().map(|(ranks, _)| ranks[0]);
    let mut patterns =
        fold(lone_ranks.map(|rank| (rank, describe(rank, Peers::Relative { rank, size }))));
    patterns.retain(|(ranks, _)| ranks.len() >= FEWEST_IN_A_PATTERN);
    let in_pattern =
        |rank: &usize| patterns.iter().any(|(ranks, _)| ranks.binary_search(rank).is_ok());
    entries.extend(lone.into_iter().filter(|(ranks, _)| !in_pattern(&ranks[0])));
    entries.extend(patterns);
    entries.sort();
    entries
}

/// Shows as much of them as fits a screen: first the stacks shrink, and then the last are left out.
pub struct Entries<'a>(pub &'a [Entry]);

impl fmt::Display for Entries<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cut = |lines: &[String], depth: usize| {
            let mut level = 0;
            let is_shown = |line: &&String| {
                let is_frame = line.starts_with("at ") || line.starts_with("in ");
                level = if is_frame { level + 1 } else { 0 };
                level <= depth || line.starts_with("in the test ")
            };
            lines.iter().filter(is_shown).cloned().collect::<Vec<_>>()
        };
        let fits = |&depth: &usize| {
            self.0.iter().map(|(_, lines)| cut(lines, depth).len()).sum::<usize>() <= MOST_LINES
        };
        let depth = [usize::MAX, 4, 2].into_iter().find(fits).unwrap_or(1);
        let (mut written, mut hidden) = (0, Vec::<usize>::new());
        for (ranks, lines) in self.0 {
            if written >= MOST_LINES {
                hidden.extend(ranks);
                continue;
            }
            let lines = cut(lines, depth);
            written += lines.len();
            write!(out, "\n  {}: {}", wording::ranks(ranks), lines.join("\n      "))?;
        }
        match hidden[..] {
            [] => Ok(()),
            _ => write!(out, "\n  {}: not shown", wording::ranks(&hidden)),
        }
    }
}

impl fmt::Display for Report {
    /// Every line is indented and starts with a newline, to follow a headline.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", Entries(&self.entries))?;
        if let Some(first) = self.cycle.first() {
            let mut steps: Vec<_> =
                self.cycle.iter().chain([first]).map(|rank| format!("rank {rank}")).collect();
            if self.cycle.len() > LONGEST_CYCLE {
                steps.splice(3..self.cycle.len() - 1, [format!("({} more)", self.cycle.len() - 4)]);
            }
            write!(out, "\n  cycle: {}", steps.join(" -> "))?;
        }
        self.hints.iter().try_for_each(|hint| write!(out, "\n  hint: {hint}"))
    }
}
