//! Whether a thread would notice a stop.
//!
//! The kernel restarts most calls after one. But it ends `epoll_wait`, `sigtimedwait`, `semop` and
//! socket calls that have a time limit with EINTR, and cuts short a write that has begun. It tells
//! where a thread sleeps, and nothing of one that is runnable, which may be on its way out of such a
//! sleep. That one is judged by what it has been doing.

use std::io::Read;
use std::time::{Duration, Instant};

use crate::process::{self, Usage};

/// Parts of the names of kernel functions in which a thread sleeps. A stop goes unnoticed in these...
const RESTARTED: [&str; 11] = [
    "futex",
    "nanosleep",
    "do_wait",
    "poll_schedule",
    "do_select",
    "do_sys_poll",
    "pipe_read",
    "sigsuspend",
    "pause",
    "folio_wait",
    "wait_on_page",
];
/// ...and may show in these.
const INTERRUPTED: [&str; 13] = [
    "ep_poll",
    "epoll",
    "pipe_write",
    "sock_",
    "sk_",
    "skb_",
    "unix_",
    "inet_",
    "wait_woken",
    "sigtimedwait",
    "semtimedop",
    "read_events",
    "cqring",
];
/// For so long after a thread was seen in such a call, it is expected to make the next.
const MEMORY: Duration = Duration::from_secs(2);
/// The clock ticks of user time after which a thread's calls would have been seen.
const KNOWN_AFTER: u64 = 5;

pub struct Exposure {
    pid: u32,
    thread: u32,
    sleep_is_restarted: bool,
    interruptible_at: Option<Instant>,
    /// How often it had gone to sleep, and what it had used, when it was last judged.
    counts: Option<(u64, Usage)>,
    has_kept_running: bool,
}

impl Exposure {
    pub fn new(pid: u32, thread: u32) -> Exposure {
        Exposure {
            pid,
            thread,
            sleep_is_restarted: false,
            interruptible_at: None,
            counts: None,
            has_kept_running: false,
        }
    }

    /// The thread has fallen asleep since the last look.
    pub fn note_sleep(&mut self) {
        let place = self.read("wchan");
        let is_among = |names: &[&str]| names.iter().any(|name| place.contains(name));
        self.sleep_is_restarted = is_among(&RESTARTED);
        if !self.sleep_is_restarted && is_among(&INTERRUPTED) {
            self.interruptible_at = Some(Instant::now());
        }
    }

    /// The kernel counts a stop as a sleep.
    pub fn note_stop(&mut self) {
        self.counts.iter_mut().for_each(|(sleeps, _)| *sleeps += 1);
    }

    pub fn allows_stop_in_sleep(&self) -> bool {
        self.sleep_is_restarted && !self.makes_interruptible_calls()
    }

    /// For a runnable thread with this `usage`. One that has not slept since it
    /// was last judged is computing, and so is one that is known to spend its time outside the kernel.
    pub fn allows_stop_in_run(&mut self, usage: Usage) -> bool {
        let status = self.read("status");
        let sleeps = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        let sleeps = sleeps.and_then(|count| count.trim().parse().ok()).unwrap_or(0);
        if let Some((slept, used)) = self.counts.replace((sleeps, usage)) {
            // If it was only in line for a CPU, that says nothing.
            let has_run = usage != used || usage == Usage::default();
            self.has_kept_running = sleeps <= slept && (has_run || self.has_kept_running);
        }
        !self.makes_interruptible_calls()
            && (self.has_kept_running || self.is_mostly_in_user_code())
    }

    /// The runtime's threads repeat a call that was interrupted.
    pub fn is_the_runtimes(&self) -> bool {
        self.thread != self.pid && self.read("comm").starts_with("pmrt-")
    }

    fn makes_interruptible_calls(&self) -> bool {
        self.interruptible_at.is_some_and(|seen| seen.elapsed() < MEMORY)
    }

    fn is_mostly_in_user_code(&self) -> bool {
        let stat = self.read("stat");
        let fields = stat.rsplit(')').next().unwrap_or_default().split_ascii_whitespace();
        let mut ticks = fields.skip(11).map(|field| field.parse::<u64>().unwrap_or(0));
        let (user, system) = (ticks.next().unwrap_or(0), ticks.next().unwrap_or(0));
        user >= KNOWN_AFTER && user > system
    }

    fn read(&self, name: &str) -> String {
        let mut text = Vec::new();
        if let Some(mut file) = process::thread_file(self.pid, self.thread, name) {
            let _ = file.read_to_end(&mut text);
        }
        String::from_utf8_lossy(&text).into_owned()
    }
}
