//! The sender's side of the stream: bytes are kept from when they are written until they have arrived.

use std::collections::VecDeque;
use std::ops::Range;

/// How far the stream may be sent beyond its first missing byte, which bounds a receiver's memory.
pub(crate) const SPAN: u64 = 8 << 20;

#[derive(Default)]
pub(crate) struct Outgoing {
    /// Byte `n` of the stream lies at `n - origin` modulo the length, a power of two.
    buffer: Box<[u8]>,
    origin: u64,
    /// Offsets into the stream, ascending.
    pub arrived: u64,
    pub sent: u64,
    pub written: u64,
    /// What is to be sent again. None of it lies below `arrived`.
    lost: VecDeque<Range<u64>>,
}

impl Outgoing {
    pub fn write(&mut self, bytes: &[u8]) {
        let offset = self.extend(bytes.len());
        self.fill(offset, bytes);
    }

    /// Lengthens the stream by bytes that are elsewhere until they are filled in. Returns their offset.
    pub fn extend(&mut self, len: usize) -> u64 {
        if self.arrived == self.written {
            // Starting over keeps to memory that is in the cache.
            self.origin = self.written;
        }
        let held = (self.written - self.arrived) as usize;
        if held + len > self.buffer.len() {
            let mut larger = vec![0; (held + len).next_power_of_two().max(4096)];
            self.read(self.arrived, &mut larger[..held]);
            (self.buffer, self.origin) = (larger.into(), self.arrived);
        }
        self.written += len as u64;
        self.written - len as u64
    }

    /// Bytes that have arrived are passed over.
    pub fn fill(&mut self, offset: u64, bytes: &[u8]) {
        let bytes = bytes.get(self.arrived.saturating_sub(offset) as usize..).unwrap_or_default();
        let start = self.place(offset.max(self.arrived));
        let (first, second) = bytes.split_at(bytes.len().min(self.buffer.len() - start));
        pmrt_base::copy::copy_slice(first, &mut self.buffer[start..][..first.len()]);
        pmrt_base::copy::copy_slice(second, &mut self.buffer[..second.len()]);
    }

    pub fn read(&self, offset: u64, out: &mut [u8]) {
        let start = self.place(offset);
        let (first, second) = out.split_at_mut(out.len().min(self.buffer.len() - start));
        pmrt_base::copy::copy_slice(&self.buffer[start..][..first.len()], first);
        pmrt_base::copy::copy_slice(&self.buffer[..second.len()], second);
    }

    /// Those bytes, if they lie in one piece.
    #[inline]
    pub fn view(&self, bytes: &Range<u64>) -> Option<&[u8]> {
        self.buffer[self.place(bytes.start)..].get(..(bytes.end - bytes.start) as usize)
    }

    #[inline]
    pub fn has_lost(&self) -> bool {
        !self.lost.is_empty()
    }

    #[inline]
    pub fn has_more(&self) -> bool {
        self.has_lost() || self.sent < self.written.min(self.arrived + SPAN)
    }

    /// The next bytes to send: at most `most`, and lost ones first.
    #[inline]
    pub fn take(&mut self, most: usize) -> Range<u64> {
        let Some(lost) = self.lost.front_mut() else {
            let start = self.sent;
            self.sent = self.written.min(self.arrived + SPAN).min(start + most as u64);
            return start..self.sent;
        };
        let taken = lost.start..lost.end.min(lost.start + most as u64);
        lost.start = taken.end;
        if lost.is_empty() {
            self.lost.pop_front();
        }
        taken
    }

    pub fn send_again(&mut self, bytes: Range<u64>) {
        let bytes = bytes.start.max(self.arrived)..bytes.end;
        match self.lost.back_mut() {
            _ if bytes.is_empty() => {}
            Some(last) if last.end == bytes.start => last.end = bytes.end,
            _ => self.lost.push_back(bytes),
        }
    }

    /// The stream has arrived up to `offset`, which was sent.
    pub fn confirm(&mut self, offset: u64) {
        self.arrived = self.arrived.max(offset);
        self.lost.retain_mut(|lost| {
            lost.start = lost.start.max(offset);
            !lost.is_empty()
        });
    }

    fn place(&self, offset: u64) -> usize {
        offset.wrapping_sub(self.origin) as usize & self.buffer.len().saturating_sub(1)
    }
}
