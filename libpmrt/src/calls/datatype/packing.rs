//! Packing and unpacking. Packed data is the bare bytes, with no header.

use std::slice;

use pmrt_datatype::Datatype;

use crate::calls::prelude::*;

/// The user's buffer of packed data, and the position in it.
struct Cursor<'c> {
    start: Address<'c>,
    size: usize,
    position: InOut<'c>,
}

impl Cursor<'_> {
    /// Hands the next `len` bytes to `transfer`, and moves past them.
    fn advance(self, len: usize, transfer: impl FnOnce(*mut u8)) -> Result<()> {
        let (position, size) = (self.position.get::<Arg>()?, self.size);
        let at = usize::try_from(position.word())
            .map_err(|_| position.reject(ErrorClass::Arg, "is negative"))?;
        if len > 0 {
            if at + len > size {
                return Err(error!(
                    Truncate,
                    "{len} bytes at position {at} overrun the buffer of {size}"
                ));
            }
            transfer(self.start.non_null()?.wrapping_add(at));
        }
        self.position.set(at + len)
    }
}

pub fn pack(
    _: &Call,
    data: Buffer,
    start: Address,
    size: usize,
    position: InOut,
    _comm: &Common,
) -> Result<()> {
    // SAFETY: the cursor has checked that the bytes lie in the user's buffer.
    let transfer = |out| unsafe { data.pack_raw(0, out, data.len()) };
    Cursor { start, size, position }.advance(data.len(), transfer)
}

pub fn unpack(
    _: &Call,
    start: Address,
    size: usize,
    position: InOut,
    data: Buffer,
    _comm: &Common,
) -> Result<()> {
    // SAFETY: the cursor has checked that the bytes lie in the user's buffer.
    let transfer = |from: *mut u8| unsafe { data.unpack_raw(0, from, data.len()) };
    Cursor { start, size, position }.advance(data.len(), transfer)
}

pub fn pack_size(
    _: &Call,
    count: usize,
    datatype: &Datatype,
    _comm: &Common,
    size: Out,
) -> Result<()> {
    size.set_or_undefined(count.saturating_mul(datatype.size()))
}

fn check_datarep(datarep: &CStr) -> Result<()> {
    if datarep.to_bytes().eq_ignore_ascii_case(b"external32") {
        return Ok(());
    }
    Err(error!(UnsupportedDatarep, "datarep = {datarep:?} is not \"external32\""))
}

pub fn pack_external(
    _: &Call,
    datarep: &CStr,
    data: Buffer,
    start: Address,
    size: usize,
    position: InOut,
) -> Result<()> {
    check_datarep(datarep)?;
    let len = data.external_len();
    Cursor { start, size, position }.advance(len, |out| {
        // SAFETY: the cursor has checked that the bytes lie in the user's buffer.
        data.pack_external(unsafe { slice::from_raw_parts_mut(out, len) });
    })
}

pub fn unpack_external(
    _: &Call,
    datarep: &CStr,
    start: Address,
    size: usize,
    position: InOut,
    data: Buffer,
) -> Result<()> {
    check_datarep(datarep)?;
    let len = data.external_len();
    Cursor { start, size, position }.advance(len, |from| {
        // SAFETY: the cursor has checked that the bytes lie in the user's buffer.
        data.unpack_external(unsafe { slice::from_raw_parts(from, len) });
    })
}

pub fn pack_external_size(
    _: &Call,
    datarep: &CStr,
    count: usize,
    datatype: &Datatype,
    size: Out,
) -> Result<()> {
    check_datarep(datarep)?;
    size.set_or_undefined(count.saturating_mul(datatype.external_size()))
}
