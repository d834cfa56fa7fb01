//! The addresses that are the predefined handles of Open MPI's ABI.
//!
//! They are those of objects in `libmpi.so.40`, or of the copies that the loader makes of them in the
//! executable, so that library lists them when it is loaded. An address is looked up and never
//! followed, and a wild handle is therefore an error like any other.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Handle, Word};

/// No object is smaller, so those that lie side by side get different slots.
const OBJECT_BITS: u32 = 8;
const SLOTS: usize = 2048;
const LIMIT: Word = Handle::PREDEFINED_LIMIT as Word;

/// A hash table with linear probing, nearly empty. A slot is an address times `LIMIT` plus its handle.
static BY_ADDRESS: [AtomicI64; SLOTS] = [const { AtomicI64::new(0) }; SLOTS];
static BY_HANDLE: [AtomicI64; Handle::PREDEFINED_LIMIT] =
    [const { AtomicI64::new(0) }; Handle::PREDEFINED_LIMIT];

/// The slot that has this address or would get it, and what it holds.
#[inline(always)]
fn probe(address: Word) -> (&'static AtomicI64, Word) {
    let mut index = address as usize >> OBJECT_BITS;
    loop {
        let slot = &BY_ADDRESS[index % SLOTS];
        let entry = slot.load(Relaxed);
        if entry >> LIMIT.ilog2() == address || entry == 0 {
            return (slot, entry);
        }
        index += 1;
    }
}

/// [`Handle::INVALID`] for any other address.
#[inline(always)]
pub fn handle_at(address: Word) -> Handle {
    Handle::from_bits((probe(address).1 & (LIMIT - 1)) as u32)
}

#[inline(always)]
pub fn address_of(handle: Handle) -> Option<Word> {
    BY_HANDLE.get(handle.bits() as usize).map(|place| place.load(Relaxed)).filter(|&at| at != 0)
}

/// The constructor of `libmpi.so.40` calls this for each object. The loader runs one constructor at a
/// time, and before any code that could use the object.
#[unsafe(no_mangle)]
extern "C" fn pmrt_ompi_predefine(address: Word, handle: Word) {
    let Some(place) = BY_HANDLE.get(handle as usize) else { return };
    probe(address).0.store(address << LIMIT.ilog2() | handle, Relaxed);
    if place.load(Relaxed) == 0 {
        place.store(address, Relaxed);
    }
}
