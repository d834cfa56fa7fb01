//! What a datatype handle stands for.

use std::sync::atomic::{AtomicBool, Ordering};

use pmrt_datatype::{Datatype, Named};

use super::{Object, Payload};
use crate::abi::Kind;

pub struct Type {
    pub datatype: Datatype,
    pub committed: AtomicBool,
}

// SAFETY: the only payload of its kind.
unsafe impl Payload for Type {
    const KIND: Kind = Kind::Datatype;
}

impl Type {
    pub(super) fn predefined(name: &str) -> Option<Type> {
        let name = if name == "MPI_LONG_LONG" { Named::LongLong.name() } else { name };
        let named = *Named::ALL.iter().find(|named| named.name() == name)?;
        Some(Type { datatype: Datatype::named(named), committed: AtomicBool::new(true) })
    }
}

impl Object<Type> {
    #[inline(always)]
    pub fn is_committed(&self) -> bool {
        self.value.committed.load(Ordering::Relaxed)
    }
}
