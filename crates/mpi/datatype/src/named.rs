//! The predefined datatypes of 64-bit Linux, with gfortran's kinds.

use std::ffi::c_char;

/// How the bytes of one number are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Float {
    Binary16,
    Brain16,
    Binary32,
    Binary64,
    Binary128,
    /// The x87's 80 bits, padded to 16 bytes.
    #[cfg(target_arch = "x86_64")]
    Extended,
}

impl Float {
    #[cfg(target_arch = "x86_64")]
    pub(crate) const LONG_DOUBLE: Float = Float::Extended;
    #[cfg(not(target_arch = "x86_64"))]
    pub(crate) const LONG_DOUBLE: Float = Float::Binary128;

    pub(crate) const fn size(self) -> usize {
        match self {
            Float::Binary16 | Float::Brain16 => 2,
            Float::Binary32 => 4,
            Float::Binary64 => 8,
            _ => 16,
        }
    }
}

/// What a predefined type holds. A number is a size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Signed(usize),
    Unsigned(usize),
    Logical(usize),
    Real(Float),
    Complex(Float),
    Byte,
    /// Data that no arithmetic applies to.
    Opaque(usize),
    /// A value and its index, laid out as a C struct.
    Pair(Named, Named),
    /// `MPI_LB` or `MPI_UB`.
    Marker,
}

const CHAR: Kind = if c_char::MIN == 0 { Kind::Unsigned(1) } else { Kind::Signed(1) };

macro_rules! named_types {
    ($($variant:ident $name:literal $kind:expr;)*) => {
        /// A predefined datatype.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Named { $(#[doc = concat!("`", $name, "`")] $variant),* }

        impl Named {
            /// Every predefined type, each at the index `named as usize`.
            pub const ALL: &[Named] = &[$(Named::$variant),*];

            /// The name of the type's constant in C.
            pub const fn name(self) -> &'static str {
                match self { $(Named::$variant => $name),* }
            }

            pub(crate) const fn kind(self) -> Kind {
                use {Float::*, Kind::*};
                match self { $(Named::$variant => $kind),* }
            }
        }
    };
}

