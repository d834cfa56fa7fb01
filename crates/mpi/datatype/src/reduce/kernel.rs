//! The loops of the predefined operators over packed values, and the table that picks one.
//!
//! A loop reads a block of both operands before it writes the block's results. That lets the
//! compiler vectorize it although the output may be an operand.

use std::ops::{BitAnd, BitOr, BitXor};
use std::ptr;
use std::sync::OnceLock;

use super::Operator;
use super::number::{self, Bits, Complex, Located, LongDouble, Number, Real};
use crate::named::{Float, Kind};
use crate::{Datatype, Named};

type Loop = unsafe fn(left: *const u8, right: *const u8, out: *mut u8, bytes: usize);

/// A predefined operator on packed values of one predefined type.
#[derive(Clone, Copy)]
pub struct Kernel {
    run: Loop,
    width: usize,
}

impl Kernel {
    const REPLACE: Kernel = Kernel { run: keep::<true>, width: 1 };
    const NO_OP: Kernel = Kernel { run: keep::<false>, width: 1 };

    /// `None` if the operator is not defined on the type.
    #[inline(always)]
    pub fn new(operator: Operator, named: Named) -> Option<Kernel> {
        type Row = [OnceLock<Option<Kernel>>; Named::ALL.len()];
        static CHOSEN: [OnceLock<Box<Row>>; Operator::ALL.len()] = [const { OnceLock::new() }; _];
        let row =
            CHOSEN[operator as usize].get_or_init(|| Box::new([const { OnceLock::new() }; _]));
        *row[named as usize].get_or_init(|| Kernel::choose(operator, named))
    }

    fn choose(operator: Operator, named: Named) -> Option<Kernel> {
        let width = named.size().max(1);
        match (operator, named.kind()) {
            (Operator::Replace, _) => Some(Kernel { width, ..Kernel::REPLACE }),
            (Operator::NoOp, _) => Some(Kernel { width, ..Kernel::NO_OP }),
            (Operator::Max | Operator::Min, Kind::Signed(size)) => signed(operator, size),
            (_, Kind::Signed(size) | Kind::Unsigned(size)) => unsigned(operator, size),
            (Operator::Land | Operator::Lor | Operator::Lxor, Kind::Logical(size)) => {
                unsigned(operator, size)
            }
            (_, Kind::Byte) => unsigned(operator, 1),
            (_, Kind::Real(format)) => floating(operator, format, false),
            (_, Kind::Complex(format)) => floating(operator, format, true),
            (_, Kind::Pair(value, _)) => pair(operator, value),
            _ => None,
        }
    }

    /// The kernel for the packed form of `datatype`, whatever its layout.
    #[inline(always)]
    pub fn for_datatype(operator: Operator, datatype: &Datatype) -> Option<Kernel> {
        match (datatype.basic(), operator) {
            (Some(named), _) => Kernel::new(operator, named),
            (None, Operator::Replace) => Some(Kernel::REPLACE),
            (None, _) if operator == Operator::NoOp || datatype.size() == 0 => Some(Kernel::NO_OP),
            (None, _) => None,
        }
    }

    /// The bytes of one value.
    #[inline]
    pub fn width(self) -> usize {
        self.width
    }

    /// Sets `out` to `left op right`. No alignment is needed.
    ///
    /// # Safety
    /// All three must be valid for `bytes`, a multiple of the width. `out` must equal an operand
    /// or not overlap it.
    #[inline]
    pub unsafe fn apply(self, left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
        // SAFETY: the caller's promise; a loop for AVX2 is only picked where that exists.
        unsafe { (self.run)(left, right, out, bytes) }
    }
}

unsafe fn keep<const LEFT: bool>(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    let kept = if LEFT { left } else { right };
    if kept != out {
        // SAFETY: the promise of `Kernel::apply`.
        unsafe { ptr::copy_nonoverlapping(kept, out, bytes) }
    }
}

trait Combine<T> {
    fn combine(left: T, right: T) -> T;
}

macro_rules! operators {
    ($($name:ident [$($bound:tt)*] |$left:ident, $right:ident| $result:expr;)*) => {$(
        struct $name;
        impl<T: $($bound)*> Combine<T> for $name {
            #[inline(always)]
            fn combine($left: T, $right: T) -> T { $result }
        }
    )*};
}

operators! {
    Max [PartialOrd] |a, b| if a > b { a } else { b };
    Min [PartialOrd] |a, b| if a < b { a } else { b };
    Sum [Number] |a, b| a.plus(b);
    Prod [Number] |a, b| a.times(b);
    Land [Bits] |a, b| T::from_truth(a.is_true() & b.is_true());
    Lor [Bits] |a, b| T::from_truth(a.is_true() | b.is_true());
    Lxor [Bits] |a, b| T::from_truth(a.is_true() ^ b.is_true());
    Band [BitAnd<Output = T>] |a, b| a & b;
    Bor [BitOr<Output = T>] |a, b| a | b;
    Bxor [BitXor<Output = T>] |a, b| a ^ b;
}

/// `MPI_MAXLOC` or `MPI_MINLOC`. Of equal values the lower index wins.
struct Loc<const MAX: bool>;

impl<V, I, const MAX: bool> Combine<Located<V, I>> for Loc<MAX>
where
    V: PartialOrd + Copy,
    I: PartialOrd + Copy,
{
    #[inline(always)]
    fn combine(left: Located<V, I>, right: Located<V, I>) -> Located<V, I> {
        let (a, b, i, j) = (left.value, right.value, left.index, right.index);
        let better = if MAX { a > b } else { a < b };
        if better || (a == b && i < j) { left } else { right }
    }
}

