//! A communicator as collective algorithms see it.

use crate::comm::Comm;
use crate::engine::sink::Sink;
use crate::envelope::{Partner, Plane, Tag};
use crate::p2p::{self, Mode};
use crate::request::Request;
use crate::{Error, Result, runtime};
use pmrt_collective::Link;
use pmrt_datatype::{Buffer, Kernel};
use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll};

/// The messages of one operation on a communicator, which `C` borrows or owns.
#[derive(Clone)]
pub struct CommLink<C> {
    comm: C,
    plane: Plane,
    tag: Tag,
}

/// A message of a collective operation: its request, unless it was over when it began.
pub struct Transfer(Result<Option<Request>>);

impl Future for Transfer {
    type Output = Result<()>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        match &mut self.0 {
            Ok(None) => Poll::Ready(Ok(())),
            Ok(Some(request)) => Pin::new(request).poll(context).map_ok(drop),
            Err(error) => Poll::Ready(Err(error.clone())),
        }
    }
}

impl<C: Deref<Target = Comm>> CommLink<C> {
    #[inline]
    pub fn new(comm: C, plane: Plane, tag: Tag) -> CommLink<C> {
        CommLink { comm, plane, tag }
    }

    #[inline]
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    #[inline]
    fn receive(&self, from: usize, sink: Sink) -> Transfer {
        let pattern = self.comm.pattern(self.plane, Partner::Rank(from as u32), self.tag);
        Transfer(
            p2p::start_receive(self.comm.owner(), pattern.expect("a rank is not null"), sink)
                .map(Some),
        )
    }
}

impl<C: Deref<Target = Comm>> Link for CommLink<C> {
    type Error = Error;
    type Transfer = Transfer;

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
        runtime::process().is_crowded()
    }

    fn send(&self, to: usize, data: &Buffer) -> Transfer {
        let to = self.comm.address(self.plane, to, self.tag);
        Transfer(p2p::start_send(self.comm.owner(), &to, data, Mode::Standard))
    }

    fn recv(&self, from: usize, into: &Buffer) -> Transfer {
        self.receive(from, Sink::storing(into))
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
