//! The constructors: from a recipe to a shape and a layout, checking every argument.
//!
//! Each step computes the shape first, so a layout is only built from sizes that do not overflow.

use crate::error::{Result, TypeError, narrow};
use crate::layout::{Layout, Sequence};
use crate::shape::Shape;
use crate::{Datatype, Named, Recipe, array};

/// What a constructor computes.
#[derive(Clone)]
pub(crate) struct TypeMap {
    pub shape: Shape,
    pub layout: Layout,
}

impl TypeMap {
    const EMPTY: TypeMap = TypeMap { shape: Shape::EMPTY, layout: Layout::run(0, 0) };

    pub fn of(datatype: &Datatype) -> TypeMap {
        TypeMap { shape: *datatype.shape(), layout: datatype.layout().clone() }
    }

    /// `count` extents, in bytes.
    pub fn extents(&self, count: i64) -> Result<isize> {
        narrow(count as i128 * self.shape.extent as i128)
    }

    pub fn repeated(self, count: usize, stride: isize) -> Result<TypeMap> {
        if count == 0 {
            return Ok(TypeMap::EMPTY);
        }
        let shape = self.shape.repeated(count, stride)?;
        Ok(TypeMap { shape, layout: self.layout.repeated(count, stride) })
    }

    pub fn contiguous(self, count: usize) -> Result<TypeMap> {
        let extent = self.shape.extent;
        self.repeated(count, extent)
    }

    pub fn shifted(self, by: isize) -> Result<TypeMap> {
        Ok(TypeMap { shape: self.shape.shifted(by)?, layout: self.layout.shifted(by) })
    }

    pub fn resized(self, lb: isize, extent: isize) -> Result<TypeMap> {
        let shape = self.shape.with_bounds(lb as i128, lb as i128 + extent as i128)?;
        Ok(TypeMap { shape, ..self })
    }
}

/// Blocks that follow each other.
#[derive(Default)]
pub(crate) struct Blocks {
    shape: Option<Shape>,
    layouts: Sequence,
}

impl Blocks {
    pub fn push(&mut self, item: TypeMap, length: usize, displacement: isize) -> Result<()> {
        if length > 0 {
            let block = item.contiguous(length)?.shifted(displacement)?;
            self.shape = Some(self.shape.map_or(Ok(block.shape), |all| all.joined(block.shape))?);
            self.layouts.push(block.layout);
        }
        Ok(())
    }

    pub fn finish(self) -> TypeMap {
        TypeMap { shape: self.shape.unwrap_or(Shape::EMPTY), layout: self.layouts.finish() }
    }
}

pub(crate) fn type_map(recipe: &Recipe) -> Result<TypeMap> {
    let mut map = match recipe {
        Recipe::Dup(old) => TypeMap::of(old),
        Recipe::Contiguous { count, old } => TypeMap::of(old).contiguous(checked_count(*count)?)?,
        Recipe::Vector { count, length, stride, old } => {
            vector(*count, *length, TypeMap::of(old).extents(*stride)?, old)?
        }
        Recipe::Hvector { count, length, stride, old } => {
            vector(*count, *length, *stride as isize, old)?
        }
        Recipe::Indexed { lengths, displacements, old } => {
            indexed(checked_lengths(lengths, displacements)?, displacements, old.extent(), old)?
        }
        Recipe::Hindexed { lengths, displacements, old } => {
            indexed(checked_lengths(lengths, displacements)?, displacements, 1, old)?
        }
        Recipe::IndexedBlock { length, displacements, old } => {
            indexed(std::iter::repeat(checked_length(*length)?), displacements, old.extent(), old)?
        }
        Recipe::HindexedBlock { length, displacements, old } => {
            indexed(std::iter::repeat(checked_length(*length)?), displacements, 1, old)?
        }
        Recipe::Struct { lengths, displacements, types } => {
            structure(lengths, displacements, types)?
        }
        Recipe::Subarray { sizes, subsizes, starts, order, old } => {
            array::subarray(sizes, subsizes, starts, *order, old)?
        }
        Recipe::Darray { size, rank, sizes, distributions, grid, order, old } => {
            array::darray(*size, *rank, sizes, distributions, grid, *order, old)?
        }
        Recipe::Resized { lb, extent, old } => {
            TypeMap::of(old).resized(*lb as isize, *extent as isize)?
        }
        Recipe::F90Real { precision, range } => {
            TypeMap::of(&real_kind(*precision, *range)?.0.into())
        }
        Recipe::F90Complex { precision, range } => {
            TypeMap::of(&real_kind(*precision, *range)?.1.into())
        }
        Recipe::F90Integer { range } => TypeMap::of(&integer_kind(*range)?.into()),
    };
    let shape = &mut map.shape;
    shape.one_run = map.layout.is_run();
    shape.gapless = shape.size == 0 || (shape.one_run && shape.extent == shape.size as isize);
    Ok(map)
}

