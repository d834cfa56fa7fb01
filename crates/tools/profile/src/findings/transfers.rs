//! Time in MPI for which no late partner is to blame.

use std::collections::BTreeMap;

use super::finding;
use crate::format::{Finding, Report, family};
use crate::paths::Paths;
use crate::words::{bytes, counted, seconds};

/// Up to this size, a message costs little more than an empty one.
const TINY_BYTES: u64 = 1024;
/// If tiny messages take longer than this on average, it is not their number that costs.
const TINY_SECONDS: f64 = 200e-6;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    TinyMessages,
    SmallCollectives,
    Files,
    Transfers,
}

pub fn of(report: &Report, paths: &Paths) -> Vec<Finding> {
    let moving = |node: usize| paths[node].mpi_seconds - paths[node].waiting_seconds;
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for node in paths.all() {
        let size = paths[node].message_bytes;
        let kind = match paths[node].family.as_deref() {
            None => continue,
            Some(family::FILE) => Kind::Files,
            Some(family::MESSAGES) if size.is_some_and(|size| size <= TINY_BYTES) => {
                Kind::TinyMessages
            }
            Some(family::COLLECTIVE) if size.unwrap_or(0) <= TINY_BYTES => Kind::SmallCollectives,
            Some(_) => Kind::Transfers,
        };
        kinds.entry(kind).or_default().push(node);
    }
    let describe = |(kind, nodes): (Kind, Vec<usize>)| {
        let time: f64 = nodes.iter().map(|&node| moving(node)).sum();
        let &top = nodes.iter().max_by(|&&a, &&b| moving(a).total_cmp(&moving(b)))?;
        let at = format!("{} at {}", paths.label(top), paths.describe(top));
        let size = paths[top].message_bytes.map(|size| format!(", with {} at a time", bytes(size)));
        let size = size.unwrap_or_default();
        let tiny = report.message_sizes.iter().filter(|class| class.max_bytes <= TINY_BYTES);
        let tiny: u64 = tiny.map(|class| class.messages).sum();
        let (kind, text) = match kind {
            Kind::TinyMessages if time < TINY_SECONDS * tiny as f64 => (
                "tiny_messages",
                format!(
                    "Tiny messages: {} of at most {} go one by one, where fewer and longer ones \
                     would cost less. The most time is in {at}{size}.",
                    counted(tiny, "message"),
                    bytes(TINY_BYTES),
                ),
            ),
            Kind::SmallCollectives => {
                let calls: u64 = nodes.iter().map(|&node| paths[node].count).sum();
                let text = format!(
                    "Small collectives: a rank makes {}, and each takes {} once all ranks have \
                     arrived. The most time is in {at}.",
                    counted(calls.div_ceil(report.ranks.len().max(1) as u64), "call"),
                    seconds(time / calls.max(1) as f64),
                );
                ("small_collectives", text)
            }
            Kind::Files => {
                ("file_io", format!("Files are read or written, most of all in {at}{size}."))
            }
            Kind::TinyMessages | Kind::Transfers => (
                "transfers",
                format!("Moving data, with no partner late: the most time is in {at}{size}."),
            ),
        };
        Some(finding(report, kind, Some(top), time, text))
    };
    kinds.into_iter().filter_map(describe).collect()
}
