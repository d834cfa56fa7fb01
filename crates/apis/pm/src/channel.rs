//! A mailbox that threads share, and the ways to wait on it. No thread waits with it locked, so one
//! may send while another waits.

use crate::mailbox::{Context, Mailbox, Message, Pending, Refusal};
use crate::syscall::SyscallCell;
use pmrt_base::lock::BiasedMutex;
use pmrt_job::wait_report::Need;
use pmrt_runtime::Process;
use pmrt_runtime::reporter::{self, Reporter};
use pmrt_runtime::wait::{Awaited, Progress};
use std::io;

const _: () = assert!(crate::CHANNELS as usize <= pmrt_job::wait_state::CHANNELS);

/// Why a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wakeup {
    Message,
    /// Every rank was waiting, and no message existed.
    Terminated,
    /// The system-call cell holds a result.
    SyscallDone,
}

pub struct PmChannel {
    process: &'static Process,
    number: u8,
    mailbox: BiasedMutex<Mailbox>,
    pub syscall: SyscallCell,
}

impl PmChannel {
    pub fn open(process: &'static Process, number: u8) -> io::Result<PmChannel> {
        reporter::expect_threads();
        let mailbox = BiasedMutex::new(Mailbox::open(process, number)?);
        Ok(PmChannel { process, number, mailbox, syscall: SyscallCell::new(process) })
    }

    #[inline(always)]
    pub fn begin_send(&self, dest: usize, len: usize) -> Result<*mut u8, Refusal> {
        self.poll(|mailbox| mailbox.begin_send(dest, len), |mailbox| mailbox.has_room(dest, len))
    }

    #[inline(always)]
    pub fn send(&self) -> Result<(), Refusal> {
        self.mailbox.with(Mailbox::send)
    }

    #[inline(always)]
    pub fn begin_receive(&self) -> Result<Message, Refusal> {
        self.poll(Mailbox::begin_receive, Mailbox::has_message)
    }

    #[inline(always)]
    pub fn end_receive(&self) -> Result<(), Refusal> {
        self.mailbox.with(Mailbox::end_receive)
    }

    /// Waits until a message is there, the system call has returned, or the job has terminated.
    #[inline(always)]
    pub fn wait(&self) -> Result<Wakeup, Refusal> {
        let announcements = self.process.block().announcements();
        let before = announcements.terminations();
        let terminated = || announcements.terminations() != before;
        let mut wakeup = Wakeup::Message;
        self.wait_until(Need::ChannelMessage { channel: self.number }, |mailbox| {
            let has_message = mailbox.has_message()?;
            if self.syscall.is_done() {
                wakeup = Wakeup::SyscallDone;
            }
            Ok(has_message || wakeup == Wakeup::SyscallDone || terminated())
        })?;
        // A rank that heard of the termination sooner may have sent again, so this is asked last.
        Ok(if terminated() { Wakeup::Terminated } else { wakeup })
    }

    /// Waits until `begin_send` would succeed or, with `Again`, until `begin_receive` would: two ranks
    /// that only waited for room could wait for each other.
    pub fn wait_for_room(&self, dest: usize, len: usize) -> Result<(), Refusal> {
        let need = Need::ChannelRoom { channel: self.number, to: dest as u32 };
        self.wait_until(need, |mailbox| match mailbox.has_room(dest, len) {
            Ok(false) if mailbox.has_message() == Ok(true) => Err(Refusal::Again),
            other => other,
        })
    }

    pub fn pending(&self) -> Pending {
        let pending = self.mailbox.with(Mailbox::pending);
        if pending.send > 0 {
            self.process.polled_in_vain(|| false, || self.mailbox.with(Mailbox::is_stable));
        }
        pending
    }

    /// It first waits until all that was sent has arrived, for which receivers need do nothing.
    pub fn save(&self) -> Result<Context, Refusal> {
        let stable = || self.mailbox.with(Mailbox::is_stable);
        self.process.wait(&mut || if stable() { Progress::Done } else { Progress::Stuck });
        self.mailbox.with(Mailbox::save)
    }

    pub fn restore(&self, context: &mut Context) -> Result<(), Refusal> {
        self.mailbox.with(|mailbox| mailbox.restore(context))?;
        self.process.bell().ring();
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
                .process
                .polled_in_vain(|| false, || self.mailbox.with(&would_succeed) != Ok(false)),
            _ => self.process.polled_with_success(),
        }
        outcome
    }

    #[inline(always)]
    fn wait_until(
        &self,
        need: Need,
        mut ready: impl FnMut(&mut Mailbox) -> Result<bool, Refusal>,
    ) -> Result<(), Refusal> {
        let mut outcome = Ok(false);
        let is_over = || {
            outcome = self.mailbox.with(&mut ready);
            outcome != Ok(false)
        };
        self.process.wait(&mut Until { is_over, need });
        outcome.map(drop)
    }
}

struct Until<F> {
    is_over: F,
    need: Need,
}

impl<F: FnMut() -> bool> Awaited for Until<F> {
    #[inline(always)]
    fn poll(&mut self) -> Progress {
        if (self.is_over)() { Progress::Done } else { Progress::Stuck }
    }

    fn reporter(&mut self) -> Option<&mut dyn Reporter> {
        Some(&mut self.need)
    }
}
