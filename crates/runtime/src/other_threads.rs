//! Whether the program's threads that do not wait in the runtime can ever run again by themselves.
//!
//! One that sleeps without a time limit on a futex in private memory can be woken only from within the
//! process: by another thread, or by a signal handler. So sleep the idle workers of OpenMP and
//! OpenBLAS, and whoever waits for a mutex, a condition, a semaphore or a thread. Each is looked at
//! first and has its context switches counted afterwards. If the counts are the same at a second
//! look, all were in those sleeps for the whole time between the two.

use pmrt_base::process::OWN_THREADS;
use pmrt_job::wait_report::OtherThreads;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};

/// A handler of any other signal may be how a thread is meant to be woken, by a timer for one. These
/// tell of a fault, ask the process to end or take a sample, and the last two are the C library's own.
const NO_WAKE_UPS: [libc::c_int; 18] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGABRT,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGSEGV,
    libc::SIGPIPE,
    libc::SIGTERM,
    libc::SIGXCPU,
    libc::SIGXFSZ,
    libc::SIGWINCH,
    libc::SIGSYS,
    libc::SIGPROF,
    32,
    33,
];

/// `waiting` are the threads that wait in the runtime, the caller among them.
pub(crate) fn survey(waiting: &[u32]) -> OtherThreads {
    try_survey(waiting).unwrap_or(OtherThreads::Active)
}

/// `None` for any doubt.
fn try_survey(waiting: &[u32]) -> Option<OtherThreads> {
    // These act only on what a program's thread has done.
    let is_own = |&id: &u32| {
        id != std::process::id()
            && read(id, "comm").is_some_and(|name| name.starts_with(OWN_THREADS))
    };
    let all = list()?;
    let others = all.iter().copied().filter(|id| !waiting.contains(id));
    let (own, theirs): (Vec<_>, Vec<_>) = others.partition(is_own);
    let mut hasher = DefaultHasher::new();
    if !theirs.is_empty() {
        // One of ours that is awake may hold a lock that one of theirs sleeps on. So ours come first.
        own.iter().try_for_each(|&id| asleep(id).map(drop))?;
    }
    for &id in &theirs {
        waits_on_private_futex(id)?;
        let status = asleep(id)?;
        let handled = u64::from_str_radix(field(&status, "SigCgt:")?, 16).ok()?;
        let harmless = NO_WAKE_UPS.iter().fold(0, |mask, signal| mask | 1 << (signal - 1));
        (handled & !harmless == 0).then_some(())?;
        let switches = ["voluntary_ctxt_switches:", "nonvoluntary_ctxt_switches:"];
        (id, field(&status, switches[0])?, field(&status, switches[1])?).hash(&mut hasher);
    }
    // A thread that has just ended can hide another from the listing, or have started one.
    (list()? == all).then_some(())?;
    Some(if theirs.is_empty() {
        OtherThreads::None
    } else {
        OtherThreads::Blocked(hasher.finish())
    })
}

fn list() -> Option<Vec<u32>> {
    let entries = fs::read_dir("/proc/self/task").ok()?;
    entries.map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

fn read(id: u32, name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/self/task/{id}/{name}")).ok()?).into())
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}

/// Its status, if it sleeps. One that a debugger holds does not.
fn asleep(id: u32) -> Option<String> {
    read(id, "status")
        .filter(|status| field(status, "State:").is_some_and(|it| it.starts_with('S')))
}

fn waits_on_private_futex(id: u32) -> Option<()> {
    let call = read(id, "syscall")?;
    let mut words = call.split_ascii_whitespace();
    (words.next()?.parse() == Ok(libc::SYS_futex)).then_some(())?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let [address, operation, _, limit] = [argument()?, argument()?, argument()?, argument()?];
    let operation = operation as libc::c_int;
    let is_wait =
        [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&(operation & libc::FUTEX_CMD_MASK));
    let is_private = || operation & libc::FUTEX_PRIVATE_FLAG != 0 || is_in_private_memory(address);
    (is_wait && limit == 0 && is_private()).then_some(())
}

/// `pthread_join` does not say so in its call.
fn is_in_private_memory(address: u64) -> bool {
    let holds_it = |line: &str| {
        let (range, rest) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        range.contains(&address).then(|| rest.starts_with("rw-p"))
    };
    read(crate::thread::id(), "maps").and_then(|maps| maps.lines().find_map(holds_it)) == Some(true)
}
