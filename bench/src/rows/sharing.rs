//! Several jobs on the same cores: what gang scheduling gains, and what it costs.

use std::os::unix::net::UnixListener;
use std::time::{Instant, SystemTime};

use pmrt_c_tests::{Job, Network, Sandbox};

use super::{Row, Unit};
use crate::contender::{Contender, Miss, Sample, complete, printed_figure, wall_time};
use crate::machine::{on_two_cpus, two_cpus};

const STENCIL_STEPS: usize = 5000;

pub fn rows() -> Vec<Row> {
    let factor = |name: &str, title: &str, measure: Box<dyn Fn(Contender) -> Sample>| {
        Row::new(name, title, measure).unit(Unit::Factor).peers(&[])
    };
    let mut rows = Vec::new();
    for jobs in [2, 4] {
        let title = format!("{jobs} stencil jobs at once, against one after the other");
        let once = move |mpi| stencils(mpi, jobs, true);
        let worst = move |mpi| (0..10).try_fold(0.0, |worst, _| Ok(once(mpi)?.max(worst)));
        rows.push(factor(&format!("share-{jobs}"), &title, Box::new(once)).at_most(1.05));
        let worst = factor(&format!("share-worst-{jobs}"), "the worst of ten", Box::new(worst));
        rows.push(worst.at_most(1.2).most_rounds(1));
    }
    let title = "2 jobs with one busy rank each, against one alone";
    rows.push(factor("share-serial", title, Box::new(serial_phases)).at_most(1.15));
    let title = "2 stencil jobs under separate daemons, against one after the other";
    rows.push(factor("share-daemons", title, Box::new(|mpi| stencils(mpi, 2, false))).at_most(1.5));
    if Network::is_possible() {
        let title = "2 stencil jobs on the same 2 hosts at once, against one after the other";
        rows.push(factor("share-hosts", title, Box::new(stencils_on_two_hosts)).at_most(1.1));
    }

    for quantum in [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000] {
        let title = format!("time lost to switching two loops of barriers every {quantum} ms");
        let row = Row::new(&format!("switch-{quantum}ms"), &title, move |_| switching(quantum));
        let row = row.unit(Unit::Share).peers(&[]).most_rounds(if quantum > 200 { 3 } else { 7 });
        rows.push(if quantum == 50 { row.at_most(0.01) } else { row });
    }
    let title = "2 loops of barriers at once, against one after the other";
    rows.push(factor("switch-wall", title, Box::new(barrier_loops)));

    let title = "launch to exit with the daemon, against none";
    let launch =
        |mpi: Contender| with_daemon_over_without(|| mpi.job(2, "jobs", "start", 0), wall_time);
    rows.push(factor("alone-launch", title, Box::new(launch)).at_most(1.0));
    let title = "a stencil job with the daemon, against none";
    let stencil = |mpi| with_daemon_over_without(|| stencil(mpi), printed_figure);
    rows.push(factor("alone-stencil", title, Box::new(stencil)).at_most(1.0));
    rows
}

fn stencil(mpi: Contender) -> Job {
    on_two_cpus(mpi.job(2, "jobs", "stencil", STENCIL_STEPS))
}

/// Runs jobs at the same time. Returns the seconds until the last has ended, and what each printed.
pub fn at_once(jobs: Vec<Job>) -> Result<(f64, Vec<String>), Miss> {
    let began = Instant::now();
    let outcomes: Result<Vec<_>, Miss> = std::thread::scope(|scope| {
        let runs: Vec<_> = jobs.into_iter().map(|job| scope.spawn(|| complete(job))).collect();
        runs.into_iter().map(|run| run.join().expect("a job can be started")).collect()
    });
    let seconds = began.elapsed().as_secs_f64();
    Ok((seconds, outcomes?.into_iter().map(|outcome| outcome.stdout).collect()))
}