named_types! {
    Byte "MPI_BYTE" Byte;
    Packed "MPI_PACKED" Opaque(1);
    Char "MPI_CHAR" CHAR;
    SignedChar "MPI_SIGNED_CHAR" Signed(1);
    UnsignedChar "MPI_UNSIGNED_CHAR" Unsigned(1);
    Wchar "MPI_WCHAR" Opaque(4);
    Short "MPI_SHORT" Signed(2);
    UnsignedShort "MPI_UNSIGNED_SHORT" Unsigned(2);
    Int "MPI_INT" Signed(4);
    Unsigned "MPI_UNSIGNED" Unsigned(4);
    Long "MPI_LONG" Signed(8);
    UnsignedLong "MPI_UNSIGNED_LONG" Unsigned(8);
    LongLong "MPI_LONG_LONG_INT" Signed(8);
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" Unsigned(8);
    Float "MPI_FLOAT" Real(Binary32);
    Double "MPI_DOUBLE" Real(Binary64);
    LongDouble "MPI_LONG_DOUBLE" Real(Float::LONG_DOUBLE);
    Int8 "MPI_INT8_T" Signed(1);
    Int16 "MPI_INT16_T" Signed(2);
    Int32 "MPI_INT32_T" Signed(4);
    Int64 "MPI_INT64_T" Signed(8);
    Uint8 "MPI_UINT8_T" Unsigned(1);
    Uint16 "MPI_UINT16_T" Unsigned(2);
    Uint32 "MPI_UINT32_T" Unsigned(4);
    Uint64 "MPI_UINT64_T" Unsigned(8);
    Aint "MPI_AINT" Signed(8);
    Offset "MPI_OFFSET" Signed(8);
    Count "MPI_COUNT" Signed(8);
    CBool "MPI_C_BOOL" Logical(1);
    CFloatComplex "MPI_C_COMPLEX" Complex(Binary32);
    CDoubleComplex "MPI_C_DOUBLE_COMPLEX" Complex(Binary64);
    CLongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" Complex(Float::LONG_DOUBLE);
    CFloat16 "MPIX_C_FLOAT16" Real(Binary16);
    Bfloat16 "MPIX_BFLOAT16" Real(Brain16);
    CxxBool "MPI_CXX_BOOL" Logical(1);
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" Complex(Binary32);
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" Complex(Binary64);
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" Complex(Float::LONG_DOUBLE);
    Character "MPI_CHARACTER" CHAR;
    Logical "MPI_LOGICAL" Logical(4);
    Logical1 "MPI_LOGICAL1" Logical(1);
    Logical2 "MPI_LOGICAL2" Logical(2);
    Logical4 "MPI_LOGICAL4" Logical(4);
    Logical8 "MPI_LOGICAL8" Logical(8);
    Logical16 "MPI_LOGICAL16" Logical(16);
    Integer "MPI_INTEGER" Signed(4);
    Integer1 "MPI_INTEGER1" Signed(1);
    Integer2 "MPI_INTEGER2" Signed(2);
    Integer4 "MPI_INTEGER4" Signed(4);
    Integer8 "MPI_INTEGER8" Signed(8);
    Integer16 "MPI_INTEGER16" Signed(16);
    Real "MPI_REAL" Real(Binary32);
    DoublePrecision "MPI_DOUBLE_PRECISION" Real(Binary64);
    Real2 "MPI_REAL2" Real(Binary16);
    Real4 "MPI_REAL4" Real(Binary32);
    Real8 "MPI_REAL8" Real(Binary64);
    Real16 "MPI_REAL16" Real(Binary128);
    Complex "MPI_COMPLEX" Complex(Binary32);
    DoubleComplex "MPI_DOUBLE_COMPLEX" Complex(Binary64);
    Complex4 "MPI_COMPLEX4" Complex(Binary16);
    Complex8 "MPI_COMPLEX8" Complex(Binary32);
    Complex16 "MPI_COMPLEX16" Complex(Binary64);
    Complex32 "MPI_COMPLEX32" Complex(Binary128);
    FloatInt "MPI_FLOAT_INT" Pair(Named::Float, Named::Int);
    DoubleInt "MPI_DOUBLE_INT" Pair(Named::Double, Named::Int);
    LongInt "MPI_LONG_INT" Pair(Named::Long, Named::Int);
    ShortInt "MPI_SHORT_INT" Pair(Named::Short, Named::Int);
    TwoInt "MPI_2INT" Pair(Named::Int, Named::Int);
    LongDoubleInt "MPI_LONG_DOUBLE_INT" Pair(Named::LongDouble, Named::Int);
    TwoInteger "MPI_2INTEGER" Pair(Named::Integer, Named::Integer);
    TwoReal "MPI_2REAL" Pair(Named::Real, Named::Real);
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" Pair(Named::DoublePrecision, Named::DoublePrecision);
    Lb "MPI_LB" Marker;
    Ub "MPI_UB" Marker;
}

/// The classes of `MPI_Type_match_size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeClass {
    Integer,
    Real,
    Complex,
}

/// The numbers that a processor or a network adapter computes with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Signed,
    Unsigned,
    Real,
}

impl Named {
    pub const fn number(self) -> Option<Number> {
        match self.kind() {
            Kind::Signed(_) => Some(Number::Signed),
            Kind::Unsigned(_) => Some(Number::Unsigned),
            Kind::Real(Float::Binary32 | Float::Binary64) => Some(Number::Real),
            _ => None,
        }
    }

    /// The bytes of data in one value, without padding between the halves of a pair.
    pub const fn size(self) -> usize {
        match self.kind() {
            Kind::Signed(size) | Kind::Unsigned(size) => size,
            Kind::Logical(size) | Kind::Opaque(size) => size,
            Kind::Real(format) => format.size(),
            Kind::Complex(format) => 2 * format.size(),
            Kind::Byte => 1,
            Kind::Pair(value, index) => value.size() + index.size(),
            Kind::Marker => 0,
        }
    }

