//! The ABIs: their constants, their handles and their statuses.
//!
//! Inside the library a constant has one form, whichever face it came through.

mod addresses;
mod derived;
mod face;
mod handle;
pub mod status;

pub use derived::*;
pub use face::{Face, Handles};
pub use handle::Handle;

/// An argument of any C type, widened with its sign.
pub type Word = i64;

/// A number in each ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Constant([Word; Face::ALL.len()]);

impl Constant {
    #[inline(always)]
    pub const fn of(self, face: Face) -> Word {
        self.0[face as usize]
    }
}

// MPICH's ABI has these in variables, which leaves us free to use the standard ABI's values.
pub const UNWEIGHTED: Constant = Constant([10, 10, 2]);
pub const WEIGHTS_EMPTY: Constant = Constant([11, 11, 3]);
pub const T_PVAR_ALL_HANDLES: Constant = Constant([1, 1, -1]);
