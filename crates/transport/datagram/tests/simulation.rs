//! Two connections on a virtual clock, over links that lose, repeat, reorder, delay and queue.

use pmrt_datagram::{Carriage, Connection, Ends, Header, Reader, Rejection, packets};
use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::time::{Duration, Instant};

const KEY: [u8; 32] = [7; 32];
const ENDS: Ends = Ends { job: 9, source: 3, destination: 4 };
const MICROSECOND: Duration = Duration::from_micros(1);
const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone)]
struct Weather {
    loss: f64,
    repeats: f64,
    delay: Duration,
    jitter: Duration,
    /// Of one byte.
    pace: Duration,
    /// A datagram that would wait longer for the link is dropped.
    queue: Duration,
    /// Larger datagrams vanish.
    largest: usize,
    /// For each path, when it carries nothing from each side.
    outages: Vec<[Range<Duration>; 2]>,
    /// When the second side does not run. Its datagrams wait for it.
    stopped: Range<Duration>,
    window: usize,
    /// A receiver takes all that has come once in this time, back to back.
    interrupts: Duration,
    trusted: bool,
}

const NEVER: Range<Duration> = Duration::ZERO..Duration::ZERO;

/// A clean link of 8 Gbit/s.
fn fair() -> Weather {
    Weather {
        loss: 0.0,
        repeats: 0.0,
        delay: 20 * MICROSECOND,
        jitter: Duration::ZERO,
        pace: Duration::from_nanos(1),
        queue: SECOND,
        largest: 1472,
        outages: vec![[NEVER, NEVER]],
        stopped: NEVER,
        window: 1 << 20,
        interrupts: Duration::from_nanos(1),
        trusted: false,
    }
}

/// What has arrived. It has room for two datagrams in three.
#[derive(Default)]
struct Stream(Vec<u8>);

impl Reader for Stream {
    fn take(&mut self, _: usize, bytes: &[u8]) {
        self.0.extend(bytes);
    }

    fn room(&mut self, _: usize, len: usize) -> Option<&mut [MaybeUninit<u8>]> {
        self.0.reserve(len);
        (self.0.len() % 3 != 1).then(|| &mut self.0.spare_capacity_mut()[..len])
    }

    fn filled(&mut self, _: usize, len: usize) {
        // SAFETY: the connection has filled the room.
        unsafe { self.0.set_len(self.0.len() + len) };
    }
}

struct World {
    weather: Weather,
    random: fastrand::Rng,
    start: Instant,
    now: Duration,
    sides: [Connection; 2],
    written: [Vec<u8>; 2],
    read: [Stream; 2],
    link_free: [Duration; 2],
    /// By the time of arrival: the receiver and the datagram.
    travelling: BTreeMap<(Duration, usize), (usize, Vec<u8>)>,
    sent: usize,
    most_travelling: usize,
}

impl World {
    fn new(weather: Weather, seed: u64) -> World {
        let paths = vec![1472; weather.outages.len()];
        let Weather { window, trusted, .. } = weather;
        let carriage = Carriage { paths, window, lossless: false, trusted };
        let sides =
            [ENDS, ENDS.reversed()].map(|ends| Connection::new(&KEY, ends, carriage.clone()));
        let (now, written, read, link_free, travelling, sent, most_travelling) = Default::default();
        let (random, start) = (fastrand::Rng::with_seed(seed), Instant::now());
        World {
            weather,
            random,
            start,
            now,
            sides,
            written,
            read,
            link_free,
            travelling,
            sent,
            most_travelling,
        }
    }

    fn write(&mut self, side: usize, len: usize) {
        let mut bytes = vec![0; len];
        self.random.fill(&mut bytes);
        if len > 100 && self.random.bool() && self.awake(side, self.now) == self.now {
            let mut batches = Vec::new();
            self.sides[side].write_through(self.start + self.now, &bytes, |batch, datagrams| {
                batches.push((batch, datagrams.to_vec()));
                true
            });
            for (batch, datagrams) in batches {
                datagrams.chunks(batch.stride).for_each(|one| self.carry(side, batch.path, one));
            }
        } else {
            self.sides[side].write(&bytes);
        }
        self.written[side].extend(bytes);
    }

