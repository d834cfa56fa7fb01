//! Moves bytes between a layout in memory and their packed form.
//!
//! `PACK` gives the direction. Only the first and last item of a range can be partial, so a seek
//! costs a division or a binary search a level, and all else runs in loops over whole items.
//!
//! Every function here requires that the bytes which the layout selects from `memory`, and the
//! packed bytes, are valid for the direction and do not overlap.

use std::mem::MaybeUninit;

use crate::layout::{Form, Layout, Part, part_at};

/// Up to this length, a call of the C library costs more than its loop saves.
#[cfg(target_arch = "x86_64")]
const LONGEST_ROW: usize = 256;

/// Moves packed bytes `skip..skip + len` of the items at `memory`, `memory + stride` and so on.
pub(crate) unsafe fn items<const PACK: bool>(
    item: &Layout,
    stride: isize,
    memory: *mut u8,
    skip: usize,
    mut packed: *mut u8,
    mut len: usize,
) {
    let step = |memory: *mut u8, n: usize| memory.wrapping_offset(stride.wrapping_mul(n as isize));
    let mut memory = step(memory, skip / item.size);
    let skip = skip % item.size;
    // SAFETY: the head, the whole items and the tail add up to the caller's range.
    unsafe {
        if skip > 0 {
            let head = len.min(item.size - skip);
            partial::<PACK>(item, memory, skip, packed, head);
            (memory, packed, len) = (step(memory, 1), packed.add(head), len - head);
        }
        let (count, tail) = (len / item.size, len % item.size);
        whole_items::<PACK>(item, count, stride, memory, packed);
        if tail > 0 {
            partial::<PACK>(item, step(memory, count), 0, packed.add(len - tail), tail);
        }
    }
}

/// Moves packed bytes `skip..skip + len` of one item.
unsafe fn partial<const PACK: bool>(
    layout: &Layout,
    memory: *mut u8,
    skip: usize,
    packed: *mut u8,
    len: usize,
) {
    let memory = memory.wrapping_offset(layout.offset);
    // SAFETY: each arm stays within the caller's range.
    unsafe {
        match &layout.form {
            Form::Run => run::<PACK>(memory.wrapping_add(skip), packed, len),
            Form::Loop { stride, item, .. } => {
                items::<PACK>(item, *stride, memory, skip, packed, len);
            }
            Form::Cells { len: size, offsets } => {
                let (offsets, skip) = (&offsets[skip / size..], skip % size);
                let cell = |index: usize| memory.wrapping_offset(offsets[index]);
                let head = len.min(size - skip);
                let (count, tail) = ((len - head) / size, (len - head) % size);
                run::<PACK>(cell(0).wrapping_add(skip), packed, head);
                cells::<PACK>(*size, &offsets[1..1 + count], memory, packed.add(head));
                if tail > 0 {
                    run::<PACK>(cell(1 + count), packed.add(len - tail), tail);
                }
            }
            Form::List(parts) => {
                let (first, last) = (part_at(parts, skip), part_at(parts, skip + len - 1));
                let (head, tail) = (&parts[first], &parts[last]);
                let into_head = skip - head.start;
                let head_len = len.min(head.layout.size - into_head);
                partial::<PACK>(&head.layout, memory, into_head, packed, head_len);
                if last > first {
                    whole_parts::<PACK>(&parts[first + 1..last], memory, packed.add(head_len));
                    let done = tail.start - skip;
                    partial::<PACK>(&tail.layout, memory, 0, packed.add(done), len - done);
                }
            }
        }
    }
}

unsafe fn whole_items<const PACK: bool>(
    item: &Layout,
    count: usize,
    stride: isize,
    memory: *mut u8,
    packed: *mut u8,
) {
    let memory = memory.wrapping_offset(item.offset);
    let all = Strided { memory, packed, count, stride, size: item.size };
    // SAFETY: `each` visits exactly the caller's items.
    unsafe {
        match &item.form {
            Form::Run => all.runs::<PACK>(),
            Form::Cells { len, offsets } => {
                all.each(|memory, packed| cells::<PACK>(*len, offsets, memory, packed));
            }
            Form::Loop { count, stride, item } => {
                all.each(|memory, packed| {
                    whole_items::<PACK>(item, *count, *stride, memory, packed)
                });
            }
            Form::List(parts) => {
                all.each(|memory, packed| whole_parts::<PACK>(parts, memory, packed))
            }
        }
    }
}

#[inline(always)]
unsafe fn whole_parts<const PACK: bool>(parts: &[Part], memory: *mut u8, mut packed: *mut u8) {
    for Part { layout, .. } in parts {
        // SAFETY: the parts are the caller's, and are packed one after the other.
        unsafe {
            if layout.is_run() {
                run::<PACK>(memory.wrapping_offset(layout.offset), packed, layout.size);
            } else {
                whole_items::<PACK>(layout, 1, 0, memory, packed);
            }
            packed = packed.add(layout.size);
        }
    }
}

unsafe fn cells<const PACK: bool>(len: usize, offsets: &[isize], memory: *mut u8, packed: *mut u8) {
    let all = |len: usize| {
        let cells = offsets.iter().map(move |&offset| memory.wrapping_offset(offset));
        cells.enumerate().map(move |(i, cell)| (cell, packed.wrapping_add(i * len)))
    };
    // SAFETY: the cells are the caller's, and are packed one after the other.
    unsafe {
        match len {
            4 => all(4).for_each(|(memory, packed)| fixed::<PACK, 4>(memory, packed)),
            8 => all(8).for_each(|(memory, packed)| fixed::<PACK, 8>(memory, packed)),
            _ => all(len).for_each(|(memory, packed)| run::<PACK>(memory, packed, len)),
        }
    }
}

