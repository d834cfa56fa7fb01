//! Finds the path of a call without unwinding, if the same path has been seen.
//!
//! A walk depends only on the words that it reads from the stack. They are kept as [`Probe`]s, and a
//! later call from the same place and depth compares them, which needs no load to wait for another.
//! Where one differs, its value selects the trail on which to go on. So the answer is exact.
//! The latest path from each place is tried first, as one list.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::mem::MaybeUninit;
use std::ops::Range;

use pmrt_job::stack::PythonFrame;
use rustc_hash::{FxHashMap, FxHasher};

use super::rules::{Cursor, Held, Unwinder};
use super::tree::{Builder, CallTree, NodeId, Step};
use crate::python::{Interpreter, Position};

/// What is remembered is dropped when it has grown to these sizes, and is learnt again.
const MOST_PROBES: usize = 1 << 20;
const MOST_ENTRIES: usize = 1 << 17;
const LATEST: usize = 512;

/// A call, as the called function finds it.
pub struct Caller<'a> {
    pub return_address: usize,
    /// The stack pointer before the call.
    pub stack: usize,
    /// The frame pointer, saved at a fixed distance from `stack`.
    pub frame: &'a usize,
}

#[derive(Clone, Copy, Default)]
pub struct Traced {
    pub node: NodeId,
    /// The same, unless the path has been cut: then its [`Step::Elided`].
    pub known: NodeId,
    /// An index into [`CallTree::sites`]. It is right also if the path has been cut.
    pub site: u32,
}

#[derive(Clone, Copy)]
struct Probe {
    address: usize,
    value: usize,
}

impl Probe {
    /// # Safety
    /// A walk of this thread's stack would read the word now.
    #[inline]
    unsafe fn read(&self) -> usize {
        // SAFETY: the caller's promise.
        unsafe { (self.address as *const usize).read_volatile() }
    }
}

/// A return address, a stack pointer and a mark.
type Start = (usize, usize, u32);

/// A trail with all the probes that lead to its end.
#[derive(Default)]
struct Latest {
    start: Start,
    probes: Vec<Probe>,
    trail: Trail,
}

#[derive(Clone, Copy, Default)]
struct Trail {
    first_probe: u32,
    end_probe: u32,
    /// Of the native frames alone.
    traced: Traced,
    /// The interpreter has called them.
    is_scripted: bool,
}

/// Where a call has left the known trails: at which probe, and with which value.
type Fork = (u32, usize);

pub struct Tracer {
    pub(super) unwinder: Unwinder,
    pub(super) builder: Builder,
    pub(super) interpreter: Option<Interpreter>,
    is_layer: fn(usize) -> bool,
    probes: Vec<Probe>,
    latest: Box<[Latest; LATEST]>,
    starts: FxHashMap<Start, Trail>,
    forks: FxHashMap<Fork, Trail>,
    /// By a digest of the native path and the Python frames.
    scripted: FxHashMap<u64, Traced>,
    lines: FxHashMap<(Position, u64), Option<Step>>,
}

impl Tracer {
    /// Code that `is_layer` only passes calls on, and is no call's site.
    pub fn new(is_layer: fn(usize) -> bool) -> Tracer {
        let (unwinder, builder, probes, starts, forks, scripted, lines) = Default::default();
        let (interpreter, latest) =
            (Interpreter::find(), Box::new(std::array::from_fn(|_| Latest::default())));
        Tracer {
            unwinder,
            builder,
            interpreter,
            is_layer,
            probes,
            latest,
            starts,
            forks,
            scripted,
            lines,
        }
    }

    pub fn tree(&self) -> &CallTree {
        &self.builder.tree
    }

    /// The path of a call, with `mark` as its last step.
    ///
    /// # Safety
    /// The calling thread is within that call.
    #[inline]
    pub unsafe fn trace(&mut self, caller: &Caller, mark: u32) -> Traced {
        let start = (caller.return_address, caller.stack, mark);
        let slot = (start.0 ^ start.1 >> 4) % LATEST;
        let latest = &self.latest[slot];
        // SAFETY: the start and all earlier probes have matched.
        let matches = |probe: &Probe| unsafe { probe.read() } == probe.value;
        if latest.start != start || !latest.probes.iter().all(matches) {
            // SAFETY: the caller's promise.
            unsafe { self.replace_latest(slot, caller, start) };
        }
        let trail = self.latest[slot].trail;
        if trail.is_scripted { self.below_script(trail.traced) } else { trail.traced }
    }

    /// # Safety
    /// As for [`Tracer::trace`].
    #[inline(never)]
    unsafe fn replace_latest(&mut self, slot: usize, caller: &Caller, start: Start) {
        let mut passed = std::mem::take(&mut self.latest[slot]).probes;
        passed.clear();
        // SAFETY: the caller's promise.
        let trail = match unsafe { self.follow(start, &mut passed) } {
            Ok(trail) => trail,
            Err(fork) => self.learn(caller, start, fork, &mut passed),
        };
        self.latest[slot] = Latest { start, probes: passed, trail };
    }

