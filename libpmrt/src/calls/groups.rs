//! Groups.

use pmrt_mpi::Group;
use pmrt_mpi::group::{Likeness, Triplet};

use super::prelude::*;

pub fn group_size(_: &Call, group: &Group, size: Out) -> Result<()> {
    size.set(group.size())
}

pub fn group_rank(_: &Call, group: &Group, rank: Out) -> Result<()> {
    rank.set(group.own_rank())
}

pub fn group_translate_ranks(
    call: &Call,
    from: &Group,
    n: usize,
    ranks: Array,
    to: &Group,
    translated: OutArray,
) -> Result<()> {
    for (index, rank) in ranks.read::<i32>(n)?.into_iter().enumerate() {
        match Word::from(rank) == abi::PROC_NULL.of(call.face) {
            true => translated.set(index, Party::Null)?,
            false => translated.set(index, from.translate(rank, to)?)?,
        }
    }
    Ok(())
}

pub(super) fn comparison(likeness: Likeness) -> abi::Comparison {
    match likeness {
        Likeness::Identical => abi::Comparison::Ident,
        Likeness::Congruent => abi::Comparison::Congruent,
        Likeness::Similar => abi::Comparison::Similar,
        Likeness::Unequal => abi::Comparison::Unequal,
    }
}

pub fn group_compare(_: &Call, left: &Group, right: &Group, result: Out) -> Result<()> {
    result.set(comparison(left.compare(right)))
}

pub fn group_union(_: &Call, left: &Group, right: &Group, new: Out) -> Result<()> {
    new.create_group(left.union(right))
}

pub fn group_intersection(_: &Call, left: &Group, right: &Group, new: Out) -> Result<()> {
    new.create_group(left.intersection(right))
}

pub fn group_difference(_: &Call, left: &Group, right: &Group, new: Out) -> Result<()> {
    new.create_group(left.difference(right))
}

pub fn group_incl(_: &Call, group: &Group, n: usize, ranks: Array, new: Out) -> Result<()> {
    new.create_group(group.include(&ranks.read(n)?)?)
}

pub fn group_excl(_: &Call, group: &Group, n: usize, ranks: Array, new: Out) -> Result<()> {
    new.create_group(group.exclude(&ranks.read(n)?)?)
}

fn triplets(ranges: Array, n: usize) -> Result<Vec<Triplet>> {
    crate::memory::collect(ranges.read::<i32>(3 * n)?.as_chunks().0.iter().copied().map(Ok))
}

pub fn group_range_incl(_: &Call, group: &Group, n: usize, ranges: Array, new: Out) -> Result<()> {
    new.create_group(group.include_ranges(&triplets(ranges, n)?)?)
}

pub fn group_range_excl(_: &Call, group: &Group, n: usize, ranges: Array, new: Out) -> Result<()> {
    new.create_group(group.exclude_ranges(&triplets(ranges, n)?)?)
}

/// Constructors return `MPI_GROUP_EMPTY`, so programs free it like any other.
pub fn group_free(_: &Call, group: InOut) -> Result<()> {
    match group.get::<Handle>()? {
        Handle::GROUP_EMPTY => group.set(None::<Handle>),
        _ => group.free::<Group>(),
    }
}
