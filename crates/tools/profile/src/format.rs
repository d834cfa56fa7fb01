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
    pub ranks: Vec<Rank>,
    /// The most time first.
    pub call_sites: Vec<CallSite>,
    pub message_sizes: Vec<SizeClass>,
    pub traffic: Vec<Traffic>,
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
