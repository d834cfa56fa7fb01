//! A rank's side, under `srun --mpi=pmi2` or Hydra.

use super::LONGEST_LINE;
use super::line::Line;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, OwnedFd};

/// Bytes in one value. Written in hexadecimal they fit the limits of every launcher.
const PIECE: usize = 400;

pub struct Client {
    socket: BufReader<File>,
    store: String,
}

impl Client {
    pub fn open(socket: impl Into<OwnedFd>) -> io::Result<Client> {
        Client::on(socket.into()).initialized()
    }

    /// Calls the launcher at `HOST:PORT` as its process `id`. Also returns our rank and the job's size.
    pub fn connect(address: &str, id: usize) -> io::Result<(Client, usize, usize)> {
        let socket = TcpStream::connect(address)
            .map_err(|cause| io::Error::new(cause.kind(), format!("{address}: {cause}")))?;
        socket.set_nodelay(true)?;
        let mut client = Client::on(socket.into());
        client.demand(&format!("cmd=initack pmiid={id}"), "initack")?;
        let mut setting = |name| {
            let line = client.hear("set")?;
            Line(&line).number::<usize>(name).ok_or_else(|| unexpected(&line))
        };
        let (size, rank, _) = (setting("size")?, setting("rank")?, setting("debug")?);
        Ok((client.initialized()?, rank, size))
    }

    fn on(socket: OwnedFd) -> Client {
        Client { socket: BufReader::new(socket.into()), store: String::new() }
    }

