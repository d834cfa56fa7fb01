//! The prompt's tie to a job: what it knows of each rank, and the asking of their gdbs.

use std::collections::BTreeMap;
use std::io::{BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use pmrt_debugger::fold::{comparable, fold};
use pmrt_debugger::inferior::{Answer, Inferior};
use pmrt_debugger::stack::Stack;
use pmrt_debugger::{Ranks, mi};
use pmrt_job::JobId;

use super::{commands, say};
use crate::OCCUPIED;
use crate::protocol::{self, GREETING, Reply, Request, Welcome};
use pmrt_daemon::address::own_peer;

/// The frames of a stack that are looked at, from the innermost on.
const DEEPEST: usize = 200;
/// How long the gdbs of an earlier prompt may take to leave.
const HANDOVER: Duration = Duration::from_secs(2);
/// How long the hosts may take over a request that involves no gdb, or over leaving.
const PATIENCE: Duration = Duration::from_secs(20);

pub enum Event {
    Reply(Reply),
    Closed,
    Interrupt,
    /// `None` at the end of input.
    Line(Option<String>),
    /// For the whole lines that start so.
    Complete(String, Sender<Vec<String>>),
}

/// Since when a rank is known to have slept in the runtime, and until when.
#[derive(Clone, Copy)]
pub struct Sleep {
    pub spell: u32,
    pub since: Instant,
    pub until: Instant,
}

pub struct Session {
    pub id: JobId,
    pub job: Welcome,
    pub inferiors: Vec<Inferior>,
    /// The ranks that have not come to `main` yet.
    pub unstarted: Ranks,
    /// The ranks whose end the user knows of.
    pub mourned: Ranks,
    pub sleeps: BTreeMap<usize, Sleep>,
    pub deadlock: Option<String>,
    pub is_interrupted: bool,
    pub is_ending: bool,
    /// It has ended before its rank.
    pub has_lost_a_gdb: bool,
    /// The replies that somebody waits for.
    pub replies: Vec<Reply>,
    socket: UnixStream,
    events: Receiver<Event>,
    token: u64,
}

impl Session {
    pub fn connect(id: JobId, sender: Sender<Event>, events: Receiver<Event>) -> Result<Session> {
        let began = Instant::now();
        let (socket, job) = loop {
            let socket = UnixStream::connect_addr(&protocol::address(id)?).ok();
            let mut socket =
                socket.with_context(|| format!("there is no job {id}; 'pmrt ps' lists them"))?;
            ensure!(
                own_peer(&socket) == Some(id.0),
                "another process holds the socket of job {id}"
            );
            socket.write_all(&GREETING)?;
            socket.set_read_timeout(Some(PATIENCE / 2))?;
            match protocol::read(&mut socket) {
                Some(Reply::Welcome(job)) => break (socket, job),
                Some(Reply::Refused(why)) if why == OCCUPIED && began.elapsed() < HANDOVER => {
                    std::thread::sleep(HANDOVER / 40);
                }
                Some(Reply::Refused(why)) => bail!("cannot debug job {id}: {why}"),
                _ => bail!("job {id} does not answer; if it is stopped, 'pmrt resume {id}' first"),
            }
        };
        socket.set_read_timeout(None)?;
        let mut reader = BufReader::new(socket.try_clone()?);
        std::thread::Builder::new().name("replies".into()).spawn(move || {
            let replies = std::iter::from_fn(|| protocol::read(&mut reader)).map(Event::Reply);
            replies.chain([Event::Closed]).try_for_each(|event| sender.send(event).ok())
        })?;
        Ok(Session {
            id,
            job,
            inferiors: (0..job.size).map(|_| Inferior::default()).collect(),
            unstarted: Ranks::new(),
            mourned: Ranks::new(),
            sleeps: BTreeMap::new(),
            deadlock: None,
            is_interrupted: false,
            is_ending: false,
            has_lost_a_gdb: false,
            replies: Vec::new(),
            socket,
            events,
            token: 0,
        })
    }

    /// Returns when every gdb has let go.
    pub fn leave(&mut self) {
        self.canvass(Request::Leave, |reply| matches!(reply, Reply::Left));
    }

    pub fn live(&self) -> Ranks {
        self.those(0..self.job.size, Inferior::is_live)
    }

    pub fn those(
        &self,
        ranks: impl IntoIterator<Item = usize>,
        holds: impl Fn(&Inferior) -> bool,
    ) -> Ranks {
        ranks.into_iter().filter(|&rank| holds(&self.inferiors[rank])).collect()
    }

    /// A connection that has broken shows as an event.
    pub fn send(&mut self, request: Request) {
        let _ = protocol::write(&mut self.socket, &request);
    }

    /// Makes a request, and returns the reply of each host that gives one in time.
    pub fn canvass(&mut self, request: Request, is_due: impl Fn(&Reply) -> bool) -> Vec<Reply> {
        let due = if matches!(request, Request::Move(_)) { 1 } else { self.job.hosts };
        self.replies.retain(|reply| !is_due(reply));
        self.send(request);
        let deadline = Instant::now() + PATIENCE;
        while self.replies.iter().filter(|reply| is_due(reply)).count() < due
            && !self.is_ending
            && Instant::now() < deadline
        {
            self.listen(deadline - Instant::now());
        }
        self.replies.extract_if(.., |reply| is_due(reply)).collect()
    }

    /// Gives one command to the gdbs of those `ranks` that live.
    pub fn ask(&mut self, ranks: &Ranks, command: &str) -> BTreeMap<usize, Answer> {
        self.ask_each(ranks.iter().map(|&rank| (rank, command.to_owned())).collect())
    }

    /// Ctrl-C breaks a command off, as it would at gdb's own prompt.
    pub fn ask_each(&mut self, mut commands: BTreeMap<usize, String>) -> BTreeMap<usize, Answer> {
        commands.retain(|&rank, _| self.inferiors[rank].is_live());
        self.token += 1;
        let asked: Ranks = commands.keys().copied().collect();
        asked.iter().for_each(|&rank| self.inferiors[rank].expect(self.token));
        for (ranks, command) in pmrt_debugger::fold::group(commands) {
            self.send(Request::Say(
                ranks.into_iter().collect(),
                format!("{}{command}\n", self.token),
            ));
        }
        let (began, mut waiting) = (Instant::now(), Vec::from_iter(asked.iter().copied()));
        let was_interrupted = std::mem::take(&mut self.is_interrupted);
        let mut is_interrupted = false;
        loop {
            waiting.retain(|&rank| self.inferiors[rank].is_awaited());
            if waiting.is_empty() {
                break;
            }
            // One that is about to end is spared, since gdb is not made to be broken off just anywhere.
            if began.elapsed() > Duration::from_secs(1) && std::mem::take(&mut self.is_interrupted)
            {
                is_interrupted = true;
                self.send(Request::Break(waiting.clone()));
            }
            self.listen(Duration::from_millis(200));
        }
        self.is_interrupted |= was_interrupted || is_interrupted;
        asked.into_iter().map(|rank| (rank, self.inferiors[rank].take_answer())).collect()
    }

    /// Of the selected threads.
    pub fn stacks(&mut self, ranks: &Ranks) -> BTreeMap<usize, Stack> {
        let answers = self.ask(ranks, &format!("-stack-list-frames 0 {DEEPEST}")).into_iter();
        answers
            .map(|(rank, said)| (rank, self.inferiors[rank].stack(&said.fields, DEEPEST)))
            .collect()
    }

    /// For showing only, since their levels are not gdb's.
    pub fn stacks_with_python(&mut self, ranks: &Ranks) -> BTreeMap<usize, Stack> {
        let mut stacks = self.stacks(ranks);
        let current_thread = |fields: &mi::Value| {
            let current = fields.text_of("current-thread-id");
            let thread = fields.get("threads").items().find(|it| it.text_of("id") == current)?;
            // `process 7`, or `Thread 0x7f00 (LWP 7)`.
            thread.text_of("target-id")?.rsplit(' ').next()?.trim_end_matches(')').parse().ok()
        };
        let answers = self.ask(ranks, "-thread-info").into_iter();
        let threads =
            answers.filter_map(|(rank, said)| Some((rank, current_thread(&said.fields)?)));
        let request = Request::ReadPython(threads.collect());
        for reply in self.canvass(request, |reply| matches!(reply, Reply::Python(_))) {
            let Reply::Python(found) = reply else { continue };
            for (rank, python) in found {
                stacks.entry(rank).and_modify(|stack| stack.replace_interpreter(python));
            }
        }
        stacks
    }

    /// Prints what the gdbs have said unasked.
    pub fn pass_on_remarks(&mut self) {
        let taken = self.inferiors.iter_mut().map(|inferior| std::mem::take(&mut inferior.remarks));
        say(&fold(taken.map(|remarks| comparable(&remarks)).enumerate()));
    }

    /// `None` at the end of input or of the job.
    pub fn await_line(&mut self) -> Option<String> {
        while !self.is_ending {
            match self.events.recv().ok()? {
                Event::Line(line) => return line,
                Event::Complete(line, reply) => drop(reply.send(commands::complete(&line, self))),
                event => self.take(event),
            }
        }
        None
    }

    /// Waits for events, but no longer than `limit`, and takes those that have come.
    pub fn listen(&mut self, limit: Duration) {
        const AT_ONCE: usize = 1000;
        let first = self.events.recv_timeout(limit).ok();
        let events = Vec::from_iter(first.into_iter().chain(self.events.try_iter().take(AT_ONCE)));
        events.into_iter().for_each(|event| self.take(event));
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Reply(Reply::Line(rank, line)) if rank < self.job.size => {
                self.inferiors[rank].hear(mi::parse(&line));
            }
            Event::Reply(Reply::GdbGone(rank)) if rank < self.job.size => self.lose(rank),
            Event::Reply(Reply::Pulses(pulses)) => {
                let now = Instant::now();
                for (rank, spell) in pulses {
                    let former =
                        self.sleeps.remove(&rank).filter(|sleep| Some(sleep.spell) == spell);
                    let since = former.map_or(now, |sleep| sleep.since);
                    self.sleeps
                        .extend(spell.map(|spell| (rank, Sleep { spell, since, until: now })));
                }
            }
            Event::Reply(Reply::Deadlock(report)) => self.deadlock = Some(report),
            Event::Reply(Reply::Ending) => self.is_ending = true,
            Event::Reply(reply) => self.replies.push(reply),
            Event::Closed => {
                self.is_ending = true;
                (0..self.job.size).for_each(|rank| self.lose(rank));
            }
            Event::Interrupt => self.is_interrupted = true,
            Event::Line(_) | Event::Complete(..) => {}
        }
    }

    fn lose(&mut self, rank: usize) {
        let inferior = &mut self.inferiors[rank];
        if self.is_ending && inferior.is_live() {
            // How it ends is for pmrun to say.
            self.mourned.insert(rank);
        }
        self.has_lost_a_gdb |= inferior.is_live();
        inferior.lose("is out of reach, since its gdb has ended");
    }
}
