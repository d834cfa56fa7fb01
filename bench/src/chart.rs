//! Draws the ratios in a report's tables as bars on a logarithmic axis, in SVG.

use pmrt_plot::{Anchor, Svg};

const LEFT: f64 = 430.0;
const WIDTH: f64 = 440.0;
const LINE: f64 = 18.0;
const TICKS: [f64; 7] = [0.01, 0.03, 0.1, 0.3, 0.5, 1.0, 2.0];
const RANGE: (f64, f64) = (0.005, 3.0);

#[derive(Debug, PartialEq)]
enum Line<'a> {
    Heading(&'a str),
    Bar { work: &'a str, ratio: f64, target: Option<f64> },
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
        if let Some((ratio, target)) = column.and_then(|at| Some((number(at)?, number(at + 1)))) {
            lines.extend(heading.take().map(Line::Heading));
            lines.push(Line::Bar { work: cells[0], ratio, target });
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
    let title =
        "pmrt's time over the fastest peer's. Left of 1 is faster; a black mark is the target.";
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
            Line::Bar { work, ratio, target } => {
                let colour = if ratio <= 1.0 { "#2a7ab9" } else { "#d1603d" };
                let (middle, bar) = (y - 4.0, format!("stroke='{colour}' stroke-width='11'"));
                svg.line((even, middle), (place(ratio), middle), &bar);
                if let Some(x) = target.map(place) {
                    svg.line(
                        (x, middle - 7.5),
                        (x, middle + 7.5),
                        "stroke='black' stroke-width='2'",
                    );
                }
                svg.text((22.0, y), Anchor::Start, work);
                svg.text((LEFT + WIDTH + 4.0, y), Anchor::Start, &ratio.to_string());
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
        let bar = Line::Bar { work: "c", ratio: 0.7, target: Some(0.6) };
        assert_eq!(lines(report), [Line::Heading("Full"), bar]);
    }
}
