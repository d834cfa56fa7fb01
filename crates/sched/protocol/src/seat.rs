//! A process's seat: the memory through which it and the daemon agree on its CPUs.
//!
//! The process makes it, and keeps it from one daemon to the next. The daemon never waits for
//! anything in it, and what it reads there can change only how that process's job is served.

use std::io;

use super::{CpuSet, Pace};
use pmrt_job::memory::{Mapping, Segment, Shared};
use pmrt_job::sync::{AtomicU32, AtomicU64, Futex, Ordering};

/// Logical thread ids are below this.
pub const MOST_THREADS: usize = CpuSet::CAPACITY;
/// In [`Seat::usage`].
const MIXED: u32 = u32::MAX;

#[repr(C)]
pub struct Seat {
    /// The process whose seat it is. A forked child inherits one that is not its own.
    pub owner: AtomicU32,
    pub grant: Grant,
    /// The last argument of `CPUSRequest`, or 0.
    pub request: AtomicU32,
    /// The largest team that its OpenMP runtime would form, or 0.
    pub ceiling: AtomicU32,
    /// Counts the requests that wait for [`Grant::answered`].
    pub asked: AtomicU32,
    /// The program reports its pace itself, so the detector keeps quiet.
    pub is_self_timed: AtomicU32,
    /// The allocation with which it has worked since the last report: 0 if unknown, or `MIXED`.
    usage: AtomicU32,
    /// The allocation at the last report.
    reported_with: AtomicU32,
    /// The number of reports in the high half, and in the low one the CPUs of the last.
    reports: AtomicU64,
    /// The bits of each figure plus one, so that 0 is none.
    iteration_s: AtomicU64,
    mpi_percent: AtomicU64,
    /// One more than the highest logical thread id in use.
    pub thread_count: AtomicU32,
    pub threads: [ThreadSlot; MOST_THREADS],
    /// From the daemon, in a job that lends: its CPUs on this host, by rank.
    pool_size: AtomicU32,
    pool: [AtomicU32; CpuSet::CAPACITY],
    /// For each CPU, the thread that has bound itself there for a loan, or 0.
    pub guests: [AtomicU32; CpuSet::CAPACITY],
}

/// What the daemon writes, on cache lines of its own.
#[repr(C, align(128))]
pub struct Grant {
    /// 0 while no daemon looks after the process.
    pub cpus: AtomicU32,
    pub answered: Futex,
    /// Set before any thread is bound and cleared after the last is set free, so that the process
    /// can undo the binding wherever the daemon dies.
    pub is_bound: AtomicU32,
    /// A report could move a CPU, so it is worth a nudge.
    pub is_heeded: AtomicU32,
    /// The affinity that the process had before it was bound.
    home: [AtomicU64; CpuSet::CAPACITY / 64],
}

impl Grant {
    pub fn home(&self) -> CpuSet {
        let is_in =
            |&cpu: &usize| self.home[cpu / 64].load(Ordering::Relaxed) >> (cpu % 64) & 1 == 1;
        (0..CpuSet::CAPACITY).filter(is_in).collect()
    }

    pub fn set_home(&self, cpus: CpuSet) {
        for (index, word) in self.home.iter().enumerate() {
            let bits = (0..64).filter(|bit| cpus.contains(64 * index + bit)).map(|bit| 1 << bit);
            word.store(bits.sum(), Ordering::Relaxed);
        }
    }
}

#[repr(C)]
pub struct ThreadSlot {
    /// The kernel's id, or 0.
    pub tid: AtomicU32,
    pub is_released: AtomicU32,
}

// SAFETY: it holds only atomics.
unsafe impl Shared for Seat {}

/// A CPU, and the rank to which it is allocated.
#[derive(Clone, Copy, Debug)]
pub struct CpuOwner {
    pub rank: usize,
    pub cpu: usize,
}

/// The latest complete measurement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Report {
    pub serial: u32,
    /// Those that the process had throughout, or 0 if they changed.
    pub cpus: usize,
}

impl Seat {
    pub const NAME: &std::ffi::CStr = c"pmrt-seat";

    pub fn create() -> io::Result<Segment> {
        let segment = Segment::create(Seat::NAME)?;
        segment.grow(size_of::<Seat>() as u64)?;
        segment.write(0, &std::process::id().to_ne_bytes())?;
        Ok(segment)
    }

    /// Maps the seat of process `owner`.
    pub fn map(segment: &Segment, owner: u32) -> io::Result<Mapping> {
        let mapping = segment.map(0, size_of::<Seat>())?;
        match mapping.get::<Seat>(0).owner.load(Ordering::Relaxed) == owner {
            true => Ok(mapping),
            false => Err(io::Error::new(io::ErrorKind::InvalidData, "it is another process's")),
        }
    }

