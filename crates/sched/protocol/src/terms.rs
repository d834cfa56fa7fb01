//! The terms on which a job is scheduled.
//!
//! A value of these types is in range, whether it came from a command line or from a socket.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Defines a whole number that is checked wherever one is made.
macro_rules! bounded {
    ($(#[$doc:meta])* $name:ident, $what:literal, $least:literal..=$most:literal, default $default:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "u32")]
        pub struct $name(u32);

        impl $name {
            pub fn get(self) -> u32 {
                self.0
            }

            fn refuse(value: impl fmt::Display) -> String {
                format!("'{value}' is not {} from {} to {}", $what, $least, $most)
            }
        }

        impl Default for $name {
            fn default() -> $name {
                $name($default)
            }
        }

        impl TryFrom<u32> for $name {
            type Error = String;
            fn try_from(value: u32) -> Result<$name, String> {
                ($least..=$most).contains(&value).then_some($name(value)).ok_or_else(|| $name::refuse(value))
            }
        }

        impl FromStr for $name {
            type Err = String;
            fn from_str(text: &str) -> Result<$name, String> {
                text.parse::<u32>().map_err(|_| $name::refuse(text))?.try_into()
            }
        }
    };
}

bounded! {
    /// The length of a job's slots, in milliseconds.
    Quantum, "a whole number of milliseconds", 1..=3_600_000, default 50
}

bounded! {
    /// A job's claim to slots, relative to the jobs that it competes with.
    Weight, "a whole weight", 1..=1000, default 1
}

bounded! {
    /// The percentage of time that dummy slots keep for sequential work.
    SequentialShare, "a whole percentage", 0..=99, default 0
}

bounded! {
    /// The CPUs that a daemon deals out.
    CpuCount, "a number of CPUs", 1..=1024, default 1
}

bounded! {
    /// The multiprogramming level: how many jobs may be under way at once, or 0 for any number.
    JobLimit, "a number of jobs", 0..=1_000_000, default 0
}

impl Quantum {
    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0.into())
    }
}

/// The lists of the registration office.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum List {
    /// The ranks run together, and whatever fits runs beside them.
    #[default]
    Gang,
    /// The ranks run together and spin, and nothing runs beside them.
    Batch,
    /// The kernel alone schedules the ranks.
    Local,
}

impl List {
    pub fn name(self) -> &'static str {
        match self {
            List::Gang => "gang",
            List::Batch => "batch",
            List::Local => "local",
        }
    }
}

impl FromStr for List {
    type Err = String;
    fn from_str(text: &str) -> Result<List, String> {
        let list = [List::Gang, List::Batch, List::Local].into_iter().find(|l| l.name() == text);
        list.ok_or_else(|| format!("'{text}' is not one of gang, batch and local"))
    }
}

/// How a job's CPUs are divided among its processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Balance {
    /// Equipartition.
    Equip,
    /// Dynamic processor balancing: toward the processes that compute longest.
    Dpb,
    /// Equipartition, and a rank that sleeps in MPI lends its share.
    Lend,
}

impl Balance {
    /// Names the policy to the libraries that `pmrun --balance` preloads. Without it they are inert.
    pub const VARIABLE: &str = "PMRT_JOB_BALANCE";

    pub fn name(self) -> &'static str {
        match self {
            Balance::Equip => "equip",
            Balance::Dpb => "dpb",
            Balance::Lend => "lend",
        }
    }

    /// That of the job in which this process was started.
    pub fn inherited() -> Option<Balance> {
        std::env::var(Balance::VARIABLE).ok()?.parse().ok()
    }
}

impl FromStr for Balance {
    type Err = String;
    fn from_str(text: &str) -> Result<Balance, String> {
        let all = [Balance::Equip, Balance::Dpb, Balance::Lend];
        let balance = all.into_iter().find(|balance| balance.name() == text);
        balance.ok_or_else(|| format!("'{text}' is not one of equip, dpb and lend"))
    }
}

/// What the user chose for a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    #[serde(rename = "schedule")]
    pub list: List,
    #[serde(rename = "quantum_ms")]
    pub quantum: Quantum,
    pub weight: Weight,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub balance: Option<Balance>,
}
