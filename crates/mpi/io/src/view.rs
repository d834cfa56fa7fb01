//! A rank's view of a file, and the transfers that go through it.

use std::ops::Range;
use std::sync::Arc;

use pmrt_base::limits;
use pmrt_datatype::{Buffer, Datatype};
use pmrt_mpi::{Result, error};

use crate::Direction;
use crate::failure::reserve;
use crate::representation::Representation;
use crate::selection::Selection;

/// The arguments of `MPI_File_set_view`, and what follows from them.
pub struct View {
    pub displacement: u64,
    pub etype: Datatype,
    pub filetype: Datatype,
    pub datarep: String,
    pub(crate) representation: Representation,
    pub(crate) selection: Selection,
    /// The bytes of an etype in the file: the unit of offsets and file pointers. Never zero.
    pub(crate) unit: usize,
}

impl View {
    pub(crate) fn new(
        displacement: u64,
        etype: Datatype,
        filetype: Datatype,
        datarep: &str,
    ) -> Result<View> {
        let representation = Representation::named(datarep)?;
        let (unit, stored) =
            (representation.in_file(&etype)?.size(), representation.in_file(&filetype)?);
        if !stored.size().is_multiple_of(unit) {
            let size = stored.size();
            return Err(error!(
                Arg,
                "filetype has {size} bytes, which are no whole etypes of {unit}"
            ));
        }
        let selection = Selection::new(displacement, stored);
        if !selection.reaches(1) {
            return Err(error!(Io, "at disp = {displacement} the filetype lies outside any file"));
        }
        let (datarep, unit) = (datarep.to_owned(), unit.max(1));
        Ok(View { displacement, etype, filetype, datarep, representation, selection, unit })
    }

    /// The extent of `datatype` in the file.
    pub fn extent_of(&self, datatype: &Datatype) -> Result<isize> {
        Ok(self.representation.in_file(datatype)?.extent())
    }

    /// Where in the file the etype at `offset` starts.
    pub fn byte_offset(&self, offset: u64) -> Result<u64> {
        Ok(self.selection.offset_of(self.positions(self.position_of(offset)?, 1)?.start))
    }

    /// The offset of the first etype that starts at or after the end of a file of `size` bytes.
    pub(crate) fn end_offset(&self, size: u64) -> u64 {
        self.selection.position_at(size).div_ceil(self.unit) as u64
    }

    /// The position at which the etype at `offset` starts.
    pub(crate) fn position_of(&self, offset: u64) -> Result<usize> {
        let position = (offset as usize).checked_mul(self.unit);
        position.ok_or_else(|| error!(Arg, "offset {offset} lies outside any file"))
    }

    fn positions(&self, start: usize, len: usize) -> Result<Range<usize>> {
        let end = start.checked_add(len).filter(|&end| self.selection.reaches(end));
        let outside =
            || error!(Arg, "{len} bytes at offset {} lie outside any file", start / self.unit);
        Ok(start..end.ok_or_else(outside)?)
    }
}

/// A user's buffer on its way to or from the file, in the file's representation.
pub(crate) struct Payload {
    pub view: Arc<View>,
    /// The bytes that go to or come from the file.
    pub stored: Buffer,
    /// The user's buffer, and the memory of `stored`, if the two differ.
    converted: Option<(Buffer, Vec<u8>)>,
}

impl Payload {
    /// Converts the data of a write.
    pub fn new(view: Arc<View>, direction: Direction, data: &Buffer) -> Result<Payload> {
        let representation = &view.representation;
        let (stored, converted) = if view.selection.is_empty() {
            (Buffer::empty(), None)
        } else if representation.converts(direction) {
            let (mut bytes, len) = (Vec::new(), representation.converted_len(data)?);
            reserve(&mut bytes, len).map_err(|_| {
                error!(NoMem, "cannot convert {len} bytes of data: {}", limits::of_memory())
            })?;
            bytes.resize(len, 0);
            if direction == Direction::Write {
                representation.export(data, &mut bytes)?;
            }
            // SAFETY: the payload keeps the vector, and does not touch it during the transfer.
            (unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) }, Some((data.clone(), bytes)))
        } else {
            (data.clone(), None)
        };
        if !stored.len().is_multiple_of(view.unit) {
            let (len, unit) = (stored.len(), view.unit);
            return Err(error!(
                Io,
                "the data has {len} bytes, which are no whole etypes of {unit}"
            ));
        }
        Ok(Payload { view, stored, converted })
    }

    /// How far the transfer moves a file pointer.
    pub fn etypes(&self) -> u64 {
        (self.stored.len() / self.view.unit) as u64
    }

    /// The positions of the transfer if it starts at `start`.
    pub fn positions(&self, start: usize) -> Result<Range<usize>> {
        self.view.positions(start, self.stored.len())
    }

    /// The user's bytes that a complete write has taken.
    pub fn written(&self) -> usize {
        self.converted.as_ref().map_or(self.stored.len(), |(data, _)| data.len())
    }

    /// Ends a read that found `len` bytes; returns the bytes that the user got.
    pub fn deliver(self, len: usize) -> Result<usize> {
        match self.converted {
            Some((data, mut bytes)) => self.view.representation.import(&mut bytes[..len], &data),
            None => Ok(len),
        }
    }
}
