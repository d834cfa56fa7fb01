//! `pmrt ps`, `top`, `kill`, `suspend`, `resume`, `move` and `daemon`, and job control.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;

use pmrt_c_tests::{Job, wait_until};
use serde_json::json;

use super::{Machine, is_stopped};

#[test]
fn without_a_daemon_nothing_is_listed_and_none_is_started() {
    let Some(machine) = Machine::new() else { return };
    machine.pmrt("ps --json").succeeds().stdout_is("[]\n");
    machine.pmrt("top").succeeds().stdout_has("SLOTS");
    machine.pmrt("kill 1").fails().stderr_has("there is no job 1");
    machine.pmrt("daemon stop").succeeds();
    machine.pmrt("daemon status").fails().stdout_has("no daemon");
    assert_eq!(machine.sandbox.processes(), [0; 0]);
}

#[test]
fn ps_shows_a_job_as_it_was_started() {
    let Some(machine) = Machine::new() else { return };
    let flags = "-n 20 --quantum 7 --weight 2 sh -c";
    let job = machine.start(machine.pmrun(flags).arg("exec sleep 100\n#\t\x1b[31m"));
    let ranks = machine.await_ranks(&job, "sleeping");
    machine.await_state(&job, "idle");
    let shown = machine.job(&job);
    assert_eq!(shown["command"], "sh -c exec sleep 100\n#\t\x1b[31m");
    assert_eq!(
        json!([shown["schedule"], shown["quantum_ms"], shown["weight"]]),
        json!(["gang", 7, 2])
    );
    assert!(
        ranks.len() == 20 && ranks.iter().all(|rank| machine.sandbox.processes().contains(rank))
    );
    machine.pmrt("ps").stdout_has(r"sleep 100\n#\t\u{1b}[31m").stdout_has("ranks 0-19");
}

#[test]
fn mistakes_are_named() {
    let Some(machine) = Machine::new() else { return };
    machine.pmrt("daemon start").succeeds();
    for (command, cause) in [
        ("suspend 1", "there is no job 1"),
        ("ps 1", "there is no job 1"),
        ("resume abc", "'abc' is not a job id"),
        ("kill", "<JOB>"),
        ("move 1 fast", "gang, batch, local"),
        ("ps --jsno", "did you mean '--json'"),
        ("daemon begin", "'begin'"),
        ("daemon start --sequential-share 100", "from 0 to 99"),
        ("daemon start --sequential-share", "a value is required"),
        ("daemon serve", "pmrt daemon start"),
        ("run --quantum 0 true", "--quantum: '0' is not"),
        ("run --weight -1 true", "--weight: '-1' is not"),
        ("run --schedule fifo true", "--schedule: 'fifo' is not"),
    ] {
        machine.pmrt(command).fails().stderr_has(cause);
    }
}

#[test]
fn suspend_stops_sleepers_too_and_resume_lets_them_go_on() {
    let Some(machine) = Machine::new() else { return };
    let (sleeper, mpi) = (machine.plain("-n 2", "wakes"), machine.mpi("-n 2", "traffic"));
    machine.await_ranks(&sleeper, "sleeping");
    mpi.await_output("started");
    for job in [&sleeper, &mpi] {
        machine.steer("suspend", job);
        assert_eq!(machine.job(job)["state"], "suspended");
        machine.await_ranks(job, "stopped");
    }
    machine.touch("wake");
    machine.pmrt(&format!("resume {} {}", sleeper.pid(), mpi.pid())).succeeds();
    machine.finish([sleeper, mpi]);
}

#[test]
fn ctrl_z_suspends_and_either_fg_or_resume_releases() {
    let Some(machine) = Machine::new() else { return };
    let (job, other) = (machine.mpi("-n 2", "traffic"), machine.plain("-n 2", "spin"));
    job.await_output("started");
    for by_the_shell in [true, false] {
        job.signal(libc::SIGTSTP);
        wait_until("pmrun is stopped", || is_stopped(job.pid()));
        machine.await_state(&job, "suspended");
        machine.await_ranks(&job, "stopped");
        if by_the_shell {
            job.signal(libc::SIGCONT)
        } else {
            machine.steer("resume", &job)
        }
        machine.await_ranks(&job, "running");
    }
    machine.finish([job, other]);
}

#[test]
fn kill_ends_a_job_that_is_running_suspended_or_stopped_by_ctrl_z() {
    let Some(machine) = Machine::new() else { return };
    let jobs = [(); 3].map(|()| machine.plain("-n 2", "spin"));
    machine.steer("suspend", &jobs[1]);
    jobs[2].signal(libc::SIGTSTP);
    wait_until("pmrun is stopped", || is_stopped(jobs[2].pid()));
    for job in jobs {
        machine.steer("kill", &job);
        job.wait().exits_with(128 + libc::SIGTERM);
    }
    assert_eq!(machine.json("ps"), json!([]));
}

