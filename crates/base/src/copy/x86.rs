//! The AVX2 copy loop.

use std::arch::x86_64::*;
use std::sync::LazyLock;

/// Below these `memcpy` is a vector loop itself, and above them it bypasses the cache.
pub const LOOP_LENGTHS: std::ops::Range<usize> = 512..16 << 20;
const VECTOR: usize = size_of::<__m256i>();

#[inline]
pub fn loop_is_faster() -> bool {
    static ON_AMD: LazyLock<bool> = LazyLock::new(|| {
        __cpuid(0).ebx == u32::from_le_bytes(*b"Auth") && is_x86_feature_detected!("avx2")
    });
    *ON_AMD
}

/// # Safety
/// As for [`crate::copy`]; the CPU has AVX2, and `len` is at least four vectors.
#[target_feature(enable = "avx2")]
pub unsafe fn copy<const UNCACHED: bool>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: every access starts at or after 0 and ends at or before `len`, and the stores in the
    // loop are aligned.
    unsafe {
        let load = |at: usize| _mm256_loadu_si256(from.add(at).cast());
        let mut at = to.align_offset(VECTOR);
        if at != 0 {
            _mm256_storeu_si256(to.cast(), load(0));
        }
        while at + 2 * VECTOR <= len {
            for (at, vector) in [(at, load(at)), (at + VECTOR, load(at + VECTOR))] {
                if UNCACHED {
                    _mm256_stream_si256(to.add(at).cast(), vector);
                } else {
                    // Volatile, or the compiler turns the loop back into a call to `memcpy`.
                    to.add(at).cast::<__m256i>().write_volatile(vector);
                }
            }
            at += 2 * VECTOR;
        }
        if at < len {
            for at in [len - 2 * VECTOR, len - VECTOR] {
                _mm256_storeu_si256(to.add(at).cast(), load(at));
            }
        }
        if UNCACHED {
            _mm_sfence();
        }
    }
}
