//! Bundles that list their own blocks, for the `v` and `w` forms, where only the two ends of a block
//! know its length.
//!
//! A receive must know its length too. So a parcel travels as a *head* of a fixed length, which holds
//! all of a short parcel, and a second message with the rest of a long one.

use pmrt_datatype::Buffer;

use super::Hosts;
use crate::Link;
use crate::exchange::Exchange;

/// A head takes few cache lines within a host, and one datagram between two.
const NEAR_HEAD: usize = 384;
const FAR_HEAD: usize = 1280;

/// A parcel opens with its length and its note, and a block with its sender, receiver and length.
const HEADER: usize = 2 * size_of::<u64>();
const LABEL: usize = 3 * size_of::<u32>();

pub(super) struct Parcel {
    bytes: Vec<u8>,
    /// A word for the receiver, beside the blocks.
    pub note: u64,
}

/// One packed block of a parcel.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub from: usize,
    pub to: usize,
    data: &'a [u8],
}

impl Parcel {
    pub fn new() -> Parcel {
        Parcel { bytes: vec![0; HEADER], note: 0 }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn pack(&mut self, from: usize, to: usize, block: &Buffer) {
        block.pack(0, self.room(from, to, block.len()));
    }

    pub fn forward(&mut self, Piece { from, to, data }: Piece) {
        self.room(from, to, data.len()).copy_from_slice(data);
    }

    fn room(&mut self, from: usize, to: usize, len: usize) -> &mut [u8] {
        self.bytes.extend([from, to, len].map(|field| (field as u32).to_ne_bytes()).as_flattened());
        let start = self.len();
        self.bytes.resize(start + len, 0);
        &mut self.bytes[start..]
    }

    pub fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let mut rest = &self.bytes[HEADER..];
        std::iter::from_fn(move || {
            let (label, tail) = rest.split_first_chunk::<LABEL>()?;
            let [from, to, len] =
                std::array::from_fn(|nth| u32::from_ne_bytes(label.as_chunks().0[nth]) as usize);
            let data;
            (data, rest) = tail.split_at_checked(len)?;
            Some(Piece { from, to, data })
        })
    }

    fn header(&mut self) -> &mut [[u8; 8]] {
        self.bytes[..HEADER].as_chunks_mut().0
    }

    /// The head, which is filled up, and the rest.
    ///
    /// # Safety
    /// The parcel is neither changed nor dropped while they are in use.
    unsafe fn messages(&mut self, head: usize) -> [Buffer; 2] {
        self.bytes.resize(self.len().max(head), 0);
        let (start, rest) = (self.bytes.as_mut_ptr(), self.len() - head);
        // SAFETY: both lie in the vector, and the caller's promise.
        unsafe { [Buffer::bytes(start, head), Buffer::bytes(start.add(head), rest)] }
    }
}

impl Piece<'_> {
    /// Stores it as a receive of its own would.
    pub fn deliver<L: Link>(self, link: &L, into: &Buffer) -> Result<(), L::Error> {
        let (sent, room) = (self.data.len(), into.len());
        into.unpack(0, &self.data[..sent.min(room)]);
        if sent == room { Ok(()) } else { link.mismatch(self.from, sent, room) }
    }
}

/// Sends each parcel to its rank, and returns one from each of `sources`. After a failure, which
/// `exchange` keeps, all are empty.
pub(super) async fn swap<L: Link>(
    exchange: &mut Exchange<'_, L>,
    hosts: &Hosts,
    mut outgoing: Vec<(usize, Parcel)>,
    sources: &[usize],
) -> Vec<Parcel> {
    let (here, mut sends) = (hosts.host_of[exchange.rank()], Exchange::new(exchange.link));
    let head_for = |peer: usize| if hosts.host_of[peer] == here { NEAR_HEAD } else { FAR_HEAD };
    for (to, parcel) in &mut outgoing {
        let header = [parcel.len() as u64, parcel.note].map(u64::to_ne_bytes);
        parcel.header().copy_from_slice(&header);
        // SAFETY: the parcel is left alone until the sends are complete.
        let messages = unsafe { parcel.messages(head_for(*to)) };
        messages.iter().filter(|it| !it.is_empty()).for_each(|it| _ = sends.send(*to, it));
    }
    let mut incoming = Vec::from_iter(sources.iter().map(|_| Parcel::new()));
    for (&from, parcel) in sources.iter().zip(&mut incoming) {
        // SAFETY: the parcel is left alone until the receives are complete.
        exchange.recv(from, &unsafe { parcel.messages(head_for(from)) }[0]);
    }
    exchange.complete().await;
    for (&from, parcel) in sources.iter().zip(&mut incoming) {
        let [len, note] = [0, 1].map(|nth| u64::from_ne_bytes(parcel.header()[nth]));
        parcel.note = note;
        parcel.bytes.resize(HEADER.max(len as usize), 0);
        if parcel.len() > head_for(from) {
            // SAFETY: as above.
            exchange.recv(from, &unsafe { parcel.messages(head_for(from)) }[1]);
        }
    }
    exchange.complete().await;
    if exchange.has_failed() {
        incoming.fill_with(Parcel::new);
    }
    sends.complete().await;
    exchange.note(sends.outcome());
    incoming
}
