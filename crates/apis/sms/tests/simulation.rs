//! Random race-free programs on simulated processes, whose messages are delayed at random.
//!
//! Every read must give the last value written. Each process has a second thread, which goes on
//! faulting and locking while the first passes barriers.

use fastrand::Rng;
use pmrt_sms::Call;
use pmrt_sms::protocol::{Access, Caller, Message, Reply, Request, Site, Store};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

const PAGE: usize = 128;
const PAGES: usize = 64;
const BYTES: usize = PAGE * PAGES;
const LOCKS: u32 = 3;
const PHASES: usize = 30;

#[derive(Clone, Copy)]
struct Memory(*mut u8);

// SAFETY: the simulation keeps all pages allocated while it runs.
unsafe impl Store for Memory {
    fn page_size(&self) -> usize {
        PAGE
    }

    fn page(&self, page: u32) -> *mut u8 {
        assert!((page as usize) < PAGES);
        self.0.wrapping_add(page as usize * PAGE)
    }

    fn untouched_until(&self, first: u32) -> u32 {
        // SAFETY: it is one page.
        let is_zero =
            |page: &u32| unsafe { self.page(*page).cast::<[u8; PAGE]>().read() } == [0; PAGE];
        first + (first..PAGES as u32).take_while(is_zero).count() as u32
    }

    fn fill(&self, first: u32, bytes: &[u8]) {
        for (page, bytes) in (first..).zip(bytes.chunks(PAGE)) {
            // SAFETY: it is one page.
            unsafe { self.page(page).copy_from(bytes.as_ptr(), PAGE) };
        }
    }

    fn discard(&self, pages: Range<u32>) {
        pages.for_each(|page| self.fill(page, &[0; PAGE]));
    }
}

/// What may be done to a span in a phase.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Read,
    Owned(u32),
    Locked(u32),
    /// Under lock number `LOCKS`, in all phases.
    Background,
}

#[derive(Clone, Copy)]
enum Step {
    Check(usize),
    Write(usize),
    Lock(u32),
    Unlock(u32),
    Meet(Call),
}

struct Thread {
    process: u32,
    steps: VecDeque<Step>,
    is_waiting: bool,
}

struct World {
    random: Rng,
    leader_of: Vec<u32>,
    memories: Vec<Memory>,
    sites: BTreeMap<u32, Site<Memory>>,
    views: Vec<[Access; PAGES]>,
    wires: BTreeMap<(u32, u32), VecDeque<Vec<u8>>>,
    threads: Vec<Thread>,
    truth: Vec<u8>,
}

fn visit(random: &mut Rng, span: &Range<usize>, writes: bool, steps: &mut VecDeque<Step>) {
    for at in span.clone().step_by(random.usize(1..40)) {
        steps.extend(random.bool().then_some(Step::Check(at)));
        steps.extend(writes.then_some(Step::Write(at)));
    }
}

