//! Packets that are longer than a datagram.
//!
//! To start and finish the cipher costs more than a datagram's payload does. So bulk data is sealed,
//! acknowledged and lost in *packets* of up to a batch, which travel as *fragments*. Each fragment looks
//! like a datagram without an acknowledgement, and repeats the first one's header and prefix. Only the
//! last has the tag. The kernel usually hands over a packet's fragments together.

use crate::batch::{LARGEST_BATCH, LONGEST_BATCH};
use crate::wire::{EXPOSED, HEADER, PREFIX, TAG};

/// A datagram's place in its packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cut {
    pub len: usize,
    /// The length of all its packet's datagrams but the last.
    pub stride: usize,
    pub index: usize,
    pub count: usize,
}

impl Cut {
    pub fn whole(len: usize) -> Cut {
        Cut { len, stride: len, index: 0, count: 1 }
    }

    /// `None` unless it is possible, and that much is there.
    #[inline]
    pub fn read(bytes: &[u8]) -> Option<Cut> {
        let &[a, b, c, d, index, count] = bytes.get(HEADER..)?.first_chunk()?;
        let [len, stride] = [[a, b], [c, d]].map(|half| usize::from(u16::from_le_bytes(half)));
        let (index, count) = (usize::from(index), usize::from(count));
        let is_possible = (index + 1 == count || (index < count && len == stride))
            && (EXPOSED + TAG..=stride.min(bytes.len())).contains(&len)
            && count <= LONGEST_BATCH
            && count * stride <= LARGEST_BATCH;
        is_possible.then_some(Cut { len, stride, index, count })
    }

    #[inline]
    pub fn write(self, datagram: &mut [u8]) {
        let [[a, b], [c, d]] = [self.len, self.stride].map(|len| (len as u16).to_le_bytes());
        let cut = [a, b, c, d, self.index as u8, self.count as u8, 0];
        datagram[HEADER..PREFIX].copy_from_slice(&cut);
    }
}

/// The length of a packet with this payload.
#[inline]
pub(crate) fn packet_len(payload: usize, stride: usize) -> usize {
    payload + payload.div_ceil(stride - EXPOSED - TAG) * (EXPOSED + TAG)
}

/// The reverse.
#[inline]
pub(crate) fn payload_len(packet: usize, stride: usize) -> usize {
    packet.saturating_sub(packet.div_ceil(stride.max(1)) * (EXPOSED + TAG))
}

/// What each datagram holds of the secret part.
#[inline]
pub(crate) fn shares(packet: &mut [u8], stride: usize) -> impl Iterator<Item = &mut [u8]> {
    packet.chunks_mut(stride).map(|datagram| {
        let end = datagram.len() - TAG;
        &mut datagram[EXPOSED..end]
    })
}

/// Gives the later fragments the first one's header and prefix, and blanks the room for the earlier tags.
pub(crate) fn label(packet: &mut [u8], first: Cut) {
    let exposed: [u8; EXPOSED] = *packet.first_chunk().expect("it has a fragment");
    for index in 1..first.count {
        let (before, rest) = packet.split_at_mut(index * first.stride);
        *before.last_chunk_mut().expect("it has a fragment") = [0; TAG];
        rest[..EXPOSED].copy_from_slice(&exposed);
        Cut { len: rest.len().min(first.stride), index, ..first }.write(rest);
    }
}

/// The length of the packet that `bytes` start with, if all its fragments follow in order.
#[inline]
pub(crate) fn whole_len(bytes: &[u8], first: Cut) -> Option<usize> {
    let header = bytes.first_chunk::<HEADER>().filter(|_| first.index == 0)?;
    (1..first.count).try_fold(first.len, |len, index| {
        let rest = &bytes[len..];
        let cut = Cut::read(rest).filter(|cut| *cut == Cut { len: cut.len, index, ..first })?;
        rest.starts_with(header).then_some(len + cut.len)
    })
}

/// Splits datagrams that lie back to back into whole packets and single fragments. What is neither comes
/// last, in one piece.
#[inline]
pub fn packets(mut bytes: &mut [u8]) -> impl Iterator<Item = &mut [u8]> {
    std::iter::from_fn(move || {
        let len = Cut::read(bytes).map(|cut| whole_len(bytes, cut).unwrap_or(cut.len));
        bytes.split_off_mut(..len.unwrap_or(bytes.len())).filter(|first| !first.is_empty())
    })
}

