//! A channel as PM programs see it: whole messages, built and read in place, with save and restore.
//!
//! At most one message is being built and one being read at a time. Restored messages wait in a
//! backlog that is read before the channel, which keeps every sender's order.

use crate::MTU;
use pmrt_job::sync::{AtomicU64, Ordering};
use pmrt_runtime::Process;
use pmrt_transport::{Channel, Endpoint, Frame, HEAD, Port, Source};
use std::collections::VecDeque;
use std::io;

/// Why a call on a mailbox did nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// No room or no message, for now.
    Again,
    NoSuchRank,
    TooLong,
    /// A buffer has been handed out and not come back.
    BufferHeld,
    /// There is no buffer to send or to give back.
    NoBuffer,
}

#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub data: *mut u8,
    pub len: usize,
    pub source: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    /// Sent, and not yet in the receiver's buffer.
    pub send: usize,
    /// Arrived, and not yet handed out.
    pub receive: usize,
}

/// Storage that keeps saved messages as well aligned as `malloc` would.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct Unit(#[expect(dead_code, reason = "read through pointers")] [u8; 16]);

/// The messages that were in a mailbox, in the order in which they would have been read.
#[derive(Default)]
pub struct Context {
    /// Never holds an empty batch.
    batches: VecDeque<Batch>,
}

#[derive(Default)]
struct Batch {
    storage: Vec<Unit>,
    /// First unit, length and source of each message.
    messages: VecDeque<(usize, usize, usize)>,
}

/// Where the message is that was handed out. A frame is noted with the length of its body.
#[derive(Clone, Copy)]
enum Reading {
    Ring(usize, usize),
    Elsewhere(Source, usize),
    Backlog,
}

pub struct Mailbox {
    process: &'static Process,
    channel: Channel,
    /// Destination and length of the message that is being built.
    building: Option<(Endpoint, usize)>,
    reading: Option<Reading>,
    backlog: Context,
    /// This rank's part in the count of the channel's unread messages.
    balance: &'static AtomicU64,
}

// SAFETY: a held frame points into the channel's memory, which every thread may touch.
unsafe impl Send for Mailbox {}

/// A message goes into its slot if it fits there. Returns the lengths of head and body.
#[inline(always)]
fn split(len: usize) -> (usize, usize) {
    if len <= HEAD { (len, 0) } else { (0, len) }
}

/// PM serves the process's own job, whose endpoints are numbered as its ranks are.
#[inline(always)]
fn message_in(frame: &Frame) -> Message {
    let (data, len) = if frame.body_len == 0 {
        (frame.head, frame.head_len)
    } else {
        (frame.body, frame.body_len)
    };
    Message { data, len, source: frame.from.index() }
}

impl Mailbox {
    pub fn open(process: &'static Process, number: u8) -> io::Result<Mailbox> {
        let channel = process.open(Port::Dedicated(number))?;
        Ok(Mailbox {
            process,
            channel,
            building: None,
            reading: None,
            backlog: Context::default(),

            balance: &process.cell().wait_state.balances[usize::from(number)],
        })
    }

    /// The buffer in which to build a message of `len` bytes for rank `dest`.
    #[inline(always)]
    pub fn begin_send(&mut self, dest: usize, len: usize) -> Result<*mut u8, Refusal> {
        let dest = self.check_send(dest, len)?;
        let (_, body_len) = split(len);
        let room = self.channel.reserve(dest, body_len).ok_or(Refusal::Again)?;
        self.building = Some((dest, len));
        Ok(if body_len == 0 { room.head } else { room.body })
    }

    #[inline(always)]
    pub fn send(&mut self) -> Result<(), Refusal> {
        let (dest, len) = self.building.take().ok_or(Refusal::NoBuffer)?;
        let (head_len, body_len) = split(len);
        self.channel.publish(dest, head_len, body_len);
        self.count(1);
        Ok(())
    }

    #[inline(always)]
    pub fn begin_receive(&mut self) -> Result<Message, Refusal> {
        if self.reading.is_some() {
            return Err(Refusal::BufferHeld);
        }
        if !(self.backlog.batches.is_empty() && self.channel.has_only_rings()) {
            return self.begin_receive_anywhere();
        }
        let place = self.channel.poll_rings().ok_or(Refusal::Again)?;
        let frame = self.channel.peek(Source::Ring(place)).ok_or(Refusal::Again)?;
        self.reading = Some(Reading::Ring(place, frame.body_len));
        Ok(message_in(&frame))
    }

    #[inline(never)]
    fn begin_receive_anywhere(&mut self) -> Result<Message, Refusal> {
        if let Some(batch) = self.backlog.batches.front_mut() {
            let (unit, len, source) = batch.messages[0];
            self.reading = Some(Reading::Backlog);
            return Ok(Message { data: batch.storage[unit..].as_mut_ptr().cast(), len, source });
        }
        let source = self.channel.poll(|| true).ok_or(Refusal::Again)?;
        let frame = self.channel.peek(source).ok_or(Refusal::Again)?;
        self.reading = Some(Reading::Elsewhere(source, frame.body_len));
        Ok(message_in(&frame))
    }

