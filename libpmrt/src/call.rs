//! One call from C: what its arguments and its body share, and the boundary that it returns through.
//!
//! A panic stops here and becomes `MPI_ERR_INTERN`. Error handlers run outside that guard, so that
//! one written in C++ can throw.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use pmrt_mpi::{Error, Result, check, error};

use crate::abi::{Face, Handle, Kind, Word};
use crate::args::Arg;
use crate::raise;

/// Whether the world model or a session is initialized.
pub static RUNNING: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn is_running() -> bool {
    RUNNING.load(Ordering::Relaxed)
}

/// What an entry point knows of itself.
#[derive(Clone, Copy)]
pub struct Entry {
    pub face: Face,
    pub large: bool,
    pub anytime: bool,
    /// The address to which a collective call returns, or 0.
    pub site: usize,
}

/// What a failing call does, if not to raise its error's class.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// Raise this code and return success.
    Signal(i32),
    /// Return this code and raise nothing.
    Return(i32),
}

pub struct Call {
    /// As the user wrote it: `MPI_Ibcast_c`.
    pub name: &'static str,
    pub face: Face,
    /// Whether this is the large-count twin.
    pub large: bool,
    pub site: usize,
    /// Whether it runs under `--check`. The calls that must be fast know that they do not.
    pub is_checked: bool,
    context: Cell<Handle>,
    peers: Cell<u32>,
    failure: Cell<Option<Failure>>,
}

type Glue = fn(&Call, &[Word]) -> Result<()>;

impl Call {
    #[inline(always)]
    fn new(name: &'static str, Entry { face, large, site, .. }: Entry) -> Call {
        let (context, peers) = (Cell::new(Handle::INVALID), Cell::new(u32::MAX));
        Call {
            name,
            face,
            large,
            site,
            is_checked: false,
            context,
            peers,
            failure: Cell::new(None),
        }
    }

    /// For the glue, which alone knows that `word` is what `kind` and the shape say.
    #[inline(always)]
    pub fn arg<S>(&self, name: &'static str, kind: Kind, word: Word) -> Arg<'_, S> {
        Arg::new(self, name, kind, word)
    }

    /// The object whose error handler a failure goes to.
    #[inline(always)]
    pub fn context(&self) -> Handle {
        self.context.get()
    }

    /// Sends a failure to the error handler of this object, or to this error handler, rather than
    /// to that of the first communicator, window, file or session among the arguments.
    #[inline(always)]
    pub fn raise_on(&self, handle: Handle) {
        self.context.set(handle);
    }

    /// How many ranks the arguments `dest`, `source` and `root` can name.
    #[inline(always)]
    pub fn peers(&self) -> usize {
        self.peers.get() as usize
    }

    #[inline(always)]
    pub fn set_peers(&self, peers: usize) {
        self.peers.set(peers as u32);
    }

    /// An error that makes the call fail in a way of its own. `cause` is for the fatal message.
    #[cold]
    pub fn fail(&self, failure: Failure, cause: &str) -> Error {
        self.failure.set(Some(failure));
        error!(Other, "{cause}")
    }

    pub fn take_failure(&self) -> Option<Failure> {
        self.failure.take()
    }
}

#[inline(never)]
pub fn enter(name: &'static str, entry: Entry, words: &[Word], glue: Glue) -> i32 {
    // What may be called at any time, by any thread, touches no buffer.
    let is_checked = check::is_on() && !entry.anytime && !pmrt_runtime::Process::is_forked();
    let call = Call { is_checked, ..Call::new(name, entry) };
    let guarded = || {
        admit(entry)?;
        let _visit = is_checked.then(|| check::Visit::begin(name));
        glue(&call, words)
    };
    match catch_unwind(AssertUnwindSafe(guarded)) {
        Ok(Ok(())) => 0,
        Ok(Err(error)) => raise::raise(&call, error),
        Err(panic) => raise::raise(&call, internal(panic)),
    }
}

/// [`enter`] for the calls that must be fast. The compiler keeps a guarded closure out of line, so
/// `describe` makes the constants inside it, where they fold and the `Call` stays in registers.
#[inline(always)]
pub fn enter_inline<const ARITY: usize>(
    describe: impl Fn() -> (&'static str, Entry, [Word; ARITY]) + Copy,
    glue: impl FnOnce(&Call, &[Word]) -> Result<()>,
    shared_glue: Glue,
) -> i32 {
    if check::is_on() {
        let (name, entry, words) = describe();
        return enter(name, entry, &words, shared_glue);
    }
    let guarded = AssertUnwindSafe(
        #[inline(always)]
        move || {
            let (name, entry, words) = describe();
            let call = Call::new(name, entry);
            let error = match admit(entry) {
                Ok(()) => glue(&call, &words).err()?,
                Err(error) => error,
            };
            Some(Box::new((call.context.get(), call.failure.get(), error)))
        },
    );
    let (context, failure, error) = match catch_unwind(guarded) {
        Ok(None) => return 0,
        Ok(Some(failed)) => *failed,
        Err(panic) => (Handle::INVALID, None, internal(panic)),
    };
    let (name, entry, _) = describe();
    raise::raise(
        &Call { context: context.into(), failure: failure.into(), ..Call::new(name, entry) },
        error,
    )
}

#[inline(always)]
fn admit(entry: Entry) -> Result<()> {
    if entry.anytime || RUNNING.load(Ordering::Relaxed) { Ok(()) } else { Err(not_running()) }
}

/// The whole of a function that is not built.
#[cold]
#[inline(never)]
pub fn missing(name: &'static str, entry: Entry, context: Option<(Kind, Word)>) -> i32 {
    let call = Call::new(name, entry);
    if let Some((kind, word)) = context {
        call.raise_on(Handle::decode(entry.face, kind, word));
    }
    raise::raise(&call, error!(UnsupportedOperation, "pmrt does not have this function"))
}

#[cold]
fn not_running() -> Error {
    error!(Other, "called before MPI_Init or after MPI_Finalize")
}

#[cold]
fn internal(panic: Box<dyn Any + Send>) -> Error {
    if pmrt_runtime::Process::is_forked() {
        return error!(
            Other,
            "called in a child that a rank has forked, which is no part of the job"
        );
    }
    if let Some(&pmrt_datatype::OutOfMemory(bytes)) = panic.downcast_ref() {
        return crate::memory::exhausted(bytes);
    }
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let text = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
    error!(Intern, "a fault in pmrt: {text}")
}
