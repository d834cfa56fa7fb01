//! The loop of one host of a job, be it pmrun's or a deputy's. It follows the host's ranks, reports
//! to the job's [`Head`] and obeys its orders. In pmrun it also drives the head.

mod family;
mod orders;
mod ranks;

use std::collections::{BTreeMap, VecDeque};
use std::io::ErrorKind;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::signal::Signal;
use nix::sys::stat::fstat;
use pmrt_job::JobBlock;
use pmrt_sched::tree::HostId;

use super::failure::{Failure, FailureReport};
use super::head::Head;
use super::input::{Feeder, Source};
use super::message::{Message, Notice, Order};
use super::options::Options;
use super::parent::Parent;
use super::plan::Plan;
use super::pmi;
use super::roster::Roster;
use super::signals::{self, Signals};
use super::span::{Aggregator, Overlay};
use orders::Duties;
use pmrt_daemon::Client;
use pmrt_debug::coordinator::Coordinator;
use pmrt_keeper::Host;
use pmrt_watch::mistakes::Locator;
use pmrt_watch::stacks::Recorder;
use pmrt_watch::stalls::StallWatch;

const KEEPER: Token = Token(0);
const SIGNALS: Token = Token(1);
const DAEMON: Token = Token(2);
/// For what is attended to at every wake-up.
const OTHER: Token = Token(3);
/// The PMI socket of rank 0. Those of the other ranks follow.
const FIRST_PMI: usize = 4;

/// How often it looks into the job block for what no event tells it.
const LOOK_INTERVAL: Duration = Duration::from_millis(40);
/// How long pmrun tries to tell the other hosts that it is about to stop.
const PAUSE_NOTICE: Duration = Duration::from_secs(2);

pub struct Supervisor<'a> {
    options: &'a Options,
    plan: &'a Plan,
    block: &'a JobBlock,
    poll: Poll,
    signals: Signals,
    host: Host,
    roster: Roster<'a>,
    pmi: pmi::Service<'a>,
    /// For the ranks whose input is relayed.
    feeders: BTreeMap<usize, Feeder>,
    daemon: Client<'a>,
    /// Of a job that spans hosts.
    span: Option<(Overlay, Aggregator<'a>)>,
    /// What a job on one host has sent to itself.
    loopback: VecDeque<Message>,
    /// In pmrun.
    head: Option<Head<'a>>,
    /// In the pmrun of a spawned job.
    parent: Option<&'a mut Parent>,
    duties: Duties,
    recorder: Recorder,
    locator: Locator,
    stalls: StallWatch,
    /// How many processes the kernel had killed for want of memory when the job began.
    oom_kills: Option<u64>,
    last_look: Instant,
}

impl<'a> Supervisor<'a> {
    /// `for_head` is given in pmrun.
    pub fn new(
        options: &'a Options,
        plan: &'a Plan,
        block: &'a JobBlock,
        host: Host,
        signals: Signals,
        overlay: Option<Overlay>,
        for_head: Option<(Source, Coordinator)>,
    ) -> Result<Self> {
        let poll = Poll::new().context("cannot make an event queue")?;
        let own = [(host.as_fd().as_raw_fd(), KEEPER), (signals.as_fd().as_raw_fd(), SIGNALS)];
        for (source, token) in
            own.into_iter().chain(overlay.iter().map(|it| (it.descriptor(), OTHER)))
        {
            poll.registry().register(&mut SourceFd(&source), token, Interest::READABLE)?;
        }
        let (command, terms) = (options.command_line(), options.terms);
        let daemon = Client::join(block, host.root(), &command, terms, poll.registry(), DAEMON);
        let head = for_head.map(|parts| {
            let waker = Waker::new(poll.registry(), OTHER).context("cannot make an event queue")?;
            Head::new(options, plan, block, overlay.as_ref(), parts, waker)
        });
        let head = head.transpose()?;
        if overlay.is_none() {
            super::span::answer_for_one_host();
        }
        let span = overlay.map(|overlay| {
            overlay.start_switch()?;
            Aggregator::new(block, &overlay).map(|aggregator| (overlay, aggregator))
        });
        Ok(Supervisor {
            options,
            plan,
            block,
            poll,
            signals,
            host,
            roster: Roster::new(block),
            pmi: pmi::Service::new(plan, block),
            feeders: BTreeMap::new(),
            daemon,
            span: span.transpose()?,
            loopback: VecDeque::new(),
            head,
            parent: None,
            duties: Duties::default(),
            recorder: Recorder::new(block),
            locator: Locator::default(),
            stalls: StallWatch::new(options.abort_suspected),
            oom_kills: pmrt_system::process::oom_kills(),
            last_look: Instant::now(),
        })
    }

