//! Operations of many steps are futures. One can be run to its end in the calling thread, or become
//! a request that advances whenever a thread of the application is inside MPI.
//!
//! Futures are polled and dropped with the engine unlocked, so they may call the user. Their wakers
//! are ordinary ones, which any thread may use at any time.

use crate::engine::engine;
use crate::engine::requests::{Request, State, Work};
use crate::envelope::Status;
use crate::request::{self, Nature};
use crate::{Result, progress, runtime};
use parking_lot::Mutex;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

pub type Task = Pin<Box<dyn Future<Output = Result<Status>> + Send>>;

static WOKEN: Mutex<Vec<Request>> = Mutex::new(Vec::new());
static ANY_WOKEN: AtomicBool = AtomicBool::new(false);

/// Runs `future` to its end. It is polled whenever the thread looks for news, and needs no waking.
#[inline]
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    block_on_memory(future, || false)
}

/// [`block_on`], for a future that also works in shared memory: see [`progress::work_until`].
#[inline(always)]
pub(crate) fn block_on_memory<T>(
    future: impl Future<Output = T>,
    has_moved: impl Fn() -> bool,
) -> T {
    let (mut future, waker) = (pin!(future), waker_for(None));
    let look = || match future.as_mut().poll(&mut Context::from_waker(&waker)) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    };
    progress::work_until(look, has_moved)
}

/// Starts `future` as a request. `owner` comes back with its completion.
pub fn spawn(
    owner: u64,
    future: impl Future<Output = Result<Status>> + Send + 'static,
) -> Result<Request> {
    let request = engine().requests.open(owner)?;
    begin(request, Box::pin(future));
    Ok(request)
}

/// A persistent request that runs a new future from `start` each time that it is started.
pub fn persistent(owner: u64, start: impl Fn() -> Task + Send + Sync + 'static) -> Result<Request> {
    request::persistent(owner, Nature::Task(Arc::new(start)))
}

/// Makes `task` the work of an active request, and takes its first steps.
pub(crate) fn begin(request: Request, task: Task) {
    engine().requests.entry(request).work = Work::Task(Some(task), false);
    run(request);
}

/// Whether `waker` belongs to [`block_on`], and so need not be kept.
#[inline]
pub(crate) fn is_blocking(waker: &Waker) -> bool {
    waker.data().is_null() && std::ptr::eq(waker.vtable(), &WAKER)
}

#[inline(always)]
pub(crate) fn any_woken() -> bool {
    ANY_WOKEN.load(Ordering::Relaxed)
}

/// Polls the tasks that were woken. Returns whether there were any.
#[inline(always)]
pub(crate) fn run_woken() -> bool {
    #[inline(never)]
    fn run_all() {
        let woken = {
            let mut woken = WOKEN.lock();
            ANY_WOKEN.store(false, Ordering::Relaxed);
            std::mem::take(&mut *woken)
        };
        woken.into_iter().for_each(run);
    }
    let any = any_woken();
    if any {
        run_all();
    }
    any
}

fn run(request: Request) {
    let Some(mut task) = check_out(request) else { return };
    let waker = waker_for(Some(request));
    loop {
        if let Poll::Ready(outcome) = task.as_mut().poll(&mut Context::from_waker(&waker)) {
            drop(task);
            let status = *outcome.as_ref().unwrap_or(&Status::EMPTY);
            return engine().requests.complete(request, status, outcome.err());
        }
        let mut engine = engine();
        let entry = engine.requests.entry(request);
        let (State::Active, Work::Task(home, woken)) = (entry.state, &mut entry.work) else {
            unreachable!("only its poller ends a task")
        };
        if !std::mem::take(woken) {
            return *home = Some(task);
        }
    }
}

/// Takes a task for polling, or tells the thread that has it to poll once more.
fn check_out(request: Request) -> Option<Task> {
    let mut engine = engine();
    if !engine.requests.is_active(request) {
        return None;
    }
    let Work::Task(home, woken) = &mut engine.requests.entry(request).work else { return None };
    *woken = home.is_none();
    home.take()
}

static WAKER: RawWakerVTable =
    RawWakerVTable::new(|data| RawWaker::new(data, &WAKER), wake, wake, |_| ());

#[inline]
fn waker_for(request: Option<Request>) -> Waker {
    let data = std::ptr::without_provenance(request.map_or(0, Request::to_bits) as usize);
    // SAFETY: the data is only a number, and the table's functions are safe for any.
    unsafe { Waker::new(data, &WAKER) }
}

fn wake(data: *const ()) {
    if let Some(request) = Request::from_bits(data.addr() as u32) {
        let mut woken = WOKEN.lock();
        woken.push(request);
        ANY_WOKEN.store(true, Ordering::Relaxed);
    }
    progress::wake(runtime::process().endpoint());
}
