//! Carries the ranks' output to pmrun's own or to files, on a thread of its own.
//!
//! Descriptors 1 and 2 are shared with the user's shell, so they stay blocking. While a slow reader holds this
//! thread up, and through it the ranks, pmrun's main loop still answers signals and failures.

mod files;
mod lines;
mod pattern;

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::time::Instant;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::fstat;
use serde::{Deserialize, Serialize};

use super::options::Options;
use super::plan::Plan;
pub use files::Files;
use lines::Merger;
use pattern::Origin;
pub use pattern::Pattern;
use pmrt_keeper::Outlet;

const ORDERS: Token = Token(usize::MAX);
const CHUNK: usize = 1 << 16;

/// What each line starts with.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Label {
    #[default]
    None,
    /// Hydra's.
    Rank,
    /// Open MPI's.
    RankAndStream,
    Pattern(Pattern),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    fn name(self) -> &'static str {
        match self {
            Stream::Stdout => "stdout",
            Stream::Stderr => "stderr",
        }
    }
}

/// What a rank's standard output is connected to. A terminal makes it line-buffered, as it would be without pmrun.
pub fn outlet(options: &Options) -> Outlet {
    let names_stream = options.label == Label::RankAndStream || options.stamps_time;
    match io::stdout().is_terminal() && options.output_files.is_empty() {
        true => Outlet::Terminal {
            with_stderr: options.merges_stderr || one_destination() && !names_stream,
        },
        false if options.merges_stderr => Outlet::OnePipe,
        false => Outlet::Pipe,
    }
}

/// One for each rank.
pub fn origins(plan: &Plan) -> Vec<Origin> {
    let mut numbers = HashMap::new();
    let mut origin = |rank: usize, host: usize| {
        let next = numbers.len();
        let host_number = *numbers.entry(host).or_insert(next);
        Origin { rank, host_name: plan.host_names[host].clone(), host_number }
    };
    plan.ranks.iter().enumerate().map(|(rank, planned)| origin(rank, planned.host)).collect()
}

fn one_destination() -> bool {
    let identity = |fd: BorrowedFd| fstat(fd).ok().map(|status| (status.st_dev, status.st_ino));
    identity(io::stdout().as_fd()) == identity(io::stderr().as_fd())
}

enum Order {
    Carry { rank: usize, stream: Stream, source: Pipe },
    Say(String),
}

/// What the thread has to tell.
pub enum Report {
    /// Output was lost, for another reason than that its reader left. The cause has been printed.
    WriteFailed,
    Finished,
}

/// What the thread and the main loop both see.
#[derive(Default)]
struct Shared {
    /// Bytes, to all destinations.
    written: AtomicU64,
    outlives_readers: AtomicBool,
}

/// One stream of one rank, until it has ended.
struct Pipe {
    file: File,
    _count: Arc<()>,
}

pub struct Output {
    shared: Arc<Shared>,
    /// Each [`Pipe`] has a clone.
    count: Arc<()>,
    orders: Option<Sender<Order>>,
    waker: Waker,
    reports: Receiver<Report>,
    /// Closing it with the thread would take back the last wake-up.
    _notify: Arc<Waker>,
}

impl Output {
    /// `notify` is woken when there is a report.
    pub fn start(options: &Options, plan: &Plan, notify: Arc<Waker>) -> io::Result<Output> {
        let poll = Poll::new()?;
        let waker = Waker::new(poll.registry(), ORDERS)?;
        let (orders, inbox) = mpsc::channel();
        let (outbox, reports) = mpsc::channel();
        let shared = Arc::<Shared>::default();
        let _notify = notify.clone();
        let report = move |report| {
            let _ = outbox.send(report);
            let _ = notify.wake();
        };
        let destinations = if one_destination() {
            &[Stream::Stdout][..]
        } else {
            &[Stream::Stdout, Stream::Stderr]
        };
        let sinks = destinations.iter().map(|&stream| Sink::new(Place::Own(stream))).collect();
        let carrier = Carrier {
            poll,
            shared: shared.clone(),
            label: options.label.clone(),
            stamps_time: options.stamps_time,
            files: options.output_files.clone(),
            ranks: origins(plan),
            sinks,
            stderr_sink: destinations.len() - 1,
            file_sinks: HashMap::new(),
            sources: Vec::new(),
            ready: VecDeque::new(),
            report: Box::new(report),
        };
        std::thread::Builder::new().name("output".into()).spawn(move || carrier.run(&inbox))?;
        Ok(Output { shared, count: Arc::default(), orders: Some(orders), waker, reports, _notify })
    }

    /// `source` must be non-blocking.
    pub fn carry(&self, rank: usize, stream: Stream, source: OwnedFd) {
        let source = Pipe { file: source.into(), _count: self.count.clone() };
        self.order(Order::Carry { rank, stream, source });
    }

    /// Whether no process holds any of the streams that were to be carried.
    pub fn are_sources_closed(&self) -> bool {
        Arc::strong_count(&self.count) == 1
    }

