//! The `external32` representation: big-endian, unpadded, with the standard's sizes.
//!
//! A `long` or `wchar_t` keeps its low bytes, as the standard advises. A `long double` becomes
//! IEEE binary128.

use std::ops::ControlFlow;

use crate::named::{Float, Kind};
use crate::{Buffer, Datatype, Named};

/// The native bytes that are converted at a time; a multiple of every basic size.
const STAGE: usize = 4096;

impl Named {
    /// The bytes of one value in `external32`.
    pub const fn external_size(self) -> usize {
        match (self, self.pair()) {
            (Named::Long | Named::UnsignedLong, _) => 4,
            (Named::Wchar, _) => 2,
            (_, Some((value, index))) => value.external_size() + index.external_size(),
            _ => self.size(),
        }
    }
}

impl Datatype {
    /// The bytes of one item in `external32`.
    pub fn external_size(&self) -> usize {
        self.shape().external_size
    }
}

/// How the numbers of one basic type convert. A complex value is two numbers.
#[derive(Clone, Copy)]
enum Conversion {
    Swap(usize),
    Long {
        signed: bool,
    },
    Wchar,
    #[cfg(target_arch = "x86_64")]
    Extended,
}

impl Conversion {
    fn of(named: Named) -> Conversion {
        match (named, named.kind()) {
            (Named::Long, _) => Conversion::Long { signed: true },
            (Named::UnsignedLong, _) => Conversion::Long { signed: false },
            (Named::Wchar, _) => Conversion::Wchar,
            #[cfg(target_arch = "x86_64")]
            (_, Kind::Real(Float::Extended) | Kind::Complex(Float::Extended)) => {
                Conversion::Extended
            }
            (_, Kind::Complex(format)) => Conversion::Swap(Float::size(format)),
            _ => Conversion::Swap(named.size()),
        }
    }

    fn export(self, native: &[u8], external: &mut [u8]) {
        match self {
            Conversion::Swap(size) => swap(size, native, external),
            Conversion::Long { .. } => {
                map(native, external, |n| (u64::from_ne_bytes(n) as u32).to_be_bytes());
            }
            Conversion::Wchar => {
                map(native, external, |n| (u32::from_ne_bytes(n) as u16).to_be_bytes())
            }
            #[cfg(target_arch = "x86_64")]
            Conversion::Extended => {
                map(native, external, |n| x87::widen(u128::from_ne_bytes(n)).to_be_bytes());
            }
        }
    }

    fn import(self, external: &[u8], native: &mut [u8]) {
        match self {
            Conversion::Swap(size) => swap(size, external, native),
            Conversion::Long { signed: true } => {
                map(external, native, |e| i64::from(i32::from_be_bytes(e)).to_ne_bytes());
            }
            Conversion::Long { signed: false } => {
                map(external, native, |e| u64::from(u32::from_be_bytes(e)).to_ne_bytes());
            }
            Conversion::Wchar => {
                map(external, native, |e| u32::from(u16::from_be_bytes(e)).to_ne_bytes())
            }
            #[cfg(target_arch = "x86_64")]
            Conversion::Extended => {
                map(external, native, |e| x87::narrow(u128::from_be_bytes(e)).to_ne_bytes());
            }
        }
    }
}

fn map<const A: usize, const B: usize>(from: &[u8], to: &mut [u8], f: impl Fn([u8; A]) -> [u8; B]) {
    for (from, to) in from.as_chunks().0.iter().zip(to.as_chunks_mut().0) {
        *to = f(*from);
    }
}

fn swap(size: usize, from: &[u8], to: &mut [u8]) {
    match size {
        2 => map(from, to, |n| u16::from_ne_bytes(n).to_be_bytes()),
        4 => map(from, to, |n| u32::from_ne_bytes(n).to_be_bytes()),
        8 => map(from, to, |n| u64::from_ne_bytes(n).to_be_bytes()),
        16 => map(from, to, |n| u128::from_ne_bytes(n).to_be_bytes()),
        _ => to.copy_from_slice(from),
    }
}

#[cfg(target_arch = "x86_64")]
mod x87 {
    use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
    use rustc_apfloat::{Float, FloatConvert};

    pub fn widen(bits: u128) -> u128 {
        let value = X87DoubleExtended::from_bits(bits & ((1 << 80) - 1));
        FloatConvert::<Quad>::convert(value, &mut false).value.to_bits()
    }

    pub fn narrow(bits: u128) -> u128 {
        FloatConvert::<X87DoubleExtended>::convert(Quad::from_bits(bits), &mut false)
            .value
            .to_bits()
    }
}

impl Buffer {
    /// The bytes of all items in `external32`.
    pub fn external_len(&self) -> usize {
        self.count() * self.datatype().external_size()
    }

    /// Writes as many whole basic elements as fit `out`; returns their native packed bytes.
    pub fn pack_external(&self, out: &mut [u8]) -> usize {
        self.convert(out.len(), |conversion, offset, stage, external| {
            self.pack(offset, stage);
            conversion.export(stage, &mut out[external]);
        })
    }

    /// Stores as many whole basic elements as `from` holds; returns their native packed bytes.
    pub fn unpack_external(&self, from: &[u8]) -> usize {
        self.convert(from.len(), |conversion, offset, stage, external| {
            conversion.import(&from[external], stage);
            self.unpack(offset, stage);
        })
    }

    /// Cuts the elements that fit `room` external bytes into pieces of one basic type. `step` gets
    /// a piece's native packed offset, a stage of its native length, and its external range.
    fn convert(
        &self,
        room: usize,
        mut step: impl FnMut(Conversion, usize, &mut [u8], std::ops::Range<usize>),
    ) -> usize {
        let mut stage = [0; STAGE];
        let (mut native, mut external) = (0, 0);
        let _ = self.datatype().visit_elements(self.count(), &mut |named, mut count| {
            while count > 0 {
                let piece =
                    count.min(STAGE / named.size()).min((room - external) / named.external_size());
                if piece == 0 {
                    return ControlFlow::Break(());
                }
                let (len, end) = (piece * named.size(), external + piece * named.external_size());
                step(Conversion::of(named), native, &mut stage[..len], external..end);
                (native, external, count) = (native + len, end, count - piece);
            }
            ControlFlow::Continue(())
        });
        native
    }
}
