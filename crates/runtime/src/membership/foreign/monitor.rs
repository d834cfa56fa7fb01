//! Starts this host's [monitor](pmrt_job::pmi::monitor). A job runs as well without one.

use pmrt_base::settings::MONITOR;
use pmrt_job::JobBlock;
use pmrt_job::pmi::monitor::{ARGUMENTS, Request};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The `pmrt` that was installed with this library, if a monitor is wanted.
pub fn program() -> Option<PathBuf> {
    crate::membership::installed_pmrt().filter(|_| MONITOR.is_on())
}

/// Returns the block that it has made, and its locator.
pub fn start(pmrt: &Path, request: &Request) -> io::Result<(JobBlock, String)> {
    let mut command = Command::new(pmrt);
    command.args(ARGUMENTS).env_remove("LD_PRELOAD").env_remove("LD_AUDIT");
    // Only the first host's has anything to say, and a launcher waits for whoever holds its pipes.
    command.stderr(if request.host == 0 { Stdio::inherit() } else { Stdio::null() });
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    child.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(&request.encode()))?;
    let locator = child.stdout.take().map_or(Ok(String::new()), io::read_to_string);
    // It has forked, so the program finds no child that it has not started itself.
    let _ = child.wait();
    locator.and_then(|locator| Ok((JobBlock::locate(&locator)?, locator)))
}
