//! Distributed shared memory: on real memory, under each transport, and across hosts.

use std::fs;
use std::path::PathBuf;

use pmrt_c_tests::{Job, Network, Outcome, Sandbox, Source, Toolchain, installed, staged};

const DEADLOCK: i32 = 35;
const SEGMENTATION_FAULT: i32 = 128 + libc::SIGSEGV;
const ONE_HOST: &str = "-n 3";
const UDP: &str = "-n 3 --transport udp";
const TCP: &str = "-n 2 --transport tcp";
/// Hosts that are this machine under other names.
const HOSTS: &str = "-H a:2,b:2";

fn program(name: &str) -> PathBuf {
    Source::new(&format!("sms/{name}")).build(Toolchain::Pmrt)
}

fn pmrun(flags: &str) -> Job {
    let job = Job::tool("pmrun").args(flags.split(' '));
    match flags.starts_with("-H") {
        true => job.env("PMRT_IFACE", "lo").args(["--launch-agent", r#"sh -c '/bin/sh -c "$*"'"#]),
        false => job,
    }
}

fn run(flags: &str, name: &str, arguments: &str) -> Outcome {
    pmrun(flags).arg(program(name)).args(arguments.split_whitespace()).run()
}

#[test]
fn memory_is_shared_wherever_the_processes_are() {
    Job::command(program("sharing")).run().succeeds();
    for flags in [ONE_HOST, UDP, TCP, HOSTS, "-H a:1,b:2,c:1"] {
        run(flags, "sharing", "").succeeds();
    }
}

#[test]
fn the_protocol_sends_only_what_is_needed() {
    let cases = "retaking_sends_nothing an_acquire_brings_only_its_updates diffs_are_by_the_item \
                 unused_pages_are_dropped pages_go_to_their_only_writer a_placed_lock_starts_at_its_manager";
    for flags in [UDP, TCP] {
        run(flags, "economy", cases).succeeds();
    }
}

#[test]
#[ignore = "it takes a minute and 5 GiB; `make test-sms` runs it"]
fn it_lasts_a_million_locks_and_two_gibibytes() {
    for flags in ["-n 2", "-n 2 --transport udp"] {
        let cases = ["a_million_lock_operations", "two_gibibytes"];
        pmrun(flags).arg(program("economy")).args(cases).limit(600).run().succeeds();
    }
}

#[test]
fn pages_may_alternate_more_often_than_the_kernel_has_mappings() {
    let job = pmrun("-n 2 --transport udp").arg(program("economy"));
    job.arg("more_runs_than_mappings").limit(300).run().succeeds();
}

#[test]
fn system_calls_and_mpi_work_on_shared_memory() {
    for flags in [ONE_HOST, TCP, HOSTS] {
        run(flags, "calls", "").succeeds();
    }
    for flags in [["-no-pie", "-fno-pic"], ["-D_FORTIFY_SOURCE=2", "-Wl,-z,now"]] {
        let program = Source::new("sms/calls").flags(flags).build(Toolchain::Pmrt);
        pmrun(TCP).arg(program).arg("files").run().succeeds();
    }
}

#[test]
fn an_ordinary_user_can_do_the_same() {
    let Some(_) = installed("setpriv") else { return };
    let script = "mkdir -m 777 open && cp -R \"$0\" open/tree && cp \"$1\" open/calls && cd open
                  set --; [ $(id -u) != 0 ] || set -- setpriv --reuid 65534 --regid 65534 --clear-groups
                  LD_LIBRARY_PATH=$PWD/tree/lib \"$@\" tree/bin/pmrun -n 2 --transport udp ./calls";
    let tree = staged("bin/pmrun").ancestors().nth(2).unwrap().to_owned();
    Job::command("sh").args(["-c", script]).arg(tree).arg(program("calls")).run().succeeds();
}

#[test]
fn a_classic_program_exits_with_success() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.directory().join("input"), "1 2 3 4 5 6\n").unwrap();
    let program = Source::new("sms/classic").flags(["-Wno-main"]).build(Toolchain::Pmrt);
    for flags in [ONE_HOST, UDP] {
        let outcome = pmrun(flags).within(&sandbox).arg(&program).arg("input").run();
        outcome.succeeds().stdout_is("total 21\n");
    }
}

#[test]
fn misuse_is_named() {
    for (case, message) in [
        ("early", "sms_lock: called before sms_startup"),
        ("late", "sms_barrier: called after sms_shutdown"),
        ("unfinished", "rank 1 exited with status 0 before sms_shutdown"),
        ("twice", "sms_startup: it has been called before"),
        ("error", "rank 1: sms_error: out of 100%s cheese"),
        ("unheld", "rank 1: sms_unlock: lock 7 is not held"),
        ("unheld_wait", "sms_cond_wait: lock 7 is not held"),
        ("relock", "sms_lock: this thread already holds lock"),
        ("bad_lock", "sms_lock: bad lock id -1"),
        ("bad_condition", "sms_cond_signal: bad condition id 65536"),
        ("bad_manager", "sms_barrier: bad manager 3"),
        ("bad_range", "are not in one shared allocation"),
        ("bad_free", "is not from sms_alloc"),
        ("too_much", "sms_calloc: no room for"),
    ] {
        run(ONE_HOST, "endings", case).exits_with(1).stderr_has(message);
    }
}

