//! Slurm: the hosts of an allocation, from the variables that `salloc`, `sbatch` and `srun` set, and
//! the step that enters one of them.

use std::ffi::OsString;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use super::MAX_HOSTS;
use super::allocation::variable;
use super::list::{Entry, host_name};
use pmrt_system::topology::Cpus;

const NODES: &str = "SLURM_JOB_NODELIST";
const TASKS: &str = "SLURM_TASKS_PER_NODE";
const STEP_NODES: &str = "SLURM_STEP_NODELIST";
const STEP_TASKS: &str = "SLURM_STEP_TASKS_PER_NODE";

/// Gives a step all of the job's resources on its hosts, and counts none as used.
pub const EXTERNAL_LAUNCHER: &str = "--external-launcher";
const FIRST_WITH_EXTERNAL_STEPS: [u32; 2] = [23, 11];

/// srun reads these as flags. They would shape our step like one task of the job, or garble the launch
/// channel. Ranks get them back.
pub const HIDDEN_FROM_SRUN: [&str; 23] = [
    "SLURM_CPUS_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_GPUS_PER_TASK",
    "SLURM_CPUS_PER_GPU",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_NTASKS_PER_SOCKET",
    "SLURM_NTASKS_PER_CORE",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_THREADS_PER_CORE",
    "SLURM_HINT",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_GPU_BIND",
    "SLURM_TRES_BIND",
    "SLURM_DISTRIBUTION",
    "SLURM_LABELIO",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_STDERRMODE",
    "SRUN_INPUT",
    "SRUN_OUTPUT",
    "SRUN_ERROR",
];

pub fn is_in_allocation() -> bool {
    variable("SLURM_JOB_ID").is_some() && (variable(NODES).is_some() || !suffixes().is_empty())
}

/// What Slurm calls this host, which need not be its host name.
pub fn own_name() -> Option<String> {
    variable("SLURMD_NODENAME")
}

/// Under `srun --pty` only the first task has the terminal, and it stands for the whole step.
fn is_interactive_shell() -> bool {
    variable("SLURM_PTY_PORT").is_some() && variable("SLURM_PROCID").is_none_or(|id| id == "0")
}

/// Empty in one of several tasks: each of those is meant to work by itself.
pub fn allocation() -> Result<Vec<Entry>> {
    let step_tasks = variable("SLURM_STEP_NUM_TASKS");
    if step_tasks.as_ref().is_some_and(|tasks| tasks != "1") && !is_interactive_shell() {
        return Ok(Vec::new());
    }
    let of_component =
        |suffix: &String| hosts(&format!("{NODES}{suffix}"), &format!("{TASKS}{suffix}"));
    match suffixes() {
        suffixes if !suffixes.is_empty() => {
            Ok(suffixes.iter().map(of_component).collect::<Result<Vec<_>>>()?.concat())
        }
        _ if step_tasks.is_none() || variable(STEP_NODES).is_none() => hosts(NODES, TASKS),
        // A shell on some of the job's hosts stands for all. Only their CPUs are known there.
        _ if is_interactive_shell() && names(STEP_NODES)?.len() < names(NODES)?.len() => {
            let width = variable("SLURM_CPUS_PER_TASK").and_then(|cpus| cpus.parse().ok());
            let mut entries = hosts(NODES, "SLURM_JOB_CPUS_PER_NODE")?;
            for slots in entries.iter_mut().filter_map(|entry| entry.slots.as_mut()) {
                *slots = slots.checked_div(width.unwrap_or(1)).unwrap_or(1).max(1);
            }
            Ok(entries)
        }
        _ => hosts(STEP_NODES, variable(STEP_TASKS).map_or(TASKS, |_| STEP_TASKS)),
    }
}

fn hosts(nodes: &str, tasks: &str) -> Result<Vec<Entry>> {
    let names = names(nodes)?;
    let counts = match variable(tasks) {
        Some(list) => counts(&list, names.len()).with_context(|| format!("{tasks}={list}"))?,
        None => vec![1; names.len()],
    };
    let entry = |(name, slots)| Entry { name, slots: Some(slots), ..Entry::default() };
    Ok(names.into_iter().zip(counts).map(entry).collect())
}

fn names(nodes: &str) -> Result<Vec<String>> {
    let list = variable(nodes).with_context(|| format!("{nodes} is not set"))?;
    expand(&list).with_context(|| format!("{nodes}={list}"))
}

/// What follows the names of the variables of each component of a heterogeneous job.
fn suffixes() -> Vec<String> {
    let all = (0..).map(|component| format!("_HET_GROUP_{component}"));
    all.take_while(|suffix| variable(&format!("{NODES}{suffix}")).is_some()).collect()
}

/// The hosts of each component. Empty unless the job is heterogeneous.
pub fn components() -> Result<Vec<Vec<String>>> {
    suffixes().iter().map(|suffix| names(&format!("{NODES}{suffix}"))).collect()
}

/// In the shell of `srun --pty`, which is pinned like one task: the CPUs of all tasks of this host.
pub fn cpus_of_step() -> Option<Cpus> {
    let masks = variable("SLURM_CPU_BIND_LIST").filter(|_| is_interactive_shell())?;
    variable("SLURM_CPU_BIND_TYPE").filter(|kind| kind.starts_with("mask_cpu"))?;
    union_of_masks(&masks)
}

/// Reads `0x03,0x0C`.
fn union_of_masks(masks: &str) -> Option<Cpus> {
    let mut cpus = Cpus::new();
    for mask in masks.split(',') {
        for (place, digit) in mask.trim_start_matches("0x").chars().rev().enumerate() {
            let bits = digit.to_digit(16)?;
            cpus.extend((0..4).filter(|bit| bits >> bit & 1 == 1).map(|bit| place * 4 + bit));
        }
    }
    Some(cpus)
}

