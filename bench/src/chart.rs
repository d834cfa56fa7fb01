//! Draws the ratios in a report's tables as bars on a logarithmic axis, in SVG.

use std::fmt::Write;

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

fn label(svg: &mut String, (x, y): (f64, f64), style: &str, text: &str) {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('`', "");
    let _ = writeln!(svg, r#"<text x="{x}" y="{y}" {style}>{text}</text>"#);
}

pub fn draw(markdown: &str) -> String {
    let lines = lines(markdown);
    let (top, even) = (3.0 * LINE, place(1.0));
    let bottom = top + LINE * lines.len() as f64;
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {} {}\" font-family=\"sans-serif\" \
         font-size=\"12\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
        LEFT + WIDTH + 50.0,
        bottom + LINE
    );
    let title =
        "pmrt's time over the fastest peer's. Left of 1 is faster; a black mark is the target.";
    label(&mut svg, (10.0, LINE), r#"font-size="14""#, title);
    for tick in TICKS {
        let x = place(tick);
        let _ = writeln!(svg, r##"<path d="M{x} {top}V{bottom}" stroke="#ddd"/>"##);
        label(&mut svg, (x, top - 6.0), r#"text-anchor="middle""#, &tick.to_string());
    }
    for (index, line) in lines.iter().enumerate() {
        let y = top + LINE * index as f64 + 13.0;
        match *line {
            Line::Heading(text) => label(&mut svg, (10.0, y), r#"font-weight="bold""#, text),
            Line::Bar { work, ratio, target } => {
                let colour = if ratio <= 1.0 { "#2a7ab9" } else { "#d1603d" };
                let (x, middle) = (place(ratio), y - 4.0);
                let bar = format!(r#"stroke="{colour}" stroke-width="11""#);
                let _ = writeln!(svg, r#"<path d="M{even} {middle}H{x}" {bar}/>"#);
                if let Some(x) = target.map(place) {
                    let mark = r#"stroke="black" stroke-width="2""#;
                    let _ = writeln!(svg, r#"<path d="M{x} {}v15" {mark}/>"#, middle - 7.5);
                }
                label(&mut svg, (22.0, y), "", work);
                label(&mut svg, (LEFT + WIDTH + 4.0, y), "", &ratio.to_string());
            }
        }
    }
    svg + "</svg>\n"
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
