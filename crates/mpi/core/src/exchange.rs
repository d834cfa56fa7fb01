//! The kinds of send-receive that need more than a send and a receive: a copy, or a request.

use pmrt_datatype::Buffer;

use crate::p2p::{self, Mode};
use crate::{Comm, Completion, Partner, Request, Result, Tag, task};

/// A partner and a tag.
pub type End = (Partner, Tag);

/// The packed bytes of a buffer that is about to be received into.
struct Snapshot {
    _bytes: Vec<u8>,
    buffer: Buffer,
}

impl Snapshot {
    /// Nothing is copied unless both directions have a partner.
    fn of(data: &Buffer, dest: Partner, source: Partner) -> Snapshot {
        if dest == Partner::Null || source == Partner::Null {
            return Snapshot { _bytes: Vec::new(), buffer: data.clone() };
        }
        let mut bytes = data.to_vec();
        // SAFETY: both users keep the snapshot until its send is complete.
        let buffer = unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) };
        Snapshot { _bytes: bytes, buffer }
    }
}

pub fn sendrecv_replace(comm: &Comm, data: &Buffer, to: End, from: End) -> Result<Completion> {
    let old = Snapshot::of(data, to.0, from.0);
    p2p::sendrecv(comm, (&old.buffer, to.0, to.1), (data, from.0, from.1))
}

pub fn isendrecv(comm: &Comm, data: &Buffer, to: End, into: &Buffer, from: End) -> Result<Request> {
    start(comm, Snapshot { _bytes: Vec::new(), buffer: data.clone() }, to, into, from)
}

pub fn isendrecv_replace(comm: &Comm, data: &Buffer, to: End, from: End) -> Result<Request> {
    start(comm, Snapshot::of(data, to.0, from.0), to, data, from)
}

fn start(comm: &Comm, data: Snapshot, to: End, into: &Buffer, from: End) -> Result<Request> {
    let receiving = p2p::irecv(comm, into, from.0, from.1)?;
    let sending = p2p::isend(comm, &data.buffer, to.0, to.1, Mode::Standard)?;
    task::spawn(comm.owner(), async move {
        let _kept = data;
        let (sent, received) = (sending.await, receiving.await);
        sent.and(received)
    })
}
