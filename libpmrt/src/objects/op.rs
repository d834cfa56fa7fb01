//! What the handle of a reduction operator stands for, and how it meets a datatype.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use pmrt_datatype::{Buffer, Operator, Reduction};
use pmrt_mpi::{Error, ErrorClass, Result};

use super::datatype::{Type, TypeHandle};
use super::errhandler::UserState;
use super::{Object, Payload};
use crate::abi::{Face, Kind, Word};
use crate::args::{Arg, FromArg};

pub enum Op {
    Predefined(Operator),
    User(Arc<UserOp>),
}

pub struct UserOp {
    pub function: Function,
    pub face: Face,
    pub commutative: bool,
    /// MPICH's C++ library has the function called through one of its own.
    pub cxx_proxy: OnceLock<CxxProxy>,
    /// Open MPI's C++ bindings give a function of their own, which is passed the user's.
    pub cxx_callback: AtomicUsize,
    /// Whether the function takes the datatype's handle in Fortran.
    pub in_fortran: AtomicBool,
}

pub enum Function {
    Plain { function: PlainFunction, large: bool },
    WithState(FunctionWithState, UserState),
}

/// Takes the addresses of the count and of the datatype. On the little-endian machines that we run
/// on, the address of a word is also that of the same value as an `int`. The last argument is
/// [`UserOp::cxx_callback`], which other functions do not see.
pub type PlainFunction = unsafe extern "C" fn(*mut u8, *mut u8, *mut Word, *mut Word, usize);
/// MPICH's extension takes the count, the datatype and the user's state.
pub type FunctionWithState = unsafe extern "C" fn(*mut u8, *mut u8, Word, Word, usize);
pub type CxxProxy = unsafe extern "C" fn(*mut u8, *mut u8, c_int, c_int, PlainFunction);

// SAFETY: the only payload of its kind.
unsafe impl Payload for Op {
    const KIND: Kind = Kind::Op;
}

impl Op {
    pub(super) fn predefined(name: &str) -> Option<Op> {
        Operator::ALL.iter().find(|operator| operator.name() == name).copied().map(Op::Predefined)
    }
}

impl UserOp {
    /// Sets `right` to `left op right`, in as many calls as the function's count needs.
    fn apply(&self, left: &Buffer, right: &Buffer, datatype: &TypeHandle) {
        let datatype = match self.in_fortran.load(Ordering::Relaxed) {
            true => datatype.word_for_fortran(self.face),
            false => datatype.word(self.face),
        };
        let cxx_callback = self.cxx_callback.load(Ordering::Relaxed);
        let most = match self.function {
            Function::Plain { large: false, .. } => c_int::MAX as usize,
            _ => usize::MAX,
        };
        for first in (0..right.count()).step_by(most) {
            let count = most.min(right.count() - first);
            let [left, right] = [left, right].map(|all| all.elements(first, count).base());
            let (mut count, mut datatype) = (count as Word, datatype);
            // SAFETY: the user gave the function for buffers of this datatype.
            unsafe {
                match (&self.function, self.cxx_proxy.get()) {
                    (Function::WithState(function, state), _) => {
                        function(left, right, count, datatype, state.address);
                    }
                    (Function::Plain { function, .. }, Some(proxy)) => {
                        proxy(left, right, count as c_int, datatype as c_int, *function);
                    }
                    (Function::Plain { function, .. }, None) => {
                        function(left, right, &mut count, &mut datatype, cxx_callback);
                    }
                }
            }
        }
    }
}

impl Arg<'_> {
    /// This operator, ready for buffers of `datatype`.
    #[inline(always)]
    pub fn reduction(self, datatype: Arg<'_>) -> Result<Reduction> {
        let object: &Object<Type> = datatype.get()?;
        match &self.get::<&Object<Op>>()?.value {
            Op::Predefined(Operator::Replace | Operator::NoOp) => {
                Err(self.reject(ErrorClass::Op, "is only for one-sided accumulation"))
            }
            Op::Predefined(operator) => Reduction::predefined(*operator, &object.value.datatype)
                .ok_or_else(|| undefined_on(self, &object.value)),
            Op::User(user) => Ok(user_reduction(user.clone(), TypeHandle::hold(object.handle))),
        }
    }
}

fn user_reduction(user: Arc<UserOp>, datatype: TypeHandle) -> Reduction {
    let commutative = user.commutative;
    let function = move |left: &Buffer, right: &Buffer| user.apply(left, right, &datatype);
    Reduction::user(Arc::new(function), commutative)
}

#[cold]
fn undefined_on(op: Arg<'_>, operand: &Type) -> Error {
    let name =
        operand.datatype.basic().map_or("a datatype of mixed basic types", |basic| basic.name());
    op.reject(ErrorClass::Op, &format!("is not defined on {name}"))
}

/// An operator that one-sided calls can use.
impl FromArg<'_> for Operator {
    #[inline]
    fn from_arg(arg: Arg<'_>) -> Result<Operator> {
        match arg.get::<&Object<Op>>()?.value {
            Op::Predefined(operator) => Ok(operator),
            Op::User(_) => Err(arg.reject(ErrorClass::Op, "is not a predefined operator")),
        }
    }
}
