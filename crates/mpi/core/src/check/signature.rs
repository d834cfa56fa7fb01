//! A collective call in one word, which its messages carry; and when two calls disagree.

use std::fmt;

use pmrt_datatype::{Buffer, Named, Operator};

use crate::Comm;
use crate::collective::{Blocks, Collective, Operands, Rooted};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// One that makes or ends an object, or works on a file.
    Other = 1,
    /// Any with a root, as a rank beside the root of an intercommunicator sees it.
    Unknown,
    Barrier,
    Bcast,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
    Neighbor,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Exscan,
}

const KINDS: [(Kind, &str); 18] = [
    (Kind::Other, ""),
    (Kind::Unknown, ""),
    (Kind::Barrier, "barrier"),
    (Kind::Bcast, "bcast"),
    (Kind::Gather, "gather"),
    (Kind::Gatherv, "gatherv"),
    (Kind::Scatter, "scatter"),
    (Kind::Scatterv, "scatterv"),
    (Kind::Allgather, "allgather"),
    (Kind::Allgatherv, "allgatherv"),
    (Kind::Alltoall, "alltoall"),
    (Kind::Alltoallv, "alltoallv"),
    (Kind::Neighbor, ""),
    (Kind::Reduce, "reduce"),
    (Kind::Allreduce, "allreduce"),
    (Kind::ReduceScatter, "reduce_scatter"),
    (Kind::Scan, "scan"),
    (Kind::Exscan, "exscan"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

/// From the lowest bit: kind, form, operator, element, root and bytes. A field of 0 says nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Signature(pub u64);

const FORM: u32 = 5;
const OPERATOR: u32 = 7;
const ELEMENT: u32 = 11;
const ROOT: u32 = 18;
const BYTES: u32 = 32;
const USERS_OPERATOR: u64 = 15;

/// How two ranks' calls differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Difference {
    Kind,
    Root,
    Operator,
    /// Of a reduction.
    Count,
    /// Of a reduction.
    Element,
    /// Of data that is only moved, where the bytes arrive as they were sent.
    MovedElement,
}

impl Signature {
    /// That of a message which belongs to no collective call.
    pub const NONE: Signature = Signature(0);
    pub const BARRIER: Signature = Signature(Kind::Barrier as u64);
    pub const OTHER: Signature = Signature(Kind::Other as u64);

    #[inline(always)]
    pub fn of(collective: &Collective, comm: &Comm, form: Form) -> Signature {
        let plain = |kind: Kind| Signature(kind as u64);
        let rooted = |kinds: [Kind; 2], part: &Rooted, even: bool| {
            let signature = plain(kinds[usize::from(!even)]);
            match part {
                Rooted::Root { all, .. } => signature.with_blocks(all).with_root(comm.rank()),
                Rooted::Leaf { root, own } if even => signature.with_data(own).with_root(*root),
                Rooted::Leaf { root, .. } => signature.with_root(*root),
            }
        };
        let among_all = |kinds: [Kind; 2], all: &Blocks| {
            plain(kinds[usize::from(all.is_varying())]).with_blocks(all)
        };
        let signature = match collective {
            Collective::Nothing => plain(Kind::Unknown),
            Collective::Barrier => Signature::BARRIER,
            Collective::Broadcast { data, root } => {
                plain(Kind::Bcast).with_data(data).with_root(root.unwrap_or(comm.rank()))
            }
            Collective::Gather { part, even } => rooted([Kind::Gather, Kind::Gatherv], part, *even),
            Collective::Scatter { part, even } => {
                rooted([Kind::Scatter, Kind::Scatterv], part, *even)
            }
            Collective::Allgather { all, .. } => {
                among_all([Kind::Allgather, Kind::Allgatherv], all)
            }
            Collective::Alltoall { incoming, .. } => {
                among_all([Kind::Alltoall, Kind::Alltoallv], incoming)
            }
            Collective::Reduce { operands, root } => {
                Signature::reduction(Kind::Reduce, operands).with_root(root.unwrap_or(comm.rank()))
            }
            Collective::Allreduce(operands) => Signature::reduction(Kind::Allreduce, operands),
            Collective::ReduceScatter { operands, .. } => {
                Signature::reduction(Kind::ReduceScatter, operands)
            }
            Collective::Scan(operands) => Signature::reduction(Kind::Scan, operands),
            Collective::Exscan(operands) => Signature::reduction(Kind::Exscan, operands),
            Collective::Neighbours { .. } => plain(Kind::Neighbor),
        };
        // The two groups of an intercommunicator name the root differently, and may differ in data.
        let kept = if comm.is_inter() { (1 << ELEMENT) - 1 } else { u64::MAX };
        Signature(signature.0 & kept | (form as u64) << FORM)
    }

    #[inline(always)]
    pub fn reduction(kind: Kind, Operands { reduction, mine, .. }: &Operands) -> Signature {
        let operator = reduction.operator().map_or(USERS_OPERATOR, |it| it as u64 + 1);
        Signature(kind as u64 | operator << OPERATOR).with_data(mine)
    }

    #[inline(always)]
    fn with_data(self, data: &Buffer) -> Signature {
        self.with_items(data, data.len())
    }

    #[inline(always)]
    fn with_blocks(self, blocks: &Blocks) -> Signature {
        match blocks {
            Blocks::Even { all, count } => self.with_items(all, count * all.datatype().size()),
            _ => self,
        }
    }

    #[inline(always)]
    fn with_items(self, like: &Buffer, bytes: usize) -> Signature {
        let element = like.datatype().basic().map_or(0, |named| named as u64 + 1);
        Signature(self.0 | element << ELEMENT | (bytes as u64 + 1).min(u32::MAX.into()) << BYTES)
    }

    #[inline(always)]
    fn with_root(self, root: usize) -> Signature {
        Signature(self.0 | (root as u64 + 1).min((1 << (BYTES - ROOT)) - 1) << ROOT)
    }

    fn field(self, from: u32, to: u32) -> Option<usize> {
        ((self.0 >> from & ((1 << (to - from)) - 1)) as usize).checked_sub(1)
    }

    fn entry(self) -> (Kind, &'static str) {
        *self.field(0, FORM).and_then(|at| KINDS.get(at)).unwrap_or(&KINDS[0])
    }

    pub fn kind(self) -> Kind {
        self.entry().0
    }

    fn form(self) -> u64 {
        self.0 >> FORM & 3
    }

    /// `None` for a user's too.
    fn operator(self) -> Option<Operator> {
        Operator::ALL.get(self.field(OPERATOR, ELEMENT)?).copied()
    }

    fn element(self) -> Option<Named> {
        Named::ALL.get(self.field(ELEMENT, ROOT)?).copied()
    }

    fn bytes(self) -> Option<usize> {
        self.field(BYTES, u64::BITS)
    }

    pub fn is_reduction(self) -> bool {
        self.field(OPERATOR, ELEMENT).is_some()
    }

    #[inline(always)]
    pub fn has_root(self) -> bool {
        self.field(ROOT, BYTES).is_some()
    }

    /// Whether its receivers say exactly how much they will get.
    pub fn fills_its_buffers(self) -> bool {
        use Kind::*;
        matches!(
            self.kind(),
            Bcast | Gather | Gatherv | Scatter | Scatterv | Allgather | Allgatherv
        )
    }

    /// Unless `is_strict`, what cannot change a result is let pass.
    pub fn difference(self, other: Signature, is_strict: bool) -> Option<Difference> {
        let both = [self, other];
        if both.iter().any(|it| it.kind() == Kind::Unknown) {
            return None;
        }
        if (self.kind(), self.form()) != (other.kind(), other.form()) {
            return Some(Difference::Kind);
        }
        if both.iter().all(|it| it.bytes() == Some(0)) && !is_strict {
            return None;
        }
        if self.field(ROOT, BYTES) != other.field(ROOT, BYTES) {
            return Some(Difference::Root);
        }
        let elements = self.element().zip(other.element()).filter(|_| self.bytes() != Some(0));
        if !self.is_reduction() {
            let clashes = |(one, other)| !is_strict && !moves_alike(one, other);
            return elements.is_some_and(clashes).then_some(Difference::MovedElement);
        }
        let operators = both.map(Signature::operator);
        if operators[0] != operators[1] && (is_strict || !operators.contains(&None)) {
            return Some(Difference::Operator);
        }
        let alike = |(one, other): (Named, Named)| match operators[0].zip(operators[1]) {
            _ if one.representative() == other.representative() => true,
            _ if is_strict => false,
            None | Some((Operator::Band | Operator::Bor | Operator::Bxor, _)) => true,
            Some((Operator::Max | Operator::Min, _)) => false,
            // These give the same bits with a sign and without.
            Some(_) => one.is_integral() && other.is_integral() && one.size() == other.size(),
        };
        match elements {
            Some(elements) if !alike(elements) => Some(Difference::Element),
            _ => (self.bytes() != other.bytes()).then_some(Difference::Count),
        }
    }
}

/// Programs pass any data as characters, and complex numbers as twice as many reals.
fn moves_alike(one: Named, other: Named) -> bool {
    let plain = |named: Named| named.complex_part().unwrap_or(named).representative();
    [one, other].iter().any(|named| named.size() == 1 || named.pair().is_some())
        || plain(one) == plain(other)
        || one.is_integral() && other.is_integral() && one.size() == other.size()
}

impl fmt::Display for Signature {
    /// `MPI_Ireduce of 3 MPI_INT with MPI_SUM, root 0`.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.entry(), self.form()) {
            ((Kind::Neighbor, _), _) => out.write_str("a neighbourhood collective")?,
            ((_, ""), _) => out.write_str("a collective call that makes or ends an object")?,
            ((_, name), 1) => write!(out, "MPI_I{name}")?,
            ((_, name), form) => {
                let suffix = if form == 0 { "" } else { "_init" };
                write!(out, "MPI_{}{}{suffix}", name[..1].to_uppercase(), &name[1..])?;
            }
        }
        match (self.bytes(), self.element().filter(|named| named.size() > 0)) {
            (Some(bytes), _) if bytes + 1 == u32::MAX as usize => {
                out.write_str(" of 4 GiB or more")?
            }
            (Some(bytes), Some(named)) => {
                write!(out, " of {} {}", bytes / named.size(), named.name())?;
            }
            (Some(bytes), None) => write!(out, " of {bytes} bytes")?,
            (None, _) => {}
        }
        if self.is_reduction() {
            write!(out, " with {}", self.operator().map_or("its own operator", Operator::name))?;
        }
        self.field(ROOT, BYTES).map_or(Ok(()), |root| write!(out, ", root {root}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Named::*;

    fn signature(kind: Kind, operator: Option<Operator>, count: usize, named: Named) -> Signature {
        // SAFETY: only its length and its type are looked at.
        let data = unsafe { Buffer::new(std::ptr::dangling_mut(), count, named.into()) };
        let operator = operator.map_or(0, |operator| operator as u64 + 1);
        Signature(kind as u64 | operator << OPERATOR).with_data(&data)
    }

    #[test]
    fn every_field_has_room_and_reads_back() {
        assert!(KINDS.iter().enumerate().all(|(at, entry)| entry.0 as usize == at + 1));
        for (&named, &operator) in
            Named::ALL.iter().filter(|named| named.size() > 0).zip(Operator::ALL.iter().cycle())
        {
            let made = signature(Kind::Exscan, Some(operator), 3, named).with_root(4095);
            assert_eq!(
                (made.kind(), made.operator(), made.element(), made.bytes()),
                (Kind::Exscan, Some(operator), Some(named), Some(3 * named.size()))
            );
        }
        let reduce = signature(Kind::Reduce, Some(Operator::Sum), 3, Int).with_root(0);
        assert_eq!(reduce.to_string(), "MPI_Reduce of 3 MPI_INT with MPI_SUM, root 0");
    }

    #[test]
    fn only_what_can_change_a_result_is_a_difference_by_default() {
        use {Difference as D, Operator::*};
        for (operator, one, other, by_default, strictly) in [
            (Some(Sum), (2, Int), (2, Integer), None, None),
            (Some(Sum), (2, Int), (2, Unsigned), None, Some(D::Element)),
            (Some(Max), (2, Int), (2, Unsigned), Some(D::Element), Some(D::Element)),
            (Some(Bor), (2, Int), (8, Byte), None, Some(D::Element)),
            (Some(Sum), (2, Int), (2, Float), Some(D::Element), Some(D::Element)),
            (Some(Sum), (0, Int), (0, Float), None, None),
            (Some(Sum), (0, Int), (1, Int), Some(D::Count), Some(D::Count)),
            (None, (2, Int), (8, Byte), None, None),
            (None, (2, Double), (1, DoubleComplex), None, None),
            (None, (2, Int), (2, Float), Some(D::MovedElement), None),
        ] {
            let kind = if operator.is_some() { Kind::Allreduce } else { Kind::Bcast };
            let [one, other] = [one, other].map(|(n, named)| signature(kind, operator, n, named));
            let found = [false, true].map(|is_strict| one.difference(other, is_strict));
            assert_eq!(found, [by_default, strictly], "{one} against {other}");
        }
    }
}
