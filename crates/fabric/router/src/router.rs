//! Runs a node on a UDP port and a thread of its own, beside the ranks of a job's host.
//!
//! Notes between switches are sealed with the job's key. What comes from this host's ranks is sealed
//! already, for its receiver, and is only ever passed on to a port in the job's table.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pmrt_datagram::{Bare, Ends, Header, Rejection};
use pmrt_job::JobBlock;
use pmrt_job::addresses::AddressTable;
use pmrt_job::traffic::{Gateway, HostSet, RouteTable, Traffic};
use pmrt_net::interfaces::{best_first, inward};
use pmrt_net::{Alarm, Trunk};
use pmrt_switch::{Nanos, SwitchId};

use crate::cabling::Cabling;
use crate::message::{self, Message};
use crate::node::{MILLISECOND, Node, Output};
use crate::status::Status;

/// Set in the job id of messages and in no process id, so that their keys differ from all others.
const NOTES: u32 = 1 << 30;
/// A wake-up that is later than this was held up, and the time beyond is nobody else's silence.
const PUNCTUAL: Nanos = 20 * MILLISECOND;
/// The most calls that empty the socket before silence is judged.
const ROUNDS: usize = 64;

/// All that a router has to know of its job.
pub struct Site {
    /// A mapping of the router's own. The job has a address table.
    pub block: JobBlock,
    pub host: usize,
    pub cabling: Cabling,
    /// The port of each host's switch. This host's is reserved.
    pub ports: Vec<u16>,
    /// The control traffic, as a job that has one rank on each host.
    pub post: (&'static AddressTable, &'static Traffic),
}

/// Dropping it stops the switch.
pub struct Router(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    alarm: Alarm,
}

struct State {
    site: Site,
    node: Node,
    trunk: Trunk,
    /// For each host that has been in touch.
    lines: Vec<Option<Box<Line>>>,
    gateway: Gateway,
    /// Of the node's clock, which leaves out the time in which this process did not run.
    origin: Instant,
    now: Nanos,
    strangers: u64,
    /// As the route tables have it.
    is_slowing: bool,
    is_stopped: bool,
}

struct Line {
    seal: Bare,
    addresses: Vec<SocketAddr>,
}

impl Router {
    /// Takes the port and sets the route tables, so call it before the ranks start.
    pub fn open(site: Site) -> io::Result<Router> {
        let (hosts, port) = (&site.post.0.hosts, site.ports[site.host]);
        let trunk = Trunk::open(&hosts[site.host].addresses, port)?;
        let node = Node::new(site.host, hosts.len(), &site.cabling);
        let size = |&host: &SwitchId| trunk.datagram_size(site.addresses(host.index())[0]);
        let least = node.links().iter().map(size).min().unwrap_or_default();
        let datagram_size = least.saturating_sub(Bare::OVERHEAD + message::LONGEST_DATA);
        let gateway = Gateway { port, datagram_size };
        site.route_tables()
            .for_each(|(route_table, _)| route_table.publish(gateway, node.detours()));
        let state = State {
            lines: hosts.iter().map(|_| None).collect(),
            site,
            node,
            trunk,
            gateway,
            origin: Instant::now(),
            now: 0,
            strangers: 0,
            is_slowing: false,
            is_stopped: false,
        };
        Ok(Router(Arc::new(Shared { state: Mutex::new(state), alarm: Alarm::new()? })))
    }

    /// Starts the thread.
    pub fn start(&self) -> io::Result<()> {
        let shared = self.0.clone();
        std::thread::Builder::new().name("pmrt-switch".into()).spawn(move || shared.run()).map(drop)
    }

    pub fn status(&self) -> Status {
        self.0.lock().node.status()
    }

    /// The hosts that the fabric reaches, this one included.
    pub fn reachable(&self) -> Vec<usize> {
        self.0.lock().node.reachable()
    }

