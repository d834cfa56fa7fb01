//! The CPUs that this process may use, and how they group into cores, caches and sockets.

use std::cell::OnceCell;
use std::rc::Rc;

use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;
use pmrt_base::cpus::{allowed, neighbours};

pub use pmrt_base::cpus::{Cpus, Level, parse_list};

/// How many CPUs' worth of time there is: the affinity mask, capped by the quotas of the cgroup and its parents.
pub fn usable_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Some of a host's CPUs, with their groups in hwloc's logical order: socket by socket, core by core.
#[derive(Clone)]
pub struct Machine {
    cpus: Cpus,
    /// The groups at each of [`NESTED`]. They are read when first needed.
    levels: Rc<OnceCell<[Vec<Cpus>; NESTED.len()]>>,
}

const NESTED: [Level; 7] = {
    use Level::*;
    [Socket, Numa, Cache(3), Cache(2), Cache(1), Core, Thread]
};

impl Machine {
    /// The CPUs of the affinity mask.
    pub fn here() -> Machine {
        Machine { cpus: allowed(), levels: Rc::default() }
    }

    /// Numbered as Linux usually does, with each core's first thread before any second one.
    pub fn regular(sockets: usize, cores: usize, threads: usize) -> Machine {
        let all = sockets * cores;
        let of_cores = |width: usize| {
            let group =
                |first| (0..all * threads).filter(|cpu| cpu % all / width == first).collect();
            (0..all / width).map(group).collect()
        };
        let levels = NESTED.map(|level| match level {
            Level::Socket | Level::Numa | Level::Cache(3) => of_cores(cores),
            Level::Thread => (0..all * threads).map(|cpu| [cpu].into()).collect(),
            _ => of_cores(1),
        });
        Machine {
            cpus: (0..all * threads).collect(),
            levels: Rc::new(in_logical_order(levels).into()),
        }
    }

    pub fn cpus(&self) -> Cpus {
        self.cpus.clone()
    }

    pub fn within(&self, cpus: &Cpus) -> Machine {
        Machine { cpus: &self.cpus & cpus, levels: self.levels.clone() }
    }

    pub fn groups(&self, level: Level) -> Vec<Cpus> {
        let Some(depth) = NESTED.iter().position(|&nested| nested == level) else {
            return vec![self.cpus()];
        };
        let levels = self.levels.get_or_init(|| in_logical_order(NESTED.map(groups)));
        let own = levels[depth].iter().map(|group| group & &self.cpus);
        own.filter(|group| !group.is_empty()).collect()
    }
}

fn in_logical_order(levels: [Vec<Cpus>; NESTED.len()]) -> [Vec<Cpus>; NESTED.len()] {
    let ancestors = |group: &Cpus| {
        let holds = |outer: &Cpus| group.first().is_some_and(|cpu| outer.contains(cpu));
        levels.each_ref().map(|groups| groups.iter().position(holds))
    };
    levels.clone().map(|mut groups| {
        groups.sort_by_cached_key(ancestors);
        groups
    })
}

/// Adds `cpus` to the affinity mask of this process, as far as its cgroup has them.
pub fn widen_to(cpus: &Cpus) {
    let mut mask = CpuSet::new();
    allowed().union(cpus).for_each(|&cpu| _ = mask.set(cpu));
    let _ = sched_setaffinity(Pid::from_raw(0), &mask);
}

/// The CPUs of the affinity mask, in groups that share a `level`. Never empty.
pub fn groups(level: Level) -> Vec<Cpus> {
    let allowed = allowed();
    let mut groups: Vec<Cpus> = Vec::new();
    for &cpu in &allowed {
        if !groups.iter().any(|group| group.contains(&cpu)) {
            let mut group =
                neighbours(cpu, level).map_or_else(|| allowed.clone(), |near| &near & &allowed);
            group.insert(cpu);
            groups.push(group);
        }
    }
    groups
}
