//! The backend's loop: it admits a prompt, routes parcels, and keeps the ranks that have halted.

use std::collections::BTreeSet;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use pmrt_job::JobBlock;
use pmrt_job::debug::Halt;
use pmrt_job::gate::Oversight;
use pmrt_sched::tree::HostId;
use pmrt_sched_protocol::List;

use super::ranks::Processes;
use super::session::Session;
use super::{Event, NOTICES, Posting, Status, Terms, Word, lock};
use crate::protocol::{Parcel, Reply, Request, Welcome};
use pmrt_daemon::session;
use pmrt_system::process;

/// Between looks at what no event tells.
const TICK: Duration = Duration::from_millis(50);
/// With many ranks, looking slows down so as to take one part in this many of the time.
const THRIFT: u32 = 100;

pub struct Backend {
    pub(super) block: JobBlock,
    pub(super) terms: Terms,
    pub(super) processes: Processes,
    pub(super) session: Option<Session>,
    /// The ranks that wait until their connections are closed.
    pub(super) halted: Vec<(Halt, u32, UnixStream)>,
    pub(super) status: Status,
    /// The prompt that is connected here, if this host is the gateway.
    pub(super) visitor: Option<Visitor>,
    /// pmrun's, and those with ranks. Any others only forward, and may be lost without harm.
    hosts: BTreeSet<HostId>,
    spans_hosts: bool,
    /// The hosts on which somebody else's debugger holds a rank, and whether this is one.
    held_on: BTreeSet<HostId>,
    is_held_here: bool,
    has_stood_down: bool,
    is_ending: bool,
}

pub struct Visitor {
    number: u64,
    replies: Sender<Reply>,
    is_owner: bool,
    /// The list that the job was on before this prompt moved it.
    former_list: Option<List>,
}

impl Backend {
    pub fn new(Posting { terms, block, keeper }: Posting) -> Option<Backend> {
        let block = JobBlock::attach(block).ok()?;
        let ranks =
            block.address_table().into_iter().flat_map(|address_table| &address_table.ranks);
        Some(Backend {
            hosts: ranks.map(|place| HostId(place.host)).chain([HostId::HOME]).collect(),
            spans_hosts: block
                .address_table()
                .is_some_and(|address_table| address_table.hosts.len() > 1),
            block,
            terms,
            processes: Processes::new(keeper),
            session: None,
            halted: Vec::new(),
            status: super::status(),
            visitor: None,
            held_on: BTreeSet::new(),
            is_held_here: false,
            has_stood_down: false,
            is_ending: false,
        })
    }

    pub fn serve(mut self, events: &Receiver<Event>) {
        let mut next_look = Instant::now() + TICK;
        loop {
            let is_watchful =
                self.terms.is_timed || self.session.as_ref().is_some_and(Session::waits);
            let event = match is_watchful {
                true => events.recv_timeout(next_look - Instant::now()),
                false => events.recv().map_err(RecvTimeoutError::from),
            };
            event.into_iter().for_each(|event| self.take(event));
            let now = Instant::now();
            if is_watchful && next_look <= now {
                self.look();
                next_look = now + TICK.max(now.elapsed() * THRIFT).min(TICK * 20);
            }
            self.publish();
        }
    }

    pub(super) fn send(&self, to: HostId, parcel: Parcel) {
        if !self.spans_hosts {
            return super::bring(Event::Parcel(to, parcel));
        }
        let mut notices = lock(&NOTICES);
        notices.outgoing.push((to, parcel));
        if notices.outgoing.len() == 1 {
            summon();
        }
    }

    fn broadcast(&self, parcel: &Parcel) {
        self.hosts.iter().for_each(|&host| self.send(host, parcel.clone()));
    }

    fn take(&mut self, event: Event) {
        let is_current = |number| self.visitor.as_ref().is_some_and(|one| one.number == number);
        match event {
            Event::Halted(halt, pid, connection) => self.keep(halt, pid, connection),
            Event::Visitor { number, pid, replies } => self.admit(number, pid, replies),
            Event::Asked(number, request) if is_current(number) => self.pass_on(request),
            // An owner's job ends with it, and must not run on meanwhile.
            Event::HungUp(number) if is_current(number) => {
                if self.visitor.as_ref().is_some_and(|visitor| !visitor.is_owner) {
                    self.pass_on(Request::Leave);
                }
                self.visitor = None;
            }
            Event::Asked(..) | Event::HungUp(_) => {}
            Event::Line(rank, line) => self.reply(Reply::Line(rank, line)),
            Event::GdbGone(rank) => self.bury_gdb(rank),
            Event::Parcel(from, parcel) => self.unpack(from, parcel),
            Event::Word(Word::Deadlock(report)) => self.reply(Reply::Deadlock(report)),
            Event::Word(Word::StandDown) => self.broadcast(&Parcel::StandDown),
            Event::Word(Word::Ending) => self.broadcast(&Parcel::Ending),
            Event::Word(Word::Killing) => {
                // The keeper kills them too, but they would run for a moment if gdb let go first.
                self.kill_inferiors();
                self.end();
            }
        }
    }

