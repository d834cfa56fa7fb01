//! Copy kernels for memory that another core touches.
//!
//! The C library's `memcpy` takes `rep movsb` for a few KiB and up. On AMD's Zen cores that is five
//! times slower than a vector loop when source and target are aligned differently, as a `malloc`
//! block and a ring nearly always are.

#[cfg(target_arch = "x86_64")]
mod x86;

use std::arch::asm;
use std::time::Instant;

/// Like [`std::ptr::copy_nonoverlapping`].
///
/// # Safety
/// `len` bytes can be read at `from` and written at `to`, and the two ranges are apart.
#[inline]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if x86::LOOP_LENGTHS.contains(&len) && x86::loop_is_faster() {
        // SAFETY: the caller's promise; the kernel's length and feature were just checked.
        return unsafe { x86::copy::<false>(from, to, len) };
    }
    // SAFETY: the caller's promise.
    unsafe { std::ptr::copy_nonoverlapping(from, to, len) }
}

/// [`copy`] between slices of one length.
#[inline]
pub fn copy_slice(from: &[u8], to: &mut [u8]) {
    assert_eq!(from.len(), to.len());
    // SAFETY: both are that long, and a mutable slice overlaps no other.
    unsafe { copy(from.as_ptr(), to.as_mut_ptr(), from.len()) }
}

/// Starts fetching the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prepare_read(address: *const u8) {
    // SAFETY: a prefetch changes nothing and cannot fault.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("prefetcht0 [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Starts taking the cache line at `address` from the other cores.
#[inline(always)]
pub fn prepare_write(address: *const u8) {
    // SAFETY: as for `prepare_read`; a CPU that lacks the instruction skips it.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// [`copy`], with stores that bypass the cache where the CPU has them. They are complete on return.
unsafe fn copy_uncached(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if len >= x86::LOOP_LENGTHS.start && is_x86_feature_detected!("avx2") {
        // SAFETY: the caller's promise; the kernel's length and feature were just checked.
        return unsafe { x86::copy::<true>(from, to, len) };
    }
    // SAFETY: the caller's promise.
    unsafe { copy(from, to, len) }
}

/// Writes a stream of chunks for another core to read, in whichever way is faster at the moment.
///
/// Between cores that share a cache, ordinary stores win. Between cores that do not, stores that
/// bypass the cache are twice as fast. A virtual machine's cores move from one case to the other
/// while a program runs, so the choice is made by timing, and the other way is tried now and then.
#[derive(Default)]
pub struct StreamWriter {
    /// Recent picoseconds a byte, cached and uncached; 0 until tried.
    cost: [u32; 2],
    chunks: u32,
}

impl StreamWriter {
    const SHORTEST_TIMED: usize = 4096;
    const CHUNKS_A_TRIAL: u32 = 32;

    /// # Safety
    /// As for [`copy`].
    pub unsafe fn write(&mut self, from: *const u8, to: *mut u8, len: usize) {
        if len < Self::SHORTEST_TIMED {
            // SAFETY: the caller's promise.
            return unsafe { copy(from, to, len) };
        }
        let uncached = self.choose();
        let began = Instant::now();
        // SAFETY: the caller's promise.
        unsafe { if uncached { copy_uncached(from, to, len) } else { copy(from, to, len) } };
        self.learn(uncached, (began.elapsed().as_nanos() as u64 * 1000 / len as u64) as u32);
    }

    fn choose(&mut self) -> bool {
        self.chunks = self.chunks.wrapping_add(1);
        let [cached, uncached] = self.cost;
        // The reader pays for an uncached write too, so that has to win clearly.
        let best = uncached != 0 && uncached.saturating_add(uncached / 4) < cached;
        best != self.chunks.is_multiple_of(Self::CHUNKS_A_TRIAL)
    }

    /// A page fault or a preemption can only make a sample slower, so estimates rise gently.
    fn learn(&mut self, uncached: bool, sample: u32) {
        let cost = &mut self.cost[usize::from(uncached)];
        *cost = if *cost == 0 { sample } else { sample.min(cost.saturating_add(*cost / 8 + 1)) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_and_alignment_is_copied_exactly() {
        let source: Vec<u8> = (0..9000u32).map(|at| (at % 251) as u8 + 1).collect();
        for kernel in [copy, copy_uncached] {
            for len in (0..700).chain([2047, 2048, 4096, 8191]) {
                for (from, to) in [(0, 0), (1, 0), (0, 17), (16, 31), (5, 32), (63, 33)] {
                    let mut target = vec![0; len + 128];
                    // SAFETY: both ranges lie in their vectors.
                    unsafe { kernel(source[from..].as_ptr(), target[to..].as_mut_ptr(), len) };
                    assert_eq!(target[to..to + len], source[from..from + len]);
                    assert!(target[..to].iter().chain(&target[to + len..]).all(|&byte| byte == 0));
                }
            }
        }
    }

    #[test]
    fn the_writer_follows_the_faster_way_and_ignores_outliers() {
        let mut writer = StreamWriter::default();
        let mut uncached_among_320 = |cached_cost: u32, outlier: u32| {
            let mut step = |at: u32| {
                let uncached = writer.choose();
                let cost = if uncached { 100 } else { cached_cost };
                writer.learn(uncached, if at % 50 == 49 { cost * outlier } else { cost });
                uncached
            };
            (0..64).for_each(|at| _ = step(at));
            (0..320).filter(|&at| step(at)).count()
        };
        assert_eq!(uncached_among_320(60, 100), 10);
        assert_eq!(uncached_among_320(220, 1), 310);
        assert_eq!(uncached_among_320(60, 1), 10);
    }
}
