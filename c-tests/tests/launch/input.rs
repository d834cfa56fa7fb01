//! pmrun consumes exactly the input that a rank reads, wherever that rank is.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use super::{placements, ranks, shell};

fn readers() -> [String; 4] {
    let ([here, far], [_, two_far]) = (placements(1), placements(2));
    [here, far, "-n 2 --stdin all".into(), format!("{two_far} --stdin all")]
}

#[test]
fn a_loop_around_pmrun_sees_every_line() {
    for flags in readers() {
        let each = format!("while read x; do pmrun {flags} true; echo $x; done");
        let script = format!("seq 3 >list; {each} <list; seq 3 | {each}");
        shell(&script).run().succeeds().stdout_is("1\n2\n3\n1\n2\n3\n");
    }
}

#[test]
fn the_next_command_goes_on_where_the_rank_has_stopped() {
    let text: String = (1..=200_000).map(|number| format!("{number}\n")).collect();
    let mut random = fastrand::Rng::with_seed(15);
    for flags in readers() {
        for feed in ["<all", "cat all |"] {
            let count = 1 + (random.u32(..1 << 20) >> random.u8(..16));
            let rank = format!("dd iflag=count_bytes,fullblock bs=1000 count={count} status=none");
            let both = format!("pmrun {flags} sh -c '{rank} >part$PMI_RANK'; cat part0 -");
            let script = format!("seq 200000 >all; both() {{ {both}; }}; {feed} both");
            let outcome = shell(&script).run();
            assert!(outcome.succeeds().stdout == text, "{script}");
        }
    }
}

#[test]
fn a_socket_keeps_what_was_not_read() {
    for flags in readers() {
        let (mut ours, mut theirs) = UnixStream::pair().unwrap();
        ours.write_all(b"one\ntwo\n").unwrap();
        drop(ours);
        let job = ranks(&flags, "read line; echo $line")
            .stdin(OwnedFd::from(theirs.try_clone().unwrap()));
        job.run().succeeds().stdout_has("one\n");
        let mut rest = String::new();
        theirs.read_to_string(&mut rest).unwrap();
        assert_eq!(rest, "two\n");
    }
}
