//! Like answers, said once.

use std::collections::HashMap;
use std::hash::Hash;

use crate::ranks::{Ranks, show};

/// The ranks behind each distinct answer, in the order of their lowest.
pub fn group<T: Eq + Hash>(answers: impl IntoIterator<Item = (usize, T)>) -> Vec<(Ranks, T)> {
    let mut groups: HashMap<T, Ranks> = HashMap::new();
    for (rank, answer) in answers {
        groups.entry(answer).or_default().insert(rank);
    }
    let mut groups: Vec<_> = groups.into_iter().map(|(answer, ranks)| (ranks, answer)).collect();
    groups.sort_by_key(|(ranks, _)| ranks.first().copied());
    groups
}

/// Every line of each distinct answer, behind the ranks that gave it. An empty answer has no lines.
pub fn fold(answers: impl IntoIterator<Item = (usize, String)>) -> String {
    let mut text = String::new();
    for (ranks, answer) in group(answers) {
        let label = show(&ranks);
        for line in answer.lines().filter(|line| !line.trim().is_empty()) {
            text += &format!("[{label}] {line}\n");
        }
    }
    text
}

/// gdb's answer without what differs between ranks and tells nothing: the number of a value in its
/// history, and the address of a new breakpoint that has a line.
pub fn comparable(answer: &str) -> String {
    let line = |line: &str| without_history(line).or_else(|| without_address(line));
    answer.lines().map(|text| line(text).unwrap_or_else(|| text.into()) + "\n").collect()
}

fn without_history(line: &str) -> Option<String> {
    let (number, value) = line.strip_prefix('$')?.split_once(" = ")?;
    number.parse::<u64>().ok().map(|_| value.into())
}

/// `Breakpoint 1 at 0x1168: file a.c, line 7.`, or `Breakpoint 1 at 0x1168: work. (2 locations)`.
fn without_address(line: &str) -> Option<String> {
    let (what, rest) = line.split_once(" at 0x")?;
    let (kind, number) = what.rsplit_once(' ')?;
    let kinds = ["Breakpoint", "Temporary breakpoint", "Hardware assisted breakpoint", "Dprintf"];
    number.parse::<u32>().ok().filter(|_| kinds.contains(&kind))?;
    let (_, place) = rest.split_once(": ")?;
    Some(match place.strip_prefix("file ").and_then(|place| place.rsplit_once(", line ")) {
        Some((file, line)) => {
            format!("{what} at {}:{}", file.rsplit('/').next()?, line.trim_end_matches('.'))
        }
        None => format!("{what} at {place}"),
    })
}