fn program(random: &mut Rng, size: u32) -> Vec<Thread> {
    let mut cuts = Vec::from_iter((0..random.usize(4..40)).map(|_| random.usize(..BYTES)));
    cuts.extend([0, BYTES]);
    cuts.sort_unstable();
    let mut spans = Vec::from_iter(cuts.windows(2).map(|cut| (cut[0]..cut[1], Use::Read)));
    spans.iter_mut().step_by(random.usize(5..50)).for_each(|span| span.1 = Use::Background);
    let alloc =
        Call::Alloc { count: BYTES, item: None, manager: random.u32(..size), first_page: 0 };
    let mut mains = vec![VecDeque::from([Step::Meet(alloc)]); size as usize];
    for phase in 0..PHASES {
        for (_, usage) in spans.iter_mut().filter(|span| span.1 != Use::Background) {
            let uses =
                [Use::Read, Use::Owned(random.u32(..size)), Use::Locked(random.u32(..LOCKS))];
            if phase == 0 || random.u8(..8) == 0 {
                *usage = uses[random.usize(..3)];
            }
        }
        let manager = random.u32(..size);
        let (lock, moves_lock) = (random.u32(..LOCKS), random.u8(..5) == 0);
        let calls = match moves_lock {
            true => [false, true]
                .map(|is_at_rest| Call::LockManager { lock, manager, is_at_rest })
                .into(),
            false => vec![Call::Barrier { manager }],
        };
        for (process, steps) in (0..).zip(&mut mains) {
            for _ in 0..random.usize(..12) {
                let (span, usage) = &spans[random.usize(..spans.len())];
                let needed = if let Use::Locked(lock) = *usage { Some(lock) } else { None };
                let locks = (0..LOCKS).filter(|&lock| needed == Some(lock) || random.u8(..6) == 0);
                let locks = Vec::from_iter(locks);
                steps.extend(locks.iter().map(|&lock| Step::Lock(lock)));
                if needed.is_some() || [Use::Read, Use::Owned(process)].contains(usage) {
                    visit(random, span, *usage != Use::Read, steps);
                }
                steps.extend(locks.iter().map(|&lock| Step::Unlock(lock)));
            }
            steps.extend(calls.iter().copied().map(Step::Meet));
        }
    }
    let mut threads = Vec::new();
    let background = Vec::from_iter(spans.iter().filter(|span| span.1 == Use::Background));
    let own = spans.iter().filter(|span| span.1 != Use::Background);
    for (process, mut main) in (0..).zip(mains) {
        own.clone().for_each(|(span, _)| main.extend(span.clone().step_by(3).map(Step::Check)));
        let mut second = VecDeque::new();
        for _ in 0..random.usize(..2) * 60 {
            let span = &background[random.usize(..background.len())].0;
            second.push_back(Step::Lock(LOCKS));
            visit(random, span, true, &mut second);
            second.push_back(Step::Unlock(LOCKS));
        }
        threads.extend([main, second].map(|steps| Thread { process, steps, is_waiting: false }));
    }
    threads
}

impl World {
    fn send(&mut self, from: u32, to: u32, message: &Message) {
        self.wires.entry((from, to)).or_default().push_back(message.encode(Vec::new()));
    }

    fn ask(&mut self, process: u32, request: Request) {
        self.send(process, self.leader_of[process as usize], &Message::Request(request));
    }

    fn deliver(&mut self, (from, to): (u32, u32)) {
        let wire = self.wires.get_mut(&(from, to)).unwrap();
        let message = Message::decode(&wire.pop_front().unwrap()).unwrap();
        self.wires.retain(|_, wire| !wire.is_empty());
        let view = &mut self.views[to as usize];
        match message {
            Message::Reply(Reply::Done { ticket }) => {
                self.threads[ticket as usize].is_waiting = false
            }
            Message::Reply(Reply::Raise { pages, access }) => {
                pages.for_each(|page| view[page as usize] = access)
            }
            Message::Reply(Reply::Lower { pages, access, serial }) => {
                pages
                    .pages()
                    .for_each(|page| view[page as usize] = view[page as usize].min(access));
                self.ask(to, Request::Lowered { serial });
            }
            message => {
                self.sites.get_mut(&to).unwrap().take(from, message).unwrap();
                while let Some((next, message)) = self.sites.get_mut(&to).unwrap().next_message() {
                    self.send(to, next, &message);
                }
            }
        }
    }

