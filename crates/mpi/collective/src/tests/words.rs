//! Vectors of 8-byte words, dense or with gaps, and reductions on them with their naive model.

use std::cell::Cell;
use std::sync::Arc;

use fastrand::Rng;
use pmrt_datatype::{Buffer, Datatype, Named, Operator, Recipe, Reduction};

pub const UNSET: u64 = 0xdead_dead_dead_dead;

pub struct Words {
    cells: Vec<Cell<u64>>,
    stride: usize,
}

impl Words {
    pub fn new(values: &[u64], gaps: bool) -> Words {
        let stride = 1 + usize::from(gaps);
        let cells = vec![Cell::new(UNSET); values.len() * stride + 1];
        cells.iter().step_by(stride).zip(values).for_each(|(cell, &value)| cell.set(value));
        Words { cells, stride }
    }

    pub fn unset(count: usize, gaps: bool) -> Words {
        Words::new(&vec![UNSET; count], gaps)
    }

    pub fn first(&self, count: usize) -> Buffer {
        assert!(count <= self.count());
        let datatype = match self.stride {
            1 => Datatype::named(Named::Double),
            _ => {
                let old = Datatype::named(Named::Double);
                Datatype::new(Recipe::Resized { old, lb: 0, extent: 16 }).unwrap()
            }
        };
        // SAFETY: the cells hold `count` elements, and tests keep them while the buffer is in use.
        unsafe { Buffer::new(self.cells.as_ptr().cast_mut().cast(), count, datatype) }
    }

    pub fn buffer(&self) -> Buffer {
        self.first(self.count())
    }

    /// The words, after checking that nothing was written between or behind them.
    pub fn values(&self) -> Vec<u64> {
        let (last, cells) = self.cells.split_last().unwrap();
        let gaps = cells.chunks(self.stride).flat_map(|element| &element[1..]);
        assert!(gaps.chain([last]).all(|gap| gap.get() == UNSET), "a gap was overwritten");
        cells.iter().step_by(self.stride).map(Cell::get).collect()
    }

    fn count(&self) -> usize {
        (self.cells.len() - 1) / self.stride
    }
}

/// Doubles of such different magnitudes that their sum depends on the order.
pub fn random(count: usize, rng: &mut Rng) -> Vec<u64> {
    (0..count).map(|_| ((rng.f64() - 0.5) * 2f64.powi(rng.i32(-20..20))).to_bits()).collect()
}

/// A reduction with one random operand for each rank.
pub struct Problem {
    pub reduction: Reduction,
    pub operands: Vec<Vec<u64>>,
    pub gaps: bool,
    operator: fn(u64, u64) -> u64,
}

fn add(left: u64, right: u64) -> u64 {
    (f64::from_bits(left) + f64::from_bits(right)).to_bits()
}

/// Neither commutative nor associative, so only one order of evaluation gives the result.
fn scramble(left: u64, right: u64) -> u64 {
    left.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23).wrapping_add(right.wrapping_mul(3))
}

fn scramble_buffers(left: &Buffer, right: &Buffer) {
    for offset in (0..left.len()).step_by(8) {
        let [first, second] = [left, right].map(|operand| {
            let mut word = [0; 8];
            operand.pack(offset, &mut word);
            u64::from_ne_bytes(word)
        });
        right.unpack(offset, &scramble(first, second).to_ne_bytes());
    }
}

impl Problem {
    pub fn new(ranks: usize, count: usize, rng: &mut Rng) -> Problem {
        let sum = Problem::sum(ranks, count, rng);
        if rng.bool() {
            return sum;
        }
        let reduction = Reduction::user(Arc::new(scramble_buffers), false);
        Problem { reduction, gaps: rng.bool(), operator: scramble, ..sum }
    }

    pub fn sum(ranks: usize, count: usize, rng: &mut Rng) -> Problem {
        let operands = (0..ranks).map(|_| random(count, rng)).collect();
        let sum = Reduction::predefined(Operator::Sum, &Datatype::named(Named::Double));
        Problem { reduction: sum.unwrap(), operands, gaps: false, operator: add }
    }

    /// A rank's operand, and room for its result.
    pub fn words(&self, rank: usize) -> (Words, Words) {
        let operand = &self.operands[rank];
        (Words::new(operand, self.gaps), Words::unset(operand.len(), self.gaps))
    }

    pub fn result(&self, ranks: std::ops::Range<usize>) -> Vec<u64> {
        if ranks.len() == 1 {
            return self.operands[ranks.start].clone();
        }
        let middle = ranks.start + ranks.len().next_power_of_two() / 2;
        let (left, right) = (self.result(ranks.start..middle), self.result(middle..ranks.end));
        left.into_iter().zip(right).map(|(left, right)| (self.operator)(left, right)).collect()
    }
}
