//! What two ranks send each other: a card over the sockets, and then packets over libfabric.

use crate::provider::Abilities;
use serde::{Deserialize, Serialize};

/// No record of a stream starts so, by which a rank that uses only the sockets is told apart.
const MARK: &[u8] = b"\xffofi\x01\0";

/// How to reach a rank.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Card {
    pub provider: String,
    pub abilities: Abilities,
    pub name: Vec<u8>,
    /// It goes into each packet, since an address may have been another job's a moment ago.
    pub token: u32,
}

/// The bytes are not a card.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct NoCard;

impl Card {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, MARK.to_vec()).expect("every list has a length")
    }

    /// `None` while some of it is still to come.
    pub fn decode(bytes: &[u8]) -> Result<Option<Card>, NoCard> {
        let Some(rest) = bytes.strip_prefix(MARK) else {
            return if MARK.starts_with(bytes) { Ok(None) } else { Err(NoCard) };
        };
        match postcard::take_from_bytes(rest) {
            Ok((card, [])) => Ok(Some(card)),
            Err(postcard::Error::DeserializeUnexpectedEnd) => Ok(None),
            _ => Err(NoCard),
        }
    }
}

/// What a packet starts with. The next bytes of the stream follow, if it has any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub token: u32,
    /// The sender's rank.
    pub from: u32,
    /// The sender waits for an acknowledgement.
    pub is_urgent: bool,
    /// The sender has had an urgent packet, and lacks an earlier one.
    pub has_gap: bool,
    /// How many packets with bytes of the stream came before. A provider may complete them in any order.
    pub number: u32,
    /// How many of those the sender has had in the other direction.
    pub received: u32,
}

impl Header {
    pub const SIZE: usize = 16;

    pub fn write(self, room: &mut [u8]) {
        let sender = self.from << 2 | u32::from(self.has_gap) << 1 | u32::from(self.is_urgent);
        let words = [self.token, sender, self.number, self.received].map(u32::to_le_bytes);
        room[..Header::SIZE].copy_from_slice(words.as_flattened());
    }

    pub fn read(packet: &[u8]) -> Option<(Header, &[u8])> {
        let (header, rest) = packet.split_at_checked(Header::SIZE)?;
        let word = |nth: usize| u32::from_le_bytes(header.as_chunks().0[nth]);
        let (from, has_gap, is_urgent) = (word(1) >> 2, word(1) & 2 != 0, word(1) & 1 != 0);
        Some((
            Header { token: word(0), from, is_urgent, has_gap, number: word(2), received: word(3) },
            rest,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_is_awaited_until_it_is_whole_and_damage_is_refused_or_read_as_it_stands() {
        let (provider, abilities) = ("verbs;ofi_rxm".into(), Abilities::Rma);
        let card = Card { provider, abilities, name: vec![200; 28], token: u32::MAX };
        let bytes = card.encode();
        assert!((0..bytes.len()).all(|len| Card::decode(&bytes[..len]) == Ok(None)));
        assert_eq!(Card::decode(&bytes), Ok(Some(card)));
        assert_eq!(Card::decode(&[&bytes[..], &[0]].concat()), Err(NoCard));
        assert_eq!(Card::decode(&[0, 0, 16]), Err(NoCard));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut damaged = bytes.clone();
            damaged[random.usize(..bytes.len())] = random.u8(..);
            if let Ok(Some(card)) = Card::decode(&damaged) {
                assert_eq!(Card::decode(&card.encode()), Ok(Some(card)));
            }
        }
    }

    #[test]
    fn any_sixteen_bytes_are_a_header_and_fewer_are_none() {
        let mut random = fastrand::Rng::with_seed(2);
        for len in (0..40).cycle().take(1000) {
            let (packet, mut again) = (Vec::from_iter((0..len).map(|_| random.u8(..))), [0; 16]);
            let read = Header::read(&packet).map(|(header, rest)| {
                header.write(&mut again);
                [&again, rest].concat()
            });
            assert_eq!(read, (len >= Header::SIZE).then_some(packet));
        }
    }
}
