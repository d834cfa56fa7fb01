//! The monitoring and job scheduler interfaces, and their structures.

mod listing;

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use libc::{c_char, c_int, c_longlong};
use parking_lot::Mutex;
use pmrt_nanos::Monitor;

use super::boundary::{guarded, invalid};
use listing::text;

/// For `getPS`: jobs only.
pub const RESUMED: c_int = 0;
/// For `getPS`: jobs, their processes and their threads.
pub const DETAILED: c_int = 1;

/// What does not change about a host. Every `reserved` in this header is zero, and kept for later fields.
#[repr(C)]
pub struct STATIC_INFO_system {
    pub hostname: [c_char; 256],
    /// The CPUs that are dealt out: the host's, or those that were declared.
    pub cpus: c_int,
    pub memory_bytes: c_longlong,
    /// Between jobs, and by default within one: "fifo+equip".
    pub policy: [c_char; 32],
    pub reserved: [c_longlong; 16],
}

/// A host's state.
#[repr(C)]
pub struct DYN_INFO_system {
    /// Over all jobs.
    pub allocated_cpus: c_int,
    pub free_cpus: c_int,
    /// The jobs that have started, and those that wait to.
    pub jobs: c_int,
    pub queued_jobs: c_int,
    /// How many jobs may be under way at once, or 0 for any number.
    pub multiprogramming_level: c_int,
    /// The load averages over 1, 5 and 15 minutes.
    pub load: [f64; 3],
    pub free_memory_bytes: c_longlong,
    pub reserved: [c_longlong; 16],
}

#[repr(C)]
pub struct JM_thread {
    /// The kernel's id.
    pub tid: c_int,
    /// As given to `NewThread`, or -1.
    pub vpid: c_int,
    /// The CPU that is allocated to it, or else the one on which it last ran.
    pub cpu: c_int,
    /// "running", "sleeping", "released" or "stopped".
    pub state: [c_char; 16],
    pub reserved: [c_longlong; 4],
}

#[repr(C)]
pub struct JM_process {
    pub pid: c_int,
    /// -1 if it is unknown.
    pub rank: c_int,
    pub requested_cpus: c_int,
    pub allocated_cpus: c_int,
    /// The numbers of its CPUs; none if the job takes no part in allocation.
    pub num_cpus: c_int,
    pub cpus: *mut c_int,
    /// In seconds and from 0 to 100. Each is -1 until it has been measured.
    pub iteration_time: f64,
    pub mpi_percentage: f64,
    pub num_threads: c_int,
    pub threads: *mut JM_thread,
    pub reserved: [c_longlong; 8],
}

/// A job's part on one host.
#[repr(C)]
pub struct JM_job {
    pub id: c_int,
    /// Its master process here, or 0 while it has none.
    pub master: c_int,
    /// As `pmrt ps --detail` shows them. The policy is empty if the job takes no part in allocation.
    pub state: [c_char; 16],
    pub model: [c_char; 16],
    pub policy: [c_char; 16],
    pub command: [c_char; 256],
    pub requested_cpus: c_int,
    pub allocated_cpus: c_int,
    /// The longest of its processes and their mean, or -1.
    pub iteration_time: f64,
    pub mpi_percentage: f64,
    /// In seconds.
    pub age: f64,
    pub num_threads: c_int,
    pub num_processes: c_int,
    /// Null under `RESUMED`.
    pub processes: *mut JM_process,
    pub reserved: [c_longlong; 8],
}

/// All that `jobs` leads to is one block from `malloc`: release it with `free(data.jobs)`.
#[repr(C)]
pub struct JM_data {
    pub num_jobs: c_int,
    pub jobs: *mut JM_job,
    pub reserved: [c_longlong; 8],
}

/// By handle. No handle is given out twice.
static MONITORS: Mutex<BTreeMap<c_int, Arc<Mutex<Monitor>>>> = Mutex::new(BTreeMap::new());
static NEXT_HANDLE: AtomicI32 = AtomicI32::new(1);

