//! Collective communication. Each body describes its operation, and serves all three forms.
//!
//! An argument is looked at only on the ranks where the standard makes it significant.

pub mod movement;
pub mod neighbours;
pub mod reductions;

use std::sync::Arc;

use pmrt_datatype::Datatype;
use pmrt_mpi::Comm;
use pmrt_mpi::collective::{Blocks, Collective};
use pmrt_mpi::inquiry::Origin;

use super::prelude::*;
use crate::memory;

#[inline(always)]
fn run(comm: &Arc<Comm>, collective: Collective, form: Form) -> Result<()> {
    match form {
        Form::Blocking(site) => collective.run_from(comm, site),
        Form::Nonblocking(request) => {
            let origin = Origin::new(request.call_name(), &collective, comm);
            request.set(origin.has_made(collective.start(comm, request.call_site())?))
        }
        Form::Persistent(request) => {
            let origin = Origin::new(request.call_name(), &collective, comm);
            request.set(origin.has_made(collective.persistent(comm, request.call_site())?))
        }
    }
}

/// What a rank is in a collective that has a root.
#[derive(Clone, Copy)]
enum Role {
    Root,
    Leaf {
        root: usize,
    },
    /// In the root's group of an intercommunicator.
    Participant,
}

impl Role {
    #[inline(always)]
    fn of(comm: &Comm, root: Arg) -> Result<Role> {
        match (root.get()?, comm.is_inter()) {
            (Party::Rank(root), false) if root == comm.rank() => Ok(Role::Root),
            (Party::Rank(root), _) => Ok(Role::Leaf { root }),
            (Party::Root, true) => Ok(Role::Root),
            (_, true) => Ok(Role::Participant),
            (_, false) => Err(root.reject(ErrorClass::Root, "needs an intercommunicator")),
        }
    }
}

/// A buffer that may be `MPI_IN_PLACE`, except on an intercommunicator.
#[inline(always)]
fn unless_in_place(comm: &Comm, data: Data) -> Result<Option<Buffer>> {
    if comm.is_inter() { data.get().map(Some) } else { data.get() }
}

/// The `n` blocks of a plain form, whose arguments describe the first.
#[inline(always)]
fn even(first: Buffer, n: usize) -> Result<Blocks> {
    let count = first.count();
    if count.max(first.len()).checked_mul(n).is_none() {
        return Err(error!(Count, "{n} blocks of {count} items do not fit in memory"));
    }
    // SAFETY: the program has promised one block for each rank, and their size does not overflow.
    Ok(Blocks::Even { all: unsafe { first.displaced(0, count * n) }, count })
}

/// The blocks of a `v` form, whose displacements count extents. Only a blocking call relies on the arrays.
#[inline(always)]
fn listed(
    base: Address,
    [counts, displs]: [Array; 2],
    datatype: Arg,
    n: usize,
    form: Form,
) -> Result<Blocks> {
    let datatype = datatype.committed()?;
    if let Form::Blocking(_) = form {
        // SAFETY: the arrays outlast the call, and the program has promised the blocks. A negative
        // count passes for the greatest here, and no buffer of that many items is made.
        let (counts, displacements) = unsafe { (counts.borrow(n)?, displs.borrow(n)?) };
        let most = counts.iter().map(isize::cast_unsigned).max().unwrap_or(0);
        if most.cast_signed() >= 0 {
            let origin = base.buffer(most, datatype)?;
            return Ok(Blocks::Displaced { origin, counts, displacements });
        }
    }
    copy_of_list(base, [counts, displs], datatype, n)
}

#[inline(never)]
fn copy_of_list(
    base: Address,
    [counts, displs]: [Array; 2],
    datatype: &Datatype,
    n: usize,
) -> Result<Blocks> {
    let block = |(count, displacement): (Arg, Arg)| {
        let count = count.get()?;
        let (at_base, displacement) = (base.buffer(count, datatype)?, displacement.get()?);
        // SAFETY: the program has promised a block there.
        Ok(unsafe { at_base.displaced(displacement, count) })
    };
    memory::collect(counts.args(n)?.zip(displs.args(n)?).map(block)).map(Blocks::Listed)
}

/// The blocks of a `w` form, whose displacements count bytes.
fn typed(base: Address, counts: Array, displs: Array, types: Array, n: usize) -> Result<Blocks> {
    let block = |((count, displacement), datatype): ((Arg, Arg), Arg)| match count.get()? {
        0 => Ok(Buffer::empty()),
        count => base.displaced(displacement.get()?).buffer(count, datatype.committed()?),
    };
    let arguments = counts.args(n)?.zip(displs.args(n)?).zip(types.args(n)?);
    memory::collect(arguments.map(block)).map(Blocks::Listed)
}
