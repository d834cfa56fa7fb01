//! `PREFIX.json`. Within a format version fields are only added, and never change their meaning.
//!
//! So a reader ignores fields that it does not know, and gives a default to those that are absent.
//! Times are in seconds, shares run from 0 to 1, and ranks are those of `MPI_COMM_WORLD`.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

pub const FORMAT: &str = "pmrt-profile";
pub const FORMAT_VERSION: u32 = 1;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Report {
    pub format: String,
    pub format_version: u32,
    pub command: Vec<String>,
    pub mpi_library: String,
    pub started_unix_seconds: u64,
    /// Whether every rank reached `MPI_Finalize`.
    pub complete: bool,
    /// If not, why, in words.
    pub ending: Option<String>,
    /// A run that is not complete may have figures for fewer ranks than this.
    pub world_size: usize,
    /// Of the rank that ran longest.
    pub seconds: f64,
    pub load_balance: f64,
    pub communication_efficiency: f64,
    pub parallel_efficiency: f64,
    /// The rank that computes longest, if the load is uneven.
    pub waited_for_rank: Option<usize>,
    /// At most three, the weightiest first.
    pub findings: Vec<Finding>,
    pub ranks: Vec<Rank>,
    /// The most time first.
    pub call_sites: Vec<CallSite>,
    pub message_sizes: Vec<SizeClass>,
    pub traffic: Vec<Traffic>,
    /// A tree, whose root is first and stands for the whole program.
    pub paths: Vec<PathNode>,
    /// The most time first.
    pub delays: Vec<Delay>,
    /// What the ranks' timelines cover. Unlike all other times, it includes pauses.
    pub timeline_seconds: f64,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Rank {
    pub rank: usize,
    pub host: String,
    pub seconds: f64,
    pub mpi_seconds: f64,
    /// This and the next two are of the first of `loops`.
    pub period_calls: Option<usize>,
    pub iterations: u64,
    pub iteration_seconds: Option<f64>,
    /// Of that loop's time, or of the whole run if there is no loop.
    pub mpi_fraction: f64,
    /// The call that had not returned when an incomplete run was recorded.
    pub unfinished_call: Option<String>,
    pub calls: BTreeMap<String, Totals>,
    /// The most time first.
    pub loops: Vec<Loop>,
    /// The most time first, and each from its outermost loop.
    pub nests: Vec<Vec<NestedLoop>>,
    /// The part of `mpi_seconds` in which a partner had not yet arrived.
    pub waiting_seconds: f64,
    /// What the other ranks together waited for this one.
    pub delay_seconds: f64,
    /// In which it could have run, but had no CPU.
    pub descheduled_seconds: f64,
    /// By index into `paths`, without what lies below that node.
    pub computing_seconds: BTreeMap<usize, f64>,
    pub timeline: Timeline,
}

/// Each has a digit for each equal part of the run: the ninths of that part that were spent so.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Timeline {
    pub computing: String,
    /// Computing while another rank waits for this one.
    pub delaying: String,
    pub waiting: String,
    pub moving: String,
}

/// A loop as the program has it.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct NestedLoop {
    /// One loop of each nest is.
    pub main: bool,
    /// Its statement if the source tells, or else the nearest line of the user's, or else its function.
    pub place: Place,
    /// The library's function that holds it, if `place` only calls that.
    pub inside: Option<String>,
    /// In all its runs together.
    pub iterations: u64,
    pub runs: u64,
    /// The fewest and the most iterations of a run.
    pub trips: Option<[u64; 2]>,
    pub calls_per_iteration: f64,
    pub iteration_seconds: f64,
    pub mpi_fraction: f64,
    pub start_seconds: f64,
    /// Only of a main loop.
    pub timeline: Vec<Span>,
}

