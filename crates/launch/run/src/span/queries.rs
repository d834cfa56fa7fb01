//! Serves a command on any host of a job that puts a question to all of its hosts.
//!
//! The command writes a line of JSON to a local socket, and reads one line from each host. A host
//! answers as the command would have for a job that is only there. All that can block runs on threads.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

use anyhow::Result;
use mio::Waker;
use pmrt_router::Router;
use pmrt_sched::tree::HostId;
use pmrt_sched_protocol::JobStatus;
use serde::{Deserialize, Serialize};

use super::hierarchy::Hierarchy;
use super::overlay::Overlay;
use crate::message::{Message, Notice};
use pmrt_daemon::query::{PATIENCE, Question};
use pmrt_daemon::{address, session};
use pmrt_watch::distant::standings_on_this_host;
use pmrt_watch::glance::Glance;

const LONGEST_QUESTION: u64 = 4096;

/// The fabric as one host sees it.
#[derive(Serialize, Deserialize)]
pub struct FabricView {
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

/// From the threads.
enum Task {
    Asked(Question, Sender<Vec<u8>>),
    Answered(Query, Vec<u8>),
}

#[derive(Clone)]
struct Submitter {
    tasks: Sender<Task>,
    waker: Arc<Waker>,
}

impl Submitter {
    fn submit(&self, task: Task) {
        let _ = self.tasks.send(task);
        let _ = self.waker.wake();
    }
}

pub struct Queries {
    submitter: Submitter,
    tasks: Receiver<Task>,
    /// The commands that wait, and since when.
    waiting: BTreeMap<u64, (Sender<Vec<u8>>, Instant)>,
    serial: u64,
}

impl Queries {
    pub fn open(overlay: &Overlay) -> Result<Queries> {
        let (sender, tasks) = mpsc::channel();
        let submitter = Submitter { tasks: sender, waker: Arc::new(overlay.waker()?) };
        // Anybody can take the name first. The job runs all the same, and the commands say what they miss.
        if let Ok(listener) = address::listen_as_job() {
            let (submitter, hosts) = (submitter.clone(), overlay.hierarchy());
            spawn(move || accept_commands(&listener, &submitter, hosts));
        }
        Ok(Queries { submitter, tasks, waiting: BTreeMap::new(), serial: 0 })
    }

    pub fn answer(&self, query: Query, overlay: &Overlay) {
        if is_for_switches(query.question) {
            if query.asker != overlay.host() {
                let text = view_fabric(query.question, overlay, Vec::new());
                self.submitter.submit(Task::Answered(query, text));
            }
            return;
        }
        if overlay.hierarchy().only_forwards(overlay.host()) {
            return;
        }
        // These came to ports of which the daemon knows nothing.
        let (submitter, strangers) = (self.submitter.clone(), overlay.strangers());
        spawn(move || {
            let job = pmrt_job::JobId(std::process::id());
            let text = match query.question {
                Question::Status => {
                    let status = session::inspect(job).ok().map(|(status, _)| status);
                    encode(&status.map(|status| JobStatus { strangers: Some(strangers), ..status }))
                }
                Question::Glance => encode(&Glance::at_this_host(job).ok()),
                Question::Standings => encode(&standings_on_this_host(job).ok()),
                Question::Fabric | Question::Drain { .. } => return,
            };
            submitter.submit(Task::Answered(query, text));
        });
    }

    pub fn pass_on(&self, serial: u64, text: Vec<u8>) {
        if let Some((command, _)) = self.waiting.get(&serial) {
            let _ = command.send(text);
        }
    }

    pub fn serve(&mut self, overlay: &mut Overlay) {
        for task in self.tasks.try_iter() {
            match task {
                Task::Asked(question, command) => {
                    self.waiting.retain(|_, (_, since)| since.elapsed() < PATIENCE);
                    if is_for_switches(question) {
                        let names =
                            overlay.hierarchy().hosts().map(|host| overlay.name(host).into());
                        let _ = command.send(view_fabric(question, overlay, names.collect()));
                    }
                    self.serial += 1;
                    self.waiting.insert(self.serial, (command, Instant::now()));
                    let (asker, serial) = (overlay.host(), self.serial);
                    overlay.notify(Notice::Ask(Query { asker, serial, question }));
                }
                Task::Answered(Query { asker, serial, .. }, text) => {
                    overlay.send(asker, Message::Answer { serial, text });
                }
            }
        }
    }
}

/// For a job on one host, which the pmrun of a connected job asks, and `pmrt why` if the kernel hides
/// the ranks' stacks from it.
pub fn answer_for_one_host() {
    spawn(|| {
        let Ok(listener) = address::listen_as_job() else { return };
        for mut socket in listener.incoming().map_while(Result::ok) {
            let job = pmrt_job::JobId(std::process::id());
            let text = match address::own_peer(&socket).and_then(|_| hear(&socket).ok()) {
                Some(Question::Glance) => encode(&Glance::at_this_host(job).ok()),
                Some(Question::Standings) => encode(&standings_on_this_host(job).ok()),
                _ => continue,
            };
            let _ = socket.write_all(&text);
        }
    });
}

fn is_for_switches(question: Question) -> bool {
    matches!(question, Question::Fabric | Question::Drain { .. })
}

fn view_fabric(question: Question, overlay: &Overlay, names: Vec<String>) -> Vec<u8> {
    if let (Question::Drain { ends, is_drained }, Some(switch)) = (question, overlay.switch())
        && let Some(near) = ends.iter().position(|&end| end == overlay.host().0)
    {
        switch.drain(ends[1 - near], is_drained);
    }
    let (forwarders, status) =
        (overlay.hierarchy().forwarders().count(), overlay.switch().map(Router::status));
    encode(&FabricView { names, forwarders, status })
}

fn encode(answer: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(answer).expect("answers hold no maps and no paths");
    line.push(b'\n');
    line
}

/// Without a thread there is no answer, which the command reports.
fn spawn(work: impl FnOnce() + Send + 'static) {
    let _ = std::thread::Builder::new().name("queries".into()).spawn(work);
}

fn accept_commands(listener: &UnixListener, submitter: &Submitter, hosts: Hierarchy) {
    for socket in listener.incoming().map_while(Result::ok) {
        if address::own_peer(&socket).is_some() {
            let submitter = submitter.clone();
            spawn(move || drop(serve_command(socket, &submitter, hosts)));
        }
    }
}

fn hear(socket: &UnixStream) -> Result<Question> {
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE))?;
    let mut line = Vec::new();
    BufReader::new(socket.take(LONGEST_QUESTION)).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

fn serve_command(mut socket: UnixStream, submitter: &Submitter, hosts: Hierarchy) -> Result<()> {
    let (question, (command, answers)) = (hear(&socket)?, mpsc::channel());
    submitter.submit(Task::Asked(question, command));
    let deadline = Instant::now() + PATIENCE;
    for _ in hosts.hosts().filter(|&host| is_for_switches(question) || !hosts.only_forwards(host)) {
        socket.write_all(&answers.recv_timeout(deadline - Instant::now())?)?;
    }
    Ok(())
}
