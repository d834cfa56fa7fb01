//! The daemon's process and its loop. It never waits for a client, so none can delay the others.

mod resources;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use log::{debug, error, info, warn};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::socket::{getsockopt, sockopt};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use nix::unistd::{ForkResult, fork, getppid, setsid};
use pmrt_base::limits;
use pmrt_job::JobId;
use pmrt_sched_protocol::{CpuSet, Reply, Request, Steering};

use super::connection::{Connection, LONGEST_REQUEST, Received};
use super::queue::Queue;
use super::resources::Manager;
use super::scheduler::Scheduler;
use super::{address, logging, priority, process};

const LISTENER: Token = Token(0);
const TIMER: Token = Token(1);

/// How long the daemon stays without a job, so that a series of short ones shares it.
const LINGER: Duration = Duration::from_secs(5);
/// Requests of one client that are served before the others, and the clock, have their turn.
const TURN: usize = 8;
/// Beyond this many connections of commands, the oldest is dropped.
const MOST_COMMANDS: usize = 512;

/// `pmrt daemon serve`: detaches, and serves the listening socket that is its standard input.
pub fn serve() -> Result<()> {
    let stdin = io::stdin();
    let listening = getsockopt(&stdin, sockopt::AcceptConn) == Ok(true);
    ensure!(listening, "'serve' is for pmrun's own use; try 'pmrt daemon start'");
    let starter = getppid().as_raw() as u32;
    // SAFETY: the process has one thread, so the child may do anything.
    if let ForkResult::Parent { .. } = unsafe { fork() }? {
        return Ok(());
    }
    let served = shed_inheritance()
        .and_then(|()| Server::new(stdin.as_fd().try_clone_to_owned()?.into(), starter)?.run());
    served.inspect_err(|cause| error!(target: "sched", "the daemon has failed: {cause:#}"))
}

/// Keeps nothing of the job that happened to start the daemon.
fn shed_inheritance() -> Result<()> {
    setsid()?;
    for descriptor in logging::descriptors().into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
    logging::start();
    std::env::set_current_dir("/")?;
    // SAFETY: no handler is installed.
    unsafe { signal(Signal::SIGTERM, SigHandler::SigDfl) }?;
    SigSet::empty().thread_set_mask()?;
    nix::sys::prctl::set_name(c"pmrt-daemon")?;
    process::set_affinity(0, (0..CpuSet::CAPACITY).collect());
    priority::raise_daemon();
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    Ok(())
}

struct Peer {
    connection: Connection,
    pid: u32,
    /// It is a pmrun, and the job lasts as long as this connection.
    job: Option<JobId>,
    /// It has joined, queued or enrolled.
    has_job: bool,
}

/// When the daemon leaves.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lifetime {
    WhileNeeded { last_needed: Instant },
    UntilStopped,
    Over,
}

struct Server {
    poll: Poll,
    listener: UnixListener,
    timer: TimerFd,
    timer_set_for: Option<Instant>,
    /// Tokens only grow, so the first is the oldest.
    peers: BTreeMap<Token, Peer>,
    next_token: Token,
    scheduler: Scheduler,
    manager: Manager,
    queue: Queue,
    flag: Option<UnixDatagram>,
    lifetime: Lifetime,
    /// The process that started the daemon.
    starter: u32,
}

