//! A datatype as bytes, for a process that must apply another's type to its own memory.
//!
//! The encoding is a row of little-endian 64-bit words: a reference to the type itself, then the
//! recipes it needs, each once and after its ingredients. A recipe is its combiner, the references
//! to its datatypes, and its other arguments. A reference below zero names a predefined type; any
//! other counts recipes. Decoding runs the constructors again, and so repeats all their checks.

use std::collections::HashMap;

use crate::error::{Result, TypeError};
use crate::{Argument, Combiner, Datatype, Distribution, Named, Order, Recipe};

/// The word of a default block size.
const DEFAULT: i64 = i64::MIN;

impl Datatype {
    /// Appends the encoding of this type to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend([0; 8]);
        let reference = Encoder { out, known: HashMap::new() }.reference(self);
        out[start..start + 8].copy_from_slice(&reference.to_le_bytes());
    }

    /// Reads one encoded type off the front of `bytes`. Any input is safe to give.
    pub fn decode(bytes: &mut &[u8]) -> Result<Datatype> {
        let mut decoder = Decoder { bytes, known: Vec::new() };
        let root = decoder.word()?;
        for _ in 0..=root {
            decoder.derive()?;
        }
        decoder.resolve(root)
    }
}

struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    known: HashMap<Datatype, i64>,
}

impl Encoder<'_> {
    fn reference(&mut self, datatype: &Datatype) -> i64 {
        let Some(recipe) = datatype.recipe() else {
            return datatype.as_named().map_or(0, |named| !(named as i64));
        };
        if let Some(&reference) = self.known.get(datatype) {
            return reference;
        }
        let olds: Vec<i64> = recipe.ingredients().iter().map(|old| self.reference(old)).collect();
        let head = [recipe.combiner() as i64, olds.len() as i64];
        let words = head.into_iter().chain(olds).chain(recipe.arguments().into_iter().map(word));
        self.out.extend(words.flat_map(i64::to_le_bytes));
        let reference = self.known.len() as i64;
        self.known.insert(datatype.clone(), reference);
        reference
    }
}

fn word(argument: Argument) -> i64 {
    match argument {
        Argument::Integer(value) | Argument::Count(value) | Argument::Address(value) => value,
        Argument::Order(order) => order as i64,
        Argument::Distribution(Distribution::Block(_)) => 0,
        Argument::Distribution(Distribution::Cyclic(_)) => 1,
        Argument::Distribution(Distribution::None(_)) => 2,
        Argument::BlockSize(size) => size.unwrap_or(DEFAULT),
    }
}

struct Decoder<'a, 'b> {
    bytes: &'a mut &'b [u8],
    known: Vec<Datatype>,
}

impl Decoder<'_, '_> {
    fn word(&mut self) -> Result<i64> {
        let (word, rest) = self.bytes.split_first_chunk().ok_or(TypeError::Malformed)?;
        *self.bytes = rest;
        Ok(i64::from_le_bytes(*word))
    }

    fn words(&mut self, count: i64) -> Result<Vec<i64>> {
        (0..count as u64).map(|_| self.word()).collect()
    }

    fn choice<T: Copy>(&mut self, choices: &[T]) -> Result<T> {
        choices.get(self.word()? as usize).copied().ok_or(TypeError::Malformed)
    }

    fn resolve(&self, reference: i64) -> Result<Datatype> {
        let found = match usize::try_from(reference) {
            Ok(index) => self.known.get(index).cloned(),
            Err(_) => Named::ALL.get(!reference as usize).map(|&named| named.into()),
        };
        found.ok_or(TypeError::Malformed)
    }

    fn derive(&mut self) -> Result<()> {
        let (combiner, count) = (self.choice(Combiner::ALL)?, self.word()?);
        let olds = self.words(count)?.into_iter().map(|reference| self.resolve(reference));
        let types = olds.collect::<Result<_>>()?;
        let datatype = Datatype::new(self.recipe(combiner, types)?)?;
        self.known.push(datatype);
        Ok(())
    }

    fn recipe(&mut self, combiner: Combiner, types: Vec<Datatype>) -> Result<Recipe> {
        let old = types.first().cloned().ok_or(TypeError::Malformed);
        if combiner == Combiner::Dup {
            return old.map(Recipe::Dup);
        }
        let first = self.word()?;
        Ok(match combiner {
            Combiner::Dup | Combiner::Contiguous => Recipe::Contiguous { count: first, old: old? },
            Combiner::Vector => Recipe::Vector {
                count: first,
                length: self.word()?,
                stride: self.word()?,
                old: old?,
            },
            Combiner::Hvector => Recipe::Hvector {
                count: first,
                length: self.word()?,
                stride: self.word()?,
                old: old?,
            },
            Combiner::Indexed => Recipe::Indexed {
                lengths: self.words(first)?,
                displacements: self.words(first)?,
                old: old?,
            },
            Combiner::Hindexed => Recipe::Hindexed {
                lengths: self.words(first)?,
                displacements: self.words(first)?,
                old: old?,
            },
            Combiner::IndexedBlock => Recipe::IndexedBlock {
                length: self.word()?,
                displacements: self.words(first)?,
                old: old?,
            },
            Combiner::HindexedBlock => Recipe::HindexedBlock {
                length: self.word()?,
                displacements: self.words(first)?,
                old: old?,
            },
            Combiner::Struct => Recipe::Struct {
                lengths: self.words(first)?,
                displacements: self.words(first)?,
                types,
            },
            Combiner::Subarray => Recipe::Subarray {
                sizes: self.words(first)?,
                subsizes: self.words(first)?,
                starts: self.words(first)?,
                order: self.choice(&[Order::C, Order::Fortran])?,
                old: old?,
            },
            Combiner::Darray => self.darray(first, old?)?,
            Combiner::Resized => Recipe::Resized { lb: first, extent: self.word()?, old: old? },
            Combiner::F90Real => Recipe::F90Real { precision: first, range: self.word()? },
            Combiner::F90Complex => Recipe::F90Complex { precision: first, range: self.word()? },
            Combiner::F90Integer => Recipe::F90Integer { range: first },
        })
    }

    fn darray(&mut self, size: i64, old: Datatype) -> Result<Recipe> {
        let (rank, dimensions) = (self.word()?, self.word()?);
        let sizes = self.words(dimensions)?;
        let choices = [Distribution::Block, Distribution::Cyclic, Distribution::None];
        let kinds = sizes.iter().map(|_| self.choice(&choices)).collect::<Result<Vec<_>>>()?;
        let blocks =
            self.words(dimensions)?.into_iter().map(|size| (size != DEFAULT).then_some(size));
        let distributions =
            kinds.into_iter().zip(blocks).map(|(kind, block)| kind(block)).collect();
        let (grid, order) = (self.words(dimensions)?, self.choice(&[Order::C, Order::Fortran])?);
        Ok(Recipe::Darray { size, rank, sizes, distributions, grid, order, old })
    }
}