/// Whether this `srun`, a program with its first arguments, knows [`EXTERNAL_LAUNCHER`].
pub fn has_external_steps(srun: &[OsString]) -> bool {
    let mut command = Command::new(&srun[0]);
    let said = command.args(&srun[1..]).arg("--version").stdin(Stdio::null()).output();
    let said = said.map(|output| String::from_utf8_lossy(&output.stdout).into_owned());
    let version = said.unwrap_or_default().split_whitespace().nth(1).unwrap_or_default().to_owned();
    version.split('.').map_while(|number| number.parse::<u32>().ok()).ge(FIRST_WITH_EXTERNAL_STEPS)
}

/// Adds the flags for a step of one task that has all of the job's resources on `host`.
pub fn describe_step(srun: &mut Command, host: &str, components: &[Vec<String>]) {
    for (name, _) in std::env::vars_os() {
        // In a heterogeneous job each has a twin for each component.
        let stem = name.to_str().and_then(|name| name.split("_HET_GROUP_").next());
        if stem
            .is_some_and(|stem| HIDDEN_FROM_SRUN.contains(&stem) || stem.starts_with("SLURM_PTY_"))
        {
            srun.env_remove(name);
        }
    }
    let has_host = |names: &Vec<String>| names.iter().any(|name| name.eq_ignore_ascii_case(host));
    srun.args(components.iter().position(has_host).map(|nth| format!("--het-group={nth}")));
    srun.args(["--nodes=1", "--ntasks=1", "--overlap", "--whole", "--cpu-bind=none"]);
    srun.args(["--mpi=none", "--job-name=pmrt", "--quiet"]).arg(format!("--nodelist={host}"));
}

/// Expands `login,rack[1-2]n[08-10,14]`.
pub(super) fn expand(list: &str) -> Result<Vec<String>> {
    let (mut names, mut stems) = (Vec::new(), vec![String::new()]);
    let mut rest = list;
    loop {
        let (text, tail) = rest.split_at(rest.find([',', '[']).unwrap_or(rest.len()));
        stems.iter_mut().for_each(|stem| stem.push_str(text));
        if let Some(tail) = tail.strip_prefix('[') {
            let (ranges, tail) = tail.split_once(']').context("a '[' is not closed")?;
            let numbers = numbers(ranges)?;
            ensure!(names.len() + stems.len() * numbers.len() <= MAX_HOSTS, "too many hosts");
            let longer = |stem: &String| numbers.iter().map(|n| format!("{stem}{n}")).collect();
            stems = stems.iter().flat_map::<Vec<_>, _>(longer).collect();
            rest = tail;
            continue;
        }
        for stem in std::mem::replace(&mut stems, vec![String::new()]) {
            names.push(host_name(&stem)?);
        }
        let Some(tail) = tail.strip_prefix(',') else { return Ok(names) };
        rest = tail;
    }
}

/// Expands `08-10,14`.
fn numbers(ranges: &str) -> Result<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let width = first.len().min(usize::from(u8::MAX));
        match (first.parse::<u32>(), last.parse::<u32>()) {
            (Ok(first), Ok(last)) if first <= last => {
                ensure!(numbers.len() + ((last - first) as usize) < MAX_HOSTS, "too many hosts");
                numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
            }
            _ => bail!("'{range}' is not a range of numbers"),
        }
    }
    Ok(numbers)
}

/// Expands `4(x2),1`. Hosts beyond the list got no task.
fn counts(list: &str, hosts: usize) -> Result<Vec<usize>> {
    let mut counts = Vec::new();
    for item in list.split(',') {
        let repeated = item.strip_suffix(')').and_then(|item| item.split_once("(x"));
        let (count, times) = repeated.unwrap_or((item, "1"));
        let (Ok(count), Ok(times)) = (count.parse::<u16>(), times.parse::<usize>()) else {
            bail!("'{item}' is not like 4 or 4(x2)")
        };
        ensure!(times <= hosts - counts.len(), "it is for more than the {hosts} hosts there are");
        counts.extend(std::iter::repeat_n(usize::from(count), times));
    }
    counts.resize(hosts, 0);
    Ok(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_their_zeros_and_multiply() {
        let names = expand("login,r[1-2]n[09-10,7]x").unwrap().join(" ");
        assert_eq!(names, "login r1n09x r1n10x r1n7x r2n09x r2n10x r2n7x");
        assert_eq!(counts("4(x2),1", 4).unwrap(), [4, 4, 1, 0]);
        for bad in ["n[1", "n[2-1]", "n[]", "n[0-999][0-999]", "a,,b", "-x"] {
            assert!(expand(bad).is_err(), "{bad}");
        }
        assert!(counts("1(x3)", 2).is_err());
        assert_eq!(union_of_masks("0x003,0xA00"), Some([0, 1, 9, 11].into()));
    }

    #[test]
    fn random_lists_give_bounded_answers() {
        let pieces = ["n", "[", "]", ",", "-", "1", "09", "300", "4294967295", "(x", ")", "é"];
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(6), 0);
        for _ in 0..30_000 {
            let text: String =
                (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let names = expand(&text).unwrap_or_default();
            assert!(names.len() <= MAX_HOSTS && counts(&text, 5).iter().all(|all| all.len() == 5));
            accepted += usize::from(!names.is_empty());
        }
        assert!(accepted > 1000, "{accepted}");
    }
}
