//! A rank's part in global state detection: resting threads answer inquiries.
//!
//! [`pmrt_control::vigil`] has the protocol. Nothing here runs before a thread is about to sleep.

use crate::callers::Callers;
use crate::node::Node;
use parking_lot::Mutex;
use pmrt_control::Phase;
use pmrt_control::doorbell::Ticket;
use pmrt_control::testimony::{Need, Testimony, Wait};
use pmrt_control::vigil::SUMMONS;
use std::fs;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// What the threads of this process have answered to the latest inquiry.
static TESTIMONY: Mutex<Option<Testimony>> = Mutex::new(None);
static ERRANDS: AtomicUsize = AtomicUsize::new(0);
static BYSTANDER: OnceLock<&'static dyn Bystander> = OnceLock::new();
static THREADS_MAY_CALL: AtomicBool = AtomicBool::new(false);

/// The runtime's own threads are named so. They act only on what an application's thread has done.
const OWN_THREADS: &[u8] = b"pmrt-";

/// A wait of the application's, which can say what it is for.
pub trait Witness {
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
pub trait Bystander: Sync {
    /// Handles the messages that have come for it, and returns whether there were any. Whichever
    /// thread handles one stirs the rank's vigil before another can be here.
    fn catch_up(&self) -> bool;

    fn held_locks(&self) -> Vec<u32>;
}

pub fn call_as_witness(bystander: &'static dyn Bystander) {
    BYSTANDER.get_or_init(|| bystander);
}

/// Whether there was work that could end a wait, here or elsewhere.
pub(crate) fn catch_up() -> bool {
    BYSTANDER.get().is_some_and(|bystander| bystander.catch_up())
}

/// Declares that the application may call the runtime from one thread while another waits in it.
pub fn expect_threads() {
    THREADS_MAY_CALL.store(true, Ordering::Relaxed);
}

/// Work outside the runtime that will end a wait, such as a system call on another thread. While one
/// exists the job is at most idle. Drop it after its result has been made visible.
pub struct Errand(&'static Node);

impl Errand {
    pub fn begin(node: &'static Node) -> Errand {
        ERRANDS.fetch_add(1, Ordering::SeqCst);
        Errand(node)
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        ERRANDS.fetch_sub(1, Ordering::SeqCst);
        self.0.cell().vigil.stir();
        self.0.bell_of(self.0.rank()).ring();
    }
}

/// An inquiry, with what has to be read before the poll that answers it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Question {
    inquiry: u64,
    ticket: Ticket,
    errands: usize,
}

/// A thread of the application that sleeps in the runtime.
pub(crate) struct Rest<'a> {
    node: &'a Node,
    /// Inquiries up to this one were made of a rank that was busy, and their makers have given up.
    stale: u64,
    answered: Option<Question>,
    reliefs: u32,
    callers: Option<Callers>,
}

impl<'a> Rest<'a> {
    pub fn begin(node: &'a Node) -> Rest<'a> {
        let bulletin = node.block().bulletin();
        let (stale, reliefs) = (bulletin.inquiry(), bulletin.reliefs());
        node.cell().vigil.lie_down();
        Rest { node, stale, answered: None, reliefs, callers: None }
    }

    /// A rank without a launcher has to put the question to itself.
    pub fn question(&self, ticket: Ticket) -> Option<Question> {
        let inquiry = self.node.block().bulletin().inquiry();
        let question = Question { inquiry, ticket, errands: ERRANDS.load(Ordering::SeqCst) };
        let asked = inquiry != self.stale || self.is_unobserved();
        (asked && self.answered != Some(question)).then_some(question)
    }

    pub fn is_relieved(&self) -> bool {
        self.node.block().bulletin().reliefs() != self.reliefs
    }

    /// Publishes the answer. The thread has polled in vain since it got `question`.
    pub fn answer(&mut self, question: Question, witness: &mut dyn Witness) {
        self.answered = Some(question);
        let Callers { call, stack } = self.callers.get_or_insert_with(Callers::capture).clone();
        let locks = BYSTANDER.get().map_or_else(Vec::new, |bystander| bystander.held_locks());
        let mut wait = Wait { call, stack, locks, ..Wait::default() };
        let unseen = witness.describe(&mut wait);

        let mut shared = TESTIMONY.lock();
        let (spell, epoch) = (self.node.cell().vigil.pulse().spell, question.ticket.epoch());
        let round = (question.inquiry, spell, epoch);
        if !self.node.bell_of(self.node.rank()).is_current(question.ticket)
            || shared.as_ref().is_some_and(|latest| latest.inquiry > question.inquiry)
        {
            // The question has been overtaken, and this thread is about to get the next.
            return;
        }
        shared.take_if(|latest| (latest.inquiry, latest.spell, latest.epoch) != round);
        let first =
            || Testimony { inquiry: question.inquiry, spell, epoch, ..Testimony::default() };
        let testimony = shared.get_or_insert_with(first);
        testimony.witnesses += 1;
        testimony.errands = testimony.errands.max(question.errands);
        testimony.waits.push(wait);
        testimony.uncertain = unseen || has_other_threads(testimony.witnesses);
        if self.is_unobserved() {
            self.judge_alone(testimony);
        } else {
            crate::stdio::flush();
            self.node.block().statement(self.node.rank()).publish(testimony);
            self.summon();
        }
    }

    /// The last rank to fall asleep tells the launcher, which spares the job the wait for its next look.
    pub fn summon_if_last(&self) {
        let is_quiet = |cell: &pmrt_control::RankCell| {
            cell.door.bell.is_armed() || cell.phase() == Phase::Left
        };
        if self.answered.is_none()
            && !self.is_unobserved()
            && self.node.cells().iter().all(is_quiet)
        {
            self.summon();
        }
    }

    fn summon(&self) {
        if let Ok(launcher @ 1..) = i32::try_from(self.node.block().maker()) {
            // SAFETY: the call takes no pointer.
            unsafe { libc::kill(launcher, SUMMONS) };
        }
    }

    fn is_unobserved(&self) -> bool {
        self.node.size() == 1 && self.node.block().maker() == std::process::id()
    }

    /// The two verdicts that let a job go on.
    fn judge_alone(&self, testimony: &Testimony) {
        let block = self.node.block();
        let in_pm_wait = |wait: &Wait| matches!(wait.needs[..], [Need::ChannelMessage { .. }]);
        if testimony.waits.iter().any(|wait| wait.lacks_credit) {
            block.bulletin().order_relief();
        } else if testimony.waits.iter().all(in_pm_wait)
            && !testimony.uncertain
            && testimony.errands == 0
            && block.unread().iter().all(|&count| count == 0)
        {
            block.bulletin().announce_termination();
        } else {
            return;
        }
        block.rouse_all();
    }
}

impl Drop for Rest<'_> {
    fn drop(&mut self) {
        self.node.cell().vigil.get_up();
    }
}

/// Whether the application has threads that may call the runtime, beyond the `witnesses`.
fn has_other_threads(witnesses: usize) -> bool {
    let is_ours = |thread: &fs::DirEntry| {
        fs::read(thread.path().join("comm")).is_ok_and(|name| name.starts_with(OWN_THREADS))
            && thread.file_name().to_str() != Some(&std::process::id().to_string())
    };
    THREADS_MAY_CALL.load(Ordering::Relaxed)
        && fs::read_dir("/proc/self/task").map_or(true, |threads| {
            threads.filter(|thread| !thread.as_ref().is_ok_and(is_ours)).nth(witnesses).is_some()
        })
}
