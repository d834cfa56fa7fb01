//! What every transport must do, and what shared memory promises beyond that. All ranks of a job
//! live in this one process, and the sockets are on loopback or on test hosts.
#![cfg(not(loom))]

mod hosts;

use hosts::Hosts;
use pmrt_job::addresses::Transport;
use pmrt_job::{JobBlock, JobSpec};
use pmrt_net::{Choice, Reservation};
use pmrt_transport::net::Network;
use pmrt_transport::shm::Domain;
use pmrt_transport::{Channel, Endpoint, Endpoints, HEAD, Interconnect, Port};
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

const PORT: Port = Port::Pooled(0);
/// More members than a member has rings.
const MANY: usize = 70;

struct Job {
    block: &'static JobBlock,
    endpoints: Vec<&'static Endpoints>,
    _ports: Option<Reservation>,
    _hosts: Option<Hosts>,
}

impl Job {
    fn new(size: usize, transport: Option<Transport>) -> Job {
        Job::over(size, transport, false)
    }

    fn over(size: usize, transport: Option<Transport>, uses_ofi: bool) -> Job {
        let choice = |transport| Choice { transport, forced: true, interfaces: None, ports: None };
        let wired = transport.and_then(|over| choice(over).wire_one_host(size, size).unwrap());
        let block = match &wired {
            Some((table, _)) => JobBlock::create_wired(table, 0, size),
            None => JobBlock::create(JobSpec { size, cpus: size }),
        };
        let block = &*Box::leak(Box::new(block.unwrap()));
        let endpoints = (0..size).map(|rank| join(block, rank, uses_ofi)).collect();
        Job { block, endpoints, _ports: wired.map(|wired| wired.1), _hosts: None }
    }

    fn over_ofi(size: usize) -> Option<Job> {
        has_ofi().then(|| Job::over(size, Some(Transport::Udp), true))
    }

    fn between_hosts(transport: Transport, uses_ofi: bool) -> Option<Job> {
        let hosts = (!uses_ofi || has_ofi()).then(Hosts::new)??;
        let block = JobBlock::create_wired(&hosts.table(transport), 0, Hosts::COUNT);
        let block = &*Box::leak(Box::new(block.unwrap()));
        let endpoints = hosts.on_each(|rank| join(block, rank, uses_ofi));
        hosts.on_each(|rank| {
            let mut channel = Channel::open(endpoints[rank], Port::Dedicated(1)).unwrap();
            let others = || (0..Hosts::COUNT).filter(|&other| other != rank);
            others().for_each(|to| assert!(try_send(&mut channel, to, b"hello", b"")));
            others().for_each(|_| drop(soon(|| try_receive(&mut channel))));
        });
        Some(Job { block, endpoints, _ports: None, _hosts: Some(hosts) })
    }

    fn open(&self, port: Port) -> Vec<Channel> {
        self.endpoints.iter().map(|endpoints| Channel::open(endpoints, port).unwrap()).collect()
    }
}

fn join(block: &'static JobBlock, rank: usize, uses_ofi: bool) -> &'static Endpoints {
    let fatal = |cause: &dyn std::fmt::Display| -> ! { panic!("{cause}") };
    let members = (0..block.size()).map(|rank| (at(rank), &block.rank(rank).door.bell)).collect();
    let memory = Box::new(move |offset, len| block.region(offset, len));
    let network = block.address_table().map(|table| {
        let network: &'static dyn Interconnect = match uses_ofi {
            true => Network::open_ofi(block, table, rank, fatal).unwrap(),
            false => Network::open(block, table, rank, fatal).unwrap(),
        };
        std::thread::spawn(|| network.serve());
        network
    });
    let domain = Domain::new(members, at(rank), memory, fatal);
    Box::leak(Box::new(Endpoints::new(block, rank, domain, network)))
}

/// The tests take the provider that libfabric prefers, or that `FI_PROVIDER` names.
fn has_ofi() -> bool {
    let Err(cause) = pmrt_ofi::provider::list() else { return true };
    assert!(std::env::var_os("TEST_SKIP_NOTHING").is_none(), "{cause}");
    eprintln!("SKIPPED: {cause}");
    false
}

fn at(rank: usize) -> Endpoint {
    Endpoint::from_index(rank)
}

fn try_send(channel: &mut Channel, to: usize, head: &[u8], body: &[u8]) -> bool {
    let Some(space) = channel.reserve(at(to), body.len()) else { return false };
    // SAFETY: that much was reserved.
    unsafe {
        space.head.copy_from(head.as_ptr(), head.len());
        channel.publish_body(at(to), space, head.len(), body);
    }
    true
}

/// The sender, the head and the body.
type Message = (usize, Vec<u8>, Vec<u8>);

