//! Temporary buffers. Whoever makes one keeps it until the transfers that use it are complete.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ops::Range;

use pmrt_datatype::{Buffer, Datatype, Scratch};

use crate::blocks::part;

const INLINE_BYTES: usize = 256;

/// Room for one operand of a reduction. A small one lies in the future that owns the room.
#[repr(C, align(16))]
pub(crate) struct Workspace {
    inline: UnsafeCell<MaybeUninit<[u8; INLINE_BYTES]>>,
    heap: Option<Scratch>,
}

impl Workspace {
    #[inline]
    pub fn new() -> Workspace {
        Workspace { inline: UnsafeCell::new(MaybeUninit::uninit()), heap: None }
    }

    /// A buffer laid out like `model`, valid until the room is moved, dropped or asked again.
    #[inline]
    pub fn like(&mut self, model: &Buffer) -> Buffer {
        let (count, datatype) = (model.count(), model.datatype());
        let span = model.len().max(count * datatype.extent().unsigned_abs());
        if span <= INLINE_BYTES && model.contiguous() == Some(model.base()) {
            // SAFETY: the data is one run from the base, which fits. Rooms are locals of pinned
            // futures that complete their transfers before they return.
            return unsafe { Buffer::new(self.inline.get().cast(), count, datatype.clone()) };
        }
        // SAFETY: as above.
        unsafe { self.heap.insert(Scratch::new(count, datatype)).buffer() }
    }
}

/// Room for packed data.
pub(crate) struct Packed(Scratch);

impl Packed {
    pub fn new(bytes: usize) -> Packed {
        Packed(Scratch::new(bytes, &Datatype::BYTE))
    }

    pub fn copy_of(data: &Buffer) -> Packed {
        let packed = Packed::new(data.len());
        packed.whole().copy_from(data);
        packed
    }

    pub fn whole(&self) -> Buffer {
        // SAFETY: the algorithms keep the room until their transfers are complete.
        unsafe { self.0.buffer() }
    }

    pub fn bytes(&self, range: Range<usize>) -> Buffer {
        part(&self.whole(), range)
    }

    /// Some of the equal blocks that the room is divided into.
    pub fn blocks(&self, blocks: Range<usize>, block_bytes: usize) -> Buffer {
        self.bytes(blocks.start * block_bytes..blocks.end * block_bytes)
    }
}
