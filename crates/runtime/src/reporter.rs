//! A rank's part in global state detection: resting threads answer inquiries.
//!
//! [`pmrt_job::wait_state`] has the protocol. Nothing here runs before a thread is about to sleep.

use crate::callers::Callers;
use crate::other_threads;
use crate::process::Process;
use parking_lot::Mutex;
use pmrt_job::Phase;
use pmrt_job::doorbell::Ticket;
use pmrt_job::wait_report::{Need, OtherThreads, Wait, WaitReport};
use pmrt_job::wait_state::SUMMONS;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// What the threads of this process have answered to the latest inquiry.
static REPORT: Mutex<Option<WaitReport>> = Mutex::new(None);
static PENDING_IO: AtomicUsize = AtomicUsize::new(0);
static PARTICIPANT: OnceLock<&'static dyn Participant> = OnceLock::new();
static THREADS_MAY_CALL: AtomicBool = AtomicBool::new(false);
static THREADS_MAY_CALL_MPI: AtomicBool = AtomicBool::new(false);

/// A wait of the application's, which can say what it is for.
pub trait Reporter {
    /// Fills in all but the call and its callers. Returns whether the wait depends on something that
    /// the runtime cannot see.
    fn describe(&mut self, wait: &mut Wait) -> bool;

    /// Whether all ranks waiting is an ordinary event, which should be noticed without delay.
    fn expects_stillness(&self) -> bool {
        false
    }

    /// Buffers the sends that lack only credit.
    fn relieve(&mut self) {}
}

/// A part of the runtime that has a say in every answer, whichever API the resting thread waits in.
pub trait Participant: Sync {
    /// Handles the messages that have come for it, and returns whether there were any. Whichever
    /// thread handles one stirs the rank's wait state before another can be here.
    fn catch_up(&self) -> bool;

    fn held_locks(&self) -> Vec<u32>;
}

pub fn add_participant(participant: &'static dyn Participant) {
    PARTICIPANT.get_or_init(|| participant);
}

/// Whether there was work that could end a wait, here or elsewhere.
pub(crate) fn catch_up() -> bool {
    PARTICIPANT.get().is_some_and(|participant| participant.catch_up())
}

/// Declares that the application may call the runtime from one thread while another waits in it.
pub fn expect_threads() {
    THREADS_MAY_CALL.store(true, Ordering::Relaxed);
}

/// The same for MPI alone, which can take it back.
pub fn expect_threads_in_mpi(may_call: bool) {
    THREADS_MAY_CALL_MPI.store(may_call, Ordering::Relaxed);
}

/// Work outside the runtime that will end a wait, such as a system call on another thread. While one
/// exists the job is at most idle. Drop it after its result has been made visible.
pub struct PendingIo(&'static Process);

impl PendingIo {
    pub fn begin(process: &'static Process) -> PendingIo {
        PENDING_IO.fetch_add(1, Ordering::SeqCst);
        PendingIo(process)
    }
}

impl Drop for PendingIo {
    fn drop(&mut self) {
        PENDING_IO.fetch_sub(1, Ordering::SeqCst);
        self.0.cell().wait_state.stir();
        self.0.bell().ring();
    }
}

/// An inquiry, with what has to be read before the poll that answers it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Question {
    inquiry: u64,
    ticket: Ticket,
    pending_io: usize,
}

/// A thread of the application that sleeps in the runtime.
pub(crate) struct Rest<'a> {
    process: &'a Process,
    /// Inquiries up to this one were made of a rank that was busy, and their makers have given up.
    stale: u64,
    answered: Option<Question>,
    reliefs: u32,
    callers: Option<Callers>,
}

