//! Starting and ending MPI in this process. The world model and each session count as one user; the
//! engine is made for the first, and stays for any that come later.

use crate::board::Board;
use crate::comm::{Comm, Reservation};
use crate::engine::{self, Engine};
use crate::group::Group;
use crate::{Result, check, error, failure, inquiry, progress, task};
use once_cell::sync::OnceCell;
use pmrt_job::Api;
use pmrt_runtime::Process;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

struct Predefined {
    world: Arc<Comm>,
    alone: Arc<Comm>,
    /// The world once more, for `MPI_Finalize`. No program can revoke it.
    farewell: Arc<Comm>,
}

static PREDEFINED: OnceCell<Predefined> = OnceCell::new();
static USERS: AtomicUsize = AtomicUsize::new(0);

/// `concurrent` says whether threads will call at the same time. It cannot be taken back. Two users
/// may be on different threads, whatever each was promised.
pub fn initialize(concurrent: bool) -> Result<()> {
    let process = Process::join(Api::Mpi).map_err(|cause| error!(Other, "{cause}"))?;
    PREDEFINED.get_or_try_init(|| start(process)).inspect_err(|_| process.leave(Api::Mpi))?;
    if USERS.fetch_add(1, Ordering::AcqRel) > 0 || concurrent {
        pmrt_runtime::reporter::expect_threads_in_mpi(true);
        Engine::admit_threads();
    }
    Ok(())
}

/// Ends one use, once nothing is left here that another process waits for.
pub fn finalize() {
    progress::wait_in_engine(None, |engine| engine.is_flushed().then_some(()));
    leave();
}

/// Ends the use by the world model, which all processes do together. Since all have then completed
/// their receives, a send that is still open will never be matched, and is not waited for.
pub fn finalize_world() -> Result<()> {
    let is_last = USERS.load(Ordering::Acquire) == 1;
    if is_last {
        pmrt_runtime::reporter::expect_threads_in_mpi(false);
    }
    let meet = || match world().board() {
        _ if failure::is_tolerated() => failure::meet(world()),
        Some(board) if board.farewell() => Ok(()),
        _ => task::block_on(pmrt_collective::barrier(&farewell().aside(crate::Tag::MAX))),
    };
    if is_last {
        check::begin_finalize();
        inquiry::communicators().for_each(|comm| _ = comm.board().map(Board::close));
    }
    meet()?;
    if is_last {
        check::finalize();
    }
    // A mistake that was found just now may have its other half in any rank, which has to be there.
    meet()?;
    if failure::is_tolerated() {
        progress::wait_in_engine(None, |engine| engine.has_sent_all_frames().then_some(()));
    }
    crate::dynamic::flush();
    leave();
    Ok(())
}

fn leave() {
    process().leave(Api::Mpi);
    USERS.fetch_sub(1, Ordering::AcqRel);
}

/// Waits until all members of a communicator that is being disconnected have come here.
pub fn quiesce(comm: &Comm) -> Result<()> {
    let Some(local) = comm.local() else {
        return task::block_on(pmrt_collective::barrier(&comm.link()));
    };
    let bridge = pmrt_collective::inter::Bridge { local: local.link(), remote: comm.link() };
    task::block_on(bridge.barrier())
}

/// Ends the job with status `code`.
pub fn abort(code: i32) -> ! {
    Process::abort(code)
}

/// `MPI_COMM_WORLD`. MPI has been initialized.
pub fn world() -> &'static Arc<Comm> {
    &predefined().world
}

/// `MPI_COMM_SELF`. MPI has been initialized.
pub fn alone() -> &'static Arc<Comm> {
    &predefined().alone
}

#[inline(always)]
pub fn process() -> &'static Process {
    Process::get().expect("MPI is initialized, and not in a forked child")
}

fn predefined() -> &'static Predefined {
    PREDEFINED.get().expect("MPI is initialized")
}

/// Every process reserves its first binding here, so the world's bindings are alike and need no exchange.
fn start(process: &'static Process) -> Result<Predefined> {
    check::start();
    let engine = crate::board::map(process).and_then(|()| Engine::new(process));
    engine::install(
        engine.map_err(|cause| error!(NoMem, "cannot map the job's shared memory: {cause}"))?,
    );
    let of = |group: Group, mine: Reservation| {
        let bindings = vec![mine.binding(); group.size()];
        Arc::new(Comm::new(group, mine, &bindings))
    };
    let all = Group::range(process.endpoints().of_rank(0), process.size());
    Ok(Predefined {
        world: of(all.clone(), Reservation::new()),
        alone: of(Group::of([process.endpoint()]), Reservation::new()),
        farewell: of(all, Reservation::without_board()),
    })
}

/// The communicator of `MPI_Finalize`'s messages.
pub(crate) fn farewell() -> &'static Arc<Comm> {
    &predefined().farewell
}
