//! What a group handle stands for. Every group without members is `MPI_GROUP_EMPTY`.

use pmrt_mpi::{Group, Result};

use super::Payload;
use crate::abi::{Handle, Kind};
use crate::args::{Arg, FromArg, Out};

// SAFETY: the only payload of its kind.
unsafe impl Payload for Group {
    const KIND: Kind = Kind::Group;
}

impl<'c> FromArg<'c> for &'c Group {
    fn from_arg(arg: Arg<'c>) -> Result<Self> {
        Ok(&arg.get::<&super::Object<Group>>()?.value)
    }
}

impl Out<'_> {
    pub fn create_group(self, group: Group) -> Result<()> {
        if group.is_empty() { self.set(Handle::GROUP_EMPTY) } else { self.create(group) }
    }
}