impl<'a> Rest<'a> {
    pub fn begin(process: &'a Process) -> Rest<'a> {
        let announcements = process.block().announcements();
        let (stale, reliefs) = (announcements.inquiry(), announcements.reliefs());
        process.cell().wait_state.lie_down();
        Rest { process, stale, answered: None, reliefs, callers: None }
    }

    /// A rank without a launcher has to put the question to itself.
    pub fn question(&self, ticket: Ticket) -> Option<Question> {
        let inquiry = self.process.block().announcements().inquiry();
        let question = Question { inquiry, ticket, pending_io: PENDING_IO.load(Ordering::SeqCst) };
        let asked = inquiry != self.stale || self.is_unobserved();
        (asked && self.answered != Some(question)).then_some(question)
    }

    pub fn is_relieved(&self) -> bool {
        self.process.block().announcements().reliefs() != self.reliefs
    }

    /// Publishes the answer. The thread has polled in vain since it got `question`.
    pub fn answer(&mut self, question: Question, reporter: &mut dyn Reporter) {
        self.answered = Some(question);
        let Callers { call, stack } = self.callers.get_or_insert_with(Callers::capture).clone();
        let locks = PARTICIPANT.get().map_or_else(Vec::new, |participant| participant.held_locks());
        let mut wait = Wait { call, stack, locks, ..Wait::default() };
        let unseen = reporter.describe(&mut wait);

        let mut shared = REPORT.lock();
        let (spell, epoch) =
            (self.process.cell().wait_state.pulse().spell, question.ticket.epoch());
        let round = (question.inquiry, spell, epoch);
        if !self.process.bell().is_current(question.ticket)
            || shared.as_ref().is_some_and(|latest| latest.inquiry > question.inquiry)
        {
            // The question has been overtaken, and this thread is about to get the next.
            return;
        }
        shared.take_if(|latest| (latest.inquiry, latest.spell, latest.epoch) != round);
        let first =
            || WaitReport { inquiry: question.inquiry, spell, epoch, ..WaitReport::default() };
        let report = shared.get_or_insert_with(first);
        report.reporters += 1;
        report.pending_io = report.pending_io.max(question.pending_io);
        report.waits.push(wait);
        let waiting: Vec<_> = report.waits.iter().map(|wait| wait.stack.thread).collect();
        report.other_threads = other_threads::survey(&waiting);
        report.threads_may_call =
            [&THREADS_MAY_CALL, &THREADS_MAY_CALL_MPI].iter().any(|it| it.load(Ordering::Relaxed));
        report.uncertain =
            unseen || report.threads_may_call && report.other_threads == OtherThreads::Active;
        crate::dynamic::connections::describe(self.process, report);
        if self.is_unobserved() {
            self.judge_alone(report);
        }
        if !self.is_unobserved() || !report.connected.is_empty() {
            crate::stdio::flush();
            self.process.block().statement(self.process.rank()).publish(report);
            wake_launcher(self.process);
        }
    }

    /// The last rank to fall asleep tells the launcher, which spares the job the wait for its next look.
    pub fn wake_launcher_if_last(&self) {
        let is_quiet =
            |cell: &pmrt_job::RankCell| cell.door.bell.is_armed() || cell.phase() == Phase::Left;
        if self.answered.is_none()
            && !self.is_unobserved()
            && self.process.cells().iter().all(is_quiet)
        {
            wake_launcher(self.process);
        }
    }

    fn is_unobserved(&self) -> bool {
        self.process.is_singleton()
    }

    /// The two verdicts that let a job go on.
    fn judge_alone(&self, report: &WaitReport) {
        let block = self.process.block();
        let in_pm_wait = |wait: &Wait| matches!(wait.needs[..], [Need::ChannelMessage { .. }]);
        if report.waits.iter().any(|wait| wait.lacks_credit) {
            block.announcements().order_relief();
        } else if report.waits.iter().all(in_pm_wait)
            && !report.uncertain
            && report.other_threads == OtherThreads::None
            && report.pending_io == 0
            && block.unread().iter().all(|&count| count == 0)
        {
            block.announcements().announce_termination();
        } else {
            return;
        }
        block.rouse_all();
    }
}

impl Drop for Rest<'_> {
    fn drop(&mut self) {
        self.process.cell().wait_state.get_up();
    }
}

pub(crate) fn wake_launcher(process: &Process) {
    if let Ok(launcher @ 1..) = i32::try_from(process.block().maker())
        && !process.is_singleton()
    {
        // SAFETY: the call takes no pointer.
        unsafe { libc::kill(launcher, SUMMONS) };
    }
}
