//! Finds the job that this process was started in.

mod foreign;

use pmrt_job::JobBlock;
use pmrt_job::block::{JOB_VARIABLE, RANK_VARIABLE};
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, io};

pub use foreign::program;
pub(crate) use foreign::{abort, leave};

pub(crate) fn launched_rank() -> Option<usize> {
    let names = [RANK_VARIABLE, "PMI_RANK", "PMIX_RANK", "PMI_ID"];
    names.into_iter().find_map(|name| env::var(name).ok())?.parse().ok()
}

/// The job that a launcher made, with our rank in it claimed.
pub(crate) fn find_job() -> io::Result<Option<(JobBlock, usize)>> {
    let Ok(locator) = env::var(JOB_VARIABLE) else {
        return foreign::join();
    };
    let block = JobBlock::locate(&locator).map_err(|cause| {
        io::Error::new(cause.kind(), format!("cannot join the job that pmrun started: {cause}"))
    })?;
    let rank = launched_rank().filter(|&rank| rank < block.size()).ok_or_else(|| {
        io::Error::other(format!(
            "{RANK_VARIABLE} does not name one of the job's {} ranks",
            block.size()
        ))
    })?;
    match block.rank(rank).claim(std::process::id()) {
        Ok(()) => Ok(Some((block, rank))),
        Err(owner) if block.size() == 1 || (owner != std::process::id() && is_alive(owner)) => {
            Ok(None)
        }
        Err(owner) => Err(io::Error::other(format!(
            "rank {rank} has run its parallel program already (process {owner}); start each with a pmrun of its own"
        ))),
    }
}

/// Whether pmrun started this process through another, so that it would outlive its keeper.
pub(crate) fn is_behind_wrapper() -> bool {
    let mut signal: libc::c_int = 0;
    // SAFETY: the call fills `signal`.
    unsafe { libc::prctl(libc::PR_GET_PDEATHSIG, &raw mut signal) };
    signal == 0 && env::var_os(JOB_VARIABLE).is_some()
}

/// The `pmrt` that was installed with this library.
pub(crate) fn installed_pmrt() -> Option<PathBuf> {
    // SAFETY: a Dl_info of zeroes is valid. The name that it gets lives as long as this code.
    let library = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(installed_pmrt as *const libc::c_void, &mut info);
        CStr::from_ptr(info.dli_fname.as_ref()?)
    };
    let library = Path::new(OsStr::from_bytes(library.to_bytes())).canonicalize().ok()?;
    Some(library.parent()?.parent()?.join("bin/pmrt")).filter(|pmrt| pmrt.is_file())
}

pub(crate) fn is_alive(pid: u32) -> bool {
    // SAFETY: signal 0 only asks.
    unsafe { libc::kill(pid as libc::pid_t, 0) == 0 }
}
