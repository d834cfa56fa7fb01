//! The host's CPUs as the manager deals them out, its memory and its load.

use pmrt_sched::allocation::{Machine, Site};
use pmrt_sched_protocol::{CpuCount, CpuSet};

use pmrt_system::topology::{self, Level};

pub struct Hardware {
    pub machine: Machine,
    /// The machine's numbers are the kernel's, so threads can be bound to them.
    pub is_real: bool,
    /// Another number of CPUs was declared than there is.
    pub is_imagined: bool,
}

impl Hardware {
    pub fn find(declared: Option<CpuCount>) -> Hardware {
        let levels =
            [Level::Socket, Level::Numa, Level::Cache(3), Level::Core].map(topology::groups);
        let group_of = |cpu| {
            levels
                .each_ref()
                .map(|all| all.iter().position(|group| group.contains(&cpu)).unwrap_or(0))
        };
        let sites = levels[0].iter().flatten().map(|&cpu| Site { groups: group_of(cpu), cpu });
        let real = Machine::new(sites.collect());
        let usable = topology::usable_cpus();
        let count = declared.map_or(usable, |declared| declared.get() as usize);
        // A cgroup's quota is time on any CPUs, and its neighbours would choose the same ones.
        let is_real = count == usable && usable == real.cpus().len();
        let machine = if is_real { real } else { Machine::flat(count) };
        Hardware { machine, is_real, is_imagined: count != usable }
    }

    /// Where on the machine a job with this affinity may be.
    pub fn mask_for(&self, affinity: CpuSet) -> CpuSet {
        let within = affinity & self.machine.cpus();
        if self.is_real && !within.is_empty() { within } else { self.machine.cpus() }
    }
}

/// All of it and what is available, in bytes.
pub fn memory() -> (u64, u64) {
    let table = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let bytes = |name: &str| {
        let figure =
            table.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
        figure.and_then(|kibibytes| kibibytes.parse::<u64>().ok()).unwrap_or(0) << 10
    };
    (bytes("MemTotal:"), bytes("MemAvailable:"))
}

pub fn load() -> [f64; 3] {
    let mut averages = [0.0; 3];
    // SAFETY: the call fills at most three numbers.
    unsafe { libc::getloadavg(averages.as_mut_ptr(), 3) };
    averages
}
