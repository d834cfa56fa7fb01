//! The queues of a rank that a debugger has stopped, wherever that was.

use super::{Directory, MOST_LOOKED_UP, is_collective};
use crate::engine;
use crate::envelope::Plane;
use pmrt_job::debug::Queues;

/// # Safety
/// The process is a copy of the rank with one thread, and is thrown away afterwards. It may crash or
/// hang here if the rank was stopped in the middle of a change.
pub unsafe fn queues() -> Queues {
    // SAFETY: the caller's promise.
    let Some(engine) = (unsafe { engine::seize() }) else { return Queues::default() };
    let directory = Directory::new();
    let mut queues = Queues { is_initialized: true, ..Queues::default() };

    let (pending, omitted) = &mut queues.pending;
    for (nth, operation) in engine.operations().enumerate() {
        let has_room = pending.len() < Queues::LONGEST_LIST && nth < MOST_LOOKED_UP;
        match has_room.then(|| directory.need(&operation)) {
            // The steps of one collective operation show as one.
            Some(need) if is_collective(&operation) && pending.contains(&need) => {}
            Some(need) => pending.push(need),
            None => *omitted += 1,
        }
    }
    pending.extend(directory.meetings());

    // SAFETY: the caller's promise.
    let unread = unsafe { engine.unread_and_unmatched() };
    let mut unexpected = (engine.unmatched().chain(unread))
        .filter(|(envelope, _)| envelope.context.plane() == Plane::PointToPoint);
    let listed = unexpected.by_ref().take(Queues::LONGEST_LIST);
    let listed = listed.map(|(envelope, bytes)| directory.arrival(&envelope, bytes)).collect();
    queues.unexpected = (listed, unexpected.count());
    queues
}
