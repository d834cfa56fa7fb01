//! pmrun's view of the job's other hosts: together they behave like one more keeper.
//!
//! The phases of their ranks are copied into pmrun's own block, so that it judges all ranks alike.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::fcntl::OFlag;
use nix::sys::signal::Signal;
use pmrt_job::pmi::Entry;
use pmrt_job::{JobBlock, Phase};
use pmrt_sched::Conductor;
use pmrt_sched::tree::HostId;
use pmrt_sched_protocol::{Condition, Steering, Terms};

use super::canvass::Canvass;
use super::conduit::StreamId;
use super::duties::Duties;
use super::message::{Message, Notice, Order, Trouble};
use super::station::{Delivery, Station};
use crate::daemon::Client;
use crate::run::failure::Failure;
use crate::run::output::{Output, Stream};

/// How long a user who has interrupted the job waits for hosts that do not answer.
const HASTE: Duration = Duration::from_secs(2);

/// What has happened elsewhere.
pub enum News {
    Exited {
        rank: usize,
        status: ExitStatus,
    },
    Failed(Failure),
    /// By `pmrt kill`.
    Killed,
    /// The detector has something to look at.
    Stillness,
    BarrierPassed(Vec<Entry>),
}

pub struct Head<'a> {
    station: Station,
    block: &'a JobBlock,
    duties: Duties<'a>,
    conductor: Conductor,
    epoch: Instant,
    canvass: Canvass,
    condition: Condition,
    /// What each host that is at a PMI barrier has put.
    at_barrier: Vec<Vec<Entry>>,
    /// The other hosts that may still have processes or output.
    awaited: BTreeSet<HostId>,
    given_up_at: Option<Instant>,
}

