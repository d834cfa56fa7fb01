//! `MPI_Status` in both layouts.

use super::{ANY_SOURCE, ANY_TAG, Face, Word};

/// A status in the user's memory. Only the setters named for it touch the error field.
#[derive(Clone, Copy)]
pub struct Status {
    face: Face,
    ints: *mut i32,
}

/// Where the fields are, in `int`s.
struct Layout {
    len: usize,
    /// The source, which the tag and the error follow.
    public: usize,
    /// The low half of the byte count, then its high half above the cancelled bit, as in MPICH.
    private: usize,
}

#[inline(always)]
const fn layout(face: Face) -> Layout {
    match face {
        Face::Mpich => Layout { len: 5, public: 2, private: 0 },
        Face::Standard => Layout { len: 8, public: 0, private: 3 },
    }
}

/// Room for a status of either face.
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
        let half = |index| self.read(layout(self.face).private + index) as u32 as usize;
        half(1) >> 1 << 32 | half(0)
    }

    pub fn cancelled(self) -> bool {
        self.read(layout(self.face).private + 1) & 1 == 1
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
        self.write(layout(self.face).private, bytes as i32);
        self.write(layout(self.face).private + 1, (bytes >> 32 << 1) as i32 | i32::from(cancelled));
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
