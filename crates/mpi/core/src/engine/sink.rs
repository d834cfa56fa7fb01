//! Where a receive puts its payload. The usual sink is just a range of bytes, which is cheap to keep.

use crate::envelope::{Envelope, Plane, Status};
use crate::{Error, error};
use pmrt_datatype::{Buffer, Kernel};

#[derive(Clone)]
pub(crate) struct Sink {
    start: *mut u8,
    len: usize,
    special: Option<Box<Special>>,
}

#[derive(Clone)]
enum Special {
    /// The payload goes here and not to the start.
    Scattered(Buffer),
    /// The payload is reduced with an operand, and the result stored.
    Reducing { kernel: Kernel, operand: *const u8, payload_first: bool },
}

// SAFETY: the addresses are those of `Buffer`s, which any thread may use.
unsafe impl Send for Sink {}
// SAFETY: as for `Send`.
unsafe impl Sync for Sink {}

impl Sink {
    #[inline(always)]
    pub fn storing(buffer: &Buffer) -> Sink {
        match buffer.contiguous() {
            Some(start) => Sink { start, len: buffer.len(), special: None },
            None => Sink {
                start: std::ptr::null_mut(),
                len: buffer.len(),
                special: Some(Box::new(Special::Scattered(buffer.clone()))),
            },
        }
    }

    pub fn reducing(kernel: Kernel, operand: &Buffer, out: &Buffer, payload_first: bool) -> Sink {
        // Chunks end on cache lines, and must not split an element.
        assert!(pmrt_transport::LINE.is_multiple_of(kernel.width()) && operand.len() == out.len());
        let [operand, start] = [operand, out]
            .map(|buffer| buffer.contiguous().expect("a kernel takes contiguous operands"));
        Sink {
            start,
            len: out.len(),
            special: Some(Box::new(Special::Reducing { kernel, operand, payload_first })),
        }
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        self.len
    }

    /// Where the payload goes, if it is stored as it is and in one piece.
    pub fn plain(&self) -> Option<*mut u8> {
        self.special.is_none().then_some(self.start)
    }

    /// The buffer, if the payload is stored as it is.
    pub fn buffer(&self) -> Option<Buffer> {
        match self.special.as_deref() {
            None => Some(self.bytes()),
            Some(Special::Scattered(buffer)) => Some(buffer.clone()),
            Some(Special::Reducing { .. }) => None,
        }
    }

    /// Takes the payload's bytes from `offset` on.
    #[inline(always)]
    pub fn put(&self, offset: usize, payload: &[u8]) {
        match &self.special {
            None => self.bytes().unpack(offset, payload),
            Some(special) => self.put_specially(special, offset, payload),
        }
    }

    /// How much of a message fits, and the error if that is not all.
    #[inline(always)]
    pub fn fit(&self, envelope: &Envelope, len: usize) -> (Status, Option<Error>) {
        (
            envelope.status(len.min(self.len)),
            (len > self.len).then(|| truncated(*envelope, len, self.len)),
        )
    }

    #[inline(always)]
    fn bytes(&self) -> Buffer {
        // SAFETY: the range is that of the contiguous buffer from which the sink was made.
        unsafe { Buffer::bytes(self.start, self.len) }
    }

    #[inline(never)]
    fn put_specially(&self, special: &Special, offset: usize, payload: &[u8]) {
        match *special {
            Special::Scattered(ref buffer) => buffer.unpack(offset, payload),
            Special::Reducing { kernel, operand, payload_first } => {
                assert!(offset + payload.len() <= self.len);
                let (theirs, mine) = (payload.as_ptr(), operand.wrapping_add(offset));
                let (left, right) = if payload_first { (theirs, mine) } else { (mine, theirs) };
                let len = payload.len() - payload.len() % kernel.width();
                // SAFETY: the range lies in the payload and in both buffers, which are equally long.
                unsafe { kernel.apply(left, right, self.start.add(offset), len) };
            }
        }
    }
}

#[cold]
pub(crate) fn truncated(envelope: Envelope, len: usize, room: usize) -> Error {
    let (source, tag) = (envelope.source, envelope.tag.0);
    match envelope.context.plane() {
        Plane::PointToPoint => {
            error!(
                Truncate,
                "the message from rank {source} with tag {tag} has {len} bytes, but the buffer holds {room}"
            )
        }
        _ => {
            error!(Truncate, "rank {source} sent {len} bytes, but the buffer for them holds {room}")
        }
    }
}