#[test]
fn the_daemon_leaves_when_idle_unless_it_was_started_by_hand() {
    let Some((kept, passing)) = Machine::new().zip(Machine::new()) else { return };
    kept.pmrt("daemon start").succeeds();
    kept.pmrun("-n 1 true").run().succeeds();
    let job = passing.plain("-n 1", "wakes");
    let daemon = passing.count("pid") as i32;
    assert!(passing.sandbox.processes().contains(&daemon));
    passing.touch("wake");
    passing.finish([job]);
    wait_until("the daemon has left", || !passing.sandbox.processes().contains(&daemon));
    kept.pmrt("daemon status").succeeds();
    kept.pmrt("daemon stop").succeeds();
    assert_eq!(kept.sandbox.processes(), [0; 0]);
}

#[test]
fn stopping_the_daemon_frees_its_jobs_with_one_warning() {
    let Some(machine) = Machine::new() else { return };
    let jobs = [(); 2].map(|()| machine.plain("-n 2 --quantum 1000000", "spin"));
    machine.await_ranks(&jobs[1], "stopped");
    machine.pmrt("daemon stop").succeeds();
    machine.touch("stop");
    for job in jobs {
        assert_eq!(job.wait().succeeds().stderr.matches("runs unscheduled").count(), 1);
    }
    machine.pmrt("daemon status").fails();
}

#[test]
fn top_shows_what_a_job_and_its_children_use() {
    let Some(machine) = Machine::new() else { return };
    let script =
        "hoard=$(head -c 30000000 /dev/zero | tr '\\0' x); (while :; do :; done); echo $hoard";
    let _job = machine.pmrun("-n 1 sh -c").arg(script).spawn();
    wait_until("the child's time and both copies of the memory count", || {
        let top = machine.json("top");
        let job = top.get(0).unwrap_or(&top);
        job["cpu_s"].as_f64() > Some(1.0) && job["memory_bytes"].as_u64() > Some(60_000_000)
    });
    wait_until("top shows them", || {
        let view = machine.pmrt("top").succeeds().stdout.clone();
        let [headings, cells] = [0, 1].map(|nth| view.lines().nth(nth).unwrap());
        let cell = |heading| &cells[headings.find(heading).unwrap()..];
        let percent: u32 = cell("%CPU").split(' ').next().unwrap().parse().unwrap();
        percent > 0 && cell("MEMORY").split(' ').nth(1) == Some("MiB")
    });
}

#[test]
fn the_daemon_logs_its_decisions_and_keeps_no_reader_waiting() {
    let Some(machine) = Machine::new() else { return };
    let logged = |job: Job| job.within(&machine.sandbox).env("PMRT_LOG", "sched=debug");
    // The daemon stays, so `cat` ends only if it lets go of the pipe.
    let piped = Job::command("sh").args(["-c", r#""$0" daemon start 2>&1 | cat"#]);
    let outcome = logged(piped.arg(pmrt_c_tests::staged("bin/pmrt"))).run();
    outcome.succeeds().stdout_has(" INFO sched: started by process");
    machine.pmrt("daemon stop").succeeds();

    logged(Job::tool("pmrt").args(["daemon", "start"]))
        .env("PMRT_LOG_DIR", "logs")
        .run()
        .succeeds();
    let file = format!("logs/daemon.{}.log", machine.count("pid"));
    let jobs = [(); 2].map(|()| machine.plain("-n 2", "spin"));
    machine.pmrt("suspend 1").fails();
    wait_until("a switch and a refusal are logged", || {
        let log = std::fs::read_to_string(machine.sandbox.directory().join(&file)).unwrap();
        log.contains(&format!("switch: job {} is now Held", jobs[1].pid()))
            && log.contains("WARN sched: refused a request: there is no job 1")
    });
    machine.finish(jobs);
}

#[test]
fn top_draws_slots_on_a_terminal_until_q_is_pressed() {
    let Some(machine) = Machine::new() else { return };
    let jobs = [(); 2].map(|()| machine.plain("-n 2", "spin"));
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: the call fills the two descriptors, which are then ours alone.
    let (mut terminal, device) = unsafe {
        let (name, settings, size) = (std::ptr::null_mut(), std::ptr::null(), std::ptr::null());
        assert_eq!(libc::openpty(&mut ours, &mut theirs, name, settings, size), 0);
        libc::fcntl(ours, libc::F_SETFL, libc::O_NONBLOCK);
        (File::from_raw_fd(ours), File::from_raw_fd(theirs))
    };
    let shell = Job::command("sh").args(["-c", r#"exec "$0" top >&0"#]);
    let top =
        shell.arg(pmrt_c_tests::staged("bin/pmrt")).stdin(device).within(&machine.sandbox).spawn();
    let mut screen = Vec::new();
    let mut await_text = |mut terminal: &File, text: &str| {
        wait_until(&format!("top shows {text:?}"), || {
            let _ = terminal.read_to_end(&mut screen);
            String::from_utf8_lossy(&screen).contains(text)
        });
    };
    await_text(&terminal, "#..#");
    terminal.write_all(b"q").unwrap();
    await_text(&terminal, "\x1b[?1049l");
    top.wait().succeeds();
    machine.finish(jobs);
}
