//! What a one-sided call asks for, and how it is cut into pieces that stand alone.
//!
//! A piece is an action, a list of address ranges and packed data. The origin flattens the target's
//! datatype, so whoever performs a piece needs no datatype. A piece never splits a value that an
//! operator works on.

use std::ops::Range;

use pmrt_datatype::{Buffer, Datatype, Kernel, Named, Operator, Reduction};

use crate::{Result, error};

/// The place at the target, in the terms of the call.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub rank: usize,
    pub displacement: isize,
    pub count: usize,
    pub datatype: &'a Datatype,
}

#[derive(Clone, Copy)]
pub enum Operation<'a> {
    Put(&'a Buffer),
    Get(&'a Buffer),
    /// [`Operator::NoOp`] ignores the operand. `result` gets the values from before.
    Accumulate {
        operator: Operator,
        operand: &'a Buffer,
        result: Option<&'a Buffer>,
    },
    CompareAndSwap {
        new: &'a Buffer,
        expected: &'a Buffer,
        result: &'a Buffer,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Write,
    Read,
    Combine {
        operator: Operator,
        named: Named,
        fetch: bool,
    },
    /// The operand is the new value followed by the expected one.
    CompareAndSwap,
}

/// A [`Target`] at its address, in the process that has the memory mapped.
pub(super) struct Region<'a> {
    pub address: usize,
    pub count: usize,
    pub datatype: &'a Datatype,
}

pub(super) struct Piece<'a> {
    pub action: Action,
    pub runs: &'a [Range<usize>],
    pub operand: &'a [u8],
}

/// How large a piece may be.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub bytes: usize,
    pub runs: usize,
}

/// Memory that is addressed by runs, whose lengths add up to that of the packed data.
pub(super) trait Memory {
    fn read(&self, runs: &[Range<usize>], out: &mut [u8]) -> Result<()>;
    fn write(&self, runs: &[Range<usize>], data: &[u8]) -> Result<()>;

    /// Where a run lies in this process, if it does.
    fn place(&self, _run: &Range<usize>) -> Option<*mut u8> {
        None
    }
}

impl Action {
    pub fn fetches(self) -> bool {
        !matches!(self, Action::Write | Action::Combine { fetch: false, .. })
    }

    /// The length of the operand that goes with `bytes` at the target.
    pub fn operand_len(self, bytes: usize) -> usize {
        match self {
            Action::Read | Action::Combine { operator: Operator::NoOp, .. } => 0,
            Action::Write | Action::Combine { .. } => bytes,
            Action::CompareAndSwap => 2 * bytes,
        }
    }
}

impl<'a> Operation<'a> {
    /// Checks the buffers against the target, and returns how many bytes are touched there.
    pub(super) fn check(self, target: &Target<'_>) -> Result<usize> {
        let room = target.count.saturating_mul(target.datatype.size());
        match self {
            Operation::Put(data) => fit("origin", data.len(), "target", room),
            Operation::Get(result) => fit("target", room, "origin", result.len()),
            Operation::Accumulate { operator, operand, result } => {
                check_accumulate(operator, operand, result, target.datatype, room)
            }
            Operation::CompareAndSwap { .. } => match target.datatype.as_named() {
                Some(named) if named.is_comparable() => Ok(room),
                _ => {
                    Err(error!(Type, "only a predefined integer, logical or byte can be compared"))
                }
            },
        }
    }

    pub(crate) fn result(self) -> Option<&'a Buffer> {
        match self {
            Operation::Put(_) => None,
            Operation::Get(result) | Operation::CompareAndSwap { result, .. } => Some(result),
            Operation::Accumulate { result, .. } => result,
        }
    }

    /// Performs the operation on memory of this process. The caller makes it atomic.
    pub(super) fn apply(self, target: &Buffer, len: usize) {
        match self {
            Operation::Put(data) => target.copy_from(data),
            Operation::Get(result) => result.copy_from(target),
            Operation::Accumulate { operator, operand, result } => {
                if let Some(result) = result {
                    result.copy_from(target);
                }
                let reduction = Reduction::predefined(operator, target.datatype());
                match reduction.filter(|_| operator != Operator::NoOp) {
                    Some(reduction) if len == target.len() => {
                        reduction.apply(operand, target, target)
                    }
                    Some(reduction) => apply_to_prefix(&reduction, operand, target),
                    None => {}
                }
            }
            Operation::CompareAndSwap { new, expected, result } => {
                let [mut old, mut wanted] = [[0; WIDEST_COMPARABLE]; 2];
                target.pack(0, &mut old[..len]);
                expected.pack(0, &mut wanted[..len]);
                if old == wanted {
                    target.copy_from(new);
                }
                result.unpack(0, &old[..len]);
            }
        }
    }

    /// Calls `each` with the pieces of the first `len` bytes, and with their packed offsets.
    pub(super) fn for_each_piece(
        self,
        region: &Region<'_>,
        len: usize,
        limits: Limits,
        mut each: impl FnMut(&Piece<'_>, usize) -> Result<()>,
    ) -> Result<()> {
        let named = region.datatype.basic().unwrap_or(Named::Byte);
        let (action, data, width) = match self {
            Operation::Put(data) => (Action::Write, data, 1),
            Operation::Get(result) => (Action::Read, result, 1),
            Operation::Accumulate { operator, operand, result } => (
                Action::Combine { operator, named, fetch: result.is_some() },
                operand,
                named.size(),
            ),
            Operation::CompareAndSwap { new, .. } => (Action::CompareAndSwap, new, len),
        };
        let (mut runs, mut stage, mut offset) = (Vec::new(), Vec::new(), 0);
        while offset < len {
            let bytes =
                region.runs(offset..len.min(offset + limits.bytes), limits.runs, width, &mut runs);
            let operand = match (self, data.contiguous()) {
                _ if action.operand_len(bytes) == 0 => &[],
                (Operation::CompareAndSwap { new, expected, .. }, _) => {
                    stage = [new.to_vec(), expected.to_vec()].concat();
                    &stage[..]
                }
                // SAFETY: the range lies in the buffer, which nobody changes during the call.
                (_, Some(start)) => unsafe { std::slice::from_raw_parts(start.add(offset), bytes) },
                (_, None) => {
                    stage.resize(bytes, 0);
                    data.pack(offset, &mut stage);
                    &stage[..]
                }
            };
            each(&Piece { action, runs: &runs, operand }, offset)?;
            offset += bytes;
        }
        Ok(())
    }
}

