//! Who runs when, and what the others notice of it.

use std::time::Duration;

use pmrt_c_tests::{Running, staged, wait_until};

use super::{Machine, affinity, find, is_root, plain_program, status_of};

/// Of the last two seconds, the part in which the job had a slot. `None` for a younger job.
fn share_of(machine: &Machine, job: &Running) -> Option<f64> {
    let slots = find(&machine.json("top"), job)["slots"].as_array()?.clone();
    let whole = slots.iter().filter(|&slot| slot == "whole").count();
    (!slots[0].is_null()).then(|| whole as f64 / slots.len() as f64)
}

fn await_side_by_side(machine: &Machine, a: &Running, b: &Running) {
    wait_until("each job runs on a CPU of its own", || {
        let listing = machine.json("ps");
        let [a, b] = [a, b].map(|job| find(&listing, job)["cpus"].as_array().cloned().unwrap());
        a.len() == 1 && b.len() == 1 && a != b
    });
}

#[test]
fn no_message_suffers_from_switching_every_millisecond() {
    let Some(machine) = Machine::new() else { return };
    let jobs = [2, 3, 5].map(|ranks| machine.mpi(&format!("-n {ranks} --quantum 1"), "traffic"));
    jobs.iter().for_each(|job| job.await_output("started"));
    machine.await_switches(1000);
    machine.finish(jobs);
}

#[test]
fn ranks_that_communicate_park_and_others_are_stopped() {
    let Some(machine) = Machine::new() else { return };
    let (mpi, plain) = (machine.mpi("-n 2", "traffic"), machine.plain("-n 2", "spin"));
    machine.await_ranks(&mpi, "parked");
    machine.await_ranks(&plain, "stopped");
    machine.await_ranks(&plain, "running");
    machine.finish([mpi, plain]);
}

#[test]
fn a_process_behind_a_wrapper_and_in_its_own_session_is_switched() {
    let Some(machine) = Machine::new() else { return };
    let script = r#"setsid "$0" spin & echo $!; wait $!"#;
    let wrapped = machine.start(machine.pmrun("-n 1 sh -c").arg(script).arg(plain_program()));
    let other = machine.plain("-n 2 --schedule batch", "spin");
    wait_until("the grandchild is stopped", || {
        wrapped.stdout().lines().filter_map(|line| line.parse().ok()).any(super::is_stopped)
    });
    machine.finish([wrapped, other]);
}

#[test]
fn a_job_alone_is_left_alone_and_does_not_wake_the_daemon() {
    let Some(machine) = Machine::new() else { return };
    let job = machine.plain("-n 3 --quantum 1", "undisturbed");
    let daemon = machine.count("pid") as i32;
    wait_until("the daemon sleeps through half a second", || {
        let before = status_of(daemon, "voluntary_ctxt_switches");
        std::thread::sleep(Duration::from_millis(500));
        !before.is_empty() && status_of(daemon, "voluntary_ctxt_switches") == before
    });
    assert_eq!(machine.count("switches"), 0);
    machine.finish([job]);
}

#[test]
fn jobs_that_fit_run_side_by_side_undisturbed() {
    let Some(machine) = Machine::new() else { return };
    let [a, b] = [(); 2].map(|()| machine.plain("-n 1 --quantum 1", "undisturbed"));
    await_side_by_side(&machine, &a, &b);
    wait_until("two seconds have passed", || share_of(&machine, &b).is_some());
    assert_eq!(machine.count("switches"), 0);
    machine.finish([a, b]);
}

#[test]
fn jobs_bound_to_the_same_cpu_take_turns() {
    let Some(machine) = Machine::new() else { return };
    let flags = format!("-n 1 --bind-to user:{}", machine.cpus[1]);
    let jobs = [(); 2].map(|()| machine.plain(&flags, "spin"));
    machine.await_switches(4);
    let rank = machine.await_ranks(&jobs[0], "running")[0];
    assert_eq!(affinity(rank), [machine.cpus[1]]);
    machine.finish(jobs);
}

#[test]
fn serial_phases_share_the_machine_and_get_it_back() {
    let Some(machine) = Machine::new() else { return };
    let [a, b] = [(); 2].map(|()| machine.mpi("-n 2", "serial_phase traffic"));
    await_side_by_side(&machine, &a, &b);
    machine.touch("parallel");
    for job in [&a, &b] {
        wait_until("it has both CPUs", || {
            machine.job(job)["cpus"] == serde_json::json!(machine.cpus)
        });
    }
    machine.await_switches(4);
    machine.finish([a, b]);
}

