//! One run: boot, warm up under traffic, change the network, measure until it has settled, drain.

use pmrt_switch::{Config, Nanos, SwitchId, Topology};

use crate::network::Network;
use crate::{Outcome, Pattern};

pub const PACKET_BYTES: u64 = 512;
/// A link carries a byte in a nanosecond.
pub(crate) const PACKET_TIME: Nanos = PACKET_BYTES;
/// From a header's leaving one switch to its being routed at the next.
pub(crate) const HOP_TIME: Nanos = 40;
/// A credit's time on the wire. Credits and control messages take no bandwidth.
pub(crate) const CREDIT_TIME: Nanos = 10;
const WARM_UP: Nanos = 200 * PACKET_TIME;
/// The span measured when nothing changes.
const STEADY_SPAN: Nanos = 1000 * PACKET_TIME;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Turns a switch off, for good.
    Remove(SwitchId),
    /// Turns on a switch of the topology that is off until then.
    Add(SwitchId),
    Cut(SwitchId, SwitchId),
}

/// All that trials of one experiment have in common.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    pub switch: Config,
    /// The share of a link's bandwidth that each host offers.
    pub load: f64,
    pub pattern: Pattern,
    /// What a switch's processor takes for one control message. It handles one at a time.
    pub control_delay: Nanos,
    /// From one change of a trial to the next.
    pub stagger: Nanos,
    pub seed: u64,
}

impl Default for Model {
    fn default() -> Model {
        Model {
            switch: Config::default(),
            load: 0.03,
            pattern: Pattern::Uniform,
            control_delay: 20_000,
            stagger: 0,
            seed: 1,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Trial<'a> {
    pub topology: &'a Topology,
    pub model: Model,
    /// With none, the trial measures the steady state.
    pub changes: Vec<Change>,
}

impl Trial<'_> {
    pub fn run(&self) -> Outcome {
        let present = |switch| !self.changes.contains(&Change::Add(switch));
        let mut network = Network::new(self.topology, self.model, self.traffic_seed(), present);
        network.settle();
        network.start_traffic();
        network.run_for(WARM_UP);

        network.begin_measuring();
        for (nth, &change) in self.changes.iter().enumerate() {
            if nth > 0 {
                network.run_for(self.model.stagger);
            }
            network.apply(change);
        }
        match self.changes.is_empty() {
            true => network.run_for(STEADY_SPAN),
            false => network.settle(),
        }
        network.finish()
    }

    /// Each change meets traffic of its own, and the same traffic whichever others are tried.
    fn traffic_seed(&self) -> u64 {
        self.changes.iter().fold(self.model.seed, |seed, change| {
            let (Change::Remove(a) | Change::Add(a) | Change::Cut(a, _)) = *change;
            let b = if let Change::Cut(_, b) = *change { b } else { a };
            fastrand::Rng::with_seed(seed).u64(..) ^ (u64::from(a.0) << 16 | u64::from(b.0))
        })
    }
}
