//! The two ABIs: their constants, their handles and their statuses.
//!
//! Inside the library a constant has one form, whichever face it came through.

mod derived;
mod handle;
pub mod status;

pub use derived::*;
pub use handle::Handle;

/// An argument of any C type, widened with its sign.
pub type Word = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Face {
    Mpich,
    Standard,
}

/// A number in MPICH's ABI and in the standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Constant(Word, Word);

impl Constant {
    #[inline(always)]
    pub const fn of(self, face: Face) -> Word {
        match face {
            Face::Mpich => self.0,
            Face::Standard => self.1,
        }
    }
}

// MPICH's ABI has these in variables, which leaves us free to use the standard ABI's values.
pub const UNWEIGHTED: Word = 10;
pub const WEIGHTS_EMPTY: Word = 11;
pub const T_PVAR_ALL_HANDLES: Word = 1;
