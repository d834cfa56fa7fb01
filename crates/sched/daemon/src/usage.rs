//! The CPU time and memory of a job's processes, from the kernel's counters.
//!
//! Proportional set sizes would be exact, but reading one walks the process's page tables.

use std::fs;

use nix::unistd::{SysconfVar, sysconf};
use pmrt_sched_protocol::Usage;

pub fn of(pids: &[u32]) -> Usage {
    let unit = |name| sysconf(name).ok().flatten().unwrap_or(1) as u64;
    let ticks: u64 = pids.iter().filter_map(|&pid| ticks(pid)).sum();
    let (mut private, mut shared) = (0, 0);
    for (own, mapped) in pids.iter().filter_map(|&pid| pages(pid)) {
        private += own;
        // Ranks map much the same libraries and shared memory.
        shared = shared.max(mapped);
    }
    Usage {
        cpu_s: ticks as f64 / unit(SysconfVar::CLK_TCK) as f64,
        memory_bytes: (private + shared) * unit(SysconfVar::PAGE_SIZE),
    }
}

/// In user and system mode, with those of the children that it has collected.
fn ticks(pid: u32) -> Option<u64> {
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = str::from_utf8(line.rsplit(|&byte| byte == b')').next()?).ok()?;
    after_name
        .split_ascii_whitespace()
        .skip(11)
        .take(4)
        .map(|field| field.parse::<u64>().ok())
        .sum()
}

/// Its resident pages: the private ones, and those of files and shared memory.
fn pages(pid: u32) -> Option<(u64, u64)> {
    let line = fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    let mut fields = line.split(' ').skip(1).map(|field| field.parse::<u64>().ok());
    let (resident, shared) = (fields.next()??, fields.next()??);
    Some((resident.saturating_sub(shared), shared))
}