impl<'a> Head<'a> {
    /// It starts a thread, so call it after the keeper was forked.
    pub fn new(station: Station, block: &'a JobBlock, terms: Terms) -> Result<Head<'a>> {
        station.start_switch()?;
        let address_table = block.address_table().context("the job has no address_table")?;
        Ok(Head {
            block,
            duties: Duties::new(block, &station)?,
            conductor: Conductor::new(station.job(), terms, Duration::ZERO),
            epoch: Instant::now(),
            canvass: Canvass::new(&address_table.ranks, address_table.hosts.len()),
            condition: Condition::Active,
            at_barrier: Vec::new(),
            awaited: station.tree().hosts().skip(1).collect(),
            given_up_at: None,
            station,
        })
    }

    pub fn descriptor(&self) -> RawFd {
        self.station.descriptor()
    }

    /// Sends what is queued, and says when `advance` is due at the latest. Call it before waiting.
    pub fn before_waiting(&mut self) -> Instant {
        std::mem::take(&mut self.canvass.orders)
            .into_iter()
            .for_each(|order| self.station.order(order));
        self.station.transmit();
        let due = self.station.deadline();
        self.conductor.deadline().map_or(due, |turn_ends| due.min(self.epoch + turn_ends))
    }

    /// Call it whenever pmrun wakes.
    pub fn advance(&mut self, output: &Output, daemon: &mut Client) -> Result<Vec<News>> {
        self.station.advance();
        for stream in self.station.conduits().unattached() {
            let (reader, writer) = pipe().context("cannot carry the output of another host")?;
            self.station.carry_into(stream, writer)?;
            let kind = if stream.descriptor == 1 { Stream::Stdout } else { Stream::Stderr };
            output.carry(stream.rank, kind, reader);
        }
        let (mut news, mut departed) = (Vec::new(), Vec::new());
        while let Some(Delivery::Message(from, message)) = self.station.next_delivery() {
            match self.duties.take(from, message, &mut self.station, daemon) {
                Some(Message::Notice(Notice::Warning(text))) => output.say(text),
                Some(Message::Notice(notice)) => {
                    if let Notice::Exited { rank, phase: Phase::Left, .. } = notice {
                        departed.push(rank);
                    }
                    news.extend(self.note(from, notice));
                }
                Some(Message::Order(Order::BarrierPassed(entries))) => {
                    news.push(News::BarrierPassed(entries));
                }
                _ => {}
            }
        }
        self.duties.report(&mut self.station, daemon);
        if let Some(cue) = self.conductor.decide(self.epoch.elapsed()) {
            self.station.order(Order::Cue(cue));
        }
        if !departed.is_empty() {
            self.station.order(Order::Departed(departed));
        }
        Ok(news)
    }

    /// Call it at intervals. `has_ended` says whether a rank of this host has finalized and is gone.
    pub fn look(&mut self, has_ended: impl Fn(usize) -> bool) {
        self.duties.look(has_ended);
    }

    pub fn ranks(&mut self) -> &mut Canvass {
        &mut self.canvass
    }

    /// Tells all daemons the detector's verdict, if it is a new one.
    pub fn report(&mut self, condition: Condition) {
        if std::mem::replace(&mut self.condition, condition) != condition {
            self.station.order(Order::Condition(condition));
        }
    }

    /// The ranks of this host are at a PMI barrier.
    pub fn enter_barrier(&mut self, entries: Vec<Entry>) {
        self.station.notify(Notice::AtBarrier(entries));
    }

    /// Whether nothing more will come from the other hosts.
    pub fn is_finished(&self) -> bool {
        self.awaited.is_empty() && self.station.conduits().has_written_all()
            || self.given_up_at.is_some_and(|moment| moment <= Instant::now())
    }

    /// A non-blocking pipe to the standard input of a rank on another host.
    pub fn stdin_of(&mut self, rank: usize) -> io::Result<OwnedFd> {
        let (reader, writer) = pipe()?;
        self.station.carry_from(StreamId { rank, descriptor: 0 }, reader, self.host_of(rank))?;
        Ok(writer)
    }

    /// The same failure, with the name of the host if it is a rank's.
    pub fn locate(&self, failure: Failure) -> Failure {
        match failure {
            Failure::Rank { rank, .. } => {
                Trouble::on(self.station.name(self.host_of(rank)), failure).into()
            }
            failure => failure,
        }
    }

    /// A rank of pmrun's own host has ended.
    pub fn local_rank_ended(&mut self, rank: usize) {
        if self.block.rank(rank).phase() == Phase::Left {
            self.station.order(Order::Departed(vec![rank]));
        }
    }

    pub fn signal(&mut self, signal: Signal) {
        self.station.order(Order::Signal(signal as i32));
    }

    pub fn steer(&mut self, steering: Steering) {
        self.station.order(Order::Steer(steering));
    }

    pub fn wind_down(&mut self) {
        self.station.order(Order::WindDown);
    }

    pub fn kill(&mut self) {
        self.station.order(Order::Kill);
    }

    /// From now on, hosts that do not answer are not waited for long.
    pub fn hurry(&mut self) {
        self.given_up_at.get_or_insert(Instant::now() + HASTE);
    }

    /// Stops the other hosts' ranks, and has them expect no sign of life from pmrun.
    pub fn pause(&mut self) {
        self.station.order(Order::Pause(true));
        self.station.flush(HASTE);
    }

    pub fn carry_on(&mut self) {
        self.station.order(Order::Pause(false));
    }

    pub fn dismiss(&mut self) {
        self.station.dismiss();
    }

    fn host_of(&self, rank: usize) -> HostId {
        self.block
            .address_table()
            .map_or(HostId::HOME, |address_table| HostId(address_table.ranks[rank].host))
    }

    fn note(&mut self, from: HostId, notice: Notice) -> Option<News> {
        let is_theirs = |rank: usize| rank < self.block.size() && self.host_of(rank) == from;
        match notice {
            Notice::Phases(phases) => {
                for (rank, phase) in phases.into_iter().filter(|&(rank, _)| is_theirs(rank)) {
                    // Ranks here take that to mean that the process is gone.
                    if phase != Phase::Left {
                        self.block.rank(rank).set_phase(phase);
                    }
                }
                None
            }
            Notice::Exited { rank, status, phase } => is_theirs(rank).then(|| {
                self.block.rank(rank).set_phase(phase);
                News::Exited { rank, status: ExitStatus::from_raw(status) }
            }),
            Notice::Trouble(trouble) => Some(News::Failed(trouble.into())),
            Notice::Steered(Steering::Kill) => Some(News::Killed),
            Notice::Steered(steering) => {
                self.steer(steering);
                None
            }
            Notice::Stance(stance) => {
                self.conductor.hear(stance);
                None
            }
            Notice::Lull(lull) => {
                self.canvass.lull = lull;
                Some(News::Stillness)
            }
            Notice::Collected { inquiry, part } => {
                self.canvass.hear(from, inquiry, part).then_some(News::Stillness)
            }
            Notice::Ask(query) => {
                self.station.order(Order::Ask(query));
                None
            }
            Notice::AtBarrier(entries) => {
                self.at_barrier.push(entries);
                if self.at_barrier.len() == self.canvass.hosts_with_ranks() {
                    let entries = self.at_barrier.drain(..).flatten().collect();
                    self.station.order(Order::BarrierPassed(entries));
                }
                None
            }
            Notice::Warning(_) => None,
            Notice::Gone => {
                self.awaited.remove(&from);
                None
            }
            Notice::Lost { host, why } => {
                let (tree, before) = (self.station.tree(), self.awaited.len());
                self.awaited.retain(|&other| !tree.is_within(other, host));
                // A host that had finished its work is not missed.
                (self.awaited.len() < before).then(|| {
                    let text = format!("host {} is lost: {why}", self.station.name(host));
                    News::Failed(Trouble { status: 1, text }.into())
                })
            }
        }
    }
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(nix::unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?)
}
