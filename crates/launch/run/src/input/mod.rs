//! Standard input. pmrun consumes none that no rank reads.
//!
//! A file or a pipe is simply handed to a single reader on pmrun's host. Otherwise it is relayed: the
//! [`Source`] in pmrun looks ahead without consuming, a [`Feeder`] on the rank's host writes that into
//! the rank's pipe, and the source consumes as much as the rank has taken out. A terminal allows no
//! looking ahead, so it is read only when a rank is seen to wait for input.

mod demand;
mod feeder;
mod source;
mod stdin;

use serde::{Deserialize, Serialize};

pub use feeder::Feeder;
pub use source::Source;

/// From the source to a feeder whose rank has read all that came before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Feed {
    Data(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The terminal has input. The answer is [`Progress::Wanted`], once that is so.
    Offer,
    End,
}

/// From a feeder to the source. The numbers count from the start of the input.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    /// The rank has read so much, which is all that it was sent.
    Read(u64),
    Wanted,
    /// It has read so much, and will read no more.
    Closed(u64),
}