/// The time of `count` jobs at once over their time in turn, half of them before and half after.
fn at_once_over_in_turn(count: usize, job: impl Fn(usize) -> Job) -> Sample {
    let in_turn = || (0..count / 2).map(|_| wall_time(job(0))).sum::<Sample>();
    let before = in_turn()?;
    let (together, _) = at_once((0..count).map(&job).collect())?;
    Ok(together / (before + in_turn()?))
}

fn stencils(mpi: Contender, count: usize, one_daemon: bool) -> Sample {
    let sandboxes = [Sandbox::new(), Sandbox::new()];
    at_once_over_in_turn(count, |nth| {
        stencil(mpi).within(&sandboxes[if one_daemon { 0 } else { nth % 2 }])
    })
}

/// The jobs are launched from different hosts, and each host has one CPU of its own.
fn stencils_on_two_hosts(mpi: Contender) -> Sample {
    let hosts = ["a", "b"];
    let network = Network::switched(&hosts).ok_or(Miss::Failed("no test hosts".into()))?;
    let [first, second] = two_cpus();
    let agent = format!(
        r#"sh -c 'cpu={second}; [ "$1" = b ] || cpu={first}; exec taskset -c $cpu "$0" "$@"' '{}'"#,
        network.agent().display()
    );
    at_once_over_in_turn(2, |nth| {
        let pmrun = network.on(hosts[nth], Job::tool("pmrun")).on_cpus(&[[first, second][nth]]);
        let pmrun = pmrun.args(["--launch-agent", &agent, "-H", "a,b"]).arg(mpi.build("jobs"));
        pmrun.args(["stencil", &(2 * STENCIL_STEPS).to_string()]).limit(30)
    })
}

fn barrier_loops(mpi: Contender) -> Sample {
    let sandbox = Sandbox::new();
    at_once_over_in_turn(2, |_| {
        on_two_cpus(mpi.job(2, "sharing", "barriers", 2_000_000)).within(&sandbox)
    })
}

fn serial_phases(mpi: Contender) -> Sample {
    let sandbox = Sandbox::new();
    let job = |_| on_two_cpus(mpi.job(2, "sharing", "serial", 300)).within(&sandbox);
    Ok(2.0 * at_once_over_in_turn(2, job)?)
}

/// The productive time of two jobs that take turns, as a loss against that of one job alone.
fn switching(quantum_ms: u64) -> Sample {
    const START_UP_MS: u128 = 100;
    let (sandbox, program) = (Sandbox::new(), Contender::Pmrt.build("sharing"));
    let productive = |jobs: usize, window_ms: u64| {
        let opens = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() + START_UP_MS;
        let job = |_| {
            on_two_cpus(Job::tool("pmrun").within(&sandbox))
                .args(["-n", "2", "--quantum", &quantum_ms.to_string()])
                .arg(&program)
                .args(["productive", &opens.to_string()])
                .env("WINDOW_MS", window_ms.to_string())
        };
        let (_, printed) = at_once((0..jobs).map(job).collect())?;
        let share =
            |text: &String| text.trim().parse::<f64>().map_err(|_| Miss::Failed(text.clone()));
        printed.iter().map(share).sum::<Sample>()
    };
    Ok(1.0 - productive(2, (3 * quantum_ms).max(1000))? / productive(1, 500)?)
}

/// For "none", a socket that is never answered stands in for the daemon.
fn with_daemon_over_without(job: impl Fn() -> Job, measure: fn(Job) -> Sample) -> Sample {
    let (with, without) = (Sandbox::new(), Sandbox::new());
    let mute = UnixListener::bind_addr(&without.daemon_address());
    let _mute = mute.map_err(|error| Miss::Failed(error.to_string()))?;
    let _started = complete(Job::tool("pmrt").args(["daemon", "start"]).within(&with))?;
    let (began, mut sums) = (Instant::now(), [0.0; 2]);
    while began.elapsed().as_millis() < 200 {
        for side in [0, 1, 1, 0] {
            sums[side] += measure(job().within([&with, &without][side]))?;
        }
    }
    Ok(sums[0] / sums[1])
}
