//! Where each version of CPython keeps what a stack needs, in a 64-bit build with the GIL. The numbers
//! are what `offsetof` gives with that version's headers.

use super::lines;

pub const NEXT_THREAD: u64 = 8;
/// Of a `str` or `bytes`.
pub const LENGTH: u64 = 16;
pub const STRING_STATE: u64 = 32;
pub const BYTES_DATA: u64 = 32;
/// Frames with this owner or a later one only mark a call from C.
pub const OWNED_BY_C: u8 = 3;

#[derive(Clone)]
pub struct Layout {
    /// In `_PyRuntime`.
    pub interpreters: u64,
    /// In an interpreter's state.
    pub next_interpreter: u64,
    pub threads: u64,
    /// In a thread's state: its `pthread_t`, and the pointers that lead to its innermost frame.
    pub thread_handle: u64,
    pub current_frame: &'static [u64],
    /// In a frame. The instruction is a pointer into the bytecode, or else an index in these units.
    pub caller: u64,
    pub code: u64,
    pub owner: Option<u64>,
    pub instruction: u64,
    pub instruction_unit: u64,
    /// In a code object. The function's name follows the file's.
    pub file: u64,
    pub first_line: u64,
    pub line_table: u64,
    pub bytecode: Option<u64>,
    pub decode: fn(&[u8], u64) -> i64,
    /// In a `str`.
    pub ascii_data: u64,
    pub wide_data: u64,
}

const V3_9: Layout = Layout {
    interpreters: 32,
    next_interpreter: 0,
    threads: 8,
    thread_handle: 176,
    current_frame: &[24],
    caller: 24,
    code: 32,
    owner: None,
    instruction: 104,
    instruction_unit: 1,
    file: 104,
    first_line: 40,
    line_table: 120,
    bytecode: None,
    decode: lines::by_starts,
    ascii_data: 48,
    wide_data: 72,
};
const V3_10: Layout =
    Layout { instruction: 96, instruction_unit: 2, decode: lines::by_lengths, ..V3_9 };
const V3_11: Layout = Layout {
    interpreters: 40,
    threads: 16,
    thread_handle: 152,
    current_frame: &[56, 8],
    caller: 48,
    owner: Some(69),
    instruction: 56,
    file: 112,
    first_line: 72,
    line_table: 136,
    bytecode: Some(184),
    decode: lines::by_locations,
    ..V3_10
};
const V3_12: Layout = Layout {
    threads: 72,
    thread_handle: 136,
    current_frame: &[56, 0],
    caller: 8,
    code: 0,
    owner: Some(70),
    first_line: 68,
    bytecode: Some(192),
    ascii_data: 40,
    wide_data: 56,
    ..V3_11
};
const V3_13: Layout =
    Layout { thread_handle: 152, current_frame: &[72], bytecode: Some(200), ..V3_12 };
const V3_14: Layout = Layout { owner: Some(74), bytecode: Some(208), ..V3_13 };

impl Layout {
    /// `published` reads the words of `_Py_DebugOffsets`, with which `_PyRuntime` starts from 3.13 on.
    pub fn of(minor: u8, published: impl Fn(u64) -> Option<u64>) -> Option<Layout> {
        let known = [V3_9, V3_10, V3_11, V3_12, V3_13, V3_14];
        let layout = known.into_iter().nth(minor.checked_sub(9)?.into())?;
        if minor < 13 {
            return Some(layout);
        }
        let [is_free_threaded, interpreters, next_interpreter, threads] =
            [published(2)?, published(5)?, published(8)?, published(9)?];
        (is_free_threaded == 0).then_some(Layout {
            interpreters,
            next_interpreter,
            threads,
            ..layout
        })
    }
}
