//! Starts one rank the way `vfork` does, copying no page table.
//!
//! `posix_spawn` would too, but cannot set an affinity, a limit or a parent-death signal. The child shares the
//! keeper's memory until it has called exec, so it makes system calls only and allocates nothing.

use std::ffi::{CString, OsStr, c_char};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;
use nix::sched::{CloneFlags, CpuSet, clone, sched_setaffinity};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{Pid, getppid, setpgid};
use pmrt_job::pmi::SOCKET_VARIABLE;

use super::env_command::place_for_assignments;
use super::streams::RankEnds;
use super::{Assignment, Launch, Obstacle, Start};
use pmrt_system::process;

/// What the child needs beyond the room in which `execvpe` may copy the arguments.
const STACK: usize = 64 << 10;
/// With a rank's own variables, these are all that an MPICH needs in order to find its job.
const SIZE_VARIABLES: [&str; 2] = ["PMI_SIZE", "MPI_LOCALNRANKS"];

pub struct Spawner {
    programs: Vec<Image>,
    signal_mask: SigSet,
    descriptor_limit: libc::rlimit,
    block: RawFd,
    keeper: Pid,
    launcher: Pid,
    stack: Vec<u8>,
}

/// A program in the form that exec takes.
struct Image {
    path: CString,
    command: Vec<CString>,
    directory: Option<CString>,
    /// Without those that each rank sets for itself.
    variables: Vec<CString>,
    /// Under `env -i`: where in the command the rank's variables go, and those that go with them.
    reassigned: Option<(usize, Vec<CString>)>,
    start: Start,
}

impl Spawner {
    pub fn new(assignment: &Assignment) -> Spawner {
        let per_rank = assignment.launches.first().map_or(&[][..], |launch| &launch.variables);
        let image = |program: &super::Program| Image {
            path: c_string(&[program.path.as_os_str()]),
            command: program.command.iter().map(|word| c_string(&[word])).collect(),
            directory: program.directory.as_ref().map(|path| c_string(&[path.as_os_str()])),
            variables: (program.variables.iter())
                .filter(|&(name, _)| per_rank.iter().all(|(own, _)| own != name))
                .filter(|&(name, _)| name != SOCKET_VARIABLE)
                .map(|(name, value)| assignment_string(name, value))
                .collect(),
            reassigned: place_for_assignments(&program.command).map(|at| {
                let sizes =
                    SIZE_VARIABLES.map(|name| program.variables.get_key_value(OsStr::new(name)));
                (at, sizes.into_iter().flatten().map(|(n, v)| assignment_string(n, v)).collect())
            }),
            start: program.start,
        };
        let words =
            assignment.programs.iter().map(|program| program.command.len()).max().unwrap_or(0);
        Spawner {
            programs: assignment.programs.iter().map(image).collect(),
            signal_mask: assignment.signal_mask,
            descriptor_limit: assignment.descriptor_limit,
            block: assignment.block,
            keeper: Pid::this(),
            launcher: getppid(),
            stack: vec![0; STACK + words * size_of::<*const c_char>()],
        }
    }

    /// Returns when the rank has called exec. After an error there may be a child to reap.
    pub fn spawn(&mut self, launch: &Launch, ends: &RankEnds) -> Result<Pid, Obstacle> {
        let mut stack = std::mem::take(&mut self.stack);
        let image = &self.programs[launch.program];
        let socket = (SOCKET_VARIABLE.into(), ends.pmi.as_raw_fd().to_string().into());
        let own = launch.variables.iter().chain([&socket]);
        let own: Vec<_> = own.map(|(name, value)| assignment_string(name, value)).collect();
        let environment = pointers(image.variables.iter().chain(&own));
        let mut arguments = pointers(&image.command);
        if let Some((at, sizes)) = &image.reassigned {
            arguments.splice(*at..*at, own.iter().chain(sizes).map(|word| word.as_ptr()));
        }
        let affinity = launch.cpus.as_ref().map(|cpus| {
            let mut set = CpuSet::new();
            cpus.iter().try_for_each(|&cpu| set.set(cpu)).map(|()| set)
        });
        let affinity = affinity.transpose().map_err(Obstacle::Preparing)?;

        let mut obstacle = None;
        let child = Box::new(|| {
            obstacle = Some(match self.prepare(image, ends, affinity.as_ref()) {
                Err(errno) => Obstacle::Preparing(errno),
                Ok(()) => {
                    // SAFETY: the strings and the null-terminated arrays outlive the call. Unlike execve, it
                    // hands a script without a first line to the shell.
                    unsafe {
                        libc::execvpe(image.path.as_ptr(), arguments.as_ptr(), environment.as_ptr())
                    };
                    Obstacle::Executing(Errno::last())
                }
            });
            127
        });
        // SAFETY: the keeper has one thread, which is suspended until the child has called exec or exited. The child
        // runs on a stack of its own and touches only what it has borrowed.
        let pid = unsafe {
            clone(
                child,
                &mut stack,
                CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK,
                Some(libc::SIGCHLD),
            )
        };
        let start = image.start;
        self.stack = stack;
        let pid = obstacle.map_or(pid.map_err(Obstacle::Preparing), Err)?;
        if start == Start::Stopped {
            leave_stopped(pid);
        }
        Ok(pid)
    }

