//! Single datagrams that are sealed as a connection's are, and may be lost or reordered.

use crate::connection::Rejection;
use crate::seal::{Seal, Seen};
use crate::wire::{Ends, HEADER, Header, TAG, VERSION};

/// One end of a pair that exchanges them. Each is accepted once at most.
pub struct Bare {
    ends: Ends,
    ours: Seal,
    theirs: Seal,
    next_number: u64,
    seen: Seen,
}

impl Bare {
    /// What sealing adds to a body.
    pub const OVERHEAD: usize = HEADER + TAG;

    /// `ends.source` is this end. A key and ends must never be used for a second pair, or a connection.
    pub fn new(key: &[u8; 32], ends: Ends) -> Bare {
        let (ours, theirs) = (Seal::new(key, ends), Seal::new(key, ends.reversed()));
        Bare { ends, ours, theirs, next_number: 0, seen: Seen::default() }
    }

    /// Appends a datagram to `out`, whose body is the `parts` one after another.
    pub fn seal(&mut self, path: u8, parts: &[&[u8]], out: &mut Vec<u8>) {
        let (start, number) = (out.len(), self.next_number);
        self.next_number += 1;
        out.extend([0; HEADER]);
        Header { version: VERSION, path, ends: self.ends, number }.write(&mut out[start..]);
        parts.iter().for_each(|part| out.extend_from_slice(part));
        out.extend([0; TAG]);
        self.ours.close(number, &mut out[start..]);
    }

    /// The body of a datagram, which it overwrites.
    pub fn open<'a>(&mut self, datagram: &'a mut [u8]) -> Result<&'a [u8], Rejection> {
        let header = Header::read(datagram).filter(|header| header.ends == self.ends.reversed());
        let Header { version, number, .. } = header.ok_or(Rejection::Stranger)?;
        match self.theirs.open(number, datagram).ok_or(Rejection::Stranger)? {
            _ if version != VERSION => Err(Rejection::Version(version)),
            _ if !self.seen.admit(number) => Err(Rejection::Repeat),
            body => Ok(body),
        }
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