    /// Adds the probes on its way to `passed`, with the values that they have now.
    ///
    /// # Safety
    /// As for [`Tracer::trace`].
    unsafe fn follow(&self, start: Start, passed: &mut Vec<Probe>) -> Result<Trail, Option<Fork>> {
        let mut trail = *self.starts.get(&start).ok_or(None)?;
        'trails: loop {
            for at in trail.first_probe..trail.end_probe {
                let probe = self.probes[at as usize];
                // SAFETY: the start and all earlier probes have matched.
                let value = unsafe { probe.read() };
                passed.push(Probe { value, ..probe });
                if value != probe.value {
                    trail = *self.forks.get(&(at, value)).ok_or(Some((at, value)))?;
                    continue 'trails;
                }
            }
            return Ok(trail);
        }
    }

    /// Unwinds, and leaves all that it has read in `probes`, which held those up to the fork.
    #[cold]
    fn learn(
        &mut self,
        caller: &Caller,
        start: Start,
        mut fork: Option<Fork>,
        probes: &mut Vec<Probe>,
    ) -> Trail {
        if self.probes.len() > MOST_PROBES || self.starts.len() + self.forks.len() > MOST_ENTRIES {
            self.probes.clear();
            self.starts.clear();
            self.forks.clear();
            fork = None;
        }
        let saved_frame = std::ptr::from_ref(caller.frame).expose_provenance();
        let readable = saved_frame..top_of_stack(caller.stack).unwrap_or(0);
        let (shared, mark) = (fork.map_or(0, |_| probes.len()), start.2);
        probes.clear();
        let mut read = |address: usize| {
            let is_valid =
                readable.contains(&address) && address.is_multiple_of(size_of::<usize>());
            // SAFETY: the word is in the part of this thread's stack that is in use.
            let value = is_valid.then(|| unsafe { (address as *const usize).read_volatile() })?;
            probes.push(Probe { address, value });
            Some(value)
        };
        let (code, frame) = (caller.return_address.wrapping_sub(1), Held::At(saved_frame));
        let mut cursor = Cursor { code, stack: caller.stack, frame, link: Held::Unknown };
        let is_interpreter =
            |code| self.interpreter.as_ref().is_some_and(|it| it.has_code_at(code));
        let mut frames = Vec::new();
        self.unwinder.walk(&mut cursor, &mut read, &is_interpreter, &mut frames);
        let is_scripted = is_interpreter(cursor.code);
        let caller_at = frames.iter().copied().find(|&address| !(self.is_layer)(address));
        let site = self.builder.site((mark, caller_at.map(Step::Native)));
        let steps = [Step::Mark(mark)].into_iter().chain(frames.into_iter().map(Step::Native));
        let node = self.builder.insert(&steps.collect::<Vec<_>>());

        let first_probe = self.probes.len() as u32;
        self.probes.extend(probes.iter().skip(shared));
        let (end_probe, traced) = (self.probes.len() as u32, self.traced(node, site));
        let trail = Trail { first_probe, end_probe, traced, is_scripted };
        match fork {
            Some(fork) => self.forks.insert(fork, trail),
            None => self.starts.insert(start, trail),
        };
        trail
    }

    fn traced(&self, node: NodeId, site: u32) -> Traced {
        let cut = self.tree().path(node).nth(1).filter(|&(_, step)| step == Step::Elided);
        Traced { node, known: cut.map_or(node, |(elided, _)| elided), site }
    }

    /// The path of the thread's Python frames, followed by that of `native`.
    fn below_script(&mut self, native: Traced) -> Traced {
        let Some(interpreter) = &self.interpreter else { return native };
        let mut digest = FxHasher::with_seed((native.node as usize) << 32 | native.site as usize);
        interpreter.each_own_frame(|position, stamp| (position, stamp).hash(&mut digest));
        match self.scripted.get(&digest.finish()) {
            Some(&known) => known,
            None => self.learn_script(native, digest.finish()),
        }
    }

    #[cold]
    fn learn_script(&mut self, native: Traced, digest: u64) -> Traced {
        let mut frames = Vec::new();
        if let Some(interpreter) = &self.interpreter {
            interpreter.each_own_frame(|position, stamp| frames.push((position, stamp)));
        }
        let mut steps: Vec<_> = self.tree().path(native.node).map(|(_, step)| step).collect();
        let native_steps = steps.len();
        steps
            .extend(frames.into_iter().filter_map(|frame| self.line(frame, Interpreter::name_own)));
        let (mark, caller) = self.tree().sites()[native.site as usize];
        let site = self.builder.site((mark, caller.or(steps.get(native_steps).copied())));
        steps.dedup();
        let node = self.builder.insert(&steps);
        let traced = self.traced(node, site);
        if self.scripted.len() > MOST_ENTRIES {
            self.scripted.clear();
        }
        self.scripted.insert(digest, traced);
        traced
    }

    /// The step of a Python frame, which is given with its stamp.
    pub(super) fn line(
        &mut self,
        frame: (Position, u64),
        name: impl FnOnce(&Interpreter, Position) -> Option<PythonFrame>,
    ) -> Option<Step> {
        if self.lines.len() > MOST_ENTRIES {
            self.lines.clear();
        }
        let interpreter = self.interpreter.as_ref()?;
        *self.lines.entry(frame).or_insert_with(|| self.builder.line(name(interpreter, frame.0)?))
    }
}

/// Where the calling thread's stack ends, unless `pointer` is in another, such as a coroutine's.
fn top_of_stack(pointer: usize) -> Option<usize> {
    thread_local! {
        static KNOWN: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
    }
    let (start, end) = KNOWN.get().or_else(|| ask_for_stack().map(|all| (all.start, all.end)))?;
    KNOWN.set(Some((start, end)));
    (start..end).contains(&pointer).then_some(end)
}

fn ask_for_stack() -> Option<Range<usize>> {
    let (mut attributes, mut start, mut size) = (MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read only once they have been filled.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    // Without a limit, the first thread's stack is said to reach down to the heap, which then grows.
    const LARGEST: usize = 1 << 36;
    let end = start.addr() + size;
    Some(end - size.min(LARGEST)..end)
}
