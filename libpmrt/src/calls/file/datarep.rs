//! Data representations that a program defines with callbacks.

use std::ffi::c_int;
use std::mem::transmute;
use std::ops::Range;
use std::sync::Arc;

use pmrt_datatype::Named;
use pmrt_io::{Converter, Direction};

use crate::calls::prelude::*;
use crate::objects::datatype::{TypeHandle, handle_of_named};

/// Handles and counts go as words: a callback that takes an `int` reads the register's low half.
type Conversion = unsafe extern "C" fn(*mut u8, Word, Word, *mut u8, i64, usize) -> c_int;
type Extent = unsafe extern "C" fn(Word, *mut isize, usize) -> c_int;

struct Callbacks {
    read: Option<Conversion>,
    write: Option<Conversion>,
    extent: Extent,
    extra_state: usize,
    face: Face,
}

impl Callbacks {
    fn conversion(&self, direction: Direction) -> Option<Conversion> {
        match direction {
            Direction::Read => self.read,
            Direction::Write => self.write,
        }
    }
}

impl Converter for Callbacks {
    fn extent(&self, named: Named) -> Result<usize> {
        let (datatype, mut extent) = (handle_of_named(named).encode(self.face), 0);
        // SAFETY: the user gave the function for this.
        match (unsafe { (self.extent)(datatype, &mut extent, self.extra_state) }, named.name()) {
            (0, _) if extent >= 0 => Ok(extent as usize),
            (0, name) => Err(error!(ValueTooLarge, "the datarep gives {name} the extent {extent}")),
            (code, name) => {
                Err(error!(Conversion, "the extent function returned {code} for {name}"))
            }
        }
    }

    fn converts(&self, direction: Direction) -> bool {
        self.conversion(direction).is_some()
    }

    fn convert(
        &self,
        direction: Direction,
        user: &Buffer,
        elements: Range<usize>,
        file: &mut [u8],
    ) -> Result<()> {
        let Some(function) = self.conversion(direction) else { return Ok(()) };
        let datatype = TypeHandle::lend(user.datatype())?;
        let (handle, count, position) =
            (datatype.word(self.face), elements.len() as Word, elements.start as i64);
        // SAFETY: the user gave the function for this, and `file` has the extents that it gave.
        match unsafe {
            function(user.base(), handle, count, file.as_mut_ptr(), position, self.extra_state)
        } {
            0 => Ok(()),
            code => Err(error!(Conversion, "the conversion function returned {code}")),
        }
    }
}

pub fn register_datarep(
    call: &Call,
    datarep: &CStr,
    read_conversion_fn: Address,
    write_conversion_fn: Address,
    dtype_file_extent_fn: Address,
    extra_state: Address,
) -> Result<()> {
    call.raise_on(Handle::FILE_NULL);
    let longest = abi::MAX_DATAREP_STRING.of(call.face) as usize - 1;
    if !(1..=longest).contains(&datarep.count_bytes()) {
        return Err(error!(Arg, "datarep = {datarep:?} does not have 1 to {longest} characters"));
    }
    // SAFETY: the standard gives the functions these types, and lets a conversion be null.
    let callbacks = unsafe {
        Callbacks {
            read: transmute::<*mut u8, Option<Conversion>>(read_conversion_fn.pointer()),
            write: transmute::<*mut u8, Option<Conversion>>(write_conversion_fn.pointer()),
            extent: transmute::<*mut u8, Extent>(dtype_file_extent_fn.non_null()?),
            extra_state: extra_state.value(),
            face: call.face,
        }
    };
    pmrt_io::register_representation(&datarep.to_string_lossy(), Arc::new(callbacks))
}
