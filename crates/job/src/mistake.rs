//! What a rank has found wrong with the program, on its way to whoever prints it.

use crate::stack::Stack;
use crate::sync::{Futex, Ordering};
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// The status of a job in which a mistake was found.
pub const MISTAKE_STATUS: u8 = 36;
/// A launcher that is stopped or gone must not hold a rank for good.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Severity {
    Warning,
    /// The job runs to its end, and has failed.
    Error,
    /// The job ends now.
    Fatal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mistake {
    pub severity: Severity,
    /// The same for all mistakes of one kind.
    pub headline: String,
    /// Whether one report of the kind is enough, wherever the calls are.
    pub is_said_once: bool,
    pub calls: Vec<Involved>,
}

/// One of the calls that make a mistake.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Involved {
    /// In the job.
    pub rank: u32,
    /// The call and its arguments.
    pub what: String,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    /// Its callers, as far as they are known.
    Known(Stack),
    /// A collective call that the rank's host has to look up in the rank's journal.
    Recorded { tag: u32, signature: u64 },
}

/// Says that a rank has put a mistake in its mailbox.
#[repr(C)]
#[derive(Default)]
pub struct MailFlag(Futex);

impl MailFlag {
    /// Returns whether the launcher has taken the mail. One thread at a time.
    pub fn raise(&self, wake_launcher: impl FnOnce()) -> bool {
        self.0.store(1, Ordering::Release);
        wake_launcher();
        let start = Instant::now();
        while self.0.load(Ordering::Acquire) == 1
            && let Some(left) = PATIENCE.checked_sub(start.elapsed())
        {
            self.0.wait(1, Some(left));
        }
        self.0.swap(0, Ordering::AcqRel) == 0
    }

    /// Calls `read` if the flag is up, and then lets the rank go on.
    pub fn lower(&self, read: impl FnOnce()) {
        if self.0.load(Ordering::Acquire) == 1 {
            read();
            self.0.store(0, Ordering::Release);
            self.0.wake_all();
        }
    }
}
