//! What a rank makes of a peer that does not answer. The sockets are real and the clock is not.

use std::net::UdpSocket;
use std::time::{Duration, Instant};

use pmrt_job::JobId;
use pmrt_job::addresses::{AddressTable, HostAddresses, JobKey, RankAddress, Transport};
use pmrt_job::traffic::Traffic;
use pmrt_net::interfaces::LOOPBACK;
use pmrt_net::{Exchange, Reservation};

const STEP: Duration = Duration::from_millis(100);

fn address_table(ports: impl Iterator<Item = u16>) -> AddressTable {
    AddressTable {
        job: JobId(1),
        key: JobKey([3; 32]),
        transport: Transport::Udp,
        forced: true,
        crowded: false,
        hosts: vec![HostAddresses { name: "there".into(), addresses: vec![LOOPBACK] }],
        ranks: ports.map(|port| RankAddress { host: 0, port }).collect(),
    }
}

/// Runs for so many seconds, and returns each complaint with its second and whether it is fatal.
fn complaints(exchange: &mut Exchange, now: &mut Instant, seconds: u32) -> Vec<(u32, bool)> {
    let mut all = Vec::new();
    for step in 0..seconds * 10 {
        *now += STEP;
        exchange.receive(*now, |_, _| {});
        exchange.flush_all(*now);
        if let Some(trouble) = exchange.take_trouble(|_| false) {
            assert!(trouble.to_string().contains("rank 1 on there"), "{trouble}");
            all.push((step / 10, trouble.fatal));
        }
        if all.last().is_some_and(|&(_, fatal)| fatal) {
            break;
        }
    }
    all
}

#[test]
fn a_peer_that_never_answers_is_complained_of_once_and_then_given_up() {
    let (own, mute) = (
        Reservation::new(Transport::Udp, None, 1).unwrap(),
        UdpSocket::bind((LOOPBACK, 0)).unwrap(),
    );
    let address_table = address_table(own.ports().chain([mute.local_addr().unwrap().port()]));
    let (traffic, mut now) = (Traffic::default(), Instant::now());
    let mut exchange = Exchange::open(&address_table, 0, &traffic).unwrap();
    exchange.connection(1).write(b"anybody?");
    // Time in which the rank itself was stopped is no silence.
    exchange.flush_all(now);
    now += Duration::from_secs(1000);
    let all = complaints(&mut exchange, &mut now, 70);
    assert!(matches!(all[..], [(15..=17, false), (60..=62, true)]), "{all:?}");
}

#[test]
fn a_peer_that_has_answered_is_waited_for_until_its_port_has_long_been_closed() {
    let ports = Reservation::new(Transport::Udp, None, 2).unwrap();
    let (address_table, traffic, mut now) =
        (address_table(ports.ports()), Traffic::default(), Instant::now());
    let [mut here, mut there] =
        [0, 1].map(|rank| Exchange::open(&address_table, rank, &traffic).unwrap());
    there.connection(0).write(b"hello");
    there.flush_all(now);
    while !here.receive(now, |_, _| {}) {
        assert!(now.elapsed() < Duration::from_secs(30), "loopback has lost a datagram");
    }
    here.connection(1).write(b"are you stopped?");
    let all = complaints(&mut here, &mut now, 70);
    assert!(matches!(all[..], [(15..=17, false)]), "{all:?}");
    assert!(!here.is_settled(1, || false) && here.is_settled(1, || true));
    drop(there);
    assert_eq!(complaints(&mut here, &mut now, 2), []);
    assert!(here.is_settled(1, || false));
}
