//! The numbers that describe a datatype, and how constructors combine them.
//!
//! Bounds follow MPICH: a new type spans the bounds of its blocks, and only a struct of mixed
//! types is padded. Every size, bound and extent of a `Shape` fits an `isize`.

use crate::error::{Result, narrow};
use crate::named::{Kind, Named};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub size: usize,
    /// The size in `external32`, which is never larger.
    pub external_size: usize,
    pub lb: isize,
    pub extent: isize,
    pub true_lb: isize,
    pub true_extent: isize,
    pub alignment: usize,
    /// Basic elements; a pair is two.
    pub elements: usize,
    /// The one predefined type that all the data has.
    pub basic: Option<Named>,
    /// One item is a single run of bytes.
    pub one_run: bool,
    /// Any number of items is a single run of bytes.
    pub gapless: bool,
}

pub(crate) static NAMED_SHAPES: [Shape; Named::ALL.len()] = {
    let mut shapes = [Shape::EMPTY; Named::ALL.len()];
    let mut i = 0;
    while i < shapes.len() {
        shapes[i] = Shape::named(Named::ALL[i]);
        i += 1;
    }
    shapes
};

impl Shape {
    pub const EMPTY: Shape = Shape {
        size: 0,
        external_size: 0,
        lb: 0,
        extent: 0,
        true_lb: 0,
        true_extent: 0,
        alignment: 1,
        elements: 0,
        basic: None,
        one_run: true,
        gapless: true,
    };

    const fn named(named: Named) -> Shape {
        let (size, alignment) = (named.size(), named.alignment());
        let (end, elements) = match named.kind() {
            Kind::Marker => return Shape::EMPTY,
            Kind::Pair(value, index) => {
                (value.size().next_multiple_of(index.alignment()) + index.size(), 2)
            }
            _ => (size, 1),
        };
        let extent = end.next_multiple_of(alignment);
        Shape {
            size,
            external_size: named.external_size(),
            lb: 0,
            extent: extent as isize,
            true_lb: 0,
            true_extent: end as isize,
            alignment,
            elements,
            basic: Some(named),
            one_run: end == size,
            gapless: extent == size,
        }
    }

    pub fn ub(&self) -> isize {
        self.lb + self.extent
    }

    pub fn with_bounds(self, lb: i128, ub: i128) -> Result<Shape> {
        narrow::<isize>(ub)?;
        Ok(Shape { lb: narrow(lb)?, extent: narrow(ub - lb)?, ..self })
    }

    fn with_true_bounds(self, lb: i128, ub: i128) -> Result<Shape> {
        narrow::<isize>(ub)?;
        Ok(Shape { true_lb: narrow(lb)?, true_extent: narrow(ub - lb)?, ..self })
    }

    /// Moves the lower bounds by `down` and the upper ones by `up`.
    fn stretched(self, down: i128, up: i128) -> Result<Shape> {
        let true_lb = self.true_lb as i128;
        self.with_bounds(self.lb as i128 + down, self.ub() as i128 + up)?
            .with_true_bounds(true_lb + down, true_lb + self.true_extent as i128 + up)
    }

    pub fn shifted(self, by: isize) -> Result<Shape> {
        self.stretched(by as i128, by as i128)
    }

    /// At least one copy, each `stride` bytes after the last.
    pub fn repeated(self, count: usize, stride: isize) -> Result<Shape> {
        let reach = narrow::<isize>((count as i128 - 1) * stride as i128)? as i128;
        let size = narrow::<isize>(self.size as i128 * count as i128)? as usize;
        let (external_size, elements) = (self.external_size * count, self.elements * count);
        Shape { size, external_size, elements, ..self }.stretched(reach.min(0), reach.max(0))
    }

    /// This shape followed by `next`.
    pub fn joined(self, next: Shape) -> Result<Shape> {
        let data = match (self.size, next.size) {
            (_, 0) => self,
            (0, _) => next,
            _ => Shape {
                size: narrow::<isize>(self.size as i128 + next.size as i128)? as usize,
                external_size: self.external_size + next.external_size,
                elements: self.elements + next.elements,
                basic: self.basic.filter(|_| self.basic == next.basic),
                ..self
            }
            .with_true_bounds(
                self.true_lb.min(next.true_lb) as i128,
                (self.true_lb + self.true_extent).max(next.true_lb + next.true_extent) as i128,
            )?,
        };
        Shape { alignment: self.alignment.max(next.alignment), ..data }
            .with_bounds(self.lb.min(next.lb) as i128, self.ub().max(next.ub()) as i128)
    }

    /// Rounds the extent up to the alignment, as a C compiler does for a struct.
    pub fn padded(self) -> Result<Shape> {
        let padding = (-(self.extent as i128)).rem_euclid(self.alignment as i128);
        self.with_bounds(self.lb as i128, self.ub() as i128 + padding)
    }
}
