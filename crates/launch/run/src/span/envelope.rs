//! Messages on a link's byte stream: frames whose preamble has the sender and the addressee, and whose
//! body is postcard.
//!
//! A host that only forwards an envelope does not open it.

use pmrt_base::framing::{self, Decoder};
use pmrt_sched::tree::HostId;

use crate::message::Message;

const PREAMBLE: usize = 8;
const LONGEST_MESSAGE: usize = 1 << 30;

pub fn seal(from: HostId, to: HostId, message: &Message) -> Vec<u8> {
    let body = postcard::to_allocvec(message).expect("every list has a length");
    framing::encode([from, to].map(|host| (host.0 as u32).to_le_bytes()).as_flattened(), &body)
}

#[derive(Clone, Copy)]
pub struct Envelope<'a> {
    pub from: HostId,
    pub to: HostId,
    /// All of it, with the header.
    pub bytes: &'a [u8],
    body: &'a [u8],
}

impl Envelope<'_> {
    pub fn open(self) -> Option<Message> {
        postcard::from_bytes(self.body).ok()
    }
}

/// Cuts a stream into envelopes.
pub struct Reader {
    decoder: Decoder,
    fed: u64,
}

impl Default for Reader {
    fn default() -> Reader {
        Reader { decoder: Decoder::new(PREAMBLE, LONGEST_MESSAGE), fed: 0 }
    }
}

impl Reader {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.decoder.feed(bytes);
        self.fed += bytes.len() as u64;
    }

    /// The length of the stream so far.
    pub fn fed(&self) -> u64 {
        self.fed
    }

    pub fn next(&mut self) -> Option<Envelope<'_>> {
        let frame = self.decoder.take().ok()??;
        let host =
            |nth: usize| HostId(u32::from_le_bytes(frame.preamble.as_chunks().0[nth]) as usize);
        Some(Envelope { from: host(0), to: host(1), bytes: frame.bytes, body: frame.body })
    }
}

#[cfg(test)]
mod tests {
    use pmrt_job::Phase;

    use super::super::streams::{Flow, Step, StreamId};
    use super::*;
    use crate::failure::FailureReport;
    use crate::message::{Notice, Order};
    use crate::output::Stream;

    fn examples() -> Vec<Message> {
        let stream = StreamId { rank: 3, stream: Stream::Stdout };
        vec![
            Message::Heartbeat,
            Message::Order(Order::Departed(vec![1, 4000])),
            Message::Notice(Notice::Exited { rank: 2, status: 9, phase: Phase::Aborted(-1) }),
            Message::Notice(Notice::Failed(FailureReport { status: 127, text: "é".into() })),
            Message::Output(Flow { stream, step: Step::Data(vec![7; 300]) }),
        ]
    }

    fn read(stream: &[u8], random: &mut fastrand::Rng) -> Vec<Message> {
        let (mut reader, mut messages) = (Reader::default(), Vec::new());
        for piece in stream.chunks(random.usize(1..100)) {
            reader.feed(piece);
            while let Some(envelope) = reader.next() {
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
