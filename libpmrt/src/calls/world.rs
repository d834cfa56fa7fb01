//! The world model: its start and its end, and what any communicator can be asked.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use pmrt_mpi::runtime;

use super::prelude::*;
use crate::abi::ThreadLevel;
use crate::call::RUNNING;
use crate::objects::attribute;
use crate::objects::comm::Communicator;
use crate::raise;

/// How many use the runtime: the world model and each session.
static USERS: Mutex<usize> = Mutex::new(0);
static WORLD: OnceLock<World> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);

struct World {
    level: ThreadLevel,
    main_thread: libc::pthread_t,
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

/// Whether MPI runs, and this thread may enter it whatever the others are doing.
pub fn is_open_to_this_thread() -> bool {
    WORLD.get().is_some_and(|world| match world.level {
        _ if FINALIZED.load(Ordering::Acquire) => false,
        ThreadLevel::Multiple => true,
        ThreadLevel::Serialized => false,
        _ => world.main_thread == this_thread(),
    })
}

pub(super) fn begin_use(level: ThreadLevel) -> Result<()> {
    let mut users = USERS.lock();
    runtime::initialize(level == ThreadLevel::Multiple)?;
    pmrt_mpi::inquiry::list_communicators_with(Communicator::all);
    pmrt_mpi::check::place::read_python_with(crate::debug::add_python_frames);
    crate::debug::guard_handlers();
    *users += 1;
    RUNNING.store(true, Ordering::Relaxed);
    super::dynamic::meet_parents()
}

pub(super) fn end_use() {
    let mut users = USERS.lock();
    *users -= 1;
    RUNNING.store(*users > 0, Ordering::Relaxed);
}

fn start_world(level: ThreadLevel) -> Result<()> {
    if WORLD.get().is_some() {
        return Err(error!(Other, "MPI can be initialized only once"));
    }
    begin_use(level)?;
    Communicator::install(Handle::COMM_WORLD, runtime::world());
    Communicator::install(Handle::COMM_SELF, runtime::alone());
    WORLD.get_or_init(|| World { level, main_thread: this_thread() });
    Ok(())
}

pub fn init(_: &Call, _argc: Option<InOut>, _argv: Address) -> Result<()> {
    start_world(ThreadLevel::Single)
}

pub fn init_thread(
    _: &Call,
    _argc: Option<InOut>,
    _argv: Address,
    required: ThreadLevel,
    provided: Option<Out>,
) -> Result<()> {
    start_world(required)?;
    provided.map_or(Ok(()), |provided| provided.set(required))
}

pub fn finalize(call: &Call) -> Result<()> {
    // Libraries clean up in these callbacks, and may still use all of MPI there.
    for comm in [Handle::COMM_SELF, Handle::COMM_WORLD] {
        let comm =
            call.common(comm).ok_or_else(|| error!(Other, "the world model is not initialized"))?;
        attribute::clear(comm)?;
    }
    runtime::finalize_world()?;
    objects::uninstall(Handle::COMM_SELF);
    objects::uninstall(Handle::COMM_WORLD);
    FINALIZED.store(true, Ordering::Release);
    end_use();
    Ok(())
}

pub fn initialized(_: &Call, flag: Out) -> Result<()> {
    flag.set(WORLD.get().is_some())
}

pub fn finalized(_: &Call, flag: Out) -> Result<()> {
    flag.set(FINALIZED.load(Ordering::Acquire))
}

pub fn query_thread(_: &Call, provided: Out) -> Result<()> {
    provided.set(WORLD.get().map_or(ThreadLevel::Single, |world| world.level))
}

pub fn is_thread_main(_: &Call, flag: Out) -> Result<()> {
    flag.set(WORLD.get().is_some_and(|world| world.main_thread == this_thread()))
}

/// Ends the whole job, whatever the communicator. Where failures are tolerated, a process that names
/// only itself just fails.
pub fn abort(_: &Call, comm: Arg, code: i32) -> Result<()> {
    let is_alone = |comm: &Arc<Comm>| comm.size() == 1 && !comm.is_inter();
    if pmrt_mpi::failure::is_tolerated()
        && comm.get().is_ok_and(is_alone)
        && runtime::world().size() > 1
    {
        // SAFETY: a null stream means all of them, and the process ends.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(code);
        }
    }
    raise::fatal(code, &format!("MPI_Abort was called with the error code {code}"))
}

#[inline(always)]
pub fn comm_rank(_: &Call, comm: &Arc<Comm>, rank: Out) -> Result<()> {
    rank.set(comm.rank())
}

#[inline(always)]
pub fn comm_size(_: &Call, comm: &Arc<Comm>, size: Out) -> Result<()> {
    size.set(comm.size())
}

pub fn comm_free(_: &Call, comm: InOut) -> Result<()> {
    super::dynamic::free(comm)
}

pub fn comm_set_info(_: &Call, comm: &Object<Communicator>, info: Info) -> Result<()> {
    comm.value.set_hints(&info);
    Ok(())
}

pub fn comm_get_info(_: &Call, comm: &Object<Communicator>, info: Out) -> Result<()> {
    info.create_info(comm.value.hints())
}
