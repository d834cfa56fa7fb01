//! Secrecy, authenticity and freshness of single datagrams.
//!
//! Each direction of each pair has an AES-128-GCM key of its own, and a datagram's number is its
//! nonce. The key is derived by HKDF (RFC 5869) from the job's secret, a label for its use, both ends,
//! and an incarnation that the sender draws at random. So a sender that starts again repeats no
//! nonce. A receiver keeps to the first incarnation that proves genuine, and accepts no number twice.
//!
//! In the clear, the tag is a constant that is derived in the same way. It tells strays, not forgeries.

use crate::connection::Rejection;
use crate::wire::{CLEAR, Ends, HEADER, Header, TAG, VERSION};
use ring::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce};
use ring::hkdf;
use ring::rand::{self, SystemRandom};

/// A number that names the job with this secret, and tells nothing of the secret.
pub fn job_id(secret: &[u8; 32]) -> u64 {
    let [id @ .., _, _, _, _, _, _, _, _] = derive(secret, &[b"pmrt job id"]);
    u64::from_le_bytes(id)
}

fn derive(secret: &[u8; 32], info: &[&[u8]]) -> [u8; TAG] {
    let (secret, mut key) = (hkdf::Prk::new_less_safe(hkdf::HKDF_SHA256, secret), [0; TAG]);
    let filled = secret.expand(info, &AES_128_GCM).and_then(|material| material.fill(&mut key));
    filled.expect("one key is not too long");
    key
}

/// The key of one direction.
enum Key {
    Sealing(Box<LessSafeKey>),
    Clear([u8; TAG]),
}

impl Key {
    fn new(secret: &[u8; 32], label: &str, header: &Header) -> Key {
        let Header { ends, incarnation, version, .. } = *header;
        let ends = [ends.job, ends.source, ends.destination].map(u32::to_le_bytes);
        let info =
            [label.as_bytes(), &[version & CLEAR], ends.as_flattened(), &incarnation.to_le_bytes()];
        let key = derive(secret, &info);
        if version & CLEAR != 0 {
            return Key::Clear(key);
        }
        let key = ring::aead::UnboundKey::new(&AES_128_GCM, &key).expect("it is as long as a tag");
        Key::Sealing(Box::new(LessSafeKey::new(key)))
    }

    /// What lay between the header and the tag, if the datagram is genuine.
    fn open<'a>(&self, number: u64, datagram: &'a mut [u8]) -> Option<&'a [u8]> {
        let (header, rest) = datagram.split_at_mut_checked(HEADER)?;
        match self {
            Key::Sealing(key) => {
                Some(key.open_in_place(nonce(number), Aad::from(header), rest).ok()?)
            }
            Key::Clear(tag) => rest.strip_suffix(tag),
        }
    }
}

/// Both directions of one pair.
pub(crate) struct Seal {
    secret: [u8; 32],
    label: &'static str,
    /// Of the next datagram.
    pub next: Header,
    ours: Key,
    theirs: Option<(u64, Key)>,
    pub seen: Seen,
}

impl Seal {
    /// `ends.source` is this end. `label` names what the datagrams are for.
    pub fn new(secret: &[u8; 32], label: &'static str, ends: Ends, encrypts: bool) -> Seal {
        let random = rand::generate(&SystemRandom::new()).expect("the kernel gives random bytes");
        let (incarnation, clear) = (u64::from_le_bytes(random.expose()), !encrypts);
        let version = VERSION | if clear { CLEAR } else { 0 };
        let next = Header { version, path: 0, ends, incarnation, number: 0 };
        let ours = Key::new(secret, label, &next);
        Seal { secret: *secret, label, next, ours, theirs: None, seen: Seen::default() }
    }

    /// Fills in the header and the tag, and encrypts what lies between. Returns the number.
    pub fn close(&mut self, path: u8, datagram: &mut [u8]) -> u64 {
        let number = self.next.number;
        Header { path, ..self.next }.write(datagram);
        self.next.number += 1;
        let (header, rest) = datagram.split_at_mut(HEADER);
        let (body, room) = rest.split_at_mut(rest.len() - TAG);
        match &self.ours {
            Key::Sealing(key) => {
                let tag = key.seal_in_place_separate_tag(nonce(number), Aad::from(header), body);
                room.copy_from_slice(tag.expect("a datagram is not too long").as_ref());
            }
            Key::Clear(tag) => room.copy_from_slice(tag),
        }
        number
    }

    /// The header and the body of a genuine datagram, which may be a repeat.
    pub fn open<'a>(&mut self, datagram: &'a mut [u8]) -> Result<(Header, &'a [u8]), Rejection> {
        let header =
            Header::read(datagram).filter(|header| header.ends == self.next.ends.reversed());
        let header = header.ok_or(Rejection::Stranger)?;
        let body = match &self.theirs {
            Some((known, key))
                if (*known, self.next.version) == (header.incarnation, header.version) =>
            {
                key.open(header.number, datagram)
            }
            Some(_) => None,
            None => {
                let key = Key::new(&self.secret, self.label, &header);
                let body = key.open(header.number, datagram).ok_or(Rejection::Stranger)?;
                match header.version ^ self.next.version {
                    0 => self.theirs = Some((header.incarnation, key)),
                    CLEAR => return Err(Rejection::Encryption),
                    _ => return Err(Rejection::Version(header.version & !CLEAR)),
                }
                Some(body)
            }
        };
        Ok((header, body.ok_or(Rejection::Stranger)?))
    }
}

fn nonce(number: u64) -> Nonce {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&number.to_le_bytes());
    Nonce::assume_unique_for_key(bytes)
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
    /// Returns whether `number` is new.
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

    #[test]
    fn a_sender_that_starts_again_has_another_key() {
        let ends = Ends { job: 1, source: 2, destination: 3 };
        let first_of = |label, encrypts| {
            let mut datagram = [0; HEADER + 32 + TAG];
            Seal::new(&[7; 32], label, ends, encrypts).close(0, &mut datagram);
            datagram
        };
        let (first, again) = (first_of("use", true), first_of("use", true));
        assert_ne!(first[HEADER..][..32], again[HEADER..][..32]);
        let mut receiver = Seal::new(&[7; 32], "use", ends.reversed(), true);
        let mut open = |mut datagram: [u8; HEADER + 32 + TAG]| {
            receiver.open(&mut datagram).map(|opened| opened.1.len())
        };
        assert_eq!(open(first_of("another use", true)), Err(Rejection::Stranger));
        assert_eq!(open(first_of("use", false)), Err(Rejection::Encryption));
        assert_eq!((open(first), open(again)), (Ok(32), Err(Rejection::Stranger)));
    }

    #[test]
    fn another_jobs_datagram_is_a_stranger_in_the_clear_too() {
        let ends = Ends { job: 1, source: 2, destination: 3 };
        let mut datagram = [0; HEADER + 32 + TAG];
        Seal::new(&[7; 32], "use", ends, false).close(0, &mut datagram);
        let mut open =
            |key| Seal::new(key, "use", ends.reversed(), false).open(&mut datagram).is_ok();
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
            match seen.admit(number) {
                true => assert!(model.insert(number)),
                false => assert!(model.contains(&number) || number + 64 * (MEMORY - 1) < newest),
            }
            newest = newest.max(number);
        }
    }
}
