//! Arguments that are passed by value: numbers, ranks, tags and addresses; and statuses.

use std::ptr;

use pmrt_mpi::{ErrorClass, Result};

use super::{Arg, FromArg, Store};
use crate::abi::status::Status;
use crate::abi::{self, Face, Kind, Word};

pub const TAG_UB: i32 = i32::MAX;

impl FromArg<'_> for i64 {
    #[inline(always)]
    fn from_arg(arg: Arg<'_>) -> Result<i64> {
        match arg.kind {
            Kind::Count | Kind::Length if arg.word < 0 => {
                Err(arg.reject(ErrorClass::Count, "is negative"))
            }
            Kind::Tag if arg.word < 0 => Err(arg.reject(ErrorClass::Tag, "is negative")),
            _ => Ok(arg.word),
        }
    }
}

impl FromArg<'_> for isize {
    #[inline(always)]
    fn from_arg(arg: Arg<'_>) -> Result<isize> {
        Ok(arg.get::<i64>()? as isize)
    }
}

impl FromArg<'_> for i32 {
    #[inline(always)]
    fn from_arg(arg: Arg<'_>) -> Result<i32> {
        match arg.get::<i64>()?.try_into() {
            Ok(number) => Ok(number),
            Err(_) => Err(arg.reject(ErrorClass::ValueTooLarge, "does not fit an int")),
        }
    }
}

impl FromArg<'_> for usize {
    #[inline(always)]
    fn from_arg(arg: Arg<'_>) -> Result<usize> {
        let class = match arg.kind {
            Kind::Dest | Kind::Source | Kind::Root => return rank_in_context(arg),
            Kind::Count | Kind::Length | Kind::Large => ErrorClass::Count,
            Kind::Rank => ErrorClass::Rank,
            Kind::Displacement => ErrorClass::Disp,
            _ => ErrorClass::Arg,
        };
        if arg.word >= 0 { Ok(arg.word as usize) } else { Err(arg.reject(class, "is negative")) }
    }
}

impl FromArg<'_> for bool {
    #[inline(always)]
    fn from_arg(arg: Arg<'_>) -> Result<bool> {
        Ok(arg.word != 0)
    }
}

/// The tag of a receive: none for `MPI_ANY_TAG`.
impl FromArg<'_> for Option<i32> {
    #[inline(always)]
    fn from_arg(arg: Arg<'_>) -> Result<Option<i32>> {
        match arg.word {
            0.. => Ok(Some(arg.word as i32)),
            word if word == abi::ANY_TAG.of(arg.face()) => Ok(None),
            _ => Err(arg.reject(ErrorClass::Tag, "is negative and not MPI_ANY_TAG")),
        }
    }
}

/// The other side of a communication.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Party {
    Rank(usize),
    /// `MPI_PROC_NULL`.
    Null,
    /// `MPI_ANY_SOURCE`, which only a `source` can be.
    Any,
    /// `MPI_ROOT`, which only a `root` can be.
    Root,
}

impl FromArg<'_> for Party {
    #[inline(always)]
    fn from_arg(arg: Arg<'_>) -> Result<Party> {
        let is = |constant: abi::Constant| arg.word == constant.of(arg.face());
        match arg.kind {
            _ if arg.word >= 0 => arg.get().map(Party::Rank),
            _ if is(abi::PROC_NULL) => Ok(Party::Null),
            Kind::Source if is(abi::ANY_SOURCE) => Ok(Party::Any),
            Kind::Root if is(abi::ROOT) => Ok(Party::Root),
            _ => arg.get().map(Party::Rank),
        }
    }
}

/// A rank: none for `MPI_PROC_NULL`.
impl FromArg<'_> for Option<usize> {
    #[inline(always)]
    fn from_arg(arg: Arg<'_>) -> Result<Option<usize>> {
        if arg.word == abi::PROC_NULL.of(arg.face()) { Ok(None) } else { arg.get().map(Some) }
    }
}

impl Store for Party {
    #[inline(always)]
    fn word(self, face: Face, _: Kind) -> Word {
        match self {
            Party::Rank(rank) => rank as Word,
            Party::Null => abi::PROC_NULL.of(face),
            Party::Any => abi::ANY_SOURCE.of(face),
            Party::Root => abi::ROOT.of(face),
        }
    }
}

#[inline(always)]
fn rank_in_context(arg: Arg<'_>) -> Result<usize> {
    #[cold]
    #[inline(never)]
    fn outside(peers: usize) -> String {
        format!("is not one of the ranks 0 to {}", peers as i64 - 1)
    }
    let (rank, peers) = (arg.word as usize, arg.call.peers());
    let class = if arg.kind == Kind::Root { ErrorClass::Root } else { ErrorClass::Rank };
    if rank < peers { Ok(rank) } else { Err(arg.reject(class, &outside(peers))) }
}

/// A pointer that is passed on unread: a buffer without its count, a callback, a user's own value.
#[derive(Clone, Copy)]
pub struct Address<'c>(pub(super) Arg<'c>);

impl<'c> FromArg<'c> for Address<'c> {
    #[inline(always)]
    fn from_arg(arg: Arg<'c>) -> Result<Self> {
        Ok(Address(arg))
    }
}

impl Address<'_> {
    #[inline(always)]
    pub fn pointer(self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.value())
    }

    #[inline(always)]
    pub fn value(self) -> usize {
        self.0.word as usize
    }

    /// The address `bytes` further on.
    pub fn displaced(self, bytes: isize) -> Self {
        Address(Arg { word: self.0.word.wrapping_add(bytes as Word), ..self.0 })
    }

    pub fn non_null(self) -> Result<*mut u8> {
        if self.0.word == 0 { Err(self.0.null_error()) } else { Ok(self.pointer()) }
    }

    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        self.0.word == abi::IN_PLACE.of(self.0.face())
    }
}

/// None for `MPI_STATUS_IGNORE`.
impl<'c, S> FromArg<'c, S> for Option<Status> {
    #[inline(always)]
    fn from_arg(arg: Arg<'c, S>) -> Result<Self> {
        match arg.word {
            word if word == abi::STATUS_IGNORE.of(arg.face()) => Ok(None),
            0 => Err(arg.null_error()),
            word => {
                let address = ptr::with_exposed_provenance_mut(word as usize);
                // SAFETY: the promise behind an `Arg`.
                Ok(Some(unsafe { Status::new(arg.face(), address) }))
            }
        }
    }
}

impl FromArg<'_> for Status {
    fn from_arg(arg: Arg<'_>) -> Result<Status> {
        let ignored =
            || arg.reject(ErrorClass::Arg, "is MPI_STATUS_IGNORE, but a status is needed");
        arg.get::<Option<Status>>()?.ok_or_else(ignored)
    }
}
