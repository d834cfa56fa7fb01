//! One host's node in the overlay, the tree along which pmrun and its deputies talk.
//!
//! It passes orders down, carries output, and watches its neighbours. Only silence proves a
//! neighbour dead. A launch channel that closes makes that proof short, but a job outlives its ssh.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use pmrt_router::Router;
use pmrt_sched::tree::{HostId, Tree};

use super::agent::Agent;
use super::hierarchy::Hierarchy;
use super::links::Links;
use super::neighbour::{Health, Neighbour};
use super::streams::{self, OutputStreams, StreamId};
use crate::message::{Message, Notice, Order};

const LINKS: Token = Token(0);
const AGENTS: Token = Token(1);
const UPLINK: Token = Token(2);
const WAKER: Token = Token(3);

/// Between signs of life.
const HEARTBEAT: Duration = Duration::from_millis(200);
/// How long the hosts below get to leave.
const FAREWELL: Duration = Duration::from_secs(2);

pub struct Overlay {
    poll: Poll,
    links: Links,
    streams: OutputStreams,
    /// Those that are not lost.
    neighbours: BTreeMap<HostId, Neighbour>,
    /// Of the hosts that this one has started. Under a topology they need not be its children.
    agents: BTreeMap<HostId, Agent>,
    inbox: VecDeque<(HostId, Message)>,
    next_heartbeat: Instant,
    /// What the user was last told of one.
    partition: String,
    is_cabled: bool,
    is_paused: bool,
    /// Whether the job has ended, and not just this host's part in it.
    is_over: bool,
}

impl Overlay {
    /// `is_cabled` says whether the job has a topology.
    pub fn new(links: Links, agents: BTreeMap<HostId, Agent>, is_cabled: bool) -> Result<Overlay> {
        let (poll, now) = (Poll::new()?, Instant::now());
        let watch = |fd: BorrowedFd, token| {
            poll.registry().register(&mut SourceFd(&fd.as_raw_fd()), token, Interest::READABLE)
        };
        poll.registry().register(&mut SourceFd(&links.as_raw_fd()), LINKS, Interest::READABLE)?;
        let (host, hierarchy) = (links.host(), links.hierarchy());
        let parent = hierarchy.parent(host);
        if parent.is_some() {
            watch(io::stdin().as_fd(), UPLINK)?;
        }
        for agent in agents.values() {
            agent.outputs().try_for_each(|pipe| watch(pipe, AGENTS))?;
        }
        let neighbour = |host| (host, Neighbour::new(now, is_cabled));
        Ok(Overlay {
            neighbours: hierarchy.children(host).chain(parent).map(neighbour).collect(),
            agents,
            poll,
            links,
            streams: OutputStreams::default(),
            inbox: VecDeque::new(),
            next_heartbeat: now,
            partition: String::new(),
            is_cabled,
            is_paused: false,
            is_over: false,
        })
    }

    /// It starts a thread, so call it after the keeper was forked.
    pub fn start_switch(&self) -> Result<()> {
        self.switch().map_or(Ok(()), Router::start).context("cannot start a thread")
    }

    pub fn switch(&self) -> Option<&Router> {
        self.links.switch()
    }

    pub fn host(&self) -> HostId {
        self.links.host()
    }

    pub fn hierarchy(&self) -> Hierarchy {
        self.links.hierarchy()
    }

    /// Of the hosts that do more than forward.
    pub fn tree(&self) -> Tree {
        self.hierarchy().tree()
    }

    pub fn parent(&self) -> Option<HostId> {
        self.hierarchy().parent(self.host())
    }

    pub fn job(&self) -> u64 {
        self.links.job()
    }

    /// For another thread to wake the owner with. There can be only one.
    pub fn waker(&self) -> io::Result<Waker> {
        Waker::new(self.poll.registry(), WAKER)
    }

    pub fn silent_since(&self, moment: Instant) -> Vec<HostId> {
        self.neighbours
            .iter()
            .filter(|(_, n)| n.last_heard < moment)
            .map(|(&host, _)| host)
            .collect()
    }

    pub fn has_lost(&self, neighbour: HostId) -> bool {
        !self.neighbours.contains_key(&neighbour)
    }

    pub fn has_neighbours(&self) -> bool {
        !self.neighbours.is_empty()
    }

    pub fn strangers(&self) -> u64 {
        self.links.strangers()
    }

    pub fn name(&self, host: HostId) -> &str {
        self.links.name(host)
    }

    /// Becomes readable when `advance` has something to do.
    pub fn descriptor(&self) -> RawFd {
        self.poll.as_raw_fd()
    }

