//! What every transport offers on one port.

use crate::endpoint::Endpoint;

/// The most bytes in a frame's head. With its lengths a head fills one cache line.
pub const HEAD: usize = 56;
/// Bodies start on multiples of this, and heads on multiples of 16.
pub const LINE: usize = 64;

/// One of the independent channels between two processes. An unread one holds up no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    /// Senders that have little to say share their receiver's buffer.
    Pooled(u8),
    /// Each sender has a buffer of its own, whatever the others do.
    Dedicated(u8),
}

impl Port {
    pub const POOLED: u8 = 2;
    pub const DEDICATED: u8 = 8;
    pub const COUNT: usize = (Port::POOLED + Port::DEDICATED) as usize;

    pub fn index(self) -> usize {
        match self {
            Port::Pooled(number) => number.into(),
            Port::Dedicated(number) => (Port::POOLED + number).into(),
        }
    }

    pub fn all() -> impl Iterator<Item = Port> {
        (0..Port::POOLED).map(Port::Pooled).chain((0..Port::DEDICATED).map(Port::Dedicated))
    }
}

/// Where a frame is built: [`HEAD`] bytes, and the body that was asked for.
#[derive(Clone, Copy)]
pub struct Space {
    pub head: *mut u8,
    pub body: *mut u8,
}

/// A body of which only the start has been written to its [`Space`].
#[derive(Clone, Copy)]
pub struct Body<'a> {
    pub written: usize,
    pub rest: &'a [u8],
    /// Nobody waits for the frame yet, so it may leave with the next one, or at the next poll.
    pub can_wait: bool,
}

impl<'a> From<&'a [u8]> for Body<'a> {
    #[inline]
    fn from(rest: &'a [u8]) -> Body<'a> {
        Body { written: 0, rest, can_wait: false }
    }
}

/// A frame that has arrived. Its bytes stay in place until it is consumed.
#[derive(Clone, Copy)]
pub struct Frame {
    pub from: Endpoint,
    pub head: *mut u8,
    pub head_len: usize,
    pub body: *mut u8,
    pub body_len: usize,
}

/// Memory that a transport fills, until this is dropped: see [`Transport::land`].
pub struct Landing(Box<dyn Fn() + Send + Sync>);

impl Landing {
    pub(crate) fn new(withdraw: impl Fn() + Send + Sync + 'static) -> Landing {
        Landing(Box::new(withdraw))
    }
}

impl Drop for Landing {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// One of the places in which a transport has frames. It holds until the next poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Queue(pub(crate) usize);

/// One port of one transport. Frames from one sender arrive once each, and in order.
///
/// No call blocks. Whoever makes a frame arrive, or makes room that a sender has asked for in vain,
/// rings that rank's doorbell.
pub trait Transport: Send {
    /// At least 32 KiB. Both ends of a pair give the same answer.
    fn longest_body(&self) -> usize;

    /// Space for a frame, or `None` until the receiver has released some. It takes the place of
    /// any space that was reserved and not published.
    fn reserve(&mut self, to: Endpoint, body_len: usize) -> Option<Space>;

    /// Sends the frame for which space was last reserved, with the same receiver and body.
    fn publish(&mut self, to: Endpoint, head_len: usize, body_len: usize);

    /// Publishes with a body that lies elsewhere, which spares some transports a copy.
    ///
    /// # Safety
    /// `space` is what was last reserved, for a body of this length.
    unsafe fn publish_body(&mut self, to: Endpoint, space: Space, head_len: usize, body: Body<'_>) {
        let Body { written, rest, .. } = body;
        // SAFETY: the caller's promise.
        unsafe { pmrt_base::copy::copy(rest.as_ptr(), space.body.add(written), rest.len()) };
        self.publish(to, head_len, written + rest.len());
    }

    /// If that spares a copy, stores in `place`, one after another, the bodies of the frames with this
    /// head that `from` has yet to send. Once it is full, one frame without a body stands for them all.
    ///
    /// # Safety
    /// `place` may be written, and is not used otherwise, until that frame or the landing's end.
    unsafe fn land(&mut self, _from: Endpoint, _head: &[u8], _place: *mut [u8]) -> Option<Landing> {
        None
    }

    /// How many frames were sent, and are not known to be in their receivers' buffers.
    fn in_flight(&mut self) -> usize;

    /// A queue with a frame in it. Queues take turns. Unless it is to `listen`, a transport with nothing
    /// to send makes no system call to look for frames, and finds only those that were brought in for it.
    fn poll(&mut self, listen: bool) -> Option<Queue>;

    /// Queues that together hold all frames that have arrived, but for those behind an unread one.
    fn queues(&mut self) -> Vec<Queue>;

    /// The queue with the oldest unread frame from `sender`, or with frames that come before it.
    fn queue_from(&mut self, sender: Endpoint) -> Option<Queue>;

    fn peek(&self, queue: Queue) -> Option<Frame>;

    /// Steps past the frame that `peek` gave last, whose body has this length.
    fn consume(&mut self, queue: Queue, body_len: usize);

    /// Gives senders back the room of the frames that were consumed.
    fn release(&mut self, queue: Queue);

    /// How many frames have arrived and are not consumed. It moves none of them.
    fn unread(&mut self) -> usize;

    /// Shows those frames to a debugger, writing nothing that another process reads.
    ///
    /// # Safety
    /// The process has no other thread, and does not use the transport again.
    unsafe fn inspect(&mut self, see: &mut dyn FnMut(&Frame));
}
