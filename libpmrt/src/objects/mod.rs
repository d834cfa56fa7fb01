//! The objects that handles stand for.
//!
//! Every object is a [`Common`] part, with what MPI lets users hang on it, and a [`Payload`] of its
//! kind. Requests are not here: the core keeps them.

pub mod attribute;
pub mod comm;
pub mod datatype;
pub mod errhandler;
pub mod group;
pub mod info;
pub mod op;
mod table;
pub mod win;

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use pmrt_mpi::{Error, ErrorClass, Result};

use crate::abi::{Handle, Kind};
use crate::args::{Arg, FromArg};
use crate::call::Call;
pub use table::{insert, install, release, retain, share, uninstall};

/// What an object of one kind holds.
///
/// # Safety
/// No two implementations may have the same `KIND`: it alone tells an object's type.
pub unsafe trait Payload: Send + Sync + Sized + 'static {
    const KIND: Kind;

    /// How many ranks a `dest`, `source` or `root` can name in a call on this object.
    fn peers(&self) -> Option<usize> {
        None
    }
}

pub struct Common {
    pub handle: Handle,
    pub kind: Kind,
    pub errhandler: errhandler::Slot,
    pub name: Mutex<Vec<u8>>,
    pub attributes: attribute::Cache,
}

/// In C's layout, so that the address of the common part is that of the whole.
#[repr(C)]
pub struct Object<T: ?Sized> {
    pub common: Common,
    pub value: T,
}

impl<T: ?Sized> Deref for Object<T> {
    type Target = Common;

    fn deref(&self) -> &Common {
        &self.common
    }
}

impl<T: Payload> Object<T> {
    fn new(handle: Handle, value: T) -> Arc<Object<T>> {
        let common = Common {
            handle,
            kind: T::KIND,
            errhandler: errhandler::Slot::new(T::KIND),
            name: Mutex::new(handle.constant().map(|(_, name)| name.into()).unwrap_or_default()),
            attributes: attribute::Cache::default(),
        };
        Arc::new(Object { common, value })
    }
}

/// Makes the predefined objects that need no initialization, each when it is first used.
#[cold]
#[inline(never)]
fn install_predefined(handle: Handle) -> Option<()> {
    match handle.constant()? {
        (Kind::Datatype, name) => install(handle, datatype::Type::predefined(name)?),
        (Kind::Group, _) if handle == Handle::GROUP_EMPTY => {
            install(handle, pmrt_mpi::Group::EMPTY)
        }
        (Kind::Op, name) => install(handle, op::Op::predefined(name)?),
        (Kind::Errhandler, _) => install(handle, errhandler::Errhandler::predefined(handle)?),
        (Kind::Info, _) if handle == Handle::INFO_ENV => {
            install(handle, Mutex::new(info::environment()))
        }
        _ => return None,
    }
    Some(())
}

impl Call {
    /// The object of a handle. MPI forbids freeing it while a call uses it.
    #[inline(always)]
    pub fn common(&self, handle: Handle) -> Option<&Common> {
        // SAFETY: the table holds the object until its handle is freed.
        Some(unsafe { table::find(handle)?.as_ref() })
    }

    #[inline(always)]
    pub fn object<T: Payload>(&self, handle: Handle) -> Option<&Object<T>> {
        let common = table::find(handle)?;
        // SAFETY: as in `common`; the pointer is to a whole object, and its kind tells the type.
        unsafe { (common.as_ref().kind == T::KIND).then(|| common.cast().as_ref()) }
    }
}

/// Gives up one handle of the user's. With the last one the attributes are deleted.
pub fn free(object: &Common) -> Result<()> {
    if table::references(object.handle) == 1 {
        attribute::clear(object)?;
    }
    if pmrt_mpi::check::is_on() {
        pmrt_mpi::check::leaks::freed(object.handle.bits());
    }
    release(object.handle);
    Ok(())
}

/// What `--check` calls an object of this kind, if the program has to free it before `MPI_Finalize`.
fn noun_of_leak(kind: Kind) -> Option<&'static str> {
    Some(match kind {
        Kind::Comm => "a communicator",
        Kind::Datatype => "a datatype",
        Kind::File => "a file",
        Kind::Group => "a group",
        Kind::Message => "a probed message",
        Kind::Op => "an operator",
        Kind::Win => "a window",
        _ => return None,
    })
}

/// The class of the error for a bad handle of this kind.
pub fn class_of(kind: Kind) -> ErrorClass {
    match kind {
        Kind::Comm => ErrorClass::Comm,
        Kind::Datatype => ErrorClass::Type,
        Kind::Errhandler => ErrorClass::Errhandler,
        Kind::File => ErrorClass::File,
        Kind::Group => ErrorClass::Group,
        Kind::Info => ErrorClass::Info,
        Kind::Keyval => ErrorClass::Keyval,
        Kind::Op => ErrorClass::Op,
        Kind::Request | Kind::Message => ErrorClass::Request,
        Kind::Session => ErrorClass::Session,
        Kind::Win => ErrorClass::Win,
        _ => ErrorClass::Arg,
    }
}

#[inline(always)]
fn bad_handle(arg: Arg<'_>) -> Error {
    arg.reject(class_of(arg.kind()), why_bad(arg.kind(), arg.handle()))
}

#[cold]
#[inline(never)]
fn why_bad(kind: Kind, handle: Handle) -> &'static str {
    match handle {
        _ if handle == Handle::null(kind) => "is not allowed here",
        Handle::COMM_WORLD | Handle::COMM_SELF if kind == Kind::Comm => {
            "exists only between MPI_Init and MPI_Finalize"
        }
        _ if table::find(handle).is_some() => "is a handle of another kind",
        _ => "has been freed, or never was a handle",
    }
}

impl<'c, T: Payload> FromArg<'c> for &'c Object<T> {
    #[inline(always)]
    fn from_arg(arg: Arg<'c>) -> Result<Self> {
        let (call, handle) = (arg.call(), arg.handle());
        let Some(object) = call.object::<T>(handle) else { return Err(bad_handle(arg)) };
        if let Some(peers) = object.value.peers()
            && handle == call.context()
        {
            call.set_peers(peers);
        }
        Ok(object)
    }
}

impl<'c, T: Payload> FromArg<'c> for Option<&'c Object<T>> {
    fn from_arg(arg: Arg<'c>) -> Result<Self> {
        if arg.handle() == Handle::null(T::KIND) { Ok(None) } else { arg.get().map(Some) }
    }
}

impl<'c> FromArg<'c> for &'c Common {
    fn from_arg(arg: Arg<'c>) -> Result<Self> {
        let common = arg.call().common(arg.handle());
        common.filter(|common| common.kind == arg.kind()).ok_or_else(|| bad_handle(arg))
    }
}

/// A handle that is not checked.
impl FromArg<'_> for Handle {
    #[inline(always)]
    fn from_arg(arg: Arg<'_>) -> Result<Handle> {
        Ok(arg.handle())
    }
}
