//! Completing, starting, cancelling and freeing requests.
//!
//! In a list of requests `None` stands for `MPI_REQUEST_NULL`. Calls on lists only find out which
//! requests are complete; the caller then takes each outcome with [`finish`].

use crate::engine::receive::Selector;
pub use crate::engine::requests::Request;
use crate::engine::requests::{Entry, State, Work};
use crate::engine::send::SendDescriptor;
use crate::engine::sink::Sink;
use crate::engine::{Engine, engine};
use crate::envelope::Status;
use crate::progress::{look_in_engine, wait_in_engine};
use crate::task::{self, Task};
use crate::{Error, Result, check, error, failure};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

/// The user's side of a generalized request. These run with the engine unlocked.
pub trait Generalized: Send + Sync {
    fn query(&self) -> Result<Status>;
    fn free(&self) -> Result<()>;
    fn cancel(&self, complete: bool) -> Result<()>;
}

/// What a request is, if it is more than one operation that was started once.
#[derive(Clone)]
pub(crate) enum Nature {
    Send(Box<SendDescriptor>),
    Receive(Box<(Selector, Sink)>),
    /// Persistent, with `MPI_PROC_NULL` as its partner.
    Null(Status),
    Task(Arc<dyn Fn() -> Task + Send + Sync>),
    Generalized {
        callbacks: Arc<dyn Generalized>,
        /// The user has freed it, but not yet completed it.
        freed: bool,
    },
}

/// How a request ended.
#[derive(Debug)]
pub struct Completion {
    pub status: Status,
    pub error: Option<Error>,
    /// What the request was made with, to find the error handler by.
    pub owner: u64,
    /// Whether the request still exists, to be started again.
    pub persists: bool,
}

impl Completion {
    #[inline(always)]
    pub fn into_result(self) -> Result<Status> {
        self.error.map_or(Ok(self.status), Err)
    }
}

/// Which of a list's requests a call wants to see complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quorum {
    /// The first that is.
    Any,
    /// As many as are, and at least one.
    Some,
}

#[inline]
pub fn wait(request: Request) -> Result<Completion> {
    if engine().requests.find(request)?.state == State::Active {
        wait_in_engine(Some(request), |engine| {
            (!engine.requests.is_active(request) || engine.is_held_up(request)).then_some(())
        });
    }
    finish(request)
}

#[inline]
pub fn test(request: Request) -> Result<Option<Completion>> {
    if test_all(1, |_| Some(request))? { finish(request).map(Some) } else { Ok(None) }
}

/// Waits until none of the `count` requests that `at` gives is active.
#[inline(always)]
pub fn wait_all(count: usize, at: impl Fn(usize) -> Option<Request>) -> Result<()> {
    let Some(mut next) = first_active(&mut engine(), count, &at)? else { return Ok(()) };
    let goal = if next + 1 == count { at(next) } else { None };
    wait_in_engine(goal, |engine| {
        while next < count && !at(next).is_some_and(|request| engine.requests.is_active(request)) {
            next += 1;
        }
        (next == count || is_any_held_up(engine, next..count, &at)).then_some(())
    });
    Ok(())
}

/// Whether none of the requests is active.
#[inline]
pub fn test_all(count: usize, at: impl Fn(usize) -> Option<Request>) -> Result<bool> {
    let look = |engine: &mut Engine| match first_active(engine, count, &at) {
        Ok(Some(first)) if !is_any_held_up(engine, first..count, &at) => None,
        settled => Some(settled),
    };
    Ok(look_in_engine(look).transpose()?.is_some())
}

/// Waits until a request is complete, and tells `found` the places of those that `quorum` asks for.
/// Returns how many they are, or `None` if there is nothing to wait for. `found` must not call MPI.
pub fn wait_some(
    quorum: Quorum,
    count: usize,
    at: impl Fn(usize) -> Option<Request>,
    mut found: impl FnMut(usize),
) -> Result<Option<usize>> {
    let mut look = |engine: &mut Engine| survey(engine, quorum, count, &at, &mut found);
    let settled = look(&mut engine());
    settled.unwrap_or_else(|| wait_in_engine(None, look))
}

/// Like [`wait_some`], but it may find 0.
pub fn test_some(
    quorum: Quorum,
    count: usize,
    at: impl Fn(usize) -> Option<Request>,
    mut found: impl FnMut(usize),
) -> Result<Option<usize>> {
    look_in_engine(|engine| survey(engine, quorum, count, &at, &mut found)).unwrap_or(Ok(Some(0)))
}

