//! One host's place in the tree along which a job starts: it enters its children, all at once,
//! collects their answers, and passes the next message down.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use pmrt_base::settings::HOST_TIMEOUT;
use pmrt_sched::tree::{HostId, Tree};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::super::agent::Agent;
use super::channel::{Channel, Opening};
use super::protocol::{Answer, LaunchError, LaunchRequest};
use crate::failure::FailureReport;

/// How long an agent gets to exit once either side has hung up.
const EXIT_TIME: Duration = Duration::from_secs(1);

pub struct Subtree<'a> {
    request: &'a LaunchRequest,
    host: HostId,
    children: Vec<Child>,
    began: Instant,
}

struct Child {
    host: HostId,
    agent: Agent,
    opening: Opening,
    channel: Option<Channel>,
    has_answered: bool,
}

impl<'a> Subtree<'a> {
    pub fn start(request: &'a LaunchRequest, host: HostId) -> Result<Subtree<'a>, LaunchError> {
        let pmrt = std::env::current_exe().context("cannot find where pmrt is installed")?;
        let mut subtree = Subtree { request, host, children: Vec::new(), began: Instant::now() };
        let hosts = &request.layout.hosts;
        let children: Vec<_> = match &request.layout.cables {
            Some(cables) => cables.started_by(host.0).map(HostId).collect(),
            None if !request.launcher.is_flat => Tree::new(hosts.len()).children(host).collect(),
            None => (1..hosts.len()).filter(|_| host == HostId::HOME).map(HostId).collect(),
        };
        for child in children {
            let started = request.launcher.command(&hosts[child.0], &pmrt).and_then(Agent::start);
            let mut agent = started.map_err(|cause| subtree.not_started(child, cause))?;
            let (opening, lines) = Opening::new()?;
            agent.send(&lines);
            subtree.children.push(Child {
                host: child,
                agent,
                opening,
                channel: None,
                has_answered: false,
            });
        }
        Ok(subtree)
    }

    /// The answers of all hosts below this one. A host with a parent gives up when that hangs up on
    /// `uplink`.
    pub fn gather<T: DeserializeOwned>(
        &mut self,
        uplink: Option<BorrowedFd>,
    ) -> Result<Vec<T>, LaunchError> {
        let (limit, mut answers) = (HOST_TIMEOUT.duration(), Vec::new());
        while let Some(waiting) = self.hear_children(&mut answers)? {
            // One that has greeted has a limit of its own for its children, and tells us of those.
            let silent = self.children.iter().find(|child| child.channel.is_none());
            let (late, patience) = silent.map_or((waiting, limit * 3), |child| (child.host, limit));
            let Some(left) = patience.checked_sub(self.began.elapsed()) else {
                let cause =
                    anyhow!("no answer in {} s ({})", patience.as_secs(), HOST_TIMEOUT.name);
                return Err(self.not_started(late, cause));
            };
            self.wait(left, uplink)?;
        }
        Ok(answers)
    }

    /// Sends the last message of the launch, and hands the agents over.
    pub fn finish(mut self, message: &impl Serialize) -> Result<BTreeMap<HostId, Agent>> {
        for child in &mut self.children {
            // What an agent had to say on its way in is of no interest now that it has got there,
            // unless the log is in it.
            let said = child.agent.take_stderr();
            if log::max_level() != log::LevelFilter::Off {
                let _ = io::stderr().write_all(&said);
            }
            child.channel.iter_mut().for_each(|channel| child.agent.send(&channel.encode(message)));
        }
        let deadline = Instant::now() + HOST_TIMEOUT.duration();
        while !self.children.iter().all(|child| child.agent.has_sent_all())
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            self.wait(left, None)?;
            self.children.iter_mut().for_each(|child| child.agent.exchange());
        }
        Ok(self.children.into_iter().map(|child| (child.host, child.agent)).collect())
    }

    /// Lets the hosts leave by themselves, so that a batch system records no killed step.
    pub fn dismiss(mut self) {
        self.children.iter_mut().for_each(|child| child.agent.hang_up());
        within(EXIT_TIME, || {
            self.children.iter_mut().all(|child| child.agent.has_exited()).then_some(())
        });
    }

    /// Returns a child that has yet to answer.
    fn hear_children<T: DeserializeOwned>(
        &mut self,
        answers: &mut Vec<T>,
    ) -> Result<Option<HostId>, LaunchError> {
        for index in 0..self.children.len() {
            match self.children[index].listen(self.request) {
                Ok(None) => {}
                Ok(Some(Ok(more))) => answers.extend(more),
                Ok(Some(Err(LaunchError { cause, link }))) => {
                    return Err(LaunchError { cause: cause.into(), link });
                }
                Err(cause) => return Err(self.not_started(self.children[index].host, cause)),
            }
        }
        Ok(self.children.iter().find(|child| !child.has_answered).map(|child| child.host))
    }

    fn wait(&self, limit: Duration, uplink: Option<BorrowedFd>) -> Result<()> {
        let pipes = self.children.iter().flat_map(|child| child.agent.awaited());
        // Nothing is due from the parent, so whatever stirs there is its end.
        let uplink = uplink.as_ref().map(|uplink| (uplink.as_fd(), PollFlags::POLLIN));
        let mut watched: Vec<_> =
            uplink.into_iter().chain(pipes).map(|(fd, events)| PollFd::new(fd, events)).collect();
        let limit =
            PollTimeout::try_from(limit + Duration::from_millis(1)).unwrap_or(PollTimeout::MAX);
        if poll(&mut watched, limit).is_ok() && uplink.is_some() && watched[0].any() == Some(true) {
            bail!("the launch was called off");
        }
        Ok(())
    }

    fn not_started(&self, child: HostId, cause: anyhow::Error) -> LaunchError {
        let name = |host: HostId| &self.request.layout.hosts[host.0].name;
        let from = Some(self.host).filter(|&host| host != HostId::HOME);
        let from = from.map(|host| format!(" from {}", name(host))).unwrap_or_default();
        let text = format!(
            "cannot start the job on host {}{from}: {}",
            name(child),
            crate::limits::describe(&cause)
        );
        LaunchError {
            cause: FailureReport { status: 1, text }.into(),
            link: Some([self.host.0, child.0]),
        }
    }
}

impl Child {
    /// Returns its answer when that arrives.
    fn listen<T: DeserializeOwned>(
        &mut self,
        request: &LaunchRequest,
    ) -> Result<Option<Answer<T>>> {
        self.agent.exchange();
        while !self.has_answered
            && let Some(line) = self.agent.next_line()
        {
            if let Some(channel) = &mut self.channel {
                self.has_answered = true;
                log::debug!(target: "launch", "{} has answered", request.layout.hosts[self.host.0].name);
                return channel.decode(&line).map(Some);
            }
            self.channel = self.opening.hear(&line)?;
            if let Some(channel) = &mut self.channel {
                self.agent.send(&channel.encode(&(self.host, request)));
            }
        }
        if self.agent.has_hung_up() {
            let reason = within(EXIT_TIME, || self.agent.exit_reason());
            bail!(reason.unwrap_or_else(|| "the launch agent has closed its output".into()));
        }
        Ok(None)
    }
}

fn within<T>(limit: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + limit;
    loop {
        match attempt() {
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(2)),
            outcome => return outcome,
        }
    }
}
