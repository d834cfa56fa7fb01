//! What processes and sites say to each other. Between two processes messages keep their order.

use super::diff::{Diff, Time};
use crate::Call;
use crate::statistics::Report;
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    #[default]
    None,
    Read,
    Write,
}

/// A thread that waits for [`Reply::Done`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub process: u32,
    pub ticket: u64,
}

/// Pages, as runs in ascending order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Runs(pub Vec<Range<u32>>);

impl Runs {
    pub fn of(mut pages: Vec<u32>) -> Runs {
        pages.sort_unstable();
        let runs = pages.chunk_by(|page, next| next - page <= 1);
        Runs(runs.map(|run| run[0]..run[run.len() - 1] + 1).collect())
    }

    pub fn pages(&self) -> impl Iterator<Item = u32> {
        self.0.iter().cloned().flatten()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<Range<u32>> for Runs {
    fn from(run: Range<u32>) -> Runs {
        Runs(Vec::from([run]))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// From a process to its site.
    Request(Request),
    Reply(Reply),
    /// From site to site. `round` counts the barrier rounds that the sender has behind it.
    Note {
        round: u64,
        note: Note,
    },
    /// To process 0, at the end.
    Report(Box<Report>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    Fault { caller: Caller, page: u32, access: Access },
    Lowered { serial: u64 },
    Lock { caller: Caller, lock: u32 },
    Unlock { lock: u32 },
    Wait { caller: Caller, condition: u32, lock: u32 },
    Signal { caller: Caller, condition: u32, all: bool },
    Meet { caller: Caller, call: Call },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Done {
        ticket: u64,
    },
    /// The process may use these pages so.
    Raise {
        pages: Range<u32>,
        access: Access,
    },
    /// The process may do no more than this, and answers [`Request::Lowered`] once it cannot.
    Lower {
        pages: Runs,
        access: Access,
        serial: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Note {
    Fetch {
        pages: Range<u32>,
        access: Access,
        /// The home may add untouched pages up to here, which cost nothing to send.
        reach: u32,
    },
    /// Writes that the pages to follow contain, and whose times matter.
    Stamped(Diff),
    /// `bytes` is empty if the pages are all zero. `last` ends the answer to a fetch.
    Pages {
        pages: Range<u32>,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
        last: bool,
    },
    /// To the lock's manager.
    Ask {
        lock: u32,
        asker: Asker,
    },
    /// From the manager, to the site that asked before.
    Pass {
        lock: u32,
        asker: Asker,
    },
    Token {
        lock: u32,
        released: Time,
        diff: Diff,
        sleepers: Vec<Sleeper>,
    },
    /// From this time on, the condition's sleepers travel with this lock.
    Bind {
        condition: u32,
        lock: u32,
        time: Time,
    },
    /// It follows the lock's token.
    Signal {
        caller: Caller,
        condition: u32,
        lock: u32,
        all: bool,
    },
    /// To the site of a sleeper, which now wants its lock back.
    Wake {
        caller: Caller,
        lock: u32,
    },
    Arrive(Box<Arrival>),
    /// To the first site, from one that takes itself for the barrier's manager.
    Preside(Call),
    /// From the barrier's manager: the other sites' arrivals, with the diffs that concern this one.
    Release(Vec<Arrival>),
}

/// A site that wants a lock, and how far its copy of the lock's log reaches.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asker {
    pub site: u16,
    pub seen: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sleeper {
    pub condition: u32,
    pub caller: Caller,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    pub site: u16,
    pub call: Call,
    pub notices: Notices,
    /// The site's writes to the pages that it has pushed.
    pub diff: Diff,
}

/// What a site has done since the last round.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notices {
    pub fetched: Runs,
    /// Pages that it no longer uses.
    pub offered: Runs,
    /// Pages that it has written, with their diff and without.
    pub pushed: Runs,
    pub withheld: Runs,
    /// Whether it has the token of the lock whose manager the call changes.
    pub has_token: bool,
}

impl Message {
    pub fn encode(&self, buffer: Vec<u8>) -> Vec<u8> {
        postcard::serialize_with_flavor(self, Appender(buffer)).expect("a vector has room")
    }

    pub fn decode(bytes: &[u8]) -> Option<Message> {
        postcard::from_bytes(bytes).ok()
    }
}

/// Appends to a buffer that is used again, long strings in one copy.
struct Appender(Vec<u8>);

impl postcard::ser_flavors::Flavor for Appender {
    type Output = Vec<u8>;

    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<Vec<u8>> {
        Ok(self.0)
    }
}
