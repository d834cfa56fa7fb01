//! Walks a stack with three registers. What the call frame information says about an address is
//! reduced to a [`Rule`] once, and kept.

use addr2line::gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Operation, Register, RegisterRule,
    UnwindContext, UnwindExpression, UnwindSection,
};
use rustc_hash::FxHashMap;

use crate::objects::{self, Segments};
use crate::registers::STACK_POINTER;

const FRAME_POINTER: Register = Register(if cfg!(target_arch = "x86_64") { 6 } else { 29 });
/// Above these bits, aarch64 signs a return address.
const ADDRESS_BITS: usize = if cfg!(target_arch = "x86_64") { !0 } else { (1 << 48) - 1 };
/// Of a deeper stack, the outer frames are lost.
const MOST_FRAMES: usize = 512;
const MOST_RULES: usize = 1 << 15;

/// What a register holds. One that is never needed is never read.
#[derive(Clone, Copy)]
pub enum Held {
    Unknown,
    Value(usize),
    At(usize),
}

#[derive(Clone, Copy)]
pub struct Cursor {
    /// Within an instruction: for a call, one less than its return address.
    pub code: usize,
    pub stack: usize,
    pub frame: Held,
    /// On aarch64, the return address of a leaf.
    pub link: Held,
}

/// From the frame's own stack pointer or frame pointer.
#[derive(Clone, Copy)]
enum Offset {
    Stack(i32),
    Frame(i32),
    /// From the caller's stack pointer.
    Base(i32),
}

#[derive(Clone, Copy)]
struct Rule {
    /// The caller's stack pointer, or in a function that realigns the stack, where that is kept.
    base: Offset,
    is_base_kept: bool,
    /// Where these were saved, if they were.
    frame: Option<Offset>,
    back: Option<Offset>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// At the thread's first frame, or at one that is not wanted.
    Reached,
    Lost,
}

#[derive(Default)]
pub struct Unwinder {
    rules: FxHashMap<usize, Result<Rule, End>>,
}

impl Unwinder {
    /// Appends the code address of each frame from the innermost, up to one that `is_boundary` and
    /// without the thread's first. The outcome depends only on `at` and on what `read` returns.
    pub fn walk(
        &mut self,
        at: &mut Cursor,
        read: &mut impl FnMut(usize) -> Option<usize>,
        is_boundary: &impl Fn(usize) -> bool,
        frames: &mut Vec<usize>,
    ) -> End {
        for _ in 0..MOST_FRAMES {
            if is_boundary(at.code) {
                return End::Reached;
            }
            let rule = self.rule(at.code);
            if matches!(rule, Err(End::Reached)) {
                return End::Reached;
            }
            // A function that calls itself takes one place, however deep it goes.
            if frames.last() != Some(&at.code) {
                frames.push(at.code);
            }
            match rule.ok().and_then(|rule| rule.caller(at, read)) {
                Some(caller) => *at = caller,
                None => break,
            }
        }
        End::Lost
    }

    fn rule(&mut self, code: usize) -> Result<Rule, End> {
        if self.rules.len() == MOST_RULES {
            self.rules.clear();
        }
        let find = || objects::read_around(code, |object| rule_at(object, code as u64));
        *self.rules.entry(code).or_insert_with(|| find().unwrap_or(Err(End::Lost)))
    }
}

impl Held {
    fn get(self, read: &mut impl FnMut(usize) -> Option<usize>) -> Option<usize> {
        match self {
            Held::Unknown => None,
            Held::Value(value) => Some(value),
            Held::At(address) => read(address),
        }
    }
}

impl Offset {
    fn of(register: Register, offset: i64) -> Option<Offset> {
        match register {
            STACK_POINTER => Some(Offset::Stack(offset.try_into().ok()?)),
            FRAME_POINTER => Some(Offset::Frame(offset.try_into().ok()?)),
            _ => None,
        }
    }

    fn address(
        self,
        at: &Cursor,
        base: usize,
        read: &mut impl FnMut(usize) -> Option<usize>,
    ) -> Option<usize> {
        let (from, offset) = match self {
            Offset::Stack(offset) => (at.stack, offset),
            Offset::Frame(offset) => (at.frame.get(read)?, offset),
            Offset::Base(offset) => (base, offset),
        };
        from.checked_add_signed(offset as isize)
    }
}

impl Rule {
    fn caller(self, at: &Cursor, read: &mut impl FnMut(usize) -> Option<usize>) -> Option<Cursor> {
        let mut stack = self.base.address(at, 0, read)?;
        if self.is_base_kept {
            stack = read(stack)?;
        }
        let mut held = |saved: Option<Offset>, otherwise| match saved {
            Some(offset) => offset.address(at, stack, read).map(Held::At),
            None => Some(otherwise),
        };
        let (frame, back) = (held(self.frame, at.frame)?, held(self.back, at.link)?);
        let code = (back.get(read)? & ADDRESS_BITS).checked_sub(1)?;
        (stack >= at.stack).then_some(Cursor { code, stack, frame, link: Held::Unknown })
    }
}

fn rule_at(object: &Segments, code: u64) -> Option<Result<Rule, End>> {
    let index_at = object.frame_index()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index_at as u64);
    let index =
        EhFrameHdr::new(object.bytes_from(index_at)?, NativeEndian).parse(&bases, 8).ok()?;
    let frames_at = index.eh_frame_ptr().direct().ok()?;
    let frames = EhFrame::new(object.bytes_from(frames_at as usize)?, NativeEndian);
    let bases = bases.set_eh_frame(frames_at);
    let entry = index.table()?.fde_for_address(&frames, &bases, code, EhFrame::cie_from_offset);
    let (entry, mut context) = (entry.ok()?, UnwindContext::new());
    let row = entry.unwind_info_for_address(&frames, &bases, &mut context, code).ok()?;

    // The two forms that compilers write: a register plus an offset, and the word that is there.
    let reduce = |expression: &UnwindExpression<usize>| {
        let mut steps = expression.get(&frames).ok()?.operations(entry.cie().encoding());
        let Operation::RegisterOffset { register, offset, .. } = steps.next().ok()?? else {
            return None;
        };
        match (steps.next().ok()?, steps.next().ok()?) {
            (None, _) => Some((Offset::of(register, offset)?, false)),
            (Some(Operation::Deref { .. }), None) => Some((Offset::of(register, offset)?, true)),
            _ => None,
        }
    };
    let saved = |register| match row.register(register) {
        RegisterRule::Offset(offset) => Some(Offset::Base(offset.try_into().ok()?)),
        RegisterRule::Expression(at) => reduce(&at).map(|(offset, _)| offset),
        _ => None,
    };
    let (base, is_base_kept) = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => (Offset::of(*register, *offset)?, false),
        CfaRule::Expression(expression) => reduce(expression)?,
    };
    let back = saved(entry.cie().return_address_register());
    Some(match back {
        _ if entry.is_signal_trampoline() => Err(End::Lost),
        None if cfg!(target_arch = "x86_64") => Err(End::Reached),
        _ => Ok(Rule { base, is_base_kept, frame: saved(FRAME_POINTER), back }),
    })
}
