//! The parser against generated and damaged records, and the merging against what it must keep.

use fastrand::Rng;
use pmrt_debugger::fold::{comparable, fold};
use pmrt_debugger::inferior::Inferior;
use pmrt_debugger::mi::{Record, Value, parse, quote};
use pmrt_debugger::ranks::{self, Ranks};
use pmrt_debugger::stack::{Frame, Owner, Source, Stack, merge};

/// In the form in which gdb 13 says these things.
const TRANSCRIPT: &str = r#"=thread-created,id="1",group-id="i1"
=thread-created,id="2",group-id="i1"
=library-loaded,id="/p/libpmrt.so",ranges=[{from="0x1000",to="0x2000"}]
=breakpoint-created,bkpt={number="3",script={"print g"},locations=[{number="3.1",addr="0x30"},{number="3.2",addr="0x1100"}]}
7^running
*running,thread-id="all"
~"[New Thread 0x7f (LWP 9)]\n"
=breakpoint-modified,bkpt={number="2",type="dprintf"}
~"hi \303\251\n"
~"Thread 1 \"a\" hit Breakpoint 3, work (i=124) at a.c:7\n"
*stopped,reason="breakpoint-hit",disp="keep",bkptno="3",thread-id="1",stopped-threads=["1"]
*stopped,reason="signal-received",signal-name="0",thread-id="2",stopped-threads=["2"]
8^done,stack=[frame={addr="0x1800",func="PMPI_Recv"},frame={addr="0x3000",func="main",file="d/a.c",line="9"}]
*stopped,reason="exited",exit-code="012""#;

fn text(random: &mut Rng) -> String {
    let any =
        |random: &mut Rng| if random.bool() { random.char('\0'..'~') } else { random.char(..) };
    (0..random.usize(..8)).map(|_| any(random)).collect()
}

fn value(random: &mut Rng, depth: usize) -> (Value, String) {
    if depth == 0 || random.bool() {
        let text = text(random);
        return (Value::Text(text.clone()), quote(&text));
    }
    let (mut items, mut written) = (Vec::new(), Vec::new());
    for _ in 0..random.usize(..4) {
        let (name, (item, spelt)) =
            (["", "a", "thread-id"][random.usize(..3)], value(random, depth - 1));
        written.push(if name.is_empty() { spelt } else { format!("{name}={spelt}") });
        items.push((name.to_owned(), item));
    }
    let (open, close) = if random.bool() { ('{', '}') } else { ('[', ']') };
    (Value::Items(items), format!("{open}{}{close}", written.join(",")))
}

#[test]
fn any_record_is_read_back_and_no_part_of_one_is_taken_for_it() {
    let mut random = Rng::with_seed(10);
    for _ in 0..5000 {
        let ((value, written), token) = (value(&mut random, 4), random.u64(..));
        let line = format!("{token}^done,it={written}");
        let fields = Value::Items(vec![("it".into(), value)]);
        let record = Record::Result { token: Some(token), class: "done".into(), fields };
        assert_eq!(parse(line.as_bytes()), record, "{line}");
        let cut = random.usize(line.len() - written.len()..line.len());
        assert!(matches!(parse(&line.as_bytes()[..cut]), Record::Other(_)), "{line}");
    }
}

#[test]
fn damaged_lines_do_no_harm() {
    let (mut random, mut refused) = (Rng::with_seed(10), 0);
    let pieces =
        [&b"\\"[..], b"\"", b"{", b"]", b",", b"=", b"\\777", b"\xff", b"99999999999999999999"];
    for _ in 0..10_000 {
        let mut inferior = Inferior::default();
        inferior.expect(8);
        for line in TRANSCRIPT.lines() {
            let mut line = line.as_bytes().to_vec();
            for _ in 0..random.usize(..3) {
                let at = random.usize(..=line.len());
                let end = line.len().min(at + random.usize(..4));
                line.splice(at..end, pieces[random.usize(..pieces.len())].iter().copied());
            }
            let record = parse(&line);
            refused += usize::from(matches!(record, Record::Other(_)));
            inferior.hear(record);
            inferior.stops.iter().for_each(|stop| drop(stop.describe()));
        }
        let answer = inferior.take_answer();
        merge([(0, &inferior.stack(&answer.fields, 10))]);
        comparable(&answer.text);
    }
    assert!((30_000..120_000).contains(&refused), "{refused}");
    let deep = format!("^done,a={}", "[".repeat(1_000_000));
    assert!(matches!(parse(deep.as_bytes()), Record::Other(_)));
}

#[test]
fn a_rank_is_followed_through_a_run() {
    let (mut inferior, mut lines) = (Inferior::default(), TRANSCRIPT.lines());
    let mut hear = |inferior: &mut Inferior, count| {
        lines.by_ref().take(count).for_each(|line| inferior.hear(parse(line.as_bytes())))
    };
    inferior.expect(7);
    hear(&mut inferior, 6);
    assert!(inferior.take_answer().has_resumed);
    assert_eq!((inferior.running.len(), inferior.last_breakpoint), (2, 3));
    assert_eq!(inferior.strays, ["3.2"]);
    hear(&mut inferior, 6);
    let stops: Vec<_> = inferior.stops.iter().map(|stop| (stop.thread, stop.describe())).collect();
    assert_eq!(stops, [(1, Some("Breakpoint 3".into()))]);
    assert_eq!((inferior.remarks.as_str(), inferior.running.len()), ("hi é\n", 0));
    inferior.expect(8);
    hear(&mut inferior, 2);
    let answer = inferior.take_answer();
    let tree = merge([(5, &inferior.stack(&answer.fields, 10))]);
    assert_eq!(tree, "[5] main at a.c:9\n  [5] MPI_Recv\n");
    assert_eq!(inferior.end.as_deref(), Some("exited with status 10"));
}

