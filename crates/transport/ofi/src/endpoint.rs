//! A rank's endpoint, with its address vector and its completion queue. They last as long as the process.

use crate::library::{Library, unnoticed};
use crate::provider::{Offer, Provider};
use crate::sys::{self, CqEntry, CqError, Opaque};
use std::ffi::c_int;
use std::os::fd::RawFd;
use std::{io, ptr};

const MOST_OPERATIONS: usize = 1024;
const MOST_RECEIVES: usize = 32;
const LONGEST_NAME: usize = 512;

/// A peer's place in the address vector.
#[derive(Clone, Copy)]
pub(crate) struct Address(pub u64);

/// What the provider allows.
pub(crate) struct Limits {
    pub inject: usize,
    pub message: usize,
    /// The bytes before each message that are the provider's.
    pub prefix: usize,
    /// The longest atomic operation that keeps its order.
    pub ordered: usize,
    pub operations: usize,
    pub receives: usize,
    pub key_size: usize,
}

pub(crate) struct Endpoint {
    pub library: &'static Library,
    pub provider: Provider,
    pub limits: Limits,
    pub mr_mode: c_int,
    /// What peers put into their address vectors.
    pub name: Vec<u8>,
    /// It is readable when there is work, provided that [`Endpoint::may_sleep`] has said so.
    pub descriptor: Option<RawFd>,
    pub domain: *mut sys::Domain,
    pub ep: *mut sys::Ep,
    fabric: *mut sys::Fabric,
    av: *mut sys::Av,
    cq: *mut sys::Cq,
}

/// An operation has ended.
pub(crate) struct Event {
    pub context: Opaque,
    /// The bytes that a receive has got.
    pub outcome: io::Result<usize>,
}

