//! Ranks that share a host, in a job that spans several.

use std::fs;

use pmrt_c_tests::{Sandbox, Source, Toolchain, installed};

use super::pmrun_on_loopback;

#[test]
fn collectives_on_even_uneven_and_round_robin_placements() {
    let placements: [&[&str]; 3] =
        [&["-H", "a:4,b:4"], &["-H", "a:2,b:2,c:1"], &["-H", "a:3,b:2", "--map-by", "node"]];
    for name in ["movement", "reductions", "same_bits", "overlap", "bad_input", "neighbors"] {
        let program = Source::new(&format!("collectives/{name}")).build(Toolchain::Pmrt);
        for placement in placements {
            pmrun_on_loopback(&Sandbox::new()).args(placement).arg(&program).run().succeeds();
        }
    }
}

#[test]
fn a_wait_for_the_own_host_reads_no_socket() {
    let Some(strace) = installed("strace") else { return };
    let (sandbox, program) = (Sandbox::new(), Source::new("p2p/crowd").build(Toolchain::Pmrt));
    let work = [program.as_os_str(), "neighbours_ignore_the_rest".as_ref()];
    let traced = pmrun_on_loopback(&sandbox).args(["-H", "a:2,b:1", "-n", "1"]).arg(strace);
    let trace = sandbox.directory().join("trace");
    let traced =
        traced.args(["-e", "trace=recvfrom,access,faccessat", "-o"]).arg(&trace).args(work);
    traced.args([":", "-n", "2"]).args(work).run().succeeds();
    let trace = fs::read_to_string(trace).unwrap();
    let (before, rest) = trace.split_once("\"begin\"").unwrap();
    let (during, _) = rest.split_once("\"end\"").unwrap();
    assert!(before.contains("recvfrom") && !during.contains("recvfrom"), "{during}");
}
