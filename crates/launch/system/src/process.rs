//! What the kernel tells about a process or thread, and the few things that pmrt does to one.
//!
//! Any of them may end at any moment, so a failure means that it is gone, and is no error.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use nix::sched::{self, sched_getaffinity, sched_setaffinity};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pmrt_sched_protocol::CpuSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// On a CPU, or in line for one.
    Runnable,
    Asleep,
    Stopped,
    /// Stopped by a tracer.
    Traced,
    Ended,
}

/// Some fields of `/proc/PID/stat`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    pub state: State,
    pub parent: u32,
    pub group: u32,
    pub nice: i32,
    pub cpu: usize,
}

impl Stat {
    pub fn of(pid: u32) -> Option<Stat> {
        Stat::read(&File::open(format!("/proc/{pid}/stat")).ok()?)
    }

    pub fn of_thread(pid: u32, thread: u32) -> Option<Stat> {
        Stat::read(&thread_file(pid, thread, "stat")?)
    }

    pub fn read(file: &File) -> Option<Stat> {
        let mut line = [0; 1024];
        let length = file.read_at(&mut line, 0).ok()?;
        Stat::parse(&line[..length])
    }

    fn parse(line: &[u8]) -> Option<Stat> {
        // The name before the fields may hold any byte, parentheses too.
        let name_end = line.iter().rposition(|&byte| byte == b')')?;
        let mut fields = str::from_utf8(&line[name_end + 1..]).ok()?.split_ascii_whitespace();
        let state = match fields.next()? {
            "R" => State::Runnable,
            "T" => State::Stopped,
            "t" => State::Traced,
            "Z" | "X" => State::Ended,
            _ => State::Asleep,
        };
        let parent = fields.next()?.parse().ok()?;
        let group = fields.next()?.parse().ok()?;
        let nice = fields.nth(13)?.parse().ok()?;
        Some(Stat { state, parent, group, nice, cpu: fields.nth(19)?.parse().ok()? })
    }
}

/// A thread's `schedstat`. The times lag until its next scheduler tick or context switch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// On a CPU, or in line for one.
    pub runnable: Duration,
    pub dispatches: u64,
}

impl Usage {
    pub fn read(file: &File) -> Option<Usage> {
        let mut line = [0; 80];
        let length = file.read_at(&mut line, 0).ok()?;
        let fields = str::from_utf8(&line[..length]).ok()?.split_ascii_whitespace();
        let mut numbers = fields.map(|field| field.parse::<u64>().ok());
        let (ran, waited, dispatches) = (numbers.next()??, numbers.next()??, numbers.next()??);
        Some(Usage { runnable: Duration::from_nanos(ran.saturating_add(waited)), dispatches })
    }
}

pub fn thread_file(pid: u32, thread: u32, name: &str) -> Option<File> {
    File::open(format!("/proc/{pid}/task/{thread}/{name}")).ok()
}

pub fn all() -> Vec<u32> {
    numbered_entries("/proc")
}

pub fn threads(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

pub fn descriptors(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("/proc/{pid}/fd"))
}

pub fn table() -> Vec<(u32, Stat)> {
    all().into_iter().filter_map(|pid| Some((pid, Stat::of(pid)?))).collect()
}

/// The entries of `table` below `root`, each after its parent.
pub fn descendants(table: &[(u32, Stat)], root: u32) -> Vec<(u32, Stat)> {
    let mut children = HashMap::<u32, Vec<_>>::new();
    table.iter().for_each(|&entry| children.entry(entry.1.parent).or_default().push(entry));
    let (mut found, mut next) = (children.remove(&root).unwrap_or_default(), 0);
    while let Some(&(pid, _)) = found.get(next) {
        found.extend(children.remove(&pid).unwrap_or_default());
        next += 1;
    }
    found
}

