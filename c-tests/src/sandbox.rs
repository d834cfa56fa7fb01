//! A scratch directory and a pmrt instance that one test has to itself.
//!
//! Whatever starts in a sandbox inherits a mark in its environment. That finds descendants that
//! left their process group or lost their parent, and never finds anybody else's process.

use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

const MARK: &str = "TEST_SANDBOX";

/// Dropping the last clone kills the sandbox's processes and removes its directory.
#[derive(Clone)]
pub struct Sandbox(Arc<Place>);

struct Place {
    name: String,
    directory: PathBuf,
}

impl Default for Sandbox {
    fn default() -> Sandbox {
        Sandbox::new()
    }
}

impl Sandbox {
    pub fn new() -> Sandbox {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let salt = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_micros();
        let serial = NEXT.fetch_add(1, Ordering::Relaxed);
        let name = format!("test-{}-{serial}-{salt:x}", std::process::id());
        let directory = std::env::temp_dir().join(format!("pmrt-{name}"));
        fs::create_dir_all(directory.join("work")).expect("the temporary directory is writable");
        Sandbox(Arc::new(Place { name, directory }))
    }

    /// The value of `PMRT_INSTANCE` in here.
    pub fn instance(&self) -> &str {
        &self.0.name
    }

    /// Where the daemon of this sandbox listens.
    pub fn daemon_address(&self) -> SocketAddr {
        let processes = fs::metadata("/proc/self/ns/pid").expect("/proc is mounted").ino();
        // SAFETY: the call takes nothing.
        let name = format!("pmrt/{}/{processes}/{}", unsafe { libc::geteuid() }, self.instance());
        SocketAddr::from_abstract_name(name).expect("the name is short")
    }

    /// The working directory of what runs here; empty at first.
    pub fn directory(&self) -> PathBuf {
        self.0.directory.join("work")
    }

    /// Makes a command of the caller's own run in here.
    pub fn enter(&self, command: &mut Command) {
        command.env(MARK, &self.0.name).env("PMRT_INSTANCE", &self.0.name);
        command.env("XDG_STATE_HOME", self.directory().join(".state"));
        command.current_dir(self.directory());
    }

    /// The live processes that were started in here, the instance's daemon included.
    pub fn processes(&self) -> Vec<i32> {
        self.0.processes()
    }

    /// Kills one of [`Sandbox::processes`], unless it has ended.
    pub fn kill(&self, pid: i32) {
        if self.processes().contains(&pid) {
            send_signal(pid, libc::SIGKILL);
        }
    }

    /// A directory for the harness's own files.
    pub(crate) fn private(&self) -> &Path {
        &self.0.directory
    }
}

impl Place {
    fn processes(&self) -> Vec<i32> {
        let mark = format!("{MARK}={}", self.name);
        let marked = |pid: &i32| {
            let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            environment.split(|&byte| byte == 0).any(|entry| entry == mark.as_bytes())
        };
        let entries = fs::read_dir("/proc").expect("/proc is mounted").flatten();
        entries
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .filter(marked)
            .collect()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        // A process may fork between the scan and the signal, so scan until none is left.
        for _ in 0..500 {
            let left = self.processes();
            if left.is_empty() {
                break;
            }
            left.into_iter().for_each(|pid| send_signal(pid, libc::SIGKILL));
            std::thread::sleep(Duration::from_millis(2));
        }
        let _ = fs::remove_dir_all(&self.directory);
    }
}

pub(crate) fn send_signal(pid: i32, signal: i32) {
    // SAFETY: kill touches no memory of ours.
    unsafe { libc::kill(pid, signal) };
}
