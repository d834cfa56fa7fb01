//! Secrecy, authenticity and freshness of packets.
//!
//! Each direction of each pair has an AEGIS key of its own, and a packet's number is its nonce.
//! The sender picks the mode that is fastest on its CPU, and names it in the header.
//! The key is derived by HKDF (RFC 5869) from the job's secret, a label for its use, both ends,
//! and an incarnation that the sender draws at random. So a sender that starts again repeats no
//! nonce. A receiver keeps to the first incarnation that proves genuine, and accepts no number twice.
//!
//! In the clear, the tag is a constant that is derived in the same way. It tells strays, not forgeries.

use crate::cipher::{Block, Cipher, Mode, Text};
use crate::connection::Rejection;
use crate::fragments::shares;
use crate::wire::{CLEAR, EXPOSED, Ends, HEADER, Header, MODE, TAG, VERSION};
use ring::hkdf;
use ring::rand::{self, SystemRandom};
use std::mem::MaybeUninit;

/// A number that names the job with this secret, and tells nothing of the secret.
pub fn job_id(secret: &[u8; 32]) -> u64 {
    let [id @ .., _, _, _, _, _, _, _, _] = derive(secret, &[b"pmrt job id"]);
    u64::from_le_bytes(id)
}

fn derive(secret: &[u8; 32], info: &[&[u8]]) -> Block {
    let (secret, mut bytes) = (hkdf::Prk::new_less_safe(hkdf::HKDF_SHA256, secret), [0; 32]);
    let filled = secret.expand(info, hkdf::HKDF_SHA256).and_then(|all| all.fill(&mut bytes));
    filled.expect("one hash is not too long");
    *bytes.first_chunk().expect("a hash is longer than a key")
}

/// The key of one direction.
enum Key {
    Sealing(Cipher),
    Clear(Block),
}

impl Key {
    fn new(secret: &[u8; 32], label: &str, header: &Header) -> Key {
        let Header { ends, incarnation, version, .. } = *header;
        let ends = [ends.job, ends.source, ends.destination].map(u32::to_le_bytes);
        let info =
            [label.as_bytes(), &[version & MODE], ends.as_flattened(), &incarnation.to_le_bytes()];
        let key = derive(secret, &info);
        match Mode::ALL.get(usize::from(version >> MODE.trailing_zeros())) {
            Some(&mode) => Key::Sealing(Cipher::new(mode, key)),
            None => Key::Clear(key),
        }
    }

    /// Returns whether the packet is genuine. Its secret part is decrypted in place, or `into` there.
    #[inline]
    fn open(
        &self,
        number: u64,
        exposed: usize,
        (packet, stride): (&mut [u8], usize),
        into: Option<&mut [MaybeUninit<u8>]>,
    ) -> bool {
        if packet.len() > stride {
            let share = stride - EXPOSED - TAG;
            let (associated, tag) = ends_of(packet);
            let Some(room) = into else {
                let pieces = shares(packet, stride).map(Text::InPlace);
                return self.open_pieces(number, &associated, pieces, &tag);
            };
            let pieces = shares(packet, stride).zip(room.chunks_mut(share));
            let pieces = pieces.map(|(from, to)| Text::Apart(from, to));
            let is_genuine = self.open_pieces(number, &associated, pieces, &tag);
            if !is_genuine {
                room.fill(MaybeUninit::new(0));
            }
            return is_genuine;
        }
        let Some((associated, secret, tag)) = parts(packet, exposed) else { return false };
        let text = match into {
            Some(room) => Text::Apart(secret, room),
            None => Text::InPlace(secret),
        };
        match self {
            Key::Sealing(cipher) => cipher.decrypt(&nonce(number), associated, text, tag),
            Key::Clear(constant) => (tag == constant).then(|| text.copy()).is_some(),
        }
    }

    #[inline]
    fn open_pieces<'a>(
        &self,
        number: u64,
        associated: &[u8],
        pieces: impl Iterator<Item = Text<'a>>,
        tag: &Block,
    ) -> bool {
        match self {
            Key::Sealing(cipher) => cipher.decrypt_pieces(&nonce(number), associated, pieces, tag),
            Key::Clear(constant) => {
                (tag == constant).then(|| pieces.for_each(Text::copy)).is_some()
            }
        }
    }
}

/// Of a packet in fragments: what is only authenticated, and the tag.
fn ends_of(packet: &[u8]) -> ([u8; EXPOSED], Block) {
    let ends = packet.first_chunk().zip(packet.last_chunk());
    ends.map(|(first, last)| (*first, *last)).expect("it has a fragment")
}