/// The loop, in blocks of `N` values.
#[inline(always)]
unsafe fn portable<T: Copy, C: Combine<T>, const N: usize>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    let count = bytes / size_of::<T>();
    let mut i = 0;
    // SAFETY: every access is unaligned and lies within the first `count` values.
    unsafe {
        while N > 1 && i + N <= count {
            let mut block = left.add(i).cast::<[T; N]>().read_unaligned();
            let other = right.add(i).cast::<[T; N]>().read_unaligned();
            for lane in 0..N {
                block[lane] = C::combine(block[lane], other[lane]);
            }
            out.add(i).cast::<[T; N]>().write_unaligned(block);
            i += N;
        }
        while i < count {
            let result = C::combine(left.add(i).read_unaligned(), right.add(i).read_unaligned());
            out.add(i).write_unaligned(result);
            i += 1;
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn avx2<T: Copy, C: Combine<T>, const N: usize>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    // SAFETY: the caller's promise.
    unsafe { portable::<T, C, N>(left, right, out, bytes) }
}

/// The best loop for this processor. `N` is the values in 64 bytes, or 1 where vectors do not pay.
fn kernel<T: Copy, C: Combine<T>, const N: usize>() -> Option<Kernel> {
    let width = size_of::<T>();
    #[cfg(target_arch = "x86_64")]
    if const { N > 1 } && is_x86_feature_detected!("avx2") {
        return Some(Kernel { run: avx2::<T, C, N>, width });
    }
    Some(Kernel { run: portable::<T, C, N>, width })
}

fn ordered<T: Copy + PartialOrd, const N: usize>(operator: Operator) -> Option<Kernel> {
    match operator {
        Operator::Max => kernel::<T, Max, N>(),
        Operator::Min => kernel::<T, Min, N>(),
        _ => None,
    }
}

fn arithmetic<T: Number, const N: usize>(operator: Operator) -> Option<Kernel> {
    match operator {
        Operator::Sum => kernel::<T, Sum, N>(),
        Operator::Prod => kernel::<T, Prod, N>(),
        _ => None,
    }
}

fn integer<T, const N: usize>(operator: Operator) -> Option<Kernel>
where
    T: Number + Bits + PartialOrd + BitAnd<Output = T> + BitOr<Output = T> + BitXor<Output = T>,
{
    match operator {
        Operator::Land => kernel::<T, Land, N>(),
        Operator::Lor => kernel::<T, Lor, N>(),
        Operator::Lxor => kernel::<T, Lxor, N>(),
        Operator::Band => kernel::<T, Band, N>(),
        Operator::Bor => kernel::<T, Bor, N>(),
        Operator::Bxor => kernel::<T, Bxor, N>(),
        _ => arithmetic::<T, N>(operator).or_else(|| ordered::<T, N>(operator)),
    }
}

/// Also serves signed integers, whose sign matters only to comparisons.
fn unsigned(operator: Operator, size: usize) -> Option<Kernel> {
    match size {
        1 => integer::<u8, 64>(operator),
        2 => integer::<u16, 32>(operator),
        4 => integer::<u32, 16>(operator),
        8 => integer::<u64, 8>(operator),
        _ => integer::<u128, 1>(operator),
    }
}

fn signed(operator: Operator, size: usize) -> Option<Kernel> {
    match size {
        1 => ordered::<i8, 64>(operator),
        2 => ordered::<i16, 32>(operator),
        4 => ordered::<i32, 16>(operator),
        8 => ordered::<i64, 8>(operator),
        _ => ordered::<i128, 1>(operator),
    }
}

fn floating(operator: Operator, format: Float, complex: bool) -> Option<Kernel> {
    fn pick<T: Real, const N: usize, const PAIRS: usize>(
        operator: Operator,
        complex: bool,
    ) -> Option<Kernel> {
        if complex {
            return arithmetic::<Complex<T>, PAIRS>(operator);
        }
        arithmetic::<T, N>(operator).or_else(|| ordered::<T, N>(operator))
    }
    match format {
        Float::Binary32 => pick::<f32, 16, 8>(operator, complex),
        Float::Binary64 => pick::<f64, 8, 4>(operator, complex),
        Float::Binary16 => pick::<number::Binary16, 1, 1>(operator, complex),
        Float::Brain16 => pick::<number::Brain16, 1, 1>(operator, complex),
        Float::Binary128 => pick::<number::Binary128, 1, 1>(operator, complex),
        #[cfg(target_arch = "x86_64")]
        Float::Extended => pick::<number::Extended, 1, 1>(operator, complex),
    }
}

fn pair(operator: Operator, value: Named) -> Option<Kernel> {
    fn pick<V: PartialOrd + Copy, I: PartialOrd + Copy>(operator: Operator) -> Option<Kernel> {
        match operator {
            Operator::Maxloc => kernel::<Located<V, I>, Loc<true>, 1>(),
            Operator::Minloc => kernel::<Located<V, I>, Loc<false>, 1>(),
            _ => None,
        }
    }
    match value {
        Named::Short => pick::<i16, i32>(operator),
        Named::Int | Named::Integer => pick::<i32, i32>(operator),
        Named::Long => pick::<i64, i32>(operator),
        Named::Float => pick::<f32, i32>(operator),
        Named::Double => pick::<f64, i32>(operator),
        Named::LongDouble => pick::<LongDouble, i32>(operator),
        Named::Real => pick::<f32, f32>(operator),
        Named::DoublePrecision => pick::<f64, f64>(operator),
        _ => None,
    }
}
