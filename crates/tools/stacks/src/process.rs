//! Another process's memory, and the stacks in it.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use pmrt_job::stack::{Frame, Stack};

use crate::image::{Image, Images};
use crate::memory::Memory;
use crate::owner::{Owner, file_name};
use crate::registers::Registers;
use crate::{python, unwind};

/// The kernel's own library, which has no file.
const VDSO: &str = "[vdso]";
const MOST_VARIABLES: u64 = 4096;

pub struct Process {
    pid: u32,
    memory: File,
    mappings: Vec<Mapping>,
}

struct Mapping {
    addresses: Range<u64>,
    offset: u64,
    path: String,
}

impl Process {
    /// `None` if it is gone, or the kernel does not let this process read it.
    pub fn open(pid: u32) -> Option<Process> {
        let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
        let maps = fs::read(format!("/proc/{pid}/maps")).ok()?;
        let mappings = String::from_utf8_lossy(&maps).lines().filter_map(Mapping::parse).collect();
        Some(Process { pid, memory, mappings })
    }

    /// Where a thread is now. One that runs is stopped for a moment.
    pub fn sample(&self, images: &mut Images, thread: u32) -> Stack {
        Registers::of_thread(self.pid, thread, |registers| {
            self.stack(images, thread, Some(registers))
        })
        .unwrap_or_else(|| self.stack(images, thread, None))
    }

    /// The stack of a thread that waits, and has saved a `ucontext_t` at `context`.
    pub fn stack_at(&self, images: &mut Images, thread: u32, context: u64) -> Stack {
        let registers = Registers::in_context(|offset| self.word(context.checked_add(offset)?));
        self.stack(images, thread, Some(registers))
    }

    /// The call that returns to `address`.
    pub fn caller(&self, images: &mut Images, address: u64) -> Option<Frame> {
        Some(self.place(images, address.checked_sub(1)?)?.0)
    }

    /// Fills in the Python frames of the stack's thread, if it has any.
    pub fn add_python(&self, images: &mut Images, stack: &mut Stack) {
        stack.python = python::frames(self, images, stack.thread).unwrap_or_default();
        if !stack.python.is_empty() {
            stack.test = self.environment_variable(images, "PYTEST_CURRENT_TEST=");
        }
    }

    fn stack(&self, images: &mut Images, thread: u32, registers: Option<Registers>) -> Stack {
        let native = registers.map_or_else(Vec::new, |from| unwind::walk(self, images, from));
        let mut stack = Stack { thread, native, ..Stack::default() };
        self.add_python(images, &mut stack);
        stack
    }

    pub(crate) fn place(&self, images: &mut Images, address: u64) -> Option<(Frame, Rc<Image>)> {
        let mapping = self.mappings.iter().find(|mapping| mapping.addresses.contains(&address))?;
        let Range { start, end } = mapping.addresses;
        let image = match mapping.path.as_str() {
            VDSO => images.get_or(VDSO, || {
                Image::parse(Box::new(self.bytes(start, (end - start) as usize)?))
            }),
            path => images.get(path),
        }?;
        let address = image.address_of(address - start + mapping.offset)?;
        Some((Frame { object: mapping.path.clone(), address }, image))
    }

    /// The address of a global variable in the executable or in a library that `may_hold` it, with
    /// that file's path. The executable comes first, since its copy is the one in use.
    pub(crate) fn variable(
        &self,
        images: &mut Images,
        name: &'static str,
        may_hold: fn(&str) -> bool,
    ) -> Option<(u64, &str)> {
        let program = fs::read_link(format!("/proc/{}/exe", self.pid)).ok()?;
        let starts = self.mappings.iter().filter(|mapping| mapping.offset == 0);
        let executable = starts.clone().filter(|mapping| program.as_os_str() == &*mapping.path);
        let libraries = starts.filter(|mapping| may_hold(&mapping.path));
        executable.take(1).chain(libraries).find_map(|mapping| {
            let image = images.get(&mapping.path)?;
            let offset = image.variable(name)?.checked_sub(image.address_of(0)?)?;
            Some((mapping.addresses.start.checked_add(offset)?, mapping.path.as_str()))
        })
    }

    /// As it is now, which `/proc` does not show.
    fn environment_variable(&self, images: &mut Images, start: &str) -> Option<String> {
        let is_libc = |path: &str| Owner::of_library(path) == Owner::System;
        let list = self.word(self.variable(images, "__environ", is_libc)?.0)?;
        let entries = (0..MOST_VARIABLES).map_while(|nth| self.word(list.checked_add(8 * nth)?));
        let entry = entries.take_while(|&entry| entry != 0).find(|&entry| {
            self.bytes(entry, start.len()).is_some_and(|it| it == start.as_bytes())
        })?;
        let mut value = [0; 512];
        let len = self.memory.read_at(&mut value, entry + start.len() as u64).ok()?;
        Some(String::from_utf8_lossy(value[..len].split(|&byte| byte == 0).next()?).into())
    }
}

impl Memory for Process {
    fn fill(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        self.memory.fill(address, bytes)
    }
}

impl Mapping {
    /// A line of `/proc/PID/maps`, if it may be an object's.
    fn parse(line: &str) -> Option<Mapping> {
        let [range, _, offset, _, _, path] = line.splitn(6, ' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (number, path) = (|digits| u64::from_str_radix(digits, 16).ok(), path.trim_start());
        let (start, end) = range.split_once('-')?;
        let is_object =
            path == VDSO || path.starts_with('/') && !file_name(path).starts_with("memfd:");
        let (addresses, offset) = (number(start)?..number(end)?, number(offset)?);
        is_object.then(|| Mapping { addresses, offset, path: path.into() })
    }
}
