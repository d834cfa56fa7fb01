//! The charts. Each has a bounded number of shapes: many ranks are drawn in groups.

use std::collections::BTreeMap;

use pmrt_plot::Scale;

use super::plot::{Plot, STEPS};
use crate::format::{Rank, Report};
use crate::words::{bytes, counted, number, percent, seconds};

const TIME_COLUMNS: usize = 226;
const MOST_BARS: usize = 128;
const MOST_CELLS: usize = 64;
const MOST_LABELS: usize = 8;

/// A stacked bar. Its figures are weighted sums over `samples`.
#[derive(Clone, Default)]
struct Bar {
    compute: f64,
    mpi: f64,
    /// A part of `mpi`.
    waiting: f64,
    samples: f64,
}

impl Bar {
    fn add(&mut self, compute: f64, mpi: f64, weight: f64) {
        self.compute += weight * compute;
        self.mpi += weight * mpi;
        self.samples += weight;
    }
}

/// `gap` is the share of its place that a bar leaves free on each side.
fn stacked(bars: &[Bar], gap: f64, name: &dyn Fn(usize) -> String) -> Plot {
    let filled = || bars.iter().enumerate().filter(|(_, bar)| bar.samples > 0.0);
    let most = filled().map(|(_, bar)| (bar.compute + bar.mpi) / bar.samples).fold(0.0, f64::max);
    let mut plot = Plot::wide(210.0);
    let top = plot.scale(most, seconds);
    for (index, bar) in filled() {
        let (compute, mpi) = (bar.compute / bar.samples, bar.mpi / bar.samples);
        let [left, right] = [gap, 1.0 - gap].map(|edge| (index as f64 + edge) / bars.len() as f64);
        let tip = format!(
            "{}: {} computing, {} in MPI ({})",
            name(index),
            seconds(compute),
            seconds(mpi),
            percent(mpi / (compute + mpi).max(f64::MIN_POSITIVE)),
        );
        plot.block(left..right, 0.0..compute / top, "class=compute", &tip);
        plot.block(left..right, compute / top..(compute + mpi) / top, "class=mpi", &tip);
        if bar.waiting > 0.0 {
            let (end, waiting) = (compute + mpi, bar.waiting / bar.samples);
            let tip = format!("{tip}, of which {} waiting", seconds(waiting));
            plot.block(left..right, (end - waiting) / top..end / top, "class=waiting", &tip);
        }
    }
    plot
}

pub fn iterations(report: &Report) -> Option<String> {
    let mains = report.ranks.iter().flat_map(|rank| rank.nests.iter().flatten());
    let periods = report.ranks.iter().flat_map(|rank| &rank.loops);
    let spans: Vec<_> = match report.main_nest() {
        Some(_) => mains.flat_map(|found| &found.timeline).collect(),
        None => periods.flat_map(|found| &found.timeline).collect(),
    };
    spans.first()?;
    let column_seconds = report.seconds / TIME_COLUMNS as f64;
    let column = |time: f64| ((time / column_seconds) as usize).min(TIME_COLUMNS - 1);
    let mut bars = vec![Bar::default(); TIME_COLUMNS];
    for span in spans {
        let start = span.end_seconds - span.iteration_seconds * span.iterations as f64;
        let mpi = span.iteration_seconds * span.mpi_fraction;
        let covered = bars.iter_mut().enumerate().take(column(span.end_seconds) + 1);
        for (at, bar) in covered.skip(column(start)) {
            let left = at as f64 * column_seconds;
            let overlap = span.end_seconds.min(left + column_seconds) - start.max(left);
            bar.add(span.iteration_seconds - mpi, mpi, overlap.max(0.0));
        }
    }
    let name = |column| format!("An iteration at {}", seconds(column as f64 * column_seconds));
    let plot = stacked(&bars, 0.0, &name);
    Some(time_axis(plot, report.seconds))
}

pub fn time_axis(mut plot: Plot, length: f64) -> String {
    for time in Scale::covering(length, STEPS).ticks().filter(|&time| time <= length) {
        plot.label_below(time / length, &seconds(time));
    }
    plot.finish("time since MPI_Init")
}

/// The ranks of a job, in at most so many groups of neighbours.
pub struct Groups {
    ranks: usize,
    pub width: usize,
    pub count: usize,
}

