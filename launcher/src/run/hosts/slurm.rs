//! The hosts of a Slurm allocation, from the variables that `salloc` and `sbatch` set.

use anyhow::{Context, Result, bail, ensure};

use super::MAX_HOSTS;
use super::list::{Entry, host_name};

const NODES: &str = "SLURM_JOB_NODELIST";
const TASKS: &str = "SLURM_TASKS_PER_NODE";

pub fn is_in_allocation() -> bool {
    variable("SLURM_JOB_ID").is_some() && variable(NODES).is_some()
}

/// What Slurm calls this host, which need not be its host name.
pub fn own_name() -> Option<String> {
    variable("SLURMD_NODENAME")
}

/// Empty outside an allocation, and in one of several tasks: each of those is meant to work by itself.
pub fn allocation() -> Result<Vec<Entry>> {
    let is_one_of_many = variable("SLURM_STEP_NUM_TASKS").is_some_and(|tasks| tasks != "1");
    let Some(nodes) = variable(NODES).filter(|_| is_in_allocation() && !is_one_of_many) else {
        return Ok(Vec::new());
    };
    let names = expand(&nodes).with_context(|| format!("{NODES}={nodes}"))?;
    let counts = match variable(TASKS) {
        Some(tasks) => counts(&tasks, names.len()).with_context(|| format!("{TASKS}={tasks}"))?,
        None => vec![1; names.len()],
    };
    let entry = |(name, slots)| Entry { name, slots: Some(slots), ..Entry::default() };
    Ok(names.into_iter().zip(counts).map(entry).collect())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Expands `login,rack[1-2]n[08-10,14]`.
fn expand(list: &str) -> Result<Vec<String>> {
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
        ensure!(times <= hosts - counts.len(), "it is for more than the {hosts} hosts of {NODES}");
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
