//! What a datatype handle stands for.
//!
//! A predefined type has one handle, and so has each selection of a Fortran kind. A derived type
//! gets a new handle each time it is given to the user, with a name and attributes of its own.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use pmrt_datatype::{Datatype, Named, Recipe};
use pmrt_mpi::Result;

use super::{Object, Payload, insert, release, retain};
use crate::abi::{Face, Handle, Kind, Word};
use crate::args::{Arg, FromArg};

pub struct Type {
    pub datatype: Datatype,
    pub committed: AtomicBool,
}

// SAFETY: the only payload of its kind.
unsafe impl Payload for Type {
    const KIND: Kind = Kind::Datatype;
}

impl Type {
    pub fn of(datatype: Datatype, committed: bool) -> Type {
        Type { datatype, committed: AtomicBool::new(committed) }
    }

    pub(super) fn predefined(name: &str) -> Option<Type> {
        let pair = |of| Datatype::new(Recipe::Contiguous { count: 2, old: named(of)?.into() }).ok();
        // Only Open MPI has the first four.
        let datatype = match name {
            "MPI_2COMPLEX" => pair("MPI_COMPLEX")?,
            "MPI_2DOUBLE_COMPLEX" => pair("MPI_DOUBLE_COMPLEX")?,
            "MPIX_C_SHORT_FLOAT_COMPLEX" | "MPIX_CXX_SHORT_FLOAT_COMPLEX" => {
                named("MPI_COMPLEX4")?.into()
            }
            _ => named(name)?.into(),
        };
        Some(Type::of(datatype, true))
    }
}

fn named(constant: &str) -> Option<Named> {
    Named::ALL.iter().copied().find(|named| named.name() == constant)
}

impl Object<Type> {
    #[inline(always)]
    pub fn is_committed(&self) -> bool {
        self.value.committed.load(Ordering::Relaxed)
    }
}

/// A datatype that need not be committed.
impl<'c> FromArg<'c> for &'c Datatype {
    #[inline(always)]
    fn from_arg(arg: Arg<'c>) -> Result<Self> {
        Ok(&arg.get::<&Object<Type>>()?.value.datatype)
    }
}

pub fn handle_of_named(wanted: Named) -> Handle {
    static HANDLES: LazyLock<[Handle; Named::ALL.len()]> = LazyLock::new(|| {
        let mut handles = [Handle::DATATYPE_NULL; Named::ALL.len()];
        for handle in (0..Handle::PREDEFINED_LIMIT as u32).map(Handle::from_bits) {
            if let Some(named) = handle.constant().and_then(|(_, name)| named(name)) {
                handles[named as usize] = handle;
            }
        }
        handles
    });
    HANDLES[wanted as usize]
}

/// A handle of `datatype` for the user, committed.
pub fn handle_of(datatype: &Datatype) -> Result<Handle> {
    static KINDS: Mutex<Vec<(Recipe, Handle)>> = Mutex::new(Vec::new());
    if let Some(named) = datatype.as_named() {
        return Ok(handle_of_named(named));
    }
    let create = || Ok(insert(Type::of(datatype.clone(), true))?.handle);
    let Some(recipe) = datatype.recipe().filter(|recipe| recipe.is_f90()) else { return create() };
    let mut kinds = KINDS.lock();
    if let Some((_, handle)) = kinds.iter().find(|(known, _)| known == recipe) {
        return Ok(*handle);
    }
    create().inspect(|&handle| kinds.push((recipe.clone(), handle)))
}

/// Keeps a handle valid for a callback that may run after the user has freed it.
pub struct TypeHandle(Handle);

impl TypeHandle {
    pub fn hold(handle: Handle) -> TypeHandle {
        TypeHandle(if handle.is_predefined() { handle } else { retain(handle) })
    }

    /// A handle that lasts as long as the result.
    pub fn lend(datatype: &Datatype) -> Result<TypeHandle> {
        let handle = handle_of(datatype)?;
        Ok(if datatype.is_predefined() { TypeHandle::hold(handle) } else { TypeHandle(handle) })
    }

    pub fn word(&self, face: Face) -> Word {
        self.0.encode(face)
    }

    pub fn word_for_fortran(&self, face: Face) -> Word {
        self.0.encode_for_fortran(face)
    }
}

impl Drop for TypeHandle {
    fn drop(&mut self) {
        if !self.0.is_predefined() {
            release(self.0);
        }
    }
}
