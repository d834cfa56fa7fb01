//! Jobs and ranks as text.

use pmrt_sched_protocol::{JobStatus, RankStatus};

use crate::cli::aligned;

pub const JOB_HEADINGS: &str = "JOB\tSTATE\tLIST\tRANKS\tCPUS\tAGE";
/// A job with more ranks gets one line for each run of ranks in the same state.
const RANKS_UNFOLDED: usize = 16;

pub fn jobs_and_ranks(jobs: &[JobStatus]) -> String {
    let mut text = format!("{JOB_HEADINGS}\tCOMMAND\n");
    for job in jobs {
        text += &format!("{}\t{}\n", job_cells(job), printable(&job.command));
        let folded = job.ranks.len() > RANKS_UNFOLDED;
        text.extend(
            job.ranks
                .chunk_by(|a, b| folded && (a.state, &a.host) == (b.state, &b.host))
                .map(rank_line),
        );
    }
    aligned(&text)
}

/// The cells under `JOB_HEADINGS`.
pub fn job_cells(job: &JobStatus) -> String {
    let (state, list, ranks) = (job.state.name(), job.terms.list.name(), job.ranks.len());
    format!("{}\t{state}\t{list}\t{ranks}\t{}\t{}", job.id, or_dash(job.cpus), age(job.age_s))
}

fn rank_line(ranks: &[RankStatus]) -> String {
    let (first, last) = (&ranks[0], &ranks[ranks.len() - 1]);
    let (name, pid) = match first.pid {
        _ if ranks.len() > 1 => (format!("ranks {}-{}", first.rank, last.rank), String::new()),
        pid => (
            format!("rank {}", first.rank),
            pid.map(|pid| format!("pid {pid}")).unwrap_or_default(),
        ),
    };
    let cpus = or_dash(ranks.iter().filter_map(|rank| rank.cpu).collect());
    let host =
        first.host.as_deref().map(|host| format!(" on {}", printable(host))).unwrap_or_default();
    let place = format!("{pid}{host}");
    format!("  {name}\t{}\t\t\t{cpus}\t\t{}\n", first.state.name(), place.trim_start())
}

pub fn or_dash(cpus: pmrt_sched_protocol::CpuSet) -> String {
    if cpus.is_empty() { "-".into() } else { cpus.to_string() }
}

pub fn age(seconds: f64) -> String {
    match seconds as u64 {
        seconds @ ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        seconds => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}

/// Keeps a command's control characters from the table and the terminal.
pub fn printable(text: &str) -> String {
    let shown = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(shown).collect()
}
