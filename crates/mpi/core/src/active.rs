//! Active messages: a few bytes for a handler in another process, which runs it without a receive.
//!
//! Between two processes they keep their order, and sending one never blocks. Handlers run with the
//! engine locked, on whichever thread makes progress: they must be brief, and may reach the engine
//! only through the [`Sender`] that they are given. Waking a task is allowed.

use crate::engine::wire::Head;
use crate::engine::{Engine, Goal, engine};
use crate::{Result, error, runtime};
use once_cell::sync::OnceCell;
use pmrt_transport::Endpoint;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// How long the application has to stay out of the engine before the progress thread takes over.
const ABSENCE: Duration = Duration::from_micros(500);

pub trait Handler: Send + Sync {
    /// `message` is aligned to a cache line.
    fn handle(&self, from: Endpoint, message: &[u8], replies: &mut Sender<'_>);

    /// A process has failed, or a communicator has been revoked: some answers may never come.
    fn give_up(&self) {}
}

/// Names a handler in the process that registered it. None is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HandlerId(pub u64);

pub struct Sender<'a>(&'a mut Engine);

impl Sender<'_> {
    pub(crate) fn new(engine: &mut Engine) -> Sender<'_> {
        Sender(engine)
    }

    /// Sends both parts as one message, of at most 32 KiB within a host and 64 KiB beyond. If there is no
    /// room it is queued, without a bound. One that `can_wait` may do so until the engine next runs.
    pub fn send(&mut self, to: Endpoint, handler: HandlerId, parts: [&[u8]; 2], can_wait: bool) {
        self.0.post_active(to, Head::Active { handler: handler.0 }, parts, can_wait);
    }
}

/// Runs `action` with the engine locked, and so with no handler running.
pub fn with_sender<T>(action: impl FnOnce(&mut Sender<'_>) -> T) -> T {
    action(&mut Sender(&mut engine()))
}

impl HandlerId {
    pub fn unused() -> HandlerId {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        HandlerId(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// From now on `handler` gets this id's messages, also while the application computes.
    pub fn register(self, handler: Arc<dyn Handler>) -> Result<()> {
        static THREAD: OnceCell<std::thread::Thread> = OnceCell::new();
        engine().share();
        let start = || {
            pmrt_runtime::thread::spawn_quiet("pmrt-progress", serve)
                .map(|handle| handle.thread().clone())
        };
        let thread = THREAD.get_or_try_init(start).map_err(|cause| {
            error!(NoMem, "cannot start a thread: {}", pmrt_base::limits::named(cause))
        })?;
        engine().handlers.insert(self.0, handler);
        thread.unpark();
        Ok(())
    }

    /// Messages that still come are dropped.
    pub fn unregister(self) {
        let handler = engine().handlers.remove(&self.0);
        drop(handler);
    }
}

/// The progress thread. It serves the engine while there are handlers and the application does not,
/// and never polls a task, so it runs no user callback.
fn serve() {
    let process = runtime::process();
    loop {
        let mut polls = engine().polls;
        std::thread::sleep(ABSENCE);
        if engine().handlers.is_empty() {
            std::thread::park();
        }
        process.stand_in(|| {
            let mut engine = engine();
            if engine.polls != polls || engine.handlers.is_empty() {
                return pmrt_runtime::Progress::Done;
            }
            let moved = engine.progress(Goal::Everything);
            polls = engine.polls;
            crate::progress::moved_if(moved)
        });
    }
}
