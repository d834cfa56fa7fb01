//! Test hosts: network namespaces with names of their own, joined by veth at MTU 1500.
//!
//! No namespace has a name in the file system, a route to the outside or a name server, and the
//! bridges live in a namespace of their own, so the machine's network is never touched. Each is held
//! by a process that ends with the test, however that ends.
//!
//! ```ignore
//! let Some(network) = Network::switched(&["a", "b"]) else { return };
//! network.lose("b", 5);
//! network.pmrun("a").args(["-H", "a,b"]).arg(&program).run().succeeds();
//! ```

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::{Job, Sandbox, installed, skipped};

const RULES: &str = "table inet faults {
    set cut4 { type ipv4_addr; }
    set cut6 { type ipv6_addr; }
    chain cuts {
        type filter hook input priority -20;
        ip saddr @cut4 drop
        ip6 saddr @cut6 meta l4proto != ipv6-icmp drop
    }
    chain loss { type filter hook input priority -10; }
    chain filter { type filter hook input priority 0; }
}";

/// Dropping it kills every process on its hosts.
pub struct Network {
    sandbox: Sandbox,
    hosts: BTreeMap<String, Host>,
    _switch: Namespaces,
}

struct Host {
    namespaces: Namespaces,
    /// In the order of `eth0`, `eth1` and so on.
    ports: Vec<Port>,
}

#[derive(Clone, Copy)]
struct Port {
    segment: u8,
    number: u8,
}

impl Host {
    /// Its first port on a segment that `other` is on too.
    fn port_towards(&self, other: &Host) -> Option<Port> {
        self.ports
            .iter()
            .copied()
            .find(|own| other.ports.iter().any(|port| port.segment == own.segment))
    }
}

impl Port {
    fn v4(self) -> Ipv4Addr {
        Ipv4Addr::new(10, 77, self.segment, self.number)
    }

    fn v6(self) -> Ipv6Addr {
        Ipv6Addr::new(0xfd77, self.segment.into(), 0, 0, 0, 0, 0, self.number.into())
    }
}

impl Network {
    /// Hosts on one switch. `None`, and the test is announced as skipped, where none can be made.
    pub fn switched(hosts: &[&str]) -> Option<Network> {
        Network::of_segments(&[hosts])
    }

    /// Any topology: the hosts of a segment share a switch, so a segment of two is a cable. No host
    /// forwards packets.
    pub fn of_segments(segments: &[&[&str]]) -> Option<Network> {
        if !Network::is_possible() {
            skipped("test hosts are network namespaces, which only root can make: run as root");
            return None;
        }
        let (_, _) = (installed("/usr/sbin/ip")?, installed("/usr/sbin/nft")?);
        let sandbox = Sandbox::new();
        let switch = Namespaces::new(&sandbox);
        let mut hosts = BTreeMap::new();
        let mut address_table = String::new();
        for (segment, names) in (1..).zip(segments) {
            let _ = writeln!(address_table, "link add s{segment} up type bridge");
            for (number, &name) in (1..).zip(*names) {
                let new = || Host { namespaces: Namespaces::new(&sandbox), ports: Vec::new() };
                let host = hosts.entry(name.to_owned()).or_insert_with(new);
                let _ = writeln!(
                    address_table,
                    "link add s{segment}p{number} up master s{segment} type veth \
                     peer name eth{} netns {}",
                    host.ports.len(),
                    host.namespaces.pid()
                );
                host.ports.push(Port { segment, number });
            }
        }
        switch.run(&["/usr/sbin/ip", "-batch", "-"], &address_table);
        let network = Network { sandbox, hosts, _switch: switch };
        network.hosts.keys().for_each(|name| network.configure(name));
        network.write_agent();
        Some(network)
    }

    /// Whether this process may make namespaces.
    pub fn is_possible() -> bool {
        let mut probe = Command::new("unshare");
        probe.args(["--net", "--uts", "--mount", "true"]).stderr(Stdio::null());
        probe.status().is_ok_and(|status| status.success())
    }

    /// All hosts share its directory, as they would over NFS, and each has a daemon of its own.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// A program that is called as ssh is, `AGENT HOST COMMAND...`. Like ssh it hands the words to a
    /// shell, which starts in `/` with next to no environment.
    pub fn agent(&self) -> PathBuf {
        self.sandbox.private().join("agent")
    }

    /// From now on the agent, like ssh, enters only hosts that share a segment with the one that runs it.
    pub fn keep_the_agent_to_neighbours(&self) {
        let mut pairs = String::new();
        for (name, host) in &self.hosts {
            let neighbours =
                self.hosts.iter().filter(|(_, other)| other.port_towards(host).is_some());
            neighbours.for_each(|(other, _)| _ = writeln!(pairs, "{name} {other}"));
        }
        fs::write(self.agent().with_extension("pairs"), pairs).expect("the sandbox is writable");
    }

