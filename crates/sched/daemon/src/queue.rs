//! The queue of jobs beyond the multiprogramming level, from both sides.
//!
//! A job waits before it starts any process. Its place, in the queue and afterwards among those
//! that were admitted, lasts as long as the connection on which it asked.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::time::Instant;

use mio::Token;
use nix::poll::{PollFd, PollFlags, poll};
use pmrt_job::JobId;
use pmrt_sched::allocation::Admission;
use pmrt_sched_protocol::{
    DaemonStatus, JobLimit, JobState, JobStatus, QueueRequest, RankState, RankStatus, Reply,
    Request, Terms,
};

use super::connection::{Connection, LONGEST_REPLY};
use super::{address, session};

/// A person who has waited this long is told why.
const SILENCE_MS: u16 = 500;

/// Returns when this pmrun's job may start, with the place to keep until it has ended. Whatever goes
/// wrong with the daemon lets it start.
pub fn await_turn(command: &[OsString], ranks: usize) -> Option<impl Sized + use<>> {
    // A job within a job would wait for the one that waits for it.
    if pmrt_nanos::launcher().is_some() || declarations()?.max_jobs.is_none() {
        return None;
    }
    let mut daemon = Connection::new(address::connect().ok()??, LONGEST_REPLY);
    let (job, command) = (JobId(std::process::id()), pmrt_nanos::shown_command(command));
    daemon.send(&Request::Queue(QueueRequest { job, command, ranks }));
    let answer = PollFd::new(daemon.as_fd(), PollFlags::POLLIN);
    if io::stderr().is_terminal() && poll(&mut [answer], SILENCE_MS) == Ok(0) {
        let _ =
            writeln!(io::stderr(), "pmrun: job {job} is queued; 'pmrt ps' lists those before it");
    }
    session::await_reply(&mut daemon, None).ok()??;
    Some(daemon)
}

/// The number that the daemon was given with `--cpus`.
pub fn declared_cpus() -> Option<usize> {
    declarations()?.cpus.map(|cpus| cpus as usize)
}

/// The status of a daemon that has declared something, and that answers.
fn declarations() -> Option<DaemonStatus> {
    match address::is_flag_raised().then(|| session::ask(&Request::Status))? {
        Ok(Some(Reply::Status(status))) => Some(status),
        _ => None,
    }
}

struct Ticket {
    request: QueueRequest,
    since: Instant,
    is_answered: bool,
}

#[derive(Default)]
pub struct Queue {
    admission: Admission,
    tickets: BTreeMap<Token, Ticket>,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.tickets.is_empty()
    }

    pub fn limit(&self) -> Option<u32> {
        Some(self.admission.limit.get()).filter(|&limit| limit > 0)
    }

    pub fn set_limit(&mut self, limit: JobLimit) {
        self.admission.limit = limit;
    }

    pub fn waiting(&self) -> &[JobId] {
        self.admission.waiting()
    }

    pub fn add(&mut self, token: Token, request: QueueRequest) {
        self.withdraw(token);
        self.admission.arrive(request.job);
        self.tickets.insert(token, Ticket { request, since: Instant::now(), is_answered: false });
    }

    pub fn withdraw(&mut self, token: Token) {
        let job = self.tickets.remove(&token).map(|ticket| ticket.request.job);
        if let Some(job) = job.filter(|&job| self.holders(job).next().is_none()) {
            self.admission.leave(job);
        }
    }

    /// The connections that are to hear that their job may start.
    pub fn admit(&mut self, under_way: impl Iterator<Item = JobId>) -> Vec<Token> {
        if self.tickets.values().all(|ticket| ticket.is_answered) {
            return Vec::new();
        }
        self.admission.admit(under_way);
        let tickets = self.tickets.iter_mut();
        let admitted = tickets.filter(|(_, t)| !self.admission.waiting().contains(&t.request.job));
        let news = admitted.filter_map(|(&token, ticket)| {
            (!std::mem::replace(&mut ticket.is_answered, true)).then_some(token)
        });
        news.collect()
    }

    /// The connections that hold a place for `job`.
    pub fn holders(&self, job: JobId) -> impl Iterator<Item = Token> {
        self.tickets.iter().filter(move |(_, t)| t.request.job == job).map(|(&token, _)| token)
    }

    pub fn statuses(&self) -> impl Iterator<Item = JobStatus> {
        let tickets = self.waiting().iter().filter_map(|&job| self.holders(job).next());
        tickets.map(|token| {
            let Ticket { request, since, .. } = &self.tickets[&token];
            let absent = |rank| RankStatus::new(rank, None, RankState::Absent, None);
            let ranks = (0..request.ranks.min(pmrt_job::block::MAX_RANKS)).map(absent);
            let (job, command) = (request.job, request.command.clone());
            let status =
                JobStatus::new(job, command, JobState::Queued, Terms::default(), since.elapsed());
            JobStatus { ranks: ranks.collect(), ..status }
        })
    }
}