#[test]
fn a_wide_job_is_confined_to_the_spare_cpu_only_while_it_shares() {
    let Some(machine) = Machine::new() else { return };
    let wide = machine.plain("-n 2", "spin");
    let ranks = machine.await_ranks(&wide, "running");
    let narrow = machine.plain("-n 1", "spin");
    wait_until("it is confined", || ranks.iter().all(|&rank| affinity(rank).len() == 1));
    machine.steer("kill", &narrow);
    wait_until("it is free again", || ranks.iter().all(|&rank| affinity(rank) == machine.cpus));
    machine.finish([wide]);
}

#[test]
fn a_sleeping_job_takes_no_slots_until_it_wakes() {
    let Some(machine) = Machine::new() else { return };
    let (sleeper, busy) = (machine.plain("-n 2", "wakes"), machine.plain("-n 2", "spin"));
    machine.await_state(&sleeper, "idle");
    wait_until("the other has the slots", || share_of(&machine, &busy) > Some(0.9));
    machine.touch("wake");
    machine.await_ranks(&busy, "stopped");
    machine.finish([sleeper, busy]);
}

#[test]
fn a_sleeping_rank_of_a_held_job_gets_no_signal() {
    let Some(machine) = Machine::new() else { return };
    let mixed = machine.plain("-n 3 --quantum 10", "polls");
    mixed.await_output("started\nstarted\nstarted");
    let other = machine.plain("-n 2 --quantum 10 --schedule batch", "spin");
    machine.await_switches(100);
    assert!(machine.count("signals") > 0);
    machine.finish([mixed, other]);
}

#[test]
fn threads_in_system_calls_notice_no_switch() {
    let Some(machine) = Machine::new() else { return };
    let threaded = machine.plain("-n 2 --quantum 10", "threads-wait");
    let other = machine.plain("-n 2 --quantum 10 --schedule batch", "spin");
    machine.await_switches(100);
    if is_root() {
        // The thread that computes never sleeps, so each of these is a stop after which it went on.
        let stops = |rank| status_of(rank, "voluntary_ctxt_switches").parse().unwrap_or(0);
        for rank in machine.await_ranks(&threaded, "running") {
            let goal: u64 = stops(rank) + 3;
            wait_until("it has been stopped a few times", || stops(rank) >= goal);
        }
    }
    machine.finish([threaded, other]);
}

#[test]
fn a_thread_born_between_two_switches_notices_none() {
    let Some(machine) = Machine::new() else { return };
    let threaded = machine.plain("-n 2 --quantum 10", "thread-comes-late");
    let other = machine.plain("-n 2 --quantum 10 --schedule batch", "spin");
    machine.await_switches(100);
    assert!(machine.count("signals") > 0);
    machine.finish([threaded, other]);
}

#[test]
fn threads_that_are_held_singly_outlive_the_daemon_and_can_be_killed() {
    let Some(machine) = Machine::new().filter(|_| is_root()) else { return };
    let threaded = machine.plain("-n 2", "threads-wait");
    let other = machine.plain("-n 2 --quantum 3000 --schedule batch", "spin");
    let ranks = machine.await_ranks(&threaded, "stopped");
    let tracer = status_of(ranks[0], "TracerPid");
    machine.sandbox.kill(machine.count("pid") as i32);
    wait_until("the old daemon has let go", || status_of(ranks[0], "TracerPid") != tracer);
    machine
        .await_ranks(&threaded, "stopped")
        .into_iter()
        .for_each(|rank| machine.sandbox.kill(rank));
    threaded.wait().fails().stderr_has("signal 9");
    machine.finish([other]);
}

#[test]
fn a_gang_stops_with_a_rank_that_a_debugger_holds() {
    let Some(machine) = Machine::new() else { return };
    let (debugged, other) = (machine.plain("-n 2", "spin"), machine.plain("-n 2", "spin"));
    let ranks = machine.await_ranks(&debugged, "running");
    // SAFETY: these requests take no pointer.
    let trace = |request| assert_eq!(unsafe { libc::ptrace(request, ranks[0], 0usize, 0usize) }, 0);
    trace(libc::PTRACE_SEIZE);
    trace(libc::PTRACE_INTERRUPT);
    machine.await_state(&debugged, "checking");
    wait_until("the other has the slots", || share_of(&machine, &other) > Some(0.9));
    assert!(super::is_stopped(ranks[1]));
    trace(libc::PTRACE_DETACH);
    machine.await_ranks(&debugged, "running");
    machine.finish([debugged, other]);
}

