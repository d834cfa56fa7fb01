//! Starting a job, which is done by a pmrun that is this process's child.
//!
//! Under pmrun that one reports to the pmrun above it, and may outlive this process. Without one, this
//! process answers for it: it ends when a job fails that it is connected to, and at its exit it waits
//! for the others.

use super::line::Stream;
use super::port::Port;
use crate::Process;
use crate::membership::installed_pmrt;
use crate::thread::spawn_quiet;
use parking_lot::{Condvar, Mutex};
use pmrt_job::Phase;
use pmrt_job::block::JOB_VARIABLE;
use pmrt_job::family::{PARENT_PORT_VARIABLE, SpawnMessage, UNIVERSE_SIZE_VARIABLE};
use std::ffi::{OsString, c_int, c_void};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once, OnceLock};
use std::{env, io};

struct Children {
    /// The ranks of the jobs that still run.
    ranks: usize,
    /// The status of the first that has failed.
    failure: Option<u8>,
}

static CHILDREN: Mutex<Children> = Mutex::new(Children { ranks: 0, failure: None });
static CHILD_ENDED: Condvar = Condvar::new();

pub struct SpawnedJob {
    control: Stream,
    launcher: u32,
    is_adopted: AtomicBool,
    /// The job, as its processes name it, once they have been met.
    id: OnceLock<u64>,
    /// Why it has ended.
    end: OnceLock<String>,
}

impl SpawnedJob {
    /// Has pmrun start so many `ranks` by these `arguments`, and returns the port at which they call.
    pub fn start(
        process: &'static Process,
        arguments: &[OsString],
        ranks: usize,
    ) -> io::Result<(Arc<SpawnedJob>, Arc<Port>)> {
        let missing = || io::Error::other("there is no bin/pmrt beside the library's directory");
        let mut command = Command::new(installed_pmrt().ok_or_else(missing)?);
        let (ours, theirs) = UnixStream::pair()?;
        let busy_slots = CHILDREN.lock().ranks.to_string();
        command.arg0("pmrun").args(["--spawned", &busy_slots]).args(arguments);
        command.env(UNIVERSE_SIZE_VARIABLE, universe_size(process).to_string());
        if !is_under_pmrun(process) {
            command.env_remove(JOB_VARIABLE);
            wait_at_exit();
        }
        let mut child = command.stdin(OwnedFd::from(theirs)).spawn()?;
        drop(command);
        let (is_adopted, id, end) = Default::default();
        let job = Arc::new(SpawnedJob {
            control: Stream::new(ours),
            launcher: child.id(),
            is_adopted,
            id,
            end,
        });
        let port = job.open_port().inspect_err(|_| _ = child.kill().and_then(|()| child.wait()))?;
        CHILDREN.lock().ranks += ranks;
        let followed = job.clone();
        spawn_quiet("pmrt-spawn", move || followed.follow(process, child, ranks)).inspect_err(
            |_| {
                CHILDREN.lock().ranks -= ranks;
                job.cancel();
            },
        )?;
        Ok((job, port))
    }

    /// Why it has ended, if it has. The process's bell rings then.
    pub fn end(&self) -> Option<&str> {
        self.end.get().map(String::as_str)
    }

    /// All its ranks have initialized, so its failure is from now on that of the whole.
    pub fn adopt(&self) {
        if !self.is_adopted.swap(true, Ordering::AcqRel) {
            let _ = SpawnMessage::Adopted.send(&self.control);
        }
    }

    /// Its processes have been met. It is adopted, unless it was before.
    pub fn identify(&self, id: u64) {
        self.adopt();
        let _ = self.id.set(id);
    }

    pub fn cancel(&self) {
        self.is_adopted.store(false, Ordering::Release);
        if self.end().is_none() {
            // SAFETY: the call takes no pointer, and the child has not been collected.
            unsafe { libc::kill(self.launcher as libc::pid_t, libc::SIGKILL) };
        }
    }

    fn open_port(&self) -> io::Result<Arc<Port>> {
        match SpawnMessage::receive(&self.control) {
            Ok(SpawnMessage::Placed { leaves_host }) => {
                let port = Port::open(leaves_host)?;
                SpawnMessage::Port(port.name().to_string()).send(&self.control).map(|()| port)
            }
            Ok(SpawnMessage::Ended { cause: Some(cause), .. }) => Err(io::Error::other(cause)),
            _ => Err(io::Error::other("pmrun has ended without a word")),
        }
    }

    fn follow(&self, process: &Process, mut child: Child, ranks: usize) {
        let (status, cause) = match SpawnMessage::receive(&self.control) {
            Ok(SpawnMessage::Ended { status, cause }) => (status, cause),
            _ => (1, Some("its pmrun was killed".into())),
        };
        let early = || format!("they have ended before MPI_Init, with status {status}");
        let _ = self.end.set(cause.unwrap_or_else(early));
        super::wake();
        let _ = child.wait();
        let has_failed = status != 0 && self.is_adopted.load(Ordering::Acquire);
        let is_tied = || {
            let mut connected = process.endpoints().all_connected().into_iter();
            connected.any(|other| Some(&other.peer.job) == self.id.get() && other.is_tied())
        };
        if has_failed && !is_under_pmrun(process) && is_tied() {
            super::connections::end_with(process, status.into(), "a job that it has spawned");
        }
        let mut children = CHILDREN.lock();
        children.ranks -= ranks;
        children.failure = children.failure.or(has_failed.then_some(status));
        CHILD_ENDED.notify_all();
    }
}

/// The name of the parents' port, if this process was spawned.
pub fn parent_port(process: &Process) -> Option<OsString> {
    env::var_os(PARENT_PORT_VARIABLE).filter(|_| process.block().family().is_spawned())
}

/// `MPI_UNIVERSE_SIZE`.
pub fn universe_size(process: &Process) -> usize {
    let stated = |name| env::var(name).ok()?.trim().parse().ok().filter(|&size| size > 0);
    let size = stated(UNIVERSE_SIZE_VARIABLE).or_else(|| stated("MPIEXEC_UNIVERSE_SIZE"));
    size.unwrap_or_else(|| if process.is_singleton() { cpus() } else { process.size() })
}

pub(super) fn cpus() -> usize {
    static CPUS: OnceLock<usize> = OnceLock::new();
    *CPUS.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

fn is_under_pmrun(process: &Process) -> bool {
    env::var_os(JOB_VARIABLE).is_some() && !process.is_singleton()
}

/// A process that exits in good order waits for its jobs, and a failure of theirs becomes its status.
/// Otherwise their pmruns see it go, and end them.
fn wait_at_exit() {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn wait(status: c_int, _: *mut c_void) {
        if status != 0 || Process::get().is_none_or(|it| it.cell().phase() != Phase::Left) {
            return;
        }
        // SAFETY: a null stream means all of them.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        let mut children = CHILDREN.lock();
        CHILD_ENDED.wait_while(&mut children, |children| children.ranks > 0);
        if let Some(status) = children.failure {
            drop(children);
            // SAFETY: glibc lets a handler call it, runs the remaining ones and takes the new status.
            unsafe { libc::exit(status.into()) };
        }
    }
    static ONCE: Once = Once::new();
    // SAFETY: the handler is a function of this library, which is never unloaded.
    ONCE.call_once(|| _ = unsafe { on_exit(wait, std::ptr::null_mut()) });
}