/// Connects to the resource manager of `hostname`, and writes the connection's handle to `fds[0]`.
/// This host is also null, "" or "localhost". Another one, as `[USER@]HOST`, is entered with ssh.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Connect_JM2RM(hostname: *mut c_char, fds: *mut c_int) -> c_int {
    guarded("Connect_JM2RM", || {
        // SAFETY: the caller gives pointers that are null or valid.
        let (name, handle) =
            unsafe { (hostname.as_ref().map(|_| CStr::from_ptr(hostname)), place("fds", fds)?) };
        let name = name.unwrap_or_default();
        let own: [&[u8]; 5] =
            [b"", b"localhost", b"127.0.0.1", b"::1", &crate::system::host_name()];
        let host = (!own.contains(&name.to_bytes())).then(|| name.to_string_lossy());
        *handle = -1;
        let monitor = Monitor::connect(host.as_deref()).map_err(|cause| {
            io::Error::new(cause.kind(), format!("cannot reach {name:?}: {cause}"))
        })?;
        *handle = NEXT_HANDLE.fetch_add(1, Ordering::Relaxed);
        MONITORS.lock().insert(*handle, Arc::new(Mutex::new(monitor)));
        Ok(0)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn Disconnect_JM2RM(fds: *mut c_int) {
    guarded("Disconnect_JM2RM", || {
        // SAFETY: the caller gives a pointer that is null or valid.
        let (_monitor, handle) = unsafe { (monitor(fds)?, place("fds", fds)?) };
        MONITORS.lock().remove(&std::mem::replace(handle, -1));
        Ok(0)
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn getStaticInfoSystem(
    fds: *mut c_int,
    info: *mut STATIC_INFO_system,
) -> c_int {
    guarded("getStaticInfoSystem", || {
        // SAFETY: the caller gives pointers that are null or valid.
        let (monitor, info) = unsafe { (monitor(fds)?, place("info", info)?) };
        let host = monitor.lock().host()?;
        *info = STATIC_INFO_system {
            hostname: text(&host.name),
            cpus: host.cpus as c_int,
            memory_bytes: host.memory_bytes as c_longlong,
            policy: text("fifo+equip"),
            reserved: Default::default(),
        };
        Ok(0)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn getDynamicInfoSystem(
    fds: *mut c_int,
    info: *mut DYN_INFO_system,
) -> c_int {
    guarded("getDynamicInfoSystem", || {
        // SAFETY: the caller gives pointers that are null or valid.
        let (monitor, info) = unsafe { (monitor(fds)?, place("info", info)?) };
        let host = monitor.lock().host()?;
        *info = DYN_INFO_system {
            allocated_cpus: host.allocated_cpus as c_int,
            free_cpus: host.cpus.saturating_sub(host.allocated_cpus) as c_int,
            jobs: host.daemon.jobs as c_int,
            queued_jobs: host.queued_jobs as c_int,
            multiprogramming_level: host.daemon.max_jobs.unwrap_or(0) as c_int,
            load: host.load,
            free_memory_bytes: host.free_memory_bytes as c_longlong,
            reserved: Default::default(),
        };
        Ok(0)
    })
}

/// Lists the host's jobs. `detail` is `RESUMED` or `DETAILED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn getPS(fds: *mut c_int, JM_info: *mut JM_data, detail: c_int) -> c_int {
    guarded("getPS", || {
        // SAFETY: the caller gives a pointer that is null or valid.
        let data = unsafe { place("JM_info", JM_info) }?;
        *data = JM_data { num_jobs: 0, jobs: std::ptr::null_mut(), reserved: Default::default() };
        // SAFETY: as above.
        let monitor = unsafe { monitor(fds) }?;
        if ![RESUMED, DETAILED].contains(&detail) {
            return Err(invalid(format!("detail = {detail} is neither RESUMED nor DETAILED")));
        }
        let jobs = monitor.lock().jobs()?;
        (data.jobs, data.num_jobs) = listing::lay_out(&jobs, detail == DETAILED)?;
        Ok(0)
    })
}

unsafe fn place<'a, T>(name: &str, pointer: *mut T) -> io::Result<&'a mut T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_mut() }.ok_or_else(|| invalid(format!("{name} is null")))
}

unsafe fn monitor(fds: *mut c_int) -> io::Result<Arc<Mutex<Monitor>>> {
    // SAFETY: the caller's promise.
    let handle = *unsafe { place("fds", fds) }?;
    let cause = || format!("fds[0] = {handle} is no connection; call Connect_JM2RM first");
    MONITORS
        .lock()
        .get(&handle)
        .cloned()
        .ok_or_else(|| io::Error::new(ErrorKind::NotConnected, cause()))
}
