//! What a communicator's handle stands for.
//!
//! A [`Comm`]'s owner word is its handle, which finds the error handler for a failed request.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use pmrt_mpi::buffered::Pool;
use pmrt_mpi::info::Info;
use pmrt_mpi::{Comm, ErrorClass, Result};

use super::{Common, Object, Payload, insert, install};
use crate::abi::{Handle, Kind};
use crate::args::{Arg, FromArg, Out};

/// The standard's assertions. They are kept and reported, and pmrt is correct without them.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

#[derive(Default)]
pub struct Communicator {
    /// Absent until the request of `MPI_Comm_idup` is complete.
    comm: OnceLock<Arc<Comm>>,
    assertions: Mutex<[bool; ASSERTIONS.len()]>,
    pub pool: Arc<Pool>,
}

// SAFETY: the only payload of its kind.
unsafe impl Payload for Communicator {
    const KIND: Kind = Kind::Comm;

    #[inline(always)]
    fn peers(&self) -> Option<usize> {
        self.comm.get().map(|comm| comm.partners())
    }
}

impl Communicator {
    /// A handle with this error handler, whose communicator [`Object::fulfil`] brings.
    pub fn create(errhandler: Handle) -> Result<Arc<Object<Communicator>>> {
        insert(Communicator::default()).inspect(|object| object.errhandler.set(errhandler))
    }

    pub fn install(handle: Handle, comm: &Arc<Comm>) {
        comm.set_owner(handle.owner());
        install(handle, Communicator { comm: comm.clone().into(), ..Communicator::default() });
    }

    /// Every communicator that the user has, with its name, for the report of a deadlock.
    pub fn all() -> Vec<(Arc<Comm>, String)> {
        let named = |object: Arc<Object<Communicator>>| {
            let name = String::from_utf8_lossy(&object.name.lock()).into_owned();
            Some((object.value.comm.get()?.clone(), name))
        };
        super::table::all().into_iter().filter_map(named).collect()
    }

    pub fn set_hints(&self, info: &Info) {
        for (key, asserted) in ASSERTIONS.iter().zip(self.assertions.lock().iter_mut()) {
            *asserted = info.flag(key).unwrap_or(*asserted);
        }
    }

    pub fn hints(&self) -> Info {
        let assertions = ASSERTIONS.iter().zip(*self.assertions.lock());
        assertions
            .fold(super::info::memory_kinds(), |info, (key, asserted)| info.with(key, asserted))
    }
}

impl Object<Communicator> {
    pub fn fulfil(&self, comm: Arc<Comm>) {
        comm.set_owner(self.handle.owner());
        self.value.comm.get_or_init(|| comm);
    }
}

impl<'c> FromArg<'c> for &'c Arc<Comm> {
    #[inline(always)]
    fn from_arg(arg: Arg<'c>) -> Result<Self> {
        match arg.get::<&Object<Communicator>>()?.value.comm.get() {
            Some(comm) => Ok(comm),
            None => Err(arg.reject(ErrorClass::Comm, "is still being made by MPI_Comm_idup")),
        }
    }
}

/// A communicator, for a body that needs its handle's object too.
#[derive(Clone, Copy)]
pub struct CommArg<'c> {
    pub comm: &'c Arc<Comm>,
    pub object: &'c Object<Communicator>,
}

impl<'c> FromArg<'c> for CommArg<'c> {
    fn from_arg(arg: Arg<'c>) -> Result<Self> {
        Ok(CommArg { comm: arg.get()?, object: arg.get()? })
    }
}

impl Out<'_> {
    /// Gives the user a new communicator with its parent's error handler, or `MPI_COMM_NULL`.
    pub fn create_comm(self, comm: Option<Arc<Comm>>, parent: &Common) -> Result<()> {
        let Some(comm) = comm else { return self.set(None::<Handle>) };
        let object = Communicator::create(parent.errhandler.get())?;
        object.fulfil(comm);
        self.set(object.handle)
    }
}
