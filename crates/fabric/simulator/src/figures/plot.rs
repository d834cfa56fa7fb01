//! Line and box plots against traffic, as SVG, two panels to a row.

use pmrt_plot::{Anchor, Point, Scale, Svg};

const WIDTH: f64 = 480.0;
const HEIGHT: f64 = 340.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = WIDTH - 20.0;
const TOP: f64 = 36.0;
const BOTTOM: f64 = HEIGHT - 52.0;
const HALF_BOX: f64 = 7.0;
/// Okabe and Ito's colours, which the colour-blind can tell apart.
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Marks {
    Lines,
    Boxes,
}

pub struct Series {
    pub label: String,
    /// Each place has at least one value. A line goes through the first.
    pub samples: Vec<(f64, Vec<f64>)>,
}

pub struct Panel {
    pub title: String,
    pub x_label: String,
    pub y_label: &'static str,
    pub marks: Marks,
    pub series: Vec<Series>,
}

pub fn svg(panels: &[Panel]) -> String {
    let mut svg = Svg::document(2.0 * WIDTH, panels.len().div_ceil(2) as f64 * HEIGHT);
    for (nth, panel) in panels.iter().enumerate() {
        let (x, y) = ((nth % 2) as f64 * WIDTH, (nth / 2) as f64 * HEIGHT);
        svg.group(&format!("transform='translate({x} {y})'"), |svg| panel.draw(svg));
    }
    svg.finish()
}

struct Axis {
    scale: Scale,
    pixels: (f64, f64),
}

impl Axis {
    fn covering(values: impl Iterator<Item = f64>, pixels: (f64, f64)) -> Axis {
        let most = Some(1.02 * values.fold(0.0, f64::max)).filter(|&most| most > 0.0);
        Axis { scale: Scale::covering(most.unwrap_or(1.0), 6), pixels }
    }

    fn place(&self, value: f64) -> f64 {
        let (from, to) = self.pixels;
        from + (to - from) * value / self.scale.top()
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let decimals = self.scale.decimals();
        self.scale.ticks().map(move |value| (self.place(value), format!("{value:.decimals$}")))
    }
}

fn line(svg: &mut Svg, from: Point, to: Point, colour: &str) {
    svg.line(from, to, &format!("stroke='{colour}'"));
}

fn dot(svg: &mut Svg, centre: Point, colour: &str, fill: &str) {
    svg.circle(centre, 2.5, &format!("stroke='{colour}' fill='{fill}'"));
}

impl Panel {
    fn draw(&self, svg: &mut Svg) {
        let samples = || self.series.iter().flat_map(|series| &series.samples);
        let x = Axis::covering(samples().map(|(place, _)| *place), (LEFT, RIGHT));
        let y = Axis::covering(samples().flat_map(|(_, values)| values).copied(), (BOTTOM, TOP));
        self.frame(svg, &x, &y);
        if samples().flat_map(|(_, values)| values).all(|&value| value == 0.0) {
            let centre = (f64::midpoint(LEFT, RIGHT), f64::midpoint(TOP, BOTTOM));
            svg.text(centre, Anchor::Middle, "none in any run");
        }
        for (nth, (series, colour)) in self.series.iter().zip(COLOURS.iter().cycle()).enumerate() {
            let mut previous = None;
            for (place, values) in &series.samples {
                if self.marks == Marks::Boxes {
                    box_and_whiskers(svg, x.place(*place), values, &y, colour);
                    continue;
                }
                let here = (x.place(*place), y.place(values[0]));
                if let Some(previous) = previous.replace(here) {
                    line(svg, previous, here, colour);
                }
                dot(svg, here, colour, colour);
            }
            if !series.label.is_empty() {
                let height = TOP + 12.0 + 15.0 * nth as f64;
                dot(svg, (LEFT + 14.0, height), colour, colour);
                svg.text((LEFT + 22.0, height + 4.0), Anchor::Start, &series.label);
            }
        }
    }

    fn frame(&self, svg: &mut Svg, x: &Axis, y: &Axis) {
        for (height, text) in y.ticks() {
            line(svg, (LEFT, height), (RIGHT, height), "#e4e4e4");
            svg.text((LEFT - 6.0, height + 4.0), Anchor::End, &text);
        }
        for (place, text) in x.ticks() {
            line(svg, (place, BOTTOM), (place, BOTTOM + 4.0), "black");
            svg.text((place, BOTTOM + 18.0), Anchor::Middle, &text);
        }
        line(svg, (LEFT, BOTTOM), (RIGHT, BOTTOM), "black");
        line(svg, (LEFT, BOTTOM), (LEFT, TOP), "black");
        let centre = f64::midpoint(LEFT, RIGHT);
        svg.text((centre, TOP - 14.0), Anchor::Middle, &self.title);
        svg.text((centre, BOTTOM + 38.0), Anchor::Middle, &self.x_label);
        svg.group("transform='rotate(-90)'", |svg| {
            svg.text((-f64::midpoint(TOP, BOTTOM), 18.0), Anchor::Middle, self.y_label);
        });
    }
}

/// Tukey's: the middle half as a box, whiskers to the furthest values within one and a half boxes
/// of it, and a ring for each value beyond.
fn box_and_whiskers(svg: &mut Svg, x: f64, values: &[f64], y: &Axis, colour: &str) {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    let [low, median, high] = [0.25, 0.5, 0.75].map(|share| quantile(&values, share));
    let reach = 1.5 * (high - low);
    let (usual, rare): (Vec<f64>, Vec<f64>) =
        values.iter().partition(|value| (low - reach..=high + reach).contains(value));
    if let (Some(&least), Some(&most)) = (usual.first(), usual.last()) {
        line(svg, (x, y.place(least)), (x, y.place(most)), colour);
    }
    let (left, right) = (x - HALF_BOX, x + HALF_BOX);
    let style = format!("stroke='{colour}' fill='#d6e8f3'");
    svg.rect((left, y.place(low)), (right, y.place(high)), &style, "");
    line(svg, (left, y.place(median)), (right, y.place(median)), "black");
    rare.into_iter().for_each(|value| dot(svg, (x, y.place(value)), colour, "none"));
}

/// Interpolates between the two nearest of the `sorted` values.
fn quantile(sorted: &[f64], share: f64) -> f64 {
    let rank = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}
