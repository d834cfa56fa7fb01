//! Dynamic processes: jobs that start others, meet others, and part again.

mod introduction;
pub mod ports;
pub mod spawn;

use std::collections::HashMap;
use std::sync::mpsc;

use pmrt_runtime::reporter::PendingIo;
use pmrt_runtime::thread::spawn_quiet;

use crate::engine::engine;
use crate::{Comm, Group, Result, error, progress, runtime};
pub(crate) use introduction::introduce;

/// Once all members have come here they have completed their receives, so nothing is under way.
pub fn disconnect(comm: &Comm) -> Result<()> {
    runtime::quiesce(comm)?;
    comm.ties().iter().for_each(|tie| tie.process().set_disconnected(true));
    Ok(())
}

/// The machine of this process as a colour, if `comm` has members of several jobs.
pub fn machine_colour(comm: &Comm) -> Option<usize> {
    let (process, groups) = (runtime::process(), [Some(comm.group()), comm.remote_group()]);
    groups.into_iter().flatten().find(|group| !group.connected().is_empty())?;
    Some((process.endpoints().site(process.endpoint())?.machine >> 33) as usize)
}

/// Waits until the processes of other jobs need this one no more.
pub(crate) fn flush() {
    if runtime::process().endpoints().has_connected() {
        progress::wait_in_engine(None, |engine| engine.has_served_other_jobs().then_some(()));
    }
}

/// Whether a host has more members of the two groups than CPUs. All members find the same.
pub(crate) fn is_crowded(group: &Group, partners: &Group) -> bool {
    let process = runtime::process();
    if group.connected().is_empty() && partners.connected().is_empty() {
        return process.is_crowded();
    }
    let mut machines: HashMap<u64, (usize, usize)> = HashMap::new();
    for site in group.union(partners).peers().filter_map(|peer| process.endpoints().site(peer)) {
        let (members, cpus) = machines.entry(site.machine).or_default();
        (*members, *cpus) = (*members + 1, site.cpus.max(*cpus));
    }
    machines.values().any(|(members, cpus)| members > cpus)
}

/// Waits for something outside the job, which is no deadlock. Whoever brings it rings the bell.
fn wait_outside<T>(look: impl FnMut() -> Option<T>) -> T {
    let _pending = PendingIo::begin(runtime::process());
    progress::wait_for(look)
}

/// Does blocking `work` on another thread, while this one keeps messages moving.
fn beside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    let pending = PendingIo::begin(runtime::process());
    let worker = spawn_quiet("pmrt-meeting", move || {
        let (_pending, sender) = (pending, sender);
        let _ = sender.send(work());
    });
    worker.map_err(|cause| error!(Other, "{}", pmrt_base::limits::named(cause)))?;
    wait_outside(|| match receiver.try_recv() {
        Err(mpsc::TryRecvError::Empty) => None,
        outcome => Some(outcome.map_err(|_| error!(Intern, "a thread of the runtime has failed"))),
    })
}

fn forget_the_departed() {
    pmrt_runtime::dynamic::networks::survey(runtime::process());
    engine().forget_the_departed();
}
