//! A process's part in a job of several sites: it asks its site, and does as that says.
//!
//! Whichever thread holds the engine handles all messages, and none waits with it held. The
//! engine touches no shared memory under protections, so a fault handler can always take it.

use super::link::Link;
use super::service::{Client, Service};
use super::space::{Memory, View};
use super::{Chore, fail, or_fail};
use crate::protocol::{Access, Caller, Message, Reply, Request, Site};
use crate::statistics::Report;
use crate::{Counts, Result, failure};
use parking_lot::Mutex;
use pmrt_job::wait_report::Need;
use pmrt_runtime::reporter::Reporter;
use pmrt_runtime::{Awaited, Process, Progress};
use std::collections::{BTreeMap, VecDeque};
use std::io;

pub struct SiteProcess {
    runtime: &'static Process,
    service: &'static Service,
    chore: Chore,
    engine: Mutex<Engine>,
}

struct Engine {
    me: u32,
    leader: u32,
    link: Link,
    /// Only the first process of a site has one.
    site: Option<Site<Memory>>,
    /// The others have none until they have met it.
    view: Option<View>,
    inbox: VecDeque<(u32, Message)>,
    /// A request's messages stay here until its thread attends, or the answer would wake another.
    outbox: VecDeque<(u32, Message)>,
    tickets: u64,
    /// Tickets whose requests are done, and whose threads have not yet seen that.
    done: Vec<u64>,
    faults: u64,
    reports: BTreeMap<u32, Report>,
    has_stopped: bool,
}

impl SiteProcess {
    /// The first process of a site brings its `memory`.
    pub fn start(
        runtime: &'static Process,
        memory: Option<Memory>,
        chore: Chore,
    ) -> io::Result<&'static SiteProcess> {
        let service = &*Box::leak(Box::new(Service::open(runtime)?));
        let leader_of: Vec<_> =
            super::leaders(runtime).into_iter().map(|rank| rank as u32).collect();
        let (me, leader) = (runtime.rank() as u32, leader_of[runtime.rank()]);
        let engine = Engine {
            me,
            leader,
            link: Link::open(runtime, service)?,
            site: memory.map(|memory| Site::new(memory, &leader_of, leader)),
            view: None,
            inbox: VecDeque::new(),
            outbox: VecDeque::new(),
            tickets: 0,
            done: Vec::new(),
            faults: 0,
            reports: BTreeMap::new(),
            has_stopped: false,
        };
        let member = &*Box::leak(Box::new(SiteProcess {
            runtime,
            service,
            chore,
            engine: Mutex::new(engine),
        }));
        service.start(member)?;
        Ok(member)
    }

    pub fn set_view(&self, view: View) {
        self.engine.lock().view = Some(view);
    }

    pub fn reach(&self, end: u32) -> io::Result<()> {
        self.engine.lock().view().reach(end)
    }

    /// Returns when the request is done. A wait without a `need` always ends, and counts as work.
    pub fn ask(&self, need: Option<Need>, request: impl FnOnce(Caller) -> Request) {
        self.ask_with(need, |_, caller| request(caller));
    }

    pub fn tell(&self, request: Request) {
        self.submit(&mut self.engine.lock(), request, None);
    }

    /// `access` is `None` if the processor does not say what was tried.
    pub fn fault(&self, page: u32, access: Option<Access>) {
        self.ask_with(None, |engine, caller| {
            engine.faults += 1;
            let had = engine.view().access(page);
            let access =
                access.unwrap_or(if had == Access::None { Access::Read } else { Access::Write });
            // Another thread may have got it meanwhile, but then asking again does no harm.
            Request::Fault { caller, page, access }
        });
    }

    fn ask_with(&self, need: Option<Need>, request: impl FnOnce(&mut Engine, Caller) -> Request) {
        let mut engine = self.engine.lock();
        engine.tickets += 1;
        let (process, ticket) = (engine.me, engine.tickets);
        let request = request(&mut engine, Caller { process, ticket });
        if !self.submit(&mut engine, request, Some(ticket)) {
            drop(engine);
            self.wait(need, |engine| engine.collect(ticket));
        }
    }

    /// Returns whether the request with this ticket is done already.
    fn submit(&self, engine: &mut Engine, request: Request, ticket: Option<u64>) -> bool {
        let waiting = engine.done.len();
        engine.post(engine.leader, Message::Request(request));
        or_fail(engine.digest());
        let is_done = ticket.is_some_and(|ticket| engine.collect(ticket));
        self.wake_callers(engine, waiting);
        if is_done || ticket.is_none() {
            if !engine.outbox.is_empty() {
                self.pump(engine);
            }
            if engine.link.is_behind() {
                self.service.call(self.runtime.rank());
            }
        }
        is_done
    }

    fn wait(&self, need: Option<Need>, is_over: impl FnMut(&mut Engine) -> bool) {
        self.service.attend(self, || self.runtime.wait(&mut Until { member: self, need, is_over }));
    }

    /// Handles what has come. Returns whether anything came or left.
    fn pump(&self, engine: &mut Engine) -> bool {
        let (waiting, mut moved) = (engine.done.len(), false);
        while !engine.has_stopped {
            moved |= engine.link.catch_up() | engine.send();
            moved |= or_fail(engine.link.receive(&mut engine.inbox));
            or_fail(engine.digest());
            moved |= engine.send();
            if !engine.link.needs_look {
                break;
            }
        }
        if moved {
            self.runtime.cell().wait_state.stir();
            self.wake_callers(engine, waiting);
        }
        moved
    }

    fn wake_callers(&self, engine: &Engine, done_before: usize) {
        if engine.done.len() > done_before || !engine.reports.is_empty() {
            self.runtime.bell().ring();
        }
    }

    pub fn catch_up(&self) -> bool {
        self.pump(&mut self.engine.lock())
    }

    pub fn counts(&self) -> Counts {
        self.engine.lock().counts()
    }

    /// Collective. Process 0 gets the reports of all.
    pub fn gather_reports(&self) -> Option<Vec<Report>> {
        let mut engine = self.engine.lock();
        let counts = engine.counts();
        let bare = || Report { counts, ..Report::default() };
        let report = engine.site.as_ref().map_or_else(bare, |site| site.report(counts));
        engine.post(0, Message::Report(Box::new(report)));
        self.pump(&mut engine);
        drop(engine);
        (self.runtime.rank() == 0).then(|| {
            self.wait(None, |engine| engine.reports.len() == self.runtime.size());
            std::mem::take(&mut self.engine.lock().reports).into_values().collect()
        })
    }

    /// After the last barrier: sends what is left, and handles nothing more.
    pub fn stop(&self) {
        self.wait(None, |engine| {
            engine.has_stopped = !engine.link.is_behind();
            engine.has_stopped
        });
        self.service.stop();
    }
}