/// What is only authenticated, what is encrypted too, and the tag.
#[inline]
fn parts(datagram: &mut [u8], exposed: usize) -> Option<(&[u8], &mut [u8], &mut Block)> {
    let (associated, rest) = datagram.split_at_mut_checked(exposed)?;
    let (secret, tag) = rest.split_last_chunk_mut()?;
    Some((associated, secret, tag))
}

/// What datagrams are for.
#[derive(Clone, Copy)]
pub(crate) struct Purpose {
    pub label: &'static str,
    /// How many bytes at their start are not encrypted. The header is among them.
    pub exposed: usize,
}

/// Both directions of one pair.
pub(crate) struct Seal {
    secret: [u8; 32],
    purpose: Purpose,
    /// Of the next datagram.
    pub next: Header,
    ours: Key,
    /// With their incarnation, and their version and mode.
    theirs: Option<((u64, u8), Key)>,
    pub seen: Seen,
}

impl Seal {
    /// `ends.source` is this end. Without a mode nothing is encrypted.
    pub fn new(secret: &[u8; 32], purpose: Purpose, ends: Ends, mode: Option<Mode>) -> Seal {
        let random = rand::generate(&SystemRandom::new()).expect("the kernel gives random bytes");
        let incarnation = u64::from_le_bytes(random.expose());
        let version = VERSION | mode.map_or(CLEAR, |mode| (mode as u8) << MODE.trailing_zeros());
        let next = Header { version, path: 0, ends, incarnation, number: 0 };
        let ours = Key::new(secret, purpose.label, &next);
        Seal { secret: *secret, purpose, next, ours, theirs: None, seen: Seen::default() }
    }

    /// Fills in the header and the tag, and encrypts the secret part, which is in place unless it comes
    /// `from` elsewhere. Returns the number.
    #[inline]
    pub fn close(&mut self, path: u8, datagram: &mut [u8], from: Option<&[u8]>) -> u64 {
        let number = self.next.number;
        Header { path, ..self.next }.write(datagram);
        self.next.number += 1;
        let (associated, secret, tag) =
            parts(datagram, self.purpose.exposed).expect("the caller has left room");
        let text = match from {
            Some(from) => Text::over(from, secret),
            None => Text::InPlace(secret),
        };
        match &self.ours {
            Key::Sealing(cipher) => cipher.encrypt(&nonce(number), associated, text, tag),
            Key::Clear(constant) => {
                text.copy();
                *tag = *constant;
            }
        }
        number
    }

    /// The same for a packet in fragments of `stride` bytes. Only the first gets the header.
    pub fn close_fragments(
        &mut self,
        path: u8,
        (packet, stride): (&mut [u8], usize),
        from: Option<&[u8]>,
    ) -> u64 {
        let number = self.next.number;
        Header { path, ..self.next }.write(packet);
        self.next.number += 1;
        let (associated, _) = ends_of(packet);
        let mut sources = from.map(|from| from.chunks(stride - EXPOSED - TAG));
        let pieces =
            shares(packet, stride).map(|to| match sources.as_mut().and_then(Iterator::next) {
                Some(from) => Text::over(from, to),
                None => Text::InPlace(to),
            });
        let tag = match &self.ours {
            Key::Sealing(cipher) => cipher.encrypt_pieces(&nonce(number), &associated, pieces),
            Key::Clear(constant) => {
                pieces.for_each(Text::copy);
                *constant
            }
        };
        *packet.last_chunk_mut().expect("it has a fragment") = tag;
        number
    }

    /// Decrypts a packet that this end has closed. Returns whether it was one.
    pub fn reopen(&self, packet: (&mut [u8], usize)) -> bool {
        let number = Header::read(packet.0).map(|header| header.number);
        number.is_some_and(|number| self.ours.open(number, self.purpose.exposed, packet, None))
    }

    /// The header and the body of a genuine datagram, which may be a repeat.
    pub fn open<'a>(&mut self, datagram: &'a mut [u8]) -> Result<(Header, &'a [u8]), Rejection> {
        let header = self.open_packet((datagram, usize::MAX), None)?;
        Ok((header, &datagram[HEADER..datagram.len() - TAG]))
    }

    /// The same for a packet in datagrams of this stride. Its secret part is decrypted in place, or
    /// `into` there.
    #[inline]
    pub fn open_packet(
        &mut self,
        packet: (&mut [u8], usize),
        into: Option<&mut [MaybeUninit<u8>]>,
    ) -> Result<Header, Rejection> {
        let header =
            Header::read(packet.0).filter(|header| header.ends == self.next.ends.reversed());
        let header = header.ok_or(Rejection::Stranger)?;
        let (sender, Purpose { label, exposed }) =
            ((header.incarnation, header.version), self.purpose);
        let open = |key: &Key| match key.open(header.number, exposed, packet, into) {
            true => Ok(()),
            false => Err(Rejection::Stranger),
        };
        match &self.theirs {
            Some((known, key)) if *known == sender => open(key)?,
            Some(_) => return Err(Rejection::Stranger),
            None => {
                let key = Key::new(&self.secret, label, &header);
                open(&key)?;
                if header.version & !MODE != self.next.version & !MODE {
                    return Err(Rejection::Version(header.version & !MODE));
                }
                if matches!(key, Key::Clear(_)) != matches!(self.ours, Key::Clear(_)) {
                    return Err(Rejection::Encryption);
                }
                self.theirs = Some((sender, key));
            }
        }
        Ok(header)
    }
}

