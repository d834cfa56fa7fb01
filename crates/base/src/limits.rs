//! Names the limit behind a system call's failure. The kernel says only that something ran out.

use std::{fs, io};

/// `error`, with the limit that it stands for and how to raise that. Others come back as they are.
///
/// `EAGAIN` is taken for a refused thread or process, so do not pass one from a read or a write.
pub fn named(error: io::Error) -> io::Error {
    let limit = match error.raw_os_error() {
        Some(libc::EMFILE) => of_descriptors(),
        Some(libc::ENFILE) => "the system's limit on open files (fs.file-max) is reached".into(),
        Some(libc::ENOMEM) => of_memory(),
        Some(libc::EAGAIN) => of_mappings().unwrap_or_else(of_processes),
        _ => return error,
    };
    let is_refusal = error.raw_os_error() == Some(libc::EAGAIN);
    io::Error::new(if is_refusal { io::ErrorKind::OutOfMemory } else { error.kind() }, limit)
}

/// Why an allocation or a mapping was refused.
pub fn of_memory() -> String {
    let limit = |resource, what, flag| {
        let kibibytes = soft(resource)? >> 10;
        Some(format!("the limit of {kibibytes} KiB of {what} (ulimit {flag}) is reached"))
    };
    of_mappings()
        .or_else(|| limit(libc::RLIMIT_AS, "address space", "-v"))
        .or_else(|| limit(libc::RLIMIT_DATA, "data", "-d"))
        .unwrap_or_else(|| "the system is out of memory (see vm.overcommit_memory)".into())
}

fn of_descriptors() -> String {
    let most = soft(libc::RLIMIT_NOFILE).unwrap_or(u64::MAX);
    format!("the limit of {most} open files (ulimit -n) is reached")
}

/// A thread needs a stack as well as a process id.
fn of_processes() -> String {
    let own = soft(libc::RLIMIT_NPROC).map_or("".into(), |most| format!("{most} "));
    let stack = soft(libc::RLIMIT_AS).map_or("", |_| ", or that of address space (ulimit -v)");
    format!(
        "the limit of {own}processes and threads (ulimit -u, or the cgroup's pids.max) is reached{stack}"
    )
}

/// `None` unless the process has about as many mappings as it may.
fn of_mappings() -> Option<String> {
    use io::BufRead;
    /// What a failed call may have given back by now.
    const SLACK: usize = 16;
    let most: usize = fs::read_to_string("/proc/sys/vm/max_map_count").ok()?.trim().parse().ok()?;
    let mappings = io::BufReader::new(fs::File::open("/proc/self/maps").ok()?).split(b'\n').count();
    (mappings + SLACK >= most)
        .then(|| format!("the limit of {most} memory mappings (vm.max_map_count) is reached"))
}

/// `None` for no limit.
fn soft(resource: libc::__rlimit_resource_t) -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the call fills `limit`.
    unsafe { libc::getrlimit(resource, &mut limit) };
    Some(limit.rlim_cur).filter(|&most| most != libc::RLIM_INFINITY)
}
