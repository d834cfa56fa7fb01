//! Carries the ranks' output to pmrun: from a descriptor on their host into a pipe on pmrun's.
//!
//! A source is read only as far as its sink has given credit, so a reader that is slow holds up the
//! writer as a pipe would, and never the orders that share the link.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use pmrt_sched::tree::HostId;
use serde::{Deserialize, Serialize};

use crate::output::Stream;

/// Bytes of one stream that may be under way.
const WINDOW: usize = 128 << 10;
/// The size of a pipe. A read takes all that is there, so that a rank's writes stay in one piece.
const CHUNK: usize = 64 << 10;
/// Tokens below it are the owner's.
pub const FIRST_TOKEN: usize = 16;

/// One standard stream of one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StreamId {
    pub rank: usize,
    pub stream: Stream,
}

impl StreamId {
    fn token(self) -> Token {
        Token(FIRST_TOKEN + self.rank * 2 + self.stream as usize)
    }

    fn of(token: Token) -> StreamId {
        let number = token.0 - FIRST_TOKEN;
        StreamId { rank: number / 2, stream: [Stream::Stdout, Stream::Stderr][number % 2] }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    pub stream: StreamId,
    pub step: Step,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Data(#[serde(with = "serde_bytes")] Vec<u8>),
    End,
    /// From the sink: so many more bytes may come.
    Credit(usize),
    /// From the sink: its reader has left.
    Refuse,
}

struct Source {
    file: File,
    credit: usize,
}

#[derive(Default)]
struct Sink {
    /// `None` until it is attached.
    pipe: Option<File>,
    from: Option<HostId>,
    backlog: VecDeque<u8>,
    /// Bytes that were written and not yet credited.
    owed: usize,
    has_ended: bool,
}

#[derive(Default)]
pub struct OutputStreams {
    sources: BTreeMap<StreamId, Source>,
    sinks: BTreeMap<StreamId, Sink>,
    /// Sinks that are closed for good.
    closed: BTreeSet<StreamId>,
    /// No writer is left, so a source that has nothing has ended.
    draining: bool,
    /// For the owner to send.
    pub outbox: Vec<(HostId, Flow)>,
}

impl OutputStreams {
    /// Sends what can be read from the non-blocking `file`.
    pub fn add_source(
        &mut self,
        stream: StreamId,
        file: OwnedFd,
        registry: &Registry,
    ) -> io::Result<()> {
        registry.register(&mut SourceFd(&file.as_raw_fd()), stream.token(), Interest::READABLE)?;
        self.sources.insert(stream, Source { file: file.into(), credit: WINDOW });
        Ok(())
    }

    /// Writes what has come and will come for `stream` into the non-blocking `pipe`.
    pub fn attach(
        &mut self,
        stream: StreamId,
        pipe: OwnedFd,
        registry: &Registry,
    ) -> io::Result<()> {
        registry.register(&mut SourceFd(&pipe.as_raw_fd()), stream.token(), Interest::WRITABLE)?;
        self.sinks.entry(stream).or_default().pipe = Some(pipe.into());
        self.write(stream);
        Ok(())
    }

    /// Streams for which data has come and no pipe is attached.
    pub fn unattached(&self) -> Vec<StreamId> {
        let waits = |sink: &Sink| sink.pipe.is_none() && !sink.backlog.is_empty();
        self.sinks.iter().filter(|(_, sink)| waits(sink)).map(|(&stream, _)| stream).collect()
    }

    pub fn receive(&mut self, from: HostId, Flow { stream, step }: Flow) {
        match step {
            Step::Data(_) | Step::End if self.closed.contains(&stream) => {}
            Step::Data(bytes) => {
                let sink = self.sinks.entry(stream).or_default();
                sink.from = Some(from);
                sink.backlog.extend(bytes);
                self.write(stream);
            }
            Step::End => {
                self.sinks.entry(stream).or_default().has_ended = true;
                self.write(stream);
            }
            Step::Credit(bytes) => {
                self.sources.entry(stream).and_modify(|source| {
                    source.credit = source.credit.saturating_add(bytes).min(WINDOW);
                });
                self.read(stream);
            }
            Step::Refuse => drop(self.sources.remove(&stream)),
        }
    }

    pub fn refuse(&mut self, stream: StreamId) {
        let from = self.sinks.remove(&stream).and_then(|sink| sink.from);
        self.outbox.extend(from.map(|from| (from, Flow { stream, step: Step::Refuse })));
        self.closed.insert(stream);
    }

    /// Call it for an event on one of our tokens.
    pub fn attend(&mut self, token: Token) {
        self.read(StreamId::of(token));
        self.write(StreamId::of(token));
    }

    /// Sends what is left in the sources, and ends them.
    pub fn drain(&mut self) {
        self.draining = true;
        for stream in self.sources.keys().copied().collect::<Vec<_>>() {
            self.read(stream);
        }
    }

    pub fn has_sent_all(&self) -> bool {
        self.sources.is_empty()
    }

    pub fn has_written_all(&self) -> bool {
        self.sinks.values().all(|sink| sink.backlog.is_empty())
    }

    fn read(&mut self, stream: StreamId) {
        while let Some(source) =
            self.sources.get_mut(&stream).filter(|source| source.credit >= CHUNK)
        {
            let mut chunk = [0; CHUNK];
            let step = match source.file.read(&mut chunk) {
                Ok(length @ 1..) => {
                    source.credit -= length;
                    Step::Data(chunk[..length].to_vec())
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock && !self.draining => return,
                // A pseudo-terminal ends with an error.
                _ => Step::End,
            };
            if step == Step::End {
                self.sources.remove(&stream);
            }
            self.outbox.push((HostId::HOME, Flow { stream, step }));
        }
    }

    fn write(&mut self, stream: StreamId) {
        let Some(Sink { pipe: Some(pipe), from, backlog, owed, has_ended }) =
            self.sinks.get_mut(&stream)
        else {
            return;
        };
        let mut is_refused = false;
        while !backlog.is_empty() && !is_refused {
            match pipe.write(backlog.make_contiguous()) {
                Ok(length) => *owed += backlog.drain(..length).len(),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(_) => is_refused = true,
            }
        }
        let step = match is_refused {
            true => Some(Step::Refuse),
            false => (*owed >= CHUNK / 2).then(|| Step::Credit(std::mem::take(owed))),
        };
        self.outbox.extend(from.zip(step).map(|(from, step)| (from, Flow { stream, step })));
        if is_refused || *has_ended && backlog.is_empty() {
            self.sinks.remove(&stream);
            self.closed.insert(stream);
        }
    }
}
