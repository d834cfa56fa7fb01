//! What all switches of a fabric must agree on.

use crate::Nanos;

/// What becomes of user traffic during a reconfiguration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It flows on, by old and new tables at once, and may deadlock.
    Dynamic,
    /// Each switch empties its buffers and forwards nothing until it has the new table. Tables never
    /// mix, so no detector runs.
    Static,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Mode::Dynamic => "dynamic",
            Mode::Static => "static",
        }
    }
}

/// How a switch comes to presume that a packet is deadlocked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detector {
    /// Every channel that the packet may take is full, and has been idle for the threshold.
    InactiveChannels,
    /// The packet has been first in its buffer for the threshold.
    Timeout,
}

impl Detector {
    pub const ALL: [Detector; 2] = [Detector::InactiveChannels, Detector::Timeout];

    pub fn name(self) -> &'static str {
        match self {
            Detector::InactiveChannels => "ict",
            Detector::Timeout => "timeout",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// Virtual channels of a link besides the escape channel. Less than 255.
    pub adaptive_channels: u8,
    /// Packets that a virtual channel's buffer holds. At least 1.
    pub buffer: u8,
    pub mode: Mode,
    pub detector: Detector,
    /// At least 1.
    pub threshold: Nanos,
    /// While reconfiguring, send a packet through any channel with room rather than discard it.
    pub misroute: bool,
    /// Among equally good ports, a destination's packets keep to one for as long as it has room, and so
    /// mostly arrive in order. Otherwise each packet draws one.
    pub steady: bool,
    /// How soon to ask again for a missing answer or credit. `None` if links lose nothing and both
    /// ends of one see it change at the same moment.
    pub resend: Option<Nanos>,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            adaptive_channels: 3,
            buffer: 2,
            mode: Mode::Dynamic,
            detector: Detector::InactiveChannels,
            threshold: 8192,
            misroute: false,
            steady: false,
            resend: None,
        }
    }
}

impl Config {
    pub(crate) fn lanes(&self) -> usize {
        usize::from(self.adaptive_channels) + 1
    }
}
