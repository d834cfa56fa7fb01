//! The rounds of a meeting in which the processes of several jobs come to reach each other.

use std::io;
use std::sync::Arc;

use pmrt_collective::Link;
use pmrt_runtime::dynamic::connections::{self, Card};
use pmrt_runtime::dynamic::networks::{self, Address};
use pmrt_transport::connected::Connected;
use pmrt_transport::net::joint::JointNetwork;

use crate::collective::Plain;
use crate::construct::meeting::Meeting;
use crate::engine::engine;
use crate::{Error, Result, error, runtime};

// SAFETY: integers without padding.
unsafe impl Plain for Card {}
// SAFETY: bytes.
unsafe impl Plain for Address {}

/// Where a process listens to the others.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Reception {
    has_failed: u16,
    lacks_route: u16,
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

    let listening = connections::admit(process, &cards)
        .and_then(|others| Ok((engine().channel().listen_to(&others)?, others)));
    let mine = match &listening {
        &Ok((ring_file, ref others)) => {
            let lacks_route = others.iter().any(|other| engine().channel().lacks_route(other));
            Reception { has_failed: 0, lacks_route: lacks_route.into(), ring_file }
        }
        Err(_) => Reception { has_failed: 1, ..Reception::default() },
    };
    let receptions = meeting.round(mine)?.concat();
    let (_, others) = agreed(listening, receptions.iter().map(|it| it.has_failed != 0))?;

    let needs_network = receptions.iter().any(|it| it.lacks_route != 0);
    let network = if needs_network { open_network(meeting, &cards)? } else { Ok(None) };
    let opened = network.as_ref().ok().cloned().flatten();
    let theirs = cards.iter().zip(&receptions).filter(|(card, _)| card.peer().job != me.peer().job);
    let led = (others.iter().zip(theirs))
        .try_for_each(|(other, (_, it))| engine().channel().lead_to(other, it.ring_file));
    let outcome = network.and(led);
    let failures = meeting.round(u8::from(outcome.is_err()));
    let outcome = failures.and_then(|all| agreed(outcome, all.concat().iter().map(|&it| it != 0)));
    match opened {
        Some(network) if outcome.is_ok() => engine().channel().add_network(network),
        Some(network) => network.close(),
        None => {}
    }
    outcome.map(|()| others)
}

/// The outer error is one that all have; the inner one is this process's own.
fn open_network<L: Link<Error = Error>>(
    meeting: &mut Meeting<'_, L>,
    cards: &[Card],
) -> Result<io::Result<Option<Arc<JointNetwork>>>> {
    let reserved = Address::reserve(cards);
    let addresses = meeting.round(reserved.as_ref().map(|it| it.0).unwrap_or_default())?.concat();
    let _reservation = agreed(reserved, addresses.iter().map(Address::is_missing))?;
    Ok(networks::open(runtime::process(), cards.iter().copied().zip(addresses).collect()))
}

fn agreed<T>(own: io::Result<T>, mut failures: impl Iterator<Item = bool>) -> Result<T> {
    let own = own.map_err(|cause| error!(Other, "cannot reach the other job: {cause}"))?;
    match failures.any(|has_failed| has_failed) {
        true => Err(error!(Other, "another process of the two groups cannot reach them all")),
        false => Ok(own),
    }
}
