//! What a window handle stands for.

use parking_lot::Mutex;
use pmrt_mpi::Result;
use pmrt_mpi::info::Info;
use pmrt_mpi::window::Window;

use super::{Object, Payload};
use crate::abi::Kind;
use crate::args::{Arg, FromArg};

/// The standard's promises about the use of a window, with their defaults. They are kept for
/// `MPI_Win_get_info`; a window works the same with any of them.
const HINTS: [(&str, &str); 6] = [
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
    ("mpi_accumulate_granularity", "0"),
];

pub struct Win {
    pub window: Window,
    hints: Mutex<Info>,
}

// SAFETY: the only payload of its kind.
unsafe impl Payload for Win {
    const KIND: Kind = Kind::Win;

    #[inline(always)]
    fn peers(&self) -> Option<usize> {
        Some(self.window.size())
    }
}

impl Win {
    pub fn new(window: Window, info: &Info) -> Win {
        let fixed = super::info::memory_kinds().with("alloc_shared_noncontig", window.has_gaps());
        let hints = HINTS.iter().fold(fixed, |hints, (key, value)| hints.with(key, value));
        let win = Win { window, hints: Mutex::new(hints) };
        win.set_hints(info);
        win
    }

    pub fn hints(&self) -> Info {
        self.hints.lock().clone()
    }

    pub fn set_hints(&self, info: &Info) {
        let given = HINTS.iter().filter_map(|(key, _)| Some((key, info.hint(key)?)));
        let changes = given.fold(Info::new(), |changes, (key, value)| changes.with(key, value));
        self.hints.lock().update(&changes);
    }
}

impl<'c> FromArg<'c> for &'c Window {
    #[inline(always)]
    fn from_arg(arg: Arg<'c>) -> Result<Self> {
        Ok(&arg.get::<&Object<Win>>()?.value.window)
    }
}
