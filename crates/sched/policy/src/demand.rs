//! How much CPU a job wants, judged by what its threads did while they were free to run.
//!
//! Time spent waiting for a CPU counts like time spent on one, so competition does not hide demand.

use std::iter::Sum;
use std::time::Duration;

use pmrt_sched_protocol::CpuSet;

/// An amount of CPU, in hundredths of one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Load(pub u32);

impl Load {
    pub const CPU: Load = Load(100);

    pub fn of_cpus(count: usize) -> Load {
        Load(Load::CPU.0 * count.min(CpuSet::CAPACITY) as u32)
    }

    pub fn as_cpus(self) -> f64 {
        f64::from(self.0) / f64::from(Load::CPU.0)
    }
}

impl Sum for Load {
    fn sum<I: Iterator<Item = Load>>(loads: I) -> Load {
        Load(loads.fold(0, |sum, load| sum.saturating_add(load.0)))
    }
}

/// What a job would use with the machine to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    load: Load,
    cpus: CpuSet,
}

impl Demand {
    /// Less than this is the noise of timers and helper threads.
    const NOISE: Load = Load(5);
    /// A smaller change of load is not worth packing a slot anew.
    const NOTABLE: Load = Load(10);

    /// A `load` that may run on `cpus`. With more ranks than CPUs, a job wants them all and no more.
    pub fn new(load: Load, cpus: CpuSet) -> Demand {
        // A sliver beyond whole CPUs would claim one more, and its end would never be noted.
        let least = if load < Load::CPU { Demand::NOISE } else { Demand::NOTABLE };
        let fraction = load.0 % Load::CPU.0;
        let load = if fraction < least.0 { Load(load.0 - fraction) } else { load };
        Demand { load: load.min(Load::of_cpus(cpus.len())), cpus }
    }

    pub fn load(&self) -> Load {
        self.load
    }

    pub fn cpus(&self) -> CpuSet {
        self.cpus
    }

    pub fn is_idle(&self) -> bool {
        self.load == Load(0)
    }

    /// Whether it is worth replacing the `known` demand with this one.
    pub fn differs_from(&self, known: Demand) -> bool {
        self.load.0.abs_diff(known.load.0) >= Demand::NOTABLE.0
            || self.is_idle() != known.is_idle()
            || self.cpus != known.cpus
    }
}

/// What one thread did during one window.
#[derive(Clone, Copy, Debug)]
pub struct Activity {
    pub window: Duration,
    /// Time on a CPU or in line for one.
    pub runnable: Duration,
    /// How often it was put on a CPU.
    pub dispatches: u64,
}

impl Activity {
    /// From here on, the gaps are too small to give to another gang.
    const MOSTLY_BUSY: u32 = 70;
    /// A thread that works this much in very short bursts is trading messages. Its gaps come from
    /// partners that are off their CPUs, and close once the gang runs together.
    const BUSY_IN_BURSTS: u32 = 20;
    const SHORT_BURST: Duration = Duration::from_micros(500);

    /// The share of a CPU to set aside for the thread.
    pub fn load(&self) -> Load {
        let window = self.window.as_nanos().max(1);
        let duty = (self.runnable.as_nanos().min(window) * 100 / window) as u32;
        let bursts = u128::from(self.dispatches) * Activity::SHORT_BURST.as_nanos() >= window;
        let enough = if bursts { Activity::BUSY_IN_BURSTS } else { Activity::MOSTLY_BUSY };
        if duty >= enough { Load::CPU } else { Load(duty) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(runnable_ms: u64, dispatches: u64) -> Load {
        let (window, runnable) = (Duration::from_millis(10), Duration::from_millis(runnable_ms));
        Activity { window, runnable, dispatches }.load()
    }

    #[test]
    fn long_gaps_are_given_away_and_short_ones_are_not() {
        assert_eq!(load(4, 2), Load(40));
        assert_eq!(load(4, 200), Load::CPU);
        assert_eq!(load(1, 200), Load(10));
        assert_eq!(load(14, 0), Load::CPU);
    }

    #[test]
    fn a_job_that_settles_on_whole_cpus_keeps_no_claim_to_another() {
        let demand = |load| Demand::new(load, (0..8).collect());
        for settled in (0..4).map(Load::of_cpus).map(demand) {
            for known in (0..800).map(Load).map(demand) {
                assert!(settled.differs_from(known) || known.load() <= settled.load(), "{known:?}");
            }
        }
    }

    #[test]
    fn demand_is_bounded_by_the_mask() {
        assert_eq!(Demand::new(Load::of_cpus(8), (0..2).collect()).load(), Load::of_cpus(2));
        assert!(Demand::new(Load::CPU, CpuSet::default()).is_idle());
    }
}
