//! Memory in which the bodies of expected frames are stored as they come, by whichever thread reads
//! the sockets. Such frames take no room in their port, and are released at once.

use crate::interface::{HEAD, Port};
use std::collections::BTreeMap;
use std::mem::MaybeUninit;

/// The port and the head of the frames that belong to one landing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Label {
    port: usize,
    head_len: usize,
    head: [u8; HEAD],
}

impl Label {
    pub fn new(port: Port, head: &[u8]) -> Label {
        let mut label = Label { port: port.index(), head_len: head.len(), head: [0; HEAD] };
        label.head[..head.len()].copy_from_slice(head);
        label
    }

    pub fn head(&self) -> &[u8] {
        &self.head[..self.head_len]
    }
}

/// Memory that is still to be filled, from its start.
pub(super) struct Gap {
    start: *mut u8,
    pub len: usize,
}

// SAFETY: whoever makes a gap leaves its memory to it.
unsafe impl Send for Gap {}

impl Gap {
    /// # Safety
    /// The memory may be written, and is not used otherwise, while the gap or a part of it lives.
    pub unsafe fn new(start: *mut u8, len: usize) -> Gap {
        Gap { start, len }
    }

    /// Takes the first `len` bytes off.
    #[inline]
    pub fn split(&mut self, len: usize) -> Option<Gap> {
        self.len = self.len.checked_sub(len)?;
        let start = self.start;
        self.start = start.wrapping_add(len);
        Some(Gap { start, len })
    }

    #[inline]
    pub fn room(&mut self, len: usize) -> Option<&mut [MaybeUninit<u8>]> {
        // SAFETY: the promise of `new`.
        (len <= self.len).then(|| unsafe { std::slice::from_raw_parts_mut(self.start.cast(), len) })
    }

    pub fn fill(&mut self, bytes: &[u8]) {
        let first = self.split(bytes.len()).expect("the decoder keeps to the body's length");
        // SAFETY: the promise of `new`.
        unsafe { pmrt_base::copy::copy(bytes.as_ptr(), first.start, bytes.len()) };
    }
}

/// Those for one sender.
#[derive(Default)]
pub(super) struct Landings(BTreeMap<Label, Gap>);

impl Landings {
    pub fn insert(&mut self, label: Label, gap: Gap) {
        self.0.insert(label, gap);
    }

    pub fn remove(&mut self, label: &Label) {
        self.0.remove(label);
    }

    /// Where a frame's body belongs, if it is expected and fits, and whether it is the last.
    pub fn claim(&mut self, port: Port, head: &[u8], len: usize) -> Option<(Label, Gap, bool)> {
        let label = (len > 0 && !self.0.is_empty()).then(|| Label::new(port, head))?;
        let rest = self.0.get_mut(&label)?;
        Some((label, rest.split(len)?, rest.len == 0))
    }
}
