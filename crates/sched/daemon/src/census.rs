//! Who descends from whom.
//!
//! A job is all descendants of its root, which is a subreaper, so no wrapper, `setsid` or double
//! fork hides a process. Few kernels list a process's children, so `/proc` is listed instead, and
//! only the processes that are new or orphaned since the last time are read.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::process::{self, Stat};

/// Process ids do not wrap around within this time, so a known id is still the same process.
const MEMORY: Duration = Duration::from_secs(2);
/// Listing may take one part in so many of the time.
const DUTY_CYCLE: u32 = 100;

#[derive(Default)]
pub struct Census {
    parents: HashMap<u32, u32>,
    children: HashMap<u32, Vec<u32>>,
    newest: Option<u32>,
    /// When it was last known to be right, and when it may next be taken for no special reason.
    valid_at: Option<Instant>,
    rest_until: Option<Instant>,
    edition: u64,
}

impl Census {
    pub fn taken() -> Census {
        let mut census = Census::default();
        census.update();
        census
    }

    /// Changes whenever a process or thread may have been born.
    pub fn edition(&self) -> u64 {
        self.edition
    }

    /// Updates, unless that was done a moment ago.
    pub fn update_at_leisure(&mut self) {
        if self.rest_until.is_none_or(|until| Instant::now() >= until) {
            self.update();
        }
    }

    pub fn update(&mut self) {
        let (began, newest) = (Instant::now(), process::newest());
        let remembered = self.valid_at.replace(began).is_some_and(|then| began - then < MEMORY);
        // A process has its id before it is listed, so one more pass follows every birth.
        let settled = self.rest_until.take().is_none() && self.edition > 0;
        let births = newest.is_none() || std::mem::replace(&mut self.newest, newest) != newest;
        if settled && !births {
            return;
        }
        let mut known = std::mem::take(&mut self.parents);
        let alive = process::all();
        let is_alive = |pid: &u32| alive.binary_search(pid).is_ok();
        known.retain(|_, parent| remembered && (*parent == 0 || is_alive(parent)));
        let parent = |pid| known.get(&pid).copied().or_else(|| Some(Stat::of(pid)?.parent));
        self.parents = alive.iter().filter_map(|&pid| Some((pid, parent(pid)?))).collect();
        self.children.clear();
        for (&pid, &parent) in &self.parents {
            self.children.entry(parent).or_default().push(pid);
        }
        self.edition += 1;
        self.rest_until = births.then(|| began + (began.elapsed() * DUTY_CYCLE).min(MEMORY / 16));
    }

    pub fn children(&self, pid: u32) -> &[u32] {
        self.children.get(&pid).map_or(&[], Vec::as_slice)
    }

    /// The descendants of `root`, without those for which `foreign` holds and theirs.
    pub fn descendants(&self, root: u32, foreign: impl Fn(u32) -> bool) -> Vec<u32> {
        let mut found = vec![root];
        let mut next = 0;
        while let Some(&pid) = found.get(next) {
            found.extend(self.children(pid).iter().filter(|&&c| c != root && !foreign(c)));
            next += 1;
        }
        found.split_off(1)
    }
}