    /// When `side` can act on something that happens at `time`.
    fn awake(&self, side: usize, time: Duration) -> Duration {
        let stopped = &self.weather.stopped;
        if side == 1 && stopped.contains(&time) { stopped.end } else { time }
    }

    fn carry(&mut self, from: usize, path: usize, datagram: &[u8]) {
        let (weather, departure) = (&self.weather, self.link_free[from].max(self.now));
        self.sent += 1;
        if weather.outages[path][from].contains(&self.now)
            || datagram.len() > weather.largest
            || departure - self.now > weather.queue
            || self.random.f64() < weather.loss
        {
            return;
        }
        self.link_free[from] = departure + weather.pace * datagram.len() as u32;
        for copy in 0..1 + usize::from(self.random.f64() < weather.repeats) {
            let delay = weather.delay + weather.jitter.mul_f64(self.random.f64());
            let nanos = (self.link_free[from] + delay).as_nanos();
            let nanos = nanos.next_multiple_of(weather.interrupts.as_nanos());
            let arrival = self.awake(1 - from, Duration::from_nanos(nanos as u64));
            self.travelling.insert((arrival, 2 * self.sent + copy), (1 - from, datagram.to_vec()));
        }
        self.most_travelling = self.most_travelling.max(self.travelling.len());
    }

    /// Moves on to the next event. Returns whether there was one.
    fn step(&mut self, out: &mut [u8]) -> bool {
        for side in 0..2 {
            while self.awake(side, self.now) == self.now
                && let Some(batch) = self.sides[side].transmit(self.start + self.now, out)
            {
                for datagram in out[..batch.len].chunks(batch.stride) {
                    self.carry(side, batch.path, datagram);
                }
            }
        }
        let deadline = |side: usize| {
            Some(self.awake(side, (self.sides[side].deadline()? - self.start).max(self.now)))
        };
        let arrival = self.travelling.keys().next().map(|key| key.0);
        let Some(next) = [deadline(0), deadline(1), arrival].into_iter().flatten().min() else {
            return false;
        };
        self.now = next;
        let mut joined = [Vec::new(), Vec::new()];
        while let Some(due) = self.travelling.first_entry().filter(|due| due.key().0 <= next) {
            let (to, datagram) = due.remove();
            joined[to].extend(datagram);
        }
        for (to, joined) in joined.iter_mut().enumerate() {
            for packet in packets(joined) {
                let outcome = self.sides[to].receive(self.start + next, packet, &mut self.read[to]);
                assert!(matches!(outcome, Ok(()) | Err(Rejection::Repeat | Rejection::Incomplete)));
            }
        }
        true
    }

    /// Runs until nothing more happens, and checks that all has arrived and is known to have.
    #[track_caller]
    fn settle(&mut self) -> Duration {
        let mut out = vec![0; 65_000];
        while self.step(&mut out) {
            assert!(self.now < 100 * SECOND, "it never ends");
        }
        for side in 0..2 {
            assert!(self.read[1 - side].0 == self.written[side] && self.sides[side].is_drained());
        }
        self.now
    }
}

#[track_caller]
fn after_sending(len: usize, weather: Weather) -> World {
    let mut world = World::new(weather, 1);
    world.write(0, len);
    world.settle();
    world
}

