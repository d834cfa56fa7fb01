//! pmrun's side of relayed input. It is read at the pace of the fastest reader, so that a rank that
//! never reads holds nobody up.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use mio::Waker;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{SigSet, Signal};
use pmrt_sched::tree::HostId;

use super::stdin::{Kind, Reply, Request};
use super::{Feed, Progress};
use crate::message::Message;
use crate::options::Readers;
use pmrt_keeper::Input;

/// The most that one reader is sent at a time.
const LONGEST_FEED: u64 = 512 << 10;

/// Puts the flags of standard input back when dropped, whatever a rank did to them.
pub struct Source {
    kind: Kind,
    flags: OFlag,
    chosen: Readers,
    /// Those whose input is relayed, until they have closed it.
    readers: BTreeMap<usize, Reader>,
    /// What was fetched and has not been sent to every reader.
    backlog: VecDeque<u8>,
    /// These two count from the start of the input.
    fetched: u64,
    consumed: u64,
    step: Step,
    is_lent: bool,
    waker: Option<Arc<Waker>>,
    /// To and from the thread, which starts with the first request and ends with pmrun.
    thread: Option<(Sender<Request>, Receiver<io::Result<Reply>>)>,
}

struct Reader {
    host: HostId,
    sent: u64,
    /// It has read all that it was sent.
    is_ready: bool,
    has_offer: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Idle,
    /// The thread has a request.
    Asked,
    /// The terminal has input, which waits until a rank wants it.
    Offered,
    Wanted,
    Ended,
}

impl Source {
    pub fn new(chosen: Readers) -> Source {
        Source {
            kind: Kind::of_stdin(),
            flags: status_flags(),
            chosen,
            readers: BTreeMap::new(),
            backlog: VecDeque::new(),
            fetched: 0,
            consumed: 0,
            step: Step::Idle,
            is_lent: false,
            waker: None,
            thread: None,
        }
    }

    /// For a rank of pmrun's own host. It cannot read the terminal itself, since it is not in the
    /// foreground process group.
    pub fn of_rank(&self, rank: usize) -> Input {
        let is_relayed = self.chosen == Readers::All
            || self.kind == Kind::Terminal
            || self.flags.contains(OFlag::O_NONBLOCK);
        match (self.chosen.includes(rank), is_relayed) {
            (false, _) => Input::Empty,
            (true, false) => Input::Inherited,
            (true, true) => Input::Piped,
        }
    }

    /// `hosts` has the host of each rank. `waker` asks for an `advance`.
    pub fn serve(&mut self, hosts: &[HostId], waker: Arc<Waker>) {
        for (rank, &host) in hosts.iter().enumerate() {
            let input = self.of_rank(rank);
            if input == Input::Piped || input == Input::Inherited && host != HostId::HOME {
                let reader = Reader { host, sent: 0, is_ready: false, has_offer: false };
                self.readers.insert(rank, reader);
            }
        }
        self.waker = Some(waker);
    }

    /// While it is lent to the debugger's prompt, the relay leaves it alone.
    pub fn lend(&mut self, is_lent: bool) {
        self.is_lent = is_lent;
    }

    pub fn hear(&mut self, rank: usize, progress: Progress) {
        let Some(reader) = self.readers.get_mut(&rank) else { return };
        reader.has_offer = false;
        match progress {
            Progress::Wanted if self.step == Step::Offered => self.step = Step::Wanted,
            Progress::Wanted => {}
            Progress::Read(count) | Progress::Closed(count) => {
                reader.is_ready = true;
                let count = count.min(reader.sent);
                if count > self.consumed {
                    self.kind.consume(count - std::mem::replace(&mut self.consumed, count));
                }
            }
        }
        if let Progress::Closed(_) = progress {
            self.readers.remove(&rank);
        }
    }

    /// After an error the ranks see the end of their input.
    pub fn advance(&mut self, outbox: &mut Vec<(HostId, Message)>) -> io::Result<()> {
        let outcome = self.take_reply().and_then(|()| self.ask());
        if outcome.is_err() {
            self.step = Step::Ended;
        }
        let start = self.fetched - self.backlog.len() as u64;
        for (&rank, reader) in self.readers.iter_mut().filter(|(_, reader)| reader.is_ready) {
            let feed = if reader.sent < self.fetched {
                let end = self.fetched.min(reader.sent + LONGEST_FEED);
                let from = std::mem::replace(&mut reader.sent, end);
                let bytes = self.backlog.make_contiguous();
                Feed::Data(bytes[(from - start) as usize..(end - start) as usize].to_vec())
            } else if self.step == Step::Ended {
                Feed::End
            } else if self.step == Step::Offered && !reader.has_offer {
                Feed::Offer
            } else {
                continue;
            };
            (reader.is_ready, reader.has_offer) = (feed == Feed::Offer, feed == Feed::Offer);
            outbox.push((reader.host, Message::Input(rank, feed)));
        }
        let sent_to_all = self.readers.values().map(|reader| reader.sent).min();
        self.backlog.drain(..(sent_to_all.unwrap_or(self.fetched) - start) as usize);
        outcome
    }

    fn take_reply(&mut self) -> io::Result<()> {
        let Some(reply) = self.thread.as_ref().and_then(|(_, it)| it.try_recv().ok()) else {
            return Ok(());
        };
        self.step = match reply? {
            Reply::Data(bytes) => {
                self.fetched += bytes.len() as u64;
                self.backlog.extend(bytes);
                Step::Idle
            }
            Reply::Keys => Step::Offered,
            Reply::End => Step::Ended,
        };
        Ok(())
    }

    fn ask(&mut self) -> io::Result<()> {
        let is_hungry = |reader: &Reader| reader.is_ready && reader.sent == self.fetched;
        let request = match self.step {
            _ if self.is_lent || !self.readers.values().any(is_hungry) => return Ok(()),
            Step::Idle if self.kind == Kind::Terminal => Request::AwaitKeys,
            Step::Idle | Step::Wanted => Request::Fetch,
            Step::Asked | Step::Offered | Step::Ended => return Ok(()),
        };
        let (requests, _) = match &mut self.thread {
            Some(thread) => thread,
            none => none.insert(start_thread(self.kind, self.waker.clone())?),
        };
        let _ = requests.send(request);
        self.step = Step::Asked;
        Ok(())
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        if self.kind != Kind::Terminal && status_flags() != self.flags {
            let _ = fcntl(io::stdin(), FcntlArg::F_SETFL(self.flags));
        }
    }
}

fn status_flags() -> OFlag {
    OFlag::from_bits_retain(fcntl(io::stdin(), FcntlArg::F_GETFL).unwrap_or(0))
}

fn start_thread(
    kind: Kind,
    waker: Option<Arc<Waker>>,
) -> io::Result<(Sender<Request>, Receiver<io::Result<Reply>>)> {
    let ((requests, inbox), (outbox, replies)) = (mpsc::channel(), mpsc::channel());
    std::thread::Builder::new().name("input".into()).spawn(move || {
        // A read from the background now fails, where it would have stopped pmrun.
        let _ = SigSet::from(Signal::SIGTTIN).thread_block();
        for request in inbox {
            let _ = outbox.send(kind.serve(request));
            let _ = waker.as_ref().map(|waker| waker.wake());
        }
    })?;
    Ok((requests, replies))
}
