//! A communicator as collective algorithms see it.

use crate::check::collectives::fell_short;
use crate::check::signature::Signature;
use crate::comm::Comm;
use crate::engine::engine;
use crate::engine::send::Address;
use crate::engine::sink::{Sink, truncated};
use crate::envelope::{Envelope, Partner, Plane, Tag};
use crate::p2p::{self, Mode};
use crate::request::{self, Request};
use crate::{Error, Result, task};
use pmrt_collective::shared::NoBoard;
use pmrt_collective::{Hosts, Link};
use pmrt_datatype::{Buffer, Kernel};
use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// Up to this length a blocking call watches for its last message, and does without a request.
const LONGEST_AWAITED: usize = 4 << 10;

/// The messages of one operation on a communicator, which `C` borrows or owns.
#[derive(Clone)]
pub struct CommLink<C> {
    comm: C,
    plane: Plane,
    tag: Tag,
    signature: Signature,
}

/// A message of a collective operation: its request, until it is over. Dropping it sooner cancels it.
pub struct Transfer(Result<Option<Request>>);

impl Future for Transfer {
    type Output = Result<()>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        match &mut self.0 {
            Ok(None) => Poll::Ready(Ok(())),
            Ok(Some(request)) => {
                let outcome = ready!(Pin::new(request).poll(context));
                self.0 = Ok(None);
                Poll::Ready(outcome.map(drop))
            }
            Err(error) => Poll::Ready(Err(error.clone())),
        }
    }
}

impl Drop for Transfer {
    #[inline]
    fn drop(&mut self) {
        if let Ok(Some(request)) = self.0 {
            request::abandon(request);
        }
    }
}

impl<C: Deref<Target = Comm>> CommLink<C> {
    #[inline]
    pub fn new(comm: C, plane: Plane, tag: Tag) -> CommLink<C> {
        CommLink { comm, plane, tag, signature: Signature::NONE }
    }

    #[inline]
    pub(crate) fn signed(self, signature: Signature) -> CommLink<C> {
        CommLink { signature, ..self }
    }

    pub(crate) fn signature(&self) -> Signature {
        self.signature
    }

    #[inline]
    pub(crate) fn tag(&self) -> Tag {
        self.tag
    }

    #[inline]
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    #[inline]
    fn receive(&self, from: usize, sink: Sink) -> Transfer {
        let selector = self.comm.selector(self.plane, Partner::Rank(from as u32), self.tag);
        Transfer(
            p2p::start_receive(self.comm.owner(), selector.expect("a rank is not null"), sink)
                .map(Some),
        )
    }
}

impl<C: Deref<Target = Comm>> Link for CommLink<C> {
    type Error = Error;
    type Transfer = Transfer;
    type Board = NoBoard<Error>;

    #[inline]
    fn rank(&self) -> usize {
        self.comm.rank()
    }

    #[inline]
    fn size(&self) -> usize {
        self.comm.partners()
    }

    #[inline]
    fn crowded(&self) -> bool {
        self.comm.is_crowded()
    }

    #[inline]
    fn hosts(&self) -> Option<&Hosts> {
        self.comm.hosts()
    }

    #[cold]
    fn mismatch(&self, from: usize, sent: usize, room: usize) -> Result<()> {
        let context = self.comm.context().on(self.plane);
        let envelope = Envelope { context, source: from as u32, tag: self.tag };
        if sent > room {
            return Err(truncated(envelope, sent, room));
        }
        let peer = self.comm.address(self.plane, from, self.tag).peer;
        fell_short(peer, &envelope, self.signature, [sent, room]);
        Ok(())
    }

    fn send(&self, to: usize, data: &Buffer) -> Transfer {
        let to =
            Address { signature: self.signature, ..self.comm.address(self.plane, to, self.tag) };
        Transfer(p2p::start_send(self.comm.owner(), &to, data, Mode::Standard))
    }

    fn recv(&self, from: usize, into: &Buffer) -> Transfer {
        self.receive(from, Sink::storing(into))
    }

    #[inline]
    fn recv_last(&self, from: usize, into: &Buffer) -> Transfer {
        let is_blocking = self.plane == Plane::Collective && self.tag.0.is_multiple_of(2);
        let peer = self.comm.address(self.plane, from, self.tag).peer;
        if is_blocking
            && into.len() <= LONGEST_AWAITED
            && !task::any_woken()
            && let Some(selector) =
                self.comm.selector(self.plane, Partner::Rank(from as u32), self.tag)
            && engine().receive_at_once(peer, (&selector.pattern, self.signature), into).is_some()
        {
            return Transfer(Ok(None));
        }
        self.recv(from, into)
    }

    fn recv_reducing(
        &self,
        from: usize,
        kernel: Kernel,
        mine: &Buffer,
        out: &Buffer,
        theirs_first: bool,
    ) -> Transfer {
        self.receive(from, Sink::reducing(kernel, mine, out, theirs_first))
    }
}
