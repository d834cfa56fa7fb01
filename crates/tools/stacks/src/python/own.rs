//! The interpreter in this process.

use std::ffi::{CStr, c_char, c_int};
use std::fs::File;
use std::mem::transmute;
use std::os::unix::fs::FileExt;

use pmrt_job::stack::PythonFrame;

use super::layout::Layout;
use super::{MOST_FRAMES, Position, Reader};
use crate::memory::{Copied, Memory};
use crate::objects::{self, Object};

/// In every version, the fields of a frame that are read lie within this many bytes.
const FRAME_BYTES: usize = 112;

#[derive(Clone)]
pub(crate) struct Interpreter {
    object: Object,
    layout: Layout,
    is_initialized: extern "C" fn() -> c_int,
    this_threads_state: extern "C" fn() -> u64,
}

/// For the frames of the calling thread, which stand still while it is in native code.
struct Direct;

impl Memory for Direct {
    #[inline(always)]
    fn fill(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        // SAFETY: the address is in a live frame of this thread, or in an object that the frame owns.
        bytes.copy_from_slice(unsafe { std::slice::from_raw_parts(address as _, bytes.len()) });
        Some(())
    }
}

impl Interpreter {
    /// `None` if there is none, or its version's layout is unknown.
    pub fn find() -> Option<Interpreter> {
        let symbol = |name: &CStr| {
            // SAFETY: no precondition. `dlerror` keeps a failure from the program's next call of it.
            let (address, _) =
                unsafe { (libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()), libc::dlerror()) };
            (!address.is_null()).then(|| address.expose_provenance())
        };
        let (runtime, state) = (symbol(c"_PyRuntime")?, symbol(c"PyGILState_GetThisThreadState")?);
        let (version, is_initialized) = (symbol(c"Py_GetVersion")?, symbol(c"Py_IsInitialized")?);
        // SAFETY: these are the signatures, and none of the functions needs the GIL.
        unsafe {
            let version = transmute::<usize, extern "C" fn() -> *const c_char>(version)();
            let minor =
                CStr::from_ptr(version).to_str().ok()?.strip_prefix("3.")?.split('.').next()?;
            Some(Interpreter {
                object: objects::around(state)?,
                layout: Layout::of(minor.parse().ok()?, |nth| {
                    Direct.word(runtime as u64 + 8 * nth)
                })?,
                is_initialized: transmute::<usize, extern "C" fn() -> c_int>(is_initialized),
                this_threads_state: transmute::<usize, extern "C" fn() -> u64>(state),
            })
        }
    }

    pub fn has_code_at(&self, address: usize) -> bool {
        self.object.has_code_at(address)
    }

    /// `None` also once the interpreter shuts down, for then it frees the states of other threads.
    #[inline]
    pub fn this_thread(&self) -> Option<u64> {
        ((self.is_initialized)() != 0).then(|| (self.this_threads_state)()).filter(|&at| at != 0)
    }

    fn reader<'a, M>(&'a self, memory: &'a M) -> Reader<'a, M> {
        Reader { memory, layout: &self.layout }
    }

    /// The calling thread's frames from the innermost, each with its stamp.
    #[inline]
    pub fn each_own_frame(&self, mut each: impl FnMut(Position, u64)) {
        let reader = self.reader(&Direct);
        let innermost = self.this_thread().and_then(|state| reader.innermost(state));
        for frame in reader.list(innermost, self.layout.caller).take(MOST_FRAMES) {
            if let Some(position) = reader.position(frame) {
                each(position, self.stamp(&Direct, position));
            }
        }
    }

    /// Names a frame that [`Interpreter::each_own_frame`] is at.
    pub fn name_own(&self, position: Position) -> Option<PythonFrame> {
        self.name(&Direct, position)
    }

    pub fn name(&self, memory: &impl Memory, position: Position) -> Option<PythonFrame> {
        self.reader(memory).name(position)
    }

    /// Tells a code object from an earlier one at the same address.
    #[inline]
    pub fn stamp(&self, memory: &impl Memory, position: Position) -> u64 {
        let field = |offset| self.reader(memory).field(position.code, offset).unwrap_or(0);
        field(self.layout.line_table) ^ field(self.layout.file).rotate_left(32)
    }

    /// Notes the frames of a thread that may be anywhere, from the innermost, and returns how many.
    /// Safe in a signal handler.
    pub fn note_frames(&self, memory: &File, state: u64, positions: &mut [Position]) -> usize {
        let (mut next, mut count) = (self.reader(memory).innermost(state), 0);
        // Every other frame may be a mark.
        for _ in 0..2 * positions.len() {
            let (Some(start), Some(room)) = (next, positions.get_mut(count)) else { break };
            let mut bytes = [0; FRAME_BYTES];
            let len = memory.read_at(&mut bytes, start).unwrap_or(0);
            let frame = Copied { start, bytes: &bytes[..len] };
            if let Some(position) = self.reader(&frame).position(start) {
                (*room, count) = (position, count + 1);
            }
            next = self.reader(&frame).field(start, self.layout.caller);
        }
        count
    }
}
