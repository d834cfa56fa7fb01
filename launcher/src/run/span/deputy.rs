//! `pmrt deputy`: pmrun's stand-in on another host, started by a launch agent.
//!
//! It does there what pmrun does at home: makes the block, has a keeper start the ranks, and joins
//! the host's daemon. It decides nothing. If it loses touch with pmrun, it ends its ranks and leaves.
//! On a host that only forwards it has no ranks, and the job does not miss it.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use nix::sys::signal::Signal;
use pmrt_job::{JobBlock, Phase};
use pmrt_sched::tree::HostId;
use pmrt_sched_protocol::Steering;

use super::conduit::StreamId;
use super::duties::Duties;
use super::launch::{self, Joined, Wired};
use super::message::{Message, Notice, Order, Trouble};
use super::station::{Delivery, Station};
use crate::daemon::Client;
use crate::run::failure::{Failure, Fault};
use crate::run::host::{Event, Host, Input, Streams};
use crate::run::options::Options;
use crate::run::plan::Plan;
use crate::run::roster::Roster;
use crate::run::signals::{self, Signals};
use crate::run::{Crew, pmi, start_ranks};

const HOST: Token = Token(0);
const SIGNALS: Token = Token(1);
const DAEMON: Token = Token(2);
const STATION: Token = Token(3);
const PMI: Token = Token(4);

/// How often it looks into the job block for what no event tells it.
const LOOK_INTERVAL: Duration = Duration::from_millis(40);

pub fn main(arguments: Vec<OsString>) -> Result<ExitCode> {
    ensure!(arguments.is_empty() && !io::stdin().is_terminal(), "'deputy' is for pmrun's own use");
    let Some(Joined { options, outlet, wired }) = launch::join()? else {
        return Ok(ExitCode::SUCCESS);
    };
    let Wired { plan, block, station, ports: _ports } = wired;

    let signals = Signals::catch().context("cannot catch signals")?;
    let input = |rank| if options.stdin.includes(rank) { Input::Piped } else { Input::Empty };
    let (crew, _module) = start_ranks(&options, &plan, &block, input, outlet, &signals)?;
    Deputy::new(&options, &plan, &block, crew, signals, station)?.serve()?;
    Ok(ExitCode::SUCCESS)
}

/// How far the ranks of this host have come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Running,
    /// No process is left, and the last output is being sent.
    Draining,
    Gone,
}

struct Deputy<'a> {
    options: &'a Options,
    plan: &'a Plan,
    block: &'a JobBlock,
    poll: Poll,
    host: Host,
    pmi: Option<pmi::Service<'a>>,
    daemon: Client<'a>,
    signals: Signals,
    station: Station,
    duties: Duties<'a>,
    roster: Roster,
    /// What pmrun was last told of each local rank.
    phases: Vec<Phase>,
    stage: Stage,
    is_killing: bool,
    is_dismissed: bool,
    next_look: Instant,
}