#[test]
fn a_stop_without_a_reason_ends_a_step_but_not_an_attach() {
    let mut inferior = Inferior::default();
    for (token, class, steps) in [(1, "done", 0), (2, "running", 1)] {
        inferior.expect(token);
        let lines =
            [&format!("{token}^{class}"), r#"*running,thread-id="1""#, r#"*stopped,thread-id="1""#];
        lines.into_iter().for_each(|line| inferior.hear(parse(line.as_bytes())));
        assert_eq!(inferior.stops.iter().filter(|stop| stop.is_arrival()).count(), steps);
    }
}

#[test]
fn sets_of_ranks_are_read_as_they_are_shown_and_mistakes_are_named() {
    let mut random = Rng::with_seed(10);
    for _ in 0..5000 {
        let set: Ranks = (0..random.usize(1..20)).map(|_| random.usize(..30)).collect();
        assert_eq!(ranks::parse(&ranks::show(&set), 30), Ok(set));
        let noise: String =
            (0..6).map(|_| ['0', '1', '9', '-', ',', ' ', 'é'][random.usize(..7)]).collect();
        assert!(ranks::parse(&noise, 30).iter().flatten().all(|&rank| rank < 30));
    }
    assert_eq!(ranks::parse("all", 3), Ok(Ranks::from([0, 1, 2])));
    assert_eq!(ranks::parse("0,2-4", 4).unwrap_err(), "there is no rank 4 in a job of 4");
    assert_eq!(ranks::parse("3-1", 4).unwrap_err(), "the range '3-1' runs backwards");
    assert!(ranks::parse("1-", 4).unwrap_err().starts_with("'1-' is not a rank"));
}

#[test]
fn like_answers_fold() {
    let answers = ["$1 = 42\n", "$2 = 42\n", "$1 = 42\n", "$1 = 17\n", ""].map(comparable);
    assert_eq!(fold(answers.into_iter().enumerate()), "[0-2] 42\n[3] 17\n");
    let set = comparable("Breakpoint 2 at 0x55a5: file a b.c, line 7.\n");
    assert_eq!(set, "Breakpoint 2 at a b.c:7\n");
}

/// Frames go outermost first: `r:NAME` is the runtime's, `s:NAME` the system's, `NAME:LINE` the program's.
fn stack(frames: &str) -> Stack {
    let frame = |word: &str| {
        let (function, owner, line) = match word.split_once(':').unwrap() {
            ("r", name) => (name, Owner::Runtime, None),
            ("s", name) => (name, Owner::System, None),
            (name, line) => (name, Owner::Program, line.parse().ok()),
        };
        let source = line.map(|line| Source { file: "a.c".into(), path: "/a.c".into(), line });
        Frame { function: function.into(), owner, source, library: None }
    };
    Stack { frames: frames.split(' ').rev().map(frame).collect(), is_cut: false }
}

#[test]
fn stacks_merge_without_the_insides_of_the_runtime() {
    let stacks = [
        "main:5 wait:9 r:pmrt::exports::PMPI_Recv r:sleep s:syscall",
        "main:6 r:MPI_Allreduce r:apply add:2",
        "main:5 wait:9 r:PMPI_Recv",
        "main:6 down:3 down:3 down:4 s:usleep s:nanosleep",
    ]
    .map(stack);
    let tree = "\
[0-3] main at a.c:5 (0,2), at a.c:6 (1,3)
  [0,2] wait at a.c:9
    [0,2] MPI_Recv
  [1] MPI_Allreduce
    [1] add at a.c:2
  [3] down at a.c:4, 3 calls deep
    [3] usleep
";
    assert_eq!(merge(stacks.iter().enumerate()), tree);
    let fetching = stack("main:5 s:<signal r:on_fault s:syscall");
    assert_eq!(merge([(0, &fetching)]), "[0] main at a.c:5\n");
    assert_eq!(stacks.each_ref().map(Stack::home), [3, 0, 1, 2].map(Some));
    assert_eq!((stacks[0].call(), stacks[1].call()), (Some((2, "MPI_Recv".into())), None));
}

#[test]
fn each_rank_can_read_its_own_stack_off_the_tree() {
    let mut random = Rng::with_seed(10);
    for _ in 0..1000 {
        let mut path = || -> Vec<_> {
            (0..random.usize(1..5)).map(|depth| format!("f{depth}{}", random.u8(..2))).collect()
        };
        let paths: Vec<_> = (0..6).map(|_| path()).collect();
        let stacks: Vec<_> = paths.iter().map(|path| stack(&(path.join(": ") + ":"))).collect();
        let tree = merge(stacks.iter().enumerate());
        for (rank, path) in paths.iter().enumerate() {
            let lines = tree.lines().filter_map(|line| line.trim().split_once(' '));
            let own = lines.filter(|(label, _)| ranks::parse(label, 6).unwrap().contains(&rank));
            assert_eq!(Vec::from_iter(own.map(|(_, function)| function)), *path, "{tree}");
        }
    }
}
