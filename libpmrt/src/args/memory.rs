//! Arguments that are addresses of values. Each element has the width that its kind has in the
//! calling face and twin, and is converted like an argument of its own.

use std::marker::PhantomData;
use std::ptr;

use pmrt_mpi::collective::Numbers;
use pmrt_mpi::{ErrorClass, Result, error};

use super::{Arg, FromArg, shape};
use crate::abi::{self, Constant, Face, Handle, Kind, Word};
use crate::memory;
use crate::objects::{self, Object, Payload};

/// What can be returned through an argument.
pub trait Store {
    fn word(self, face: Face, kind: Kind) -> Word;

    /// Under `--check`: the program is about to get it.
    fn hand_out(&self) {}
}

macro_rules! store_numbers {
    ($($number:ty)*) => {$(
        impl Store for $number {
            #[inline(always)]
            fn word(self, _: Face, _: Kind) -> Word {
                self as Word
            }
        }
    )*};
}

store_numbers!(bool i32 u32 i64 u64 isize usize);

impl Store for *mut u8 {
    fn word(self, _: Face, _: Kind) -> Word {
        self.expose_provenance() as Word
    }
}

impl Store for Constant {
    fn word(self, face: Face, _: Kind) -> Word {
        self.of(face)
    }
}

impl Store for Handle {
    #[inline(always)]
    fn word(self, face: Face, kind: Kind) -> Word {
        if kind == Kind::Keyval { self.bits().into() } else { self.encode(face) }
    }
}

/// None is the null handle, or `MPI_UNDEFINED` for a number.
impl<T: Store> Store for Option<T> {
    #[inline(always)]
    fn word(self, face: Face, kind: Kind) -> Word {
        match (self, Handle::null(kind)) {
            (Some(value), _) => value.word(face, kind),
            (None, Handle::INVALID) => abi::UNDEFINED.of(face),
            (None, null) => null.encode(face),
        }
    }
}

/// The callers of `load` and `store` have checked that the address is not null.
impl<'c, S> Arg<'c, S> {
    #[inline(always)]
    fn is_wide(&self) -> bool {
        self.kind.is_wide(self.face(), self.call.large)
    }

    #[inline(always)]
    fn elements<T>(&self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.word as usize)
    }

    #[inline(always)]
    fn load(&self, index: usize) -> Arg<'c> {
        // SAFETY: the promise behind an `Arg`, which covers the length that the standard gives it.
        let word = unsafe {
            match self.is_wide() {
                true => self.elements::<Word>().add(index).read_unaligned(),
                false => self.elements::<i32>().add(index).read_unaligned().into(),
            }
        };
        Arg::new(self.call, self.name, self.kind, word)
    }

    #[inline(always)]
    fn store(&self, index: usize, word: Word) {
        // SAFETY: as in `load`.
        unsafe {
            match self.is_wide() {
                true => self.elements::<Word>().add(index).write_unaligned(word),
                false => self.elements::<i32>().add(index).write_unaligned(word as i32),
            }
        }
    }

    #[inline(always)]
    fn fits(&self, word: Word) -> bool {
        self.is_wide() || i32::try_from(word).is_ok()
    }

    #[inline(always)]
    fn store_exactly(&self, index: usize, value: impl Store) -> Result<()> {
        let word = value.word(self.face(), self.kind);
        if !self.fits(word) {
            let name = self.name;
            return Err(error!(ValueTooLarge, "{name} would be {word}, which does not fit an int"));
        }
        self.store(index, word);
        Ok(())
    }

    /// Checks that this can be the address of `len` values.
    #[inline(always)]
    fn holding(self, len: usize) -> Result<Self> {
        const SPECIAL: Word = 15;
        match self.word {
            0 if len > 0 => Err(self.null_error()),
            // MPI_UNWEIGHTED and MPI_WEIGHTS_EMPTY are among these.
            1..=SPECIAL if len > 0 => {
                Err(self.reject(ErrorClass::Arg, "is not the address of an array"))
            }
            _ => Ok(self),
        }
    }

    #[inline(always)]
    fn non_null(self) -> Result<Self> {
        if self.word == 0 { Err(self.null_error()) } else { Ok(self) }
    }
}

/// Where a result goes.
#[derive(Clone, Copy)]
pub struct Out<'c>(Arg<'c, shape::Output>);

impl<'c> FromArg<'c, shape::Output> for Out<'c> {
    #[inline(always)]
    fn from_arg(arg: Arg<'c, shape::Output>) -> Result<Self> {
        arg.non_null().map(Out)
    }
}

impl<'c> FromArg<'c, shape::Output> for Option<Out<'c>> {
    fn from_arg(arg: Arg<'c, shape::Output>) -> Result<Self> {
        Ok((arg.word != 0).then_some(Out(arg)))
    }
}

impl Out<'_> {
    pub fn call_name(self) -> &'static str {
        self.0.call.name
    }

    pub fn call_site(self) -> usize {
        self.0.call.site
    }

    pub fn face(self) -> Face {
        self.0.face()
    }

    /// Stores the value, or fails if it does not fit.
    #[inline(always)]
    pub fn set(self, value: impl Store) -> Result<()> {
        if self.0.call.is_checked {
            value.hand_out();
        }
        self.0.store_exactly(0, value)
    }

    /// Stores the number, or `MPI_UNDEFINED` if it does not fit.
    #[inline(always)]
    pub fn set_or_undefined(self, number: usize) -> Result<()> {
        self.set(Word::try_from(number).ok().filter(|&word| self.0.fits(word)))
    }

    /// Makes an object of the value, and stores its handle.
    pub fn create(self, value: impl Payload) -> Result<()> {
        self.set(objects::insert(value)?.handle)
    }
}

