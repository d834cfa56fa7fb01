//! Batches that were sealed straight from a writer's memory. Until they have arrived they are the only
//! copy of their bytes, and one is opened again if any of it is lost.

use crate::batch::{Batch, BatchBuffer};
use crate::fragments::packets;
use std::collections::VecDeque;
use std::ops::Range;

const MOST_SPARES: usize = 32;

pub(crate) struct Sealed {
    /// Its part of the stream.
    pub bytes: Range<u64>,
    pub batch: Batch,
    pub buffer: BatchBuffer,
}

#[derive(Default)]
pub(crate) struct Retained {
    /// In the stream's order.
    batches: VecDeque<Sealed>,
    /// The last is the likeliest to be in the cache.
    spares: Vec<BatchBuffer>,
}

impl Retained {
    pub fn buffer(&mut self) -> BatchBuffer {
        self.spares.pop().unwrap_or_default()
    }

    pub fn push(&mut self, sealed: Sealed) {
        self.batches.push_back(sealed);
    }

    /// The stream has arrived up to `offset`.
    pub fn confirm(&mut self, offset: u64) {
        while self.batches.front().is_some_and(|first| first.bytes.end <= offset) {
            self.release(0);
        }
    }

    /// Gives up the batch that holds the byte at `offset`, if any does, and `open` gets its packets
    /// and their stride.
    pub fn give_up(&mut self, offset: u64, mut open: impl FnMut(&mut [u8], usize)) {
        let place = self.batches.partition_point(|sealed| sealed.bytes.end <= offset);
        if let Some(Sealed { bytes, batch, buffer }) = self.batches.get_mut(place)
            && bytes.contains(&offset)
        {
            packets(&mut buffer[..batch.len]).for_each(|packet| open(packet, batch.stride));
            self.release(place);
        }
    }

    fn release(&mut self, place: usize) {
        let Sealed { buffer, .. } = self.batches.remove(place).expect("it was found");
        if self.spares.len() < MOST_SPARES {
            self.spares.push(buffer);
        }
    }
}