    pub fn answer_to(&mut self, parent: &'a mut Parent) -> Result<()> {
        let source = parent.descriptor();
        self.poll.registry().register(&mut SourceFd(&source), OTHER, Interest::READABLE)?;
        self.parent = Some(parent);
        Ok(())
    }

    /// Returns the exit status.
    pub fn run(mut self) -> Result<u8> {
        let mut events = Events::with_capacity(64);
        let status = loop {
            self.advance();
            let has_left = (self.duties.is_dismissed && self.duties.is_vacated).then_some(0);
            if let Some(status) = self.head.as_ref().map_or(has_left, Head::exit_status) {
                break status;
            }
            let wait = self.deadline().saturating_duration_since(Instant::now());
            match self.poll.poll(&mut events, Some(wait)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                other => other.context("cannot wait for events")?,
            }
            for event in &events {
                match event.token() {
                    KEEPER => self.hear_keeper()?,
                    SIGNALS => self.take_signals(),
                    DAEMON => self.hear_daemon(),
                    Token(number @ FIRST_PMI..) => self.serve_pmi(number - FIRST_PMI),
                    _ => {}
                }
            }
        };
        self.daemon.leave();
        let has_survivors = self.host.collect();
        self.span.iter_mut().for_each(|(overlay, _)| overlay.dismiss());
        if has_survivors {
            // They have inherited the job's memory, and would keep all of it for as long as they live.
            let empty = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
            let size = fstat(self.block.fd()).map_or(0, |status| status.st_size);
            let _ = fallocate(self.block.fd(), empty, 0, size);
        }
        Ok(status)
    }

    fn deadline(&self) -> Instant {
        let overlay = self.span.as_ref().map(|(overlay, _)| overlay.deadline());
        let head = self.head.as_ref().and_then(Head::deadline);
        let probes = self.feeders.values().filter_map(Feeder::deadline);
        probes.chain(overlay).chain(head).fold(self.last_look + LOOK_INTERVAL, Instant::min)
    }

    /// Does all that is due, until this host has nothing more to say to itself.
    fn advance(&mut self) {
        self.span.iter_mut().for_each(|(overlay, _)| overlay.advance());
        self.deliver();
        if self.last_look.elapsed() >= LOOK_INTERVAL {
            self.look();
        }
        loop {
            self.mind_family();
            self.deliver();
            self.feed_ranks();
            self.carry_out_duties();
            if let Some((overlay, aggregator)) = &mut self.span {
                aggregator.report(overlay, &mut self.daemon);
            }
            self.attach_remote_output();
            if let Some(head) = &mut self.head {
                let has_all = self.span.iter().all(|(it, _)| it.streams().has_written_all());
                head.advance(&self.roster, has_all);
            }
            if !self.deliver() {
                break;
            }
        }
        self.span.iter_mut().for_each(|(overlay, _)| overlay.transmit());
    }

    /// Acts on the messages that have come for this host. Returns whether there were any.
    fn deliver(&mut self) -> bool {
        let mut has_delivered = false;
        loop {
            let outbox = self.head.as_mut().map(|head| std::mem::take(&mut head.outbox));
            outbox.into_iter().flatten().for_each(|(to, message)| self.send(to, message));
            let next = match &mut self.span {
                Some((overlay, aggregator)) => overlay.next_message().map(|(from, message)| {
                    (from, aggregator.take(from, message, overlay, &mut self.daemon))
                }),
                None => self.loopback.pop_front().map(|message| (HostId::HOME, Some(message))),
            };
            let Some((from, message)) = next else { return has_delivered };
            has_delivered = true;
            match (message, &mut self.head) {
                (Some(Message::Order(order)), _) => self.obey(order),
                (Some(Message::Notice(notice)), Some(head)) => head.hear(from, notice),
                (Some(Message::Input(rank, feed)), _) => {
                    self.feeders.entry(rank).and_modify(|feeder| feeder.take(feed));
                }
                _ => {}
            }
        }
    }

