//! Daemons that die, launches that race, garbage, and other users.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use pmrt_c_tests::wait_until;

use super::{Machine, affinity, is_root};

const JOBS_REQUEST: &[u8] = b"pmrt\x02\0\0\0\x06\0\0\0\"Jobs\"";

/// Returns the process id of the daemon that got the signal.
fn signal_daemon(machine: &Machine, signal: i32) -> i32 {
    let mut pid = 0;
    wait_until("a daemon answers", || {
        pid = machine.count("pid") as i32;
        machine.sandbox.processes().contains(&pid)
    });
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(pid, signal) };
    pid
}

fn kill_daemon(machine: &Machine) {
    let pid = signal_daemon(machine, libc::SIGKILL);
    wait_until("another daemon answers", || ![0, pid].contains(&(machine.count("pid") as i32)));
}

fn connect(machine: &Machine) -> UnixStream {
    let stream = UnixStream::connect_addr(&machine.sandbox.daemon_address()).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream
}

/// Sends bytes, and returns what the daemon says before it hangs up, which it must.
fn last_words(mut stream: UnixStream, bytes: &[u8]) -> String {
    let (_, mut answer) = (stream.write_all(bytes), Vec::new());
    let end = stream.read_to_end(&mut answer).map_err(|error| error.kind());
    assert!(matches!(end, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{end:?}");
    String::from_utf8_lossy(&answer).into_owned()
}

/// Runs `action` in a thread that belongs to the user nobody.
fn as_another_user<T: Send>(action: impl FnOnce() -> T + Send) -> T {
    let in_disguise = || {
        // SAFETY: the raw call, unlike the C library's, changes this thread alone.
        assert_eq!(unsafe { libc::syscall(libc::SYS_setresuid, -1, 65534, -1) }, 0);
        action()
    };
    std::thread::scope(|scope| scope.spawn(in_disguise).join().unwrap())
}

#[test]
fn killing_the_daemon_amid_switches_loses_no_job() {
    let Some(machine) = Machine::new() else { return };
    let jobs = [
        machine.mpi("-n 2 --quantum 1", "traffic"),
        machine.plain("-n 2 --quantum 1", "spin"),
        machine.plain("-n 1 --quantum 1", "spin"),
    ];
    for _ in 0..10 {
        kill_daemon(&machine);
        wait_until("all jobs are back", || machine.count("jobs") == 3);
        machine.await_switches(3);
    }
    machine.finish(jobs);
}

#[test]
fn a_dead_daemon_leaves_nothing_stopped_or_confined() {
    let Some(machine) = Machine::new() else { return };
    let narrow = machine.plain("-n 1 --quantum 1000000", "spin");
    let wide = machine.plain("-n 2", "spin");
    let ranks = machine.await_ranks(&wide, "running");
    wait_until("it is confined", || ranks.iter().all(|&rank| affinity(rank).len() == 1));
    machine.steer("suspend", &wide);
    machine.steer("kill", &narrow);
    machine.await_ranks(&wide, "stopped");
    kill_daemon(&machine);
    machine.await_ranks(&wide, "running");
    assert!(ranks.iter().all(|&rank| affinity(rank) == machine.cpus));
    machine.finish([wide]);
}

#[test]
fn a_stopped_daemon_does_not_hold_a_job_for_ever() {
    let Some(machine) = Machine::new() else { return };
    let [first, held] = [(); 2].map(|()| machine.plain("-n 2 --quantum 1000000", "spin"));
    machine.await_ranks(&held, "stopped");
    signal_daemon(&machine, libc::SIGSTOP);
    machine.touch("stop");
    held.wait().succeeds().stderr_has("the daemon is stopped");
    machine.finish([first]);
}

#[test]
fn a_job_keeps_its_list_across_daemons() {
    let Some(machine) = Machine::new() else { return };
    let job = machine.plain("-n 1", "spin");
    machine.pmrt(&format!("move {} local", job.pid())).succeeds();
    kill_daemon(&machine);
    wait_until("the job is back", || machine.job(&job)["schedule"] == "local");
    machine.finish([job]);
}

#[test]
fn killing_a_pmrun_ends_its_stopped_ranks_and_frees_its_slots() {
    let Some(machine) = Machine::new() else { return };
    let [first, held, last] = [(); 3].map(|()| machine.plain("-n 2 --quantum 1000000", "spin"));
    let ranks = machine.await_ranks(&held, "stopped");
    for job in [held, first] {
        job.signal(libc::SIGKILL);
    }
    wait_until("they are gone", || !machine.sandbox.processes().iter().any(|p| ranks.contains(p)));
    machine.finish([last]);
}

#[test]
fn two_hundred_launches_race_to_start_one_daemon() {
    let Some(machine) = Machine::new() else { return };
    let script = r#"for i in $(seq 200); do ("$0" -n 2 true && echo done) & done; wait"#;
    let shell = pmrt_c_tests::Job::command("sh").args(["-c", script]).within(&machine.sandbox);
    let outcome = shell.arg(pmrt_c_tests::staged("bin/pmrun")).run();
    outcome.succeeds().stdout_is(&"done\n".repeat(200)).never_says("pmrun");
    wait_until("at most the daemon is left", || machine.sandbox.processes().len() <= 1);
}

#[test]
fn garbage_on_the_socket_drops_only_its_sender() {
    let Some(machine) = Machine::new() else { return };
    let jobs = [(); 2].map(|()| machine.mpi("-n 2", "traffic"));
    let daemon = machine.count("pid");
    let framed = |body: &str| {
        [b"pmrt\x02\0\0\0", &(body.len() as u32).to_le_bytes()[..], body.as_bytes()].concat()
    };
    let terms = r#"{"schedule":"gang","quantum_ms":1,"weight":1}"#;
    let root = jobs[0].pid();
    let join = format!(
        r#"{{"Join":{{"command":"","root":{root}0,"block":0,"cpus":[0],"terms":{terms}}}}}"#
    );
    for (garbage, cause) in [
        (vec![0xff; 1 << 20], "does not speak"),
        (b"pmrt\x07\0\0\0\0\0\0\0".to_vec(), "different version"),
        (b"pmrt\x02\0\0\0\xff\xff\xff\xff".to_vec(), "too long"),
        (framed(&"[".repeat(10_000)), "malformed"),
        (framed(&join), "not its own"),
    ] {
        let answer = last_words(connect(&machine), &garbage);
        assert!(answer.contains(cause), "{answer:?} does not say {cause:?}");
    }

    // One client stalls in mid-message, and another asks without ever listening.
    let (mut silent, mut deaf) = (connect(&machine), connect(&machine));
    silent.write_all(&JOBS_REQUEST[..14]).unwrap();
    deaf.set_nonblocking(true).unwrap();
    while deaf.write(&JOBS_REQUEST.repeat(100)).is_ok() {}
    machine.await_switches(6);
    assert_eq!((machine.count("pid"), machine.count("jobs")), (daemon, 2));
    machine.finish(jobs);
}

#[test]
fn garbage_in_a_control_block_drops_only_that_job() {
    let Some(machine) = Machine::new() else { return };
    let (vandal, other) = (machine.plain("-n 2", "scribbles"), machine.mpi("-n 2", "traffic"));
    machine.touch("scribble");
    vandal.await_output("overwritten its control block");
    assert!(machine.job(&vandal).is_null() && !machine.job(&other).is_null());
    machine.finish([other]);
    vandal.wait().succeeds();
}

#[test]
fn another_user_gets_no_answer() {
    let Some(machine) = Machine::new().filter(|_| is_root()) else { return };
    let job = machine.plain("-n 1", "spin");
    let address = machine.sandbox.daemon_address();
    let stranger = as_another_user(|| UnixStream::connect_addr(&address).unwrap());
    let request = [JOBS_REQUEST, b"!"].concat();
    assert!(last_words(connect(&machine), &request).contains("spin"));
    assert_eq!(last_words(stranger, &request), "");
    machine.finish([job]);
}

#[test]
fn a_socket_of_another_user_is_told_nothing_and_the_job_runs() {
    let Some(machine) = Machine::new().filter(|_| is_root()) else { return };
    let address = machine.sandbox.daemon_address();
    let squatter = as_another_user(|| UnixListener::bind_addr(&address).unwrap());
    let outcome = machine.pmrun("-n 2 echo hello").run();
    outcome.succeeds().stdout_is("hello\nhello\n").stderr_has("another user");
    assert_eq!(outcome.stderr.lines().count(), 1);
    assert_eq!(last_words(squatter.accept().unwrap().0, b""), "");
}
