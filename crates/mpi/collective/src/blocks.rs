//! A buffer divided among ranks, which lets the plain, `v` and `w` forms share their algorithms.

use std::ops::Range;

use pmrt_datatype::Buffer;

#[derive(Clone)]
pub enum Blocks {
    /// Blocks of `count` items each, back to back in `all`.
    Even {
        all: Buffer,
        count: usize,
    },
    /// One block that serves for every rank.
    Repeated(Buffer),
    Listed(Vec<Buffer>),
    /// Those of a `v` form, as its arguments list them. Displacements count extents from `origin`.
    Displaced {
        origin: Buffer,
        counts: Numbers,
        displacements: Numbers,
    },
}

/// An array of the program's, of 32 or 64 bits an element.
#[derive(Clone, Copy)]
pub struct Numbers {
    start: usize,
    len: u32,
    is_wide: bool,
}

impl Numbers {
    /// # Safety
    /// The array is there, unchanged, for as long as this is used. In [`Blocks::Displaced`], no count is
    /// negative, and each block is as [`Buffer::new`] demands.
    #[inline(always)]
    pub unsafe fn new(start: *const u8, len: u32, is_wide: bool) -> Numbers {
        Numbers { start: start.expose_provenance(), len, is_wide }
    }

    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = isize> {
        (0..self.len as usize).map(move |nth| self.get(nth))
    }

    #[inline(always)]
    fn get(self, nth: usize) -> isize {
        assert!(nth < self.len as usize, "there is no such block");
        let start = std::ptr::with_exposed_provenance::<u8>(self.start);
        // SAFETY: the maker's promise.
        unsafe {
            match self.is_wide {
                true => start.cast::<i64>().add(nth).read_unaligned() as isize,
                false => start.cast::<i32>().add(nth).read_unaligned() as isize,
            }
        }
    }
}

impl Blocks {
    /// Divides `whole` into consecutive blocks with these numbers of elements.
    pub fn consecutive(whole: &Buffer, counts: impl IntoIterator<Item = usize>) -> Blocks {
        let mut end = 0;
        let blocks = counts.into_iter().map(|count| {
            end += count;
            part(whole, end - count..end)
        });
        Blocks::Listed(blocks.collect())
    }

    #[inline]
    pub fn block(&self, rank: usize) -> Buffer {
        match self {
            Blocks::Even { all, count } => all.elements(rank * count, *count),
            Blocks::Repeated(block) => block.clone(),
            Blocks::Listed(blocks) => blocks[rank].clone(),
            // SAFETY: the promise behind the numbers.
            Blocks::Displaced { origin, counts, displacements } => unsafe {
                origin.displaced(displacements.get(rank), counts.get(rank) as usize)
            },
        }
    }

    /// Whether the blocks may differ in size.
    #[inline(always)]
    pub fn is_varying(&self) -> bool {
        matches!(self, Blocks::Listed(_) | Blocks::Displaced { .. })
    }

    /// Buffers that together hold all blocks.
    pub fn buffers(&self) -> Vec<Buffer> {
        match self {
            Blocks::Even { all, .. } | Blocks::Repeated(all) => vec![all.clone()],
            Blocks::Listed(blocks) => blocks.clone(),
            Blocks::Displaced { counts, .. } => {
                (0..counts.len as usize).map(|rank| self.block(rank)).collect()
            }
        }
    }

    /// The packed size of one block.
    #[inline]
    pub fn block_len(&self, rank: usize) -> usize {
        match self {
            Blocks::Listed(blocks) => blocks[rank].len(),
            Blocks::Displaced { origin, counts, .. } => {
                counts.get(rank) as usize * origin.datatype().size()
            }
            Blocks::Even { all, count } => count * all.datatype().size(),
            Blocks::Repeated(block) => block.len(),
        }
    }

    /// The packed size of the first `ranks` blocks.
    pub(crate) fn bytes(&self, ranks: usize) -> usize {
        match self.is_varying() {
            true => (0..ranks).map(|rank| self.block_len(rank)).sum(),
            false => self.block_len(0) * ranks,
        }
    }
}

/// Some elements of `whole`.
#[inline]
pub(crate) fn part(whole: &Buffer, elements: Range<usize>) -> Buffer {
    whole.elements(elements.start, elements.len())
}

/// Copies `from` to `to`, unless they are one buffer.
#[inline]
pub(crate) fn settle(to: &Buffer, from: &Buffer) {
    if to.base() != from.base() {
        to.copy_from(from);
    }
}
