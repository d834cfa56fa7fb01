//! Reads, writes and atomic operations on a peer's memory.

use crate::endpoint::{Address, Endpoint};
use crate::pool::{self, Buffer};
use crate::provider::Abilities;
use crate::region::{Region, Remote};
use crate::streams::Ofi;
use crate::sys::{self, AtomicOp, AtomicType, Opaque, RemoteSpan, Span};
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::{io, ptr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Atomic {
    pub datatype: AtomicType,
    pub op: AtomicOp,
    pub fetches: bool,
}

/// All but the first two copy, and take at most [`Access::MOST_COPIED`] bytes.
#[derive(Clone, Copy)]
pub enum Access<'a> {
    /// Into the caller's memory.
    Read(*mut u8),
    /// From the caller's memory.
    Write(*const u8),
    Fetch,
    Store(&'a [u8]),
    /// The operand of a comparison is the new value followed by the expected one.
    Atomic(Atomic, &'a [u8]),
}

impl Access<'_> {
    pub const MOST_COPIED: usize = pool::LARGE / 4;
}

/// What peers are to do with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// One of them reads it once. Its registration may be kept for another time.
    Message,
    Window,
}

/// Names memory that is open to peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Exposure(u64);

/// How an access has ended.
#[derive(Default)]
pub struct Completion {
    parts_left: AtomicUsize,
    has_failed: AtomicBool,
    fetched: OnceLock<Box<[u8]>>,
}

impl Completion {
    /// Once it has ended, whether it has succeeded. What it wrote is then in the peer's memory.
    pub fn outcome(&self) -> Option<bool> {
        let has_ended = self.parts_left.load(Ordering::Acquire) == 0;
        has_ended.then(|| !self.has_failed.load(Ordering::Relaxed))
    }

    /// What an access that copies has read.
    pub fn fetched(&self) -> &[u8] {
        self.fetched.get().map_or(&[], |bytes| bytes)
    }
}

#[derive(Clone, Copy)]
enum Verb {
    Read,
    Write,
    Atomic(Atomic),
}

enum Local {
    /// The caller's memory, with its registration if the provider needs one.
    Lent(*mut u8, Option<Rc<Region>>),
    /// The operand, what it is compared with, and the result, each as long as the access.
    Copied(Buffer),
}

/// One operation of the provider's.
pub(crate) struct Request {
    verb: Verb,
    local: Local,
    remote: Rc<Remote>,
    offset: usize,
    len: usize,
    completion: Arc<Completion>,
}

/// A request in the provider's terms, which stay valid while the request is in its hands.
pub(crate) struct Order {
    verb: Verb,
    local: *mut u8,
    descriptor: Opaque,
    remote: RemoteSpan,
}

impl Request {
    pub fn order(&mut self, endpoint: &'static Endpoint) -> io::Result<Order> {
        let (local, descriptor) = match &mut self.local {
            Local::Lent(start, region) => {
                (*start, region.as_deref().map_or(ptr::null_mut(), Region::descriptor))
            }
            Local::Copied(buffer) => (buffer.start(), buffer.descriptor(endpoint)?),
        };
        let (address, key) =
            (self.remote.address.wrapping_add(self.offset as u64), self.remote.key);
        let remote = RemoteSpan { address, count: self.len, key };
        Ok(Order { verb: self.verb, local, descriptor, remote })
    }

    pub fn end(self, has_succeeded: bool, pool: &mut pool::Pool) {
        let Request { verb, local, len, completion, .. } = self;
        if let Local::Copied(mut buffer) = local {
            let result = match verb {
                Verb::Read => Some(0),
                Verb::Atomic(Atomic { fetches: true, .. }) => Some(2 * len),
                _ => None,
            };
            if let Some(start) = result.filter(|_| has_succeeded) {
                completion.fetched.get_or_init(|| buffer.bytes()[start..][..len].into());
            }
            pool.give_back(buffer);
        }
        completion.has_failed.fetch_or(!has_succeeded, Ordering::Relaxed);
        completion.parts_left.fetch_sub(1, Ordering::Release);
    }
}

impl Order {
    /// Returns whether the provider has taken it.
    ///
    /// # Safety
    /// The request is kept with `context` until that completes.
    pub unsafe fn post(
        self,
        endpoint: &Endpoint,
        peer: Address,
        context: Opaque,
    ) -> io::Result<bool> {
        let Order { verb, local, mut descriptor, mut remote } = self;
        let (ep, len, desc) = (endpoint.ep, remote.count, &raw mut descriptor);
        if let Verb::Atomic(atomic) = verb {
            remote.count /= atomic.datatype.size();
        }
        let [operand, expected, result] =
            [0, 1, 2].map(|nth| Span { start: local.wrapping_add(nth * len), count: remote.count });
        let (local, remote, peer) = (&raw const operand, &raw const remote, peer.0);
        let spans = sys::Spans { local, desc, local_count: 1, peer, remote, remote_count: 1 };
        let (read, written) = (sys::COMPLETION, sys::COMPLETION | sys::DELIVERY_COMPLETE);
        // SAFETY: the caller's promise. No request is made of an endpoint without the ability.
        let (call, status) = unsafe {
            let (rma, atomics) = ((*ep).rma, (*ep).atomic);
            match verb {
                Verb::Read => {
                    let message = sys::RmaMsg { spans, context, data: 0 };
                    ("fi_readmsg", ((*rma).readmsg)(ep, &message, read))
                }
                Verb::Write => {
                    let message = sys::RmaMsg { spans, context, data: 0 };
                    ("fi_writemsg", ((*rma).writemsg)(ep, &message, written))
                }
                Verb::Atomic(Atomic { datatype, op, fetches }) => {
                    let message = &sys::AtomicMsg { spans, datatype, op, context, data: 0 };
                    if op == AtomicOp::CompareAndSwap {
                        let compare = (*atomics).compwritemsg;
                        let status =
                            compare(ep, message, &expected, desc, 1, &result, desc, 1, read);
                        ("fi_compare_atomicmsg", status)
                    } else if fetches {
                        let fetch = (*atomics).readwritemsg;
                        ("fi_fetch_atomicmsg", fetch(ep, message, &result, desc, 1, read))
                    } else {
                        ("fi_atomicmsg", ((*atomics).writemsg)(ep, message, written))
                    }
                }
            }
        };
        endpoint.took(call, status)
    }
}