/// The one packet whose fragments are coming apart from each other. Those of another take its place.
pub(crate) struct Reassembly {
    /// Its header, stride and count.
    name: ([u8; HEADER], usize, usize),
    /// A bit for each fragment.
    missing: u64,
    packet: Vec<u8>,
}

impl Reassembly {
    /// Returns the packet that `fragment` completes.
    pub fn insert(current: &mut Option<Reassembly>, cut: Cut, fragment: &[u8]) -> Option<Vec<u8>> {
        let (name, bit) = ((*fragment.first_chunk()?, cut.stride, cut.count), 1 << cut.index);
        current.take_if(|other| other.name != name);
        let Reassembly { missing, packet, .. } = current.get_or_insert_with(|| Reassembly {
            name,
            missing: u64::MAX >> (64 - cut.count),
            packet: vec![0; cut.count * cut.stride],
        });
        if *missing & bit != 0 {
            *missing &= !bit;
            let start = cut.index * cut.stride;
            packet[start..][..cut.len].copy_from_slice(&fragment[..cut.len]);
            if cut.index + 1 == cut.count {
                packet.truncate(start + cut.len);
            }
        }
        current.take_if(|it| it.missing == 0).map(|whole| whole.packet)
    }
}

/// How long a packet may be. One lost fragment loses them all, so that depends on how rare losses are.
pub(crate) struct PacketLimit {
    since_loss: usize,
}

impl PacketLimit {
    /// A packet is at most this part of what has arrived since the last loss.
    const SHARE: usize = 256;

    pub fn new() -> PacketLimit {
        PacketLimit { since_loss: Self::SHARE * LARGEST_BATCH }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.since_loss / Self::SHARE
    }

    #[inline]
    pub fn on_arrival(&mut self, bytes: usize) {
        self.since_loss = self.since_loss.saturating_add(bytes);
    }

    pub fn on_loss(&mut self) {
        self.since_loss = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packet(random: &mut fastrand::Rng) -> (Vec<u8>, usize) {
        let (stride, count) = (random.usize(65..200), random.usize(2..=LONGEST_BATCH));
        let share = stride - EXPOSED - TAG;
        let payload = count * share - random.usize(..share);
        let mut packet = Vec::from_iter((0..packet_len(payload, stride)).map(|_| random.u8(..)));
        assert_eq!(payload_len(packet.len(), stride), payload);
        let first = Cut { len: stride, stride, index: 0, count };
        first.write(&mut packet);
        label(&mut packet, first);
        (packet, stride)
    }

    #[test]
    fn fragments_in_any_order_and_with_repeats_give_their_packet() {
        let (mut random, mut current) = (fastrand::Rng::with_seed(6), None);
        for _ in 0..300 {
            let (packet, stride) = packet(&mut random);
            let mut fragments = Vec::from_iter(packet.chunks(stride));
            random.shuffle(&mut fragments);
            let mut insert =
                |one: &[u8]| Reassembly::insert(&mut current, Cut::read(one).unwrap(), one);
            let last = fragments.pop().unwrap();
            assert!(fragments.iter().chain(&fragments).all(|one| insert(one).is_none()));
            assert_eq!(insert(last).as_ref(), Some(&packet));
            assert_eq!(insert(last), None);
        }
    }

    #[test]
    fn only_fragments_that_belong_together_count_as_a_packet() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..3000 {
            let ((first, stride), (second, _)) = (packet(&mut random), packet(&mut random));
            let mut both = [&first[..], &second].concat();
            assert!(packets(&mut both).eq([&first[..], &second]));

            let damaged = stride * random.usize(..first.len().div_ceil(stride));
            both[damaged + random.usize(..PREFIX - 1)] ^= random.u8(1..);
            let (len, pieces) = (both.len(), Vec::from_iter(packets(&mut both).map(|it| it.len())));
            assert!(pieces[0] != first.len() && pieces.iter().sum::<usize>() == len);
        }
    }
}
