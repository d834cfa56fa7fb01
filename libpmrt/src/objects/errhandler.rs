//! Error handlers, and the place where an object keeps its own.

use std::ffi::{CString, c_void};
use std::mem::transmute;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use pmrt_mpi::{ErrorClass, Result};

use super::{Object, Payload, release, retain};
use crate::abi::{Face, Handle, Kind, Word};
use crate::args::{Address, Arg};

/// The handler of `MPI_FILE_NULL`, which new files start with.
pub static FILE_DEFAULT: Slot = Slot(AtomicU32::new(Handle::ERRORS_RETURN.bits()));

/// Takes the addresses of the handle and of the code. It may throw a C++ exception.
pub type Function = unsafe extern "C-unwind" fn(*mut Word, *mut i32, ...);
/// MPICH's extension takes the handle, the code and the user's state.
pub type FunctionWithState = unsafe extern "C-unwind" fn(Word, i32, *mut c_void);
/// MPICH 4's C++ library has handlers called through this, with a number for the object's kind.
pub type CxxProxy = unsafe extern "C-unwind" fn(i32, *mut Word, *mut i32, Function);
/// Throws the C++ exception for an error code.
pub type Thrower = unsafe extern "C-unwind" fn(i32);

/// What our C++ library of Open MPI's ABI does under `MPI::ERRORS_THROW_EXCEPTIONS`.
pub static THROWER: OnceLock<Thrower> = OnceLock::new();

pub enum Errhandler {
    /// `MPI_ERRORS_ARE_FATAL` and `MPI_ERRORS_ABORT`: a job's ranks end together.
    Fatal,
    Return,
    /// Calls the [`THROWER`] in Open MPI's ABI. MPICH's C++ library throws when it sees the code.
    Throw,
    User {
        /// The kind of object that it is for.
        kind: Kind,
        face: Face,
        callback: Callback,
        /// Whether the callback takes the object's handle in Fortran.
        in_fortran: AtomicBool,
    },
}

pub enum Callback {
    Plain(Function, OnceLock<CxxProxy>),
    WithState(FunctionWithState, UserState),
}

impl Callback {
    /// Whether the failed call returns success once this has run. MPICH's C++ library counts on
    /// that: given a code, it would call the handler a second time.
    pub fn settles(&self) -> bool {
        !matches!(self, Callback::Plain(_, proxy) if proxy.get().is_none())
    }

    /// Returns the code as the handler left it. As in Open MPI, the name of the function that failed
    /// is the first of the further arguments.
    pub fn run(&self, kind: Kind, mut handle: Word, mut code: i32, failed: &str) -> i32 {
        let failed = CString::new(failed).unwrap_or_default();
        let cxx_kind = [Kind::Comm, Kind::File, Kind::Win].iter().position(|&other| other == kind);
        // SAFETY: the user gave the function for this. On the little-endian machines that we run
        // on, the address of a word is also that of the same value as an `int`.
        unsafe {
            match self {
                Callback::Plain(function, proxy) => match proxy.get().zip(cxx_kind) {
                    Some((proxy, kind)) => proxy(kind as i32, &mut handle, &mut code, *function),
                    None => {
                        function(&mut handle, &mut code, failed.as_ptr(), std::ptr::null::<u8>())
                    }
                },
                Callback::WithState(function, state) => function(handle, code, state.address as _),
            }
        }
        code
    }
}

/// A pointer of the user's, and the function that is told when it is no longer needed.
pub struct UserState {
    pub address: usize,
    destructor: Option<Destructor>,
}

type Destructor = unsafe extern "C" fn(usize);

impl UserState {
    pub fn new(state: Address, destructor: Address) -> UserState {
        // SAFETY: MPICH gives the function this type, and lets it be null.
        let destructor = unsafe { transmute::<*mut u8, Option<Destructor>>(destructor.pointer()) };
        UserState { address: state.value(), destructor }
    }
}

impl Drop for UserState {
    fn drop(&mut self) {
        if let Some(destructor) = self.destructor {
            // SAFETY: the user gave the two together for this.
            unsafe { destructor(self.address) }
        }
    }
}

// SAFETY: the only payload of its kind.
unsafe impl Payload for Errhandler {
    const KIND: Kind = Kind::Errhandler;
}

impl Errhandler {
    pub(super) fn predefined(handle: Handle) -> Option<Errhandler> {
        match handle {
            Handle::ERRORS_ARE_FATAL | Handle::ERRORS_ABORT => Some(Errhandler::Fatal),
            Handle::ERRORS_RETURN => Some(Errhandler::Return),
            Handle::MPIR_ERRORS_THROW_EXCEPTIONS => Some(Errhandler::Throw),
            _ => None,
        }
    }
}

impl Arg<'_> {
    /// The handle of an error handler that objects of this kind can have.
    pub fn errhandler_for(self, object: Kind) -> Result<Handle> {
        match self.get::<&Object<Errhandler>>()?.value {
            Errhandler::User { kind, .. } if kind != object => {
                Err(self.reject(ErrorClass::Errhandler, "was made for another kind of object"))
            }
            _ => Ok(self.handle()),
        }
    }
}

/// An object's error handler. It holds a reference, so that the user may free the handler.
pub struct Slot(AtomicU32);

impl Slot {
    pub(super) fn new(object: Kind) -> Slot {
        let first = if object == Kind::File {
            retain(FILE_DEFAULT.get())
        } else {
            Handle::ERRORS_ARE_FATAL
        };
        Slot(AtomicU32::new(first.bits()))
    }

    pub fn get(&self) -> Handle {
        Handle::from_bits(self.0.load(Ordering::Acquire))
    }

    pub fn set(&self, errhandler: Handle) {
        release(Handle::from_bits(self.0.swap(retain(errhandler).bits(), Ordering::AcqRel)));
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if !self.get().is_predefined() {
            release(self.get());
        }
    }
}
