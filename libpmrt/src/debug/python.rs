//! This thread's Python frames, for the places that `--check` reports.

use std::cell::RefCell;

use pmrt_job::stack::Stack;
use pmrt_stacks::{Images, Owner, Process};

thread_local!(static READER: RefCell<Option<(Process, Images)>> = const { RefCell::new(None) });

pub fn add_python_frames(stack: &mut Stack) {
    if stack.native.iter().any(|frame| Owner::is_python(&frame.object)) {
        let open = || Some((Process::open(std::process::id())?, Images::default()));
        // A thread that is ending has left the interpreter.
        let _ = READER.try_with(|reader| {
            let mut reader = reader.borrow_mut();
            *reader = reader.take().or_else(open);
            reader.iter_mut().for_each(|(process, images)| process.add_python(images, stack));
        });
    }
}
