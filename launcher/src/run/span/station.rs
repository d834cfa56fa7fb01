//! What pmrun and its deputies have in common: a place in the job's hierarchy.
//!
//! A station passes orders down, carries streams, and watches its neighbours. Only silence proves a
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
use super::conduit::{self, Conduits, StreamId};
use super::hierarchy::Hierarchy;
use super::message::{Message, Notice, Order};
use super::neighbour::{Health, Neighbour};
use super::post::Post;

const POST: Token = Token(0);
const AGENTS: Token = Token(1);
const UPLINK: Token = Token(2);
const WAKER: Token = Token(3);

/// Between signs of life.
const BEAT: Duration = Duration::from_millis(200);
/// How long the hosts below get to leave.
const FAREWELL: Duration = Duration::from_secs(2);

/// What a station's owner has to act on.
pub enum Delivery {
    /// Orders come on every host, pmrun's included, and notices only on pmrun's.
    Message(HostId, Message),
    /// The parent is lost, or has left.
    Orphaned,
}

pub struct Station {
    poll: Poll,
    post: Post,
    conduits: Conduits,
    /// Those that are not lost.
    neighbours: BTreeMap<HostId, Neighbour>,
    /// Of the hosts that this one has started. Under a topology they need not be its children.
    agents: BTreeMap<HostId, Agent>,
    inbox: VecDeque<Delivery>,
    next_beat: Instant,
    /// What the user was last told of one.
    partition: String,
    is_cabled: bool,
    is_paused: bool,
    /// Whether the job has ended, and not just this host's part in it.
    is_over: bool,
}

