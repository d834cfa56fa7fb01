//! Single datagrams that are sealed as a connection's are, and may be lost or reordered.

use crate::cipher::Mode;
use crate::connection::Rejection;
use crate::seal::{Purpose, Seal};
use crate::wire::{Ends, HEADER, TAG};

/// One end of a pair that exchanges them. Each is accepted once at most.
pub struct Bare(Seal);

impl Bare {
    /// What sealing adds to a body.
    pub const OVERHEAD: usize = HEADER + TAG;

    /// `ends.source` is this end.
    pub fn new(key: &[u8; 32], ends: Ends) -> Bare {
        let purpose = Purpose { label: "pmrt bare datagram", exposed: HEADER };
        Bare(Seal::new(key, purpose, ends, Some(Mode::fastest())))
    }

    /// Appends a datagram to `out`, whose body is the `parts` one after another.
    pub fn seal(&mut self, path: u8, parts: &[&[u8]], out: &mut Vec<u8>) {
        let start = out.len();
        out.extend([0; HEADER]);
        parts.iter().for_each(|part| out.extend_from_slice(part));
        out.extend([0; TAG]);
        self.0.close(path, &mut out[start..], None);
    }

    /// The body of a datagram, which it overwrites.
    pub fn open<'a>(&mut self, datagram: &'a mut [u8]) -> Result<&'a [u8], Rejection> {
        let (header, body) = self.0.open(datagram)?;
        if self.0.seen.admit(header.number) { Ok(body) } else { Err(Rejection::Repeat) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_datagram_opens_once_and_not_at_all_if_altered() {
        let ends = Ends { job: 1, source: 2, destination: 3 };
        let (mut here, mut there) =
            (Bare::new(&[7; 32], ends), Bare::new(&[7; 32], ends.reversed()));
        let mut datagram = Vec::new();
        here.seal(0, &[b"ab", b"c"], &mut datagram);
        for at in 0..datagram.len() {
            let mut altered = datagram.clone();
            altered[at] ^= 1;
            assert_eq!(there.open(&mut altered), Err(Rejection::Stranger));
        }
        assert_eq!(here.open(&mut datagram.clone()), Err(Rejection::Stranger));
        assert_eq!(there.open(&mut datagram.clone()), Ok(&b"abc"[..]));
        assert_eq!(there.open(&mut datagram), Err(Rejection::Repeat));
    }
}
