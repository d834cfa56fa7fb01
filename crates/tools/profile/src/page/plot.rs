//! The frame of the page's charts. Callers give positions from 0 to 1, rightwards and upwards.

use std::ops::Range;

use pmrt_plot::{Anchor, Cell, Point, Scale, Svg};

const WIDTH: f64 = 540.0;
const FULL_WIDTH: f64 = 1140.0;
const LEFT: f64 = 62.0;
const RIGHT: f64 = 26.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 40.0;

/// The most steps on an axis.
pub const STEPS: u32 = 5;

pub struct Plot {
    width: f64,
    height: f64,
    svg: Svg,
}

impl Plot {
    pub fn wide(height: f64) -> Plot {
        Plot::new(WIDTH, height, "shape-rendering='crispEdges' role=img")
    }

    /// Across the page. Shapes smaller than a pixel blend.
    pub fn full_width(height: f64) -> Plot {
        Plot::new(FULL_WIDTH, height, "role=img")
    }

    fn new(width: f64, height: f64, style: &str) -> Plot {
        let svg = Svg::inline(width, TOP + height + BOTTOM, style);
        Plot { width: width - LEFT - RIGHT, height, svg }
    }

    pub fn square(side: f64) -> Plot {
        Plot { width: side, ..Plot::wide(side) }
    }

    fn at(&self, x: f64, y: f64) -> Point {
        (LEFT + x * self.width, TOP + (1.0 - y) * self.height)
    }

    /// `style` is attributes, and `tip` shows under the pointer.
    pub fn block(&mut self, x: Range<f64>, y: Range<f64>, style: &str, tip: &str) {
        self.svg.rect(self.at(x.start, y.start), self.at(x.end, y.end), style, tip);
    }

    /// Many blocks in one shape. Their positions count `columns` and `rows`, the latter from the top.
    pub fn cells(&mut self, (columns, rows): (usize, usize), cells: &[Cell], style: &str) {
        let scale = (self.width / columns as f64, self.height / rows as f64);
        self.svg.cells(self.at(0.0, 1.0), scale, cells, style);
    }

    fn label(&mut self, (x, y): Point, (right, down): Point, anchor: Anchor, text: &str) {
        self.svg.text((x + right, y + down), anchor, text);
    }

    pub fn label_below(&mut self, at: f64, text: &str) {
        self.label(self.at(at, 0.0), (0.0, 16.0), Anchor::Middle, text);
    }

    pub fn label_left(&mut self, at: f64, text: &str) {
        self.label(self.at(0.0, at), (-6.0, 4.0), Anchor::End, text);
    }

    pub fn label_right(&mut self, at: f64, text: &str) {
        self.label(self.at(1.1, at), (6.0, 4.0), Anchor::Start, text);
    }

    /// Draws the vertical scale for values up to `most`, and returns the value at its top.
    pub fn scale(&mut self, most: f64, words: fn(f64) -> String) -> f64 {
        let scale = Scale::covering(most, STEPS);
        for value in scale.ticks() {
            let at = value / scale.top();
            self.svg.line(self.at(0.0, at), self.at(1.0, at), "");
            self.label_left(at, &words(value));
        }
        scale.top()
    }

    pub fn finish(mut self, axis: &str) -> String {
        self.label(self.at(0.5, 0.0), (0.0, BOTTOM - 4.0), Anchor::Middle, axis);
        self.svg.finish()
    }
}
