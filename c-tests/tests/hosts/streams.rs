//! Ranks on other hosts behave as those at home do: words, streams, signals and statuses.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;

use pmrt_c_tests::{Job, Sandbox, wait_until};

use super::{pmrun_on_loopback, program};

fn shell(sandbox: &Sandbox, flags: &[&str], script: &str) -> Job {
    pmrun_on_loopback(sandbox).args(flags).args(["sh", "-c", script, "sh"])
}

#[test]
fn words_variables_and_the_directory_arrive_unchanged() {
    let sandbox = Sandbox::new();
    let word = OsStr::from_bytes(b"a 'b' \"c\" $(touch x) \\ \n\xff *");
    let script = r#"printf '%s|%s|%s|%s|%s' "$1" "$2" "$INHERITED" "$SET" "$(pwd -P)" >out"#;
    let job = shell(&sandbox, &["-H", "p", "-x", "SET=`1`"], script);
    job.env("INHERITED", word).args([word, OsStr::new("")]).run().succeeds();
    let (word, directory) = (word.as_bytes(), sandbox.directory().canonicalize().unwrap());
    let expected = [word, b"", word, b"`1`", directory.as_os_str().as_bytes()].join(&b'|');
    assert_eq!(fs::read(directory.join("out")).unwrap(), expected);
    assert!(!directory.join("x").exists());
}

#[test]
fn input_reaches_its_readers_and_output_comes_back_whole() {
    let sandbox = Sandbox::new();
    let text: String = (0..150_000).map(|number| format!("{number}\n")).collect();
    let path = sandbox.directory().join("input");
    fs::write(&path, &text).unwrap();
    let fed = |flags: &[&str], script| {
        shell(&sandbox, flags, script).stdin(File::open(&path).unwrap()).run()
    };
    fed(&["-H", "p,q"], "cat").succeeds().stdout_is(&text);
    let outcome = fed(&["-H", "p,localhost,q", "--stdin", "all", "-l"], "wc -l >&2");
    let mut lines: Vec<_> = outcome.succeeds().stderr.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["[0] 150000", "[1] 150000", "[2] 150000"]);
    fed(&["-H", "p"], "true").succeeds();
}

#[test]
fn a_reader_that_leaves_ends_the_writers() {
    let sandbox = Sandbox::new();
    let mut words = Vec::new();
    let pmrun = pmrun_on_loopback(&sandbox).args(["-H", "p", "yes"]).configure(|command| {
        words.extend(
            [command.get_program()].into_iter().chain(command.get_args()).map(OsStr::to_owned),
        );
    });
    drop(pmrun);
    let pipeline = Job::command("sh").args(["-c", r#""$@" | head -n 1"#, "sh"]).args(words);
    pipeline.env("PMRT_IFACE", "lo").within(&sandbox).run().succeeds().stdout_is("y\n");
}

#[test]
fn the_first_failure_gives_the_status_and_names_its_host() {
    let sandbox = Sandbox::new();
    for (ending, status, text) in [
        ("abort", 7, "rank 2 aborted the job with code 7 (on q)"),
        ("crash", 137, "rank 2 was killed by signal 9 (SIGKILL) (on q)"),
        ("exit", 3, "rank 2 exited with status 3 before MPI_Finalize (on q)"),
    ] {
        let pmrun = pmrun_on_loopback(&sandbox).args(["-H", "localhost,p,q"]);
        let outcome = pmrun.arg(program("endings")).arg(ending).run();
        outcome.exits_with(status).stdout_is("last words\n").stderr_has(text);
    }
}

#[test]
fn signals_reach_the_other_hosts() {
    let sandbox = Sandbox::new();
    // A shell that waits in `vfork` for a stopped child never shows as stopped. A subshell is forked.
    let script = "trap 'echo usr1' USR1; trap 'echo int; exit' INT; echo $$ ready; \
                  while :; do (sleep 0.05); done";
    let job = shell(&sandbox, &["-H", "p"], script).env("PMRT_HOST_TIMEOUT", "2").spawn();
    job.await_output("ready");
    let stat = format!("/proc/{}/stat", job.stdout().split(' ').next().unwrap());
    let is_stopped = || fs::read_to_string(&stat).unwrap().contains(") T ");
    job.signal(libc::SIGUSR1);
    job.await_output("usr1");

    job.signal(libc::SIGTSTP);
    wait_until("the rank has stopped", is_stopped);
    // Longer than a host may be silent.
    std::thread::sleep(std::time::Duration::from_secs(3));
    job.signal(libc::SIGCONT);
    wait_until("the rank goes on", || !is_stopped());

    job.signal(libc::SIGINT);
    job.wait().exits_with(130).stdout_has("int");
}
