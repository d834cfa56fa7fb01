//! What is measured. A row takes one sample of one contender; lower is always better.

mod balancing;
mod channels;
mod data;
mod debugger;
mod fabric;
mod failures;
mod jobs;
mod messages;
pub mod network;
mod openmpi;
mod profiler;
mod scale;
mod sharing;
mod sms;
mod spawning;
mod verdicts;

use crate::contender::{Contender, Sample};

/// Every table of the report, in order.
pub fn sections() -> Vec<Section> {
    vec![
        Section { title: "Messages", rows: messages::rows() },
        Section { title: "Collectives on more ranks than cores", rows: messages::crowded_rows() },
        Section { title: "Programs built for Open MPI", rows: openmpi::rows() },
        Section { title: "PM channels", rows: channels::rows() },
        Section { title: "Jobs", rows: jobs::rows() },
        Section { title: "Dynamic processes", rows: spawning::rows() },
        Section { title: "Growth", rows: scale::rows() },
        Section { title: "A shared machine", rows: sharing::rows() },
        Section { title: "Moving CPUs", rows: balancing::rows() },
        Section { title: "Deadlock detection", rows: verdicts::rows() },
        Section { title: "Fault tolerance", rows: failures::rows() },
        Section { title: "The debugger", rows: debugger::rows() },
        Section { title: "The profiler", rows: profiler::rows() },
        Section { title: "Two hosts", rows: network::rows() },
        Section { title: "Distributed shared memory", rows: sms::rows() },
        Section { title: "The fabric", rows: fabric::rows() },
        Section { title: "Datatypes, windows, files and ScaLAPACK", rows: data::rows() },
    ]
}

pub struct Section {
    pub title: &'static str,
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Bytes,
    Count,
    /// A fraction, shown as a percentage.
    Share,
    /// One time over another.
    Factor,
}

#[derive(Clone, Copy)]
pub enum Target {
    None,
    /// Of pmrt over the fastest peer.
    Ratio(f64),
    /// Of pmrt's own figure.
    AtMost(f64),
}

pub struct Row {
    /// Selects the row on the command line.
    pub name: String,
    pub title: String,
    pub unit: Unit,
    pub target: Target,
    pub most_rounds: usize,
    pub measure: Box<dyn Fn(Contender) -> Sample>,
    peers: &'static [Contender],
}

impl Row {
    /// A row of seconds, for all contenders, with no target.
    pub fn new(name: &str, title: &str, measure: impl Fn(Contender) -> Sample + 'static) -> Row {
        Row {
            name: name.into(),
            title: title.into(),
            unit: Unit::Seconds,
            target: Target::None,
            most_rounds: usize::MAX,
            measure: Box::new(measure),
            peers: &Contender::ALL,
        }
    }

    pub fn unit(self, unit: Unit) -> Row {
        Row { unit, ..self }
    }

    pub fn ratio(self, bound: f64) -> Row {
        Row { target: Target::Ratio(bound), ..self }
    }

    pub fn at_most(self, bound: f64) -> Row {
        Row { target: Target::AtMost(bound), ..self }
    }

    /// Caps the rounds of a row that is slow and steady.
    pub fn most_rounds(self, most_rounds: usize) -> Row {
        Row { most_rounds, ..self }
    }

    /// Leaves out the other peers; `&[]` measures pmrt alone.
    pub fn peers(self, peers: &'static [Contender]) -> Row {
        Row { peers, ..self }
    }

    pub fn admits(&self, contender: Contender) -> bool {
        contender == Contender::Pmrt || self.peers.contains(&contender)
    }
}
