//! The bytes of a file that a view selects, numbered in the order of access.
//!
//! A *position* counts selected bytes; an *offset* counts bytes of the file.

use std::io;
use std::ops::Range;

use pmrt_datatype::{Buffer, Datatype, TypeError};

use crate::failure::reserve;
use crate::storage::Storage;

/// A filetype repeated without end from a displacement on.
#[derive(Clone)]
pub(crate) struct Selection {
    displacement: u64,
    filetype: Datatype,
    /// Whether offsets rise with positions. MPI demands it of files that are written, yet programs
    /// that break the rule run elsewhere, so they are served one run at a time.
    pub ascending: bool,
    pub mean_run: usize,
}

impl Selection {
    pub fn new(displacement: u64, filetype: Datatype) -> Selection {
        let (ascending, mean_run) = (filetype.is_ascending(), filetype.mean_run());
        Selection { displacement, filetype, ascending, mean_run }
    }

    pub fn is_empty(&self) -> bool {
        self.filetype.size() == 0
    }

    pub fn is_gapless(&self) -> bool {
        self.filetype.is_gapless()
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = self.displacement.to_le_bytes().to_vec();
        self.filetype.encode(&mut bytes);
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Selection, TypeError> {
        let (displacement, mut rest) = bytes.split_first_chunk().ok_or(TypeError::Malformed)?;
        Ok(Selection::new(u64::from_le_bytes(*displacement), Datatype::decode(&mut rest)?))
    }

    /// Whether every position below `end` has an offset that a file can have.
    pub fn reaches(&self, end: usize) -> bool {
        let span = self.filetype.span(end.div_ceil(self.filetype.size().max(1)));
        let offset =
            |displacement: isize| (self.displacement as i64).checked_add(displacement as i64);
        span.is_some_and(|span| offset(span.start) >= Some(0) && offset(span.end).is_some())
    }

    /// The runs that hold `positions`, as offset and length.
    pub fn runs(&self, positions: Range<usize>) -> impl Iterator<Item = (u64, usize)> {
        let offset =
            |displacement: isize| self.displacement.wrapping_add_signed(displacement as i64);
        self.filetype.runs(positions).map(move |run| (offset(run.offset), run.len))
    }

    pub fn offset_of(&self, position: usize) -> u64 {
        self.runs(position..position + 1).next().map_or(self.displacement, |run| run.0)
    }

    /// The offsets from the lowest to the highest byte of `positions`, which is not empty.
    pub fn span(&self, positions: &Range<usize>) -> Range<u64> {
        if self.ascending {
            return self.offset_of(positions.start)..self.offset_of(positions.end - 1) + 1;
        }
        let runs = self.runs(positions.clone()).map(|(offset, len)| offset..offset + len as u64);
        runs.reduce(|all, run| all.start.min(run.start)..all.end.max(run.end)).unwrap_or_default()
    }

    /// The first position whose byte lies at `offset` or above.
    pub fn position_at(&self, offset: u64) -> usize {
        if self.ascending {
            return self.filetype.bytes_below(offset.wrapping_sub(self.displacement) as isize);
        }
        let mut position = 0;
        // A filetype that does not move forward is taken once.
        let end = if self.filetype.extent() > 0 { usize::MAX } else { self.filetype.size() };
        for (start, len) in self.runs(0..end) {
            let below = len.min(offset.saturating_sub(start) as usize);
            position += below;
            if below < len {
                break;
            }
        }
        position
    }

    /// The part of `positions` that lies within `offsets`. The selection must be ascending.
    pub fn clip(&self, positions: &Range<usize>, offsets: &Range<u64>) -> Range<usize> {
        let clamped = |offset| self.position_at(offset).clamp(positions.start, positions.end);
        clamped(offsets.start)..clamped(offsets.end)
    }

    /// About how many runs `len` selected bytes are in.
    pub fn run_count(&self, len: usize) -> usize {
        len.div_ceil(self.mean_run)
    }
}

/// A stretch of the file, held in memory.
#[derive(Default)]
pub(crate) struct Image {
    start: u64,
    bytes: Vec<u8>,
}

impl Image {
    /// Reads `span`, with zeros beyond the end of the file. Returns where the file's bytes end.
    pub fn load(&mut self, storage: &Storage, span: Range<u64>) -> io::Result<u64> {
        self.place(&span)?;
        let len = storage.read(span.start, &mut self.bytes)?;
        self.bytes[len..].fill(0);
        Ok(span.start + len as u64)
    }

    /// Lets it hold `len` bytes without another allocation.
    pub fn reserve(&mut self, len: usize) -> io::Result<()> {
        reserve(&mut self.bytes, len)
    }

    fn place(&mut self, span: &Range<u64>) -> io::Result<()> {
        let len = (span.end - span.start) as usize;
        self.reserve(len)?;
        self.bytes.resize(len, 0);
        self.start = span.start;
        Ok(())
    }

    /// Makes it `span`, with no byte marked.
    pub fn clear(&mut self, span: Range<u64>) -> io::Result<()> {
        self.place(&span).map(|()| self.bytes.fill(0))
    }

    pub fn mark(&mut self, selection: &Selection, positions: Range<usize>) {
        static MARKS: [u8; 8192] = [1; 8192];
        let buffer = self.buffer(selection, positions.clone());
        for start in positions.clone().step_by(MARKS.len()) {
            buffer.unpack(start, &MARKS[..MARKS.len().min(positions.end - start)]);
        }
    }

    pub fn is_all_marked(&self) -> bool {
        !self.bytes.contains(&0)
    }

    pub fn store(&self, storage: &Storage) -> io::Result<()> {
        storage.write(self.start, &self.bytes)
    }

    /// Puts `data` at the selected bytes from `position` on.
    pub fn scatter(&mut self, selection: &Selection, position: usize, data: &[u8]) {
        self.buffer(selection, position..position + data.len()).unpack(position, data);
    }

    /// Fills `data` with the selected bytes from `position` on.
    pub fn gather(&mut self, selection: &Selection, position: usize, data: &mut [u8]) {
        self.buffer(selection, position..position + data.len()).pack(position, data);
    }

    /// The selection laid over this image; valid only at `positions`.
    fn buffer(&mut self, selection: &Selection, positions: Range<usize>) -> Buffer {
        if !positions.is_empty() {
            let (span, end) = (selection.span(&positions), self.start + self.bytes.len() as u64);
            assert!(self.start <= span.start && span.end <= end, "an access leaves its image");
        }
        let shift = selection.displacement.wrapping_sub(self.start) as usize;
        let count = positions.end.div_ceil(selection.filetype.size());
        let filetype = selection.filetype.clone();
        // SAFETY: the callers touch only `positions`, which lie in the image.
        unsafe { Buffer::new(self.bytes.as_mut_ptr().wrapping_add(shift), count, filetype) }
    }
}
