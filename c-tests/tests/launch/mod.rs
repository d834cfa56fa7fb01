//! `pmrun`, the compiler wrappers and the installed tree, as their users meet them.

mod building;
mod endings;
mod flags;
mod grace;
mod input;
mod manual;
mod own_mpi;
mod streams;
mod surroundings;
pub mod terminal;

use std::fs;
use std::path::{Path, PathBuf};

use pmrt_c_tests::{Job, Sandbox, Source, Toolchain, repository, staged, tree, wait_until};

/// `pmrun` with these flags, which hold no quoted spaces.
fn pmrun(flags: &str) -> Job {
    Job::tool("pmrun").args(flags.split_whitespace())
}

/// Ranks that run `script`.
fn ranks(flags: &str, script: &str) -> Job {
    pmrun(flags).args(["sh", "-c", script])
}

/// A script of the user's, with our commands first in its PATH.
fn shell(script: &str) -> Job {
    Job::command("sh").args(["-c", script]).env("PATH", path_with(&staged("bin")))
}

/// Flags for a job with `count` ranks here, and for one whose ranks are all on other hosts. Those are this
/// machine under other names.
fn placements(count: usize) -> [String; 2] {
    let hosts: Vec<_> = (0..count).map(|host| format!("h{host}")).collect();
    let agent = repository("c-tests/programs/launch/agent.sh");
    let far = format!("--iface lo --launch-agent {} -H {}", agent.display(), hosts.join(","));
    [format!("-n {count}"), far]
}

fn path_with(directory: &Path) -> String {
    format!("{}:{}", directory.display(), std::env::var("PATH").unwrap_or_default())
}

fn program(name: &str) -> PathBuf {
    Source::new(&format!("launch/{name}")).build(Toolchain::Pmrt)
}

/// A copy of the staged tree, under `name` in the sandbox.
fn moved_tree(sandbox: &Sandbox, name: &str) -> PathBuf {
    let prefix = sandbox.directory().join(name);
    fs::create_dir_all(&prefix).unwrap();
    let parts = ["bin", "lib", "include"].map(|part| tree().join(part));
    Job::command("cp").arg("-a").args(parts).arg(&prefix).run().succeeds();
    prefix
}

/// Waits until nothing of the sandbox's jobs lives. Their daemon is no part of them.
#[track_caller]
fn await_no_survivor(sandbox: &Sandbox) {
    let is_daemon = |pid: &i32| {
        fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "pmrt-daemon\n")
    };
    wait_until("no process is left", || sandbox.processes().iter().all(is_daemon));
}
