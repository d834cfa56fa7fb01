//! The datatype constructors.

use pmrt_datatype::{Datatype, Distribution, Named, Order, Recipe, TypeClass, TypeError};
use pmrt_mpi::Error;

use crate::calls::prelude::*;
use crate::objects::attribute;
use crate::objects::datatype::{Type, handle_of, handle_of_named};

fn refusal(cause: TypeError) -> Error {
    match cause {
        TypeError::Count(_) => error!(Count, "{cause}"),
        TypeError::TooDeep => error!(Type, "{cause}"),
        TypeError::Argument(_) | TypeError::Overflow | TypeError::Malformed => {
            error!(Arg, "{cause}")
        }
    }
}

fn create(call: &Call, recipe: Recipe, newtype: Out) -> Result<()> {
    let datatype =
        if call.large { Datatype::from_large_counts(recipe) } else { Datatype::new(recipe) };
    newtype.create(Type::of(datatype.map_err(refusal)?, false))
}

pub fn type_dup(_: &Call, oldtype: &Object<Type>, newtype: Out) -> Result<()> {
    let datatype = Datatype::new(Recipe::Dup(oldtype.value.datatype.clone())).map_err(refusal)?;
    let duplicate = objects::insert(Type::of(datatype, oldtype.is_committed()))?;
    newtype.set(None::<Handle>)?;
    attribute::copy(oldtype, &duplicate)?;
    newtype.set(duplicate.handle)
}

pub fn type_contiguous(call: &Call, count: i64, old: &Datatype, newtype: Out) -> Result<()> {
    create(call, Recipe::Contiguous { count, old: old.clone() }, newtype)
}

pub fn type_vector(
    call: &Call,
    count: i64,
    length: i64,
    stride: i64,
    old: &Datatype,
    newtype: Out,
) -> Result<()> {
    create(call, Recipe::Vector { count, length, stride, old: old.clone() }, newtype)
}

pub fn type_create_hvector(
    call: &Call,
    count: i64,
    length: i64,
    stride: i64,
    old: &Datatype,
    newtype: Out,
) -> Result<()> {
    create(call, Recipe::Hvector { count, length, stride, old: old.clone() }, newtype)
}

pub fn type_indexed(
    call: &Call,
    count: usize,
    lengths: Array,
    displacements: Array,
    old: &Datatype,
    newtype: Out,
) -> Result<()> {
    let (lengths, displacements) = (lengths.read(count)?, displacements.read(count)?);
    create(call, Recipe::Indexed { lengths, displacements, old: old.clone() }, newtype)
}

pub fn type_create_hindexed(
    call: &Call,
    count: usize,
    lengths: Array,
    displacements: Array,
    old: &Datatype,
    newtype: Out,
) -> Result<()> {
    let (lengths, displacements) = (lengths.read(count)?, displacements.read(count)?);
    create(call, Recipe::Hindexed { lengths, displacements, old: old.clone() }, newtype)
}

pub fn type_create_indexed_block(
    call: &Call,
    count: usize,
    length: i64,
    displacements: Array,
    old: &Datatype,
    newtype: Out,
) -> Result<()> {
    let displacements = displacements.read(count)?;
    create(call, Recipe::IndexedBlock { length, displacements, old: old.clone() }, newtype)
}

pub fn type_create_hindexed_block(
    call: &Call,
    count: usize,
    length: i64,
    displacements: Array,
    old: &Datatype,
    newtype: Out,
) -> Result<()> {
    let displacements = displacements.read(count)?;
    create(call, Recipe::HindexedBlock { length, displacements, old: old.clone() }, newtype)
}

pub fn type_create_struct(
    call: &Call,
    count: usize,
    lengths: Array,
    displacements: Array,
    types: Array,
    newtype: Out,
) -> Result<()> {
    let (lengths, displacements) = (lengths.read(count)?, displacements.read(count)?);
    let types = types.read::<&Datatype>(count)?.into_iter().cloned().collect();
    create(call, Recipe::Struct { lengths, displacements, types }, newtype)
}

