//! Messages on a byte stream: `pmrt`, a version and a length, then that many bytes of JSON.
//!
//! The header is the same in every version, so that two versions can name each other.

use std::fmt;

use pmrt_base::framing::{self, TooLong};
use pmrt_sched_protocol::VERSION;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub const LONGEST_REQUEST: usize = 64 << 10;
pub const LONGEST_REPLY: usize = 64 << 20;

const MAGIC: &[u8; 4] = b"pmrt";
const PREAMBLE: usize = MAGIC.len() + size_of::<u32>();

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let body = serde_json::to_vec(message).expect("messages have no map with other keys than text");
    framing::encode([*MAGIC, VERSION.to_le_bytes()].as_flattened(), &body)
}

/// Why nothing more can be read from a stream.
#[derive(Debug, PartialEq, Eq)]
pub enum BadFrame {
    Foreign,
    Version(u32),
    TooLong(usize),
    Malformed(String),
}

impl fmt::Display for BadFrame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            BadFrame::Foreign => write!(out, "the other side does not speak pmrt's protocol"),
            BadFrame::Version(theirs) => write!(
                out,
                "the other side is a different version of pmrt (protocol {theirs}, not {VERSION}); \
                 run 'pmrt daemon stop' after an upgrade, or set PMRT_INSTANCE to get a separate daemon"
            ),
            BadFrame::TooLong(length) => TooLong(*length).fmt(out),
            BadFrame::Malformed(cause) => write!(out, "a message is malformed: {cause}"),
        }
    }
}

impl std::error::Error for BadFrame {}

/// Collects bytes until they make a message.
pub struct Decoder(framing::Decoder);

impl Decoder {
    /// Refuses messages of more than `longest` bytes, before it has buffered them.
    pub fn new(longest: usize) -> Decoder {
        Decoder(framing::Decoder::new(PREAMBLE, longest))
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.0.feed(bytes);
    }

    /// The next message, or `None` until all of it has been fed.
    pub fn take<M: DeserializeOwned>(&mut self) -> Result<Option<M>, BadFrame> {
        let pending = self.0.pending();
        if pending.iter().zip(MAGIC).any(|(got, expected)| got != expected) {
            return Err(BadFrame::Foreign);
        }
        let version = pending.get(MAGIC.len()..).and_then(<[u8]>::first_chunk).copied();
        if let Some(theirs) = version.map(u32::from_le_bytes).filter(|&theirs| theirs != VERSION) {
            return Err(BadFrame::Version(theirs));
        }
        let frame = self.0.take().map_err(|TooLong(length)| BadFrame::TooLong(length))?;
        let message = frame.map(|frame| serde_json::from_slice(frame.body)).transpose();
        message.map_err(|error| BadFrame::Malformed(error.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pmrt_job::JobId;
    use pmrt_sched_protocol::{List, Registration, Request, Steering, Terms};

    fn requests() -> Vec<Request> {
        let (command, cpus) = ("./a \"b\"\n\u{e9}".into(), (0..70).collect());
        let join = Registration { command, root: 7, block: 3, cpus, terms: Terms::default() };
        let steer = Request::Steer(JobId(9), Steering::Move(List::Batch));
        vec![Request::Join(join), steer, Request::Stay(30.try_into().ok()), Request::Jobs]
    }

    fn decode(stream: &[u8], piece: usize) -> Result<Vec<Request>, BadFrame> {
        let (mut decoder, mut messages) = (Decoder::new(4096), Vec::new());
        for bytes in stream.chunks(piece) {
            decoder.feed(bytes);
            while let Some(message) = decoder.take()? {
                messages.push(message);
            }
        }
        Ok(messages)
    }

    #[test]
    fn messages_survive_any_fragmentation() {
        let stream: Vec<u8> = requests().iter().flat_map(encode).collect();
        for piece in 1..=stream.len() {
            assert_eq!(decode(&stream, piece), Ok(requests()));
        }
    }

    #[test]
    fn each_kind_of_garbage_is_named() {
        assert_eq!(decode(b"G", 1), Err(BadFrame::Foreign));
        assert_eq!(decode(b"pmrt\x07\0\0\0\0\0\0\0", 1), Err(BadFrame::Version(7)));
        assert_eq!(decode(b"pmrt\x02\0\0\0\0\0\0\x01", 1), Err(BadFrame::TooLong(1 << 24)));
        let out_of_range = encode(&serde_json::json!({ "Stay": 100 }));
        assert!(decode(&out_of_range, 5).unwrap_err().to_string().contains("from 0 to 99"));
    }

    #[test]
    fn a_damaged_stream_yields_only_messages_that_are_valid() {
        let sound: Vec<u8> = requests().iter().flat_map(encode).collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut stream = sound.clone();
            for _ in 0..random.u8(1..4) {
                stream[random.usize(..sound.len())] = random.u8(..);
            }
            for message in decode(&stream, random.usize(1..200)).unwrap_or_default() {
                assert_eq!(decode(&encode(&message), 4096), Ok(vec![message]));
            }
        }
    }
}