    /// When `advance` is due at the latest.
    pub fn deadline(&self) -> Instant {
        match self.inbox.is_empty() {
            true => self
                .links
                .deadline()
                .map_or(self.next_heartbeat, |due| due.min(self.next_heartbeat)),
            false => Instant::now(),
        }
    }

    /// `to` may be any host of the job, this one included.
    pub fn send(&mut self, to: HostId, message: Message) {
        // A host's last output must not be overtaken by the word that it is gone.
        self.queue_flows();
        match to == self.host() {
            true => self.accept(to, message),
            false => self.links.send(to, &message),
        }
    }

    /// Gives the order to this host and all below it.
    pub fn order(&mut self, order: Order) {
        self.send(self.host(), Message::Order(order));
    }

    pub fn notify(&mut self, notice: Notice) {
        self.send(HostId::HOME, Message::Notice(notice));
    }

    /// With its sender. Orders come on every host, pmrun's included, and notices only on pmrun's.
    pub fn next_message(&mut self) -> Option<(HostId, Message)> {
        self.inbox.pop_front()
    }

    pub fn streams(&self) -> &OutputStreams {
        &self.streams
    }

    pub fn carry_from(&mut self, stream: StreamId, source: OwnedFd) -> io::Result<()> {
        self.streams.add_source(stream, source, self.poll.registry())
    }

    pub fn carry_into(&mut self, stream: StreamId, pipe: OwnedFd) -> io::Result<()> {
        self.streams.attach(stream, pipe, self.poll.registry())
    }

    /// Has the source of `stream` closed.
    pub fn refuse(&mut self, stream: StreamId) {
        self.streams.refuse(stream);
    }

    pub fn drain_sources(&mut self) {
        self.streams.drain();
    }

    /// Does all that is due, and never waits.
    pub fn advance(&mut self) {
        self.advance_within(Duration::ZERO);
    }

    /// Sends what is queued. Call it before waiting.
    pub fn transmit(&mut self) {
        self.queue_flows();
        self.links.transmit();
    }

    /// Waits, but no longer than `limit`, until the neighbours have all that was sent.
    pub fn flush(&mut self, limit: Duration) {
        self.advance_until(limit, |overlay| {
            overlay.neighbours.keys().all(|&n| overlay.links.is_settled(n))
        });
    }

    /// Has the hosts below leave, and waits briefly until they have.
    pub fn dismiss(&mut self) {
        let (host, hierarchy) = (self.host(), self.hierarchy());
        self.is_over |= host == HostId::HOME;
        self.neighbours.retain(|&other, _| Some(other) != hierarchy.parent(host));
        self.order(Order::Dismiss);
        if self.is_over {
            self.switch().into_iter().for_each(Router::end);
        } else {
            // Those that were only started from here may well have another way to the job.
            let (own, others): (BTreeMap<_, _>, _) = std::mem::take(&mut self.agents)
                .into_iter()
                .partition(|&(other, _)| hierarchy.parent(other) == Some(host));
            others.into_values().for_each(Agent::release);
            self.agents = own;
        }
        self.agents.values_mut().for_each(Agent::hang_up);
        self.advance_until(FAREWELL, |overlay| overlay.agents.values_mut().all(Agent::has_exited));
        self.neighbours.clear();
        self.agents.clear();
    }

    fn advance_until(&mut self, limit: Duration, mut is_done: impl FnMut(&mut Overlay) -> bool) {
        let deadline = Instant::now() + limit;
        self.advance();
        while !is_done(self) && Instant::now() < deadline {
            self.advance_within(Duration::from_millis(1));
        }
    }

    fn advance_within(&mut self, wait: Duration) {
        let mut events = Events::with_capacity(64);
        let mut wait = Some(wait);
        while self.poll.poll(&mut events, wait).is_ok() {
            for event in &events {
                match event.token() {
                    AGENTS => self.hear_agents(),
                    UPLINK => self.parent_hung_up(),
                    Token(streams::FIRST_TOKEN..) => self.streams.attend(event.token()),
                    _ => {}
                }
            }
            if events.iter().count() < events.capacity() {
                break;
            }
            wait = Some(Duration::ZERO);
        }
        let now = Instant::now();
        for (from, message) in self.links.receive() {
            self.accept(from, message);
        }
        // Events are edges, and the links take only so much at a time. This makes a new one if more waits.
        let links = &mut SourceFd(&self.links.as_raw_fd());
        let _ = self.poll.registry().reregister(links, LINKS, Interest::READABLE);
        if !self.is_over && self.switch().is_some_and(Router::is_over) {
            self.is_over = true;
            self.order(Order::Dismiss);
        }
        if self.next_heartbeat <= now {
            self.review_neighbours(now);
        }
        self.transmit();
    }