/// [`finish`] for the usual requests, which were started once and have succeeded: it tells `report`
/// their places and statuses. It stops at any other, and returns how many it has finished.
#[inline(always)]
pub fn finish_plain(
    count: usize,
    at: impl Fn(usize) -> Option<Request>,
    mut report: impl FnMut(usize, &Status),
) -> usize {
    if check::is_on() {
        return 0;
    }
    let mut engine = engine();
    for place in 0..count {
        let Some(request) = at(place) else { return place };
        match engine.requests.get(request) {
            Some(Entry { state: State::Complete, error: None, nature: None, status, .. }) => {
                report(place, status)
            }
            _ => return place,
        }
        engine.requests.close(request);
    }
    count
}

/// Takes the outcome of a request that is not active, and frees it unless it is persistent.
#[inline]
pub fn finish(request: Request) -> Result<Completion> {
    let mut engine = engine();
    let entry = engine.requests.find(request)?;
    if entry.state == State::Active {
        return Ok(still_pending(&mut engine, request));
    }
    if check::is_on() {
        check::requests::finish(request);
    }
    let status = if entry.state == State::Complete { entry.status } else { Status::EMPTY };
    let completion =
        Completion { status, error: entry.error.take(), owner: entry.owner, persists: false };
    match &entry.nature {
        None => engine.requests.close(request),
        Some(Nature::Generalized { .. }) => {
            drop(engine);
            return finish_generalized(request);
        }
        Some(_) => {
            entry.state = State::Inactive;
            return Ok(Completion { persists: true, ..completion });
        }
    }
    Ok(completion)
}

/// The outcome of a request that is not active, which stays as it is.
pub fn inspect(request: Request) -> Result<Completion> {
    let mut engine = engine();
    let entry = engine.requests.find(request)?;
    if entry.state == State::Active && failure::has_struck() {
        return Ok(still_pending(&mut engine, request));
    }
    let status = if entry.state == State::Complete { entry.status } else { Status::EMPTY };
    let mut completion =
        Completion { status, error: entry.error.clone(), owner: entry.owner, persists: true };
    if check::is_on() {
        check::requests::release_buffers(request);
    }
    if let Some(Nature::Generalized { callbacks, .. }) = &entry.nature {
        let callbacks = callbacks.clone();
        drop(engine);
        match callbacks.query() {
            Ok(status) => completion.status = status,
            Err(error) => completion.error = Some(error),
        }
    }
    Ok(completion)
}

/// What the request was made with.
pub fn owner(request: Request) -> Result<u64> {
    Ok(engine().requests.find(request)?.owner)
}

/// Starts a persistent request.
pub fn start(request: Request) -> Result<()> {
    let mut engine = engine();
    let entry = engine.requests.find(request)?;
    let nature = match (&entry.nature, entry.state) {
        (Some(nature), State::Inactive) => nature,
        (None | Some(Nature::Generalized { .. }), _) => {
            return Err(error!(Request, "the request is not persistent"));
        }
        _ => return Err(error!(Request, "the request was started before and not completed since")),
    };
    entry.state = State::Active;
    if check::is_on() {
        check::requests::start(request);
        if let Nature::Receive(receive) = nature {
            check::messages::post(request, receive.0.pattern);
        }
    }
    match nature {
        Nature::Send(send) => {
            let send = SendDescriptor::clone(send);
            engine.start_send(request, send);
        }
        Nature::Receive(receive) => {
            let (selector, sink) = (**receive).clone();
            engine.start_receive(request, selector, sink);
        }
        &Nature::Null(status) => engine.requests.complete(request, status, None),
        Nature::Task(start) => {
            let start = start.clone();
            drop(engine);
            task::begin(request, start());
        }
        Nature::Generalized { .. } => unreachable!("it is never inactive"),
    }
    Ok(())
}

/// Tries to take a request back. It still has to be completed, and its status then says whether this
/// worked. Only sends, receives and generalized requests can be taken back.
pub fn cancel(request: Request) -> Result<()> {
    let mut engine = engine();
    let entry = engine.requests.find(request)?;
    if let Some(Nature::Generalized { callbacks, .. }) = &entry.nature {
        let (callbacks, complete) = (callbacks.clone(), entry.state == State::Complete);
        drop(engine);
        return callbacks.cancel(complete);
    }
    engine.cancel(request);
    Ok(())
}

/// Gives up a request. An operation that is under way goes on.
pub fn free(request: Request) -> Result<()> {
    let mut engine = engine();
    let entry = engine.requests.find(request)?;
    let active = entry.state == State::Active;
    if let (true, Some(Nature::Generalized { freed, .. })) = (active, &mut entry.nature) {
        *freed = true;
        return Ok(());
    }
    if check::is_on() {
        check::requests::forget(request);
    }
    let nature = entry.nature.take();
    (entry.detached, entry.error, entry.watcher) = (true, None, None);
    if !active {
        engine.requests.close(request);
    }
    drop(engine);
    if let Some(Nature::Generalized { callbacks, .. }) = nature { callbacks.free() } else { Ok(()) }
}

