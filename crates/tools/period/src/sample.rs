//! What the detector is told about a call, and the compact form in which it keeps that.

/// What a call is for. It tells a checkpoint from the end of an outer loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    Plain,
    Collective,
    File,
    /// Its number of calls depends on timing, so it is no part of a period.
    Poll,
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// Which function was called.
    pub call: u16,
    pub nature: Nature,
    pub peer: i32,
    /// The buffer's address, or 0.
    pub buffer: usize,
    /// Any number that stands for the place in the program.
    pub site: u32,
}

/// The time at the end of a call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clocks {
    pub elapsed: u64,
    /// The part of `elapsed` that was spent in calls.
    pub in_calls: u64,
}

impl Clocks {
    /// Moves past a call. Time in which several threads are in calls counts once.
    #[inline]
    pub fn advance(&mut self, start: u64, end: u64) {
        self.in_calls += end.saturating_sub(start.max(self.elapsed));
        self.elapsed = self.elapsed.max(end);
    }
}

/// The part of a sample that must repeat exactly: call type and peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape(u32);

/// The part of a sample that only decides between a period and its multiples.
#[derive(Clone, Copy)]
pub(crate) struct Detail {
    pub site: u32,
    /// A digest of the address, and 0 for none.
    pub buffer: u32,
}

/// An odd constant with well-spread bits: 2^64 over the golden ratio.
pub(crate) const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// Folds `value` into `digest`, so that order matters.
pub(crate) fn mix(digest: u32, value: u32) -> u32 {
    ((u64::from(digest) << 32 | u64::from(value)).wrapping_mul(SPREAD) >> 32) as u32
}

impl Sample {
    pub(crate) fn shape(&self) -> Shape {
        Shape(mix(self.call.into(), self.peer as u32) << 2 | self.nature as u32)
    }

    pub(crate) fn detail(&self) -> Detail {
        let buffer = (self.buffer as u64).wrapping_mul(SPREAD) >> 32;
        Detail { site: self.site, buffer: buffer as u32 }
    }
}

impl Shape {
    pub fn is(self, nature: Nature) -> bool {
        self.0 & 3 == nature as u32
    }
}

impl From<Shape> for u32 {
    fn from(shape: Shape) -> u32 {
        shape.0
    }
}
