//! Partitioned communication.
//!
//! The two sides are matched once, in the order of their initialization, by a [`Plan`] that goes
//! under the user's tag. Each of the sender's partitions is then a message of its own, sent as soon
//! as it is ready, under a tag that the plan gives and no user can name.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use pmrt_datatype::Buffer;

use crate::envelope::Plane;
use crate::p2p::{self, Mode};
use crate::{Comm, Partner, Request, Result, Status, Tag, error, progress, request, task};

/// The partitioned requests, by their numbers.
static OPERATIONS: Mutex<BTreeMap<u32, Arc<Operation>>> = Mutex::new(BTreeMap::new());

/// How the sender divides its data.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Plan {
    partitions: usize,
    partition_len: usize,
    first_tag: u64,
}

impl Plan {
    fn tag(&self, partition: usize) -> Tag {
        let above_users = (self.first_tag + partition as u64) % u64::from(Tag::MAX.0);
        Tag(Tag::MAX.0 + 1 + above_users as u32)
    }

    /// # Safety
    /// The plan must stay where it is while the buffer is used.
    unsafe fn as_buffer(&mut self) -> Buffer {
        // SAFETY: the caller's promise; any bytes make a plan.
        unsafe { Buffer::bytes(std::ptr::from_mut(self).cast(), size_of::<Plan>()) }
    }
}

struct Operation {
    comm: Arc<Comm>,
    /// All partitions.
    data: Buffer,
    partitions: usize,
    partner: Partner,
    tag: Tag,
    sends: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    plan: Option<Plan>,
    /// From a start until all partitions of that round are done.
    under_way: bool,
    /// For each of the sender's partitions, whether it is ready, or has arrived.
    done: Vec<bool>,
    sendings: Vec<Request>,
    /// The task that waits for the plan, or for the partitions to be ready.
    waiter: Option<Waker>,
}

/// Keeps an operation in the table for as long as its request exists.
#[derive(Default)]
struct Registration(Mutex<Option<Request>>);

impl Drop for Registration {
    fn drop(&mut self) {
        let operation =
            self.0.get_mut().map(|request| OPERATIONS.lock().remove(&request.to_bits()));
        drop(operation);
    }
}

/// `data` holds all the partitions.
pub fn send_init(
    comm: &Arc<Comm>,
    data: Buffer,
    partitions: usize,
    dest: Partner,
    tag: Tag,
) -> Result<Request> {
    static NEXT_TAG: AtomicU64 = AtomicU64::new(0);
    let mut plan = Box::new(Plan {
        partitions,
        partition_len: data.len().checked_div(partitions).unwrap_or(0),
        first_tag: NEXT_TAG.fetch_add(partitions as u64, Ordering::Relaxed),
    });
    let state = Mutex::new(State { plan: Some(*plan), ..State::default() });
    // SAFETY: the task keeps the box until the send is complete.
    let sending = p2p::isend_on(
        Plane::Partitioned,
        comm,
        &unsafe { plan.as_buffer() },
        dest,
        tag,
        Mode::Standard,
    )?;
    request::free(task::spawn(comm.owner(), async move {
        let _kept = plan;
        sending.await
    })?)?;
    register(Arc::new(Operation {
        comm: comm.clone(),
        data,
        partitions,
        partner: dest,
        tag,
        sends: true,
        state,
    }))
}

pub fn recv_init(
    comm: &Arc<Comm>,
    data: Buffer,
    partitions: usize,
    source: Partner,
    tag: Tag,
) -> Result<Request> {
    let (mut plan, state) = (Box::<Plan>::default(), Mutex::default());
    let operation = Arc::new(Operation {
        comm: comm.clone(),
        data,
        partitions,
        partner: source,
        tag,
        sends: false,
        state,
    });
    // SAFETY: the task keeps the box until the receive is complete.
    let receiving =
        p2p::irecv_on(Plane::Partitioned, comm, &unsafe { plan.as_buffer() }, source, tag)?;
    let planned = operation.clone();
    request::free(task::spawn(comm.owner(), async move {
        let status = receiving.await?;
        planned.update(|state| state.plan = Some(*plan));
        Ok(status)
    })?)?;
    register(operation)
}

fn register(operation: Arc<Operation>) -> Result<Request> {
    let registration = Arc::new(Registration::default());
    let (started, kept) = (operation.clone(), registration.clone());
    let request = task::persistent(operation.comm.owner(), move || {
        let _kept = &kept;
        Box::pin(started.clone().round())
    })?;
    *registration.0.lock() = Some(request);
    OPERATIONS.lock().insert(request.to_bits(), operation);
    Ok(request)
}

fn find(request: Request, sends: bool) -> Result<Arc<Operation>> {
    let found =
        OPERATIONS.lock().get(&request.to_bits()).filter(|found| found.sends == sends).cloned();
    let side = if sends { "send" } else { "receive" };
    found.ok_or_else(|| error!(Request, "the request is not that of a partitioned {side}"))
}

/// An active partitioned request, for a report.
pub(crate) struct Outline {
    pub comm: Arc<Comm>,
    pub partner: Partner,
    pub tag: Tag,
    pub bytes: usize,
    pub sends: bool,
    /// The partitions that are not ready, or have not arrived.
    pub missing: Vec<usize>,
}

pub(crate) fn outline(request: Request) -> Option<Outline> {
    let operation = OPERATIONS.lock().get(&request.to_bits())?.clone();
    let Operation { ref comm, partner, tag, sends, partitions, .. } = *operation;
    let is_missing = |&partition: &usize| match sends {
        true => operation.state.lock().done.get(partition) != Some(&true),
        false => !operation.has_arrived(partition),
    };
    let (bytes, missing) = (operation.data.len(), (0..partitions).filter(is_missing).collect());
    Some(Outline { comm: comm.clone(), partner, tag, bytes, sends, missing })
}