    /// Makes `job` start on `host`.
    pub fn on(&self, host: &str, job: Job) -> Job {
        job.within(&self.sandbox).configure(|command| self.host(host).namespaces.enter(command))
    }

    /// The host's network namespace, for a thread of the test itself to enter.
    pub fn namespace(&self, host: &str) -> File {
        let path = format!("/proc/{}/ns/net", self.host(host).namespaces.pid());
        File::open(path).expect("the holder lives")
    }

    /// `pmrun --launch-agent AGENT` on `host`.
    pub fn pmrun(&self, host: &str) -> Job {
        self.on(host, Job::tool("pmrun")).arg("--launch-agent").arg(self.agent())
    }

    /// The same, with `cables` between two hosts each as its topology.
    pub fn pmrun_along(&self, host: &str, cables: &[&[&str]]) -> Job {
        let file = self.sandbox.private().join("cables");
        let lines: String = cables.iter().map(|ends| ends.join(" ") + "\n").collect();
        fs::write(&file, lines).expect("the sandbox is writable");
        self.pmrun(host).arg("--topology").arg(file)
    }

    /// The addresses of the host's `eth0`. Names resolve to IPv4, on a shared segment if there is one.
    pub fn addresses(&self, host: &str) -> (Ipv4Addr, Ipv6Addr) {
        let port = self.host(host).ports[0];
        (port.v4(), port.v6())
    }

    /// The processes on `host`.
    pub fn processes(&self, host: &str) -> Vec<i32> {
        let holder = self.host(host).namespaces.pid() as i32;
        let network = |pid| fs::metadata(format!("/proc/{pid}/ns/net")).ok().map(|ns| ns.ino());
        let mut all = self.sandbox.processes();
        all.retain(|&pid| pid != holder && network(pid) == network(holder));
        all
    }

    /// Runs a shell script on `host`, for whatever else a test needs done there. Returns its output.
    pub fn shell(&self, host: &str, script: &str) -> String {
        self.host(host).namespaces.run(&["sh", "-e"], script)
    }

    /// Drops this share of the packets that arrive at `host`; zero ends the loss.
    pub fn lose(&self, host: &str, percent: u32) {
        let mut script = String::from("flush chain inet faults loss\n");
        if let Some(last) = percent.checked_sub(1) {
            script += &format!(
                "add rule inet faults loss iifname != lo numgen random mod 100 <= {last} drop"
            );
        }
        self.nft(host, &script);
    }

    /// Limits what `host` sends on `eth0`. The bucket holds 200 µs of the rate, or three packets.
    pub fn limit(&self, host: &str, megabits: u32, queue_kib: u32) {
        let burst = (25 * megabits).max(4600);
        let bucket = format!("rate {megabits}mbit burst {burst} limit {queue_kib}k");
        self.shell(host, &format!("/usr/sbin/tc qdisc replace dev eth0 root tbf {bucket}"));
    }

    /// Adds an nftables rule for what arrives at `host`, such as `iifname eth0 meta l4proto udp drop`.
    pub fn filter(&self, host: &str, rule: &str) {
        self.nft(host, &format!("add rule inet faults filter {rule}"));
    }

    /// Silently drops what the two hosts send each other.
    pub fn cut(&self, one: &str, other: &str) {
        self.cut_one_way(one, other);
        self.cut_one_way(other, one);
    }

    pub fn cut_one_way(&self, from: &str, to: &str) {
        self.nft(to, &self.cut_elements("add", from));
    }

    /// Undoes a cut in both directions.
    pub fn heal(&self, one: &str, other: &str) {
        for (from, to) in [(one, other), (other, one)] {
            // Only an element that exists can be deleted.
            self.nft(to, &(self.cut_elements("add", from) + &self.cut_elements("delete", from)));
        }
    }

    /// What a power failure looks like from outside: the host falls silent, and its processes die.
    pub fn crash(&self, host: &str) {
        self.hosts.keys().filter(|&other| other != host).for_each(|other| self.cut(host, other));
        for signal in [libc::SIGSTOP, libc::SIGKILL] {
            self.processes(host)
                .into_iter()
                .for_each(|pid| crate::sandbox::send_signal(pid, signal));
        }
    }

    #[track_caller]
    fn host(&self, name: &str) -> &Host {
        self.hosts.get(name).unwrap_or_else(|| panic!("there is no test host {name}"))
    }

    fn nft(&self, host: &str, script: &str) {
        self.host(host).namespaces.run(&["/usr/sbin/nft", "-f", "-"], script);
    }

    fn cut_elements(&self, verb: &str, from: &str) -> String {
        let elements = |port: &Port| {
            let (v4, v6) = (port.v4(), port.v6());
            format!(
                "{verb} element inet faults cut4 {{ {v4} }}\n\
                 {verb} element inet faults cut6 {{ {v6} }}\n"
            )
        };
        self.host(from).ports.iter().map(elements).collect()
    }

