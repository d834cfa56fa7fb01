//! A recipe as `MPI_Type_get_contents` lists it: a combiner and a row of arguments.

use crate::{Distribution, Order, Recipe};

/// Which constructor made a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combiner {
    Dup,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    HindexedBlock,
    Struct,
    Subarray,
    Darray,
    Resized,
    F90Real,
    F90Complex,
    F90Integer,
}

impl Combiner {
    pub(crate) const ALL: &[Combiner] = {
        use Combiner::*;
        &[
            Dup,
            Contiguous,
            Vector,
            Hvector,
            Indexed,
            Hindexed,
            IndexedBlock,
            HindexedBlock,
            Struct,
            Subarray,
            Darray,
            Resized,
            F90Real,
            F90Complex,
            F90Integer,
        ]
    };
}

/// An argument of a constructor that is not a datatype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// Always an `int`.
    Integer(i64),
    /// An `int`, or an `MPI_Count` in the large-count form.
    Count(i64),
    /// An `MPI_Aint`, or an `MPI_Count` in the large-count form.
    Address(i64),
    Order(Order),
    /// An entry of `array_of_distribs`.
    Distribution(Distribution),
    /// An entry of `array_of_dargs`; `None` is the default.
    BlockSize(Option<i64>),
}

impl Recipe {
    pub fn combiner(&self) -> Combiner {
        match self {
            Recipe::Dup(_) => Combiner::Dup,
            Recipe::Contiguous { .. } => Combiner::Contiguous,
            Recipe::Vector { .. } => Combiner::Vector,
            Recipe::Hvector { .. } => Combiner::Hvector,
            Recipe::Indexed { .. } => Combiner::Indexed,
            Recipe::Hindexed { .. } => Combiner::Hindexed,
            Recipe::IndexedBlock { .. } => Combiner::IndexedBlock,
            Recipe::HindexedBlock { .. } => Combiner::HindexedBlock,
            Recipe::Struct { .. } => Combiner::Struct,
            Recipe::Subarray { .. } => Combiner::Subarray,
            Recipe::Darray { .. } => Combiner::Darray,
            Recipe::Resized { .. } => Combiner::Resized,
            Recipe::F90Real { .. } => Combiner::F90Real,
            Recipe::F90Complex { .. } => Combiner::F90Complex,
            Recipe::F90Integer { .. } => Combiner::F90Integer,
        }
    }

    /// The arguments in the order of the C call, arrays spelled out.
    pub fn arguments(&self) -> Vec<Argument> {
        use Argument::{Address, Count, Integer};
        let all =
            |kind: fn(i64) -> Argument, values: &[i64]| values.iter().copied().map(kind).collect();
        let count_of = |values: &[i64]| vec![Count(values.len() as i64)];
        let rows: Vec<Vec<Argument>> = match self {
            Recipe::Dup(_) => vec![],
            Recipe::Contiguous { count, .. } => vec![vec![Count(*count)]],
            Recipe::Vector { count, length, stride, .. } => {
                vec![all(Count, &[*count, *length, *stride])]
            }
            Recipe::Hvector { count, length, stride, .. } => {
                vec![vec![Count(*count), Count(*length), Address(*stride)]]
            }
            Recipe::Indexed { lengths, displacements, .. } => {
                vec![count_of(lengths), all(Count, lengths), all(Count, displacements)]
            }
            Recipe::Hindexed { lengths, displacements, .. }
            | Recipe::Struct { lengths, displacements, .. } => {
                vec![count_of(lengths), all(Count, lengths), all(Address, displacements)]
            }
            Recipe::IndexedBlock { length, displacements, .. } => {
                vec![count_of(displacements), vec![Count(*length)], all(Count, displacements)]
            }
            Recipe::HindexedBlock { length, displacements, .. } => {
                vec![count_of(displacements), vec![Count(*length)], all(Address, displacements)]
            }
            Recipe::Subarray { sizes, subsizes, starts, order, .. } => vec![
                vec![Integer(sizes.len() as i64)],
                all(Count, sizes),
                all(Count, subsizes),
                all(Count, starts),
                vec![Argument::Order(*order)],
            ],
            Recipe::Darray { size, rank, sizes, distributions, grid, order, .. } => vec![
                all(Integer, &[*size, *rank, sizes.len() as i64]),
                all(Count, sizes),
                distributions.iter().copied().map(Argument::Distribution).collect(),
                distributions.iter().map(|each| Argument::BlockSize(each.block_size())).collect(),
                all(Integer, grid),
                vec![Argument::Order(*order)],
            ],
            Recipe::Resized { lb, extent, .. } => vec![all(Address, &[*lb, *extent])],
            Recipe::F90Real { precision, range } | Recipe::F90Complex { precision, range } => {
                vec![all(Integer, &[*precision, *range])]
            }
            Recipe::F90Integer { range } => vec![vec![Integer(*range)]],
        };
        rows.concat()
    }
}

impl Distribution {
    fn block_size(self) -> Option<i64> {
        let (Distribution::Block(size) | Distribution::Cyclic(size) | Distribution::None(size)) =
            self;
        size
    }
}
