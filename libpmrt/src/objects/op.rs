//! What the handle of a reduction operator stands for.

use pmrt_datatype::Operator;

use super::Payload;
use crate::abi::Kind;

pub enum Op {
    Predefined(Operator),
}

// SAFETY: the only payload of its kind.
unsafe impl Payload for Op {
    const KIND: Kind = Kind::Op;
}

impl Op {
    pub(super) fn predefined(name: &str) -> Option<Op> {
        Operator::ALL.iter().find(|operator| operator.name() == name).copied().map(Op::Predefined)
    }
}
