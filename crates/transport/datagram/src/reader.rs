//! Who gets the streams that arrive.

use std::mem::MaybeUninit;

/// `source` is the sending end, as in [`crate::Ends`].
pub trait Reader {
    /// Takes the next bytes of a stream.
    fn take(&mut self, source: usize, bytes: &[u8]);

    /// Where exactly the next `len` bytes belong, so that they are decrypted into place. The room may
    /// be overwritten for a packet that then proves false.
    fn room(&mut self, _source: usize, _len: usize) -> Option<&mut [MaybeUninit<u8>]> {
        None
    }

    /// The room that was last given holds the next `len` bytes.
    fn filled(&mut self, _source: usize, _len: usize) {}
}

impl<F: FnMut(usize, &[u8])> Reader for F {
    fn take(&mut self, source: usize, bytes: &[u8]) {
        self(source, bytes);
    }
}
