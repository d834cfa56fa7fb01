//! Handles and statuses as integers, and what the ABI says of itself and of Fortran.

use pmrt_mpi::Request;

use super::prelude::*;
use crate::abi::Handles;
use crate::args::{Store, decode_request};

const ABI_VERSION: (i32, i32) = (1, 0);

/// Every handle fits an `int`: as it is, unless it can be an address.
pub fn handle_to_int(face: Face, kind: Kind, word: Word) -> Word {
    match (face.descriptor().handles, kind) {
        (Handles::Address, Kind::Request) => {
            decode_request(face, word).map_or(0, |request| request.to_bits().into())
        }
        (Handles::Address, _) => Handle::decode(face, kind, word).encode_for_fortran(face),
        _ => word,
    }
}

pub fn handle_from_int(face: Face, kind: Kind, int: Word) -> Word {
    match (face.descriptor().handles, kind) {
        // Open MPI gives a null pointer for what is no handle.
        (Handles::Address, _) if int < 0 => 0,
        (Handles::Address, Kind::Request) => Request::from_bits(int as u32).word(face, kind),
        (Handles::Address, _) => match Handle::of_open_mpi_fortran(kind, int as u32) {
            Handle::INVALID => 0,
            handle => handle.encode(face),
        },
        _ => Word::from(int as u32),
    }
}

/// A status has one layout in C and in both Fortrans.
pub fn status_copy(_: &Call, from: Status, to: Status) -> Result<()> {
    to.copy_from(from);
    Ok(())
}

pub fn abi_get_version(call: &Call, major: Out, minor: Out) -> Result<()> {
    let version = if call.face == Face::Standard { ABI_VERSION } else { (-1, -1) };
    major.set(version.0)?;
    minor.set(version.1)
}

pub fn abi_get_info(_: &Call, info: Out) -> Result<()> {
    let keys = ["mpi_aint_size", "mpi_count_size", "mpi_offset_size"];
    info.create_info(keys.iter().fold(Info::new(), |info, key| info.with(key, size_of::<Word>())))
}

/// What our Fortran datatypes assume: gfortran's defaults.
fn fortran_info() -> Info {
    let sizes = [("logical", 4), ("integer", 4), ("real", 4), ("double_precision", 8)];
    let supported = "logical1 logical2 logical4 logical8 logical16 integer1 integer2 integer4 integer8 \
        integer16 real2 real4 real8 real16 complex4 complex8 complex16 complex32 double_complex";
    let info = sizes
        .iter()
        .fold(Info::new(), |info, (name, size)| info.with(&format!("mpi_{name}_size"), size));
    supported.split(' ').fold(info, |info, name| info.with(&format!("mpi_{name}_supported"), true))
}

pub fn abi_get_fortran_info(_: &Call, info: Out) -> Result<()> {
    info.create_info(fortran_info())
}

/// The library has Fortran datatypes of its own, which the standard lets it insist on.
pub fn abi_set_fortran_info(_: &Call, _: Info) -> Result<()> {
    Err(error!(Abi, "the Fortran datatypes are set already: MPI_Abi_get_fortran_info tells how"))
}

fn logical_size(size: usize) -> Result<usize> {
    let valid = size.is_power_of_two() && size <= size_of::<u128>();
    if valid {
        Ok(size)
    } else {
        Err(error!(Arg, "logical_size = {size} is not the size of a LOGICAL"))
    }
}

pub fn abi_get_fortran_booleans(
    _: &Call,
    size: usize,
    yes: Address,
    no: Address,
    is_set: Out,
) -> Result<()> {
    let size = logical_size(size)?;
    for (place, value) in [(yes.non_null()?, 1u128), (no.non_null()?, 0)] {
        // SAFETY: the caller gives room for a LOGICAL of that size.
        unsafe { place.copy_from(value.to_le_bytes().as_ptr(), size) };
    }
    is_set.set(true)
}

pub fn abi_set_fortran_booleans(_: &Call, size: usize, _yes: Address, _no: Address) -> Result<()> {
    logical_size(size)?;
    Err(error!(Abi, "the Fortran booleans are set already, to 1 and 0"))
}
