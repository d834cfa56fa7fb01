//! Secrecy, authenticity and freshness of single datagrams.
//!
//! Each direction of each connection has an AES-128-GCM key of its own, derived from the job's, and a
//! datagram's number is its nonce. A number is never used twice, and never accepted twice.

use crate::wire::{Ends, HEADER, TAG};
use ring::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce};
use ring::hkdf;

pub(crate) struct Seal(LessSafeKey);

impl Seal {
    pub fn new(secret: &[u8; 32], ends: Ends) -> Seal {
        let words = [ends.job, ends.source, ends.destination].map(u32::to_le_bytes);
        let info = [b"pmrt datagram", words.as_flattened()];
        let secret = hkdf::Prk::new_less_safe(hkdf::HKDF_SHA256, secret);
        let key = secret.expand(&info, &AES_128_GCM).expect("one key is not too long");
        Seal(LessSafeKey::new(key.into()))
    }

    /// Encrypts what lies between the header and the room for the tag, and fills in the tag.
    pub fn close(&self, number: u64, datagram: &mut [u8]) {
        let (header, rest) = datagram.split_at_mut(HEADER);
        let (body, room) = rest.split_at_mut(rest.len() - TAG);
        let tag = self.0.seal_in_place_separate_tag(nonce(number), Aad::from(header), body);
        room.copy_from_slice(tag.expect("a datagram is not too long").as_ref());
    }

    /// What lay between the header and the tag, if the datagram is genuine.
    pub fn open<'a>(&self, number: u64, datagram: &'a mut [u8]) -> Option<&'a [u8]> {
        let (header, rest) = datagram.split_at_mut_checked(HEADER)?;
        Some(self.0.open_in_place(nonce(number), Aad::from(header), rest).ok()?)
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
