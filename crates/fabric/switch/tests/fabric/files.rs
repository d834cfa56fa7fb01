//! Topology files: many spellings of one ring, the errors, and fuzz.

use pmrt_switch::file::parse;
use pmrt_switch::{MAX_LINKS, MAX_SWITCHES};

const RINGS: &[&str] = &[
    "a b\nb n-1.x\nn-1.x d\nd a\n",
    "# ring\r\n\r\n  d\ta # last\r\nb a\r\na b\r\nb\u{a0}n-1.x\rn-1.x   d",
    "Source,Target\n\"a\",\"b\",\n,,\nb;n-1.x\n'n-1.x' | d\nd, a\n",
    "sep=;\nOur lab;;\n;;\nCable;To;From;Note\n1;a;b;\"red; 2 m\"\n2;b;n-1.x;\n;;;\n3;n-1.x;d;x y\nd a\n",
    "```text\ntarget source\na b\nb n-1.x\nn-1.x d\nd a\n```\n",
    "a--b\nb -> n-1.x;\nn-1.x - d // far\nd<->a {'weight': 1}\n",
    "graph { a -- b -- \"n-1.x\" -- d -- a }",
    "/* ring */ strict DiGraph \"a ring\" {\n rankdir=LR; node [shape=box, label=\"]\\\"\"]\n \
     a:p1:n -> b [label=<<b>x</b>>][color=red]\n b -> a; b->n-1.x\n# remark\n \"n-\"+\"1.x\"->d; d->a;};",
    "graph g { subgraph cluster_0 { label=\"x\"; a; n-1.x } {a n-1.x} -- subgraph { b d } }",
    "graph { a, n-1.x -- b, d }",
];

#[test]
fn spellings_of_one_ring_agree() {
    for text in RINGS {
        let ring = parse(text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        let links: Vec<_> = ring.links().map(|(a, b)| (ring.name(a), ring.name(b))).collect();
        assert_eq!(links, [("a", "b"), ("a", "d"), ("b", "n-1.x"), ("d", "n-1.x")], "{text:?}");
    }
}

#[test]
fn errors_name_the_line_and_the_cause() {
    let chain: String = (0..MAX_SWITCHES).map(|n| format!("{n} {}\n", n + 1)).collect();
    let star: String = (0..=MAX_LINKS).map(|n| format!("hub {n}\n")).collect();
    let nested = format!("graph {}", "{".repeat(100_000));
    for (text, line, cause) in [
        ("a b\nc\n", Some(2), "'c' has 1"),
        ("a b\r\n\r\nb c d", Some(3), "'b c d' has 3"),
        ("a b\nb b", Some(2), "'b' is linked to itself"),
        ("a \"b", Some(1), "quote is not closed"),
        ("a b\u{1}", Some(1), "not readable text"),
        ("# nothing", None, "no link"),
        ("a b\nc d", None, "no path leads from 'a', 'b' to 'c', 'd'"),
        ("graph { a -- b; c }", None, "to 'c'"),
        ("graph {\n a -- b\n b -- ;\n}", Some(3), "expected a name, but found ';'"),
        ("\ngraph {\n a -- b", Some(2), "'{' is not closed"),
        ("graph {\n a -- b [x=1\n b -- c [x=2] }", Some(2), "'[' is not closed"),
        ("graph { a -- b\n/* }", Some(2), "comment is not closed"),
        ("graph { a -- b }\ngraph {}", Some(2), "nothing after the graph"),
        (&chain, Some(MAX_SWITCHES), "at most 1024 switches"),
        (&star, Some(MAX_LINKS + 1), "'hub' has more than 63 links"),
        (&nested, Some(1), "nested too deeply"),
    ] {
        let error = parse(text).expect_err(cause);
        assert!(error.line == line && error.cause.contains(cause), "{error}, for {cause}");
    }
}

#[test]
fn mangled_files_give_a_sound_topology_or_an_error_within_the_file() {
    let alphabet: Vec<char> = "ab1 \n\"'\\{}[]<>-=:;,+#/*\0é\u{2028}".chars().collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut text: Vec<char> = random.choice(RINGS).unwrap().chars().collect();
        for _ in 0..random.usize(1..5) {
            let at = random.usize(..=text.len());
            let until = text.len().min(at + random.usize(..4));
            text.splice(at..until, random.choice(&alphabet).copied());
        }
        let text: String = text.into_iter().collect();
        match parse(&text) {
            Ok(topology) => {
                accepted += 1;
                let sound = |(a, b)| topology.port(b, a).is_some() && a != b;
                assert!(topology.links().all(sound), "{text:?}");
                assert!(topology.sides(|_, _| true).iter().all(|side| side.0 == 0), "{text:?}");
            }
            Err(error) => {
                let lines = text.split(['\n', '\r']).count();
                assert!(error.line.is_none_or(|line| (1..=lines).contains(&line)), "{text:?}");
            }
        }
    }
    assert!(accepted > 1000, "only {accepted} files got as far as a topology");
}
