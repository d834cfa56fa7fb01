//! Stacks as the user wants to see them: without the runtime's insides, and merged into one tree.

use pmrt_job::stack::PythonFrame;
pub use pmrt_stacks::Owner;

use crate::fold::group;
use crate::mi::Value;
use crate::ranks::{Ranks, show};

/// Deeper levels of a tree are indented no further.
const WIDEST: usize = 24;
/// Stands for a stretch of the runtime that no call of the program leads into.
const NAMELESS: &str = "(the runtime)";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub function: String,
    pub owner: Owner,
    pub source: Option<Source>,
    pub library: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// As the compiler was given it, and as gdb has found it.
    pub file: String,
    pub path: String,
    pub line: u64,
}

impl Frame {
    /// `library` is the one that holds its address.
    pub fn new(fields: &Value, library: Option<&str>) -> Frame {
        let function = fields.text_of("func").unwrap_or("??");
        let is_kernels = function.starts_with("<signal") || function.starts_with("__vdso");
        let source = fields.text_of("file").zip(fields.number_of("line"));
        let source = source.map(|(file, line)| {
            let path = fields.text_of("fullname").unwrap_or(file).into();
            Source { file: file.into(), path, line }
        });
        let library = library.or(fields.text_of("from"));
        Frame {
            function: function.into(),
            owner: match library {
                _ if is_kernels => Owner::System,
                Some(library) => Owner::of_library(library),
                None => Owner::Program,
            },
            source,
            library: library.and_then(|path| path.rsplit('/').next()).map(String::from),
        }
    }

    /// `at ring.c:14`, `in libblas.so.3`, or nothing.
    pub fn place(&self) -> String {
        match (&self.source, &self.library) {
            _ if self.owner == Owner::Runtime => String::new(),
            (Some(source), _) => {
                format!("at {}:{}", source.file.rsplit('/').next().unwrap_or(""), source.line)
            }
            (None, Some(library)) => format!("in {library}"),
            (None, None) => String::new(),
        }
    }

    pub fn describe(&self) -> String {
        format!("{} {}", self.function, self.place()).trim_end().into()
    }

    fn is_in_a_system_library(&self) -> bool {
        self.owner == Owner::System && !self.function.starts_with('<')
    }

    /// The name under which a program calls this function of the runtime, if it can.
    fn public_name(&self) -> Option<&str> {
        let name = self.function.rsplit("::").next()?;
        let is_public = ["pm_", "sms_", "mpi_"].iter().any(|start| name.starts_with(start));
        name.find("MPI_").map(|start| &name[start..]).or(is_public.then_some(name))
    }
}

/// A thread's frames, innermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stack {
    pub frames: Vec<Frame>,
    /// There are outer frames beyond these.
    pub is_cut: bool,
}

impl Stack {
    /// Puts a thread's Python frames in the place of the interpreter's. Levels then differ from gdb's.
    pub fn replace_interpreter(&mut self, python: Vec<PythonFrame>) {
        // gdb names no library for the executable, which may be the interpreter.
        let is_interpreter = |frame: &Frame| match &frame.library {
            Some(library) => Owner::is_python(library),
            None => frame.owner == Owner::Program && frame.function != "??",
        };
        let start = self.frames.iter().position(is_interpreter).filter(|_| !python.is_empty());
        let Some(start) = start else { return };
        let frame = |PythonFrame { file, line, function }| Frame {
            function,
            owner: Owner::Program,
            source: Some(Source { path: String::clone(&file), file, line: u64::from(line) }),
            library: None,
        };
        self.frames.splice(start.., python.into_iter().map(frame));
        self.is_cut = false;
    }

    /// The level of the frame that the user means: the innermost of the program's own, with a line
    /// if any has one.
    pub fn home(&self) -> Option<usize> {
        let is_own = |frame: &Frame| frame.owner == Owner::Program;
        let with_line = self.frames.iter().position(|f| is_own(f) && f.source.is_some());
        with_line.or_else(|| self.visible().into_iter().rev().find(|(_, f)| is_own(f)).map(|f| f.0))
    }

    /// The call of the runtime that the thread is in, with the level of the frame that returns from it.
    pub fn call(&self) -> Option<(usize, String)> {
        let (level, frame) = self.visible().pop()?;
        (frame.owner == Owner::Runtime).then_some((level, frame.function))
    }

