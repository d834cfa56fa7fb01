//! `MPI_Status` in each layout.

use super::face::StatusLayout;
use super::{ANY_SOURCE, ANY_TAG, Face, Word};

/// A status in the user's memory. Only the setters named for it touch the error field.
#[derive(Clone, Copy)]
pub struct Status {
    face: Face,
    ints: *mut i32,
}

#[inline(always)]
const fn layout(face: Face) -> StatusLayout {
    face.descriptor().status
}

/// Room for a status of any face.
pub type StatusRoom = [i32; 8];

impl Status {
    /// # Safety
    /// `address` must be that of a status of this face for as long as the result is used, and so
    /// must the addresses that [`Status::at`] is asked for.
    #[inline(always)]
    pub unsafe fn new(face: Face, address: *mut i32) -> Status {
        Status { face, ints: address }
    }

    #[inline(always)]
    pub fn face(self) -> Face {
        self.face
    }

    /// An element of the array that begins here.
    #[inline(always)]
    pub fn at(self, index: usize) -> Status {
        Status { ints: self.ints.wrapping_add(index * layout(self.face).len), ..self }
    }

    #[inline(always)]
    fn read(self, index: usize) -> i32 {
        // SAFETY: the promise of `new`; the index is within the layout.
        unsafe { self.ints.add(index).read_unaligned() }
    }

    #[inline(always)]
    fn write(self, index: usize, value: i32) {
        // SAFETY: as in `read`.
        unsafe { self.ints.add(index).write_unaligned(value) }
    }

    pub fn source(self) -> i32 {
        self.read(layout(self.face).public)
    }

    pub fn tag(self) -> i32 {
        self.read(layout(self.face).public + 1)
    }

    pub fn error(self) -> i32 {
        self.read(layout(self.face).public + 2)
    }

    /// The number of packed bytes that were transferred.
    pub fn bytes(self) -> usize {
        let StatusLayout { bytes, cancelled, .. } = layout(self.face);
        let half = |index| self.read(bytes + index) as u32 as usize;
        half(1) >> u32::from(cancelled.is_none()) << 32 | half(0)
    }

    pub fn cancelled(self) -> bool {
        match layout(self.face) {
            StatusLayout { cancelled: Some(flag), .. } => self.read(flag) != 0,
            StatusLayout { bytes, .. } => self.read(bytes + 1) & 1 == 1,
        }
    }

    #[inline(always)]
    pub fn set_source(self, source: Word) {
        self.write(layout(self.face).public, source as i32);
    }

    #[inline(always)]
    pub fn set_tag(self, tag: Word) {
        self.write(layout(self.face).public + 1, tag as i32);
    }

    pub fn set_error(self, code: i32) {
        self.write(layout(self.face).public + 2, code);
    }

    #[inline(always)]
    pub fn set_transfer(self, bytes: usize, cancelled: bool) {
        let (layout, high) = (layout(self.face), (bytes >> 32) as i32);
        self.write(layout.bytes, bytes as i32);
        match layout.cancelled {
            Some(flag) => {
                self.write(layout.bytes + 1, high);
                self.write(flag, cancelled.into());
            }
            None => self.write(layout.bytes + 1, high << 1 | i32::from(cancelled)),
        }
    }

    /// Makes it the standard's empty status.
    pub fn clear(self) {
        self.set_source(ANY_SOURCE.of(self.face));
        self.set_tag(ANY_TAG.of(self.face));
        self.set_error(0);
        self.set_transfer(0, false);
    }

    pub fn copy_from(self, other: Status) {
        (0..layout(self.face).len).for_each(|index| self.write(index, other.read(index)));
    }
}
