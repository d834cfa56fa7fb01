//! Buffered sends.
//!
//! A [`Pool`] stands for a buffer that the user has attached. Its size bounds the payload that is
//! under way, but the copies lie on the heap: so they need no room for bookkeeping, never fragment,
//! and outlive the communicator or session that the pool belongs to.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use pmrt_datatype::Buffer;

use crate::p2p;
use crate::{Comm, Partner, Result, Status, Tag, error, progress, request, task};

/// How long a send waits for room in a full buffer before it fails.
const PATIENCE: Duration = Duration::from_millis(500);
const NAP: Duration = Duration::from_micros(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attachment {
    Memory {
        address: usize,
        len: usize,
    },
    /// `MPI_BUFFER_AUTOMATIC`.
    Automatic,
}

#[derive(Default)]
pub struct Pool(Mutex<State>);

#[derive(Default)]
struct State {
    attachment: Option<Attachment>,
    used: usize,
    /// The serial numbers of the messages under way.
    under_way: BTreeSet<u64>,
    next_serial: u64,
    flushers: Vec<Waker>,
}

/// One message's share of a pool, which is given back when this is dropped.
pub struct BufferSpace {
    pool: Arc<Pool>,
    len: usize,
    serial: u64,
}

impl Pool {
    pub fn attach(&self, attachment: Attachment) -> Result<()> {
        let mut state = self.0.lock();
        if state.attachment.is_some() {
            return Err(error!(Buffer, "a buffer is attached already"));
        }
        state.attachment = Some(attachment);
        Ok(())
    }

    /// Waits until the messages have left, and gives back what was attached.
    pub fn detach(self: &Arc<Pool>) -> Option<Attachment> {
        task::block_on(self.flush());
        self.0.lock().attachment.take()
    }

    pub fn is_attached(&self) -> bool {
        self.0.lock().attachment.is_some()
    }

    /// Ends when the messages that are under way now have left.
    pub fn flush(self: &Arc<Pool>) -> impl Future<Output = ()> + use<> {
        let (pool, end) = (self.clone(), self.0.lock().next_serial);
        poll_fn(move |context| {
            let mut state = pool.0.lock();
            if state.under_way.range(..end).next().is_none() {
                return Poll::Ready(());
            }
            if !state.flushers.iter().any(|waker| waker.will_wake(context.waker())) {
                state.flushers.push(context.waker().clone());
            }
            Poll::Pending
        })
    }

    pub fn reserve(self: &Arc<Pool>, len: usize) -> Result<BufferSpace> {
        self.try_reserve(len).or_else(|mut refusal| {
            // Messages that have left give their room back only when the engine runs, and another
            // thread may be in the middle of that.
            let began = Instant::now();
            while self.0.lock().used > 0 {
                if !progress::step() {
                    if began.elapsed() > PATIENCE {
                        return Err(refusal);
                    }
                    std::thread::sleep(NAP);
                }
                match self.try_reserve(len) {
                    Ok(room) => return Ok(room),
                    Err(again) => refusal = again,
                }
            }
            self.try_reserve(len)
        })
    }

    fn try_reserve(self: &Arc<Pool>, len: usize) -> Result<BufferSpace> {
        let mut state = self.0.lock();
        match state.attachment {
            None => return Err(error!(Buffer, "no buffer is attached")),
            Some(Attachment::Memory { len: size, .. }) if len > size.saturating_sub(state.used) => {
                let used = state.used;
                return Err(error!(
                    Buffer,
                    "{len} bytes do not fit the attached buffer, of whose {size} bytes {used} are in use"
                ));
            }
            Some(_) => {}
        }
        let serial = state.next_serial;
        state.next_serial += 1;
        state.used += len;
        state.under_way.insert(serial);
        Ok(BufferSpace { pool: self.clone(), len, serial })
    }
}

impl BufferSpace {
    /// Sends a copy of `data`, which the user may overwrite at once.
    pub fn send(self, comm: &Comm, data: &Buffer, dest: Partner, tag: Tag) -> Result<()> {
        let mut copy = data.to_vec();
        // SAFETY: the task keeps the copy until the send is complete.
        let packed = unsafe { Buffer::bytes(copy.as_mut_ptr(), copy.len()) };
        let sending = p2p::isend_copy(comm, [&packed, data], dest, tag)?;
        request::free(task::spawn(comm.owner(), async move {
            let _kept = (self, copy);
            sending.await.map(|_| Status::EMPTY)
        })?)
    }
}

impl Drop for BufferSpace {
    fn drop(&mut self) {
        let mut state = self.pool.0.lock();
        state.used -= self.len;
        state.under_way.remove(&self.serial);
        let flushers = std::mem::take(&mut state.flushers);
        drop(state);
        flushers.into_iter().for_each(Waker::wake);
    }
}
