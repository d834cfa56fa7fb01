//! Choosing an algorithm from a table of preconditions.
//!
//! A precondition sees only what all ranks know alike, so they agree without a message.

use crate::Link;
use crate::exchange::Exchange;

pub(crate) const KIB: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub ranks: usize,
    /// The packed size of the data; each table says of which.
    pub bytes: usize,
    pub crowded: bool,
}

impl Shape {
    #[inline]
    pub fn of(exchange: &Exchange<'_, impl Link>, bytes: usize) -> Shape {
        Shape { ranks: exchange.size(), bytes, crowded: exchange.link.crowded() }
    }
}

type Precondition = fn(Shape) -> bool;

/// The first row whose precondition holds is taken.
pub(crate) struct Table<A: 'static> {
    pub rows: &'static [(A, Precondition)],
    pub otherwise: A,
}

impl<A: Copy> Table<A> {
    #[inline(always)]
    pub fn choose(&self, shape: Shape) -> A {
        self.rows.iter().find(|(_, holds)| holds(shape)).map_or(self.otherwise, |row| row.0)
    }

    #[cfg(test)]
    pub fn algorithms(&self) -> impl Iterator<Item = A> {
        self.rows.iter().map(|row| row.0).chain([self.otherwise])
    }
}