    fn send(&mut self, to: HostId, message: Message) {
        match &mut self.span {
            Some((overlay, _)) => overlay.send(to, message),
            None => self.loopback.push_back(message),
        }
    }

    fn notify(&mut self, notice: Notice) {
        self.send(HostId::HOME, Message::Notice(notice));
    }

    /// Gives the order to this host and all below it.
    fn order(&mut self, order: Order) {
        let here = self.span.as_ref().map_or(HostId::HOME, |(overlay, _)| overlay.host());
        self.send(here, Message::Order(order));
    }

    fn report(&mut self, failure: Failure) {
        log::debug!(target: "launch", "this host fails the job: {failure}");
        let elsewhere = self.span.as_ref().filter(|_| self.head.is_none());
        let name = elsewhere.map(|(overlay, _)| overlay.name(overlay.host()));
        self.notify(Notice::Failed(FailureReport::new(&failure, name)));
    }

    fn look(&mut self) {
        let now = Instant::now();
        let elapsed = now - std::mem::replace(&mut self.last_look, now);
        self.daemon.look(now);
        self.look_at_ranks();
        self.read_reports();
        if !self.duties.is_winding_down
            && let Some(stalled) = self.stalls.look(self.block, now)
        {
            self.notify(Notice::Stalled(stalled));
        }
        // The head must know of a rank that speaks PMI before it sees that rank's phase.
        self.deliver();
        if let Some((_, aggregator)) = &mut self.span {
            aggregator.look(|rank| self.roster.has_departed(rank));
        }
        if let Some(head) = &mut self.head {
            head.look(&self.roster, elapsed);
        }
    }

    /// Of the ranks that have found a mistake or crashed, and wait to be heard.
    fn read_reports(&mut self) {
        for mistake in self.locator.collect(self.block) {
            self.notify(Notice::Mistake(mistake));
        }
        if let Some(crashed) = self.recorder.look(self.block) {
            self.notify(Notice::Stacks(crashed));
        }
    }

    fn hear_daemon(&mut self) {
        for steering in self.daemon.service(self.poll.registry()) {
            self.notify(Notice::Steered(steering));
        }
    }

    fn take_signals(&mut self) {
        while let Some((signal, is_from_terminal)) = self.signals.next() {
            let is_ending = signals::ENDING.contains(&signal);
            if is_ending {
                self.note_signal_from_above(signal);
            }
            match (signal, &mut self.head) {
                (signals::SUMMONS, head) => {
                    self.roster.guard_wrapped_ranks();
                    head.iter_mut().for_each(|head| head.watch(&self.roster));
                    self.read_reports();
                }
                // The launcher signals the ranks itself.
                _ if self.options.is_monitor => {}
                (Signal::SIGTSTP, Some(_)) => self.suspend(),
                (Signal::SIGTSTP, None) => {}
                (_, Some(head)) if is_ending => head.interrupt(signal, is_from_terminal),
                (_, None) if is_ending => self.interrupt_deputy(signal),
                (_, Some(_)) => self.order(Order::Signal(signal as i32)),
                (_, None) => self.host.signal_ranks(signal),
            }
        }
    }

    /// Stops the ranks of all hosts and then pmrun, and returns when it is continued.
    fn suspend(&mut self) {
        self.order(Order::Pause(true));
        self.deliver();
        self.span.iter_mut().for_each(|(overlay, _)| overlay.flush(PAUSE_NOTICE));
        let stopped = Instant::now();
        let _ = signals::stop_self();
        self.head.iter_mut().for_each(|head| head.excuse(stopped.elapsed()));
        self.order(Order::Pause(false));
    }
}
