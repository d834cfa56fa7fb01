//! Grids and tori. Ranks run through the last dimension fastest.

use pmrt_collective::{Edge, Neighbours};

use super::checked_rank;
use crate::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub length: usize,
    pub periodic: bool,
}

#[derive(Clone, Debug)]
pub struct Cartesian {
    dimensions: Vec<Dimension>,
}

impl Dimension {
    fn position(self, coordinate: i64) -> Option<usize> {
        let length = self.length as i64;
        (self.periodic || (0..length).contains(&coordinate))
            .then(|| coordinate.rem_euclid(length) as usize)
    }
}

impl Cartesian {
    pub fn new(lengths: &[i32], periodic: impl IntoIterator<Item = bool>) -> Result<Cartesian> {
        let dimension = |(index, (&length, periodic))| match usize::try_from(length) {
            Ok(length @ 1..) => Ok(Dimension { length, periodic }),
            _ => Err(error!(Dims, "dims[{index}] = {length} is not positive")),
        };
        let dimensions = lengths.iter().zip(periodic).enumerate().map(dimension);
        Ok(Cartesian { dimensions: dimensions.collect::<Result<_>>()? })
    }

    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    pub fn size(&self) -> usize {
        self.dimensions.iter().fold(1, |size, dimension| size.saturating_mul(dimension.length))
    }

    pub fn coordinates(&self, rank: i32) -> Result<Vec<usize>> {
        let rank = checked_rank("rank", rank, self.size())?;
        Ok((0..self.dimensions.len()).map(|axis| self.coordinate(rank, axis)).collect())
    }

    pub fn place(&self, coordinates: &[i32]) -> Result<usize> {
        let mut axes = self.dimensions.iter().zip(coordinates).enumerate();
        axes.try_fold(0, |rank, (axis, (dimension, &coordinate))| {
            let length = dimension.length;
            let position = dimension.position(coordinate.into()).ok_or_else(|| {
                error!(Arg, "coords[{axis}] = {coordinate} is outside a dimension of {length}")
            })?;
            Ok(rank * length + position)
        })
    }

    /// The source and the destination of a shift; `None` is beyond the edge.
    pub fn shift(&self, rank: usize, direction: i32, by: i32) -> Result<[Option<usize>; 2]> {
        let count = self.dimensions.len();
        let axis =
            usize::try_from(direction).ok().filter(|&axis| axis < count).ok_or_else(|| {
                error!(Dims, "direction = {direction} is not one of the grid's {count} dimensions")
            })?;
        Ok([-i64::from(by), i64::from(by)].map(|by| self.step(rank, axis, by)))
    }

    /// The grid of the `kept` dimensions, and the first rank of the one that `rank` lies in.
    pub(super) fn slice(&self, rank: usize, kept: &[bool]) -> (Cartesian, usize) {
        let axes = (0..self.dimensions.len()).filter(|&axis| kept[axis]);
        let within: usize =
            axes.clone().map(|axis| self.coordinate(rank, axis) * self.stride(axis)).sum();
        (Cartesian { dimensions: axes.map(|axis| self.dimensions[axis]).collect() }, rank - within)
    }

    /// What is sent downwards arrives from above. Receiving from above first keeps that true when
    /// both neighbours are one rank.
    pub(super) fn neighbours(&self, rank: usize) -> Neighbours {
        let mut neighbours = Neighbours::default();
        for axis in 0..self.dimensions.len() {
            let [below, above] = [(-1, 2 * axis), (1, 2 * axis + 1)]
                .map(|(by, block)| self.step(rank, axis, by).map(|rank| Edge { rank, block }));
            neighbours.destinations.extend(below.into_iter().chain(above));
            neighbours.sources.extend(above.into_iter().chain(below));
        }
        neighbours
    }

    fn stride(&self, axis: usize) -> usize {
        self.dimensions[axis + 1..].iter().map(|dimension| dimension.length).product()
    }

    fn coordinate(&self, rank: usize, axis: usize) -> usize {
        rank / self.stride(axis) % self.dimensions[axis].length
    }

    fn step(&self, rank: usize, axis: usize, by: i64) -> Option<usize> {
        let (from, stride) = (self.coordinate(rank, axis), self.stride(axis));
        let to = self.dimensions[axis].position(from as i64 + by)?;
        Some(rank - from * stride + to * stride)
    }
}