    fn unpack(&mut self, from: HostId, parcel: Parcel) {
        match parcel {
            Parcel::Request(request) if !self.is_ending => self.obey(from, request),
            Parcel::Request(_) => {}
            Parcel::Reply(reply) => self.show(reply),
            Parcel::Crashed { rank, signal } => _ = self.status.crash.get_or_insert((rank, signal)),
            Parcel::Held(true) => _ = self.held_on.insert(from),
            Parcel::Held(false) => _ = self.held_on.remove(&from),
            Parcel::StandDown => {
                self.has_stood_down = true;
                self.halted.clear();
            }
            Parcel::Ending => self.end(),
        }
    }

    fn show(&self, reply: Reply) {
        self.visitor.iter().for_each(|visitor| drop(visitor.replies.send(reply.clone())));
    }

    fn admit(&mut self, number: u64, pid: u32, replies: Sender<Reply>) {
        let is_owner = process::Stat::of(pid).is_some_and(|stat| stat.parent == std::process::id());
        let refusal = match () {
            _ if self.is_ending => Some("it is ending"),
            _ if self.visitor.is_some() || self.session.is_some() => Some(super::super::OCCUPIED),
            _ if self.terms.starts_held && !is_owner => Some(super::super::OCCUPIED),
            _ => None,
        };
        if let Some(why) = refusal {
            return drop(replies.send(Reply::Refused(why.into())));
        }
        self.visitor = Some(Visitor { number, replies, is_owner, former_list: None });
        let (size, hosts, is_at_start) =
            (self.block.size(), self.hosts.len(), self.terms.starts_held);
        let is_networked = self.block.address_table().is_some();
        self.show(Reply::Welcome(Welcome { size, hosts, is_networked, is_owner, is_at_start }));
    }

    fn pass_on(&mut self, request: Request) {
        let Some(visitor) = &mut self.visitor else { return };
        match request {
            Request::Move(list) => {
                let moved =
                    move_job(list).map(|former| _ = visitor.former_list.get_or_insert(former));
                return self.show(Reply::Moved(moved.map_err(|error| format!("{error:#}"))));
            }
            Request::Leave => {
                visitor.former_list.take().into_iter().for_each(|list| drop(move_job(list)));
                self.status.has_detached |= visitor.is_owner;
                self.publish();
            }
            _ => {}
        }
        let host_of = |&rank: &usize| Some(self.block.address_table()?.ranks.get(rank)?.host);
        match &request {
            Request::Say(ranks, _) if self.spans_hosts => {
                let hosts: BTreeSet<_> = ranks.iter().filter_map(host_of).collect();
                hosts
                    .into_iter()
                    .for_each(|host| self.send(HostId(host), Parcel::Request(request.clone())));
            }
            _ => self.broadcast(&Parcel::Request(request)),
        }
    }

    fn keep(&mut self, halt: Halt, pid: u32, connection: UnixStream) {
        let rank = usize::from(halt.rank);
        let is_rank = self.block.local_ranks().contains(&rank)
            && self.block.rank(rank).pid().is_none_or(|joined| joined == pid)
            && self.processes.is_ours(pid);
        let is_wanted = match halt.signal {
            0 => {
                self.terms.starts_held
                    && self.halted.iter().all(|(other, ..)| other.rank != halt.rank)
            }
            _ => !self.session.as_ref().is_some_and(|session| session.is_in_charge_of(pid)),
        };
        if is_rank && is_wanted && !self.has_stood_down {
            self.halted.push((halt, pid, connection));
            match halt.signal {
                0 => self.start_gdbs(false),
                _ => self.send(HostId::HOME, halt.into()),
            }
        }
    }

    fn end(&mut self) {
        if !std::mem::replace(&mut self.is_ending, true) {
            self.show(Reply::Ending);
        }
        // Ranks that have halted stay so, until pmrun's signals end them.
        self.close_session();
    }

    fn look(&mut self) {
        self.mind_session();
        if self.terms.is_timed {
            let is_held = self.session.is_none() && self.processes.is_any_held(&self.block);
            if std::mem::replace(&mut self.is_held_here, is_held) != is_held {
                self.send(HostId::HOME, Parcel::Held(is_held));
            }
        }
    }

    fn publish(&mut self) {
        let is_checking = self.block.gate().oversight() == Oversight::Checking;
        let is_opening = self.session.as_ref().is_some_and(Session::is_opening);
        let is_in_session = self.session.is_some() || self.visitor.is_some();
        self.status.resumptions += u64::from(self.status.is_in_session && !is_in_session);
        self.status.is_in_session = is_in_session;
        self.status.is_held = self.status.is_in_session && (is_checking || is_opening)
            || self.terms.starts_held
            || !self.held_on.is_empty();
        let before = std::mem::replace(&mut lock(&NOTICES).status, self.status);
        if before.is_in_session != self.status.is_in_session {
            summon();
        }
    }
}

/// Wakes the main loop.
fn summon() {
    process::signal(std::process::id(), Signal::SIGURG);
}

/// Returns the list that the job was on. The daemon passes the move on to the other hosts.
fn move_job(list: List) -> anyhow::Result<List> {
    let job = super::this_job();
    let (status, _) = session::inspect(job)?;
    session::steer(job, pmrt_sched_protocol::Steering::Move(list))?;
    Ok(status.terms.list)
}