/// A frame, or an MPI call, on a call path. Its figures include all below it, on all ranks.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct PathNode {
    /// An earlier node.
    pub parent: Option<usize>,
    /// For an MPI call, its name and one of the [`family`] names.
    pub call: Option<String>,
    pub family: Option<String>,
    #[serde(flatten)]
    pub place: Place,
    /// Whether it is the user's own code, and not of something installed.
    pub own: bool,
    pub count: u64,
    pub bytes: u64,
    pub mpi_seconds: f64,
    pub waiting_seconds: f64,
    pub computing_seconds: f64,
    /// For a call, the mean size of the messages that it moved or waited for.
    pub message_bytes: Option<u64>,
}

pub mod family {
    pub const MESSAGES: &str = "messages";
    pub const COLLECTIVE: &str = "collective";
    pub const FILE: &str = "file";
    pub const OTHER: &str = "other";
}

/// Time that ranks spent waiting for `rank`. Its two calls are in `paths`; null is `MPI_Finalize`.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Delay {
    pub rank: usize,
    /// The call that it made late, and the one in which the others waited.
    pub late_call: Option<usize>,
    pub waiting_call: Option<usize>,
    pub seconds: f64,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Finding {
    pub kind: String,
    /// The rank to blame, if one is.
    pub rank: Option<usize>,
    /// The cause's node in `paths`.
    pub path: Option<usize>,
    /// What it costs the mean rank, and which share of the run that is.
    pub seconds: f64,
    pub share: f64,
    pub text: String,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Totals {
    pub count: u64,
    pub seconds: f64,
    pub bytes: u64,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Loop {
    pub period_calls: usize,
    pub iterations: u64,
    pub iteration_seconds: f64,
    pub mpi_fraction: f64,
    pub recent_iteration_seconds: f64,
    pub recent_mpi_fraction: f64,
    pub start_seconds: f64,
    /// Of an iteration's first call.
    pub place: Place,
    pub timeline: Vec<Span>,
}

/// Consecutive iterations, averaged.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Span {
    pub end_seconds: f64,
    pub iterations: u64,
    pub iteration_seconds: f64,
    pub mpi_fraction: f64,
}

/// A place in the program. What the binary does not tell is null.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default)]
pub struct Place {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub function: Option<String>,
    /// The executable or library, and the address in it that `addr2line` takes.
    pub object: Option<String>,
    pub address: Option<u64>,
}

/// The calls of one function from one place, summed over the ranks.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct CallSite {
    pub call: String,
    #[serde(flatten)]
    pub place: Place,
    #[serde(flatten)]
    pub totals: Totals,
}

/// The messages that all ranks sent with a size in this range, both ends included.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct SizeClass {
    pub min_bytes: u64,
    pub max_bytes: u64,
    pub messages: u64,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Traffic {
    pub from: usize,
    pub to: usize,
    pub messages: u64,
    pub bytes: u64,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, more: Totals) {
        self.count = self.count.saturating_add(more.count);
        self.seconds += more.seconds;
        self.bytes = self.bytes.saturating_add(more.bytes);
    }
}

impl Report {
    /// Reads a report of this format version or an earlier one, or says why it is none.
    pub fn from_json(json: &[u8]) -> Result<Report, String> {
        #[derive(Deserialize)]
        struct Heading {
            format: Option<String>,
            format_version: Option<u32>,
        }
        let malformed = |error| format!("not a profile: {error}");
        let heading: Heading = serde_json::from_slice(json).map_err(malformed)?;
        match (heading.format.as_deref(), heading.format_version) {
            (Some(FORMAT), Some(..=FORMAT_VERSION)) => {
                serde_json::from_slice(json).map_err(malformed)
            }
            (Some(FORMAT), Some(newer)) => {
                Err(format!("its format version is {newer}, and this pmrt reads {FORMAT_VERSION}"))
            }
            _ => Err(format!("not a profile: it lacks \"format\": \"{FORMAT}\" or its version")),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("all keys are strings") + "\n"
    }
}
