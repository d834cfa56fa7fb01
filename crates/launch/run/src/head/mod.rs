//! The head of a job: what pmrun decides for all hosts, its own included.
//!
//! It hears [`Notice`]s and gives [`Order`]s, and touches no rank itself. The phases of other hosts'
//! ranks are copied into pmrun's own block, so that all ranks are judged alike.

mod debugging;
mod ending;
mod lifecycle;
mod remote_ranks;
mod tolerance;
mod verdicts;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mio::Waker;
use nix::sys::signal::Signal;
use pmrt_job::pmi::Entry;
use pmrt_job::{JobBlock, Phase};
use pmrt_sched::Conductor;
use pmrt_sched::tree::{HostId, Tree};
use pmrt_sched_protocol::Steering;

use super::failure::{Failure, FailureReport, Fault};
use super::input::Source;
use super::message::{Message, Notice, Order};
use super::options::Options;
use super::output::{Output, Report};
use super::plan::Plan;
use super::roster::Roster;
use super::span::Overlay;
use ending::Ending;
use lifecycle::{Event, State};
use pmrt_debug::coordinator::{Coordinator, Occasion};
use pmrt_watch::mistakes::Mistakes;
use verdicts::Verdicts;

const OWN_MPI: &str = "the loader module cannot reach this program (it is static, in a container, or \
                       has lost LD_AUDIT), so it runs on its own MPICH, through PMI";

pub struct Head<'a> {
    options: &'a Options,
    plan: &'a Plan,
    block: &'a JobBlock,
    state: State,
    ending: Ending,
    time_limit: Option<Instant>,
    /// The ranks that have yet to exit.
    running: BTreeSet<usize>,
    /// In a monitor: those that have ended without leaving the job.
    unfinalized: Vec<usize>,
    /// The ranks that have spoken PMI.
    on_own_mpi: BTreeSet<usize>,
    /// The first of them that had not run on pmrt before.
    first_on_own_mpi: Option<usize>,
    tree: Tree,
    /// The hosts that may still have processes, each with the signals that it has yet to deliver.
    occupied: BTreeMap<HostId, usize>,
    /// Those that may still have output.
    awaited: BTreeSet<HostId>,
    /// What each host that is at a PMI barrier has put.
    at_barrier: Vec<Vec<Entry>>,
    hosts_with_ranks: usize,
    /// Of a job that spans hosts, with the moment from which it counts time.
    conductor: Option<(Conductor, Instant)>,
    verdicts: Verdicts<'a>,
    mistakes: Mistakes,
    coordinator: Coordinator,
    stdin: Source,
    pub output: Output,
    /// For the owner to send.
    pub outbox: Vec<(HostId, Message)>,
}