    /// The frames to show, outermost first, with their levels. A stay in the runtime or the system
    /// becomes one frame that is named after the call; what they call back in the program shows again.
    pub fn visible(&self) -> Vec<(usize, Frame)> {
        let mut shown: Vec<(usize, Frame)> = Vec::new();
        let main = self.frames.iter().rposition(|frame| frame.function == "main");
        let frames = &self.frames[..main.map_or(self.frames.len(), |level| level + 1)];
        for (level, frame) in frames.iter().enumerate().rev() {
            let name = || frame.public_name().unwrap_or(NAMELESS).to_owned();
            // A stripped library names the nearest symbol, and gdb knows no library for the vDSO.
            let is_callback = frame.owner == Owner::Program && frame.function != "??";
            match shown.last_mut() {
                Some((_, call)) if call.owner == Owner::Runtime && !is_callback => {
                    // Fortran's entry points have mangled names, and lead to C's.
                    let is_better = call.function == NAMELESS || call.function.starts_with("mpi_");
                    if is_better && frame.owner == Owner::Runtime && frame.public_name().is_some() {
                        call.function = name();
                    }
                }
                Some((_, call))
                    if call.owner == Owner::System && frame.is_in_a_system_library() => {}
                _ if frame.owner == Owner::Runtime => {
                    shown.push((level, Frame { function: name(), source: None, ..frame.clone() }));
                }
                _ => shown.push((level, frame.clone())),
            }
        }
        // A page fault of SMS is part of the line that has caused it.
        if let [.., (_, signal), (_, handler)] = &shown[..]
            && signal.function.starts_with("<signal")
            && handler.owner == Owner::Runtime
        {
            shown.truncate(shown.len() - 2);
        }
        // What has started the thread.
        if shown.len() > 1 && shown[0].1.owner == Owner::System {
            shown.remove(0);
        }
        shown
    }

    /// Whether the program has come to `main` or to a line of its own, if this is its first thread.
    pub fn has_begun(&self) -> bool {
        let is_start = |frame: &Frame| {
            frame.function == "main"
                || frame.function.starts_with("__libc_start")
                || frame.owner == Owner::Program && frame.source.is_some()
        };
        self.is_cut || self.frames.iter().any(is_start)
    }
}

#[derive(Default)]
struct TreeNode {
    function: String,
    /// How many times in a row the function is on the stack.
    repeats: usize,
    places: Vec<(usize, String)>,
    callees: Vec<TreeNode>,
}

/// One tree for all ranks. Those that are in the same functions share a branch, whatever their lines.
pub fn merge<'a>(stacks: impl IntoIterator<Item = (usize, &'a Stack)>) -> String {
    let mut root = TreeNode::default();
    for (rank, stack) in stacks {
        let frames: Vec<_> = stack.visible().into_iter().map(|(_, frame)| frame).collect();
        let runs = frames.chunk_by(|one, next| one.function == next.function);
        let runs = runs.filter_map(|run| {
            let innermost = run.last()?;
            Some((innermost.function.clone(), run.len(), innermost.place()))
        });
        let cut = stack.is_cut.then(|| ("(more frames)".into(), 1, String::new()));
        let mut node = &mut root;
        for (function, repeats, place) in cut.into_iter().chain(runs) {
            let is_it =
                |callee: &TreeNode| callee.function == function && callee.repeats == repeats;
            let nth = node.callees.iter().position(is_it).unwrap_or_else(|| {
                node.callees.push(TreeNode { function, repeats, ..TreeNode::default() });
                node.callees.len() - 1
            });
            node = &mut node.callees[nth];
            node.places.push((rank, place));
        }
    }
    let mut text = String::new();
    let mut pending: Vec<_> = root.callees.iter().rev().map(|node| (node, 0)).collect();
    while let Some((node, depth)) = pending.pop() {
        text += &format!("{}{}\n", "  ".repeat(WIDEST.min(depth)), node.line());
        pending.extend(node.callees.iter().rev().map(|callee| (callee, depth + 1)));
    }
    text
}

impl TreeNode {
    fn line(&self) -> String {
        let ranks: Ranks = self.places.iter().map(|&(rank, _)| rank).collect();
        let places = match &group(self.places.iter().cloned())[..] {
            [(_, only)] => only.clone(),
            several => {
                let whose = |(ranks, place): &(Ranks, String)| format!("{place} ({})", show(ranks));
                several.iter().map(whose).collect::<Vec<_>>().join(", ")
            }
        };
        let line = format!("[{}] {} {places}", show(&ranks), self.function);
        match self.repeats {
            1 => line.trim_end().into(),
            repeats => format!("{}, {repeats} calls deep", line.trim_end()),
        }
    }
}
