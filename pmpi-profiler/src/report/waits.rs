//! Who waited for whom, from what all ranks were doing at the same instants.
//!
//! A rank in a call waits if one of its partners is computing and reaches its next call before this
//! one ends. The last of them to arrive is to blame. A rank whose partner waits itself shares that
//! one's culprit. All other time in MPI counts as moving data.

use std::collections::{BTreeMap, HashMap};

use pmrt_profile::format::{Delay, Report, Timeline};
use serde::{Deserialize, Serialize};

use super::paths::outwards;
use crate::record::{Glimpse, Glimpses};

/// Longer lists of partners are those of collectives, in which all wait for the culprit directly.
const FEW_PARTNERS: usize = 64;
const MOST_COLUMNS: usize = 180;
const FEWEST_IN_A_COLUMN: usize = 4;
const MOST_DELAYS: usize = 4096;

/// Its partners are one of the watch's lists, or `None` for anyone.
type Seen = Glimpse<Option<u32>>;

/// A rank's glimpses, as they travel.
#[derive(Deserialize, Serialize)]
pub struct Watch {
    step: u64,
    glimpses: Vec<Seen>,
    partners: Vec<Vec<u32>>,
}

impl Watch {
    pub fn of(glimpses: &Glimpses) -> Watch {
        let (mut lists, mut numbers) = (Vec::new(), HashMap::new());
        let seen = glimpses.all.iter().map(|glimpse| match *glimpse {
            Glimpse::Paused => Seen::Paused,
            Glimpse::BetweenCalls => Seen::BetweenCalls,
            Glimpse::Computing { next, arrival } => Seen::Computing { next, arrival },
            Glimpse::Calling { call, end, ref partners, bytes } => {
                let partners = partners.as_deref().map(|ranks| {
                    *numbers.entry(ranks).or_insert_with(|| {
                        lists.push(ranks.to_vec());
                        lists.len() as u32 - 1
                    })
                });
                Seen::Calling { call, end, partners, bytes }
            }
        });
        Watch { step: glimpses.step, glimpses: seen.collect(), partners: lists }
    }

    pub fn renumbered(mut self, number: impl Fn(u32) -> u32) -> Watch {
        for glimpse in &mut self.glimpses {
            if let Seen::Computing { next: node, .. } | Seen::Calling { call: node, .. } = glimpse {
                *node = node.map(&number);
            }
        }
        self
    }
}

/// A rank that is computing: when it arrives, its world rank, and the call that it arrives at.
type Culprit = (u64, usize, Option<u32>);

/// For each world rank, whom it waits for. `seen` has each one's glimpse and partners.
fn blame(seen: &[(&Seen, Option<&[u32]>)]) -> Vec<Option<Culprit>> {
    let computing = |rank: usize| match seen.get(rank)?.0 {
        &Seen::Computing { next, arrival } => Some((arrival, rank, next)),
        _ => None,
    };
    let mut arrivals: Vec<_> = (0..seen.len()).filter_map(computing).collect();
    arrivals.sort_unstable();
    let (mut culprits, mut dependents) = (vec![None; seen.len()], vec![Vec::new(); seen.len()]);
    for (rank, &(glimpse, partners)) in seen.iter().enumerate() {
        let &Seen::Calling { end, .. } = glimpse else { continue };
        culprits[rank] = match partners {
            Some(few) if few.len() <= FEW_PARTNERS => {
                let few = few.iter().map(|&partner| partner as usize).filter(|&it| it < seen.len());
                few.clone().for_each(|partner| dependents[partner].push((rank, end)));
                few.filter_map(computing).filter(|culprit| culprit.0 <= end).max()
            }
            _ => {
                let in_time = &arrivals[..arrivals.partition_point(|culprit| culprit.0 <= end)];
                let is_partner = |rank| partners.is_none_or(|all| all.binary_search(&rank).is_ok());
                in_time.iter().copied().rfind(|culprit| is_partner(culprit.1 as u32))
            }
        };
    }
    let mut pending: Vec<_> =
        (0..seen.len()).filter_map(|rank| Some((rank, culprits[rank]?))).collect();
    while let Some((rank, culprit)) = pending.pop() {
        for &(dependent, end) in &dependents[rank] {
            if culprits[dependent].is_none() && culprit.0 <= end {
                culprits[dependent] = Some(culprit);
                pending.push((dependent, culprit));
            }
        }
    }
    culprits
}

/// Instants in calls, and those of them that were spent waiting.
#[derive(Clone, Copy, Default)]
struct Split {
    all: u64,
    waiting: u64,
}

impl Split {
    fn add(&mut self, waits: bool) {
        self.all += 1;
        self.waiting += u64::from(waits);
    }

    fn waiting_share(self) -> f64 {
        self.waiting as f64 / self.all.max(1) as f64
    }
}

/// The instants of a column of the timeline in which a rank was in each state of [`Timeline`].
#[derive(Clone, Copy, Default)]
struct Column {
    all: usize,
    states: [usize; 4],
}