    fn configure(&self, name: &str) {
        let (host, directory) = (self.host(name), self.sandbox.private());
        let mut names = String::from("127.0.0.1 localhost\n::1 localhost\n");
        for (other, there) in &self.hosts {
            let address = there.port_towards(host).unwrap_or(there.ports[0]).v4();
            let _ = writeln!(names, "{address} {other} {other}.cluster.test");
        }
        let lookups =
            "passwd: files\ngroup: files\nshadow: files\nhosts: files\nprotocols: files\n";
        let mut script = format!("echo {name} >/proc/sys/kernel/hostname\n");
        for (file, text) in [("hosts", names.as_str()), ("nsswitch.conf", lookups)] {
            let path = directory.join(format!("{name}.{file}"));
            fs::write(&path, text).expect("the sandbox is writable");
            let _ = writeln!(script, "mount --bind {} /etc/{file}", quoted(&path));
        }
        script += "/usr/sbin/ip -batch - <<END\nlink set lo up\n";
        for (index, port) in host.ports.iter().enumerate() {
            let (v4, v6) = (port.v4(), port.v6());
            let _ = writeln!(script, "address add {v4}/24 dev eth{index}");
            let _ = writeln!(script, "address add {v6}/64 dev eth{index} nodad");
            let _ = writeln!(script, "link set eth{index} mtu 1500 up");
        }
        self.shell(name, &format!("{script}END\n/usr/sbin/nft -f - <<END\n{RULES}\nEND\n"));
    }

    fn write_agent(&self) {
        let mut script = String::from(
            "#!/bin/sh\n[ ! -e \"$0.pairs\" ] || grep -qx \"$(uname -n) $1\" \"$0.pairs\" ||\n\
             { echo \"agent: no route to host $1\" >&2; exit 255; }\ncase $1 in\n",
        );
        for (name, host) in &self.hosts {
            let (v4, v6) = self.addresses(name);
            let pid = host.namespaces.pid();
            let _ = writeln!(script, "{name} | {name}.cluster.test | {v4} | {v6}) pid={pid} ;;");
        }
        script += "*) echo \"agent: could not resolve hostname $1\" >&2; exit 255 ;;\nesac\nshift\n\
                   exec env -i PATH=/usr/bin:/bin HOME=/ TEST_SANDBOX=\"$TEST_SANDBOX\" \\\n\
                   nsenter --target $pid --net --uts --mount sh -c \"$*\"\n";
        // Written by a child: a descriptor of ours could leak into another test's fork, and make the
        // file too busy to run.
        let mut writer = Command::new("sh");
        writer.args(["-c", "printf %s \"$1\" >\"$0\""]).arg(self.agent()).arg(script);
        assert!(writer.status().is_ok_and(|status| status.success()), "cannot write the agent");
        fs::set_permissions(self.agent(), fs::Permissions::from_mode(0o755)).expect("it is ours");
    }
}

/// A network, a host name and a mount table, held by a process that reads a pipe of ours.
struct Namespaces(Child);

impl Namespaces {
    fn new(sandbox: &Sandbox) -> Namespaces {
        let mut holder = Command::new("unshare");
        holder.args(["--net", "--uts", "--mount", "sh", "-c", "echo; exec cat"]);
        sandbox.enter(&mut holder);
        let mut holder =
            holder.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("unshare runs");
        let mut ready = String::new();
        let _ = BufReader::new(holder.stdout.as_mut().expect("a pipe")).read_line(&mut ready);
        assert_eq!(ready, "\n", "cannot make a namespace");
        Namespaces(holder)
    }

    fn pid(&self) -> u32 {
        self.0.id()
    }

    fn enter(&self, command: &mut Command) {
        let open = |kind| File::open(format!("/proc/{}/ns/{kind}", self.pid()));
        let namespaces = ["net", "uts", "mnt"].map(|kind| open(kind).expect("the holder lives"));
        let check = |result| if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
        // SAFETY: the closure only makes system calls, on descriptors that it owns and on a buffer of
        // the stated length.
        unsafe {
            command.pre_exec(move || {
                // Entering a mount namespace leaves the working directory.
                let mut directory = [0; libc::PATH_MAX as usize];
                libc::getcwd(directory.as_mut_ptr(), directory.len());
                namespaces.iter().try_for_each(|file| check(libc::setns(file.as_raw_fd(), 0)))?;
                check(libc::chdir(directory.as_ptr()))
            });
        }
    }

    #[track_caller]
    fn run(&self, words: &[&str], input: &str) -> String {
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        self.enter(&mut command);
        let mut child = command.spawn().expect("the test host can be entered");
        let _ = child.stdin.take().expect("a pipe").write_all(input.as_bytes());
        let output = child.wait_with_output().expect("the child is ours");
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{words:?} failed on\n{input}\nwith: {complaint}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
