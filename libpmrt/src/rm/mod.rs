//! The calls of `nanos_rm.h`, which is generated from this file and `monitoring.rs`: their comments
//! are the header's.
#![allow(non_camel_case_types, non_snake_case, clippy::missing_safety_doc)]

mod application;
mod boundary;
mod monitoring;

use boundary::guarded;
use libc::c_int;
use pmrt_sched_protocol::Pace;

/// Connects this process to the resource manager, which is started if need be. Under pmrun the job
/// is pmrun's. Otherwise it is all processes that name the same master process, and the call waits
/// while that job is queued.
///
/// Every call of this header that fails returns -1 where it can, sets `errno`, and says why on
/// standard error.
#[unsafe(no_mangle)]
pub extern "C" fn ConnectRM(master_jobid: c_int) -> c_int {
    guarded("ConnectRM", || application::connect(master_jobid))
}

/// Gives the process's CPUs back, and wakes the threads that are parked in `ReleaseCPU`.
#[unsafe(no_mangle)]
pub extern "C" fn DisconnectRM() {
    guarded("DisconnectRM", application::disconnect);
}

/// The number of CPUs that are allocated to this process. The host's total is in `DYN_INFO_system`.
#[unsafe(no_mangle)]
pub extern "C" fn CPUSCurrent() -> c_int {
    guarded("CPUSCurrent", application::current)
}

/// Asks for `cpus` CPUs, waits for the next scheduling cycle, and returns the allocation: from 1 to
/// `cpus`. The request stands until the next, so the allocation may change later.
#[unsafe(no_mangle)]
pub extern "C" fn CPUSRequest(cpus: c_int) -> c_int {
    guarded("CPUSRequest", || application::request(cpus))
}

/// Says that the thread with the kernel id `pid` (see `gettid`) has the logical id `vpid`, from 0 to
/// 1023. While it has a CPU, it is bound to that.
#[unsafe(no_mangle)]
pub extern "C" fn NewThread(pid: c_int, vpid: c_int) {
    guarded("NewThread", || application::new_thread(pid, vpid));
}

/// 1 if the thread with the logical id `id` has no CPU, and 0 if it has. It makes no system call.
/// Ids are valid up to the highest that `NewThread` or `CPUSRequest` has implied.
#[unsafe(no_mangle)]
pub extern "C" fn MustRelease(id: c_int) -> c_int {
    guarded("MustRelease", || application::must_release(id))
}

/// Parks the caller, whose logical id is `vpid`, until `WakeUpThreads` finds a CPU for it or the
/// connection ends. Returns 0, at once if the thread has a CPU.
#[unsafe(no_mangle)]
pub extern "C" fn ReleaseCPU(vpid: c_int) -> c_int {
    guarded("ReleaseCPU", || application::release(vpid))
}

/// Wakes the parked threads that have a CPU again.
#[unsafe(no_mangle)]
pub extern "C" fn WakeUpThreads() {
    guarded("WakeUpThreads", application::wake_up);
}

/// Reports the part of an iteration that this process spends in MPI, from 0 to 100.
#[unsafe(no_mangle)]
pub extern "C" fn SetPercBalancingData(percentage: f64) {
    let pace = Pace { mpi_percent: Some(percentage), ..Pace::default() };
    guarded("SetPercBalancingData", || application::report(pace));
}

/// Reports the seconds that an iteration of the outermost loop takes.
#[unsafe(no_mangle)]
pub extern "C" fn SetIterTimeData(time: f64) {
    let pace = Pace { iteration_s: Some(time), ..Pace::default() };
    guarded("SetIterTimeData", || application::report(pace));
}