    /// How many datagrams were dropped as malformed, forged or another job's.
    pub fn strangers(&self) -> u64 {
        self.0.lock().strangers
    }

    /// Takes the direct path to `host` out of use, or back.
    pub fn drain(&self, host: usize, is_drained: bool) {
        self.steer(|node, now| node.drain(now, host, is_drained));
    }

    /// Tells the other switches, before it returns, that the job has ended.
    pub fn end(&self) {
        self.steer(|node, _| node.end());
    }

    /// Whether any switch has been told that. The post's port becomes readable when this one hears.
    pub fn is_over(&self) -> bool {
        self.0.lock().node.is_over()
    }

    fn steer(&self, change: impl FnOnce(&mut Node, Nanos)) {
        let mut state = self.0.lock();
        let now = state.read_clock();
        change(&mut state.node, now);
        state.carry_out();
        self.0.alarm.ring();
    }
}

impl Drop for Router {
    fn drop(&mut self) {
        self.0.lock().is_stopped = true;
        self.0.alarm.ring();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self) {
        loop {
            let mut state = self.lock();
            if state.is_stopped {
                return;
            }
            state.turn();
            let due = state.node.deadline().map(|due| state.origin + Duration::from_nanos(due));
            let socket = state.trunk.as_raw_fd();
            drop(state);
            self.alarm.sleep(Some(socket), due.map(|due| due - Instant::now()));
        }
    }
}

impl State {
    fn read_clock(&mut self) -> Nanos {
        let elapsed = self.origin.elapsed().as_nanos() as Nanos;
        let latest = self.node.deadline().unwrap_or(elapsed).max(self.now) + PUNCTUAL;
        self.origin += Duration::from_nanos(elapsed.saturating_sub(latest));
        self.now = elapsed.min(latest).max(self.now);
        self.now
    }

    fn turn(&mut self) {
        let (now, was_over) = (self.read_clock(), self.node.is_over());
        let is_due = |node: &Node| node.deadline().is_some_and(|due| due <= now);
        if self.is_slowing || is_due(&self.node) {
            let mut talks = HostSet::default();
            self.site
                .route_tables()
                .for_each(|(route_table, _)| route_table.take_talks(&mut talks));
            talks.iter().for_each(|host| self.node.note_talk(now, host));
        }
        if is_due(&self.node) {
            for _ in 0..ROUNDS {
                if !self.listen() {
                    break;
                }
                self.carry_out();
            }
            self.node.tick(now);
        } else {
            self.listen();
        }
        self.carry_out();
        let is_slowing = self.node.is_slowing(now);
        if std::mem::replace(&mut self.is_slowing, is_slowing) != is_slowing {
            self.site
                .route_tables()
                .for_each(|(route_table, _)| route_table.set_long_keep_alive(is_slowing));
        }
        if self.node.is_over() && !was_over {
            self.trunk.nudge(self.site.local(self.site.post.0.ranks[self.site.host].port));
        }
    }

    /// Returns whether anything had come.
    fn listen(&mut self) -> bool {
        let State { site, node, trunk, lines, now, strangers, .. } = self;
        trunk.receive(|datagram| {
            let mut take = || {
                let Header { ends, path, .. } = Header::read(datagram)?;
                if ends.job != site.notes_job() {
                    let (from, to, _) = site.locate(ends)?;
                    return (from == site.host && to != from)
                        .then(|| node.inject(*now, to, datagram));
                }
                let from = ends.source as usize;
                let body = match line(lines, site, from)?.seal.open(datagram) {
                    Err(Rejection::Repeat) => return Some(()),
                    opened => opened.ok()?,
                };
                let (message, payload) = Message::read(body)?;
                node.receive(*now, SwitchId(from as u16), path, message, payload);
                Some(())
            };
            *strangers += u64::from(take().is_none());
        })
    }

