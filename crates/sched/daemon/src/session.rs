//! A command's conversation with the daemon: one request, one reply, and a limit on the wait.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use pmrt_job::memory::Segment;
use pmrt_job::{JobBlock, JobId};
use pmrt_sched_protocol::{JobStatus, Reply, Request, Steering};

use super::connection::{Connection, LONGEST_REPLY, Received};
use super::process::{Stat, State};
use super::{address, outdated};

pub const PATIENCE: Duration = Duration::from_secs(10);

/// The jobs on this host; none without a daemon.
pub fn jobs(request: &Request) -> Result<Vec<JobStatus>> {
    Ok(match ask(request)? {
        Some(Reply::Jobs(jobs)) => jobs,
        _ => Vec::new(),
    })
}

/// A live job's status and its block.
pub fn inspect(job: JobId) -> Result<(JobStatus, JobBlock)> {
    let Some(Reply::Located(status, descriptor)) = ask(&Request::Locate(job))? else {
        bail!("there is no job {job}")
    };
    let block = Segment::open_in(job.0, descriptor).and_then(JobBlock::attach);
    Ok((status, block.with_context(|| format!("cannot read the control block of job {job}"))?))
}

pub fn steer(job: JobId, steering: Steering) -> Result<()> {
    ask(&Request::Steer(job, steering))?.map(drop).with_context(|| format!("there is no job {job}"))
}

/// Returns when it has ended.
pub fn stop_daemon() -> Result<()> {
    let reply = ask(&Request::Stop).or_else(|error| outdated::stop(error).map(|()| None));
    if let Some(Reply::Status(status)) = reply? {
        let pid = status.pid;
        ensure!(ends_within(pid, PATIENCE), "the daemon, process {pid}, has not ended");
    }
    Ok(())
}

/// Waits for the end of a process that is no child of ours.
pub fn ends_within(pid: u32, limit: Duration) -> bool {
    let began = Instant::now();
    while Stat::of(pid).is_some_and(|stat| stat.state != State::Ended) {
        if began.elapsed() >= limit {
            return false;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    true
}

/// The daemon's reply, or `None` if no daemon runs. A refusal is an error.
pub fn ask(request: &Request) -> Result<Option<Reply>> {
    // A daemon that hangs up is leaving, and its jobs may have started the next one.
    for _ in 0..3 {
        let Some(stream) = address::connect()? else { return Ok(None) };
        if let Some(reply) = exchange(stream, request)? {
            return Ok(Some(reply));
        }
    }
    bail!("the daemon hangs up without an answer")
}

/// Like `ask`, but starts the daemon if need be.
pub fn ask_a_new_one_if_need_be(request: &Request) -> Result<Reply> {
    for _ in 0..3 {
        let (stream, starter) = address::connect_or_start()?;
        let reply = exchange(stream, request)?;
        if let Some(starter) = starter {
            starter.collect();
        }
        if let Some(reply) = reply {
            return Ok(reply);
        }
    }
    bail!("the daemon ends as soon as it starts")
}

/// `None` if the daemon hung up.
fn exchange(stream: UnixStream, request: &Request) -> Result<Option<Reply>> {
    let mut daemon = Connection::new(stream, LONGEST_REPLY);
    daemon.send(request);
    await_reply(&mut daemon, Some(Instant::now() + PATIENCE))
}

/// `None` if the daemon hung up.
pub fn await_reply(daemon: &mut Connection, deadline: Option<Instant>) -> Result<Option<Reply>> {
    loop {
        match daemon.receive() {
            Received::Message(Reply::Refused(cause) | Reply::Dismissed(cause)) => bail!(cause),
            Received::Message(reply) => return Ok(Some(reply)),
            Received::Garbage(cause) => return Err(cause.into()),
            Received::Closed => return Ok(None),
            Received::Nothing => {}
        }
        let left = deadline.map_or(PATIENCE, |end| end.saturating_duration_since(Instant::now()));
        ensure!(!left.is_zero(), "the daemon has not answered in {} s", PATIENCE.as_secs());
        let readable = PollFd::new(daemon.as_fd(), PollFlags::POLLIN);
        // An interruption only sends us round the loop.
        let _ = poll(&mut [readable], PollTimeout::try_from(left)?);
    }
}
