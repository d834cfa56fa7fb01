//! Starts a command in a sandbox and waits for it, but never beyond its time limit.
//!
//! Output goes to files, so that a descendant that outlives the command cannot block the test.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use crate::sandbox::send_signal;
use crate::{Outcome, Sandbox, cache, staged};

const DEFAULT_LIMIT: Duration = Duration::from_secs(90);
const EMULATOR_SLOWDOWN: u32 = 10;

/// A command that has not started yet.
#[must_use]
pub struct Job {
    command: Command,
    sandbox: Option<Sandbox>,
    limit: Duration,
}

impl Job {
    /// Any command.
    pub fn command(program: impl AsRef<OsStr>) -> Job {
        let mut command = Command::new(program);
        // cargo sets a library path of its own, which a user's shell would not have.
        command.stdin(Stdio::null()).process_group(0).env_remove("LD_LIBRARY_PATH");
        // Ctrl-C does not reach another process group, and would leave the command running.
        // SAFETY: both calls are safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                // Tests that run in the background or under nohup would pass these on as ignored.
                for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP] {
                    libc::signal(signal, libc::SIG_DFL);
                }
                Ok(())
            })
        };
        Job { command, sandbox: None, limit: DEFAULT_LIMIT }
    }

    /// A program of the staged tree, such as `pmrt`, or `pmrun` with flags of the test's choosing.
    #[track_caller]
    pub fn tool(name: &str) -> Job {
        Job::command(staged(&format!("bin/{name}")))
    }

    /// `pmrun -n RANKS PROGRAM`.
    #[track_caller]
    pub fn pmrun(ranks: usize, program: impl AsRef<OsStr>) -> Job {
        Job::tool("pmrun").args(["-n", &ranks.to_string()]).arg(program)
    }

    /// The same under MPICH 5's launcher, kept on loopback.
    pub fn mpich5(ranks: usize, program: impl AsRef<OsStr>) -> Job {
        Job::command(cache("mpich5/bin/mpiexec"))
            .args(["-n", &ranks.to_string()])
            .arg(program)
            .env("UCX_NET_DEVICES", "lo")
            .env("FI_TCP_IFACE", "lo")
            .limit(600)
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Job {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Job {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Job {
        self.command.env(name, value);
        self
    }

    /// Replaces the default input, which is empty.
    pub fn stdin(mut self, input: impl Into<Stdio>) -> Job {
        self.command.stdin(input);
        self
    }

    /// Replaces the default time limit.
    pub fn limit(mut self, seconds: u64) -> Job {
        self.limit = Duration::from_secs(seconds);
        self
    }

    /// Shares a directory and a daemon with the other jobs of `sandbox`.
    pub fn within(mut self, sandbox: &Sandbox) -> Job {
        self.sandbox = Some(sandbox.clone());
        self
    }

    /// Lets the command use only these CPUs.
    pub fn on_cpus(mut self, cpus: &[usize]) -> Job {
        // SAFETY: a zeroed cpu_set_t is the empty set, and the closure only makes a system call.
        unsafe {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            cpus.iter().for_each(|&cpu| libc::CPU_SET(cpu, &mut set));
            self.command.pre_exec(move || {
                match libc::sched_setaffinity(0, size_of_val(&set), &set) {
                    0 => Ok(()),
                    _ => Err(std::io::Error::last_os_error()),
                }
            });
        }
        self
    }

    /// Changes what this builder does not cover.
    pub fn configure(mut self, change: impl FnOnce(&mut Command)) -> Job {
        change(&mut self.command);
        self
    }

    /// Runs to the end. Panics if the time limit comes first.
    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }

    /// Starts the command as the leader of a new process group. It does not outlive this thread.
    #[track_caller]
    pub fn spawn(mut self) -> Running {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let description = format!("{:?}", self.command);
        let sandbox = self.sandbox.unwrap_or_default();
        let log = sandbox.private().join(NEXT.fetch_add(1, Ordering::Relaxed).to_string());
        let create = |stream| File::create(log.with_extension(stream)).expect("a writable sandbox");
        sandbox.enter(&mut self.command);
        self.command.stdout(create("out")).stderr(create("err"));
        let began = Instant::now();
        let child = match self.command.spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot start {description}: {error}"),
        };
        let is_emulated = std::env::var_os("QEMU_LD_PREFIX").is_some();
        let limit = if is_emulated { EMULATOR_SLOWDOWN * self.limit } else { self.limit };
        Running { child, description, log, began, limit, sandbox }
    }
}

