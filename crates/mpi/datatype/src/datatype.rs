//! The datatype itself: a predefined name, or a shared description that never changes.

use std::fmt;
use std::sync::{Arc, LazyLock};

use crate::construct::{self, TypeMap};
use crate::error::{Result, TypeError};
use crate::layout::{Layout, Sequence};
use crate::named::Named;
use crate::recipe::Recipe;
use crate::shape::{NAMED_SHAPES, Shape};

/// An MPI datatype. Cloning or dropping a predefined one touches no atomic.
#[derive(Clone)]
pub struct Datatype(Repr);

#[derive(Clone)]
enum Repr {
    /// An element of `NAMED_SHAPES`. As a whole word it is copied and read without a stall.
    Named(&'static Shape),
    Derived(Arc<Derived>),
}

struct Derived {
    map: TypeMap,
    recipe: Recipe,
    large_counts: bool,
    /// The constructors on the longest way from here down to a named type, this one included.
    depth: usize,
}

impl Derived {
    /// Lets go of everything below, and hands over the derived types among it.
    fn dismantle(&mut self, below: &mut Vec<Arc<Derived>>) {
        // Its deeper levels are still shared with the ingredients.
        self.map.layout = Layout::run(0, 0);
        for old in self.recipe.ingredients_mut() {
            if let Repr::Derived(derived) = std::mem::replace(old, Datatype::BYTE).0 {
                below.push(derived);
            }
        }
    }
}

/// Takes no stack for depth, since the last use of a type can end on any thread.
impl Drop for Derived {
    fn drop(&mut self) {
        let mut below = Vec::new();
        self.dismantle(&mut below);
        while let Some(shared) = below.pop() {
            if let Some(mut last) = Arc::into_inner(shared) {
                last.dismantle(&mut below);
            }
        }
    }
}

static NAMED_LAYOUTS: LazyLock<Vec<Layout>> = LazyLock::new(|| {
    let layout = |&named: &Named| {
        let Some((value, index)) = named.pair() else { return Layout::run(0, named.size()) };
        let mut halves = Sequence::default();
        halves.push(Layout::run(0, value.size()));
        let end = NAMED_SHAPES[named as usize].true_extent;
        halves.push(Layout::run(end - index.size() as isize, index.size()));
        halves.finish()
    };
    Named::ALL.iter().map(layout).collect()
});

#[inline]
fn name_of(shape: &'static Shape) -> Named {
    Named::ALL
        [(std::ptr::from_ref(shape).addr() - NAMED_SHAPES.as_ptr().addr()) / size_of::<Shape>()]
}

impl Datatype {
    pub const BYTE: Datatype = Datatype::named(Named::Byte);

    /// Deeper nesting is refused, since walking a type recurses.
    pub const MAX_DEPTH: usize = 2048;

    #[inline]
    pub const fn named(named: Named) -> Datatype {
        Datatype(Repr::Named(&NAMED_SHAPES[named as usize]))
    }

    /// Runs a constructor.
    pub fn new(recipe: Recipe) -> Result<Datatype> {
        Datatype::derive(recipe, false)
    }

    /// Runs the large-count form of a constructor, which differs only in how the type is decoded.
    pub fn from_large_counts(recipe: Recipe) -> Result<Datatype> {
        Datatype::derive(recipe, true)
    }

    fn derive(recipe: Recipe, large_counts: bool) -> Result<Datatype> {
        let depth = match &recipe {
            // These stand for named types in a file's representation, and are no deeper.
            Recipe::Contiguous { old, .. } if *old == Datatype::BYTE => 0,
            _ => recipe.ingredients().iter().map(|old| old.depth() + 1).max().unwrap_or(0),
        };
        if depth > Datatype::MAX_DEPTH {
            return Err(TypeError::TooDeep);
        }
        let map = construct::type_map(&recipe)?;
        Ok(Datatype(Repr::Derived(Arc::new(Derived { map, recipe, large_counts, depth }))))
    }

    fn depth(&self) -> usize {
        match &self.0 {
            Repr::Named(_) => 0,
            Repr::Derived(derived) => derived.depth,
        }
    }

    pub fn has_large_counts(&self) -> bool {
        matches!(&self.0, Repr::Derived(derived) if derived.large_counts)
    }

    /// Whether the type is named or selects a Fortran kind.
    pub fn is_predefined(&self) -> bool {
        self.recipe().is_none_or(Recipe::is_f90)
    }

    /// The name of a predefined type.
    #[inline]
    pub fn as_named(&self) -> Option<Named> {
        match self.0 {
            Repr::Named(shape) => Some(name_of(shape)),
            Repr::Derived(_) => None,
        }
    }

    /// How a derived type was made.
    pub fn recipe(&self) -> Option<&Recipe> {
        match &self.0 {
            Repr::Named(_) => None,
            Repr::Derived(derived) => Some(&derived.recipe),
        }
    }

    #[inline]
    pub(crate) fn shape(&self) -> &Shape {
        match &self.0 {
            Repr::Named(shape) => shape,
            Repr::Derived(derived) => &derived.map.shape,
        }
    }

    pub(crate) fn layout(&self) -> &Layout {
        match &self.0 {
            Repr::Named(shape) => &NAMED_LAYOUTS[name_of(shape) as usize],
            Repr::Derived(derived) => &derived.map.layout,
        }
    }

    /// The bytes of data in one item.
    #[inline]
    pub fn size(&self) -> usize {
        self.shape().size
    }

    #[inline]
    pub fn lb(&self) -> isize {
        self.shape().lb
    }

    /// The distance from one item to the next.
    #[inline]
    pub fn extent(&self) -> isize {
        self.shape().extent
    }

    /// Where the lowest byte of data lies.
    #[inline]
    pub fn true_lb(&self) -> isize {
        self.shape().true_lb
    }

    #[inline]
    pub fn true_extent(&self) -> isize {
        self.shape().true_extent
    }

    /// Whether any number of items is one run of bytes, in order, from the true lower bound on.
    #[inline]
    pub fn is_gapless(&self) -> bool {
        self.shape().gapless
    }

    /// The one predefined type that all the data has, if there is data and such a type.
    #[inline]
    pub fn basic(&self) -> Option<Named> {
        self.shape().basic
    }

    /// The displacements between which the data of `count` items lies; `None` on overflow.
    pub fn span(&self, count: usize) -> Option<std::ops::Range<isize>> {
        if count == 0 || self.size() == 0 {
            return Some(0..0);
        }
        let all = self.shape().repeated(count, self.extent()).ok()?;
        Some(all.true_lb..all.true_lb + all.true_extent)
    }
}

impl From<Named> for Datatype {
    fn from(named: Named) -> Datatype {
        Datatype::named(named)
    }
}

/// Identity: a derived type equals only its clones.
impl PartialEq for Datatype {
    #[inline]
    fn eq(&self, other: &Datatype) -> bool {
        std::ptr::eq(self.shape(), other.shape())
    }
}

impl Eq for Datatype {}

impl std::hash::Hash for Datatype {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.shape(), state);
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Named(shape) => f.write_str(name_of(shape).name()),
            Repr::Derived(derived) => derived.recipe.fmt(f),
        }
    }
}
