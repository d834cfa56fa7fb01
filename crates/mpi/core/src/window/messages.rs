//! The route on which a target's runtime serves requests, so that ranks need share no memory.
//!
//! Messages between two ranks keep their order. So accumulations do too, and the answer to one
//! request shows that all earlier ones were performed. Handlers run one at a time, which makes
//! every piece atomic. No lock of this module is held while the engine's is taken.

use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use pmrt_base::limits;
use pmrt_datatype::Buffer;
use pmrt_transport::Endpoint;
use rustc_hash::FxHashMap;

use super::create::agree;
use super::lock_queue::LockQueue;
use super::memory::{Attachments, not_attached};
use super::operation::{Action, Limits, Memory, Operation, Piece, Region};
use super::rdma::RdmaRoute;
use super::wire::{Message, Token};
use super::{Lock, Part};
use crate::active::{self, Handler, HandlerId, Sender};
use crate::collective::{Plain, allgather_values};
use crate::failure::health::Health;
use crate::{Comm, Error, Group, Result, error, progress, runtime, task};

/// A piece and its head fit the shortest limit that a channel can have.
const LIMITS: Limits = Limits { bytes: 12 << 10, runs: 240 };
const _: () = assert!(LIMITS.bytes + Message::head_len(LIMITS.runs) <= 16 << 10);
/// Between hosts a piece and its head fill one system call.
const REMOTE_LIMITS: Limits = Limits { bytes: 56 << 10, ..LIMITS };
/// How much an origin sends to, or asks of, one target before it waits for it.
const UNCONFIRMED_BYTES: usize = 1 << 20;

pub(super) struct Messages {
    id: HandlerId,
    server: Arc<WindowHandler>,
    traffic: Box<[Traffic]>,
    /// Whether the program last completed its operations at their targets. Those that follow then travel
    /// with the next synchronization, which has to go there anyway.
    defers: AtomicBool,
    pub rdma: Option<RdmaRoute>,
}

/// Bytes of this origin's operations on one target, counted from the start.
#[derive(Default)]
struct Traffic {
    sent: AtomicUsize,
    confirmed: AtomicUsize,
    /// The last fetch, and the count that its answer confirms. A flush right after it asks nothing more.
    last_fetch: Mutex<Option<(Token, usize)>>,
}

/// What the handler and the application's threads share.
struct WindowHandler {
    group: Group,
    health: Arc<Health>,
    handlers: Box<[HandlerId]>,
    server: Mutex<Server>,
    inbox: Mutex<Inbox>,
}

struct Server {
    attachments: Attachments,
    lock: LockQueue<(usize, Token)>,
    fetched: Vec<u8>,
}

#[derive(Default)]
struct Inbox {
    next_token: usize,
    awaited: FxHashMap<Token, Awaited>,
    /// The first refusal that has not been reported.
    failure: Option<Error>,
}

struct Awaited {
    rank: usize,
    result: Buffer,
    /// The last answer ends at this packed byte.
    len: usize,
    /// It waits for a lock, which any member may hold.
    is_lock: bool,
    waker: Option<Waker>,
}

/// Ready when a request has all its answers.
pub(super) struct Receipt(Arc<WindowHandler>, Token);

impl Future for Receipt {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let mut inbox = self.0.inbox.lock();
        let Some(awaited) = inbox.awaited.get_mut(&self.1) else {
            return Poll::Ready(inbox.report());
        };
        awaited.waker = (!task::is_blocking(context.waker())).then(|| context.waker().clone());
        Poll::Pending
    }
}

