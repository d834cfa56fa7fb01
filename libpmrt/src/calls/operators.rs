//! Reduction operators.

use std::mem::transmute;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use super::prelude::*;
use crate::objects::errhandler::UserState;
use crate::objects::op::{CxxProxy, Function, FunctionWithState, Op, PlainFunction, UserOp};

fn create(call: &Call, function: Function, commutative: bool, op: Out) -> Result<()> {
    let user = UserOp {
        function,
        face: call.face,
        commutative,
        cxx_proxy: OnceLock::new(),
        cxx_callback: 0.into(),
        in_fortran: false.into(),
    };
    op.create(Op::User(Arc::new(user)))
}

pub fn op_create(call: &Call, user_fn: Address, commute: bool, op: Out) -> Result<()> {
    // SAFETY: the standard gives the function this type.
    let function = unsafe { transmute::<*mut u8, PlainFunction>(user_fn.non_null()?) };
    create(call, Function::Plain { function, large: call.large }, commute, op)
}

pub fn op_create_x(
    call: &Call,
    user_fn: Address,
    destructor_fn: Address,
    commute: bool,
    extra_state: Address,
    op: Out,
) -> Result<()> {
    // SAFETY: MPICH gives the function this type.
    let function = unsafe { transmute::<*mut u8, FunctionWithState>(user_fn.non_null()?) };
    create(
        call,
        Function::WithState(function, UserState::new(extra_state, destructor_fn)),
        commute,
        op,
    )
}

pub fn op_set_cxx(_: &Call, op: &Object<Op>, proxy: Address) -> Result<()> {
    // SAFETY: MPICH's C++ library gives the function this type.
    let proxy = unsafe { transmute::<*mut u8, CxxProxy>(proxy.non_null()?) };
    if let Op::User(user) = &op.value {
        user.cxx_proxy.get_or_init(|| proxy);
    }
    Ok(())
}

pub fn op_set_cxx_callback(_: &Call, op: &Object<Op>, callback: Address) -> Result<()> {
    if let Op::User(user) = &op.value {
        user.cxx_callback.store(callback.value(), Ordering::Relaxed);
    }
    Ok(())
}

pub fn op_set_fortran(_: &Call, op: &Object<Op>) -> Result<()> {
    if let Op::User(user) = &op.value {
        user.in_fortran.store(true, Ordering::Relaxed);
    }
    Ok(())
}

pub fn op_free(_: &Call, op: InOut) -> Result<()> {
    op.free::<Op>()
}

pub fn op_commutative(_: &Call, op: &Object<Op>, commute: Out) -> Result<()> {
    commute.set(match &op.value {
        Op::Predefined(operator) => operator.commutative(),
        Op::User(user) => user.commutative,
    })
}

pub fn reduce_local(call: &Call, inbuf: Address, inout: Data, op: Arg) -> Result<()> {
    let (left, right): (Buffer, Buffer) = (inout.at(inbuf).get()?, inout.get()?);
    let reduction = op.reduction(inout.datatype)?;
    if left.base() == right.base()
        && !left.is_empty()
        && !call.face.descriptor().reduces_aliased_buffers
    {
        return Err(error!(Buffer, "inbuf and inoutbuf are the same buffer"));
    }
    reduction.apply(&left, &right, &right);
    Ok(())
}
