//! What a host does for a prompt, from its first request until the last gdb has gone.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use pmrt_debugger::Ranks;
use pmrt_job::gate::Oversight;
use pmrt_job::stack::Stack;
use pmrt_sched::tree::HostId;
use pmrt_stacks::{Images, Process};

use super::gdb::{self, Gdb};
use super::work::Backend;
use crate::OCCUPIED;
use crate::protocol::{Parcel, Reply, Request};
use pmrt_system::process::{self, Stat, State};
use pmrt_watch::inquiry::Inquiry;

/// What a gdb gets that does not leave, as in a call that never returns, and after how many seconds.
const REMINDERS: [(Signal, u64); 3] =
    [(Signal::SIGINT, 3), (Signal::SIGTERM, 6), (Signal::SIGKILL, 15)];

pub struct Session {
    gateway: HostId,
    program: Option<PathBuf>,
    directory: PathBuf,
    gdbs: BTreeMap<usize, Gdb>,
    /// The ranks that have no gdb yet.
    awaited: Ranks,
    is_released: bool,
    inquiry: Option<Inquiry>,
    /// Since when it is closing, and how many reminders have been given.
    closing: Option<(Instant, usize)>,
}

impl Session {
    /// Whether it waits for something that no event tells.
    pub fn waits(&self) -> bool {
        !self.awaited.is_empty() || self.closing.is_some()
    }

    pub fn is_opening(&self) -> bool {
        !self.is_released
    }

    pub fn is_in_charge_of(&self, pid: u32) -> bool {
        self.is_released && self.gdbs.values().any(|gdb| gdb.inferior == pid)
    }
}

impl Backend {
    pub(super) fn obey(&mut self, from: HostId, request: Request) {
        if let Request::Attach { search_path, directory } = request {
            return self.open_session(from, search_path, directory.into());
        }
        let Some(session) = self.session.as_mut().filter(|session| session.gateway == from) else {
            return;
        };
        let (block, local) = (&self.block, self.block.local_ranks().iter().copied());
        let gdbs = |ranks: Vec<usize>| ranks.into_iter().filter_map(|rank| session.gdbs.get(&rank));
        match request {
            Request::Attach { .. } | Request::Move(_) => {}
            Request::Hurry => self.start_gdbs(true),
            Request::Release => self.release(),
            Request::Say(ranks, text) => gdbs(ranks).for_each(|gdb| gdb.say(&text)),
            Request::Break(ranks) => gdbs(ranks).for_each(|gdb| gdb.signal(Signal::SIGINT)),
            Request::Oversee(oversight) => {
                block.gate().set_oversight(oversight);
                self.status.resumptions += u64::from(oversight == Oversight::Computing);
            }
            Request::FeelPulses => {
                let spell = |rank: usize| {
                    let (pulse, bell) =
                        (block.rank(rank).wait_state.pulse(), &block.rank(rank).door.bell);
                    (rank, (pulse.resting > 0 && bell.is_armed()).then_some(pulse.spell))
                };
                self.reply(Reply::Pulses(local.map(spell).collect()));
            }
            Request::Inquire => session.inquiry = Some(Inquiry::open(block)),
            Request::CollectWaits => {
                let waits = |rank| {
                    Some((rank, session.inquiry.as_mut()?.answer(block, rank)?.waits.clone()))
                };
                let waits = local.filter_map(waits).collect();
                self.reply(Reply::Waits(waits));
            }
            Request::ReadPython(threads) => {
                let mut images = Images::default();
                let frames = |(rank, thread)| {
                    let mut stack = Stack { thread, ..Stack::default() };
                    Process::open(session.gdbs.get(&rank)?.inferior)?
                        .add_python(&mut images, &mut stack);
                    Some((rank, stack.python))
                };
                let frames = threads.into_iter().filter_map(frames).collect();
                self.reply(Reply::Python(frames));
            }
            Request::ReclaimInput => self.reply(Reply::Input(self.processes.take_unread_input())),
            Request::Leave => self.close_session(),
        }
    }

    pub(super) fn reply(&self, reply: Reply) {
        self.session
            .iter()
            .for_each(|session| self.send(session.gateway, Parcel::Reply(reply.clone())));
    }

    fn open_session(&mut self, gateway: HostId, mut search_path: OsString, directory: PathBuf) {
        if self.session.is_some() {
            return self.send(gateway, Parcel::Reply(Reply::Refused(OCCUPIED.into())));
        }
        if self.visitor.is_none() {
            search_path.extend([":".as_ref(), &*std::env::var_os("PATH").unwrap_or_default()]);
        }
        self.block.gate().set_oversight(Oversight::Computing);
        self.session = Some(Session {
            gateway,
            program: gdb::find(&search_path),
            directory,
            gdbs: BTreeMap::new(),
            awaited: self.block.local_ranks().iter().copied().collect(),
            is_released: false,
            inquiry: Some(Inquiry::open(&self.block)),
            closing: None,
        });
        self.start_gdbs(!self.terms.starts_held);
    }

