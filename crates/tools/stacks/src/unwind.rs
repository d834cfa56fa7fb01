//! Walks a native stack by the call frame information that every object carries for exceptions.

use addr2line::gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EvaluationResult, Location, NativeEndian,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
};
use pmrt_job::stack::Frame;

use crate::image::{Image, Images};
use crate::memory::Memory;
use crate::process::Process;
use crate::registers::{PROGRAM_COUNTER, RETURN_ADDRESS, Registers, STACK_POINTER};

/// A recursion takes no more than two of them, however deep it is.
const MOST_FRAMES: usize = 96;
const MOST_STEPS: usize = 2000;

/// Innermost first.
pub fn walk(process: &Process, images: &mut Images, mut registers: Registers) -> Vec<Frame> {
    let (mut frames, mut is_interrupted) = (Vec::new(), true);
    for _ in 0..MOST_STEPS {
        let Some(counter) = registers.get(PROGRAM_COUNTER) else { break };
        // A return address may lie just past its function, and one less is inside the call.
        let place = process.place(images, counter.wrapping_sub((!is_interrupted).into()));
        let caller =
            place.as_ref().and_then(|(frame, image)| step(process, image, frame, &registers));
        let caller = match place {
            None if is_interrupted => Some((after_wild_call(process, registers), false)),
            None => None,
            Some((frame, _)) => {
                if !frames.ends_with(&[frame.clone(), frame.clone()]) {
                    frames.push(frame);
                }
                caller
            }
        };
        let Some(caller) = caller.filter(|_| frames.len() < MOST_FRAMES) else { break };
        (registers, is_interrupted) = caller;
    }
    frames
}

/// The caller's registers, if a call through a bad pointer has only just been made.
fn after_wild_call(process: &Process, mut registers: Registers) -> Registers {
    let (top, mut back) = (registers.get(STACK_POINTER), registers.get(RETURN_ADDRESS));
    if cfg!(target_arch = "x86_64") {
        back = top.and_then(|top| process.word(top));
        registers.set(STACK_POINTER, top.map(|top| top.wrapping_add(8)));
    }
    registers.set(PROGRAM_COUNTER, back);
    registers
}

/// The caller's registers, and whether a signal has interrupted it.
fn step(
    process: &Process,
    image: &Image,
    frame: &Frame,
    registers: &Registers,
) -> Option<(Registers, bool)> {
    let section = |found: &Option<(std::ops::Range<u64>, u64)>| {
        let (range, address) = found.as_ref()?;
        Some((image.bytes().get(range.start as usize..range.end as usize)?, *address))
    };
    let (bytes, address) = section(&image.eh_frame)?;
    let (frames, bases) =
        (EhFrame::new(bytes, NativeEndian), BaseAddresses::default().set_eh_frame(address));
    let entry = match section(&image.eh_frame_hdr) {
        Some((bytes, address)) => {
            let bases = bases.clone().set_eh_frame_hdr(address);
            let index = EhFrameHdr::new(bytes, NativeEndian).parse(&bases, 8).ok()?;
            index.table()?.fde_for_address(&frames, &bases, frame.address, EhFrame::cie_from_offset)
        }
        None => frames.fde_for_address(&bases, frame.address, EhFrame::cie_from_offset),
    };
    let (entry, mut context) = (entry.ok()?, UnwindContext::new());
    let row = entry.unwind_info_for_address(&frames, &bases, &mut context, frame.address).ok()?;

    let evaluate = |expression: &UnwindExpression<usize>, initial: Option<u64>| {
        let mut machine = expression.get(&frames).ok()?.evaluation(entry.cie().encoding());
        machine.set_max_iterations(100);
        initial.into_iter().for_each(|value| machine.set_initial_value(value));
        let mut state = machine.evaluate().ok()?;
        loop {
            let resumed = match state {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, .. } => {
                    machine.resume_with_memory(Value::Generic(process.word(address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    machine.resume_with_register(Value::Generic(registers.get(register)?))
                }
                _ => return None,
            };
            state = resumed.ok()?;
        }
        match machine.as_result().first()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    };
    let base = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            registers.get(*register)?.wrapping_add_signed(*offset)
        }
        CfaRule::Expression(expression) => evaluate(expression, None)?,
    };
    let mut caller = *registers;
    caller.set(STACK_POINTER, Some(base));
    for (register, rule) in row.registers() {
        let value = match rule {
            RegisterRule::SameValue => continue,
            RegisterRule::Offset(offset) => process.word(base.wrapping_add_signed(*offset)),
            RegisterRule::ValOffset(offset) => Some(base.wrapping_add_signed(*offset)),
            RegisterRule::Register(other) => registers.get(*other),
            RegisterRule::Expression(at) => {
                evaluate(at, Some(base)).and_then(|at| process.word(at))
            }
            RegisterRule::ValExpression(value) => evaluate(value, Some(base)),
            _ => None,
        };
        caller.set(*register, value);
    }
    // The outermost frame has no rule for it. Only a leaf may have left it in its register.
    let back = entry.cie().return_address_register();
    let has_caller = row.register(back) != RegisterRule::Undefined
        || caller.get(back) != registers.get(PROGRAM_COUNTER);
    caller.set(PROGRAM_COUNTER, caller.get(back));
    has_caller.then_some((caller, entry.is_signal_trampoline()))
}
