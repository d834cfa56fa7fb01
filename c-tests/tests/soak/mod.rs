//! Jobs of every kind share four hosts at a short quantum while links and processes fail.
//!
//! `SOAK_SECONDS` and `SOAK_SEED` choose the run. The seed fixes the choices, but not their timing.

mod faults;
mod jobs;

use std::fs;
use std::time::{Duration, Instant};

use fastrand::Rng;
use pmrt_c_tests::{Job, Network, wait_until};

use faults::Faults;
use jobs::Programs;

const HOSTS: [&str; 4] = ["a", "b", "c", "d"];
/// Its daemon is never killed, so that it shows what the whole run leaks.
const STEADY_HOST: &str = "a";
const JOBS_AT_ONCE: usize = 3;
const TICK: Duration = Duration::from_millis(50);
const MOST_GROWTH_KIB: usize = 4096;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

fn is_daemon(pid: &i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "pmrt-daemon\n")
}

/// A process's descriptors, and its own memory in KiB.
fn holdings(pid: i32) -> (usize, usize) {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("the daemon lives");
    let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
    let memory = memory.and_then(|text| text.split_whitespace().next()?.parse().ok());
    (fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(), memory.unwrap())
}

#[test]
fn every_job_that_is_spared_gives_the_right_answer() {
    let has_openmp = |_: &Network| pmrt_c_tests::compiles_with("cc", &["-fopenmp"]);
    let Some(network) = Network::switched(&HOSTS).filter(has_openmp) else { return };
    let (seconds, seed) = (setting("SOAK_SECONDS", 12), setting("SOAK_SEED", 1));
    let (mut random, programs) = (Rng::with_seed(seed), Programs::build());
    network.on(STEADY_HOST, Job::tool("pmrt").args(["daemon", "start"])).run().succeeds();
    let daemon = network.processes(STEADY_HOST).into_iter().find(is_daemon).expect("it started");
    let (descriptors, memory) = holdings(daemon);

    let mut faults = Faults::new(&network, random.fork());
    let (mut running, mut started, mut right) = (Vec::new(), 0, 0);
    let end = Instant::now() + Duration::from_secs(seconds);
    while Instant::now() < end || right == 0 {
        if running.len() < JOBS_AT_ONCE {
            running.push(programs.start(&network, &mut random, started));
            started += 1;
        }
        faults.tick(&mut running);
        let over = running.extract_if(.., |job| job.is_over());
        right += over.map(|job| usize::from(job.judge(faults.recent()))).sum::<usize>();
        std::thread::sleep(TICK);
    }
    faults.end();
    right += running.into_iter().map(|job| usize::from(job.judge(faults.recent()))).sum::<usize>();

    wait_until("only daemons are left", || {
        HOSTS.iter().all(|host| network.processes(host).iter().all(is_daemon))
    });
    wait_until("the daemon has closed its descriptors", || holdings(daemon).0 <= descriptors);
    let growth = holdings(daemon).1.saturating_sub(memory);
    assert!(growth < MOST_GROWTH_KIB, "the daemon has grown by {growth} KiB");
    println!("seed {seed}: {right} of {started} jobs right, and the rest killed; {faults}");
}