impl Ofi {
    pub fn has_rma(&self) -> bool {
        self.endpoint.provider.abilities >= Abilities::Rma
    }

    /// The most bytes that one such operation takes while it keeps its order. It may be none.
    pub fn longest_atomic(&self, Atomic { datatype, op, fetches }: Atomic) -> usize {
        let (Endpoint { ep, provider, limits, .. }, mut count) = (self.endpoint, 0);
        // SAFETY: the table is there if the ability is, and the call fills the count.
        let is_valid = provider.abilities == Abilities::Atomics
            && unsafe {
                let atomics = &*(**ep).atomic;
                let valid = match op {
                    AtomicOp::CompareAndSwap => atomics.compwritevalid,
                    _ if fetches => atomics.readwritevalid,
                    _ => atomics.writevalid,
                };
                valid(*ep, datatype, op, &mut count) == 0
            };
        let most = if is_valid { limits.ordered.min(Access::MOST_COPIED) } else { 0 };
        count.min(most / datatype.size()) * datatype.size()
    }

    /// Returns the key for [`Ofi::access`].
    ///
    /// # Safety
    /// The memory is there for that use until [`Ofi::conceal`].
    pub unsafe fn expose(
        &mut self,
        range: Range<usize>,
        intent: Intent,
    ) -> io::Result<(Exposure, Vec<u8>)> {
        let (start, len, both) = (range.start, range.len(), sys::REMOTE_READ | sys::REMOTE_WRITE);
        self.require_rma()?;
        // SAFETY: the caller's promise.
        let region = unsafe {
            match intent {
                Intent::Message => self.cache.get(range, sys::REMOTE_READ)?,
                Intent::Window => Rc::new(Region::register(self.endpoint, range, both)?),
            }
        };
        let key = region.key(start)?;
        if intent == Intent::Message {
            self.expect_transfer(len);
            self.offered += 1;
        }
        self.exposures += 1;
        self.exposed.insert(Exposure(self.exposures), (region, intent));
        Ok((Exposure(self.exposures), key))
    }

    pub fn conceal(&mut self, exposure: Exposure) {
        if let Some((_, Intent::Message)) = self.exposed.remove(&exposure) {
            self.offered -= 1;
        }
    }

    /// Queues an access to the bytes at `place` in what `peer` has exposed under `key`.
    ///
    /// # Safety
    /// Memory that is lent is there for that use until the access has ended.
    pub unsafe fn access(
        &mut self,
        peer: usize,
        key: &[u8],
        place: Range<usize>,
        access: Access<'_>,
    ) -> io::Result<Arc<Completion>> {
        self.require_rma()?;
        let remote = Rc::new(Remote::map(self.endpoint, key)?);
        let (completion, longest) = (Arc::<Completion>::default(), self.endpoint.limits.message);
        let (verb, lent, operand) = match access {
            Access::Read(start) => (Verb::Read, Some((start, sys::READ)), &[][..]),
            Access::Write(start) => (Verb::Write, Some((start.cast_mut(), sys::WRITE)), &[][..]),
            Access::Fetch => (Verb::Read, None, &[][..]),
            Access::Store(bytes) => (Verb::Write, None, bytes),
            Access::Atomic(atomic, bytes) => (Verb::Atomic(atomic), None, bytes),
        };
        let locals = match lent {
            Some((start, access)) => {
                let range = start.expose_provenance()..start.addr() + place.len();
                // SAFETY: peers get no access.
                let register = || unsafe { self.cache.get(range, access) };
                let region = self.endpoint.demands(sys::MR_LOCAL).then(register).transpose()?;
                let part = |done| Local::Lent(start.wrapping_add(done), region.clone());
                (0..place.len()).step_by(longest).map(part).collect()
            }
            None if place.len() > longest.min(Access::MOST_COPIED) => {
                return Err(io::Error::other("the access is too long to be copied"));
            }
            None => {
                let parts = if let Verb::Atomic(_) = verb { 3 } else { 1 };
                let mut buffer = self.pool.take(parts * place.len());
                buffer.bytes()[..operand.len()].copy_from_slice(operand);
                vec![Local::Copied(buffer)]
            }
        };
        completion.parts_left.store(locals.len(), Ordering::Relaxed);
        self.expect_transfer(place.len());
        let requests = &mut self.contact(peer).requests;
        for (local, offset) in locals.into_iter().zip(place.clone().step_by(longest)) {
            let (remote, completion) = (remote.clone(), completion.clone());
            let len = longest.min(place.end - offset);
            requests.push_back(Request { verb, local, remote, offset, len, completion });
        }
        Ok(completion)
    }

    fn require_rma(&self) -> io::Result<()> {
        if self.has_rma() { Ok(()) } else { Err(io::ErrorKind::Unsupported.into()) }
    }
}