    fn initialized(mut self) -> io::Result<Client> {
        self.demand("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        let reply = self.demand("cmd=get_my_kvsname", "my_kvsname")?;
        self.store = Line(&reply).get("kvsname").ok_or_else(|| unexpected(&reply))?.into();
        Ok(self)
    }

    /// Which program of the launcher's command line this is.
    pub fn program(&mut self) -> io::Result<Option<u32>> {
        Ok(Line(&self.ask("cmd=get_appnum", "appnum")?).number("appnum"))
    }

    /// A value that the launcher has set, or a rank before a barrier.
    pub fn get(&mut self, key: &str) -> io::Result<Option<String>> {
        let reply = self.ask(&format!("cmd=get kvsname={} key={key}", self.store), "get_result")?;
        Ok(Line(&reply).get("value").filter(|_| is_success(&reply)).map(String::from))
    }

    /// Stores bytes of any kind and length, in pieces of which the last is not full.
    pub fn put_bytes(&mut self, key: &str, bytes: &[u8]) -> io::Result<()> {
        for nth in 0..=bytes.len() / PIECE {
            let piece = bytes[nth * PIECE..].iter().take(PIECE);
            let digits: String = piece.map(|byte| format!("{byte:02x}")).collect();
            let request = format!("cmd=put kvsname={} key={key}-{nth} value=x{digits}", self.store);
            self.demand(&request, "put_result")?;
        }
        Ok(())
    }

    pub fn get_bytes(&mut self, key: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for nth in 0.. {
            let piece = self.get(&format!("{key}-{nth}"))?.as_deref().and_then(from_digits);
            let missing =
                || io::Error::other(format!("the launcher has no usable value for {key}"));
            bytes.extend(piece.ok_or_else(missing)?);
            if bytes.len() != (nth + 1) * PIECE {
                break;
            }
        }
        Ok(bytes)
    }

    pub fn barrier(&mut self) -> io::Result<()> {
        self.demand("cmd=barrier_in", "barrier_out").map(drop)
    }

    pub fn finalize(&mut self) -> io::Result<()> {
        self.ask("cmd=finalize", "finalize_ack").map(drop)
    }

    /// Asks the launcher to end the job.
    pub fn abort(&mut self, code: i32) {
        let _ = self.send(&format!("cmd=abort exitcode={code}"));
    }

    fn demand(&mut self, request: &str, expected: &str) -> io::Result<String> {
        let reply = self.ask(request, expected)?;
        if is_success(&reply) { Ok(reply) } else { Err(unexpected(&reply)) }
    }

    fn ask(&mut self, request: &str, expected: &str) -> io::Result<String> {
        self.send(request)?;
        self.hear(expected)
    }

    fn hear(&mut self, expected: &str) -> io::Result<String> {
        let mut reply = String::new();
        match self.socket.by_ref().take(LONGEST_LINE as u64).read_line(&mut reply)? {
            0 => Err(io::Error::other("the launcher has hung up")),
            _ if Line(&reply).get("cmd") == Some(expected) => Ok(reply),
            _ => Err(unexpected(&reply)),
        }
    }

    /// In one piece, as Slurm needs it, and without a SIGPIPE.
    fn send(&mut self, request: &str) -> io::Result<()> {
        let (line, socket) = (format!("{request}\n"), self.socket.get_ref().as_raw_fd());
        loop {
            // SAFETY: the pointer and the length are those of `line`.
            let sent =
                unsafe { libc::send(socket, line.as_ptr().cast(), line.len(), libc::MSG_NOSIGNAL) };
            match (usize::try_from(sent), io::Error::last_os_error()) {
                (Ok(sent), _) if sent == line.len() => return Ok(()),
                (Ok(_), _) => return Err(io::ErrorKind::WriteZero.into()),
                (_, error) if error.kind() == io::ErrorKind::Interrupted => {}
                (_, error) => return Err(error),
            }
        }
    }
}

fn is_success(reply: &str) -> bool {
    Line(reply).get("rc").is_none_or(|code| code == "0")
}

fn unexpected(reply: &str) -> io::Error {
    io::Error::other(format!("the launcher answers {:?}", reply.trim_end()))
}

/// Some launchers write further words after a value.
fn from_digits(value: &str) -> Option<Vec<u8>> {
    let digits = value.split(' ').next()?.strip_prefix('x')?;
    let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    (0..digits.len()).step_by(2).map(byte).collect()
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::super::{Outcome, Server};
    use super::*;
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    /// A client whose launcher has `answer` for each line.
    fn served(mut answer: impl FnMut(&str) -> String + Send + 'static) -> io::Result<Client> {
        let (ours, theirs) = UnixStream::pair().unwrap();
        std::thread::spawn(move || {
            for line in BufReader::new(&theirs).lines().map_while(Result::ok) {
                let _ = (&theirs).write_all(answer(&line).as_bytes());
            }
        });
        Client::open(ours)
    }

    fn honest() -> impl FnMut(&str) -> String + Send {
        let mut server = Server::new("store".into(), &[0]);
        move |line| match server.handle(line, 0) {
            Outcome::Reply(reply) | Outcome::Joined(reply) => reply,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn bytes_of_any_length_come_back() {
        let mut client = served(honest()).unwrap();
        for length in [0, 1, PIECE - 1, PIECE, 3 * PIECE + 7] {
            let bytes: Vec<u8> = (0..length).map(|at| at as u8).collect();
            client.put_bytes(&format!("k{length}"), &bytes).unwrap();
            assert_eq!(client.get_bytes(&format!("k{length}")).unwrap(), bytes);
        }
        assert!(client.get_bytes("absent").unwrap_err().to_string().contains("absent"));
    }

    #[test]
    fn damaged_replies_are_errors_and_never_panics() {
        let exchange = |seed| {
            let (mut honest, mut random) = (honest(), fastrand::Rng::with_seed(seed));
            let mut client = served(move |line| {
                let mut reply: Vec<char> = honest(line).chars().collect();
                let at = random.usize(..(reply.len() - 1) * 3);
                if at < reply.len() - 1 {
                    reply[at] = random.choice(['é', ' ', '=', '1', 'x']).unwrap();
                }
                reply.into_iter().collect()
            })?;
            client.put_bytes("k", &[1; 30])?;
            client.get_bytes("k")
        };
        let failures = (0..500).filter(|&seed| exchange(seed).is_err()).count();
        assert!((100..490).contains(&failures), "{failures}");
    }
}