    fn step(&mut self, number: usize, seed: u64) {
        let thread = &mut self.threads[number];
        let (process, step) = (thread.process, thread.steps.pop_front().unwrap());
        let caller = Caller { process, ticket: number as u64 };
        let request = match step {
            Step::Lock(lock) => Request::Lock { caller, lock },
            Step::Unlock(lock) => return self.ask(process, Request::Unlock { lock }),
            Step::Meet(call) => Request::Meet { caller, call },
            Step::Check(at) | Step::Write(at) => {
                let access = if let Step::Write(_) = step { Access::Write } else { Access::Read };
                if self.views[process as usize][at / PAGE] >= access {
                    // SAFETY: the byte lies in the site's memory, and nothing else runs.
                    let byte = unsafe { &mut *self.memories[process as usize].0.add(at) };
                    if access == Access::Write {
                        // Few values, so that stores are often silent or undo each other.
                        self.truth[at] = self.random.u8(..3);
                        *byte = self.truth[at];
                    }
                    return assert_eq!(
                        *byte, self.truth[at],
                        "seed {seed}, byte {at}, thread {number}"
                    );
                }
                thread.steps.push_front(step);
                Request::Fault { caller, page: (at / PAGE) as u32, access }
            }
        };
        thread.is_waiting = true;
        self.ask(process, request);
    }
}

/// Returns how many pages were dropped.
fn simulate(seed: u64) -> u64 {
    let mut random = Rng::with_seed(seed);
    let (size, mut leader_of) = (random.u32(2..=8), vec![0, 1]);
    for process in 2..size {
        leader_of.push(if random.bool() {
            process
        } else {
            leader_of[random.usize(..leader_of.len())]
        });
    }
    let mut storage = vec![0u8; BYTES * size as usize];
    let start = storage.as_mut_ptr();
    let memory = |&leader: &u32| Memory(start.wrapping_add(BYTES * leader as usize));
    let site = |leader: &u32| (*leader, Site::new(memory(leader), &leader_of, *leader));
    let mut world = World {
        threads: program(&mut random, size),
        random,
        memories: leader_of.iter().map(memory).collect(),
        sites: leader_of.iter().map(site).collect(),
        views: vec![[Access::None; PAGES]; size as usize],
        wires: BTreeMap::new(),
        truth: vec![0; BYTES],
        leader_of,
    };
    // A second thread starts once its process has the memory.
    let lengths = Vec::from_iter(world.threads.iter().map(|thread| thread.steps.len()));
    loop {
        let is_ready = |&number: &usize| {
            let (thread, main) = (&world.threads[number], number & !1);
            let has_started = number == main || world.threads[main].steps.len() + 1 < lengths[main];
            has_started && !thread.is_waiting && !thread.steps.is_empty()
        };
        let ready = Vec::from_iter((0..world.threads.len()).filter(is_ready));
        let Some(choice) = world.random.choice(0..ready.len() + world.wires.len()) else { break };
        match ready.get(choice) {
            Some(&number) => {
                for _ in 0..world.random.usize(1..20) {
                    if !world.threads[number].is_waiting && !world.threads[number].steps.is_empty()
                    {
                        world.step(number, seed);
                    }
                }
            }
            None => world.deliver(*world.wires.keys().nth(choice - ready.len()).unwrap()),
        }
    }
    assert!(world.threads.iter().all(|thread| !thread.is_waiting), "seed {seed} hangs");
    world.sites.values().map(|site| site.counts().pages_dropped).sum()
}

#[test]
fn every_read_gives_the_last_write() {
    assert!((0..150).map(simulate).sum::<u64>() > 0);
}

#[test]
#[ignore = "it takes a minute; `make test-sms` runs it"]
fn it_does_so_for_many_more_seeds() {
    assert!((150..1500).map(simulate).sum::<u64>() > 0);
}

#[test]
fn damaged_messages_are_decoded_without_harm() {
    let (mut random, mut refused) = (Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let bytes =
            Vec::from_iter((0..random.usize(..40)).map(|_| random.u8(..) >> random.u8(..8)));
        match Message::decode(&bytes) {
            Some(message) => {
                assert_eq!(Message::decode(&message.encode(Vec::new())), Some(message))
            }
            None => refused += 1,
        }
    }
    assert!((1000..19_000).contains(&refused), "{refused}");
}
