//! Frames on a byte stream: a preamble of a size that the protocol fixes, the body's length as four
//! little-endian bytes, and the body.

use std::fmt;
use std::io::{self, ErrorKind, Read};

const LENGTH: usize = size_of::<u32>();

pub fn encode(preamble: &[u8], body: &[u8]) -> Vec<u8> {
    let length = u32::try_from(body.len()).expect("no protocol allows a body of 4 GiB");
    [preamble, &length.to_le_bytes(), body].concat()
}

/// Waits for a frame without preamble, and returns its body.
pub fn read(stream: &mut impl Read, longest: usize) -> io::Result<Vec<u8>> {
    let (mut length, mut body) = ([0; LENGTH], Vec::new());
    stream.read_exact(&mut length)?;
    let length = checked(length, longest).map_err(|e| io::Error::new(ErrorKind::InvalidData, e))?;
    // The body grows as it arrives, so a false length allocates nothing.
    match stream.take(length as u64).read_to_end(&mut body)? == length {
        true => Ok(body),
        false => Err(ErrorKind::UnexpectedEof.into()),
    }
}

fn checked(length: [u8; LENGTH], longest: usize) -> Result<usize, TooLong> {
    let length = u32::from_le_bytes(length) as usize;
    if length <= longest { Ok(length) } else { Err(TooLong(length)) }
}

/// The length that a frame claims. Nothing more can be read from its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLong(pub usize);

impl fmt::Display for TooLong {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "a message of {} bytes is too long", self.0)
    }
}

impl std::error::Error for TooLong {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub preamble: &'a [u8],
    pub body: &'a [u8],
    /// All of it, as it came.
    pub bytes: &'a [u8],
}

/// Cuts a stream into frames, however its bytes arrive.
pub struct Decoder {
    preamble: usize,
    longest: usize,
    bytes: Vec<u8>,
    /// How many of those have been handed out.
    taken: usize,
}

impl Decoder {
    /// It refuses a body of more than `longest` bytes as soon as it has seen the length.
    pub fn new(preamble: usize, longest: usize) -> Decoder {
        Decoder { preamble, longest, bytes: Vec::new(), taken: 0 }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        self.bytes.extend_from_slice(bytes);
    }

    /// What has been fed from the start of the next frame on.
    pub fn pending(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }

    /// The next frame, or `None` until all of it has been fed.
    pub fn take(&mut self) -> Result<Option<Frame<'_>>, TooLong> {
        let rest = &self.bytes[self.taken..];
        let Some(&length) = rest.get(self.preamble..).and_then(<[u8]>::first_chunk) else {
            return Ok(None);
        };
        let header = self.preamble + LENGTH;
        let Some(bytes) = rest.get(..header + checked(length, self.longest)?) else {
            return Ok(None);
        };
        self.taken += bytes.len();
        Ok(Some(Frame { preamble: &bytes[..self.preamble], body: &bytes[header..], bytes }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODIES: [&[u8]; 3] = [b"one", b"", &[7; 300]];

    #[test]
    fn frames_survive_every_fragmentation() {
        let stream: Vec<u8> = BODIES.iter().flat_map(|body| encode(b"pm", body)).collect();
        for piece in 1..=stream.len() {
            let (mut decoder, mut bodies) = (Decoder::new(2, 300), Vec::new());
            for bytes in stream.chunks(piece) {
                decoder.feed(bytes);
                while let Some(frame) = decoder.take().unwrap() {
                    assert_eq!(encode(frame.preamble, frame.body), frame.bytes);
                    bodies.push(frame.body.to_vec());
                }
            }
            assert_eq!(bodies, BODIES);
            assert_eq!(decoder.pending(), b"");
        }
    }

    #[test]
    fn a_long_frame_is_refused_by_its_header_and_a_cut_one_is_an_error() {
        let frame = encode(&[], BODIES[2]);
        let mut decoder = Decoder::new(0, 299);
        decoder.feed(&frame[..LENGTH]);
        assert_eq!(decoder.take(), Err(TooLong(300)));
        assert_eq!(read(&mut &frame[..], 299).unwrap_err().kind(), ErrorKind::InvalidData);
        assert_eq!(read(&mut &frame[..], 300).unwrap(), BODIES[2]);
        for cut in 0..frame.len() {
            assert_eq!(read(&mut &frame[..cut], 300).unwrap_err().kind(), ErrorKind::UnexpectedEof);
        }
    }
}
