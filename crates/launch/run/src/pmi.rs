//! Serves PMI-1 to the ranks of this host, for a program that runs on its own MPICH: by `--keep-mpi`,
//! or because the loader module cannot reach it.
//!
//! What a rank says here is entered as its phase in the job block, so its faults are found as those of
//! a pmrt rank are.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use pmrt_job::pmi::{Entry, LONGEST_LINE, Outcome, Server};
use pmrt_job::{Api, JobBlock, Phase};

use super::message::Notice;
use super::plan::Plan;

pub struct Service<'a> {
    plan: &'a Plan,
    block: &'a JobBlock,
    /// Made at the first request.
    server: Option<Server>,
    clients: BTreeMap<usize, Client>,
    at_barrier: usize,
}

struct Client {
    socket: UnixStream,
    heard: Vec<u8>,
    has_joined: bool,
    is_at_barrier: bool,
}

impl<'a> Service<'a> {
    pub fn new(plan: &'a Plan, block: &'a JobBlock) -> Service<'a> {
        Service { plan, block, server: None, clients: BTreeMap::new(), at_barrier: 0 }
    }

    /// Takes our non-blocking end of a rank's socket. Call `serve` whenever it is readable.
    pub fn connect(&mut self, rank: usize, socket: UnixStream) {
        self.clients.insert(
            rank,
            Client { socket, heard: Vec::new(), has_joined: false, is_at_barrier: false },
        );
    }

    /// Answers what `rank` has asked, and returns what the head must know of it.
    pub fn serve(&mut self, rank: usize) -> Vec<Notice> {
        let mut notices = Vec::new();
        let Some(client) = self.clients.get_mut(&rank) else { return notices };
        let cell = self.block.rank(rank);
        while let Some(request) = client.next_request() {
            let server = self.server.get_or_insert_with(|| server_for(self.plan, self.block));
            // A child of a rank that runs on pmrt has inherited the socket, and is not that rank.
            let is_child = cell.pid().is_some_and(|_| matches!(cell.phase(), Phase::Joined(_)))
                && !client.has_joined;
            if is_child && self.block.size() > 1 {
                client.hang_up();
                break;
            }
            let set_phase = |phase| (!is_child).then(|| cell.set_phase(phase));
            match server.handle(&request, self.plan.ranks[rank].program) {
                Outcome::Reply(reply) => client.reply(&reply),
                Outcome::Joined(reply) => {
                    if set_phase(Phase::Joined(Api::Mpi)).is_some() {
                        client.has_joined = true;
                        notices.push(Notice::OnOwnMpi { rank, ran_on_pmrt: cell.pid().is_some() });
                    }
                    client.reply(&reply);
                }
                Outcome::Left(reply) => {
                    set_phase(Phase::Left);
                    client.has_joined = false;
                    client.reply(&reply);
                }
                Outcome::Aborted(code) => _ = set_phase(Phase::Aborted(code)),
                Outcome::AtBarrier if !client.is_at_barrier => {
                    client.is_at_barrier = true;
                    self.at_barrier += 1;
                    if self.at_barrier == self.plan.local.len() {
                        notices.push(Notice::AtBarrier(server.take_fresh()));
                    }
                }
                Outcome::AtBarrier | Outcome::Nothing => {}
            }
        }
        notices
    }

    /// All ranks of the job have reached the barrier, having put `entries`.
    pub fn pass_barrier(&mut self, entries: Vec<Entry>) {
        let Some(server) = &mut self.server else { return };
        server.learn(entries);
        self.at_barrier = 0;
        for client in self.clients.values_mut() {
            client.is_at_barrier = false;
            client.reply(Server::BARRIER_PASSED);
        }
    }
}

fn server_for(plan: &Plan, block: &JobBlock) -> Server {
    // Libraries expect hosts to be numbered from zero in the order of their ranks.
    let mut numbers = BTreeMap::new();
    let hosts = plan.ranks.iter().map(|rank| {
        let next = numbers.len();
        *numbers.entry(rank.host).or_insert(next)
    });
    Server::new(format!("pmrt_{}", block.job()), &hosts.collect::<Vec<_>>())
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
