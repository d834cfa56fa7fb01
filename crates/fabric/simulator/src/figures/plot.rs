//! Line and box plots against traffic, as SVG, two panels to a row.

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
    let (width, height) = (2.0 * WIDTH, panels.len().div_ceil(2) as f64 * HEIGHT);
    let mut canvas = Canvas::default();
    canvas.add(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">"#
    ));
    canvas.add(format!(r#"<rect width="{width}" height="{height}" fill="white"/>"#));
    for (nth, panel) in panels.iter().enumerate() {
        let (x, y) = ((nth % 2) as f64 * WIDTH, (nth / 2) as f64 * HEIGHT);
        canvas.add(format!(r#"<g transform="translate({x} {y})">"#));
        canvas.panel(panel);
        canvas.add("</g>".into());
    }
    canvas.text + "</svg>\n"
}

/// From zero to a round number of round steps.
struct Axis {
    step: f64,
    steps: usize,
    pixels: (f64, f64),
}

impl Axis {
    fn covering(values: impl Iterator<Item = f64>, pixels: (f64, f64)) -> Axis {
        let most =
            Some(1.02 * values.fold(0.0, f64::max)).filter(|&most| most > 0.0).unwrap_or(1.0);
        let unit = 10f64.powf((most / 6.0).log10().floor());
        let factor = [1.0, 2.0, 5.0].into_iter().find(|factor| 6.0 * factor * unit >= most);
        let step = factor.unwrap_or(10.0) * unit;
        Axis { step, steps: (most / step).ceil() as usize, pixels }
    }

    fn place(&self, value: f64) -> f64 {
        let (from, to) = self.pixels;
        from + (to - from) * value / (self.step * self.steps as f64)
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let decimals = (-self.step.log10() - 1e-9).ceil().max(0.0) as usize;
        let values = (0..=self.steps).map(|nth| nth as f64 * self.step);
        values.map(move |value| (self.place(value), format!("{value:.decimals$}")))
    }
}

#[derive(Default)]
struct Canvas {
    text: String,
}

impl Canvas {
    fn add(&mut self, element: String) {
        self.text += &element;
        self.text.push('\n');
    }

    fn line(&mut self, (x1, y1): (f64, f64), (x2, y2): (f64, f64), colour: &str) {
        self.add(format!(
            r#"<line x1="{x1:.1}" y1="{y1:.1}" x2="{x2:.1}" y2="{y2:.1}" stroke="{colour}"/>"#
        ));
    }

    fn dot(&mut self, (x, y): (f64, f64), colour: &str, fill: &str) {
        self.add(format!(
            r#"<circle cx="{x:.1}" cy="{y:.1}" r="2.5" stroke="{colour}" fill="{fill}"/>"#
        ));
    }

    fn label(&mut self, (x, y): (f64, f64), anchor: &str, text: &str) {
        self.add(format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{text}</text>"#));
    }

    fn panel(&mut self, panel: &Panel) {
        let samples = || panel.series.iter().flat_map(|series| &series.samples);
        let x = Axis::covering(samples().map(|(place, _)| *place), (LEFT, RIGHT));
        let y = Axis::covering(samples().flat_map(|(_, values)| values).copied(), (BOTTOM, TOP));
        self.frame(panel, &x, &y);
        if samples().flat_map(|(_, values)| values).all(|&value| value == 0.0) {
            let centre = (f64::midpoint(LEFT, RIGHT), f64::midpoint(TOP, BOTTOM));
            self.label(centre, "middle", "none in any run");
        }
        for (nth, (series, colour)) in panel.series.iter().zip(COLOURS.iter().cycle()).enumerate() {
            let mut previous = None;
            for (place, values) in &series.samples {
                if panel.marks == Marks::Boxes {
                    self.box_and_whiskers(x.place(*place), values, &y, colour);
                    continue;
                }
                let here = (x.place(*place), y.place(values[0]));
                if let Some(previous) = previous.replace(here) {
                    self.line(previous, here, colour);
                }
                self.dot(here, colour, colour);
            }
            if !series.label.is_empty() {
                let height = TOP + 12.0 + 15.0 * nth as f64;
                self.dot((LEFT + 14.0, height), colour, colour);
                self.label((LEFT + 22.0, height + 4.0), "start", &series.label);
            }
        }
    }

    fn frame(&mut self, panel: &Panel, x: &Axis, y: &Axis) {
        for (height, text) in y.ticks() {
            self.line((LEFT, height), (RIGHT, height), "#e4e4e4");
            self.label((LEFT - 6.0, height + 4.0), "end", &text);
        }
        for (place, text) in x.ticks() {
            self.line((place, BOTTOM), (place, BOTTOM + 4.0), "black");
            self.label((place, BOTTOM + 18.0), "middle", &text);
        }
        self.line((LEFT, BOTTOM), (RIGHT, BOTTOM), "black");
        self.line((LEFT, BOTTOM), (LEFT, TOP), "black");
        let centre = f64::midpoint(LEFT, RIGHT);
        self.label((centre, TOP - 14.0), "middle", &panel.title);
        self.label((centre, BOTTOM + 38.0), "middle", &panel.x_label);
        self.add(r#"<g transform="rotate(-90)">"#.into());
        self.label((-f64::midpoint(TOP, BOTTOM), 18.0), "middle", panel.y_label);
        self.add("</g>".into());
    }

    /// Tukey's: the middle half as a box, whiskers to the furthest values within one and a half boxes
    /// of it, and a ring for each value beyond.
    fn box_and_whiskers(&mut self, x: f64, values: &[f64], y: &Axis, colour: &str) {
        let mut values = values.to_vec();
        values.sort_by(f64::total_cmp);
        let [low, median, high] = [0.25, 0.5, 0.75].map(|share| quantile(&values, share));
        let reach = 1.5 * (high - low);
        let (usual, rare): (Vec<f64>, Vec<f64>) =
            values.iter().partition(|value| (low - reach..=high + reach).contains(value));
        if let (Some(&least), Some(&most)) = (usual.first(), usual.last()) {
            self.line((x, y.place(least)), (x, y.place(most)), colour);
        }
        let (left, width, top) = (x - HALF_BOX, 2.0 * HALF_BOX, y.place(high));
        let height = y.place(low) - top;
        self.add(format!(
            r##"<rect x="{left:.1}" y="{top:.1}" width="{width}" height="{height:.1}" stroke="{colour}" fill="#d6e8f3"/>"##
        ));
        self.line((left, y.place(median)), (left + width, y.place(median)), "black");
        rare.into_iter().for_each(|value| self.dot((x, y.place(value)), colour, "none"));
    }
}

/// Interpolates between the two nearest of the `sorted` values.
fn quantile(sorted: &[f64], share: f64) -> f64 {
    let rank = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}
