//! When hosts send, and to whom. A host addresses only switches that are on its own switch's map.

use fastrand::Rng;
use pmrt_switch::{Map, Nanos, SwitchId};

use crate::trial::PACKET_TIME;

const HOT_SHARE: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// Any other host, all equally likely.
    Uniform,
    /// A tenth of the packets go to the first host, and the rest are uniform.
    Hotspot,
    /// The host whose number has the sender's bits in reverse order.
    BitReversal,
    /// The host whose number is half the network further on.
    Shift,
}

impl Pattern {
    pub const ALL: [Pattern; 4] =
        [Pattern::Uniform, Pattern::Hotspot, Pattern::BitReversal, Pattern::Shift];

    pub fn name(self) -> &'static str {
        match self {
            Pattern::Uniform => "uniform",
            Pattern::Hotspot => "hotspot",
            Pattern::BitReversal => "bit-reversal",
            Pattern::Shift => "shift",
        }
    }

    /// `None` if the pattern names the sender itself, or a host that is not there.
    pub(crate) fn destination(
        self,
        source: SwitchId,
        size: usize,
        map: &Map,
        random: &mut Rng,
    ) -> Option<SwitchId> {
        let fixed = match self {
            Pattern::Hotspot if random.f64() < HOT_SHARE => SwitchId(0),
            Pattern::Uniform | Pattern::Hotspot => {
                let (last, others) = map.members.split_last()?;
                let drawn = others.get(random.u32(..others.len().max(1) as u32) as usize)?.id;
                return Some(if drawn == source { last.id } else { drawn });
            }
            Pattern::BitReversal => {
                SwitchId(source.0.reverse_bits() >> (u16::BITS - size.next_power_of_two().ilog2()))
            }
            Pattern::Shift => SwitchId(((source.index() + size / 2) % size) as u16),
        };
        (fixed != source && map.member(fixed).is_some()).then_some(fixed)
    }
}

/// The time to a host's next packet: a Poisson process that offers `load` of a link's bandwidth.
pub(crate) fn pause(load: f64, random: &mut Rng) -> Nanos {
    /// Longer than any run, and far from overflow.
    const NEVER: f64 = 1e18;
    if load <= 0.0 {
        return NEVER as Nanos;
    }
    (-(1.0 - random.f64()).ln() * PACKET_TIME as f64 / load).round().min(NEVER) as Nanos
}
