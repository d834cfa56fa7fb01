//! What a connection makes of datagrams that are sealed with its key, but that no connection sent.

use super::*;
use crate::wire::{PREFIX, TAG, VERSION};

const KEY: [u8; 32] = [5; 32];
const ENDS: Ends = Ends { job: 1, source: 0, destination: 1 };

fn connection() -> Connection {
    let carriage =
        Carriage { paths: vec![1472, 1472], window: 1 << 20, lossless: false, trusted: false };
    Connection::new(&KEY, ENDS, carriage)
}

fn peer() -> Seal {
    Seal::new(&KEY, STREAM, ENDS.reversed(), Some(Mode::fastest()))
}

fn sealed(by: &mut Seal, body: &[u8]) -> Vec<u8> {
    let mut datagram = [&[0; PREFIX], body, &[0; TAG]].concat();
    by.close(0, &mut datagram, None);
    datagram
}

#[test]
fn another_version_is_named_only_if_it_has_the_key() {
    let mut newer = peer();
    newer.next.version += 1;
    let mut datagram = sealed(&mut newer, b"whatever it says");
    let receive =
        |bytes: &mut [u8]| connection().receive(Instant::now(), bytes, &mut |_, _: &[u8]| panic!());
    assert_eq!(receive(&mut datagram.clone()), Err(Rejection::Version(VERSION + 1)));
    datagram[2] += 1;
    assert_eq!(receive(&mut datagram), Err(Rejection::Stranger));
}

#[test]
fn nonsense_from_a_holder_of_the_key_does_no_harm() {
    let (mut random, mut out) = (fastrand::Rng::with_seed(4), vec![0; 65_000]);
    let (mut connection, mut now, mut accepted) = (connection(), Instant::now(), 0);
    let mut peer = peer();
    for _ in 0..20_000 {
        connection.write_through(now, &out[..random.usize(..4000)], |_, _| random.bool());
        now += Duration::from_micros(random.u64(..300));
        while connection.transmit(now, &mut out).is_some() {}
        let horizon = connection.arrived() + random.u64(..6000);
        let hole = horizon.saturating_sub(random.u64(1..4000))..horizon;
        let ack = Ack {
            newest: connection.seal.next.number.saturating_sub(random.u64(..9)),
            path: random.u8(..3),
            delay: random.u32(..) >> random.u32(..32),
            window: random.u32(..) >> random.u32(..32),
            horizon,
            holes: Vec::from_iter(Some(hole).filter(|_| random.bool())),
        };
        let offset = connection.incoming.delivered + (random.u64(..1 << 63) >> random.u32(..64));
        let prefix =
            Prefix { urgent: random.bool(), searching: random.bool(), offset, ack: Some(ack) };
        let mut body = vec![0; prefix.len() + random.usize(..100)];
        prefix.write(&mut body);
        if random.u8(..4) == 0 {
            body[random.usize(..prefix.len())] = random.u8(..);
        }
        let outcome = connection.receive(now, &mut sealed(&mut peer, &body), &mut |_, _: &[u8]| ());
        accepted += usize::from(outcome.is_ok());
        assert!(connection.arrived() <= connection.written());
    }
    assert!(accepted > 1000, "{accepted}");
}
