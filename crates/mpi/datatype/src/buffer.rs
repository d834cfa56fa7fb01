//! Typed memory: MPI's triple of address, count and datatype.
//!
//! Whoever makes a `Buffer` promises that its memory is valid, so its methods are safe. Offsets
//! and lengths count packed bytes.

use std::mem::MaybeUninit;
use std::ptr;

use crate::{Datatype, copy};

/// How much goes through the stack at a time when both sides of a copy have gaps.
const STAGE: usize = 8192;

/// `count` items of a datatype at an address. It does not own the memory.
#[derive(Clone, Debug)]
pub struct Buffer {
    base: *mut u8,
    count: usize,
    len: usize,
    datatype: Datatype,
}

// SAFETY: the maker's promise covers whichever thread uses the buffer.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// # Safety
    /// While this buffer or one derived from it is used, the bytes that it selects must be valid
    /// for what is done with them, and free of conflicting access. `count * datatype.size()` must
    /// not overflow. The base itself may be anything, such as `MPI_BOTTOM`.
    #[inline(always)]
    pub unsafe fn new(base: *mut u8, count: usize, datatype: Datatype) -> Buffer {
        Buffer { base, count, len: count * datatype.size(), datatype }
    }

    /// # Safety
    /// As for [`Buffer::new`].
    #[inline]
    pub unsafe fn bytes(base: *mut u8, len: usize) -> Buffer {
        Buffer { base, count: len, len, datatype: Datatype::BYTE }
    }

    #[inline]
    pub fn empty() -> Buffer {
        Buffer { base: ptr::dangling_mut(), count: 0, len: 0, datatype: Datatype::BYTE }
    }

    /// The number of packed bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    /// The start of the data, if that is one gapless run in order. Without data it may be null.
    #[inline(always)]
    pub fn contiguous(&self) -> Option<*mut u8> {
        let shape = self.datatype.shape();
        (shape.gapless || self.count <= usize::from(shape.one_run))
            .then(|| self.base.wrapping_offset(shape.true_lb))
    }

    /// Copies the packed bytes from `offset` on into `out`. Panics if there are too few.
    #[inline(always)]
    pub fn pack(&self, offset: usize, out: &mut [u8]) {
        // SAFETY: a slice is valid for its length.
        unsafe { self.pack_raw(offset, out.as_mut_ptr(), out.len()) }
    }

    /// Stores `from` as the packed bytes from `offset` on. Panics if there is no room.
    #[inline(always)]
    pub fn unpack(&self, offset: usize, from: &[u8]) {
        // SAFETY: a slice is valid for its length.
        unsafe { self.unpack_raw(offset, from.as_ptr(), from.len()) }
    }

    /// [`Buffer::pack`] into memory that need not be initialized.
    ///
    /// # Safety
    /// `out` must be valid for writing `len` bytes.
    #[inline(always)]
    pub unsafe fn pack_raw(&self, offset: usize, out: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.transfer::<true>(offset, out, len) }
    }

    /// [`Buffer::unpack`] from memory that no slice can borrow.
    ///
    /// # Safety
    /// `from` must be valid for reading `len` bytes.
    #[inline(always)]
    pub unsafe fn unpack_raw(&self, offset: usize, from: *const u8, len: usize) {
        // SAFETY: the caller's promise; this direction only reads the packed side.
        unsafe { self.transfer::<false>(offset, from.cast_mut(), len) }
    }

    #[inline(always)]
    unsafe fn transfer<const PACK: bool>(&self, offset: usize, packed: *mut u8, len: usize) {
        assert!(offset <= self.len && len <= self.len - offset, "a copy overruns its buffer");
        // SAFETY: the range lies in this buffer, and the caller vouches for `packed`.
        unsafe {
            match self.contiguous() {
                Some(start) => copy::run::<PACK>(start.wrapping_add(offset), packed, len),
                None => self.transfer_scattered::<PACK>(offset, packed, len),
            }
        }
    }

    #[inline(never)]
    unsafe fn transfer_scattered<const PACK: bool>(
        &self,
        skip: usize,
        packed: *mut u8,
        len: usize,
    ) {
        if len > 0 {
            let (item, extent) = (self.datatype.layout(), self.datatype.extent());
            // SAFETY: as in `transfer`.
            unsafe { copy::items::<PACK>(item, extent, self.base, skip, packed, len) }
        }
    }

    /// All the packed bytes.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut packed = with_capacity(self.len);
        // SAFETY: the vector has room for the bytes, which packing initializes.
        unsafe {
            self.pack_raw(0, packed.as_mut_ptr(), self.len);
            packed.set_len(self.len);
        }
        packed
    }

    /// Copies as many packed bytes as both buffers have.
    #[inline]
    pub fn copy_from(&self, from: &Buffer) {
        let len = self.len.min(from.len);
        // SAFETY: a contiguous buffer is valid for its length from its start.
        unsafe {
            match (self.contiguous(), from.contiguous()) {
                (Some(to), Some(source)) if to == source => {}
                (Some(to), _) => from.pack_raw(0, to, len),
                (None, Some(source)) => self.unpack_raw(0, source, len),
                (None, None) => self.copy_staged(from, len),
            }
        }
    }

    #[inline(never)]
    fn copy_staged(&self, from: &Buffer, len: usize) {
        let mut stage = MaybeUninit::<[u8; STAGE]>::uninit();
        for offset in (0..len).step_by(STAGE) {
            let piece = STAGE.min(len - offset);
            // SAFETY: the stage has room for a piece, and is written before it is read.
            unsafe {
                from.pack_raw(offset, stage.as_mut_ptr().cast(), piece);
                self.unpack_raw(offset, stage.as_ptr().cast(), piece);
            }
        }
    }

    /// `count` items from item `first` on. Panics if there are too few.
    #[inline]
    pub fn elements(&self, first: usize, count: usize) -> Buffer {
        assert!(first <= self.count && count <= self.count - first, "a part overruns its buffer");
        // SAFETY: they are among this buffer's items.
        unsafe { self.displaced(first as isize, count) }
    }

    /// `count` items that start `first` extents from the base, within this buffer or not.
    ///
    /// # Safety
    /// As for [`Buffer::new`].
    #[inline]
    pub unsafe fn displaced(&self, first: isize, count: usize) -> Buffer {
        let shape = self.datatype.shape();
        let base = self.base.wrapping_offset(first.wrapping_mul(shape.extent));
        Buffer { base, count, len: count * shape.size, datatype: self.datatype.clone() }
    }
}

/// What a thread unwinds with when memory for a copy of the user's data is refused: so many bytes.
/// The C boundary makes an error of it, where the allocator would abort.
pub struct OutOfMemory(pub usize);

pub(crate) fn with_capacity<T>(len: usize) -> Vec<T> {
    let mut empty = Vec::new();
    if empty.try_reserve_exact(len).is_err() {
        std::panic::resume_unwind(Box::new(OutOfMemory(len.saturating_mul(size_of::<T>()))));
    }
    empty
}
