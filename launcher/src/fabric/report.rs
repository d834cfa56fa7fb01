//! The results of `pmrt fabric sim`, as JSON and as a table.

use std::io::Write;

use anyhow::Result;
use pmrt_simulator::{Alarms, Change, Counts, Losses, Model, Outcome, PACKET_BYTES, Trial};
use pmrt_switch::{Nanos, Topology};
use serde::Serialize;
use tabwriter::TabWriter;

#[derive(Serialize)]
pub struct Report {
    switches: usize,
    links: usize,
    seed: u64,
    load: f64,
    pattern: &'static str,
    packet_bytes: u64,
    virtual_channels: u8,
    buffer: u8,
    detector: &'static str,
    threshold_ns: Nanos,
    mode: &'static str,
    misroute: bool,
    control_delay_ns: Nanos,
    stagger_ns: Nanos,
    #[serde(flatten)]
    totals: Results,
    runs: Vec<Run>,
}

#[derive(Serialize)]
struct Run {
    changes: Vec<String>,
    #[serde(flatten)]
    results: Results,
}

#[derive(Serialize)]
struct Results {
    #[serde(flatten)]
    counts: Counts,
    lost_ratio: Option<f64>,
    deadlocked_ratio: Option<f64>,
    accepted: Option<f64>,
    duration_ns: Nanos,
    mean_latency_ns: Option<f64>,
    max_latency_ns: Option<Nanos>,
    partitions: u64,
    whole_run: Counts,
}

impl Results {
    fn new(outcome: &Outcome) -> Results {
        let counts = outcome.measured;
        Results {
            counts,
            lost_ratio: counts.per_delivered(counts.lost),
            deadlocked_ratio: counts.per_delivered(counts.deadlocked),
            accepted: outcome.accepted(),
            duration_ns: outcome.duration,
            mean_latency_ns: outcome.mean_latency(),
            max_latency_ns: (outcome.timed > 0).then_some(outcome.longest_latency),
            partitions: outcome.partitions,
            whole_run: outcome.whole_run,
        }
    }

    fn row(&self, title: &str) -> String {
        let Counts { delivered, lost, deadlocked, .. } = self.counts;
        let percent =
            |ratio: Option<f64>| ratio.map_or(String::new(), |r| format!(" ({:.2}%)", 100.0 * r));
        let micros = |nanos: f64| format!("{:.1} us", nanos / 1000.0);
        format!(
            "{title}\t{delivered}\t{lost}{}\t{deadlocked}{}\t{}\t{}\n",
            percent(self.lost_ratio),
            percent(self.deadlocked_ratio),
            self.mean_latency_ns.map_or("-".into(), micros),
            micros(self.duration_ns as f64),
        )
    }
}

impl Report {
    pub fn new(
        topology: &Topology,
        model: &Model,
        trials: &[Trial],
        outcomes: &[Outcome],
    ) -> Report {
        let describe = |change: &Change| match *change {
            Change::Remove(switch) => format!("remove {}", topology.name(switch)),
            Change::Add(switch) => format!("add {}", topology.name(switch)),
            Change::Cut(a, b) => format!("cut {},{}", topology.name(a), topology.name(b)),
        };
        let run = |(trial, outcome): (&Trial, &Outcome)| Run {
            changes: trial.changes.iter().map(describe).collect(),
            results: Results::new(outcome),
        };
        Report {
            switches: topology.size(),
            links: topology.links().count(),
            seed: model.seed,
            load: model.load,
            pattern: model.pattern.name(),
            packet_bytes: PACKET_BYTES,
            virtual_channels: model.switch.adaptive_channels + 1,
            buffer: model.switch.buffer,
            detector: model.switch.detector.name(),
            threshold_ns: model.switch.threshold,
            mode: model.switch.mode.name(),
            misroute: model.switch.misroute,
            control_delay_ns: model.control_delay,
            stagger_ns: model.stagger,
            totals: Results::new(&outcomes.iter().sum()),
            runs: trials.iter().zip(outcomes).map(run).collect(),
        }
    }

    pub fn table(&self) -> Result<String> {
        let mut out = TabWriter::new(Vec::new());
        writeln!(out, "CHANGE\tDELIVERED\tLOST\tDEADLOCKED\tLATENCY\tDURATION")?;
        for Run { changes, results } in &self.runs {
            let note = if results.partitions > 0 { " (partition)" } else { "" };
            write!(out, "{}", results.row(&(changes.join("; ") + note)))?;
        }
        writeln!(out, "{}", self.totals.row("total"))?;

        let Report { switches, links, pattern, load, mode, .. } = self;
        write!(out, "{switches} switches, {links} links, {mode}; {pattern} load {load}")?;
        if let Some(accepted) = self.totals.accepted {
            write!(out, ", accepted {accepted:.4}")?;
        }
        let Counts { lost_by_kind, alarms, rescued, .. } = self.totals.counts;
        let Losses { absent_destination, dead_route, contradiction, flushed } = lost_by_kind;
        writeln!(
            out,
            "\nLost: {absent_destination} for an absent destination, {dead_route} on a dead route, \
             {contradiction} between tables, {flushed} flushed"
        )?;
        let Alarms { true_cycles, behind_cycles, false_alarms } = alarms;
        writeln!(
            out,
            "Deadlock alarms: {true_cycles} on a true cycle, {behind_cycles} behind one, \
             {false_alarms} false"
        )?;
        if self.misroute {
            writeln!(out, "Delivered after misrouting: {rescued}")?;
        }
        Ok(String::from_utf8(out.into_inner()?)?)
    }
}
