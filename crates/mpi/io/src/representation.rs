//! Data representations: how basic elements are stored in a file.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use parking_lot::Mutex;
use pmrt_datatype::{Buffer, Datatype, Named, TypeError};
use pmrt_mpi::{Error, Result, error};

use crate::Direction;

/// The most elements that one call of a program's conversion function gets.
const BATCH: usize = 1 << 20;

/// A representation that a program supplies.
pub trait Converter: Send + Sync {
    /// The bytes of one element in the file.
    fn extent(&self, named: Named) -> Result<usize>;

    /// Whether data is converted in this direction. If not, it moves as it is.
    fn converts(&self, direction: Direction) -> bool;

    /// Converts the basic `elements` of `user` to or from their form in the file.
    fn convert(
        &self,
        direction: Direction,
        user: &Buffer,
        elements: Range<usize>,
        file: &mut [u8],
    ) -> Result<()>;
}

#[derive(Clone)]
pub(crate) enum Representation {
    Native,
    External32,
    Registered(Arc<dyn Converter>),
}

static REGISTERED: Mutex<Vec<(String, Arc<dyn Converter>)>> = Mutex::new(Vec::new());

/// Makes `name` a representation that views can have.
pub fn register_representation(name: &str, converter: Arc<dyn Converter>) -> Result<()> {
    let mut registered = REGISTERED.lock();
    if Representation::predefined(name).is_some() || registered.iter().any(|entry| entry.0 == name)
    {
        return Err(error!(DupDatarep, "datarep = {name:?} is defined already"));
    }
    registered.push((name.to_owned(), converter));
    Ok(())
}

/// Carries either kind of failure out of [`Datatype::represented`].
struct Failure(Error);

impl From<TypeError> for Failure {
    fn from(cause: TypeError) -> Failure {
        Failure(error!(Type, "the datatype has no form in this data representation: {cause}"))
    }
}

/// Elements that are converted by one call.
struct Batch {
    elements: Range<usize>,
    /// Their bytes in the file's representation.
    bytes: Range<usize>,
}

impl Representation {
    fn predefined(name: &str) -> Option<Representation> {
        let is = |other: &str| name.eq_ignore_ascii_case(other);
        if is("native") || is("internal") {
            return Some(Representation::Native);
        }
        is("external32").then_some(Representation::External32)
    }

    pub fn named(name: &str) -> Result<Representation> {
        let registered = || {
            let converter = REGISTERED.lock().iter().find(|entry| entry.0 == name)?.1.clone();
            Some(Representation::Registered(converter))
        };
        Representation::predefined(name)
            .or_else(registered)
            .ok_or_else(|| error!(UnsupportedDatarep, "datarep = {name:?} is not defined"))
    }

    /// `datatype` as it lies in the file.
    pub fn in_file(&self, datatype: &Datatype) -> Result<Datatype> {
        let represented = match self {
            Representation::Native => return Ok(datatype.clone()),
            Representation::External32 => {
                datatype.represented(&mut |named| Ok(named.external_size()))
            }
            Representation::Registered(converter) => {
                datatype.represented(&mut |named| converter.extent(named).map_err(Failure))
            }
        };
        represented.map_err(|Failure(error)| error)
    }

    /// Whether data changes on its way to the file, or from it.
    pub fn converts(&self, direction: Direction) -> bool {
        match self {
            Representation::Native => false,
            Representation::External32 => true,
            Representation::Registered(converter) => converter.converts(direction),
        }
    }

    /// The bytes that converted `data` takes in the file.
    pub fn converted_len(&self, data: &Buffer) -> Result<usize> {
        if let Representation::External32 = self {
            return Ok(data.external_len());
        }
        let size = self.in_file(data.datatype())?.size();
        size.checked_mul(data.count())
            .ok_or_else(|| error!(Count, "the converted data is too long"))
    }

    /// Fills `file`, which has the converted length, from `data`.
    pub fn export(&self, data: &Buffer, file: &mut [u8]) -> Result<()> {
        match self {
            Representation::Registered(converter) => {
                convert(converter.as_ref(), Direction::Write, data, file).map(drop)
            }
            _ => {
                data.pack_external(file);
                Ok(())
            }
        }
    }

    /// Stores the whole elements that `file` holds in `data`; returns their bytes there.
    pub fn import(&self, file: &mut [u8], data: &Buffer) -> Result<usize> {
        match self {
            Representation::Registered(converter) => {
                convert(converter.as_ref(), Direction::Read, data, file)
            }
            _ => Ok(data.unpack_external(file)),
        }
    }
}

/// Converts as many elements as `file` has room for; returns their native bytes.
fn convert(
    converter: &dyn Converter,
    direction: Direction,
    data: &Buffer,
    file: &mut [u8],
) -> Result<usize> {
    let batches = batches(converter, data, file.len())?;
    let elements = batches.last().map_or(0, |batch| batch.elements.end);
    for Batch { elements, bytes } in batches.into_iter().filter(|batch| !batch.elements.is_empty())
    {
        converter.convert(direction, data, elements, &mut file[bytes])?;
    }
    Ok(data.datatype().bytes_of(elements).unwrap_or(0))
}

fn batches(converter: &dyn Converter, data: &Buffer, room: usize) -> Result<Vec<Batch>> {
    let (mut batches, mut open) = (Vec::new(), Batch { elements: 0..0, bytes: 0..0 });
    let stop = data.datatype().visit_elements(data.count(), &mut |named, count| {
        let extent = match converter.extent(named) {
            Ok(extent) => extent,
            Err(error) => return ControlFlow::Break(Err(error)),
        };
        let fitting = (room - open.bytes.end).checked_div(extent).unwrap_or(count).min(count);
        for first in (0..fitting).step_by(BATCH) {
            let taken = BATCH.min(fitting - first);
            if open.elements.len() + taken > BATCH {
                let (elements, bytes) = (open.elements.end, open.bytes.end);
                let next = Batch { elements: elements..elements, bytes: bytes..bytes };
                batches.push(std::mem::replace(&mut open, next));
            }
            open.elements.end += taken;
            open.bytes.end += taken * extent;
        }
        if fitting < count { ControlFlow::Break(Ok(())) } else { ControlFlow::Continue(()) }
    });
    batches.push(open);
    stop.break_value().unwrap_or(Ok(())).map(|()| batches)
}
