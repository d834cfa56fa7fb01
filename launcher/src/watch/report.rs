//! The text that explains a job's waits: each rank's call, then the cycle, then hints.

use std::fmt;

use pmrt_job::wait_state::CHANNELS;
use pmrt_sched::verdict::Standing;

use super::graph::Graph;
use super::hints::Hints;
use super::source::Sources;
use super::wording::{self, Peers, Wording, fold};

/// So many ranks with the same distances to their peers are shown as one.
const FEWEST_IN_A_PATTERN: usize = 9;
const MOST_ENTRIES: usize = 32;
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
        let entries = entries(standings, &wording);
        let cycle = graph.cycle().unwrap_or_default();
        let hints = Hints { standings, graph: &graph, wording: &wording }.all(&cycle, &unread);
        Report { entries, graph, cycle, hints }
    }
}

fn entries(standings: &[Standing], wording: &Wording) -> Vec<Entry> {
    let mut sources = Sources::default();
    let mut describe = |rank: usize, peers: Peers| {
        if standings[rank] == Standing::Ended {
            return vec!["finalized and exited".to_owned()];
        }
        let waits = standings[rank].waits().iter();
        waits
            .flat_map(|wait| {
                wording.wait(wait, peers).into_iter().chain(sources.place(&wait.stack))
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

impl fmt::Display for Report {
    /// Every line is indented and starts with a newline, to follow a headline.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, hidden) = self.entries.split_at(self.entries.len().min(MOST_ENTRIES));
        for (ranks, lines) in shown {
            write!(out, "\n  {}: {}", wording::ranks(ranks), lines.join("\n      "))?;
        }
        if !hidden.is_empty() {
            let ranks: Vec<_> = hidden.iter().flat_map(|(ranks, _)| ranks).copied().collect();
            write!(out, "\n  {}: not shown", wording::ranks(&ranks))?;
        }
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