impl Groups {
    pub fn new(ranks: usize, most: usize) -> Groups {
        let width = ranks.div_ceil(most).max(1);
        Groups { ranks, width, count: ranks.div_ceil(width) }
    }

    pub fn name(&self, group: usize) -> String {
        let first = group * self.width;
        match self.width {
            1 => format!("rank {first}"),
            _ => format!("ranks {first} to {}", self.ranks.min(first + self.width) - 1),
        }
    }

    /// Where on an axis to write which rank.
    pub fn labels(&self) -> impl Iterator<Item = (f64, String)> {
        let groups = (0..self.count).step_by(self.count.div_ceil(MOST_LABELS).max(1));
        groups.map(|at| ((at as f64 + 0.5) / self.count as f64, (at * self.width).to_string()))
    }
}

pub fn ranks(report: &Report) -> Option<String> {
    report.ranks.first()?;
    let groups = Groups::new(report.world_size, MOST_BARS);
    let mut bars = vec![Bar::default(); groups.count];
    for rank @ Rank { mpi_seconds, .. } in &report.ranks {
        let bar = bars.get_mut(rank.rank / groups.width)?;
        bar.add(rank.compute_seconds(), *mpi_seconds, 1.0);
        bar.waiting += rank.waiting_seconds;
    }
    let mut plot = stacked(&bars, 0.12, &|group| groups.name(group));
    groups.labels().for_each(|(at, rank)| plot.label_below(at, &rank));
    Some(plot.finish("rank"))
}

pub fn matrix(report: &Report) -> Option<String> {
    let groups = Groups::new(report.world_size, MOST_CELLS);
    let mut cells = BTreeMap::<_, (u64, u64)>::new();
    for pair in &report.traffic {
        let cell = cells.entry((pair.from / groups.width, pair.to / groups.width)).or_default();
        *cell = (cell.0.saturating_add(pair.bytes), cell.1.saturating_add(pair.messages));
    }
    let most = cells.values().map(|cell| cell.0).max()?;
    // Even the least traffic is told from none.
    let shade = |share: f64| format!("class=compute opacity='{:.2}'", 0.15 + 0.85 * share);
    let edges = |at: usize| at as f64 / groups.count as f64..(at + 1) as f64 / groups.count as f64;
    let mut plot = Plot::square(320.0);
    plot.block(0.0..1.0, 0.0..1.0, "class=ground", "no messages");
    for (&(from, to), &(sent, messages)) in &cells {
        let (sender, receiver, row) = (groups.name(from), groups.name(to), edges(from));
        let tip =
            format!("{sender} → {receiver}: {} in {}", bytes(sent), counted(messages, "message"));
        let style = shade(sent as f64 / most.max(1) as f64);
        plot.block(edges(to), 1.0 - row.end..1.0 - row.start, &style, &tip);
    }
    for (at, rank) in groups.labels() {
        plot.label_below(at, &rank);
        plot.label_left(1.0 - at, &rank);
    }
    for share in [1.0, 0.75, 0.5, 0.25, 0.0] {
        let (at, amount) = (0.73 + share * 0.24, bytes((most as f64 * share) as u64));
        plot.block(1.05..1.1, at - 0.03..at + 0.03, &shade(share), &amount);
        plot.label_right(at, &amount);
    }
    Some(plot.finish("receiver"))
}

pub fn sizes(report: &Report) -> Option<String> {
    let classes = &report.message_sizes;
    let most = classes.iter().map(|class| class.messages).max()?;
    let mut plot = Plot::wide(320.0);
    let top = plot.scale(most.max(5) as f64, |messages| match messages {
        1e6.. => format!("{} M", messages / 1e6),
        _ => number(messages as u64),
    });
    for (index, class) in classes.iter().enumerate() {
        let at = |edge: f64| (index as f64 + edge) / classes.len() as f64;
        let range = format!("{} to {}", bytes(class.min_bytes), bytes(class.max_bytes));
        let tip = format!("{range}: {}", counted(class.messages, "message"));
        plot.block(at(0.2)..at(0.8), 0.0..class.messages as f64 / top, "class=compute", &tip);
        if index % classes.len().div_ceil(MOST_LABELS - 1) == 0 {
            plot.label_below(at(0.5), &bytes(class.max_bytes));
        }
    }
    Some(plot.finish("size"))
}
