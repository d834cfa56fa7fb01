//! The debugger's side on one host of a job: a thread of pmrun or of a deputy.
//!
//! It runs a gdb for each rank and passes lines to and from the prompt, which does all the thinking.
//! Since the gdbs are not the prompt's children, they let go of the job in good order however the
//! prompt ends. A process serves one job, so it has one backend, which starts with its first visitor.

mod door;
mod gdb;
mod ranks;
mod session;
mod work;

use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc::{self, Sender};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use nix::unistd::Pid;
use pmrt_debugger::Ranks;
use pmrt_job::debug::{Duty, Halt};
use pmrt_job::memory::Segment;
use pmrt_job::{JobBlock, JobId};
use pmrt_sched::tree::HostId;

use super::protocol::{self, Parcel, Reply, Request};
pub use ranks::must_be_held_at_exec;
use work::Backend;

static POSTING: Mutex<Option<Posting>> = Mutex::new(None);
static EVENTS: OnceLock<Sender<Event>> = OnceLock::new();
static NOTICES: Mutex<Notices> = Mutex::new(Notices {
    outgoing: Vec::new(),
    status: Status {
        is_in_session: false,
        is_held: false,
        resumptions: 0,
        has_detached: false,
        crash: None,
    },
});

/// What the backend has to know of its job.
pub struct Terms {
    pub starts_held: bool,
    /// Those that the keeper stops, since no library of ours will.
    pub held_at_exec: Ranks,
    /// There is a time limit, so it matters whether somebody else's debugger holds a rank.
    pub is_timed: bool,
}

struct Posting {
    terms: Terms,
    block: Segment,
    keeper: u32,
}

/// What pmrun has to know of the debugger.
#[derive(Clone, Copy)]
pub struct Status {
    pub is_in_session: bool,
    /// A debugger holds the job, be it ours or another.
    pub is_held: bool,
    /// How often a debugger has let the job go on.
    pub resumptions: u64,
    /// The prompt that pmrun has started has left the job to itself.
    pub has_detached: bool,
    /// The first rank that waits with a fatal signal.
    pub crash: Option<(usize, u8)>,
}

struct Notices {
    outgoing: Vec<(HostId, Parcel)>,
    status: Status,
}

enum Event {
    Halted(Halt, u32, UnixStream),
    /// A prompt has connected. The numbers tell its events from those of an earlier one.
    Visitor {
        number: u64,
        pid: u32,
        replies: Sender<Reply>,
    },
    Asked(u64, Request),
    HungUp(u64),
    Line(usize, Vec<u8>),
    GdbGone(usize),
    Parcel(HostId, Parcel),
    Word(Word),
}

/// From the main loop.
pub enum Word {
    Deadlock(String),
    /// No rank is to wait for a debugger any more.
    StandDown,
    /// The job is about to end, and must be free to.
    Ending,
    /// This host's ranks are being killed.
    Killing,
}

/// The socket, which has to be there before the first rank is.
pub struct Door(Option<UnixListener>);

impl Door {
    /// Anybody can take the name first. The job runs all the same.
    pub fn open() -> Door {
        Door(protocol::address(this_job()).and_then(|at| UnixListener::bind_addr(&at)).ok())
    }

    /// What to tell the ranks, if anything.
    pub fn duty(&self, at_start: bool, at_crash: bool) -> Option<Duty> {
        self.0.as_ref().filter(|_| at_start || at_crash)?;
        Some(Duty { at_start, at_crash, socket: protocol::socket_name(this_job()).ok()? })
    }

    /// It starts a thread, so call it after the keeper was forked.
    pub fn attend(self, block: &JobBlock, keeper: Pid, terms: Terms) -> std::io::Result<()> {
        let block = Segment::adopt(block.fd().try_clone_to_owned()?)?;
        let is_needed = terms.is_timed || terms.starts_held;
        *lock(&POSTING) = Some(Posting { terms, block, keeper: keeper.as_raw() as u32 });
        if is_needed {
            events();
        }
        self.0.map_or(Ok(()), |listener| spawn(move || door::receive_visitors(&listener)))
    }
}

pub fn status() -> Status {
    lock(&NOTICES).status
}

/// A backend that has never had a visitor has nothing to undo.
pub fn tell(word: Word) {
    if EVENTS.get().is_some() {
        bring(Event::Word(word));
    }
}

/// Takes a parcel from another host's backend, or from this one.
pub fn deliver(from: HostId, parcel: Parcel) {
    if parcel != Parcel::Ending || EVENTS.get().is_some() {
        bring(Event::Parcel(from, parcel));
    }
}

/// The parcels to send. The main loop is summoned when there are some.
pub fn outgoing() -> Vec<(HostId, Parcel)> {
    std::mem::take(&mut lock(&NOTICES).outgoing)
}

fn bring(event: Event) {
    let _ = events().send(event);
}

fn events() -> &'static Sender<Event> {
    EVENTS.get_or_init(|| {
        let (sender, events) = mpsc::channel();
        // Without the thread every event is dropped, and with it each visitor's connection.
        let _ = spawn(move || {
            let posting = lock(&POSTING).take();
            posting.and_then(Backend::new).into_iter().for_each(|one| one.serve(&events));
        });
        sender
    })
}

fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name("backend".into()).spawn(work).map(drop)
}

fn this_job() -> JobId {
    JobId(std::process::id())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