/// A command that reached its time limit.
pub struct Overdue {
    pub limit: Duration,
    account: String,
}

impl std::fmt::Display for Overdue {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "still running after {:?}: {}", self.limit, self.account)
    }
}

/// A command that has started. Dropping it kills the command.
pub struct Running {
    /// For its `stdin` and `try_wait`.
    pub child: Child,
    description: String,
    log: PathBuf,
    began: Instant,
    limit: Duration,
    sandbox: Sandbox,
}

impl Running {
    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    pub fn signal(&self, signal: i32) {
        send_signal(self.pid(), signal);
    }

    /// The standard output so far.
    pub fn stdout(&self) -> String {
        read_text(&self.log.with_extension("out"))
    }

    /// The standard error so far.
    pub fn stderr(&self) -> String {
        read_text(&self.log.with_extension("err"))
    }

    /// Waits until `text` has appeared on either stream.
    #[track_caller]
    pub fn await_output(&self, text: &str) {
        let seen = || self.stdout().contains(text) || self.stderr().contains(text);
        assert!(holds_by(self.began + self.limit, seen), "never saw {text:?}: {}", self.account());
    }

    /// Waits for the end. Panics if the time limit comes first.
    #[track_caller]
    pub fn wait(self) -> Outcome {
        match self.finish() {
            Ok(outcome) => outcome,
            Err(overdue) => panic!("{overdue}"),
        }
    }

    /// Waits for the end or the time limit. The end is noticed at once, so `elapsed` is exact.
    pub fn finish(mut self) -> Result<Outcome, Overdue> {
        let deadline = self.began + self.limit;
        await_exit(self.pid(), deadline);
        if !holds_by(deadline, || !matches!(self.child.try_wait(), Ok(None))) {
            return Err(Overdue { limit: self.limit, account: self.account() });
        }
        Ok(Outcome {
            elapsed: self.began.elapsed(),
            status: self.child.wait().expect("the child is ours"),
            stdout: self.stdout(),
            stderr: self.stderr(),
            description: self.description.clone(),
            sandbox: self.sandbox.clone(),
        })
    }

    fn account(&self) -> String {
        crate::outcome::account(&self.description, &self.stdout(), &self.stderr())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let status = self.child.try_wait().ok().flatten();
            let state = status.map_or("was still running".into(), |it| format!("had ended, {it}"));
            eprintln!("a job {state}: {}", self.account());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Waits until `condition` holds. Panics, naming `what`, after the default time limit.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_by(Instant::now() + DEFAULT_LIMIT, condition), "gave up waiting until {what}");
}

/// Sleeps until a child exits. May return early, as on a kernel without pidfds.
fn await_exit(pid: i32, deadline: Instant) {
    let milliseconds = deadline.saturating_duration_since(Instant::now()).as_millis() as i32;
    // SAFETY: the descriptor is opened and closed here, and poll gets one valid entry.
    unsafe {
        let fd = libc::syscall(libc::SYS_pidfd_open, pid, 0) as i32;
        if fd >= 0 {
            libc::poll(&mut libc::pollfd { fd, events: libc::POLLIN, revents: 0 }, 1, milliseconds);
            libc::close(fd);
        }
    }
}

fn holds_by(deadline: Instant, mut condition: impl FnMut() -> bool) -> bool {
    let mut pause = Duration::from_micros(500);
    while !condition() {
        if Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(10));
    }
    true
}

fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