/// Takes back a send or a receive or, if it is too late for that, waits for it. Afterwards its buffer
/// is no longer touched.
#[cold]
pub(crate) fn abandon(request: Request) {
    engine().cancel(request);
    wait_in_engine(Some(request), |engine| engine.is_settled(request).then_some(()));
    let _ = free(request);
}

/// A request that is complete from the start.
#[inline]
pub fn completed(owner: u64, status: Status) -> Result<Request> {
    engine().requests.open_complete(owner, status)
}

/// A request that the user will end with [`complete_generalized`].
pub fn generalized(owner: u64, callbacks: Arc<dyn Generalized>) -> Result<Request> {
    let mut engine = engine();
    let request = engine.requests.open(owner)?;
    engine.requests.entry(request).nature = Some(Nature::Generalized { callbacks, freed: false });
    Ok(request)
}

pub fn complete_generalized(request: Request) -> Result<()> {
    let mut engine = engine();
    let entry = engine.requests.find(request)?;
    let (State::Active, &Some(Nature::Generalized { freed, .. })) = (entry.state, &entry.nature)
    else {
        return Err(error!(
            Request,
            "the request is not a generalized one that is still incomplete"
        ));
    };
    engine.requests.complete(request, Status::EMPTY, None);
    drop(engine);
    if freed { free(request) } else { Ok(()) }
}

pub(crate) fn persistent(owner: u64, nature: Nature) -> Result<Request> {
    let mut engine = engine();
    let request = engine.requests.open(owner)?;
    let entry = engine.requests.entry(request);
    (entry.state, entry.nature, entry.work) = (State::Inactive, Some(nature), Work::None);
    Ok(request)
}

/// Awaiting a request finishes it.
impl Future for Request {
    type Output = Result<Status>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<Status>> {
        let mut engine = engine();
        if engine.requests.is_active(*self) {
            if !task::is_blocking(context.waker()) {
                engine.requests.entry(*self).watcher = Some(context.waker().clone());
            }
            return Poll::Pending;
        }
        drop(engine);
        Poll::Ready(finish(*self)?.into_result())
    }
}

#[inline(always)]
fn is_any_held_up(
    engine: &mut Engine,
    places: std::ops::Range<usize>,
    at: impl Fn(usize) -> Option<Request>,
) -> bool {
    failure::has_struck() && places.filter_map(at).any(|request| engine.is_held_up(request))
}

/// A wait has ended because a failure holds up this request, or another of its list.
#[cold]
fn still_pending(engine: &mut Engine, request: Request) -> Completion {
    assert!(failure::has_struck(), "two threads complete one request");
    let pending = || error!(Pending, "the request is neither complete nor has it failed");
    let error = Some(engine.hold_up(request).unwrap_or_else(pending));
    let owner = engine.requests.entry(request).owner;
    Completion { status: Status::EMPTY, error, owner, persists: true }
}

#[cold]
fn finish_generalized(request: Request) -> Result<Completion> {
    let completion = inspect(request)?;
    let freed = free(request);
    Ok(Completion { error: completion.error.or(freed.err()), persists: false, ..completion })
}

/// Checks all requests of a list.
#[inline(always)]
fn first_active(
    engine: &mut Engine,
    count: usize,
    at: impl Fn(usize) -> Option<Request>,
) -> Result<Option<usize>> {
    let mut first = None;
    for place in (0..count).rev() {
        if let Some(request) = at(place)
            && engine.requests.find(request)?.state == State::Active
        {
            first = Some(place);
        }
    }
    Ok(first)
}

/// The answer of `wait_some`, or `None` if it has to wait.
fn survey(
    engine: &mut Engine,
    quorum: Quorum,
    count: usize,
    at: impl Fn(usize) -> Option<Request>,
    mut found: impl FnMut(usize),
) -> Option<Result<Option<usize>>> {
    let (mut complete, mut any_active) = (0, false);
    for (place, request) in (0..count).filter_map(|place| Some((place, at(place)?))) {
        match engine.requests.find(request).map(|entry| entry.state) {
            Err(error) => return Some(Err(error)),
            Ok(state) if state == State::Complete || engine.is_held_up(request) => {
                found(place);
                complete += 1;
                if quorum == Quorum::Any {
                    break;
                }
            }
            Ok(state) => any_active |= state == State::Active,
        }
    }
    (complete > 0 || !any_active).then_some(Ok(Some(complete).filter(|&complete| complete > 0)))
}