/// `count` items of `size` packed bytes.
#[derive(Clone, Copy)]
struct Strided {
    memory: *mut u8,
    packed: *mut u8,
    count: usize,
    stride: isize,
    size: usize,
}

impl Strided {
    #[inline(always)]
    fn each(self, mut visit: impl FnMut(*mut u8, *mut u8)) {
        let (mut memory, mut packed) = (self.memory, self.packed);
        for _ in 0..self.count {
            visit(memory, packed);
            memory = memory.wrapping_offset(self.stride);
            packed = packed.wrapping_add(self.size);
        }
    }

    /// Moves items that are single runs, choosing the instructions once for all of them.
    unsafe fn runs<const PACK: bool>(self) {
        let size = self.size;
        // SAFETY: each arm moves exactly `size` bytes of each item.
        unsafe {
            match size {
                1 => self.fixed_runs::<PACK, 1>(),
                2 => self.fixed_runs::<PACK, 2>(),
                4 if PACK => self.gather::<u32, 4>(),
                4 => self.fixed_runs::<PACK, 4>(),
                8 if PACK => self.gather::<u64, 4>(),
                8 => self.fixed_runs::<PACK, 8>(),
                16 => self.fixed_runs::<PACK, 16>(),
                9..16 => self.each(|memory, packed| ends::<PACK, 8>(memory, packed, size)),
                17..=32 => self.each(|memory, packed| ends::<PACK, 16>(memory, packed, size)),
                #[cfg(target_arch = "x86_64")]
                33..=LONGEST_ROW if is_x86_feature_detected!("avx2") => self.rows_avx2::<PACK>(),
                _ => self.each(|memory, packed| run::<PACK>(memory, packed, size)),
            }
        }
    }

    #[inline(always)]
    unsafe fn fixed_runs<const PACK: bool, const N: usize>(self) {
        // SAFETY: an item is `N` bytes.
        Strided { size: N, ..self }
            .each(|memory, packed| unsafe { fixed::<PACK, N>(memory, packed) });
    }

    /// Packs items of one word `N` at a time, since stores are what limits the loop.
    #[inline(always)]
    unsafe fn gather<T: Copy, const N: usize>(self) {
        let Strided { memory, packed, count, stride, .. } = self;
        let item = |i: usize| memory.wrapping_offset(stride.wrapping_mul(i as isize));
        let packed = packed.cast::<MaybeUninit<T>>();
        // SAFETY: every index is below `count`, and an item is a `T`.
        unsafe {
            let load = |i: usize| item(i).cast::<MaybeUninit<T>>().read_unaligned();
            for first in (0..count / N).map(|group| group * N) {
                let group: [_; N] = std::array::from_fn(|i| load(first + i));
                packed.add(first).cast::<[_; N]>().write_unaligned(group);
            }
            (count - count % N..count).for_each(|i| packed.add(i).write_unaligned(load(i)));
        }
    }

    /// Moves items of 33 to [`LONGEST_ROW`] bytes without a call for each.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn rows_avx2<const PACK: bool>(self) {
        let size = self.size;
        // SAFETY: each arm moves exactly `size` bytes of each item.
        unsafe {
            match size {
                33..=64 => self.each(|memory, packed| ends::<PACK, 32>(memory, packed, size)),
                65..=128 => self.each(|memory, packed| ends::<PACK, 64>(memory, packed, size)),
                _ => self.each(|memory, packed| ends::<PACK, 128>(memory, packed, size)),
            }
        }
    }
}

#[inline(always)]
unsafe fn fixed<const PACK: bool, const N: usize>(memory: *mut u8, packed: *mut u8) {
    let (from, to) = if PACK { (memory, packed) } else { (packed, memory) };
    // SAFETY: both hold `N` bytes, and an array of bytes needs no alignment.
    unsafe { to.cast::<MaybeUninit<[u8; N]>>().write(from.cast::<MaybeUninit<[u8; N]>>().read()) }
}

/// Moves `N` to `2 * N` bytes as the first `N` and the last `N`.
#[inline(always)]
unsafe fn ends<const PACK: bool, const N: usize>(memory: *mut u8, packed: *mut u8, len: usize) {
    // SAFETY: `len` is at least `N`.
    unsafe {
        fixed::<PACK, N>(memory, packed);
        fixed::<PACK, N>(memory.add(len - N), packed.add(len - N));
    }
}

/// Moves one run; a short one without calling the C library.
#[inline(always)]
pub(crate) unsafe fn run<const PACK: bool>(memory: *mut u8, packed: *mut u8, len: usize) {
    // SAFETY: each arm moves exactly `len` bytes.
    unsafe {
        match len {
            33.. if PACK => pmrt_base::copy::copy(memory, packed, len),
            33.. => pmrt_base::copy::copy(packed, memory, len),
            16.. => ends::<PACK, 16>(memory, packed, len),
            8.. => ends::<PACK, 8>(memory, packed, len),
            4.. => ends::<PACK, 4>(memory, packed, len),
            2.. => ends::<PACK, 2>(memory, packed, len),
            1 => fixed::<PACK, 1>(memory, packed),
            0 => {}
        }
    }
}
