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
