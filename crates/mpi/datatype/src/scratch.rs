//! Temporary typed memory.

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::buffer::with_capacity;
use crate::{Buffer, Datatype};

/// The unit of scratch memory, aligned for every predefined type.
type Cell = MaybeUninit<u128>;

/// The most scratch memory between a type's data and one of its bounds.
const WIDEST_MARGIN: isize = 64 << 10;

/// Owned, uninitialized room for items of a datatype, laid out as in a user's buffer.
pub struct Scratch {
    memory: NonNull<[Cell]>,
    buffer: Buffer,
}

// SAFETY: the memory is owned, and reached only through buffers.
unsafe impl Send for Scratch {}
// SAFETY: as for `Send`.
unsafe impl Sync for Scratch {}

impl Scratch {
    /// Panics if the items span more than the address space.
    pub fn new(count: usize, datatype: &Datatype) -> Scratch {
        const CELL: usize = size_of::<Cell>();
        let span = datatype.span(count).expect("a buffer fits the address space");
        // A user's operator may copy whole structs, with the fields and padding around the data.
        let margin = |from: isize, to: isize| to.saturating_sub(from).clamp(0, WIDEST_MARGIN);
        let true_ub = datatype.true_lb() + datatype.true_extent();
        let start = span.start - margin(datatype.lb(), datatype.true_lb());
        let start = start - start.rem_euclid(CELL as isize);
        let end = span.end + margin(true_ub, datatype.shape().ub());
        let cells = end.abs_diff(start).div_ceil(CELL);
        let spare = Spares::for_block(cells).and_then(|mut spares| spares.take(cells));
        let memory = NonNull::from(Box::leak(spare.unwrap_or_else(|| allocate(cells))));
        let base = memory.as_ptr().cast::<u8>().wrapping_offset(start.wrapping_neg());
        // SAFETY: the allocation covers the span of the items.
        Scratch { memory, buffer: unsafe { Buffer::new(base, count, datatype.clone()) } }
    }

    /// The room as a buffer.
    ///
    /// # Safety
    /// Neither it nor a buffer derived from it may be used after this scratch is dropped.
    #[inline]
    pub unsafe fn buffer(&self) -> Buffer {
        self.buffer.clone()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // An operation that unwinds may drop its transfers later, and those can still write here.
        if !std::thread::panicking() {
            // SAFETY: `new` leaked this box.
            let block = unsafe { Box::from_raw(self.memory.as_ptr()) };
            if let Some(mut spares) = Spares::for_block(block.len()) {
                spares.keep(block);
            }
        }
    }
}

/// Long blocks that are free, oldest first. The allocator would give their pages back to the kernel, and
/// the next call would take longer to fault them in than to fill them.
struct Spares(Vec<Box<[Cell]>>);

impl Spares {
    /// In cells: the shortest block that is kept, and all of them together.
    const SHORTEST: usize = (64 << 10) / size_of::<Cell>();
    const MOST: usize = (16 << 20) / size_of::<Cell>();

    /// Those of the process, if a block of so many cells could be among them.
    fn for_block(cells: usize) -> Option<MutexGuard<'static, Spares>> {
        static SPARES: Mutex<Spares> = Mutex::new(Spares(Vec::new()));
        (Spares::SHORTEST..=Spares::MOST)
            .contains(&cells)
            .then(|| SPARES.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The latest that is long enough and would not be mostly wasted.
    fn take(&mut self, cells: usize) -> Option<Box<[Cell]>> {
        let nth = self.0.iter().rposition(|block| (cells..2 * cells).contains(&block.len()))?;
        Some(self.0.remove(nth))
    }

    fn keep(&mut self, block: Box<[Cell]>) {
        self.0.push(block);
        let mut total = self.0.iter().map(|block| block.len()).sum::<usize>();
        while total > Spares::MOST {
            total -= self.0.remove(0).len();
        }
    }
}

fn allocate(cells: usize) -> Box<[Cell]> {
    let mut memory = with_capacity::<Cell>(cells);
    // SAFETY: there is room for them, and a cell needs no value.
    unsafe { memory.set_len(cells) };
    memory.into_boxed_slice()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spares_are_used_again_and_stay_within_their_limit() {
        let (mut spares, quarter) = (Spares(Vec::new()), Spares::MOST / 4);
        let blocks = [(); 6].map(|()| allocate(quarter));
        let latest = blocks[5].as_ptr();
        blocks.into_iter().for_each(|block| spares.keep(block));
        assert_eq!(spares.0.len(), 4);
        assert!(spares.take(quarter + 1).is_none() && spares.take(quarter / 2).is_none());
        assert_eq!(spares.take(quarter - 1).map(|block| block.as_ptr()), Some(latest));
    }
}
