//! A rank's latest collective calls.
//!
//! The rank compares other ranks' messages with them. A launcher looks up where a call was made,
//! which the rank may have left long ago.

use crate::memory::Shared;
use crate::sync::AtomicU64;
use crate::sync::Ordering::Relaxed;

const RECORDS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The communicator, as this rank numbers it.
    pub context: u64,
    /// The call's place in that communicator's sequence. The lowest bit says which sequence.
    pub tag: u32,
    /// What the call was, in MPI's own encoding. Never 0.
    pub signature: u64,
    /// The address that it returns to, or 0.
    pub site: u64,
}

/// Threads write without a lock, so the key is sealed with the other two words: a torn record has
/// no key that anybody looks for.
#[repr(C, align(32))]
struct Record {
    seal: AtomicU64,
    signature: AtomicU64,
    site: AtomicU64,
}

#[repr(C, align(128))]
pub struct Journal {
    records: [Record; RECORDS],
    latest: AtomicU64,
}

// SAFETY: it holds only atomics.
unsafe impl Shared for Journal {}

#[inline(always)]
fn key(context: u64, tag: u32) -> u64 {
    context << 32 | u64::from(tag)
}

#[inline(always)]
fn slot(key: u64) -> usize {
    ((key >> 1).wrapping_add((key & 1) * 32).wrapping_add((key >> 34) * 13)) as usize % RECORDS
}

impl Record {
    #[inline(always)]
    fn write(&self, key: u64, signature: u64, site: u64) {
        self.seal.store(key ^ signature.rotate_left(17) ^ site, Relaxed);
        self.signature.store(signature, Relaxed);
        self.site.store(site, Relaxed);
    }

    #[inline(always)]
    fn read(&self) -> Call {
        let (signature, site) = (self.signature.load(Relaxed), self.site.load(Relaxed));
        let key = self.seal.load(Relaxed) ^ signature.rotate_left(17) ^ site;
        Call { context: key >> 32, tag: key as u32, signature, site }
    }
}

impl Journal {
    #[inline(always)]
    pub fn record(&self, Call { context, tag, signature, site }: Call) {
        let key = key(context, tag);
        self.records[slot(key)].write(key, signature, site);
        self.latest.store(key, Relaxed);
    }

    /// The signature of a call, unless it is yet to be made or has been forgotten.
    #[inline(always)]
    pub fn signature(&self, context: u64, tag: u32) -> Option<u64> {
        let wanted = key(context, tag);
        let call = self.records[slot(wanted)].read();
        (key(call.context, call.tag) == wanted && call.signature != 0).then_some(call.signature)
    }

    pub fn latest(&self) -> Call {
        self.records[slot(self.latest.load(Relaxed))].read()
    }

    /// The call with this tag and signature or, once that is forgotten, another that is just like it.
    pub fn find(&self, tag: u32, signature: u64) -> Option<Call> {
        let alike = self.records.iter().map(Record::read).filter(|it| it.signature == signature);
        alike.min_by_key(|call| call.tag.abs_diff(tag))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::{JobBlock, JobSpec};

    #[test]
    fn a_forgotten_or_torn_record_is_never_taken_for_another() {
        let block = JobBlock::create(JobSpec { size: 1, cpus: 1 }).unwrap();
        let journal = block.journal(0);
        assert_eq!(journal.signature(0, 0), None);
        let call = |place: u32| Call {
            context: 5,
            tag: place * 2,
            signature: 1 + u64::from(place % 3),
            site: 0x1000 + u64::from(place % 3),
        };
        (0..100).for_each(|place| journal.record(call(place)));
        assert_eq!((journal.signature(5, 198), journal.latest()), (Some(1), call(99)));
        assert_eq!([(5, 70), (9, 198), (5, 199)].map(|(c, t)| journal.signature(c, t)), [None; 3]);
        assert_eq!(journal.find(2, 2).map(|call| call.site), Some(0x1001));
        journal.records[slot(key(5, 198))].signature.store(2, Relaxed);
        assert_eq!(journal.signature(5, 198), None);
    }
}