impl Inbox {
    fn report(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Address {
    /// 0 if the rank has no memory.
    handler: u64,
    base: usize,
}

// SAFETY: integers without padding.
unsafe impl Plain for Address {}

impl Messages {
    /// Collective. Sets the base of each part to the one that its rank passed, or fails if one had none.
    pub fn open(comm: &Comm, base: Option<usize>, parts: &mut [Part]) -> Result<Messages> {
        let id = HandlerId::unused();
        let mine = base.map_or_else(Address::default, |base| Address { handler: id.0, base });
        let addresses = allgather_values(comm, mine)?;
        if addresses.iter().any(|address| address.handler == 0) {
            let size = parts[comm.rank()].size;
            let refusal = || error!(NoMem, "cannot allocate {size} bytes: {}", limits::of_memory());
            agree(comm, base.ok_or_else(refusal))??;
        }
        parts.iter_mut().zip(&addresses).for_each(|(part, address)| part.base = address.base);
        let Part { base, size, .. } = parts[comm.rank()];
        let attachments = Attachments::of(base, size);
        let server = Arc::new(WindowHandler {
            group: comm.group().clone(),
            health: comm.health().clone(),
            handlers: addresses.iter().map(|address| HandlerId(address.handler)).collect(),
            server: Mutex::new(Server { attachments, lock: LockQueue::new(), fetched: Vec::new() }),
            inbox: Mutex::default(),
        });
        let registered = id.register(server.clone());
        let messages = Messages {
            id,
            server,
            traffic: parts.iter().map(|_| Traffic::default()).collect(),
            defers: AtomicBool::new(true),
            rdma: None,
        };
        // Only a limit keeps the progress thread from starting.
        agree(comm, registered.map_err(|cause| error!(NoMem, "{cause}")))?.map(|()| messages)
    }

    pub fn change_attachments(
        &self,
        change: impl FnOnce(&mut Attachments) -> Result<()>,
    ) -> Result<()> {
        change(&mut self.server.server.lock().attachments)
    }

    /// Leaves to the network what it can do. For a request the origin's buffers are free on return,
    /// or else when the receipt is ready.
    pub fn begin(
        &self,
        rank: usize,
        operation: Operation<'_>,
        region: &Region<'_>,
        len: usize,
        is_request: bool,
    ) -> Result<Option<Receipt>> {
        match &self.rdma {
            Some(rdma) if !is_request && rdma.transfer(rank, operation, region, len) => Ok(None),
            Some(rdma) if rdma.combines(operation, region) => {
                let limits = Limits { runs: 1, ..LIMITS };
                operation.for_each_piece(region, len, limits, |piece, offset| {
                    let result = operation.result().map(|result| (result, offset));
                    if rdma.combine(rank, region, piece, result) {
                        return Ok(());
                    }
                    let end = offset + piece.len();
                    let token = result.map(|(result, _)| self.expect(rank, result.clone(), end).1);
                    let posted =
                        self.post_piece(rank, token.unwrap_or(Token(0)), piece, offset..end, false);
                    token.filter(|_| is_request).inspect(|&token| self.await_answer(token));
                    posted
                })?;
                if is_request && operation.result().is_some() {
                    rdma.complete(rank, true)?;
                }
                Ok(None)
            }
            _ => self.send(rank, operation, region, len, is_request),
        }
    }

    /// The operand has been copied on return. There is a receipt if the operation fetches.
    fn send(
        &self,
        rank: usize,
        operation: Operation<'_>,
        region: &Region<'_>,
        len: usize,
        is_request: bool,
    ) -> Result<Option<Receipt>> {
        let receipt = operation.result().map(|result| self.expect(rank, result.clone(), len));
        let token = receipt.as_ref().map_or(Token(0), |receipt| receipt.1);
        let mut outcome = Ok(());
        let is_near = runtime::process().endpoints().is_near(self.server.group.peer(rank));
        let limits = if is_near { LIMITS } else { REMOTE_LIMITS };
        let defers = receipt.is_none() && !is_request && self.defers.load(Relaxed);
        operation.for_each_piece(region, len, limits, |piece, offset| {
            let can_wait = defers || offset + piece.len() < len;
            // The remaining pieces go out even after a refusal, since the receipt awaits the last.
            outcome =
                outcome.clone().and(self.post_piece(rank, token, piece, offset..len, can_wait));
            Ok(())
        })?;
        outcome.map(|()| receipt)
    }

    /// The packed bytes are those from the piece's start to the end of the last answer for `token`.
    fn post_piece(
        &self,
        rank: usize,
        token: Token,
        piece: &Piece<'_>,
        Range { start: offset, end: len }: Range<usize>,
        can_wait: bool,
    ) -> Result<()> {
        let (&Piece { action, runs, operand }, traffic) = (piece, &self.traffic[rank]);
        let (end, before) = (offset + piece.len(), traffic.sent.load(Relaxed));
        let access = Message::Access { token, end, action, runs: runs.into(), operand };
        active::with_sender(|sender| self.server.send(sender, rank, &access, can_wait));
        let cost = end - offset + Message::head_len(runs.len());
        let sent = traffic.sent.fetch_add(cost, Relaxed) + cost;
        if action.fetches() && end == len {
            *traffic.last_fetch.lock() = Some((token, before + cost));
        }
        if sent.saturating_sub(traffic.confirmed.load(Relaxed)) > UNCONFIRMED_BYTES {
            return self.flush(rank..rank + 1);
        }
        Ok(())
    }

    pub fn lock(&self, rank: usize, lock: Lock) -> Result<()> {
        self.server.health.require_alive(None)?;
        self.ask(rank..rank + 1, |token| Message::Lock(token, lock));
        self.server.inbox.lock().report()
    }

    pub fn unlock(&self, ranks: Range<usize>) -> Result<()> {
        let completed = self.complete_rdma(ranks.clone(), false);
        self.defers.store(true, Relaxed);
        self.ask(ranks, Message::Unlock);
        completed.and(self.server.inbox.lock().report())
    }

    #[inline(never)]
    pub fn flush(&self, ranks: impl Iterator<Item = usize> + Clone) -> Result<()> {
        let unconfirmed = |&rank: &usize| {
            self.traffic[rank].confirmed.load(Relaxed) < self.traffic[rank].sent.load(Relaxed)
        };
        self.defers.store(true, Relaxed);
        let (mut fetches, mut to_ask) = (Vec::new(), Vec::new());
        for rank in ranks.clone().filter(unconfirmed) {
            let Traffic { sent, last_fetch, .. } = &self.traffic[rank];
            match last_fetch.lock().filter(|&(_, count)| count == sent.load(Relaxed)) {
                Some(fetch) => fetches.push((rank, fetch)),
                None => to_ask.push(rank),
            }
        }
        self.ask(to_ask.into_iter(), Message::Flush);
        for (rank, (token, count)) in fetches {
            self.await_answer(token);
            self.traffic[rank].confirmed.fetch_max(count, Relaxed);
        }
        let completed = self.complete_rdma(ranks, false);
        completed.and(self.server.inbox.lock().report())
    }

    pub fn await_fetches(&self, ranks: Range<usize>) -> Result<()> {
        if self.defers.swap(false, Relaxed) {
            progress::step();
        }
        let fetches: Vec<Token> = {
            let inbox = self.server.inbox.lock();
            let fetches = inbox
                .awaited
                .iter()
                .filter(|(_, awaited)| awaited.len > 0 && ranks.contains(&awaited.rank));
            fetches.map(|(&token, _)| token).collect()
        };
        fetches.into_iter().for_each(|token| self.await_answer(token));
        let completed = self.complete_rdma(ranks, true);
        completed.and(self.server.inbox.lock().report())
    }

    fn complete_rdma(&self, ranks: impl Iterator<Item = usize>, only_locally: bool) -> Result<()> {
        let Some(rdma) = &self.rdma else { return Ok(()) };
        let outcomes = Vec::from_iter(ranks.map(|rank| rdma.complete(rank, only_locally)));
        outcomes.into_iter().collect()
    }

    /// Sends each rank a request, and waits for all answers.
    fn ask(&self, ranks: impl Iterator<Item = usize>, request: impl Fn(Token) -> Message<'static>) {
        let send = |rank: usize| {
            let (sent, token) =
                (self.traffic[rank].sent.load(Relaxed), self.expect(rank, Buffer::empty(), 0).1);
            let request = request(token);
            if let Message::Lock(..) = request {
                self.server.inbox.lock().awaited.entry(token).and_modify(|it| it.is_lock = true);
                self.server.give_up();
            }
            self.post(rank, &request);
            (rank, sent, token)
        };
        for (rank, sent, token) in ranks.map(send).collect::<Vec<_>>() {
            self.await_answer(token);
            self.traffic[rank].confirmed.fetch_max(sent, Relaxed);
        }
    }

    fn await_answer(&self, token: Token) {
        progress::wait_until(|| !self.server.inbox.lock().awaited.contains_key(&token));
    }

    fn expect(&self, rank: usize, result: Buffer, len: usize) -> Receipt {
        let mut inbox = self.server.inbox.lock();
        inbox.next_token += 1;
        let token = Token(inbox.next_token);
        inbox.awaited.insert(token, Awaited { rank, result, len, is_lock: false, waker: None });
        drop(inbox);
        self.server.give_up();
        Receipt(self.server.clone(), token)
    }

    fn post(&self, rank: usize, message: &Message<'_>) {
        active::with_sender(|sender| self.server.post(sender, rank, message));
    }
}

impl Drop for Messages {
    fn drop(&mut self) {
        self.id.unregister();
    }
}

impl WindowHandler {
    fn post(&self, sender: &mut Sender<'_>, rank: usize, message: &Message<'_>) {
        self.send(sender, rank, message, false);
    }

    fn send(&self, sender: &mut Sender<'_>, rank: usize, message: &Message<'_>, can_wait: bool) {
        let (head, payload) = message.encode();
        sender.send(self.group.peer(rank), self.handlers[rank], [&head, payload], can_wait);
    }

    fn serve(&self, origin: usize, request: Message<'_>, sender: &mut Sender<'_>) {
        let Server { attachments, lock, fetched } = &mut *self.server.lock();
        let done = |token| Message::Answer { token, end: 0, data: &[] };
        match request {
            Message::Access { token, end, action, ref runs, operand } => {
                if let (Action::Read, [run]) = (action, &runs[..])
                    && let Some(start) = attachments.place(run)
                {
                    // SAFETY: the program has opened the run to the window.
                    let data = unsafe { std::slice::from_raw_parts(start, run.len()) };
                    return self.post(sender, origin, &Message::Answer { token, end, data });
                }
                let refused = runs.iter().find(|run| attachments.check(run).is_err());
                if refused.is_some()
                    || (Piece { action, runs, operand }).perform(attachments, fetched).is_err()
                {
                    fetched.clear();
                    self.post(
                        sender,
                        origin,
                        &Message::Refusal(refused.cloned().unwrap_or_default()),
                    );
                }
                if action.fetches() {
                    self.post(sender, origin, &Message::Answer { token, end, data: fetched });
                }
            }
            Message::Flush(token) => self.post(sender, origin, &done(token)),
            Message::Lock(token, wanted) => lock.ask((origin, token), wanted),
            Message::Unlock(token) => {
                lock.release();
                self.post(sender, origin, &done(token));
            }
            Message::Answer { .. } | Message::Refusal(_) => {}
        }
        while let Some((rank, token)) = lock.grant() {
            self.post(sender, rank, &done(token));
        }
    }

    fn take_answer(&self, token: Token, end: usize, data: &[u8]) {
        let mut inbox = self.inbox.lock();
        let Some(awaited) = inbox.awaited.get(&token).filter(|awaited| end <= awaited.len) else {
            return;
        };
        awaited.result.unpack(end - data.len(), data);
        if end == awaited.len
            && let Some(waker) = inbox.awaited.remove(&token).and_then(|awaited| awaited.waker)
        {
            waker.wake();
        }
    }
}

impl Handler for WindowHandler {
    fn give_up(&self) {
        if !crate::failure::has_struck() {
            return;
        }
        let Inbox { awaited, failure, .. } = &mut *self.inbox.lock();
        awaited.retain(|_, awaited| {
            let needed = (!awaited.is_lock).then_some(awaited.rank);
            let Err(error) = self.health.require_alive(needed) else { return true };
            failure.get_or_insert(error);
            awaited.waker.take().into_iter().for_each(Waker::wake);
            false
        });
    }

    fn handle(&self, from: Endpoint, message: &[u8], replies: &mut Sender<'_>) {
        let failure =
            match self.group.rank_of(from).zip(Message::decode(message, REMOTE_LIMITS.bytes)) {
                Some((_, Message::Answer { token, end, data })) => {
                    return self.take_answer(token, end, data);
                }
                Some((_, Message::Refusal(run))) => not_attached(&run),
                Some((origin, request)) => return self.serve(origin, request, replies),
                None => error!(
                    Intern,
                    "process {} sent the window a malformed message",
                    crate::runtime::process().endpoints().peer(from).rank
                ),
            };
        self.inbox.lock().failure.get_or_insert(failure);
    }
}
