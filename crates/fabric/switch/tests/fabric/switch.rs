//! One switch between two neighbours that the test plays.

use pmrt_switch::{
    Action, Channel, Config, Control, Detector, Discard, Epoch, Event, Frame, Lane, Map, MapEntry,
    Nanos, Packet, Port, Switch, SwitchId,
};

const THRESHOLD: Nanos = 1000;
const FAR: SwitchId = SwitchId(3);

/// Switch 1 of the ring 0, 1, 2, 3, whose root is 0.
struct Bench {
    switch: Switch<()>,
    to_root: Port,
    to_leaf: Port,
}

impl Bench {
    fn new(config: Config) -> Bench {
        let mut switch = Switch::new(SwitchId(1), Config { threshold: THRESHOLD, ..config });
        let [to_root, to_leaf] = [0, 2].map(|id| switch.connect(SwitchId(id)).unwrap());
        let mut bench = Bench { switch, to_root, to_leaf };
        bench.tell(0, Event::LinkUp(to_root));
        bench.tell(0, Event::LinkUp(to_leaf));
        let epoch = Epoch { number: 9, root: SwitchId(0) };
        for port in [to_root, to_leaf] {
            bench.receive(
                0,
                port,
                Frame::Control(Control::Invite { epoch, depth: 0, again: false }),
            );
        }
        let member = |(id, depth)| {
            let neighbours = vec![SwitchId((id + 1) % 4), SwitchId((id + 3) % 4)];
            MapEntry { id: SwitchId(id), depth, neighbours }
        };
        let map = Map { epoch, members: (0..).zip([0, 1, 2, 1]).map(member).collect() };
        bench.receive(0, to_root, Frame::Control(Control::Distribute(map.into())));
        bench
    }

    fn tell(&mut self, now: Nanos, event: Event<()>) -> Vec<Action<()>> {
        let mut actions = Vec::new();
        self.switch.handle(now, event, &mut actions);
        actions
    }

    fn receive(&mut self, now: Nanos, port: Port, frame: Frame<()>) -> Vec<Action<()>> {
        self.tell(now, Event::Received { port, frame })
    }

    fn escaped(&mut self, now: Nanos, port: Port, to: SwitchId) -> Vec<Action<()>> {
        let packet = Packet::new(to, ());
        self.receive(now, port, Frame::Data { lane: Lane::ESCAPE, sequence: 1, packet })
    }

    /// Injects a packet for the root, and returns the lane that it takes.
    fn inject(&mut self, now: Nanos) -> Option<Lane> {
        let taken = taken(&self.tell(now, Event::Inject(Packet::new(SwitchId(0), ()))));
        self.tell(now, Event::Sent(self.to_root));
        taken.map(|channel| channel.lane)
    }
}

fn taken(actions: &[Action<()>]) -> Option<Channel> {
    actions.iter().find_map(|action| match *action {
        Action::Send { port, frame: Frame::Data { lane, .. } } => Some(Channel { port, lane }),
        _ => None,
    })
}

fn discarded(actions: &[Action<()>]) -> Option<Discard> {
    actions.iter().find_map(|action| match *action {
        Action::Discarded { reason, .. } => Some(reason),
        _ => None,
    })
}

#[test]
fn adaptive_channels_fill_first_then_the_escape_and_then_credit_is_needed() {
    let mut bench = Bench::new(Config { adaptive_channels: 1, ..Config::default() });
    let lanes: Vec<_> = (0..5).map(|_| bench.inject(0).map(|lane| lane.0)).collect();
    assert_eq!(lanes, [Some(1), Some(1), Some(0), Some(0), None]);
    let credit = |sequence| Frame::Credit { lane: Lane(1), sequence, free: 1 };
    assert_eq!(taken(&bench.receive(1, bench.to_root, credit(1))), None, "one is still in flight");
    assert!(taken(&bench.receive(2, bench.to_root, credit(2))).is_some());
}

#[test]
fn the_detectors_count_from_different_moments() {
    for (detector, due) in [(Detector::InactiveChannels, 100), (Detector::Timeout, 600)] {
        let config = Config { adaptive_channels: 0, buffer: 1, detector, ..Config::default() };
        let mut bench = Bench::new(config);
        bench.inject(100);
        bench.escaped(600, bench.to_leaf, SwitchId(0));
        assert_eq!(bench.switch.deadline(), Some(due + THRESHOLD));
        assert_eq!(discarded(&bench.tell(due + THRESHOLD - 1, Event::Timer)), None);
        let reason = discarded(&bench.tell(due + THRESHOLD, Event::Timer));
        assert_eq!((reason, bench.switch.deadline()), (Some(Discard::Deadlocked), None));
    }
}

#[test]
fn discards_say_why_and_misrouting_waits_for_a_reconfiguration() {
    let mut bench = Bench::new(Config { misroute: true, ..Config::default() });
    let unknown = bench.escaped(0, bench.to_root, SwitchId(7));
    assert_eq!(discarded(&unknown), Some(Discard::UnknownDestination));
    assert_eq!(discarded(&bench.escaped(0, bench.to_root, FAR)), Some(Discard::ForbiddenTurn));

    for misroute in [false, true] {
        let mut bench = Bench::new(Config { misroute, ..Config::default() });
        bench.tell(0, Event::LinkDown(bench.to_root));
        let actions = bench.escaped(0, bench.to_leaf, FAR);
        assert_eq!(discarded(&actions), (!misroute).then_some(Discard::DeadEnd));
        assert_eq!(taken(&actions).map(|channel| channel.port), misroute.then_some(bench.to_leaf));
    }
}