fn try_receive(channel: &mut Channel) -> Option<Message> {
    let source = channel.poll(|| true)?;
    let frame = channel.peek(source).expect("a poll gives a source with a frame");
    assert!(frame.head.addr().is_multiple_of(16) && frame.body.addr().is_multiple_of(64));
    // SAFETY: the frame is not yet consumed.
    let copy = |start, len| unsafe { std::slice::from_raw_parts(start, len) }.to_vec();
    let message =
        (frame.from.index(), copy(frame.head, frame.head_len), copy(frame.body, frame.body_len));
    channel.consume(source, frame.body_len);
    channel.release(source);
    Some(message)
}

#[track_caller]
fn soon<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        match attempt() {
            Some(found) => return found,
            None => assert!(began.elapsed() < Duration::from_secs(60), "it never happened"),
        }
        std::thread::yield_now();
    }
}

/// Sends until there is no room, and returns how many frames that took.
fn flood(channel: &mut Channel, to: usize) -> usize {
    let sent = (0..100_000).take_while(|_| try_send(channel, to, b"flood", &[7; 1000])).count();
    assert!((16..100_000).contains(&sent), "{sent}");
    sent
}

fn random_traffic_arrives_whole_and_in_order(job: Job) {
    let (mut channels, mut random) = (job.open(PORT), fastrand::Rng::with_seed(1));
    let bytes = Vec::from_iter((0..40_000).map(|_| random.u8(..)));
    let mut model = HashMap::<(usize, usize), VecDeque<Message>>::new();
    let size = channels.len();
    let check = |model: &mut HashMap<_, VecDeque<_>>, to: usize, message: Message| {
        assert!(model.get_mut(&(message.0, to)).unwrap().pop_front() == Some(message));
    };
    for step in 0..30_000 {
        // Two ranks talk to all, in phases that favour other receivers, so that rings change hands.
        let from = random.usize(..2);
        let to = (step / 3000 * 9 + random.usize(..if step % 2 == 0 { 3 } else { 40 })) % size;
        if random.bool() {
            let len =
                if random.u8(..) < 8 { random.usize(..=32 << 10) } else { random.usize(..200) };
            let head = &bytes[random.usize(..1000)..][..random.usize(..=HEAD)];
            let body = &bytes[random.usize(..1000)..][..len * random.usize(..2)];
            if try_send(&mut channels[from], to, head, body) {
                model.entry((from, to)).or_default().push_back((from, head.into(), body.into()));
            }
        } else if let Some(message) = try_receive(&mut channels[to]) {
            check(&mut model, to, message);
        }
    }
    while let Some((&(_, to), _)) = model.iter().find(|(_, queue)| !queue.is_empty()) {
        check(&mut model, to, soon(|| try_receive(&mut channels[to])));
    }
    assert!(channels.iter_mut().all(|channel| channel.unread() == 0));
}

fn a_full_port_holds_up_no_other_and_empties_again(job: Job) {
    let (mut full, mut other) = (job.open(PORT), job.open(Port::Dedicated(0)));
    let sent = flood(&mut full[0], 1);
    assert!(try_send(&mut other[0], 1, b"past", b""));
    assert_eq!(soon(|| try_receive(&mut other[1])), (0, b"past".into(), vec![]));
    soon(|| (full[0].in_flight() == 0).then_some(()));
    assert_eq!(full[1].unread(), sent);

    let bell = &job.block.rank(0).door.bell;
    let ticket = bell.arm();
    (0..sent).for_each(|_| drop(soon(|| try_receive(&mut full[1]))));
    soon(|| (!bell.is_current(ticket)).then_some(()));
    soon(|| try_send(&mut full[0], 1, b"again", &[7; 1000]).then_some(()));
}

fn a_frame_wakes_a_receiver_that_does_not_listen(job: Job) {
    let (mut channels, bell) = (job.open(PORT), &job.block.rank(1).door.bell);
    let ticket = bell.arm();
    assert!(try_send(&mut channels[0], 1, b"wake", b"up"));
    soon(|| (!bell.is_current(ticket)).then_some(()));
    assert!(channels[1].has_frame(|| false));
}

