//! Stops single threads of a process, which no signal can do.
//!
//! A thread of the daemon attaches to them with `ptrace`. When that ends, with the daemon or before
//! it, the kernel lets them go on, with every signal that came meanwhile.

use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

/// By this the debugger tells the daemon from another debugger.
pub const TRACER_NAME: &str = "pmrt-hold";

pub struct Tracer {
    pub threads: Vec<u32>,
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Tracer {
    /// `None` if the kernel lets none of them be traced, as under Yama, or a debugger has them.
    pub fn stop(mut threads: Vec<u32>) -> Option<Tracer> {
        let ((report, stopped), (release, released)) = (mpsc::channel(), mpsc::channel());
        let trace = move || {
            // SAFETY: neither request takes a pointer.
            let ask = |request, id: u32| unsafe { libc::ptrace(request, id, 0usize, 0usize) } == 0;
            threads.retain(|&id| ask(libc::PTRACE_SEIZE, id) && ask(libc::PTRACE_INTERRUPT, id));
            let _ = report.send(threads);
            let _ = released.recv();
        };
        let running =
            Some((release, thread::Builder::new().name(TRACER_NAME.into()).spawn(trace).ok()?));
        let tracer = Tracer { threads: stopped.recv().unwrap_or_default(), running };
        (!tracer.threads.is_empty()).then_some(tracer)
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        if let Some((release, thread)) = self.running.take() {
            drop(release);
            let _ = thread.join();
        }
    }
}
