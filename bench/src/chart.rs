//! Draws ratios in SVG: those of a report's tables as bars, and those of a sweep as a grid.

use std::collections::{BTreeMap, BTreeSet};

use pmrt_plot::{Anchor, Svg};

const LEFT: f64 = 430.0;
const WIDTH: f64 = 440.0;
const LINE: f64 = 18.0;
const TICKS: [f64; 7] = [0.01, 0.03, 0.1, 0.3, 0.5, 1.0, 2.0];
const RANGE: (f64, f64) = (0.005, 3.0);

#[derive(Debug, PartialEq)]
enum Line<'a> {
    Heading(&'a str),
    Bar { work: &'a str, ratio: f64 },
}

/// The rows that have a ratio, each table's under its heading.
fn lines(markdown: &str) -> Vec<Line<'_>> {
    let (mut lines, mut heading, mut column) = (Vec::new(), None, None);
    for text in markdown.lines() {
        if text.starts_with('#') {
            (heading, column) = (Some(text.trim_start_matches(['#', ' '])), None);
        }
        let cells: Vec<_> = text.split('|').skip(1).map(str::trim).collect();
        if cells.first() == Some(&"Work") {
            column = cells.iter().position(|&cell| cell == "Ratio");
        }
        let number = |at: usize| cells.get(at)?.split(' ').next()?.parse::<f64>().ok();
        if let Some(ratio) = column.and_then(number) {
            lines.extend(heading.take().map(Line::Heading));
            lines.push(Line::Bar { work: cells[0], ratio });
        }
    }
    lines
}

fn place(ratio: f64) -> f64 {
    let (least, most) = RANGE;
    (LEFT + WIDTH * (ratio.clamp(least, most) / least).ln() / (most / least).ln()).round()
}

pub fn draw(markdown: &str) -> String {
    let markdown = markdown.replace('`', "");
    let lines = lines(&markdown);
    let (top, even) = (3.0 * LINE, place(1.0));
    let bottom = top + LINE * lines.len() as f64;
    let mut svg = Svg::document(LEFT + WIDTH + 50.0, bottom + LINE);
    let title = "pmrt's time over the fastest peer's. Left of 1 is faster.";
    svg.group("font-size='14'", |svg| svg.text((10.0, LINE), Anchor::Start, title));
    for tick in TICKS {
        let x = place(tick);
        svg.line((x, top), (x, bottom), "stroke='#ddd'");
        svg.text((x, top - 6.0), Anchor::Middle, &tick.to_string());
    }
    for (index, line) in lines.iter().enumerate() {
        let y = top + LINE * index as f64 + 13.0;
        match *line {
            Line::Heading(text) => {
                svg.group("font-weight='bold'", |svg| svg.text((10.0, y), Anchor::Start, text));
            }
            Line::Bar { work, ratio } => {
                let colour = colour_of(ratio);
                let (middle, bar) = (y - 4.0, format!("stroke='{colour}' stroke-width='11'"));
                svg.line((even, middle), (place(ratio), middle), &bar);
                svg.text((22.0, y), Anchor::Start, work);
                svg.text((LEFT + WIDTH + 4.0, y), Anchor::Start, &ratio.to_string());
            }
        }
    }
    svg.finish()
}

fn colour_of(ratio: f64) -> &'static str {
    if ratio <= 1.0 { "#2a7ab9" } else { "#d1603d" }
}

/// The ratios of one sweep, by operation and bytes.
pub type Grid = BTreeMap<(String, usize), f64>;

/// One grid for each kind of buffer, side by side. The further from 1, the stronger the colour.
pub fn draw_sweep(title: &str, grids: &[(&str, Grid)]) -> String {
    const NAMES: f64 = 140.0;
    const CELL: f64 = 50.0;
    let cells = || grids.iter().flat_map(|(_, grid)| grid.keys());
    let operations = BTreeSet::from_iter(cells().map(|cell| &cell.0));
    let sizes = BTreeSet::from_iter(cells().map(|cell| cell.1));
    let (top, width) = (4.0 * LINE, CELL * sizes.len() as f64 + 20.0);
    let height = top + LINE * (operations.len() + 1) as f64;
    let mut svg = Svg::document(NAMES + width * grids.len() as f64, height);
    let title = format!("{title}: pmrt's time over the fastest peer's. Blue is faster.");
    svg.group("font-size='14'", |svg| svg.text((10.0, LINE), Anchor::Start, &title));
    for (row, &operation) in operations.iter().enumerate() {
        let y = top + LINE * row as f64;
        svg.text((10.0, y + 13.0), Anchor::Start, operation);
        for (nth, (buffers, grid)) in grids.iter().enumerate() {
            for (column, &bytes) in sizes.iter().enumerate() {
                let x = NAMES + width * nth as f64 + CELL * column as f64;
                if (row, column) == (0, 0) {
                    svg.text((x, top - 24.0), Anchor::Start, &format!("{buffers} buffers"));
                }
                if row == 0 {
                    let units = [(20, "MiB"), (10, "KiB"), (0, "B")];
                    let (shift, unit) =
                        units.into_iter().find(|it| bytes >> it.0 > 0).unwrap_or(units[2]);
                    svg.text(
                        (x + CELL / 2.0, top - 6.0),
                        Anchor::Middle,
                        &format!("{} {unit}", bytes >> shift),
                    );
                }
                let Some(&ratio) = grid.get(&(operation.clone(), bytes)) else { continue };
                let strength = (ratio.ln().abs() * 0.6).min(0.7);
                let style = format!("fill='{}' fill-opacity='{strength:.2}'", colour_of(ratio));
                svg.rect((x, y), (x + CELL - 1.0, y + LINE - 1.0), &style, "");
                svg.text((x + CELL / 2.0, y + 13.0), Anchor::Middle, &format!("{ratio:.2}"));
            }
        }
    }
    svg.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rows_with_a_ratio_are_drawn() {
        let report = "## Empty\n| Work | pmrt |\n| a | 1 |\n## Full\n| Work | Ratio | Target |\n\
                      |---|---|---|\n| b | | 2 s |\n| c | 0.7 | 0.6 (missed) |\n";
        let bar = Line::Bar { work: "c", ratio: 0.7 };
        assert_eq!(lines(report), [Line::Heading("Full"), bar]);
    }
}
