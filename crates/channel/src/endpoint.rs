//! A mailbox that threads share, and the ways to wait on it. No thread waits with it locked, so one
//! may send while another waits.

use crate::lock::Lock;
use crate::mailbox::{Context, Mailbox, Message, Pending, Refusal};
use crate::node::Node;
use crate::wait::Progress;
use std::io;

pub struct Endpoint {
    node: &'static Node,
    mailbox: Lock<Mailbox>,
}

impl Endpoint {
    pub fn open(node: &'static Node, number: u8) -> io::Result<Endpoint> {
        Ok(Endpoint { node, mailbox: Lock::new(Mailbox::open(node, number)?) })
    }

    #[inline]
    pub fn begin_send(&self, dest: usize, len: usize) -> Result<*mut u8, Refusal> {
        self.poll(|mailbox| mailbox.begin_send(dest, len), |mailbox| mailbox.has_room(dest, len))
    }

    #[inline]
    pub fn send(&self) -> Result<(), Refusal> {
        self.mailbox.with(Mailbox::send)
    }

    #[inline]
    pub fn begin_receive(&self) -> Result<Message, Refusal> {
        self.poll(Mailbox::begin_receive, Mailbox::has_message)
    }

    #[inline]
    pub fn end_receive(&self) -> Result<(), Refusal> {
        self.mailbox.with(Mailbox::end_receive)
    }

    /// Waits until a message is there.
    #[inline]
    pub fn wait(&self) -> Result<(), Refusal> {
        self.wait_until(Mailbox::has_message)
    }

    /// Waits until `begin_send` would succeed or, with `Again`, until `begin_receive` would: two ranks
    /// that only waited for room could wait for each other.
    pub fn wait_for_room(&self, dest: usize, len: usize) -> Result<(), Refusal> {
        self.wait_until(|mailbox| match mailbox.has_room(dest, len) {
            Ok(false) if mailbox.has_message() == Ok(true) => Err(Refusal::Again),
            other => other,
        })
    }

    pub fn pending(&self) -> Pending {
        self.mailbox.with(Mailbox::pending)
    }

    pub fn save(&self) -> Result<Context, Refusal> {
        self.mailbox.with(Mailbox::save)
    }

    pub fn restore(&self, context: &mut Context) -> Result<(), Refusal> {
        self.mailbox.with(|mailbox| mailbox.restore(context))?;
        self.node.bell_of(self.node.rank()).ring();
        Ok(())
    }

    pub fn let_go(&self) {
        self.mailbox.with(Mailbox::let_go);
    }

    /// A call that programs repeat until it succeeds.
    #[inline(always)]
    fn poll<T>(
        &self,
        attempt: impl FnOnce(&mut Mailbox) -> Result<T, Refusal>,
        would_succeed: impl Fn(&mut Mailbox) -> Result<bool, Refusal>,
    ) -> Result<T, Refusal> {
        let outcome = self.mailbox.with(attempt);
        match outcome {
            Err(Refusal::Again) => self
                .node
                .polled_in_vain(|| false, || self.mailbox.with(&would_succeed) != Ok(false)),
            _ => self.node.polled_with_success(),
        }
        outcome
    }

    #[inline(always)]
    fn wait_until(
        &self,
        ready: impl Fn(&mut Mailbox) -> Result<bool, Refusal>,
    ) -> Result<(), Refusal> {
        let mut outcome = Ok(false);
        self.node.wait(&mut || {
            outcome = self.mailbox.with(&ready);
            if outcome == Ok(false) { Progress::Stuck } else { Progress::Done }
        });
        outcome.map(drop)
    }
}