impl<'a> Head<'a> {
    /// It starts a thread, so call it after the keeper was forked. `waker` asks for an `advance`.
    pub fn new(
        options: &'a Options,
        plan: &'a Plan,
        block: &'a JobBlock,
        overlay: Option<&Overlay>,
        (mut stdin, coordinator): (Source, Coordinator),
        waker: Waker,
    ) -> Result<Head<'a>> {
        let (waker, now) = (Arc::new(waker), Instant::now());
        let tree = overlay.map_or(Tree::new(1), Overlay::tree);
        let hosts: Vec<_> = plan.ranks.iter().map(|rank| HostId(rank.host)).collect();
        stdin.serve(&hosts, waker.clone());
        let conductor =
            |overlay: &Overlay| (Conductor::new(overlay.job(), options.terms, Duration::ZERO), now);
        let mut head = Head {
            options,
            plan,
            block,
            state: State::Running,
            ending: Ending::default(),
            time_limit: plan.timeout.and_then(|limit| now.checked_add(limit)),
            running: (0..block.size()).collect(),
            unfinalized: Vec::new(),
            on_own_mpi: BTreeSet::new(),
            first_on_own_mpi: None,
            tree,
            occupied: tree.hosts().map(|host| (host, 0)).collect(),
            awaited: tree.hosts().skip(1).collect(),
            at_barrier: Vec::new(),
            hosts_with_ranks: hosts.iter().collect::<BTreeSet<_>>().len(),
            conductor: overlay.map(conductor),
            verdicts: Verdicts::new(block, overlay.map(|_| &hosts[..]), options.abort_suspected),
            mistakes: Mistakes::default(),
            coordinator,
            stdin,
            output: Output::start(options, plan, waker).context("cannot start a thread")?,
            outbox: Vec::new(),
        };
        if options.debugging.at_start {
            head.open_debugger(Occasion::Start);
        }
        Ok(head)
    }

    /// pmrun's, once the job is over.
    pub fn exit_status(&self) -> Option<u8> {
        (self.state == State::Over).then(|| self.ending.status())
    }

    /// When `advance` is due at the latest.
    pub fn deadline(&self) -> Option<Instant> {
        let turn_ends =
            self.conductor.as_ref().and_then(|(it, epoch)| Some(*epoch + it.deadline()?));
        turn_ends.into_iter().chain(self.ending.deadline()).min()
    }

    /// Call it whenever pmrun wakes. `has_all_output` says whether all output that has come from other
    /// hosts has been handed to `output`.
    pub fn advance(&mut self, roster: &Roster, has_all_output: bool) {
        while let Some(report) = self.output.next_report() {
            match report {
                Report::WriteFailed => self.fail(Failure::OutputLost),
                Report::Finished => self.step(Event::OutputWritten),
            }
        }
        if let Err(cause) = self.stdin.advance(&mut self.outbox) {
            self.output.say(format_args!("cannot read standard input: {cause}"));
        }
        if std::mem::take(&mut self.verdicts.has_news) {
            self.watch(roster);
        }
        if let Some(cue) =
            self.conductor.as_mut().and_then(|(it, epoch)| it.decide(epoch.elapsed()))
        {
            self.order(Order::Cue(cue));
        }
        if self.occupied.is_empty() {
            self.step(Event::ProcessesGone);
        }
        if self.awaited.is_empty() && has_all_output && !self.coordinator.is_listening() {
            self.step(Event::OutputArrived);
        }
        self.mind_time();
    }

    /// Looks for what no event tells. Call it at intervals, with the time since the last call.
    pub fn look(&mut self, roster: &Roster, elapsed: Duration) {
        if self.state == State::Running {
            self.mind_debugger(elapsed);
        }
        if matches!(self.state, State::Running | State::Finishing) {
            if let Some(failure) = self.find_failure() {
                self.fail(failure);
            } else if self.time_limit.is_some_and(|limit| limit <= Instant::now()) {
                self.fail(Failure::TimedOut(self.plan.timeout.unwrap_or_default()));
            }
        }
        self.watch(roster);
    }

    pub fn hear(&mut self, from: HostId, notice: Notice) {
        let plan = self.plan;
        let is_theirs = |rank: usize| plan.ranks.get(rank).is_some_and(|rank| rank.host == from.0);
        match notice {
            Notice::Phases(phases) => {
                // Ranks here take `Left` to mean that the process is gone.
                let is_alive = |rank| is_theirs(rank) && !self.block.rank(rank).has_failed();
                let news = phases.into_iter().filter(|&(r, p)| is_alive(r) && p != Phase::Left);
                news.for_each(|(rank, phase)| self.block.rank(rank).set_phase(phase));
            }
            Notice::Exited { rank, status, phase } if is_theirs(rank) => {
                self.rank_exited(rank, ExitStatus::from_raw(status), phase);
            }
            Notice::Vanished(rank, api) if is_theirs(rank) => {
                self.lose_ranks(vec![rank], Failure::Rank { rank, fault: Fault::Vanished(api) });
            }
            Notice::Departed(ranks) => self.order(Order::Departed(ranks)),
            Notice::OnOwnMpi { rank, ran_on_pmrt } if is_theirs(rank) => {
                if self.on_own_mpi.is_empty() && !self.options.keep_mpi {
                    self.output.say(OWN_MPI);
                }
                self.on_own_mpi.insert(rank);
                self.first_on_own_mpi = self.first_on_own_mpi.or((!ran_on_pmrt).then_some(rank));
            }
            Notice::Input(rank, progress) if is_theirs(rank) => self.stdin.hear(rank, progress),
            Notice::Exited { .. }
            | Notice::Vanished(..)
            | Notice::OnOwnMpi { .. }
            | Notice::Input(..) => {}
            Notice::Failed(report) => self.fail(report.into()),
            Notice::SpawnFailed { status, ends_the_job } => {
                let failure = FailureReport { status, text: "a spawned job has failed".into() };
                if ends_the_job {
                    self.fail(failure.into())
                } else {
                    self.ending.record(failure.into())
                }
            }
            // A launcher may end the monitor of a host whose ranks are done.
            Notice::Warning(_) if self.options.is_monitor => {}
            Notice::Warning(text) => self.output.say(text),
            Notice::Steered(Steering::Kill) => self.interrupt(Signal::SIGTERM, false),
            Notice::Steered(steering) => self.order(Order::Steer(steering)),
            Notice::Stance(stance) => self.conductor.iter_mut().for_each(|(it, _)| it.hear(stance)),
            Notice::Quiescence(quiescence) => self.verdicts.hear_quiescence(quiescence),
            Notice::Collected { inquiry, part } => self.verdicts.hear_answers(from, inquiry, part),
            Notice::Stacks(stacks) => {
                // Another launcher ends the job at the first crash, and its monitor with it.
                if self.options.is_monitor && self.ending.stacks.is_empty() {
                    self.output.say(format_args!("a rank is ending the job:{stacks}"));
                }
                self.ending.stacks.merge(stacks);
            }
            Notice::Stalled(ranks) => self.verdicts.stalls.hear(from, ranks),
            Notice::Mistake(mistake) => self.meet_mistake(mistake),
            Notice::Located(number, mistake) => {
                self.mistakes.hear_places(number, mistake).inspect(|text| self.output.say(text));
            }
            Notice::Ask(query) => self.order(Order::Ask(query)),
            Notice::AtBarrier(entries) => {
                self.at_barrier.push(entries);
                if self.at_barrier.len() == self.hosts_with_ranks {
                    let entries = self.at_barrier.drain(..).flatten().collect();
                    self.order(Order::BarrierPassed(entries));
                }
            }
            Notice::Signalled => {
                self.occupied
                    .entry(from)
                    .and_modify(|signals| *signals = signals.saturating_sub(1));
            }
            Notice::Vacated => drop(self.occupied.remove(&from)),
            Notice::Drained => drop(self.awaited.remove(&from)),
            Notice::Lost { host, why } => self.lose(host, &why),
        }
    }

    fn order(&mut self, order: Order) {
        self.outbox.push((HostId::HOME, Message::Order(order)));
    }

    fn rank_exited(&mut self, rank: usize, status: ExitStatus, phase: Phase) {
        log::debug!(target: "launch", "rank {rank} has ended with {status}, in phase {phase:?}");
        // Whether that ends the job is for its launcher to say, until the others wait for good.
        let is_excused = self.options.is_monitor && matches!(phase, Phase::Joined(_));
        self.unfinalized.extend(is_excused.then_some(rank));
        let phase = if is_excused { Phase::Left } else { phase };
        if !self.block.is_local(rank) && !self.block.rank(rank).has_failed() {
            self.block.rank(rank).set_phase(phase);
        }
        self.running.remove(&rank);
        self.ending.statuses.insert(rank, status);
        match Fault::of(status, phase) {
            _ if self.block.rank(rank).has_failed() => {}
            Some(fault) if fault.ends_the_job() => {
                self.lose_ranks(vec![rank], Failure::Rank { rank, fault })
            }
            Some(fault) => self.ending.record(Failure::Rank { rank, fault }),
            None => {}
        }
        if self.running.is_empty() {
            self.step(Event::RanksExited);
        }
    }

    /// Finds a rank that the others would wait for in vain.
    fn find_failure(&self) -> Option<Failure> {
        let phases = || self.block.ranks().iter().map(|cell| cell.phase()).enumerate();
        let members = || {
            phases().filter_map(|(rank, phase)| match phase {
                Phase::Joined(api) => Some((rank, api)),
                _ => None,
            })
        };
        let joined = members().next().filter(|_| self.state == State::Running);
        let fault = phases().find_map(|(rank, phase)| {
            let fault = match phase {
                Phase::Aborted(code) => Fault::Aborted(code),
                Phase::Launched if !self.running.contains(&rank) => Fault::NeverJoined(joined?.1),
                _ => return None,
            };
            Some(Failure::Rank { rank, fault })
        });
        fault.or_else(|| {
            let own = self.first_on_own_mpi?;
            let (ours, _) = members().find(|(rank, _)| !self.on_own_mpi.contains(rank))?;
            Some(Failure::MixedLibraries { own, ours })
        })
    }

    fn lose(&mut self, host: HostId, why: &str) {
        let (tree, before) = (self.tree, self.awaited.len());
        let is_lost = |other: HostId| tree.is_within(other, host);
        self.awaited.retain(|&other| !is_lost(other));
        self.occupied.retain(|&other, _| !is_lost(other));
        // A host that had finished its work is not missed.
        if self.awaited.len() < before {
            let text = format!("host {} is lost: {why}", self.name(host).unwrap_or("?"));
            let ranks: Vec<_> =
                (0..self.block.size()).filter(|&r| is_lost(self.host_of(r))).collect();
            let cut_off = ranks.iter().copied().filter(|rank| self.running.remove(rank)).collect();
            self.lose_ranks(cut_off, FailureReport { status: 1, text }.into());
            self.verdicts.write_off(is_lost);
            self.order(Order::Departed(ranks));
            if self.running.is_empty() {
                self.step(Event::RanksExited);
            }
        }
    }

    fn host_of(&self, rank: usize) -> HostId {
        HostId(self.plan.ranks[rank].host)
    }

    /// `None` in a job on one host.
    fn name(&self, host: HostId) -> Option<&'a str> {
        let hosts = &self.block.address_table()?.hosts;
        hosts.get(host.0).filter(|_| hosts.len() > 1).map(|host| host.name.as_str())
    }
}