/// Also true of `root` itself.
pub fn descends_from(pid: u32, root: u32) -> bool {
    std::iter::successors(Some(pid), |&pid| Some(Stat::of(pid)?.parent)).any(|pid| pid == root)
}

fn numbered_entries(directory: &str) -> Vec<u32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The id of the newest process or thread. While it stays the same, none was born.
pub fn newest() -> Option<u32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_ascii_whitespace().last()?.parse().ok()
}

/// Whether `root` or a descendant is in a pid namespace other than ours. The number that such a
/// process gives for itself says nothing here.
pub fn has_foreign_pids(root: u32) -> bool {
    let namespace = |pid: u32| fs::read_link(format!("/proc/{pid}/ns/pid")).ok();
    let ours = namespace(std::process::id());
    let is_foreign = |pid| namespace(pid).is_some_and(|theirs| Some(theirs) != ours);
    all().into_iter().any(|pid| is_foreign(pid) && descends_from(pid, root))
}

/// How many processes the kernel has killed for want of memory since it started.
pub fn oom_kills() -> Option<u64> {
    let counters = fs::read_to_string("/proc/vmstat").ok()?;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill "))?.parse().ok()
}

pub fn has_tracer(pid: u32) -> bool {
    tracer(pid).is_some()
}

/// The thread that traces a process or thread.
pub fn tracer(id: u32) -> Option<u32> {
    status_field(id, "TracerPid:")?.parse().ok().filter(|&tracer| tracer != 0)
}

pub fn ignores(pid: u32, signal: Signal) -> bool {
    let mask = status_field(pid, "SigIgn:").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    mask.is_some_and(|mask| mask >> (signal as u32 - 1) & 1 == 1)
}

fn status_field(id: u32, label: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{id}/status")).ok()?;
    let mut lines = status.split(|&byte| byte == b'\n');
    let value = lines.find_map(|line| line.strip_prefix(label.as_bytes()))?;
    Some(str::from_utf8(value).ok()?.trim().into())
}

/// The value that variable `name` had when the process started.
pub fn variable(pid: u32, name: &str) -> Option<String> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let mut entries = environment.split(|&byte| byte == 0);
    let value =
        entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    String::from_utf8(value.to_vec()).ok()
}

pub fn signal(pid: u32, signal: Signal) {
    // Zero and negative ids would name whole groups.
    if let Ok(pid @ 1..) = i32::try_from(pid) {
        let _ = kill(Pid::from_raw(pid), signal);
    }
}

/// Thread 0 is the caller.
pub fn affinity(thread: u32) -> Option<CpuSet> {
    let mask = sched_getaffinity(Pid::from_raw(thread as i32)).ok()?;
    Some((0..CpuSet::CAPACITY).filter(|&cpu| mask.is_set(cpu) == Ok(true)).collect())
}

pub fn set_affinity(thread: u32, cpus: CpuSet) {
    let mut mask = sched::CpuSet::new();
    if cpus.iter().all(|cpu| mask.set(cpu).is_ok()) {
        let _ = sched_setaffinity(Pid::from_raw(thread as i32), &mask);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_fields() {
        let numbers: Vec<String> = (4..=52).map(|field: u32| field.to_string()).collect();
        let line = [b"7 (a) R 1 \xff) t ", numbers.join(" ").as_bytes()].concat();
        let expected = Stat { state: State::Traced, parent: 4, group: 5, nice: 19, cpu: 39 };
        assert_eq!(Stat::parse(&line), Some(expected));
        for cut in 0..line.len() - 42 {
            assert_eq!(Stat::parse(&line[..cut]), None);
        }
    }

    #[test]
    fn this_process_is_seen_as_it_is() {
        let pid = std::process::id();
        assert_eq!(Stat::of(pid).unwrap().parent, std::os::unix::process::parent_id());
        assert!(all().contains(&pid) && threads(pid).contains(&pid));
        assert_eq!(variable(pid, "PATH"), std::env::var("PATH").ok());
    }
}