const WIDEST_COMPARABLE: usize = 16;

fn fit(source: &str, len: usize, sink: &str, room: usize) -> Result<usize> {
    if len > room {
        return Err(error!(Truncate, "{len} bytes of the {source} do not fit the {sink}'s {room}"));
    }
    Ok(len)
}

fn check_accumulate(
    operator: Operator,
    operand: &Buffer,
    result: Option<&Buffer>,
    datatype: &Datatype,
    room: usize,
) -> Result<usize> {
    if Kernel::for_datatype(operator, datatype).is_none() {
        let values = datatype.basic().map_or("a mixture of types", Named::name);
        return Err(error!(Op, "{} is not defined on {values}", operator.name()));
    }
    if let Some(result) = result {
        fit("target", room, "result", result.len())?;
    }
    if operator == Operator::NoOp {
        return Ok(room);
    }
    if let (Some(ours), Some(theirs)) = (operand.datatype().basic(), datatype.basic())
        && ours.size() != theirs.size()
        && !operand.is_empty()
    {
        return Err(error!(Type, "{} cannot be accumulated on {}", ours.name(), theirs.name()));
    }
    fit("origin", operand.len(), "target", room)
}

/// For an operand that ends within the target.
#[cold]
fn apply_to_prefix(reduction: &Reduction, operand: &Buffer, target: &Buffer) {
    let mut values = vec![0; operand.len()];
    target.pack(0, &mut values);
    // SAFETY: the vector outlives the buffer, and is not touched meanwhile.
    let prefix = unsafe { Buffer::bytes(values.as_mut_ptr(), values.len()) };
    reduction.apply(operand, &prefix, &prefix);
    target.copy_from(&prefix);
}

impl Region<'_> {
    /// # Safety
    /// The region must be memory of this process that is open to one-sided access.
    pub unsafe fn buffer(&self) -> Buffer {
        // SAFETY: the caller's promise.
        unsafe { Buffer::new(self.address as *mut u8, self.count, self.datatype.clone()) }
    }

    pub fn addresses(&self, packed: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        self.datatype.runs(packed).map(|run| {
            let start = self.address.wrapping_add_signed(run.offset);
            start..start.saturating_add(run.len)
        })
    }

    /// Lists as much of `packed` as whole values in `most` runs allow, and returns its length.
    fn runs(
        &self,
        packed: Range<usize>,
        most: usize,
        width: usize,
        runs: &mut Vec<Range<usize>>,
    ) -> usize {
        runs.clear();
        runs.extend(self.addresses(packed.clone()).take(most));
        let listed: usize = runs.iter().map(Range::len).sum();
        let whole = if listed < width { listed } else { listed - listed % width };
        if whole < listed {
            runs.clear();
            runs.extend(self.addresses(packed.start..packed.start + whole));
        }
        whole
    }
}

impl Piece<'_> {
    pub fn len(&self) -> usize {
        self.runs.iter().map(Range::len).sum()
    }

    /// Performs the piece. If it fetches, `old` ends up with the bytes from before.
    pub fn perform(&self, memory: &impl Memory, old: &mut Vec<u8>) -> Result<()> {
        let (runs, operand, len) = (self.runs, self.operand, self.len());
        assert_eq!(operand.len(), self.action.operand_len(len));
        if let Action::Write | Action::Combine { operator: Operator::Replace, fetch: false, .. } =
            self.action
        {
            return memory.write(runs, operand);
        }
        if let Action::Combine { operator, named, fetch: false } = self.action
            && let Some(kernel) =
                Kernel::new(operator, named).filter(|_| operator != Operator::NoOp)
            && runs.iter().all(|run| run.len() % kernel.width() == 0 && memory.place(run).is_some())
        {
            let mut operand = operand.as_ptr();
            for (place, run) in runs.iter().filter_map(|run| Some((memory.place(run)?, run))) {
                // SAFETY: the run has whole values, and the operand is as long as all runs.
                unsafe {
                    kernel.apply(operand, place, place, run.len());
                    operand = operand.add(run.len());
                }
            }
            return Ok(());
        }
        old.resize(len, 0);
        memory.read(runs, old)?;
        match self.action {
            Action::CompareAndSwap if operand[len..] == old[..] => {
                memory.write(runs, &operand[..len])
            }
            Action::Combine { operator, named, .. } if operator != Operator::NoOp => {
                let kernel =
                    Kernel::new(operator, named).filter(|kernel| len % kernel.width() == 0);
                let kernel = kernel.ok_or_else(|| {
                    error!(
                        Op,
                        "{} does not apply to {len} bytes of {}",
                        operator.name(),
                        named.name()
                    )
                })?;
                let mut new = vec![0; len];
                // SAFETY: all three have `len` bytes, which are whole values.
                unsafe { kernel.apply(operand.as_ptr(), old.as_ptr(), new.as_mut_ptr(), len) };
                memory.write(runs, &new)
            }
            _ => Ok(()),
        }
    }
}
