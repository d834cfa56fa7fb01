//! MPI datatypes, and what is done with typed memory: packing, conversion and reduction.
//!
//! A [`Datatype`] keeps the [`Recipe`] it was made from, which gives its type signature, and a
//! normalized layout, which gives its bytes. Both grow with the constructor's arguments, never
//! with the number of elements. A [`Buffer`] joins a datatype to memory.

mod array;
mod ascending;
mod buffer;
mod construct;
mod contents;
mod copy;
mod datatype;
mod error;
mod external;
mod layout;
mod named;
mod recipe;
mod reduce;
mod runs;
mod scratch;
mod shape;
mod signature;
mod wire;

pub use buffer::{Buffer, OutOfMemory};
pub use contents::{Argument, Combiner};
pub use datatype::Datatype;
pub use error::TypeError;
pub use named::{Named, Number, TypeClass};
pub use recipe::{Distribution, Order, Recipe};
pub use reduce::{Kernel, Operator, Reduction, UserFunction};
pub use runs::{Run, Runs};
pub use scratch::Scratch;
