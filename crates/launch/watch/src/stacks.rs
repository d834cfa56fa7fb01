//! Where the ranks of a failing job are: those that crash, those that wait and those that compute.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use pmrt_job::JobBlock;
use pmrt_job::stack::{Crash, Stack};
use pmrt_job::wait_report::WaitReport;
use pmrt_sched::verdict::Standing;
use pmrt_stacks::summary::{Summaries, Summary};
use pmrt_stacks::{Images, Process};
use serde::{Deserialize, Serialize};

use super::inquiry::Inquiry;
use super::report::{self, Entries};
use super::wording::{Wording, fold, printable};
use pmrt_system::process::{self, Stat, State};

/// The ranks that have not been sampled by then go without a stack.
pub const SAMPLING: Duration = Duration::from_millis(1000);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub(super) size: usize,
    pub(super) ranks: BTreeMap<usize, Position>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Position {
    Crashed(Crash, Stack),
    Waiting(WaitReport),
    Sampled(Sample),
    Polling(Stack),
}

/// The stack of a rank that does not wait in the runtime.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub is_asleep: bool,
    pub stack: Stack,
}

/// Reads the stacks of one host's ranks.
pub struct Recorder {
    images: Images,
    crashed: BTreeSet<usize>,
}

impl Recorder {
    /// From now on a rank that crashes or aborts waits for [`Recorder::look`].
    pub fn new(block: &JobBlock) -> Recorder {
        block.announcements().promise_to_read_crashes();
        Recorder { images: Images::default(), crashed: BTreeSet::new() }
    }

    /// The ranks that have crashed or aborted since the last call, if any have.
    pub fn look(&mut self, block: &JobBlock) -> Option<Snapshot> {
        let mut ranks = BTreeMap::new();
        for &rank in block.local_ranks() {
            block.rank(rank).wait_state.crash.take(|crash| {
                log::debug!(target: "verdict", "reading the stack of rank {rank}: {crash:?}");
                let read = |it: Process| it.stack_at(&mut self.images, crash.thread, crash.context);
                let stack = member(block, rank).and_then(Process::open).map(read);
                ranks.insert(rank, Position::Crashed(crash, stack.unwrap_or_default()));
            });
        }
        self.crashed.extend(ranks.keys());
        (!ranks.is_empty()).then(|| Snapshot { size: block.size(), ranks })
    }

    /// `live` are the ranks that have not ended, with the processes that were started for them.
    pub fn snapshot(&mut self, block: &JobBlock, mut live: Vec<(usize, u32)>) -> Snapshot {
        let mut ranks = self.look(block).unwrap_or_default().ranks;
        live.retain(|(rank, _)| !self.crashed.contains(rank));
        let is_resting = |&rank: &usize| block.rank(rank).wait_state.pulse().resting > 0;
        let resting: Vec<_> = live.iter().map(|&(rank, _)| rank).filter(is_resting).collect();
        let answers = Inquiry::ask(block, &resting).into_iter();
        ranks.extend(answers.map(|(rank, report)| (rank, Position::Waiting(report))));
        live.retain(|(rank, _)| !ranks.contains_key(rank));
        let start = Instant::now();
        for (rank, launched) in live.into_iter().take_while(|_| start.elapsed() < SAMPLING) {
            let sample = Sample::take(member(block, rank).unwrap_or(launched), &mut self.images);
            ranks.extend(sample.map(|sample| (rank, Position::Sampled(sample))));
        }
        Snapshot { size: block.size(), ranks }
    }
}

/// The process that has joined as `rank`. The number in its cell may be garbage, or from another pid
/// namespace, so it counts only if that process has the job's memory.
pub(super) fn member(block: &JobBlock, rank: usize) -> Option<u32> {
    let pid = block.rank(rank).pid().filter(|&pid| pid != std::process::id())?;
    let inode = nix::sys::stat::fstat(block.fd()).ok()?.st_ino.to_string();
    let maps = std::fs::read(format!("/proc/{pid}/maps")).ok()?;
    let is_block = |line: &str| line.contains("/memfd:") && line.split(' ').nth(4) == Some(&inode);
    String::from_utf8_lossy(&maps).lines().any(is_block).then_some(pid)
}

impl Sample {
    /// Of the first thread of the program's that is awake, or else of its main thread.
    pub fn take(pid: u32, images: &mut Images) -> Option<Sample> {
        let is_awake = |&thread: &u32| {
            let name = std::fs::read(format!("/proc/{pid}/task/{thread}/comm")).unwrap_or_default();
            Stat::of_thread(pid, thread).is_some_and(|stat| stat.state != State::Asleep)
                && (thread == pid || !name.starts_with(b"pmrt-"))
        };
        let awake = process::threads(pid).into_iter().find(is_awake);
        let stack = Process::open(pid)?.sample(images, awake.unwrap_or(pid));
        Some(Sample { is_asleep: awake.is_none(), stack })
    }
}

impl Snapshot {
    pub fn merge(&mut self, other: Snapshot) {
        self.size = self.size.max(other.size);
        self.ranks.extend(other.ranks);
    }

    pub fn is_empty(&self) -> bool {
        self.ranks.is_empty()
    }

    pub(super) fn standings(&self) -> Vec<Standing> {
        let standing = |rank| match self.ranks.get(&rank) {
            Some(Position::Waiting(report)) => Standing::Waiting(report.clone()),
            _ => Standing::Busy,
        };
        (0..self.size).map(standing).collect()
    }
}

impl fmt::Display for Snapshot {
    /// Every line is indented and starts with a newline, to follow a headline.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut summaries, standings) = (Summaries::default(), self.standings());
        let (mut crashed, mut busy) = (Vec::new(), Vec::new());
        for (&rank, position) in self.ranks.range(..self.size) {
            match position {
                Position::Waiting(_) => {}
                Position::Polling(stack) => {
                    busy.push((rank, describe("polling", summaries.of(stack))))
                }
                Position::Crashed(crash, stack) => {
                    let name = Signal::try_from(crash.signal).map_or("aborted", Signal::as_str);
                    crashed.push((rank, (describe(name, summaries.of(stack)), crash.address)));
                }
                Position::Sampled(Sample { is_asleep, stack }) => {
                    let summary = summaries.of(stack);
                    let doing = if *is_asleep { "blocked" } else { "computing" };
                    let doing = if summary.call.is_some() && !is_asleep { "busy" } else { doing };
                    busy.push((rank, describe(doing, summary)));
                }
            }
        }
        let mut entries = fold(crashed.iter().map(|(rank, (lines, _))| (*rank, lines.clone())));
        for (ranks, lines) in &mut entries {
            // Ranks that have crashed alike rarely have the same addresses.
            let theirs = crashed.iter().filter(|(rank, _)| ranks.binary_search(rank).is_ok());
            let addresses: Vec<_> = theirs.filter_map(|(_, (_, address))| *address).collect();
            if let Some(first) = addresses.first() {
                lines[0] += &format!(" at address {first:#x}");
                if addresses.iter().any(|address| address != first) {
                    lines[0] += &format!(" (in rank {})", ranks[0]);
                }
            }
        }
        entries.extend(fold(busy));
        entries.extend(report::entries(&standings, &Wording::of(&standings), &mut summaries));
        write!(out, "{}", Entries(&entries))
    }
}

/// What a rank is `doing`, and where.
pub fn describe(doing: &str, Summary { call, lines }: Summary) -> Vec<String> {
    let headline = call.map_or_else(|| doing.into(), |call| format!("{doing} in {call}"));
    [headline].iter().chain(&lines).map(|line| printable(line)).collect()
}
