//! What the library in a rank and the debugger say to each other.

use crate::wait_report::{Message, Need};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Set by the launcher for a job whose ranks are to wait for a debugger. It holds a [`Duty`].
pub const DUTY_VARIABLE: &str = "PMRT_HALT";

/// When a rank calls at its launcher's socket, and then waits until the launcher hangs up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Duty {
    pub at_start: bool,
    pub at_crash: bool,
    /// An abstract name.
    pub socket: String,
}

impl Duty {
    pub fn parse(text: &str) -> Option<Duty> {
        let (occasions, socket) = text.split_once(':')?;
        let has = |occasion| occasions.split(',').any(|word| word == occasion);
        Some(Duty { at_start: has("start"), at_crash: has("crash"), socket: socket.into() })
    }
}

impl fmt::Display for Duty {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let occasions = [self.at_start.then_some("start"), self.at_crash.then_some("crash")];
        write!(out, "{}:{}", Vec::from_iter(occasions.into_iter().flatten()).join(","), self.socket)
    }
}

/// All that a rank says when it calls. A signal handler can make one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Halt {
    pub rank: u16,
    /// 0 at the start.
    pub signal: u8,
}

impl Halt {
    const MARK: u8 = b'H';

    pub fn encode(self) -> [u8; 4] {
        let [low, high] = self.rank.to_le_bytes();
        [Halt::MARK, low, high, self.signal]
    }

    pub fn decode([mark, low, high, signal]: [u8; 4]) -> Option<Halt> {
        (mark == Halt::MARK).then_some(Halt { rank: u16::from_le_bytes([low, high]), signal })
    }
}

/// The debugger has a breakpoint here.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn pmrt_debug_aborting() {
    std::hint::black_box("aborting");
}

/// A stopped rank's messages. The lists are cut short, and each has a count of what is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Queues {
    /// Without MPI there are none.
    pub is_initialized: bool,
    pub pending: (Vec<Need>, usize),
    pub unexpected: (Vec<Message>, usize),
}

impl Queues {
    pub const LONGEST_LIST: usize = 64;

    /// Text that passes through gdb unchanged.
    pub fn to_hex(&self) -> String {
        let bytes = postcard::to_allocvec(self).unwrap_or_default();
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn from_hex(text: &str) -> Option<Queues> {
        let byte = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
        let bytes: Vec<u8> = text.as_bytes().chunks(2).map(byte).collect::<Option<_>>()?;
        postcard::from_bytes(&bytes).ok()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn queues_pass_as_text_and_damage_is_refused_or_harmless() {
        let needs = vec![Need::ChannelRoom { channel: 1, to: 300 }; 5];
        let queues = Queues { is_initialized: true, pending: (needs, 7), ..Queues::default() };
        let text = queues.to_hex();
        assert_eq!(Queues::from_hex(&text), Some(queues));
        let (mut random, mut refused) = (fastrand::Rng::with_seed(10), 0);
        for _ in 0..5000 {
            let mut damaged = text.clone();
            let at = random.usize(..text.len());
            let garbage = if random.bool() { random.digit(16) } else { random.char(..) };
            damaged.replace_range(at..=at, &garbage.to_string());
            refused += usize::from(Queues::from_hex(&damaged).is_none());
        }
        assert!((2500..5000).contains(&refused), "{refused}");
    }
}
