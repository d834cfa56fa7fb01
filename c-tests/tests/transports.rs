//! UDP and TCP on loopback. `make test-transports` runs the whole suite over both.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream, UdpSocket};
use std::path::PathBuf;
use std::time::Duration;

use pmrt_c_tests::{Job, Running, Sandbox, Source, Toolchain, wait_until};

const TRANSPORTS: [&str; 2] = ["udp", "tcp"];

fn over(transport: &str, ranks: usize) -> Job {
    Job::tool("pmrun").args(["--transport", transport, "-n", &ranks.to_string()])
}

#[track_caller]
fn passes_over_both(program: &str, ranks: usize) {
    let program = Source::new(program).build(Toolchain::Pmrt);
    for transport in TRANSPORTS {
        over(transport, ranks).arg(&program).run().succeeds();
    }
}

pub fn relay() -> PathBuf {
    Source::new("network/relay").build(Toolchain::Pmrt)
}

/// Waits until the relay has shown for the `number`th time that it is moving.
pub fn await_mark(relay: &Running, number: u32) {
    fs::write(relay.sandbox().directory().join("mark"), "").unwrap();
    relay.await_output(&format!("mark {number}\n"));
}

#[track_caller]
pub fn stop(relay: Running, near: usize) {
    fs::write(relay.sandbox().directory().join("stop"), "").unwrap();
    relay.wait().succeeds().stdout_has(&format!("{near} near\n"));
}

/// The counter's values for the ranks of the one job that `ps` shows.
pub fn counters(ps: Job, name: &str) -> Vec<u64> {
    let listing = ps.args(["ps", "--json"]).run().succeeds().stdout.clone();
    let value = |rest: &str| {
        let digits = rest.trim_start().split(|c: char| !c.is_ascii_digit()).next();
        digits.unwrap().parse().unwrap()
    };
    listing.split(&format!("\"{name}\":")).skip(1).map(value).collect()
}

#[test]
fn point_to_point() {
    passes_over_both("p2p/matching", 3);
    passes_over_both("p2p/traffic", 3);
}

#[test]
fn collectives() {
    passes_over_both("collectives/overlap", 3);
}

#[test]
fn windows_and_files() {
    passes_over_both("one_sided/epochs", 2);
    passes_over_both("io/patterns", 2);
}

#[test]
fn channels() {
    passes_over_both("pm/channels", 3);
}

#[test]
fn a_stopped_busy_or_departed_peer() {
    passes_over_both("network/apart", 2);
}

#[test]
fn a_trusted_network_needs_no_encryption_but_all_must_agree() {
    let program = Source::new("p2p/traffic").build(Toolchain::Pmrt);
    for transport in TRANSPORTS {
        over(transport, 3).args(["--encryption", "off"]).arg(&program).run().succeeds();
    }
    let mixed = over("udp", 1).arg(&program).args([":", "-n", "1", "-env", "PMRT_ENCRYPTION=off"]);
    mixed.arg(&program).run().fails().stderr_has("another value of PMRT_ENCRYPTION");
}

#[test]
fn running_out_of_descriptors_is_not_blamed_on_the_network() {
    let program = Source::new("p2p/crowd").build(Toolchain::Pmrt);
    let script = r#"ulimit -n 16; exec "$0" all_pairs_keep_their_order"#;
    let outcome = over("tcp", 16).args(["sh", "-c", script]).arg(program).limit(40).run();
    outcome.fails().stderr_has("16 open files (ulimit -n)").never_says("no answer");
}

#[test]
fn the_log_names_the_transport_and_keeps_a_file_for_each_process() {
    let program = Source::example("hello").build(Toolchain::Pmrt);
    let logged = |filter| over("udp", 2).env("PMRT_LOG", filter).arg(&program);
    logged("transport=debug").run().succeeds().stderr_has("listening on UDP port");
    logged("sched=debug").run().succeeds().never_says("listening on");
    logged("transprot=debug").run().fails().stderr_has("the parts are launch, transport");

    let sandbox = Sandbox::new();
    let job = logged("debug").env("PMRT_LOG_DIR", "logs").within(&sandbox);
    job.run().succeeds().never_says("listening on");
    let files = fs::read_dir(sandbox.directory().join("logs")).unwrap().map(Result::unwrap);
    let names = Vec::from_iter(files.map(|file| file.file_name().into_string().unwrap()));
    for who in ["pmrun.", "rank-0.", "rank-1."] {
        assert!(names.iter().any(|name| name.starts_with(who)), "{names:?}");
    }
}

/// Starts the relay with `--ports`, and finds a port that one of its own sockets is bound to.
fn relay_on_a_known_port(transport: &str) -> (Running, u16) {
    let first = 20_000 + (std::process::id() % 500) as u16 * 20;
    let ports = format!("{first}-{}", first + 19);
    let job = over(transport, 2).args(["--ports", &ports]).arg(relay()).spawn();
    await_mark(&job, 1);
    let own = job.sandbox().processes().into_iter();
    let links = own.flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten());
    let sockets: Vec<_> = links.filter_map(|fd| fs::read_link(fd.ok()?.path()).ok()).collect();
    let table = fs::read_to_string(format!("/proc/net/{transport}")).unwrap();
    let port_of = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let is_the_jobs = sockets.contains(&format!("socket:[{}]", fields.get(9)?).into());
        let port = u16::from_str_radix(fields[1].split_once(':')?.1, 16).ok()?;
        (is_the_jobs && (first..first + 20).contains(&port)).then_some(port)
    };
    let port = table.lines().find_map(port_of).expect("the job listens within its range");
    (job, port)
}

fn strangers(job: &Running) -> u64 {
    counters(Job::tool("pmrt").within(job.sandbox()), "strangers").iter().sum()
}

#[test]
fn stray_datagrams_are_dropped_and_counted() {
    let (job, port) = relay_on_a_known_port("udp");
    assert_eq!(strangers(&job), 0);
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    for len in 1..=50 {
        socket.send_to(&b"pm\x01\0".repeat(len), (Ipv4Addr::LOCALHOST, port)).unwrap();
    }
    wait_until("all are counted", || strangers(&job) == 50);
    await_mark(&job, 2);
    stop(job, 1);
}

#[test]
fn a_stray_stream_is_closed_and_counted() {
    let (job, port) = relay_on_a_known_port("tcp");
    let _silent = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    stream.write_all(b"\x05\0hello").unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    assert_eq!(strangers(&job), 1);
    await_mark(&job, 2);
    stop(job, 1);
}

#[test]
fn bad_choices_are_named() {
    let refusal = |flags: &[&str]| over("udp", 3).args(flags).arg("true").run();
    refusal(&["--transport", "carrier-pigeon"]).fails().stderr_has("udp or tcp");
    refusal(&["--ports", "9-1"]).fails().stderr_has("\"9-1\" is not a range of ports");
    refusal(&["--ports", "19998-19999"]).fails().stderr_has("3 UDP ports are needed");
    refusal(&["--iface", "nonesuch0"]).fails().stderr_has("lo (127.0.0.1)");
}