    /// Runs in the child.
    fn prepare(
        &self,
        image: &Image,
        ends: &RankEnds,
        affinity: Option<&CpuSet>,
    ) -> nix::Result<()> {
        let this = Pid::from_raw(0);
        setpgid(this, this)?;
        // It covers the time until the keeper has set the group's tripwire.
        set_pdeathsig(Signal::SIGKILL)?;
        if getppid() != self.keeper {
            return Err(Errno::ESRCH);
        }
        if let Some(cpus) = affinity {
            sched_setaffinity(this, cpus)?;
        }
        // SAFETY: these calls take descriptors, or pointers to values that outlive them, and install no handler.
        unsafe {
            for (number, end) in (0..).zip(&ends.standard) {
                end.as_ref()
                    .map_or(Ok(0), |end| Errno::result(libc::dup2(end.as_raw_fd(), number)))?;
            }
            for inherited in [ends.pmi.as_raw_fd(), self.block] {
                Errno::result(libc::fcntl(inherited, libc::F_SETFD, 0))?;
            }
            image
                .directory
                .as_ref()
                .map_or(Ok(0), |path| Errno::result(libc::chdir(path.as_ptr())))?;
            Errno::result(libc::setrlimit(libc::RLIMIT_NOFILE, &self.descriptor_limit))?;
            // Rust's start-up code ignores it.
            signal(Signal::SIGPIPE, SigHandler::SigDfl)?;
            // Ranks are background groups. One that opens /dev/tty should get an answer, not stop for ever.
            signal(Signal::SIGTTIN, SigHandler::SigIgn)?;
            signal(Signal::SIGTTOU, SigHandler::SigIgn)?;
            // Under Yama that lets the debugger attach, whose gdbs are the launcher's children.
            libc::prctl(libc::PR_SET_PTRACER, self.launcher.as_raw() as libc::c_ulong);
            // Either may be forbidden, which the debugger then says.
            if image.start != Start::Free {
                const QUERY: libc::c_ulong = 0xffff_ffff;
                libc::personality((libc::personality(QUERY) | libc::ADDR_NO_RANDOMIZE) as _);
            }
            if image.start == Start::Stopped {
                libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize);
            }
        }
        self.signal_mask.thread_set_mask()
    }
}

/// Turns the trap at the exec of a child that we trace into an ordinary stop, and lets go of it.
fn leave_stopped(pid: Pid) {
    let flags = WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
    if process::has_tracer(pid.as_raw() as u32) && waitid(Id::Pid(pid), flags).is_ok() {
        // SAFETY: the request takes no pointer.
        unsafe { libc::ptrace(libc::PTRACE_DETACH, pid.as_raw(), 0usize, libc::SIGSTOP as usize) };
    }
}

fn assignment_string(name: &OsStr, value: &OsStr) -> CString {
    c_string(&[name, OsStr::new("="), value])
}

/// The parts came from the command line and the environment, so they hold no NUL.
fn c_string(parts: &[&OsStr]) -> CString {
    CString::new(parts.iter().flat_map(|part| part.as_bytes()).copied().collect::<Vec<_>>())
        .unwrap_or_default()
}

fn pointers<'a>(strings: impl IntoIterator<Item = &'a CString>) -> Vec<*const c_char> {
    strings.into_iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}