impl Station {
    /// `is_cabled` says whether the job has a topology.
    pub fn new(post: Post, agents: BTreeMap<HostId, Agent>, is_cabled: bool) -> Result<Station> {
        let (poll, now) = (Poll::new()?, Instant::now());
        let watch = |fd: BorrowedFd, token| {
            poll.registry().register(&mut SourceFd(&fd.as_raw_fd()), token, Interest::READABLE)
        };
        poll.registry().register(&mut SourceFd(&post.as_raw_fd()), POST, Interest::READABLE)?;
        let (host, hierarchy) = (post.host(), post.hierarchy());
        let parent = hierarchy.parent(host);
        if parent.is_some() {
            watch(io::stdin().as_fd(), UPLINK)?;
        }
        for agent in agents.values() {
            agent.outputs().try_for_each(|pipe| watch(pipe, AGENTS))?;
        }
        let neighbour = |host| (host, Neighbour::new(now, is_cabled));
        Ok(Station {
            neighbours: hierarchy.children(host).chain(parent).map(neighbour).collect(),
            agents,
            poll,
            post,
            conduits: Conduits::default(),
            inbox: VecDeque::new(),
            next_beat: now,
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
        self.post.switch()
    }

    pub fn host(&self) -> HostId {
        self.post.host()
    }

    pub fn hierarchy(&self) -> Hierarchy {
        self.post.hierarchy()
    }

    /// Of the hosts that do more than forward.
    pub fn tree(&self) -> Tree {
        self.hierarchy().tree()
    }

    pub fn parent(&self) -> Option<HostId> {
        self.hierarchy().parent(self.host())
    }

    pub fn job(&self) -> u64 {
        self.post.job()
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

    pub fn strangers(&self) -> u64 {
        self.post.strangers()
    }

    pub fn name(&self, host: HostId) -> &str {
        self.post.name(host)
    }

    /// Becomes readable when `advance` has something to do.
    pub fn descriptor(&self) -> RawFd {
        self.poll.as_raw_fd()
    }

    /// When `advance` is due at the latest.
    pub fn deadline(&self) -> Instant {
        match self.inbox.is_empty() {
            true => self.post.deadline().map_or(self.next_beat, |due| due.min(self.next_beat)),
            false => Instant::now(),
        }
    }

    /// `to` may be any host of the job, this one included.
    pub fn send(&mut self, to: HostId, message: Message) {
        // A host's last output must not be overtaken by the word that it is gone.
        self.queue_flows();
        match to == self.host() {
            true => self.accept(to, message),
            false => self.post.send(to, &message),
        }
    }

    /// Gives the order to this host and all below it.
    pub fn order(&mut self, order: Order) {
        self.send(self.host(), Message::Order(order));
    }

    pub fn notify(&mut self, notice: Notice) {
        self.send(HostId::HOME, Message::Notice(notice));
    }

    pub fn next_delivery(&mut self) -> Option<Delivery> {
        self.inbox.pop_front()
    }

    pub fn conduits(&self) -> &Conduits {
        &self.conduits
    }

    pub fn carry_from(&mut self, stream: StreamId, source: OwnedFd, to: HostId) -> io::Result<()> {
        self.conduits.add_source(stream, source, to, self.poll.registry())
    }

    pub fn carry_into(&mut self, stream: StreamId, pipe: OwnedFd) -> io::Result<()> {
        self.conduits.attach(stream, pipe, self.poll.registry())
    }

    pub fn drain_sources(&mut self) {
        self.conduits.drain();
    }

    /// Does all that is due, and never waits.
    pub fn advance(&mut self) {
        self.advance_within(Duration::ZERO);
    }

    /// Sends what is queued. Call it before waiting.
    pub fn transmit(&mut self) {
        self.queue_flows();
        self.post.transmit();
    }

    /// Waits, but no longer than `limit`, until the neighbours have all that was sent.
    pub fn flush(&mut self, limit: Duration) {
        self.advance_until(limit, |station| {
            station.neighbours.keys().all(|&n| station.post.is_settled(n))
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
        self.advance_until(FAREWELL, |station| station.agents.values_mut().all(Agent::has_exited));
        self.neighbours.clear();
        self.agents.clear();
    }

    fn advance_until(&mut self, limit: Duration, mut is_done: impl FnMut(&mut Station) -> bool) {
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
                    Token(conduit::FIRST_TOKEN..) => self.conduits.attend(event.token()),
                    _ => {}
                }
            }
            if events.iter().count() < events.capacity() {
                break;
            }
            wait = Some(Duration::ZERO);
        }
        let now = Instant::now();
        for (from, message) in self.post.receive() {
            self.accept(from, message);
        }
        // Events are edges, and the post takes only so much at a time. This makes a new one if more waits.
        let post = &mut SourceFd(&self.post.as_raw_fd());
        let _ = self.poll.registry().reregister(post, POST, Interest::READABLE);
        if !self.is_over && self.switch().is_some_and(Router::is_over) {
            self.is_over = true;
            self.inbox.push_back(Delivery::Orphaned);
        }
        if self.next_beat <= now {
            self.beat(now);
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
            children.for_each(|&child| self.post.send(child, &message));
        }
        match message {
            Message::Beat => {}
            Message::HungUp(host, epitaph) => {
                if let Some(child) = self.neighbours.get_mut(&host) {
                    child.hang_up(epitaph);
                }
            }
            Message::Flow(flow) => self.conduits.receive(from, flow),
            message => self.inbox.push_back(Delivery::Message(from, message)),
        }
    }

    fn queue_flows(&mut self) {
        for (to, flow) in std::mem::take(&mut self.conduits.outbox) {
            self.post.send(to, &Message::Flow(flow));
        }
    }

    fn hear_agents(&mut self) {
        let mut closed = Vec::new();
        for (&host, agent) in &mut self.agents {
            let was_open = !agent.has_hung_up();
            agent.exchange();
            while agent.next_line().is_some() {}
            let _ = io::stderr().write_all(&agent.take_complaint());
            closed.extend((was_open && agent.has_hung_up()).then(|| (host, agent.epitaph())));
        }
        for (host, epitaph) in closed {
            let parent = self.hierarchy().parent(host).unwrap_or(HostId::HOME);
            self.send(parent, Message::HungUp(host, epitaph));
        }
    }

    fn parent_hung_up(&mut self) {
        if let Some(parent) = self.parent().and_then(|parent| self.neighbours.get_mut(&parent)) {
            parent.hang_up(None);
        }
    }

    fn beat(&mut self, now: Instant) {
        // Time in which this process did not run is nobody else's silence.
        let overslept = (now - self.next_beat).saturating_sub(BEAT);
        self.next_beat = now + BEAT;
        let (mut lost, mut missed) = (Vec::new(), Vec::new());
        for (&host, neighbour) in &mut self.neighbours {
            // Under a topology the way to any host may lead through pmrun's.
            let is_excused = self.is_paused && (host == HostId::HOME || self.is_cabled);
            match neighbour.review(now, self.post.heard_from(host), overslept, is_excused) {
                Health::Lost => lost.push(host),
                Health::Missed => missed.push(host),
                // Only then, so that a link that fails in one direction falls silent in both.
                Health::Fine if self.post.is_settled(host) => self.post.send(host, &Message::Beat),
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
        let text = missed.into_iter().find_map(|host| self.post.partition_from(host));
        if let Some(text) = text.filter(|text| *text != self.partition) {
            self.notify(Notice::Warning(format!("{text}; waiting for it to heal")));
            self.partition = text;
        }
    }

    fn lose(&mut self, host: HostId) {
        let Some(mut neighbour) = self.neighbours.remove(&host) else { return };
        let mut agent = self.agents.remove(&host);
        let seconds = neighbour.last_heard.elapsed().as_secs_f64().round();
        let sides =
            self.post.partition_from(host).map(|text| format!("; {text}")).unwrap_or_default();
        if Some(host) == self.parent() {
            // In case that the link has failed only towards us.
            let why = format!("it has not heard from {} for {seconds} s{sides}", self.name(host));
            self.notify(Notice::Lost { host: self.host(), why });
            return self.inbox.push_back(Delivery::Orphaned);
        }
        let why = if neighbour.has_died() {
            let epitaph = agent.as_mut().and_then(Agent::epitaph).or(neighbour.epitaph.take());
            epitaph.unwrap_or_else(|| "its launch channel has closed".into())
        } else if neighbour.was_heard() {
            format!("it has not answered for {seconds} s{sides}")
        } else {
            format!("nothing has come from it in {seconds} s{sides}; {}", self.post.attempts(host))
        };
        self.notify(Notice::Lost { host, why });
    }
}