#[test]
fn both_streams_are_exact_in_any_weather() {
    let mut out = vec![0; 65_000];
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let weather = Weather {
            loss: [0.0, 0.01, 0.05, 0.3][random.usize(..4)],
            repeats: [0.0, 0.05, 0.5][random.usize(..3)],
            delay: MICROSECOND * (1 << random.u32(..15)),
            jitter: MICROSECOND * ((1 << random.u32(..12)) - 1),
            outages: vec![[NEVER, NEVER]; random.usize(1..4)],
            window: 1 << random.u32(12..22),
            interrupts: Duration::from_nanos(1 << random.u32(..22)),
            trusted: random.bool(),
            ..fair()
        };
        let mut world = World::new(weather, seed);
        for _ in 0..30 {
            world.write(random.usize(..2), random.usize(..1 << 17) >> random.u32(..17));
            if random.u8(..8) == 0 {
                world.sides[random.usize(..2)].hurry(world.start + world.now);
            }
            (0..random.usize(..20)).for_each(|_| _ = world.step(&mut out));
        }
        eprintln!("seed {seed}");
        world.settle();
    }
}

#[test]
fn small_writes_share_a_datagram_and_answers_ride_on_replies() {
    let (mut world, mut out) = (World::new(fair(), 1), vec![0; 65_000]);
    for turn in 0..100 {
        (0..50).for_each(|_| world.write(turn % 2, 8));
        while world.read[1 - turn % 2].0 != world.written[turn % 2] {
            world.step(&mut out);
        }
    }
    assert_eq!(world.sent, 100);
}

#[test]
fn random_loss_costs_little_of_the_link() {
    let time = |loss| after_sending(16 << 20, Weather { loss, ..fair() }).now.as_secs_f64();
    let (clean, lossy) = (time(0.0), time(0.01));
    assert!(clean < 0.019 && clean / lossy > 0.9, "{clean} s, and {lossy} s with loss");
}

#[test]
fn a_slow_link_is_filled_but_not_flooded() {
    for queue in [200 * MICROSECOND, 2 * MILLISECOND] {
        let world =
            after_sending(8 << 20, Weather { pace: Duration::from_nanos(8), queue, ..fair() });
        let (needed, lost) = ((8 << 20) / 1408, world.sides[0].lost());
        assert!(world.now < 80 * MILLISECOND && lost < needed / 20, "{:?}, {lost}", world.now);
    }
}

#[test]
fn the_receivers_window_bounds_what_is_on_its_way() {
    // The window is 71 datagrams, and probes and answers come on top.
    let world = after_sending(4 << 20, Weather { window: 100_000, delay: MILLISECOND, ..fair() });
    assert!((60..=80).contains(&world.most_travelling), "{}", world.most_travelling);
}

#[test]
fn an_outage_only_delays() {
    let outage = MILLISECOND..10 * SECOND;
    let world =
        after_sending(4 << 20, Weather { outages: vec![[outage.clone(), outage]], ..fair() });
    assert!(world.now < 10 * SECOND + 150 * MILLISECOND && world.sent < 5000);
}

#[test]
fn a_stopped_receiver_loses_nothing() {
    let world = after_sending(4 << 20, Weather { stopped: MILLISECOND..5 * SECOND, ..fair() });
    assert!(world.sides[0].lost() == 0 && world.now < 5 * SECOND + 6 * MILLISECOND);
}

#[test]
fn a_senders_own_stop_is_no_silence() {
    let mut world =
        World::new(Weather { loss: 1.0, stopped: MILLISECOND..60 * SECOND, ..fair() }, 1);
    world.write(1, 8);
    while world.now < 61 * SECOND {
        world.step(&mut [0; 1472]);
    }
    assert!(world.sides[1].silence().abs_diff(SECOND) < 200 * MILLISECOND);
}

#[test]
fn a_path_that_swallows_large_datagrams_gets_smaller_ones() {
    for largest in [1452, 1400, 1232, 600] {
        let world = after_sending(1 << 20, Weather { largest, ..fair() });
        assert!((largest - 60..=largest).contains(&world.sides[0].datagram_size()));
    }
}

#[test]
fn the_best_path_that_works_is_found_in_each_direction() {
    let always = || Duration::ZERO..Duration::MAX;
    let outages = vec![[always(), always()], [NEVER, always()], [NEVER, NEVER]];
    let world = after_sending(100_000, Weather { outages, ..fair() });
    assert_eq!(world.sides.map(|side| side.path()), [Some(1), Some(2)]);
}

