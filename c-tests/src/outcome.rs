//! What a finished command left, and assertions that show its output when they fail.

use std::process::ExitStatus;
use std::time::Duration;

use crate::Sandbox;

#[must_use = "a run proves nothing until its outcome is checked"]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
    /// Holds the files and any processes that the command left, until this is dropped.
    pub sandbox: Sandbox,
    pub(crate) description: String,
}

impl Outcome {
    /// Panics with `expectation`, the command and its output, unless `holds`.
    #[track_caller]
    pub fn require(&self, holds: bool, expectation: &str) -> &Outcome {
        assert!(
            holds,
            "expected {expectation}; ended with {}: {}",
            self.status,
            account(&self.description, &self.stdout, &self.stderr)
        );
        self
    }

    #[track_caller]
    pub fn succeeds(&self) -> &Outcome {
        self.require(self.status.success(), "success")
    }

    #[track_caller]
    pub fn fails(&self) -> &Outcome {
        self.require(!self.status.success(), "failure")
    }

    #[track_caller]
    pub fn exits_with(&self, code: i32) -> &Outcome {
        self.require(self.status.code() == Some(code), &format!("exit status {code}"))
    }

    #[track_caller]
    pub fn stdout_is(&self, text: &str) -> &Outcome {
        self.require(self.stdout == text, &format!("{text:?} as stdout"))
    }

    #[track_caller]
    pub fn stdout_has(&self, text: &str) -> &Outcome {
        self.require(self.stdout.contains(text), &format!("{text:?} in stdout"))
    }

    #[track_caller]
    pub fn stderr_has(&self, text: &str) -> &Outcome {
        self.require(self.stderr.contains(text), &format!("{text:?} in stderr"))
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Outcome {
        let said = self.stdout.contains(text) || self.stderr.contains(text);
        self.require(!said, &format!("no {text:?} in the output"))
    }

    /// The lines of stdout, sorted, since ranks print in any order.
    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }
}

pub(crate) fn account(description: &str, stdout: &str, stderr: &str) -> String {
    format!("{description}\n--- stdout\n{}\n--- stderr\n{}", tail(stdout), tail(stderr))
}

fn tail(text: &str) -> &str {
    const SHOWN: usize = 6000;
    let start = (text.len().saturating_sub(SHOWN)..).find(|&at| text.is_char_boundary(at));
    &text[start.unwrap_or(0)..]
}
