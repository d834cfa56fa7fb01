//! One gdb process. At the end of its input it takes its breakpoints out, detaches and exits.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Sender};

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{AccessFlags, access, setsid};

use super::{Event, bring, spawn};
use pmrt_system::process;

pub struct Gdb {
    child: Child,
    /// A gdb that is busy must not hold the backend up.
    input: Option<Sender<String>>,
    /// The process that it is for.
    pub inferior: u32,
}

pub fn find(search_path: &OsStr) -> Option<PathBuf> {
    let mut candidates = std::env::split_paths(search_path).map(|place| place.join("gdb"));
    candidates.find(|path| path.is_file() && access(path, AccessFlags::X_OK).is_ok())
}

impl Gdb {
    /// Call it on a thread that lasts, since gdb ends with it.
    pub fn start(program: &Path, directory: &Path, rank: usize, inferior: u32) -> io::Result<Gdb> {
        let (output, writer) = io::pipe()?;
        let mut command = Command::new(program);
        command.args(["--interpreter=mi3", "-nx", "-q"]).env_remove("DEBUGINFOD_URLS");
        command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer);
        if directory.is_dir() {
            command.current_dir(directory);
        }
        // SAFETY: the child makes only system calls.
        unsafe {
            command.pre_exec(|| {
                // The terminal and its signals are the prompt's.
                setsid()?;
                set_pdeathsig(Signal::SIGKILL)?;
                Ok(SigSet::empty().thread_set_mask()?)
            })
        };
        let mut child = command.spawn()?;
        let ((input, queue), stdin) = (mpsc::channel::<String>(), child.stdin.take());
        spawn(move || {
            let Some(mut stdin) = stdin else { return };
            let _ = queue.iter().try_for_each(|text| stdin.write_all(text.as_bytes()));
        })?;
        spawn(move || {
            let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
            let told = lines.filter(|line| line.trim_ascii_end() != b"(gdb)");
            told.for_each(|line| bring(Event::Line(rank, line)));
            bring(Event::GdbGone(rank));
        })?;
        Ok(Gdb { child, input: Some(input), inferior })
    }

    pub fn say(&self, text: &str) {
        self.input.iter().for_each(|input| drop(input.send(text.into())));
    }

    pub fn signal(&self, signal: Signal) {
        process::signal(self.child.id(), signal);
    }

    pub fn dismiss(&mut self) {
        self.input = None;
    }

    /// Call it when its output has ended.
    pub fn collect(mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