#[test]
fn a_job_with_its_own_debuggers_is_skipped_but_not_held() {
    let Some(machine) = Machine::new() else { return };
    let debugged = machine.plain("-n 2", "debugs");
    machine.await_state(&debugged, "checking");
    let other = machine.plain("-n 2", "spin");
    wait_until("the other has the slots", || share_of(&machine, &other) > Some(0.9));
    assert_eq!(machine.job(&debugged)["state"], "checking");
    machine.touch("continue");
    machine.await_switches(6);
    machine.finish([debugged, other]);
}

#[test]
fn weights_divide_the_slots() {
    let Some(machine) = Machine::new() else { return };
    let (heavy, light) = (machine.plain("-n 2 --weight 3", "spin"), machine.plain("-n 2", "spin"));
    let near = |job, due: f64| share_of(&machine, job).is_some_and(|s| (s - due).abs() < 0.08);
    wait_until("the shares are 3 to 1", || near(&heavy, 0.75) && near(&light, 0.25));
    machine.finish([heavy, light]);
}

#[test]
fn dummy_slots_hold_even_a_job_that_is_alone() {
    let Some(machine) = Machine::new() else { return };
    machine.pmrt("daemon start --sequential-share 40").succeeds().stdout_has("40%");
    let job = machine.plain("-n 2", "spin");
    machine.await_ranks(&job, "stopped");
    wait_until("it has the rest", || {
        share_of(&machine, &job).is_some_and(|s| (s - 0.6).abs() < 0.08)
    });
    machine.finish([job]);
}

#[test]
fn a_batch_job_has_no_company_and_a_local_job_no_turns() {
    let Some(machine) = Machine::new() else { return };
    let local = machine.plain("-n 2 --schedule local", "undisturbed");
    let (batch, gang) =
        (machine.plain("-n 1 --schedule batch", "spin"), machine.plain("-n 1", "spin"));
    machine.await_ranks(&gang, "stopped");
    machine.await_ranks(&batch, "stopped");
    machine.pmrt(&format!("move {} gang", batch.pid())).succeeds();
    await_side_by_side(&machine, &batch, &gang);
    machine.finish([local, batch, gang]);
}

#[test]
fn lists_have_priorities_where_they_may_be_raised() {
    // SAFETY: the call takes no pointer.
    let nice = |pid: i32| unsafe { libc::getpriority(libc::PRIO_PROCESS, pid as u32) };
    let Some(machine) = Machine::new().filter(|_| is_root() && nice(0) == 0) else { return };
    if !machine.pmrun("-n 1 --schedule local nice -n -1 true").run().stderr.is_empty() {
        return pmrt_c_tests::skipped("needs the right to raise priorities: run as root");
    }
    let job = machine.plain("-n 1", "spin");
    let rank = machine.await_ranks(&job, "running")[0];
    assert_eq!(nice(rank), -5);
    for (list, expected) in [("batch", -15), ("local", 0), ("gang", -5)] {
        machine.pmrt(&format!("move {} {list}", job.pid())).succeeds();
        assert_eq!((nice(rank), &machine.job(&job)["schedule"]), (expected, &list.into()));
    }
    machine.finish([job]);
}

#[test]
fn a_nested_job_is_scheduled_as_its_own_and_suspended_with_the_outer_one() {
    let Some(machine) = Machine::new() else { return };
    let inner = |job: pmrt_c_tests::Job| job.arg(staged("bin/pmrun")).args(["-n", "2"]);
    let outer = machine.start(inner(machine.pmrun("-n 1")).arg(plain_program()).arg("spin"));
    let other = machine.plain("-n 2", "spin");
    machine.await_state(&outer, "idle");
    machine.await_switches(6);
    let suspended = || machine.pmrt("ps").stdout.matches("suspended").count();
    machine.steer("suspend", &outer);
    assert_eq!(suspended(), 2);
    machine.steer("resume", &outer);
    assert_eq!(suspended(), 0);
    machine.finish([outer, other]);
}
