//! A rank has a fixed number of boards, which it leases to communicators. One that was given up is
//! leased again only when all of its readers have given up theirs.

use super::memory::{self, BOARDS, Closing, Panel};
use crate::{Result, runtime};
use parking_lot::Mutex;
use pmrt_collective::shared::Locality;
use pmrt_job::rank::Door;
use pmrt_transport::Endpoint;
use std::sync::atomic::Ordering;

/// For each of our boards: `None` while it is leased, otherwise who may still be reading it.
static VACANCIES: Mutex<[Option<Vec<Tenant>>; BOARDS]> =
    Mutex::new([const { Some(Vec::new()) }; BOARDS]);

/// One member's board during one lease.
#[derive(Clone, Copy)]
pub(super) struct Tenant {
    pub panel: &'static Panel,
    pub door: &'static Door,
    pub peer: Endpoint,
    place: usize,
    index: usize,
    tenancy: u32,
}

impl Tenant {
    /// From [`Lease::to_bits`]. `None` unless `peer` has a lease, and is of this job and host.
    pub fn new(peer: Endpoint, bits: u64) -> Option<Tenant> {
        let index = (bits as u32 as usize).checked_sub(1).filter(|&index| index < BOARDS)?;
        let (place, door) = (place_of(peer)?, &runtime::process().cells()[peer.index()].door);
        let tenancy = (bits >> 32) as u32;
        Some(Tenant { panel: memory::panel(place, index), door, peer, place, index, tenancy })
    }

    pub fn locality(&self) -> Option<Locality> {
        memory::locality(self.place)
    }

    pub fn closing(&self) -> &'static Closing {
        memory::closing(self.place, self.index)
    }

    pub fn arena_len(&self) -> usize {
        memory::arena_len(self.index)
    }

    pub fn arena(&self) -> Result<*mut u8> {
        memory::arena(self.place, self.index)
    }

    fn has_gone(&self) -> bool {
        self.panel.tenancy.load(Ordering::Acquire) != self.tenancy
    }
}

fn place_of(peer: Endpoint) -> Option<usize> {
    let process = runtime::process();
    process.block().local_ranks().binary_search(&process.endpoints().own_rank(peer)?).ok()
}

/// One of this rank's boards.
pub(crate) struct Lease {
    index: usize,
    pub(super) panel: &'static Panel,
    pub(super) arena_len: usize,
    readers: Vec<Tenant>,
}

impl Lease {
    pub fn take() -> Option<Lease> {
        let mut vacancies = VACANCIES.lock();
        let is_free = |all: &Vec<Tenant>| all.iter().all(Tenant::has_gone);
        let index = vacancies.iter().position(|readers| readers.as_ref().is_some_and(is_free))?;
        let place = place_of(runtime::process().endpoint())?;
        let panel = memory::panel(place, index);
        // The new members look only after they have this rank's binding.
        if vacancies[index].take().is_some_and(|readers| !readers.is_empty()) {
            let stamps = panel.slots.iter().map(|slot| &slot.stamp);
            let used = stamps.filter(|stamp| stamp.load(Ordering::Relaxed) != 0);
            used.chain([&panel.reached, &memory::closing(place, index).closed])
                .for_each(|it| it.store(0, Ordering::Relaxed));
        }
        Some(Lease { index, panel, arena_len: memory::arena_len(index), readers: Vec::new() })
    }

    /// How a binding names the lease; never 0.
    pub fn to_bits(&self) -> u64 {
        u64::from(self.panel.tenancy.load(Ordering::Relaxed)) << 32 | (self.index as u64 + 1)
    }

    pub(super) fn share_with(&mut self, readers: Vec<Tenant>) {
        self.readers = readers;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.panel.tenancy.fetch_add(1, Ordering::Release);
        VACANCIES.lock()[self.index] = Some(std::mem::take(&mut self.readers));
    }
}
