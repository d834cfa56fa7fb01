//! What switches say to each other: a message, as postcard, and behind it perhaps some payload.

use std::sync::Arc;

use pmrt_switch::{Control, Epoch, Hello, Map, SwitchId};
use serde::{Deserialize, Serialize};

/// No message is longer.
pub const LONGEST: usize = 48;
/// Nor one of data: its kind, lane, sequence, destination and hops.
pub const LONGEST_DATA: usize = 1 + 1 + 5 + 2 + 2;
/// Of a control message in one datagram, which then fits the least MTU of IPv6.
const FRAGMENT: usize = 1100;
/// Enough for the largest map.
const MOST_FRAGMENTS: u8 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    Greeting(Greeting),
    /// The payload is a datagram of a rank or of the post, which has crossed `hops` links before.
    Data {
        lane: u8,
        sequence: u32,
        destination: SwitchId,
        hops: u16,
    },
    Credit {
        lane: u8,
        sequence: u32,
        free: u8,
    },
    Probe {
        lane: u8,
        sequence: u32,
    },
    /// The payload is a part of a control message.
    Fragment(Fragment),
    /// The job has ended.
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Greeting {
    pub hello: Hello,
    /// The best of the receiver's paths on which it has lately been heard.
    pub heard_on: Option<u8>,
    /// Whether the sender has a use for this watch, or only answers.
    pub is_wanted: bool,
    /// Whether the sender has given the receiver a port of its switch.
    pub is_link: bool,
    /// For how many more milliseconds the sender keeps the short interval.
    pub fast_for: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fragment {
    /// The same for all pieces of a message, and when it is sent again.
    serial: u32,
    index: u8,
    count: u8,
}

impl Message {
    pub fn write<'a>(&self, buffer: &'a mut [u8; LONGEST]) -> &'a [u8] {
        postcard::to_slice(self, buffer).expect("no message is longer")
    }

    /// The message and its payload.
    pub fn read(body: &[u8]) -> Option<(Message, &[u8])> {
        postcard::take_from_bytes(body).ok()
    }
}

#[derive(Serialize, Deserialize)]
enum Encoded<M> {
    Invite { epoch: Epoch, depth: u16, again: bool },
    Report(M),
    Distribute(M),
}

/// Cuts the control messages for one neighbour into pieces.
#[derive(Default)]
pub struct Fragmenter {
    last: Vec<u8>,
    serial: u32,
}

impl Fragmenter {
    pub fn cut(&mut self, control: &Control) -> impl Iterator<Item = (Message, &[u8])> {
        let encoded: Encoded<&Map> = match *control {
            Control::Invite { epoch, depth, again } => Encoded::Invite { epoch, depth, again },
            Control::Report(ref map) => Encoded::Report(map),
            Control::Distribute(ref map) => Encoded::Distribute(map),
        };
        let bytes = postcard::to_allocvec(&encoded).expect("every list has a length");
        self.serial = self.serial.wrapping_add((bytes != self.last).into());
        self.last = bytes;
        let (serial, count) = (self.serial, self.last.len().div_ceil(FRAGMENT) as u8);
        let piece =
            move |(index, bytes)| (Message::Fragment(Fragment { serial, index, count }), bytes);
        (0..).zip(self.last.chunks(FRAGMENT)).map(piece)
    }
}

/// Joins them again. A message that is sent several times needs each piece to get through only once.
#[derive(Default)]
pub struct Reassembler {
    serial: u32,
    pieces: Vec<Option<Vec<u8>>>,
}

impl Reassembler {
    pub fn join(
        &mut self,
        Fragment { serial, index, count }: Fragment,
        bytes: &[u8],
    ) -> Option<Control> {
        if (serial, usize::from(count)) != (self.serial, self.pieces.len()) {
            (self.serial, self.pieces) = (serial, vec![None; count.min(MOST_FRAGMENTS).into()]);
        }
        *self.pieces.get_mut(usize::from(index))? = Some(bytes.into());
        if self.pieces.contains(&None) {
            return None;
        }
        let whole: Vec<u8> = self.pieces.drain(..).flatten().flatten().collect();
        Some(match postcard::from_bytes::<Encoded<Map>>(&whole).ok()? {
            Encoded::Invite { epoch, depth, again } => Control::Invite { epoch, depth, again },
            Encoded::Report(map) => Control::Report(Arc::new(map)),
            Encoded::Distribute(map) => Control::Distribute(Arc::new(map)),
        })
    }
}

#[cfg(test)]
mod tests {
    use pmrt_switch::{MAX_LINKS, MAX_SWITCHES, MapEntry};

    use super::*;

    #[test]
    fn the_longest_messages_fit() {
        let hello = Hello { incarnation: u64::MAX, serial: u64::MAX, trusts: Some(u64::MAX) };
        let greeting = Greeting {
            hello,
            heard_on: Some(7),
            is_wanted: true,
            is_link: true,
            fast_for: u16::MAX,
        };
        Message::Greeting(greeting).write(&mut [0; LONGEST]);
        let (destination, hops) = (SwitchId(MAX_SWITCHES as u16), 3 * MAX_SWITCHES as u16);
        let data = Message::Data { lane: 3, sequence: u32::MAX, destination, hops };
        assert_eq!(data.write(&mut [0; LONGEST]).len(), LONGEST_DATA);
    }

    #[test]
    fn the_largest_map_gets_through_a_link_that_loses_half() {
        let far = SwitchId(MAX_SWITCHES as u16 - 1);
        let member = MapEntry { id: far, depth: 1023, neighbours: vec![far; MAX_LINKS] };
        let epoch = Epoch { number: u64::MAX, root: far };
        let control = Control::Report(Arc::new(Map { epoch, members: vec![member; MAX_SWITCHES] }));
        let (mut fragmenter, mut reassembler) = (Fragmenter::default(), Reassembler::default());
        let mut random = fastrand::Rng::with_seed(1);
        let attempt = |_| {
            fragmenter.cut(&control).filter(|_| random.bool()).find_map(|(message, bytes)| {
                match message {
                    Message::Fragment(piece) => reassembler.join(piece, bytes),
                    _ => None,
                }
            })
        };
        assert_eq!((0..30).find_map(attempt).as_ref(), Some(&control));
    }
}