    fn accept(&mut self, from: HostId, message: Message) {
        if let Message::Order(order) = &message {
            match *order {
                Order::Pause(is_paused) => self.is_paused = is_paused,
                Order::Dismiss => self.is_over |= from == HostId::HOME,
                _ => {}
            }
            let parent = self.parent();
            let children = self.neighbours.keys().filter(|&&other| Some(other) != parent);
            children.for_each(|&child| self.links.send(child, &message));
        }
        match message {
            Message::Heartbeat => {}
            Message::HungUp(host, exit_reason) => {
                if let Some(child) = self.neighbours.get_mut(&host) {
                    child.hang_up(exit_reason);
                }
            }
            Message::Output(flow) => self.streams.receive(from, flow),
            message => self.inbox.push_back((from, message)),
        }
    }

    fn queue_flows(&mut self) {
        for (to, flow) in std::mem::take(&mut self.streams.outbox) {
            self.links.send(to, &Message::Output(flow));
        }
    }

    fn hear_agents(&mut self) {
        let mut closed = Vec::new();
        for (&host, agent) in &mut self.agents {
            let was_open = !agent.has_hung_up();
            agent.exchange();
            while agent.next_line().is_some() {}
            let _ = io::stderr().write_all(&agent.take_stderr());
            closed.extend((was_open && agent.has_hung_up()).then(|| (host, agent.exit_reason())));
        }
        for (host, exit_reason) in closed {
            let parent = self.hierarchy().parent(host).unwrap_or(HostId::HOME);
            self.send(parent, Message::HungUp(host, exit_reason));
        }
    }

    fn parent_hung_up(&mut self) {
        if let Some(parent) = self.parent().and_then(|parent| self.neighbours.get_mut(&parent)) {
            parent.hang_up(None);
        }
    }

    fn review_neighbours(&mut self, now: Instant) {
        // Time in which this process did not run is nobody else's silence.
        let overslept = (now - self.next_heartbeat).saturating_sub(HEARTBEAT);
        self.next_heartbeat = now + HEARTBEAT;
        let (mut lost, mut missed) = (Vec::new(), Vec::new());
        for (&host, neighbour) in &mut self.neighbours {
            // Under a topology the way to any host may lead through pmrun's.
            let is_excused = self.is_paused && (host == HostId::HOME || self.is_cabled);
            match neighbour.review(now, self.links.heard_from(host), overslept, is_excused) {
                Health::Lost => lost.push(host),
                Health::Missed => missed.push(host),
                // Only then, so that a link that fails in one direction falls silent in both.
                Health::Fine if self.links.is_settled(host) => {
                    self.links.send(host, &Message::Heartbeat)
                }
                Health::Fine => {}
            }
        }
        lost.into_iter().for_each(|host| self.lose(host));
        if !self.neighbours.values().any(Neighbour::is_missed) {
            self.partition.clear();
        }
        self.warn_of_partition(missed);
    }

    fn warn_of_partition(&mut self, mut missed: Vec<HostId>) {
        missed.retain(|&host| Some(host) != self.parent() && !self.hierarchy().only_forwards(host));
        let text = missed.into_iter().find_map(|host| self.links.partition_from(host));
        if let Some(text) = text.filter(|text| *text != self.partition) {
            self.notify(Notice::Warning(format!("{text}; waiting for it to heal")));
            self.partition = text;
        }
    }

    fn lose(&mut self, host: HostId) {
        let Some(mut neighbour) = self.neighbours.remove(&host) else { return };
        log::info!(target: "launch", "host {} is lost", self.name(host));
        let mut agent = self.agents.remove(&host);
        let seconds = neighbour.last_heard.elapsed().as_secs_f64().round();
        let sides =
            self.links.partition_from(host).map(|text| format!("; {text}")).unwrap_or_default();
        if Some(host) == self.parent() {
            // In case that the link has failed only towards us.
            let why = format!("it has not heard from {} for {seconds} s{sides}", self.name(host));
            self.notify(Notice::Lost { host: self.host(), why });
            // Whoever has killed pmrun wants the job dead. A failed network is nobody's wish.
            let is_killed = host == HostId::HOME && neighbour.has_died();
            return self.order(if is_killed { Order::Dismiss } else { Order::Abandon });
        }
        let why = if neighbour.has_died() {
            let exit_reason =
                agent.as_mut().and_then(Agent::exit_reason).or(neighbour.exit_reason.take());
            exit_reason.unwrap_or_else(|| "its launch channel has closed".into())
        } else if neighbour.was_heard() {
            format!("it has not answered for {seconds} s{sides}")
        } else {
            format!("nothing has come from it in {seconds} s{sides}; {}", self.links.attempts(host))
        };
        self.notify(Notice::Lost { host, why });
    }
}