    /// A number that grows while output is being taken.
    pub fn written(&self) -> u64 {
        self.shared.written.load(Ordering::Relaxed)
    }

    /// From now on, output whose reader has left is dropped. The Ctrl-C that ends a job also ends
    /// the `tee` behind it, and a rank must not die of that while it saves its work.
    pub fn outlive_readers(&self) {
        self.shared.outlives_readers.store(true, Ordering::Relaxed);
    }

    /// Says that pmrun leaves with output unwritten, unless that would block too.
    pub fn abandon(&self) {
        let stderr = io::stderr();
        let room = PollFd::new(stderr.as_fd(), PollFlags::POLLOUT);
        if !one_destination() && poll(&mut [room], PollTimeout::ZERO) == Ok(1) {
            let text = b"pmrun: the rest of the job's output was dropped, since nobody read it\n";
            let _ = write_all(stderr.as_fd(), text);
        }
    }

    /// Prints pmrun's own words on standard error, after what the ranks have written so far.
    pub fn say(&self, text: impl std::fmt::Display) {
        self.order(Order::Say(format!("pmrun: {text}\n")));
    }

    /// Asks the thread to write what is left and then report `Finished`.
    pub fn finish(&mut self) {
        self.orders = None;
        let _ = self.waker.wake();
    }

    pub fn next_report(&self) -> Option<Report> {
        self.reports.try_recv().ok()
    }

    fn order(&self, order: Order) {
        if self.orders.as_ref().is_some_and(|orders| orders.send(order).is_ok()) {
            let _ = self.waker.wake();
        }
    }
}

struct Sink {
    place: Place,
    merger: Merger,
    open: bool,
    /// Its reader has left, and the ranks are to notice.
    refuses: bool,
}

enum Place {
    Own(Stream),
    File(File),
}

impl Place {
    fn fd(&self) -> BorrowedFd<'_> {
        match self {
            // SAFETY: Rust's start-up code sees to it that both are open, and nobody closes them.
            Place::Own(stream) => unsafe { BorrowedFd::borrow_raw(1 + *stream as i32) },
            Place::File(file) => file.as_fd(),
        }
    }
}

impl Sink {
    fn new(place: Place) -> Sink {
        Sink { place, merger: Merger::default(), open: true, refuses: false }
    }
}

struct Source {
    /// `None` once it has ended.
    pipe: Option<Pipe>,
    /// Each sink that it feeds, with its number in that sink's merger.
    feeds: Vec<(usize, usize)>,
    queued: bool,
}

struct Carrier {
    poll: Poll,
    shared: Arc<Shared>,
    label: Label,
    stamps_time: bool,
    files: Files,
    ranks: Vec<Origin>,
    /// Standard output's is the first, and may serve standard error too.
    sinks: Vec<Sink>,
    stderr_sink: usize,
    file_sinks: HashMap<PathBuf, usize>,
    sources: Vec<Source>,
    /// The sources that may have more to read; each gets one read in its turn.
    ready: VecDeque<usize>,
    report: Box<dyn Fn(Report) + Send>,
}

impl Carrier {
    fn run(mut self, orders: &Receiver<Order>) {
        let mut events = Events::with_capacity(256);
        let mut chunk = vec![0; CHUNK];
        while self.obey(orders, &mut chunk) {
            for _ in 0..self.ready.len() {
                let Some(index) = self.ready.pop_front() else { break };
                self.sources[index].queued = false;
                if self.read(index, &mut chunk) {
                    self.enqueue(index);
                }
            }
            let due =
                self.sinks.iter_mut().filter_map(|sink| sink.merger.advance(Instant::now())).min();
            self.flush();
            let now = Instant::now();
            let until = if self.ready.is_empty() { due } else { Some(now) };
            if self
                .poll
                .poll(&mut events, until.map(|until| until.saturating_duration_since(now)))
                .is_ok()
            {
                events
                    .iter()
                    .filter(|event| event.token() != ORDERS)
                    .for_each(|event| self.enqueue(event.token().0));
            }
        }
        self.say("", &mut chunk);
        // A network file system reports a failed write when a descriptor is closed.
        for sink in self.sinks.iter().filter(|sink| sink.open) {
            if let Ok(Err(error)) = sink.place.fd().try_clone_to_owned().map(nix::unistd::close) {
                lost(error.into(), &self.report);
            }
        }
        (self.report)(Report::Finished);
    }

    /// False when no more orders will come.
    fn obey(&mut self, orders: &Receiver<Order>, chunk: &mut [u8]) -> bool {
        loop {
            match orders.try_recv() {
                Ok(Order::Carry { rank, stream, source }) => self.add(rank, stream, source),
                Ok(Order::Say(text)) => self.say(&text, chunk),
                Err(reason) => return reason == TryRecvError::Empty,
            }
        }
    }

