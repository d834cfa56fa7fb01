//! The arithmetic of every format of number. Integers wrap; floating point follows IEEE 754,
//! with no fused operations, so that a result does not depend on the processor.

use std::cmp::Ordering;

use rustc_apfloat::{Float, ieee};

pub(super) trait Number: Copy {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

pub(super) trait Real: Number + PartialOrd {
    fn minus(self, other: Self) -> Self;
}

pub(super) trait Bits: Copy {
    fn is_true(self) -> bool;
    fn from_truth(truth: bool) -> Self;
}

macro_rules! unsigned {
    ($($type:ty)*) => {$(
        impl Number for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
        }
        impl Bits for $type {
            #[inline(always)]
            fn is_true(self) -> bool { self != 0 }
            #[inline(always)]
            fn from_truth(truth: bool) -> Self { truth.into() }
        }
    )*};
}
unsigned!(u8 u16 u32 u64 u128);

macro_rules! hardware_float {
    ($($type:ty)*) => {$(
        impl Number for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Self { self + other }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self * other }
        }
        impl Real for $type {
            #[inline(always)]
            fn minus(self, other: Self) -> Self { self - other }
        }
    )*};
}
hardware_float!(f32 f64);

/// Declares a format that Rust has no type for, compared as `$model`.
macro_rules! float_bits {
    ($name:ident, $bits:ty, $model:ty) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(super) struct $name($bits);

        impl $name {
            fn value(self) -> $model {
                <$model>::from_bits(u128::from(self.0) & (u128::MAX >> (128 - <$model>::BITS)))
            }
        }
        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.value() == other.value()
            }
        }
        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.value().partial_cmp(&other.value())
            }
        }
    };
}

macro_rules! software_float {
    ($($name:ident, $bits:ty, $model:ty;)*) => {$(
        float_bits!($name, $bits, $model);

        impl Number for $name {
            fn plus(self, other: Self) -> Self {
                Self((self.value() + other.value()).value.to_bits() as $bits)
            }
            fn times(self, other: Self) -> Self {
                Self((self.value() * other.value()).value.to_bits() as $bits)
            }
        }
        impl Real for $name {
            fn minus(self, other: Self) -> Self {
                Self((self.value() - other.value()).value.to_bits() as $bits)
            }
        }
    )*};
}
software_float! {
    Binary16, u16, ieee::Half;
    Brain16, u16, ieee::BFloat;
    Binary128, u128, ieee::Quad;
}

#[cfg(target_arch = "x86_64")]
float_bits!(Extended, u128, ieee::X87DoubleExtended);
#[cfg(target_arch = "x86_64")]
pub(super) type LongDouble = Extended;
#[cfg(not(target_arch = "x86_64"))]
pub(super) type LongDouble = Binary128;

#[cfg(target_arch = "x86_64")]
macro_rules! x87 {
    ($method:ident, $instruction:literal) => {
        fn $method(mut self, other: Self) -> Self {
            // SAFETY: both operands are locals of 16 bytes, and the x87 stack is left empty.
            unsafe {
                std::arch::asm!(
                    "fld tbyte ptr [{left}]",
                    "fld tbyte ptr [{right}]",
                    concat!($instruction, " st(1), st"),
                    "fstp tbyte ptr [{left}]",
                    left = in(reg) &raw mut self.0,
                    right = in(reg) &raw const other.0,
                    out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                    out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                    options(nostack),
                );
            }
            self
        }
    };
}

#[cfg(target_arch = "x86_64")]
impl Number for Extended {
    x87!(plus, "faddp");
    x87!(times, "fmulp");
}

#[cfg(target_arch = "x86_64")]
impl Real for Extended {
    x87!(minus, "fsubp");
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<T> {
    re: T,
    im: T,
}

impl<T: Real> Number for Complex<T> {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Complex { re: self.re.plus(other.re), im: self.im.plus(other.im) }
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Complex {
            re: self.re.times(other.re).minus(self.im.times(other.im)),
            im: self.re.times(other.im).plus(self.im.times(other.re)),
        }
    }
}

/// A value and its index in packed form.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(super) struct Located<V: Copy, I: Copy> {
    pub value: V,
    pub index: I,
}