/// A value that is read, and perhaps replaced.
#[derive(Clone, Copy)]
pub struct InOut<'c>(Arg<'c, shape::Update>);

impl<'c> FromArg<'c, shape::Update> for InOut<'c> {
    #[inline(always)]
    fn from_arg(arg: Arg<'c, shape::Update>) -> Result<Self> {
        arg.non_null().map(InOut)
    }
}

impl<'c> FromArg<'c, shape::Update> for Option<InOut<'c>> {
    fn from_arg(arg: Arg<'c, shape::Update>) -> Result<Self> {
        Ok((arg.word != 0).then_some(InOut(arg)))
    }
}

impl Arg<'_, shape::Update> {
    /// Makes the object behind this address the one whose error handler failures go to.
    pub fn into_context(self) -> Self {
        if self.word != 0 {
            self.load(0).into_context();
        }
        self
    }
}

impl<'c> InOut<'c> {
    #[inline(always)]
    pub fn get<T: FromArg<'c>>(self) -> Result<T> {
        self.0.load(0).get()
    }

    #[inline(always)]
    pub fn set(self, value: impl Store) -> Result<()> {
        self.0.store_exactly(0, value)
    }

    pub fn address(self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.0.word as usize)
    }

    /// The object of a handle that the user may free.
    pub fn freeable<T: Payload>(self) -> Result<&'c Object<T>> {
        let object: &Object<T> = self.get()?;
        if object.handle.is_predefined() {
            let class = objects::class_of(T::KIND);
            return Err(self.0.load(0).reject(class, "is predefined and cannot be freed"));
        }
        Ok(object)
    }

    /// Deletes the object's attributes, gives up the handle and stores the null handle.
    pub fn free<T: Payload>(self) -> Result<()> {
        objects::free(self.freeable::<T>()?)?;
        self.set(None::<Handle>)
    }
}

/// An array that is read. Its length is another argument, or a communicator's size.
#[derive(Clone, Copy)]
pub struct Array<'c>(Arg<'c, shape::List>);

impl<'c> FromArg<'c, shape::List> for Array<'c> {
    #[inline(always)]
    fn from_arg(arg: Arg<'c, shape::List>) -> Result<Self> {
        Ok(Array(arg))
    }
}

impl<'c> Array<'c> {
    pub fn is_unweighted(self) -> bool {
        self.0.word == abi::UNWEIGHTED.of(self.0.face())
    }

    #[inline(always)]
    pub fn first(self, len: usize) -> Result<Elements<'c>> {
        Ok(Elements { array: self.0.holding(len)?, len })
    }

    /// Its first `len` elements, unconverted.
    #[inline(always)]
    pub fn args(self, len: usize) -> Result<impl ExactSizeIterator<Item = Arg<'c>> + Clone> {
        let elements = self.first(len)?;
        Ok((0..len).map(move |index| elements.load(index)))
    }

    /// Its first `len` elements where they lie, unchecked.
    ///
    /// # Safety
    /// As for [`Numbers::new`].
    #[inline(always)]
    pub unsafe fn borrow(self, len: usize) -> Result<Numbers> {
        let array = self.0.holding(len)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { Numbers::new(array.elements(), len as u32, array.is_wide()) })
    }

    pub fn read<T: FromArg<'c>>(self, len: usize) -> Result<Vec<T>> {
        memory::collect(self.args(len)?.map(Arg::get))
    }
}

/// An array whose length is known.
#[derive(Clone, Copy)]
pub struct Elements<'c> {
    array: Arg<'c, shape::List>,
    len: usize,
}

impl<'c> Elements<'c> {
    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn get(self, index: usize) -> Option<Arg<'c>> {
        (index < self.len).then(|| self.load(index))
    }

    #[inline(always)]
    pub(super) fn parts(self) -> (Arg<'c, shape::List>, usize) {
        (self.array, self.len)
    }

    #[inline(always)]
    fn load(self, index: usize) -> Arg<'c> {
        Arg { index: Some(index as u32), ..self.array.load(index) }
    }
}

/// An array that is written, and perhaps read first.
#[derive(Clone, Copy)]
pub struct OutArray<'c>(Arg<'c, shape::OutputList>);

impl<'c> FromArg<'c, shape::OutputList> for OutArray<'c> {
    #[inline(always)]
    fn from_arg(arg: Arg<'c, shape::OutputList>) -> Result<Self> {
        Ok(OutArray(arg))
    }
}

impl<'c> OutArray<'c> {
    pub fn is_null(self) -> bool {
        self.0.word == 0
    }

    /// What it holds now.
    #[inline(always)]
    pub fn input(self) -> Array<'c> {
        let Arg { call, name, kind, word, index, .. } = self.0;
        Array(Arg { call, name, kind, word, index, shape: PhantomData })
    }

    #[inline(always)]
    pub fn set(self, index: usize, value: impl Store) -> Result<()> {
        self.0.holding(index + 1)?.store_exactly(index, value)
    }

    /// Stores the values from its start on.
    pub fn write(self, values: impl IntoIterator<Item: Store>) -> Result<()> {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.set(index, value))
    }
}
