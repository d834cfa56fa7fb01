//! Messages on a link's byte stream: a length, the sender, the addressee, and the message as postcard.
//!
//! A host that only forwards an envelope does not open it.

use pmrt_sched::tree::HostId;

use super::message::Message;

const HEADER: usize = 12;

pub fn seal(from: HostId, to: HostId, message: &Message) -> Vec<u8> {
    let mut bytes = postcard::to_extend(message, vec![0; HEADER]).expect("every list has a length");
    let header = [bytes.len() - HEADER, from.0, to.0].map(|word| (word as u32).to_le_bytes());
    bytes[..HEADER].copy_from_slice(header.as_flattened());
    bytes
}

#[derive(Clone, Copy)]
pub struct Envelope<'a> {
    pub from: HostId,
    pub to: HostId,
    /// All of it, with the header.
    pub bytes: &'a [u8],
}

impl Envelope<'_> {
    pub fn open(self) -> Option<Message> {
        postcard::from_bytes(&self.bytes[HEADER..]).ok()
    }
}

/// Cuts a stream into envelopes.
#[derive(Default)]
pub struct Slitter {
    bytes: Vec<u8>,
    /// How many of those have been handed out.
    taken: usize,
    fed: u64,
}

impl Slitter {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        self.bytes.extend_from_slice(bytes);
        self.fed += bytes.len() as u64;
    }

    /// The length of the stream so far.
    pub fn fed(&self) -> u64 {
        self.fed
    }

    pub fn next(&mut self) -> Option<Envelope<'_>> {
        let rest = &self.bytes[self.taken..];
        let (words, _) = rest.first_chunk::<HEADER>()?.as_chunks();
        let [length, from, to] = [0, 1, 2].map(|nth| u32::from_le_bytes(words[nth]) as usize);
        let bytes = rest.get(..HEADER + length)?;
        self.taken += bytes.len();
        Some(Envelope { from: HostId(from), to: HostId(to), bytes })
    }
}

#[cfg(test)]
mod tests {
    use pmrt_job::Phase;

    use super::super::conduit::{Flow, Step, StreamId};
    use super::super::message::{Notice, Order, Trouble};
    use super::*;

    fn examples() -> Vec<Message> {
        let stream = StreamId { rank: 3, descriptor: 1 };
        vec![
            Message::Beat,
            Message::Order(Order::Departed(vec![1, 4000])),
            Message::Notice(Notice::Exited { rank: 2, status: 9, phase: Phase::Aborted(-1) }),
            Message::Notice(Notice::Trouble(Trouble { status: 127, text: "é".into() })),
            Message::Flow(Flow { stream, step: Step::Data(vec![7; 300]) }),
        ]
    }

    fn read(stream: &[u8], random: &mut fastrand::Rng) -> Vec<Message> {
        let (mut slitter, mut messages) = (Slitter::default(), Vec::new());
        for piece in stream.chunks(random.usize(1..100)) {
            slitter.feed(piece);
            while let Some(envelope) = slitter.next() {
                messages.extend(envelope.open());
            }
        }
        messages
    }

    #[test]
    fn a_stream_is_read_however_it_is_cut_and_damage_does_no_harm() {
        let sealed = |message: &Message| seal(HostId(1), HostId(2), message);
        let stream: Vec<u8> = examples().iter().flat_map(sealed).collect();
        let (mut random, mut altered) = (fastrand::Rng::with_seed(8), 0);
        for _ in 0..20_000 {
            assert_eq!(read(&stream, &mut random), examples());
            let mut damaged = stream.clone();
            for _ in 0..random.usize(1..5) {
                damaged[random.usize(..100)] = random.u8(..) >> random.u8(..8);
            }
            altered += usize::from(read(&damaged, &mut random) != examples());
        }
        assert!(altered > 5000, "{altered}");
    }
}
