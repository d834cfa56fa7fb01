//! An SVG drawing with axes. Callers give positions from 0 to 1, rightwards and upwards.

use std::ops::Range;

use super::escaped;

const WIDTH: f64 = 540.0;
const LEFT: f64 = 62.0;
const RIGHT: f64 = 26.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 40.0;

pub struct Plot {
    width: f64,
    height: f64,
    shapes: String,
}

impl Plot {
    pub fn wide(height: f64) -> Plot {
        Plot { width: WIDTH - LEFT - RIGHT, height, shapes: String::new() }
    }

    pub fn square(side: f64) -> Plot {
        Plot { width: side, ..Plot::wide(side) }
    }

    fn x(&self, at: f64) -> f64 {
        LEFT + at * self.width
    }

    fn y(&self, at: f64) -> f64 {
        TOP + (1.0 - at) * self.height
    }

    /// `style` is attributes, and `tip` shows under the pointer.
    pub fn block(&mut self, x: Range<f64>, y: Range<f64>, style: &str, tip: &str) {
        self.shapes += &format!(
            "<rect x='{:.2}' y='{:.2}' width='{:.2}' height='{:.2}' {style}><title>{}</title></rect>\n",
            self.x(x.start),
            self.y(y.end),
            (x.end - x.start) * self.width,
            (y.end - y.start) * self.height,
            escaped(tip),
        );
    }

    fn text(&mut self, x: f64, y: f64, anchor: &str, text: &str) {
        let text = escaped(text);
        self.shapes +=
            &format!("<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}'>{text}</text>\n");
    }

    pub fn label_below(&mut self, at: f64, text: &str) {
        self.text(self.x(at), self.y(0.0) + 16.0, "middle", text);
    }

    pub fn label_left(&mut self, at: f64, text: &str) {
        self.text(LEFT - 6.0, self.y(at) + 4.0, "end", text);
    }

    pub fn label_right(&mut self, at: f64, text: &str) {
        self.text(self.x(1.1) + 6.0, self.y(at) + 4.0, "start", text);
    }

    /// Draws the vertical scale for values up to `most`, and returns the value at its top.
    pub fn scale(&mut self, most: f64, words: fn(f64) -> String) -> f64 {
        let step = round_step(most);
        let steps = (most / step).ceil().max(1.0);
        for line in 0..=steps as u32 {
            let at = f64::from(line) / steps;
            let (x1, x2, y) = (self.x(0.0), self.x(1.0), self.y(at));
            self.shapes += &format!("<line x1='{x1}' x2='{x2}' y1='{y:.1}' y2='{y:.1}'/>\n");
            self.label_left(at, &words(f64::from(line) * step));
        }
        steps * step
    }

    pub fn finish(mut self, axis: &str) -> String {
        let height = TOP + self.height + BOTTOM;
        self.text(self.x(0.5), height - 4.0, "middle", axis);
        let view = format!("viewBox='0 0 {WIDTH} {height}' shape-rendering='crispEdges'");
        format!("<svg {view} role=img>\n{}</svg>", self.shapes)
    }
}

/// 1, 2 or 5 times a power of ten, so that at most five steps reach `most`.
pub fn round_step(most: f64) -> f64 {
    let least = most.max(1e-9) / 5.0;
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0]
        .map(|m| m * power)
        .into_iter()
        .find(|&step| step >= least)
        .unwrap_or(10.0 * power)
}
