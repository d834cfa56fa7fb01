//! Decoding a datatype into the arguments of its constructor.

use pmrt_datatype::{Argument, Combiner, Datatype, Distribution, Order};

use crate::args::Store;
use crate::calls::prelude::*;
use crate::objects::datatype::handle_of;

/// The arguments, sorted into the arrays that the standard puts them in.
#[derive(Default)]
struct Contents<'a> {
    integers: Vec<Word>,
    addresses: Vec<Word>,
    large_counts: Vec<Word>,
    datatypes: &'a [Datatype],
}

impl<'a> Contents<'a> {
    fn of(call: &Call, datatype: &'a Datatype) -> Result<Contents<'a>> {
        let Some(recipe) = datatype.recipe() else { return Ok(Contents::default()) };
        let large = datatype.has_large_counts();
        if large && !call.large {
            return Err(error!(Type, "datatype was made with large counts; use {}_c", call.name));
        }
        let mut contents = Contents { datatypes: recipe.ingredients(), ..Contents::default() };
        for argument in recipe.arguments() {
            let array = match argument {
                Argument::Count(_) | Argument::Address(_) if large => &mut contents.large_counts,
                Argument::Address(_) => &mut contents.addresses,
                _ => &mut contents.integers,
            };
            array.push(word(argument, call.face));
        }
        Ok(contents)
    }
}

fn word(argument: Argument, face: Face) -> Word {
    let distribution = |kind: abi::Distribution| kind.word(face, Kind::Int);
    match argument {
        Argument::Integer(value) | Argument::Count(value) | Argument::Address(value) => value,
        Argument::Order(Order::C) => abi::Order::C.word(face, Kind::Int),
        Argument::Order(Order::Fortran) => abi::Order::Fortran.word(face, Kind::Int),
        Argument::Distribution(Distribution::Block(_)) => distribution(abi::Distribution::Block),
        Argument::Distribution(Distribution::Cyclic(_)) => distribution(abi::Distribution::Cyclic),
        Argument::Distribution(Distribution::None(_)) => distribution(abi::Distribution::None),
        Argument::BlockSize(size) => size.unwrap_or(abi::DISTRIBUTE_DFLT_DARG.of(face)),
    }
}

fn combiner_of(datatype: &Datatype) -> abi::Combiner {
    let Some(recipe) = datatype.recipe() else { return abi::Combiner::Named };
    match recipe.combiner() {
        Combiner::Dup => abi::Combiner::Dup,
        Combiner::Contiguous => abi::Combiner::Contiguous,
        Combiner::Vector => abi::Combiner::Vector,
        Combiner::Hvector => abi::Combiner::Hvector,
        Combiner::Indexed => abi::Combiner::Indexed,
        Combiner::Hindexed => abi::Combiner::Hindexed,
        Combiner::IndexedBlock => abi::Combiner::IndexedBlock,
        Combiner::HindexedBlock => abi::Combiner::HindexedBlock,
        Combiner::Struct => abi::Combiner::Struct,
        Combiner::Subarray => abi::Combiner::Subarray,
        Combiner::Darray => abi::Combiner::Darray,
        Combiner::Resized => abi::Combiner::Resized,
        Combiner::F90Real => abi::Combiner::F90Real,
        Combiner::F90Complex => abi::Combiner::F90Complex,
        Combiner::F90Integer => abi::Combiner::F90Integer,
    }
}

pub fn type_get_envelope(
    call: &Call,
    datatype: &Datatype,
    num_integers: Out,
    num_addresses: Out,
    num_large_counts: Option<Out>,
    num_datatypes: Out,
    combiner: Out,
) -> Result<()> {
    let contents = Contents::of(call, datatype)?;
    num_integers.set(contents.integers.len())?;
    num_addresses.set(contents.addresses.len())?;
    match num_large_counts {
        Some(out) => out.set(contents.large_counts.len())?,
        None if call.large => return Err(error!(Arg, "num_large_counts is a null pointer")),
        None => {}
    }
    num_datatypes.set(contents.datatypes.len())?;
    combiner.set(combiner_of(datatype))
}

pub fn type_get_contents(
    call: &Call,
    datatype: &Datatype,
    max_integers: usize,
    max_addresses: usize,
    max_large_counts: usize,
    max_datatypes: usize,
    integers: OutArray,
    addresses: OutArray,
    large_counts: OutArray,
    datatypes: OutArray,
) -> Result<()> {
    if let Some(named) = datatype.as_named() {
        return Err(error!(Type, "datatype = {} is predefined and has no contents", named.name()));
    }
    let contents = Contents::of(call, datatype)?;
    for (name, room, needed) in [
        ("max_integers", max_integers, contents.integers.len()),
        ("max_addresses", max_addresses, contents.addresses.len()),
        ("max_large_counts", max_large_counts, contents.large_counts.len()),
        ("max_datatypes", max_datatypes, contents.datatypes.len()),
    ] {
        if room < needed {
            return Err(error!(Arg, "{name} = {room}, but the datatype has {needed}"));
        }
    }
    integers.write(contents.integers)?;
    addresses.write(contents.addresses)?;
    large_counts.write(contents.large_counts)?;
    datatypes.write(contents.datatypes.iter().map(handle_of).collect::<Result<Vec<_>>>()?)
}
