//! Random datatypes, and their type maps worked out element by element.

use fastrand::Rng;
use pmrt_datatype::{Datatype, Distribution, Named, Order, Recipe};

#[derive(Clone, Default)]
pub struct Model {
    pub elements: Vec<(Named, i64)>,
    pub lb: i64,
    pub ub: i64,
    alignment: i64,
}

impl Model {
    pub fn extent(&self) -> i64 {
        self.ub - self.lb
    }

    /// The displacement of each packed byte of `count` items.
    pub fn bytes(&self, count: usize) -> Vec<i64> {
        let item = || self.elements.iter().flat_map(|&(named, at)| at..at + named.size() as i64);
        (0..count as i64).flat_map(|i| item().map(move |at| at + i * self.extent())).collect()
    }

    pub fn of(datatype: &Datatype) -> Model {
        let Some(recipe) = datatype.recipe() else { return named(datatype.as_named().unwrap()) };
        let olds: Vec<Model> = recipe.ingredients().iter().map(Model::of).collect();
        let extent = olds.first().map_or(0, Model::extent);
        let blocks = |blocks: &mut dyn Iterator<Item = (i64, i64)>| {
            join(blocks.map(|(length, at)| (&olds[0], length, at)))
        };
        match recipe {
            Recipe::Dup(_) => olds[0].clone(),
            Recipe::Contiguous { count, .. } => blocks(&mut [(*count, 0)].into_iter()),
            Recipe::Vector { count, length, stride, .. } => {
                blocks(&mut (0..*count).map(|i| (*length, i * stride * extent)))
            }
            Recipe::Hvector { count, length, stride, .. } => {
                blocks(&mut (0..*count).map(|i| (*length, i * stride)))
            }
            Recipe::Indexed { lengths, displacements, .. } => {
                blocks(&mut lengths.iter().zip(displacements).map(|(n, at)| (*n, at * extent)))
            }
            Recipe::Hindexed { lengths, displacements, .. } => {
                blocks(&mut lengths.iter().copied().zip(displacements.iter().copied()))
            }
            Recipe::IndexedBlock { length, displacements, .. } => {
                blocks(&mut displacements.iter().map(|at| (*length, at * extent)))
            }
            Recipe::HindexedBlock { length, displacements, .. } => {
                blocks(&mut displacements.iter().map(|at| (*length, *at)))
            }
            Recipe::Struct { lengths, displacements, types } => {
                let mut all =
                    join((0..olds.len()).map(|i| (&olds[i], lengths[i], displacements[i])));
                while types.iter().any(|field| *field != types[0])
                    && all.extent() % all.alignment != 0
                {
                    all.ub += 1;
                }
                all
            }
            Recipe::Subarray { sizes, subsizes, starts, order, .. } => {
                array(&olds[0], sizes, *order, |d, i| {
                    (starts[d]..starts[d] + subsizes[d]).contains(&i)
                })
            }
            Recipe::Darray { rank, sizes, distributions, grid, order, .. } => {
                let place = coordinates(*rank, grid, Order::C);
                array(&olds[0], sizes, *order, |d, i| match distributions[d] {
                    Distribution::None(_) => true,
                    Distribution::Cyclic(block) => i / block.unwrap_or(1) % grid[d] == place[d],
                    Distribution::Block(block) => {
                        i / block.unwrap_or((sizes[d] + grid[d] - 1) / grid[d]) == place[d]
                    }
                })
            }
            Recipe::Resized { lb, extent, .. } => {
                Model { lb: *lb, ub: lb + extent, ..olds[0].clone() }
            }
            _ => unreachable!("Fortran kinds are not generated"),
        }
    }
}

fn named(named: Named) -> Model {
    let size = named.size() as i64;
    let (elements, ub, alignment) = match named {
        Named::ShortInt => (vec![(Named::Short, 0), (Named::Int, 4)], 8, 4),
        Named::DoubleInt => (vec![(Named::Double, 0), (Named::Int, 8)], 16, 8),
        _ => (vec![(named, 0)], size, size),
    };
    Model { elements, lb: 0, ub, alignment }
}

fn join<'a>(blocks: impl Iterator<Item = (&'a Model, i64, i64)>) -> Model {
    let items: Vec<_> =
        blocks.flat_map(|(old, n, at)| (0..n).map(move |i| (old, at + i * old.extent()))).collect();
    let shifted = |&(old, by): &(&'a Model, i64)| {
        old.elements.iter().map(move |&(named, at)| (named, at + by))
    };
    Model {
        elements: items.iter().flat_map(shifted).collect(),
        lb: items.iter().map(|(old, at)| old.lb + at).min().unwrap_or(0),
        ub: items.iter().map(|(old, at)| old.ub + at).max().unwrap_or(0),
        alignment: items.iter().map(|(old, _)| old.alignment).max().unwrap_or(1),
    }
}