#[test]
fn a_path_that_breaks_in_either_direction_is_left() {
    for side in 0..2 {
        let mut outages = vec![[NEVER, NEVER]; 2];
        outages[0][side] = MILLISECOND..Duration::MAX;
        let world = after_sending(4 << 20, Weather { outages, ..fair() });
        assert!(world.sides[side].path() == Some(1) && world.now < 100 * MILLISECOND);
    }
}

#[test]
fn only_the_genuine_datagram_counts_and_only_once() {
    let carriage = Carriage { paths: vec![1472], window: 1 << 20, lossless: false, trusted: false };
    let (now, secret) = (Instant::now(), b"for rank four only");
    let sent_by = |key, ends| {
        let (mut sender, mut out) = (Connection::new(key, ends, carriage.clone()), vec![0; 1472]);
        sender.write(secret);
        let len = sender.transmit(now, &mut out).unwrap().len;
        out[..len].to_vec()
    };
    let genuine = sent_by(&KEY, ENDS);
    assert_eq!(Header::read(&genuine).unwrap().ends, ENDS);
    assert!(!genuine.windows(secret.len()).any(|window| window == secret));

    let mut others = vec![
        sent_by(&[8; 32], ENDS),
        sent_by(&KEY, Ends { job: 10, ..ENDS }),
        sent_by(&KEY, ENDS.reversed()),
    ];
    others.extend((0..genuine.len()).map(|len| genuine[..len].to_vec()));
    for bit in 0..8 * genuine.len() {
        others.push(genuine.clone());
        others.last_mut().unwrap()[bit / 8] ^= 1 << (bit % 8);
    }
    let mut receiver = Connection::new(&KEY, ENDS.reversed(), carriage.clone());
    let mut read = Stream::default();
    for mut other in others {
        let outcome = receiver.receive(now, &mut other, &mut read);
        assert!(matches!(outcome, Err(Rejection::Stranger | Rejection::Incomplete)));
    }
    assert!(!receiver.has_met() && receiver.deadline().is_none());
    for expected in [Ok(()), Err(Rejection::Repeat)] {
        assert_eq!(receiver.receive(now, &mut genuine.clone(), &mut read), expected);
    }
    assert_eq!(read.0, secret);
}

#[test]
fn a_packet_that_is_altered_anywhere_gives_nothing_false() {
    let carriage = Carriage { paths: vec![1472], window: 1 << 20, lossless: false, trusted: false };
    let (now, mut random, mut out) = (Instant::now(), fastrand::Rng::with_seed(9), vec![0; 65_000]);
    let secret = Vec::from_iter((0..7000).map(|_| random.u8(..)));
    let mut sender = Connection::new(&KEY, ENDS, carriage.clone());
    sender.write(&secret);
    let len = sender.transmit(now, &mut out).unwrap().len;
    assert_eq!(packets(&mut out[..len]).count(), 2);
    assert!(!out.windows(16).any(|window| window == &secret[5000..5016]));

    let mut refused = 0;
    for at in 1472..len {
        let mut receiver = Connection::new(&KEY, ENDS.reversed(), carriage.clone());
        let (mut read, mut altered) = (Stream::default(), out[..len].to_vec());
        altered[at] ^= 1 << random.u8(..8);
        packets(&mut altered).for_each(|packet| _ = receiver.receive(now, packet, &mut read));
        assert!(secret.starts_with(&read.0));
        refused += usize::from(read.0 != secret);
        packets(&mut out.clone()[..len]).for_each(|one| _ = receiver.receive(now, one, &mut read));
        assert!(read.0 == secret);
    }
    // Nobody reads the later fragments' prefixes, or the room for the earlier ones' tags.
    assert_eq!(refused, len - 1472 - 3 * (10 + 16));
}