impl Client for SiteProcess {
    fn serve(&self) -> Progress {
        let mut engine = self.engine.lock();
        let moved =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.pump(&mut engine)));
        match (moved, engine.link.is_behind()) {
            (Err(_), _) => fail(&failure!("an internal error in SMS")),
            (_, false) => Progress::Done,
            (Ok(true), _) => Progress::Moved,
            (Ok(false), _) => Progress::Stuck,
        }
    }
}

impl Engine {
    fn view(&mut self) -> &mut View {
        self.view.as_mut().expect("pages come after start-up")
    }

    fn counts(&self) -> Counts {
        let Counts { pages_fetched, pages_dropped, diffs, .. } =
            self.site.as_ref().map(Site::counts).unwrap_or_default();
        Counts { faults: self.faults, pages_fetched, pages_dropped, diffs, ..self.link.counts }
    }

    fn collect(&mut self, ticket: u64) -> bool {
        let place = self.done.iter().position(|&done| done == ticket);
        place.map(|place| self.done.swap_remove(place)).is_some()
    }

    fn post(&mut self, to: u32, message: Message) {
        if to == self.me {
            self.inbox.push_back((to, message))
        } else {
            self.outbox.push_back((to, message))
        }
    }

    /// Returns whether there was anything to send.
    fn send(&mut self) -> bool {
        let any = !self.outbox.is_empty();
        self.outbox.drain(..).for_each(|(to, message)| self.link.send(to, &message));
        any
    }

    fn digest(&mut self) -> Result {
        while let Some((from, message)) = self.inbox.pop_front() {
            match (message, &mut self.site) {
                (Message::Reply(reply), _) => self.obey(reply).map_err(|cause| {
                    failure!("cannot change the protection of shared memory: {cause}")
                })?,
                (Message::Report(report), _) => _ = self.reports.insert(from, *report),
                (message, Some(site)) => site.take(from, message)?,
                (_, None) => {
                    return Err(failure!("process {from} takes this one for a site's first"));
                }
            }
            while let Some((to, message)) = self.site.as_mut().and_then(Site::next_message) {
                self.post(to, message);
            }
        }
        Ok(())
    }

    fn obey(&mut self, reply: Reply) -> io::Result<()> {
        match reply {
            Reply::Done { ticket } => self.done.push(ticket),
            Reply::Raise { pages, access } => self.view().raise(pages, access)?,
            Reply::Lower { pages, access, serial } => {
                pages.0.into_iter().try_for_each(|run| self.view().lower(run, access))?;
                self.post(self.leader, Message::Request(Request::Lowered { serial }));
            }
        }
        Ok(())
    }
}

struct Until<'a, F> {
    member: &'a SiteProcess,
    need: Option<Need>,
    is_over: F,
}

impl<F: FnMut(&mut Engine) -> bool> Awaited for Until<'_, F> {
    fn poll(&mut self) -> Progress {
        let mut engine = self.member.engine.lock();
        let moved = self.member.pump(&mut engine);
        if !(self.is_over)(&mut engine) {
            // The chore may fault, and so has no place in the wait for a page.
            drop(engine);
            let moved = moved | (self.need.is_some() && (self.member.chore)());
            return if moved { Progress::Moved } else { Progress::Stuck };
        }
        if engine.link.is_behind() {
            self.member.service.call(self.member.runtime.rank());
        }
        Progress::Done
    }

    fn reporter(&mut self) -> Option<&mut dyn Reporter> {
        self.need.as_mut().map(|need| need as _)
    }
}
