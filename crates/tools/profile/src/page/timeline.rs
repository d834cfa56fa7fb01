//! What each rank did when. A row's colours are stacked by their shares of each moment.

use pmrt_plot::Cell;

use super::charts::{Groups, time_axis};
use super::plot::Plot;
use crate::format::{Rank, Report, Timeline};
use crate::words::seconds;

const MOST_ROWS: usize = 256;
/// From the top of a row.
const CLASSES: [&str; 4] = ["class=waiting", "class=mpi", "class=compute", "class=delaying"];
const NINTHS: usize = 9;
/// Up to this many rows have a gap between them.
const SPACED_ROWS: usize = 64;

fn ninths(timeline: &Timeline, column: usize) -> [usize; 4] {
    let series = [&timeline.waiting, &timeline.moving, &timeline.computing, &timeline.delaying];
    series.map(|digits| digits.as_bytes().get(column).map_or(0, |digit| usize::from(digit & 15)))
}

pub fn of(report: &Report) -> Option<String> {
    let columns = report.ranks.iter().map(|rank| rank.timeline.computing.len()).max();
    let columns = columns.filter(|&columns| columns > 0)?;
    let groups = Groups::new(report.world_size, MOST_ROWS);
    let mut rows = vec![Vec::<&Rank>::new(); groups.count];
    for rank in &report.ranks {
        rows.get_mut(rank.rank / groups.width)?.push(rank);
    }
    let pitch = NINTHS + usize::from(groups.count <= SPACED_ROWS);
    let mut shapes: [Vec<Cell>; 4] = Default::default();
    for (row, ranks) in rows.iter().enumerate().filter(|(_, ranks)| !ranks.is_empty()) {
        for column in 0..columns {
            let (mut above, top) = (0, row * pitch);
            for (state, cells) in shapes.iter_mut().enumerate() {
                // Rounded down, so that one rank of a group that delays the others still shows.
                let start = top + above / ranks.len();
                above +=
                    ranks.iter().map(|rank| ninths(&rank.timeline, column)[state]).sum::<usize>();
                let band = start..top + above / ranks.len();
                match cells.last_mut() {
                    _ if band.is_empty() => {}
                    Some(last) if last.0.end == column && last.1 == band => last.0.end += 1,
                    _ => cells.push((column..column + 1, band)),
                }
            }
        }
    }
    let mut plot =
        Plot::full_width((44.0 * groups.count as f64).min(256.0 + 2.0 * groups.count as f64));
    for (cells, class) in shapes.iter().zip(CLASSES) {
        plot.cells((columns, pitch * groups.count), cells, class);
    }
    let edge = |row: usize| 1.0 - row as f64 / groups.count as f64;
    for (row, ranks) in rows.iter().enumerate() {
        let mean = |figure: fn(&Rank) -> f64| {
            seconds(ranks.iter().map(|rank| figure(rank)).sum::<f64>() / ranks.len().max(1) as f64)
        };
        let (computing, waiting) = (mean(Rank::compute_seconds), mean(|rank| rank.waiting_seconds));
        let (name, delay) = (groups.name(row), mean(|rank| rank.delay_seconds));
        let tip = format!("{name}: {computing} computing, {waiting} waiting, {delay} waited for");
        plot.block(0.0..1.0, edge(row + 1)..edge(row), "class=row", &tip);
    }
    groups.labels().for_each(|(at, rank)| plot.label_left(1.0 - at, &format!("rank {rank}")));
    Some(time_axis(plot, report.timeline_seconds))
}
