//! What happens around every call.
//!
//! Only a thread's outermost call is recorded. So it counts once whether it comes by `MPI_`, by
//! `PMPI_` or by both in turn, and the calls that an MPI makes to itself do not count at all.

use std::cell::Cell;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::entry::Frame;
use crate::function::{FUNCTIONS, Function, Role};
use crate::mpi::partners::RequestRoom;
use crate::mpi::{self, StatusRoom};
use crate::record::Call;
use crate::session::{self, Session};

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Ends the outermost call, also when an error handler throws.
struct Outermost<'a>(&'a Cell<bool>);

impl Drop for Outermost<'_> {
    fn drop(&mut self) {
        self.0.set(false);
    }
}

pub extern "C-unwind" fn intercept(frame: &mut Frame, slot: u32) -> c_int {
    let index = slot as usize / 2;
    let function = &FUNCTIONS[index];
    let Some(target) = mpi::target(slot as usize) else { return mpi::absent(function.name) };
    // SAFETY: `target` is the real function of this slot.
    let forward = |frame: &Frame| unsafe { frame.forward(target, function.arity) };
    if matches!(function.role, Role::FreeType | Role::FreePeers) {
        mpi::forget_handles();
    }
    INSIDE.with(|inside| {
        if inside.replace(true) {
            // An error handler may abort.
            if let (Role::Abort, Some(session)) = (function.role, session::current()) {
                shielded(|| session.abort(frame.int(1)));
            }
            return forward(frame);
        }
        let _outermost = Outermost(inside);
        let forward = |frame: &Frame| crate::feed::around(index, function, frame, forward);
        match (function.role, session::current()) {
            (Role::Init, _) => {
                let code = forward(frame);
                if code == mpi::SUCCESS {
                    shielded(mpi::unbind_absent_functions);
                    shielded(session::begin);
                    shielded(crate::feed::begin);
                    shielded(|| session::current().iter().for_each(|session| session.control(1)));
                }
                return code;
            }
            (_, None) | (Role::FreeType, _) => {}
            (Role::Finalize, Some(session)) => shielded(|| session.finalize()),
            (Role::Abort, Some(session)) => shielded(|| session.abort(frame.int(1))),
            (Role::Pcontrol, Some(session)) => shielded(|| session.control(frame.int(0))),
            (_, Some(session)) => {
                let thread = std::ptr::from_ref(inside).addr();
                return measure(session, index, function, frame, thread, forward);
            }
        }
        forward(frame)
    })
}

#[inline]
fn measure(
    session: &Session,
    index: usize,
    function: &'static Function,
    frame: &mut Frame,
    thread: usize,
    forward: impl Fn(&Frame) -> c_int,
) -> c_int {
    let mut status = StatusRoom::uninit();
    let last = function.arity.saturating_sub(1);
    match function.role {
        Role::Receive if frame.word(last) == session.mpi.abi.status_ignore => {
            frame.set(last, status.as_mut_ptr().expose_provenance());
        }
        Role::FreeRequest => shielded(|| session.forget_request(frame)),
        _ => {}
    }
    let mut room = RequestRoom::uninit();
    let requests = session.mpi.awaited(function, frame, &mut room);
    let start = session.clock.now();
    session.unfinished.begin(index, start);
    let code = forward(frame);
    let end = session.clock.now();
    let succeeded = code == mpi::SUCCESS;
    let call = Call { index, function, frame, requests, succeeded, start, end, thread };
    shielded(|| session.record(&call));
    code
}

/// A fault of the profiler costs its message, and not the job.
#[inline]
pub fn shielded(work: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(work));
}
