//! What pmrun and its deputies have in common: a place in the job's tree.
//!
//! A station passes orders down, carries streams, and watches its neighbours. Only silence proves a
//! neighbour dead. A launch channel that closes makes that proof short, but a job outlives its ssh.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use anyhow::Result;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use pmrt_control::settings::HOST_TIMEOUT;
use pmrt_sched::tree::{HostId, Tree};

use super::agent::Agent;
use super::conduit::{self, Conduits, StreamId};
use super::message::{Message, Notice, Order};
use super::post::Post;

const POST: Token = Token(0);
const AGENTS: Token = Token(1);
const UPLINK: Token = Token(2);
const WAKER: Token = Token(3);

/// Between signs of life.
const BEAT: Duration = Duration::from_millis(200);
/// The silence that is borne once the launch channel has closed.
const AFTER_HANG_UP: Duration = Duration::from_millis(700);
/// How long the hosts below get to leave.
const FAREWELL: Duration = Duration::from_secs(2);

/// What a station's owner has to act on.
pub enum Delivery {
    /// Orders come on every host, pmrun's included, and notices only on pmrun's.
    Message(HostId, Message),
    /// The parent is lost.
    Orphaned,
}

struct Neighbour {
    /// `None` for the parent.
    agent: Option<Agent>,
    last_heard: Instant,
    /// When its launch channel closed.
    hung_up: Option<Instant>,
    /// What [`Post::heard_from`] said then.
    heard: u64,
}

impl Neighbour {
    /// One that is heard well after it has hung up has only lost its ssh.
    fn seems_dead(&self) -> bool {
        self.hung_up.is_some_and(|moment| self.last_heard < moment + AFTER_HANG_UP)
    }
}

pub struct Station {
    poll: Poll,
    post: Post,
    conduits: Conduits,
    /// Those that are not lost.
    neighbours: BTreeMap<HostId, Neighbour>,
    inbox: VecDeque<Delivery>,
    patience: Duration,
    next_beat: Instant,
    is_paused: bool,
}

impl Station {
    pub fn new(post: Post, agents: Vec<(HostId, Agent)>) -> Result<Station> {
        let (poll, now) = (Poll::new()?, Instant::now());
        let watch = |fd: BorrowedFd, token| {
            poll.registry().register(&mut SourceFd(&fd.as_raw_fd()), token, Interest::READABLE)
        };
        poll.registry().register(&mut SourceFd(&post.as_raw_fd()), POST, Interest::READABLE)?;
        let parent = post.tree().parent(post.host());
        if parent.is_some() {
            watch(io::stdin().as_fd(), UPLINK)?;
        }
        for (_, agent) in &agents {
            agent.outputs().try_for_each(|pipe| watch(pipe, AGENTS))?;
        }
        let children = agents.into_iter().map(|(host, agent)| (host, Some(agent)));
        let neighbour =
            |(host, agent)| (host, Neighbour { agent, last_heard: now, hung_up: None, heard: 0 });
        Ok(Station {
            neighbours: children.chain(parent.map(|host| (host, None))).map(neighbour).collect(),
            poll,
            post,
            conduits: Conduits::default(),
            inbox: VecDeque::new(),
            patience: HOST_TIMEOUT.duration(),
            next_beat: now,
            is_paused: false,
        })
    }

    pub fn host(&self) -> HostId {
        self.post.host()
    }

    pub fn tree(&self) -> Tree {
        self.post.tree()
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
        self.neighbours.retain(|_, neighbour| neighbour.agent.is_some());
        self.order(Order::Dismiss);
        self.neighbours.values_mut().flat_map(|child| &mut child.agent).for_each(Agent::hang_up);
        let has_left = |station: &mut Station| {
            station
                .neighbours
                .values_mut()
                .flat_map(|child| &mut child.agent)
                .all(Agent::has_exited)
        };
        self.advance_until(FAREWELL, has_left);
        self.neighbours.clear();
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
        if self.next_beat <= now {
            self.beat(now);
        }
        self.transmit();
    }

    fn accept(&mut self, from: HostId, message: Message) {
        match &message {
            Message::Beat => return,
            Message::Flow(_) => {}
            Message::Order(order) => {
                if let Order::Pause(is_paused) = *order {
                    self.is_paused = is_paused;
                }
                let children = self.neighbours.iter().filter(|(_, n)| n.agent.is_some());
                children.for_each(|(&child, _)| self.post.send(child, &message));
            }
            _ => {}
        }
        match message {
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
        for child in self.neighbours.values_mut() {
            let Some(agent) = &mut child.agent else { continue };
            agent.exchange();
            child.hung_up = child.hung_up.or(agent.has_hung_up().then(Instant::now));
            while agent.next_line().is_some() {}
            let _ = io::stderr().write_all(&agent.take_complaint());
        }
    }

    fn parent_hung_up(&mut self) {
        let parent = self.neighbours.values_mut().filter(|neighbour| neighbour.agent.is_none());
        parent.for_each(|parent| _ = parent.hung_up.get_or_insert(Instant::now()));
    }

    fn beat(&mut self, now: Instant) {
        // Time in which this process did not run is nobody else's silence.
        let overslept = (now - self.next_beat).saturating_sub(BEAT);
        self.next_beat = now + BEAT;
        let mut lost = Vec::new();
        for (&host, neighbour) in &mut self.neighbours {
            let is_excused = self.is_paused && host == HostId::HOME && neighbour.hung_up.is_none();
            let before = std::mem::replace(&mut neighbour.heard, self.post.heard_from(host));
            neighbour.last_heard = match is_excused || neighbour.heard > before {
                true => now,
                false => now.min(neighbour.last_heard + overslept),
            };
            let patience = if neighbour.seems_dead() { AFTER_HANG_UP } else { self.patience };
            if now - neighbour.last_heard >= patience {
                lost.push(host);
            } else if self.post.is_settled(host) {
                // Only then, so that a link that fails in one direction falls silent in both.
                self.post.send(host, &Message::Beat);
            }
        }
        lost.into_iter().for_each(|host| self.lose(host));
    }

    fn lose(&mut self, host: HostId) {
        let Some(neighbour) = self.neighbours.remove(&host) else { return };
        let (silence, seems_dead) = (neighbour.last_heard.elapsed(), neighbour.seems_dead());
        let seconds = silence.as_secs_f64().round();
        let Some(mut agent) = neighbour.agent else {
            // In case that the link has failed only towards us.
            let why = format!("it has not heard from {} for {seconds} s", self.name(host));
            self.notify(Notice::Lost { host: self.host(), why });
            return self.inbox.push_back(Delivery::Orphaned);
        };
        // One that hangs up after a long silence has only given up first.
        let why = match seems_dead && silence < self.patience / 2 {
            true => agent.epitaph().unwrap_or_else(|| "its launch channel has closed".into()),
            false if neighbour.heard > 0 => format!("it has not answered for {seconds} s"),
            false => {
                format!("nothing has come from it in {seconds} s; {}", self.post.attempts(host))
            }
        };
        self.notify(Notice::Lost { host, why });
    }
}
