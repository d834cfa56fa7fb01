//! Requests and their outcomes, and the core's own types for partners and tags.

use pmrt_mpi::{Completion, Error, ErrorClass, Partner, Request, Result, Tag};

use super::{Arg, Elements, FromArg, Party, Store};
use crate::abi::status::Status;
use crate::abi::{self, Face, Handle, Handles, Kind, Word};
use crate::call::Call;

/// Set in the handle of every request, and in no null handle.
const REQUEST_BIT: u32 = 1 << 31;

impl Store for Request {
    #[inline(always)]
    fn word(self, face: Face, _: Kind) -> Word {
        let bits = REQUEST_BIT | self.to_bits();
        match face.descriptor().handles {
            Handles::Int => Word::from(bits as i32),
            Handles::Number => Word::from(bits),
            Handles::Address => Word::from(bits) << 1 | 1,
        }
    }

    fn hand_out(&self) {
        pmrt_mpi::check::handed_out(*self);
    }
}

#[inline(always)]
pub fn decode_request(face: Face, word: Word) -> Option<Request> {
    decode(face.descriptor().handles, word, || Handle::REQUEST_NULL.encode(face))
}

#[inline(always)]
fn decode(handles: Handles, word: Word, null: impl FnOnce() -> Word) -> Option<Request> {
    let (bits, is_whole) = match handles {
        Handles::Int => (word as u32, true),
        Handles::Number => (word as u32, word >> 32 == 0),
        Handles::Address => ((word >> 1) as u32, word & !(Word::from(u32::MAX) << 1) == 1),
    };
    if bits > REQUEST_BIT && is_whole {
        Request::from_bits(bits & !REQUEST_BIT)
    } else if word == null() {
        None
    } else {
        Request::from_bits(u32::MAX)
    }
}

/// A checked array of request handles. It does not refer to its call, so loops over it stay small.
#[derive(Clone, Copy)]
pub struct RequestArray {
    handles: Handles,
    null: Word,
    start: *mut u8,
    len: usize,
}

impl RequestArray {
    #[inline(always)]
    pub fn new(elements: Elements<'_>) -> RequestArray {
        let (array, len) = elements.parts();
        RequestArray {
            handles: array.face().descriptor().handles,
            null: Handle::REQUEST_NULL.encode(array.face()),
            start: std::ptr::with_exposed_provenance_mut(array.word as usize),
            len,
        }
    }

    #[inline(always)]
    pub fn get(self, place: usize) -> Option<Request> {
        assert!(place < self.len);
        // SAFETY: `Elements` has checked the address, and the user vouches for the length.
        let word = unsafe {
            match self.handles {
                Handles::Int => self.start.cast::<i32>().add(place).read_unaligned().into(),
                _ => self.start.cast::<Word>().add(place).read_unaligned(),
            }
        };
        decode(self.handles, word, || self.null)
    }

    /// Stores `MPI_REQUEST_NULL`.
    ///
    /// # Safety
    /// The call may write the array.
    #[inline(always)]
    pub unsafe fn clear(self, place: usize) {
        assert!(place < self.len);
        let null = self.null;
        // SAFETY: as in `get`, and the caller's promise.
        unsafe {
            match self.handles {
                Handles::Int => self.start.cast::<i32>().add(place).write_unaligned(null as i32),
                _ => self.start.cast::<Word>().add(place).write_unaligned(null),
            }
        }
    }
}

impl Arg<'_> {
    /// The request that this names, or none for `MPI_REQUEST_NULL`. The core tells whether it
    /// exists; what cannot be a request becomes one that does not.
    #[inline(always)]
    pub fn request(&self) -> Option<Request> {
        decode_request(self.face(), self.word)
    }

    /// The error for a request that does not exist.
    #[inline(always)]
    pub fn no_such_request(&self) -> Error {
        self.reject(ErrorClass::Request, "has been completed or freed, or never was a request")
    }
}

/// A request that exists. Failures go to the error handler of what it was made on.
impl FromArg<'_> for Request {
    fn from_arg(arg: Arg<'_>) -> Result<Request> {
        let request =
            arg.request().ok_or_else(|| arg.reject(ErrorClass::Request, "is not allowed here"))?;
        let owner = pmrt_mpi::request::owner(request).map_err(|_| arg.no_such_request())?;
        arg.call.raise_on(Handle::of_owner(owner));
        Ok(request)
    }
}

impl FromArg<'_> for Partner {
    #[inline(always)]
    fn from_arg(arg: Arg<'_>) -> Result<Partner> {
        Ok(match arg.get()? {
            Party::Rank(rank) => Partner::Rank(rank as u32),
            Party::Any => Partner::Any,
            Party::Null | Party::Root => Partner::Null,
        })
    }
}

impl FromArg<'_> for Tag {
    #[inline(always)]
    fn from_arg(arg: Arg<'_>) -> Result<Tag> {
        let tag: Option<i32> =
            if arg.kind == Kind::RecvTag { arg.get()? } else { Some(arg.get()?) };
        Ok(tag.map_or(Tag::ANY, |tag| Tag(tag as u32)))
    }
}

impl Status {
    #[inline(always)]
    pub fn set(self, status: &pmrt_mpi::Status) {
        let face = self.face();
        self.set_source(match status.source {
            Partner::Rank(rank) => rank.into(),
            Partner::Any => abi::ANY_SOURCE.of(face),
            Partner::Null => abi::PROC_NULL.of(face),
        });
        self.set_tag(if status.tag == Tag::ANY {
            abi::ANY_TAG.of(face)
        } else {
            status.tag.0.into()
        });
        self.set_transfer(status.bytes, status.cancelled);
    }

    /// What the user has put here, such that [`Status::set`] gives it back.
    pub fn get(self) -> pmrt_mpi::Status {
        let is_any_tag = abi::ANY_TAG.of(self.face()) == Word::from(self.tag());
        pmrt_mpi::Status {
            source: Partner::Rank(self.source() as u32),
            tag: if is_any_tag { Tag::ANY } else { Tag(self.tag() as u32) },
            bytes: self.bytes(),
            cancelled: self.cancelled(),
        }
    }
}

impl Call {
    /// Tells the user how an operation ended.
    #[inline(always)]
    pub fn conclude(&self, completion: Completion, status: Option<Status>) -> Result<()> {
        if let Some(status) = status {
            status.set(&completion.status);
        }
        let Some(error) = completion.error else { return Ok(()) };
        self.raise_on(Handle::of_owner(completion.owner));
        Err(error)
    }
}
