//! The predefined operators against scalar arithmetic, and the operand order of all reductions.

use std::sync::Arc;

use fastrand::Rng;
use pmrt_datatype::{Buffer, Datatype, Kernel, Named, Operator, Recipe, Reduction};

use crate::{for_seeds, random_bytes};

/// `left op right` at a random alignment, in place of either operand or apart from both.
fn apply(rng: &mut Rng, operator: Operator, named: Named, left: &[u8], right: &[u8]) -> Vec<u8> {
    let (len, shift, target) = (left.len(), rng.usize(0..8), rng.usize(0..3));
    let mut memory = [&vec![0; shift], left, right, &vec![0; len]].concat();
    let start = memory.as_mut_ptr();
    let slot = |index: usize| start.wrapping_add(shift + index * len);
    // SAFETY: the three slots are disjoint parts of `memory`.
    unsafe { Kernel::new(operator, named).unwrap().apply(slot(0), slot(1), slot(target), len) };
    memory[shift + target * len..][..len].to_vec()
}

fn integer(bytes: &[u8], signed: bool) -> i128 {
    let mut wide = [if signed && bytes[bytes.len() - 1] > 127 { 255 } else { 0 }; 16];
    wide[..bytes.len()].copy_from_slice(bytes);
    i128::from_le_bytes(wide)
}

#[test]
fn integer_operators_match_scalar_arithmetic() {
    use Named::*;
    for_seeds(3000, |rng| {
        let signed = rng.bool();
        let types = if signed {
            [Int8, Short, Int, Long, Integer16]
        } else {
            [Byte, Uint8, Uint16, Unsigned, Uint64]
        };
        let (named, operator) = (rng.choice(types).unwrap(), Operator::ALL[rng.usize(..10)]);
        let (width, count) = (named.size(), rng.usize(0..150));
        let value =
            |rng: &mut Rng| if rng.bool() { vec![0; width] } else { random_bytes(rng, width) };
        let [left, right] =
            [(); 2].map(|()| (0..count).flat_map(|_| value(rng)).collect::<Vec<u8>>());
        let expected = left.chunks(width).zip(right.chunks(width)).flat_map(|(a, b)| {
            let (a, b) = (integer(a, signed), integer(b, signed));
            let result = match operator {
                Operator::Max => a.max(b),
                Operator::Min => a.min(b),
                Operator::Sum => a.wrapping_add(b),
                Operator::Prod => a.wrapping_mul(b),
                Operator::Land => (a != 0 && b != 0).into(),
                Operator::Lor => (a != 0 || b != 0).into(),
                Operator::Lxor => ((a != 0) != (b != 0)).into(),
                Operator::Band => a & b,
                Operator::Bor => a | b,
                _ => a ^ b,
            };
            result.to_le_bytes().into_iter().take(width)
        });
        assert_eq!(apply(rng, operator, named, &left, &right), expected.collect::<Vec<_>>());
    });
}

/// A small whole number in a floating format of `size` bytes; 16 bytes is IEEE binary128.
fn float(value: i32, size: usize) -> Vec<u8> {
    let (exponent_bits, fraction_bits) = match size {
        2 => (5, 10),
        4 => (8, 23),
        8 => (11, 52),
        _ => (15, 112),
    };
    let Some(log) = value.unsigned_abs().checked_ilog2() else { return vec![0; size] };
    let fraction = (u128::from(value.unsigned_abs()) - (1 << log)) << (fraction_bits - log);
    let exponent = u128::from(log) + (1 << (exponent_bits - 1)) - 1;
    let sign = u128::from(value < 0) << exponent_bits;
    ((sign | exponent) << fraction_bits | fraction).to_le_bytes()[..size].to_vec()
}