/// Lets partitions of an active send go.
pub fn ready(request: Request, partitions: impl IntoIterator<Item = usize>) -> Result<()> {
    let operation = find(request, true)?;
    partitions.into_iter().try_for_each(|partition| operation.ready(partition))
}

/// Whether a partition of a receive is there. It is, if the request is inactive.
pub fn arrived(request: Request, partition: usize) -> Result<bool> {
    let operation = find(request, false)?;
    operation.check(partition)?;
    let has_arrived = || operation.has_arrived(partition);
    if has_arrived() {
        return Ok(true);
    }
    if !progress::step() {
        progress::polled_in_vain();
    }
    Ok(has_arrived())
}

impl Operation {
    fn check(&self, partition: usize) -> Result<()> {
        match self.partitions {
            count if partition < count => Ok(()),
            count => Err(error!(Arg, "partition = {partition}, but there are {count} partitions")),
        }
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        let waiter = state.waiter.take();
        drop(state);
        waiter.into_iter().for_each(Waker::wake);
    }

    async fn until<T>(&self, mut look: impl FnMut(&mut State) -> Option<T>) -> T {
        poll_fn(|context| {
            let mut state = self.state.lock();
            let found = look(&mut state);
            state.waiter = found.is_none().then(|| context.waker().clone());
            found.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// What one start of the request does.
    async fn round(self: Arc<Self>) -> Result<Status> {
        self.update(|state| {
            state.under_way = true;
            state.done.clear();
        });
        let plan = self.until(|state| state.plan).await;
        self.update(|state| state.done.resize(plan.partitions, false));
        let outcome = if self.sends { self.send().await } else { self.receive(plan).await };
        self.update(|state| state.under_way = false);
        outcome
    }

    async fn send(&self) -> Result<Status> {
        let all_ready = |state: &mut State| {
            (state.sendings.len() == self.partitions).then(|| std::mem::take(&mut state.sendings))
        };
        all_of(self.until(all_ready).await).await.map(|()| Status::EMPTY)
    }

    fn ready(&self, partition: usize) -> Result<()> {
        self.check(partition)?;
        let mut state = self.state.lock();
        let (true, Some(plan)) = (state.under_way, state.plan) else {
            return Err(error!(Request, "the request has not been started"));
        };
        if std::mem::replace(&mut state.done[partition], true) {
            return Err(error!(Arg, "partition = {partition} is ready already"));
        }
        drop(state);
        let count = self.data.count() / self.partitions;
        let data = self.data.elements(partition * count, count);
        let tag = plan.tag(partition);
        let sending = p2p::isend_on(
            Plane::Partitioned,
            &self.comm,
            &data,
            self.partner,
            tag,
            Mode::Standard,
        )?;
        self.update(|state| state.sendings.push(sending));
        Ok(())
    }

    async fn receive(self: &Arc<Self>, plan: Plan) -> Result<Status> {
        let parts = (0..plan.partitions).map(|partition| {
            task::spawn(self.comm.owner(), self.clone().receive_part(plan, partition))
        });
        all_of(parts.collect::<Result<_>>()?).await?;
        let status = Status { source: self.partner, tag: self.tag, ..Status::EMPTY };
        let bytes = plan.partitions * plan.partition_len;
        Ok(if self.partner == Partner::Null { Status::NULL } else { Status { bytes, ..status } })
    }

    /// Receives one of the sender's partitions, which need not begin or end with one of our items.
    async fn receive_part(self: Arc<Self>, plan: Plan, partition: usize) -> Result<Status> {
        let start = (partition * plan.partition_len).min(self.data.len());
        let len = plan.partition_len.min(self.data.len() - start);
        let item = self.data.datatype().size().max(1);
        let whole_items = start.is_multiple_of(item) && len.is_multiple_of(item);
        let mut stage = vec![0; if whole_items { 0 } else { len }];
        let into = match stage.len() {
            0 => self.data.elements(start / item, len / item),
            // SAFETY: the stage outlives the receive.
            _ => unsafe { Buffer::bytes(stage.as_mut_ptr(), len) },
        };
        let outcome = p2p::irecv_on(
            Plane::Partitioned,
            &self.comm,
            &into,
            self.partner,
            plan.tag(partition),
        )?
        .await;
        self.data.unpack(start, &stage);
        self.state.lock().done[partition] = true;
        outcome
    }

    fn has_arrived(&self, partition: usize) -> bool {
        let state = self.state.lock();
        let Some(plan) =
            state.plan.filter(|plan| state.under_way && state.done.len() == plan.partitions)
        else {
            return !state.under_way;
        };
        // Without data, the two sides' partitions correspond in proportion.
        let (ours, theirs) = match self.data.len() / self.partitions {
            len if len > 0 && plan.partition_len > 0 => (len, plan.partition_len),
            _ => (plan.partitions, self.partitions),
        };
        let (first, end) = (partition * ours / theirs, ((partition + 1) * ours).div_ceil(theirs));
        let mut covering = state.done.iter().take(end).skip(first);
        covering.all(|&done| done)
    }
}

/// Awaits every request, and gives the first failure.
async fn all_of(requests: Vec<Request>) -> Result<()> {
    let mut outcome = Ok(());
    for request in requests {
        let next = request.await;
        outcome = outcome.and(next.map(drop));
    }
    outcome
}
