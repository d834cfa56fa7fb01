//! The figures of Fernández, García and Casado, "On Deadlock Frequency during Dynamic Reconfiguration
//! in NOWs", drawn from this simulator, and two more: false alarms, and static against dynamic.

mod plot;
mod sweep;

use pmrt_switch::{Config, Detector, Mode, Nanos};
use serde::Serialize;

use crate::{Counts, Outcome};
use plot::{Marks, Panel, Series};
use sweep::{Experiment, Point};
pub use sweep::{LINKS, Resolution};

const SIZES: [usize; 4] = [16, 24, 32, 64];
/// The size at which channels and detectors are compared.
const MIDDLE_SIZE: usize = 32;
const ADAPTIVE_CHANNELS: [u8; 4] = [1, 2, 3, 4];
const THRESHOLDS: [Nanos; 3] = [2048, 8192, 32768];

pub struct Figures {
    /// File names and contents.
    pub drawings: Vec<(&'static str, String)>,
    pub data: Vec<Row>,
}

/// One load of one experiment, pooled over the switches removed.
#[derive(Serialize)]
pub struct Row {
    pub switches: usize,
    pub adaptive_channels: u8,
    pub detector: &'static str,
    pub threshold_ns: Nanos,
    pub misroute: bool,
    pub mode: &'static str,
    pub load: f64,
    pub accepted: Option<f64>,
    pub mean_latency_ns: Option<f64>,
    #[serde(flatten)]
    pub counts: Counts,
    /// The highest shares of the packets delivered, among the switches removed.
    pub worst_deadlocked: f64,
    pub worst_lost: f64,
    pub worst_lost_to_present_destinations: f64,
}

/// What goes on a panel's axes.
#[derive(Clone, Copy)]
struct Quantity {
    label: &'static str,
    of: fn(&Outcome) -> Option<f64>,
    against: Traffic,
}

#[derive(Clone, Copy)]
enum Traffic {
    Accepted,
    /// For a comparison with static reconfiguration, which accepts little whatever is offered.
    Offered,
}

const DEADLOCKED: Quantity = Quantity {
    label: "deadlocked / delivered (%)",
    of: |outcome| percent(outcome, outcome.measured.deadlocked),
    against: Traffic::Accepted,
};
const LOST: Quantity = Quantity {
    label: "lost / delivered (%)",
    of: |outcome| percent(outcome, outcome.measured.lost),
    against: Traffic::Accepted,
};
const FALSE_ALARMS: Quantity = Quantity {
    label: "false alarms / delivered (%)",
    of: |outcome| percent(outcome, outcome.measured.alarms.false_alarms),
    against: Traffic::Accepted,
};
const TRUE_CYCLES: Quantity = Quantity {
    label: "true cycles / delivered (%)",
    of: |outcome| percent(outcome, outcome.measured.alarms.true_cycles),
    against: Traffic::Accepted,
};
const LATENCY: Quantity = Quantity {
    label: "mean latency (\u{b5}s)",
    of: |outcome| outcome.mean_latency().map(|nanos| nanos / 1000.0),
    against: Traffic::Offered,
};

fn percent(outcome: &Outcome, count: u64) -> Option<f64> {
    outcome.measured.per_delivered(count).map(|share| 100.0 * share)
}

/// A panel before its experiments have run.
struct Sketch {
    title: String,
    quantity: Quantity,
    marks: Marks,
    curves: Vec<(String, Experiment)>,
}

fn sketches() -> Vec<(&'static str, Vec<Sketch>)> {
    let usual = Config::default();
    let middle = |config| Experiment { switches: MIDDLE_SIZE, config };
    let channels = ADAPTIVE_CHANNELS.map(|adaptive_channels| {
        (format!("{adaptive_channels} adaptive"), middle(Config { adaptive_channels, ..usual }))
    });
    let detectors = Detector::ALL
        .map(|detector| {
            let name = detector.name();
            THRESHOLDS.map(|threshold| {
                (format!("{name} {threshold} ns"), middle(Config { detector, threshold, ..usual }))
            })
        })
        .concat();
    let lines = |title: &str, quantity, curves: &[(String, Experiment)]| Sketch {
        title: format!("{title}, {MIDDLE_SIZE} switches"),
        quantity,
        marks: Marks::Lines,
        curves: curves.to_vec(),
    };
    let boxes = |quantity, misroute| {
        Vec::from(SIZES.map(|switches| Sketch {
            title: format!("{switches} switches{}", if misroute { ", misrouting" } else { "" }),
            quantity,
            marks: Marks::Boxes,
            curves: vec![(
                String::new(),
                Experiment { switches, config: Config { misroute, ..usual } },
            )],
        }))
    };
    let modes = SIZES.map(|switches| Sketch {
        title: format!("{switches} switches"),
        quantity: LATENCY,
        marks: Marks::Lines,
        curves: Vec::from([Mode::Dynamic, Mode::Static].map(|mode| {
            (mode.name().into(), Experiment { switches, config: Config { mode, ..usual } })
        })),
    });
    let first = vec![
        lines("By adaptive channels", DEADLOCKED, &channels),
        lines("By detector and threshold", DEADLOCKED, &detectors),
    ];
    let alarms = vec![
        lines("False alarms by detector", FALSE_ALARMS, &detectors),
        lines("True cycles by adaptive channels", TRUE_CYCLES, &channels),
    ];
    let misrouting = boxes(DEADLOCKED, true).into_iter().chain(boxes(LOST, true)).collect();
    vec![
        ("1-channels-and-detectors.svg", first),
        ("2-deadlocked.svg", boxes(DEADLOCKED, false)),
        ("3-lost.svg", boxes(LOST, false)),
        ("4-misrouting.svg", misrouting),
        ("5-latency.svg", modes.into()),
        ("6-alarms.svg", alarms),
    ]
}

/// `progress` gets the number of trials done and the number in all.
pub fn draw(resolution: Resolution, seed: u64, progress: impl FnMut(usize, usize)) -> Figures {
    let sketches = sketches();
    let mut experiments = Vec::new();
    for (_, experiment) in sketches.iter().flat_map(|(_, panels)| panels).flat_map(|s| &s.curves) {
        if !experiments.contains(experiment) {
            experiments.push(*experiment);
        }
    }
    let curves = sweep::run(&experiments, resolution, seed, progress);
    let points = || {
        let curves = experiments.iter().zip(&curves);
        curves.flat_map(|(experiment, curve)| curve.iter().map(move |point| (experiment, point)))
    };

    let fill = |sketch: Sketch| {
        let Sketch { title, quantity, marks, curves } = sketch;
        let series = |(label, wanted): (String, Experiment)| {
            let points = points().filter(|(experiment, _)| **experiment == wanted);
            let samples = points.filter_map(|(_, point)| sample(point, quantity, marks)).collect();
            Series { label, samples }
        };
        let series = curves.into_iter().map(series).collect();
        let traffic = match quantity.against {
            Traffic::Accepted => "accepted traffic",
            Traffic::Offered => "offered load",
        };
        let x_label = format!("{traffic} (share of a link's bandwidth per host)");
        Panel { title, x_label, y_label: quantity.label, marks, series }
    };
    let drawing = |(name, sketches): (_, Vec<Sketch>)| {
        (name, plot::svg(&sketches.into_iter().map(fill).collect::<Vec<_>>()))
    };
    Figures {
        drawings: sketches.into_iter().map(drawing).collect(),
        data: points().map(|(experiment, point)| row(experiment, point)).collect(),
    }
}

/// A place on the horizontal axis, and the values over it.
fn sample(point: &Point, quantity: Quantity, marks: Marks) -> Option<(f64, Vec<f64>)> {
    let pooled = point.pooled();
    let values: Vec<f64> = match marks {
        Marks::Lines => (quantity.of)(&pooled).into_iter().collect(),
        Marks::Boxes => point.outcomes.iter().filter_map(quantity.of).collect(),
    };
    let place = match quantity.against {
        Traffic::Accepted => pooled.accepted()?,
        Traffic::Offered => point.load,
    };
    Some((place, values)).filter(|(_, values)| !values.is_empty())
}

fn row(&Experiment { switches, config }: &Experiment, point: &Point) -> Row {
    let pooled = point.pooled();
    let worst = |count: fn(&Counts) -> u64| {
        let counts = point.outcomes.iter().map(|outcome| &outcome.measured);
        counts.filter_map(|counts| counts.per_delivered(count(counts))).fold(0.0, f64::max)
    };
    Row {
        switches,
        adaptive_channels: config.adaptive_channels,
        detector: config.detector.name(),
        threshold_ns: config.threshold,
        misroute: config.misroute,
        mode: config.mode.name(),
        load: point.load,
        accepted: pooled.accepted(),
        mean_latency_ns: pooled.mean_latency(),
        counts: pooled.measured,
        worst_deadlocked: worst(|counts| counts.deadlocked),
        worst_lost: worst(|counts| counts.lost),
        worst_lost_to_present_destinations: worst(|counts| {
            counts.lost - counts.lost_by_kind.absent_destination
        }),
    }
}