pub fn type_create_resized(
    call: &Call,
    old: &Datatype,
    lb: i64,
    extent: i64,
    newtype: Out,
) -> Result<()> {
    create(call, Recipe::Resized { lb, extent, old: old.clone() }, newtype)
}

fn storage_order(order: abi::Order) -> Order {
    match order {
        abi::Order::C => Order::C,
        abi::Order::Fortran => Order::Fortran,
    }
}

/// The numbers of an array that the constructor checks itself, since they are no counts.
fn dimensions(array: Array, ndims: usize) -> Result<Vec<i64>> {
    Ok(array.args(ndims)?.map(|arg| arg.word()).collect())
}

pub fn type_create_subarray(
    call: &Call,
    ndims: usize,
    sizes: Array,
    subsizes: Array,
    starts: Array,
    order: abi::Order,
    old: &Datatype,
    newtype: Out,
) -> Result<()> {
    let recipe = Recipe::Subarray {
        sizes: dimensions(sizes, ndims)?,
        subsizes: dimensions(subsizes, ndims)?,
        starts: dimensions(starts, ndims)?,
        order: storage_order(order),
        old: old.clone(),
    };
    create(call, recipe, newtype)
}

pub fn type_create_darray(
    call: &Call,
    size: i64,
    rank: i64,
    ndims: usize,
    gsizes: Array,
    distribs: Array,
    dargs: Array,
    psizes: Array,
    order: abi::Order,
    old: &Datatype,
    newtype: Out,
) -> Result<()> {
    let distribution = |(kind, darg): (abi::Distribution, i64)| {
        let block = (darg != abi::DISTRIBUTE_DFLT_DARG.of(call.face)).then_some(darg);
        match kind {
            abi::Distribution::Block => Distribution::Block(block),
            abi::Distribution::Cyclic => Distribution::Cyclic(block),
            abi::Distribution::None => Distribution::None(block),
        }
    };
    let distributions = distribs.read(ndims)?.into_iter().zip(dargs.read(ndims)?).map(distribution);
    let recipe = Recipe::Darray {
        size,
        rank,
        sizes: dimensions(gsizes, ndims)?,
        distributions: distributions.collect(),
        grid: dimensions(psizes, ndims)?,
        order: storage_order(order),
        old: old.clone(),
    };
    create(call, recipe, newtype)
}

fn select_kind(recipe: Recipe, newtype: Out) -> Result<()> {
    newtype.set(handle_of(&Datatype::new(recipe).map_err(refusal)?)?)
}

pub fn type_create_f90_real(_: &Call, precision: i64, range: i64, newtype: Out) -> Result<()> {
    select_kind(Recipe::F90Real { precision, range }, newtype)
}

pub fn type_create_f90_complex(_: &Call, precision: i64, range: i64, newtype: Out) -> Result<()> {
    select_kind(Recipe::F90Complex { precision, range }, newtype)
}

pub fn type_create_f90_integer(_: &Call, range: i64, newtype: Out) -> Result<()> {
    select_kind(Recipe::F90Integer { range }, newtype)
}

pub fn type_match_size(
    _: &Call,
    typeclass: abi::TypeClass,
    size: usize,
    datatype: Out,
) -> Result<()> {
    let class = match typeclass {
        abi::TypeClass::Integer => TypeClass::Integer,
        abi::TypeClass::Real => TypeClass::Real,
        abi::TypeClass::Complex => TypeClass::Complex,
    };
    let none = || error!(Arg, "size = {size} is that of no type of this class");
    datatype.set(handle_of_named(Named::match_size(class, size).ok_or_else(none)?))
}

pub fn type_get_value_index(_: &Call, value: &Datatype, index: &Datatype, pair: Out) -> Result<()> {
    let halves = value.as_named().zip(index.as_named());
    pair.set(
        halves.and_then(|(value, index)| Named::value_index(value, index)).map(handle_of_named),
    )
}
