//! Finds out whether a rank waits for input, from the system calls that its threads sleep in
//! (`/proc/PID/syscall`, see proc(5)). Where the kernel does not tell, the rank is taken to wait.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use pmrt_system::process::{self, Stat, State};

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// Listing all processes may take one part in so many of the time.
const THRIFT: u32 = 20;
/// Of a set of descriptors, so many are looked at.
const MOST_DESCRIPTORS: u64 = 1024;

// Their first argument is the descriptor that they read.
const READS: &[libc::c_long] =
    &[libc::SYS_read, libc::SYS_readv, libc::SYS_preadv2, libc::SYS_splice, libc::SYS_tee];
// A poll that was stopped and continued goes on as `restart_syscall`, with the same arguments.
const POLLS: &[libc::c_long] = &[
    libc::SYS_ppoll,
    libc::SYS_restart_syscall,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_poll,
];
const SELECTS: &[libc::c_long] = &[
    libc::SYS_pselect6,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_select,
];

/// Looks again and again, ever more rarely, until the rank waits.
pub struct Probe {
    /// The inode of the rank's pipe.
    pipe: u64,
    leader: u32,
    /// The process that waited last time.
    suspect: u32,
    /// When to look, and the pause after that.
    next: Option<(Instant, Duration)>,
    next_listing: Instant,
}

impl Probe {
    pub fn new(pipe: u64, leader: u32) -> Probe {
        Probe { pipe, leader, suspect: leader, next: None, next_listing: Instant::now() }
    }

    pub fn start(&mut self) {
        self.next = Some((Instant::now(), SHORTEST_PAUSE));
    }

    pub fn stop(&mut self) {
        self.next = None;
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.next.map(|(due, _)| due)
    }

    /// Looks if that is due. It stops when it returns true.
    pub fn finds_demand(&mut self) -> bool {
        let now = Instant::now();
        let Some((_, pause)) = self.next.take_if(|(due, _)| *due <= now) else { return false };
        if self.waits(self.suspect) {
            return true;
        }
        if self.next_listing <= now {
            let table = process::table();
            let group = table.iter().filter(|(_, stat)| stat.group == self.leader);
            let mut family = process::descendants(&table, self.leader);
            family.extend(group);
            let found = family.into_iter().find(|&(pid, _)| self.waits(pid));
            self.next_listing = now + (now.elapsed() * THRIFT).min(LONGEST_PAUSE * 5);
            if let Some((pid, _)) = found {
                self.suspect = pid;
                return true;
            }
        }
        self.next = Some((now + pause, (pause * 2).min(LONGEST_PAUSE)));
        false
    }

    fn waits(&self, pid: u32) -> bool {
        let is_hidden = |error: std::io::Error| {
            matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound)
                && Stat::of(pid).is_some_and(|stat| stat.state == State::Asleep)
        };
        let thread_waits =
            |thread| match fs::read_to_string(format!("/proc/{pid}/task/{thread}/syscall")) {
                Ok(call) => {
                    awaited_descriptors(pid, &call).into_iter().any(|fd| self.is_pipe(pid, fd))
                }
                Err(error) => thread == pid && is_hidden(error),
            };
        process::threads(pid).into_iter().any(thread_waits) || self.is_polled(pid)
    }

    fn is_pipe(&self, pid: u32, fd: u64) -> bool {
        let target = fs::read_link(format!("/proc/{pid}/fd/{fd}"));
        target.is_ok_and(|target| target.as_os_str() == format!("pipe:[{}]", self.pipe).as_str())
    }

    /// Whether the process has made its input non-blocking or put it into an epoll set, as event
    /// loops do.
    fn is_polled(&self, pid: u32) -> bool {
        let info = |fd| fs::read_to_string(format!("/proc/{pid}/fdinfo/{fd}")).unwrap_or_default();
        let is_non_blocking = |info: String| {
            let flags = info.lines().find_map(|line| line.strip_prefix("flags:"));
            let flags = flags.and_then(|octal| i32::from_str_radix(octal.trim(), 8).ok());
            flags.is_some_and(|flags| flags & libc::O_NONBLOCK != 0)
        };
        let inode = format!(" ino:{:x} ", self.pipe);
        let is_watched =
            |info: String| info.lines().any(|l| l.starts_with("tfd:") && l.contains(&inode));
        self.is_pipe(pid, 0) && is_non_blocking(info(0))
            || process::descriptors(pid).into_iter().any(|fd| is_watched(info(fd)))
    }
}

/// The descriptors whose input `call` waits for. It is a number, and then the arguments in hexadecimal.
fn awaited_descriptors(pid: u32, call: &str) -> Vec<u64> {
    let mut words = call.split_ascii_whitespace();
    let number = words.next().and_then(|word| word.parse().ok());
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (Some(number), Some(first), Some(second)) = (number, argument(), argument()) else {
        return Vec::new();
    };
    let memory = |address, length: u64| {
        let mut bytes = vec![0; length as usize];
        let file = File::open(format!("/proc/{pid}/mem"));
        file.and_then(|file| file.read_exact_at(&mut bytes, address)).map_or(Vec::new(), |()| bytes)
    };
    if READS.contains(&number) {
        vec![first]
    } else if POLLS.contains(&number) {
        let entries = memory(first, second.min(MOST_DESCRIPTORS) * 8);
        let awaited = |&[a, b, c, d, low, high, ..]: &[u8; 8]| {
            let is_for_input = i16::from_ne_bytes([low, high]) & libc::POLLIN != 0;
            is_for_input.then(|| u32::from_ne_bytes([a, b, c, d]).into())
        };
        entries.as_chunks().0.iter().filter_map(awaited).collect()
    } else if SELECTS.contains(&number) {
        let set = memory(second, first.min(MOST_DESCRIPTORS).div_ceil(64) * 8);
        let has = |&fd: &u64| {
            let word = set.as_chunks().0.get(fd as usize / 64);
            word.is_some_and(|&word| u64::from_ne_bytes(word) >> (fd % 64) & 1 == 1)
        };
        (0..first.min(MOST_DESCRIPTORS)).filter(has).collect()
    } else {
        Vec::new()
    }
}
