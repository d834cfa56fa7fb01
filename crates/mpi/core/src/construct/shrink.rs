//! The communicator of the survivors: one agreement, in which each offers its bindings.

use super::{Applicant, Record, Roster};
use crate::{Comm, Request, Result, Status, error, failure, task};

fn survivors(comm: &Comm) -> Result<impl Future<Output = Result<Comm>> + use<>> {
    let (applicant, is_inter) = (Applicant::new(), comm.is_inter());
    let (local, partners) = {
        let members = comm.health().lock();
        (members.local(), members.partners())
    };
    let records = failure::vote::<Record>(comm, &applicant.member(0, 0))?;
    Ok(async move {
        let records = records.await?;
        let living =
            |side: std::ops::Range<usize>| Vec::from_iter(records[side].iter().flatten().copied());
        let roster = Roster { local: living(local), remote: is_inter.then(|| living(partners)) };
        if roster.remote.as_ref().is_some_and(Vec::is_empty) {
            return Err(error!(ProcFailed, "all processes of the remote group have failed"));
        }
        Ok(applicant.join(&roster))
    })
}

pub fn shrink(comm: &Comm) -> Result<Comm> {
    task::block_on(survivors(comm)?)
}

/// `deliver` gets the new communicator before the request completes.
pub fn start_shrink(comm: &Comm, deliver: impl FnOnce(Comm) + Send + 'static) -> Result<Request> {
    let survivors = survivors(comm)?;
    task::spawn(comm.owner(), async move { survivors.await.map(deliver).map(|()| Status::EMPTY) })
}