    pub(crate) const fn alignment(self) -> usize {
        match self.kind() {
            Kind::Complex(format) => format.size(),
            Kind::Pair(value, index) if value.size() > index.size() => value.size(),
            Kind::Pair(_, index) => index.size(),
            Kind::Marker => 1,
            _ => self.size(),
        }
    }

    /// The value's and the index's type, if this is a pair for `MPI_MINLOC` and `MPI_MAXLOC`.
    pub const fn pair(self) -> Option<(Named, Named)> {
        match self.kind() {
            Kind::Pair(value, index) => Some((value, index)),
            _ => None,
        }
    }

    /// The pair of `value` and `index`, if there is one (`MPI_Type_get_value_index`).
    pub fn value_index(value: Named, index: Named) -> Option<Named> {
        Named::ALL.iter().copied().find(|named| named.pair() == Some((value, index)))
    }

    /// Whether it stands for bytes of any type.
    pub const fn is_untyped(self) -> bool {
        matches!(self, Named::Byte | Named::Packed)
    }

    /// Whether it is a number without a fraction, a character or a truth value.
    pub const fn is_integral(self) -> bool {
        matches!(self.kind(), Kind::Signed(_) | Kind::Unsigned(_) | Kind::Logical(_))
    }

    /// The first of the types whose values are stored as this one's are: `MPI_INT` for `MPI_INTEGER`.
    pub fn representative(self) -> Named {
        let alike = |other: &Named| match (self.pair(), other.pair()) {
            (Some(ours), Some(theirs)) => {
                (ours.0.kind(), ours.1.kind()) == (theirs.0.kind(), theirs.1.kind())
            }
            _ => self.kind() == other.kind(),
        };
        Named::ALL.iter().copied().find(alike).unwrap_or(self)
    }

    /// The type of the real and of the imaginary part, if this is a complex one.
    pub fn complex_part(self) -> Option<Named> {
        let Kind::Complex(format) = self.kind() else { return None };
        Named::ALL.iter().copied().find(|named| named.kind() == Kind::Real(format))
    }

    /// Whether `MPI_Compare_and_swap` takes this type: an integer, a logical or a byte.
    pub const fn is_comparable(self) -> bool {
        matches!(self.kind(), Kind::Signed(_) | Kind::Unsigned(_) | Kind::Logical(_) | Kind::Byte)
    }

    /// The Fortran type of a class and size (`MPI_Type_match_size`).
    pub fn match_size(class: TypeClass, size: usize) -> Option<Named> {
        use Named::*;
        let candidates: &[Named] = match class {
            TypeClass::Integer => &[Integer1, Integer2, Integer4, Integer8, Integer16],
            TypeClass::Real => &[Real2, Real4, Real8, Real16],
            TypeClass::Complex => &[Complex4, Complex8, Complex16, Complex32],
        };
        candidates.iter().copied().find(|named| named.size() == size)
    }

    /// The type of `selected_int_kind(range)`.
    pub(crate) fn selected_integer(range: i64) -> Option<Named> {
        use Named::*;
        let kinds = [(2, Integer1), (4, Integer2), (9, Integer4), (18, Integer8), (38, Integer16)];
        kinds.into_iter().find(|&(digits, _)| range <= digits).map(|(_, named)| named)
    }

    /// The real and the complex type of `selected_real_kind(precision, range)`.
    pub(crate) fn selected_real(precision: i64, range: i64) -> Option<(Named, Named)> {
        use Named::*;
        let kinds = [
            (6, 37, (Real4, Complex8)),
            (15, 307, (Real8, Complex16)),
            (18, 4931, (LongDouble, CLongDoubleComplex)),
            (33, 4931, (Real16, Complex32)),
        ];
        kinds.into_iter().find(|kind| precision <= kind.0 && range <= kind.1).map(|kind| kind.2)
    }
}
