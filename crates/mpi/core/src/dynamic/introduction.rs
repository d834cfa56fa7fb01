//! The rounds of a meeting in which the processes of several jobs come to reach each other.

use std::io;
use std::sync::Arc;

use pmrt_collective::Link;
use pmrt_runtime::dynamic::connections::{self, Card};
use pmrt_transport::connected::Connected;

use crate::collective::Plain;
use crate::construct::meeting::Meeting;
use crate::engine::engine;
use crate::{Error, Result, error, runtime};

// SAFETY: integers without padding.
unsafe impl Plain for Card {}

/// Where a process listens to the others.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Reception {
    has_failed: u32,
    ring_file: i32,
}

// SAFETY: integers without padding.
unsafe impl Plain for Reception {}

/// Returns the members from other jobs, which stay in the table while they are held.
pub(crate) fn introduce<L: Link<Error = Error>>(
    meeting: &mut Meeting<'_, L>,
) -> Result<Vec<Arc<Connected>>> {
    let (process, me) = (runtime::process(), Card::of(runtime::process()));
    super::forget_the_departed();
    let cards = meeting.round(me)?.concat();

    let listening = connections::admit(process, &cards).and_then(|others| {
        if others.iter().any(|other| other.near.is_none()) {
            return Err(io::Error::other("it shares no memory with another job's process"));
        }
        Ok((engine().channel().listen_to(&others)?, others))
    });
    let mine = match listening {
        Ok((ring_file, _)) => Reception { has_failed: 0, ring_file },
        Err(_) => Reception { has_failed: 1, ..Reception::default() },
    };
    let receptions = meeting.round(mine)?.concat();
    let (_, others) = agreed(listening, receptions.iter().map(|it| it.has_failed != 0))?;

    let theirs = cards.iter().zip(&receptions).filter(|(card, _)| card.peer().job != me.peer().job);
    let led = (others.iter().zip(theirs))
        .try_for_each(|(other, (_, it))| engine().channel().lead_to(other, it.ring_file));
    let failures = meeting.round(u8::from(led.is_err()))?.concat();
    agreed(led, failures.iter().map(|&it| it != 0)).map(|()| others)
}

fn agreed<T>(own: io::Result<T>, mut failures: impl Iterator<Item = bool>) -> Result<T> {
    let own = own.map_err(|cause| error!(Other, "cannot reach the other job: {cause}"))?;
    match failures.any(|has_failed| has_failed) {
        true => Err(error!(Other, "another process of the two groups cannot reach them all")),
        false => Ok(own),
    }
}
