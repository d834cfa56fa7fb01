//! Datatypes: their life, their bounds, and counts of them in a status.

pub mod constructors;
pub mod contents;
pub mod packing;

use std::sync::atomic::Ordering;

use pmrt_datatype::Datatype;

use super::prelude::*;
use crate::objects::attribute;
use crate::objects::datatype::Type;

pub fn type_commit(_: &Call, datatype: InOut) -> Result<()> {
    datatype.get::<&Object<Type>>()?.value.committed.store(true, Ordering::Relaxed);
    Ok(())
}

pub fn type_free(_: &Call, datatype: InOut) -> Result<()> {
    let object = datatype.freeable::<Type>()?;
    if object.value.datatype.is_predefined() {
        return Err(error!(Type, "datatype selects a Fortran kind and cannot be freed"));
    }
    // A reduction under way may hold the handle, but this is the user's last.
    attribute::clear(object)?;
    datatype.free::<Type>()
}

pub fn type_size(_: &Call, datatype: &Datatype, size: Out) -> Result<()> {
    size.set_or_undefined(datatype.size())
}

pub fn type_get_extent(_: &Call, datatype: &Datatype, lb: Out, extent: Out) -> Result<()> {
    lb.set(datatype.lb())?;
    extent.set(datatype.extent())
}

pub fn type_get_true_extent(_: &Call, datatype: &Datatype, lb: Out, extent: Out) -> Result<()> {
    lb.set(datatype.true_lb())?;
    extent.set(datatype.true_extent())
}

pub fn type_extent(_: &Call, datatype: &Datatype, extent: Out) -> Result<()> {
    extent.set(datatype.extent())
}

pub fn type_lb(_: &Call, datatype: &Datatype, displacement: Out) -> Result<()> {
    displacement.set(datatype.lb())
}

pub fn type_ub(_: &Call, datatype: &Datatype, displacement: Out) -> Result<()> {
    displacement.set(datatype.lb() + datatype.extent())
}

pub fn get_address(_: &Call, location: Address, address: Out) -> Result<()> {
    address.set(location.value())
}

pub fn get_count(_: &Call, status: Status, datatype: &Datatype, count: Out) -> Result<()> {
    let (bytes, size) = (status.bytes(), datatype.size());
    set_count(count, bytes.is_multiple_of(size).then(|| bytes / size.max(1)))
}

pub fn get_elements(_: &Call, status: Status, datatype: &Datatype, count: Out) -> Result<()> {
    set_count(count, datatype.elements_in(status.bytes()))
}

fn set_count(count: Out, value: Option<usize>) -> Result<()> {
    value.map_or_else(|| count.set(abi::UNDEFINED), |value| count.set_or_undefined(value))
}

pub fn status_set_elements(
    _: &Call,
    status: Status,
    datatype: &Datatype,
    count: usize,
) -> Result<()> {
    let bytes = if datatype.size() == 0 { Some(0) } else { datatype.bytes_of(count) };
    let bytes = bytes.filter(|&bytes| isize::try_from(bytes).is_ok());
    let too_many = || error!(Count, "count = {count} elements overflow the size of a message");
    status.set_transfer(bytes.ok_or_else(too_many)?, status.cancelled());
    Ok(())
}