    /// The allocation, or 0.
    #[inline]
    pub fn cpus(&self) -> usize {
        self.grant.cpus.load(Ordering::Acquire) as usize
    }

    /// Like [`Seat::cpus`], for a caller that will work with so many.
    #[inline]
    pub fn use_cpus(&self) -> usize {
        let cpus = self.cpus();
        match self.usage.load(Ordering::Relaxed) {
            0 => self.usage.store(cpus as u32, Ordering::Relaxed),
            usage if usage == cpus as u32 || usage == MIXED => {}
            _ => self.usage.store(MIXED, Ordering::Relaxed),
        }
        cpus
    }

    /// Stores the figures that `pace` has.
    pub fn set_pace(&self, pace: Pace) {
        for (word, figure) in
            [(&self.iteration_s, pace.iteration_s), (&self.mpi_percent, pace.mpi_percent)]
        {
            if let Some(figure) = figure {
                word.store(figure.to_bits().wrapping_add(1), Ordering::Relaxed);
            }
        }
    }

    /// Leaves out a figure that is out of range.
    pub fn pace(&self) -> Pace {
        let read = |word: &AtomicU64, most: f64| {
            let figure = word.load(Ordering::Relaxed).checked_sub(1).map(f64::from_bits);
            figure.filter(|figure| (0.0..=most).contains(figure))
        };
        Pace {
            iteration_s: read(&self.iteration_s, f64::from(f32::MAX)),
            mpi_percent: read(&self.mpi_percent, 100.0),
        }
    }

    /// Declares the pace to be that of the time since the last report.
    pub fn close_report(&self) {
        let now = self.cpus() as u32;
        let before = self.reported_with.swap(now, Ordering::Relaxed);
        let cpus = match self.usage.swap(0, Ordering::Relaxed) {
            0 if before == now => now,
            MIXED => 0,
            usage => usage,
        };
        let serial = self.report().serial.wrapping_add(1);
        self.reports.store(u64::from(serial) << 32 | u64::from(cpus), Ordering::Release);
    }

    pub fn report(&self) -> Report {
        let word = self.reports.load(Ordering::Acquire);
        Report { serial: (word >> 32) as u32, cpus: word as u32 as usize }
    }

    pub fn set_pool(&self, pool: &[CpuOwner]) {
        let words = pool.iter().map(|held| (held.rank << 16 | held.cpu) as u32);
        for (word, value) in
            self.pool.iter().zip(words).chain([(&self.pool_size, pool.len() as u32)])
        {
            if word.load(Ordering::Relaxed) != value {
                word.store(value, Ordering::Relaxed);
            }
        }
    }

    /// While the daemon changes it, a CPU may be missing or be listed twice.
    pub fn pool(&self) -> impl Iterator<Item = CpuOwner> {
        let words = self.pool.iter().take(self.pool_size.load(Ordering::Relaxed) as usize);
        let words = words.map(|word| word.load(Ordering::Relaxed) as usize);
        words.map(|word| CpuOwner { rank: word >> 16, cpu: word & 0xffff })
    }

    /// The slots up to the highest in use.
    pub fn known_threads(&self) -> &[ThreadSlot] {
        &self.threads[..MOST_THREADS.min(self.thread_count.load(Ordering::Acquire) as usize)]
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_report_names_the_cpus_that_were_worked_with() {
        let segment = Seat::create().unwrap();
        assert!(Seat::map(&segment, std::process::id() + 1).is_err());
        let mapping = Seat::map(&segment, std::process::id()).unwrap();
        let seat: &Seat = mapping.get(0);
        let report_after = |used: &[u32], last: u32| {
            for &cpus in used {
                seat.grant.cpus.store(cpus, Ordering::Relaxed);
                seat.use_cpus();
            }
            seat.grant.cpus.store(last, Ordering::Relaxed);
            seat.close_report();
            seat.report().cpus
        };
        assert_eq!(report_after(&[4, 4], 6), 4);
        assert_eq!(report_after(&[], 6), 6);
        assert_eq!(report_after(&[], 5), 0);
        assert_eq!(report_after(&[5, 3, 5], 5), 0);
        assert_eq!(seat.report().serial, 4);

        seat.set_pace(Pace { iteration_s: Some(f64::NAN), mpi_percent: Some(0.0) });
        assert_eq!(seat.pace(), Pace { iteration_s: None, mpi_percent: Some(0.0) });
    }
}
