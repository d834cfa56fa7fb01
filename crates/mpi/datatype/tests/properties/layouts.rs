//! Bounds, packing, runs, element counts, external32 and the wire encoding.

use std::ops::Range;

use fastrand::Rng;
use pmrt_datatype::{Buffer, Datatype, Named, Recipe, Run, Scratch, TypeError};

use crate::model::{Model, random_type};
use crate::{for_seeds, random_bytes};

/// Random items of a random type in random memory.
struct Case {
    datatype: Datatype,
    model: Model,
    count: usize,
    /// The index in `memory` of each packed byte.
    places: Vec<usize>,
    origin: isize,
    memory: Vec<u8>,
}

impl Case {
    fn new(rng: &mut Rng) -> Case {
        let (datatype, count) = (random_type(rng, 3), rng.usize(0..4));
        Case::of(rng, datatype, count)
    }

    fn of(rng: &mut Rng, datatype: Datatype, count: usize) -> Case {
        let model = Model::of(&datatype);
        let bytes = model.bytes(count);
        let origin = 8 - bytes.iter().min().unwrap_or(&0);
        let places: Vec<usize> = bytes.iter().map(|at| (at + origin) as usize).collect();
        let memory = random_bytes(rng, places.iter().max().unwrap_or(&0) + 9);
        Case { datatype, model, count, places, origin: origin as isize, memory }
    }

    fn buffer(&mut self) -> Buffer {
        let base = self.memory.as_mut_ptr().wrapping_offset(self.origin);
        // SAFETY: the memory covers every byte of the model.
        unsafe { Buffer::new(base, self.count, self.datatype.clone()) }
    }

    fn packed(&self) -> Vec<u8> {
        self.places.iter().map(|&at| self.memory[at]).collect()
    }

    fn range(&self, rng: &mut Rng) -> Range<usize> {
        let start = rng.usize(0..=self.places.len());
        start..rng.usize(start..=self.places.len())
    }

    fn elements(&self) -> impl Iterator<Item = Named> {
        (0..self.count).flat_map(|_| self.model.elements.iter().map(|element| element.0))
    }
}

#[test]
fn bounds_match_the_model() {
    for_seeds(4000, |rng| {
        let datatype = random_type(rng, 3);
        let model = Model::of(&datatype);
        let bytes = model.bytes(1);
        assert_eq!(datatype.size(), bytes.len(), "{datatype:?}");
        assert_eq!(
            (datatype.lb() as i64, datatype.extent() as i64),
            (model.lb, model.extent()),
            "{datatype:?}"
        );
        if let (Some(&low), Some(&high)) = (bytes.iter().min(), bytes.iter().max()) {
            assert_eq!(datatype.span(1), Some(low as isize..high as isize + 1), "{datatype:?}");
            let gapless = model.bytes(2).windows(2).all(|pair| pair[0] + 1 == pair[1]);
            assert_eq!(datatype.is_gapless(), gapless, "{datatype:?}");
        }
    });
}

#[test]
fn any_range_packs_and_unpacks() {
    for_seeds(4000, |rng| {
        let mut case = Case::new(rng);
        assert_eq!(case.buffer().to_vec(), case.packed());
        let range = case.range(rng);
        let mut packed = vec![0; range.len()];
        case.buffer().pack(range.start, &mut packed);
        assert_eq!(packed, case.packed()[range.clone()]);

        let (fresh, mut expected) = (random_bytes(rng, range.len()), case.memory.clone());
        for (&at, &byte) in case.places[range.clone()].iter().zip(&fresh) {
            expected[at] = byte;
        }
        case.buffer().unpack(range.start, &fresh);
        assert_eq!(case.memory, expected);
    });
}

#[test]
fn copies_between_any_two_layouts() {
    for_seeds(2000, |rng| {
        let (mut from, mut to) = (Case::new(rng), Case::new(rng));
        let mut expected = to.memory.clone();
        for (&at, byte) in to.places.iter().zip(from.packed()) {
            expected[at] = byte;
        }
        let scratch = Scratch::new(from.count, &from.datatype);
        // SAFETY: the scratch outlives both copies.
        let between = unsafe { scratch.buffer() };
        between.copy_from(&from.buffer());
        to.buffer().copy_from(&between);
        assert_eq!(to.memory, expected);
    });
}

