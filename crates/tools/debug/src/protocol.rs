//! What the prompt and the backends of a job's hosts say to each other.
//!
//! The prompt connects to the backend of its own host, the *gateway*, which passes each request to all
//! hosts and their replies back.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::SocketAddr;

use pmrt_base::framing;
use pmrt_job::JobId;
use pmrt_job::debug::Halt;
use pmrt_job::gate::Oversight;
use pmrt_job::stack::PythonFrame;
use pmrt_job::wait_report::Wait;
use pmrt_sched_protocol::List;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The prompt's first bytes. The last changes with any message.
pub const GREETING: [u8; 4] = *b"Dbg2";
const LONGEST_MESSAGE: usize = 256 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Start a gdb for each rank, as it would be found and run where the prompt is.
    Attach {
        search_path: OsString,
        directory: OsString,
    },
    /// Do not wait any longer for ranks to halt by themselves.
    Hurry,
    /// The ranks that have halted by themselves are in gdb's hands, and may leave that wait.
    Release,
    /// Input for the gdbs of these ranks.
    Say(Vec<usize>, String),
    /// What Ctrl-C is to them.
    Break(Vec<usize>),
    Oversee(Oversight),
    /// For `Reply::Pulses`.
    FeelPulses,
    /// Has the ranks that sleep in the runtime say what for, while they still can.
    Inquire,
    /// For `Reply::Waits`.
    CollectWaits,
    /// For `Reply::Python`: the frames of these ranks' threads, by the kernel's ids.
    ReadPython(Vec<(usize, u32)>),
    /// For `Reply::Input`: what pmrun has relayed to the ranks, and they have not read.
    ReclaimInput,
    /// Until the prompt leaves.
    Move(List),
    /// Let go of the job.
    Leave,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    /// The gateway's first word is this or `Refused`.
    Welcome(Welcome),
    Refused(String),
    /// A gdb is waiting to be told to attach.
    Started {
        rank: usize,
        pid: u32,
    },
    /// It has ended already.
    Absent(usize),
    Unreachable {
        rank: usize,
        why: String,
    },
    /// A line from a rank's gdb.
    Line(usize, #[serde(with = "serde_bytes")] Vec<u8>),
    GdbGone(usize),
    /// For each rank, the spell of its sleep if it is asleep in the runtime.
    Pulses(Vec<(usize, Option<u32>)>),
    /// pmrun's report.
    Deadlock(String),
    /// The job is over, or about to be.
    Ending,
    /// Each host gives one of these to the request of its name.
    Released(Vec<usize>),
    Waits(Vec<(usize, Vec<Wait>)>),
    Python(Vec<(usize, Vec<PythonFrame>)>),
    Input(Vec<u8>),
    Left,
    /// From the gateway alone.
    Moved(Result<(), String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Welcome {
    pub size: usize,
    /// How many answer a request.
    pub hosts: usize,
    /// Messages between its ranks can be lost and sent again.
    pub is_networked: bool,
    /// The job's pmrun has started this prompt, and the job ends with it.
    pub is_owner: bool,
    /// The ranks are yet to run.
    pub is_at_start: bool,
}

/// Between backends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Parcel {
    Request(Request),
    Reply(Reply),
    /// To pmrun: a rank has a fatal signal, and waits.
    Crashed {
        rank: usize,
        signal: u8,
    },
    /// To pmrun: whether a debugger that is not ours holds a rank of the sender's.
    Held(bool),
    /// From pmrun: no rank is to wait for a debugger any more.
    StandDown,
    /// From pmrun.
    Ending,
}

impl From<Halt> for Parcel {
    fn from(Halt { rank, signal }: Halt) -> Parcel {
        Parcel::Crashed { rank: rank.into(), signal }
    }
}

/// Containers can share sockets without sharing process ids, so those are part of the name.
pub fn socket_name(job: JobId) -> io::Result<String> {
    let processes = std::fs::metadata("/proc/self/ns/pid")?.ino();
    Ok(format!("pmrt-debug/{}/{processes}/{job}", nix::unistd::geteuid()))
}

pub fn address(job: JobId) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(socket_name(job)?)
}

pub fn write(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_allocvec(message).map_err(io::Error::other)?;
    stream.write_all(&framing::encode(&[], &body))
}

/// `None` at the end of the stream, and for garbage.
pub fn read<M: DeserializeOwned>(stream: &mut impl Read) -> Option<M> {
    postcard::from_bytes(&framing::read(stream, LONGEST_MESSAGE).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_read_back_and_damage_does_no_harm() {
        let requests = [
            Request::Attach { search_path: "/bin".into(), directory: "/é".into() },
            Request::Say(vec![0, 4000], "1-exec-next\n".into()),
            Request::Move(List::Batch),
        ];
        let mut stream = Vec::new();
        requests.iter().for_each(|request| write(&mut stream, request).unwrap());
        let all = |mut bytes: &[u8]| Vec::from_iter(std::iter::from_fn(|| read(&mut bytes)));
        let sound: Vec<Request> = all(&stream);
        assert_eq!(sound, requests);
        let (mut random, mut altered) = (fastrand::Rng::with_seed(10), 0);
        for _ in 0..20_000 {
            let mut damaged = stream.clone();
            damaged[random.usize(..stream.len())] = random.u8(..);
            altered += usize::from(all(&damaged) != requests);
        }
        assert!(altered > 19_000, "{altered}");
    }
}