    fn add(&mut self, rank: usize, stream: Stream, pipe: Pipe) {
        let own = if stream == Stream::Stdout { 0 } else { self.stderr_sink };
        let mut sinks: Vec<_> = self.files.leaves(stream).then_some(own).into_iter().collect();
        let origin = self.ranks[rank].clone();
        for path in self.files.of(&origin, self.ranks.len(), stream) {
            match self.sink_for(path) {
                Ok(sink) => sinks.push(sink),
                Err(error) => lost(error, &self.report),
            }
        }
        let label: Pattern = match &self.label {
            Label::None if self.stamps_time => format!("<{}>:", stream.name())[..].into(),
            Label::None => Pattern::default(),
            Label::Rank => format!("[{rank}] ")[..].into(),
            Label::RankAndStream => format!("[1,{rank}]<{}>:", stream.name())[..].into(),
            Label::Pattern(pattern) => pattern.clone(),
        };
        let label = if self.stamps_time { label.after_date() } else { label };
        let token = Token(self.sources.len());
        if let Err(error) = self.poll.registry().register(
            &mut SourceFd(&pipe.file.as_raw_fd()),
            token,
            Interest::READABLE,
        ) {
            lost(error, &self.report);
        }
        let pipe = sinks.iter().all(|&sink| !self.sinks[sink].refuses).then_some(pipe);
        let feed =
            |&sink: &usize| (sink, self.sinks[sink].merger.add(label.clone(), origin.clone()));
        self.sources.push(Source { pipe, feeds: sinks.iter().map(feed).collect(), queued: false });
    }

    fn sink_for(&mut self, path: PathBuf) -> io::Result<usize> {
        if let Some(&sink) = self.file_sinks.get(&path) {
            return Ok(sink);
        }
        self.sinks.push(Sink::new(Place::File(File::options().append(true).open(&path)?)));
        self.file_sinks.insert(path, self.sinks.len() - 1);
        Ok(self.sinks.len() - 1)
    }

    fn enqueue(&mut self, index: usize) {
        if !std::mem::replace(&mut self.sources[index].queued, true) {
            self.ready.push_back(index);
        }
    }

    /// Reads once. True if there may be more.
    fn read(&mut self, index: usize, chunk: &mut [u8]) -> bool {
        let source = &mut self.sources[index];
        match source.pipe.as_ref().map(|pipe| (&pipe.file).read(chunk)) {
            Some(Ok(length @ 1..)) => {
                for &(sink, number) in &source.feeds {
                    self.sinks[sink].merger.push(number, &chunk[..length], Instant::now());
                }
                return true;
            }
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
            // A pseudo-terminal ends with an error.
            _ => {
                source.pipe = None;
                for &(sink, number) in &source.feeds {
                    self.sinks[sink].merger.close(number, Instant::now());
                }
            }
        }
        false
    }

    fn say(&mut self, text: &str, chunk: &mut [u8]) {
        // Enough for the fullest pipe in the smallest reads, and yet an end if a rank keeps writing.
        const READS_TO_DRAIN: usize = 256;
        for index in 0..self.sources.len() {
            (0..READS_TO_DRAIN).take_while(|_| self.read(index, chunk)).count();
        }
        for (index, sink) in self.sinks.iter_mut().enumerate() {
            sink.merger
                .interject(if index == self.stderr_sink { text } else { "" }, Instant::now());
        }
        self.flush();
    }

    fn flush(&mut self) {
        for (index, sink) in self.sinks.iter_mut().enumerate() {
            let written =
                sink.merger.merged.chunks(CHUNK).filter(|_| sink.open).try_for_each(|bytes| {
                    self.shared.written.fetch_add(bytes.len() as u64, Ordering::Relaxed);
                    write_all(sink.place.fd(), bytes)
                });
            sink.merger.merged.clear();
            let Err(error) = written else { continue };
            sink.open = false;
            if error != Errno::EPIPE {
                lost(error.into(), &self.report);
            } else if !self.shared.outlives_readers.load(Ordering::Relaxed) {
                // The ranks now meet a closed pipe themselves, as they would without pmrun.
                sink.refuses = true;
                self.sources
                    .iter_mut()
                    .filter(|source| source.feeds.iter().any(|&(sink, _)| sink == index))
                    .for_each(|source| source.pipe = None);
            }
        }
    }
}

fn lost(cause: io::Error, report: &dyn Fn(Report)) {
    let cause = super::limits::describe(&cause.into());
    let _ = write_all(
        io::stderr().as_fd(),
        format!("pmrun: cannot write the job's output: {cause}\n").as_bytes(),
    );
    report(Report::WriteFailed);
}

/// Also copes with a descriptor that was found non-blocking.
fn write_all(fd: BorrowedFd, mut bytes: &[u8]) -> nix::Result<()> {
    while !bytes.is_empty() {
        match nix::unistd::write(fd, bytes) {
            Ok(length) => bytes = &bytes[length..],
            Err(Errno::EAGAIN | Errno::EINTR) => {
                let _ = poll(&mut [PollFd::new(fd, PollFlags::POLLOUT)], PollTimeout::NONE);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
