//! Fault tolerance: what becomes of operations when a process fails or a communicator is revoked.
//!
//! The launcher alone decides that a process has failed, and is never wrong: what comes from that
//! process afterwards is dropped. Until the first failure or revocation nothing here runs.
//!
//! Locks are taken in this order: the engine, the registry, a communicator's [`Health`].

pub(crate) mod agreement;
pub(crate) mod health;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use pmrt_base::settings;
use pmrt_job::Phase;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::engine;
use crate::{Comm, Error, Group, Request, Result, Status, error, progress, request, runtime, task};
use agreement::Decision;

static HAS_STRUCK: AtomicBool = AtomicBool::new(false);

/// Whether a process has failed, or a communicator been revoked, as far as this process knows.
#[inline(always)]
pub(crate) fn has_struck() -> bool {
    HAS_STRUCK.load(Ordering::Relaxed)
}

pub(crate) fn strike() {
    HAS_STRUCK.store(true, Ordering::SeqCst);
}

/// Whether the job goes on when a process fails.
pub fn is_tolerated() -> bool {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| settings::FAULT_TOLERANCE.is_on());
    *IS_ON
}

impl Comm {
    /// For an operation that sends and receives nothing.
    #[inline(always)]
    pub(crate) fn require_unrevoked(&self) -> Result<()> {
        if has_struck() { self.health().require_unrevoked() } else { Ok(()) }
    }

    pub fn revoke(&self) {
        engine().revoke(self.health());
    }

    pub fn is_revoked(&self) -> bool {
        look_around();
        self.require_unrevoked().is_err()
    }

    /// The members that are known to have failed, in the order in which that became known, and how
    /// many of them the program has acknowledged.
    pub fn failed(&self) -> (Group, usize) {
        look_around();
        let members = self.health().lock();
        (Group::of(members.failed.iter().map(|&it| members.peer(it))), members.acknowledged)
    }

    /// Acknowledges the first `most` failures, and returns how many are acknowledged now.
    pub fn acknowledge(&self, most: usize) -> usize {
        look_around();
        let mut members = self.health().lock();
        members.acknowledged = members.acknowledged.max(most.min(members.failed.len()));
        members.acknowledged
    }
}

/// These calls are made in loops.
fn look_around() {
    if !progress::step() {
        progress::polled_in_vain();
    }
}

/// Begins an agreement now. It gives all survivors the same list: each member's value, or none for
/// one that has failed. Both groups of an intercommunicator take part.
pub(crate) fn vote<T: Serialize + DeserializeOwned>(
    comm: &Comm,
    mine: &T,
) -> Result<impl Future<Output = Result<Vec<Option<T>>>> + use<T>> {
    let (request, decision) = begin(comm, mine)?;
    Ok(async move {
        request.await?;
        let decode = |value: &Option<Vec<u8>>| postcard::from_bytes(value.as_ref()?).ok();
        Ok(decision.get().expect("the request is complete").iter().map(decode).collect())
    })
}

fn begin(comm: &Comm, mine: &impl Serialize) -> Result<(Request, Arc<OnceLock<Decision>>)> {
    let mine = postcard::to_allocvec(mine).map_err(|cause| error!(Intern, "{cause}"))?;
    engine().begin_agreement(comm, mine)
}

#[derive(Serialize, Deserialize)]
struct Ballot {
    flag: i32,
    /// The failed members that the program has acknowledged.
    acknowledged: Vec<usize>,
}

/// `deliver` gets the bitwise and of the survivors' flags, those of the other group in an
/// intercommunicator. It does so also if this fails, as it then does on all survivors: for a failure
/// that some have not acknowledged.
fn agreement<F: FnOnce(i32)>(
    comm: &Comm,
    flag: i32,
    deliver: F,
) -> Result<impl Future<Output = Result<Status>> + use<F>> {
    let (acknowledged, partners) = {
        let members = comm.health().lock();
        (members.failed[..members.acknowledged].to_vec(), members.partners())
    };
    let (ballots, health) = (vote(comm, &Ballot { flag, acknowledged })?, comm.health().clone());
    Ok(async move {
        let ballots = ballots.await?;
        deliver(ballots[partners].iter().flatten().fold(!0, |all, ballot| all & ballot.flag));
        let is_news = |member: &usize| {
            ballots[*member].is_none()
                && ballots.iter().flatten().any(|ballot| !ballot.acknowledged.contains(member))
        };
        let news = (0..ballots.len()).find(is_news);
        news.map_or(Ok(Status::EMPTY), |member| Err(health.lock().failure_of(member)))
    })
}

pub fn agree(comm: &Comm, flag: i32, deliver: impl FnOnce(i32)) -> Result<()> {
    task::block_on(agreement(comm, flag, deliver)?).map(drop)
}

pub fn start_agreement(
    comm: &Comm,
    flag: i32,
    deliver: impl FnOnce(i32) + Send + 'static,
) -> Result<Request> {
    task::spawn(comm.owner(), agreement(comm, flag, deliver)?)
}

/// A barrier among the survivors, on a communicator that may be revoked.
pub(crate) fn meet(comm: &Comm) -> Result<()> {
    let (request, _) = begin(comm, &())?;
    // A rank that has decided and left answers nobody. Its leaving tells the same.
    let has_left = |cell: &pmrt_job::RankCell| cell.phase() == Phase::Left && !cell.has_failed();
    let is_world = std::ptr::eq(comm, &**runtime::world());
    progress::wait_in_engine(Some(request), |engine| {
        let is_over = || is_world && has_struck() && engine.process.cells().iter().any(has_left);
        (!engine.requests.is_active(request) || is_over()).then_some(())
    });
    request::free(request)
}

#[cold]
pub(crate) fn revoked() -> Error {
    error!(Revoked, "the communicator has been revoked")
}
