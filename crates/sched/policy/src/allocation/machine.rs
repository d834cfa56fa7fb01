//! The CPUs that are dealt out, and how near they are to each other.

use pmrt_sched_protocol::CpuSet;

/// A CPU and the groups that it is in, from the widest: socket, memory node, last cache, core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub groups: [usize; 4],
    pub cpu: usize,
}

#[derive(Clone, Debug)]
pub struct Machine {
    /// Sorted, so that every group is a run.
    pub(super) sites: Vec<Site>,
    cpus: CpuSet,
}

impl Machine {
    pub fn new(mut sites: Vec<Site>) -> Machine {
        sites.sort_unstable();
        Machine { cpus: sites.iter().map(|site| site.cpu).collect(), sites }
    }

    /// `count` CPUs in a row.
    pub fn flat(count: usize) -> Machine {
        Machine::new((0..count).map(|cpu| Site { groups: [0, 0, 0, cpu], cpu }).collect())
    }

    pub fn cpus(&self) -> CpuSet {
        self.cpus
    }

    /// Between two places in `sites`: the levels at which they part, and then the gap.
    pub(super) fn distance(&self, from: usize, to: usize) -> (usize, usize) {
        let [ours, theirs] = [from, to].map(|place| self.sites[place].groups);
        let shared = ours.iter().zip(theirs).take_while(|(ours, theirs)| *ours == theirs).count();
        (ours.len() - shared, from.abs_diff(to))
    }
}
