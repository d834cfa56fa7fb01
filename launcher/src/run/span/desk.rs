//! Where a command on any host of a job puts a question to all of its hosts.
//!
//! The command writes a line of JSON to a local socket, and reads one line from each host. A host
//! answers as the command would have for a job that is only there. All that can block runs on threads.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mio::Waker;
use pmrt_job::JobId;
use pmrt_router::Router;
use pmrt_sched::tree::HostId;
use pmrt_sched_protocol::JobStatus;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::briefing::{decode, encode};
use super::hierarchy::Hierarchy;
use super::message::{Message, Notice};
use super::station::Station;
use crate::daemon::{address, commands};
use crate::watch::glance::Glance;

/// How long a host is waited for.
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_QUESTION: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Question {
    /// For a `JobStatus`.
    Status,
    /// For a [`Glance`].
    Glance,
    /// For a [`Sighting`]. The host that is asked answers first, and needs no other for that.
    Fabric,
    /// For the same, after the link between two hosts has been taken out of use, or back.
    Drain { ends: [usize; 2], is_drained: bool },
}

/// The fabric as one host sees it.
#[derive(Serialize, Deserialize)]
pub struct Sighting {
    /// Of all hosts, in the answer of the one that was asked.
    pub names: Vec<String>,
    /// How many of them only forward. Those come last.
    pub forwarders: usize,
    /// `None` if the job has no fabric.
    pub status: Option<pmrt_router::Status>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Query {
    asker: HostId,
    serial: u64,
    question: Question,
}

/// The answers of those hosts of `job` that give one in time.
pub fn ask<T: DeserializeOwned>(job: JobId, question: Question) -> Result<Vec<T>> {
    Ok(answers(job, question)?.collect())
}

/// The same, as they come.
pub fn answers<T: DeserializeOwned>(
    job: JobId,
    question: Question,
) -> Result<impl Iterator<Item = T>> {
    let mut socket = address::connect_to_job(job).context("cannot ask the job's other hosts")?;
    socket.set_read_timeout(Some(PATIENCE + PATIENCE / 2))?;
    socket.write_all(&encode(&question))?;
    let lines = BufReader::new(socket).split(b'\n').map_while(Result::ok);
    Ok(lines.filter_map(|line| decode::<Option<T>>(&line).ok()?))
}

/// From the threads.
enum Errand {
    Asked(Question, Sender<Vec<u8>>),
    Answered(Query, Vec<u8>),
}

#[derive(Clone)]
struct Runner {
    errands: Sender<Errand>,
    waker: Arc<Waker>,
}

impl Runner {
    fn bring(&self, errand: Errand) {
        let _ = self.errands.send(errand);
        let _ = self.waker.wake();
    }
}

pub struct Desk {
    runner: Runner,
    errands: Receiver<Errand>,
    /// The commands that wait, and since when.
    waiting: BTreeMap<u64, (Sender<Vec<u8>>, Instant)>,
    serial: u64,
}

impl Desk {
    pub fn open(station: &Station) -> Result<Desk> {
        let (sender, errands) = mpsc::channel();
        let runner = Runner { errands: sender, waker: Arc::new(station.waker()?) };
        // Anybody can take the name first. The job runs all the same, and the commands say what they miss.
        if let Ok(listener) = address::listen_as_job() {
            let (runner, hosts) = (runner.clone(), station.hierarchy());
            spawn(move || receive_visitors(&listener, &runner, hosts));
        }
        Ok(Desk { runner, errands, waiting: BTreeMap::new(), serial: 0 })
    }

    pub fn answer(&self, query: Query, station: &Station) {
        if query.question.is_for_switches() {
            if query.asker != station.host() {
                let text = sight(query.question, station, Vec::new());
                self.runner.bring(Errand::Answered(query, text));
            }
            return;
        }
        if station.hierarchy().only_forwards(station.host()) {
            return;
        }
        // These came to ports of which the daemon knows nothing.
        let (runner, strangers) = (self.runner.clone(), station.strangers());
        spawn(move || {
            let job = std::process::id().to_string();
            let text = match query.question {
                Question::Status => {
                    let status = commands::inspect(&job).ok().map(|(status, _)| status);
                    encode(&status.map(|status| JobStatus { strangers: Some(strangers), ..status }))
                }
                Question::Glance => encode(&Glance::at_this_host(&job).ok()),
                Question::Fabric | Question::Drain { .. } => return,
            };
            runner.bring(Errand::Answered(query, text));
        });
    }

    pub fn pass_on(&self, serial: u64, text: Vec<u8>) {
        if let Some((command, _)) = self.waiting.get(&serial) {
            let _ = command.send(text);
        }
    }

    pub fn serve(&mut self, station: &mut Station) {
        for errand in self.errands.try_iter() {
            match errand {
                Errand::Asked(question, command) => {
                    self.waiting.retain(|_, (_, since)| since.elapsed() < PATIENCE);
                    if question.is_for_switches() {
                        let names =
                            station.hierarchy().hosts().map(|host| station.name(host).into());
                        let _ = command.send(sight(question, station, names.collect()));
                    }
                    self.serial += 1;
                    self.waiting.insert(self.serial, (command, Instant::now()));
                    let (asker, serial) = (station.host(), self.serial);
                    station.notify(Notice::Ask(Query { asker, serial, question }));
                }
                Errand::Answered(Query { asker, serial, .. }, text) => {
                    station.send(asker, Message::Answer { serial, text });
                }
            }
        }
    }
}

impl Question {
    fn is_for_switches(self) -> bool {
        matches!(self, Question::Fabric | Question::Drain { .. })
    }
}

fn sight(question: Question, station: &Station, names: Vec<String>) -> Vec<u8> {
    if let (Question::Drain { ends, is_drained }, Some(switch)) = (question, station.switch())
        && let Some(near) = ends.iter().position(|&end| end == station.host().0)
    {
        switch.drain(ends[1 - near], is_drained);
    }
    let (forwarders, status) =
        (station.hierarchy().forwarders().count(), station.switch().map(Router::status));
    encode(&Sighting { names, forwarders, status })
}

/// Without a thread there is no answer, which the command reports.
fn spawn(work: impl FnOnce() + Send + 'static) {
    let _ = std::thread::Builder::new().name("desk".into()).spawn(work);
}

fn receive_visitors(listener: &UnixListener, runner: &Runner, hosts: Hierarchy) {
    for socket in listener.incoming().map_while(Result::ok) {
        if address::own_peer(&socket).is_some() {
            let runner = runner.clone();
            spawn(move || drop(attend(socket, &runner, hosts)));
        }
    }
}

fn attend(mut socket: UnixStream, runner: &Runner, hosts: Hierarchy) -> Result<()> {
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE))?;
    let mut line = Vec::new();
    BufReader::new((&socket).take(LONGEST_QUESTION)).read_until(b'\n', &mut line)?;
    let (command, answers) = mpsc::channel();
    let question: Question = decode(&line)?;
    runner.bring(Errand::Asked(question, command));
    let deadline = Instant::now() + PATIENCE;
    for _ in hosts.hosts().filter(|&host| question.is_for_switches() || !hosts.only_forwards(host))
    {
        socket.write_all(&answers.recv_timeout(deadline - Instant::now())?)?;
    }
    Ok(())
}
