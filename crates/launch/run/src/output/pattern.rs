//! Hydra's patterns, for the names of output files and for what each line starts with.

use std::sync::OnceLock;
use std::time::Instant;

use anyhow::{Result, bail};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pattern(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Piece {
    Byte(u8),
    Rank,
    HostName,
    HostNumber,
    /// Seconds since the first output.
    Elapsed,
    Date,
}

/// Whose output it is.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub rank: usize,
    pub host_name: String,
    /// Hosts are counted in the order of their first ranks.
    pub host_number: usize,
}

impl Pattern {
    pub fn parse(text: &[u8]) -> Result<Pattern> {
        let (mut pieces, mut bytes) = (Vec::new(), text.iter());
        while let Some(&byte) = bytes.next() {
            pieces.push(match (byte == b'%').then(|| bytes.next()) {
                None | Some(Some(b'%')) => Piece::Byte(byte),
                Some(Some(b'r')) => Piece::Rank,
                Some(Some(b'h')) => Piece::HostName,
                Some(Some(b'p')) => Piece::HostNumber,
                // The process group, of which a job has one.
                Some(Some(b'g')) => Piece::Byte(b'0'),
                Some(Some(b't')) => Piece::Elapsed,
                Some(_) => {
                    bail!("'%' must be followed by r (the rank), h (the host), p, g, t or '%'")
                }
            });
        }
        Ok(Pattern(pieces))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_time(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Elapsed | Piece::Date))
    }

    pub fn after_date(mut self) -> Pattern {
        self.0.insert(0, Piece::Date);
        self
    }

    /// Appends its text, as of now.
    pub fn write(&self, origin: &Origin, out: &mut Vec<u8>) {
        static START: OnceLock<Instant> = OnceLock::new();
        for piece in &self.0 {
            match piece {
                Piece::Byte(byte) => out.push(*byte),
                Piece::Rank => out.extend(origin.rank.to_string().bytes()),
                Piece::HostName => out.extend(origin.host_name.bytes()),
                Piece::HostNumber => out.extend(origin.host_number.to_string().bytes()),
                Piece::Elapsed => {
                    let elapsed = START.get_or_init(Instant::now).elapsed().as_secs_f64();
                    out.extend(format!("{elapsed:.6}").bytes());
                }
                Piece::Date => out.extend(date()),
            }
        }
    }
}

impl From<&str> for Pattern {
    /// Takes the text as it is.
    fn from(text: &str) -> Pattern {
        Pattern(text.bytes().map(Piece::Byte).collect())
    }
}

/// The local time as Open MPI writes it.
fn date() -> impl Iterator<Item = u8> {
    let mut text = [0u8; 32];
    // SAFETY: a tm of zeroes is valid, and strftime is told the length of the buffer.
    let length = unsafe {
        let (now, mut local) = (libc::time(std::ptr::null_mut()), std::mem::zeroed());
        libc::localtime_r(&now, &mut local);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), c"%a %b %e %T %Y".as_ptr(), &local)
    };
    text.into_iter().take(length)
}
