//! Batches that were sealed straight from a writer's memory. Until they have arrived they are the only
//! copy of their bytes, and one is opened again if any of it is lost.

use crate::connection::Batch;
use std::collections::VecDeque;
use std::ops::Range;

/// The most that UDP takes in one call.
const ROOM: usize = 65_507;
const MOST_SPARES: usize = 32;

pub(crate) struct Sealed {
    /// Its part of the stream.
    pub bytes: Range<u64>,
    pub batch: Batch,
    pub buffer: Box<[u8]>,
}

#[derive(Default)]
pub(crate) struct Retained {
    /// In the stream's order.
    batches: VecDeque<Sealed>,
    /// The last is the likeliest to be in the cache.
    spares: Vec<Box<[u8]>>,
}

impl Retained {
    pub fn buffer(&mut self) -> Box<[u8]> {
        self.spares.pop().unwrap_or_else(|| vec![0; ROOM].into())
    }

    pub fn push(&mut self, sealed: Sealed) {
        self.batches.push_back(sealed);
    }

    /// The stream has arrived up to `offset`.
    pub fn confirm(&mut self, offset: u64) {
        while self.batches.front().is_some_and(|first| first.bytes.end <= offset) {
            self.release(0, |_| ());
        }
    }

    /// Gives up the batch that holds the byte at `offset`, if any does, and `open` gets its datagrams.
    pub fn give_up(&mut self, offset: u64, open: impl FnMut(&mut [u8])) {
        let place = self.batches.partition_point(|sealed| sealed.bytes.end <= offset);
        if self.batches.get(place).is_some_and(|sealed| sealed.bytes.contains(&offset)) {
            self.release(place, open);
        }
    }

    fn release(&mut self, place: usize, open: impl FnMut(&mut [u8])) {
        let Sealed { batch, mut buffer, .. } = self.batches.remove(place).expect("it was found");
        buffer[..batch.len].chunks_mut(batch.stride).for_each(open);
        if self.spares.len() < MOST_SPARES {
            self.spares.push(buffer);
        }
    }
}
