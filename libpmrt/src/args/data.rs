//! The triple of buffer, count and datatype.

use pmrt_datatype::{Buffer, Datatype};
use pmrt_mpi::{Error, ErrorClass, Result};

use super::{Address, Arg};
use crate::abi::Handle;
use crate::objects::Object;
use crate::objects::datatype::Type;

/// No data lies in the first page, whatever the page size.
const LOWEST_ADDRESS: usize = 4096;

/// A triple that has not been checked yet.
#[derive(Clone, Copy)]
pub struct Data<'c> {
    pub address: Address<'c>,
    pub count: Arg<'c>,
    pub datatype: Arg<'c>,
}

pub trait FromData<'c>: Sized {
    fn from_data(data: Data<'c>) -> Result<Self>;
}

impl<'c> Data<'c> {
    #[inline(always)]
    pub fn new(address: Arg<'c>, count: Arg<'c>, datatype: Arg<'c>) -> Self {
        Data { address: Address(address), count, datatype }
    }

    #[inline(always)]
    pub fn get<T: FromData<'c>>(self) -> Result<T> {
        T::from_data(self)
    }

    #[inline(never)]
    pub fn get_out_of_line<T: FromData<'c>>(self) -> Result<T> {
        T::from_data(self)
    }

    /// The same count and datatype at another address, as the two buffers of a reduction have.
    #[inline(always)]
    pub fn at(self, address: Address<'c>) -> Self {
        Data { address, ..self }
    }
}

impl<'c> FromData<'c> for Data<'c> {
    #[inline(always)]
    fn from_data(data: Data<'c>) -> Result<Self> {
        Ok(data)
    }
}

impl FromData<'_> for Buffer {
    #[inline(always)]
    fn from_data(data: Data<'_>) -> Result<Buffer> {
        let count = data.count.get()?;
        match data.datatype.committed() {
            Ok(datatype) => data.address.buffer(count, datatype),
            Err(error) => nothing_or(error, count, data.datatype.handle()),
        }
    }
}

/// Programs written on MPICH give no datatype for no items.
#[cold]
fn nothing_or(error: Error, count: usize, datatype: Handle) -> Result<Buffer> {
    if count == 0 && datatype == Handle::DATATYPE_NULL { Ok(Buffer::empty()) } else { Err(error) }
}

/// None for `MPI_IN_PLACE`, whose count and datatype are not looked at.
impl FromData<'_> for Option<Buffer> {
    #[inline(always)]
    fn from_data(data: Data<'_>) -> Result<Self> {
        if data.address.is_in_place() { Ok(None) } else { data.get().map(Some) }
    }
}

impl<'c> Arg<'c> {
    /// The datatype of a handle that may be used in communication.
    #[inline(always)]
    pub fn committed(self) -> Result<&'c Datatype> {
        let object: &Object<Type> = self.get()?;
        match object.is_committed() {
            true => Ok(&object.value.datatype),
            false => Err(self.reject(ErrorClass::Type, "is not committed")),
        }
    }
}

impl Address<'_> {
    /// `count` items at this address.
    #[inline(always)]
    pub fn buffer(self, count: usize, datatype: &Datatype) -> Result<Buffer> {
        let len = count.checked_mul(datatype.size()).filter(|&len| len <= isize::MAX as usize);
        // One comparison catches null, and MPI_IN_PLACE in every ABI.
        if (len.is_none() || (self.value() as isize) < LOWEST_ADDRESS as isize)
            && let Some((class, text)) =
                problem(self.value(), self.is_in_place(), count, len, datatype)
        {
            return Err(self.0.reject(class, &text));
        }
        // SAFETY: the promise behind an `Arg`; MPI extends it until the operation completes.
        Ok(unsafe { Buffer::new(self.pointer(), count, datatype.clone()) })
    }
}

#[cold]
#[inline(never)]
fn problem(
    address: usize,
    in_place: bool,
    count: usize,
    len: Option<usize>,
    datatype: &Datatype,
) -> Option<(ErrorClass, String)> {
    match len {
        None => {
            Some((ErrorClass::Count, format!("cannot hold {count} items: their size overflows")))
        }
        Some(0) => None,
        _ if in_place => {
            Some((ErrorClass::Buffer, "is MPI_IN_PLACE, which it cannot be here".into()))
        }
        // MPI_BOTTOM goes with a datatype of absolute addresses.
        _ if address.wrapping_add_signed(datatype.true_lb()) >= LOWEST_ADDRESS => None,
        _ => Some((ErrorClass::Buffer, format!("is a null pointer, but the count is {count}"))),
    }
}
