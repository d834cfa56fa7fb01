//! Strings from and to C. They stay the bytes that the user gave.

use std::ffi::CStr;

use pmrt_mpi::Result;

use super::{Address, Arg, FromArg};
use crate::abi::Constant;

impl<'c> FromArg<'c> for &'c CStr {
    fn from_arg(arg: Arg<'c>) -> Result<Self> {
        let start = Address(arg).non_null()?;
        // SAFETY: the promise behind an `Arg`.
        Ok(unsafe { CStr::from_ptr(start.cast()) })
    }
}

impl<'c> Address<'c> {
    /// The `index`th of an array of pointers.
    pub fn element(self, index: usize) -> Result<Address<'c>> {
        let array = self.non_null()?.cast::<usize>();
        // SAFETY: the promise behind an `Arg`, which covers the length that the standard gives it.
        let word = unsafe { array.add(index).read_unaligned() } as _;
        Ok(Address(Arg { word, ..self.0 }))
    }

    pub fn string(self) -> Result<&'c [u8]> {
        self.0.get().map(CStr::to_bytes)
    }

    /// The strings of an array that ends in a null pointer, or is one.
    pub fn strings(self) -> Result<Vec<&'c [u8]>> {
        let mut strings = Vec::new();
        while self.value() != 0
            && let next = self.element(strings.len())?
            && next.value() != 0
        {
            strings.push(next.string()?);
        }
        Ok(strings)
    }
}

/// Where a string goes.
#[derive(Clone, Copy)]
pub struct Text<'c>(Address<'c>);

impl<'c> FromArg<'c> for Text<'c> {
    fn from_arg(arg: Arg<'c>) -> Result<Self> {
        Ok(Text(Address(arg)))
    }
}

impl Text<'_> {
    pub fn is_null(self) -> bool {
        self.0.value() == 0
    }

    /// Writes as much as fits `room` bytes with the terminator, and says how much that is.
    pub fn write_within(self, text: &[u8], room: usize) -> Result<usize> {
        let Some(most) = room.checked_sub(1) else { return Ok(0) };
        let (start, len) = (self.0.non_null()?, text.len().min(most));
        // SAFETY: the promise behind an `Arg`, which covers the room that the standard gives it.
        unsafe {
            start.copy_from(text.as_ptr(), len);
            start.add(len).write(0);
        }
        Ok(len)
    }

    /// The same, where the room is one of the `MPI_MAX_` constants.
    pub fn write(self, text: &[u8], room: Constant) -> Result<usize> {
        self.write_within(text, room.of(self.0.0.face()) as usize)
    }
}
