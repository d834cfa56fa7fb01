//! Jobs, processes and threads as text: the paper's NANOS-PS.

use pmrt_sched_protocol::{Balance, Detail, JobStatus, Pace, ProcessDetail, ThreadDetail};

use super::table::{or_dash, printable};
use crate::cli::aligned;

const HEADINGS: &str =
    "JOB\tSTATE\tMODEL\tPOLICY\tREQUESTED\tALLOCATED\tCPUS\tITERATION\tMPI\tCOMMAND\n";

/// Whether the job has an allocation or a pace to show.
pub fn is_telling(job: &JobStatus) -> bool {
    job.detail
        .as_ref()
        .is_some_and(|detail| detail.policy.is_some() || detail.pace() != Pace::default())
}

pub fn table(jobs: &[JobStatus], with_threads: bool) -> String {
    let mut text = String::from(HEADINGS);
    for (job, detail) in jobs.iter().filter_map(|job| Some((job, job.detail.as_ref()?))) {
        text += &job_line(job, detail);
        for process in &detail.processes {
            text += &process_line(process);
            text.extend(process.threads.iter().filter(|_| with_threads).map(thread_line));
        }
    }
    aligned(&text)
}

fn job_line(job: &JobStatus, detail: &Detail) -> String {
    let Detail { model, policy, requested, allocated, .. } = detail;
    format!(
        "{}\t{}\t{}\t{}\t{requested}\t{allocated}\t{}\t{}\t{}\n",
        job.id,
        job.state.name(),
        model.name(),
        policy.map_or("-", Balance::name),
        or_dash(job.cpus),
        pace_cells(detail.pace()),
        printable(&job.command),
    )
}

fn process_line(process: &ProcessDetail) -> String {
    let ProcessDetail { pid, requested, allocated, .. } = process;
    let name = process.rank.map_or("process".into(), |rank| format!("rank {rank}"));
    let host = process.host.as_deref().map(|host| format!(" on {}", printable(host)));
    let threads = process.threads.len();
    format!(
        "  {name}\t{}\t{threads} thread{}\t\t{requested}\t{allocated}\t{}\t{}\tpid {pid}{}\n",
        if process.master { "master" } else { "" },
        if threads == 1 { "" } else { "s" },
        or_dash(process.cpus),
        pace_cells(process.pace),
        host.unwrap_or_default(),
    )
}

fn thread_line(&ThreadDetail { tid, vpid, state, cpu }: &ThreadDetail) -> String {
    let vpid = vpid.map(|vpid| format!(" {vpid}")).unwrap_or_default();
    format!("    thread{vpid}\t{}\t\t\t\t\t{cpu}\t\t\ttid {tid}\n", state.name())
}

fn pace_cells(pace: Pace) -> String {
    let time = pace.iteration_s.map_or("-".into(), pmrt_profile::seconds);
    format!("{time}\t{}", pace.mpi_percent.map_or("-".into(), |share| format!("{share:.0}%")))
}
