//! Where the daemon's log goes.
//!
//! Without `PMRT_LOG_DIR` that is the standard error of the command that started it. If that is a
//! pipe, its reader waits for all writers, so the daemon lets go of it when that command has left.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::process::Stdio;

use pmrt_base::{logger, settings};

/// The standard error for a new daemon.
pub fn stderr() -> Stdio {
    let is_used = settings::LOG.is_set() && !settings::LOG_DIR.is_set();
    if is_used { Stdio::inherit() } else { Stdio::null() }
}

/// Call it before leaving the working directory.
pub fn start() {
    // The command that started the daemon has the same settings, and reports what is wrong with them.
    let _ = logger::start("daemon");
    std::panic::set_hook(Box::new(|panic| log::error!(target: "sched", "{panic}")));
}

/// If standard error is a pipe or a socket, points every descriptor of it at `/dev/null`.
pub fn release_pipe() {
    let file = |descriptor: i32| fs::metadata(format!("/proc/self/fd/{descriptor}")).ok();
    let is_pipe = |file: &fs::Metadata| file.file_type().is_fifo() || file.file_type().is_socket();
    let Some(pipe) = file(libc::STDERR_FILENO).filter(is_pipe) else { return };
    log::info!(target: "sched", "this log ends with its command; PMRT_LOG_DIR keeps all of it");
    let Ok(null) = File::options().write(true).open("/dev/null") else { return };
    for descriptor in descriptors() {
        if file(descriptor).is_some_and(|file| (file.dev(), file.ino()) == (pipe.dev(), pipe.ino()))
        {
            // SAFETY: the descriptor stays open, and its owner only writes to it.
            unsafe { libc::dup2(null.as_raw_fd(), descriptor) };
        }
    }
}

/// Those that this process has open, and one that was used to find them.
pub fn descriptors() -> Vec<i32> {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}
