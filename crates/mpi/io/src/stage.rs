//! A user's buffer as plain bytes: in place if it has no gaps, and otherwise through a copy.

use std::ops::Range;
use std::{io, slice};

use pmrt_datatype::Buffer;

use crate::failure::reserve;

/// Room for packed bytes, reused from one piece of a transfer to the next.
#[derive(Default)]
pub(crate) struct Stage(Vec<u8>);

impl Stage {
    /// A stage that holds up to `len` bytes without another allocation.
    pub fn with_room(len: usize) -> io::Result<Stage> {
        let mut stage = Stage::default();
        reserve(&mut stage.0, len).map(|()| stage)
    }

    /// The same for pieces of `data`, which need no room if it has no gaps.
    pub fn for_pieces(data: &Buffer, len: usize) -> io::Result<Stage> {
        Stage::with_room(if data.contiguous().is_some() { 0 } else { len.min(data.len()) })
    }

    /// `len` bytes of the stage itself, with whatever they held.
    pub fn room(&mut self, len: usize) -> &mut [u8] {
        if self.0.len() < len {
            self.0.resize(len, 0);
        }
        &mut self.0[..len]
    }

    /// The packed bytes `range` of `data`.
    pub fn source<'a>(&'a mut self, data: &'a Buffer, range: Range<usize>) -> &'a [u8] {
        if let Some(start) = in_place(data, &range) {
            // SAFETY: the range lies in the buffer.
            return unsafe { slice::from_raw_parts(start, range.len()) };
        }
        let room = self.room(range.len());
        data.pack(range.start, room);
        room
    }

    /// Where to put the packed bytes `range` of `data`, before a call of [`Stage::deliver`].
    pub fn target<'a>(&'a mut self, data: &'a Buffer, range: Range<usize>) -> &'a mut [u8] {
        match in_place(data, &range) {
            // SAFETY: the range lies in the buffer, which nobody else uses during a read.
            Some(start) => unsafe { slice::from_raw_parts_mut(start, range.len()) },
            None => self.room(range.len()),
        }
    }

    /// Completes `range`, the filled start of the last target.
    pub fn deliver(&self, data: &Buffer, range: Range<usize>) {
        if in_place(data, &range).is_none() {
            data.unpack(range.start, &self.0[..range.len()]);
        }
    }
}

fn in_place(data: &Buffer, range: &Range<usize>) -> Option<*mut u8> {
    assert!(range.end <= data.len(), "a piece lies outside its buffer");
    data.contiguous().filter(|_| !range.is_empty()).map(|start| start.wrapping_add(range.start))
}
