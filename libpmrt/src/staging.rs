//! Collectives that work on a copy of the user's buffer, as Fortran's do for an array section.
//!
//! The request itself moves the data, so it may be started and completed in any language.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use pmrt_mpi::{Request, Result, request, task};

/// Set in the handle of every request.
const REQUEST_BIT: u32 = 1 << 31;

#[repr(C)]
enum Step {
    /// A persistent request is about to start.
    Starting,
    Completed,
    /// The last step.
    Freed,
}

type Hook = unsafe extern "C" fn(*mut c_void, Step);

struct Copies {
    hook: Hook,
    state: *mut c_void,
}

// SAFETY: the caller of `pmrt_stage_request` lets any thread take a step, and a request takes one
// at a time.
unsafe impl Send for Copies {}
// SAFETY: as for `Send`.
unsafe impl Sync for Copies {}

impl Copies {
    fn take(&self, step: Step) {
        // SAFETY: the caller of `pmrt_stage_request` gave the two together for this.
        unsafe { (self.hook)(self.state, step) }
    }
}

/// A persistent collective, and the copies that it works on.
struct Persistent(Request, Copies);

impl Drop for Persistent {
    fn drop(&mut self) {
        // Nobody else knows the request, so it is there.
        let _ = request::free(self.0);
        self.1.take(Step::Freed);
    }
}

fn once(collective: Request, copies: Copies) -> Result<Request> {
    task::spawn(request::owner(collective)?, async move {
        let outcome = collective.await;
        copies.take(Step::Completed);
        copies.take(Step::Freed);
        outcome
    })
}

fn at_each_start(collective: Request, copies: Copies) -> Result<Request> {
    let shared = Arc::new(Persistent(collective, copies));
    task::persistent(request::owner(collective)?, move || {
        let shared = shared.clone();
        Box::pin(async move {
            let Persistent(collective, copies) = &*shared;
            copies.take(Step::Starting);
            request::start(*collective)?;
            let outcome = (*collective).await;
            copies.take(Step::Completed);
            outcome
        })
    })
}

/// Replaces a collective's request, which has just been made, with one that also calls `hook` at
/// each [`Step`]. If it returns false, the request is gone.
///
/// # Safety
/// `handle` must point to a request of MPICH's ABI, and `hook` must accept `state` in any thread
/// until the last step.
#[unsafe(no_mangle)]
unsafe extern "C" fn pmrt_stage_request(
    handle: &mut u32,
    persistent: bool,
    hook: Hook,
    state: *mut c_void,
) -> bool {
    let Some(collective) = Request::from_bits(*handle & !REQUEST_BIT) else { return false };
    let stage = if persistent { at_each_start } else { once };
    let staged = catch_unwind(AssertUnwindSafe(|| stage(collective, Copies { hook, state })));
    let Ok(Ok(staged)) = staged else { return false };
    *handle = staged.to_bits() | REQUEST_BIT;
    true
}
