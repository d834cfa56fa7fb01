//! Serves PMI-1 to the ranks of this host, so that a program can keep its own MPICH (`--keep-mpi`).
//!
//! What a rank says here is entered as its phase in the job block, so its faults are found as those of
//! a pmrt rank are.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use pmrt_job::pmi::{Entry, LONGEST_LINE, Outcome, Server};
use pmrt_job::{Api, JobBlock, Phase};

use super::plan::Plan;

pub struct Service<'a> {
    block: &'a JobBlock,
    server: Server,
    /// In the order of `Plan::local`.
    clients: Vec<Client>,
    has_reported_barrier: bool,
}

struct Client {
    rank: usize,
    program: usize,
    socket: UnixStream,
    /// The rank's end, until the keeper has a copy.
    far_end: Option<UnixStream>,
    heard: Vec<u8>,
    is_at_barrier: bool,
}

impl<'a> Service<'a> {
    pub fn new(plan: &Plan, block: &'a JobBlock) -> io::Result<Service<'a>> {
        // Libraries expect hosts to be numbered from zero in the order of their ranks.
        let mut order = Vec::new();
        let number = |seat: &super::plan::Seat| {
            order.iter().position(|&host| host == seat.host).unwrap_or_else(|| {
                order.push(seat.host);
                order.len() - 1
            })
        };
        let hosts: Vec<usize> = plan.ranks.iter().map(number).collect();
        let client = |&rank: &usize| {
            let (socket, far_end) = UnixStream::pair()?;
            socket.set_nonblocking(true)?;
            let (program, far_end) = (plan.ranks[rank].program, Some(far_end));
            Ok(Client { rank, program, socket, far_end, heard: Vec::new(), is_at_barrier: false })
        };
        Ok(Service {
            block,
            server: Server::new(format!("pmrt_{}", block.job()), &hosts),
            clients: plan.local.iter().map(client).collect::<io::Result<_>>()?,
            has_reported_barrier: false,
        })
    }

    /// The descriptor that the `nth` rank of this host is to inherit.
    pub fn socket_of(&self, nth: usize) -> Option<RawFd> {
        self.clients[nth].far_end.as_ref().map(AsRawFd::as_raw_fd)
    }

    /// Call it once the keeper runs, and then `serve` on events for `token`.
    pub fn listen(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        self.clients.iter_mut().try_for_each(|client| {
            client.far_end = None;
            registry.register(&mut SourceFd(&client.socket.as_raw_fd()), token, Interest::READABLE)
        })
    }

    /// Answers what has been asked. When that brings the last rank of this host to a barrier, it
    /// returns what they have put since the last one.
    pub fn serve(&mut self) -> Option<Vec<Entry>> {
        for client in &mut self.clients {
            while let Some(request) = client.next_request() {
                let set_phase = |phase| self.block.rank(client.rank).set_phase(phase);
                match self.server.handle(&request, client.program) {
                    Outcome::Reply(reply) => client.reply(&reply),
                    Outcome::Joined(reply) => {
                        set_phase(Phase::Joined(Api::Mpi));
                        client.reply(&reply);
                    }
                    Outcome::Left(reply) => {
                        set_phase(Phase::Left);
                        client.reply(&reply);
                    }
                    Outcome::Aborted(code) => set_phase(Phase::Aborted(code)),
                    Outcome::AtBarrier => client.is_at_barrier = true,
                    Outcome::Nothing => {}
                }
            }
        }
        let is_complete =
            !self.clients.is_empty() && self.clients.iter().all(|client| client.is_at_barrier);
        let is_new = !std::mem::replace(&mut self.has_reported_barrier, is_complete);
        (is_complete && is_new).then(|| self.server.take_fresh())
    }

    /// All ranks of the job have reached the barrier, having put `entries`.
    pub fn pass_barrier(&mut self, entries: Vec<Entry>) {
        self.server.learn(entries);
        self.has_reported_barrier = false;
        for client in &mut self.clients {
            client.is_at_barrier = false;
            client.reply(Server::BARRIER_PASSED);
        }
    }
}

impl Client {
    fn next_request(&mut self) -> Option<String> {
        let mut chunk = [0; 2048];
        loop {
            if let Some(end) = self.heard.iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = self.heard.drain(..=end).collect();
                return Some(String::from_utf8_lossy(&line).into_owned());
            }
            if self.heard.len() > LONGEST_LINE {
                self.hang_up();
                return None;
            }
            match self.socket.read(&mut chunk) {
                Ok(length @ 1..) => self.heard.extend(&chunk[..length]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => return None,
            }
        }
    }

    /// A rank reads each reply before it asks again, so there is room unless it is broken.
    fn reply(&mut self, line: &str) {
        if self.socket.write_all(line.as_bytes()).is_err() {
            self.hang_up();
        }
    }

    fn hang_up(&self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
    }
}
