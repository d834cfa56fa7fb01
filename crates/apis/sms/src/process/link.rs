//! Messages of any length over SMS's channel. Sending never blocks.
//!
//! A message is a run of frames, and the last of them has a head of one byte.

use super::service::Service;
use crate::protocol::Message;
use crate::{Counts, Result, failure};
use pmrt_runtime::Process;
use pmrt_runtime::layout::SMS_PORT;
use pmrt_transport::Channel;
use std::collections::{BTreeMap, VecDeque};
use std::io;

const LONGEST_FRAME: usize = 60 << 10;
/// A buffer that has grown beyond this is not kept.
const LONGEST_SPARE: usize = 256 << 10;

pub struct Link {
    runtime: &'static Process,
    service: &'static Service,
    channel: Channel,
    /// For each receiver without room: its messages, and how much of the first has left.
    backlog: BTreeMap<u32, (VecDeque<Vec<u8>>, usize)>,
    /// For each sender, the frames so far of a long message.
    partial: BTreeMap<u32, Vec<u8>>,
    spare: Vec<u8>,
    /// Whether the network may be holding frames back until the next look.
    pub needs_look: bool,
    pub counts: Counts,
}

impl Link {
    pub fn open(runtime: &'static Process, service: &'static Service) -> io::Result<Link> {
        let channel = runtime.open(SMS_PORT)?;
        let (backlog, partial, spare, needs_look, counts) = Default::default();
        Ok(Link { runtime, service, channel, backlog, partial, spare, needs_look, counts })
    }

    pub fn send(&mut self, to: u32, message: &Message) {
        let mut bytes = message.encode(std::mem::take(&mut self.spare));
        self.counts.messages_sent += 1;
        self.counts.bytes_sent += bytes.len() as u64;
        if let Some((queue, _)) = self.backlog.get_mut(&to) {
            return queue.push_back(bytes);
        }
        let sent = self.push(to, &bytes, 0);
        if sent < bytes.len() {
            self.backlog.insert(to, ([bytes].into(), sent));
        } else if bytes.capacity() <= LONGEST_SPARE {
            bytes.clear();
            self.spare = bytes;
        }
    }

    pub fn is_behind(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Sends what there is room for by now. Returns whether there was any.
    pub fn catch_up(&mut self) -> bool {
        let (mut backlog, mut moved) = (std::mem::take(&mut self.backlog), false);
        backlog.retain(|&to, (queue, sent)| {
            while let Some(bytes) = queue.front() {
                let before = std::mem::take(sent);
                let after = self.push(to, bytes, before);
                moved |= after > before;
                if after < bytes.len() {
                    *sent = after;
                    return true;
                }
                queue.pop_front();
            }
            false
        });
        self.backlog = backlog;
        moved
    }

    /// Sends `bytes` from `sent` on, and returns how far it came.
    fn push(&mut self, to: u32, bytes: &[u8], mut sent: usize) -> usize {
        let (rank, to) = (to as usize, self.runtime.endpoints().of_rank(to as usize));
        let longest = self.channel.longest_body(to).min(LONGEST_FRAME);
        while let len @ 1.. = longest.min(bytes.len() - sent)
            && let Some(room) = self.channel.reserve(to, len)
        {
            let (body, is_last) = (&bytes[sent..][..len], sent + len == bytes.len());
            // SAFETY: that much room was reserved.
            unsafe {
                room.head.write(0);
                self.channel.publish_body(to, room, is_last.into(), body);
            }
            sent += len;
            if self.runtime.endpoints().is_near(to) {
                self.service.call(rank)
            } else {
                self.needs_look = true
            }
        }
        sent
    }

    /// Appends the messages that are complete. Returns whether any frame had come.
    pub fn receive(&mut self, messages: &mut VecDeque<(u32, Message)>) -> Result<bool> {
        let mut moved = false;
        self.needs_look = false;
        let mut next = self.service.first_source(&mut self.channel);
        while let Some(source) = next {
            while let Some(frame) = self.channel.peek(source) {
                let from = frame.from.index() as u32;

                // SAFETY: the frame is not yet released.
                let body = unsafe { std::slice::from_raw_parts(frame.body, frame.body_len) };
                self.counts.bytes_received += body.len() as u64;
                if frame.head_len == 0 {
                    self.partial.entry(from).or_default().extend_from_slice(body);
                } else {
                    let message = match self.partial.remove(&from) {
                        None => Message::decode(body),
                        Some(mut bytes) => {
                            bytes.extend_from_slice(body);
                            Message::decode(&bytes)
                        }
                    };
                    let garbled =
                        || failure!("process {from} has sent something that no process sends");
                    messages.push_back((from, message.ok_or_else(garbled)?));
                    self.counts.messages_received += 1;
                }
                self.channel.consume(source, frame.body_len);
                self.channel.release(source);
                moved = true;
            }
            next = self.channel.poll(|| false);
        }
        Ok(moved)
    }
}
