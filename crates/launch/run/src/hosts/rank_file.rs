//! Reads Open MPI's rank files, whose lines are like `rank 0=a slot=1:0-2`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pmrt_job::block::MAX_RANKS;

use super::list::{self, Entry};
use crate::placement::CpuList;
use pmrt_system::text;

const LONGEST_FILE_IN_MIB: u64 = 16;

#[derive(Debug, PartialEq, Eq)]
pub struct Line {
    pub host: Target,
    pub cpus: Option<CpuList>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Target {
    Named(Entry),
    /// `+nN`: a position among the hosts that the job was given.
    Relative(usize),
}

/// In rank order.
pub fn read(path: &Path) -> Result<Vec<Line>> {
    parse(&text::read(path, "rank file", LONGEST_FILE_IN_MIB)?, &path.display().to_string())
}

fn parse(text: &str, file: &str) -> Result<Vec<Line>> {
    let mut ranks = BTreeMap::new();
    for (number, line) in text::uncommented_lines(text) {
        let (rank, line) = parse_line(line).with_context(|| format!("{file}:{number}"))?;
        if let Some((first, _)) = ranks.insert(rank, (number, line)) {
            bail!("{file}:{number}: rank {rank} has a place already, in line {first}");
        }
    }
    ensure!(!ranks.is_empty(), "{file} places no rank");
    if let Some(missing) = (0..ranks.len()).find(|rank| !ranks.contains_key(rank)) {
        bail!("{file} has no line for rank {missing}");
    }
    Ok(ranks.into_values().map(|(_, line)| line).collect())
}

fn parse_line(line: &str) -> Result<(usize, Line)> {
    let form = || format!("'{}' is not like 'rank 0=HOST slot=0'", line.escape_debug());
    let (left, right) = line.split_once('=').with_context(form)?;
    let rank = left.to_lowercase().strip_prefix("rank").and_then(|rank| rank.trim().parse().ok());
    let rank: usize = rank.with_context(form)?;
    ensure!(rank < MAX_RANKS, "a job has {MAX_RANKS} ranks at most");
    let (host, cpus) = right.trim().split_once(char::is_whitespace).unwrap_or((right.trim(), ""));
    let cpus = match cpus.split_once('=').map(|(key, list)| (key.trim().to_lowercase(), list)) {
        None if cpus.is_empty() => None,
        Some((key, list)) if key == "slot" || key == "slots" => Some(list.trim().parse()?),
        _ => bail!(form()),
    };
    let host = match host.strip_prefix("+n").or(host.strip_prefix("+N")) {
        Some(position) => Target::Relative(position.parse().ok().with_context(form)?),
        None => Target::Named(list::parse_host(host)?),
    };
    Ok((rank, Line { host, cpus }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_as_people_save_it() {
        let clean = parse("rank 0=a slot=1:0-2\nrank 1=+n1 slot=0,1\nrank 2=me@b\n", "f").unwrap();
        assert_eq!(clean[1].host, Target::Relative(1));
        assert_eq!(clean[0].cpus, Some("1:0-2".parse().unwrap()));
        let saved = "\u{feff}# ranks\r\n\r\nRANK\t2 = me@b \r\n  rank 0=a\tSlot = 1:0-2 # first\r\
                     rank 1= +n1\u{a0}slots=0, 1\x1a";
        assert_eq!(parse(&text::decode(saved.as_bytes()), "f").unwrap(), clean);
    }

    #[test]
    fn an_error_names_file_line_and_cause() {
        for (text, refusal) in [
            ("rank 0=a\n\nrank 0=b", "f:3: rank 0 has a place already, in line 1"),
            ("rank 0=a\nrank 2=a", "f has no line for rank 1"),
            ("a slots=2", "f:1: 'a slots=2' is not like 'rank 0=HOST slot=0'"),
            ("rank 0=a slot=x", "f:1: 'x' is not like 0-3,8 or SOCKET:CORES"),
            ("rank 0=-oProxy slot=0", "f:1: '-oProxy' is not a host name"),
            ("# none", "f places no rank"),
        ] {
            assert_eq!(format!("{:#}", parse(text, "f").unwrap_err()), refusal);
        }
    }

    #[test]
    fn random_files_give_ranks_or_an_error() {
        let pieces =
            ["\nrank 1=a", " slot=", "0", "9", ":", ",", ";", "-", "*", "+n", "=", "é", " "];
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(7), 0);
        let machine = pmrt_system::topology::Machine::regular(2, 2, 2);
        for _ in 0..10_000 {
            let tail = (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]);
            let text = format!("rank 0=b slot={}", tail.collect::<String>());
            for list in parse(&text, "f").into_iter().flatten().filter_map(|line| line.cpus) {
                if let Ok(cpus) = list.resolve(&machine, pmrt_system::topology::Level::Core) {
                    assert!(!cpus.is_empty() && cpus.is_subset(&machine.cpus()), "{text:?}");
                    accepted += 1;
                }
            }
        }
        assert!(accepted > 200, "{accepted}");
    }
}