fn negative(argument: &str, value: i64) -> TypeError {
    TypeError::Count(format!("{argument} is {value}, which is negative"))
}

fn checked_count(count: i64) -> Result<usize> {
    usize::try_from(count).map_err(|_| negative("count", count))
}

fn checked_length(length: i64) -> Result<usize> {
    usize::try_from(length).map_err(|_| negative("blocklength", length))
}

/// Fails unless the array arguments of one constructor have one length.
pub(crate) fn same_lengths(lengths: &[usize]) -> Result<()> {
    if lengths.windows(2).all(|pair| pair[0] == pair[1]) {
        return Ok(());
    }
    Err(TypeError::Argument(format!("the arrays have different lengths: {lengths:?}")))
}

fn checked_lengths<'a>(
    lengths: &'a [i64],
    displacements: &[i64],
) -> Result<impl Iterator<Item = usize> + use<'a>> {
    same_lengths(&[lengths.len(), displacements.len()])?;
    match lengths.iter().position(|&length| length < 0) {
        None => Ok(lengths.iter().map(|&length| length as usize)),
        Some(i) => Err(negative(&format!("array_of_blocklengths[{i}]"), lengths[i])),
    }
}

fn vector(count: i64, length: i64, stride: isize, old: &Datatype) -> Result<TypeMap> {
    let (count, length) = (checked_count(count)?, checked_length(length)?);
    if length == 0 {
        return Ok(TypeMap::EMPTY);
    }
    TypeMap::of(old).contiguous(length)?.repeated(count, stride)
}

fn indexed(
    lengths: impl Iterator<Item = usize>,
    displacements: &[i64],
    unit: isize,
    old: &Datatype,
) -> Result<TypeMap> {
    let mut blocks = Blocks::default();
    for (length, &displacement) in lengths.zip(displacements).filter(|block| block.0 > 0) {
        blocks.push(TypeMap::of(old), length, narrow(displacement as i128 * unit as i128)?)?;
    }
    Ok(blocks.finish())
}

fn structure(lengths: &[i64], displacements: &[i64], types: &[Datatype]) -> Result<TypeMap> {
    same_lengths(&[lengths.len(), types.len()])?;
    let mut blocks = Blocks::default();
    let (mut lb, mut ub) = (None::<i64>, None::<i64>);
    let fields = checked_lengths(lengths, displacements)?.zip(displacements).zip(types);
    for ((length, &at), datatype) in fields {
        match datatype.as_named() {
            Some(Named::Lb) if length > 0 => lb = Some(lb.map_or(at, |lb| lb.min(at))),
            Some(Named::Ub) if length > 0 => ub = ub.max(Some(at)),
            _ => blocks.push(TypeMap::of(datatype), length, at as isize)?,
        }
    }
    let TypeMap { shape, layout } = blocks.finish();
    let mixed = types.windows(2).any(|pair| pair[0] != pair[1]);
    let shape = if mixed { shape.padded()? } else { shape };
    let lb = lb.map_or(shape.lb as i128, i128::from);
    let ub = ub.map_or(shape.ub() as i128, i128::from);
    Ok(TypeMap { shape: shape.with_bounds(lb, ub)?, layout })
}

fn real_kind(precision: i64, range: i64) -> Result<(Named, Named)> {
    if precision < 0 && range < 0 {
        return Err(TypeError::Argument("p and r are both undefined".into()));
    }
    Named::selected_real(precision, range).ok_or_else(|| {
        TypeError::Argument(format!("no real kind has precision {precision} and range {range}"))
    })
}

fn integer_kind(range: i64) -> Result<Named> {
    Named::selected_integer(range)
        .ok_or_else(|| TypeError::Argument(format!("no integer kind has range {range}")))
}
