//! The Python frames of a thread, read out of the memory of CPython 3.9 to 3.14.
//!
//! The interpreter is not asked and may be running, so any pointer may be stale. Every walk is bounded.

mod layout;
mod lines;
mod own;

use pmrt_job::stack::PythonFrame;

use crate::image::Images;
use crate::memory::Memory;
use crate::owner::{Owner, file_name};
use crate::process::Process;
use layout::Layout;
pub(crate) use own::Interpreter;

const MOST_FRAMES: usize = 1000;
const MOST_THREADS: usize = 4096;
const LONGEST_TEXT: u64 = 1024;
const LONGEST_TABLE: u64 = 1 << 22;
/// Where glibc keeps the kernel's id in what a `pthread_t` points to.
const THREAD_ID: u64 = if cfg!(target_arch = "x86_64") { 720 } else { 208 };

/// Innermost first.
pub fn frames(process: &Process, images: &mut Images, thread: u32) -> Option<Vec<PythonFrame>> {
    let (runtime, path) = process.variable(images, "_PyRuntime", Owner::is_python)?;
    let minor = match process.variable(images, "Py_Version", Owner::is_python) {
        Some((version, _)) => (process.word(version)? >> 16) as u8,
        None => {
            let version = file_name(path).split_once("python3.")?.1;
            version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?
        }
    };
    let layout = &Layout::of(minor, |nth| process.word(runtime + 8 * nth))?;
    let reader = Reader { memory: process, layout };
    let list = |first, link| reader.list(first, link);
    let is_it = |&state: &u64| {
        let id = reader.field(state, layout.thread_handle).and_then(|it| reader.int(it, THREAD_ID));
        id == Some(thread as i32)
    };
    let states = list(reader.field(runtime, layout.interpreters), layout.next_interpreter)
        .flat_map(|interpreter| {
            list(reader.field(interpreter, layout.threads), layout::NEXT_THREAD)
        });
    let innermost = states.take(MOST_THREADS).filter(is_it).find_map(|at| reader.innermost(at));
    let frames = list(innermost, layout.caller).take(MOST_FRAMES);
    Some(frames.filter_map(|frame| reader.name(reader.position(frame)?)).collect())
}

/// Where a frame is, before it has a name.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Position {
    code: u64,
    /// Of the instruction, in bytes.
    offset: u64,
}

struct Reader<'a, M> {
    memory: &'a M,
    layout: &'a Layout,
}

impl<M: Memory> Reader<'_, M> {
    /// `None` for a null pointer too.
    fn field(&self, object: u64, offset: u64) -> Option<u64> {
        self.memory.word(object.checked_add(offset)?).filter(|&word| word != 0)
    }

    fn int(&self, object: u64, offset: u64) -> Option<i32> {
        self.memory.read(object.checked_add(offset)?).map(i32::from_ne_bytes)
    }

    fn list(&self, first: Option<u64>, link: u64) -> impl Iterator<Item = u64> {
        std::iter::successors(first, move |&at| self.field(at, link)).take(MOST_THREADS)
    }

    fn innermost(&self, thread_state: u64) -> Option<u64> {
        self.layout
            .current_frame
            .iter()
            .try_fold(thread_state, |at, &offset| self.field(at, offset))
    }

    /// `None` for a frame that only marks a call from C.
    #[inline]
    fn position(&self, frame: u64) -> Option<Position> {
        let layout = self.layout;
        if let Some(owner) = layout.owner
            && self.memory.read::<1>(frame.checked_add(owner)?)?[0] >= layout::OWNED_BY_C
        {
            return None;
        }
        // From 3.14 on, the low bits say how the reference is counted.
        let code = self.field(frame, layout.code)? & !3;
        let offset = match layout.bytecode {
            Some(start) => {
                let pointer = self.field(frame, layout.instruction)?;
                pointer.saturating_sub(code.checked_add(start)?)
            }
            None => self.int(frame, layout.instruction)?.max(0) as u64 * layout.instruction_unit,
        };
        Some(Position { code, offset })
    }

    fn name(&self, Position { code, offset }: Position) -> Option<PythonFrame> {
        let layout = self.layout;
        let table = self.field(code, layout.line_table)?;
        let len = self.field(table, layout::LENGTH).unwrap_or(0).min(LONGEST_TABLE);
        let table = self.memory.bytes(table.checked_add(layout::BYTES_DATA)?, len as usize)?;
        let first = i64::from(self.int(code, layout.first_line)?);
        Some(PythonFrame {
            file: self.text(self.field(code, layout.file)?)?,
            function: self.text(self.field(code, layout.file + 8)?)?,
            line: u32::try_from(first + (layout.decode)(&table, offset)).ok()?,
        })
    }

    fn text(&self, string: u64) -> Option<String> {
        let [state] = self.memory.read(string.checked_add(layout::STRING_STATE)?)?;
        let (width, is_ascii) = (usize::from(state >> 2 & 7), state & 64 != 0);
        let len = self.field(string, layout::LENGTH)?.min(LONGEST_TEXT) as usize;
        let start = if is_ascii { self.layout.ascii_data } else { self.layout.wide_data };
        let bytes = self.memory.bytes(string.checked_add(start)?, len * width)?;
        let character = |unit: &[u8]| {
            let code = unit.iter().rev().fold(0, |code, &byte| code << 8 | u32::from(byte));
            char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        [1, 2, 4].contains(&width).then(|| bytes.chunks(width).map(character).collect())
    }
}
