//! Reductions: an operator applied item by item to typed memory.
//!
//! The result is always `left op right`, where MPI's `invec` is on the left and its `inoutvec`,
//! or the target of an accumulation, on the right.

mod kernel;
mod number;

use std::mem::MaybeUninit;
use std::sync::Arc;

pub use kernel::Kernel;

use crate::{Buffer, Datatype, Scratch};

/// A predefined operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Operator {
    Max,
    Min,
    Sum,
    Prod,
    Land,
    Band,
    Lor,
    Bor,
    Lxor,
    Bxor,
    Minloc,
    Maxloc,
    /// The left operand.
    Replace,
    /// The right operand.
    NoOp,
}

impl Operator {
    /// Every operator, each at the index `operator as usize`.
    pub const ALL: &[Operator] = {
        use Operator::*;
        &[Max, Min, Sum, Prod, Land, Band, Lor, Bor, Lxor, Bxor, Minloc, Maxloc, Replace, NoOp]
    };

    /// The name of the operator's constant in C.
    pub const fn name(self) -> &'static str {
        match self {
            Operator::Max => "MPI_MAX",
            Operator::Min => "MPI_MIN",
            Operator::Sum => "MPI_SUM",
            Operator::Prod => "MPI_PROD",
            Operator::Land => "MPI_LAND",
            Operator::Band => "MPI_BAND",
            Operator::Lor => "MPI_LOR",
            Operator::Bor => "MPI_BOR",
            Operator::Lxor => "MPI_LXOR",
            Operator::Bxor => "MPI_BXOR",
            Operator::Minloc => "MPI_MINLOC",
            Operator::Maxloc => "MPI_MAXLOC",
            Operator::Replace => "MPI_REPLACE",
            Operator::NoOp => "MPI_NO_OP",
        }
    }

    pub const fn commutative(self) -> bool {
        !matches!(self, Operator::Replace | Operator::NoOp)
    }
}

/// A user's operator: called with `(left, right)`, it leaves the result in `right`.
pub type UserFunction = Arc<dyn Fn(&Buffer, &Buffer) + Send + Sync>;

/// An operator that is ready for buffers of one datatype.
#[derive(Clone)]
pub struct Reduction {
    method: Method,
    commutative: bool,
}

#[derive(Clone)]
enum Method {
    Predefined { kernel: Kernel, gapless: bool, operator: Operator },
    User(UserFunction),
}

impl Reduction {
    /// `None` unless all the data of `datatype` has one predefined type that `operator` takes.
    #[inline(always)]
    pub fn predefined(operator: Operator, datatype: &Datatype) -> Option<Reduction> {
        let kernel = Kernel::for_datatype(operator, datatype)?;
        let method = Method::Predefined { kernel, gapless: datatype.is_gapless(), operator };
        Some(Reduction { method, commutative: operator.commutative() })
    }

    pub fn user(function: UserFunction, commutative: bool) -> Reduction {
        Reduction { method: Method::User(function), commutative }
    }

    #[inline]
    pub fn commutative(&self) -> bool {
        self.commutative
    }

    /// `None` for a user's.
    #[inline]
    pub fn operator(&self) -> Option<Operator> {
        match self.method {
            Method::Predefined { operator, .. } => Some(operator),
            Method::User(_) => None,
        }
    }

    /// The kernel of a predefined operator on a gapless type.
    #[inline]
    pub fn kernel(&self) -> Option<Kernel> {
        match self.method {
            Method::Predefined { kernel, gapless: true, .. } => Some(kernel),
            _ => None,
        }
    }

    /// Sets `out` to `left op right`. `out` is one of the operands or overlaps neither.
    /// A predefined operator also takes buffers whose layouts differ.
    #[inline]
    pub fn apply(&self, left: &Buffer, right: &Buffer, out: &Buffer) {
        assert!(left.len() >= out.len() && right.len() >= out.len(), "an operand is too short");
        match &self.method {
            Method::Predefined { kernel, .. } => {
                match (left.contiguous(), right.contiguous(), out.contiguous()) {
                    // SAFETY: all three are valid for at least `out.len()` bytes.
                    (Some(l), Some(r), Some(o)) => unsafe { kernel.apply(l, r, o, out.len()) },
                    _ => apply_staged(*kernel, left, right, out),
                }
            }
            Method::User(function) => apply_user(function, left, right, out),
        }
    }
}

fn apply_staged(kernel: Kernel, left: &Buffer, right: &Buffer, out: &Buffer) {
    const STAGE: usize = 4096;
    let mut stages = [MaybeUninit::<[u8; STAGE]>::uninit(); 2];
    let [l, r] = stages.each_mut().map(|stage| stage.as_mut_ptr().cast::<u8>());
    let step = STAGE - STAGE % kernel.width();
    for offset in (0..out.len()).step_by(step) {
        let len = step.min(out.len() - offset);
        // SAFETY: each stage has room for `len` bytes, and is written before it is read.
        unsafe {
            left.pack_raw(offset, l, len);
            right.pack_raw(offset, r, len);
            kernel.apply(l, r, r, len);
            out.unpack_raw(offset, r, len);
        }
    }
}

fn apply_user(function: &UserFunction, left: &Buffer, right: &Buffer, out: &Buffer) {
    if out.count() == 0 {
        return;
    }
    if out.base() == right.base() {
        function(left, out);
    } else if out.base() == left.base() {
        let scratch = Scratch::new(out.count(), out.datatype());
        // SAFETY: the scratch outlives this block's uses of it.
        let result = unsafe { scratch.buffer() };
        result.copy_from(right);
        function(left, &result);
        out.copy_from(&result);
    } else {
        out.copy_from(right);
        function(left, out);
    }
}