/// More than a window lands while the receiver does nothing, and nothing once it has withdrawn.
fn expected_bodies_land_in_place(job: Job) {
    let (mut channels, mut random) = (job.open(PORT), fastrand::Rng::with_seed(2));
    let mut message = vec![0; 3 << 20];
    random.fill(&mut message);
    let (mut place, mut unwanted) = (vec![0; message.len()], vec![0; 100]);
    // SAFETY: both outlive their landings, and are not used until those are full or dropped.
    let mut land = |head, place: &mut [u8]| unsafe { channels[1].land(at(0), head, place) };
    let _landing = land(b"wanted", &mut place).expect("the network lands bodies");
    drop(land(b"unwanted", &mut unwanted));
    assert!(try_send(&mut channels[0], 1, b"unwanted", &[1; 100]));
    let mut rest = &message[..];
    while !rest.is_empty() {
        let body = rest.split_off(..random.usize(1..=64 << 10).min(rest.len())).unwrap();
        soon(|| try_send(&mut channels[0], 1, b"wanted", body).then_some(()));
    }
    assert_eq!(soon(|| try_receive(&mut channels[1])), (0, b"unwanted".into(), vec![1; 100]));
    assert_eq!(soon(|| try_receive(&mut channels[1])), (0, b"wanted".into(), vec![]));
    assert!(place == message && unwanted == [0; 100] && channels[1].unread() == 0);
}

#[test]
fn expected_bodies_land_in_place_over_udp_and_tcp() {
    for transport in [Transport::Udp, Transport::Tcp] {
        expected_bodies_land_in_place(Job::new(2, Some(transport)));
    }
}

#[test]
fn expected_bodies_land_in_place_over_ofi() {
    Job::over_ofi(2).into_iter().for_each(expected_bodies_land_in_place);
    Job::between_hosts(Transport::Udp, true).into_iter().for_each(expected_bodies_land_in_place);
}

macro_rules! suite {
    ($($name:ident: $job:expr;)*) => {$(
        mod $name {
            use super::*;
            suite!(@each $job;
                random_traffic_arrives_whole_and_in_order
                a_full_port_holds_up_no_other_and_empties_again
                a_frame_wakes_a_receiver_that_does_not_listen);
        }
    )*};
    (@each $job:expr; $($test:ident)*) => {$(
        #[test]
        fn $test() {
            Option::<Job>::from($job).into_iter().for_each(super::$test);
        }
    )*};
}

suite! {
    shm_among_few: Job::new(3, None);
    shm_among_many: Job::new(MANY, None);
    udp: Job::new(3, Some(Transport::Udp));
    tcp: Job::new(3, Some(Transport::Tcp));
    ofi: Job::over_ofi(3);
    udp_between_hosts: Job::between_hosts(Transport::Udp, false);
    tcp_between_hosts: Job::between_hosts(Transport::Tcp, false);
    ofi_between_hosts: Job::between_hosts(Transport::Udp, true);
}

#[test]
fn a_sender_that_is_stopped_halfway_blocks_nobody() {
    let mut channels = Job::new(MANY, None).open(PORT);
    assert!(channels[1].reserve(at(0), 32 << 10).is_some());
    for sender in 2..MANY {
        assert!(try_send(&mut channels[sender], 0, b"", &[1; 32 << 10]));
        assert_eq!(try_receive(&mut channels[0]).unwrap().0, sender);
    }
}

#[test]
fn a_sender_without_rings_waits_for_room_in_an_inbox() {
    let job = Job::new(MANY, None);
    let (mut channels, bell) = (job.open(PORT), &job.block.rank(0).door.bell);
    let sent = Vec::from_iter((1..MANY).map(|to| flood(&mut channels[0], to)));
    assert!(sent[0] > sent[MANY - 2], "the last receiver has got a ring too");
    let ticket = bell.arm();
    assert!(try_receive(&mut channels[MANY - 1]).is_some());
    assert!(!bell.is_current(ticket) && try_send(&mut channels[0], MANY - 1, b"", b""));
}

#[test]
fn silent_rings_are_not_polled_and_lose_nothing() {
    let mut channels = Job::new(20, None).open(PORT);
    for _ in 0..2 {
        (1..20).for_each(|sender| assert!(try_send(&mut channels[sender], 0, b"", b"")));
        assert_eq!(channels[0].unread(), 19);
        assert_eq!(std::iter::from_fn(|| try_receive(&mut channels[0])).count(), 19);
        assert!(channels[0].polls_a_round() >= 19);
        soon(|| {
            (!channels[0].has_frame(|| false) && channels[0].polls_a_round() <= 5).then_some(())
        });
    }
}

#[test]
fn a_busy_pair_gets_the_ring_of_an_idle_one() {
    let mut channels = Job::new(MANY, None).open(PORT);
    for to in 1..MANY {
        for _ in 0..100 {
            assert!(try_send(&mut channels[0], to, b"", b""));
            channels.iter_mut().for_each(|channel| drop(try_receive(channel)));
        }
        assert!(channels[to].ring_from(at(0)).is_some(), "{to}");
    }
    assert_eq!(channels.iter().filter(|channel| channel.ring_from(at(0)).is_some()).count(), 32);
}