    #[inline(always)]
    pub fn end_receive(&mut self) -> Result<(), Refusal> {
        match self.reading {
            Some(Reading::Ring(place, body_len)) => {
                self.channel.consume(Source::Ring(place), body_len);
                self.channel.release(Source::Ring(place));
            }
            Some(_) => self.end_receive_elsewhere(),
            None => return Err(Refusal::NoBuffer),
        }
        self.reading = None;
        self.count(-1);
        Ok(())
    }

    #[inline(never)]
    fn end_receive_elsewhere(&mut self) {
        if let Some(Reading::Elsewhere(source, body_len)) = self.reading {
            self.channel.consume(source, body_len);
            return self.channel.release(source);
        }
        let batch = &mut self.backlog.batches[0];
        batch.messages.pop_front();
        if batch.messages.is_empty() {
            self.backlog.batches.pop_front();
        }
    }

    /// Whether `begin_receive` would succeed.
    #[inline(always)]
    pub fn has_message(&mut self) -> Result<bool, Refusal> {
        match self.reading {
            None => Ok(self.channel.has_frame(|| true) || !self.backlog.batches.is_empty()),
            Some(_) => Err(Refusal::BufferHeld),
        }
    }

    /// Whether `begin_send` would succeed.
    pub fn has_room(&mut self, dest: usize, len: usize) -> Result<bool, Refusal> {
        let dest = self.check_send(dest, len)?;
        Ok(self.channel.reserve(dest, split(len).1).is_some())
    }

    /// In shared memory a message is in its receiver's buffer the moment that it is sent.
    pub fn pending(&mut self) -> Pending {
        let restored = self.backlog.len();
        Pending {
            send: self.channel.in_flight(),
            receive: restored + self.channel.unread() - usize::from(self.reading.is_some()),
        }
    }

    /// Whether all that was sent is in its receivers' buffers.
    pub fn is_stable(&mut self) -> bool {
        self.channel.in_flight() == 0
    }

    /// Moves out all messages that have arrived by now.
    pub fn save(&mut self) -> Result<Context, Refusal> {
        self.check_unheld()?;
        let mut batch = Batch::default();
        let sources =
            if self.channel.has_frame(|| true) { self.channel.sources() } else { Vec::new() };
        for source in sources {
            // Nothing is released before the end, so a busy sender cannot keep this going.
            while let Some(frame) = self.channel.peek(source) {
                batch.push(message_in(&frame));
                self.channel.consume(source, frame.body_len);
            }
            self.channel.release(source);
        }
        let mut context = std::mem::take(&mut self.backlog);
        context.batches.extend(Some(batch).filter(|batch| !batch.messages.is_empty()));
        self.count(-(context.len() as i64));
        Ok(context)
    }

    /// Moves the messages of `context` back in, ahead of all that are there.
    pub fn restore(&mut self, context: &mut Context) -> Result<(), Refusal> {
        self.check_unheld()?;
        self.count(context.len() as i64);
        context.batches.append(&mut self.backlog.batches);
        self.backlog = std::mem::take(context);
        Ok(())
    }

    /// Forgets a message that was being built, and leaves one that was being read unread.
    pub fn let_go(&mut self) {
        (self.building, self.reading) = (None, None);
    }

    #[inline]
    fn count(&self, change: i64) {
        let balance = self.balance.load(Ordering::Relaxed).wrapping_add_signed(change);
        self.balance.store(balance, Ordering::Relaxed);
    }

    #[inline(always)]
    fn check_send(&self, dest: usize, len: usize) -> Result<Endpoint, Refusal> {
        if self.building.is_some() {
            Err(Refusal::BufferHeld)
        } else if dest >= self.process.size() {
            Err(Refusal::NoSuchRank)
        } else if len > MTU {
            Err(Refusal::TooLong)
        } else {
            Ok(Endpoint::from_index(dest))
        }
    }

    fn check_unheld(&self) -> Result<(), Refusal> {
        if self.building.is_some() || self.reading.is_some() {
            Err(Refusal::BufferHeld)
        } else {
            Ok(())
        }
    }
}

impl Context {
    fn len(&self) -> usize {
        self.batches.iter().map(|batch| batch.messages.len()).sum()
    }
}

impl Batch {
    fn push(&mut self, message: Message) {
        let first = self.storage.len();
        self.storage.resize(first + message.len.div_ceil(size_of::<Unit>()), Unit([0; 16]));
        // SAFETY: the message is in an unreleased frame, and the storage has just grown to hold it.
        unsafe {
            pmrt_base::copy::copy(
                message.data,
                self.storage[first..].as_mut_ptr().cast(),
                message.len,
            )
        };
        self.messages.push_back((first, message.len, message.source));
    }
}