fn coordinates(mut index: i64, sizes: &[i64], order: Order) -> Vec<i64> {
    let mut place = vec![0; sizes.len()];
    for step in 0..sizes.len() {
        let d = if order == Order::C { sizes.len() - 1 - step } else { step };
        (place[d], index) = (index % sizes[d], index / sizes[d]);
    }
    place
}

fn array(old: &Model, sizes: &[i64], order: Order, owns: impl Fn(usize, i64) -> bool) -> Model {
    let total = sizes.iter().product();
    let owned =
        |&cell: &i64| coordinates(cell, sizes, order).iter().enumerate().all(|(d, &i)| owns(d, i));
    let cells = (0..total).filter(owned).map(|cell| (old, 1, cell * old.extent()));
    Model { lb: 0, ub: total * old.extent(), ..join(cells) }
}

pub fn random_type(rng: &mut Rng, depth: u32) -> Datatype {
    use Named::*;
    if depth == 0 {
        return rng
            .choice([Char, Short, Int, Long, Double, Integer16, ShortInt, DoubleInt])
            .unwrap()
            .into();
    }
    let below = |rng: &mut Rng| {
        let depth = rng.u32(0..depth);
        random_type(rng, depth)
    };
    let old = below(rng);
    let n = if depth == 1 && rng.u8(0..3) == 0 { rng.usize(16..40) } else { rng.usize(0..5) };
    let list = |rng: &mut Rng, n, range: std::ops::Range<i64>| -> Vec<i64> {
        (0..n).map(|_| rng.i64(range.clone())).collect()
    };
    let (count, length, lengths) = (rng.i64(0..6), rng.i64(0..5), list(rng, n, 0..4));
    let order = if rng.bool() { Order::C } else { Order::Fortran };
    let sizes = list(rng, 1 + n % 3, 1..7);
    let recipe = match rng.u8(0..12) {
        0 => Recipe::Dup(old),
        1 => Recipe::Contiguous { count: rng.i64(0..12), old },
        2 => Recipe::Vector { count, length, stride: rng.i64(-5..8), old },
        3 => Recipe::Hvector { count, length, stride: rng.i64(-40..90), old },
        4 => Recipe::Indexed { lengths, displacements: list(rng, n, -4..9), old },
        5 if rng.bool() => {
            let displacements = (0..n as i64).map(|i| 4 * i + rng.i64(0..2)).collect();
            Recipe::Indexed { lengths, displacements, old }
        }
        5 => Recipe::Hindexed { lengths, displacements: list(rng, n, -40..90), old },
        6 => Recipe::IndexedBlock { length, displacements: list(rng, n, -2..6), old },
        7 => Recipe::HindexedBlock { length, displacements: list(rng, n, -40..90), old },
        8 => {
            let types = (0..n).map(|_| below(rng)).collect();
            Recipe::Struct { lengths, displacements: list(rng, n, -40..90), types }
        }
        9 => {
            let subsizes: Vec<i64> = sizes.iter().map(|&size| rng.i64(1..=size)).collect();
            let starts =
                sizes.iter().zip(&subsizes).map(|(all, part)| rng.i64(0..=all - part)).collect();
            Recipe::Subarray { sizes, subsizes, starts, order, old }
        }
        10 => random_darray(rng, list, sizes, order, old),
        _ => Recipe::Resized { lb: rng.i64(-9..9), extent: rng.i64(-20..60), old },
    };
    Datatype::new(recipe).unwrap()
}

fn random_darray(
    rng: &mut Rng,
    list: impl Fn(&mut Rng, usize, std::ops::Range<i64>) -> Vec<i64>,
    sizes: Vec<i64>,
    order: Order,
    old: Datatype,
) -> Recipe {
    let grid = list(rng, sizes.len(), 1..4);
    let distribution = |(&size, &processes): (&i64, &i64)| match rng.u8(0..5) {
        0 if processes == 1 => Distribution::None(None),
        0 | 1 => Distribution::Block(None),
        2 => Distribution::Block(Some(size / processes + rng.i64(1..3))),
        3 => Distribution::Cyclic(None),
        _ => Distribution::Cyclic(Some(rng.i64(1..4))),
    };
    let distributions = sizes.iter().zip(&grid).map(distribution).collect();
    let size = grid.iter().product();
    Recipe::Darray { size, rank: rng.i64(0..size), sizes, distributions, grid, order, old }
}
