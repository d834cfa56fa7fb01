//! What the ranks' profilers say to each other, in `MPI_Init` and `MPI_Finalize`.

use std::ffi::c_int;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Handle, Mpi};
use crate::record::monotonic;

/// Of so many round trips, the quickest tells how far two hosts' clocks are apart.
const ROUND_TRIPS: usize = 8;

/// The same for processes whose monotonic clocks are the same.
fn clock_identity() -> u64 {
    let mut hasher = DefaultHasher::new();
    fs::read("/proc/sys/kernel/random/boot_id").ok().hash(&mut hasher);
    fs::read("/proc/self/timens_offsets").ok().hash(&mut hasher);
    hasher.finish()
}

impl Mpi {
    fn private_world(&self) -> Handle {
        let mut comm = 0;
        // SAFETY: the answer has room.
        unsafe { (self.real.comm_dup)(self.abi.world, &mut comm) };
        comm
    }

    fn receive(&self, comm: Handle, rank: usize, into: &mut [u8]) {
        let (count, byte, ignore) = (into.len() as c_int, self.abi.byte, self.abi.status_ignore);
        // SAFETY: the buffer has that many bytes.
        unsafe { (self.real.recv)(into.as_mut_ptr(), count, byte, rank as c_int, 0, comm, ignore) };
    }

    /// One and the same moment of just now, on each rank's monotonic clock. Collective.
    pub fn agree_on_origin(&self) -> u64 {
        let mut comm = self.private_world();
        // SAFETY: the buffer has that many bytes.
        let tell = |rank: usize, number: u64| unsafe {
            (self.real.send)(
                number.to_ne_bytes().as_ptr(),
                8,
                self.abi.byte,
                rank as c_int,
                0,
                comm,
            )
        };
        let hear = |rank: usize| {
            let mut bytes = [0; 8];
            self.receive(comm, rank, &mut bytes);
            u64::from_ne_bytes(bytes)
        };
        let (rank, clock, mut origin) = (self.rank(comm), clock_identity(), monotonic());
        // It spreads along a binomial tree.
        let first_child = (rank + 1).next_power_of_two();
        if rank > 0 {
            let parent = rank - first_child / 2;
            tell(parent, clock);
            let shares_clock = hear(parent) == clock;
            origin = hear(parent);
            let trip = |_| {
                let asked = monotonic();
                tell(parent, 0);
                let (theirs, length) = (hear(parent), monotonic() - asked);
                (length, (asked + length / 2).wrapping_sub(theirs))
            };
            let trips = (0..if shares_clock { 0 } else { ROUND_TRIPS }).map(trip);
            origin = origin.wrapping_add(trips.min().map_or(0, |(_, ahead)| ahead));
        }
        let children = std::iter::successors(Some(first_child), |step| Some(2 * step));
        for child in children.map(|step| rank + step).take_while(|&child| child < self.size(comm)) {
            let shares_clock = hear(child) == clock;
            tell(child, clock);
            tell(child, origin);
            for _ in 0..if shares_clock { 0 } else { ROUND_TRIPS } {
                hear(child);
                tell(child, monotonic());
            }
        }
        // SAFETY: the communicator was made above.
        unsafe { (self.real.comm_free)(&mut comm) };
        origin
    }

    /// Gives all ranks rank 0's number, and lets them leave together. Collective.
    pub fn agree(&self, number: u64) -> u64 {
        let mut bytes = number.to_ne_bytes();
        // SAFETY: the buffer has that many bytes.
        unsafe {
            (self.real.bcast)(bytes.as_mut_ptr(), 8, self.abi.byte, 0, self.abi.world);
            (self.real.barrier)(self.abi.world);
        }
        u64::from_ne_bytes(bytes)
    }

    /// Hands each rank's bytes to `take` on rank 0, one at a time, and then calls `finish` there.
    /// Collective: no rank leaves before that, since its exit could end the job.
    pub fn collect<T>(
        &self,
        own: &[u8],
        mut all: T,
        take: fn(&mut T, &[u8]),
        finish: impl FnOnce(T),
    ) {
        let mut comm = self.private_world();
        // SAFETY: the buffer has that many bytes.
        let send = |from: &[u8]| unsafe {
            (self.real.ssend)(from.as_ptr(), from.len() as c_int, self.abi.byte, 0, 0, comm)
        };
        if self.rank(comm) == 0 {
            take(&mut all, own);
            for rank in 1..self.size(comm) {
                let mut length = [0; size_of::<usize>()];
                self.receive(comm, rank, &mut length);
                let mut theirs = vec![0; usize::from_ne_bytes(length)];
                self.receive(comm, rank, &mut theirs);
                take(&mut all, &theirs);
            }
            finish(all);
        } else {
            send(&own.len().to_ne_bytes());
            send(own);
        }
        // SAFETY: the communicator was made above.
        unsafe {
            (self.real.barrier)(comm);
            (self.real.comm_free)(&mut comm);
        }
    }
}