/// Fills in the waiting times, the delays and the timelines. There is a watch for each of the ranks.
pub fn explain(report: &mut Report, watches: &[Watch]) {
    let Some(step) = watches.iter().map(|watch| watch.step).max() else { return };
    let stride = |watch: &Watch| (step / watch.step) as usize;
    let lengths = watches.iter().map(|watch| watch.glimpses.len().div_ceil(stride(watch)));
    let instants = lengths.max().unwrap_or(0);
    let width = instants.div_ceil(FEWEST_IN_A_COLUMN).min(MOST_COLUMNS);
    // A rank whose figures end early waits in `MPI_Finalize`, if the run got that far.
    let after = if report.complete { Seen::in_last_call() } else { Seen::Paused };

    let mut columns = vec![vec![Column::default(); width]; report.world_size];
    let mut by_rank = vec![Split::default(); report.world_size];
    let mut by_node = vec![(Split::default(), 0, 0u64); report.paths.len()];
    let mut delays = BTreeMap::<_, f64>::new();
    for instant in 0..instants {
        let mut seen = vec![(&Seen::Paused, None); report.world_size];
        for (rank, watch) in report.ranks.iter().zip(watches) {
            let glimpse = watch.glimpses.get(instant * stride(watch)).unwrap_or(&after);
            let partners = match glimpse {
                Seen::Calling { partners, .. } => {
                    partners.map(|at| &watch.partners[at as usize][..])
                }
                _ => None,
            };
            seen[rank.rank] = (glimpse, partners);
        }
        let culprits = blame(&seen);
        let mut is_awaited = vec![false; seen.len()];
        culprits.iter().flatten().for_each(|culprit| is_awaited[culprit.1] = true);
        for (rank, (glimpse, _)) in seen.into_iter().enumerate() {
            let column = &mut columns[rank][instant * width / instants];
            column.all += 1;
            let &Seen::Calling { call, bytes, .. } = glimpse else {
                column.states[usize::from(is_awaited[rank])] +=
                    usize::from(!matches!(glimpse, Seen::Paused));
                continue;
            };
            let is_over = std::ptr::eq(glimpse, &after);
            column.states[if culprits[rank].is_some() || is_over { 2 } else { 3 }] += 1;
            if !is_over {
                by_rank[rank].add(culprits[rank].is_some());
            }
            if let Some((split, sized, sizes)) = call.map(|call| &mut by_node[call as usize]) {
                split.add(culprits[rank].is_some());
                *sized += u64::from(bytes.is_some());
                *sizes = sizes.saturating_add(bytes.unwrap_or(0));
            }
            if let Some((_, culprit, late_call)) = culprits[rank] {
                *delays.entry((culprit, late_call, call)).or_default() += step as f64 * 1e-9;
            }
        }
    }

    report.timeline_seconds = (instants as u64 * step) as f64 * 1e-9;
    let mut caused = vec![0.0; report.world_size];
    for ((rank, late_call, waiting_call), seconds) in delays {
        caused[rank] += seconds;
        let [late_call, waiting_call] =
            [late_call, waiting_call].map(|it| it.map(|it| it as usize));
        report.delays.push(Delay { rank, late_call, waiting_call, seconds });
    }
    report.delays.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    report.delays.truncate(MOST_DELAYS);
    for rank in &mut report.ranks {
        rank.waiting_seconds = rank.mpi_seconds * by_rank[rank.rank].waiting_share();
        rank.delay_seconds = caused[rank.rank];
        rank.timeline = timeline(&columns[rank.rank]);
    }
    split_paths(report, &by_node);
}

/// For each node, `seen` has its instants, those that told a message size, and the sum of the sizes.
fn split_paths(report: &mut Report, seen: &[(Split, u64, u64)]) {
    let paths = &mut report.paths;
    let mut own: Vec<_> = paths.iter().map(|node| node.mpi_seconds).collect();
    for node in paths.iter() {
        node.parent.into_iter().for_each(|parent| own[parent] -= node.mpi_seconds);
    }
    for (node, &(split, sized, sizes)) in seen.iter().enumerate() {
        let waiting = own[node].max(0.0) * split.waiting_share();
        for at in outwards(paths, node).collect::<Vec<_>>() {
            paths[at].waiting_seconds += waiting;
        }
        paths[node].message_bytes = sizes.checked_div(sized).filter(|_| paths[node].call.is_some());
    }
}

fn timeline(columns: &[Column]) -> Timeline {
    // Rounding the sums keeps a column's digits from adding up to more than 9.
    let ninths = |column: &Column, states: usize| {
        (9 * column.states[..states].iter().sum::<usize>() + column.all / 2) / column.all.max(1)
    };
    let [computing, delaying, waiting, moving] = [0, 1, 2, 3].map(|state| {
        let digit =
            |column| char::from(b'0' + (ninths(column, state + 1) - ninths(column, state)) as u8);
        columns.iter().map(digit).collect()
    });
    Timeline { computing, delaying, waiting, moving }
}
