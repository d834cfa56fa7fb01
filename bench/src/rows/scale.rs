//! What a rank or a job costs among many, over what it costs among few. Up to 1 is linear growth.

use std::fs;

use pmrt_c_tests::{Job, Sandbox};

use super::sharing::at_once;
use super::{Row, Unit};
use crate::contender::{Contender, Miss, Sample, complete, printed_figure, wall_time};

const PMRT: Contender = Contender::Pmrt;
const RANKS: [usize; 2] = [25, 256];
const JOBS: [usize; 2] = [5, 50];

pub fn rows() -> Vec<Row> {
    let start = |ranks| wall_time(PMRT.job(ranks, "jobs", "reduce", 0));
    let memory = |ranks| printed_figure(PMRT.job(ranks, "jobs", "all_memory", 0));
    let one = |ranks| under_a_daemon(vec![PMRT.job(ranks, "jobs", "idle", 1)]);
    let many = |jobs, work, amount| {
        under_a_daemon((0..jobs).map(|_| PMRT.job(2, "jobs", work, amount).limit(60)).collect())
    };
    let pairs =
        |ranks, measurement| printed_figure(PMRT.job(ranks, "pairs", measurement, 0).limit(120));
    let once = |name, title, unit, bound, measure: Box<dyn Fn() -> Sample>| {
        Row::new(name, title, move |_| measure())
            .unit(unit)
            .at_most(bound)
            .peers(&[])
            .most_rounds(1)
    };
    vec![
        once(
            "pairs-memory",
            "8 B between all pairs of 512 ranks: shared memory and page tables",
            Unit::Bytes,
            (256 << 20).into(),
            Box::new(move || pairs(512, "memory")),
        ),
        once(
            "pairs-growth",
            "the same among 1,024 over among 256",
            Unit::Factor,
            5.0,
            Box::new(move || Ok(pairs(1024, "memory")? / pairs(256, "memory")?)),
        ),
        once(
            "pairs-latency",
            "latency among 512 ranks after that, over before",
            Unit::Factor,
            1.25,
            Box::new(move || pairs(512, "slowdown")),
        ),
        growth("ranks-start", "launch to exit", RANKS, start),
        growth("ranks-memory", "memory", RANKS, memory),
        growth("ranks-daemon", "the daemon's CPU time", RANKS, move |n| Ok(one(n)?.daemon_seconds)),
        growth("jobs-start", "launch to exit", JOBS, move |n| Ok(many(n, "start", 0)?.seconds)),
        growth("jobs-memory", "the daemon's memory", JOBS, move |n| {
            Ok(many(n, "idle", 1)?.daemon_kib)
        }),
        growth("jobs-daemon", "the daemon's CPU time", JOBS, move |n| {
            Ok(many(n, "stencil", 2000)?.daemon_seconds)
        }),
    ]
}

fn growth(
    name: &str,
    what: &str,
    sizes: [usize; 2],
    cost: impl Fn(usize) -> Sample + 'static,
) -> Row {
    let ([few, many], unit) = (sizes, if sizes == RANKS { "rank" } else { "job" });
    let title = format!("{what} for each {unit}, among {many} over among {few}");
    let measure = move |_| Ok(cost(many)? / many as f64 / (cost(few)? / few as f64));
    let row = Row::new(&format!("scale-{name}"), &title, measure);
    row.unit(Unit::Factor).peers(&[]).at_most(1.0).most_rounds(3)
}

struct Cost {
    seconds: f64,
    daemon_seconds: f64,
    /// At its peak.
    daemon_kib: f64,
}

/// Runs the jobs at once under a daemon of their own.
fn under_a_daemon(jobs: Vec<Job>) -> Result<Cost, Miss> {
    let sandbox = Sandbox::new();
    let _started = complete(Job::tool("pmrt").args(["daemon", "start"]).within(&sandbox))?;
    let daemon = sandbox.processes().first().copied().unwrap_or_default();
    let number_after = |file: &str, label: &str| {
        let text = fs::read_to_string(format!("/proc/{daemon}/{file}")).unwrap_or_default();
        let number = text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
        number.and_then(|number| number.parse::<f64>().ok()).ok_or(Miss::Failed(text.clone()))
    };
    let before = number_after("schedstat", "")?;
    let (seconds, _) = at_once(jobs.into_iter().map(|job| job.within(&sandbox)).collect())?;
    let daemon_seconds = (number_after("schedstat", "")? - before) * 1e-9;
    Ok(Cost { seconds, daemon_seconds, daemon_kib: number_after("status", "VmHWM:")? })
}