impl<'a> Deputy<'a> {
    fn new(
        options: &'a Options,
        plan: &'a Plan,
        block: &'a JobBlock,
        Crew { host, mut pmi }: Crew<'a>,
        signals: Signals,
        station: Station,
    ) -> Result<Deputy<'a>> {
        station.start_switch()?;
        let poll = Poll::new().context("cannot make an event queue")?;
        let (keeper, caught) = (host.as_fd().as_raw_fd(), signals.as_fd().as_raw_fd());
        for (source, token) in [(keeper, HOST), (caught, SIGNALS), (station.descriptor(), STATION)]
        {
            poll.registry().register(&mut SourceFd(&source), token, Interest::READABLE)?;
        }
        pmi.iter_mut().try_for_each(|pmi| pmi.listen(poll.registry(), PMI))?;
        let (command, terms) = (options.command_line(), options.terms);
        let daemon = Client::join(block, host.root(), &command, terms, poll.registry(), DAEMON);
        Ok(Deputy {
            options,
            plan,
            block,
            poll,
            host,
            pmi,
            duties: Duties::new(block, &station)?,
            daemon,
            signals,
            station,
            roster: Roster::new(block.size()),
            phases: vec![Phase::Launched; plan.local.len()],
            stage: Stage::Running,
            is_killing: false,
            is_dismissed: false,
            next_look: Instant::now() + LOOK_INTERVAL,
        })
    }

    fn serve(mut self) -> Result<()> {
        let mut events = Events::with_capacity(8);
        while !self.is_dismissed || self.stage == Stage::Running {
            self.station.transmit();
            let wait = self.station.deadline().min(self.next_look) - Instant::now();
            match self.poll.poll(&mut events, Some(wait)) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                other => other.context("cannot wait for events")?,
            }
            for event in &events {
                match event.token() {
                    HOST => self.hear_keeper()?,
                    SIGNALS => self.take_signals(),
                    DAEMON => self.hear_daemon(),
                    PMI => self.serve_pmi(),
                    _ => {}
                }
            }
            self.hear_station();
            if self.stage == Stage::Draining && self.station.conduits().has_sent_all() {
                self.stage = Stage::Gone;
                self.station.notify(Notice::Gone);
            }
            if self.next_look <= Instant::now() {
                self.look();
            }
            self.duties.report(&mut self.station, &mut self.daemon);
        }
        self.station.dismiss();
        self.host.collect();
        Ok(())
    }

    fn hear_station(&mut self) {
        self.station.advance();
        while let Some(delivery) = self.station.next_delivery() {
            match delivery {
                Delivery::Message(from, message) => {
                    let left = self.duties.take(from, message, &mut self.station, &mut self.daemon);
                    if let Some(Message::Order(order)) = left {
                        self.obey(order);
                    }
                }
                Delivery::Orphaned => self.station.order(Order::Dismiss),
            }
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Signal(number) => {
                Signal::try_from(number).into_iter().for_each(|s| self.host.signal(s))
            }
            Order::WindDown => {
                self.daemon.leave();
                // Ranks that are asleep in the runtime answer it by flushing their output.
                self.block.bulletin().open_inquiry();
                self.block.rouse_all();
            }
            Order::Kill | Order::Dismiss => {
                self.is_dismissed |= order == Order::Dismiss;
                self.kill();
            }
            Order::Pause(true) => {
                self.daemon.steer(Steering::Suspend);
                self.host.signal(Signal::SIGSTOP);
            }
            Order::Pause(false) => {
                self.host.signal(Signal::SIGCONT);
                self.daemon.steer(Steering::Resume);
            }
            Order::BarrierPassed(entries) => {
                if let Some(pmi) = &mut self.pmi {
                    pmi.pass_barrier(entries);
                }
            }
            // The duties have taken the others.
            _ => {}
        }
    }

    fn serve_pmi(&mut self) {
        if let Some(entries) = self.pmi.as_mut().and_then(pmi::Service::serve) {
            self.station.notify(Notice::AtBarrier(entries));
        }
    }

    fn kill(&mut self) {
        self.is_killing = true;
        self.daemon.leave();
        self.host.kill();
    }

    fn look(&mut self) {
        self.next_look = Instant::now() + LOOK_INTERVAL;
        self.daemon.look(Instant::now());
        let mut changed = Vec::new();
        for (&rank, told) in self.plan.local.iter().zip(&mut self.phases) {
            let phase = self.block.rank(rank).phase();
            if std::mem::replace(told, phase) != phase {
                changed.push((rank, phase));
            }
        }
        if !changed.is_empty() {
            self.station.notify(Notice::Phases(changed));
        }
        self.duties.look(|rank| self.roster.has_finished(rank, self.block));
        // pmrun finds the other faults in the phases.
        if let Some((rank, fault @ Fault::Vanished(_))) = self.roster.roll_call(self.block) {
            self.report(Failure::Rank { rank, fault });
        }
    }

    fn hear_keeper(&mut self) -> Result<()> {
        while self.stage == Stage::Running
            && let Some(event) = self.host.next_event()?
        {
            match event {
                Event::Started { rank, pid, streams } => {
                    self.roster.started(rank, pid);
                    self.connect(rank, streams)?;
                }
                Event::NotStarted { rank, obstacle } => {
                    self.report(self.plan.explain(self.options, rank, obstacle));
                }
                Event::Exited { rank, status } => {
                    // Its last request may be an abort.
                    self.serve_pmi();
                    self.roster.ended(rank, status, self.block);
                    let phase = self.block.rank(rank).phase();
                    self.station.notify(Notice::Exited { rank, status: status.into_raw(), phase });
                }
                Event::Gone => {
                    if !self.host.has_finished_its_work() {
                        self.roster.kill_groups();
                        self.report(Failure::KeeperDied);
                    }
                    self.stage = Stage::Draining;
                    self.station.drain_sources();
                }
            }
        }
        Ok(())
    }

    fn connect(
        &mut self,
        rank: usize,
        Streams { stdin, stdout, stderr }: Streams,
    ) -> io::Result<()> {
        for (descriptor, source) in (1..).zip([stdout].into_iter().chain(stderr)) {
            self.station.carry_from(StreamId { rank, descriptor }, source, HostId::HOME)?;
        }
        stdin.map_or(Ok(()), |pipe| self.station.carry_into(StreamId { rank, descriptor: 0 }, pipe))
    }

    fn hear_daemon(&mut self) {
        for steering in self.daemon.service(self.poll.registry()) {
            self.station.notify(Notice::Steered(steering));
        }
    }

    fn take_signals(&mut self) {
        while let Some(signal) = self.signals.next() {
            if signals::ENDING.contains(&signal) && self.plan.local.is_empty() {
                self.obey(Order::Dismiss);
            } else if signals::ENDING.contains(&signal) {
                self.report(Failure::Interrupted(signal));
                self.daemon.leave();
                self.host.signal(signal);
            } else if signals::FORWARDED.contains(&signal) {
                self.host.signal(signal);
            }
        }
    }

    fn report(&mut self, failure: Failure) {
        if !self.is_killing {
            let trouble = Trouble::on(self.station.name(self.station.host()), failure);
            self.station.notify(Notice::Trouble(trouble));
        }
    }
}
