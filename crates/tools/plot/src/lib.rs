//! SVG shapes and round scales, for every chart that pmrt draws.
//!
//! Positions are pixels, rightwards and downwards. A `style` is attributes, written by the caller;
//! text and tips may come from anywhere, and are escaped.

#![forbid(unsafe_code)]

mod scale;

use std::fmt::{self, Write};
use std::ops::Range;

pub use scale::Scale;

pub type Point = (f64, f64);

/// Columns and rows of a grid.
pub type Cell = (Range<usize>, Range<usize>);

/// The part of a text that stands at its position.
#[derive(Clone, Copy)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

pub struct Svg(String);

impl Svg {
    /// A file of its own, on white.
    pub fn document(width: f64, height: f64) -> Svg {
        let size = format!("width='{width:.0}' height='{height:.0}'");
        let root = format!(
            "xmlns='http://www.w3.org/2000/svg' {size} font-family='sans-serif' font-size='12'"
        );
        let mut svg = Svg::inline(width, height, &root);
        svg.rect((0.0, 0.0), (width, height), "fill='white'", "");
        svg
    }

    /// For a page, whose style sheet gives it its size and its looks.
    pub fn inline(width: f64, height: f64, style: &str) -> Svg {
        Svg(format!("<svg viewBox='0 0 {width:.0} {height:.0}' {style}>\n"))
    }

    fn add(&mut self, element: fmt::Arguments) {
        let _ = writeln!(self.0, "{element}");
    }

    pub fn line(&mut self, (x1, y1): Point, (x2, y2): Point, style: &str) {
        self.add(format_args!(
            "<line x1='{x1:.1}' y1='{y1:.1}' x2='{x2:.1}' y2='{y2:.1}' {style}/>"
        ));
    }

    /// Between two opposite corners. A `tip` shows under the pointer.
    pub fn rect(&mut self, (x1, y1): Point, (x2, y2): Point, style: &str, tip: &str) {
        let (x, y, width, height) = (x1.min(x2), y1.min(y2), (x2 - x1).abs(), (y2 - y1).abs());
        let tip =
            if tip.is_empty() { String::new() } else { format!("<title>{}</title>", escape(tip)) };
        self.add(format_args!(
            "<rect x='{x:.2}' y='{y:.2}' width='{width:.2}' height='{height:.2}' {style}>{tip}</rect>"
        ));
    }

    /// Many rectangles in one shape, on a grid that starts at `origin` and has steps of this size.
    pub fn cells(&mut self, origin: Point, (across, down): Point, cells: &[Cell], style: &str) {
        let outline = |(columns, rows): &Cell| {
            format!("M{} {}h{}v{}H{0}", columns.start, rows.start, columns.len(), rows.len())
        };
        let (outlines, (x, y)) = (cells.iter().map(outline).collect::<String>(), origin);
        self.add(format_args!(
            "<path transform='matrix({across:.5} 0 0 {down:.5} {x:.1} {y:.1})' d='{outlines}' {style}></path>"
        ));
    }

    pub fn circle(&mut self, (x, y): Point, radius: f64, style: &str) {
        self.add(format_args!("<circle cx='{x:.1}' cy='{y:.1}' r='{radius}' {style}/>"));
    }

    pub fn text(&mut self, (x, y): Point, anchor: Anchor, text: &str) {
        let (anchor, text) = (["start", "middle", "end"][anchor as usize], escape(text));
        self.add(format_args!("<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}'>{text}</text>"));
    }

    /// What `draw` adds inherits `style`.
    pub fn group(&mut self, style: &str, draw: impl FnOnce(&mut Svg)) {
        self.add(format_args!("<g {style}>"));
        draw(self);
        self.add(format_args!("</g>"));
    }

    pub fn finish(self) -> String {
        self.0 + "</svg>\n"
    }
}

/// Makes text safe between the tags of XML or HTML, and within double quotes.
pub fn escape(text: &str) -> String {
    let text = text.replace(char::is_control, "\u{fffd}").replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        let mut svg = Svg::inline(1.0, 1.0, "");
        svg.text((0.0, 0.0), Anchor::End, "<b>&\0");
        svg.rect((4.0, 1.0), (1.0, 3.0), "", "</title>");
        let svg = svg.finish();
        assert!(svg.contains(">&lt;b&gt;&amp;\u{fffd}</text>"), "{svg}");
        assert!(svg.contains("width='3.00' height='2.00' ><title>&lt;/title&gt;</title>"), "{svg}");
    }
}
