//! Comparing and merging pages a line at a time. A mask has a bit for each byte of a line.

pub const LINE: usize = 64;
pub type Line = [u8; LINE];

/// The bytes in which two lines differ.
#[cfg(target_arch = "x86_64")]
#[inline]
pub fn differences(one: &Line, other: &Line) -> u64 {
    use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8};
    let quarter = |at: usize| {
        // SAFETY: every x86-64 has SSE2, and both loads stay inside their lines.
        let same = unsafe {
            let load = |line: &Line| _mm_loadu_si128(line.as_ptr().add(at).cast());
            _mm_movemask_epi8(_mm_cmpeq_epi8(load(one), load(other)))
        };
        u64::from(same as u16) << at
    };
    !(quarter(0) | quarter(16) | quarter(32) | quarter(48))
}

#[cfg(not(target_arch = "x86_64"))]
pub use differences_by_words as differences;

/// The same, eight bytes at a time in ordinary registers.
#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline]
pub fn differences_by_words(one: &Line, other: &Line) -> u64 {
    const LOW: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    let pairs = one.as_chunks::<8>().0.iter().zip(other.as_chunks::<8>().0);
    pairs.enumerate().fold(0, |mask, (lane, (one, other))| {
        let changed = u64::from_le_bytes(*one) ^ u64::from_le_bytes(*other);
        let tops = (((changed & LOW) + LOW) | changed) & !LOW;
        mask | (tops.wrapping_mul(0x0002_0408_1020_4081) >> 56) << (8 * lane)
    })
}

/// Widens a page's masks to whole items of `unit` bytes. The page starts `phase` bytes into one.
pub fn widen(masks: &mut [u64], unit: usize, phase: usize) {
    if unit.is_power_of_two() && unit <= LINE {
        let item = u64::MAX >> (LINE - unit);
        let starts = u64::MAX / item;
        for mask in masks.iter_mut().filter(|mask| **mask != 0) {
            let folded = (0..unit.ilog2()).fold(*mask, |mask, step| mask | mask >> (1 << step));
            *mask = (folded & starts) * item;
        }
        return;
    }
    let (len, mut at) = (masks.len() * LINE, 0);
    while at < len {
        let rest = masks[at / LINE] >> (at % LINE);
        if rest == 0 {
            at = (at / LINE + 1) * LINE;
            continue;
        }
        let changed = at + rest.trailing_zeros() as usize;
        let into = (changed + phase) % unit;
        let end = (changed + unit - into).min(len);
        at = changed.saturating_sub(into);
        while at < end {
            let count = (LINE - at % LINE).min(end - at);
            masks[at / LINE] |= u64::MAX >> (LINE - count) << (at % LINE);
            at += count;
        }
    }
}

/// Stores the bytes of `mask`, and touches no other: another thread may be writing those.
///
/// # Safety
/// A line can be written at `to`.
#[inline]
pub unsafe fn store(to: *mut u8, from: &Line, mask: u64) {
    // SAFETY: every copy stays inside the line.
    let copy = |at: usize, len| unsafe { to.add(at).copy_from_nonoverlapping(&from[at], len) };
    if mask == u64::MAX {
        return copy(0, LINE);
    }
    for (lane, bits) in mask.to_le_bytes().into_iter().enumerate() {
        match bits {
            0 => {}
            0xff => copy(8 * lane, 8),
            0x0f => copy(8 * lane, 4),
            0xf0 => copy(8 * lane + 4, 4),
            mut bits => {
                while bits != 0 {
                    copy(8 * lane + bits.trailing_zeros() as usize, 1);
                    bits &= bits - 1;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn storing_the_differences_makes_lines_equal_and_touches_nothing_else() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let old: Line = std::array::from_fn(|_| random.u8(..));
            let share = random.u8(..=8);
            let new = old.map(|byte| byte ^ u8::from(random.u8(..8) < share) << random.u8(..8));
            let mask = differences(&old, &new);
            assert_eq!(mask, differences_by_words(&old, &new));
            let mut target = [7; LINE];
            // SAFETY: the target is a line.
            unsafe { store(target.as_mut_ptr(), &new, mask) };
            assert!((0..LINE).all(|at| target[at] == if old[at] == new[at] { 7 } else { new[at] }));
        }
    }

    #[test]
    fn widening_takes_exactly_the_items_that_changed() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..3000 {
            let (unit, page) = (random.usize(1..=256) >> random.usize(..6), random.usize(..9));
            let (unit, changed) = (unit.max(1), [(); 5].map(|()| random.usize(..256)));
            let (phase, mut masks) = (page * 256 % unit, [0u64; 4]);
            changed.iter().for_each(|at| masks[at / LINE] |= 1 << (at % LINE));
            widen(&mut masks, unit, phase);
            for at in 0..256 {
                let wanted =
                    changed.iter().any(|byte| (byte + phase) / unit == (at + phase) / unit);
                assert_eq!(masks[at / LINE] >> (at % LINE) & 1 == 1, wanted, "unit {unit}");
            }
        }
    }
}
