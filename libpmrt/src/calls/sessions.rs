//! Sessions and their process sets.

use parking_lot::Mutex;
use pmrt_mpi::buffered::Pool;
use pmrt_mpi::{Group, runtime};

use super::prelude::*;
use super::world::{begin_use, end_use};
use crate::abi::ThreadLevel;
use crate::objects::Payload;
use crate::objects::info::memory_kinds;

const PROCESS_SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

/// The first is the default: a library that opens a session cannot know what other threads do.
const THREAD_LEVELS: [(&str, ThreadLevel); 4] = [
    ("MPI_THREAD_MULTIPLE", ThreadLevel::Multiple),
    ("MPI_THREAD_SERIALIZED", ThreadLevel::Serialized),
    ("MPI_THREAD_FUNNELED", ThreadLevel::Funneled),
    ("MPI_THREAD_SINGLE", ThreadLevel::Single),
];

/// The send buffers of the open sessions.
static POOLS: Mutex<Vec<Arc<Pool>>> = Mutex::new(Vec::new());

pub struct Session {
    thread_level: &'static str,
    pub pool: Arc<Pool>,
}

// SAFETY: the only payload of its kind.
unsafe impl Payload for Session {
    const KIND: Kind = Kind::Session;
}

pub(super) fn session_pools() -> Vec<Arc<Pool>> {
    POOLS.lock().clone()
}

pub fn session_init(call: &Call, info: Arg, errhandler: Arg, session: Out) -> Result<()> {
    let errhandler = match errhandler.handle() {
        Handle::ERRHANDLER_NULL => Handle::ERRORS_ARE_FATAL,
        _ => errhandler.errhandler_for(Kind::Session)?,
    };
    call.raise_on(errhandler);
    let info: Info = info.get()?;
    let asked = info.hint("thread_level").unwrap_or(THREAD_LEVELS[0].0);
    let (thread_level, level) = (THREAD_LEVELS.into_iter().find(|(name, _)| *name == asked))
        .ok_or_else(|| error!(Arg, "thread_level = {asked:?} is none of the MPI_THREAD_ levels"))?;
    begin_use(level)?;
    let object = objects::insert(Session { thread_level, pool: Arc::default() })?;
    object.errhandler.set(errhandler);
    POOLS.lock().push(object.value.pool.clone());
    session.set(object.handle)
}

pub fn session_finalize(_: &Call, session: InOut) -> Result<()> {
    let pool = session.freeable::<Session>()?.value.pool.clone();
    pool.detach();
    POOLS.lock().retain(|other| !Arc::ptr_eq(other, &pool));
    session.free::<Session>()?;
    runtime::finalize();
    end_use();
    Ok(())
}

pub fn session_get_info(_: &Call, session: &Object<Session>, info: Out) -> Result<()> {
    info.create_info(memory_kinds().with("thread_level", session.value.thread_level))
}

pub fn session_get_num_psets(_: &Call, _: &Object<Session>, _: Info, count: Out) -> Result<()> {
    count.set(PROCESS_SETS.len())
}

pub fn session_get_nth_pset(
    _: &Call,
    _: &Object<Session>,
    _: Info,
    n: usize,
    len: InOut,
    name: Text,
) -> Result<()> {
    let beyond = || error!(Arg, "n = {n}, but there are {} process sets", PROCESS_SETS.len());
    let set = PROCESS_SETS.get(n).ok_or_else(beyond)?;
    name.write_within(set.as_bytes(), len.get()?)?;
    len.set(set.len() + 1)
}

fn process_set(name: &CStr) -> Result<Group> {
    let comms = [runtime::world(), runtime::alone()];
    let found =
        PROCESS_SETS.iter().position(|set| set.as_bytes().eq_ignore_ascii_case(name.to_bytes()));
    let unknown = || error!(Arg, "pset_name = {name:?} is none of {PROCESS_SETS:?}");
    Ok(comms[found.ok_or_else(unknown)?].group().clone())
}

pub fn session_get_pset_info(_: &Call, _: &Object<Session>, name: &CStr, info: Out) -> Result<()> {
    info.create_info(Info::new().with("mpi_size", process_set(name)?.size()))
}

pub fn group_from_session_pset(
    _: &Call,
    _: &Object<Session>,
    name: &CStr,
    group: Out,
) -> Result<()> {
    group.create_group(process_set(name)?)
}
