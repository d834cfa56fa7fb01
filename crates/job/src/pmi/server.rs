//! A launcher's side, for the ranks of one host. It does no I/O, and leaves barriers to its caller.

use super::line::Line;
use super::mapping;
use std::collections::HashMap;

const LONGEST_NAME: usize = 256;
const LONGEST_KEY: usize = 64;
const LONGEST_VALUE: usize = 1024;

/// A key and its value.
pub type Entry = (String, String);

/// What comes of a request. A reply is a whole line.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Reply(String),
    Joined(String),
    Left(String),
    /// The rank gets [`Server::BARRIER_PASSED`] once all ranks of the job are there.
    AtBarrier,
    Aborted(i32),
    /// A line of a request that goes on.
    Nothing,
}

pub struct Server {
    name: String,
    size: usize,
    store: HashMap<String, String>,
    /// What was put here since the last barrier.
    fresh: Vec<Entry>,
}

impl Server {
    pub const BARRIER_PASSED: &str = "cmd=barrier_out rc=0\n";

    /// `name` is the same on all hosts of the job, and `hosts` has the host of each rank.
    pub fn new(name: String, hosts: &[usize]) -> Server {
        // Without it, a library finds its neighbours by itself.
        let mapping = Some(mapping::encode(hosts)).filter(|text| text.len() < LONGEST_VALUE);
        let store = HashMap::from([(mapping::KEY.into(), mapping.unwrap_or_default())]);
        Server { name, size: hosts.len(), store, fresh: Vec::new() }
    }

    /// `program` is the asking rank's place on the command line.
    pub fn handle(&mut self, request: &str, program: usize) -> Outcome {
        let line = Line(request);
        let reply = match line.get("cmd") {
            Some("init") => {
                let code = if line.get("pmi_version") == Some("1") { 0 } else { -1 };
                let reply =
                    format!("cmd=response_to_init pmi_version=1 pmi_subversion=1 rc={code}\n");
                return Outcome::Joined(reply);
            }
            Some("finalize") => return Outcome::Left("cmd=finalize_ack rc=0\n".into()),
            Some("barrier_in") => return Outcome::AtBarrier,
            Some("abort") => return Outcome::Aborted(line.number("exitcode").unwrap_or(1)),
            Some("get_maxes") => format!(
                "maxes rc=0 kvsname_max={LONGEST_NAME} keylen_max={LONGEST_KEY} vallen_max={LONGEST_VALUE}"
            ),
            Some("get_appnum") => format!("appnum rc=0 appnum={program}"),
            Some("get_universe_size") => format!("universe_size rc=0 size={}", self.size),
            Some("get_my_kvsname") => format!("my_kvsname rc=0 kvsname={}", self.name),
            Some("put") => self.put(line).into(),
            Some("get") => match line.get("key").and_then(|key| self.store.get(key)) {
                Some(value) => format!("get_result rc=0 value={value}"),
                None => "get_result rc=-1 msg=key_not_found".into(),
            },
            Some(command) => {
                format!("{}_result rc=-1 msg=not_supported", command.trim_end_matches("_name"))
            }
            // Only a spawn takes several lines.
            None if request.trim() == "endcmd" => "spawn_result rc=-1 msg=not_supported".into(),
            None => return Outcome::Nothing,
        };
        Outcome::Reply(format!("cmd={reply}\n"))
    }

    /// What the other hosts must learn at this barrier.
    pub fn take_fresh(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.fresh)
    }

    pub fn learn(&mut self, entries: Vec<Entry>) {
        self.store.extend(entries);
    }

    fn put(&mut self, line: Line) -> &'static str {
        match (line.get("key"), line.get("value")) {
            (Some(key), Some(value))
                if key.len() <= LONGEST_KEY && value.len() <= LONGEST_VALUE =>
            {
                self.store.insert(key.into(), value.into());
                self.fresh.push((key.into(), value.into()));
                "put_result rc=0"
            }
            _ => "put_result rc=-1 msg=bad_key_or_value",
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_value_keeps_its_blanks_and_hides_no_key() {
        let mut server = Server::new("s".into(), &[0, 1]);
        server.handle("cmd=put kvsname=s key=a value=b  key=c", 0);
        let found = Outcome::Reply("cmd=get_result rc=0 value=b  key=c\n".into());
        assert_eq!(server.handle("cmd=get  key=a kvsname=s\n", 0), found);
        assert_eq!(server.take_fresh(), [("a".into(), "b  key=c".into())]);
        assert_eq!(server.handle("cmd=abort exitcode=-3", 0), Outcome::Aborted(-3));
    }

    #[test]
    fn any_request_gets_one_line_at_most() {
        let words = [
            "cmd=", "put", "get", "init", "abort", " ", " key=", " value=", "=", "é", "7", "endcmd",
        ];
        let (mut server, mut random) = (Server::new("s".into(), &[0]), fastrand::Rng::with_seed(4));
        let mut replies = 0;
        for _ in 0..50_000 {
            let line: String = (0..random.usize(..8)).map(|_| words[random.usize(..12)]).collect();
            if let Outcome::Reply(reply) = server.handle(&line, 0) {
                assert!(reply.starts_with("cmd=") && reply.find('\n') == Some(reply.len() - 1));
                replies += 1;
            }
        }
        assert!(replies > 1000, "{replies}");
    }
}
