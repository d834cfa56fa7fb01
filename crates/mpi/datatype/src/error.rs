//! Why a datatype could not be made.

use std::fmt;

use crate::Datatype;

/// A constructor's complaint. Arguments are called what the standard calls them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TypeError {
    /// A count or a block length is negative; the text names it and its value.
    Count(String),
    /// Another argument is out of range; the text names it and its value.
    Argument(String),
    /// The size or a bound does not fit an address.
    Overflow,
    /// Constructors are nested deeper than [`Datatype::MAX_DEPTH`].
    TooDeep,
    /// The bytes are not an encoded datatype.
    Malformed,
}

impl fmt::Display for TypeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            TypeError::Count(text) | TypeError::Argument(text) => f.write_str(text),
            TypeError::Overflow => f.write_str("the datatype's size or extent overflows MPI_Aint"),
            TypeError::TooDeep => {
                write!(f, "datatypes may be nested at most {} deep", Datatype::MAX_DEPTH)
            }
            TypeError::Malformed => f.write_str("the encoded datatype is malformed"),
        }
    }
}

impl std::error::Error for TypeError {}

pub(crate) type Result<T> = std::result::Result<T, TypeError>;

/// Narrows the result of arithmetic done in 128 bits.
pub(crate) fn narrow<T: TryFrom<i128>>(value: i128) -> Result<T> {
    T::try_from(value).map_err(|_| TypeError::Overflow)
}
