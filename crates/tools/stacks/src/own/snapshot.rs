//! The stack of a thread at an arbitrary instruction: copied at once, and unwound later.
//!
//! Every read goes through `/proc/self/mem`, so a stale pointer costs a sample and nothing else.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::rules::{Cursor, End, Held};
use super::tracer::Tracer;
use super::tree::{NodeId, Step};
use crate::memory::{Copied, Memory};
use crate::python::{Interpreter, Position};

/// The frames beyond are read when the snapshot is unwound. Outer frames seldom change so soon.
const COPIED_BYTES: usize = 24 << 10;
const MOST_PYTHON_FRAMES: usize = 128;
/// Below the stack pointer, where an epilogue's rule still finds what it has restored.
const RED_ZONE: usize = 128;
/// How far a return address is sought, above a frame that cannot be unwound.
const SOUGHT_WORDS: usize = 512;
const WORD: usize = size_of::<usize>();

pub struct Snapshot {
    cursor: Cursor,
    stack: Box<[u8]>,
    copied: usize,
    python: [Position; MOST_PYTHON_FRAMES],
    python_frames: usize,
}

impl Default for Snapshot {
    fn default() -> Snapshot {
        Snapshot {
            cursor: Cursor { code: 0, stack: 0, frame: Held::Unknown, link: Held::Unknown },
            stack: vec![0; COPIED_BYTES].into(),
            copied: 0,
            python: [Position::default(); MOST_PYTHON_FRAMES],
            python_frames: 0,
        }
    }
}

/// A thread of which snapshots are taken.
pub struct Watched {
    memory: File,
    system_call: Option<File>,
    /// With the thread's state in it.
    python: Option<(Interpreter, u64)>,
}

impl Watched {
    pub fn this_thread() -> Option<Watched> {
        Some(Watched {
            memory: File::open("/proc/self/mem").ok()?,
            system_call: File::open("/proc/thread-self/syscall").ok(),
            python: Interpreter::find().and_then(|it| it.this_thread().map(|state| (it, state))),
        })
    }

    /// For a signal handler on the thread.
    pub fn interrupted(&self, context: &libc::ucontext_t, into: &mut Snapshot) {
        let machine = &context.uc_mcontext;
        #[cfg(target_arch = "x86_64")]
        let ([code, stack, frame], link) = (
            [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP]
                .map(|at| machine.gregs[at as usize] as usize),
            Held::Unknown,
        );
        #[cfg(target_arch = "aarch64")]
        let ([code, stack, frame], link) = (
            [machine.pc, machine.sp, machine.regs[29]].map(|value| value as usize),
            Held::Value(machine.regs[30] as usize),
        );
        self.copy(Cursor { code, stack, frame: Held::Value(frame), link }, into);
    }

    /// For another thread. Returns whether this one was asleep in the kernel, which it is left to be.
    pub fn asleep(&self, into: &mut Snapshot) -> bool {
        let Some((stack, code)) = self.sleeps_at() else { return false };
        self.copy(Cursor { code, stack, frame: Held::Unknown, link: Held::Unknown }, into);
        self.sleeps_at() == Some((stack, code))
    }

    fn sleeps_at(&self) -> Option<(usize, usize)> {
        let mut line = [0; 256];
        let len = self.system_call.as_ref()?.read_at(&mut line, 0).ok()?;
        let words = std::str::from_utf8(&line[..len]).ok()?.split_ascii_whitespace().rev();
        let mut numbers =
            words.map(|word| usize::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let (code, stack) = (numbers.next()??, numbers.next()??);
        Some((stack, code))
    }

    fn copy(&self, cursor: Cursor, into: &mut Snapshot) {
        let start = cursor.stack.saturating_sub(RED_ZONE) as u64;
        into.cursor = cursor;
        into.copied = self.memory.read_at(&mut into.stack, start).unwrap_or(0);
        into.python_frames = self.python.as_ref().map_or(0, |(interpreter, state)| {
            interpreter.note_frames(&self.memory, *state, &mut into.python)
        });
    }
}

impl Tracer {
    pub fn path_of(&mut self, thread: &Watched, snapshot: &Snapshot) -> NodeId {
        let frames = self.native_frames(thread, snapshot);
        let mut steps: Vec<_> = frames.into_iter().map(Step::Native).collect();
        for &position in &snapshot.python[..snapshot.python_frames] {
            let stamp =
                thread.python.as_ref().map_or(0, |(it, _)| it.stamp(&thread.memory, position));
            steps.extend(self.line((position, stamp), |it, at| it.name(&thread.memory, at)));
        }
        steps.dedup();
        self.builder.insert(&steps)
    }

    fn native_frames(&mut self, thread: &Watched, snapshot: &Snapshot) -> Vec<usize> {
        let start = snapshot.cursor.stack.saturating_sub(RED_ZONE) as u64;
        let copy = Copied { start, bytes: &snapshot.stack[..snapshot.copied] };
        let mut read = |address: usize| {
            let word = copy.word(address as u64).or_else(|| thread.memory.word(address as u64));
            word.map(|word| word as usize)
        };
        let is_boundary = |code| self.interpreter.as_ref().is_some_and(|it| it.has_code_at(code));
        let (mut frames, mut lost) = (Vec::new(), snapshot.cursor);
        if self.unwinder.walk(&mut lost, &mut read, &is_boundary, &mut frames) == End::Reached {
            return frames;
        }
        // Assembly and generated code have no rules, and a sleeping thread shows no frame pointer.
        // Then the caller is taken to be the first word from which a walk reaches the end.
        for slot in (0..SOUGHT_WORDS).map(|nth| lost.stack.wrapping_add(nth * WORD)) {
            let Some(back) = copy.word(slot as u64).map(|word| word as usize) else { break };
            if !(1 << 16..1 << 48).contains(&back) || !follows_a_call(&thread.memory, back) {
                continue;
            }
            for frame in [Held::At(slot - WORD), lost.frame] {
                let mut caller = Cursor { code: back - 1, stack: slot + WORD, frame, ..lost };
                let mut outer = Vec::new();
                if self.unwinder.walk(&mut caller, &mut read, &is_boundary, &mut outer)
                    == End::Reached
                {
                    frames.extend(outer);
                    return frames;
                }
            }
        }
        frames
    }
}

fn follows_a_call(memory: &File, address: usize) -> bool {
    let Some(before) = memory.read::<7>(address as u64 - 7) else { return false };
    if cfg!(target_arch = "x86_64") {
        let is_indirect = |pair: &[u8]| pair[0] == 0xff && pair[1] >> 3 & 7 == 2;
        before[2] == 0xe8 || before.windows(2).any(is_indirect)
    } else {
        // BL, and BLR with or without authentication.
        before[6] >> 2 == 0x25 || before[6] >> 1 == 0x6b && before[5] == 0x3f
    }
}