impl Server {
    fn new(listener: UnixListener, starter: u32) -> Result<Server> {
        let poll = Poll::new()?;
        // The timeout of epoll counts whole milliseconds, and a slot may last just one.
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_NONBLOCK)?;
        for (source, token) in [(listener.as_fd(), LISTENER), (timer.as_fd(), TIMER)] {
            poll.registry().register(
                &mut SourceFd(&source.as_raw_fd()),
                token,
                Interest::READABLE,
            )?;
        }
        Ok(Server {
            poll,
            listener,
            timer,
            timer_set_for: None,
            peers: BTreeMap::new(),
            next_token: Token(TIMER.0 + 1),
            scheduler: Scheduler::new(),
            manager: Manager::default(),
            queue: Queue::default(),
            flag: None,
            lifetime: Lifetime::WhileNeeded { last_needed: Instant::now() },
            starter,
        })
    }

    fn run(mut self) -> Result<()> {
        info!(target: "sched", "started by process {}", self.starter);
        let mut events = Events::with_capacity(256);
        while self.lifetime != Lifetime::Over
            && self.departure().is_none_or(|at| Instant::now() < at)
        {
            self.set_timer()?;
            match self.poll.poll(&mut events, None) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                other => other?,
            }
            for job in self.scheduler.damaged_jobs() {
                self.dismiss_job(job, "the job has overwritten its control block");
            }
            for event in &events {
                match event.token() {
                    LISTENER => self.accept(),
                    TIMER => self.timer_set_for = None,
                    token => self.attend(token),
                }
            }
            self.admit_from_queue();
            self.manager.advance(&mut self.scheduler);
            self.scheduler.advance();
            for (job, stance) in self.scheduler.new_stances() {
                self.launcher_of(job)
                    .into_iter()
                    .for_each(|token| self.send(token, &Reply::Stance(stance)));
            }
        }
        let is_told = self.lifetime == Lifetime::Over;
        info!(target: "sched", "leaving: {}", if is_told { "told to stop" } else { "no job is left" });
        self.flag = None;
        while let Some((&token, _)) = self.peers.first_key_value() {
            self.drop_peer(token, Some("the daemon was stopped"));
        }
        Ok(())
    }

    fn departure(&self) -> Option<Instant> {
        let Lifetime::WhileNeeded { last_needed } = self.lifetime else { return None };
        (self.manager.is_empty() && self.queue.is_empty()).then_some(last_needed + LINGER)
    }

    fn set_timer(&mut self) -> Result<()> {
        let work = self.scheduler.deadline().into_iter().chain(self.manager.deadline());
        let deadline = self.departure().or(work.min());
        if std::mem::replace(&mut self.timer_set_for, deadline) == deadline {
            return Ok(());
        }
        let Some(deadline) = deadline else { return Ok(self.timer.unset()?) };
        // Zero would unset it.
        let wait = deadline.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1));
        Ok(self.timer.set(Expiration::OneShot(wait.into()), TimerSetTimeFlags::empty())?)
    }

    fn accept(&mut self) {
        loop {
            let stream = match self.listener.accept() {
                Ok((stream, _)) => stream,
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => return,
                Err(cause) => {
                    return error!(target: "sched", "cannot accept: {}", limits::named(cause));
                }
            };
            let Some(pid) = address::own_peer(&stream) else {
                warn!(target: "sched", "refused a connection of another user");
                continue;
            };
            let token = self.next_token;
            self.next_token.0 += 1;
            let source = &mut SourceFd(&stream.as_raw_fd());
            let watched = self.poll.registry().register(source, token, Interest::READABLE);
            if watched.and_then(|()| stream.set_nonblocking(true)).is_ok() {
                let connection = Connection::new(stream, LONGEST_REQUEST);
                self.peers.insert(token, Peer { connection, pid, job: None, has_job: false });
                self.attend(token);
            }
            let mut commands = self.peers.iter().filter(|(_, peer)| !peer.has_job);
            if let Some((&oldest, _)) = commands.nth_back(MOST_COMMANDS) {
                self.drop_peer(oldest, None);
            }
        }
    }

    /// A client that does not take its replies is not heard either, so they cannot pile up.
    fn attend(&mut self, token: Token) {
        for _ in 0..TURN {
            let Some(peer) = self.peers.get_mut(&token) else { return };
            if !peer.connection.flush() {
                break;
            }
            match peer.connection.receive() {
                Received::Message(request) => self.answer(token, request),
                Received::Nothing => return self.listen_for(token, Interest::READABLE),
                Received::Closed => self.drop_peer(token, None),
                Received::Garbage(cause) => self.drop_peer(token, Some(&cause.to_string())),
            }
        }
        // Its next turn comes as soon as there is room for a reply.
        self.listen_for(token, Interest::WRITABLE);
    }

    fn listen_for(&self, token: Token, interest: Interest) {
        if let Some(peer) = self.peers.get(&token) {
            let source = &mut SourceFd(&peer.connection.as_fd().as_raw_fd());
            let _ = self.poll.registry().reregister(source, token, interest);
        }
    }

    fn answer(&mut self, token: Token, request: Request) {
        let joining = matches!(request, Request::Join(_));
        match self.grant(token, request) {
            Ok(None) => {}
            Ok(Some(reply)) => self.send(token, &reply),
            Err(cause) if joining => {
                self.drop_peer(token, Some(&format!("the daemon refuses the job: {cause:#}")));
            }
            Err(cause) => {
                warn!(target: "sched", "refused a request: {cause:#}");
                self.send(token, &Reply::Refused(format!("{cause:#}")));
            }
        }
    }

    fn grant(&mut self, token: Token, request: Request) -> Result<Option<Reply>> {
        let peer = self.peers.get_mut(&token).context("the client has left")?;
        Ok(Some(match request {
            Request::Join(registration) => {
                let job = JobId(peer.pid);
                self.scheduler.admit(job, registration)?;
                (peer.job, peer.has_job) = (Some(job), true);
                self.manager.arrive(job, &self.scheduler);
                Reply::Status(self.status())
            }
            Request::Report(condition) => {
                self.scheduler.report(peer.job.context("only a pmrun reports")?, condition)?;
                return Ok(None);
            }
            Request::Cue(cue) => {
                self.scheduler.cue(peer.job.context("only a pmrun gives cues")?, cue)?;
                return Ok(None);
            }
            Request::Steer(job, steering) if self.scheduler.get(job).is_none() => {
                self.steer_without_launcher(job, steering)?;
                Reply::Done
            }
            Request::Steer(job, steering) => {
                self.steer(job, steering)?;
                self.manager.hasten();
                let launcher = self.launcher_of(job).filter(|&launcher| launcher != token);
                if let Some(launcher) = launcher.filter(|_| steering != Steering::Kill) {
                    self.send(launcher, &Reply::Steered(steering));
                }
                self.scheduler.advance();
                Reply::Done
            }
            Request::Jobs => Reply::Jobs(self.statuses(false)),
            Request::Details => Reply::Jobs(self.statuses(true)),
            Request::Timelines { steps, step_ms } => {
                Reply::Timelines(self.timelines(steps, Duration::from_millis(step_ms.into())))
            }
            Request::Locate(job) => self.locate(job)?,
            Request::Host => Reply::Host(self.host()),
            Request::Declare { cpus, max_jobs } => {
                self.declare(cpus, max_jobs);
                Reply::Status(self.status())
            }
            Request::Queue(request) => {
                peer.has_job = true;
                return self.enqueue(token, request).map(|()| None);
            }
            Request::Enrol(enrolment) => {
                peer.has_job = true;
                self.manager.enrol(token, peer.pid, enrolment, &mut self.scheduler)?
            }
            Request::Nudge => {
                self.manager.hasten();
                return Ok(None);
            }
            Request::Status => Reply::Status(self.status()),
            Request::Stay(share) => {
                if self.lifetime != Lifetime::Over {
                    self.lifetime = Lifetime::UntilStopped;
                }
                share.into_iter().for_each(|share| self.scheduler.keep_for_sequential(share));
                Reply::Status(self.status())
            }
            Request::Stop => {
                self.lifetime = Lifetime::Over;
                Reply::Status(self.status())
            }
        }))
    }

    fn steer(&mut self, job: JobId, steering: Steering) -> Result<()> {
        let launcher = self.launcher_of(job).with_context(|| format!("there is no job {job}"))?;
        debug!(target: "sched", "job {job}: {steering:?}");
        match steering {
            Steering::Suspend => self.scheduler.suspend(job)?,
            Steering::Resume => self.scheduler.resume(job)?,
            Steering::Move(list) => {
                self.scheduler.move_to(job, list)?;
                self.send(launcher, &Reply::Moved(list));
            }
            Steering::Kill => {
                self.send(launcher, &Reply::Kill);
                self.scheduler.resume(job)?;
            }
        }
        Ok(())
    }

    fn launcher_of(&self, job: JobId) -> Option<Token> {
        self.peers.iter().find(|(_, peer)| peer.job == Some(job)).map(|(&token, _)| token)
    }

    fn send(&mut self, token: Token, reply: &Reply) {
        if let Some(peer) = self.peers.get_mut(&token) {
            peer.connection.send(reply);
        }
    }

    fn dismiss_job(&mut self, job: JobId, cause: &str) {
        if let Some(token) = self.launcher_of(job) {
            self.drop_peer(token, Some(cause));
        }
    }

    fn drop_peer(&mut self, token: Token, cause: Option<&str>) {
        let Some(mut peer) = self.peers.remove(&token) else { return };
        if let Some(job) = peer.job {
            self.manager.depart(job).into_iter().for_each(|member| self.drop_peer(member, None));
            self.scheduler.dismiss(job);
        }
        if peer.has_job {
            self.queue.withdraw(token);
            self.manager.withdraw(token, peer.pid);
            if let Lifetime::WhileNeeded { last_needed } = &mut self.lifetime {
                *last_needed = Instant::now();
            }
        }
        if let Some(cause) = cause {
            warn!(target: "sched", "dismissed process {}: {cause}", peer.pid);
            peer.connection.send(&Reply::Dismissed(cause.into()));
        }
        if peer.pid == self.starter {
            logging::release_pipe();
        }
    }
}