impl Endpoint {
    pub fn open(offer: Offer, peers: usize) -> io::Result<&'static Endpoint> {
        let Provider { name, domain, .. } = offer.provider.clone();
        let endpoint = unnoticed(|| Endpoint::assemble(offer, peers)).map_err(|cause| {
            io::Error::other(format!("cannot open libfabric's {name} on {domain}: {cause}"))
        })?;
        Ok(Box::leak(Box::new(endpoint)))
    }

    fn assemble(offer: Offer, peers: usize) -> io::Result<Endpoint> {
        let (library, info, provider) = (offer.library, offer.info, offer.provider.clone());
        // Some providers keep pointers into the description.
        std::mem::forget(offer);
        let (check, none) = (|call, status| library.check(call, status), ptr::null_mut());
        // SAFETY: each object is used only after the call that makes it has succeeded.
        unsafe {
            let (tx, attributes) = (&mut *(*info).tx, &*(*info).ep);
            // Only writes wait for their delivery, and each of them asks for that.
            tx.op_flags = 0;
            let has_prefix = (*info).mode & sys::MSG_PREFIX != 0;
            let limits = Limits {
                inject: tx.inject_size,
                message: attributes.max_msg_size,
                prefix: if has_prefix { attributes.msg_prefix_size } else { 0 },
                ordered: attributes.max_order_sizes.into_iter().fold(usize::MAX, usize::min),
                operations: tx.size.clamp(1, MOST_OPERATIONS),
                receives: (*(*info).rx).size.clamp(1, MOST_RECEIVES),
                key_size: (*(*info).domain).mr_key_size,
            };
            let (mut fabric, mut domain) = (ptr::null_mut(), ptr::null_mut());
            check("fi_fabric", (library.fabric)((*info).fabric, &mut fabric, none))?;
            check("fi_domain", ((*fabric).ops.domain)(fabric, info, &mut domain, none))?;
            let (mut av, mut ep, ops) = (ptr::null_mut(), ptr::null_mut(), (*domain).ops);
            let kind = (*(*info).domain).av_type;
            let mut table = sys::AvAttr { kind, count: peers, ..Default::default() };
            check("fi_av_open", (ops.av_open)(domain, &mut table, &mut av, none))?;
            let open_queue = |wait_obj| {
                let (size, format) = (limits.operations + limits.receives, sys::CQ_FORMAT_MSG);
                let mut queue = sys::CqAttr { size, format, wait_obj, ..Default::default() };
                let mut cq = ptr::null_mut();
                check("fi_cq_open", (ops.cq_open)(domain, &mut queue, &mut cq, none)).map(|()| cq)
            };
            // The descriptor of `sockets` shows completions, but not the traffic that leads to them.
            let waitable = (provider.name != "sockets").then(|| open_queue(sys::WAIT_FD).ok());
            let mut fd: c_int = -1;
            let cq = match waitable.flatten() {
                Some(cq) => {
                    sys::control(cq, sys::GETWAIT, &raw mut fd);
                    cq
                }
                None => open_queue(sys::WAIT_NONE)?,
            };
            check("fi_endpoint", (ops.endpoint)(domain, info, &mut ep, none))?;
            check("fi_ep_bind", sys::bind(ep, av, 0))?;
            check("fi_ep_bind", sys::bind(ep, cq, sys::SEND | sys::RECV))?;
            check("fi_enable", sys::control(ep, sys::ENABLE, none))?;
            let (mut name, mut len) = (vec![0; LONGEST_NAME], LONGEST_NAME);
            check("fi_getname", ((*(*ep).cm).getname)(ep, name.as_mut_ptr(), &mut len))?;
            name.truncate(len);
            let (mr_mode, descriptor) = ((*(*info).domain).mr_mode, (fd >= 0).then_some(fd));
            Ok(Endpoint {
                library,
                provider,
                limits,
                mr_mode,
                name,
                descriptor,
                domain,
                ep,
                fabric,
                av,
                cq,
            })
        }
    }

    pub fn demands(&self, mr_modes: c_int) -> bool {
        self.mr_mode & mr_modes != 0
    }

    pub fn insert(&self, name: &[u8]) -> io::Result<Address> {
        // The provider reads as much as an address of its own kind has.
        let (mut padded, mut address) = (name.to_vec(), u64::MAX);
        padded.resize(LONGEST_NAME + 1, 0);
        // SAFETY: there is one name, and room for one address.
        let count = unsafe {
            ((*self.av).ops.insert)(self.av, padded.as_ptr(), 1, &mut address, 0, ptr::null_mut())
        };
        self.library.check("fi_av_insert", if count == 0 { -libc::EINVAL } else { count })?;
        Ok(Address(address))
    }

    /// Whether the provider has taken the operation for which `call` returned `status`.
    pub fn took(&self, call: &str, status: isize) -> io::Result<bool> {
        match status as c_int {
            status if status == -libc::EAGAIN => Ok(false),
            status => self.library.check(call, status).map(|()| true),
        }
    }

    pub fn messages(&self) -> &sys::MsgOps {
        // SAFETY: every endpoint was opened for messages.
        unsafe { &*(*self.ep).msg }
    }

    /// Lets the provider work, and appends some of the operations that have ended.
    pub fn poll(&self, events: &mut Vec<Event>) -> io::Result<()> {
        let mut entries = [CqEntry::default(); 16];
        let event = |entry: &CqEntry, outcome| Event {
            context: ptr::with_exposed_provenance_mut(entry.context),
            outcome,
        };
        // SAFETY: there is room for the entries, in the format that the queue was opened with.
        let count = unsafe { ((*self.cq).ops.read)(self.cq, entries.as_mut_ptr(), entries.len()) };
        if count == -sys::EAVAIL as isize {
            let mut error = CqError::default();
            // SAFETY: there is room for the entry.
            let count = unsafe { ((*self.cq).ops.readerr)(self.cq, &mut error, 0) };
            if self.took("fi_cq_readerr", count)? && count > 0 {
                let outcome = self.library.check("a transfer", -error.err.abs().max(1));
                events.push(event(&error.entry, outcome.map(|()| 0)));
            }
        } else if self.took("fi_cq_read", count)? {
            events.extend(entries[..count as usize].iter().map(|one| event(one, Ok(one.len))));
        }
        Ok(())
    }

    /// `None` if there is no descriptor to sleep on.
    pub fn may_sleep(&self) -> Option<bool> {
        self.descriptor?;
        let mut queue = self.cq.cast();
        // SAFETY: the list has the one queue.
        let status = unsafe { ((*self.fabric).ops.trywait)(self.fabric, &mut queue, 1) };
        self.took("fi_trywait", status as isize).ok()
    }
}

/// An operation that the provider has taken. The provider may use the first field until it ends.
#[repr(C)]
pub(crate) struct Posted<T> {
    context: [usize; 8],
    purpose: T,
}

impl<T> Posted<T> {
    /// `post` gets the context, and says whether the provider has taken it. If not, `purpose` comes back.
    pub fn post(
        purpose: T,
        post: impl FnOnce(Opaque) -> io::Result<bool>,
    ) -> Result<(), (T, Option<io::Error>)> {
        let context = Box::into_raw(Box::new(Posted { context: [0; 8], purpose }));
        context.expose_provenance();
        match post(context.cast()) {
            Ok(true) => Ok(()),
            // SAFETY: nobody else has the context.
            refusal => Err((unsafe { Posted::end(context.cast()) }, refusal.err())),
        }
    }

    /// # Safety
    /// `context` was made by [`Posted::post`] for this type, and is no longer the provider's.
    pub unsafe fn end(context: Opaque) -> T {
        // SAFETY: the caller's promise.
        unsafe { Box::from_raw(context.cast::<Posted<T>>()) }.purpose
    }
}
