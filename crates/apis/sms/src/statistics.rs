//! What a job's sharing has cost, and the table that shows it.

use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

/// How many pages and locks the table names, and how many each site nominates.
const SHOWN: usize = 5;
const NOMINATED: usize = 64;

/// One process's counts. The first process of a site makes the diffs of all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub faults: u64,
    pub pages_fetched: u64,
    pub pages_dropped: u64,
    pub diffs: u64,
    pub messages_sent: u64,
    pub bytes_sent: u64,
    pub messages_received: u64,
    pub bytes_received: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LockUse {
    /// Acquisitions that did not find the lock free and at hand.
    pub waits: u64,
    pub acquisitions: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub counts: Counts,
    /// How often each page was fetched or updated.
    pub pages: Vec<(u32, u64)>,
    pub locks: Vec<(u32, LockUse)>,
}

impl Report {
    pub(crate) fn new(
        counts: Counts,
        pages: impl Iterator<Item = (u32, u64)>,
        locks: impl Iterator<Item = (u32, LockUse)>,
    ) -> Report {
        Report { counts, pages: busiest(pages, NOMINATED), locks: busiest(locks, NOMINATED) }
    }
}

fn busiest<T: Ord + Copy + Default>(
    all: impl IntoIterator<Item = (u32, T)>,
    most: usize,
) -> Vec<(u32, T)> {
    let mut used: Vec<_> = all.into_iter().filter(|(_, uses)| *uses != T::default()).collect();
    used.sort_unstable_by_key(|&(id, uses)| (Reverse(uses), id));
    used.truncate(most);
    used
}

/// `reports` has one for each process, and `place` says where a page lies.
pub(crate) fn table(reports: &[Report], place: impl Fn(u32) -> String) -> String {
    let mut text = String::from(
        "SMS statistics\n  process     faults    fetched    dropped      diffs   messages          \
         bytes   received          bytes\n",
    );
    let (mut pages, mut locks) = (BTreeMap::<u32, u64>::new(), BTreeMap::<u32, LockUse>::new());
    for (process, Report { counts, pages: its_pages, locks: its_locks }) in
        reports.iter().enumerate()
    {
        let _ = writeln!(
            text,
            "  {process:>7} {:>10} {:>10} {:>10} {:>10} {:>10} {:>14} {:>10} {:>14}",
            counts.faults,
            counts.pages_fetched,
            counts.pages_dropped,
            counts.diffs,
            counts.messages_sent,
            counts.bytes_sent,
            counts.messages_received,
            counts.bytes_received
        );
        its_pages.iter().for_each(|&(page, moves)| *pages.entry(page).or_default() += moves);
        for (lock, uses) in its_locks {
            let sum = locks.entry(*lock).or_default();
            sum.waits += uses.waits;
            sum.acquisitions += uses.acquisitions;
        }
    }
    let pages = busiest(pages, SHOWN)
        .into_iter()
        .map(|(page, moves)| format!("{}: {moves} fetches and updates", place(page)));
    let locks = busiest(locks, SHOWN).into_iter().map(|(lock, uses)| {
        format!("lock {lock}: {} of {} acquisitions waited", uses.waits, uses.acquisitions)
    });
    for (kind, lines) in [("pages", Vec::from_iter(pages)), ("locks", Vec::from_iter(locks))] {
        let none = if lines.is_empty() { " none" } else { "" };
        let _ = writeln!(text, "  most contended {kind}:{none}");
        lines.iter().for_each(|line| _ = writeln!(text, "    {line}"));
    }
    text
}