#[inline]
fn nonce(number: u64) -> Block {
    u128::from(number).to_le_bytes()
}

/// Words of 64 numbers each that are remembered. Anything older counts as seen.
const MEMORY: u64 = 32;

/// The numbers that have been accepted.
#[derive(Default)]
pub(crate) struct Seen {
    newest_word: u64,
    words: [u64; MEMORY as usize],
}

impl Seen {
    /// Whether [`Seen::admit`] would refuse it.
    pub fn has(&self, number: u64) -> bool {
        let (word, bit) = (number / 64, 1 << (number % 64));
        word + MEMORY <= self.newest_word
            || (word <= self.newest_word && self.words[(word % MEMORY) as usize] & bit != 0)
    }

    /// Returns whether `number` is new.
    #[inline]
    pub fn admit(&mut self, number: u64) -> bool {
        let (word, bit) = (number / 64, 1 << (number % 64));
        if word + MEMORY <= self.newest_word {
            return false;
        }
        for stale in (self.newest_word + 1..=word).take(MEMORY as usize) {
            self.words[(stale % MEMORY) as usize] = 0;
        }
        self.newest_word = self.newest_word.max(word);
        let word = &mut self.words[(word % MEMORY) as usize];
        std::mem::replace(word, *word | bit) & bit == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    const ENDS: Ends = Ends { job: 1, source: 2, destination: 3 };
    const USE: Purpose = Purpose { label: "use", exposed: HEADER };
    type Datagram = [u8; HEADER + 32 + TAG];

    fn first_of(purpose: Purpose, mode: Option<Mode>) -> Datagram {
        let mut datagram = [0; HEADER + 32 + TAG];
        Seal::new(&[7; 32], purpose, ENDS, mode).close(0, &mut datagram, None);
        datagram
    }

    #[test]
    fn a_sender_that_starts_again_has_another_key() {
        let mode = Some(Mode::fastest());
        let (first, again) = (first_of(USE, mode), first_of(USE, mode));
        assert_ne!(first[HEADER..][..32], again[HEADER..][..32]);
        let mut receiver = Seal::new(&[7; 32], USE, ENDS.reversed(), mode);
        let mut open =
            |mut datagram: Datagram| receiver.open(&mut datagram).map(|opened| opened.1.len());
        let other = Purpose { label: "another use", ..USE };
        assert_eq!(open(first_of(other, mode)), Err(Rejection::Stranger));
        assert_eq!(open(first_of(USE, None)), Err(Rejection::Encryption));
        assert_eq!((open(first), open(again)), (Ok(32), Err(Rejection::Stranger)));
    }

    #[test]
    fn hosts_with_different_cpus_read_each_other() {
        for (theirs, ours) in Mode::ALL.into_iter().flat_map(|one| Mode::ALL.map(|to| (one, to))) {
            let mut receiver = Seal::new(&[7; 32], USE, ENDS.reversed(), Some(ours));
            let mut datagram = first_of(USE, Some(theirs));
            assert_eq!(receiver.open(&mut datagram).unwrap().1, [0; 32]);
        }
    }

    #[test]
    fn another_jobs_datagram_is_a_stranger_in_the_clear_too() {
        let mut datagram = first_of(USE, None);
        let mut open = |key| Seal::new(key, USE, ENDS.reversed(), None).open(&mut datagram).is_ok();
        assert_eq!((open(&[8; 32]), open(&[7; 32])), (false, true));
    }

    #[test]
    fn a_number_is_admitted_once_and_a_recent_one_always() {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut seen, mut model, mut newest) = (Seen::default(), HashSet::new(), 5000u64);
        assert!(seen.admit(newest) && model.insert(newest));
        for _ in 0..100_000 {
            let leap = if random.u8(..) == 0 { 5000 } else { 50 };
            let number = newest - random.u64(..2500) + random.u64(..leap);
            let was_seen = seen.has(number);
            assert_eq!(seen.admit(number), !was_seen);
            match !was_seen {
                true => assert!(model.insert(number)),
                false => assert!(model.contains(&number) || number + 64 * (MEMORY - 1) < newest),
            }
            newest = newest.max(number);
        }
    }
}