#[test]
fn real_and_complex_operators_are_exact_on_whole_numbers() {
    use Named::*;
    for_seeds(1000, |rng| {
        let formats =
            [(Real2, Complex4), (Float, Complex), (Double, CDoubleComplex), (Real16, Complex32)];
        let ((real, complex), count) = (rng.choice(formats).unwrap(), 2 * rng.usize(0..30));
        let [a, b] = [(); 2].map(|()| (0..count).map(|_| rng.i32(1..30)).collect::<Vec<_>>());
        let encode =
            |values: &[i32]| values.iter().flat_map(|&v| float(v, real.size())).collect::<Vec<_>>();
        let each =
            |f: fn(i32, i32) -> i32| a.iter().zip(&b).map(|(a, b)| f(*a, *b)).collect::<Vec<_>>();
        let product = a.chunks(2).zip(b.chunks(2));
        let product =
            product.flat_map(|(a, b)| [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]]);
        for (operator, named, expected) in [
            (Operator::Max, real, each(i32::max)),
            (Operator::Min, real, each(i32::min)),
            (Operator::Sum, real, each(|a, b| a + b)),
            (Operator::Prod, real, each(|a, b| a * b)),
            (Operator::Sum, complex, each(|a, b| a + b)),
            (Operator::Prod, complex, product.collect()),
        ] {
            assert_eq!(apply(rng, operator, named, &encode(&a), &encode(&b)), encode(&expected));
        }
    });
}

fn buffer<T>(items: &mut [T], datatype: Datatype) -> Buffer {
    let count = size_of_val(items) / datatype.extent() as usize;
    // SAFETY: the items span the slice, which the tests keep alive.
    unsafe { Buffer::new(items.as_mut_ptr().cast(), count, datatype) }
}

#[test]
fn pairs_with_gaps_keep_the_lower_index_of_equal_values() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(C)]
    struct Pair(f64, i32);
    let rng = &mut Rng::with_seed(1);
    let mut pairs =
        || (0..999).map(|_| Pair(rng.i8(0..3).into(), rng.i32(0..9))).collect::<Vec<_>>();
    let (mut left, mut right, datatype) = (pairs(), pairs(), Datatype::named(Named::DoubleInt));
    let least = |(a, b): (&Pair, &Pair)| if (a.0, a.1) < (b.0, b.1) { *a } else { *b };
    let expected: Vec<Pair> = left.iter().zip(&right).map(least).collect();
    let minloc = Reduction::predefined(Operator::Minloc, &datatype).unwrap();
    assert!(minloc.kernel().is_none());
    let out = buffer(&mut right, datatype.clone());
    minloc.apply(&buffer(&mut left, datatype), &out, &out);
    assert_eq!(right, expected);
}

#[test]
fn a_derived_type_reduces_only_its_own_bytes() {
    let old = Named::Int.into();
    let ends = Datatype::new(Recipe::Vector { count: 2, length: 1, stride: 2, old }).unwrap();
    let (mut left, mut right) = ([1, 2, 3], [10, 20, 30]);
    let out = buffer(&mut right, ends.clone());
    Reduction::predefined(Operator::Sum, &ends).unwrap().apply(
        &buffer(&mut left, ends),
        &out,
        &out,
    );
    assert_eq!(right, [11, 20, 33]);
}

#[test]
fn operators_refuse_the_types_they_are_not_defined_on() {
    let types = vec![Named::Int.into(), Named::Float.into()];
    let mixed =
        Datatype::new(Recipe::Struct { lengths: vec![1, 1], displacements: vec![0, 4], types });
    assert!(Reduction::predefined(Operator::Sum, &mixed.unwrap()).is_none());
    for (operator, named) in [
        (Operator::Band, Named::Double),
        (Operator::Max, Named::Complex),
        (Operator::Sum, Named::CBool),
        (Operator::Sum, Named::TwoInt),
        (Operator::Minloc, Named::Int),
    ] {
        assert!(Kernel::new(operator, named).is_none(), "{operator:?} on {named:?}");
    }
}

#[test]
fn a_user_operator_keeps_its_operands_in_order_wherever_the_result_goes() {
    let subtract =
        |left: &Buffer, right: &Buffer| right.unpack(0, &[left.to_vec()[0] - right.to_vec()[0]]);
    let reduction = Reduction::user(Arc::new(subtract), false);
    for (target, expected) in [[5, 4, 0], [9, 5, 0], [9, 4, 5]].into_iter().enumerate() {
        let mut memory = [9u8, 4, 0];
        let all = buffer(&mut memory, Datatype::BYTE);
        reduction.apply(&all.elements(0, 1), &all.elements(1, 1), &all.elements(target, 1));
        assert_eq!(memory, expected);
    }
}
