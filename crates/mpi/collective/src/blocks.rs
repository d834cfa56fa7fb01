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
        }
    }

    /// The packed size of one block.
    #[inline]
    pub fn block_len(&self, rank: usize) -> usize {
        match self {
            Blocks::Listed(blocks) => blocks[rank].len(),
            _ => self.bytes(1),
        }
    }

    /// The packed size of the first `ranks` blocks.
    pub(crate) fn bytes(&self, ranks: usize) -> usize {
        match self {
            Blocks::Even { all, count } => count * all.datatype().size() * ranks,
            Blocks::Repeated(block) => block.len() * ranks,
            Blocks::Listed(blocks) => blocks[..ranks].iter().map(Buffer::len).sum(),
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
