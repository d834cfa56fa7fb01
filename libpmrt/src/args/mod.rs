//! Checks and conversions of arguments, chosen by the types of a body's parameters.
//!
//! | In the table | The body takes |
//! |---|---|
//! | an integer | `i32`, `i64`, `isize`, `usize` (not negative), `bool`, or an enum of [`crate::abi`] |
//! | `dest`, `source`, `root`, `rank` | [`Party`], `Option<usize>` (none for `MPI_PROC_NULL`) or `usize` |
//! | `tag`, `recv_tag` | `i32`; `Option<i32>` (none for `MPI_ANY_TAG`) |
//! | a handle | `&Object<T>`, `Option<&Object<T>>` (none for the null handle), `&Common`, `Handle` |
//! | `comm` | `&Arc<Comm>`, or `CommArg` for its object as well |
//! | `dest`, `source`; a tag; `request` | the core's `Partner`; `Tag`; `Request` |
//! | `info` | `Info`, a copy, which is empty for `MPI_INFO_NULL` |
//! | `buffer count datatype` | `Buffer`, `Option<Buffer>` (none for `MPI_IN_PLACE`) or [`Data`] |
//! | `buffer`, `pointer`, `fn` | [`Address`] |
//! | `string`, `>string` | `&CStr`; [`Text`] |
//! | `status` | `Status`, or `Option<Status>` where it may be ignored |
//! | `>kind`, `<>kind` | [`Out`] (an `Option` if it may be null); [`InOut`] |
//! | `kind[]`, `>kind[]` | [`Array`]; [`OutArray`] |
//! | any | [`Arg`], to convert later: for what is significant only at the root |

mod data;
mod form;
mod memory;
mod request;
mod scalar;
mod text;

use std::marker::PhantomData;

pub use data::Data;
pub use form::Form;
pub use memory::{Array, Elements, InOut, Out, OutArray, Store};
use pmrt_mpi::{Error, ErrorClass, Result};
pub use request::{RequestArray, decode_request};
pub use scalar::{Address, Party, TAG_UB};
pub use text::Text;

use crate::abi::{Face, Handle, Kind, Word};
use crate::call::Call;

/// Whether an argument is a value, or the address of one or several.
pub mod shape {
    #[derive(Clone, Copy)]
    pub struct Value;
    #[derive(Clone, Copy)]
    pub struct Output;
    #[derive(Clone, Copy)]
    pub struct Update;
    #[derive(Clone, Copy)]
    pub struct List;
    #[derive(Clone, Copy)]
    pub struct OutputList;
}

/// An argument as C gave it. If it is an address, the caller has promised that it is null, one of
/// MPI's special addresses, or valid until the call returns.
#[derive(Clone, Copy)]
pub struct Arg<'c, S = shape::Value> {
    call: &'c Call,
    name: &'static str,
    kind: Kind,
    word: Word,
    /// Its position, if it is an element of an array.
    index: Option<u32>,
    shape: PhantomData<S>,
}

/// What an argument of shape `S` can be converted to.
pub trait FromArg<'c, S = shape::Value>: Sized {
    fn from_arg(arg: Arg<'c, S>) -> Result<Self>;
}

impl<'c, S> FromArg<'c, S> for Arg<'c, S> {
    #[inline(always)]
    fn from_arg(arg: Self) -> Result<Self> {
        Ok(arg)
    }
}

impl<'c, S> Arg<'c, S> {
    #[inline(always)]
    pub fn new(call: &'c Call, name: &'static str, kind: Kind, word: Word) -> Self {
        Arg { call, name, kind, word, index: None, shape: PhantomData }
    }

    #[inline(always)]
    pub fn get<T: FromArg<'c, S>>(self) -> Result<T> {
        T::from_arg(self)
    }

    #[inline(never)]
    pub fn get_out_of_line<T: FromArg<'c, S>>(self) -> Result<T> {
        T::from_arg(self)
    }

    #[inline(always)]
    pub fn call(&self) -> &'c Call {
        self.call
    }

    #[inline(always)]
    pub fn face(&self) -> Face {
        self.call.face
    }

    #[inline(always)]
    pub fn kind(&self) -> Kind {
        self.kind
    }

    #[inline(always)]
    pub fn word(&self) -> Word {
        self.word
    }

    /// An error that reads "`name` = `value` `problem`".
    ///
    /// Checks hand cold functions the parts of an argument and never the whole, which would then
    /// have to be built in memory on every call.
    #[inline(always)]
    pub fn reject(&self, class: ErrorClass, problem: &str) -> Error {
        rejection(self.name, self.index, (self.face(), self.kind, self.word), class, problem)
    }

    /// The error for an address that must not be null.
    #[inline(always)]
    fn null_error(&self) -> Error {
        null_error(self.name, self.kind)
    }
}

impl Arg<'_> {
    #[inline(always)]
    pub fn handle(&self) -> Handle {
        Handle::decode(self.face(), self.kind, self.word)
    }

    /// Makes this the object whose error handler the call's failures go to.
    #[inline(always)]
    pub fn into_context(self) -> Self {
        self.call.raise_on(self.handle());
        self
    }
}

#[cold]
#[inline(never)]
fn rejection(
    name: &str,
    index: Option<u32>,
    (face, kind, word): (Face, Kind, Word),
    class: ErrorClass,
    problem: &str,
) -> Error {
    let index = index.map(|index| format!("[{index}]")).unwrap_or_default();
    let is_handle = Handle::null(kind) != Handle::INVALID;
    let value = match Handle::decode(face, kind, word).constant() {
        Some((_, constant)) if is_handle => constant.to_owned(),
        _ if is_handle && !kind.is_wide(face, false) => format!("{:#x}", word as u32),
        _ if is_handle || matches!(kind, Kind::Buffer | Kind::Pointer) => format!("{word:#x}"),
        _ => word.to_string(),
    };
    Error::new(class, format_args!("{name}{index} = {value} {problem}"))
}

#[cold]
#[inline(never)]
fn null_error(name: &str, kind: Kind) -> Error {
    let class = if kind == Kind::Buffer { ErrorClass::Buffer } else { ErrorClass::Arg };
    Error::new(class, format_args!("{name} is a null pointer"))
}