#[test]
fn runs_are_maximal_and_cover_their_range() {
    for_seeds(4000, |rng| {
        let case = Case::new(rng);
        let range = case.range(rng);
        let expected = case.places[range.clone()].chunk_by(|a, b| a + 1 == *b);
        let expected =
            expected.map(|run| Run { offset: run[0] as isize - case.origin, len: run.len() });
        assert_eq!(case.datatype.runs(range).collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    });
}

#[test]
fn elements_are_counted_at_every_boundary() {
    for_seeds(1000, |rng| {
        let case = Case::new(rng);
        let mut bytes = 0;
        for (before, named) in case.elements().enumerate().take(300) {
            assert_eq!(case.datatype.elements_in(bytes), Some(before));
            assert_eq!(case.datatype.bytes_of(before), Some(bytes));
            assert_eq!(case.datatype.elements_in(bytes + 1).is_some(), named.size() == 1);
            bytes += named.size();
        }
    });
}

#[test]
fn external32_is_big_endian_and_converts_back() {
    for_seeds(2000, |rng| {
        let mut case = Case::new(rng);
        let mut native = case.packed().into_iter();
        let mut expected = Vec::new();
        for named in case.elements() {
            let value: Vec<u8> = native.by_ref().take(named.size()).collect();
            expected
                .extend(value[..if named == Named::Long { 4 } else { value.len() }].iter().rev());
        }
        let mut external = vec![0; case.buffer().external_len()];
        case.buffer().pack_external(&mut external);
        assert_eq!(external, expected);

        let mut places = case.places.clone();
        places.sort_unstable();
        if places.windows(2).all(|pair| pair[0] != pair[1]) {
            case.memory.fill(0);
            assert_eq!(case.buffer().unpack_external(&expected), places.len());
            case.buffer().pack_external(&mut external);
            assert_eq!(external, expected);
        }
    });
}

#[test]
fn the_wire_encoding_keeps_the_recipe() {
    for_seeds(2000, |rng| {
        let datatype = random_type(rng, 3);
        let mut bytes = Vec::new();
        datatype.encode(&mut bytes);
        bytes.push(7);
        let mut rest = bytes.as_slice();
        assert_eq!(format!("{:?}", Datatype::decode(&mut rest).unwrap()), format!("{datatype:?}"));
        assert_eq!(rest, [7]);
        assert!(Datatype::decode(&mut &bytes[..rng.usize(..bytes.len() - 1)]).is_err());
    });
}

#[test]
fn a_damaged_encoding_is_refused_or_stays_within_its_bounds() {
    for_seeds(20_000, |rng| {
        let mut bytes = Vec::new();
        random_type(rng, 3).encode(&mut bytes);
        for _ in 0..rng.usize(1..4) {
            let words = [rng.i64(-3..20), rng.i64(..) >> rng.u32(0..64), i64::MAX, i64::MIN];
            let at = rng.usize(..bytes.len() / 8) * 8;
            bytes[at..at + 8].copy_from_slice(&rng.choice(words).unwrap().to_le_bytes());
        }
        let Ok(datatype) = Datatype::decode(&mut bytes.as_slice()) else { return };
        let (span, start) = (datatype.span(1).unwrap(), rng.usize(0..=datatype.size()));
        for run in datatype.runs(start..datatype.size().min(start + 200)) {
            assert!(span.start <= run.offset && run.offset + run.len as isize <= span.end);
        }
    });
}

#[test]
fn a_huge_type_is_compact_and_seeks_directly() {
    let vector = |count, old| Datatype::new(Recipe::Vector { count, length: 1, stride: 2, old });
    let huge = vector(1 << 28, vector(1 << 28, Named::Int.into()).unwrap()).unwrap();
    let last: Vec<Run> = huge.runs(huge.size() - 4..huge.size()).collect();
    assert_eq!(last, [Run { offset: huge.extent() - 4, len: 4 }]);
    assert_eq!(vector(1 << 28, huge), Err(TypeError::Overflow));
}

#[test]
fn ascending_types_map_displacements_back_to_packed_bytes() {
    for_seeds(4000, |rng| {
        let datatype = random_type(rng, 3);
        let bytes = Model::of(&datatype).bytes(3);
        assert_eq!(datatype.is_ascending(), bytes.is_sorted_by(|a, b| a < b), "{datatype:?}");
        if let (true, [first, .., last]) = (datatype.is_ascending(), bytes.as_slice()) {
            let limit = rng.i64(first - 9..=*last);
            assert_eq!(
                datatype.bytes_below(limit as isize),
                bytes.partition_point(|&at| at < limit)
            );
        }
    });
}

#[test]
fn strided_runs_of_every_length_pack_and_unpack() {
    let rng = &mut Rng::with_seed(0);
    for length in 1..600 {
        let (count, stride) = (rng.i64(2..20), length + rng.i64(1..9));
        let datatype = Datatype::new(Recipe::Vector { count, length, stride, old: Datatype::BYTE });
        let mut case = Case::of(rng, datatype.unwrap(), 1);
        assert_eq!(case.buffer().to_vec(), case.packed());
        let fresh = random_bytes(rng, case.places.len());
        let mut expected = case.memory.clone();
        case.places.iter().zip(&fresh).for_each(|(&at, &byte)| expected[at] = byte);
        case.buffer().unpack(0, &fresh);
        assert_eq!(case.memory, expected);
    }
}

#[test]
#[should_panic = "overruns its buffer"]
fn a_part_cannot_stretch_its_buffer() {
    Buffer::empty().elements(0, 1);
}