#[test]
fn collective_calls_that_differ_are_named() {
    for flags in [ONE_HOST, UDP, HOSTS] {
        let outcome = run(flags, "endings", "sizes");
        outcome.exits_with(1).stderr_has("allocations differ").stderr_has("calls sms_alloc(8, 0)");
        run(flags, "endings", "calls").exits_with(1).stderr_has("calls sms_shutdown");
        for case in ["own_managers", "next_managers", "one_manager"] {
            run(flags, "endings", case).exits_with(1).stderr_has("barrier managers differ");
        }
    }
}

#[test]
fn a_wild_pointer_is_an_ordinary_fault() {
    for flags in [ONE_HOST, TCP] {
        for case in ["null", "beyond", "freed"] {
            run(flags, "endings", case).exits_with(SEGMENTATION_FAULT).stdout_has("shared");
        }
        for case in ["handler_before", "handler_after"] {
            run(flags, "endings", case).exits_with(42).stdout_has("shared").stdout_has("caught");
        }
    }
}

#[test]
fn a_deadlock_names_the_lock_and_its_holder() {
    for flags in [ONE_HOST, UDP, HOSTS] {
        run(flags, "endings", "lock_cycle")
            .exits_with(DEADLOCK)
            .stderr_has("rank 0: sms_lock on lock 1, held by rank 1")
            .stderr_has("endings.c:")
            .stderr_has("cycle: rank 0 -> rank 1 -> rank 2");
        run(flags, "endings", "no_signal")
            .exits_with(DEADLOCK)
            .stderr_has("rank 1: sms_cond_wait on condition 3, with lock 2")
            .stderr_has("rank 1 is not in sms_shutdown");
        run(flags, "endings", "lock_and_receive")
            .exits_with(DEADLOCK)
            .stderr_has("sms_lock on lock 4, held by rank 0")
            .stderr_has("cycle: rank 0 -> rank 1 -> rank 0");
    }
}

#[test]
fn examples_agree_with_their_mpi_twins() {
    for (name, arguments) in [
        ("max", "300"),
        ("nbody", "200 5"),
        ("mandelbrot", "static 200"),
        ("mandelbrot", "dynamic 200"),
        ("sor", "200 10"),
        ("queue", "100"),
    ] {
        let run = |api: &str, flags| {
            let program = Source::example(&format!("{api}_{name}")).build(Toolchain::Pmrt);
            pmrun(flags).arg(program).args(arguments.split(' ')).run()
        };
        let twin = run("mpi", ONE_HOST);
        twin.succeeds().require(!twin.stdout.is_empty(), "a result");
        for flags in [ONE_HOST, UDP, HOSTS] {
            run("sms", flags).succeeds().stdout_is(&twin.stdout);
        }
    }
}

#[test]
fn statistics_come_on_request() {
    let max = Source::example("sms_max").build(Toolchain::Pmrt);
    pmrun(UDP).arg(&max).run().succeeds().never_says("statistics");
    // Each process's faults, and the bytes that it has sent.
    let costs = |flags| {
        let outcome = pmrun(flags).env("PMRT_SMS_STATS", "on").arg(&max).run();
        outcome.succeeds().stderr_has("lock 0: ").stderr_has(" of 1024 acquisitions waited");
        let numbers = |line: &str| line.split_whitespace().map(|word| word.parse().ok()).collect();
        let rows = outcome.stderr.lines().filter_map::<Vec<u64>, _>(numbers);
        (Vec::from_iter(rows.map(|row| (row[1], row[6]))), outcome)
    };
    assert_eq!(costs(ONE_HOST).0, [(0, 0); 3]);
    let (rows, outcome) = costs(UDP);
    outcome.stderr_has("fetches and updates");
    assert!(rows.len() == 3 && rows[1].0 > 0 && rows[0].1 > 4096, "{rows:?}");
}

/// Two jobs at a time, which take turns of a millisecond.
fn random_programs(seeds: std::ops::Range<u32>) {
    let sandbox = Sandbox::new();
    for seed in seeds {
        let size = 2 + seed % 7;
        let placements = [
            format!("-n {size} --transport {}", ["udp", "tcp"][seed as usize % 2]),
            match seed % 3 {
                0 => format!("-n {size}"),
                1 => format!("-H a:{},b:{}", size / 2, size - size / 2),
                _ => format!("-H a:1,b:{},c:1", size - 1),
            },
        ];
        let start = |flags: String| {
            let job =
                pmrun(&format!("{flags} --quantum 1")).within(&sandbox).arg(program("random"));
            job.args([&seed.to_string(), "12"]).spawn()
        };
        placements.map(start).into_iter().for_each(|job| _ = job.wait().succeeds());
    }
}

#[test]
fn random_programs_agree_with_their_model() {
    random_programs(0..7);
}

#[test]
#[ignore = "it takes a minute; `make test-sms` runs it"]
fn many_more_random_programs_do() {
    random_programs(7..150);
}

#[test]
fn random_programs_agree_under_packet_loss() {
    let Some(net) = Network::switched(&["a", "b", "c"]) else { return };
    ["a", "b", "c"].iter().for_each(|host| net.lose(host, 5));
    for (seed, hosts) in [("1", "a:1,b:1"), ("2", "a:3,b:2,c:3")] {
        net.pmrun("a")
            .args(["-H", hosts])
            .arg(program("random"))
            .args([seed, "6"])
            .run()
            .succeeds();
    }
}