    fn carry_out(&mut self) {
        let has_news = self.node.review(self.now);
        let mut outputs = std::mem::take(&mut self.node.outputs);
        for output in outputs.drain(..) {
            match output {
                Output::Send { to, path, message, payload } => {
                    self.send(to.index(), path, message, &payload)
                }
                Output::Deliver(datagram) => self.deliver(&datagram),
            }
        }
        self.node.outputs = outputs;
        if has_news | self.node.review(self.now) {
            let State { site, node, trunk, gateway, .. } = self;
            site.route_tables()
                .for_each(|(route_table, _)| route_table.publish(*gateway, node.detours()));
            trunk.flush();
            // One that waits for an answer sleeps until its next probe.
            site.route_tables().for_each(|(_, port)| trunk.nudge(site.local(port)));
        }
        self.trunk.flush();
    }

    fn send(&mut self, to: usize, path: Option<u8>, message: Message, payload: &[u8]) {
        let Some(Line { seal, addresses }) = line(&mut self.lines, &self.site, to) else { return };
        let mut buffer = [0; message::LONGEST];
        let parts = [message.write(&mut buffer), payload];
        let len = Bare::OVERHEAD + parts[0].len() + payload.len();
        for (nth, &address) in (0..).zip(&*addresses) {
            if path.is_none_or(|path| path == nth) {
                self.trunk.queue(address, len, |out| seal.seal(nth, &parts, out));
            }
        }
    }

    fn deliver(&mut self, datagram: &[u8]) {
        let place = Header::read(datagram).and_then(|header| self.site.locate(header.ends));
        if let Some((from, _, port)) = place.filter(|&(_, to, _)| to == self.site.host) {
            self.node.note_detour_from(self.now, from);
            let write = |out: &mut Vec<u8>| out.extend_from_slice(datagram);
            self.trunk.queue(self.site.local(port), datagram.len(), write);
        }
    }
}

/// `None` if `host` is no other host of the job.
fn line<'a>(lines: &'a mut [Option<Box<Line>>], site: &Site, host: usize) -> Option<&'a mut Line> {
    Some(lines.get_mut(host).filter(|_| host != site.host)?.get_or_insert_with(|| {
        let ends =
            Ends { job: site.notes_job(), source: site.host as u32, destination: host as u32 };
        Box::new(Line {
            seal: Bare::new(&site.post.0.key.0, ends),
            addresses: site.addresses(host),
        })
    }))
}

impl Site {
    fn notes_job(&self) -> u32 {
        self.block.job().0 | NOTES
    }

    /// Of the switch of `host`.
    fn addresses(&self, host: usize) -> Vec<SocketAddr> {
        let [ours, theirs] = [self.host, host].map(|host| &self.post.0.hosts[host].addresses);
        best_first(ours, theirs)
            .into_iter()
            .map(|ip| SocketAddr::new(ip, self.ports[host]))
            .collect()
    }

    fn local(&self, port: u16) -> SocketAddr {
        SocketAddr::new(inward(&self.post.0.hosts[self.host].addresses), port)
    }

    /// The hosts that a datagram is from and for, and the port that it is for.
    fn locate(&self, ends: Ends) -> Option<(usize, usize, u16)> {
        let mut tables = self.block.address_table().into_iter().chain([self.post.0]);
        let ranks = &tables.find(|address_table| address_table.job.0 == ends.job)?.ranks;
        let (from, to) = (ranks.get(ends.source as usize)?, ranks.get(ends.destination as usize)?);
        Some((from.host, to.host, to.port))
    }

    /// Of all on this host that send datagrams, each with its port.
    fn route_tables(&self) -> impl Iterator<Item = (&RouteTable, u16)> {
        let ranks = self.block.local_ranks().iter().filter_map(|&rank| {
            Some((
                &self.block.rank(rank).traffic.route_table,
                self.block.address_table()?.ranks[rank].port,
            ))
        });
        ranks.chain([(&self.post.1.route_table, self.post.0.ranks[self.host].port)])
    }
}
