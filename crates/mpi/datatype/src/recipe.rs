//! The arguments of a datatype constructor, kept as given so that they can be handed back.

use crate::Datatype;

/// The storage order of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last index varies fastest.
    C,
    /// The first index varies fastest.
    Fortran,
}

/// How one dimension of a distributed array is dealt out. A block size of `None` is the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Block(Option<i64>),
    Cyclic(Option<i64>),
    /// Meant for one process; among more it is a default block distribution, as in MPICH.
    None(Option<i64>),
}

/// A call of a datatype constructor. Strides and displacements count extents of the old type,
/// except in the variants that start with `H` and in `Struct`, where they count bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recipe {
    Dup(Datatype),
    Contiguous {
        count: i64,
        old: Datatype,
    },
    Vector {
        count: i64,
        length: i64,
        stride: i64,
        old: Datatype,
    },
    Hvector {
        count: i64,
        length: i64,
        stride: i64,
        old: Datatype,
    },
    Indexed {
        lengths: Vec<i64>,
        displacements: Vec<i64>,
        old: Datatype,
    },
    Hindexed {
        lengths: Vec<i64>,
        displacements: Vec<i64>,
        old: Datatype,
    },
    IndexedBlock {
        length: i64,
        displacements: Vec<i64>,
        old: Datatype,
    },
    HindexedBlock {
        length: i64,
        displacements: Vec<i64>,
        old: Datatype,
    },
    Struct {
        lengths: Vec<i64>,
        displacements: Vec<i64>,
        types: Vec<Datatype>,
    },
    Subarray {
        sizes: Vec<i64>,
        subsizes: Vec<i64>,
        starts: Vec<i64>,
        order: Order,
        old: Datatype,
    },
    Darray {
        size: i64,
        rank: i64,
        sizes: Vec<i64>,
        distributions: Vec<Distribution>,
        grid: Vec<i64>,
        order: Order,
        old: Datatype,
    },
    Resized {
        lb: i64,
        extent: i64,
        old: Datatype,
    },
    /// A negative precision or range, such as `MPI_UNDEFINED`, asks for nothing.
    F90Real {
        precision: i64,
        range: i64,
    },
    F90Complex {
        precision: i64,
        range: i64,
    },
    F90Integer {
        range: i64,
    },
}

/// Yields the `old` or `types` of a recipe as a slice, shared or mutable.
macro_rules! ingredients {
    ($recipe:expr, $one:path, $none:expr) => {
        match $recipe {
            Recipe::Dup(old)
            | Recipe::Contiguous { old, .. }
            | Recipe::Vector { old, .. }
            | Recipe::Hvector { old, .. }
            | Recipe::Indexed { old, .. }
            | Recipe::Hindexed { old, .. }
            | Recipe::IndexedBlock { old, .. }
            | Recipe::HindexedBlock { old, .. }
            | Recipe::Subarray { old, .. }
            | Recipe::Darray { old, .. }
            | Recipe::Resized { old, .. } => $one(old),
            Recipe::Struct { types, .. } => types,
            Recipe::F90Real { .. } | Recipe::F90Complex { .. } | Recipe::F90Integer { .. } => $none,
        }
    };
}

impl Recipe {
    /// The datatypes among the arguments.
    pub fn ingredients(&self) -> &[Datatype] {
        ingredients!(self, std::slice::from_ref, &[])
    }

    pub fn ingredients_mut(&mut self) -> &mut [Datatype] {
        ingredients!(self, std::slice::from_mut, &mut [])
    }

    /// Whether this selects a Fortran kind. Such a type counts as predefined.
    pub fn is_f90(&self) -> bool {
        matches!(
            self,
            Recipe::F90Real { .. } | Recipe::F90Complex { .. } | Recipe::F90Integer { .. }
        )
    }
}