    /// For the ranks that stand still or, if it is to be `now`, for all.
    pub(super) fn start_gdbs(&mut self, now: bool) {
        let Some(session) = &self.session else { return };
        let (awaited, now) = (session.awaited.clone(), now || session.program.is_none());
        if now || !self.terms.held_at_exec.is_disjoint(&awaited) {
            self.processes.update(&self.block);
        }
        for rank in awaited {
            let halted = self.halted.iter().find(|(halt, ..)| usize::from(halt.rank) == rank);
            let is_stopped = |&pid: &u32| {
                self.terms.held_at_exec.contains(&rank)
                    && Stat::of(pid).is_some_and(|stat| stat.state == State::Stopped)
            };
            let known =
                || self.processes.of(rank, &self.block).filter(|pid| now || is_stopped(pid));
            let pid = halted.map(|&(_, pid, _)| pid).or_else(known);
            if pid.is_some() || now {
                let reply = self
                    .start_gdb(rank, pid)
                    .unwrap_or_else(|why| Reply::Unreachable { rank, why });
                self.reply(reply);
            }
        }
    }

    fn start_gdb(&mut self, rank: usize, pid: Option<u32>) -> Result<Reply, String> {
        let session = self.session.as_mut().ok_or("the debugger has left")?;
        session.awaited.remove(&rank);
        let spanning =
            self.block.address_table().filter(|address_table| address_table.hosts.len() > 1);
        let host =
            spanning.map(|address_table| &address_table.hosts[address_table.ranks[rank].host].name);
        let there = host.map(|host| format!(" on host {host}")).unwrap_or_default();
        let program = session.program.as_ref().ok_or_else(|| {
            format!(
                "gdb was not found{there}; install it (as by 'apt install gdb'), or add it to PATH"
            )
        })?;
        let Some(pid) = pid else { return Ok(Reply::Absent(rank)) };
        super::ranks::await_release_by_scheduler(pid);
        if let Some(tracer) = process::tracer(pid) {
            return Err(format!(
                "ptrace is refused, since process {tracer}{there} traces it already; \
                 detach that debugger first"
            ));
        }
        let gdb = Gdb::start(program, &session.directory, rank, pid);
        let gdb =
            gdb.map_err(|error| format!("cannot start {}{there}: {error}", program.display()))?;
        session.gdbs.insert(rank, gdb);
        Ok(Reply::Started { rank, pid })
    }

    fn release(&mut self) {
        let Some(session) = &mut self.session else { return };
        session.is_released = true;
        if std::mem::take(&mut self.terms.starts_held) {
            // gdb runs them either way, but after it they would be stopped again.
            let stopped = self.terms.held_at_exec.iter();
            let stopped = stopped.filter_map(|&rank| self.processes.of(rank, &self.block));
            stopped.for_each(|pid| process::signal(pid, Signal::SIGCONT));
        }
        let crashed = self.halted.drain(..).filter(|(halt, ..)| halt.signal != 0);
        let crashed = crashed.map(|(halt, ..)| halt.rank.into()).collect();
        self.status.crash = None;
        self.reply(Reply::Released(crashed));
    }

    pub(super) fn kill_inferiors(&self) {
        let inferiors = self.session.iter().flat_map(|s| s.gdbs.values()).map(|gdb| gdb.inferior);
        let ours = inferiors.filter(|&pid| self.processes.is_ours(pid));
        ours.for_each(|pid| process::signal(pid, Signal::SIGKILL));
    }

    pub(super) fn close_session(&mut self) {
        let Some(session) = &mut self.session else { return };
        session.awaited.clear();
        session.closing.get_or_insert((Instant::now(), 0));
        session.gdbs.values_mut().for_each(Gdb::dismiss);
        self.finish_closing();
    }

    pub(super) fn bury_gdb(&mut self, rank: usize) {
        let gdb = self.session.as_mut().and_then(|session| session.gdbs.remove(&rank));
        gdb.into_iter().for_each(Gdb::collect);
        self.reply(Reply::GdbGone(rank));
        self.finish_closing();
    }

    /// Call it at intervals while the session waits.
    pub(super) fn mind_session(&mut self) {
        self.start_gdbs(false);
        if let Some(Session { closing: Some((since, given)), gdbs, .. }) = &mut self.session
            && let Some(&(signal, seconds)) = REMINDERS.get(*given)
            && since.elapsed() >= Duration::from_secs(seconds)
        {
            *given += 1;
            gdbs.values().for_each(|gdb| gdb.signal(signal));
        }
    }

    fn finish_closing(&mut self) {
        let is_over = |session: &mut Session| session.closing.is_some() && session.gdbs.is_empty();
        let Some(session) = self.session.take_if(is_over) else { return };
        self.block.gate().set_oversight(Oversight::None);
        self.send(session.gateway, Parcel::Reply(Reply::Left));
    }
}
