//! Type signatures: the sequence of basic elements in packed data, read off the recipes.

use std::collections::HashMap;
use std::ops::ControlFlow;

use crate::{Datatype, Named, Recipe, TypeError};

impl Datatype {
    /// The types that one item is a sequence of, each with its count. A basic type has none.
    fn fields(&self) -> Vec<(usize, Datatype)> {
        match (self.as_named(), self.basic(), self.recipe()) {
            (Some(named), ..) => match named.pair() {
                Some((value, index)) => vec![(1, value.into()), (1, index.into())],
                None => Vec::new(),
            },
            (None, Some(basic), _) => vec![(self.size() / basic.size(), basic.into())],
            (.., Some(Recipe::Struct { lengths, types, .. })) => {
                let fields = lengths.iter().zip(types).filter(|field| field.1.size() > 0);
                fields.map(|(&length, field)| (length as usize, field.clone())).collect()
            }
            (.., recipe) => {
                let olds = recipe.map_or(&[][..], Recipe::ingredients).iter();
                olds.filter_map(|old| Some((self.size().checked_div(old.size())?, old.clone())))
                    .collect()
            }
        }
    }

    /// Converts an amount of packed data from one measure to another.
    /// `None` if it ends inside a basic element.
    fn remeasure(
        &self,
        amount: usize,
        from: fn(&Datatype) -> usize,
        to: fn(&Datatype) -> usize,
    ) -> Option<usize> {
        let Some(items) = amount.checked_div(from(self)) else { return (amount == 0).then_some(0) };
        let (mut total, mut rest) = (items.checked_mul(to(self))?, amount % from(self));
        if rest > 0 {
            for (count, field) in self.fields() {
                let taken = rest.min(count * from(&field));
                total = total.checked_add(field.remeasure(taken, from, to)?)?;
                rest -= taken;
            }
        }
        (rest == 0).then_some(total)
    }

    /// The basic elements in `bytes` of packed items, or `None` if the last is incomplete.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.remeasure(bytes, Datatype::size, |datatype| datatype.shape().elements)
    }

    /// The packed bytes of the first `elements` basic elements; `None` on overflow, or if the
    /// type has no elements.
    pub fn bytes_of(&self, elements: usize) -> Option<usize> {
        self.remeasure(elements, |datatype| datatype.shape().elements, Datatype::size)
    }

    /// Calls `visit` with each stretch of like basic elements in `count` items, in order.
    pub fn visit_elements<B>(
        &self,
        count: usize,
        visit: &mut impl FnMut(Named, usize) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        match self.basic() {
            _ if count == 0 || self.size() == 0 => ControlFlow::Continue(()),
            Some(basic) if basic.pair().is_none() => {
                visit(basic, count * self.size() / basic.size())
            }
            _ => match self.fields().as_slice() {
                [(length, only)] => only.visit_elements(count * length, visit),
                fields => (0..count).try_for_each(|_| {
                    fields
                        .iter()
                        .try_for_each(|(length, field)| field.visit_elements(*length, visit))
                }),
            },
        }
    }

    /// This type as it lies in a file whose basic elements are unaligned and have the given sizes.
    /// Displacements that were given in extents scale; those given in bytes stay.
    pub fn represented<E: From<TypeError>>(
        &self,
        size_of: &mut dyn FnMut(Named) -> Result<usize, E>,
    ) -> Result<Datatype, E> {
        self.represent(size_of, &mut HashMap::new())
    }

    fn represent<E: From<TypeError>>(
        &self,
        size_of: &mut dyn FnMut(Named) -> Result<usize, E>,
        done: &mut HashMap<Datatype, Datatype>,
    ) -> Result<Datatype, E> {
        if let Some(known) = done.get(self) {
            return Ok(known.clone());
        }
        let recipe = match (self.recipe().filter(|recipe| !recipe.is_f90()), self.basic()) {
            (Some(recipe), _) => {
                let mut recipe = recipe.clone();
                for old in recipe.ingredients_mut() {
                    *old = old.represent(size_of, done)?;
                }
                recipe
            }
            (None, Some(basic)) => {
                let size = match basic.pair() {
                    Some((value, index)) => size_of(value)?.saturating_add(size_of(index)?),
                    None => size_of(basic)?,
                };
                let count = i64::try_from(size).map_err(|_| TypeError::Overflow)?;
                Recipe::Contiguous { count, old: Datatype::BYTE }
            }
            (None, None) => return Ok(self.clone()),
        };
        let represented = Datatype::new(recipe)?;
        done.insert(self.clone(), represented.clone());
        Ok(represented)
    }
}
